//! Annotations and the job summary of GitHub Actions.

use std::fmt::Write;
use std::path::Path;

use crate::text::{self, inert};
use crate::verdict::{CheckResult, Report, Status};

/// With these, a summary stays under GitHub's limit of 1 MiB.
const MAX_ROWS: usize = 200;
const MESSAGE_BYTES: usize = 500;

/// Each check with a finding once, with the revisions in which it has the same status.
fn groups(report: &Report) -> impl Iterator<Item = (&CheckResult, String)> {
    (report.results)
        .chunk_by(|a, b| a.check.id == b.check.id && a.status() == b.status())
        .filter(|group| group[0].status() > Status::Known)
        .map(|group| {
            let revisions: Vec<&str> = group.iter().map(|one| one.revision.as_str()).collect();
            (&group[0], revisions.join(", "))
        })
}

/// What makes the run red is an error. A case file inside `workspace` gets its annotation in place.
pub(crate) fn annotations(report: &Report, workspace: &Path) -> String {
    let data = |text: &str| inert(text).replace('%', "%25");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let mut out = String::new();
    for (result, revisions) in groups(report) {
        let level = match result.status() {
            status if status >= report.fail_on => "error",
            Status::Warn => "warning",
            _ => "notice",
        };
        let finding = &result.findings[0];
        let place = finding.violation.location.as_ref().and_then(|at| {
            let file = Path::new(&*at.file).canonicalize().ok()?;
            let file = file.strip_prefix(workspace.canonicalize().ok()?).ok()?;
            let file = property(
                &file
                    .to_string_lossy()
                    .replace(std::path::MAIN_SEPARATOR, "/"),
            );
            Some(format!("file={file},line={},col={},", at.line, at.column))
        });
        let hint = finding
            .violation
            .hint
            .as_ref()
            .map(|hint| format!("%0Ahint: {}", data(hint)));
        let _ = writeln!(
            out,
            "::{level} {}title={}::{}{}",
            place.unwrap_or_default(),
            property(&format!("{} ({revisions})", result.check.id)),
            data(&super::message(result)),
            hint.unwrap_or_default()
        );
    }
    out
}

pub(crate) fn summary(report: &Report) -> String {
    let server = &report.server;
    let name = [&server.name, &server.version].into_iter().flatten();
    let name = name.map(String::as_str).collect::<Vec<_>>().join(" ");
    let counts = Status::ALL.map(|status| format!("{} {}", report.count(status), status.name()));
    let mut out = format!(
        "### mcp-conform: {}\n\n{}\n\n",
        literal(if name.is_empty() {
            &server.launched
        } else {
            &name
        }),
        counts.join(", ")
    );
    let rows: Vec<_> = groups(report).collect();
    if !rows.is_empty() {
        out.push_str("| Status | Check | Revisions | Found |\n|---|---|---|---|\n");
    }
    for (result, revisions) in rows.iter().take(MAX_ROWS) {
        let _ = writeln!(
            out,
            "| {} | {} | {revisions} | {} |",
            result.status().name(),
            literal(&result.check.id),
            literal(&super::message(result))
        );
    }
    if rows.len() > MAX_ROWS {
        let _ = writeln!(out, "\nThe log has {} more.", rows.len() - MAX_ROWS);
    }
    out + "\n"
}

/// Neither Markdown nor HTML finds markup in a character reference, and GitHub links no name inside `code`.
fn literal(text: &str) -> String {
    let mut out = String::from("<code>");
    for c in inert(&text::clip(text, MESSAGE_BYTES)).chars() {
        if c.is_ascii_punctuation() && !"-/,.()'\"=".contains(c) {
            let _ = write!(out, "&#{};", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out + "</code>"
}
