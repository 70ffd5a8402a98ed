//! Reads the `state` and `serde` attributes of a struct.

use quote::format_ident;
use serde_derive_internals::ast::{self, Container, Data, Style};
use serde_derive_internals::attr::TagType;
use serde_derive_internals::{Ctxt, Derive};
use syn::{DeriveInput, Error, Expr, GenericArgument, Ident, PathArguments, Result, Type, Visibility};

pub(crate) struct Field {
    pub(crate) ident: Ident,
    pub(crate) vis: Visibility,
    pub(crate) ty: Type,
    /// The name in storage, after serde's renaming.
    pub(crate) name: String,
    pub(crate) aliases: Vec<String>,
    pub(crate) reducer: Reducer,
    pub(crate) per_run: bool,
}

pub(crate) enum Reducer {
    Replace,
    /// With the type of the items, as has `ById`.
    Append(Box<Type>),
    Add,
    Merge,
    ById(Box<Type>),
    Custom(Box<Expr>),
}

pub(crate) fn parse(input: &DeriveInput) -> Result<Vec<Field>> {
    let errors = Ctxt::new();
    let container = Container::from_ast(&errors, input, Derive::Deserialize, &format_ident!("__private"));
    errors.check()?;
    let Some(Container { data: Data::Struct(Style::Struct, fields), attrs, .. }) = container else {
        return Err(Error::new_spanned(&input.ident, "a state is a struct with named fields"));
    };
    let converted = attrs.type_from().or(attrs.type_try_from()).or(attrs.type_into()).is_some();
    if converted || attrs.transparent() || !matches!(attrs.tag(), TagType::External) {
        let message = "a state is stored field by field: remove serde's `from`, `into`, `tag` or `transparent`";
        return Err(Error::new_spanned(&input.ident, message));
    }
    fields.iter().map(parse_field).collect()
}

fn parse_field(field: &ast::Field) -> Result<Field> {
    let original = field.original;
    let ident = original.ident.clone().expect("the struct has named fields");
    if let Some(problem) = serde_problem(field) {
        return Err(Error::new_spanned(ident, problem));
    }
    let (mut reducer, mut per_run) = (None, false);
    for attribute in original.attrs.iter().filter(|attribute| attribute.path().is_ident("state")) {
        attribute.parse_nested_meta(|meta| {
            let chosen = match meta.path.get_ident().map(Ident::to_string).as_deref() {
                Some("per_run") => {
                    per_run = true;
                    return Ok(());
                }
                Some("append") => Reducer::Append(item_type(&original.ty)?),
                Some("add") => Reducer::Add,
                Some("merge") => Reducer::Merge,
                Some("by_id") => Reducer::ById(item_type(&original.ty)?),
                Some("reduce") => Reducer::Custom(meta.value()?.parse()?),
                _ => return Err(meta.error("write `append`, `add`, `merge`, `by_id`, `reduce = path` or `per_run`")),
            };
            reducer.replace(chosen).map_or(Ok(()), |_| Err(meta.error("a field has one reducer: remove this one")))
        })?;
    }
    Ok(Field {
        ident,
        vis: original.vis.clone(),
        ty: original.ty.clone(),
        name: field.attrs.name().deserialize_name().value.clone(),
        aliases: field.attrs.aliases().iter().map(|alias| alias.value.clone()).collect(),
        reducer: reducer.unwrap_or(Reducer::Replace),
        per_run,
    })
}

fn serde_problem(field: &ast::Field) -> Option<&'static str> {
    let attrs = &field.attrs;
    if attrs.skip_serializing() || attrs.skip_deserializing() {
        Some("a skipped field would be lost on resume: remove `skip`, and pass clients and pools with `with_deps`")
    } else if attrs.flatten() {
        Some("a state is stored field by field: remove `flatten`")
    } else if attrs.serialize_with().or(attrs.deserialize_with()).is_some() {
        Some("updates are stored through the field's own type: move serde's `with` into a newtype")
    } else if attrs.name().serialize_name() != attrs.name().deserialize_name() {
        Some("a field is written and read under one name: use `rename = \"name\"`")
    } else {
        None
    }
}

fn item_type(list: &Type) -> Result<Box<Type>> {
    if let Type::Path(path) = list
        && let Some(last) = path.path.segments.last().filter(|last| last.ident == "Vec")
        && let PathArguments::AngleBracketed(arguments) = &last.arguments
        && let Some(GenericArgument::Type(item)) = arguments.args.first()
    {
        return Ok(Box::new(item.clone()));
    }
    Err(Error::new_spanned(
        list,
        "`append` and `by_id` need a type written as `Vec<T>`; for any other, use `reduce = f`",
    ))
}
