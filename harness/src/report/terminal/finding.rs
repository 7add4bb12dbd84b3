//! One check's findings, with their evidence.

use std::cmp::Reverse;
use std::collections::HashSet;

use anstyle::{AnsiColor, Style};

use super::rows::{BOLD, CYAN, DIM, Rows};
use crate::pattern::Difference;
use crate::report::{self, Rerun};
use crate::run_log::{Direction, Frame};
use crate::text;
use crate::verdict::{CheckResult, Finding, Status};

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

/// A finding, and the result that has it.
type Found<'a> = (&'a CheckResult, &'a Finding);

/// `group` has the results of one check that have the same status.
pub(super) fn write(rows: &mut Rows, group: &[&CheckResult], verbose: bool, rerun: Rerun<'_>) {
    for block in blocks(group, verbose) {
        let (result, finding) = block[0];
        let detail = if verbose {
            &VERBOSE
        } else if finding.status == Status::Fail {
            &FULL
        } else if is_probe(result) {
            // Each finding of a probe is another bug in the author's own code.
            &PROBE
        } else {
            &BRIEF
        };
        rows.blank_line();
        rows.check(finding.status, group, "");
        messages(rows, &block, detail);
        evidence(rows, block[0], detail, verbose);
        let rerun = rerun(result, finding);
        if !rerun.is_empty() {
            rows.plain("rerun", &rerun);
        }
    }
}

/// Two lines for a check whose findings all come with the SDK. Its frames would show the author nothing to correct.
pub(super) fn write_briefly(rows: &mut Rows, group: &[&CheckResult]) {
    let finding = &group[0].findings[0];
    let Some(origin) = &finding.origin else {
        return;
    };
    let message = text::clip(&finding.violation.message, BRIEF.message_bytes);
    let about = format!(" comes with {}, not from your code: {message}", origin.sdk);
    rows.check(finding.status, group, &about);
    let accept =
        "To accept it, pass `--baseline FILE --update-baseline`; `--verbose` has the details";
    match origin.cure.as_ref().or(finding.violation.hint.as_ref()) {
        Some(cure) => rows.styled(
            "hint",
            CYAN,
            &format!("{}. {accept}", cure.trim_end_matches('.')),
        ),
        None => rows.styled("hint", CYAN, accept),
    }
}

/// The findings to show, each subject once, in lists that share one heading and the evidence of their first.
fn blocks<'a>(group: &[&'a CheckResult], verbose: bool) -> Vec<Vec<Found<'a>>> {
    let mut all: Vec<Found<'a>> = Vec::new();
    for result in group {
        all.extend(result.findings.iter().map(|finding| (*result, finding)));
    }
    // The author's finding in one revision must not be taken for a repeat of the SDK's in another.
    all.sort_by_key(|(_, one)| (Reverse(one.status), one.origin.is_some()));
    let check = &group[0].check;
    let shows_known = verbose || group[0].status() == Status::Known;
    // A directory's rule stands for many demands. The many tools that miss one must not hide another.
    let has_many_demands = check.id.starts_with("directory/");

    let mut seen = HashSet::new();
    let mut blocks: Vec<Vec<Found<'a>>> = Vec::new();
    for (result, finding) in all {
        let violation = &finding.violation;
        let step = violation.step.filter(|_| check.is_users_case());
        let is_new = seen.insert((violation.subject.to_string(), step));
        if !is_new || (finding.status == Status::Known && !shows_known) {
            continue;
        }
        // An SDK's warnings would pass for more of the author's.
        if !verbose
            && !blocks.is_empty()
            && finding.origin.is_some()
            && finding.status < Status::Fail
        {
            continue;
        }
        let is_alike = |other: &Finding| {
            !has_many_demands
                || (other.status == finding.status && other.violation.hint == violation.hint)
        };
        match blocks.iter_mut().find(|block| is_alike(block[0].1)) {
            Some(block) => block.push((result, finding)),
            None => blocks.push(vec![(result, finding)]),
        }
    }
    blocks
}

fn messages(rows: &mut Rows, block: &[Found<'_>], detail: &Detail) {
    let mut violations = block.iter().map(|(_, finding)| &finding.violation);
    if let Some(first) = violations.next() {
        rows.plain("found", &text::clip(&first.message, detail.message_bytes));
    }
    for other in violations.by_ref().take(detail.further_findings) {
        rows.plain("also", &text::clip(&other.message, detail.frame_bytes));
    }
    let subjects: Vec<String> = violations.map(|other| other.subject.to_string()).collect();
    if !subjects.is_empty() {
        rows.plain("also", &format!("in {}", text::some_of(&subjects, 4)));
    }
}

fn evidence(rows: &mut Rows, (result, finding): Found<'_>, detail: &Detail, verbose: bool) {
    let violation = &finding.violation;
    let shows_all = verbose || result.status() == Status::Fail;
    rows.plain("rule", &result.check.title);
    if let Some(requirement) = result.requirements(Some(finding)).first() {
        let mut link = requirement.link(result.revision);
        if requirement.id != result.check.id {
            link = format!("{}: {link}", requirement.id);
        }
        rows.styled("", DIM, &link);
    }
    if shows_all && let Some(location) = &violation.location {
        rows.plain("step", &location.to_string());
    }
    let frames = violation.frames.iter();
    rows.list("frames", frames.map(|frame| frame_line(frame, detail)));
    // The message of a lesser finding already spells out a single difference.
    if shows_all || violation.differences.len() > 1 {
        diff(rows, &violation.differences, detail.differences);
    }
    // Stderr seldom explains a lesser finding about a reply, but it does explain a death.
    let last_frame = violation.frames.last();
    let is_about_a_reply = last_frame.is_some_and(|it| it.direction == Direction::Received);
    if shows_all || is_probe(result) || !is_about_a_reply {
        let lines = report::last(&violation.stderr, detail.stderr_lines).iter();
        rows.list("stderr", lines.map(|it| text::clip(it, detail.frame_bytes)));
    }
    if let Some(hint) = &violation.hint {
        rows.styled("hint", CYAN, hint);
    }
    if let Some(origin) = &finding.origin {
        rows.styled("origin", CYAN, &report::origin(origin));
    }
    if result.check.racy {
        rows.styled("note", DIM, report::RACY);
    }
}

fn frame_line(frame: &Frame, detail: &Detail) -> String {
    let arrow = match frame.direction {
        Direction::Sent => "→",
        Direction::Received => "←",
        Direction::ToUpstream => "  ⇢",
        Direction::FromUpstream => "  ⇠",
    };
    format!("{arrow} {}", text::clip(&frame.text, detail.frame_bytes))
}

fn diff(rows: &mut Rows, places: &[Difference], most: usize) {
    for (index, place) in places.iter().take(most).enumerate() {
        let (heading, lines) = report::difference(place);
        rows.styled(if index == 0 { "diff" } else { "" }, BOLD, &heading);
        for line in lines {
            let style: Style = match line.chars().next() {
                Some('-') => AnsiColor::Red.on_default(),
                Some('+') => AnsiColor::Green.on_default(),
                _ => DIM,
            };
            rows.styled("", style, &line);
        }
    }
    if places.len() > most {
        rows.styled("", DIM, &format!("and {} more places", places.len() - most));
    }
}

fn is_probe(result: &CheckResult) -> bool {
    result.check.id.starts_with("probe/") || result.check.id.starts_with("upstream/")
}
