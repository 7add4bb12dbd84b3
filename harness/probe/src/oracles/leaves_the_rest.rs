//! A write leaves other records alone, and the fields that it was not given.

use super::*;

/// The kinds of record that are looked at around one write.
const MOST_KINDS: usize = 5;

/// Makes a write beside a record of each other kind. The files tell a record that is lost from one that is out of view.
pub(super) async fn experiment(walk: &mut Walk<'_>, writer: &Rc<Operation>) -> Flow {
    require(!walk.reads(writer) && writer.guess.role.is_some())?;
    require(!walk.run.driver.writable().is_empty())?;
    let (mut makers, mut views) = (walk.in_order(), Vec::new());
    makers.retain(|it| it != writer && walk.role(it) == Role::Create && walk.of(it).is_quick());
    makers.retain(|it| !walk.lessons(it).shown_by.is_empty());
    for maker in makers.iter().take(MOST_KINDS) {
        let record = tolerate(walk.make(maker, Target::Unused).await)?.map(|it| it.id);
        views.extend(walk.views(maker, record, Scope::Record).into_iter().take(2));
    }
    require(!views.is_empty())?;
    let call = walk.ordinary(writer, Target::New).await?;
    walk.refresh(&views).await?;
    walk.watch(call).await?;
    walk.read(&views).await
}

pub(super) fn check(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (model, after) = (scene.model, change.after);
    let write = change.only_write().filter(|it| it.is_sound())?;
    ensure(change.before.shows_store())?;
    // Where the key is a position, another record moves up into it.
    scene.judge(LEAVES_THE_REST, change.gained.is_subset(&write.brought))?;
    ensure(write.call.arguments.to_string().len() <= 1000)?;
    let is_delete = scene.catalog.role(write.operation()) == Role::Delete;
    change.lost.iter().find_map(|tracer| {
        let (record, name) = (model.write_of(tracer)?, model.field_of(tracer)?);
        ensure(model.last_seen(tracer) < Some(write.id) && change.would_show(record.id))?;
        let is_own = model.belongs(tracer, &write.parents);
        let finding = if is_own && !is_delete && is_other_field(scene, change, record, &name) {
            let what = format!("was not given `{name}`, but after it {after} no longer shows that");
            Finding::new(LEAVES_THE_REST, write, what).of_kind("another field")
        } else if !is_other_record(scene, change, record) && !is_erased(scene, write, tracer) {
            return None;
        } else if is_delete {
            let what =
                format!("was accepted, and another record is gone: {after} no longer shows it");
            Finding::new(DELETED_GONE, write, what).of_kind("another record")
        } else {
            let what = format!("changed another record: {after} no longer shows its `{name}`");
            Finding::new(LEAVES_THE_REST, write, what).of_kind("another record")
        };
        let finding = finding.inferred_from(change.before).showing(after);
        Some(
            finding
                .needing([record.id])
                .expecting(after, Expect::with_any([tracer])),
        )
    })
}

/// Whether the write was about other fields than `name`, which `earlier` gave to the same record.
fn is_other_field(scene: &Scene<'_>, change: &Change<'_>, earlier: &Outcome, name: &str) -> bool {
    let (write, values) = (change.writes[0], change.writes[0].call.own_values());
    let writer = write.operation();
    let is_about_it = |(at, value): &(String, &Value)| {
        let is_prose = names::PROSE.fit(name) && names::PROSE.fit(at) && !writer.takes(name);
        is_prose || names::mentions(at, name) || names::REPLACING.fit(&format!("{at} {value}"))
    };
    let is_kept = change.after.parents == write.parents
        && scene.model.shows_any(change.after, &write.parents);
    if writer.guess.replaces
        || values.iter().any(is_about_it)
        || write.call.arguments.get(name).is_some()
    {
        return false;
    }
    if writer.takes(name) {
        // A default says what becomes of a field that is left out.
        let has_default = writer
            .view(name)
            .get("default")
            .is_some_and(|it| !it.is_null());
        let is_update = change.has_gained(write) || (is_kept && !values.is_empty());
        return write.names(earlier) && is_update && !has_default;
    }
    // Each text of the write may stand for one field of another name.
    let is_choice = |at: &str| !writer.view(&json::name_at(at)).choices().is_empty();
    let texts = values
        .iter()
        .filter(|(at, it)| !it.is_number() && !it.is_boolean() && !is_choice(at));
    let lost: BTreeSet<String> = change
        .lost
        .iter()
        .filter_map(|it| scene.model.field_of(it))
        .collect();
    let is_named = matches!(writer.guess.role, Some(Role::Update | Role::Create));
    let is_told = names::mentions(&format!("{} {}", writer.name, writer.description()), name);
    is_kept && is_named && !is_told && earlier.operation() != writer && lost.len() > texts.count()
}

