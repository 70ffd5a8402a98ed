//! The `State` derive of Throughline. Use it through the `throughline` crate.

mod expand;
mod field;
mod methods;

use proc_macro::TokenStream;

/// Implements `State` for a struct and generates its update type. The `State` trait lists the attributes.
#[proc_macro_derive(State, attributes(state, serde))]
pub fn derive_state(input: TokenStream) -> TokenStream {
    let input = syn::parse_macro_input!(input as syn::DeriveInput);
    expand::state(&input).unwrap_or_else(syn::Error::into_compile_error).into()
}
