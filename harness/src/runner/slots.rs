//! Limiting how many launches are alive at once.

use std::cell::Cell;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Slots<'a> {
    semaphore: Arc<Semaphore>,
    jobs: usize,
    /// Whether launches have to take turns, whatever `jobs` is.
    serial: &'a Cell<bool>,
    has_been_shared: Cell<bool>,
}

/// The right to have a server running.
pub(super) struct Slot {
    _permit: Option<OwnedSemaphorePermit>,
}

impl<'a> Slots<'a> {
    pub(super) fn new(jobs: usize, serial: &'a Cell<bool>) -> Self {
        let jobs = jobs.clamp(1, 1024);
        Self {
            semaphore: Arc::new(Semaphore::new(jobs)),
            jobs,
            serial,
            has_been_shared: Cell::new(false),
        }
    }

    pub(super) async fn take(&self) -> Slot {
        let wanted = if self.serial.get() { self.jobs } else { 1 };
        let permit = Arc::clone(&self.semaphore)
            .acquire_many_owned(wanted as u32)
            .await
            .ok();
        let is_shared = self.semaphore.available_permits() + wanted < self.jobs;
        self.has_been_shared.update(|shared| shared || is_shared);
        Slot { _permit: permit }
    }

    pub(super) fn can_be_shared(&self) -> bool {
        self.jobs > 1 && !self.serial.get()
    }

    /// Whether two launches have ever been alive together.
    pub(super) fn has_been_shared(&self) -> bool {
        self.has_been_shared.get()
    }
}
