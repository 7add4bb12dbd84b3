//! What a tool has deleted is gone, or at least marked.

use super::*;

pub(super) fn check(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (model, catalog, before, after) = (scene.model, scene.catalog, change.before, change.after);
    let write = change.only_write().filter(|it| it.is_sound())?;
    let (call, writer, reader) = (&write.call, write.operation(), after.operation());
    // Of a comment and its note, the comment is what is deleted.
    let record = model.parents(write).last().filter(|it| before.shows(it))?;
    let is_meant = catalog.is_meant_to(writer, Role::Delete, record.operation());
    let is_meant = is_meant && call.is_ordinary() && call.texts().is_empty() && !writer.has_guard();
    ensure(is_meant || catalog.of(reader).sees_deleted.contains(&write.shape))?;
    // A reader of the history rightly shows what another no longer does.
    let has_had_effect = record
        .brought
        .iter()
        .any(|it| model.written[it].removed_by.is_some());
    let is_bound = !has_had_effect || catalog.is_meant_to(reader, Role::Read, record.operation());
    let is_untouched = change.lost.is_empty() && before.facts() == after.facts();
    scene.judge(
        DELETED_GONE,
        is_untouched && is_bound && !is_marked_elsewhere(scene, write),
    )?;
    let finding = Finding::belied(
        DELETED_GONE,
        write,
        after,
        "still gives the record as before",
    );
    let gone = Expect::with_none(before.shown.intersection(&record.brought));
    Some(finding.needing([before.id]).expecting(after, gone))
}

/// Whether another view still shows the record but has changed, as where it is only marked as deleted.
fn is_marked_elsewhere(scene: &Scene<'_>, write: &Outcome) -> bool {
    let later = scene.history.outcomes().take_while(|it| it.id > write.id);
    let later = later.filter(|it| scene.model.shows_any(it, &write.parents));
    let mut changes = later.filter_map(|it| scene.model.change(it));
    changes.any(|it| !it.is_quiet() && !it.facts(scene.catalog).is_empty())
}
