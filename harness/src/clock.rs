//! The clock behind watchdogs and timings. It stands still while the harness waits as a `Retry-After` has asked,
//! since that time is not the server's. Each run has a thread of its own, and so a clock of its own.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

thread_local! {
    /// The length of all pauses, with the whole of the latest, and when that one ends.
    static PAUSES: Cell<(Duration, Option<Instant>)> = const { Cell::new((Duration::ZERO, None)) };
}

/// The length of all pauses, with the whole of one that is under way.
pub(crate) fn paused() -> Duration {
    PAUSES.get().0
}

/// What is left of the current pause.
pub(crate) fn pause_left() -> Duration {
    PAUSES
        .get()
        .1
        .map_or(Duration::ZERO, |end| end - Instant::now())
}

/// Stops the clock until `length` from now, unless it is stopped for longer already.
#[cfg(feature = "http")]
pub(crate) fn pause(length: Duration) {
    if let Some(more) = length.checked_sub(pause_left()) {
        PAUSES.set((paused() + more, Some(Instant::now() + length)));
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopwatch {
    started: Instant,
    paused_before: Duration,
}

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self {
            started: Instant::now(),
            paused_before: paused().saturating_sub(pause_left()),
        }
    }

    pub(crate) fn elapsed(self) -> Duration {
        let paused = paused().saturating_sub(pause_left() + self.paused_before);
        self.started.elapsed().saturating_sub(paused)
    }

    /// When it will show `limit`, unless another pause comes first.
    pub(crate) fn deadline(self, limit: Duration) -> Instant {
        self.started + limit + paused().saturating_sub(self.paused_before)
    }

    /// `None` if `work` is not done when it shows `limit`.
    pub(crate) async fn limit<T>(
        self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout_at(self.deadline(limit), &mut work).await {
                Ok(done) => return Some(done),
                Err(_) if Instant::now() >= self.deadline(limit) => return None,
                Err(_) => {}
            }
        }
    }
}

/// `None` if `work` takes longer than `limit`.
pub(crate) async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    Stopwatch::start().limit(limit, work).await
}
