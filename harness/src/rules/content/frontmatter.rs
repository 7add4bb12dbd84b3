//! Holding the YAML at the top of a `SKILL.md` against the `frontmatter` of its entry.
//!
//! This is no YAML parser. It compares the top-level fields, and the words of those that are text.
//! It passes over whatever a parser could read in another way, so it may miss a difference but invents none.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::json::brief;

/// `None` if the YAML is beyond this reader. An error says what is wrong with the file.
pub(super) fn compare(file: &str, listed: &Map<String, Value>) -> Option<Result<(), String>> {
    let Some(lines) = yaml_lines(file) else {
        let fault = "does not start with YAML between two lines of `---`";
        return Some(Err(fault.to_owned()));
    };
    let fields = fields(&lines)?;
    if let Some(name) = listed.keys().find(|it| !fields.contains_key(it.as_str())) {
        let name = brief(&name.as_str().into());
        return Some(Err(format!(
            "lacks the field {name} of its entry's `frontmatter`"
        )));
    }
    for (name, lines) in &fields {
        let Some(value) = listed.get(*name) else {
            let name = brief(&(*name).into());
            return Some(Err(format!(
                "has the field {name}, which its entry's `frontmatter` lacks"
            )));
        };
        if let (Some(text), Some(words)) = (value.as_str(), words(lines))
            && !text.split_whitespace().eq(words.iter().copied())
        {
            let (written, listed) = (brief(&words.join(" ").into()), brief(value));
            let name = brief(&(*name).into());
            return Some(Err(format!(
                "has {written} in the field {name}, but its entry says {listed}"
            )));
        }
    }
    Some(Ok(()))
}

fn yaml_lines(file: &str) -> Option<Vec<&str>> {
    let mut lines = file
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim_end);
    if lines.next()? != "---" {
        return None;
    }
    let count = lines.clone().position(|line| line == "---")?;
    Some(lines.take(count).collect())
}

/// The lines of each field's value, starting with the rest of its first line.
fn fields<'a>(lines: &[&'a str]) -> Option<BTreeMap<&'a str, Vec<&'a str>>> {
    let mut fields: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in lines
        .iter()
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
    {
        if line.starts_with([' ', '\t']) || line.starts_with("- ") {
            fields.last_mut()?.1.push(line.trim_start());
            continue;
        }
        let (name, rest) = line
            .split_once(": ")
            .or(line.strip_suffix(':').map(|it| (it, "")))?;
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_plain {
            return None;
        }
        fields.push((name, vec![rest.trim_start()]));
    }
    // What is still open may go on in a line that only looks like the next field.
    let is_open = |lines: &[&str]| {
        let (first, last) = (lines[0], lines[lines.len() - 1]);
        let pairs = [('"', '"'), ('\'', '\''), ('[', ']'), ('{', '}')];
        pairs
            .iter()
            .any(|(open, close)| first.starts_with(*open) && !last.ends_with(*close))
    };
    if fields.iter().any(|(_, lines)| is_open(lines)) {
        return None;
    }
    Some(fields.into_iter().collect())
}

/// The words of a value that is text with no escape and no comment. Words are the same however lines are folded.
fn words<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    if lines
        .iter()
        .any(|it| it.starts_with('#') || it.contains(" #") || it.contains("\t#"))
    {
        return None;
    }
    let text = match lines {
        [header, block @ ..] if header.starts_with(['>', '|']) => block.to_vec(),
        [line] if line.starts_with(['"', '\'']) => {
            let quote = &line[..1];
            let inner = line[1..].strip_suffix(quote)?;
            if inner.contains(quote) || inner.contains('\\') {
                return None;
            }
            vec![inner]
        }
        [first, ..] if first.starts_with(char::is_alphabetic) => lines.to_vec(),
        _ => return None,
    };
    Some(text.into_iter().flat_map(str::split_whitespace).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(yaml: &str, listed: Value) -> Option<Result<(), String>> {
        compare(&format!("---\n{yaml}\n---\nb: 1\n"), listed.as_object()?)
    }

    #[test]
    fn each_way_to_write_a_value_matches() {
        for (yaml, value) in [
            ("a: one two", json!("one two")),
            ("# note\na:   one\n  two\n", json!("one two")),
            ("a: \"one: two\"", json!("one: two")),
            ("a: 'it''s'", json!("it's")),
            ("a: \"caf\\u00e9\"", json!("café")),
            ("a: one # two", json!("one")),
            ("a: >-\n  one\n\n  two", json!("one\ntwo")),
            ("a: |\n  - one\n  b: two", json!("- one\nb: two\n")),
            ("a:\n  one", json!("one")),
            ("a: &x one", json!("one")),
            ("a: true", json!(true)),
            ("a:\n- one\n- b: two", json!(["one", {"b": "two"}])),
            ("a:\n  b: one", json!({"b": "one"})),
        ] {
            assert_eq!(verdict(yaml, json!({"a": value})), Some(Ok(())), "{yaml}");
        }
        let (saved, listed) = ("\u{feff}---\r\na: one\r\n---\r\n", json!({"a": "one"}));
        assert_eq!(compare(saved, listed.as_object().unwrap()), Some(Ok(())));
    }

    #[test]
    fn what_it_cannot_read_is_not_judged() {
        for yaml in [
            "{a: one}",
            "\"a\": one",
            "  a: one",
            "a: \"one\nb: two\"",
            "<<: *x",
        ] {
            assert_eq!(verdict(yaml, json!({"a": "one"})), None, "{yaml}");
        }
    }

    #[test]
    fn a_difference_is_named() {
        for (yaml, listed, says) in [
            ("a: one\nb: two", json!({"a": "one"}), "has the field \"b\""),
            (
                "a: one",
                json!({"a": "one", "b": 1}),
                "lacks the field \"b\"",
            ),
            (
                "a: >\n  one",
                json!({"a": ">"}),
                "has \"one\" in the field \"a\"",
            ),
            (
                "a: 'one'",
                json!({"a": "'one'"}),
                "its entry says \"'one'\"",
            ),
        ] {
            let fault = verdict(yaml, listed).unwrap().unwrap_err();
            assert!(fault.contains(says), "{fault}");
        }
        assert!(compare("# Title\n", &Map::new()).unwrap().is_err());
    }
}