/// A key that was picked from the edges of its range may be that of any record.
fn picks_blindly(call: &Call) -> bool {
    let mut values = call.own_values();
    values.retain(|(at, _)| call.links.is_empty() || call.varied.contains(at));
    values
        .iter()
        .any(|(_, it)| it.as_f64() < Some(1000.0) && !tracer::is_in(it))
}

/// Whether the write is about one record, and `record` is another of that kind which it does not name.
fn is_other_record(scene: &Scene<'_>, change: &Change<'_>, record: &Outcome) -> bool {
    let write = change.writes[0];
    let (catalog, call, maker) = (scene.catalog, &write.call, record.operation());
    if write.names(record) || !catalog.of(maker).makes_many || catalog.role(maker) != Role::Create {
        return false;
    }
    if let Some(target) = scene.model.parents(write).find(|it| it.is_beside(record)) {
        // Two records that were given one id are the fault of their maker, which is reported for that.
        let has_id = target.held.is_empty() && target.reply.text.contains(char::is_numeric);
        let has_same_id = has_id && target.reply.text == record.reply.text;
        return !picks_blindly(call) && !has_same_id;
    }
    if write.is_beside(record) {
        // A reader of one record that names none shows whichever is open.
        let before = scene
            .model
            .writes_before(write.id)
            .filter(|it| it.is_beside(write) && change.before.shows(it));
        let is_switch = change.after.parents.is_empty()
            && change.has_gained(write)
            && before.count() == 1
            && !change.after.operation().guess.searches;
        return !is_switch && (!picks_blindly(call) || call.is_ordinary());
    }
    // A delete whose only argument names nothing.
    let readers = &catalog.of(write.operation()).shown_by;
    let has_key = call.varied.len() == 1 && call.links.is_empty() && call.own_values().len() == 1;
    let is_delete = catalog.role(write.operation()) == Role::Delete;
    is_delete
        && has_key
        && !picks_blindly(call)
        && !readers.is_disjoint(&catalog.of(maker).shown_by)
}

/// Whether a write that names a record has wiped from the files the text of one that has nothing to do with that.
fn is_erased(scene: &Scene<'_>, write: &Outcome, tracer: &String) -> bool {
    let (model, writer) = (scene.model, write.operation());
    let mut entries = scene.history.entries().iter().rev();
    let entry = entries.find(|it| it.only().is_some_and(|it| it.id == write.id));
    let files = entry.and_then(|it| it.effects.files.as_ref());
    let Some(record) = model
        .write_of(tracer)
        .filter(|_| files.is_some_and(|it| it.erased.contains(tracer)))
    else {
        return false;
    };
    // A record can be in another without naming it, but not if it was there first.
    let is_older = write.parents.iter().all(|it| *it > record.id);
    let may_hold_it = write.call.reads_other_data() && scene.catalog.role(writer) == Role::Delete;
    let is_shared = |value: &Value| {
        value != crate::TMP && record.call.own_values().iter().any(|it| it.1 == value)
    };
    let has_its_name = write
        .call
        .own_values()
        .iter()
        .any(|it| it.1.is_string() && is_shared(it.1));
    let is_aimed =
        !write.call.links.is_empty() && writer.guess.role.is_some() && !writer.guess.replaces;
    is_aimed && is_older && !may_hold_it && !has_its_name
}
