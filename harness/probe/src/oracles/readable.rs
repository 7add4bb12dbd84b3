//! What a write has acknowledged can be read, by the text that it was given, also if other writes were in flight with it.

use super::*;
use crate::finding::any_of;
use crate::generate::Source;

/// What follows a tracer in a name as people write one. No search takes any of it for an operator.
const SPELLINGS: [&str; 3] = [" and Co", "-b", "é"];

/// Several writes at once, and then one alone, which shows that a list still had room.
pub(super) async fn write_together(walk: &mut Walk<'_>, writer: &Rc<Operation>) -> Flow {
    require(walk.role(writer) == Role::Create && walk.of(writer).is_quick())?;
    let rich = walk.of(writer).rich.clone();
    let first = walk
        .write_and_read(writer, &rich, Scope::Neighbours)
        .await?;
    let mut calls = Vec::new();
    for _ in 0..=TOGETHER {
        calls.push(walk.build(writer, &rich, Target::of(&first.call)).await?);
    }
    let last = calls.split_off(TOGETHER);
    let lists = walk.views(writer, first.call.context, Scope::Neighbours);
    for made in walk.at_once(calls).await? {
        let lookups = walk.views(writer, Some(made.id), Scope::Record);
        let own = lookups
            .into_iter()
            .find(|it| it.owners().contains(&made.id));
        walk.read(own.as_slice()).await?;
    }
    walk.read(&lists).await?;
    walk.at_once(last).await?;
    walk.read(&lists).await
}

/// Writes each text plainly and then in other spellings, and asks for it in each place that takes such text.
pub(super) async fn spell(walk: &mut Walk<'_>, writer: &Rc<Operation>) -> Flow {
    require(walk.role(writer) == Role::Create && walk.of(writer).is_quick())?;
    let (rich, mut fields) = (walk.of(writer).rich.clone(), walk.members(writer));
    let recipe = walk.recipe(writer).with(&rich);
    fields.retain(|it| {
        it.view.kind() == "string" && recipe.has(&it.pointer) && recipe.has_own_text(&it.pointer)
    });
    for field in fields.iter().take(5) {
        let plain = recipe
            .value(&field.pointer)
            .map(json::plain)
            .unwrap_or_default();
        let word = tracer::first(&plain).ok_or(Halt::Skip)?;
        let mut spellings = vec![word.clone(), word.replacen('p', "P", 1)];
        spellings.extend(SPELLINGS.map(|it| format!("{word}{it}")));
        let places = places_for(walk, writer, &field.name);
        for spelling in spellings.iter().filter(|_| !places.is_empty()) {
            // Prose has a word that all records share, by which a search would find them all.
            let text = plain
                .split(' ')
                .next()
                .unwrap_or(&plain)
                .replace(&word, spelling);
            let variant = rich.and(&Variant::set(&field.pointer, text));
            let Some(write) = tolerate(walk.try_out(writer, &variant).await)? else {
                continue;
            };
            for (reader, by_it) in places.iter().filter(|_| write.is_accepted()) {
                let read = walk.read_of(reader, by_it, Some(write.id));
                walk.read(read.as_slice()).await?;
            }
        }
    }
    Ok(())
}

/// The readers of what `writer` makes, each with an edit that asks it for a record by the text of this field.
fn places_for(walk: &Walk<'_>, writer: &Operation, field: &str) -> Vec<(Rc<Operation>, Variant)> {
    let (operation, name, mut places) = (writer.index, field.to_owned(), Vec::new());
    let source = Source { operation, name };
    let readers = walk
        .lessons(writer)
        .shown_by
        .iter()
        .map(|it| walk.operation(*it));
    for reader in readers.filter(|it| walk.is_view(it)) {
        for member in walk
            .members(&reader)
            .iter()
            .filter(|it| it.view.kind() == "string")
        {
            let is_linked = walk.recipe(&reader).links.get(&member.pointer) == Some(&source);
            let is_alike = walk
                .run
                .catalog
                .likeness(&reader, &member.name, operation, field)
                > 1;
            if is_linked || is_alike || names::QUERY.fit(&member.name) {
                places.push((
                    reader.clone(),
                    Variant::at(&member.pointer, Fill::Link(source.clone())),
                ));
            }
        }
    }
    places.into_iter().take(4).collect()
}

/// A reader that is asked for a record by its key finds it.
pub(super) fn check(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    let (catalog, call, reader) = (scene.catalog, &reading.call, reading.operation());
    // Only the latest writes are judged, since any later one may have removed the record.
    let mut latest = scene.model.writes_before(call.id);
    let last = latest
        .next()
        .filter(|it| scene.model.last_change() <= Some(it.id))?;
    let together = latest.take_while(|it| it.is_together && last.is_together);
    let mut asked = [last]
        .into_iter()
        .chain(together)
        .filter(|it| reading.asks_for(it));
    let write = asked
        .next()
        .filter(|it| it.is_sound() && asked.next().is_none())?;
    ensure(call.is_valid() && call.varied.iter().all(|at| call.is_linked(at)))?;
    let (maker, role) = (write.operation(), catalog.role(write.operation()));
    // A tool that fills a record is taken for an update once it has overwritten some of it.
    ensure(role == Role::Create || (role == Role::Update && !reading.names(write)))?;
    ensure(write.brought.len() == write.call.texts().len() && has_fair_key(write, call))?;
    // A reader that finds nothing at all is known only by its name.
    let is_own_id = |it: &crate::call::Link| {
        it.place.is_some()
            && catalog.likeness(reader, &json::name_at(&it.argument), maker.index, &it.name) == 4
    };
    let finds_none = catalog.of(reader).is_unreached && reading.reply.says_not_found();
    let is_meant = role == Role::Create && catalog.is_meant_to(reader, Role::Read, maker);
    let is_meant =
        finds_none && is_meant && call.own_values().is_empty() && call.links.iter().all(is_own_id);
    ensure(
        is_meant
            || catalog
                .of(reader)
                .finds
                .contains(&(write.shape.clone(), call.way_of_asking())),
    )?;
    if write.is_together && reading.names(write) {
        return check_race(scene, write, reading);
    }
    // An exception is the reader's own fault, and has its own finding.
    ensure(
        !proves_nothing(write, reading) && (reading.is_accepted() || !has_failed_midway(reading)),
    )?;
    // Text that was added to a record may be beyond the page that a reader shows of it, and a search may rank
    // other records higher. So there, only an empty result tells.
    let is_exact = reading.names(write) && call.is_ordinary();
    // A summary, such as statistics, may show some text at one time and none at another.
    let (reply, lists) = (&reading.reply, reading.reply.lists());
    let is_brief = reply.text.len() < 120 || lists.iter().any(|it| it.1.is_empty());
    let is_empty = !reading.shows_store() && (is_brief || reading.names(write));
    let is_lost = !reading.finds(write) && (is_exact || is_empty);
    scene.judge(
        check_for(write),
        is_lost && (reading.names(write) || reading.is_accepted()),
    )?;
    Some(missing(write, reading))
}

