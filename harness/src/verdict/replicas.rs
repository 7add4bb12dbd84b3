//! A session that only some replicas know is one finding, however late it was found.

use crate::protocol::Revision;
use crate::run_log::{Entry, OpenFailure};

pub(super) fn split_revisions(entries: &[&Entry]) -> Vec<Revision> {
    let failures = entries.iter().filter_map(|entry| entry.failed_opening());
    let split = failures.filter(|failed| failed.cause == OpenFailure::SplitSession);
    split.map(|failed| failed.revision).collect()
}

/// What was seen in such a revision after its opening has passed or failed by chance. The login before it still counts.
pub(super) fn set_aside(entries: &mut Vec<&Entry>) {
    for revision in split_revisions(entries) {
        let mut is_open = false;
        entries.retain(|entry| {
            if entry.revision() != Some(revision) {
                return true;
            }
            is_open |= matches!(entry, Entry::Discovered(_));
            !is_open || entry.failed_opening().is_some()
        });
    }
}
