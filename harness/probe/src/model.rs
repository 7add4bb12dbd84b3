//! What the store should hold, as a fold over a launch's history.
//!
//! Each write leaves tracers. A view is a read with fixed arguments. Between two readings of a view, the
//! tracers that come and go show what the writes in between did. That needs no name and no format.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use crate::call::{Call, CallId, Step};
use crate::catalog::{Catalog, Role};
use crate::facts::Fact;
use crate::history::Entry;
use crate::outcome::Outcome;
use crate::tracer::Tracers;
use crate::{ensure, json};

const MAX_VIEWS: usize = 48;
const MAX_READINGS: usize = 8;

/// The text around one tracer.
#[derive(Default)]
pub(crate) struct Written {
    pub write: CallId,
    pub pointer: String,
    pub text: String,
    /// The last reading that showed the tracer.
    pub last_seen: Option<CallId>,
    /// The first reading that showed all of the text.
    pub whole_in: Option<CallId>,
    /// The write to its record after which a view no longer showed it, and the last reading that did.
    pub removed_by: Option<(CallId, CallId)>,
}

#[derive(Default)]
struct View {
    /// The oldest first.
    readings: Vec<Rc<Outcome>>,
    /// The greatest length of a reading. A shorter one is no full page.
    longest: usize,
}

#[derive(Default)]
pub(crate) struct Model {
    /// The calls of operations that may write, whatever their answer.
    pub writes: BTreeMap<CallId, Rc<Outcome>>,
    pub written: HashMap<String, Written>,
    /// Whether the store holds what it should have refused, which may break any later call.
    pub holds_invalid_data: bool,
    /// The one that was read last is last.
    views: Vec<View>,
    /// The last call before each restart.
    restarts: Vec<CallId>,
    last_call: CallId,
    /// The last call during which a file was seen to change.
    last_file_change: Option<CallId>,
}

/// Two readings of a view, one after the other.
pub(crate) struct Change<'a> {
    pub before: &'a Outcome,
    pub after: &'a Outcome,
    /// Those in between that were accepted, or may have been.
    pub writes: Vec<&'a Outcome>,
    pub refused: Vec<&'a Outcome>,
    pub has_restarted: bool,
    pub gained: Tracers,
    pub lost: Tracers,
    /// Whether `after` is shorter than the view can be, and no search, which may leave out what it ranks low.
    has_room: bool,
}

impl<'a> Change<'a> {
    /// The one thing that happened in between, if it was an accepted write.
    pub(crate) fn only_write(&self) -> Option<&'a Outcome> {
        // A valid call may have done its work before it failed.
        ensure(!self.refused.iter().any(|it| it.call.fits_schema()))?;
        ensure(self.writes.len() == 1 && !self.has_restarted)?;
        Some(self.writes[0]).filter(|it| it.is_accepted())
    }

    /// Whether `after` would show that record if it were there, so that it was not merely pushed off a page.
    pub(crate) fn would_show(&self, record: CallId) -> bool {
        self.has_room || self.after.parents.contains(&record)
    }

    pub(crate) fn has_gained(&self, write: &Outcome) -> bool {
        !self.gained.is_disjoint(&write.brought)
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.writes.is_empty() && self.refused.is_empty() && !self.has_restarted
    }

    /// What differs, apart from the fields that move by themselves.
    pub(crate) fn facts(&self, catalog: &Catalog) -> Vec<Fact> {
        let noise = &catalog.of(self.after.operation()).noise;
        let mut changes = self.before.facts().changes(self.after.facts());
        changes.retain(|fact| !noise.contains(&fact.field));
        changes
    }

    /// Says how the fact changed, unless that would quote a resource.
    pub(crate) fn describe(&self, fact: &Fact) -> String {
        if self.after.reply.is_private() {
            return "the contents changed".to_owned();
        }
        self.before.facts().describe(self.after.facts(), fact)
    }
}

impl Model {
    pub(crate) fn write_of(&self, tracer: &str) -> Option<&Outcome> {
        Some(self.writes.get(&self.written.get(tracer)?.write)?)
    }

    /// The name of the argument that brought the tracer.
    pub(crate) fn field_of(&self, tracer: &str) -> Option<String> {
        Some(json::name_at(&self.written.get(tracer)?.pointer))
    }

    pub(crate) fn last_seen(&self, tracer: &str) -> Option<CallId> {
        self.written.get(tracer)?.last_seen
    }

