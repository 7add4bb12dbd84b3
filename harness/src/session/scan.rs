//! Looking at JSON text without building it.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Roughly what a parsed object and a parsed element take.
const OBJECT_COST: usize = 640;
const ELEMENT_COST: usize = 64;

/// The nesting and size of text that may arrive in pieces.
#[derive(Debug, Default)]
pub(super) struct Scan {
    pub open: usize,
    pub deepest: usize,
    /// An estimate of the memory that it takes once parsed.
    pub weight: usize,
    in_string: bool,
    escaped: bool,
}

impl Scan {
    pub(super) fn of(text: &str) -> Self {
        let mut scan = Self::default();
        scan.feed(text);
        scan
    }

    pub(super) fn feed(&mut self, text: &str) {
        self.weight += text.len();
        for byte in text.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.escaped = byte == b'\\',
                b'{' | b'[' => {
                    self.open += 1;
                    self.deepest = self.deepest.max(self.open);
                    self.weight += if byte == b'{' {
                        OBJECT_COST
                    } else {
                        2 * ELEMENT_COST
                    };
                }
                b'}' | b']' => self.open = self.open.saturating_sub(1),
                b',' => self.weight += ELEMENT_COST,
                _ => {}
            }
        }
    }
}

/// Rewrites what JSON's grammar allows but the parser refuses: halves of surrogate
/// pairs, and numbers beyond a double. Also says whether there was such a half.
pub(super) fn soften(text: &str) -> (String, bool) {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| crate::text::regex(r#""(?:[^"\\]|\\.)*"|[0-9][0-9.eE+-]*"#));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        crate::text::regex(
            r"\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|(\\u[dD][89a-fA-F][[:xdigit:]]{2})|\\.",
        )
    });
    let mut had_half = false;
    let softened = TOKEN.replace_all(text, |token: &Captures<'_>| match &token[0] {
        string if string.starts_with('"') => ESCAPE
            .replace_all(string, |escape: &Captures<'_>| {
                had_half |= escape.get(1).is_some();
                escape.get(1).map_or(&escape[0], |_| r"\ufffd").to_owned()
            })
            .into_owned(),
        number if number.parse().is_ok_and(f64::is_infinite) => "1e308".to_owned(),
        number => number.to_owned(),
    });
    (softened.into_owned(), had_half)
}
