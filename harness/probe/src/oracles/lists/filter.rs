//! A filter gives the records that match it, and no others.

use super::*;

const DATE_BOUNDS: names::Words = names::Words::Any("since until after before from to start end");

pub(super) fn check(asked: &Asked<'_>) -> Option<Finding> {
    let value = json::elements(asked.value).first().unwrap_or(asked.value);
    let wanted = value
        .as_str()
        .filter(|it| it.len() < 40 && !it.trim().is_empty())?;
    let whole = asked.without(&[asked.name])?;
    by_members(asked, wanted, whole).or_else(|| by_tracers(asked, wanted, whole))
}

/// The records have a member of that name.
fn by_members(asked: &Asked<'_>, wanted: &str, whole: &Outcome) -> Option<Finding> {
    let (name, all, kept) = (asked.name, list(whole)?, list(asked.reading)?);
    let member = |item| Some(json::members(item).find(|it| names::is_same(it.0, name))?.1);
    let members: Vec<&Value> = all.items.iter().filter_map(|it| member(it)).collect();
    let matches = |it: &&Value| {
        it.to_string()
            .to_lowercase()
            .contains(&wanted.to_lowercase())
    };
    // "all" and the like may be among the choices, so only a value that a record could have is judged.
    let is_made_up = tracer::first(wanted).is_some_and(|it| it == wanted);
    ensure(is_made_up || members.iter().any(matches))?;
    let other = members
        .iter()
        .find(|it| !matches(it) && !it.is_object() && !it.is_number())?;
    let is_lost = kept.items.is_empty() && is_made_up && members.contains(&asked.value);
    asked
        .scene
        .judge(FILTER, is_lost || kept.items == all.items)?;
    if is_lost {
        let what = format!("gave nothing, although a record has just that `{name}`");
        return asked.found(
            FILTER,
            what,
            whole,
            Some(Expect::At(all.place, json!({"$$length": {"$$gte": 1}}))),
        );
    }
    let (count, other) = (text::count(all.items.len(), "result"), json::brief(other));
    let what = format!("gave the same {count} as without `{name}`, one of them with {other}");
    let shorter = json!({"$$optional": {"$$length": {"$$lt": all.items.len()}}});
    asked.found(FILTER, what, whole, Some(Expect::At(all.place, shorter)))
}

/// In any form of result, no record of the run has a word that was never written, or is both before 2001 and after 2096.
fn by_tracers(asked: &Asked<'_>, wanted: &str, whole: &Outcome) -> Option<Finding> {
    let (reading, name, model) = (asked.reading, asked.name, asked.scene.model);
    let records = model.records_in(whole);
    ensure(records.len() > 1 && !reading.call.is_linked(&json::child("", name)))?;
    let has_field = |it: &String| {
        model
            .field_of(it)
            .is_some_and(|it| names::is_same(&it, name))
    };
    let says_so = names::mentions(reading.operation().view(name).text("description"), "filter");
    let is_unknown = tracer::first(wanted).is_some_and(|it| model.write_of(&it).is_none());
    let mut needed = None;
    if !is_unknown || !(says_so || whole.shown.iter().any(has_field)) {
        let (early, _) = DATES
            .iter()
            .find(|it| it.1 == wanted && DATE_BOUNDS.fit(name))?;
        let other = asked
            .others(&[name])
            .find(|it| it.call.arguments[name] == *early)?;
        ensure(other.shown == whole.shown && !whole.facts().is_timeless())?;
        needed = Some(other.id);
    }
    asked
        .scene
        .judge(FILTER, reading.reply.text == whole.reply.text)?;
    let why = needed.map_or(
        "although no record has that value",
        |_| "and so did a day in 2001",
    );
    let what = format!("gave the same list as without `{name}`, {why}");
    let none = needed.is_none().then(|| Expect::with_none(&whole.shown));
    Some(asked.found(FILTER, what, whole, none)?.needing(needed))
}
