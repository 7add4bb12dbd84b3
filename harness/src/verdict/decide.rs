//! All the policy between a run's log and its exit status, in order. It has no clock and does no I/O.
//!
//! A crash, for example, is in the log as a violation at the level `must`, put there by `steps/no_reply.rs`.
//! [`status_of`] makes it a failure unless the harness provoked it, a baseline may excuse it, and
//! [`exit_status`] makes the run red for any failure that remains.

use std::cmp::Reverse;

use super::baseline::{self, Baseline, Entries};
use super::replicas;
use super::tally::Tally;
use super::{
    CheckResult, Exit, Finding, Report, Status, causes, openings, origin, probing, two_copies,
};
use crate::error::Error;
use crate::protocol::Revision;
use crate::rules::lifetime;
use crate::run_log::{CheckKind, Entry, Observations, Plan, RunLog, Skip, Violation};

/// What the user can change without running the server again.
#[derive(Debug)]
pub(crate) struct Policy {
    /// The lowest status that makes the run red.
    pub fail_on: Status,
    pub baseline: Option<Baseline>,
    /// Whether every selected check may be skipped, as when a test runner selects a single built-in case.
    pub allows_empty_run: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            fail_on: Status::Fail,
            baseline: None,
            allows_empty_run: false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Decision {
    pub report: Report,
    pub exit: Exit,
    /// Why the exit status is [`Exit::SetupError`].
    pub error: Option<Error>,
    /// What the baseline is to hold from now on, if it was to be updated.
    pub updated_baseline: Option<Entries>,
}

pub(crate) fn decide(log: &RunLog, policy: &Policy) -> Decision {
    let plan = log.plan();
    let (mut entries, superseded) = split_attempts(log);
    replicas::set_aside(&mut entries);
    let mut results = Tally::gather(&entries);
    openings::judge(plan, &entries, &mut results);
    two_copies::judge(log, &entries, superseded, &mut results);
    probing::judge(&entries, &mut results);

    let mut report = results.into_report(plan, policy.fail_on);
    fail_checks_that_had_to_run(plan, &mut report);
    origin::mark(plan, &entries, &mut report);
    let updated_baseline = policy
        .baseline
        .as_ref()
        .and_then(|known| baseline::apply(known, plan, &mut report));
    // After the baseline, whose entries name each check and each tool by itself.
    report.results.iter_mut().for_each(causes::fold_repeats);
    causes::merge(&mut report.results);
    for result in &mut report.results {
        result
            .findings
            .sort_by_key(|one| (Reverse(one.status), one.origin.is_some()));
    }
    report.results.sort_by_key(|one| Reverse(one.status()));
    probing::tabulate(&entries, &mut report);

    let (exit, error) = match probing::not_saved(&entries) {
        Some(error) => (Exit::SetupError, Some(error)),
        None if report.was_interrupted => (Exit::Interrupted, None),
        None => exit_status(plan, &report, policy),
    };
    Decision {
        report,
        exit,
        error,
        updated_baseline,
    }
}

/// The status of a violation by a case or, with its connection's observations, by a rule. `None` if it does not count.
pub(super) fn status_of(
    violation: &Violation,
    rule: Option<(&str, &Observations)>,
) -> Option<Status> {
    let Some((rule, observations)) = rule else {
        return Some(violation.effective_level().into());
    };
    // What becomes of requests that are pending at shutdown is unspecified, but how the process ends is not.
    let is_about_the_process = lifetime::RULES.iter().any(|own| own.id == rule);
    if violation.after_stop_with_requests_pending && !is_about_the_process {
        return None;
    }
    // A case that sends edge-case input and gets no reply reports that itself. Rules that the server broke
    // while it choked on that input show the same fault again.
    let is_side_effect =
        violation.during.is_some() && violation.during == observations.unanswered_case;
    Some(if is_side_effect {
        Status::Advice
    } else {
        violation.effective_level().into()
    })
}

/// The entries that count, and those of a parallel attempt that was done again.
/// Copies that are known to disturb each other say nothing about the server as a host runs it.
fn split_attempts(log: &RunLog) -> (Vec<&Entry>, &[Entry]) {
    let entries = log.entries();
    let parallel = entries
        .iter()
        .position(|entry| matches!(entry, Entry::ParallelAttempt));
    let serial = entries
        .iter()
        .position(|entry| matches!(entry, Entry::SerialAttempt));
    match (parallel, serial) {
        (Some(start), Some(end)) if start < end => (
            entries[..start].iter().chain(&entries[end..]).collect(),
            &entries[start..end],
        ),
        _ => (entries.iter().collect(), &[]),
    }
}

/// Green means checked: what the user asked for has either run, or fails and says what kept it from running.
fn fail_checks_that_had_to_run(plan: &Plan, report: &mut Report) {
    let opened = &report.server.revisions;
    for group in report.results.chunk_by_mut(|a, b| a.check.id == b.check.id) {
        let is_elsewhere = |one: &CheckResult| matches!(one.skip, Some(Skip::OtherRevision(_)));
        let has_run = |one: &CheckResult| matches!(one.skip, None | Some(Skip::AllowedByCase(_)));
        let fits_no_revision = group.iter().all(is_elsewhere);
        let check = group[0].check.clone();
        // To name revisions is to deselect the cases that are for others.
        let never_ran = check.is_required
            && !group.iter().any(has_run)
            && !(fits_no_revision && plan.names_revisions);
        for result in group {
            let Some(skip) = &result.skip else { continue };
            let violation = if is_elsewhere(result) && !fits_no_revision {
                continue;
            } else if check.forbids_skip {
                let message = format!("it has to run (`--fail-on-skip`), but was skipped: {skip}");
                Violation::new("skipped", message)
            } else if never_ran || was_stopped_by_a_fault(result, opened) {
                Violation::new("skipped", format!("it did not run: {skip}"))
                    .hint(hint_for(skip, check.kind))
            } else {
                continue;
            };
            result.findings.insert(0, Finding::about_the_run(violation));
        }
    }
}

/// A user's check that a fault has blocked fails in that revision, even if it passed in another.
/// The fault itself may be hidden by `--skip` or a baseline, and the run would then be green.
fn was_stopped_by_a_fault(result: &CheckResult, opened: &[Revision]) -> bool {
    (result.check.is_required || result.check.is_users_case())
        && result.blocker().is_some()
        && opened.contains(&result.revision)
}

fn hint_for(skip: &Skip, kind: CheckKind) -> String {
    match (skip, kind) {
        (Skip::Blocked { rule }, _) => format!(
            "fix {rule}. If that is not shown, take it out of `--skip` or the baseline to see it"
        ),
        (Skip::OtherRevision(_), _) => "a run tests the newest revision of each era, so name an older one with `--revision`. Or add \"optional\": true to the case".to_owned(),
        (_, CheckKind::Case) => {
            "give it what it needs, leave it out with `--skip`, or add \"optional\": true to the case"
                .to_owned()
        }
        (_, CheckKind::Rule) => "give it what it needs, or leave its option out".to_owned(),
    }
}

fn exit_status(plan: &Plan, report: &Report, policy: &Policy) -> (Exit, Option<Error>) {
    if report.has_failed() {
        return (Exit::ChecksFailed, None);
    }
    // A run that skipped all that it was asked for has shown nothing.
    let has_cases = plan
        .checks
        .iter()
        .any(|check| check.kind == CheckKind::Case);
    let is_selected = |result: &&CheckResult| match result.check.kind {
        CheckKind::Case => !plan.is_smoke,
        CheckKind::Rule => !has_cases && result.check.is_named,
    };
    let selected: Vec<_> = report.results.iter().filter(is_selected).collect();
    if !policy.allows_empty_run
        && selected.iter().all(|one| one.status() == Status::Skip)
        && let Some(first) = selected.first()
        && let Some(skip) = &first.skip
    {
        let id = &first.check.id;
        let cause = format!("every selected check was skipped, such as {id} ({skip})");
        let error = Error::new(cause, "`--verbose` gives each reason");
        return (Exit::SetupError, Some(error));
    }
    (Exit::Clean, None)
}
