//! Picking the credentials out of variables, headers, URLs and arguments, by their names and shapes.
//!
//! Given values are masked without this. It adds the inherited variables and the passwords that look
//! harmless, and it says which values a tool must not show.

use std::ffi::OsStr;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::known::Known;
use super::names::{is_one_of, is_signature, looks_ordinary, looks_secret};
use super::token::{has_extension, in_path, is_like_an_id, is_token};
use crate::text;

/// A line of a longer secret, such as `}`, is common text unless it has this length.
const SHORTEST_LINE: usize = 12;

/// Options that start like this take no value, so a short word after one is not its secret.
const SWITCHES: [&str; 4] = ["--no-", "--require-", "--use-", "--with"];
const LONGEST_AFTER_SWITCH: usize = 7;

impl Known {
    pub(super) fn note(&mut self, name: &str, value: &str) {
        self.note_parts(value);
        if !looks_secret(name) && name != "sig" {
            return;
        }
        self.add(value);
        // A server may quote the credentials without their scheme, or one cookie, or one line of a key.
        if let Some((scheme, rest)) = value.trim().split_once(' ')
            && is_one_of("basic bearer token", scheme)
        {
            self.add(rest);
            let login = STANDARD.decode(rest.trim()).map(String::from_utf8);
            if let Ok(Ok(login)) = login
                && let Some((_, password)) = login.split_once(':')
            {
                self.add(password);
            }
        }
        let parts = value.split(['\n', ';']);
        let values = parts.clone().filter_map(|part| part.split_once('='));
        parts
            .chain(values.map(|(_, value)| value))
            .filter(|part| part.trim().len() >= SHORTEST_LINE)
            .for_each(|part| self.add(part));
    }

    /// The secret parts of a URL or a connection string, whatever the whole is called.
    fn note_parts(&mut self, value: &str) {
        let is_url = value.contains("://");
        let pairs = value.split(['?', '&', ';', '#']).skip(1);
        for (name, value) in pairs.filter_map(|pair| pair.split_once('=')) {
            let is_named = looks_secret(name) || is_signature(name);
            let is_shaped = is_url && !looks_ordinary(name) && is_bare_token(value);
            if !name.contains([':', '/']) && (is_named || is_shaped) {
                self.add_from_url(value);
            }
        }
        let Some((scheme, rest)) = value.split_once("://") else {
            return;
        };
        let authority = rest.split('/').next().unwrap_or_default();
        if let Some((login, _)) = authority.rsplit_once('@') {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            self.add_from_url(password);
            if is_token(user) {
                self.add_from_url(user);
            }
        }
        // The path of any other URL names a file or a database.
        if ["http", "https", "ws", "wss"]
            .iter()
            .any(|web| scheme.ends_with(web))
        {
            let url = &value[scheme.len()..];
            let url = url
                .split(['?', '#', ' ', '"', '\''])
                .next()
                .unwrap_or_default();
            in_path(url)
                .into_iter()
                .for_each(|span| self.add_from_url(&url[span]));
        }
    }

    /// A server sees such a part decoded, and may quote it so.
    fn add_from_url(&mut self, part: &str) {
        self.add(part);
        self.add(&percent_decode_str(part).decode_utf8_lossy());
    }

    pub(super) fn note_arguments(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        let mut option = String::new();
        for word in words {
            let word = word.as_ref().to_string_lossy();
            self.note_argument(&option, &word);
            option.clear();
            if word.starts_with("--") && !word.contains('=') {
                option.push_str(&word);
            }
        }
    }

    /// `option` is the long option just before `word`, or empty.
    fn note_argument(&mut self, option: &str, word: &str) {
        let may_be_switch =
            option.ends_with("auth") || SWITCHES.iter().any(|start| option.starts_with(start));
        let is_value =
            !word.starts_with('-') && (!may_be_switch || word.len() > LONGEST_AFTER_SWITCH);
        let option = if is_value { option } else { "" };
        self.note(option, word);
        // Twice, for `--env=NAME=VALUE`.
        let pairs = std::iter::successors(word.split_once('='), |(_, rest)| rest.split_once('='));
        pairs
            .take(2)
            .for_each(|(name, value)| self.note(name, value));
        // A header, and a configuration given as JSON.
        let is_header = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        [word]
            .into_iter()
            .chain(word.split_once('=').map(|(_, rest)| rest))
            .filter_map(|text| text.split_once(':'))
            .filter(|(name, _)| is_header(name))
            .for_each(|(name, value)| self.note(name, value.trim()));
        quoted_pairs(word).for_each(|(name, value)| self.note(name, &word[value]));

        // A value that has no secret's name goes by its looks. Any name makes a UUID or a hash an id.
        let (name, value) = match word.split_once('=') {
            Some((name, value)) if value.contains(|c| c != '=') => (name, value),
            _ => (option, word),
        };
        let is_id = !name.is_empty() && (looks_ordinary(name) || is_like_an_id(value));
        if !is_id && is_bare_token(value) {
            self.add(value);
        }
    }
}

/// Whether `word` is a token, and not an option, a path, an address or a package that has generated text in it.
fn is_bare_token(word: &str) -> bool {
    // Base64 has slashes too, but no dots, dashes or underscores.
    let is_path = word.contains('/') && (word.contains(['.', '-', '_', ':']) || word.len() < 32);
    is_token(word)
        && !word.starts_with(['-', '/', '.', '~'])
        && !word.starts_with("sha256:")
        && !is_path
        && !has_extension(word)
        && !Path::new(word).exists()
}

/// Each `"name": "value"` or `name = "value"`, as the name and the place of the value.
pub(super) fn quoted_pairs(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(r#"([A-Za-z0-9_-]+)["']?[ \t]*[:=][ \t]*["']((?:[^"'\\\n]|\\.)*)"#)
    });
    // Most words have no quote, and a run then never builds the pattern.
    let pairs = text
        .contains(['"', '\''])
        .then(|| PAIR.captures_iter(text))
        .into_iter()
        .flatten();
    pairs.filter_map(|pair| Some((pair.get(1)?.as_str(), pair.get(2)?.range())))
}
