//! Embedding models.

use std::sync::Arc;

use async_trait::async_trait;
use throughline::Result;

/// Turns texts into vectors that lie close together when the texts mean the same. Implement it with `#[async_trait]`.
#[async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// Tells its vectors from those of any other model, with which they cannot be compared.
    fn name(&self) -> &str;

    /// A vector for each text, in order.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>>;
}

#[async_trait]
impl<E: Embedder + ?Sized> Embedder for Arc<E> {
    fn name(&self) -> &str {
        (**self).name()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        (**self).embed(texts).await
    }
}
