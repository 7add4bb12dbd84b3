//! A whole run: finding out what the server speaks, spreading the cases over
//! launches, and gathering the verdicts. Both fronts come through [`run`].

mod baseline;
mod batch;
mod caller;
mod contention;
mod discover;
mod exit;
mod ledger;
mod masking;
mod negotiate;
mod probing;
mod profile;
mod revisions;
mod slots;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::time::Instant;

use baseline::Baseline;
pub(crate) use exit::{Exit, Stopped};
use ledger::Ledger;
use slots::Slots;

use crate::error::{Error, Result};
use crate::plan::Selection;
use crate::protocol::{Revision, ServerInfo};
use crate::rules::Notes;
use crate::settings::Settings;
use crate::steps::Context;
use crate::transport::platform;
use crate::verdict::Report;

/// Deep JSON is walked recursively. Only the pages that are touched cost memory.
const STACK_SIZE: usize = 256 << 20;

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress<'a> {
    pub done: usize,
    /// Grows as revisions turn out to be spoken.
    pub total: usize,
    pub doing: &'a str,
}

pub(crate) type Observer<'a> = &'a (dyn Fn(Progress<'_>) + Sync);

struct Run<'a> {
    context: &'a Context<'a>,
    selection: &'a Selection,
    slots: Slots<'a>,
    ledger: RefCell<Ledger>,
    observer: Observer<'a>,
}

/// Everything that the run starts is gone when this returns, however it ends.
pub(crate) fn run(
    settings: &Settings,
    selection: &Selection,
    observer: Observer<'_>,
) -> Result<Report, Stopped> {
    run_and_inspect(settings, selection, observer, |_| ()).map(|(report, ())| report)
}

/// As [`run`], with `inspect` called on the engine's thread, whose stack suits a server's deep JSON.
pub(crate) fn run_and_inspect<T: Send>(
    settings: &Settings,
    selection: &Selection,
    observer: Observer<'_>,
    inspect: impl FnOnce(&[ServerInfo]) -> T + Send,
) -> Result<(Report, T), Stopped> {
    masking::note_secrets(settings);
    selection.check_environment()?;
    let baseline = Baseline::open(settings, selection)?;
    let (mut report, inspected) = on_engine_thread(|| async {
        let started = Instant::now();
        let context = Context::new(settings)?;
        let run = Run::new(&context, selection, observer);
        run.fetch_image().await?;
        let mut outcome = run.test().await;
        if run.fetch_image().await? {
            let afresh = Context::new(settings)?;
            outcome = Run::new(&afresh, selection, observer).test().await;
        }
        let (mut report, server_infos) = outcome?;
        let remarks = settings.gates.remarks(
            &server_infos,
            settings.limits.schemas,
            settings.mode == crate::settings::Mode::Smoke,
        );
        report.remarks.extend(remarks);
        report.elapsed = started.elapsed();
        Ok((report, inspect(&server_infos)))
    })?;
    if let Some(baseline) = baseline {
        baseline.apply(&mut report)?;
    }
    masking::mask(&mut report);
    Ok((report, inspected))
}

/// Drives `work` until it ends or a signal comes. Dropping it is what cleans up.
pub(crate) fn on_engine_thread<T: Send, F: Future<Output = Result<T>>>(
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
            let interruption = platform::interruption().map_err(no_resources)?;
            tokio::select! {
                biased;
                () = interruption => Err(Stopped::Interrupted),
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

impl<'a> Run<'a> {
    fn new(context: &'a Context<'a>, selection: &'a Selection, observer: Observer<'a>) -> Self {
        Self {
            context,
            selection,
            slots: Slots::new(context.settings.jobs, &context.serial),
            ledger: RefCell::default(),
            observer,
        }
    }

    async fn fetch_image(&self) -> Result<bool> {
        let time_limit = self.context.settings.startup_timeout;
        let announce = |doing: &str| self.announce(doing);
        self.context
            .launcher
            .fetch_image(time_limit, announce)
            .await
    }

    async fn test(&self) -> Result<(Report, Vec<ServerInfo>)> {
        let server_infos = self.test_revisions().await?;
        self.context.check()?;
        let report = self.ledger.take().into_report(self.context, self.selection);
        Ok((report, server_infos))
    }

    /// Blank notes, for the gates.
    fn notes(&self, revision: Revision) -> Notes {
        let budget = self.context.settings.limits.schemas;
        Notes::new(revision, self.context.launcher.transport(), budget)
    }

    fn announce(&self, doing: &str) {
        let (done, total) = self.ledger.borrow().progress();
        (self.observer)(Progress { done, total, doing });
    }
}
