//! Reporting once a cause that breaks several checks, such as writing null for every absent member.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{CheckResult, Finding, Status};
use crate::run_log::{Skip, Subject};
use crate::text;

/// Up to this many checks or tools that fail in the same way are reported one by one.
const MOST_APART: usize = 3;

/// A rule that is broken with no call at all is broken again in the calls of many tools. That is one fault.
/// If the baseline knows it, the tools' findings stand, since nothing shows that they are the known one.
pub(super) fn fold_repeats(result: &mut CheckResult) {
    let findings = &mut result.findings;
    let is_general = |one: &&Finding| one.violation.subject.tool.is_none();
    let general: Vec<(Subject, Status)> = findings
        .iter()
        .filter(is_general)
        .map(|one| (one.violation.subject.clone(), one.status))
        .collect();
    if general.len() == findings.len() {
        return;
    }
    for (subject, status) in general {
        let is_repeat = |one: &Finding| {
            let own = &one.violation.subject;
            own.tool.is_some()
                && (&own.place, own.phase) == (&subject.place, subject.phase)
                && (Status::Advice..=status).contains(&one.status)
        };
        if findings.iter().filter(|one| is_repeat(one)).count() <= MOST_APART {
            continue;
        }
        let repeats = findings.extract_if(.., |one| is_repeat(one));
        let tools: Vec<String> = repeats
            .filter_map(|one| one.violation.subject.tool)
            .collect();
        if let Some(cause) = findings
            .iter_mut()
            .find(|one| one.violation.subject == subject)
        {
            cause.violation.message += &format!(" (also in calls of {})", text::some_of(&tools, 5));
        }
    }
}

/// Moves the failures that share a cause to one check in each revision. The others are then blocked by it.
pub(super) fn merge(results: &mut [CheckResult]) {
    let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, result) in results.iter().enumerate() {
        if let Some(cause) = sole_cause(result) {
            groups.entry(cause.to_owned()).or_default().push(index);
        }
    }
    for mut group in groups.into_values() {
        let ids: Vec<_> = group
            .iter()
            .map(|index| results[*index].check.id.clone())
            .collect();
        if ids.iter().collect::<BTreeSet<_>>().len() <= MOST_APART {
            continue;
        }
        // A check that fails in every revision comes first, so that the same one leads in each.
        let spread = |id: &String| ids.iter().filter(|other| *other == id).count();
        group.sort_by_key(|index| Reverse(spread(&results[*index].check.id)));
        let mut leaders = BTreeMap::new();
        for index in group {
            let leader = *leaders.entry(results[index].revision).or_insert(index);
            if let Ok([leader, follower]) = results.get_disjoint_mut([leader, index]) {
                absorb(leader, follower);
            }
        }
    }
}

/// The cause of a built-in check's failures, if they all have the same one.
fn sole_cause(result: &CheckResult) -> Option<&str> {
    let failures = result
        .findings
        .iter()
        .filter(|one| one.status == Status::Fail);
    let mut causes = failures.map(|one| one.violation.cause.as_deref());
    let cause = causes.next()??;
    let is_sole = causes.all(|other| other == Some(cause));
    let check = &result.check;
    let must_run = check.is_users_case() || check.is_required || check.forbids_skip;
    (is_sole && !must_run).then_some(cause)
}

fn absorb(leader: &mut CheckResult, follower: &mut CheckResult) {
    let failures = follower
        .findings
        .extract_if(.., |one| one.status == Status::Fail);
    for mut finding in failures.collect::<Vec<_>>() {
        finding.violation.requirements = follower.requirements(Some(&finding));
        finding.violation.message += &format!(" ({})", follower.check.id);
        leader.findings.push(finding);
    }
    follower.skip = Some(Skip::blocked_by(&leader.check.id));
}
