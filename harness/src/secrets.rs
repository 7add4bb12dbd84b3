//! Keeping secrets out of everything that is printed or stored.
//!
//! The list is process-wide, since text is shortened in many places and none of them may cut a secret in two.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock};

use regex::Regex;

pub(crate) const MASK: &str = "***";

/// Masking anything shorter would garble a report, and give the value away by context.
const SHORTEST: usize = 4;

/// A line of a longer secret, such as `}`, is common text unless it has this length.
const SHORTEST_LINE: usize = 12;

/// Enough for a backslash and a quote in JSON that is nested three deep.
const MOST_BACKSLASHES: usize = 16;

/// A name looks secret if one of its words is one of these, or ends in one of [`ENDINGS`].
const WORDS: &str =
    "auth authorization bearer cookie cookies creds dsn jwt keys pass pat pw pwd secrets signature";
const ENDINGS: &str = "credential credentials key passphrase passwd password secret token";

/// Unless its last word says that it only points at a secret, or describes one.
const POINTERS: &str = "dir enabled file method mode path scheme sock type";

const SWITCHES: [&str; 4] = ["--no-", "--require-", "--use-", "--with"];

const PLAIN_VALUES: &str = "true false none null";

static KNOWN: LazyLock<RwLock<Secrets>> = LazyLock::new(|| {
    let mut secrets = Secrets::default();
    for (name, value) in std::env::vars_os() {
        secrets.note(&name.to_string_lossy(), &value.to_string_lossy());
    }
    RwLock::new(secrets)
});

/// Masks the value of this variable or header from now on, if it looks secret.
/// The harness's own environment is noted already.
pub(crate) fn note(name: &str, value: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    known.note(name, value);
}

/// Notes what a command line gives as `NAME=VALUE`, `--name=VALUE`, `--name VALUE`, `Name: VALUE` or JSON.
pub(crate) fn note_arguments(words: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    known.note_arguments(words);
}

/// Stars out the secrets around the offset `at` of a JSON or TOML file that may not parse. Offsets stay as they are.
pub(crate) fn blank_around(text: &str, at: usize) -> String {
    const REACH: usize = 4096;
    let mut blanked = text.to_owned();
    let mut blank =
        |span: Range<usize>| blanked.replace_range(span.clone(), &"*".repeat(span.len()));
    for (_, value) in quoted_pairs(text).filter(|(name, _)| looks_secret(name)) {
        blank(value);
    }
    let start = text.floor_char_boundary(at.saturating_sub(REACH));
    let near = &text[start..text.floor_char_boundary(at + REACH)];
    // Its strings are read as a command line, which is what a list of arguments or headers is.
    let words = near.split(['"', '\'']);
    let mut found = Secrets::default();
    found.note_arguments(words.filter(|word| word.contains(char::is_alphanumeric)));
    for span in found.spans(near, near.len()) {
        blank(start + span.start..start + span.end);
    }
    blanked
}

/// Each `"name": "value"` or `name = "value"`, as the name and the place of the value.
fn quoted_pairs(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([A-Za-z0-9_-]+)["']?[ \t]*[:=][ \t]*["']((?:[^"'\\\n]|\\.)*)"#)
            .expect("a fixed pattern")
    });
    // Most words have no quote, and a run then never builds the pattern.
    let pairs = text
        .contains(['"', '\''])
        .then(|| PAIR.captures_iter(text))
        .into_iter()
        .flatten();
    pairs.filter_map(|pair| Some((pair.get(1)?.as_str(), pair.get(2)?.range())))
}

/// Replaces each secret, whether it is spelled plainly, with JSON's escapes or with a URL's.
pub(crate) fn mask(text: &str) -> Cow<'_, str> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.mask(text)
}

/// The last place up to `at` where `text` can be cut without splitting a character or a secret.
pub(crate) fn cut_before(text: &str, at: usize) -> usize {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.cut_before(text, at)
}

/// The values, without their backslashes, which each level of escaping doubles.
#[derive(Default)]
struct Secrets(BTreeSet<String>);

impl Secrets {
    fn note(&mut self, name: &str, value: &str) {
        if let Some(password) = url_password(value) {
            self.add(password);
        }
        // A URL's query, and a connection string.
        let pairs = value
            .split(['?', '&', ';'])
            .skip(1)
            .filter_map(|pair| pair.split_once('='));
        pairs
            .filter(|(name, _)| !name.contains([':', '/']) && looks_secret(name))
            .for_each(|(_, value)| self.add(value));
        if !looks_secret(name) {
            return;
        }
        self.add(value);
        // A server may quote the credentials without their scheme, or one cookie, or one line of a key.
        match value.trim().split_once(' ') {
            Some((scheme, rest)) if is_one_of("basic bearer token", scheme) => self.add(rest),
            _ => {}
        }
        let parts = value.split(['\n', ';']);
        let values = parts.clone().filter_map(|part| part.split_once('='));
        parts
            .chain(values.map(|(_, value)| value))
            .filter(|part| part.trim().len() >= SHORTEST_LINE)
            .for_each(|part| self.add(part));
    }

