//! The thread that a run takes place on, and the signals that end it.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::Notify;

use crate::error::{Error, Result};
use crate::transport::platform::Interruptions;
use crate::verdict::Stopped;

/// Deep JSON is walked recursively. Only the pages that are touched cost memory.
const STACK_SIZE: usize = 256 << 20;

thread_local! {
    static IS_DEFERRED: Cell<bool> = const { Cell::new(false) };
    static IS_INTERRUPTED: Cell<bool> = const { Cell::new(false) };
    static WAITERS: Rc<Notify> = Rc::default();
}

/// While this exists, a first signal only asks the work to end by itself. A second one drops it.
pub(super) struct Deferral;

pub(super) fn defer_interruption() -> Deferral {
    IS_DEFERRED.set(true);
    Deferral
}

impl Drop for Deferral {
    fn drop(&mut self) {
        IS_DEFERRED.set(false);
    }
}

pub(super) fn is_interrupted() -> bool {
    IS_INTERRUPTED.get()
}

/// Ends once a deferred signal has come.
pub(super) async fn interruption() {
    if !is_interrupted() {
        WAITERS.with(Rc::clone).notified().await;
    }
}

/// Drives `work` until it ends or a signal comes. Dropping it is what cleans up.
pub(super) fn on_engine_thread<T: Send, F: Future<Output = Result<T>>>(
    work: impl FnOnce() -> F + Send,
) -> Result<T, Stopped> {
    let no_resources = |error| {
        Error::new(
            format!("cannot start the engine: {error}"),
            "check the limits on threads and open files",
        )
    };
    let drive = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(no_resources)?;
        tokio::task::LocalSet::new().block_on(&runtime, async {
            // This outlives the work, so that a repeated signal does not cut the clean-up short.
            let mut interruptions = Interruptions::catch().map_err(no_resources)?;
            let stop = async {
                interruptions.next().await;
                if IS_DEFERRED.get() {
                    IS_INTERRUPTED.set(true);
                    WAITERS.with(|waiters| waiters.notify_waiters());
                    interruptions.next().await;
                }
            };
            // It is dropped only after a refresh, since the server that it started may be the issuer.
            let mut work = std::pin::pin!(work());
            let outcome = tokio::select! {
                biased;
                () = stop => Err(Stopped::Interrupted),
                outcome = &mut work => outcome.map_err(Stopped::from),
            };
            #[cfg(feature = "cli")]
            crate::oauth::finish_refresh().await;
            outcome
        })
    };
    std::thread::scope(|scope| {
        let engine = std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, drive)
            .map_err(no_resources)?;
        engine
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
