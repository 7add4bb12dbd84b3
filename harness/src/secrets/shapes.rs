//! Finding credentials that nobody declared, by their shape or by the name beside them.
//!
//! The text may be plain, or JSON that is nested in the strings of other JSON.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::names::{is_one_of, is_secret_in_data, is_secret_member, is_signature};
use super::token::{in_path, is_token, is_words};
use crate::text::regex;

/// The start of a word, which may also follow an escape of JSON, of a URL or of a JSON Pointer.
const START: &str = r"(?:(?-u:\b)|_|\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2}|~[01])";

/// The prefixes by which well-known services mark their keys.
const PREFIXES: &str = r"sk-|[sr]k_live_|[sr]k_test_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AKIA|AIza|ya29\.|pypi-AgE";

/// A URL with one of these as a label of its host or a segment of its path is a credential as a whole.
const WEBHOOKS: &str = "hook hooks webhook webhooks";

/// A secret in some text.
pub(super) struct Found {
    /// Where the text starts that gives it away, such as its name.
    pub context: usize,
    pub secret: Range<usize>,
}

/// A pattern, and what picks the secrets out of one of its matches in a text.
struct Shape(Regex, fn(&Captures<'_>, &str) -> Vec<Range<usize>>);

static SHAPES: LazyLock<[Shape; 6]> = LazyLock::new(|| {
    let key = [
        &format!("(?:{PREFIXES})[A-Za-z0-9_-]{{16,}}"),
        "(?:npm|hf)_[A-Za-z0-9]{30,}",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
    ];
    [
        Shape(regex(&format!("{START}({})", key.join("|"))), |found, _| {
            first_if(found, |key| !key.strip_prefix("sk-").is_some_and(is_words))
        }),
        Shape(
            regex(r"[Bb]earer(?: |%20)([A-Za-z0-9_.~+/=-]{16,})"),
            |found, _| first_if(found, |token| !is_words(token)),
        ),
        Shape(
            regex(concat!(
                r"PRIVATE KEY(?: BLOCK)?-----((?:[A-Za-z0-9+/=\\\t\r\n :,]|-[A-Z0-9]){16,})",
                r#"|:\\*/\\*/[^/:@"'\\\t\r\n ]*:([^/@"'\\\t\r\n ]{4,})@"#,
            )),
            |found, _| first_if(found, |_| true),
        ),
        Shape(
            regex(
                r#"https?:\\*/\\*/(?:[A-Za-z0-9_.~:@%=+/-]|\\+/)*hook(?:[A-Za-z0-9_.~:@%=+/-]|\\+/)*"#,
            ),
            webhook,
        ),
        Shape(
            regex(r#"(?:[?&;]|\\u0026)([A-Za-z0-9_.-]+)=([^?&;"'`\\#<>(){}$,\t\r\n ]{6,})"#),
            parameter,
        ),
        Shape(
            regex(concat!(
                r"([A-Za-z0-9_-]*(?i-u:token|key|secret|pass|pwd|auth|cookie|cred|jwt|dsn)[A-Za-z0-9_-]*)",
                r#"(\\*["'])?[ \t]*[:=][ \t]*(\\*["'])?"#,
            )),
            named_value,
        ),
    ]
});

/// The secrets in `text`, in no order. They may overlap.
pub(super) fn find(text: &str) -> Vec<Found> {
    let mut all = Vec::new();
    for Shape(pattern, pick) in &*SHAPES {
        let mut at = 0;
        while let Some(found) = pattern.captures_at(text, at) {
            let whole = found.get_match();
            at = whole.end();
            for secret in pick(&found, text) {
                at = at.max(secret.end);
                let context = whole.start();
                all.push(Found { context, secret });
            }
        }
    }
    all
}

/// The first group that took part in the match, if it `is_secret`.
fn first_if(found: &Captures<'_>, is_secret: fn(&str) -> bool) -> Vec<Range<usize>> {
    let first = found.iter().skip(1).flatten().next();
    first
        .filter(|group| is_secret(group.as_str()))
        .map(|group| group.range())
        .into_iter()
        .collect()
}

fn webhook(found: &Captures<'_>, _: &str) -> Vec<Range<usize>> {
    let url = found.get_match();
    let is_webhook = url
        .as_str()
        .split(['/', '.', '\\'])
        .any(|word| is_one_of(WEBHOOKS, word));
    let tokens = in_path(url.as_str().trim_end_matches('.'))
        .into_iter()
        .filter(|_| is_webhook);
    tokens
        .map(|span| url.start() + span.start..url.start() + span.end)
        .collect()
}

fn parameter(found: &Captures<'_>, _: &str) -> Vec<Range<usize>> {
    let is_secret = is_signature(&found[1]) || is_secret_in_data(&found[1]);
    found
        .get(2)
        .filter(|_| is_secret)
        .map(|value| value.range())
        .into_iter()
        .collect()
}

/// A quoted member goes by its name. In prose, as in "token: expired", the value has to look generated too.
fn named_value(found: &Captures<'_>, text: &str) -> Vec<Range<usize>> {
    let (name, mut start) = (&found[1], found.get_match().end());
    if !is_secret_in_data(name) {
        return Vec::new();
    }
    let (length, is_secret) = match (found.get(2), found.get(3)) {
        (Some(_), Some(quote)) => {
            let value = quoted(&text[start..], quote.as_str());
            (value.len(), is_secret_member(name, value))
        }
        _ => {
            if text[start..].starts_with("Basic ") {
                start += "Basic ".len();
            }
            let is_end = |c: char| !c.is_ascii_alphanumeric() && !"_.~+/=-".contains(c);
            let near = &text[start..text.floor_char_boundary(start + 1024)];
            let value = near.split(is_end).next().unwrap_or_default();
            (
                value.len(),
                is_token(value) && !value.starts_with(['/', '.', '~']),
            )
        }
    };
    if !is_secret {
        return Vec::new();
    }
    let span = start..start + length;
    vec![span]
}

/// The start of `text`, up to the end of its line or of the string that `quote` opened.
/// Each level of nesting doubles the backslashes before a quote, and adds one.
fn quoted<'a>(text: &'a str, quote: &str) -> &'a str {
    let (escapes, mut backslashes) = (quote.len() - 1, 0);
    for (at, byte) in text.bytes().enumerate() {
        let is_quote = byte == quote.as_bytes()[escapes];
        if is_quote && backslashes % (2 * escapes + 2) <= escapes {
            return &text[..at - backslashes.min(escapes)];
        }
        if byte == b'\n' {
            return &text[..at];
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    text
}
