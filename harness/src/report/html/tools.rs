//! The page's tables of what was probed.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};

use super::findings::{anchor, anchor_of};
use super::{copyable, heading};
use crate::report::tools::{self, Row};
use crate::verdict::{Report, ToolResult};

/// One tool, prompt or resource, with a row for each revision in which it was probed.
type Rows<'a> = Vec<(&'a ToolResult, Row)>;

/// Tools have a table of their own, so that its count is the one in the header.
pub(super) fn sections(report: &Report) -> Markup {
    let (mut entries, mut places) = (Vec::<Rows<'_>>::new(), HashMap::new());
    for (result, row) in report.tools.iter().zip(tools::rows(report)) {
        let at = *places.entry(&result.tool.name).or_insert_with(|| {
            entries.push(Vec::new());
            entries.len() - 1
        });
        entries[at].push((result, row));
    }
    let (probed_tools, others): (Vec<_>, Vec<_>) = entries
        .into_iter()
        .partition(|entry| entry[0].0.tool.is_tool);
    html! {
        @if !probed_tools.is_empty() {
            section #tools.probed { (table(report, "Probed tools", &probed_tools)) }
        }
        @if !others.is_empty() {
            section.probed { (table(report, "Probed prompts and resources", &others)) }
        }
        @if let Some((sentence, json)) = tools::advice(report) {
            p { (sentence) }
            (copyable(&json))
        }
    }
}

fn table(report: &Report, title: &str, entries: &[Rows<'_>]) -> Markup {
    html! {
        (heading(title, entries.len()))
        table {
            thead {
                tr {
                    th scope="col" { "name" }
                    th scope="col" { "result" }
                    @for label in figure_labels() { th.figure scope="col" { (label) } }
                }
            }
            @for entry in entries {
                tbody data-status=(statuses(entry)) {
                    @for (result, shown) in entry { (row(report, result, shown)) }
                }
            }
        }
    }
}

fn figure_labels() -> impl Iterator<Item = &'static str> {
    tools::HEADINGS.into_iter().skip(1).take(5)
}

/// All that it has, so that the filter finds a warning beside a failure.
fn statuses(entry: &Rows<'_>) -> String {
    let mut statuses = BTreeSet::new();
    for (result, row) in entry {
        statuses.insert(row.status.name());
        statuses.extend(result.findings.iter().map(|(_, status)| status.name()));
    }
    statuses.into_iter().collect::<Vec<_>>().join(" ")
}

fn row(report: &Report, result: &ToolResult, row: &Row) -> Markup {
    html! {
        tr {
            th scope="row" { b { (row.name) } }
            td.result {
                @if !result.is_reached() || result.findings.is_empty() {
                    div { strong class=(row.status.name()) { (row.outcome) } }
                }
                @for (check, status) in &result.findings {
                    div {
                        strong class=(status.name()) { (status.name()) } " "
                        a href={ "#" (link(report, result, check)) } { (check) }
                    }
                }
                @if !row.requests.is_empty() { div.dim { (row.requests.trim_start_matches(" · ")) } }
                @for note in &row.notes { div.dim { (note) } }
            }
            @for (label, figure) in figure_labels().zip(&row.figures) {
                td.figure data-label=(label) { (figure) }
            }
        }
    }
}

/// The anchor of this tool's own finding among those of a check.
fn link(report: &Report, tool: &ToolResult, check: &str) -> String {
    let own = report
        .results
        .iter()
        .filter(|result| result.check.id == check && result.revision == tool.revision)
        .flat_map(|result| &result.findings)
        .map(|finding| &finding.violation.subject)
        .find(|subject| tool.tool.subjects.contains(&subject.to_string()));
    own.map_or_else(|| anchor(check), |subject| anchor_of(check, subject))
}
