//! The table of probed tools.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::text::{self, inert};
use crate::verdict::{Report, Status, ToolResult};

pub(super) const HEADINGS: [&str; 7] = [
    "tool", "calls", "accepted", "refused", "slowest", "largest", "result",
];
const NAME_WIDTH: usize = 48;

/// `pass`, `not reached`, or the worst status among its findings.
fn outcome(row: &ToolResult) -> &'static str {
    if !row.is_reached() {
        return "not reached";
    }
    let worst = row.findings.first().map(|(_, status)| *status);
    worst.unwrap_or(Status::Pass).name()
}

fn size(bytes: usize) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(0x10_0000)),
    }
}

/// What to paste into `mcp-conform.json`, with the values left to fill in.
fn configuration<'a>(rows: impl Iterator<Item = &'a ToolResult>) -> Option<serde_json::Value> {
    let names = rows.flat_map(|row| &row.tool.wanted_examples);
    let examples = serde_json::Map::from_iter(names.map(|name| (name.clone(), "…".into())));
    (!examples.is_empty()).then(|| serde_json::json!({"example": examples}))
}

/// A row in the words that every report uses. Parts of it are the server's own text.
pub(super) struct Row {
    pub name: String,
    /// From `calls` to `largest`.
    pub figures: [String; 5],
    /// A tool that was not reached is shown as a warning.
    pub status: Status,
    pub outcome: &'static str,
    /// What follows the outcome: the checks that found something.
    pub found: String,
    /// What follows those: the requests that it made.
    pub requests: String,
    pub notes: Vec<String>,
}

/// One for each of `report.tools`, in that order.
pub(super) fn rows(report: &Report) -> Vec<Row> {
    let is_wrapper = report.tools.iter().any(|row| !row.tool.upstream.is_empty());
    let row = |row: &ToolResult| {
        let tool = &row.tool;
        let mut name = text::clip(&tool.name, NAME_WIDTH).into_owned();
        if row.revision != report.tools[0].revision {
            let _ = write!(name, " ({})", row.revision);
        }
        // The outcome has named the first status.
        let groups = row.findings.chunk_by(|one, next| one.1 == next.1);
        let found = groups.enumerate().map(|(index, group)| {
            let ids: Vec<_> = group
                .iter()
                .map(|(id, _)| id.trim_start_matches("probe/"))
                .collect();
            match index {
                0 => format!(": {}", ids.join(", ")),
                _ => format!("; {}: {}", group[0].1.name(), ids.join(", ")),
            }
        });
        Row {
            name,
            figures: [
                tool.calls.to_string(),
                tool.accepted.to_string(),
                tool.refused.to_string(),
                text::duration(tool.slowest),
                size(tool.largest),
            ],
            status: match row.findings.first() {
                Some((_, worst)) => *worst,
                None if row.is_reached() => Status::Pass,
                None => Status::Warn,
            },
            outcome: outcome(row),
            found: found.collect(),
            requests: requests(row, is_wrapper).unwrap_or_default(),
            notes: notes(row),
        }
    };
    report.tools.iter().map(row).collect()
}

/// The methods and hosts of its requests, if any tool of the server has made some.
fn requests(ToolResult { tool, .. }: &ToolResult, is_wrapper: bool) -> Option<String> {
    if tool.upstream.is_empty() {
        return (is_wrapper && tool.is_tool && tool.calls > 0)
            .then(|| " · no request reached the stand-in".to_owned());
    }
    let hosts = tool.upstream.iter().map(|used| {
        let methods: Vec<_> = used.methods.iter().map(String::as_str).collect();
        format!(
            " · {} {}",
            methods.join(","),
            text::clip(&used.host, NAME_WIDTH)
        )
    });
    Some(hosts.collect())
}

