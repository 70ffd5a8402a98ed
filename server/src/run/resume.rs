//! Reading a client's resume as a decision. Nothing here waits: it is bound to the pause that it is given.

use serde_json::Value;
use throughline_core::{Decision, Pause, PauseId};

use crate::ApiError;
use crate::served::Served;
use crate::wire::{interrupt_id, pause_id};

pub(super) struct Resume<'a> {
    /// The pause that was open when the request arrived.
    pub(super) pause: &'a Pause,
    /// Whether the request names the checkpoint of that pause.
    pub(super) at_checkpoint: bool,
    /// An edit to go with an approval.
    pub(super) edit: Option<Value>,
    pub(super) graph: &'a dyn Served,
}

impl Resume<'_> {
    /// With no value, it approves the gates, as LangGraph carries on past its static interrupts.
    pub(super) fn decision(mut self, value: Option<&Value>) -> Result<Decision, ApiError> {
        // An id in the engine's form or in LangGraph's must not pass for a key of an answer.
        let by_id = value.and_then(Value::as_object).filter(|it| it.keys().any(|key| pause_id(key).bits().is_some()));
        let decision = match by_id {
            Some(by_id) => {
                by_id.iter().map(|(id, value)| self.decide(&pause_id(id), value)).collect::<Result<_, _>>()?
            }
            None => self.bare(value)?,
        };
        match self.edit {
            Some(_) => Err(ApiError::invalid("`update` goes only with the approval of a gate")),
            None => Ok(decision),
        }
    }

    fn bare(&mut self, value: Option<&Value>) -> Result<Decision, ApiError> {
        let pause = self.pause;
        if let Some(gate) = pause.gates().iter().find(|gate| gate.named_only && !self.at_checkpoint) {
            let (node, id) = (&gate.node, interrupt_id(&gate.id));
            let remedy = format!("resume with {{\"{id}\": …}}, or give the checkpoint");
            return Err(ApiError::invalid(format!("the gate of `{node}` takes only named decisions: {remedy}")));
        }
        let mut ids: Vec<_> = pause.gates().iter().map(|gate| &gate.id).collect();
        ids.dedup();
        ids.extend(pause.questions().iter().map(|it| &it.id).chain(pause.doubts().iter().map(|it| &it.id)));
        match (ids.as_slice(), value) {
            ([], _) => {
                Err(ApiError::conflict("the thread waits for a signal, a topic or a time, and not for a resume"))
            }
            (_, None) if !pause.gates().is_empty() => self.approve(pause.id()),
            (_, None) => Err(ApiError::invalid("the thread waits for a value: send it as `command.resume`")),
            ([only], Some(value)) => self.decide(only, value),
            _ => Err(ApiError::invalid("several interrupts wait: resume with an object of values by interrupt id")),
        }
    }

    fn decide(&mut self, id: &PauseId, value: &Value) -> Result<Decision, ApiError> {
        if self.pause.questions().iter().any(|question| question.id == *id) {
            return Ok(Decision::answer(id, value));
        }
        if self.pause.doubts().iter().any(|doubt| doubt.id == *id) {
            return match value["type"].as_str() {
                Some("happened") => Ok(Decision::happened(id, &value["value"])),
                Some("did_not_happen") => Ok(Decision::did_not_happen(id)),
                _ => Err(ApiError::invalid(
                    r#"a step is in doubt: resume with {"type": "happened", "value": …} or {"type": "did_not_happen"}"#,
                )),
            };
        }
        if self.pause.gates().iter().all(|gate| gate.id != *id) {
            return Err(ApiError::conflict(format!(
                "the interrupt `{}` is not waiting",
                interrupt_id(id).escape_debug()
            )));
        }
        match verdict(value) {
            Some(Verdict::Yes) => self.approve(id),
            Some(Verdict::No(reason)) => Ok(Decision::reject(id, reason.unwrap_or("the answer was no"))),
            None => {
                Err(ApiError::invalid(r#"a gate reads "yes", "no", true, false or {"type": "approve" | "reject"}"#))
            }
        }
    }

    fn approve(&mut self, id: &str) -> Result<Decision, ApiError> {
        Ok(self.edit.take().map_or_else(|| Ok(Decision::approve(id)), |edit| self.graph.approve_with(id, &edit))?)
    }
}

/// What a graph that calls this one as its node was resumed with, as far as it is for these interrupts.
///
/// Such a graph sends the node's input again, which would drop the pause, and beside it only values that have ids.
pub(super) fn passed_on(values: Option<&Value>, interrupts: &[Value]) -> Result<Option<Value>, ApiError> {
    let remedy = "the calling graph did not pass its resume on: resume it with `{interrupt_id: value}`";
    let mut values = values.and_then(Value::as_object).ok_or_else(|| ApiError::invalid(remedy))?.clone();
    values.retain(|id, _| interrupts.iter().any(|interrupt| interrupt["id"] == *id));
    Ok((!values.is_empty()).then(|| values.into()))
}

#[derive(Debug, PartialEq)]
enum Verdict<'a> {
    Yes,
    No(Option<&'a str>),
}

/// A yes with anything beside it is not read, since the rest may be a condition.
fn verdict(value: &Value) -> Option<Verdict<'_>> {
    match value {
        Value::Bool(yes) => Some(if *yes { Verdict::Yes } else { Verdict::No(None) }),
        Value::String(word) => match word.trim().trim_end_matches(['.', '!']).to_lowercase().as_str() {
            "yes" | "y" | "true" | "approve" | "approved" | "accept" => Some(Verdict::Yes),
            "no" | "n" | "false" | "reject" | "rejected" | "deny" | "ignore" => Some(Verdict::No(None)),
            _ => None,
        },
        Value::Array(all) => {
            let first = verdict(all.first()?)?;
            all[1..].iter().all(|other| verdict(other).is_some_and(|other| other == first)).then_some(first)
        }
        Value::Object(fields) => {
            let mut given = fields.iter().filter(|(_, value)| !value.is_null());
            let reason = ["message", "reason"].iter().find_map(|key| fields.get(*key)?.as_str());
            let (_, said) = given.clone().find(|(key, _)| matches!(key.as_str(), "type" | "approved" | "decisions"))?;
            match (verdict(said)?, given.by_ref().count(), reason) {
                (verdict, 1, _) => Some(verdict),
                (Verdict::No(_), 2, Some(reason)) => Some(Verdict::No(Some(reason))),
                _ => None,
            }
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_plain_yes_approves() {
        let yes = json!([true, " Yes! ", {"approved": true}, [{"type": "accept", "args": null}], {"decisions": [{"type": "approve"}]}]);
        let no = json!([false, "NO", {"approved": false}, {"decisions": [{"type": "reject"}]}]);
        let unread =
            json!([1, "", "yes, but later", [], {}, ["yes", "no"], {"type": "edit"}, {"approved": true, "limit": 5}]);
        let read = |all: &Value, expected| {
            all.as_array().unwrap().iter().for_each(|it| assert_eq!(verdict(it), expected, "{it}"))
        };
        read(&yes, Some(Verdict::Yes));
        read(&no, Some(Verdict::No(None)));
        read(&unread, None);
        assert_eq!(verdict(&json!({"type": "reject", "message": "too dear"})), Some(Verdict::No(Some("too dear"))));
    }
}
