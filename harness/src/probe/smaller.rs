//! Smaller inputs that may fail in the same way.

use serde_json::Value;

use crate::json::schema::{Budget, Validity, validate};

/// Candidates that are considered for one step.
const MAX_CANDIDATES: usize = 100;

/// Valid arguments that are one step smaller, the smallest first.
pub(super) fn smaller<'s>(
    schema: &'s Value,
    arguments: &Value,
    budget: Budget,
) -> impl Iterator<Item = Value> + use<'s> {
    let mut candidates = steps(arguments);
    candidates.sort_by_cached_key(|candidate| candidate.to_string().len());
    (candidates.into_iter())
        .filter(move |candidate| validate(schema, candidate, budget) == Validity::Valid)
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
            let inner = steps(&items[0]).into_iter();
            inner.map(|step| vec![step].into()).collect()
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
