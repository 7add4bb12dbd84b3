//! `run` and `smoke`.

use std::ffi::OsString;

use super::args::{RunArgs, SmokeArgs};
use super::output::{self, ProgressLine};
use super::rerun::RerunCommand;
use super::target::Prepared;
use super::values::{FailOn, Format};
use crate::error::Error;
use crate::gate::Expectations;
use crate::plan::Selection;
use crate::report::{self, terminal::Terminal};
use crate::runner::{Exit, Stopped};
use crate::settings::{Mode, RevisionChoice, Settings};
use crate::verdict::{CheckKind, CheckResult, Finding, Report, Status};

pub(super) fn run(args: &RunArgs, words: &[OsString]) -> Result<Exit, Stopped> {
    let mut prepared = prepare(&args.common)?;
    let settings = &mut prepared.settings;
    args.selection.apply(settings);
    settings.fail_on_skip.clone_from(&args.fail_on_skip);
    settings.gates.probes = args.probe.probes()?;
    settings.jobs = args.jobs.unwrap_or(settings.jobs);
    settings.mode = match (args.quick, args.isolate) {
        (true, _) => Mode::Quick,
        (_, true) => Mode::Isolated,
        _ => Mode::Packed,
    };
    run_and_report(settings, &args.common, words)
}

pub(super) fn smoke(args: &SmokeArgs, words: &[OsString]) -> Result<Exit, Stopped> {
    let mut prepared = prepare(args)?;
    prepared.settings.mode = Mode::Smoke;
    prepared.settings.suites.truncate(1);
    run_and_report(&prepared.settings, args, words)
}

fn prepare(args: &SmokeArgs) -> Result<Prepared, Error> {
    let mut prepared = Prepared::new(&args.target, &args.limits, &args.revision)?;
    prepared.settings.gates.expectations = Expectations {
        name: args.expect.expect_name.clone(),
        version: args.expect.expect_version.clone(),
        tools: args.expect.expect_tool.clone(),
        min_tools: args.expect.min_tools,
    };
    args.ci.apply(&mut prepared.settings)?;
    args.gates.apply(&mut prepared.settings.gates)?;
    Ok(prepared)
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
    let report = {
        let progress = ProgressLine::new();
        crate::runner::run(settings, &selection, &|now| progress.show(now))?
    };
    let command = RerunCommand::new(words, settings.mode);
    let rerun = |result: &CheckResult, finding: &Finding| command.of(result, finding);
    let printed = output::print(&match args.report.format {
        Format::Json => report::json::render(&report, &rerun),
        Format::Pretty => Terminal {
            colour: output::wants_colour(),
            verbose: args.report.verbose,
            rerun: &rerun,
        }
        .report(&report),
    });

    let threshold = match args.report.fail_on {
        FailOn::Fail => Status::Fail,
        FailOn::Warn => Status::Warn,
        FailOn::Advice => Status::Advice,
    };
    (args.ci)
        .publish(&report, threshold, args.report.format, &rerun)
        .and(printed)?;
    if report.reaches(threshold) {
        return Ok(Exit::ChecksFailed);
    }
    require_something_judged(&report, settings, &selection)?;
    Ok(Exit::Clean)
}

/// A run that skipped all that it was asked for has shown nothing.
fn require_something_judged(
    report: &Report,
    settings: &Settings,
    selection: &Selection,
) -> Result<(), Error> {
    let is_asked_for = |result: &&CheckResult| match result.check.kind {
        CheckKind::Case => settings.mode != Mode::Smoke,
        CheckKind::Rule => selection.is_traffic_only && selection.filter.matches(&result.check.id),
    };
    let skips: Option<Vec<_>> = report
        .results
        .iter()
        .filter(is_asked_for)
        .map(|result| Some((&result.check.id, result.skip()?)))
        .collect();
    match skips.as_deref() {
        Some([(id, skip), ..]) => Err(Error::new(
            format!("every selected check was skipped, such as {id} ({skip})"),
            "`--verbose` gives each reason",
        )),
        _ => Ok(()),
    }
}
