//! The page's findings, each with its evidence.

use std::collections::{BTreeSet, HashMap, HashSet};

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{badge, copyable, heading, prose};
use crate::pattern::Difference;
use crate::report::items::{self, Item};
use crate::report::{self, Rerun, sdk};
use crate::run_log::Subject;
use crate::text;
use crate::verdict::{Report, Status};

/// The first check is unfolded unless it comes with the SDK, and so are this many if they fail.
const UNFOLDED: usize = 3;
/// For one check. The rest are only counted.
const MAX_FINDINGS: usize = 100;
const MAX_DIFFERENCES: usize = 100;

/// What a browser would change in a fragment is encoded, and so is the `~` between the parts of an anchor.
const NOT_IN_ANCHOR: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'/');

/// Names the findings of a check. It is the same in every run, so a link to it lasts.
pub(super) fn anchor(check: &str) -> String {
    format!("finding-{}", utf8_percent_encode(check, NOT_IN_ANCHOR))
}

/// Names one of them. Where a page does not have it, the script goes to the check.
pub(super) fn anchor_of(check: &str, subject: &Subject) -> String {
    let subject = subject.to_string();
    let subject = utf8_percent_encode(text::head(&subject, 200), NOT_IN_ANCHOR);
    format!("{}~{subject}", anchor(check))
}

pub(super) fn section(report: &Report, rerun: Rerun<'_>) -> Markup {
    let checks = by_check(report);
    html! {
        section #findings {
            (heading("Findings", checks.len()))
            @for (index, items) in checks.iter().enumerate() {
                @let first = items[0].finding;
                @let is_open = (index == 0 && first.origin.is_none()) || (index < UNFOLDED && first.status == Status::Fail);
                (check(items, is_open, rerun))
            }
        }
    }
}

/// The worst first, but the SDK's lesser findings after all that the author can act on.
fn by_check(report: &Report) -> Vec<Vec<Item<'_>>> {
    let (mut checks, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for item in items::items(report.results.iter(), Status::Known) {
        let at = *places.entry(&item.result.check.id).or_insert_with(|| {
            checks.push(Vec::new());
            checks.len() - 1
        });
        checks[at].push(item);
    }
    let own: HashSet<&String> = sdk::unfolded(report)
        .filter(|result| result.status() >= Status::Advice)
        .map(|result| &result.check.id)
        .collect();
    checks.sort_by_key(|items| !own.contains(&items[0].result.check.id));
    checks
}

fn check(items: &[Item<'_>], is_open: bool, rerun: Rerun<'_>) -> Markup {
    let (id, first) = (&items[0].result.check.id, items[0].finding);
    let status = first.status.name();
    let mut anchors = BTreeSet::new();
    html! {
        details id=(anchor(id)) class=(status) data-status=(status) open[is_open] {
            summary {
                (badge(first.status, status)) " " b { (id) } " "
                span.dim { (items::revisions(items)) } " "
                @if let Some(sdk) = items::sdk(items) { span.origin { "comes with " (sdk) } " " }
                a.link.unsearched href={ "#" (anchor(id)) } aria-label={ "Link to " (id) } { "link" }
                span.first {
                    (prose(&first.violation.message))
                    @if items.len() > 1 { " " span.dim { "and " (items.len() - 1) " more" } }
                }
            }
            @for item in items.iter().take(MAX_FINDINGS) {
                @let own = anchor_of(id, &item.finding.violation.subject);
                @let is_first = anchors.insert(own.clone());
                dl id=[is_first.then_some(&own)] {
                    @if items.len() > 1 { (found(item, &own)) }
                    (evidence(item, rerun))
                }
            }
            @if items.len() > MAX_FINDINGS {
                p.dim { (items.len() - MAX_FINDINGS) " more are not shown." }
            }
        }
    }
}

/// Tells one finding from the others of its check.
fn found(item: &Item<'_>, anchor: &str) -> Markup {
    let status = item.finding.status;
    html! {
        dt { "Found" }
        dd {
            (badge(status, status.name())) " " (prose(&item.finding.violation.message)) " "
            span.dim { (item.revisions.join(", ")) } " "
            a.link.unsearched href={ "#" (anchor) } { "link" }
        }
    }
}

fn evidence(item: &Item<'_>, rerun: Rerun<'_>) -> Markup {
    let (result, violation) = (item.result, &item.finding.violation);
    html! {
        dt { "Rule" }
        dd {
            (prose(&result.check.title))
            @for requirement in result.requirements(Some(item.finding)) {
                " " a href=(requirement.link(result.revision)) rel="noreferrer" { (requirement.id) }
            }
        }
        @if let Some(location) = &violation.location { dt { "Step" } dd { (location) } }
        @if let Some(case) = &violation.during { dt { "During" } dd { (case) } }
        @if !violation.frames.is_empty() {
            dt { "Frames" }
            dd {
                ol.frames {
                    @for frame in &violation.frames {
                        @let writer = frame.direction.writer();
                        li class=(writer) { span.dim.unsearched { (writer) } pre { (&*frame.text) } }
                    }
                }
            }
        }
        @if !violation.differences.is_empty() { dt { "Diff" } dd { (diff(&violation.differences)) } }
        @if !violation.stderr.is_empty() {
            dt { "Stderr" }
            dd { pre.lines { @for line in &violation.stderr { span { (line) } } } }
        }
        @if let Some(hint) = &violation.hint { dt { "Hint" } dd { (prose(hint)) } }
        @if let Some(origin) = &item.finding.origin { dt { "Origin" } dd { (prose(&report::origin(origin))) } }
        @if result.check.racy { dt { "Note" } dd { (report::RACY) } }
        dt { "Rerun" }
        dd { (copyable(&rerun(result, item.finding))) }
    }
}

fn diff(places: &[Difference]) -> Markup {
    html! {
        pre.lines {
            @for place in places.iter().take(MAX_DIFFERENCES) {
                @let (heading, lines) = report::difference(place);
                b { (heading) }
                @for line in &lines {
                    @if line.starts_with('-') { del { (line) } }
                    @else if line.starts_with('+') { ins { (line) } }
                    @else { span { (line) } }
                }
            }
            @if places.len() > MAX_DIFFERENCES {
                span { "and " (places.len() - MAX_DIFFERENCES) " more places" }
            }
        }
    }
}
