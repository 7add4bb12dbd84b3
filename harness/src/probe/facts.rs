//! A result as a flat table, so that two results can be compared apart from what moves by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::call::Outcome;
use super::names;
use super::words::{STEM, WORD, regex};
use crate::text;

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*(Z|[+-]\d\d:?\d\d)?|\b\d\d?:\d\d(:\d\d[\d.]*)?( ?[ap]m)?|\b1\d{9}(\d{3})?(\.\d+)?\b|\b\d+(\.\d+)? ?([nµum]?s|sec|seconds?|minutes?)\b",
    )
});
static FINE_TIME: LazyLock<Regex> = LazyLock::new(|| regex(r":\d\d[.,]\d{3}|^\d{10}\.?\d{3}"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"-?\b\d+(\.\d+)?\b"));

/// Words in the name of a clock, a gauge or a count of requests.
pub(super) const SELF_MOVING: &[&str] = &[
    "uptime",
    "elapsed",
    "duration",
    "latency",
    "took",
    "timestamp",
    "now",
    "age",
    "ms",
    "second",
    "ttl",
    "rss",
    "heap",
    "cpu",
    "request",
    "call",
    "invocation",
    "hit",
    "miss",
    "misse",
    "cache",
    "cached",
    "quota",
    "remaining",
    "etag",
    "revision",
    "version",
    "audit",
    "metric",
    "telemetry",
    "usage",
    "log",
    "served",
    "handled",
];
const MAX_FACTS: usize = 5000;

/// Each value by its place. A text gives its lines, and apart from them the numbers in each.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Facts(BTreeMap<String, String>);

impl Facts {
    pub(super) fn of(outcome: &Outcome) -> &Self {
        outcome.facts.get_or_init(|| Self::gather(outcome))
    }

    fn gather(outcome: &Outcome) -> Self {
        let mut facts = Self::default();
        facts.0.insert(
            "answer".into(),
            format!("{:?}", outcome.answer()).to_lowercase(),
        );
        if let Some(reply) = outcome.accepted() {
            facts.add("", &reply.payload());
        }
        facts
    }

    fn add(&mut self, place: &str, value: &Value) {
        match value {
            _ if self.0.len() >= MAX_FACTS => {}
            Value::Object(members) => {
                for (name, member) in members {
                    self.add(&format!("{place}/{name}"), member);
                }
            }
            Value::Array(items) => {
                (self.0).insert(format!("{place} (length)"), items.len().to_string());
                for (index, item) in items.iter().enumerate() {
                    self.add(&format!("{place}/{index}"), item);
                }
            }
            Value::String(text) if text.trim().contains('\n') => {
                (self.0).insert(format!("{place} (lines)"), text.lines().count().to_string());
                for (index, line) in text.lines().enumerate().take(MAX_FACTS) {
                    self.add_line(&format!("{place} (line {})", index + 1), line);
                }
            }
            Value::String(text) => self.add_line(place, text),
            other => self.add_line(place, &other.to_string()),
        }
    }

    fn add_line(&mut self, place: &str, line: &str) {
        let line = TIME.replace_all(line, "(time)");
        if let Some(number) = line.parse::<f64>().ok().filter(|it| it.is_finite()) {
            self.0.insert(place.to_owned(), number.to_string());
            return;
        }
        for (index, number) in NUMBER.find_iter(&line).enumerate().take(50) {
            let before = line[..number.start()].split_whitespace().next_back();
            let after = line[number.end()..].split_whitespace().next();
            // The word that it counts follows it, unless a label stands before it.
            let label = before
                .filter(|it| it.ends_with([':', '=']))
                .or(after)
                .or(before);
            let label = label
                .unwrap_or_default()
                .replace(|c: char| !c.is_alphabetic(), "");
            let label = label.trim_end_matches('s');
            let label = if label.starts_with(STEM) { "" } else { label };
            self.add_line(
                &format!("{place} (number {}, {label})", index + 1),
                number.as_str(),
            );
        }
        (self.0).insert(
            place.to_owned(),
            NUMBER.replace_all(&line, "#").into_owned(),
        );
    }

    /// Without what an echo of the arguments would change: made-up words, quotes and the case of `True`.
    pub(super) fn loosened(mut self) -> Self {
        for value in self.0.values_mut() {
            *value = (WORD.replace_all(value, STEM).to_lowercase()).replace(['"', '\''], "");
            if ["null", "none", "undefined"].contains(&value.as_str()) {
                value.clear();
            }
        }
        self.0.retain(|_, value| !value.is_empty());
        self
    }

    pub(super) fn get(&self, place: &str) -> Option<&str> {
        self.0.get(place).map(String::as_str)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    /// The places at which the two differ, except those that are named like a clock or a gauge.
    pub(super) fn changes(&self, other: &Self) -> BTreeSet<String> {
        (self.0.keys().chain(other.0.keys()))
            .filter(|place| self.get(place) != other.get(place))
            .filter(|place| !names::has_word(place, SELF_MOVING))
            .cloned()
            .collect()
    }

    /// Whether it holds a plain number at this place, as a clock or a counter does.
    pub(super) fn is_gauge(&self, place: &str) -> bool {
        let is_size = place.ends_with("(length)") || place.ends_with("(lines)");
        !is_size && self.get(place).is_some_and(|it| it.parse::<f64>().is_ok())
    }

    /// The most telling of `places`, as `` `/count` from 1 to 2 ``.
    pub(super) fn describe_change(&self, after: &Self, places: &BTreeSet<String>) -> String {
        let rank = |place: &&String| {
            let is_in_both = self.get(place).and(after.get(place)).is_some();
            (
                *place != "answer",
                !is_in_both,
                !place.ends_with("(length)"),
                place.len(),
            )
        };
        let place = places.iter().min_by_key(rank).map_or("", String::as_str);
        let shown = |facts: &Self| {
            (facts.get(place)).map_or("nothing".to_owned(), |it| {
                format!("`{}`", text::clip(it, 80))
            })
        };
        let name = match place.trim() {
            "" => "the result".to_owned(),
            "answer" => "the call".to_owned(),
            inner if inner.starts_with('(') => format!("the result {inner}"),
            pointer => format!("`{pointer}`"),
        };
        format!("{name} goes from {} to {}", shown(self), shown(after))
    }
}

/// The places at which two results differ, apart from clocks and gauges.
pub(super) fn differences(one: &Outcome, other: &Outcome) -> BTreeSet<String> {
    match one.accepted().zip(other.accepted()) {
        Some((one, other)) if one.body == other.body => BTreeSet::new(),
        _ => Facts::of(one).changes(Facts::of(other)),
    }
}

/// Whether a correct server can be held to this text. A time that repeats to the millisecond is a stored one,
/// but a coarser one may be a clock that has not moved yet.
pub(super) fn repeats(one: &Outcome, again: &Outcome) -> bool {
    let mut times = TIME.find_iter(one.text());
    one.text() == again.text() && times.all(|time| FINE_TIME.is_match(time.as_str()))
}

/// The places at which any two of these differ.
pub(super) fn unsteady(all: &[Facts]) -> BTreeSet<String> {
    (all.windows(2).flat_map(|pair| pair[0].changes(&pair[1]))).collect()
}
