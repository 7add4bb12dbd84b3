//! The values that the user gave. Each is private unless it is plainly harmless, and so are its parts.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

use super::command;
use super::harmless::{is_harmless, is_path, is_plain_words};
use super::known::Known;
use super::names::{is_secret_member, looks_secret};
use crate::text;

/// A shorter part that has no name, such as `python3`, is more likely to be common text than a password.
const SHORTEST_PART: usize = 8;

#[derive(Default)]
pub(super) struct Private {
    pub values: Known,
    /// For each whole value, the variable that stands for it in a file that is made to be run.
    variables: BTreeMap<String, String>,
}

impl Private {
    /// Notes a value that `variable` can stand for, and its parts.
    pub(super) fn note(&mut self, variable: &str, value: &str) {
        // The pieces of a path with a space in it are no paths by themselves.
        if !is_path(value) {
            self.note_parts(value);
        }
        if !is_harmless(value) {
            self.values.add_with_fragments(value);
        }
        self.name(variable, value);
    }

    /// The same where `name` is the value's own, and may show that it is a credential.
    pub(super) fn note_named(&mut self, name: &str, value: &str) {
        self.values.note(name, value);
        self.note(name, value);
    }

    /// Notes each text in `value`. The example is called `ARGUMENT` or `TOOL.ARGUMENT`.
    pub(super) fn note_example(&mut self, name: &str, value: &Value) {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            Value::Array(items) => {
                return items.iter().for_each(|item| self.note_example(name, item));
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.note_example(&format!("{name}.{key}"), member);
                }
                return;
            }
            Value::Bool(_) | Value::Null => return,
        };
        if is_secret_member(name.rsplit('.').next().unwrap_or(name), &text) {
            self.values.add(&text);
        }
        // Text is read as JSON for an argument that takes no text.
        if let Ok(inner @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(&text) {
            return self.note_example(name, &inner);
        }
        // With its prefix, an example for `user` or `path` cannot pick up the shell's variable.
        self.note(&format!("example.{name}"), &text);
    }

    /// Notes the values among the words of a command, and inside a script that is one of them.
    pub(super) fn note_command(&mut self, words: &[&str], has_program: bool) {
        self.values.note_arguments(words);
        for (index, word) in command::read(words, has_program).iter().enumerate() {
            // A whole command line in place of the program is a mistake, which its error has to show.
            if !(index == 0 && has_program && word.value.contains(' ')) {
                self.note(word.name, word.value);
            }
            if word.value.contains(' ') {
                self.note_words_of(word.value);
            }
        }
    }

    /// Notes what a shell would take for values, if `script` is one. Its other words are too common to mask.
    pub(super) fn note_words_of(&mut self, script: &str) {
        let words = shell_words::split(script).unwrap_or_default();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        self.values.note_arguments(&words);
        for word in command::read(&words, true) {
            if word.name.is_empty() {
                passwords(word.value)
                    .into_iter()
                    .for_each(|password| self.add_part(password));
            } else {
                self.note(word.name, word.value);
            }
        }
    }

    /// Notes the login and the query. The host and the path say what was tested.
    pub(super) fn note_url(&mut self, url: &str) {
        self.values.note_arguments([url]);
        let (place, query) = url.split_once(['?', '#']).unwrap_or((url, ""));
        if let Some((login, _)) = place.rsplit_once('@') {
            self.note_parts(&format!("{login}@"));
        }
        for pair in query.split(['&', '#']) {
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            self.note(name, value);
        }
    }

    /// A server may take a value apart, and quote only the password of a connection string.
    fn note_parts(&mut self, value: &str) {
        for password in passwords(value) {
            self.add_part(password);
        }
        for (name, field) in fields(value) {
            if looks_secret(name) || name.eq_ignore_ascii_case("pwd") || !is_harmless(field) {
                self.add_part(field);
            }
        }
        let is_separator = |c: char| c.is_whitespace() || "\"'(),/:;=?@[]{}&".contains(c);
        let words = value.split(|c: char| c.is_whitespace() || "\"',;".contains(c));
        for word in words.filter(|word| !is_harmless(word)) {
            for part in word.split(is_separator).chain([word]) {
                if part.len() >= SHORTEST_PART && !is_plain_words(part) && !is_harmless(part) {
                    self.add_part(part);
                }
            }
        }
    }

    /// A server sees a part of a URL decoded, and may quote it so.
    fn add_part(&mut self, part: &str) {
        self.values.add_with_fragments(part);
        self.values
            .add(&percent_decode_str(part).decode_utf8_lossy());
    }

    /// Each value gets a variable of its own, spelled as a shell can set it.
    pub(super) fn name(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if !self.values.has(value) || self.variables.contains_key(value) {
            return;
        }
        let plain = |c: char| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_uppercase()
            } else {
                '_'
            }
        };
        let stem = if std::env::var(name).is_ok_and(|set| set == value) {
            name.to_owned()
        } else if name.len() <= 1 {
            "SECRET".to_owned()
        } else {
            name.chars().map(plain).collect()
        };
        let mut variable = stem.clone();
        for number in 2.. {
            // `--user` or `--host` must not pick up what the shell has under that name.
            let is_set_to_other = std::env::var(&variable).is_ok_and(|set| set != value);
            if !is_set_to_other && !self.variables.values().any(|taken| *taken == variable) {
                break;
            }
            variable = format!("{stem}_{number}");
        }
        self.variables.insert(value.to_owned(), variable);
    }

    pub(super) fn variable_for(&self, value: &str) -> Option<&str> {
        self.variables.get(value).map(String::as_str)
    }
}

/// What may be the password of the login before the last `@`. It may itself hold any character, so where no
/// scheme shows the start of the login, it may start after each `:` and `/`.
fn passwords(value: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for (login, _) in value
        .split_whitespace()
        .filter_map(|word| word.rsplit_once('@'))
    {
        if let Some((_, login)) = login.split_once("://") {
            found.extend(login.split_once(':').map(|(_, password)| password));
        } else {
            let starts = login.match_indices([':', '/']).map(|(at, _)| at + 1);
            found.extend(starts.map(|start| &login[start..]));
        }
    }
    found
}

/// Each `name=value` and `"name": "value"`, without quotes or braces.
fn fields(text: &str) -> Vec<(&str, &str)> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(concat!(
            r#"([A-Za-z0-9_.-]+)(?:"[ ]*:|[ ]*=)[ ]*"#,
            r#"(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|\{([^{}"]*)\}|([^;&"'{\[ \t\r\n]+))"#,
        ))
    });
    // Most values have none, and a run then never builds the pattern.
    if !text.contains(['=', '"']) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for field in FIELD.captures_iter(text) {
        let mut groups = field.iter().skip(1).flatten().map(|group| group.as_str());
        found.extend(groups.next().zip(groups.next()));
    }
    // Between semicolons, a value may hold spaces with no quotes.
    if text.contains(';') {
        let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        found.extend(pairs.map(|(name, value)| (name.trim(), value)));
    }
    found
}
