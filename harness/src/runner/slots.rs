//! Limiting how many launches are alive at once.

use std::cell::Cell;

use tokio::sync::{Semaphore, SemaphorePermit};

pub(super) struct Slots<'a> {
    semaphore: Semaphore,
    jobs: u32,
    serial: &'a Cell<bool>,
    taken: Cell<usize>,
    ever_taken: Cell<u64>,
    has_been_shared: Cell<bool>,
}

/// The right to have a server running.
pub(super) struct Slot<'a> {
    slots: &'a Slots<'a>,
    /// The count of slots ever taken, if this one began alone.
    alone_at: Option<u64>,
    permit: Option<SemaphorePermit<'a>>,
}

impl<'a> Slots<'a> {
    pub(super) fn new(jobs: usize, serial: &'a Cell<bool>) -> Self {
        let jobs = jobs.clamp(1, 1024);
        Self {
            semaphore: Semaphore::new(jobs),
            jobs: jobs as u32,
            serial,
            taken: Cell::new(0),
            ever_taken: Cell::new(0),
            has_been_shared: Cell::new(false),
        }
    }

    pub(super) async fn take(&'a self) -> Slot<'a> {
        let permit = self.semaphore.acquire().await.ok();
        if self.serial.get() {
            drop(permit);
            return self.take_alone().await;
        }
        self.enter(permit)
    }

    /// Waits until no other launch is alive, and keeps it so.
    pub(super) async fn take_alone(&'a self) -> Slot<'a> {
        self.enter(self.semaphore.acquire_many(self.jobs).await.ok())
    }

    pub(super) fn taken(&self) -> usize {
        self.taken.get()
    }

    pub(super) fn has_been_shared(&self) -> bool {
        self.has_been_shared.get()
    }

    fn enter(&'a self, permit: Option<SemaphorePermit<'a>>) -> Slot<'a> {
        self.taken.update(|taken| taken + 1);
        self.ever_taken.update(|taken| taken + 1);
        self.has_been_shared
            .update(|shared| shared || self.taken() > 1);
        Slot {
            slots: self,
            alone_at: (self.taken() == 1).then(|| self.ever_taken.get()),
            permit,
        }
    }
}

impl Slot<'_> {
    /// Lets other launches run beside a slot that was taken alone, unless they have to take turns.
    pub(super) fn make_room(&mut self) {
        if let Some(permit) = self.permit.as_mut().filter(|_| !self.slots.serial.get()) {
            drop(permit.split(permit.num_permits() - 1));
        }
    }

    /// Whether another launch has been alive at any time since this slot was taken.
    pub(super) fn ran_concurrently(&self) -> bool {
        self.alone_at != Some(self.slots.ever_taken.get())
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.taken.update(|taken| taken - 1);
    }
}
