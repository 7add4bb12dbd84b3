//! Keeping to the revision that was agreed.

use super::place::Place;
use crate::protocol::Revision;
use crate::rules::{Notes, Rule};

const TITLE: &str = "The server keeps to the negotiated revision";
pub(super) const HINT: &str = "The server uses a feature without looking at the version agreed in `initialize`. Hold it back from older clients, or stop accepting that version.";

rules! {
    RESPECT_VERSION = Rule::specified("lifecycle/respect-version", TITLE, HINT);
    RESPECT_VERSION_ADVISORY = Rule::specified("lifecycle/respect-version-advisory", TITLE, HINT);
}

/// Judges a standard method that `first` introduced. Returns whether the revision has it.
pub(super) fn method(method: &str, first: Revision, at: &Place<'_>, notes: &mut Notes) -> bool {
    let revision = notes.revision;
    for rule in RULES {
        notes.check(rule, first <= revision, || {
            at.member("method").violation(format!(
                "`{method}` came with {first}, but {revision} was agreed"
            ))
        });
    }
    first <= revision
}
