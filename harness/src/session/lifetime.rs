//! Whether a server is still there, and what the harness has done so far to stop it.

use super::observer::Observer;
use crate::rules::ProcessEvent;
use crate::transport::{Exit, Process};

/// Plain facts, which `state` and `shutdown` note as they happen.
#[derive(Clone, Copy, Default)]
pub(super) struct Lifetime {
    pub is_stopping: bool,
    /// It is being stopped because it has failed already.
    pub is_abandoned: bool,
    pub is_signalled: bool,
    /// It has sent a request, other than a ping, that came too late to be answered.
    pub asked_after_eof: bool,
    /// It went away by itself while it owed an answer.
    pub has_died: bool,
    pub output_closed: bool,
    pub exit: Option<Exit>,
}

/// The processes that shared a server's stdin when it first replied: the server itself, behind any wrappers.
pub(super) struct StdinReaders(Option<Vec<(i32, String)>>);

impl StdinReaders {
    pub(super) fn of(process: &dyn Process) -> Self {
        Self(process.input_sharers())
    }

    /// The names of those that have joined them, where that can be seen.
    fn newcomers(&self, process: &dyn Process) -> Option<Vec<String>> {
        let (first, mut now) = (self.0.as_ref()?, process.input_sharers()?);
        now.retain(|(pid, _)| first.iter().all(|(known, _)| known != pid));
        Some(now.into_iter().map(|(_, name)| name).collect())
    }
}

/// Shows the rules a process that is about to be stopped, which is also what follows a request that hangs.
pub(super) fn observe_process(
    process: &dyn Process,
    readers: Option<&StdinReaders>,
    observer: &Observer,
) {
    if !process.has_term() {
        observer.observe(ProcessEvent::RunsOnWindows, &[]);
    }
    if !process.shows_descendants() {
        observer.observe(ProcessEvent::HidesDescendants, &[]);
    }
    if let Some(names) = readers.and_then(|readers| readers.newcomers(process)) {
        observer.observe(ProcessEvent::StdinSharers(&names), &[]);
    }
}
