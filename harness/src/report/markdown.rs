//! The Markdown report, for a pull request comment and for the job summary of GitHub Actions.

use std::fmt::Write;
use std::path::Path;

use super::items::{self, Item};
use super::{Rerun, sdk, tools};
use crate::text::{self, inert};
use crate::verdict::{Report, Status};

/// GitHub refuses a comment of more than 65,536 characters. This leaves room for a few words around it.
pub(crate) const COMMENT_BYTES: usize = 60_000;

/// The first line. It does not show, and lets a workflow find its earlier comment.
const MARKER: &str = "<!-- mcp-conform report -->";

/// Of any one piece of a server's text.
const TEXT_BYTES: usize = 500;
const MAX_LINES: usize = 6;
const MAX_REMARKS: usize = 10;

/// Whether replacing this file would lose nothing but an earlier Markdown report.
pub(crate) fn is_in(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(MARKER.as_bytes()))
}

/// Takes at most `limit` bytes, which go first to the table of findings and last to their evidence.
pub(crate) fn render(report: &Report, rerun: Rerun<'_>, limit: usize) -> String {
    let counts =
        Status::ALL.map(|status| format!("{} {}", report.count_checks(status), status.name()));
    let mut out = format!(
        "{MARKER}\n### mcp-conform: {}\n\n**{}**: {}\n",
        literal(&items::server_name(report)),
        items::headline(report).0,
        counts.join(", ")
    );
    let items = items::items(sdk::unfolded(report), Status::Advice);
    let groups = items::by_check(&items);
    let head = "| Status | Check | Revisions | Found |\n|---|---|---|---|\n";
    let rows = groups.iter().map(|group| row(group));
    section(&mut out, limit * 5 / 8, head, rows, "check");
    let head = "| Tool | Calls | Accepted | Refused | Slowest | Largest | Result |\n|---|--:|--:|--:|--:|--:|---|\n";
    let rows = tools::rows(report);
    section(&mut out, limit * 3 / 4, head, rows.iter().map(tool), "tool");
    let folded = sdk::summary(&sdk::folded(report));
    let remarks: Vec<_> = folded.iter().chain(report.notes()).collect();
    let remarks = remarks.into_iter().take(MAX_REMARKS);
    let remarks = remarks.map(|remark| format!("- Note: {}\n", literal(remark)));
    section(&mut out, limit * 7 / 8, "", remarks, "note");
    let evidence = groups.iter().map(|group| evidence(&group[0], rerun));
    section(&mut out, limit, "", evidence, "finding");
    out + "\n"
}

/// Adds as many `parts` as keep `out` within `limit`, and counts the rest.
fn section(
    out: &mut String,
    limit: usize,
    head: &str,
    parts: impl ExactSizeIterator<Item = String>,
    noun: &str,
) {
    const ROOM_FOR_THE_COUNT: usize = 100;
    let total = parts.len();
    if total > 0 {
        let _ = write!(out, "\n{head}");
    }
    for (done, part) in parts.enumerate() {
        if out.len() + part.len() + ROOM_FOR_THE_COUNT > limit {
            let rest = text::count(total - done, &format!("more {noun}"));
            let _ = writeln!(out, "\nThe full report has {rest}.");
            return;
        }
        out.push_str(&part);
    }
}

fn row(group: &[Item<'_>]) -> String {
    let found = items::lines(group, |one| vec![one.violation.message.clone()]);
    let origin = items::sdk(group).map(|sdk| format!(", comes with {}", literal(sdk)));
    format!(
        "| {}{} | {} | {} | {} |\n",
        group[0].finding.status.name(),
        origin.unwrap_or_default(),
        literal(&group[0].result.check.id),
        items::revisions(group),
        literal(&found.join("; "))
    )
}

fn tool(row: &tools::Row) -> String {
    let mut result = format!("{}{}{}", row.outcome, row.found, row.requests);
    for note in &row.notes {
        result += &format!("; {note}");
    }
    let (name, figures) = (literal(&row.name), row.figures.join(" | "));
    format!("| {name} | {figures} | {} |\n", literal(&result))
}

/// One block of HTML. It has no blank line, at which Markdown would take over again.
fn evidence(item: &Item<'_>, rerun: Rerun<'_>) -> String {
    let (result, violation) = (item.result, &item.finding.violation);
    let mut rule = literal(&result.check.title);
    if let Some(requirement) = result.requirements(Some(item.finding)).first() {
        let link = requirement.link(result.revision);
        rule += &format!(" (<a href=\"{link}\">specification</a>)");
    }
    let (status, id) = (item.finding.status.name(), literal(&result.check.id));
    let mut out = format!("<details><summary>{status} {id}</summary><ul>\n<li>Rule: {rule}</li>\n");
    let mut line = |label: &str, content: &str| {
        let _ = writeln!(out, "<li>{label}: {}</li>", literal(content));
    };
    if let Some(location) = &violation.location {
        line("Step", &location.to_string());
    }
    for frame in violation.frames.iter().take(MAX_LINES) {
        let writer = frame.direction.writer();
        line(&format!("From the {writer}"), &frame.text);
    }
    for place in violation.differences.iter().take(MAX_LINES) {
        let expected = format!("{} {}", place.pointer, place.expected);
        line("Expected", expected.trim_start());
        line("Got", &place.actual);
    }
    for written in super::last(&violation.stderr, MAX_LINES) {
        line("Stderr", written);
    }
    if let Some(hint) = &violation.hint {
        line("Hint", hint);
    }
    if let Some(origin) = &item.finding.origin {
        line("Origin", &super::origin(origin));
    }
    // Whole, since a part of a command is of no use.
    let rerun = code(&rerun(result, item.finding));
    format!("{out}<li>Rerun: {rerun}</li>\n</ul></details>\n")
}

fn literal(text: &str) -> String {
    code(&text::clip(text, TEXT_BYTES))
}

/// Neither Markdown nor HTML finds markup in a character reference, and GitHub links no name inside `code`.
fn code(text: &str) -> String {
    let mut out = String::from("<code>");
    for c in inert(text).chars() {
        if c.is_ascii_punctuation() && !"-/,.()'\"=".contains(c) {
            let _ = write!(out, "&#{};", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out + "</code>"
}
