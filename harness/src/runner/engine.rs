//! The thread that a run takes place on, and the signals that end it.

use crate::error::{Error, Result};
use crate::transport::platform::Interruptions;
use crate::verdict::Stopped;

/// Deep JSON is walked recursively. Only the pages that are touched cost memory.
const STACK_SIZE: usize = 256 << 20;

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
            tokio::select! {
                biased;
                () = interruptions.next() => Err(Stopped::Interrupted),
                outcome = work() => Ok(outcome?),
            }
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
