//! `process/runs-twice`, whose finding also shows what each attempt found.

use super::replicas;
use super::tally::Tally;
use crate::protocol::Level;
use crate::rules::lifetime;
use crate::run_log::{Entry, RunLog, Violation};
use crate::text;

/// `superseded` holds the entries of a parallel attempt that was done again.
pub(super) fn judge<'a>(
    log: &'a RunLog,
    entries: &[&Entry],
    superseded: &[Entry],
    results: &mut Tally<'a>,
) {
    let conflict = log.entries().iter().find_map(|entry| match entry {
        Entry::TwoCopies { conflict } => conflict.as_ref(),
        _ => None,
    });
    // A session that only some replicas know makes that experiment fail at random too.
    let conflict = conflict.filter(|_| replicas::split_revisions(entries).is_empty());
    let opened = results.opened();
    let (Some(conflict), Some(revision)) = (conflict, opened.first()) else {
        return judge_without_conflict(log, results);
    };
    let mut violation = conflict.clone();
    violation.message.insert_str(
        0,
        "the server works alone, but not beside another copy, so launches took turns: ",
    );
    results.broke(*revision, &lifetime::RUNS_TWICE, violation);
    if !superseded.is_empty() {
        let found = failures_in(superseded);
        results.remarks.extend([
            format!("attempt 1, with several copies at once, found {found}"),
            "attempt 2, with one copy at a time, gave the results above".to_owned(),
        ]);
    }
}

/// Experiments count only here: copies that disturb each other say nothing about the server as a host runs it.
fn judge_without_conflict<'a>(log: &'a RunLog, results: &mut Tally<'a>) {
    let opened = results.opened();
    for entry in log.entries() {
        if let Entry::Experiment {
            revision,
            observations,
        } = entry
            && opened.contains(revision)
        {
            results.observe(*revision, observations, |_| true);
        }
    }
    if results.totals.ran_concurrently {
        for revision in opened {
            results.held(revision, &lifetime::RUNS_TWICE);
        }
    }
}

fn failures_in(entries: &[Entry]) -> String {
    let mut found = Vec::new();
    for entry in entries {
        let mut violations: Vec<(&str, &Violation)> = entry.violations();
        if let Some(failed) = entry.failed_opening()
            && !failed.cause.is_negotiation()
        {
            violations.push((lifetime::OPENS.id, &failed.violation));
        }
        for (id, violation) in violations {
            let line = format!("{id}: {}", violation.message);
            let is_failure = violation.level == Level::Must && violation.repeats.is_none();
            if is_failure && !found.contains(&line) {
                found.push(line);
            }
        }
    }
    if found.is_empty() {
        return "a launch that failed at start-up".to_owned();
    }
    text::some_of(&found, 5)
}
