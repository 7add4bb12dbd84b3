//! The report for people.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use crate::run_log::Direction;
use crate::text::{self, inert};
use crate::verdict::{CheckResult, Finding, Report, Status};

/// Gives the command that reruns a finding alone, which is empty if there is none.
pub(crate) type Rerun<'a> = &'a dyn Fn(&CheckResult, &Finding) -> String;

const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();

const FOLDED_BYTES: usize = 70;

/// How much of each part of a finding is shown.
struct Detail {
    message_bytes: usize,
    frame_bytes: usize,
    stderr_lines: usize,
    differences: usize,
    further_findings: usize,
}

const BRIEF: Detail = Detail {
    message_bytes: 200,
    frame_bytes: 110,
    stderr_lines: 2,
    differences: 3,
    further_findings: 0,
};
const FULL: Detail = Detail {
    message_bytes: 1000,
    frame_bytes: 400,
    stderr_lines: 8,
    differences: 20,
    further_findings: 8,
};
const PROBE: Detail = Detail {
    frame_bytes: 300,
    ..FULL
};
const VERBOSE: Detail = Detail {
    message_bytes: 4096,
    frame_bytes: 4096,
    stderr_lines: 8,
    differences: 1000,
    further_findings: 1000,
};

pub(crate) struct Terminal<'a> {
    pub colour: bool,
    /// Also lists passes and skips, and shortens less.
    pub verbose: bool,
    pub rerun: Rerun<'a>,
}

