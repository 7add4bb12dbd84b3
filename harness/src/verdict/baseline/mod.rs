//! Known findings, which let an imperfect server adopt the gate.

mod comments;
mod file;
mod matching;
#[cfg(feature = "cli")]
mod write;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use comments::Comments;
use matching::{describe, excuses, key_of};

use super::{CheckResult, Finding, Report, Status};
use crate::protocol::Revision;
use crate::rules::lifetime;
use crate::run_log::{CheckKind, Plan, Violation};
use crate::text;

#[derive(Debug, Default)]
pub(crate) struct Baseline {
    pub(super) path: PathBuf,
    pub(super) entries: Entries,
    /// They have to survive when it is written back.
    comments: Comments,
    /// Whether this run's findings are to be added, and stale entries removed.
    pub(super) is_updated: bool,
}

pub(crate) type Entries = BTreeMap<Key, Known>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub id: String,
    pub revision: Revision,
    pub subject: String,
    /// In a user's case, the step that does not match.
    pub step: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Known {
    /// The worst that is excused.
    pub status: Status,
    /// In a user's case, what the step gets at each place that differs. `*` stands for any text.
    pub found: Option<Vec<String>>,
    /// The case whose traffic showed that a rule is broken.
    pub during: Option<String>,
    /// The user's own words.
    pub note: Option<String>,
}

/// Excuses known findings and fails stale entries. Gives the new entries if the baseline is to be rewritten.
pub(super) fn apply(baseline: &Baseline, plan: &Plan, report: &mut Report) -> Option<Entries> {
    let name = &baseline.path.display().to_string();
    let stale = stale(&baseline.entries, plan, report);
    if !baseline.is_updated {
        excuse(&baseline.entries, report);
        fail_stale(name, &stale, report);
        return None;
    }
    if report.server.revisions.is_empty() {
        let remark = format!("{name} is unchanged, as the server could not be opened");
        report.remarks.push(remark);
        return None;
    }
    let mut entries = baseline.entries.clone();
    entries.retain(|key, _| stale.binary_search(key).is_err());
    let kept = entries.len();
    add_findings(&mut entries, report);
    excuse(&entries, report);
    report.remarks.push(format!(
        "{name} now lists {}, counting each revision separately: {} added, {} removed",
        text::count(entries.len(), "finding"),
        entries.len().saturating_sub(kept),
        stale.len()
    ));
    Some(entries)
}

/// The entries whose finding this run would have seen, and did not.
fn stale(entries: &Entries, plan: &Plan, report: &Report) -> Vec<Key> {
    let results: HashMap<(&str, Revision), &CheckResult> = report
        .results
        .iter()
        .filter(|result| result.skip.is_none())
        .filter(|result| report.server.revisions.contains(&result.revision))
        .map(|result| ((result.check.id.as_str(), result.revision), result))
        .collect();
    let found: HashSet<&Key> = findings(report)
        .filter_map(|(result, finding)| key_of(entries, result, finding))
        .collect();
    // A failure ends a case, so its later steps have shown nothing.
    let ran_to_its_end = |result: &CheckResult| result.status() < Status::Fail;
    let was_checked = |key: &Key, known: &Known| {
        let result_of = |id| results.get(&(id, key.revision)).copied();
        let Some(result) = result_of(&key.id).filter(|result| !result.check.racy) else {
            return false;
        };
        match (result.check.kind, &known.during) {
            (CheckKind::Case, _) => ran_to_its_end(result),
            // An expectation looks at all that the server offers, however few cases run.
            (CheckKind::Rule, _) if result.check.is_expectation => true,
            (CheckKind::Rule, _) if plan.is_partial => false,
            (CheckKind::Rule, Some(case)) => result_of(case).is_some_and(ran_to_its_end),
            (CheckKind::Rule, None) => plan.has_whole_core,
        }
    };
    entries
        .iter()
        .filter(|(key, known)| !found.contains(key) && was_checked(key, known))
        .map(|(key, _)| key.clone())
        .collect()
}

fn add_findings(entries: &mut Entries, report: &Report) {
    for (result, finding) in findings(report) {
        if !can_be_excused(&report.server.revisions, result, finding) {
            continue;
        }
        let (violation, is_users) = (&finding.violation, result.check.is_users_case());
        let old_key = key_of(entries, result, finding).cloned();
        let old = old_key.as_ref().and_then(|key| entries.remove(key));
        let key = Key {
            step: violation.step.filter(|_| is_users),
            ..old_key.unwrap_or_else(|| matching::exact_key(result, violation))
        };
        let mut known = old.unwrap_or_else(|| Known {
            status: finding.status,
            found: None,
            during: violation.during.clone(),
            note: None,
        });
        known.status = known.status.max(finding.status);
        // A `found` that still fits is kept, since the user may have put wildcards in it.
        if is_users && (known.found.is_none() || excuses(&known, result, finding).is_err()) {
            known.found = Some(describe(violation));
        }
        entries.insert(key, known);
    }
}

fn excuse(entries: &Entries, report: &mut Report) {
    for result in &mut report.results {
        for index in 0..result.findings.len() {
            let finding = &result.findings[index];
            let Some(key) = key_of(entries, result, finding)
                .filter(|_| can_be_excused(&report.server.revisions, result, finding))
            else {
                continue;
            };
            match excuses(&entries[key], result, finding) {
                Ok(()) => result.findings[index].status = Status::Known,
                Err(why_not) => result.findings[index].violation.hint = Some(why_not),
            }
        }
    }
}

fn fail_stale(name: &str, stale: &[Key], report: &mut Report) {
    for result in &mut report.results {
        let is_own = |key: &&Key| key.id == result.check.id && key.revision == result.revision;
        let findings = stale.iter().filter(is_own).map(|Key { subject, .. }| {
            let message = format!(
                "stale baseline entry: {name} lists `{subject}`, which is no longer at fault"
            );
            let hint = "remove the entry, or run with `--update-baseline`";
            Finding::about_the_run(Violation::new(subject, message).hint(hint))
        });
        result.findings.splice(..0, findings.collect::<Vec<_>>());
    }
}

fn findings(report: &Report) -> impl Iterator<Item = (&CheckResult, &Finding)> {
    report
        .results
        .iter()
        .flat_map(|result| result.findings.iter().map(move |one| (result, one)))
}

/// To excuse a server that does not open would be to pass a run that tested nothing.
fn can_be_excused(opened: &[Revision], result: &CheckResult, finding: &Finding) -> bool {
    opened.contains(&result.revision)
        && result.check.id != lifetime::OPENS.id
        && !finding.is_about_the_run
}
