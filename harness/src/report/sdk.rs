//! The warnings and advice that come with an SDK. The author did not cause them, so they share one line.

use std::collections::{BTreeSet, HashSet};

use crate::verdict::{CheckResult, Report, Status};

/// Whether every finding in one of [`Report::groups`] comes with an SDK.
pub(super) fn has_all(group: &[CheckResult]) -> bool {
    group.iter().all(|result| result.origin().is_some())
}

/// Whether such a group is only counted in that line. What makes the run red never is.
fn is_folded(report: &Report, group: &[CheckResult]) -> bool {
    group[0].status() >= Status::Advice && !report.is_red(&group[0]) && has_all(group)
}

/// The results that the line does not stand for.
pub(crate) fn unfolded(report: &Report) -> impl Iterator<Item = &CheckResult> {
    report
        .groups()
        .filter(|group| !is_folded(report, group))
        .flatten()
}

/// The results that it stands for, one for each check.
pub(crate) fn folded(report: &Report) -> Vec<&CheckResult> {
    let mut seen = HashSet::new();
    report
        .groups()
        .filter(|group| is_folded(report, group))
        .map(|group| &group[0])
        .filter(|result| seen.insert(&result.check.id))
        .collect()
}

/// Such as "2 warn and 3 advice come with fastmcp, not from your code".
pub(crate) fn summary(folded: &[&CheckResult]) -> Option<String> {
    let verb = match folded.len() {
        0 => return None,
        1 => "comes",
        _ => "come",
    };
    let counts: Vec<String> = folded
        .chunk_by(|one, next| one.status() == next.status())
        .map(|alike| format!("{} {}", alike.len(), alike[0].status().name()))
        .collect();
    let sdks: BTreeSet<&str> = folded
        .iter()
        .filter_map(|result| Some(result.origin()?.sdk.as_str()))
        .collect();
    Some(format!(
        "{} {verb} with {}, not from your code",
        counts.join(" and "),
        sdks.into_iter().collect::<Vec<_>>().join(" and ")
    ))
}
