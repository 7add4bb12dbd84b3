//! A write that is refused changes nothing.

use super::cause::{Cause, cause};
use super::*;

pub(super) fn check(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (catalog, after, reader) = (scene.catalog, change.after, change.after.operation());
    ensure(!change.has_restarted && after.is_accepted() && !reader.guess.quotes)?;
    change.refused.iter().find_map(|write| {
        ensure(write.reply.answer == Answer::Refused && !write.brought.is_empty())?;
        // A log rightly shows what was refused, so this has to be a reader of the records themselves.
        ensure(
            catalog
                .of(write.operation())
                .shown_by
                .contains(&reader.index),
        )?;
        ensure(catalog.has_same_noun(reader, write.operation()) || !after.parents.is_empty())?;
        scene.judge(REFUSED_WRITE, change.has_gained(write))?;
        // An SDK that rejects a result refuses a call that has done its work, which has its own finding.
        ensure(cause(write) != Cause::OutputRejected)?;
        let said = write.reply.quoted();
        let what = format!("was refused with {said}, but {after} shows that it was stored");
        let finding = Finding::new(REFUSED_WRITE, write, what).inferred_from(after);
        Some(
            finding
                .needing([change.before.id])
                .expecting(after, Expect::with_none(&write.brought)),
        )
    })
}
