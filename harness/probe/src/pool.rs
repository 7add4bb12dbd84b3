//! The values that later calls can use: the keys and the text of the records that a launch has made or listed.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::call::{CallId, Link};
use crate::catalog::{Catalog, Kind, Role, names};
use crate::generate::{Fill, Source};
use crate::harvest::{self, Found, Item, MAX_ITEMS, MAX_MEMBERS};
use crate::model::Model;
use crate::outcome::Outcome;
use crate::reply::{Hop, Place};
use crate::{TMP, json, oracles, tracer};

/// Of the records that one operation lists.
const MAX_LISTED: usize = 12;

#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub source: Source,
    pub value: Value,
    pub from: CallId,
    /// Its place in that call's result, or `None` if it was one of that call's arguments.
    pub place: Option<Place>,
    /// The write that made the record. `None` if the record was there before the run.
    pub owner: Option<CallId>,
    /// Whether the server made it up to tell the record from others.
    pub is_key: bool,
    /// Whether it is of the record of `owner`, and no other that the reply mentions.
    is_certain: bool,
}

/// What one write left, or one element of a list.
pub(crate) struct Record {
    pub call: CallId,
    pub operation: usize,
    /// Its own values, and then those of the record that it was written to.
    pub slots: Vec<Slot>,
    pub is_own: bool,
    /// Whether a later write may have changed or removed it.
    pub is_used: bool,
}

#[derive(Default)]
pub(crate) struct Pool {
    pub records: Vec<Record>,
    /// The places in prose whose number a reader has shown to be the id of the record.
    confirmed: BTreeSet<Source>,
}

impl Slot {
    fn new(outcome: &Outcome, name: String, value: Value, place: Option<Place>) -> Self {
        let operation = outcome.operation().index;
        Self {
            source: Source { operation, name },
            from: outcome.id,
            place,
            owner: Some(outcome.id),
            is_key: false,
            is_certain: tracer::is_in(&value),
            value,
        }
    }

    /// Gives its value to an argument. The scratch folder is there without a call that makes it.
    pub(crate) fn fill(&self) -> Fill {
        if self.value == TMP {
            return Fill::Value(TMP.into());
        }
        Fill::Link(self.source.clone())
    }

    pub(crate) fn link(&self, argument: &str) -> Link {
        Link {
            argument: argument.to_owned(),
            name: self.source.name.clone(),
            from: self.from,
            place: self.place.clone(),
            owner: self.owner,
        }
    }
}

impl Record {
    fn new(outcome: &Outcome, slots: Vec<Slot>, is_own: bool) -> Self {
        Self {
            call: outcome.id,
            operation: outcome.operation().index,
            slots,
            is_own,
            is_used: false,
        }
    }

    pub(crate) fn slot(&self, source: &Source) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.source == *source)
    }

    /// The same, or else one of that name, as where two tools make files. A bare id could be that of anything.
    pub(crate) fn slot_like(&self, source: &Source) -> Option<&Slot> {
        let alike = self.slots.iter().find(|it| it.source.name == source.name);
        let alike = || alike.filter(|_| !names::is_bare_id(&source.name));
        self.slot(source).or_else(alike)
    }
}

impl Pool {
    pub(crate) fn position(&self, write: CallId) -> Option<usize> {
        let mut records = self.records.iter();
        records.rposition(|it| it.is_own && it.call == write)
    }

