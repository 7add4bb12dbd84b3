//! Each text that a write was given is what the record then holds.

use super::*;
use crate::generate::SHORT_TEXT;

/// The record that was just made or updated has a member of that very name, and it is empty.
pub(super) fn check_created(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    let write = scene.last_write(reading)?;
    let is_update =
        scene.catalog.role(write.operation()) == Role::Update && !write.operation().has_guard();
    let is_updated =
        is_update && reading.asks_for(write) && scene.model.shows_any(reading, &write.parents);
    ensure(
        reading.call.is_ordinary()
            && (is_updated || (reading.names(write) && reading.shows(write))),
    )?;
    // An argument of a tool with several actions may be meant for another of them.
    ensure(write.operation().action.is_none())?;
    let members = json::leaves(&reading.reply.data()?.1);
    write
        .call
        .texts()
        .into_iter()
        .find_map(|(pointer, text, tracer)| {
            // An open object goes by its own name.
            let name = json::name_at(pointer.trim_end_matches("/probe"));
            let mut same = members.iter().filter(|(at, _)| json::name_at(at) == name);
            let (_, value) = same.next().filter(|_| same.next().is_none())?;
            scene.judge(
                WRITE_READS_BACK,
                [json!(null), json!(""), json!([]), json!({})].contains(value),
            )?;
            // One reader may leave out what another shows, and a key that names nothing may be dropped.
            ensure(
                !scene
                    .catalog
                    .of(write.operation())
                    .fields_shown
                    .contains(&json::name_at(&pointer)),
            )?;
            ensure(
                text.len() < SHORT_TEXT
                    && !names::is_identifier(&name)
                    && !names::SECRET.fit(&name),
            )?;
            let what = format!("shows `{name}` as {value}");
            let finding = Finding::belied(WRITE_READS_BACK, write, reading, what).at(&pointer);
            Some(finding.expecting(reading, Expect::with_any([&tracer])))
        })
}

/// Whether all that the call has is this old name and a new one, as `from` and `to`.
fn is_renamed(call: &Call, old: &str) -> bool {
    let is_old_name = |at: &str| {
        let name = json::name_at(at);
        // Beside another key, a `parent` or a `target` is where the record is, and not what is renamed.
        let is_old = names::is_old(&name) || (call.links.len() == 1 && names::is_reference(&name));
        is_old && json::plain(call.at(at)).contains(old)
    };
    let has_it = call.links.iter().any(|it| is_old_name(&it.argument));
    has_it && call.operation.guess.renames && call.texts().len() == 1
}

/// The record still shows the old text of that name, and not the new.
pub(super) fn check_updated(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (model, catalog, after) = (scene.model, scene.catalog, change.after);
    let write = change
        .only_write()
        .filter(|it| it.is_sound() && !it.brought.is_empty())?;
    let (texts, reader) = (write.call.texts(), after.operation());
    // A switch or a choice may rightly keep the old text.
    let is_text = |at: &String| {
        !write.call.varied.iter().any(|it| json::is_within(at, it))
            || tracer::is_in(write.call.at(at))
    };
    let is_only_text =
        !write.operation().has_guard() && write.call.own_values().iter().all(|it| is_text(&it.0));
    texts.iter().find_map(|(pointer, text, new)| {
        let name = json::name_at(pointer);
        let record_of = |it: &String| model.write_of(it).filter(|it| write.names(it));
        let is_replaced =
            |it: &String| model.field_of(it).as_ref() == Some(&name) || is_renamed(&write.call, it);
        let is_old = |it: &&String| record_of(it).is_some() && is_replaced(it);
        let old = change.before.shown.iter().find(is_old)?;
        let maker = record_of(old)?.operation();
        let is_meant = is_only_text && catalog.is_meant_to(write.operation(), Role::Update, maker);
        ensure(is_meant || catalog.of(reader).sees_replaced.contains(&write.shape))?;
        scene.judge(
            WRITE_READS_BACK,
            after.held.contains(old) && !after.held.contains(new),
        )?;
        // A reader of earlier versions rightly shows the old text, where another shows the new.
        ensure(model.last_seen(new).is_none() || catalog.is_meant_to(reader, Role::Read, maker))?;
        ensure(text.len() < SHORT_TEXT)?;
        let what = format!("still shows the old `{}`", model.field_of(old)?);
        let finding = Finding::belied(WRITE_READS_BACK, write, after, what).at(pointer);
        Some(
            finding
                .needing([change.before.id])
                .expecting(after, Expect::with_any([new])),
        )
    })
}
