//! Turning recorded values into templates and patterns that hold in another run.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::spelling::{
    ANYTHING, Piece, SHORTEST_PART, Speller, WORD, between, parse_embedded, split,
};
use crate::json::type_name;

/// Longer text, such as an image, is matched by its start.
const LONGEST_TEXT: usize = 4096;
const KEPT_START: usize = 200;

const TIMESTAMP: &str =
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?";
const UUID: &str = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
const HEX: &str = "[0-9a-fA-F]{16,}";
const CHANGING: [&str; 3] = [UUID, TIMESTAMP, HEX];

static CHANGING_TEXT: LazyLock<Regex> =
    LazyLock::new(|| crate::text::regex(&format!("({})", CHANGING.join(")|("))));

static WORDS: LazyLock<Regex> = LazyLock::new(|| crate::text::regex(WORD));

/// The last words of the names of members that hold a handle, and of those that hold a measure of time.
const HANDLES: &str = "id ids uuid cursor token handle";
const CLOCKS: &str = "at time timestamp ts now epoch elapsed duration took latency uptime ms pid";

/// Which recorded values are not expected to come again.
#[derive(Debug, Default)]
pub(crate) struct Loosening {
    /// The names of members that match by type alone.
    pub members: Vec<WildMatch>,
    /// Leaves timestamps and generated ids as they are.
    pub is_exact: bool,
}

