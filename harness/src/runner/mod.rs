//! Carrying out a run: finding out what the server speaks, and spreading the cases over launches.
//! It only records what happens. `verdict::decide` says what that means.
//!
//! [`test`] has the whole run in order, and `schedule` the part of it that launches the server for cases.

#[cfg_attr(not(feature = "cli"), path = "no_authorize.rs")]
mod authorize;
mod batch;
mod contain;
mod discover;
mod doubts;
#[cfg(feature = "cli")]
mod driven;
mod engine;
mod extensions;
mod gates;
mod launched;
mod log;
mod negotiate;
mod opener;
mod peer;
#[cfg_attr(not(feature = "probe"), path = "no_probing.rs")]
mod probing;
mod progress;
#[cfg(feature = "http")]
mod replicas;
mod reset;
mod schedule;
#[cfg(feature = "cli")]
mod server_json;
mod slots;
#[cfg(test)]
mod tests;
mod two_copies;
mod which_sdk;

use std::time::Instant;

#[cfg(feature = "cli")]
pub(crate) use driven::{Driven, Lost, drive};
use engine::on_engine_thread;
use log::Log;
use negotiate::RevisionAttempt;
use progress::Meter;
pub(crate) use progress::{Observer, Progress};
use schedule::Schedule;
use slots::Slots;

use crate::error::Result;
use crate::plan::Selection;
use crate::protocol::ServerInfo;
use crate::run_log::{Entry, RunLog, Totals};
use crate::settings::Settings;
use crate::steps::Context;
use crate::verdict::Stopped;

/// What all parts of a run work with.
#[derive(Clone, Copy)]
struct Run<'a> {
    context: &'a Context<'a>,
    log: &'a Log,
    slots: &'a Slots<'a>,
    meter: &'a Meter<'a>,
}

/// The log has its secrets masked. Everything that the run starts is gone when this returns, however it ends.
pub(crate) fn run(
    settings: &Settings,
    selection: &Selection,
    observer: Observer<'_>,
) -> Result<RunLog, Stopped> {
    run_and_inspect(settings, selection, observer, |_| ()).map(|(log, ())| log)
}

/// As [`run`], with `inspect` called on the engine's thread, whose stack suits a server's deep JSON.
pub(crate) fn run_and_inspect<T: Send>(
    settings: &Settings,
    selection: &Selection,
    observer: Observer<'_>,
    inspect: impl FnOnce(&[ServerInfo]) -> T + Send,
) -> Result<(RunLog, T), Stopped> {
    settings.note_secrets();
    selection.check_environment()?;
    on_engine_thread(|| async {
        let (log, server_infos) = run_logged(settings, selection, observer).await?;
        Ok((log, inspect(&server_infos)))
    })
}

async fn run_logged(
    settings: &Settings,
    selection: &Selection,
    observer: Observer<'_>,
) -> Result<(RunLog, Vec<ServerInfo>)> {
    let started = Instant::now();
    let context = Context::new(settings)?;
    let launcher = &context.launcher;
    loop {
        let transport = launcher.transport();
        let plan = selection.plan(settings, launcher.describe(), transport);
        let log = Log::new(&context);
        let slots = Slots::new(settings.jobs, &context.serial);
        let meter = Meter::new(observer, selection.cases.len());
        let run = Run {
            context: &context,
            log: &log,
            slots: &slots,
            meter: &meter,
        };
        let server_infos = test(run, selection).await?;
        // The URL has refused every POST and offers HTTP+SSE. That was negotiation, so the run starts again there.
        if launcher.transport() != transport {
            continue;
        }
        // First, so that no other error costs what has been recorded.
        log.remarks(launcher.finish_upstreams()?);
        context.check()?;
        log.remarks(launcher.remarks());
        let startup = context.startup.get();
        if settings.asks_which_sdk {
            // Every check is done, so a signal ends only the asking, and the report is not lost.
            let _deferral = engine::defer_interruption();
            tokio::select! {
                () = which_sdk::ask(run, selection) => {}
                () = engine::interruption() => {}
            }
        }
        log.append(Entry::Finished(Totals {
            launches: launcher.launches(),
            elapsed: started.elapsed(),
            startup,
            ran_concurrently: slots.has_been_shared(),
        }));
        return Ok((RunLog::new(plan, log.take()).masked(), server_infos));
    }
}

/// Gives what the server offers in each revision that it speaks.
async fn test(run: Run<'_>, selection: &Selection) -> Result<Vec<ServerInfo>> {
    let Run { context, log, .. } = run;
    let settings = context.settings;
    let attempts = RevisionAttempt::all(settings);
    let revisions: Vec<_> = attempts.iter().map(|attempt| attempt.revision).collect();
    contain::enter_sandbox(context, &selection.cases).await?;
    if !authorize::log_in(context, log, &revisions).await? {
        return Ok(Vec::new());
    }
    let schedule = Schedule::new(run, &selection.cases);
    let server_infos = schedule.carry_out(attempts).await?;
    if server_infos.is_empty() {
        let launcher = &context.launcher;
        launcher.check_reachable(settings.startup_timeout).await?;
    }
    #[cfg(feature = "http")]
    let server_infos = replicas::check_failures(run, server_infos).await;

    #[cfg(feature = "cli")]
    server_json::judge(run, &server_infos, revisions[0]).await?;
    let authorization = context.authorization.borrow();
    for server_info in &server_infos {
        log.judged(server_info.revision, |notes| authorization.note(notes));
    }
    gates::judge(context, log, &server_infos);
    if settings.runs_core_suite() {
        log.remarks(extensions::not_judged(&server_infos));
    }
    Ok(server_infos)
}
