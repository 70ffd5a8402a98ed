//! Jinja templates for prompts.

use std::sync::Arc;

use minijinja::value::Serde;
use minijinja::{Environment, Template, UndefinedBehavior};
use serde::Serialize;

use super::mentioned::Mentioned;

/// Its name has no extension, so nothing is escaped.
const NAME: &str = "prompt";

/// A Jinja template. Values are put in as text, and are never read as templates themselves.
///
/// ```
/// # use throughline_nodes::Prompt;
/// let prompt = Prompt::new("Write about {{ topic }}.{% for note in notes %} Note: {{ note }}.{% endfor %}")?;
/// let text = prompt.render(serde_json::json!({ "topic": "tides", "notes": ["be brief"] }))?;
/// assert_eq!(text, "Write about tides. Note: be brief.");
/// # Ok::<(), throughline_nodes::PromptError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Prompt(Arc<Environment<'static>>);

/// Why a [`Prompt`] cannot be read or filled in.
#[derive(Clone, Debug, thiserror::Error)]
#[error("bad prompt: {0}")]
pub struct PromptError(String);

impl Prompt {
    /// Checks the template's syntax.
    pub fn new(template: impl Into<String>) -> Result<Self, PromptError> {
        let (mut templates, template) = (Environment::new(), template.into());
        templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        templates.add_template_owned(NAME, template.clone()).map_err(|error| explain(&error, &template))?;
        Ok(Self(Arc::new(templates)))
    }

    /// Fills it in from the fields of `values`, such as a graph's state. Printing a name that is not there is an error.
    pub fn render(&self, values: impl Serialize) -> Result<String, PromptError> {
        let template = self.template();
        let values = Mentioned { value: values, template: template.source() };
        template.render(Serde(values)).map_err(|error| explain(&error, template.source()))
    }

    /// `value` as JSON, without fields that this has no use for.
    pub(crate) fn json_of(&self, value: impl Serialize) -> serde_json::Result<serde_json::Value> {
        serde_json::to_value(Mentioned { value, template: self.template().source() })
    }

    fn template(&self) -> Template<'_, '_> {
        self.0.get_template(NAME).expect("`new` added it")
    }
}

fn explain(error: &minijinja::Error, template: &str) -> PromptError {
    let line = error.line().and_then(|line| template.lines().nth(line.checked_sub(1)?));
    PromptError(line.map_or_else(|| error.to_string(), |line| format!("{error}: {}", line.trim())))
}
