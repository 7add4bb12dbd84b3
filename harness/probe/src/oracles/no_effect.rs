//! An optional argument of a reader gives another result for at least one of the values that should differ most.

use super::*;
use crate::catalog::ArgumentRole;

/// Each choice, if there are a few, or the two ends of a range. The arguments of lists have checks of their own.
fn extremes(catalog: &Catalog, reader: &Operation, name: &str) -> Option<Vec<Value>> {
    let (view, role) = (reader.view(name), catalog.argument_role(reader, name));
    match (
        view.choices(),
        view.number("minimum").zip(view.number("maximum")),
    ) {
        (choices @ [_, _, ..], _) if choices.len() <= 5 && role != ArgumentRole::Sort => {
            Some(choices.to_vec())
        }
        ([], Some((least, most))) if role == ArgumentRole::Other && least < most => {
            ensure(
                names::short_wait(name).is_none()
                    && !names::SIZE.fit(name)
                    && !reader.requires(name),
            )?;
            Some(vec![json::number(least), json::number(most)])
        }
        _ => None,
    }
}

pub(super) async fn experiment(walk: &mut Walk<'_>, reader: &Rc<Operation>) -> Flow {
    require(walk.is_view(reader))?;
    let with_values = |name| Some((name, extremes(&walk.run.catalog, reader, name)?));
    let arguments: Vec<(&str, _)> = reader
        .parameters()
        .filter_map(|it| with_values(it))
        .collect();
    for (name, values) in arguments.into_iter().take(3) {
        for value in values {
            tolerate(
                walk.try_out(reader, &Variant::set(&json::child("", name), value))
                    .await,
            )?;
        }
    }
    Ok(())
}

pub(super) fn check(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    let (pointer, _) = reading.call.only_change()?;
    // An empty result or a list of one leaves an argument nothing to work on.
    ensure(reading.shows_store() && (reading.reply.lists().is_empty() || reading.length() > 1))?;
    let name = json::name_at(pointer);
    let with = |value: Value| {
        let mut call = reading.call.clone();
        call.arguments[&name] = value;
        scene.alike(reading).find(|it| it.call.is_like(&call))
    };
    let values = extremes(scene.catalog, reading.operation(), &name)?.into_iter();
    let all: Vec<&Outcome> = values.map(with).collect::<Option<_>>()?;
    let is_same =
        |it: &&Outcome| it.facts() == reading.facts() && it.reply.text == reading.reply.text;
    scene.judge(HAS_EFFECT, all.iter().all(is_same))?;
    let what = format!("gave the same result as with each other choice of `{name}` that was tried");
    let finding = Finding::new(HAS_EFFECT, reading, what)
        .needing(all.iter().map(|it| it.id))
        .needing(scene.model.records_in(reading).into_iter().take(5));
    Some(finding.at(pointer).proved_by(Proof::Inference))
}
