//! A result as a flat table, so that two results can be compared apart from what moves by itself.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::reply::Reply;
use crate::text::{self, expressions};
use crate::tracer::TRACER;
use crate::{catalog, json};

expressions! {
    TIME = r"(?i-u)\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*(Z|[+-]\d\d:?\d\d)?|\b\d\d?:\d\d(:\d\d[\d.]*)?( ?[ap]m)?|\b1\d{9}(\d{3})?(\.\d+)?\b|\b\d+(\.\d+)? ?([num]?s|sec|seconds?|minutes?)\b";
    NUMBER = r"(?-u)-?\b\d+(\.\d+)?\b";
}

const MAX_FACTS: usize = 2000;
/// The field of a line of prose.
const LINE: &str = "a line";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fact {
    /// Where the value stands, in a form that is the same for each element of a list.
    pub field: String,
    /// The words that tell its element or line from the others.
    pub item: String,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Facts(BTreeMap<Fact, String>);

impl Facts {
    pub(crate) fn of(reply: &Reply) -> Self {
        let mut facts = Self::default();
        for (_, part) in &reply.parts {
            match part.as_str() {
                Some(prose) => facts.add_prose(prose),
                None => facts.add("", &identity(part), part),
            }
        }
        facts
    }

    fn add(&mut self, field: &str, item: &str, value: &Value) {
        match value {
            Value::Object(members) => {
                for (name, member) in members {
                    self.add(&json::child(field, name), item, member);
                }
            }
            Value::Array(items) => {
                self.insert(format!("{field} (length)"), item, items.len().to_string());
                for (index, element) in items.iter().enumerate().take(MAX_FACTS) {
                    let own = Some(identity(element)).filter(|own| !own.is_empty());
                    let own = own.unwrap_or_else(|| format!("#{index}"));
                    self.add(&format!("{field}/*"), &format!("{item} {own}"), element);
                }
            }
            // A missing member, null and "" all say that there is nothing.
            Value::Null => {}
            scalar if *scalar == "" => {}
            scalar => {
                let text = json::plain(scalar);
                let timeless = TIME.replace_all(&text, "(a time)");
                self.insert(field.to_owned(), item, timeless.into_owned());
            }
        }
    }

    /// Each line is a fact, and so is each number in it.
    fn add_prose(&mut self, prose: &str) {
        for line in prose.lines().take(MAX_FACTS) {
            let line = TIME.replace_all(line, "(a time)");
            let skeleton = NUMBER.replace_all(&line, "#");
            self.insert(LINE.to_owned(), &skeleton, text::clip(&skeleton, 80));
            for (index, number) in NUMBER.find_iter(&line).enumerate().take(10) {
                let general = text::clip(&TRACER.replace_all(&skeleton, "…"), 80);
                let field = format!("number {} of \"{general}\"", index + 1);
                self.insert(field, &skeleton, number.as_str().to_owned());
            }
        }
    }

    fn insert(&mut self, field: String, item: &str, value: String) {
        if self.0.len() < MAX_FACTS {
            let item = item[..item.floor_char_boundary(300)].to_owned();
            self.0.insert(Fact { field, item }, value);
        }
    }

    pub(crate) fn get(&self, fact: &Fact) -> Option<&str> {
        self.0.get(fact).map(String::as_str)
    }

    pub(crate) fn is_timeless(&self) -> bool {
        !self.0.values().any(|it| it.contains("(a time)"))
    }

    pub(crate) fn changes(&self, later: &Self) -> Vec<Fact> {
        let all: BTreeSet<&Fact> = self.0.keys().chain(later.0.keys()).collect();
        let changed = all.into_iter().filter(|it| self.get(it) != later.get(it));
        changed.cloned().collect()
    }

    /// `` `/likes` went from 1 to 2 ``
    pub(crate) fn describe(&self, later: &Self, fact: &Fact) -> String {
        let [old, new] = [self, later].map(|it| text::clip(it.get(fact).unwrap_or("nothing"), 80));
        format!("`{}` went from {old} to {new}", fact.field)
    }
}

impl Fact {
    /// Whether its element or line holds this id or name.
    pub(crate) fn is_about(&self, key: &str) -> bool {
        self.item.split(' ').any(|word| word == key) || (key.len() > 5 && self.item.contains(key))
    }
}

/// The ids and tracers of an element.
fn identity(value: &Value) -> String {
    let tracer = |value: &Value| crate::tracer::first(value.as_str()?);
    let Value::Object(members) = value else {
        return tracer(value).unwrap_or_default();
    };
    let words = members.iter().filter_map(|(name, member)| {
        let is_key = catalog::names::is_identifier(name) && !member.is_array();
        tracer(member).or_else(|| is_key.then(|| json::plain(member)))
    });
    words.collect::<Vec<_>>().join(" ")
}
