//! The providers, and which of them a name means.

use genai::adapter::AdapterKind;

use super::ProviderError;

/// A model vendor, and the wire format named after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Provider {
    /// OpenAI, and the many servers that speak its chat completions format.
    OpenAi,
    Anthropic,
    Gemini,
    Ollama,
}

impl Provider {
    const ALL: [Self; 4] = [Self::OpenAi, Self::Anthropic, Self::Gemini, Self::Ollama];

    /// The environment variable that holds its key, if it needs one.
    pub(super) fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some("OPENAI_API_KEY"),
            Self::Anthropic => Some("ANTHROPIC_API_KEY"),
            Self::Gemini => Some("GEMINI_API_KEY"),
            Self::Ollama => None,
        }
    }

    /// The key in its environment variable, unless that is unset or blank.
    pub(super) fn key_from_env(self) -> Option<String> {
        std::env::var(self.key_variable()?).ok().filter(|key| !key.trim().is_empty())
    }

    pub(super) fn prefix(self) -> &'static str {
        self.adapter().as_lower_str()
    }

    pub(super) fn adapter(self) -> AdapterKind {
        match self {
            Self::OpenAi => AdapterKind::OpenAI,
            Self::Anthropic => AdapterKind::Anthropic,
            Self::Gemini => AdapterKind::Gemini,
            Self::Ollama => AdapterKind::Ollama,
        }
    }

    pub(super) fn url(self) -> &'static str {
        match self {
            Self::OpenAi => "https://api.openai.com/v1/",
            Self::Anthropic => "https://api.anthropic.com/v1/",
            Self::Gemini => "https://generativelanguage.googleapis.com/v1beta/",
            Self::Ollama => "http://localhost:11434/",
        }
    }

    /// Splits `provider::model`.
    pub(super) fn split(name: &str) -> Result<(Option<Self>, &str), ProviderError> {
        let (prefix, model) = name.split_once("::").map_or((None, name), |(prefix, model)| (Some(prefix), model));
        if model.trim().is_empty() {
            return Err(ProviderError::Setup("the model's name is empty".into()));
        }
        let known = |prefix| {
            Self::ALL.into_iter().find(|provider| provider.prefix() == prefix).ok_or_else(|| {
                let known = Self::ALL.map(Self::prefix).join(", ");
                ProviderError::Setup(format!("unknown provider `{prefix}`: use one of {known}, or give a base URL"))
            })
        };
        Ok((prefix.map(known).transpose()?, model))
    }

    /// The provider that serves a model of this name, and the API that it serves it through.
    pub(super) fn infer(model: &str) -> (Self, AdapterKind) {
        match AdapterKind::from_model(model) {
            Ok(api @ (AdapterKind::OpenAI | AdapterKind::OpenAIResp)) => (Self::OpenAi, api),
            Ok(api @ (AdapterKind::Gemini | AdapterKind::GeminiIx)) => (Self::Gemini, api),
            Ok(api @ AdapterKind::Anthropic) => (Self::Anthropic, api),
            _ => (Self::Ollama, AdapterKind::Ollama),
        }
    }
}