fn notes(ToolResult { tool, .. }: &ToolResult) -> Vec<String> {
    let refused = tool
        .refusal
        .as_ref()
        .map(|said| format!("mostly refused with: {said}"));
    let stopped = tool.stopped.as_ref().map(|why| match tool.calls {
        0 => format!("not called, as {why}"),
        _ => format!("left alone after that, as {why}"),
    });
    let slow = match tool.skipped {
        0 => None,
        1 => Some("it is slow, so 1 variant was not sent".to_owned()),
        more => Some(format!("it is slow, so {more} variants were not sent")),
    };
    let blocked = tool
        .blocked
        .iter()
        .map(|what| format!("the sandbox refused {what}"));
    let notes = [refused, stopped, slow, tool.explanation.clone()];
    blocked.chain(notes.into_iter().flatten()).collect()
}

/// Such as "7 of 9 tools reached", if any was probed.
pub(super) fn reach(report: &Report) -> Option<String> {
    let tools = || report.tools.iter().filter(|row| row.tool.is_tool);
    let all: BTreeSet<&str> = tools().map(|row| row.tool.name.as_str()).collect();
    let reached = tools()
        .filter(|row| row.is_reached())
        .map(|row| &row.tool.name);
    let reached = reached.collect::<BTreeSet<_>>().len();
    (!all.is_empty()).then(|| format!("{reached} of {} reached", text::count(all.len(), "tool")))
}

/// How to reach the tools that accepted nothing: a sentence, and the JSON that it leads up to.
pub(super) fn advice(report: &Report) -> Option<(&'static str, String)> {
    let sentence = "To reach the rest, give values that they accept in mcp-conform.json:";
    Some((sentence, configuration(report.tools.iter())?.to_string()))
}

/// Nothing if no tool was probed. `paint` colours text as a status.
pub(super) fn table(report: &Report, paint: impl Fn(Status, &str) -> String) -> String {
    let rows = rows(report);
    if rows.is_empty() {
        return String::new();
    }
    let width = rows
        .iter()
        .map(|row| inert(&row.name).chars().count())
        .fold(HEADINGS[0].len(), usize::max);
    // The margin keeps a server's text from ever starting a line.
    let line = |[name, calls, accepted, refused, slowest, largest, result]: [&str; 7]| {
        format!(
            "│ {name:width$}  {calls:>5}  {accepted:>8}  {refused:>7}  {slowest:>7}  {largest:>8}  {result}\n"
        )
    };
    let mut out = format!("\n{}", line(HEADINGS));
    for row in &rows {
        let [calls, accepted, refused, slowest, largest] = &row.figures;
        let result = paint(row.status, row.outcome) + &inert(&row.found) + &inert(&row.requests);
        out += &line([
            &inert(&row.name),
            calls,
            accepted,
            refused,
            slowest,
            largest,
            &result,
        ]);
        for note in &row.notes {
            let _ = writeln!(out, "│   {}", inert(note));
        }
    }
    if let Some((sentence, json)) = advice(report) {
        let _ = writeln!(out, "│\n│ {sentence}\n│   {}", inert(&json));
    }
    out
}

#[cfg(feature = "cli")]
pub(super) fn json(report: &Report) -> serde_json::Value {
    let rows = report.tools.iter().map(|row| {
        let tool = &row.tool;
        let findings = row
            .findings
            .iter()
            .map(|(id, status)| serde_json::json!({"id": id, "status": status.name()}));
        serde_json::json!({
            "name": tool.name,
            "revision": row.revision.as_str(),
            "status": outcome(row),
            "calls": tool.calls,
            "accepted": tool.accepted,
            "refused": tool.refused,
            "notSent": tool.skipped,
            "slowestSeconds": tool.slowest.as_millis() as f64 / 1000.0,
            "largestBytes": tool.largest,
            "findings": findings.collect::<Vec<_>>(),
            "stopped": tool.stopped,
            "refusal": tool.refusal,
            "upstream": tool.upstream,
            "refusedBySandbox": tool.blocked,
            "explanation": tool.explanation,
            "configuration": configuration([row].into_iter()),
        })
    });
    serde_json::json!({"tools": rows.collect::<Vec<_>>(), "leftAlone": report.tools_left_alone})
}