    fn note_arguments(&mut self, words: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) {
        let mut option = String::new();
        for word in words {
            let word = word.as_ref().to_string_lossy();
            // Before a short word, such an option is more likely a switch, as in `--no-auth stdio`.
            let may_be_switch =
                option.ends_with("auth") || SWITCHES.iter().any(|start| option.starts_with(start));
            let is_value = !word.starts_with('-') && (!may_be_switch || word.len() >= 2 * SHORTEST);
            self.note(if is_value { &option } else { "" }, &word);
            // Twice, for `--env=NAME=VALUE`.
            let pairs =
                std::iter::successors(word.split_once('='), |(_, rest)| rest.split_once('='));
            pairs
                .take(2)
                .for_each(|(name, value)| self.note(name, value));
            // A header, and a configuration given as JSON.
            [&*word]
                .into_iter()
                .chain(word.split_once('=').map(|(_, rest)| rest))
                .filter_map(|text| text.split_once(':'))
                .filter(|(name, _)| {
                    name.bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
                })
                .for_each(|(name, value)| self.note(name, value.trim()));
            quoted_pairs(&word).for_each(|(name, value)| self.note(name, &word[value]));
            option.clear();
            if word.starts_with("--") && !word.contains('=') {
                option.push_str(&word);
            }
        }
    }

    fn add(&mut self, value: &str) {
        let value = value.trim().replace('\\', "");
        if value.len() >= SHORTEST && !is_one_of(PLAIN_VALUES, &value) {
            self.0.insert(value);
        }
    }

    /// Where the secrets are that start before `limit`, with those that overlap joined.
    fn spans(&self, text: &str, limit: usize) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for secret in &self.0 {
            let first = secret.as_bytes()[0];
            for (start, byte) in text.bytes().enumerate().take(limit) {
                if (byte == first || byte == b'\\' || byte == b'%')
                    && let Some(rest) = secret.chars().try_fold(&text[start..], strip_spelling)
                {
                    found.push(start..text.len() - rest.len());
                }
            }
        }
        found.sort_by_key(|span| span.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        found
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut masked, mut done) = (String::new(), 0);
        for span in self.spans(text, text.len()) {
            masked.extend([&text[done..span.start], MASK]);
            done = span.end;
        }
        match done {
            0 => text.into(),
            _ => (masked + &text[done..]).into(),
        }
    }

    fn cut_before(&self, text: &str, at: usize) -> usize {
        let at = text.floor_char_boundary(at);
        let split = self.spans(text, at).pop().filter(|span| span.end > at);
        split.map_or(at, |span| span.start)
    }
}

/// What follows `wanted` at the start of `text`, however that is escaped.
fn strip_spelling(text: &str, wanted: char) -> Option<&str> {
    let start = text.bytes().take(MOST_BACKSLASHES);
    let backslashes = start.take_while(|byte| *byte == b'\\').count();
    let text = &text[backslashes..];
    let escaped = match wanted {
        _ if backslashes == 0 => None,
        '\n' if text.starts_with('n') => Some(&text[1..]),
        '\r' if text.starts_with('r') => Some(&text[1..]),
        '\t' if text.starts_with('t') => Some(&text[1..]),
        _ => (wanted.encode_utf16(&mut [0; 2]).iter()).try_fold(text, |text, unit| {
            strip_hex(text.trim_start_matches('\\').strip_prefix('u')?, 4, *unit)
        }),
    };
    let percent_encoded = || {
        (wanted.encode_utf8(&mut [0; 4]).bytes()).try_fold(text, |text, byte| {
            strip_hex(text.strip_prefix('%')?, 2, byte.into())
        })
    };
    escaped
        .or_else(|| text.strip_prefix(wanted))
        .or_else(percent_encoded)
}

fn strip_hex(text: &str, digits: usize, wanted: u16) -> Option<&str> {
    let (number, rest) = text.split_at_checked(digits)?;
    (u16::from_str_radix(number, 16) == Ok(wanted)).then_some(rest)
}

fn is_one_of(list: &str, word: &str) -> bool {
    list.split(' ').any(|one| one.eq_ignore_ascii_case(word))
}

