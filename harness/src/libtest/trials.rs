//! One run of the engine, reported as libtest trials.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use libtest_mimic::{Completion, Failed, Trial};

use super::arguments::TestArgs;
use crate::error::Error;
use crate::options::Options;
use crate::plan::Selection;
use crate::report::sdk;
use crate::report::terminal::Terminal;
use crate::run_log::{CheckKind, RunLog, Skip};
use crate::settings::Settings;
use crate::text::inert;
use crate::verdict::{self, CheckResult, Finding, Policy, Report, Status, Stopped};

const WIRE_RULES: &str = "wire-rules";
const EXPECTATIONS: &str = "expectations";

fn trial_name(id: &str) -> String {
    id.replace('/', "::")
}

pub(super) fn run(settings: &Settings, options: &Options) -> Result<ExitCode, Stopped> {
    let arguments = TestArgs::parse();
    let mut selection = Selection::new(settings)?;
    let mut names = vec![WIRE_RULES.to_owned()];
    if !settings.gates.requested().is_empty() {
        names.push(EXPECTATIONS.to_owned());
    }
    if let Some(case) = selection.cases.iter().find(|case| names.contains(&case.id)) {
        let (file, id) = (&case.location.file, &case.id);
        let cause = format!("{file}: the trial `{id}` is the harness's own");
        return Err(Error::new(cause, "rename the file").into());
    }
    names.extend(selection.cases.iter().map(|case| trial_name(&case.id)));

    let selected: Vec<&str> = names
        .iter()
        .map(String::as_str)
        .filter(|name| arguments.runs(name))
        .collect();
    let mut outcomes = HashMap::new();
    if !selected.is_empty() {
        selection.is_narrowed = selected.len() < names.len();
        narrow(&mut selection, &selected);
        // Probing calls real tools, so only its own trial does it.
        let settings = &mut settings.clone();
        if !selected.contains(&EXPECTATIONS) {
            settings.gates.probes = Default::default();
        }
        let policy = Policy {
            allows_empty_run: true,
            ..options.policy()?
        };
        let decision = verdict::decide(&run_in_turn(settings, &selection)?, &policy);
        if let Some(error) = decision.error {
            return Err(error.into());
        }
        outcomes = as_trials(&decision.report, &selected);
    }
    let trials = names.iter().map(|name| {
        let outcome = outcomes
            .remove(name)
            .unwrap_or_else(|| Ok(Completion::ignored_with("it saw nothing to judge")));
        Trial::ignorable_test(name, move || outcome)
    });
    Ok(libtest_mimic::run(&arguments.for_printing(&names), trials.collect()).exit_code())
}

fn narrow(selection: &mut Selection, selected: &[&str]) {
    let selected: HashSet<&str> = selected.iter().copied().collect();
    let is_selected = |id: &str| selected.contains(trial_name(id).as_str());
    if selected.contains(WIRE_RULES) && !selection.cases.iter().any(|case| is_selected(&case.id)) {
        selection.keep_for_traffic();
    } else {
        selection.cases.retain(|case| is_selected(&case.id));
        // Without its own trial, a rule may lack the traffic that the other trials bring.
        selection.excuses_idle_rules = !selected.contains(WIRE_RULES);
    }
}

/// nextest runs each trial in a process of its own. Their servers could disturb each other where no
/// run would see it, so the processes take turns through a lock file.
fn run_in_turn(settings: &Settings, selection: &Selection) -> Result<RunLog, Stopped> {
    let lock = std::env::current_exe()
        .and_then(|test| File::create(test.with_extension("lock")))
        .and_then(|file| file.lock().map(|()| file));
    if let (Err(error), Some(_)) = (&lock, std::env::var_os("NEXTEST")) {
        return Err(Error::new(
            format!("cannot take turns with other test processes: {error}"),
            "make the test binary's folder writable",
        )
        .into());
    }
    crate::runner::run(settings, selection, &|_| {})
}

/// The engine has decided every result. This only shares them out among the trials.
fn as_trials(report: &Report, selected: &[&str]) -> HashMap<String, Result<Completion, Failed>> {
    // A broken rule fails exactly one trial: its own, or else the first that was selected.
    let trial_of = |result: &CheckResult| {
        let own = match result.check.kind {
            CheckKind::Case => return trial_name(&result.check.id),
            CheckKind::Rule if result.check.is_expectation => EXPECTATIONS,
            CheckKind::Rule => WIRE_RULES,
        };
        if report.is_red(result) && !selected.contains(&own) {
            return selected[0].to_owned();
        }
        own.to_owned()
    };
    let rerun = |result: &CheckResult, finding: &Finding| {
        let trial = match &finding.violation.during {
            Some(case) => trial_name(case),
            None => trial_of(result),
        };
        shell_words::join(["cargo", "test", "--", "--exact", &trial])
    };
    let terminal = Terminal::plain(&rerun);
    let lesser = sdk::unfolded(report)
        .filter(|result| result.status() > Status::Known && !report.is_red(result));
    let mut notes = terminal.findings(lesser);
    let folded = sdk::folded(report);
    if let Some(summary) = sdk::summary(&folded) {
        let ids: Vec<_> = folded
            .iter()
            .map(|result| result.check.id.as_str())
            .collect();
        notes += &format!("\nnote: {summary}: {}\n", ids.join(", "));
    }
    let _ = std::io::stderr().write_all(notes.as_bytes());

    let mut by_trial: HashMap<String, Vec<&CheckResult>> = HashMap::new();
    for result in &report.results {
        by_trial.entry(trial_of(result)).or_default().push(result);
    }
    let outcome = |results: Vec<&CheckResult>| {
        if let Some(skip) = reason_to_ignore(&results) {
            return Ok(Completion::ignored_with(inert(&skip.to_string())));
        }
        let failures = terminal.findings(results.into_iter().filter(|one| report.is_red(one)));
        if failures.is_empty() {
            return Ok(Completion::Completed);
        }
        Err(failures.trim_start().into())
    };
    by_trial
        .into_iter()
        .map(|(name, results)| (name, outcome(results)))
        .collect()
}

/// If all of a trial's results are skips, the most telling of their reasons.
fn reason_to_ignore<'r>(results: &[&'r CheckResult]) -> Option<&'r Skip> {
    if results.iter().any(|one| one.status() != Status::Skip) {
        return None;
    }
    let skips = results.iter().filter_map(|one| one.skip.as_ref());
    skips.min_by_key(|skip| matches!(skip, Skip::OtherRevision(_)))
}
