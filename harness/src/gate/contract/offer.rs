//! The changes between a recorded offer and a live one.

use std::collections::HashSet;

use serde_json::Value;

use super::change::{Change, Impact, differing_members};
use super::schema::{self, Side};
use super::{KINDS, Offer, normal, tool};
use crate::json::schema::Budget;
use crate::json::{self, Packed, child_pointer};
use crate::protocol::{ListKind, Revision, ServerInfo, declares};

/// Members that a server rightly leaves out before the revision that brought them.
const INTRODUCED: [(&str, Revision); 11] = [
    ("annotations", Revision::V2025_03_26),
    ("completions", Revision::V2025_03_26),
    ("_meta", Revision::V2025_06_18),
    ("outputSchema", Revision::V2025_06_18),
    ("title", Revision::V2025_06_18),
    ("description", Revision::V2025_11_25),
    ("execution", Revision::V2025_11_25),
    ("extensions", Revision::V2026_07_28),
    ("icons", Revision::V2025_11_25),
    ("tasks", Revision::V2025_11_25),
    ("websiteUrl", Revision::V2025_11_25),
];

struct Comparison<'a> {
    recorded: &'a Offer,
    server_info: &'a ServerInfo,
    budget: Budget,
    changes: Vec<Change>,
}

pub(super) fn compare(recorded: &Offer, server_info: &ServerInfo, budget: Budget) -> Vec<Change> {
    let mut comparison = Comparison {
        recorded,
        server_info,
        budget,
        changes: Vec::new(),
    };
    let capabilities = normal::object(&server_info.capabilities, None);
    comparison.capabilities(&[], &recorded.capabilities, &capabilities);
    for kind in KINDS {
        comparison.list(kind);
    }
    comparison.identity();
    comparison.changes
}

