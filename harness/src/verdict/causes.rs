//! Reporting once a cause that breaks several checks, such as writing null for every absent member.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{CheckResult, Status};
use crate::run_log::Skip;

/// Up to this many checks that fail in the same way are reported one by one.
const MOST_APART: usize = 3;

/// A case that combines others cannot tell which of its exchanges went wrong, so they have run by themselves.
/// Its own finding stands only if none of them shows a fault.
pub(super) fn prefer_parts(results: &mut [CheckResult]) {
    for index in 0..results.len() {
        let whole = &results[index];
        if whole.check.combines.is_empty() || whole.findings.is_empty() {
            continue;
        }
        let mut parts = (results.iter()).filter(|one| {
            one.revision == whole.revision && whole.check.combines.contains(&one.check.id)
        });
        let blocker = parts.find_map(|part| match part.findings.is_empty() {
            true => part.blocker().map(Skip::blocked_by),
            false => Some(Skip::blocked_by(&part.check.id)),
        });
        if blocker.is_some() {
            results[index].findings.clear();
            results[index].skip = blocker;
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
        let ids = Vec::from_iter(group.iter().map(|index| results[*index].check.id.clone()));
        if BTreeSet::from_iter(&ids).len() <= MOST_APART {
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
    let failures = (follower.findings).extract_if(.., |one| one.status == Status::Fail);
    for mut finding in Vec::from_iter(failures) {
        finding.violation.requirements = follower.requirements(Some(&finding));
        finding.violation.message += &format!(" ({})", follower.check.id);
        leader.findings.push(finding);
    }
    follower.skip = Some(Skip::blocked_by(&leader.check.id));
}
