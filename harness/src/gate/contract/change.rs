//! One difference between a contract and a server.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{BREAKING, COMPATIBLE, UNCLASSIFIED};
use crate::json;
use crate::rules::{Notes, Violation};

/// What a change means for those who rely on the contract. Worse compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Impact {
    /// Only people and models read it.
    Wording,
    Addition,
    Unclassified,
    Breaking,
}

#[derive(Debug)]
pub(super) struct Change {
    pub impact: Impact,
    /// Such as "tool `search`".
    pub owner: String,
    /// The owner's place in the contract.
    base: String,
    /// The place inside the owner.
    pub pointer: String,
    /// What tells it from other changes at that place, such as the value that left an `enum`.
    pub detail: String,
    pub what: String,
    diff: Option<(String, String)>,
}

impl Change {
    pub(super) fn new(impact: Impact, pointer: &str, what: impl Into<String>) -> Self {
        Self {
            impact,
            owner: String::new(),
            base: String::new(),
            pointer: pointer.to_owned(),
            detail: String::new(),
            what: what.into(),
            diff: None,
        }
    }

    /// A change that its two values describe. `None` is absent.
    pub(super) fn between(
        impact: Impact,
        pointer: &str,
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> Self {
        let what = match (old.map(json::brief), new.map(json::brief)) {
            (Some(old), Some(new)) => format!("changed from {old} to {new}"),
            (None, Some(_)) => "was added".to_owned(),
            _ => "was removed".to_owned(),
        };
        Self::new(impact, pointer, what).showing(old, new)
    }

    pub(super) fn showing(self, old: Option<&Value>, new: Option<&Value>) -> Self {
        let show = |value: Option<&Value>| value.map_or_else(|| "nothing".to_owned(), json::brief);
        self.shown(show(old), show(new))
    }

    pub(super) fn shown(self, old: String, new: String) -> Self {
        Self {
            diff: Some((old, new)),
            ..self
        }
    }

    pub(super) fn saying(self, what: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            ..self
        }
    }

    pub(super) fn of(self, owner: &str, base: &str) -> Self {
        Self {
            owner: owner.to_owned(),
            base: base.to_owned(),
            ..self
        }
    }

    pub(super) fn note(self, notes: &mut Notes) {
        let rule = match self.impact {
            Impact::Breaking => &BREAKING,
            Impact::Unclassified => &UNCLASSIFIED,
            Impact::Addition | Impact::Wording => &COMPATIBLE,
        };
        let place = match self.pointer.as_str() {
            "" => self.owner,
            pointer => format!("{}: {pointer}", self.owner),
        };
        let subject = format!("{place} {}", self.detail).replace('`', "");
        let violation = Violation::new(subject.trim_end(), format!("{place} {}", self.what));
        let violation = match self.diff {
            Some((old, new)) => violation.differing(&(self.base + &self.pointer), old, new),
            None => violation,
        };
        notes.broke(rule, violation);
    }
}

/// The members that two objects do not have alike, by name. Null counts as absent.
pub(super) fn differing_members<'a>(
    old: &'a Value,
    new: &'a Value,
) -> impl Iterator<Item = (&'a str, Option<&'a Value>, Option<&'a Value>)> {
    let names: BTreeSet<&str> = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|members| members.keys().map(String::as_str))
        .collect();
    let present = |value: &'a Value| Some(value).filter(|value| !value.is_null());
    names
        .into_iter()
        .filter(move |name| !json::same(&old[name], &new[name]))
        .map(move |name| (name, present(&old[name]), present(&new[name])))
}