/// A server may spell an odd name in its own way, or search for it as a pattern. It may change any other too, if it says so.
fn has_fair_key(write: &Outcome, read: &Call) -> bool {
    read.links
        .iter()
        .filter(|it| it.place.is_none())
        .all(|link| {
            let key = json::plain(read.at(&link.argument));
            let respells =
                |it: &&str| tracer::first(it) == tracer::first(&key) && !it.contains(&key);
            let is_told = write.reply.strings().iter().any(respells);
            tracer::is_plain(&key.replace(SPELLINGS[0], "").into()) && !is_told
        })
}

/// A reader that was given all the words of a write may only be repeating them.
fn proves_nothing(write: &Outcome, reading: &Outcome) -> bool {
    write.brought.is_subset(&reading.given) && reading.is_accepted()
}

/// Another write may lose the race next time. So this waits until each that was in flight with `write`
/// has been looked up, and a saved case expects them all.
fn check_race(scene: &Scene<'_>, write: &Outcome, reading: &Outcome) -> Option<Finding> {
    let mut entries = scene.history.entries().iter().rev();
    let race = entries.find(|it| it.outcomes.iter().any(|it| it.id == write.id))?;
    let look_up = |made| {
        let mut same = scene
            .history
            .outcomes()
            .filter(|it| it.operation() == reading.operation());
        Some((
            made,
            same.find(|it| it.call.is_ordinary() && it.names(made))?,
        ))
    };
    let accepted = race
        .outcomes
        .iter()
        .map(|it| &**it)
        .filter(|it| it.is_accepted());
    let lookups: Vec<(&Outcome, &Outcome)> = accepted.map(look_up).collect::<Option<_>>()?;
    let lost = lookups
        .iter()
        .find(|(write, it)| !proves_nothing(write, it) && !it.finds(write));
    let (write, lookup) = scene.found(CONCURRENT_WRITES, lost)?;
    let with = |finding: Finding, (write, it): &(&Outcome, &Outcome)| {
        finding.expecting(it, expectation(write, it))
    };
    Some(lookups.iter().fold(missing(write, lookup), with))
}

/// A list that has just grown is not full, so it lacks no record of that kind.
pub(super) fn check_listed(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (newest, after) = (change.only_write()?, change.after);
    ensure(change.has_gained(newest) && change.lost.is_empty())?;
    ensure(after.length() > change.before.length() && after.call.is_ordinary())?;
    // A search may leave out what it takes for less relevant.
    ensure(!after.call.own_values().iter().any(|it| it.1.is_string()))?;
    let is_alike = |it: &&Outcome| {
        it.is_beside(newest)
            && it.shape == newest.shape
            && it.is_accepted()
            && !it.brought.is_empty()
    };
    let earlier = scene.model.writes_before(newest.id).take_while(is_alike);
    let run: Vec<&Outcome> = earlier.take(TOGETHER + 1).collect();
    ensure(run.iter().any(|it| after.shows(it)))?;
    let lost = run.iter().find(|it| !after.shows(it));
    let lost = scene.found(check_for(lost.unwrap_or(&run[0])), lost)?;
    // Another call may lose the race next time, so a saved case expects them all.
    let all = run.iter().filter(|it| it.is_together || it.id == lost.id);
    let finding = missing(lost, after).needing([change.before.id, newest.id]);
    let each = Expect::With(all.map(|it| any_of(&it.brought)).collect());
    Some(
        finding
            .needing(run.iter().map(|it| it.id))
            .expecting(after, each),
    )
}

fn check_for(write: &Outcome) -> &'static str {
    if write.is_together {
        return CONCURRENT_WRITES;
    }
    CREATED_READABLE
}

fn missing(write: &Outcome, reading: &Outcome) -> Finding {
    let mut what = "does not show it".to_owned();
    if write.is_together {
        what += "; other calls were in flight with the first";
    } else if !reading.is_accepted() {
        what = format!("gave {}", reading.reply.quoted());
    }
    let proof = if write.is_together {
        Proof::Race
    } else {
        Proof::Inference
    };
    let finding = Finding::belied(check_for(write), write, reading, what).proved_by(proof);
    finding.expecting(reading, expectation(write, reading))
}

fn expectation(write: &Outcome, reading: &Outcome) -> Expect {
    if !reading.is_accepted() {
        return Expect::Accepted;
    }
    Expect::with_any(write.brought.difference(&reading.given))
}
