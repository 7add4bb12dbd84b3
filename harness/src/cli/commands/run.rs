//! `run`, `probe` and `smoke`.

use std::ffi::OsString;

use super::report::Reporter;
use super::terminal::ProgressLine;
use crate::cli::args::{RunArgs, SmokeArgs};
use crate::cli::probe::ProbeCommandArgs;
use crate::error::Error;
use crate::plan::Selection;
use crate::run_log::file::SavedRun;
use crate::settings::{Mode, RevisionChoice, Settings};
use crate::verdict::{Exit, Stopped};
use crate::{files, runner, secrets};

pub(super) fn run(args: &RunArgs, words: &[OsString]) -> Result<Exit, Stopped> {
    claim_outputs(&args.common)?;
    run_and_report(&args.prepare()?.settings, &args.common, words)
}

pub(super) fn probe(args: &ProbeCommandArgs, words: &[OsString]) -> Result<Exit, Stopped> {
    claim_outputs(&args.common)?;
    let mut prepared = args.common.prepare()?;
    args.apply(&mut prepared.settings)?;
    run_and_report(&prepared.settings, &args.common, words)
}

pub(super) fn smoke(args: &SmokeArgs, words: &[OsString]) -> Result<Exit, Stopped> {
    claim_outputs(args)?;
    let mut prepared = args.prepare()?;
    prepared.settings.mode = Mode::Smoke;
    prepared.settings.suites.truncate(1);
    run_and_report(&prepared.settings, args, words)
}

fn claim_outputs(args: &SmokeArgs) -> Result<(), Error> {
    args.report.claim_outputs(args.save_run.as_deref())?;
    if let Some(path) = &args.save_run {
        files::clear_output(path, "saved run", SavedRun::is_in)?;
    }
    Ok(())
}

fn run_and_report(
    settings: &Settings,
    args: &SmokeArgs,
    words: &[OsString],
) -> Result<Exit, Stopped> {
    let names_several = settings.revisions == RevisionChoice::All
        || matches!(&settings.revisions, RevisionChoice::Named(named) if named.len() > 1);
    if settings.mode.is_one_launch() && names_several {
        return Err(Error::new(
            "one launch can test only one revision",
            "name one with `--revision`, or use `run` without `--quick`",
        )
        .into());
    }
    let selection = Selection::new(settings)?;
    let reporter = Reporter::new(&args.report)?;
    let log = {
        let progress = ProgressLine::new();
        runner::run(settings, &selection, &|now| progress.show(now))?
    };
    let mask = |word: &OsString| secrets::mask(&word.to_string_lossy()).into_owned();
    let run = SavedRun::new(words.iter().map(mask).collect(), log);
    // The report is shown even if the file cannot be written, since the run cannot be had again.
    let saved = (args.save_run.as_deref()).map_or(Ok(()), |path| run.write(path));
    let exit = reporter.publish(&run);
    Ok(saved.and(exit)?)
}