    /// The latest first.
    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.records.iter().rev().flat_map(|record| &record.slots)
    }

    /// One slot of each source, from the latest record that has it.
    pub(crate) fn sources(&self) -> Vec<&Slot> {
        let mut seen = BTreeSet::new();
        let mut slots: Vec<&Slot> = self.slots().filter(|it| seen.insert(&it.source)).collect();
        slots.sort_by_key(|slot| &slot.source);
        slots
    }

    /// Whether it is beyond doubt that the slot names its own record. A number in prose may be a count or a position.
    pub(crate) fn is_certain(&self, slot: &Slot) -> bool {
        let is_prose = matches!(slot.place.as_deref(), Some([.., Hop::Match(_)]));
        let may_be_count = is_prose && !json::plain(&slot.value).contains(char::is_alphabetic);
        slot.is_certain && (!may_be_count || self.confirmed.contains(&slot.source))
    }

    /// These records are no longer chosen.
    pub(crate) fn use_up(&mut self, is_spent: impl Fn(&Record) -> bool) {
        for record in &mut self.records {
            record.is_used |= is_spent(record);
        }
    }

    pub(crate) fn learn(&mut self, outcome: &Outcome, catalog: &Catalog, model: &Model) {
        let role = catalog.role(outcome.operation());
        if role != Role::Read && outcome.is_accepted() {
            self.learn_from_write(outcome, catalog);
        } else if role != Role::Read && oracles::has_failed_midway(outcome) {
            self.use_up(|it| outcome.parents.contains(&it.call));
        }
        // Until experiments say otherwise, a tool without hints may be a list.
        let may_list = role == Role::Read || (role == Role::Other && outcome.given.is_empty());
        let is_prompt = outcome.operation().kind == Kind::Prompt;
        if may_list && !is_prompt && outcome.is_accepted() && outcome.call.is_ordinary() {
            self.confirm(outcome, model);
            self.learn_from_read(outcome, model);
        }
    }

    /// A number is an id if a reader finds the record by it, or gives the record the number that its write did.
    fn confirm(&mut self, read: &Outcome, model: &Model) {
        let is_id = |slot: &&Slot| {
            let write = slot.owner.and_then(|it| model.writes.get(&it));
            let is_it = |it: &Link| it.from == slot.from && it.name == slot.source.name;
            write.is_some_and(|write| {
                let is_asked_for =
                    read.call.links.iter().any(is_it) && read.shown.is_subset(&write.given);
                let is_beside =
                    || harvest::is_id_of(&json::plain(&slot.value), &write.brought, &read.reply);
                read.shows(write) && (is_asked_for || (slot.from == write.id && is_beside()))
            })
        };
        let unsure = self
            .slots()
            .filter(|it| it.is_certain && !self.is_certain(it));
        let ids: Vec<Source> = unsure
            .take(MAX_LISTED)
            .filter(is_id)
            .map(|it| it.source.clone())
            .collect();
        self.confirmed.extend(ids);
    }

    /// Whether it is the id of a record that was there before the run.
    fn was_listed(&self, value: &Value) -> bool {
        let listed = self.records.iter().filter(|it| !it.is_own);
        let mut keys = listed.flat_map(|it| &it.slots).filter(|it| it.is_key);
        keys.any(|it| it.owner.is_none() && json::plain(&it.value) == json::plain(value))
    }

    /// The slot for a value in the result of `outcome`, which may be of the record of `owner`.
    fn slot(&self, outcome: &Outcome, found: &Found, item: &Item, owner: Option<&Outcome>) -> Slot {
        let Found { name, value, place } = found.clone();
        let is_of = |write: &Outcome| found.is_of(&write.given, item, &outcome.reply);
        Slot {
            is_certain: owner.is_some_and(is_of) && !self.was_listed(&value),
            is_key: names::is_bare_id(&name),
            owner: owner.map(|write| write.id),
            ..Slot::new(outcome, name, value, Some(place))
        }
    }

    /// What the result of a write tells of its record.
    fn made_by(&self, write: &Outcome, catalog: &Catalog) -> Vec<Slot> {
        let (call, given) = (&write.call, json::leaves(&write.call.arguments));
        let is_news = |found: &&Found| {
            let text = json::plain(&found.value);
            let mut same = given.iter().filter(|(_, it)| json::plain(it) == text);
            let is_named_so = |at: &str| names::is_same(&json::name_at(at), &found.name);
            let is_echo = same.any(|(at, _)| call.is_linked(at) || is_named_so(at));
            let is_word = matches!(found.place.last(), Some(Hop::Match(_)))
                && !(tracer::is_traced(&text) || text.contains(char::is_numeric));
            // What it only repeats of the record that it changed is that record's.
            !is_echo && !is_word && tracer::found_in(&text).is_subset(&write.given)
        };
        let all: Item = harvest::items(&write.reply).concat();
        let slot = |found| self.slot(write, found, &all, Some(write));
        let mut slots: Vec<Slot> = all.iter().filter(is_news).map(slot).collect();
        slots.sort_by_key(|slot| !slot.is_certain);
        let is_made = |slot: &Slot| !tracer::is_in(&slot.value);
        let is_only = slots.iter().filter(|it| is_made(it)).count() == 1 && !write.given.is_empty();
        for slot in &mut slots {
            let Source { operation, name } = &slot.source;
            let is_named_so = catalog.likeness(&call.operation, "id", *operation, name) >= 2;
            slot.is_key = is_made(slot) && (is_named_so || is_only);
            // Under another name it may be the id of what the record was put in.
            slot.is_certain &= is_named_so || !is_made(slot);
        }
        slots
    }

    fn learn_from_write(&mut self, write: &Outcome, catalog: &Catalog) {
        let (call, mut slots) = (&write.call, self.made_by(write, catalog));
        slots.truncate(MAX_MEMBERS / 3);
        for (at, value) in call.own_values().into_iter().take(MAX_MEMBERS / 3) {
            if value.is_string() || value.is_number() {
                slots.push(Slot::new(write, json::name_at(&at), value.clone(), None));
            }
        }
        if let Some(at) = call.context.and_then(|write| self.position(write)) {
            slots.extend(self.records[at].slots.clone());
        }
        slots.truncate(MAX_MEMBERS);

        // A write that names nothing and brings nothing may clear the whole store.
        let role = catalog.role(&call.operation);
        let may_clear = call.links.is_empty() && write.given.is_empty();
        self.use_up(|record| {
            let mut owners = record.slots.iter().filter_map(|slot| slot.owner);
            let is_beside = owners.any(|owner| write.parents.contains(&owner));
            let is_filled = write.parents.contains(&record.call) && !write.given.is_empty();
            is_filled || (role != Role::Create && (may_clear || is_beside))
        });
        // Odd values make a poor key, and what is deleted none at all. A race may have lost the record.
        let is_plain = |value| json::leaves(value).iter().all(|it| tracer::is_plain(it.1));
        let is_fit = call.fits_schema() && call.varied_values().all(is_plain);
        let mut record = Record::new(write, slots, true);
        record.is_used = !is_fit || role == Role::Delete || write.is_together;
        self.records.push(record);
    }

    /// An element that holds a write's tracer is that write's record, so its id is the run's own.
    fn learn_from_read(&mut self, read: &Outcome, model: &Model) {
        let is_listed = |it: &&Record| !it.is_own && it.operation == read.operation().index;
        let listed = self.records.iter().filter(is_listed).count();
        let mut room = MAX_LISTED.saturating_sub(listed).min(MAX_ITEMS + 1);
        for item in harvest::items(&read.reply) {
            let texts = item.iter().filter_map(|found| found.value.as_str());
            let tracers = texts.flat_map(tracer::found_in);
            let writes = tracers.filter_map(|it| model.write_of(&it));
            let owner = writes.min_by_key(|write| write.id);
            let slots = item.iter().map(|it| self.slot(read, it, &item, owner));
            let mut slots: Vec<Slot> = slots.take(MAX_MEMBERS).collect();
            slots.sort_by_key(|slot| !slot.is_certain);
            if let Some(at) = owner.and_then(|write| self.position(write.id)) {
                let record = &mut self.records[at];
                slots.retain(|new| record.slots.iter().all(|old| old.value != new.value));
                slots.retain(|new| record.slot(&new.source).is_none());
                record.slots.extend(slots);
            } else if room > 0 && !slots.is_empty() && owner.is_none() {
                room -= 1;
                // What is found inside a record goes with that record's key.
                for link in &read.call.links {
                    let value = read.call.at(&link.argument);
                    let is_it = |it: &&Slot| it.from == link.from && it.value == *value;
                    slots.extend(self.slots().find(is_it).cloned());
                }
                self.records.push(Record::new(read, slots, false));
            }
        }
    }
}
