//! Holding the YAML at the top of a `SKILL.md` against the `frontmatter` of its entry.
//!
//! Servers use parsers of YAML 1.1 and 1.2, which differ on numbers, dates and words such as `yes`.
//! So only names, lists and text are compared.

use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::json::brief;

const DEEPEST: usize = 32;

/// The words that YAML 1.1 does not read as text.
const KEYWORDS: [&str; 9] = ["true", "false", "yes", "no", "y", "n", "on", "off", "null"];

/// `None` if the YAML is not judged. An error says what is wrong with the file.
pub(super) fn compare(file: &str, listed: &Map<String, Value>) -> Option<Result<(), String>> {
    let file = file.trim_start_matches('\u{feff}').trim_start();
    if !file.starts_with("---") {
        return Some(Err(
            "does not start with YAML after a line of `---`".to_owned()
        ));
    }
    // The next `---` ends the first document, and the parser never gets to the Markdown behind it.
    let mut parser = Parser::new_from_str(file);
    let first = loop {
        match next(&mut parser)? {
            Event::StreamStart | Event::DocumentStart => {}
            event => break event,
        }
    };
    let written = read(&mut parser, first, 0)?;
    Some(compare_fields(written.as_object()?, listed, ""))
}

type Events<'a> = Parser<std::str::Chars<'a>>;

fn next(parser: &mut Events) -> Option<Event> {
    Some(parser.next_token().ok()?.0)
}

/// The value that `event` starts, with `null` for each scalar that may not be text.
/// The crate's own loader is not used, since it bounds neither nesting nor what aliases expand to.
fn read(parser: &mut Events, event: Event, depth: usize) -> Option<Value> {
    if depth > DEEPEST {
        return None;
    }
    match event {
        Event::Scalar(text, style, _, None) => Some(certain_text(text, style).into()),
        Event::SequenceStart(_, None) => {
            let mut items = Vec::new();
            loop {
                match next(parser)? {
                    Event::SequenceEnd => return Some(items.into()),
                    item => items.push(read(parser, item, depth + 1)?),
                }
            }
        }
        Event::MappingStart(_, None) => {
            let mut fields = Map::new();
            loop {
                let name = match next(parser)? {
                    Event::MappingEnd => return Some(fields.into()),
                    Event::Scalar(text, style, _, None) => certain_text(text, style)?,
                    _ => return None,
                };
                let value = next(parser)?;
                fields.insert(name, read(parser, value, depth + 1)?);
            }
        }
        _ => None,
    }
}

fn certain_text(text: String, style: TScalarStyle) -> Option<String> {
    let is_keyword = KEYWORDS.iter().any(|it| it.eq_ignore_ascii_case(&text));
    let is_text = text.starts_with(char::is_alphabetic) && !is_keyword;
    (style != TScalarStyle::Plain || is_text).then_some(text)
}

fn compare_fields(
    written: &Map<String, Value>,
    listed: &Map<String, Value>,
    prefix: &str,
) -> Result<(), String> {
    let shown = |name: &str| brief(&format!("{prefix}{name}").into());
    if let Some(name) = listed.keys().find(|it| !written.contains_key(*it)) {
        let name = shown(name);
        return Err(format!(
            "lacks the field {name} of its entry's `frontmatter`"
        ));
    }
    for (name, value) in written {
        let Some(listed) = listed.get(name) else {
            let name = shown(name);
            return Err(format!(
                "has the field {name}, which its entry's `frontmatter` lacks"
            ));
        };
        compare_values(value, listed, &format!("{prefix}{name}"))?;
    }
    Ok(())
}

fn compare_values(written: &Value, listed: &Value, field: &str) -> Result<(), String> {
    match (written, listed) {
        (Value::Null, _) => Ok(()),
        // Whether a block of text keeps its last line break depends on where the server cut the YAML off.
        (Value::String(one), Value::String(other)) if one.trim_end() == other.trim_end() => Ok(()),
        (Value::Object(written), Value::Object(listed)) => {
            compare_fields(written, listed, &format!("{field}."))
        }
        (Value::Array(written), Value::Array(listed)) if written.len() == listed.len() => {
            let mut pairs = written.iter().zip(listed);
            pairs.try_for_each(|(one, other)| compare_values(one, other, field))
        }
        _ => {
            let written = match written {
                Value::Array(items) => format!("a list of {}", items.len()),
                Value::Object(_) => "a mapping".to_owned(),
                text => brief(text),
            };
            let (field, listed) = (brief(&field.into()), brief(listed));
            Err(format!(
                "has {written} in the field {field}, but its entry says {listed}"
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(yaml: &str, listed: Value) -> Option<Result<(), String>> {
        let file = format!("---\n{yaml}\n---\n`Markdown`: is \"no: YAML\n");
        compare(&file, listed.as_object()?)
    }

    #[test]
    fn each_way_to_write_a_value_matches() {
        for (yaml, value) in [
            ("# note\na:   one\n  two\n", json!("one two")),
            ("{\"a\": one}", json!("one")),
            ("a: 'it''s'", json!("it's")),
            ("a: \"caf\\u00e9\"", json!("café")),
            ("a: one # two", json!("one")),
            ("a: >-\n  one\n\n  two", json!("one\ntwo")),
            ("a: |\n  - one\n  b: two", json!("- one\nb: two\n")),
            ("a: >\n  one", json!("one")),
            ("a: &x one", json!("one")),
            ("a: yes", json!(true)),
            ("a: yes", json!("yes")),
            ("a: 2026-01-02", json!("2026-01-02T00:00:00.000Z")),
            ("a:", json!(null)),
            ("a:\n- one\n- b: two", json!(["one", {"b": "two"}])),
        ] {
            assert_eq!(verdict(yaml, json!({"a": value})), Some(Ok(())), "{yaml}");
        }
        let listed = json!({"a": "one\ntwo"});
        for file in [
            "\u{feff}---\r\na: |\r\n  one\r\n  two\r\n---\r\n",
            "\n--- # note\na: \"one\\ntwo\"\n...\n# Title",
        ] {
            assert_eq!(compare(file, listed.as_object().unwrap()), Some(Ok(())));
        }
    }

    #[test]
    fn what_parsers_read_differently_is_not_judged() {
        let deep = format!("a:\n{}one", "- ".repeat(100_000));
        for yaml in [
            "a: one: two",
            "on: one",
            "b: &x {}\n<<: *x",
            "a: !x two",
            &deep,
        ] {
            assert_eq!(verdict(yaml, json!({"a": "one"})), None, "{yaml:.20}");
        }
    }

    #[test]
    fn a_difference_is_named() {
        for (yaml, value, says) in [
            ("a: one\nb: two", json!("one"), "has the field \"b\""),
            ("a: {}", json!({"b": 1}), "lacks the field \"a.b\""),
            (
                "a: >-\n  one",
                json!(">-"),
                "has \"one\" in the field \"a\"",
            ),
            ("a: 'one'", json!("'one'"), "its entry says \"'one'\""),
            ("a: [one, two]", json!(["one"]), "has a list of 2"),
        ] {
            let fault = verdict(yaml, json!({"a": value})).unwrap().unwrap_err();
            assert!(fault.contains(says), "{fault}");
        }
        assert!(compare("# Title\n", &Map::new()).unwrap().is_err());
    }
}
