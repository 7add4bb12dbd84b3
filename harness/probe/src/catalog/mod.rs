//! What each operation is thought to do. Only this module reads names, and experiments correct its guesses.

pub(crate) mod names;
mod operation;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::rc::Rc;

pub use operation::{Kind, Operation};
use serde_json::Value;

use crate::options::Options;

/// What a tool does to records. Tools are first called in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Read,
    Create,
    Update,
    Other,
    Delete,
}

/// What an argument of a list is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArgumentRole {
    Limit,
    Offset,
    Page,
    Cursor,
    Sort,
    Filter,
    Other,
}

/// What a tool did to a record that was there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// A reader no longer showed the record, and the tool is named as one that deletes.
    Deleted,
    /// A reader showed new text in place of old, and the tool is named as one that updates.
    Overwrote,
    /// Either was seen, but the name says otherwise. The reader may show only the latest of several.
    Displaced,
}

/// An operation, and its arguments with their text and keys left out. Writes of one shape have to behave alike.
pub(crate) type Shape = (usize, Rc<str>);

/// What experiments have shown of one operation. It holds for every launch.
#[derive(Default)]
pub(crate) struct Lessons {
    pub role: Option<Role>,
    /// The fields of its results that change with no write.
    pub noise: BTreeSet<String>,
    /// Its results have caught up with a write only later.
    pub lags: bool,
    /// A stand-in answers its requests, so it has no state to check.
    pub is_stood_in: bool,
    /// Its results repeat its arguments.
    pub echoes: bool,
    /// The operations that have shown what it wrote.
    pub shown_by: BTreeSet<usize>,
    /// The names of its arguments whose text has been shown.
    pub fields_shown: BTreeSet<String>,
    /// Two of its records have been there at once.
    pub makes_many: bool,
    /// The writes whose records it has found, each with the way in which it was asked.
    pub finds: BTreeSet<(Shape, String)>,
    /// The writes after which it showed new text in place of old.
    pub sees_replaced: BTreeSet<Shape>,
    /// The writes after which it no longer found the record.
    pub sees_deleted: BTreeSet<Shape>,
    /// No arguments were found that it accepts.
    pub is_unreached: bool,
    /// It has changed real data although it declares `readOnlyHint`.
    pub wrote_unasked: bool,
    /// What the sandbox has refused it in calls that it accepted all the same.
    pub harmless_refusals: BTreeSet<String>,
    /// For the pointer of an argument, each value that it was given and what the record then showed.
    pub values_shown: RefCell<BTreeMap<String, Vec<(Value, Value)>>>,
}

pub(crate) struct Catalog {
    pub operations: Vec<Rc<Operation>>,
    pub lessons: Vec<Lessons>,
    /// The user's word on roles.
    told: BTreeMap<String, String>,
    /// A word that all tools start with, which tells no kind of record from another.
    prefix: Option<String>,
}

fn name_of(role: impl Debug) -> String {
    format!("{role:?}").to_lowercase()
}

impl Catalog {
    pub(crate) fn new(listed: Vec<Operation>, options: &Options) -> Self {
        let tools = listed.iter().filter(|it| it.kind == Kind::Tool);
        let first_word = |it: &Operation| names::words(&it.name).into_iter().next();
        let mut firsts: BTreeSet<Option<String>> = tools.map(first_word).collect();
        let prefix = firsts.pop_first().flatten().filter(|_| firsts.is_empty());
        let actions = listed.iter().flat_map(Operation::actions).enumerate();
        let numbered = actions.map(|(index, it)| Rc::new(Operation { index, ..it }));
        let operations: Vec<Rc<Operation>> = numbered.collect();
        Self {
            lessons: operations.iter().map(|_| Lessons::default()).collect(),
            operations,
            told: options.roles.clone(),
            prefix,
        }
    }

    pub(crate) fn of(&self, operation: &Operation) -> &Lessons {
        &self.lessons[operation.index]
    }

    fn told(&self, operation: &Operation) -> Option<Role> {
        use Role::*;
        let told = self.told.get(&operation.name)?;
        let mut roles = [Read, Create, Update, Delete, Other].into_iter();
        roles.find(|it| name_of(it) == *told)
    }

    /// The role, and what it rests on.
    fn sourced_role(&self, operation: &Operation) -> (Role, &'static str) {
        if let Some(role) = self.told(operation) {
            return (role, "as configured");
        }
        match (self.of(operation).role, operation.guess.role) {
            _ if operation.is_read_only() => (Role::Read, "as declared"),
            (Some(role), _) => (role, "by experiment"),
            (_, Some(Role::Read)) if operation.denies_reading() => (Role::Other, "by its hints"),
            (_, Some(role)) => (role, "by its name"),
            _ if operation.is_destructive() => (Role::Delete, "by its hints"),
            _ => (Role::Other, "for all that is known"),
        }
    }

    pub(crate) fn role(&self, operation: &Operation) -> Role {
        self.sourced_role(operation).0
    }

    pub(crate) fn reads(&self, operation: &Operation) -> bool {
        self.role(operation) == Role::Read
    }

