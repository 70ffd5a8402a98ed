//! The builder methods of an update type.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Type;
use syn::ext::IdentExt;

use crate::field::{Field, Reducer};

pub(crate) fn of(field: &Field) -> TokenStream {
    let Field { ident, vis, ty, .. } = field;
    let method = |verb: &str, doc: &str, parameter: TokenStream, call: TokenStream| {
        let name = if verb.is_empty() { ident.clone() } else { format_ident!("{verb}_{ident}") };
        let doc = format!("{doc} `{}`.", ident.unraw());
        quote! {
            #[doc = #doc]
            #[inline]
            #vis fn #name(mut self, value: #parameter) -> Self {
                self.#ident.#call;
                self
            }
        }
    };
    let whole = accepting(ty);
    let edit = quote!(::throughline::ListEdit);
    let reducing = match &field.reducer {
        Reducer::Replace => return method("", "Replaces", whole, quote!(set(value.into()))),
        Reducer::Append(item) => {
            let one = accepting(item);
            vec![
                method("push", "Appends an item to", one.clone(), quote!(push(value.into()))),
                method(
                    "extend",
                    "Appends items to",
                    quote!(impl ::core::iter::IntoIterator<Item = #one>),
                    quote!(extend(value.into_iter().map(::core::convert::Into::into))),
                ),
            ]
        }
        Reducer::Add => vec![method("add", "Adds to", quote!(#ty), quote!(push(value)))],
        Reducer::Merge => vec![method(
            "merge",
            "Inserts or replaces entries of",
            quote!(impl ::core::iter::IntoIterator<Item = <#ty as ::core::iter::IntoIterator>::Item>),
            quote!(push(value.into_iter().collect())),
        )],
        Reducer::ById(item) => {
            let id = quote!(impl ::core::convert::Into<<#item as ::throughline::Keyed>::Id>);
            vec![
                method(
                    "upsert",
                    "Replaces by id, or appends, an item of",
                    quote!(#item),
                    quote!(push(#edit::Upsert(value))),
                ),
                method("remove", "Removes by id an item of", id, quote!(push(#edit::Remove(value.into())))),
            ]
        }
        Reducer::Custom(_) => {
            vec![method("reduce", "Passes a value to the reducer of", whole.clone(), quote!(push(value.into())))]
        }
    };
    let overwrite = method("overwrite", "Bypasses the reducer and replaces", whole, quote!(set(value.into())));
    quote!(#(#reducing)* #overwrite)
}

/// Only strings and options get `impl Into`: on a number it would stop a literal from taking the field's type.
fn accepting(ty: &Type) -> TokenStream {
    match ty {
        Type::Path(path)
            if path.path.segments.last().is_some_and(|last| last.ident == "String" || last.ident == "Option") =>
        {
            quote!(impl ::core::convert::Into<#ty>)
        }
        _ => quote!(#ty),
    }
}
