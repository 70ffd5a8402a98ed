//! Embeddings, in batches that each provider accepts.

use async_trait::async_trait;
use genai::embed::{EmbedOptions, EmbedResponse};
use throughline::Result;
use tracing::Instrument;

use super::retry::Failure;
use super::{Provider, ProviderError, ProviderModel};
use crate::{Embedder, spans};

/// OpenAI takes 300,000 tokens in a request, and no token is shorter than a byte.
const MAX_BATCH_BYTES: usize = 300_000;

#[async_trait]
impl Embedder for ProviderModel {
    fn name(&self) -> &str {
        &self.name
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        if self.provider == Provider::Anthropic {
            let advice = "Anthropic has no embedding models: use one of OpenAI, Gemini or Ollama";
            return Err(ProviderError::Setup(advice.into()).into());
        }
        self.require_key()?;
        let mut vectors: Vec<Vec<f32>> = Vec::with_capacity(texts.len());
        for batch in batches(texts, self.batch_size()) {
            let (span, length) = (spans::embeddings(&self.name), vectors.first().map(Vec::len));
            let answered = self.retrying(|| self.embed_batch(batch, length)).instrument(span.clone()).await;
            let measure = |it: &EmbedResponse| (it.embeddings[0].vector.len(), it.usage.prompt_tokens);
            spans::end_embeddings(span, answered.as_ref().ok().map(measure));
            vectors.extend(answered?.embeddings.into_iter().map(|embedding| embedding.vector));
        }
        Ok(vectors)
    }
}

impl ProviderModel {
    /// Other servers state no common limit, and 32 is the default of Hugging Face's.
    fn batch_size(&self) -> usize {
        match self.provider {
            Provider::OpenAi if self.is_openai_itself() => 2048,
            Provider::Gemini => 100,
            _ => 32,
        }
    }

    /// Gives a vector for each text, in order, all of one length: `length`, if an earlier batch has set it.
    async fn embed_batch(&self, texts: &[String], length: Option<usize>) -> Result<EmbedResponse, Failure> {
        // An empty text would have the whole batch refused.
        let inputs = texts.iter().map(|text| if text.is_empty() { " ".into() } else { text.clone() }).collect();
        let mut options = EmbedOptions::new();
        if let (Provider::Ollama, Some(key)) = (self.provider, &self.key) {
            options = options.with_headers(("authorization", format!("Bearer {key}")).into());
        }
        let call = self.client.embed_batch(self.target(self.provider.adapter()), inputs, Some(&options));
        let mut response = self.patiently(call).await?.map_err(|error| self.explain(error))?;

        let embeddings = &mut response.embeddings;
        embeddings.sort_by_key(|embedding| embedding.index);
        if !embeddings.iter().map(|embedding| embedding.index).eq(0..texts.len()) {
            let (got, asked) = (embeddings.len(), texts.len());
            return Err(self.unreadable(&format!("its {got} vectors do not pair with the {asked} texts")));
        }
        let length = length.unwrap_or(embeddings[0].vector.len());
        let is_sound = |vector: &[f32]| vector.len() == length && vector.iter().all(|number| number.is_finite());
        if length == 0 || !embeddings.iter().all(|embedding| is_sound(&embedding.vector)) {
            return Err(self.unreadable("its vectors are empty, infinite or of different lengths"));
        }
        Ok(response)
    }
}

fn batches(mut texts: &[String], size: usize) -> impl Iterator<Item = &[String]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fit = texts.iter().take(size).take_while(|text| {
            bytes += text.len();
            bytes <= MAX_BATCH_BYTES
        });
        texts.split_off(..fit.count().max(1))
    })
}
