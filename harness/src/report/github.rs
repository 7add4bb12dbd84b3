//! Annotations and the job summary of GitHub Actions.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::path::Path;

use crate::run_log::{Check, Violation};
use crate::text::{self, inert};
use crate::verdict::{Finding, Report, Status};

/// With these, a summary stays under GitHub's limit of 1 MiB.
const MAX_ROWS: usize = 200;
const MESSAGE_BYTES: usize = 500;

/// Of each level, the runner shows this many annotations for a step, and drops the rest without a word.
const MAX_ANNOTATIONS: usize = 10;

/// Of the findings that share an annotation or a row.
const MAX_SHOWN: usize = 5;

/// A finding once, with the revisions that have it.
struct Item<'a> {
    check: &'a Check,
    finding: &'a Finding,
    revisions: Vec<&'static str>,
}

/// The worst first, with those of one check and status next to each other.
fn items(report: &Report) -> Vec<Item<'_>> {
    let mut items: Vec<Item<'_>> = Vec::new();
    let mut seen = HashMap::new();
    for result in &report.results {
        for finding in (result.findings.iter()).filter(|finding| finding.status > Status::Known) {
            let key = (
                &result.check.id,
                finding.status.name(),
                &finding.violation.message,
            );
            let at = *seen.entry(key).or_insert_with(|| {
                items.push(Item {
                    check: &result.check,
                    finding,
                    revisions: Vec::new(),
                });
                items.len() - 1
            });
            items[at].revisions.push(result.revision.as_str());
        }
    }
    items.sort_by_key(|item| (Reverse(item.finding.status), &item.check.id));
    items
}

fn by_check<'a>(items: &'a [Item<'a>]) -> Vec<&'a [Item<'a>]> {
    let is_alike = |a: &Item<'_>, b: &Item<'_>| {
        a.check.id == b.check.id && a.finding.status == b.finding.status
    };
    items.chunk_by(is_alike).collect()
}

fn revisions(group: &[Item<'_>]) -> String {
    let revisions: BTreeSet<&str> = group
        .iter()
        .flat_map(|item| item.revisions.clone())
        .collect();
    Vec::from_iter(revisions).join(", ")
}

/// The first few findings, each as `describe` gives it, and a count of the rest.
fn lines(group: &[Item<'_>], describe: impl Fn(&Violation) -> Vec<String>) -> Vec<String> {
    let shown = group.iter().take(MAX_SHOWN);
    let mut lines = Vec::from_iter(shown.flat_map(|item| describe(&item.finding.violation)));
    lines
        .extend((group.len() > MAX_SHOWN).then(|| format!("and {} more", group.len() - MAX_SHOWN)));
    lines.extend(group[0].check.racy.then(|| super::RACY.to_owned()));
    lines
}

/// What makes the run red is an error. A case file inside `workspace` gets its annotation in place.
///
/// Where a level has too many findings, those of one check share an annotation. If there are
/// still too many, the last annotation names the checks that are left.
pub(crate) fn annotations(report: &Report, workspace: &Path) -> String {
    let level = |item: &Item<'_>| match item.finding.status {
        status if status >= report.fail_on => "error",
        Status::Warn => "warning",
        _ => "notice",
    };
    let describe = |violation: &Violation| {
        let hint = violation.hint.iter().map(|hint| format!("hint: {hint}"));
        [violation.message.clone()]
            .into_iter()
            .chain(hint)
            .collect()
    };
    let mut out = String::new();
    for items in items(report).chunk_by(|a, b| level(a) == level(b)) {
        let level = level(&items[0]);
        let mut groups = match items.len() > MAX_ANNOTATIONS {
            true => by_check(items),
            false => items.chunks(1).collect(),
        };
        let left = match groups.len() > MAX_ANNOTATIONS {
            true => groups.split_off(MAX_ANNOTATIONS - 1),
            false => Vec::new(),
        };
        for group in groups {
            let lines = Vec::from_iter(lines(group, describe).iter().map(|line| data(line)));
            let _ = writeln!(
                out,
                "::{level} {}title={}::{}",
                place(&group[0].finding.violation, workspace).unwrap_or_default(),
                property(&format!("{} ({})", group[0].check.id, revisions(group))),
                lines.join("%0A")
            );
        }
        if !left.is_empty() {
            let ids = Vec::from_iter(left.iter().map(|group| &group[0].check.id));
            let message = format!(
                "The log and the job summary have {}",
                text::some_of(&ids, 50)
            );
            let _ = writeln!(
                out,
                "::{level} title={} more checks::{}",
                ids.len(),
                data(&message)
            );
        }
    }
    out
}

fn place(violation: &Violation, workspace: &Path) -> Option<String> {
    let at = violation.location.as_ref()?;
    let file = Path::new(&*at.file).canonicalize().ok()?;
    let file = file.strip_prefix(workspace.canonicalize().ok()?).ok()?;
    let file = property(
        &file
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/"),
    );
    Some(format!("file={file},line={},col={},", at.line, at.column))
}

fn data(text: &str) -> String {
    inert(text).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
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
    let items = items(report);
    let rows = by_check(&items);
    if !rows.is_empty() {
        out.push_str("| Status | Check | Revisions | Found |\n|---|---|---|---|\n");
    }
    for group in rows.iter().take(MAX_ROWS) {
        let _ = writeln!(
            out,
            "| {} | {} | {} | {} |",
            group[0].finding.status.name(),
            literal(&group[0].check.id),
            revisions(group),
            literal(&lines(group, |violation| vec![violation.message.clone()]).join("; "))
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
