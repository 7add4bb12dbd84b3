//! Launches that failed where the server may have had an excuse. One more launch shows whether it had.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use crate::protocol::Revision;
use crate::run_log::Violation;

#[derive(Default)]
pub(super) struct Doubts {
    /// A launch has ended or gone silent before it served anything, as one does that finds a lock taken.
    has_failed_launch: Cell<bool>,
    /// The revisions in which a handshake that a case makes in its own way went wrong. The handshake may be why.
    own_openings: RefCell<BTreeSet<Revision>>,
    /// A launch that did not open beside another copy. That copy may be why.
    lost_copy: RefCell<Option<(Revision, Violation)>>,
}

impl Doubts {
    pub(super) fn note_failed_launch(&self) {
        self.has_failed_launch.set(true);
    }

    pub(super) fn has_failed_launch(&self) -> bool {
        self.has_failed_launch.get()
    }

    pub(super) fn note_own_opening(&self, revision: Revision) {
        self.own_openings.borrow_mut().insert(revision);
    }

    pub(super) fn has_failed_own_opening(&self, revision: Revision) -> bool {
        self.own_openings.borrow().contains(&revision)
    }

    pub(super) fn note_lost_copy(&self, revision: Revision, violation: Violation) {
        self.lost_copy.replace(Some((revision, violation)));
    }

    pub(super) fn take_lost_copy(&self, revision: Revision) -> Option<Violation> {
        let mut lost_copy = self.lost_copy.borrow_mut();
        let (_, violation) = lost_copy.take_if(|(at, _)| *at == revision)?;
        Some(violation)
    }

    /// Forgets the launches that a retry makes again.
    pub(super) fn clear(&self) {
        self.own_openings.take();
        self.lost_copy.take();
    }
}
