//! Vectors, kept with the name of what made them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use throughline::{Error, ErrorKind};

use crate::Embedder;

/// Texts in one call of an embedder.
const BATCH: usize = 64;

/// One vector for each embedded text of an item.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Embedding {
    embedder: String,
    dimensions: usize,
    /// Of unit length, one after another, as little-endian `f32` in base64. Decimals are larger and slower to read.
    vectors: String,
}

/// The vector of a query.
pub(super) struct Meaning<'a> {
    embedder: &'a str,
    vector: Vec<f32>,
}

impl<'a> Meaning<'a> {
    pub(super) async fn of(text: &str, embedder: &'a dyn Embedder) -> Result<Self, Error> {
        Ok(Self { embedder: embedder.name(), vector: embed(embedder, &[text.into()]).await?.remove(0) })
    }

    pub(super) fn is_comparable(&self, embedding: &Embedding) -> bool {
        embedding.embedder == self.embedder && embedding.dimensions == self.vector.len()
    }

    /// The cosine of the closest vector, or why there is none.
    pub(super) fn score(&self, embedding: &Embedding) -> Result<f32, String> {
        if !self.is_comparable(embedding) {
            let Embedding { embedder, dimensions, .. } = embedding;
            let (ours, length) = (self.embedder, self.vector.len());
            return Err(format!(
                "was embedded by `{embedder}` in {dimensions} dimensions, and the query by `{ours}` in {length}"
            ));
        }
        let bytes =
            BASE64_STANDARD.decode(&embedding.vectors).map_err(|cause| format!("has a bad vector ({cause})"))?;
        let dot = |other: &[[u8; 4]]| other.iter().zip(&self.vector).map(|(a, b)| f32::from_le_bytes(*a) * b).sum();
        Ok(bytes.as_chunks().0.chunks_exact(self.vector.len()).map(dot).fold(-1.0, f32::max).min(1.0))
    }
}

/// The embedding of each item's texts, if it has any and there is an embedder.
pub(super) async fn embed_each(
    embedder: Option<&dyn Embedder>,
    items: Vec<Vec<String>>,
) -> Result<Vec<Option<Embedding>>, Error> {
    let Some(embedder) = embedder else { return Ok(vec![None; items.len()]) };
    let mut vectors = embed(embedder, &items.concat()).await?.into_iter();
    let pack = |texts: &Vec<String>| {
        let own: Vec<_> = vectors.by_ref().take(texts.len()).collect();
        let dimensions = own.first()?.len();
        let bytes: Vec<_> = own.into_iter().flatten().flat_map(f32::to_le_bytes).collect();
        Some(Embedding { embedder: embedder.name().into(), dimensions, vectors: BASE64_STANDARD.encode(bytes) })
    };
    Ok(items.iter().map(pack).collect())
}

/// One vector for each text, all of one dimension, and of unit length unless they are zero.
async fn embed(embedder: &dyn Embedder, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
    let failed = |how: &str| Error::new(ErrorKind::Failed, format!("the embedder `{}` {how}", embedder.name()));
    let mut vectors = Vec::with_capacity(texts.len());
    for batch in texts.chunks(BATCH) {
        let made = embedder.embed(batch).await.map_err(|cause| failed("failed").caused_by(cause))?;
        if made.len() != batch.len() {
            return Err(failed(&format!("gave {} vectors for {} texts", made.len(), batch.len())));
        }
        vectors.extend(made);
    }
    let dimensions = vectors.first().map(Vec::len);
    for vector in &mut vectors {
        let length = vector.iter().map(|x| f64::from(*x).powi(2)).sum::<f64>().sqrt();
        if vector.is_empty() || Some(vector.len()) != dimensions || !length.is_finite() {
            return Err(failed("gave vectors that are empty, unequal in length or not finite"));
        }
        if length > 0.0 {
            vector.iter_mut().for_each(|x| *x = (f64::from(*x) / length) as f32);
        }
    }
    Ok(vectors)
}
