//! The report for people.

mod finding;
mod rows;

use std::collections::BTreeMap;

use rows::{BOLD, DIM, Rows, revisions, style_of};

use super::{Rerun, sdk, tools};
use crate::text::{self, inert};
use crate::verdict::{CheckResult, Report, Status};

pub(crate) struct Terminal<'a> {
    pub colour: bool,
    /// Also lists passes, skips and an SDK's findings, and shortens less.
    pub verbose: bool,
    pub rerun: Rerun<'a>,
}

impl<'a> Terminal<'a> {
    /// Without colour, for a file or a test runner.
    pub(crate) fn plain(rerun: Rerun<'a>) -> Self {
        Self {
            colour: false,
            verbose: false,
            rerun,
        }
    }

    pub(crate) fn report(&self, report: &Report) -> String {
        let mut rows = Rows::new(self.colour);
        header(&mut rows, report);
        if self.verbose {
            passes_and_skips(&mut rows, report);
        }
        self.all_findings(&mut rows, report);
        let table = tools::table(report, |status, text| rows.paint(style_of(status), text));
        rows.line(table);
        let note = rows.paint(DIM, "note:");
        if !self.verbose
            && let Some(summary) = sdk::summary(&sdk::folded(report))
        {
            let summary = inert(&summary);
            rows.line(format!("{note} {summary}; `--verbose` has the details"));
        }
        for remark in &report.remarks {
            rows.line(format!("{note} {}", inert(remark)));
        }
        summary(&mut rows, report);
        if let Some(step) = &report.next_step {
            rows.line(format!("{} {}", rows.paint(BOLD, "next:"), inert(step)));
        }
        rows.into_text()
    }

    /// The author's own come first.
    fn all_findings(&self, rows: &mut Rows, report: &Report) {
        let least = if self.verbose {
            Status::Known
        } else {
            Status::Advice
        };
        let groups = report.groups().filter(|group| group[0].status() >= least);
        let (mut of_sdk, own): (Vec<_>, Vec<_>) = groups.partition(|group| sdk::has_all(group));
        self.write_findings(rows, own.into_iter().flatten());
        if self.verbose {
            return self.write_findings(rows, of_sdk.into_iter().flatten());
        }
        // The others are only counted, in a note.
        of_sdk.retain(|group| report.is_red(&group[0]));
        if !of_sdk.is_empty() {
            rows.blank_line();
        }
        for group in of_sdk {
            finding::write_briefly(rows, &group.iter().collect::<Vec<_>>());
        }
    }

    /// Each check once, with the revisions in which it has the same status.
    pub(crate) fn findings<'r>(
        &self,
        results: impl IntoIterator<Item = &'r CheckResult>,
    ) -> String {
        let mut rows = Rows::new(self.colour);
        self.write_findings(&mut rows, results.into_iter());
        rows.into_text()
    }

    fn write_findings<'r>(&self, rows: &mut Rows, results: impl Iterator<Item = &'r CheckResult>) {
        let is_only_blocked = |result: &&CheckResult| {
            result.blocker().is_some() && result.findings.iter().all(|one| one.is_about_the_run)
        };
        let (mut blocked, mut results): (Vec<_>, Vec<_>) = results.partition(is_only_blocked);
        // A server that does not start would otherwise bury its one finding under all that it blocks.
        let is_one_check = blocked.iter().all(|it| it.check.id == blocked[0].check.id);
        if is_one_check {
            results.append(&mut blocked);
            results.sort_by_key(|result| std::cmp::Reverse(result.status()));
        }
        let write = |rows: &mut Rows, results: &[&CheckResult]| {
            for group in results.chunk_by(|a, b| a.is_like(b)) {
                finding::write(rows, group, self.verbose, self.rerun);
            }
        };
        let failures = results.partition_point(|one| one.status() == Status::Fail);
        write(rows, &results[..failures]);
        self.blocked(rows, &blocked);
        write(rows, &results[failures..]);
    }

    /// The checks that failed only because they could not run, under what blocked them.
    fn blocked(&self, rows: &mut Rows, results: &[&CheckResult]) {
        let mut by_blocker: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for result in results {
            let ids = by_blocker.entry(result.blocker().unwrap_or_default());
            ids.or_default().push(&result.check.id);
        }
        for (blocker, mut ids) in by_blocker {
            ids.dedup();
            let checks = text::count(ids.len(), "check");
            let title = rows.paint(BOLD, &format!("{checks} did not run: blocked by {blocker}"));
            rows.line(format!("\n{} {title}", rows.badge(Status::Fail)));
            let shown = if self.verbose { ids.len() } else { 10 };
            rows.plain("checks", &text::some_of(&ids, shown));
        }
    }
}

fn header(rows: &mut Rows, report: &Report) {
    let mut facts = super::facts(report);
    if !report.server.revisions.is_empty() {
        let name = super::given_name(report).map(|name| rows.paint(BOLD, &name));
        facts.insert(0, name.unwrap_or_else(|| "(no name)".to_owned()));
    }
    rows.line(format!(
        "{} {}",
        rows.paint(DIM, "server"),
        facts.join(" · ")
    ));
    let target = inert(&report.server.launched);
    rows.line(format!("{} {target}", rows.paint(DIM, "target")));
}

fn passes_and_skips(rows: &mut Rows, report: &Report) {
    rows.blank_line();
    for group in report.groups().filter(|group| group[0].findings.is_empty()) {
        let (first, revisions) = (&group[0], revisions(&group.iter().collect::<Vec<_>>()));
        let line = format!(
            "{} ({revisions}): {}",
            first.check.id,
            super::message(first)
        );
        rows.line(format!("{} {}", rows.badge(first.status()), inert(&line)));
    }
}

fn summary(rows: &mut Rows, report: &Report) {
    let is_blocked = |it: &&CheckResult| it.status() == Status::Skip && it.blocker().is_some();
    let blocked = report.checks().filter(is_blocked).count();
    let mut counts = Vec::new();
    for status in Status::ALL {
        let count = report.count_checks(status);
        if count == 0 && !matches!(status, Status::Pass | Status::Fail) {
            continue;
        }
        let mut words = format!("{count} {}", status.name());
        if status == Status::Skip && blocked > 0 {
            words += &format!(" ({blocked} blocked by a finding)");
        } else if status != Status::Skip && count > 0 {
            words = rows.paint(style_of(status), &words);
        }
        counts.push(words);
    }
    let reach = tools::reach(report).map(|reach| format!(", {reach}"));
    rows.line(format!(
        "{} in {}, {}{}",
        counts.join(", "),
        text::duration(report.elapsed),
        text::count(report.launches, "launch"),
        reach.unwrap_or_default()
    ));
}
