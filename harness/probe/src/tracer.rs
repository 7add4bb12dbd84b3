//! Made-up words. Each write gets words of its own, which show later where its data went.

use std::collections::{BTreeSet, HashMap};

use regex::Captures;
use serde_json::Value;

use crate::json;
use crate::text::expressions;

pub(crate) const STEM: &str = "probe";
/// No digit, so that a tracer is not read as a number, and no vowel, so that it is no real word.
const LETTERS: &[u8; 20] = b"bcdfghjklmnpqrstvwxz";
const WORDS: u64 = 20u64.pow(5);

expressions! {
    /// A server may change the case of what it stores.
    pub(crate) TRACER = "(?i-u)probe[bcdfghj-np-tv-xz]{5}";
}

pub(crate) type Tracers = BTreeSet<String>;

pub(crate) fn numbered(number: u64) -> String {
    let letter = |place| char::from(LETTERS[(number / 20u64.pow(place) % 20) as usize]);
    STEM.chars().chain((0..5).rev().map(letter)).collect()
}

pub(crate) fn in_order(text: &str) -> impl Iterator<Item = String> {
    TRACER.find_iter(text).map(|it| it.as_str().to_lowercase())
}

pub(crate) fn found_in(text: &str) -> Tracers {
    in_order(text).collect()
}

pub(crate) fn holds_any(text: &str, tracers: &Tracers) -> bool {
    in_order(text).any(|it| tracers.contains(&it))
}

/// Whether the text holds a word that probing has made up.
pub fn is_traced(text: &str) -> bool {
    TRACER.is_match(text)
}

pub(crate) fn is_in(value: &Value) -> bool {
    is_traced(&json::plain(value))
}

pub(crate) fn first(text: &str) -> Option<String> {
    in_order(text).next()
}

/// Whether it is a tracer with nothing odd about it, or a path that ends in one.
pub(crate) fn is_plain(value: &Value) -> bool {
    let is_plain = |text: &str| text.len() < 40 && !text.contains(' ') && is_traced(text);
    value.as_str().is_some_and(is_plain)
}

/// The one source of chance. It also hands out tracers that have not been used before.
pub(crate) struct Chance {
    state: u64,
    last_word: u64,
}

impl Chance {
    pub(crate) fn new(seed: u64) -> Self {
        let (state, last_word) = (seed, 0);
        let mut chance = Self { state, last_word };
        chance.last_word = chance.next() % WORDS;
        chance
    }

    /// SplitMix64, whose sequence no release of a library can change.
    fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound.max(1) as u64) as usize
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    fn word(&mut self) -> String {
        // This step visits every word once, and leaves no three in a row in order, so that sorting shows.
        self.last_word = (self.last_word + 1_977_707) % WORDS;
        numbered(self.last_word)
    }

    /// Replaces each tracer in `value` by a new one, or by the one that `renamed` has for it. A capital stays.
    pub(crate) fn renew(&mut self, value: &mut Value, renamed: &mut HashMap<String, String>) {
        json::edit_strings(value, &mut |text| {
            let new = |old: &Captures<'_>| {
                let known = renamed.entry(old[0].to_lowercase());
                format!(
                    "{}{}",
                    &old[0][..1],
                    &known.or_insert_with(|| self.word())[1..]
                )
            };
            *text = TRACER.replace_all(text, new).into_owned();
        });
    }
}
