//! Conditions on an item's value, written as JSON.

use std::cmp::Ordering;

use serde_json::{Number, Value};
use throughline::Error;

use super::invalid;

pub(super) enum Filter {
    All(Vec<Self>),
    /// The key is literal. A field that is missing counts as null.
    Field(String, Box<Self>),
    Equal(Value),
    Unequal(Value),
    Ordered(fn(Ordering) -> bool, Value),
}

impl Filter {
    pub(super) fn parse(filter: Value) -> Result<Self, Error> {
        match filter {
            Value::Object(conditions) => {
                conditions.into_iter().map(Self::condition).collect::<Result<_, _>>().map(Self::All)
            }
            _ => Err(invalid("a filter must be a JSON object")),
        }
    }

    fn condition((key, operand): (String, Value)) -> Result<Self, Error> {
        let ordered = |holds: fn(Ordering) -> bool, bound: Value| match bound {
            Value::Number(_) | Value::String(_) => Ok(Self::Ordered(holds, bound)),
            _ => Err(invalid(format!("a filter's `{key}` takes a number or a string"))),
        };
        match key.as_str() {
            "$eq" => Ok(Self::Equal(operand)),
            "$ne" => Ok(Self::Unequal(operand)),
            "$gt" => ordered(Ordering::is_gt, operand),
            "$gte" => ordered(Ordering::is_ge, operand),
            "$lt" => ordered(Ordering::is_lt, operand),
            "$lte" => ordered(Ordering::is_le, operand),
            unknown if unknown.starts_with('$') && !unknown.starts_with("$$") => Err(invalid(format!(
                "{unknown:?} is not one of $eq, $ne, $gt, $gte, $lt and $lte; for a field of that name, double the `$`"
            ))),
            field => {
                let nested = operand.as_object().is_some_and(|conditions| !conditions.is_empty());
                let inner = if nested { Self::parse(operand)? } else { Self::Equal(operand) };
                Ok(Self::Field(field.strip_prefix('$').unwrap_or(field).into(), inner.into()))
            }
        }
    }

    pub(super) fn matches(&self, value: &Value) -> bool {
        match self {
            Self::All(filters) => filters.iter().all(|filter| filter.matches(value)),
            Self::Field(key, filter) => filter.matches(&value[key]),
            Self::Equal(other) => equal(value, other),
            Self::Unequal(other) => !equal(value, other),
            Self::Ordered(holds, bound) => order(value, bound).is_some_and(holds),
        }
    }
}

/// As `==`, except that 1 equals 1.0.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => order(a, b).map_or_else(|| a == b, Ordering::is_eq),
    }
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    // Large integers that differ can be one float, so the whole part breaks a tie.
    let rank = |number: &Number| number.as_f64().map(|float| (float, number.as_i128().unwrap_or(float as i128)));
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => rank(a)?.partial_cmp(&rank(b)?),
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => None,
    }
}
