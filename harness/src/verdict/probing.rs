//! Whether probing reached anything, and how each tool came out.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::tally::Tally;
use super::{Finding, Report, Status};
use crate::error::Error;
use crate::gate::probe;
use crate::protocol::Revision;
use crate::run_log::{Entry, ProbedTool, Probing, Violation};
use crate::text;

/// One row of the table of tools.
#[derive(Clone, Debug)]
pub(crate) struct ToolResult {
    pub tool: ProbedTool,
    pub revision: Revision,
    /// The checks that found something in it, the worst first.
    pub findings: Vec<(String, Status)>,
}

impl ToolResult {
    pub(crate) fn is_reached(&self) -> bool {
        self.tool.is_reached()
    }
}

fn probings<'a>(entries: &[&'a Entry]) -> Vec<&'a Probing> {
    let probings = entries.iter().filter_map(|entry| match entry {
        Entry::Probed(probing) => Some(probing),
        _ => None,
    });
    probings.collect()
}

/// Green means checked: a probe fails if it got to too little of what it was to test.
pub(super) fn judge(entries: &[&Entry], results: &mut Tally) {
    let probings = probings(entries);
    let Some(first) = probings.first() else {
        return;
    };
    let all = || probings.iter().flat_map(|probing| &probing.rows);
    // Prompts and resources count only on a server that has nothing else.
    let has_tools = all().any(|row| row.is_tool) || !first.left_alone.is_empty();
    let rows: Vec<&ProbedTool> = all().filter(|row| row.is_tool || !has_tools).collect();

    let mut violations: Vec<Violation> = cut_off(&probings).into_iter().collect();
    if rows.iter().any(|row| row.is_reached()) {
        violations.extend(first.named.iter().filter_map(|name| unreached(name, &rows)));
        violations.extend(too_few_reached(&rows, first));
    } else {
        violations.push(nothing_reached(has_tools, &rows));
    }
    for probing in probings.iter().filter(|probing| !probing.rows.is_empty()) {
        results.held(probing.revision, &probe::REACHED);
    }
    for violation in violations {
        let finding = Finding::about_the_run(probe::REACHED.complete(violation));
        results.add(first.revision, &probe::REACHED, finding);
    }
}

fn nothing_reached(has_tools: bool, rows: &[&ProbedTool]) -> Violation {
    if !has_tools {
        return Violation::new("tools", "the server lists no tool, so none was called").hint(
            "check that this is the server that you mean, with the options that turn its tools on",
        );
    }
    if rows.is_empty() {
        return Violation::new("tools", "no tool declares readOnlyHint, so none was called")
            .hint("declare `readOnlyHint` on the tools that change nothing, name tools with `--tool`, or pass `--all-tools` if the data is disposable");
    }
    let message = "no probed tool accepted a call, so their own code may never have run";
    Violation::new("tools", format!("{message}{}", why(rows)))
}

/// A name has to be reached. For a pattern, one of its tools will do. One that fits no tool is `probe/tool-listed`.
fn unreached(name: &str, rows: &[&ProbedTool]) -> Option<Violation> {
    let pattern = WildMatch::new(name);
    let fits = |row: &&ProbedTool| row.name == name || pattern.matches(&row.name);
    let named: Vec<&ProbedTool> = rows.iter().copied().filter(fits).collect();
    if named.is_empty() || named.iter().any(|row| row.is_reached()) {
        return None;
    }
    let message = format!(
        "`{name}` was asked for, but accepted no call{}",
        why(&named)
    );
    let hint = "give it what it needs with `--env`, or values that it accepts with `--example`";
    Some(Violation::new(name, message).hint(hint))
}

/// When most tools refuse every call, the cause is usually common to them, such as a token that has expired.
fn too_few_reached(rows: &[&ProbedTool], probing: &Probing) -> Option<Violation> {
    let names = |counts: fn(&ProbedTool) -> bool| -> BTreeSet<&str> {
        let counted = rows.iter().filter(|row| counts(row));
        counted.map(|row| row.name.as_str()).collect()
    };
    let tried = names(|row| row.calls > 0 && row.blocked.is_empty()).len();
    let reached = names(|row| row.is_reached()).len();
    let (is_enough, share) = match probing.min_reached {
        Some(percent) => (reached * 100 >= tried * percent, format!("{percent}%")),
        None => (reached * 3 >= tried, "a third".to_owned()),
    };
    if is_enough {
        return None;
    }
    let message = format!(
        "only {reached} of the {tried} tools that were tried accepted a call, which is under {share}{}",
        why(rows)
    );
    let hint = if probing.stopped_early.is_some() {
        "probing stopped early, so this may be no fault of the server's: let it go on for longer, or give values that the tools accept with `--example`"
    } else {
        "check the server's keys and settings, or give values that its tools accept with `--example`"
    };
    Some(Violation::new("tools", message).hint(hint))
}

