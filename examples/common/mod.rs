//! What the examples share.

use std::sync::Arc;

use throughline::Result;
use throughline::nodes::{Model, ProviderModel, Reply, Request, ScriptedModel};

/// The model `MODEL`, at `MODEL_URL` if that is set, or else that of a provider whose key is set, or else `script`.
pub(crate) fn model(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Result<Arc<dyn Model>> {
    let provided = match (std::env::var("MODEL"), std::env::var("MODEL_URL")) {
        (Ok(name), Ok(url)) => Some(ProviderModel::at(&url, &name)?),
        (Ok(name), Err(_)) => Some(ProviderModel::new(&name)?),
        (Err(_), _) => ProviderModel::from_env()?,
    };
    let Some(model) = provided else {
        eprintln!("No provider key is set, so the model is a scripted one, whose replies are written in this example.");
        return Ok(Arc::new(ScriptedModel::from_fn(script)));
    };
    Ok(Arc::new(model))
}
