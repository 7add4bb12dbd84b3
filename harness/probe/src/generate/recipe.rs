//! How to call an operation so that it accepts the call, in any launch, and how to depart from that.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::finding::Circumstance;
use crate::{json, tracer};

/// Where a value comes from: the records that an operation writes or lists, and their member.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Source {
    pub operation: usize,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Recipe {
    /// Each call gets new tracers in place of these.
    pub arguments: Value,
    /// With every optional member too.
    pub full: Value,
    /// The places that take their value from a record, if they are in the arguments.
    pub links: BTreeMap<String, Source>,
    /// The operation that has to have written that record last, if not the one that made it.
    pub context: Option<usize>,
    /// Which branch was taken where the schema offers several.
    pub choice: usize,
}

/// What goes into a place of the arguments.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fill {
    /// The value that the recipe has ready for an optional member.
    Ordinary,
    Value(Value),
    Link(Source),
    Nothing,
}

/// What a variant is meant to be. The validator has the last word.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Aim {
    #[default]
    Valid,
    /// With what a server that accepts it could plead.
    Invalid(Option<Circumstance>),
    /// The way in which a model may write this value, or none. The schema may or may not allow it.
    Loose(Option<Value>),
    /// It has a member that the schema allows, but does not name.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Variant {
    /// Each with its pointer.
    pub edits: Vec<(String, Fill)>,
    pub aim: Aim,
    /// Replaces the recipe's.
    pub context: Option<usize>,
}

impl Variant {
    pub(crate) fn of(edits: impl IntoIterator<Item = (String, Fill)>) -> Self {
        let mut variant = Self::default();
        variant.edits.extend(edits);
        variant
    }

    pub(crate) fn at(pointer: &str, fill: Fill) -> Self {
        Self::of([(pointer.to_owned(), fill)])
    }

    pub(crate) fn set(pointer: &str, value: impl Into<Value>) -> Self {
        Self::at(pointer, Fill::Value(value.into()))
    }

    pub(crate) fn adding(pointers: impl IntoIterator<Item = String>) -> Self {
        Self::of(pointers.into_iter().map(|it| (it, Fill::Ordinary)))
    }

    pub(crate) fn aimed(self, aim: Aim) -> Self {
        Self { aim, ..self }
    }

    /// Its own edits, and then those of `other`.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self::of([&self.edits[..], &other.edits].concat())
    }

    pub(crate) fn touches(&self, pointer: &str) -> bool {
        let mut own = self.edits.iter();
        own.any(|(at, _)| json::is_within(at, pointer) || json::is_within(pointer, at))
    }

    /// The place and the value, if all that it does is to set one.
    pub(crate) fn only_value(&self) -> Option<(&String, &Value)> {
        match &self.edits[..] {
            [(at, Fill::Value(value))] => Some((at, value)),
            _ => None,
        }
    }

    /// Whether it only adds members or picks one of a few values, so that it is worth trying with each other such variant.
    pub(crate) fn is_choice(&self) -> bool {
        let is_choice = |(_, fill): &(String, Fill)| match fill {
            Fill::Value(Value::String(it)) => !it.trim().is_empty() && !tracer::is_traced(it),
            Fill::Value(value) => value.is_boolean(),
            _ => true,
        };
        self.aim == Aim::Valid && self.edits.iter().all(is_choice)
    }
}

impl Recipe {
    pub(crate) fn with(&self, variant: &Variant) -> Self {
        let mut recipe = self.clone();
        for (pointer, fill) in &variant.edits {
            recipe.fill(pointer, fill.clone());
        }
        // A new link may be to a record of another kind.
        let keeps_links = recipe
            .links
            .values()
            .all(|new| self.links.values().any(|it| it == new));
        recipe.context = variant.context.or(self.context.filter(|_| keeps_links));
        recipe
    }

    pub(crate) fn fill(&mut self, pointer: &str, fill: Fill) {
        // What is missing on the way is added first.
        let ends = pointer.match_indices('/').map(|(at, _)| at).skip(1);
        for above in ends.map(|end| &pointer[..end]).chain([pointer]) {
            let value = self.value(above).cloned();
            json::set(&mut self.arguments, above, value);
        }
        match fill {
            Fill::Ordinary => {}
            Fill::Value(value) => {
                self.links.retain(|at, _| !json::is_within(at, pointer));
                json::set(&mut self.arguments, pointer, Some(value));
            }
            Fill::Link(source) => drop(self.links.insert(pointer.to_owned(), source)),
            Fill::Nothing => json::set(&mut self.arguments, pointer, None),
        }
    }

    pub(crate) fn has(&self, pointer: &str) -> bool {
        self.arguments.pointer(pointer).is_some()
    }

    /// The value that the place has, or would have if it were added.
    pub(crate) fn value(&self, pointer: &str) -> Option<&Value> {
        let present = self.arguments.pointer(pointer);
        present.or(self.full.pointer(pointer))
    }

    /// Whether the place gets made-up text, and no record's.
    pub(crate) fn has_own_text(&self, pointer: &str) -> bool {
        self.value(pointer).is_some_and(tracer::is_in) && !self.links.contains_key(pointer)
    }

    /// The links of the places that are in the arguments.
    pub(crate) fn active_links(&self) -> impl Iterator<Item = (&String, &Source)> {
        self.links.iter().filter(|(pointer, _)| self.has(pointer))
    }
}
