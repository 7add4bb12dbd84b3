//! The annotations of GitHub Actions. The job summary is the Markdown report.

use std::fmt::Write;
use std::path::{MAIN_SEPARATOR, Path};

use super::items::{Item, by_check, items, lines, revisions, sdk};
use super::sdk::unfolded;
use crate::run_log::Violation;
use crate::text::{self, inert};
use crate::verdict::{Finding, Report, Status};

/// Of each level, the runner shows this many annotations for a step, and drops the rest without a word.
const MAX_ANNOTATIONS: usize = 10;

/// What makes the run red is an error. A case file inside `workspace` gets its annotation in place.
/// An SDK's lesser findings get none, since the log has their line.
///
/// Where a level has too many findings, those of one check share an annotation. If there are
/// still too many, the last annotation names the checks that are left.
pub(crate) fn annotations(report: &Report, workspace: &Path) -> String {
    let level = |item: &Item<'_>| match item.finding.status {
        status if status >= report.fail_on => "error",
        Status::Warn => "warning",
        _ => "notice",
    };
    let describe = |Finding { violation, .. }: &Finding| {
        let mut lines = vec![violation.message.clone()];
        lines.extend(violation.hint.iter().map(|hint| format!("hint: {hint}")));
        lines
    };
    let mut out = String::new();
    for items in items(unfolded(report), Status::Advice).chunk_by(|a, b| level(a) == level(b)) {
        let level = level(&items[0]);
        let mut groups = if items.len() > MAX_ANNOTATIONS {
            by_check(items)
        } else {
            items.chunks(1).collect()
        };
        let left = if groups.len() > MAX_ANNOTATIONS {
            groups.split_off(MAX_ANNOTATIONS - 1)
        } else {
            Vec::new()
        };
        for group in groups {
            let origin = sdk(group).map(|sdk| format!("this comes with {sdk}"));
            let lines = lines(group, describe).into_iter().chain(origin);
            let lines: Vec<_> = lines.map(|line| data(&line)).collect();
            let Item {
                result, finding, ..
            } = &group[0];
            let place = place(&finding.violation, workspace).unwrap_or_default();
            let title = property(&format!("{} ({})", result.check.id, revisions(group)));
            let _ = writeln!(out, "::{level} {place}title={title}::{}", lines.join("%0A"));
        }
        if !left.is_empty() {
            let ids: Vec<_> = left.iter().map(|group| &group[0].result.check.id).collect();
            let (count, ids) = (ids.len(), text::some_of(&ids, 50));
            let message = data(&format!("The log and the job summary have {ids}"));
            let _ = writeln!(out, "::{level} title={count} more checks::{message}");
        }
    }
    out
}

fn place(violation: &Violation, workspace: &Path) -> Option<String> {
    let at = violation.location.as_ref()?;
    let file = Path::new(&*at.file).canonicalize().ok()?;
    let file = file.strip_prefix(workspace.canonicalize().ok()?).ok()?;
    let file = property(&file.to_string_lossy().replace(MAIN_SEPARATOR, "/"));
    Some(format!("file={file},line={},col={},", at.line, at.column))
}

fn data(text: &str) -> String {
    inert(text).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
