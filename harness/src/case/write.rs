//! Writing case files that read well.

use serde_json::Value;

use crate::secrets;

/// The keys of a case and of a step, in the order that people write them. Others follow by name.
const ORDER: &str = "$schema format title description recorded savedFailure level hint process requires vars client open steps \
    call request list notify await cancel stop arguments params as expect";

const WIDTH: usize = 110;

/// `text` as it is spelled in a case, where `${` would start a variable.
pub(crate) fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

/// The template that renders as `value`, with a variable of the environment for each secret and each private value.
pub(crate) fn literal(value: &Value) -> Value {
    match value {
        Value::String(text) => without_secrets(text).into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| (without_secrets(name), literal(member)))
            .collect(),
        Value::Number(number) if !secrets::spans(&number.to_string()).is_empty() => {
            without_secrets(&number.to_string()).into()
        }
        other => other.clone(),
    }
}

/// A mask would send another value, and the case could then pass for that reason. An unset variable is an error.
fn without_secrets(text: &str) -> String {
    let (mut template, mut done) = (String::new(), 0);
    for span in secrets::spans(text) {
        let holder = secrets::variable_for(&text[span.clone()]);
        let name = holder.unwrap_or_else(|| "SECRET".to_owned());
        template += &format!("{}${{env.{name}}}", escape(&text[done..span.start]));
        done = span.end;
    }
    template + &escape(&text[done..])
}

/// The pattern for the result of a `call` that may have failed.
pub(crate) fn any_result() -> Value {
    serde_json::json!({"isError": {"$$optional": {"$$type": "boolean"}}})
}

/// What a request expects if any answer will do.
pub(crate) fn any_reply() -> Value {
    serde_json::json!({"anyOf": [{"result": any_result()}, {"error": {}}]})
}

/// The text of a case file. A part stays on one line if it fits.
pub(crate) fn render(case: &Value) -> String {
    lay_out(case, 0, 0) + "\n"
}

/// The parts of an array or object, each with the text that goes before it.
type Parts<'a> = Vec<(String, &'a Value)>;

/// The parts, between their brackets.
fn parts(value: &Value, depth: usize) -> Option<(char, Parts<'_>, char)> {
    match value {
        Value::Array(items) => Some((
            '[',
            items.iter().map(|item| (String::new(), item)).collect(),
            ']',
        )),
        Value::Object(members) => {
            let rank = |name: &str| {
                let known = ORDER.split(' ').position(|key| key == name);
                known.filter(|_| depth <= 2).unwrap_or(usize::MAX)
            };
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(name, _)| (rank(name), *name));
            let labelled = members
                .into_iter()
                .map(|(name, member)| (format!("{}: ", Value::from(name.as_str())), member));
            Some(('{', labelled.collect(), '}'))
        }
        _ => None,
    }
}

/// `None` if it takes more than `room`.
fn one_line(value: &Value, depth: usize, room: usize) -> Option<String> {
    let line = match parts(value, depth) {
        Some((open, parts, close)) if !parts.is_empty() => {
            let gap = if open == '{' { " " } else { "" };
            let mut line = String::new();
            for (label, part) in parts {
                line += if line.is_empty() { "" } else { ", " };
                line += &label;
                line += &one_line(part, depth + 1, room.checked_sub(line.len() + 2)?)?;
            }
            format!("{open}{gap}{line}{gap}{close}")
        }
        _ => value.to_string(),
    };
    (line.len() <= room).then_some(line)
}

fn lay_out(value: &Value, depth: usize, label_width: usize) -> String {
    let indent = "  ".repeat(depth);
    let room = WIDTH.saturating_sub(indent.len() + label_width);
    let is_outline = depth == 0 || (depth == 1 && value.is_array());
    if let Some(line) = one_line(value, depth, room).filter(|_| !is_outline) {
        return line;
    }
    let Some((open, parts, close)) = parts(value, depth) else {
        return value.to_string();
    };
    let lines: Vec<String> = parts
        .iter()
        .map(|(label, part)| format!("{indent}  {label}{}", lay_out(part, depth + 1, label.len())))
        .collect();
    format!("{open}\n{}\n{indent}{close}", lines.join(",\n"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_starts_with_what_it_does() {
        let step = json!({"arguments": literal(&json!({"a": ["${x}"]})), "call": "echo"});
        assert_eq!(
            render(&json!({"steps": [step], "title": "T"})),
            r#"{
  "title": "T",
  "steps": [
    { "call": "echo", "arguments": { "a": ["$${x}"] } }
  ]
}
"#
        );
    }
}
