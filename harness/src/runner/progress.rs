//! Telling the user how far a run has come.

use std::cell::Cell;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress<'a> {
    pub done: usize,
    /// Grows as revisions turn out to be spoken.
    pub total: usize,
    pub doing: &'a str,
}

pub(crate) type Observer<'a> = &'a (dyn Fn(Progress<'_>) + Sync);

/// Counts the cases of a run for its observer.
#[derive(Clone)]
pub(super) struct Meter<'a> {
    observer: Observer<'a>,
    cases_per_revision: usize,
    revisions: Cell<usize>,
    done: Cell<usize>,
}

impl<'a> Meter<'a> {
    pub(super) fn new(observer: Observer<'a>, cases_per_revision: usize) -> Self {
        Self {
            observer,
            cases_per_revision,
            revisions: Cell::new(0),
            done: Cell::new(0),
        }
    }

    pub(super) fn observer(&self) -> Observer<'a> {
        self.observer
    }

    pub(super) fn add_revision(&self) {
        self.revisions.update(|revisions| revisions + 1);
    }

    pub(super) fn add_done(&self, cases: usize) {
        self.done.update(|done| done + cases);
    }

    pub(super) fn restore(&self, earlier: &Self) {
        self.revisions.set(earlier.revisions.get());
        self.done.set(earlier.done.get());
    }

    pub(super) fn announce(&self, doing: &str) {
        (self.observer)(Progress {
            done: self.done.get(),
            total: self.revisions.get() * self.cases_per_revision,
            doing,
        });
    }
}
