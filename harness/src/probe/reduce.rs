//! Smaller inputs that may fail in the same way.

use serde_json::Value;

use super::{Input, Intent};
use crate::json::schema::{Budget, Validity, validate};

/// Candidates that are considered for one step.
const MAX_CANDIDATES: usize = 100;

/// Valid inputs that are one step smaller, the smallest first. An invalid input is made minimal, so it has none.
pub(crate) fn smaller<'s>(
    schema: &'s Value,
    input: &Input,
    budget: Budget,
) -> impl Iterator<Item = Input> + use<'s> {
    let valid = input
        .arguments
        .as_ref()
        .filter(|_| input.intent == Intent::Valid);
    let mut candidates = valid.map(steps).unwrap_or_default();
    candidates.sort_by_cached_key(|candidate| candidate.to_string().len());
    candidates
        .into_iter()
        .filter(move |candidate| validate(schema, candidate, budget) == Validity::Valid)
        .map(Input::valid)
}

fn steps(value: &Value) -> Vec<Value> {
    match value {
        Value::Object(members) => {
            let without = members.keys().map(|name| {
                let mut rest = members.clone();
                rest.remove(name);
                Value::Object(rest)
            });
            let changed = members.iter().flat_map(|(name, member)| {
                steps(member).into_iter().map(move |step| {
                    let mut copy = value.clone();
                    copy[name] = step;
                    copy
                })
            });
            without.chain(changed).take(MAX_CANDIDATES).collect()
        }
        Value::Array(items) if items.len() == 1 => {
            let inner = steps(&items[0]).into_iter().map(|step| vec![step].into());
            inner.chain([Value::Array(Vec::new())]).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            let (front, back) = items.split_at(items.len() / 2);
            vec![items[..1].into(), front.into(), back.into()]
        }
        // A short string is kept whole: half of a reserved name could be a real one.
        Value::String(text) if text.len() > 64 => {
            vec![text[..text.floor_char_boundary(text.len() / 2)].into()]
        }
        _ => Vec::new(),
    }
}
