//! The JSON report.

use serde_json::{Map, Value, json};

use super::Rerun;
use super::terminal::Terminal;
use crate::text;
use crate::verdict::{CheckResult, Finding, Origin, Report, Status};

const FORMAT: u32 = 1;

/// Findings listed for one result. The rest are only counted.
const MAX_FINDINGS: usize = 100;
const MAX_DIFFERENCES: usize = 100;

pub(crate) fn render(report: &Report, rerun: Rerun<'_>) -> String {
    let server = &report.server;
    let summary: Map<String, Value> = Status::ALL
        .iter()
        .map(|status| (status.name().to_owned(), report.count(*status).into()))
        .collect();
    let milliseconds = (report.elapsed.as_secs_f64() * 1000.0).round();
    let head = [
        ("format", json!(FORMAT)),
        (
            "server",
            json!({
                "name": server.name,
                "version": server.version,
                "revisions": server.revisions.iter().map(|revision| revision.as_str()).collect::<Vec<_>>(),
                "tools": server.tools,
                "launched": server.launched,
            }),
        ),
        ("summary", summary.into()),
        ("launches", json!(report.launches)),
        ("seconds", json!(milliseconds / 1000.0)),
        ("remarks", json!(report.notes())),
    ];
    // One result a line, so that the report can be searched and compared.
    let has_probed = !report.tools.is_empty() || !report.tools_left_alone.is_empty();
    let head: String = head
        .into_iter()
        .chain(has_probed.then(|| ("probe", super::tools::json(report))))
        .map(|(key, value)| format!("  \"{key}\": {value},\n"))
        .collect();
    let results: Vec<String> = report
        .results
        .iter()
        .map(|entry| format!("\n    {}", result(report, entry, rerun)))
        .collect();
    text::inert_json(&format!(
        "{{\n{head}  \"results\": [{}\n  ]\n}}\n",
        results.join(",")
    ))
}

fn result(report: &Report, result: &CheckResult, rerun: Rerun<'_>) -> Value {
    let findings = &result.findings;
    let mut entry = json!({
        "id": result.check.id,
        "kind": result.check.kind.name(),
        "revision": result.revision.as_str(),
        "status": result.status().name(),
        "red": report.is_red(result),
        "message": super::message(result),
        "rules": result.requirements(findings.first()).iter().map(|row| row.id).collect::<Vec<_>>(),
    });
    if let Some(sdk) = result.origin() {
        entry["origin"] = origin(sdk);
    }
    if !findings.is_empty() {
        entry["text"] = Terminal::plain(rerun).findings([result]).trim().into();
        entry["racy"] = result.check.racy.into();
        entry["findingCount"] = findings.len().into();
        entry["findings"] = findings
            .iter()
            .take(MAX_FINDINGS)
            .map(|found| finding(result, found, rerun))
            .collect();
    }
    entry
}

fn finding(result: &CheckResult, finding: &Finding, rerun: Rerun<'_>) -> Value {
    let violation = &finding.violation;
    let differences = violation.differences.iter().take(MAX_DIFFERENCES).map(|place| {
        let mut entry = json!({"pointer": place.pointer, "line": place.line, "expected": place.expected, "actual": place.actual});
        if !place.text_diff.is_empty() {
            entry["textDiff"] = place.text_diff.clone().into();
        }
        entry
    });
    let frames = violation
        .frames
        .iter()
        .map(|frame| json!({"from": frame.direction.writer(), "text": *frame.text}));
    let mut entry = json!({
        "status": finding.status.name(),
        "subject": violation.subject.to_string(),
        "message": violation.message,
        "hint": violation.hint,
        "links": result.requirements(Some(finding)).iter().map(|row| row.link(result.revision)).collect::<Vec<_>>(),
        "location": violation.location.as_ref().map(|at| json!({"file": *at.file, "line": at.line, "column": at.column})),
        "during": violation.during,
        "differences": differences.collect::<Vec<_>>(),
        "frames": frames.collect::<Vec<_>>(),
        "stderr": violation.stderr,
        "rerun": rerun(result, finding),
    });
    if let Some(sdk) = &finding.origin {
        entry["origin"] = origin(sdk);
    }
    entry
}

fn origin(origin: &Origin) -> Value {
    let mut entry = json!({"sdk": origin.sdk});
    if let Some(cure) = &origin.cure {
        entry["cure"] = cure.as_str().into();
    }
    entry
}
