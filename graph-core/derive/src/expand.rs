//! Generates the update type and the trait implementations.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, Result};

use crate::field::{self, Field, Reducer};
use crate::methods;

pub(crate) fn state(input: &DeriveInput) -> Result<TokenStream> {
    let fields = field::parse(input)?;
    let DeriveInput { attrs, ident, vis, generics, .. } = input;
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let update_ident = format_ident!("{ident}Update");
    let (state, update) = (quote!(#ident #arguments), quote!(#update_ident #arguments));
    let private = quote!(::throughline::__private);
    let doc = format!("A change to some fields of [`{ident}`]. Start one with `{ident}::update()`.");

    // A state that may gain fields has an update that may too.
    let may_grow = attrs.iter().filter(|attribute| attribute.path().is_ident("non_exhaustive"));

    let idents: Vec<_> = fields.iter().map(|field| &field.ident).collect();
    let methods = fields.iter().map(methods::of);
    let (mut slots, mut visits, mut customs) = (vec![], vec![], vec![]);
    for (position, field) in fields.iter().enumerate() {
        let Field { ident, vis, ty, name, aliases, .. } = field;
        let (reducer, item) = reducer_types(field, &state, position);
        let doc = format!("What this update does to `{name}`.");
        slots.push(quote_spanned!(ty.span()=> #[doc = #doc] #vis #ident: ::throughline::Change<#ty, #item>));
        let reset = match field.per_run {
            true => {
                quote_spanned!(ty.span()=> ::core::option::Option::Some(<#ty as ::core::default::Default>::default))
            }
            false => quote!(::core::option::Option::None),
        };
        let description = quote!(#private::Field {
            name: #name,
            aliases: &[#(#aliases),*],
            reset: #reset,
            value: |state: &Self| &state.#ident,
            value_mut: |state: &mut Self| &mut state.#ident,
            change: |update: &#update| &update.#ident,
            change_mut: |update: &mut #update| &mut update.#ident,
        });
        // An error is shown at the field, while `visitor` still resolves here.
        let at_field = Span::call_site().located_at(ty.span());
        visits.push(quote_spanned!(at_field=> visitor.visit::<#ty, #reducer>(#description)?;));
        if let Reducer::Custom(function) = &field.reducer {
            let body = quote_spanned!(function.span()=> let reducer: fn(#ty, #ty) -> #ty = #function;);
            customs.push(quote! {
                impl #parameters #private::Reduce<#ty, #position> for #state #bounds {
                    fn function() -> fn(#ty, #ty) -> #ty {
                        #body
                        reducer
                    }
                }
            });
        }
    }

    Ok(quote! {
        #[doc = #doc]
        #[must_use = "an update does nothing until a node returns it"]
        #(#may_grow)*
        #vis struct #update_ident #generics #bounds { #(#slots),* }

        #[allow(dead_code, clippy::useless_conversion, clippy::wrong_self_convention, clippy::should_implement_trait)]
        impl #parameters #update #bounds { #(#methods)* }

        #(#customs)*

        #[automatically_derived]
        impl #parameters ::throughline::State for #state #bounds {
            type Update = #update;

            #[inline]
            fn visit_fields<__V: #private::Visitor<Self>>(visitor: &mut __V) -> ::core::result::Result<(), __V::Error> {
                #(#visits)*
                ::core::result::Result::Ok(())
            }

            fn initial() -> ::core::option::Option<Self> {
                use #private::NoDefault as _;
                <#private::Initial<Self>>::value()
            }
        }

        #[automatically_derived]
        impl #parameters ::throughline::Update for #update #bounds {
            type State = #state;
        }

        #[automatically_derived]
        impl #parameters ::core::default::Default for #update #bounds {
            #[inline]
            fn default() -> Self {
                Self { #(#idents: ::core::default::Default::default()),* }
            }
        }

        #[automatically_derived]
        impl #parameters ::core::clone::Clone for #update #bounds {
            fn clone(&self) -> Self {
                Self { #(#idents: ::core::clone::Clone::clone(&self.#idents)),* }
            }
        }

        #[automatically_derived]
        impl #parameters ::core::fmt::Debug for #update #bounds {
            fn fmt(&self, formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Display::fmt(&::throughline::Update::to_json(self), formatter)
            }
        }

        #[automatically_derived]
        impl #parameters ::core::convert::From<#update> for ::throughline::Command<#state> #bounds {
            #[inline]
            fn from(update: #update) -> Self {
                Self::update(update)
            }
        }

        #[automatically_derived]
        impl #parameters ::core::convert::From<#update> for ::throughline::Input<#state> #bounds {
            fn from(update: #update) -> Self {
                Self::Update(update)
            }
        }
    })
}

/// The reducer, and the type of the items that it takes.
fn reducer_types(field: &Field, state: &TokenStream, position: usize) -> (TokenStream, TokenStream) {
    let ty = &field.ty;
    let module = quote_spanned!(ty.span()=> ::throughline::__private);
    match &field.reducer {
        Reducer::Replace => (quote_spanned!(ty.span()=> #module::Replace), quote!(::throughline::NoItem)),
        Reducer::Append(item) => (quote_spanned!(ty.span()=> #module::Append), quote!(#item)),
        Reducer::Add => (quote_spanned!(ty.span()=> #module::Add), quote!(#ty)),
        Reducer::Merge => (quote_spanned!(ty.span()=> #module::Merge), quote!(#ty)),
        Reducer::ById(item) => (
            quote_spanned!(ty.span()=> #module::ById),
            quote!(::throughline::ListEdit<#item, <#item as ::throughline::Keyed>::Id>),
        ),
        Reducer::Custom(_) => (quote_spanned!(ty.span()=> #module::Custom<#state, #position>), quote!(#ty)),
    }
}
