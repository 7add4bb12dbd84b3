//! One spelling for values that differ only in an order which means nothing.

use serde_json::Value;

use crate::json::schema::{HOLD_SCHEMAS, NAME_SCHEMAS};

/// Deeper values could not be read back from the file.
const DEEPEST: usize = 120;

/// The normal form of the member `name` of a listed item or of `serverInfo`.
pub(super) fn member(name: &str, value: &Value) -> Value {
    let mut value = value.clone();
    match name {
        "inputSchema" | "outputSchema" => {
            let keeps_branches = refers_into_branch(&value);
            schema(&mut value, keeps_branches);
        }
        "icons" => sort(&mut value),
        "annotations" if let Some(audience) = value.get_mut("audience") => sort(audience),
        "arguments" if let Some(arguments) = value.as_array_mut() => {
            arguments.sort_by_cached_key(|one| one["name"].to_string());
        }
        _ => {}
    }
    if depth(&value) > DEEPEST {
        let digest = digest(&value);
        return format!("nested more than {DEEPEST} deep, with the digest {digest:016x}").into();
    }
    value
}

/// An object with each member in its normal form, and without the member `key`.
pub(super) fn object(value: &Value, key: Option<&str>) -> Value {
    let members = value.as_object().into_iter().flatten();
    members
        .filter(|(name, _)| Some(name.as_str()) != key)
        .map(|(name, value)| (name.as_str(), member(name, value)))
        .collect()
}

fn schema(value: &mut Value, keeps_branches: bool) {
    for (keyword, held) in value.as_object_mut().into_iter().flatten() {
        let keyword = keyword.as_str();
        let inner = |child: &mut Value| schema(child, keeps_branches);
        match &mut *held {
            Value::Object(named) if keyword == "dependentRequired" => {
                named.values_mut().for_each(sort);
            }
            Value::Object(named) if NAME_SCHEMAS.contains(&keyword) => {
                // Under `dependencies` an array is a set of names.
                named.values_mut().for_each(sort);
                named.values_mut().for_each(inner);
            }
            _ if !HOLD_SCHEMAS.contains(&keyword) => {}
            Value::Array(listed) => listed.iter_mut().for_each(inner),
            child => inner(child),
        }
        match keyword {
            "required" | "enum" | "type" | "examples" => sort(held),
            "anyOf" | "oneOf" | "allOf" if !keeps_branches => sort(held),
            _ => {}
        }
    }
}

/// Such a reference counts branches, so they have to stay where they are.
fn refers_into_branch(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('#') && text.contains("Of/"),
        Value::Array(items) => items.iter().any(refers_into_branch),
        Value::Object(members) => members.values().any(refers_into_branch),
        _ => false,
    }
}

fn sort(value: &mut Value) {
    if let Value::Array(items) = value {
        items.sort_by_cached_key(sorted_text);
    }
}

/// The same text even in a build that keeps members in the order they came.
fn sorted_text(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(members) => members.values().map(depth).max(),
        _ => None,
    };
    1 + deepest.unwrap_or(0)
}

fn digest(value: &Value) -> u64 {
    crate::text::stable_hash(sorted_text(value).bytes())
}