    /// Whether a fault that hides a tool's effect can be told from a tool that has none: its role is
    /// evident without an experiment, towards the records that `maker` makes.
    pub(crate) fn is_meant_to(&self, tool: &Operation, role: Role, maker: &Operation) -> bool {
        if let Some(told) = self.told(tool) {
            return told == role;
        }
        if tool.guess.role.is_some() || maker.guess.role.is_some() {
            return tool.guess.role == Some(role) && self.has_same_noun(tool, maker);
        }
        // Where the names say nothing, the schemas and the hints do, as long as there is one kind of record.
        let creates = |it: &&Lessons| it.role == Some(Role::Create);
        let has_one_kind = self.lessons.iter().filter(creates).count() == 1;
        let shared = tool.parameters().filter(|it| maker.takes(it)).count();
        let all = tool.parameters().count();
        let fits = match role {
            Role::Delete => tool.is_destructive() && all == 1,
            _ => role == Role::Update && all <= shared + 1 && shared > 0,
        };
        fits && tool != maker && (has_one_kind || self.has_same_noun(tool, maker))
    }

    /// Whether all that `one`'s name is about, `other`'s is about too. Where there is no known verb, one word may differ.
    pub(crate) fn has_same_noun(&self, one: &Operation, other: &Operation) -> bool {
        let (own, others) = (&one.guess.noun, &other.guess.noun);
        let foreign = own.iter().filter(|it| !others.contains(it)).count();
        let is_verbless = one.guess.role.is_none() && other.guess.role.is_none();
        foreign <= usize::from(is_verbless && self.are_related(one, other))
    }

    /// Whether their names share a word that not all tools have.
    pub(crate) fn are_related(&self, one: &Operation, other: &Operation) -> bool {
        let mut own = one.guess.noun.iter();
        own.any(|word| other.guess.noun.contains(word) && Some(word) != self.prefix.as_ref())
    }

    /// How well the value that `giver` calls `held` suits the argument `wanted` of `taker`, from 0 to 4.
    pub(crate) fn likeness(&self, taker: &Operation, wanted: &str, giver: usize, held: &str) -> u8 {
        let giver = &self.operations[giver];
        let is_same_kind = self.are_related(taker, giver);
        names::likeness(wanted, held, &giver.guess.noun, is_same_kind)
    }

    pub(crate) fn argument_role(&self, operation: &Operation, name: &str) -> ArgumentRole {
        use ArgumentRole::*;
        let told = self.told.get(&format!("{}.{name}", operation.name));
        let mut roles = [Limit, Offset, Page, Cursor, Sort, Filter, Other].into_iter();
        let (view, element) = (operation.view(name), operation.element_view(name));
        let guess = || names::argument_role(name, element.kind(), view.text("description"));
        // An argument of a tool with several actions may be meant for another of them.
        let is_for_it =
            |(_, it): &(_, Value)| names::mentions(view.text("description"), &it.to_string());
        match told.and_then(|told| roles.find(|it| name_of(it) == *told)) {
            None if operation.action.iter().all(is_for_it) => guess(),
            told => told.unwrap_or(Other),
        }
    }

    /// The argument of `operation` that limits its list.
    pub(crate) fn limit<'a>(&self, operation: &'a Operation) -> Option<&'a String> {
        let mut names = operation.parameters();
        names.find(|name| self.argument_role(operation, name) == ArgumentRole::Limit)
    }

    pub(crate) fn effect(&self, operation: &Operation) -> Option<Effect> {
        let is_own = |shape: &Shape| shape.0 == operation.index;
        let readers = || self.lessons.iter().filter(|it| !it.lags);
        let has_deleted = readers().any(|it| it.sees_deleted.iter().any(is_own));
        let has_replaced = readers().any(|it| it.sees_replaced.iter().any(is_own));
        match operation.guess.role {
            Some(Role::Delete) if has_deleted => Some(Effect::Deleted),
            Some(Role::Update) if has_replaced => Some(Effect::Overwrote),
            _ => (has_deleted || has_replaced).then_some(Effect::Displaced),
        }
    }

    /// What is thought of the operation, for `--explain`.
    pub(crate) fn explain(&self, operation: &Operation) -> Vec<String> {
        let ((role, source), lessons) = (self.sourced_role(operation), self.of(operation));
        let action = operation
            .action
            .as_ref()
            .map(|it| format!("with {}: ", it.1));
        let action = action.unwrap_or_default();
        let mut parts = vec![format!("{action}{}, {source}", name_of(role))];
        for name in operation.parameters().filter(|_| role == Role::Read) {
            let role = self.argument_role(operation, name);
            if role != ArgumentRole::Other && !operation.requires(name) {
                parts.push(format!("`{name}`: {}", name_of(role)));
            }
        }
        let readers = lessons.shown_by.iter().map(|it| &self.operations[*it]);
        let readers: Vec<String> = readers.map(|it| it.label()).collect();
        let noise = lessons.noise.iter().take(5).cloned().collect();
        for (what, list) in [("shown by", readers), ("changes by itself in", noise)] {
            if !list.is_empty() {
                parts.push(format!("{what} `{}`", list.join("`, `")));
            }
        }
        if lessons.lags {
            parts.push("shows writes late".to_owned());
        }
        parts
    }
}
