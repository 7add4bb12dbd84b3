//! The table of probed tools.

use std::fmt::Write;

use crate::text::{self, inert};
use crate::verdict::{Report, Status, ToolResult};

const HEADINGS: [&str; 7] = [
    "tool", "calls", "accepted", "refused", "slowest", "largest", "result",
];
const NAME_WIDTH: usize = 48;

/// `pass`, `not reached`, or the worst status among its findings.
fn outcome(row: &ToolResult) -> &'static str {
    match row.findings.first() {
        _ if !row.is_reached() => "not reached",
        Some((_, status)) => status.name(),
        None => Status::Pass.name(),
    }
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

/// Nothing if no tool was probed. `paint` colours text as a status.
pub(super) fn table(report: &Report, paint: impl Fn(Status, &str) -> String) -> String {
    let rows = &report.tools;
    if rows.is_empty() {
        return String::new();
    }

    let name = |row: &ToolResult| {
        let name = inert(&text::clip(&row.tool.name, NAME_WIDTH)).into_owned();
        if row.revision == rows[0].revision {
            name
        } else {
            format!("{name} ({})", row.revision)
        }
    };
    let width =
        (rows.iter().map(|row| name(row).chars().count())).fold(HEADINGS[0].len(), usize::max);
    // The margin keeps a server's text from ever starting a line.
    let line = |[name, calls, accepted, refused, slowest, largest, result]: [&str; 7]| {
        format!(
            "│ {name:width$}  {calls:>5}  {accepted:>8}  {refused:>7}  {slowest:>7}  {largest:>8}  {result}\n"
        )
    };
    let mut out = format!("\n{}", line(HEADINGS));
    for row in rows {
        let tool = &row.tool;
        let worst = row.findings.first().map(|(_, status)| *status);
        let status = worst.unwrap_or(if row.is_reached() {
            Status::Pass
        } else {
            Status::Warn
        });
        let ids = Vec::from_iter(
            row.findings
                .iter()
                .map(|(id, _)| id.trim_start_matches("probe/")),
        );
        let found = if ids.is_empty() {
            String::new()
        } else {
            format!(": {}", ids.join(", "))
        };
        let result = paint(status, outcome(row)) + &inert(&found);
        let [calls, accepted, refused] =
            [tool.calls, tool.accepted, tool.refused].map(|it| it.to_string());
        out += &line([
            &name(row),
            &calls,
            &accepted,
            &refused,
            &text::duration(tool.slowest),
            &size(tool.largest),
            &result,
        ]);
        let notes = [
            (tool.refusal.as_ref()).map(|said| format!("mostly refused with: {said}")),
            (tool.stopped.as_ref()).map(|why| {
                format!(
                    "{}, as {why}",
                    if tool.calls == 0 {
                        "not called"
                    } else {
                        "left alone after that"
                    }
                )
            }),
            (tool.skipped > 0).then(|| {
                format!(
                    "it is slow, so {} not sent",
                    text::count(tool.skipped, "variant")
                        + if tool.skipped == 1 { " was" } else { " were" }
                )
            }),
        ];
        for note in notes.into_iter().flatten() {
            let _ = writeln!(out, "│   {}", inert(&note));
        }
    }
    if let Some(configuration) = configuration(rows.iter()) {
        let _ = writeln!(
            out,
            "│\n│ To reach the rest, give values that they accept in mcp-conform.json:\n│   {}",
            inert(&configuration.to_string())
        );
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
            "findings": Vec::from_iter(findings),
            "stopped": tool.stopped,
            "refusal": tool.refusal,
            "configuration": configuration([row].into_iter()),
        })
    });
    serde_json::json!({"tools": Vec::from_iter(rows), "leftAlone": report.tools_left_alone})
}