    /// Whether the tracer was written by one of these writes, or later to its record.
    pub(crate) fn belongs(&self, tracer: &str, records: &[CallId]) -> bool {
        let is_of = |it: &Outcome| it.parents.iter().any(|id| records.contains(id));
        let write = self.write_of(tracer);
        write.is_some_and(|it| records.contains(&it.id) || is_of(it))
    }

    /// Whether a reading shows some text of one of these records.
    pub(crate) fn shows_any(&self, reading: &Outcome, records: &[CallId]) -> bool {
        reading.shown.iter().any(|it| self.belongs(it, records))
    }

    /// The records that a write names.
    pub(crate) fn parents<'a>(&'a self, write: &'a Outcome) -> impl Iterator<Item = &'a Outcome> {
        let parents = write.parents.iter();
        parents.filter_map(|id| Some(&**self.writes.get(id)?))
    }

    /// The latest first.
    pub(crate) fn writes_before(&self, call: CallId) -> impl Iterator<Item = &Outcome> {
        self.writes.range(..call).rev().map(|(_, write)| &**write)
    }

    /// The writes whose tracers a reading shows.
    pub(crate) fn records_in(&self, reading: &Outcome) -> BTreeSet<CallId> {
        let writes = reading.shown.iter().filter_map(|it| self.write_of(it));
        writes.map(|write| write.id).collect()
    }

    /// The last call that may have changed the store.
    pub(crate) fn last_change(&self) -> Option<CallId> {
        let write = self.writes.keys().next_back();
        write.max(self.restarts.last()).copied()
    }

    fn position(&self, call: &Call) -> Option<usize> {
        let mut views = self.views.iter();
        views.rposition(|it| it.readings[0].call.is_like(call))
    }

    /// Those of this very call that are kept, the oldest first.
    pub(crate) fn readings(&self, call: &Call) -> &[Rc<Outcome>] {
        let view = self.position(call).map(|at| &self.views[at]);
        view.map_or(&[], |view| &view.readings)
    }

    /// The reading of this call, if no write has come since.
    pub(crate) fn current(&self, call: &Call) -> Option<&Rc<Outcome>> {
        let last = self.readings(call).last();
        last.filter(|reading| Some(reading.id) > self.last_change())
    }

    /// What happened since the reading before `after`.
    pub(crate) fn change<'a>(&'a self, after: &'a Outcome) -> Option<Change<'a>> {
        let view = &self.views[self.position(&after.call)?];
        let before = view.readings.iter().rfind(|it| it.id < after.id)?;
        let between = before.id..after.id;
        let writes = self.writes.range(between.clone()).map(|(_, it)| &**it);
        let (refused, writes) = writes.partition(|it| it.is_declined());
        Some(Change {
            before,
            after,
            writes,
            refused,
            has_restarted: self.restarts.iter().any(|at| between.contains(at)),
            gained: &after.shown - &before.shown,
            lost: &before.shown - &after.shown,
            has_room: after.length() < view.longest && !after.call.is_search(),
        })
    }

    /// Takes in a step, and tells the catalog what it shows.
    pub(crate) fn fold(&mut self, entry: &Entry, catalog: &mut Catalog) {
        if matches!(*entry.step, Step::Restart) {
            self.restarts.push(self.last_call);
        }
        for outcome in &entry.outcomes {
            self.last_call = outcome.id;
            if entry.effects.files.iter().any(|it| !it.paths.is_empty()) {
                self.last_file_change = Some(outcome.id);
            }
            let lessons = &mut catalog.lessons[outcome.operation().index];
            lessons.is_stood_in |= !outcome.upstream.is_empty();
            lessons.echoes |= !outcome.is_together && outcome.held != outcome.shown;
            if !catalog.reads(outcome.operation()) {
                self.add_write(outcome);
            } else if entry.reading().is_some() {
                self.add_reading(outcome);
                self.learn_from_reading(outcome, catalog);
                self.learn_from_change(outcome, catalog);
            }
        }
    }

    fn add_write(&mut self, write: &Rc<Outcome>) {
        for (pointer, text, tracer) in write.call.texts() {
            self.written.entry(tracer).or_insert(Written {
                write: write.id,
                pointer,
                text: text.to_owned(),
                ..Written::default()
            });
        }
        let is_invalid = !write.call.fits_schema() && !write.call.arguments.is_null();
        self.holds_invalid_data |= is_invalid && write.is_accepted();
        self.writes.insert(write.id, write.clone());
    }

