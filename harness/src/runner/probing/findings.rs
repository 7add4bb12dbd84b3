//! What probing found, as violations for the log and as case files.

use std::path::{Path, PathBuf};

use mcp_conform_probe::{self as engine, Detail, Finding, Reported, Spelling};
use mcp_conform_upstream::token_entry;
use serde_json::{Value, json};

use crate::case::write::{literal, render};
use crate::error::Result;
use crate::files::{Existing, write_atomically};
use crate::gate::probe::RULES;
use crate::rules::Rule;
use crate::run_log::{Circumstance, Frame, RuleViolation, Subject, Violation};
use crate::{secrets, stderr};

const NOT_REPEATED: &str =
    "; it did not happen again, so the case can pass while the fault is still there";

fn rule_of(finding: &Finding) -> Option<&'static Rule> {
    RULES.iter().copied().find(|rule| rule.id == finding.check)
}

pub(super) fn violation(reported: &Reported) -> RuleViolation {
    let finding = &reported.finding;
    let own = Violation::new("", &finding.message);
    let given = finding
        .violation
        .as_ref()
        .and_then(|it| it.downcast_ref::<Violation>());
    let mut violation = Violation {
        message: own.message.clone(),
        needed_tools: reported.tools.clone(),
        ..given.cloned().unwrap_or(own)
    };
    let label = finding.operation.label();
    violation.subject = match &finding.detail {
        Detail::None => Subject::default().in_tool(label),
        Detail::Argument(pointer) => Subject::from(format!("{label} {pointer}")).in_tool(label),
        Detail::Kind(kind) => Subject::from(format!("{label}: {kind}")).in_tool(label),
        Detail::Wire(_) => violation.subject.in_tool(label),
        Detail::Server => Subject::from("server"),
    };
    let frames = finding.frames.values();
    let frames = frames.filter_map(|it| it.downcast_ref::<Vec<Frame>>());
    violation.frames.extend(frames.flatten().cloned());
    violation.stderr.extend(stderr::excerpt(&finding.stderr));
    violation.hint = finding.hint.map(str::to_owned).or(violation.hint);
    violation
        .circumstances
        .extend(finding.circumstances.iter().map(circumstance));
    match rule_of(finding) {
        Some(rule) => rule.violated(violation),
        None => RuleViolation {
            rule: finding.check.clone(),
            violation,
        },
    }
}

fn circumstance(found: &engine::Circumstance) -> Circumstance {
    macro_rules! same_names {
        ($($name:ident)*) => {
            match found {
                $(engine::Circumstance::$name => Circumstance::$name,)*
            }
        };
    }
    same_names!(
        BeyondBound CommonlyTolerated MeaningfulValue MuchWorkAsked MeantToWait ExistingData DeclaredFailure
        NotFound InternalErrorCode SilenceRecommended Finished NotRepeated
    )
}

/// Writes the finding as a case, and gives a remark on that. `client` is the script that the calls need, if any.
pub(super) fn save(
    folder: &Path,
    reported: &Reported,
    violation: &Violation,
    client: Option<&Value>,
) -> Result<String> {
    let finding = &reported.finding;
    let (check, label) = (
        &finding.check,
        secrets::mask(&finding.operation.label()).into_owned(),
    );
    let spelling = Spelling {
        literal: &literal,
        mask: &|text| secrets::mask(text).into_owned(),
    };
    let Some(steps) = reported.case_steps(&spelling) else {
        return Ok(format!(
            "no case can say what {check} found in `{label}`, so none was saved"
        ));
    };
    let caveat = if reported.reproduces == Some(false) {
        NOT_REPEATED
    } else {
        ""
    };
    let mut case = json!({
        "format": 1,
        "title": format!("{label}: {}", rule_of(finding).map_or(check.as_str(), |rule| rule.title)),
        "description": format!("Found by probing, as {check}{caveat}."),
        "recorded": true,
        "savedFailure": true,
        "level": violation.effective_level().name(),
        "steps": steps,
    });
    if let Some(rule) = rule_of(finding) {
        case["hint"] = rule.hint.into();
    }
    if let Some((any_other, own)) = finding.script.split_last() {
        // The server may have logged in at its start, which no step shows.
        let mut script = [own, &[token_entry(), any_other.clone()]].concat();
        for entry in &mut script {
            // Some APIs take their key in the path. The mask fits any other key there.
            let url = secrets::mask(entry["url"].as_str().unwrap_or_default()).into_owned();
            entry["url"] = url.into();
        }
        case["upstream"] = literal(&script.into());
    }
    if let Some(client) = client {
        case["client"] = client.clone();
    }
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let name: String = label.chars().take(80).map(plain).collect();
    let stem = format!("{name}-{}", check.rsplit('/').next().unwrap_or_default());
    let path = write_new(folder, &stem, &render(&case))?;
    Ok(format!(
        "saved a case for {check} as {}{caveat}",
        path.display()
    ))
}

/// A file that holds anything else is left alone.
fn write_new(folder: &Path, stem: &str, text: &str) -> Result<PathBuf> {
    let mut path = folder.join(format!("{stem}.json"));
    for number in 2.. {
        if path.symlink_metadata().is_err() {
            break;
        }
        if std::fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            return Ok(path);
        }
        path = folder.join(format!("{stem}-{number}.json"));
    }
    write_atomically(&path, text.as_bytes(), Existing::Refuse).map(|()| path)
}
