//! A place in a server's message, spelled out only when a violation needs it.

use crate::json::child_pointer;
use crate::rules::Violation;
use crate::text;

#[derive(Clone, Copy)]
enum Segment<'a> {
    /// No segment in the message: from here down, things belong to this method, tool or prompt.
    Owner(&'a str),
    Member(&'a str),
    /// A key that the server chose, which may differ between runs.
    Entry(&'a str),
    Index(usize),
}

/// A chain of segments that lives on the stack.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    parent: Option<&'a Place<'a>>,
    segment: Segment<'a>,
}

impl<'a> Place<'a> {
    /// The whole of a message that belongs to `owner`.
    pub(super) fn message(owner: &'a str) -> Self {
        Self {
            parent: None,
            segment: Segment::Owner(owner),
        }
    }

    pub(super) fn owned_by(&'a self, owner: &'a str) -> Self {
        self.then(Segment::Owner(owner))
    }

    pub(super) fn member(&'a self, name: &'a str) -> Self {
        self.then(Segment::Member(name))
    }

    pub(super) fn entry(&'a self, key: &'a str) -> Self {
        self.then(Segment::Entry(key))
    }

    pub(super) fn index(&'a self, index: usize) -> Self {
        self.then(Segment::Index(index))
    }

    fn then(&'a self, segment: Segment<'a>) -> Self {
        Self {
            parent: Some(self),
            segment,
        }
    }

    pub(super) fn pointer(&self) -> String {
        let parent = self.parent.map(Place::pointer).unwrap_or_default();
        match self.segment {
            Segment::Owner(_) => parent,
            Segment::Member(key) | Segment::Entry(key) => {
                child_pointer(&parent, text::clip(key, 300))
            }
            Segment::Index(index) => child_pointer(&parent, index),
        }
    }

    /// The nearest owner, and the members that lead from it to here.
    fn owner_and_field(&self) -> (String, String) {
        let mut members = Vec::new();
        let mut place = self;
        while let Some(parent) = place.parent {
            match place.segment {
                Segment::Owner(_) => break,
                Segment::Member(name) => members.push(name),
                Segment::Entry(_) | Segment::Index(_) => {}
            }
            place = parent;
        }
        members.reverse();
        if members.len() > 1 && matches!(members[0], "result" | "params") {
            members.remove(0);
        }
        let owner = match place.segment {
            Segment::Owner(owner) => text::clip(owner, 200).into_owned(),
            _ => String::new(),
        };
        (owner, members.join("."))
    }

    /// A violation here, with the owner as its subject.
    pub(super) fn violation(&self, message: impl AsRef<str>) -> Violation {
        Violation::new(self.owner_and_field().0, message).at(self.pointer())
    }

    /// A violation whose subject is the field here, which `predicate` says something about.
    pub(super) fn field_violation(&self, predicate: impl AsRef<str>) -> Violation {
        let (owner, field) = self.owner_and_field();
        let predicate = predicate.as_ref();
        let what = match self.segment {
            Segment::Index(_) | Segment::Entry(_) => "an entry of ",
            _ => "",
        };
        let violation = if field.is_empty() {
            Violation::new(&owner, format!("`{owner}` {predicate}"))
        } else {
            let message = format!("{what}`{field}` of `{owner}` {predicate}");
            Violation::new(format!("{owner}: {field}"), message)
        };
        violation.at(self.pointer())
    }
}
