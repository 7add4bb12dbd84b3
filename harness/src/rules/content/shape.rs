//! A small language for the shapes of messages, in which each member names the rule it answers to.

use serde_json::Value;

use super::place::Place;
use super::version;
use crate::json::{brief, type_name};
use crate::protocol::{Revision, Revisions};
use crate::rules::{Notes, Rule, Violation};
use crate::secrets::contents;
use crate::text;

/// Violations kept from one message: a few for each of the most tools that a server lists.
const MOST_VIOLATIONS: usize = 30_000;

/// Judges what a table cannot say. It is given the rule that the value answers to.
pub(super) type Check = fn(&mut Judge<'_>, &Value, &Place<'_>, &'static Rule);

/// What a value must look like. No object is closed.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Any,
    Text,
    /// What the predicate accepts, which the text describes.
    Such(&'static str, fn(&Value) -> bool),
    /// A string in the format that the text names.
    Format(&'static str, fn(&str) -> bool),
    /// One of these strings.
    Word(&'static [&'static str]),
    List(&'static Shape),
    /// An object with any keys, and values of one shape.
    Map(&'static Shape),
    Object(&'static [Member]),
    /// An object whose member of this name says which variant it is.
    Tagged(&'static str, &'static [Member]),
    /// Each in turn, unless the value itself has failed an earlier one.
    All(&'static [Shape]),
    /// An item whose `name` is the subject of what is wrong inside it.
    Named(&'static Shape),
    Checked(Check),
}

pub(super) const FLAG: Shape = Shape::Such("a boolean", Value::is_boolean);
pub(super) const NUMBER: Shape = Shape::Such("a number", Value::is_number);
pub(super) const INTEGER: Shape = Shape::Such("an integer", is_integer);
pub(super) const ID: Shape = Shape::Such("a string or an integer", is_id);
pub(super) const OBJECT: Shape = Shape::Object(&[]);
pub(super) const TEXTS: Shape = Shape::List(&Shape::Text);
pub(super) const FRACTION: Shape = Shape::Such("a number from 0 to 1", |value| {
    value.as_f64().is_some_and(|n| (0.0..=1.0).contains(&n))
});

pub(super) fn is_integer(value: &Value) -> bool {
    value.as_f64().is_some_and(|number| number.fract() == 0.0)
}

pub(super) fn is_id(value: &Value) -> bool {
    value.is_string() || is_integer(value)
}

/// A member of an object, or a variant of a tagged one.
#[derive(Clone, Copy)]
pub(super) struct Member {
    name: &'static str,
    shape: Shape,
    required: bool,
    first: Revision,
    last: Revision,
    rule: Option<&'static Rule>,
}

pub(super) const fn optional(name: &'static str, shape: Shape) -> Member {
    Member {
        name,
        shape,
        required: false,
        first: Revision::V2024_11_05,
        last: Revision::V2026_07_28,
        rule: None,
    }
}

pub(super) const fn required(name: &'static str, shape: Shape) -> Member {
    Member {
        required: true,
        ..optional(name, shape)
    }
}

pub(super) const fn variant(tag: &'static str, shape: Shape) -> Member {
    optional(tag, shape)
}

impl Member {
    pub(super) const fn since(self, first: Revision) -> Self {
        Self { first, ..self }
    }

    pub(super) const fn until(self, last: Revision) -> Self {
        Self { last, ..self }
    }

    pub(super) const fn only(self, revision: Revision) -> Self {
        self.since(revision).until(revision)
    }

    /// Blames `rule` instead of the rule of the enclosing object, where `rule` applies.
    pub(super) const fn under(self, rule: &'static Rule) -> Self {
        Self {
            rule: Some(rule),
            ..self
        }
    }

    fn exists_in(&self, revision: Revision) -> bool {
        Revisions::between(self.first, self.last).contains(revision)
    }
}

/// Holds one message against shapes.
pub(super) struct Judge<'a> {
    pub notes: &'a mut Notes,
    /// The params of the request that the message answers, or null.
    pub asked: &'a Value,
    violations: usize,
}

impl<'a> Judge<'a> {
    pub(super) fn new(notes: &'a mut Notes, asked: &'a Value) -> Self {
        Self {
            notes,
            asked,
            violations: 0,
        }
    }

    pub(super) fn revision(&self) -> Revision {
        self.notes.revision
    }

    /// How many violations the message has had so far.
    pub(super) fn violations(&self) -> usize {
        self.violations
    }

    pub(super) fn broke(&mut self, rule: &'static Rule, violation: impl FnOnce() -> Violation) {
        if self.notes.applies(rule) {
            self.violations += 1;
            if self.violations <= MOST_VIOLATIONS {
                self.notes.broke(rule, violation());
            }
        }
    }

    /// Notes that the rule held, or else the violation. Returns `holds`.
    pub(super) fn check(
        &mut self,
        rule: &'static Rule,
        holds: bool,
        violation: impl FnOnce() -> Violation,
    ) -> bool {
        if holds {
            self.notes.held(rule);
        } else {
            self.broke(rule, violation);
        }
        holds
    }

    /// Holds a value against a shape, under `rule`. Returns whether nothing in it was at fault.
    pub(super) fn shape(
        &mut self,
        shape: &Shape,
        value: &Value,
        at: &Place<'_>,
        rule: &'static Rule,
    ) -> bool {
        let before = self.violations;
        self.notes.held(rule);
        self.walk(shape, value, at, rule) && self.violations == before
    }

    /// Returns whether the value itself fits, whatever is wrong inside it.
    fn walk(&mut self, shape: &Shape, value: &Value, at: &Place<'_>, rule: &'static Rule) -> bool {
        match (*shape, value) {
            (Shape::Any, _) | (Shape::Text, Value::String(_)) => {}
            (Shape::Such(_, accepts), _) if accepts(value) => {}
            (Shape::Format(_, accepts), Value::String(text)) if accepts(text) => {}
            (Shape::Word(words), Value::String(text)) if words.contains(&text.as_str()) => {}
            (Shape::List(shape), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.walk(shape, item, &at.index(index), rule);
                }
            }
            (Shape::Map(shape), Value::Object(entries)) => {
                for (key, entry) in entries {
                    self.walk(shape, entry, &at.entry(key), rule);
                }
            }
            (Shape::Object(members), Value::Object(_)) => {
                for member in members {
                    self.member(
                        member,
                        value.get(member.name),
                        &at.member(member.name),
                        rule,
                    );
                }
            }
            (Shape::Tagged(tag, variants), Value::Object(_)) => {
                return self.tagged(tag, variants, value, at, rule);
            }
            (Shape::All(shapes), _) => {
                return shapes.iter().all(|shape| self.walk(shape, value, at, rule));
            }
            (Shape::Named(shape), _) => {
                return match value["name"].as_str().filter(|name| !name.is_empty()) {
                    Some(name) => self.walk(shape, value, &at.owned_by(name), rule),
                    None => self.walk(shape, value, at, rule),
                };
            }
            (Shape::Checked(check), _) => check(self, value, at, rule),
            _ => {
                self.broke(rule, || misfit(at, Some(value), &shape.expectation()));
                return false;
            }
        }
        true
    }

    fn member(&mut self, member: &Member, value: Option<&Value>, at: &Place, outer: &'static Rule) {
        if !member.exists_in(self.revision()) || (value.is_none() && !member.required) {
            return;
        }
        let own = member.rule.filter(|rule| self.notes.applies(rule));
        if let Some(rule) = own {
            self.notes.held(rule);
        }
        let rule = own.unwrap_or(outer);
        match value {
            Some(Value::Null) if !member.required && member.shape.refuses_null() => {
                self.broke(rule, || {
                    misfit(at, value, &member.shape.expectation()).hint(
                        "An optional member may be left out, but not be null. Make the serializer skip unset fields.",
                    )
                });
            }
            Some(value) => _ = self.walk(&member.shape, value, at, rule),
            None => self.broke(rule, || misfit(at, None, "")),
        }
    }

    fn tagged(
        &mut self,
        tag: &str,
        variants: &[Member],
        value: &Value,
        at: &Place<'_>,
        rule: &'static Rule,
    ) -> bool {
        let revision = self.revision();
        match variants.iter().find(|variant| value[tag] == variant.name) {
            Some(variant) if variant.exists_in(revision) => {
                self.notes.held(&version::RESPECT_VERSION);
                self.member(variant, Some(value), at, rule);
                return true;
            }
            Some(variant) if variant.first > revision => {
                later_variant(self, &value[tag], variant.first, &at.member(tag), rule);
            }
            _ => self.broke(rule, || {
                let current = variants.iter().filter(|v| v.exists_in(revision));
                let tags: Vec<&str> = current.map(|variant| variant.name).collect();
                misfit(&at.member(tag), value.get(tag), &one_of(&tags))
            }),
        }
        false
    }
}

impl Shape {
    fn expectation(&self) -> String {
        match *self {
            Self::Any | Self::Checked(_) => "a value".to_owned(),
            Self::Text => "a string".to_owned(),
            Self::Such(what, _) | Self::Format(what, _) => what.to_owned(),
            Self::Word(words) => one_of(words),
            Self::List(_) => "an array".to_owned(),
            Self::Map(_) | Self::Object(_) | Self::Tagged(..) => "an object".to_owned(),
            Self::All([shape, ..]) | Self::Named(shape) => shape.expectation(),
            Self::All([]) => Self::Any.expectation(),
        }
    }

    fn refuses_null(&self) -> bool {
        match *self {
            Self::Any | Self::Checked(_) => false,
            Self::Such(_, accepts) => !accepts(&Value::Null),
            Self::All(shapes) => shapes.first().is_some_and(Self::refuses_null),
            _ => true,
        }
    }
}

fn one_of(words: &[&str]) -> String {
    match words {
        [word] => format!("\"{word}\""),
        _ => format!("one of {}", text::some_of(words, words.len())),
    }
}

/// The violation for a value that is absent, or is not what was `expected`.
pub(super) fn misfit(at: &Place<'_>, value: Option<&Value>, expected: &str) -> Violation {
    let violation = at.field_violation(match value {
        Some(value) => {
            let found = contents::quote_at(&at.pointer(), brief(value));
            format!("is {found}, not {expected}")
        }
        None => "is missing".to_owned(),
    });
    let found = value.map_or("nothing", type_name);
    Violation {
        cause: Some(format!("{found} where a member's shape is fixed")),
        ..violation
    }
}

/// Blames a kind of content that only `first` and later revisions have. Where keeping to the
/// revision is a mere SHOULD, the message still breaks the MUST of its own shape.
pub(super) fn later_variant(
    judge: &mut Judge<'_>,
    tag: &Value,
    first: Revision,
    at: &Place<'_>,
    shape_rule: &'static Rule,
) {
    let revision = judge.revision();
    let rule = if judge.notes.applies(&version::RESPECT_VERSION) {
        &version::RESPECT_VERSION
    } else {
        shape_rule
    };
    judge.broke(rule, || {
        let tag = brief(tag);
        at.field_violation(format!(
            "is {tag}, which came with {first}, but {revision} was agreed"
        ))
        .hint(version::HINT)
    });
}
