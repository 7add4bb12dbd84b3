//! Comparing the keywords that hold further schemas.

use std::collections::BTreeSet;

use serde_json::Value;

use super::flat::Flat;
use super::keywords::alike;
use super::{ANYTHING, Impact, Shift, Side, Walk};
use crate::json::child_pointer;
use crate::json::schema::NAME_SCHEMAS;

impl<'a> Walk<'a> {
    pub(super) fn object(&mut self, at: &str, pair: [&Flat<'a>; 2]) {
        self.sizes(at, pair, "minProperties", "maxProperties");
        let [properties, required, rest] = ["properties", "required", "additionalProperties"]
            .map(|keyword| pair.map(|flat| flat.get(keyword)));
        let is_readable = properties.iter().flatten().all(|held| held.is_object())
            && required.iter().flatten().all(|held| held.is_array());
        if !is_readable {
            self.note(Impact::Unclassified, at, properties);
            return;
        }
        let demanded: [BTreeSet<&str>; 2] = required.map(|names| {
            let names = names.and_then(Value::as_array).into_iter().flatten();
            names.filter_map(Value::as_str).collect()
        });
        let names: BTreeSet<&str> = properties
            .iter()
            .filter_map(|held| held.and_then(Value::as_object))
            .flat_map(|held| held.keys().map(String::as_str))
            .chain(demanded.iter().flatten().copied())
            .collect();
        if !self.work.spend(names.len()) {
            return;
        }
        for name in names {
            let at = &child_pointer(&child_pointer(at, "properties"), name);
            let schemas = properties.map(|held| held?.get(name));
            let [was_required, is_required] = demanded.each_ref().map(|set| set.contains(name));
            let is_new_demand = is_required && !was_required;
            match schemas {
                // Even where the object stays open, what it meant is gone.
                [Some(old), None] if *old != false => {
                    self.note(Impact::Breaking, at, schemas);
                    continue;
                }
                [None, Some(_)] if is_new_demand && self.side == Side::Input => {
                    self.note(Impact::Breaking, at, schemas).what = "is new and required".into();
                    continue;
                }
                [None, Some(new)] => self.new_property(at, pair[0], new),
                [Some(old), new] => self.schemas(at, old, new.or(rest[1]).unwrap_or(&ANYTHING)),
                [None, None] => {}
            }
            if was_required != is_required {
                let (shift, what) = if is_required {
                    (Shift::Narrower, "is now required")
                } else {
                    (Shift::Wider, "is no longer required")
                };
                let change = self.shifted(shift, at, required);
                (change.what, change.detail) = (what.to_owned(), "required".to_owned());
            }
        }
        self.rest(at, "additionalProperties", rest);
    }

    /// Callers are taken not to have used a name that the schema said nothing about.
    fn new_property(&mut self, at: &str, parent: &Flat<'a>, new: &'a Value) {
        let values = [None, Some(new)];
        let rest = parent.get("additionalProperties");
        let is_closed = [rest, parent.get("unevaluatedProperties")].contains(&Some(&false.into()));
        if parent.get("patternProperties").is_some() {
            self.note(Impact::Unclassified, at, values).what += " beside `patternProperties`";
        } else if is_closed && self.side == Side::Output {
            self.note(Impact::Unclassified, at, values).what +=
                " to a closed object, so a client that keeps the old schema refuses it";
        } else {
            self.note(Impact::Addition, at, values);
            if let Some(rest) = rest.filter(|rest| rest.as_object().is_some_and(|k| !k.is_empty()))
            {
                self.schemas(at, rest, new);
            }
        }
    }

    /// The schema for the members or items that no other keyword speaks of.
    fn rest(&mut self, at: &str, keyword: &str, values: [Option<&'a Value>; 2]) {
        let at = &child_pointer(at, keyword);
        match values.map(|value| value.unwrap_or(&ANYTHING)) {
            [old, new] if *old == true && *new == false => {
                self.shifted(Shift::Narrower, at, values);
            }
            [old, new] if *old == false && *new == true => {
                self.shifted(Shift::Wider, at, values);
            }
            [old, new] => self.schemas(at, old, new),
        }
    }

    pub(super) fn array(&mut self, at: &str, pair: [&Flat<'a>; 2]) {
        self.sizes(at, pair, "minItems", "maxItems");
        self.constraint(at, pair, "uniqueItems", |_, _| None);
        // Up to draft-07 a tuple is an array under `items`.
        let [(old_head, old_rest), (new_head, new_rest)] = pair.map(|flat| {
            let head = flat.get("prefixItems").and_then(Value::as_array);
            match flat.get("items") {
                Some(Value::Array(head)) => (&head[..], flat.get("additionalItems")),
                rest => (head.map_or(&[][..], |head| &head[..]), rest),
            }
        });
        for index in 0..old_head.len().max(new_head.len()) {
            let old = old_head.get(index).or(old_rest).unwrap_or(&ANYTHING);
            let new = new_head.get(index).or(new_rest).unwrap_or(&ANYTHING);
            let at = child_pointer(&child_pointer(at, "prefixItems"), index);
            self.schemas(&at, old, new);
        }
        self.rest(at, "items", [old_rest, new_rest]);
    }

    /// A keyword that holds schemas in both versions, and that flattening has left in place.
    pub(super) fn applicator(&mut self, at: &str, keyword: &str, old: &'a Value, new: &'a Value) {
        let place = &child_pointer(at, keyword);
        let values = [Some(old), Some(new)];
        let [old_root, new_root] = self.roots;
        if keyword == "anyOf"
            && let Some((before, after)) = old_root
                .flatten_any(&mut self.work, old)
                .zip(new_root.flatten_any(&mut self.work, new))
        {
            self.work.descend();
            self.unions(place, [&before, &after], [old, new]);
            self.work.ascend();
            return;
        }
        let parts: Option<Vec<(&Value, &Value)>> = match (old, new) {
            _ if keyword == "$ref" => match old_root.target(old).zip(new_root.target(new)) {
                // Another document is never fetched, and an anchor may have moved.
                None if old == new && old.as_str().is_some_and(|uri| !uri.contains('#')) => return,
                targets => targets.map(|targets| vec![targets]),
            },
            (Value::Array(old), Value::Array(new)) => {
                (old.len() == new.len()).then(|| old.iter().zip(new).collect())
            }
            (Value::Object(old), Value::Object(new)) if NAME_SCHEMAS.contains(&keyword) => old
                .iter()
                .map(|(name, old)| Some((old, new.get(name)?)))
                .collect::<Option<_>>()
                .filter(|_| old.len() == new.len()),
            _ => Some(vec![(old, new)]),
        };
        let Some(parts) = parts else {
            self.note(Impact::Unclassified, place, values);
            return;
        };
        let compare = |walk: &mut Self| {
            for (old, new) in &parts {
                walk.schemas(place, old, new);
            }
        };
        if keyword == "$ref" {
            return compare(self);
        }
        let was_blind = std::mem::replace(&mut self.is_blind, true);
        let found = self.trial(compare);
        self.is_blind = was_blind;
        match found.iter().map(|change| change.impact).max() {
            None => {}
            Some(Impact::Wording) => self.changes.extend(found),
            Some(_) if alike(values) => {
                self.note(Impact::Unclassified, place, values).what =
                    "refers to a schema that changed".to_owned();
            }
            Some(_) => _ = self.note(Impact::Unclassified, place, values),
        }
    }
}
