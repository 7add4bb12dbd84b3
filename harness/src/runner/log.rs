//! The log of a run while it is being written.

use std::cell::{Ref, RefCell};
use std::collections::HashSet;

use crate::json::schema::Budget;
use crate::protocol::{Revision, TransportKind};
use crate::rules::Notes;
use crate::run_log::{Entry, FailedOpening, Observations};
use crate::steps::Context;

/// Shared by all the launches that run at once.
pub(super) struct Log {
    entries: RefCell<Vec<Entry>>,
    /// The rules that this attempt has logged as checked. Each launch checks most of them again.
    checked: RefCell<HashSet<(Revision, String)>>,
    transport: TransportKind,
    budget: Budget,
}

impl Log {
    pub(super) fn new(context: &Context<'_>) -> Self {
        Self {
            entries: RefCell::default(),
            checked: RefCell::default(),
            transport: context.launcher.transport(),
            budget: context.settings.limits.schemas,
        }
    }

    pub(super) fn append(&self, entry: Entry) {
        self.entries.borrow_mut().push(entry);
    }

    pub(super) fn append_all(&self, other: &Self) {
        self.entries.borrow_mut().extend(other.take());
    }

    pub(super) fn remark(&self, line: String) {
        self.append(Entry::Remark(line));
    }

    pub(super) fn remarks(&self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.remark(line);
        }
    }

    pub(super) fn observed(&self, revision: Revision, mut observations: Observations) {
        let mut checked = self.checked.borrow_mut();
        observations
            .checked
            .retain(|rule| checked.insert((revision, rule.clone())));
        self.append(Entry::Observed {
            revision,
            observations,
        });
    }

    /// Logs what the rules saw on a server that was launched only to learn something.
    pub(super) fn experiment(&self, revision: Revision, observations: Observations) {
        self.append(Entry::Experiment {
            revision,
            observations,
        });
    }

    /// Logs what `judge` notes outside any connection.
    pub(super) fn judged(&self, revision: Revision, judge: impl FnOnce(&mut Notes)) {
        let mut notes = Notes::new(revision, self.transport, self.budget);
        judge(&mut notes);
        self.observed(revision, notes.into_observations());
    }

    /// A retry sets the earlier entries aside, so it has to log each rule as checked again.
    pub(super) fn begin_serial_attempt(&self) {
        self.append(Entry::SerialAttempt);
        self.checked.take();
    }

    /// Nothing can be appended while the result is held.
    pub(super) fn entries(&self) -> Ref<'_, Vec<Entry>> {
        self.entries.borrow()
    }

    pub(super) fn has_failed_opening(&self, fits: impl Fn(&FailedOpening) -> bool) -> bool {
        let entries = self.entries();
        entries.iter().filter_map(Entry::failed_opening).any(fits)
    }

    /// Gives what has been logged, and goes on with no entries.
    pub(super) fn take(&self) -> Vec<Entry> {
        self.entries.take()
    }
}