impl Terminal<'_> {
    pub(crate) fn report(&self, report: &Report) -> String {
        let mut out = self.header(report);
        if self.verbose {
            out.push('\n');
            for group in report.groups().filter(|group| group[0].findings.is_empty()) {
                let (first, revisions) = (&group[0], revisions(group.iter()));
                let line = format!(
                    "{} ({revisions}): {}",
                    first.check.id,
                    super::message(first)
                );
                let _ = writeln!(out, "{} {}", self.badge(first.status()), inert(&line));
            }
        }
        let least = if self.verbose {
            Status::Known
        } else {
            Status::Advice
        };
        let shown = report.groups().filter(|group| group[0].status() >= least);
        let (sdks, own): (Vec<_>, Vec<_>) =
            shown.partition(|group| group.iter().all(|one| one.origin().is_some()));
        let (whole, folded): (Vec<_>, Vec<_>) = sdks
            .into_iter()
            .partition(|group| self.verbose || report.is_red(&group[0]));
        out.push_str(&self.findings(own.into_iter().flatten()));
        out.push_str(&self.findings(whole.into_iter().flatten()));
        out.push_str(&self.folded(&folded));
        out += &super::tools::table(report, |status, text| self.paint(style(status), text));
        out.push('\n');
        for remark in &report.remarks {
            let _ = writeln!(out, "{} {}", self.paint(DIM, "note:"), inert(remark));
        }
        out.push_str(&self.summary(report));
        if let Some(step) = &report.next_step {
            let _ = writeln!(out, "{} {}", self.paint(BOLD, "next:"), inert(step));
        }
        out
    }

    /// A line for each finding that the author's own code did not cause.
    fn folded(&self, groups: &[&[CheckResult]]) -> String {
        let Some(origin) = groups.first().and_then(|group| group[0].origin()) else {
            return String::new();
        };
        let heading = format!(
            "These come with {}, not from your code. `--verbose` shows them in full.",
            origin.sdk
        );
        let mut out = format!("\n{}\n", self.paint(DIM, &heading));
        for first in groups.iter().map(|group| &group[0]) {
            let cure = first.origin().and_then(|origin| origin.cure.as_ref());
            let cure = cure.map(|cure| format!(" ({cure})")).unwrap_or_default();
            let found = &first.findings[0].violation.message;
            let more = if found.len() > FOLDED_BYTES {
                "…"
            } else {
                ""
            };
            let line = format!(
                "{}: {}{more}{cure}",
                first.check.id,
                text::head(found, FOLDED_BYTES)
            );
            let _ = writeln!(out, "{} {}", self.badge(first.status()), inert(&line));
        }
        out
    }

    /// Each check once, with the revisions in which it has the same status.
    pub(crate) fn findings<'r>(&self, results: impl Iterator<Item = &'r CheckResult>) -> String {
        let is_only_blocked = |result: &&CheckResult| {
            result.blocker().is_some() && result.findings.iter().all(|one| one.is_about_the_run)
        };
        let (mut blocked, mut results): (Vec<_>, Vec<_>) = results.partition(is_only_blocked);
        // A server that does not start would otherwise bury its one finding under all that it blocks.
        if blocked
            .iter()
            .all(|one| one.check.id == blocked[0].check.id)
        {
            results.append(&mut blocked);
            results.sort_by_key(|result| std::cmp::Reverse(result.status()));
        }
        let (failures, lesser) =
            results.split_at(results.partition_point(|one| one.status() == Status::Fail));
        let groups = |results: &[&CheckResult]| -> String {
            let groups =
                results.chunk_by(|a, b| a.check.id == b.check.id && a.status() == b.status());
            groups
                .map(|group| format!("\n{}", self.group(group)))
                .collect()
        };
        groups(failures) + &self.blocked(&blocked) + &groups(lesser)
    }

    /// The findings of one result without colour, for a test runner to show.
    pub(crate) fn plain_text(result: &CheckResult, rerun: Rerun<'_>) -> String {
        let terminal = Terminal {
            colour: false,
            verbose: false,
            rerun,
        };
        terminal.findings([result].into_iter()).trim().to_owned()
    }

    /// The checks that failed only because they could not run, under what blocked them.
    fn blocked(&self, results: &[&CheckResult]) -> String {
        let mut by_blocker: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for result in results {
            let ids = by_blocker.entry(result.blocker().unwrap_or_default());
            ids.or_default().push(&result.check.id);
        }
        let mut out = String::new();
        for (blocker, mut ids) in by_blocker {
            ids.dedup();
            let title = format!(
                "{} did not run: blocked by {blocker}",
                text::count(ids.len(), "check")
            );
            let title = self.paint(BOLD, &inert(&title));
            let _ = writeln!(out, "\n{} {title}", self.badge(Status::Fail));
            let shown = if self.verbose { ids.len() } else { 10 };
            self.row(
                &mut out,
                "checks",
                Style::new(),
                &text::some_of(&ids, shown),
            );
        }
        out
    }

    fn header(&self, report: &Report) -> String {
        let server = &report.server;
        let name = [&server.name, &server.version]
            .into_iter()
            .flatten()
            .map(|part| text::clip(part, 80))
            .collect::<Vec<_>>()
            .join(" ");
        let revisions: Vec<&str> = server
            .revisions
            .iter()
            .map(|revision| revision.as_str())
            .collect();
        let mut facts = match (name.trim(), revisions.is_empty()) {
            (_, true) => vec!["could not be opened".to_owned()],
            ("", _) => vec!["(no name)".to_owned(), revisions.join(", ")],
            (name, _) => vec![self.paint(BOLD, &inert(name)), revisions.join(", ")],
        };
        facts.extend(server.tools.map(|tools| text::count(tools, "tool")));
        format!(
            "{} {}\n{} {}\n",
            self.paint(DIM, "server"),
            facts.join(" · "),
            self.paint(DIM, "target"),
            inert(&server.launched)
        )
    }

    fn summary(&self, report: &Report) -> String {
        let firsts = || report.groups().map(|group| &group[0]);
        let blocked = firsts()
            .filter(|result| result.status() == Status::Skip && result.blocker().is_some())
            .count();
        let counts = Status::ALL.into_iter().map(|status| {
            (
                status,
                firsts().filter(|one| one.status() == status).count(),
            )
        });
        let counts: Vec<String> = counts
            .filter(|(status, count)| *count > 0 || matches!(status, Status::Pass | Status::Fail))
            .map(
                |(status, count)| match format!("{count} {}", status.name()) {
                    words if status == Status::Skip && blocked > 0 => {
                        format!("{words} ({blocked} blocked by a finding)")
                    }
                    words if status == Status::Skip || count == 0 => words,
                    words => self.paint(style(status), &words),
                },
            )
            .collect();
        format!(
            "{} in {}, {}\n",
            counts.join(", "),
            text::duration(report.elapsed),
            text::count(report.launches, "launch")
        )
    }

    fn group(&self, group: &[&CheckResult]) -> String {
        let first = group[0];
        let detail = match first.status() {
            _ if self.verbose => &VERBOSE,
            Status::Fail => &FULL,
            // Each finding of a probe is another bug in the author's own code.
            _ if is_probe(first) => &PROBE,
            _ => &BRIEF,
        };
        let mut out = format!(
            "{} {} {}\n",
            self.badge(first.status()),
            self.paint(BOLD, &inert(&first.check.id)),
            self.paint(DIM, &format!("({})", revisions(group.iter().copied())))
        );

        let mut subjects = HashSet::new();
        let mut findings = group
            .iter()
            .flat_map(|result| &result.findings)
            .filter(|finding| {
                subjects.insert((
                    &finding.violation.subject,
                    finding
                        .violation
                        .step
                        .filter(|_| first.check.is_users_case()),
                ))
            });
        let Some(finding) = findings.next() else {
            return out;
        };
        self.row(
            &mut out,
            "found",
            Style::new(),
            &text::clip(&finding.violation.message, detail.message_bytes),
        );
        let further: Vec<&Finding> = findings
            .filter(|other| other.status != Status::Known || self.verbose)
            .collect();
        let (spelled_out, named) = further.split_at(further.len().min(detail.further_findings));
        for other in spelled_out {
            self.row(
                &mut out,
                "also",
                Style::new(),
                &text::clip(&other.violation.message, detail.frame_bytes),
            );
        }
        if !named.is_empty() {
            let subjects: Vec<&str> = named
                .iter()
                .map(|other| other.violation.subject.as_str())
                .collect();
            self.row(
                &mut out,
                "also",
                Style::new(),
                &format!("in {}", text::some_of(&subjects, 4)),
            );
        }
        self.evidence(&mut out, first, finding, detail);
        out
    }

    fn evidence(&self, out: &mut String, result: &CheckResult, finding: &Finding, detail: &Detail) {
        self.row(out, "rule", Style::new(), &result.check.title);
        if let Some(row) = result.requirements(Some(finding)).first() {
            let id = if row.id == result.check.id {
                String::new()
            } else {
                format!("{}: ", row.id)
            };
            self.row(out, "", DIM, &format!("{id}{}", row.link(result.revision)));
        }
        if let Some(location) = finding
            .violation
            .location
            .as_ref()
            .filter(|_| result.status() == Status::Fail || self.verbose)
        {
            self.row(out, "step", Style::new(), &location.to_string());
        }
        for (index, frame) in finding.violation.frames.iter().enumerate() {
            let arrow = if frame.direction == Direction::Sent {
                "→"
            } else {
                "←"
            };
            self.row(
                out,
                first_only("frames", index),
                DIM,
                &format!("{arrow} {}", text::clip(&frame.text, detail.frame_bytes)),
            );
        }
        // The message of a lesser finding already spells out a single difference.
        if result.status() == Status::Fail
            || finding.violation.differences.len() > 1
            || self.verbose
        {
            self.diff(out, finding, detail);
        }
        // Stderr seldom explains a lesser finding about a reply, but it does explain a death.
        let is_about_a_reply = finding
            .violation
            .frames
            .last()
            .is_some_and(|frame| frame.direction == Direction::Received);
        let lines = if is_about_a_reply
            && !is_probe(result)
            && result.status() < Status::Fail
            && !self.verbose
        {
            0
        } else {
            detail.stderr_lines
        };
        let stderr =
            &finding.violation.stderr[finding.violation.stderr.len().saturating_sub(lines)..];
        for (index, line) in stderr.iter().enumerate() {
            self.row(
                out,
                first_only("stderr", index),
                DIM,
                &text::clip(line, detail.frame_bytes),
            );
        }
        if let Some(hint) = &finding.violation.hint {
            self.row(out, "hint", AnsiColor::Cyan.on_default(), hint);
        }
        if let Some(origin) = &finding.origin {
            let origin = super::origin(origin);
            self.row(out, "origin", AnsiColor::Cyan.on_default(), &origin);
        }
        if result.check.racy {
            self.row(out, "note", DIM, super::RACY);
        }
        let rerun = (self.rerun)(result, finding);
        if !rerun.is_empty() {
            self.row(out, "rerun", Style::new(), &rerun);
        }
    }

    fn diff(&self, out: &mut String, finding: &Finding, detail: &Detail) {
        for (index, place) in finding
            .violation
            .differences
            .iter()
            .take(detail.differences)
            .enumerate()
        {
            let pointer = if place.pointer.is_empty() {
                "the whole"
            } else {
                &place.pointer
            };
            let line = place
                .line
                .map(|line| format!(" (line {line})"))
                .unwrap_or_default();
            self.row(
                out,
                first_only("diff", index),
                BOLD,
                &format!("{}{line}", text::clip(pointer, 300)),
            );
            let whole = [
                format!("- {}", place.expected),
                format!("+ {}", place.actual),
            ];
            let lines = if place.text_diff.is_empty() {
                &whole[..]
            } else {
                &place.text_diff
            };
            for line in lines {
                let style = match line.chars().next() {
                    Some('-') => AnsiColor::Red.on_default(),
                    Some('+') => AnsiColor::Green.on_default(),
                    _ => DIM,
                };
                self.row(out, "", style, line);
            }
        }
        if finding.violation.differences.len() > detail.differences {
            self.row(
                out,
                "",
                DIM,
                &format!(
                    "and {} more places",
                    finding.violation.differences.len() - detail.differences
                ),
            );
        }
    }

    /// The bar keeps a server's text from ever starting a line.
    fn row(&self, out: &mut String, label: &str, style: Style, content: &str) {
        let _ = writeln!(
            out,
            "{} {}",
            self.paint(DIM, &format!("{label:>8} │")),
            self.paint(style, &inert(content))
        );
    }

    fn badge(&self, status: Status) -> String {
        self.paint(style(status).bold(), &status.name().to_uppercase())
    }

    fn paint(&self, style: Style, content: &str) -> String {
        if self.colour {
            format!("{style}{content}{style:#}")
        } else {
            content.to_owned()
        }
    }
}

fn is_probe(result: &CheckResult) -> bool {
    result.check.id.starts_with("probe/")
}

fn revisions<'r>(results: impl Iterator<Item = &'r CheckResult>) -> String {
    Vec::from_iter(results.map(|result| result.revision.as_str())).join(", ")
}

fn first_only(label: &str, index: usize) -> &str {
    if index == 0 { label } else { "" }
}

fn style(status: Status) -> Style {
    match status {
        Status::Pass => AnsiColor::Green.on_default(),
        Status::Fail => AnsiColor::Red.on_default(),
        Status::Warn => AnsiColor::Yellow.on_default(),
        Status::Advice => AnsiColor::Cyan.on_default(),
        Status::Skip | Status::Known => DIM,
    }
}