/// The end of a sentence, with the refusal that most of these tools gave.
fn why(rows: &[&ProbedTool]) -> String {
    if let Some(blocked) = rows.iter().find_map(|row| row.blocked.first()) {
        return format!("; the sandbox refused {blocked}");
    }
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for refusal in rows.iter().filter_map(|row| row.refusal.as_deref()) {
        *counts.entry(refusal).or_default() += 1;
    }
    match counts.into_iter().max_by_key(|(_, count)| *count) {
        Some((refusal, _)) => format!("; mostly refused with: {refusal}"),
        None => String::new(),
    }
}

/// A probe that spends its own budget has done what it was asked. One that the server ends has not.
fn cut_off(probings: &[&Probing]) -> Option<Violation> {
    if probings.iter().any(|probing| probing.lost_server) {
        let message = "probing stopped early, as the server was gone and no other could be started";
        let hint = "fix what ends the server, and probe again";
        return Some(Violation::new("cut off", message).hint(hint));
    }
    // A tool that never answered may only need another scope. It counts as not reached.
    let rows = probings.iter().flat_map(|probing| &probing.rows);
    let stopped: Vec<&String> = rows
        .filter(|row| row.is_turned_away && row.accepted + row.refused > 0)
        .map(|row| &row.name)
        .collect();
    let message = match probings.iter().find_map(|it| it.rate_limit.as_ref()) {
        _ if !stopped.is_empty() => format!(
            "probing stopped early, as the server began to turn away the calls of {}",
            text::some_of(&stopped, 5)
        ),
        Some(words) => format!("probing stopped early at a rate limit: {words}"),
        None => return None,
    };
    let hint = "lift the rate limit for the test, use credentials that last, or stay within the limit with `--max-calls`";
    Some(Violation::new("cut off", message).hint(hint))
}

/// Findings that `--save-failures` could not write.
pub(super) fn not_saved(entries: &[&Entry]) -> Option<Error> {
    let probings = probings(entries);
    let cause = probings.iter().find_map(|one| one.not_saved.first())?;
    Some(Error::new(
        format!("a finding was not saved as a case: {cause}"),
        "make room, or give `--save-failures` another folder, and probe again with the same seed",
    ))
}

/// Comes after the baseline, and leaves out an SDK's warnings, so that a row shows what the report does.
pub(super) fn tabulate(entries: &[&Entry], report: &mut Report) {
    let probings = probings(entries);
    report.was_interrupted = probings.iter().any(|it| it.was_interrupted);
    report.stopped_early = probings.iter().find_map(|probing| {
        let lost = probing
            .lost_server
            .then(|| "the server was gone".to_owned());
        probing.stopped_early.clone().or(lost)
    });
    for probing in &probings {
        for tool in &probing.rows {
            let results = report
                .results
                .iter()
                .filter(|result| result.revision == probing.revision);
            let mut findings: Vec<_> = results
                .filter_map(|result| {
                    let own = result
                        .findings
                        .iter()
                        .filter(|one| tool.subjects.contains(&one.violation.subject.to_string()))
                        .filter(|one| one.origin.is_none() || one.status >= report.fail_on);
                    Some((result.check.id.clone(), own.map(|one| one.status).max()?))
                })
                .collect();
            findings.sort_by_key(|(_, status)| std::cmp::Reverse(*status));
            report.tools.push(ToolResult {
                tool: tool.clone(),
                revision: probing.revision,
                findings,
            });
        }
        for name in &probing.left_alone {
            if !report.tools_left_alone.contains(name) {
                report.tools_left_alone.push(name.clone());
            }
        }
    }
    if let [_, ..] = &report.tools_left_alone[..] {
        report.remarks.push(format!(
            "left alone, as they do not declare readOnlyHint: {}. Add them with `--tool NAME`, or with `--all-tools` if the data is disposable",
            text::some_of(&report.tools_left_alone, 30)
        ));
    }
}
