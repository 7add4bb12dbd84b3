//! Walking and editing JSON values.

use serde_json::Value;

pub(crate) fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn brief(value: &Value) -> String {
    crate::text::clip(&value.to_string(), 200)
}

/// A string as it stands, and anything else as JSON.
pub(crate) fn plain(value: &Value) -> String {
    let text = value.as_str();
    text.map_or_else(|| value.to_string(), str::to_owned)
}

pub(crate) fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

fn unescaped(key: &str) -> String {
    key.replace("~1", "/").replace("~0", "~")
}

/// Whether `pointer` is `ancestor` or lies below it.
pub(crate) fn is_within(pointer: &str, ancestor: &str) -> bool {
    let rest = pointer.strip_prefix(ancestor);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(crate) fn is_index(key: &str) -> bool {
    key.parse::<usize>().is_ok()
}

/// The members on the way to `pointer`, without the indices.
pub(crate) fn names(pointer: &str) -> Vec<String> {
    let keys = pointer.split('/').skip(1).filter(|key| !is_index(key));
    keys.map(unescaped).collect()
}

/// The name of the member at `pointer`, or of the array that holds it.
pub(crate) fn name_at(pointer: &str) -> String {
    names(pointer).pop().unwrap_or_default()
}

pub(crate) fn parent(pointer: &str) -> &str {
    pointer.rsplit_once('/').unwrap_or_default().0
}

pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Each value that holds no other, with its pointer.
pub(crate) fn leaves(value: &Value) -> Vec<(String, &Value)> {
    let (mut found, mut open) = (Vec::new(), vec![(String::new(), value)]);
    while let Some((at, value)) = open.pop() {
        let known = open.len();
        open.extend(members(value).map(|(key, it)| (child(&at, key), it)));
        let items = elements(value).iter().enumerate();
        open.extend(items.map(|(index, it)| (format!("{at}/{index}"), it)));
        open[known..].reverse();
        if open.len() == known && !(at.is_empty() && value.is_object()) {
            found.push((at, value));
        }
    }
    found
}

/// Puts `part` at `pointer`, or removes the member there. Does nothing if its parent is missing.
pub(crate) fn set(whole: &mut Value, pointer: &str, part: Option<Value>) {
    let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
    match (whole.pointer_mut(parent), part) {
        (Some(Value::Object(members)), Some(part)) => drop(members.insert(unescaped(key), part)),
        (Some(Value::Object(members)), None) => drop(members.remove(&unescaped(key))),
        (Some(Value::Array(items)), Some(part)) => match key.parse::<usize>() {
            Ok(index) if index < items.len() => items[index] = part,
            Ok(index) if index == items.len() => items.push(part),
            _ => {}
        },
        _ => {}
    }
}

pub(crate) fn edit_strings(value: &mut Value, edit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|it| edit_strings(it, edit)),
        Value::Object(members) => members.values_mut().for_each(|it| edit_strings(it, edit)),
        _ => {}
    }
}

/// `value` in the type of `like`: an id that a text gave may be wanted as a number, or the reverse.
pub(crate) fn converted(value: &Value, like: &Value) -> Option<Value> {
    match (value, like) {
        (Value::String(_) | Value::Number(_), Value::String(_)) => Some(plain(value).into()),
        (Value::Number(_), Value::Number(_)) => Some(value.clone()),
        (Value::String(text), Value::Number(_)) => text.parse::<i64>().ok().map(Value::from),
        _ => None,
    }
}

/// Without a fraction where it has none, since `1.0` is no integer to many parsers.
pub(crate) fn number(value: f64) -> Value {
    if value.fract() != 0.0 || value.abs() >= 2e19 {
        return value.into();
    }
    if value > i64::MAX as f64 {
        return (value as u64).into();
    }
    (value as i64).into()
}
