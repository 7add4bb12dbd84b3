//! A report's findings without the repeats that several revisions bring, and the words that its pages share.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use crate::text;
use crate::verdict::{CheckResult, Finding, Report, Status};

/// A finding once, with the revisions that have it.
pub(super) struct Item<'a> {
    /// The first result that has it.
    pub result: &'a CheckResult,
    pub finding: &'a Finding,
    pub revisions: Vec<&'static str>,
}

/// The findings from `lowest` up. The worst come first, then the author's own before the SDK's, then causes
/// before their effects. Those of one check and status are next to each other.
pub(super) fn items<'a>(
    results: impl Iterator<Item = &'a CheckResult>,
    lowest: Status,
) -> Vec<Item<'a>> {
    let mut items: Vec<Item<'_>> = Vec::new();
    let (mut seen, mut rank) = (HashMap::new(), HashMap::new());
    for (index, result) in results.enumerate() {
        rank.entry(&result.check.id).or_insert(index);
        for finding in result.findings.iter().filter(|one| one.status >= lowest) {
            let violation = &finding.violation;
            let place = (&result.check.id, &violation.subject, violation.step);
            let key = (place, finding.status.name(), &violation.message);
            let at = *seen.entry(key).or_insert_with(|| {
                items.push(Item {
                    result,
                    finding,
                    revisions: Vec::new(),
                });
                items.len() - 1
            });
            items[at].revisions.push(result.revision.as_str());
        }
    }
    let own = items.iter().filter(|item| item.finding.origin.is_none());
    let own: HashSet<_> = own.map(|item| &item.result.check.id).collect();
    items.sort_by_key(|item| {
        let id = &item.result.check.id;
        (Reverse(item.finding.status), !own.contains(id), rank[id])
    });
    items
}

pub(super) fn by_check<'a>(items: &'a [Item<'a>]) -> Vec<&'a [Item<'a>]> {
    let is_alike = |a: &Item<'_>, b: &Item<'_>| {
        a.result.check.id == b.result.check.id && a.finding.status == b.finding.status
    };
    items.chunk_by(is_alike).collect()
}

pub(super) fn revisions(group: &[Item<'_>]) -> String {
    let revisions: BTreeSet<_> = group.iter().flat_map(|it| it.revisions.clone()).collect();
    revisions.into_iter().collect::<Vec<_>>().join(", ")
}

/// The SDK, if every finding of the group comes with it.
pub(super) fn sdk<'a>(group: &[Item<'a>]) -> Option<&'a str> {
    let origin = group[0].finding.origin.as_ref()?;
    group
        .iter()
        .all(|item| item.finding.origin.is_some())
        .then_some(&origin.sdk)
}

/// See [`super::first_few`].
pub(super) fn lines(group: &[Item<'_>], describe: impl Fn(&Finding) -> Vec<String>) -> Vec<String> {
    let findings = group.iter().map(|item| item.finding);
    super::first_few(group[0].result, findings, describe)
}

/// The server's name and version, or else what was launched.
pub(super) fn server_name(report: &Report) -> String {
    let launched = || text::clip(&report.server.launched, 160).into_owned();
    super::given_name(report).unwrap_or_else(launched)
}

/// The verdict in a word or two, and the status whose colour it has.
/// It does not say "passed", since a run that skipped everything has no failure either.
pub(super) fn headline(report: &Report) -> (&'static str, Status) {
    if report.has_failed() {
        ("Failed", Status::Fail)
    } else if report.stopped_early.is_some() {
        ("Stopped early", Status::Warn)
    } else {
        ("No failures", Status::Pass)
    }
}