impl Comparison<'_> {
    /// Whether the member is absent only because an older revision than the recorded one is tested.
    fn is_too_new(&self, name: &str, live: Option<&Value>) -> bool {
        let revision = self.server_info.revision;
        live.is_none()
            && revision < self.recorded.revision
            && INTRODUCED
                .iter()
                .any(|(member, since)| *member == name && revision < *since)
    }

    fn identity(&mut self) {
        let info = normal::object(&self.server_info.implementation, None);
        for (name, old, new) in differing_members(&self.recorded.info, &info) {
            let impact = match name {
                _ if self.is_too_new(name, new) => continue,
                "version" if new.is_some() => continue,
                "name" | "version" if old.is_some() => Impact::Unclassified,
                _ => Impact::Wording,
            };
            let change = Change::between(impact, &child_pointer("", name), old, new);
            self.changes.push(change.of("serverInfo", "/serverInfo"));
        }
    }

    fn capabilities(&mut self, path: &[&str], old: &Value, new: &Value) {
        for (name, old, new) in differing_members(old, new) {
            let path = [path, &[name]].concat();
            // These two only hold capabilities, and SDKs send them empty or not at all.
            let is_holder = matches!(path[..], ["experimental" | "extensions"]);
            let is_declared = |value: Option<&Value>| value.is_some_and(|value| *value != false);
            let [old_inside, new_inside] = [old, new].map(|value| value.unwrap_or(&Value::Null));
            let impact = match (is_declared(old), is_declared(new)) {
                _ if path.len() == 1 && self.is_too_new(name, new) => continue,
                _ if is_holder || (old_inside.is_object() && new_inside.is_object()) => {
                    self.capabilities(&path, old_inside, new_inside);
                    continue;
                }
                (false, false) => continue,
                (true, false) => Impact::Breaking,
                (false, true) => Impact::Addition,
                (true, true) => Impact::Unclassified,
            };
            let base = path.iter().fold("/capabilities".to_owned(), |base, name| {
                child_pointer(&base, name)
            });
            let owner = format!("the capability `{}`", path.join("."));
            self.changes
                .push(Change::between(impact, "", old, new).of(&owner, &base));
        }
    }

    fn list(&mut self, kind: ListKind) {
        let is_lost = declares(&self.recorded.capabilities, kind.capability())
            && !declares(&self.server_info.capabilities, kind.capability());
        // A lost capability, or a list that could not be read, has been blamed.
        let (Ok(listed), false) = (self.server_info.list(kind), is_lost) else {
            return;
        };
        let recorded = &self.recorded.lists[&kind];
        let mut live: Vec<(&str, &Packed)> = listed
            .iter()
            .filter_map(|item| Some((item.key.as_deref()?, &item.definition)))
            .collect();
        live.sort_by_key(|(name, _)| *name);
        let names: HashSet<&str> = live.iter().map(|(name, _)| *name).collect();

        let removed = recorded
            .iter()
            .filter(|(name, _)| !names.contains(name.as_str()))
            .map(|(name, _)| (name.as_str(), None));
        for (name, new) in removed.chain(live.iter().map(|(name, item)| (*name, Some(*item)))) {
            let [old, new] = [recorded.get(name), new].map(|item| item.map(Packed::unpack));
            let changes = match (old.as_ref(), new.as_ref()) {
                (Some(old), Some(new)) => self.item(kind, old, new),
                (old, new) => {
                    let impact = old.map_or(Impact::Addition, |_| Impact::Breaking);
                    vec![Change::between(impact, "", old, new)]
                }
            };
            self.changes.extend(changes.into_iter().map(|change| {
                let base = child_pointer(&child_pointer("", kind.member()), name);
                change.of(&format!("{} `{name}`", kind.noun()), &base)
            }));
        }
    }

    fn item(&self, kind: ListKind, old: &Value, new: &Value) -> Vec<Change> {
        let mut changes = Vec::new();
        for (name, old, new) in differing_members(old, new) {
            // Any item may have a description in every revision: only that of `serverInfo` is new.
            if name == kind.key() || (name != "description" && self.is_too_new(name, new)) {
                continue;
            }
            let [old, new] = [old, new].map(|value| value.map(|value| normal::member(name, value)));
            let (old, new) = (old.as_ref(), new.as_ref());
            if !old.zip(new).is_some_and(|(old, new)| json::same(old, new)) {
                changes.extend(self.member(kind, name, old, new));
            }
        }
        changes
    }

    fn member(
        &self,
        kind: ListKind,
        name: &str,
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> Vec<Change> {
        let at = child_pointer("", name);
        let [before, after] = [old, new].map(|value| value.unwrap_or(&Value::Null));
        let has_both = old.is_some() && new.is_some();
        let impact = match (kind, name) {
            (ListKind::Tools, "inputSchema") if has_both => {
                return schema::compare(Side::Input, &at, before, after, self.budget);
            }
            (ListKind::Tools, "outputSchema") if has_both => {
                return schema::compare(Side::Output, &at, before, after, self.budget);
            }
            (ListKind::Tools, "annotations") => return tool::annotations(&at, before, after),
            (ListKind::Tools, "execution") => return tool::execution(&at, before, after),
            (ListKind::Prompts, "arguments") => return self.arguments(&at, before, after),
            (ListKind::Tools, "inputSchema" | "outputSchema") if new.is_none() => Impact::Breaking,
            (_, "outputSchema" | "mimeType") if old.is_none() => Impact::Addition,
            (_, "name" | "title" | "description" | "icons" | "annotations") => Impact::Wording,
            _ => Impact::Unclassified,
        };
        vec![Change::between(impact, &at, old, new)]
    }

    fn arguments(&self, at: &str, old: &Value, new: &Value) -> Vec<Change> {
        let by_name = |arguments: &Value| -> Option<Value> {
            let listed = arguments.as_array().map(Vec::as_slice);
            listed
                .or(arguments.is_null().then_some(&[]))?
                .iter()
                .map(|argument| Some((argument["name"].as_str()?, argument.clone())))
                .collect()
        };
        let Some((before, after)) = by_name(old).zip(by_name(new)) else {
            let change = Change::between(Impact::Unclassified, at, Some(old), Some(new));
            return vec![change];
        };
        let mut changes = Vec::new();
        for (name, old, new) in differing_members(&before, &after) {
            let at = child_pointer(at, name);
            let is_required = after[name]["required"] == true;
            let Some((old, new)) = old.zip(new) else {
                changes.push(match (is_required, new) {
                    (true, _) => Change::between(Impact::Breaking, &at, old, new)
                        .saying("is a new required argument"),
                    (_, None) => Change::between(Impact::Breaking, &at, old, new),
                    _ => Change::between(Impact::Addition, &at, old, new),
                });
                continue;
            };
            for (member, old, new) in differing_members(old, new) {
                let impact = match member {
                    "required" if is_required => Impact::Breaking,
                    "required" if before[name]["required"] == true => Impact::Addition,
                    "required" => continue,
                    "title" if self.is_too_new(member, new) => continue,
                    "title" | "description" => Impact::Wording,
                    _ => Impact::Unclassified,
                };
                let at = child_pointer(&at, member);
                changes.push(Change::between(impact, &at, old, new));
            }
        }
        changes
    }
}
