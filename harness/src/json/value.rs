//! Comparing and describing JSON values.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Number, Value};

use crate::secrets::contents;
use crate::text;

/// Orders numbers by value, without rounding integers that a double cannot hold.
pub(crate) fn compare_numbers(left: &Number, right: &Number) -> Option<Ordering> {
    match (whole(left), whole(right)) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

fn whole(number: &Number) -> Option<i128> {
    number.as_i128().or_else(|| {
        let float = number.as_f64()?;
        (float.fract() == 0.0 && float.abs() < 1e38).then_some(float as i128)
    })
}

/// Equality in which `1` equals `1.0`.
pub(crate) fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => {
            compare_numbers(left, right) == Some(Ordering::Equal)
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(left, right)| same(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .all(|(key, left)| right.get(key).is_some_and(|right| same(left, right)))
        }
        _ => left == right,
    }
}

/// A hash that is equal for values that are the [`same`].
pub(crate) fn fingerprint(value: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    std::mem::discriminant(value).hash(&mut hasher);
    match value {
        Value::Null => {}
        Value::Bool(flag) => flag.hash(&mut hasher),
        Value::String(text) => text.hash(&mut hasher),
        Value::Number(number) => match whole(number) {
            Some(whole) => whole.hash(&mut hasher),
            None => number.hash(&mut hasher),
        },
        Value::Array(items) => items
            .iter()
            .for_each(|item| fingerprint(item).hash(&mut hasher)),
        // Summed, since an adopter's build may keep members in the order they came.
        Value::Object(members) => members
            .iter()
            .fold(0u64, |sum, (key, member)| {
                let mut hasher = DefaultHasher::new();
                (key, fingerprint(member)).hash(&mut hasher);
                sum.wrapping_add(hasher.finish())
            })
            .hash(&mut hasher),
    }
    hasher.finish()
}

/// The value as one short line, without the contents of resources.
pub(crate) fn brief(value: &Value) -> String {
    text::clip(&contents::quote(value), 200).into_owned()
}

/// The value's type, as JSON Schema spells it.
pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Extends a JSON Pointer by one member name or index.
pub(crate) fn child_pointer(parent: &str, key: impl ToString) -> String {
    format!(
        "{parent}/{}",
        key.to_string().replace('~', "~0").replace('/', "~1")
    )
}

/// The elements of an array; none for any other value.
pub(crate) fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Where the value of a `$ref` leads, if it is a pointer into `root`.
pub(crate) fn local_target<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    let fragment = reference.as_str()?.strip_prefix('#')?;
    root.pointer(&percent_encoding::percent_decode_str(fragment).decode_utf8_lossy())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_are_equal_by_value_but_never_by_rounding() {
        assert!(same(&json!({"a": [1]}), &json!({"a": [1.0]})));
        assert_eq!(
            fingerprint(&json!({"a": [1]})),
            fingerprint(&json!({"a": [1.0]}))
        );
        assert!(!same(
            &json!(9_007_199_254_740_993_u64),
            &json!(9_007_199_254_740_992.0)
        ));
        assert!(!same(&json!(7), &json!("7")));
    }
}
