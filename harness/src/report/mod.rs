//! Reports. Each is a function of a [`Report`](crate::verdict::Report), and
//! treats every string in it as untrusted text.

#[cfg(feature = "cli")]
pub(crate) mod github;
#[cfg(feature = "cli")]
pub(crate) mod html;
#[cfg(feature = "cli")]
mod items;
#[cfg(feature = "cli")]
pub(crate) mod json;
#[cfg(feature = "cli")]
pub(crate) mod junit;
#[cfg(feature = "cli")]
pub(crate) mod markdown;
pub(crate) mod sdk;
pub(crate) mod terminal;
mod tools;

use crate::pattern::Difference;
use crate::text;
use crate::verdict::{CheckResult, Finding, Origin, Report};

/// Gives the command that reruns a finding alone, which is empty if there is none.
pub(crate) type Rerun<'a> = &'a dyn Fn(&CheckResult, &Finding) -> String;

/// A result in one line.
pub(crate) fn message(result: &CheckResult) -> String {
    if !result.findings.is_empty() {
        let findings = result.findings.iter();
        return first_few(result, findings, |one| vec![one.violation.message.clone()]).join("; ");
    }
    match &result.skip {
        Some(skip) => skip.to_string(),
        None => result.check.title.clone(),
    }
}

/// The first few of a check's findings, each as `describe` gives it, and a count of the rest.
fn first_few<'a>(
    result: &CheckResult,
    findings: impl ExactSizeIterator<Item = &'a Finding>,
    describe: impl Fn(&Finding) -> Vec<String>,
) -> Vec<String> {
    const SHOWN: usize = 5;
    let count = findings.len();
    let mut lines: Vec<_> = findings.take(SHOWN).flat_map(describe).collect();
    if count > SHOWN {
        lines.push(format!("and {} more", count - SHOWN));
    }
    if result.check.racy {
        lines.push(RACY.to_owned());
    }
    lines
}

/// The name and the version that the server gives.
fn given_name(report: &Report) -> Option<String> {
    let parts = [&report.server.name, &report.server.version];
    let parts = parts.into_iter().flatten().map(|part| text::clip(part, 80));
    let name = parts.collect::<Vec<_>>().join(" ").trim().to_owned();
    (!name.is_empty()).then_some(name)
}

/// The revisions that the server speaks, and how many tools it has.
fn facts(report: &Report) -> Vec<String> {
    let server = &report.server;
    if server.revisions.is_empty() {
        return vec!["could not be opened".to_owned()];
    }
    let revisions: Vec<_> = server.revisions.iter().map(|one| one.as_str()).collect();
    let mut facts = vec![revisions.join(", ")];
    facts.extend(server.tools.map(|tools| text::count(tools, "tool")));
    facts
}

/// The place that differs, and the lines of its diff.
fn difference(place: &Difference) -> (String, Vec<String>) {
    let mut heading = match place.pointer.as_str() {
        "" => "the whole".to_owned(),
        pointer => text::clip(pointer, 300).into_owned(),
    };
    if let Some(line) = place.line {
        heading += &format!(" (line {line})");
    }
    if !place.text_diff.is_empty() {
        return (heading, place.text_diff.clone());
    }
    let (expected, actual) = (&place.expected, &place.actual);
    (
        heading,
        vec![format!("- {expected}"), format!("+ {actual}")],
    )
}

fn last(lines: &[String], most: usize) -> &[String] {
    &lines[lines.len().saturating_sub(most)..]
}

/// Says that a finding is not the author's own.
fn origin(Origin { sdk, cure }: &Origin) -> String {
    let cure = cure.as_ref().map(|cure| format!("; {cure}"));
    format!(
        "the smallest server on {sdk} has this too{}",
        cure.unwrap_or_default()
    )
}

const RACY: &str = "this depends on timing, so it may vary between runs";
