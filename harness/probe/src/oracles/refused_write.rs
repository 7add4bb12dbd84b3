//! A write that is refused changes nothing.

use super::cause::{Cause, cause};
use super::*;

pub(super) fn check(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (catalog, before, after) = (scene.catalog, change.before, change.after);
    ensure(!change.has_restarted && !after.operation().guess.quotes)?;
    change.refused.iter().find_map(|write| {
        ensure(write.reply.answer == Answer::Refused)?;
        // A log rightly shows what was refused, so this has to be a reader of the records themselves.
        let readers = &catalog.of(write.operation()).shown_by;
        let is_of_its_kind = catalog.has_same_noun(after.operation(), write.operation());
        let is_stored = change.has_gained(write) && readers.contains(&after.operation().index);
        let is_stored = is_stored && (is_of_its_kind || !after.parents.is_empty());
        // The record that it names could be read just before, and now cannot.
        let is_alone = change.writes.is_empty() && change.refused.len() == 1;
        let is_spoilt =
            is_alone && after.asks_for(write) && before.shows_store() && !after.shows_store();
        scene.judge(REFUSED_WRITE, is_stored || is_spoilt)?;
        // An SDK that rejects a result refuses a call that has done its work, which has its own finding.
        ensure(cause(write) != Cause::OutputRejected)?;
        let (mut shows, mut expect) = ("that it was stored", Expect::with_none(&write.brought));
        if !is_stored {
            (shows, expect) = ("the record no longer", Expect::with_any(&before.shown));
        }
        let what = format!(
            "was refused with {}, but {after} shows {shows}",
            write.reply.quoted()
        );
        let finding = Finding::new(REFUSED_WRITE, write, what).inferred_from(after);
        Some(finding.needing([before.id]).expecting(after, expect))
    })
}
