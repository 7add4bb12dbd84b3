//! Which entry of a baseline stands for a finding, and whether it excuses it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use wildmatch::WildMatchPattern;

use super::{Entries, Key, Known};
use crate::run_log::{Subject, Violation};
use crate::secrets::{self, MASK};
use crate::text;
use crate::verdict::{CheckResult, Finding};

/// The differences that an entry spells out. The others are counted.
const DIFFERENCES: usize = 20;

pub(super) fn exact_key(result: &CheckResult, violation: &Violation) -> Key {
    Key {
        id: result.check.id.clone(),
        revision: result.revision,
        subject: violation.subject.to_string(),
        step: violation.step,
    }
}

/// The entry with the finding's subject, and with its step or with none.
pub(super) fn key_of<'e>(
    entries: &'e Entries,
    result: &CheckResult,
    finding: &Finding,
) -> Option<&'e Key> {
    let wanted = exact_key(result, &finding.violation);
    let with_step = |step| {
        let found = entries.get_key_value(&Key {
            step,
            ..wanted.clone()
        });
        found.map(|(key, _)| key)
    };
    // If a secret here happens to be `oauth`, the subject `***_login` still has to find the entry `oauth_login`.
    let is_unmasked_form = |key: &&Key| {
        (&key.id, key.revision) == (&wanted.id, wanted.revision)
            && key.step.is_none_or(|step| Some(step) == wanted.step)
            && fits(&wanted.subject, &key.subject)
            && result
                .findings
                .iter()
                .all(|other| other.violation.subject.to_string() != key.subject)
    };
    let unmasked = || {
        let mut keys = wanted.subject.contains(MASK).then(|| entries.keys())?;
        keys.find(is_unmasked_form)
    };
    with_step(wanted.step)
        .or_else(|| with_step(None))
        .or_else(unmasked)
        .or_else(|| key_of_whole_loop(entries, result, finding))
}

/// An entry may name a step in a loop and no position. It stands for the items that got what it holds,
/// or, if it holds nothing, for the first offender alone.
fn key_of_whole_loop<'e>(
    entries: &'e Entries,
    result: &CheckResult,
    finding: &Finding,
) -> Option<&'e Key> {
    let violation = &finding.violation;
    if violation.subject.positions.is_empty() {
        return None;
    }
    let in_any_position = |violation: &Violation| Subject {
        positions: Vec::new(),
        ..violation.subject.clone()
    };
    let subject = in_any_position(violation);
    let (key, known) = [violation.step, None].into_iter().find_map(|step| {
        entries.get_key_value(&Key {
            subject: subject.to_string(),
            step,
            ..exact_key(result, violation)
        })
    })?;
    let is_meant = match &known.found {
        Some(found) => is_described_by(found, violation),
        None => {
            let mut offenders = result.findings.iter().map(|one| &one.violation);
            let first =
                offenders.find(|one| one.step == violation.step && in_any_position(one) == subject);
            first.is_some_and(|first| first.subject == violation.subject)
        }
    };
    is_meant.then_some(key)
}

/// On failure, says why the finding is not the known one.
pub(super) fn excuses(
    known: &Known,
    result: &CheckResult,
    finding: &Finding,
) -> Result<(), String> {
    let violation = &finding.violation;
    let update = "If that is known too, run with `--update-baseline`";
    if known.status < finding.status {
        let status = known.status.name();
        return Err(format!(
            "the baseline knows this only as {status}. {update}"
        ));
    }
    match &known.found {
        Some(found) if !is_described_by(found, violation) => Err(format!(
            "the baseline knows another mismatch here: {}. {update}, or write `*` in `found` for what varies",
            found.join("; ")
        )),
        // Otherwise an entry for a wrong value would excuse a tool that has stopped working altogether.
        None if result.check.is_users_case() && violation.is_error_reply => Err(format!(
            "the baseline's entry has no `found`, so it does not excuse an error. {update}"
        )),
        _ => Ok(()),
    }
}

/// The `found` of a new entry.
pub(super) fn describe(violation: &Violation) -> Vec<String> {
    what_was_found(violation)
        .iter()
        .map(|part| {
            without_own_names(part)
                .replace('*', r"\*")
                .replace(r"\*\*\*", MASK)
        })
        .collect()
}

/// Each place that differs is compared by itself, so that a wildcard cannot swallow a new one.
fn is_described_by(found: &[String], violation: &Violation) -> bool {
    let actual = what_was_found(violation);
    let is_same = |(known, actual): (&String, &String)| {
        // An entry may be older than the masking of a value in it.
        [known.as_str(), &*secrets::mask(known)]
            .into_iter()
            .any(|known| {
                known == actual
                    || is_value(known, actual)
                    || is_value(known, &without_own_names(actual))
                    || (known.contains("<id>") && has_ids_as(known, actual))
            })
    };
    found.len() == actual.len() && found.iter().zip(&actual).all(is_same)
}

/// In `known`, a `*` stands for any text, unless it follows a backslash or is part of a mask.
fn is_value(known: &str, actual: &str) -> bool {
    const STAR: &str = "\u{1}";
    let known = known
        .replace(r"\*", STAR)
        .replace(MASK, &STAR.repeat(MASK.len()));
    fits(&known, &actual.replace('*', STAR))
}

/// Replaces the names that the harness itself makes up anew in each run.
fn without_own_names(text: &str) -> String {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let folder = r"mcp-conform-([a-z]+-)?[0-9A-Za-z]{6}\b([/\\]+[a-z]+-[0-9A-Za-z]{6}\b)?";
        text::regex(&format!("(?<folder>{folder})|n[0-9a-f]{{12}}"))
    });
    let replace = |name: &Captures<'_>| match name.name("folder") {
        Some(_) => "<tmp>",
        None => "<nonce>",
    };
    NAME.replace_all(text, replace).into_owned()
}

/// A value that is masked now may have been stored as `<id>`.
fn has_ids_as(known: &str, actual: &str) -> bool {
    let actual = with_ids(actual);
    is_value(known, &actual) || is_value(known, &actual.replace(MASK, "<id>"))
}

/// What an `<id>` in an entry stands for: a long word with a digit, such as a time, or the name of a temporary folder.
fn with_ids(text: &str) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| text::regex(r"[0-9A-Za-z][0-9A-Za-z:.+-]{7,}"));
    let replace = |word: &Captures<'_>| {
        let is_folder = ["mcp-conform-", "case-"]
            .iter()
            .any(|start| word[0].starts_with(start));
        if is_folder || word[0].contains(|c: char| c.is_ascii_digit()) {
            "<id>".to_owned()
        } else {
            word[0].to_owned()
        }
    };
    WORD.replace_all(text, replace).into_owned()
}

fn what_was_found(violation: &Violation) -> Vec<String> {
    let differences = violation.differences.iter().take(DIFFERENCES);
    let mut parts: Vec<String> = differences
        .map(|one| match one.pointer.as_str() {
            "" => one.actual.clone(),
            pointer => format!("{} at {pointer}", one.actual),
        })
        .collect();
    match violation.differences.len() {
        0 => parts.push(violation.message.clone()),
        1..=DIFFERENCES => {}
        all => parts.push(format!("{} more", all - DIFFERENCES)),
    }
    parts
}

fn fits(pattern: &str, text: &str) -> bool {
    WildMatchPattern::<'*', '\0'>::new(pattern).matches(text)
}