    fn add_reading(&mut self, reading: &Rc<Outcome>) {
        let known = self.position(&reading.call);
        let mut view = known.map(|at| self.views.remove(at)).unwrap_or_default();
        view.longest = view.longest.max(reading.length());
        if view.readings.len() == MAX_READINGS {
            view.readings.remove(0);
        }
        view.readings.push(reading.clone());
        self.views.push(view);
        // Views that were read only once go first.
        if self.views.len() > MAX_VIEWS {
            let mut older = self.views[..MAX_VIEWS / 2].iter();
            let unused = older.position(|it| it.readings.len() == 1);
            self.views.remove(unused.unwrap_or(0));
        }
    }

    fn learn_from_reading(&mut self, reading: &Outcome, catalog: &mut Catalog) {
        let (reader, strings) = (reading.operation().index, reading.reply.strings());
        let mut makers = BTreeMap::new();
        for tracer in &reading.shown {
            let Some(written) = self.written.get_mut(tracer) else {
                continue;
            };
            written.last_seen = Some(reading.id);
            if written.whole_in.is_none() && strings.iter().any(|it| it.contains(&written.text)) {
                written.whole_in = Some(reading.id);
            }
            let write = &self.writes[&written.write];
            if !write.is_accepted() {
                continue;
            }
            let writer = write.operation().index;
            let lessons = &mut catalog.lessons[writer];
            lessons.shown_by.insert(reader);
            lessons.fields_shown.insert(json::name_at(&written.pointer));
            lessons.makes_many |= *makers.entry(writer).or_insert(write.id) != write.id;
            if write.parents.is_empty() {
                lessons.role.get_or_insert(Role::Create);
            }
        }
        let shown = self.records_in(reading).into_iter();
        let writes = shown
            .chain(reading.parents.clone())
            .filter_map(|it| self.writes.get(&it));
        for write in
            writes.filter(|it| it.is_accepted() && reading.asks_for(it) && reading.finds(it))
        {
            let found = (write.shape.clone(), reading.call.way_of_asking());
            catalog.lessons[reader].finds.insert(found);
        }
    }

    /// What differs with no write in between is noise, or a reader that lags.
    fn learn_from_quiet(&self, change: &Change<'_>, catalog: &mut Catalog) {
        let (before, after) = (change.before, change.after);
        let lessons = &mut catalog.lessons[after.operation().index];
        let is_back_to_back = before.id + 1 == after.id;
        // What changes in the very record that another read asked for may be that read's doing.
        let facts = before.facts().changes(after.facts());
        let is_one_item = |it: &Fact| !it.item.is_empty() && it.item == facts[0].item;
        let follows_a_file = self.last_file_change > Some(before.id);
        if is_back_to_back || !(facts.iter().all(is_one_item) || follows_a_file) {
            lessons.noise.extend(facts.into_iter().map(|it| it.field));
        }
        lessons.lags |= !change.gained.is_empty() || (is_back_to_back && !change.lost.is_empty());
    }

    fn learn_from_change(&mut self, reading: &Outcome, catalog: &mut Catalog) -> Option<()> {
        let change = self.change(reading)?;
        if change.is_quiet() {
            self.learn_from_quiet(&change, catalog);
        }
        let write = change.only_write()?;
        let (reader, writer) = (reading.operation().index, write.operation().index);
        let mut removed = change.lost.clone();
        removed.retain(|tracer| self.belongs(tracer, &write.parents));
        let is_gone = write.parents.iter().any(|it| change.would_show(*it))
            && write.call.is_ordinary()
            && write.brought.is_empty()
            && !self.shows_any(reading, &write.parents);
        let of_reader = &mut catalog.lessons[reader];
        let mut role = change.has_gained(write).then_some(Role::Create);
        if !removed.is_empty() && role.is_some() {
            of_reader.sees_replaced.insert(write.shape.clone());
            role = Some(Role::Update);
        } else if !removed.is_empty() && is_gone {
            of_reader.sees_deleted.insert(write.shape.clone());
            role = Some(Role::Delete);
        }
        if !change.facts(catalog).is_empty() {
            catalog.lessons[writer].shown_by.insert(reader);
        }
        // A record that is still there after another was made beside it shows that there can be many.
        let is_beside = |id: &CallId| *id != write.id && self.writes[id].is_beside(write);
        let lessons = &mut catalog.lessons[writer];
        lessons.makes_many |= self.records_in(reading).iter().any(is_beside);
        // A tool that makes records is no less a creator for overwriting one of its own.
        if self.parents(write).all(|it| it.operation().index != writer) {
            lessons.role = lessons.role.max(role);
        }
        let removed_by = Some((write.id, change.before.id));
        for tracer in removed {
            self.written.get_mut(&tracer)?.removed_by = removed_by;
        }
        Some(())
    }
}