pub(crate) fn looks_secret(name: &str) -> bool {
    let is_one_word = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let words: Vec<String> = (name.split(|c: char| !c.is_ascii_alphabetic()))
        .flat_map(|word| word.as_bytes().chunk_by(is_one_word))
        .map(|word| String::from_utf8_lossy(word).to_ascii_lowercase())
        .collect();
    let is_secret = |word: &String| {
        is_one_of(WORDS, word) || ENDINGS.split(' ').any(|ending| word.ends_with(ending))
    };
    !name.eq_ignore_ascii_case("pwd")
        && words.iter().any(is_secret)
        && words.last().is_some_and(|last| !is_one_of(POINTERS, last))
}

fn url_password(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knowing(name: &str, value: &str) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.note(name, value);
        secrets
    }

    #[test]
    fn names_are_judged_by_their_words() {
        let secret = "GITHUB_TOKEN apiKey X-Api-Key Authorization PGPASSWORD DB_PWD TOKEN2 clientSecretValue";
        for name in secret.split(' ') {
            assert!(looks_secret(name), "{name}");
        }
        let plain = "PATH PWD OLDPWD MAX_TOKENS SSH_AUTH_SOCK GIT_AUTHOR_NAME TOKEN_FILE tokenFile";
        for name in plain.split(' ') {
            assert!(!looks_secret(name), "{name}");
        }
    }

    #[test]
    fn headers_and_json_among_the_arguments_are_noted() {
        note_arguments([
            "Authorization: Bearer first-1234",
            "--header=X-Api-Key:second-1234",
            r#"{"apiKey":"third-1234"}"#,
        ]);
        assert_eq!(mask("first-1234 second-1234 third-1234"), "*** *** ***");
    }

    #[test]
    fn a_broken_file_is_quoted_without_its_secrets() {
        let text = "{\"args\": \"y\" \"API_KEY\": \"sk-1\"}\ntoken = 'ab";
        assert_eq!(
            blank_around(text, 0),
            "{\"args\": \"y\" \"API_KEY\": \"****\"}\ntoken = '**"
        );
    }

    #[test]
    fn a_files_arguments_headers_and_urls_are_quoted_without_their_secrets() {
        let text = r#"["--password", "hunter2", "pg://me:hunter3@db", "X-Api-Key: hunter4", "--no-auth", "stdio"]"#;
        assert_eq!(
            blank_around(text, 0),
            r#"["--password", "*******", "pg://me:*******@db", "X-Api-Key: *******", "--no-auth", "stdio"]"#
        );
    }

    #[test]
    fn every_spelling_is_masked() {
        let value = "é\"a\\b/&\n😀z";
        let once = serde_json::to_string(value).unwrap();
        let twice = serde_json::to_string(&once).unwrap();
        let secrets = knowing("TOKEN", value);
        for (text, masked) in [
            (value, "***"),
            (&once, r#""***""#),
            (&twice, r#""\"***\"""#),
            (r#"<\u00E9\"a\\b\/\u0026\n\ud83d\ude00z>"#, "<***>"),
        ] {
            assert_eq!(secrets.mask(text), masked);
        }
        assert_eq!(knowing("KEY", "a b/c").mask("?k=a%20b%2Fc&"), "?k=***&");
    }

    #[test]
    fn parts_that_are_quoted_alone_are_masked() {
        assert_eq!(knowing("Authorization", "Bearer abcd").mask("abcd"), "***");
        assert_eq!(knowing("DB", "pg://me:abcd@db/x").mask("me:abcd"), "me:***");
        assert_eq!(knowing("DB", "Host=x;Password=abcd").mask("abcd"), "***");
        assert_eq!(
            knowing("URL", "/?api_key=abcd&q=efgh").mask("abcd efgh"),
            "*** efgh"
        );
        let key = knowing("KEY", "{\n0123456789abcdef\n}");
        assert_eq!(key.mask("{ 0123456789abcdef }"), "{ *** }");
    }

    #[test]
    fn overlapping_secrets_leave_nothing() {
        let mut secrets = knowing("A_KEY", "abcdef");
        secrets.note("B_KEY", "defghi");
        assert_eq!(secrets.mask("-abcdefghi-"), "-***-");
    }

    #[test]
    fn a_cut_never_splits_a_secret() {
        let secrets = knowing("KEY", "hunter2");
        let cuts = [2, 3, 8, 9, 10].map(|at| secrets.cut_before("a hunter2 b", at));
        assert_eq!(cuts, [2, 2, 2, 9, 10]);
    }

    #[test]
    fn switches_are_no_secrets() {
        assert_eq!(knowing("USE_AUTH", "true").mask("true"), "true");
    }
}