/// Writes the values of a session, which it has to be given in order.
pub(super) struct Writer<'a> {
    pub speller: Speller,
    loosening: &'a Loosening,
    /// The moment at which the client first sent each value, as JSON, and whether as a handle.
    first_sent: HashMap<String, (usize, bool)>,
    /// Numbers and short strings, which stand for a variable only as a handle.
    small_handles: HashMap<String, String>,
    /// What the current pattern captures. Only later ones can use it.
    captured: Vec<(Value, String)>,
    pub moment: usize,
    /// The current pattern is for a resource that was read, whose contents are the user's live data.
    pub is_for_resource: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(loosening: &'a Loosening) -> Self {
        Self {
            speller: Speller::new(),
            loosening,
            first_sent: HashMap::new(),
            small_handles: HashMap::new(),
            captured: Vec::new(),
            moment: 0,
            is_for_resource: false,
        }
    }

    /// Looks ahead at what the client sends at `moment`.
    pub(super) fn note_sent(&mut self, moment: usize, key: &str, value: &Value) {
        match value {
            Value::Array(items) => items
                .iter()
                .for_each(|item| self.note_sent(moment, key, item)),
            Value::Object(members) => members
                .iter()
                .filter(|(name, _)| *name != "_meta")
                .for_each(|(name, member)| self.note_sent(moment, name, member)),
            _ => {
                let is_handle = is_handle(key);
                // A small number may have been sent before as a count.
                if is_handle || !value.is_number() {
                    self.first_sent
                        .entry(value.to_string())
                        .or_insert((moment, is_handle));
                }
                for part in CHANGING_TEXT.find_iter(value.as_str().unwrap_or_default()) {
                    let part = Value::from(part.as_str()).to_string();
                    self.first_sent.entry(part).or_insert((moment, false));
                }
            }
        }
    }

    /// What the client sent, with variables for secrets and for what it took from earlier results.
    pub(super) fn template(&mut self, key: &str, value: &Value) -> Value {
        if let Some(variable) = self.small_handle(key, value) {
            return variable;
        }
        match value {
            Value::String(text) => self.speller.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.template(key, item)).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(name, member)| (self.speller.text(name), self.template(name, member)))
                .collect(),
            other => other.clone(),
        }
    }

    /// Makes what the latest patterns have captured known to the steps after them.
    pub(super) fn end_step(&mut self) {
        for (value, name) in std::mem::take(&mut self.captured) {
            match value.as_str().filter(|text| text.len() >= SHORTEST_PART) {
                Some(text) => self.speller.replace(text, Piece::Variable(name)),
                None => drop(self.small_handles.insert(value.to_string(), name)),
            }
        }
    }

    pub(super) fn pattern(&mut self, key: &str, value: &Value) -> Value {
        let is_named = self.loosening.members.iter().any(|glob| glob.matches(key))
            || (self.is_for_resource && ["text", "blob"].contains(&key));
        if let Some(variable) = self.small_handle(key, value) {
            return variable;
        }
        let is_captured = self.captured.iter().any(|(known, _)| known == value);
        if is_captured && (is_handle(key) || !is_small(value)) {
            return any_like(value);
        }
        if self.flows_on(key, value, is_named) {
            let name = self.speller.new_name(key);
            self.captured.push((value.clone(), name.clone()));
            return json!({"$$capture": name});
        }
        if is_named {
            return any_like(value);
        }
        match value {
            Value::String(text) => self.text_pattern(key, text),
            Value::Number(_) if self.guesses() && ends_in(key, CLOCKS) => any_like(value),
            Value::Array(items) => items.iter().map(|item| self.pattern(key, item)).collect(),
            Value::Object(members) => {
                let mut patterns = serde_json::Map::new();
                for (name, member) in members {
                    // A name cannot be loosened, so a member whose name changes is left out.
                    if !self.loosened(name).iter().any(Piece::is_open) {
                        patterns.insert(self.speller.pattern_key(name), self.pattern(name, member));
                    }
                }
                patterns.into()
            }
            other => other.clone(),
        }
    }

    fn guesses(&self) -> bool {
        !self.loosening.is_exact
    }

    fn small_handle(&self, key: &str, value: &Value) -> Option<Value> {
        if !is_handle(key) || !is_small(value) {
            return None;
        }
        let name = self.small_handles.get(&value.to_string())?;
        Some(format!("${{{name}}}").into())
    }

    fn was_sent(&self, text: &str) -> bool {
        let first = self.first_sent.get(&Value::from(text).to_string());
        first.is_some_and(|(moment, _)| *moment <= self.moment)
    }

    /// Whether the server made this value up, and the client is going to send it back.
    fn flows_on(&self, key: &str, value: &Value, is_named: bool) -> bool {
        if !value.is_string() && !value.is_number() {
            return false;
        }
        let Some(&(moment, is_sent_as_handle)) = self.first_sent.get(&value.to_string()) else {
            return false;
        };
        let text = value.as_str().unwrap_or_default();
        let stand_in = self.speller.stand_in(text);
        let is_made_up = if is_small(value) {
            is_sent_as_handle && (is_named || is_handle(key))
        } else {
            is_named || is_handle(key) || stand_in.is_some() || CHANGING_TEXT.is_match(text)
        };
        moment > self.moment && is_made_up && !self.speller.has_variable(text)
    }

    fn loosened(&self, text: &str) -> Vec<Piece> {
        let mut pieces = self.speller.pieces(text);
        for (value, _) in &self.captured {
            if let Some(part) = value.as_str().filter(|part| part.len() >= SHORTEST_PART) {
                pieces = split(pieces, |text| between(text, part, &ANYTHING));
            }
        }
        if !self.guesses() {
            return pieces;
        }
        split(pieces, |text| {
            let (mut pieces, mut done) = (Vec::new(), 0);
            for found in CHANGING_TEXT.captures_iter(text) {
                let whole = found.get_match();
                let kind = found.iter().skip(1).position(|group| group.is_some());
                if !self.was_sent(whole.as_str()) {
                    pieces.push(Piece::Text(text[done..whole.start()].to_owned()));
                    pieces.push(Piece::Any(CHANGING[kind.unwrap_or(0)]));
                    done = whole.end();
                }
            }
            pieces.push(Piece::Text(text[done..].to_owned()));
            pieces
        })
    }

    /// Cuts out the ids that a sentence hands to a later request, as in "Created note n-81f3c2".
    fn capture_words(&mut self, text: &str) -> Vec<Piece> {
        // Cutting inside a secret would leave its other parts in the clear.
        let clear = self.speller.pieces(text);
        let is_whole = |word: &str| {
            clear
                .iter()
                .any(|piece| matches!(piece, Piece::Text(text) if text.contains(word)))
        };
        let (mut pieces, mut done) = (Vec::new(), 0);
        for found in WORDS.find_iter(text) {
            let word = found.as_str();
            if word.len() < SHORTEST_PART || !word.contains(|c: char| c.is_ascii_digit()) {
                continue;
            }
            let value = Value::from(word);
            let is_handle = self
                .first_sent
                .get(&value.to_string())
                .is_some_and(|(_, is_handle)| *is_handle);
            if self.flows_on("", &value, is_handle)
                && !self.captured.iter().any(|(known, _)| *known == value)
                && (is_whole(word) || self.speller.stand_in(word).is_some())
            {
                let name = self.speller.new_name("id");
                self.captured.push((value, name.clone()));
                pieces.extend([
                    Piece::Text(text[done..found.start()].to_owned()),
                    Piece::Capture(name),
                ]);
                done = found.end();
            }
        }
        pieces.push(Piece::Text(text[done..].to_owned()));
        pieces
    }

    fn text_pattern(&mut self, key: &str, text: &str) -> Value {
        if let Some(inner) = parse_embedded(text) {
            return json!({"$$json": self.pattern("", &inner)});
        }
        let any_text = json!({"$$type": "string"});
        let is_generated =
            is_handle(key) && text.len() >= 8 && text.contains(|c: char| c.is_ascii_digit());
        let is_opaque = ["nextCursor", "requestState"].contains(&key);
        if (is_opaque || (is_generated && self.guesses())) && !self.was_sent(text) {
            return any_text;
        }
        let mut pieces = split(self.capture_words(text), |text| self.loosened(text));
        let captures = pieces
            .iter()
            .any(|piece| matches!(piece, Piece::Capture(_)));
        let is_cut = text.len() > LONGEST_TEXT && self.guesses() && !captures;
        if is_cut {
            keep_start(&mut pieces);
        }
        match pieces.as_slice() {
            [Piece::Private(_)] => any_text,
            [only] if *only == ANYTHING => any_text,
            _ if is_cut || captures || pieces.iter().any(Piece::is_open) => {
                let end = if is_cut { "" } else { "$" };
                json!({"$$regex": format!("^{}{end}", self.speller.join(&pieces, true))})
            }
            _ => self.speller.join(&pieces, false).into(),
        }
    }
}

fn keep_start(pieces: &mut Vec<Piece>) {
    let mut room = KEPT_START;
    pieces.retain_mut(|piece| {
        let is_kept = room > 0;
        if let Piece::Text(text) = piece {
            let length = text.len();
            text.truncate(text.floor_char_boundary(room));
            room = room.saturating_sub(length);
        }
        is_kept
    });
}

fn any_like(value: &Value) -> Value {
    json!({"$$type": type_name(value)})
}

fn is_small(value: &Value) -> bool {
    value.is_number()
        || value
            .as_str()
            .is_some_and(|text| text.len() < SHORTEST_PART)
}

fn is_handle(key: &str) -> bool {
    key == "requestState" || (key != "progressToken" && ends_in(key, HANDLES))
}

/// Whether the last word of `key`, in snake, kebab or camel case, is one of `words`.
fn ends_in(key: &str, words: &str) -> bool {
    let last = crate::text::last_word(key);
    words.split(' ').any(|word| word == last)
}
