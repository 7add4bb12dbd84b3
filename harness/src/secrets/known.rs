//! The secrets that the user gave, and finding them however they are spelled.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::names::is_maskable;
use super::token::is_generated;

/// Enough for a backslash and a quote in JSON that is nested three deep.
const MOST_BACKSLASHES: usize = 16;

/// The Base64 of anything shorter could turn up by chance.
const SHORTEST_ENCODED: usize = 8;

/// So much of a generated text is not met by chance.
const FRAGMENT: usize = 8;

#[derive(Default)]
pub(super) struct Known {
    /// Without their backslashes, which each level of escaping doubles.
    values: BTreeSet<String>,
    /// What the values become inside Base64, as in a `Basic` header or a blob.
    encoded: BTreeSet<String>,
    /// Each stretch of their generated parts, since a server may shorten a value that it quotes.
    fragments: BTreeSet<[u8; FRAGMENT]>,
}

impl Known {
    pub(super) fn add(&mut self, value: &str) {
        let value = value.trim();
        let bare = value.replace('\\', "");
        if !is_maskable(&bare) || !self.values.insert(bare) || value.len() < SHORTEST_ENCODED {
            return;
        }
        // Base64 takes three bytes at a time, so a value can start at three offsets. The characters at
        // its two ends also depend on its neighbours, and are left out.
        for offset in 0..3 {
            let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
            let own = (offset * 4).div_ceil(3)..shifted.len() * 4 / 3;
            self.encoded
                .insert(STANDARD_NO_PAD.encode(&shifted)[own].to_owned());
        }
    }

    pub(super) fn add_with_fragments(&mut self, value: &str) {
        self.add(value);
        let runs = value.split(|c: char| !c.is_ascii_alphanumeric());
        for run in runs.filter(|run| is_generated(run)) {
            let is_mixed = |part: &&[u8; FRAGMENT]| {
                !part.iter().all(u8::is_ascii_digit)
                    && !part[1..].iter().all(u8::is_ascii_lowercase)
            };
            self.fragments
                .extend(run.as_bytes().array_windows().filter(is_mixed));
        }
    }

    pub(super) fn has(&self, value: &str) -> bool {
        self.values.contains(&value.replace('\\', ""))
    }

    pub(super) fn forget(&mut self, is_public: impl Fn(&str) -> bool) {
        self.values.retain(|value| !is_public(value));
    }

    /// Where the secrets are that start before `limit`, in no order. They may overlap.
    pub(super) fn find(&self, text: &str, limit: usize) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for secret in &self.values {
            let first = secret.as_bytes()[0];
            let is_ambiguous = secret.contains(['~', '&', '%', '\'']);
            for (start, byte) in text.bytes().enumerate().take(limit) {
                if byte != first && !matches!(byte, b'\\' | b'%' | b'~' | b'&') {
                    continue;
                }
                let rest = |with_others| {
                    let strip = |text, wanted| strip_spelling(text, wanted, with_others);
                    secret.chars().try_fold(&text[start..], strip)
                };
                let rest = rest(true).or_else(|| is_ambiguous.then(|| rest(false))?);
                found.extend(rest.map(|rest| start..text.len() - rest.len()));
            }
        }
        for encoded in &self.encoded {
            let near = &text[..text.floor_char_boundary(limit + encoded.len())];
            let starts = near.match_indices(encoded.as_str());
            found.extend(starts.map(|(start, _)| start..start + encoded.len()));
        }
        if !self.fragments.is_empty() {
            let stretches = text.as_bytes().array_windows().enumerate().take(limit);
            let known = stretches.filter(|(_, stretch)| self.fragments.contains(*stretch));
            found.extend(known.map(|(start, _)| start..start + FRAGMENT));
        }
        found
    }
}

/// What follows `wanted` at the start of `text`, whether it is plain or has the escapes of JSON, Python or a URL.
/// Those of a JSON Pointer, HTML and a shell count only `with_others`, since a secret may itself hold `~0` or `&lt;`.
fn strip_spelling(text: &str, wanted: char, with_others: bool) -> Option<&str> {
    let start = text.bytes().take(MOST_BACKSLASHES);
    let backslashes = start.take_while(|byte| *byte == b'\\').count();
    let text = &text[backslashes..];
    let text = text
        .strip_prefix("%5C")
        .filter(|_| with_others)
        .unwrap_or(text);
    let percent_encoded = || {
        let mut rest = text;
        for byte in wanted.encode_utf8(&mut [0; 4]).bytes() {
            rest = strip_hex(rest.strip_prefix('%')?, 2, byte.into())?;
        }
        Some(rest)
    };
    let others: &[&str] = match wanted {
        _ if !with_others => &[],
        '~' => &["~0"],
        '/' => &["~1"],
        ' ' => &["+"],
        '&' => &["&amp;"],
        '<' => &["&lt;"],
        '>' => &["&gt;"],
        '"' => &["&quot;", "&#34;"],
        '\'' => &["&#39;", "&#x27;", "&apos;", r"'\''", r#"'"'"'"#],
        _ => &[],
    };
    let escaped = if backslashes > 0 {
        strip_escape(text, wanted)
    } else {
        None
    };
    escaped
        .or_else(|| others.iter().find_map(|other| text.strip_prefix(other)))
        .or_else(|| text.strip_prefix(wanted))
        .or_else(percent_encoded)
}

/// The same for `text` that comes after a backslash: `n`, `xc3\xa9` or `u00e9`.
fn strip_escape(mut text: &str, wanted: char) -> Option<&str> {
    for (character, letter) in [('\n', 'n'), ('\r', 'r'), ('\t', 't')] {
        if wanted == character && text.starts_with(letter) {
            return Some(&text[1..]);
        }
    }
    if text.starts_with('x') && !wanted.is_ascii() {
        for byte in wanted.encode_utf8(&mut [0; 4]).bytes() {
            text = strip_hex(
                text.trim_start_matches('\\').strip_prefix('x')?,
                2,
                byte.into(),
            )?;
        }
        return Some(text);
    }
    for unit in wanted.encode_utf16(&mut [0; 2]) {
        text = strip_hex(text.trim_start_matches('\\').strip_prefix('u')?, 4, *unit)?;
    }
    Some(text)
}

fn strip_hex(text: &str, digits: usize, wanted: u16) -> Option<&str> {
    let (number, rest) = text.split_at_checked(digits)?;
    (u16::from_str_radix(number, 16) == Ok(wanted)).then_some(rest)
}
