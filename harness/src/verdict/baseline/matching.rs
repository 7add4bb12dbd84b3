//! Which entry of a baseline stands for a finding, and whether it excuses it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use wildmatch::WildMatchPattern;

use super::{Entries, Key, Known};
use crate::run_log::Violation;
use crate::secrets::MASK;
use crate::verdict::{CheckResult, Finding};

/// The differences that an entry spells out. The others are counted.
const DIFFERENCES: usize = 5;

pub(super) fn exact_key(result: &CheckResult, violation: &Violation) -> Key {
    Key {
        id: result.check.id.clone(),
        revision: result.revision,
        subject: violation.subject.clone(),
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
    // A secret of this machine may spell part of a subject that was stored whole on another.
    let is_unmasked_form = |key: &&Key| {
        (&key.id, key.revision) == (&wanted.id, wanted.revision)
            && key.step.is_none_or(|step| Some(step) == wanted.step)
            && fits(&wanted.subject, &key.subject)
            && (result.findings.iter()).all(|other| other.violation.subject != key.subject)
    };
    let unmasked = || {
        let mut keys = wanted.subject.contains(MASK).then(|| entries.keys())?;
        keys.find(is_unmasked_form)
    };
    (with_step(wanted.step).or_else(|| with_step(None))).or_else(unmasked)
}

/// On failure, says why the finding is not the known one.
pub(super) fn excuses(
    known: &Known,
    result: &CheckResult,
    finding: &Finding,
) -> Result<(), String> {
    let violation = &finding.violation;
    let update = "If that is known too, run with `--update-baseline`";
    match &known.found {
        _ if known.status < finding.status => Err(format!(
            "the baseline knows this only as {}. {update}",
            known.status.name()
        )),
        Some(found) if !fits(found, &what_was_found(violation)) => Err(format!(
            "the baseline knows another mismatch here: {found}. {update}, or write `*` in `found` for what varies"
        )),
        // Otherwise an entry for a wrong value would excuse a tool that has stopped working altogether.
        None if result.check.is_users_case() && violation.is_error_reply => Err(format!(
            "the baseline's entry has no `found`, so it does not excuse an error. {update}"
        )),
        _ => Ok(()),
    }
}

/// The `found` of a new entry. Long words with digits, such as times and generated ids, differ in each run.
pub(super) fn describe(violation: &Violation) -> String {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[0-9A-Za-z][0-9A-Za-z:.+-]{7,}").expect("a fixed pattern"));
    let loosen = |word: &Captures<'_>| match word[0].contains(|c: char| c.is_ascii_digit()) {
        true => "*".to_owned(),
        false => word[0].to_owned(),
    };
    let found = what_was_found(violation);
    WORD.replace_all(&found, loosen).into_owned()
}

fn what_was_found(violation: &Violation) -> String {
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
    // The folder has a random name, which need not have a digit.
    static FOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(mcp-conform|case)-\w{6}\b").expect("a fixed pattern"));
    FOLDER.replace_all(&parts.join("; "), "$1-*").into_owned()
}

fn fits(pattern: &str, text: &str) -> bool {
    WildMatchPattern::<'*', '\0'>::new(pattern).matches(text)
}
