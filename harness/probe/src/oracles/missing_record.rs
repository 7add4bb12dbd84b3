//! An update or a delete of a record that is not there does not pass for one that was done.

use super::*;
use crate::generate::UNUSED_ID;

/// Writes to a record, then in the same way to one that nobody has made, and asks for that one.
pub(super) async fn experiment(walk: &mut Walk<'_>, writer: &Rc<Operation>) -> Flow {
    require(matches!(walk.role(writer), Role::Update | Role::Delete) && !writer.has_guard())?;
    let rich = walk.of(writer).rich.clone();
    let real = walk.build(writer, &rich, Target::Unused).await?;
    require(real.links.len() == 1 && !real.reads_other_data())?;
    let (pointer, mut lookups) = (
        &real.links[0].argument,
        walk.views(writer, real.context, Scope::Record),
    );
    lookups.retain(|it| it.links.len() == 1 && it.at(&it.links[0].argument) == real.at(pointer));
    let lookup = lookups.first().ok_or(Halt::Skip)?;
    // Another tool may have made the record that it was asked for.
    let own = writer.index + 1;
    let unknown = match real.at(pointer).as_str() {
        None => json::number(UNUSED_ID + own as f64),
        Some(key) if tracer::is_traced(key) => key.into(),
        // A long key may have to keep its length.
        Some(key) if key.len() > 16 => format!(
            "{}{own:9>6}",
            &key[..key.floor_char_boundary(key.len() - 6)]
        )
        .into(),
        Some(key) => format!("{key}{own:9>6}").into(),
    };
    let variant = rich.and(&Variant::set(pointer, unknown));
    require(walk.call(real.clone()).await?.is_accepted())?;
    let write = walk.try_out(writer, &variant).await?;
    let by_its_key = Variant::set(&lookup.links[0].argument, write.call.at(pointer).clone());
    walk.try_out(&lookup.operation, &by_its_key).await.map(drop)
}

pub(super) fn check(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    let mut writes = scene.model.writes_before(reading.id);
    let (write, real) = (writes.next()?, writes.next()?);
    let pointer = write.call.varied.last()?;
    let key = write.call.at(pointer);
    ensure(reading.is_declined() && reading.call.only_change()?.1 == key && write.call.is_valid())?;
    ensure(
        real.operation() == write.operation() && real.is_sound() && real.call.is_linked(pointer),
    )?;
    // A reply that differs in any other way may be saying that there was nothing to do.
    let words = |it: &Outcome| {
        let text = it
            .reply
            .text
            .replacen(&json::plain(it.call.at(pointer)), "", 1);
        it.without_arguments(&text)
    };
    scene.judge(
        MISSING_RECORD,
        write.is_accepted() && words(write) == words(real),
    )?;
    // A delete has had its way all the same, and so has an update of no field.
    let is_delete = scene.catalog.role(write.operation()) == Role::Delete;
    let asks_nothing =
        write.call.own_values().len() == 1 && write.operation().parameters().count() > 1;
    ensure(!is_delete || !write.operation().declares("idempotentHint"))?;
    let (said, missing) = (write.reply.quoted(), reading.reply.quoted());
    let what = format!("gave {said}, as for a record that is there, but {reading} gave {missing}");
    let finding = Finding::new(MISSING_RECORD, write, what)
        .inferred_from(reading)
        .needing([real.id])
        .excused_if(is_delete || asks_nothing, Circumstance::CommonlyTolerated);
    Some(finding.expecting(write, Expect::NotThisFailure(write.reply.text.clone())))
}
