//! Made-up words. Each write gets words of its own, which show later where its data went.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// Every made-up word starts with this, so a search for it finds all that was written.
pub(super) const STEM: &str = "probe";

pub(super) static WORD: LazyLock<Regex> = LazyLock::new(|| regex("probe[0-9a-f]{4}"));

pub(super) fn regex(expression: &str) -> Regex {
    Regex::new(expression).expect("the expression is valid")
}

pub(super) fn numbered(number: u64) -> String {
    format!("{STEM}{:04x}", number & 0xffff)
}

pub(super) fn found_in(text: &str) -> BTreeSet<String> {
    (WORD.find_iter(text).map(|word| word.as_str().to_owned())).collect()
}

/// Hands out words that have not been used before.
pub(super) struct Words(u64);

impl Words {
    pub(super) fn new(seed: u64) -> Self {
        Self(crate::text::stable_hash(seed.to_le_bytes().into_iter()) >> 24 & 0xffff)
    }

    pub(super) fn renew_text(&mut self, text: &mut String, renamed: &mut HashMap<String, String>) {
        let new = |old: &Captures<'_>| {
            let entry = renamed.entry(old[0].to_owned()).or_insert_with(|| {
                self.0 += 1;
                // Out of order, so that sorting the records shows.
                numbered(self.0.wrapping_mul(0x9e37))
            });
            entry.clone()
        };
        *text = WORD.replace_all(text, new).into_owned();
    }

    /// Replaces each word in `value` by a new one, or by the one that `renamed` has for it.
    pub(super) fn renew(&mut self, value: &mut Value, renamed: &mut HashMap<String, String>) {
        match value {
            Value::String(text) => self.renew_text(text, renamed),
            Value::Array(items) => items.iter_mut().for_each(|it| self.renew(it, renamed)),
            Value::Object(members) => members.values_mut().for_each(|it| self.renew(it, renamed)),
            _ => {}
        }
    }
}
