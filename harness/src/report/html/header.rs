//! The top of the page: the verdict, what the run left undone, and the controls.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{badge, prose};
use crate::report::{self, items, tools};
use crate::text;
use crate::verdict::{Report, Status};

/// The worst first.
const STATUSES: [Status; 6] = [
    Status::Fail,
    Status::Warn,
    Status::Advice,
    Status::Known,
    Status::Pass,
    Status::Skip,
];

/// Of the tools that were not reached. The table has them all.
const MAX_NAMES: usize = 20;

pub(super) fn header(report: &Report) -> Markup {
    let (headline, status) = items::headline(report);
    let unreached = unreached(report);
    html! {
        header {
            p.dim { "mcp-conform " (env!("CARGO_PKG_VERSION")) }
            h1 { (badge(status, headline)) " " (items::server_name(report)) }
            p.dim { (facts(report).join(" · ")) " · " code { (report.server.launched) } }
            @if let Some(why) = &report.stopped_early {
                p.notice { "Probing stopped before it had tried everything, as " (prose(why)) "." }
            }
            @if !unreached.is_empty() {
                p.notice { "Not reached, and so not tested: " (prose(&text::some_of(&unreached, MAX_NAMES))) "." }
            }
        }
    }
}

fn facts(report: &Report) -> Vec<String> {
    let mut facts = report::facts(report);
    facts.extend(tools::reach(report).map(|reach| format!("probed: {reach}")));
    facts.push(format!(
        "{} in {}",
        text::count(report.launches, "launch"),
        text::duration(report.elapsed)
    ));
    if report.fail_on != Status::Fail {
        facts.push(format!("fails on {}", report.fail_on.name()));
    }
    facts
}

/// The tools that were to be probed, and accepted a call in no revision.
fn unreached(report: &Report) -> Vec<&String> {
    let names = |is_reached: bool| -> BTreeSet<&String> {
        let rows = report.tools.iter();
        rows.filter(|row| row.tool.is_tool && row.is_reached() == is_reached)
            .map(|row| &row.tool.name)
            .collect()
    };
    names(false).difference(&names(true)).copied().collect()
}

/// Its controls are disabled until the script runs, which it does not in some CI systems' viewers.
pub(super) fn toolbar(report: &Report) -> Markup {
    html! {
        div #toolbar role="search" {
            input #search type="search" aria-label="Search" aria-keyshortcuts="/"
                placeholder="Search (press /)" autocomplete="off" disabled;
            @for status in STATUSES {
                @let count = report.count_checks(status);
                @if count > 0 {
                    label class=(status.name()) {
                        input type="checkbox" value=(status.name()) autocomplete="off" checked disabled;
                        " " (count) " " (status.name())
                    }
                }
            }
            nav aria-label="Sections" {
                a href="#findings" { "Findings" }
                @if report.tools.iter().any(|row| row.tool.is_tool) { a href="#tools" { "Tools" } }
                a href="#checks" { "Checks" }
            }
        }
    }
}
