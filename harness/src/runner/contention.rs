//! Telling a server that cannot run twice at once from one that is broken.

use super::Run;
use crate::case::Case;
use crate::protocol::Revision;
use crate::rules::{Violation, lifetime};
use crate::steps::Attempt;
use crate::verdict::Verdict;

/// How servers speak of a lock or a port that is taken. It only ever leads to a second try.
const TAKEN: [&str; 5] = [
    "locked",
    "lock is held",
    "already in use",
    "already running",
    "eaddrinuse",
];

/// Whether the case is worth running again with no other launch alive.
pub(super) fn may_be_contention(attempt: &Attempt, case: &Case) -> bool {
    let speaks_of_a_lock = |(message, stderr): (&String, &Vec<String>)| {
        let mut lines = stderr
            .iter()
            .chain([message])
            .map(|line| line.to_lowercase());
        lines.any(|line| TAKEN.iter().any(|words| starts_a_word(&line, words)))
    };
    // Any other case may be about a race for a lock, which a second try would hide.
    let is_innocent = case.is_built_in() && case.uses_bare_target();
    !matches!(attempt.verdict, Verdict::Pass)
        && (attempt.failed_at_startup
            || (is_innocent && complaints(attempt, case).any(speaks_of_a_lock)))
}

/// So that "blocked" and "unlocked" are no word of a lock.
fn starts_a_word(line: &str, words: &str) -> bool {
    (line.match_indices(words)).any(|(at, _)| !line[..at].ends_with(char::is_alphabetic))
}

/// The message and the stderr of what was found in this case.
fn complaints<'a>(
    attempt: &'a Attempt,
    case: &'a Case,
) -> impl Iterator<Item = (&'a String, &'a Vec<String>)> {
    let findings = match &attempt.verdict {
        Verdict::Found(findings) => &findings[..],
        _ => &[],
    };
    let entries = (attempt.records.iter().flat_map(|record| &record.entries)).rev();
    let own = entries.filter(|entry| entry.during.as_ref() == Some(&case.id));
    (findings.iter().map(|one| (&one.message, &one.stderr)))
        .chain(own.map(|entry| (&entry.violation.message, &entry.stderr)))
}

impl Run<'_> {
    /// Stops the attempt's server, keeps only what earlier cases found on it, and gives the evidence for [`Self::go_serial`].
    pub(super) async fn set_aside(
        &self,
        mut attempt: Attempt,
        case: &Case,
        revision: Revision,
    ) -> (String, Vec<String>) {
        let evidence = complaints(&attempt, case)
            .next()
            .map(|(message, stderr)| (message.clone(), stderr.clone()));
        if let Some(server) = attempt.shared_server.take() {
            attempt.records.push(self.context.retire(&server).await);
        }
        for mut record in attempt.records {
            (record.entries).retain(|entry| entry.during.as_ref() != Some(&case.id));
            self.ledger.borrow_mut().record(revision, record);
        }
        evidence.unwrap_or_else(|| ("it refused its opening".to_owned(), Vec::new()))
    }

    /// A launch that failed beside another has worked alone. `evidence` is that failure and its stderr.
    pub(super) fn go_serial(&self, revision: Revision, (what, stderr): (String, Vec<String>)) {
        self.context.serial.set(true);
        let message = format!(
            "the server works alone, but not beside another copy, so launches took turns: {what}"
        );
        self.ledger.borrow_mut().violation(
            revision,
            &lifetime::RUNS_TWICE,
            Violation::new("second copy", message),
            stderr,
        );
    }
}
