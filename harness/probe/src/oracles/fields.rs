//! A number, a switch, a date or one of a few choices is what the record's member of that name then holds.

use super::*;
use crate::generate::View;
use crate::reply::{Place, below};

expressions! {
    /// Unless it starts a range, a 0 in a description has a meaning of its own.
    ZERO = r"(?i)\b(0|zero)\b(?<range> ?(-|–|\.\.|to|and) ?[0-9])?";
}

pub(super) fn check(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    let write = scene.last_write(reading)?;
    ensure(write.call.is_valid() && write.call.varied.len() < 2 && reading.call.is_ordinary())?;
    ensure(scene.catalog.role(write.operation()) != Role::Delete)?;
    // A write that brings no text of its own is about the record that it names.
    let named = scene.model.parents(write).last();
    let owner = named.filter(|_| write.brought.is_empty()).unwrap_or(write);
    // Another tool may mean another thing by the same name, as one does that adds to a number or asks for a change.
    let (catalog, maker) = (scene.catalog, owner.operation());
    let is_field = |word: &String| {
        maker.guess.noun.contains(word) || names::mentions(&write.call.input(), word)
    };
    let noun = &write.operation().guess.noun;
    let is_setter = write.operation().guess.role == Some(Role::Update) && noun.iter().all(is_field);
    ensure(
        owner.id == write.id
            || is_setter
            || catalog.is_meant_to(write.operation(), Role::Update, maker),
    )?;
    let mut parts = reading.reply.parts.iter();
    let (place, record) = parts.find_map(|(place, data)| record_in(data, place, owner))?;
    let (tool, values) = (write.operation(), write.call.own_values());
    values.iter().find_map(|(pointer, sent)| {
        let name = json::name_at(pointer);
        let (view, shown) = (tool.view(&name), record.get(&name)?);
        ensure(*pointer == json::child("", &name) && !names::BOOKKEEPING.fit(&name))?;
        ensure(!tracer::is_in(sent) && (!sent.is_string() || is_of_a_form(sent, &view)))?;
        let mut known = scene.catalog.of(tool).values_shown.borrow_mut();
        let known = known.entry(pointer.clone()).or_default();
        if !known.iter().any(|it| it.0 == **sent && it.1 == *shown) && known.len() < 40 {
            known.push(((*sent).clone(), shown.clone()));
        }
        // It may be there under another name.
        let is_elsewhere = sent
            .as_str()
            .is_some_and(|it| record.to_string().contains(it));
        // An argument of a tool with several actions may be meant for another of them.
        let is_dropped = tool.action.is_none() && !tool.has_guard() && is_never_kept(known, &view);
        // As an id, 0 may well mean none.
        let is_ignored = is_dropped
            || (!names::is_identifier(&name) && is_taken_for_none(known, &view, sent, shown));
        scene.judge(
            WRITE_READS_BACK,
            is_ignored && !is_same(sent, shown) && !is_elsewhere,
        )?;
        let what = format!("shows `{name}` as {}", json::brief(shown));
        let finding = Finding::belied(WRITE_READS_BACK, write, reading, what).at(pointer);
        let other = json!({"$$not": shown});
        Some(finding.expecting(reading, Expect::At(below(&place, &name), other)))
    })
}

/// The object that has some of `owner`'s text as a member.
fn record_in<'v>(value: &'v Value, place: &Place, owner: &Outcome) -> Option<(Place, &'v Value)> {
    let is_own = |it: &Value| tracer::first(it.as_str()?).filter(|it| owner.brought.contains(it));
    if json::members(value).any(|(_, it)| is_own(it).is_some()) {
        return Some((place.clone(), value));
    }
    let members = json::members(value).map(|(name, it)| (name.clone(), it));
    let elements = json::elements(value).iter().enumerate();
    let mut inner = members.chain(elements.map(|(at, it)| (at.to_string(), it)));
    inner.find_map(|(key, it)| record_in(it, &below(place, key), owner))
}

/// Other text that has no tracer is one that a server may rightly replace, such as an empty one.
fn is_of_a_form(sent: &Value, view: &View<'_>) -> bool {
    let mut dates = crate::generate::DATES.iter();
    view.choices().contains(sent) || dates.any(|(early, late)| sent == early || sent == late)
}

fn is_same(one: &Value, other: &Value) -> bool {
    let is_equal_number = one.is_number() && one.as_f64() == other.as_f64();
    is_equal_number || json::plain(one).eq_ignore_ascii_case(&json::plain(other))
}

/// Whether the member has been the same whatever was sent. Two numbers may both be clamped to one bound.
fn is_never_kept(known: &[(Value, Value)], view: &View<'_>) -> bool {
    let least = if known[0].0.is_number() { 4 } else { 2 };
    let is_constant = known.len() >= least && known.iter().all(|it| it.1 == known[0].1);
    is_constant && !names::CONDITIONAL.fit(view.text("description"))
}

/// Whether the member follows other values but not 0 or false, which `if (value)` takes for none.
fn is_taken_for_none(
    known: &[(Value, Value)],
    view: &View<'_>,
    sent: &Value,
    shown: &Value,
) -> bool {
    let kept = || {
        known
            .iter()
            .filter(|it| is_same(&it.0, &it.1))
            .map(|it| &it.0)
    };
    // Where 0 is the default it stands for no value, and where 1 is the least it may have been clamped.
    let is_falsy = (*sent == 0 || *sent == false) && view.get("default") != Some(sent);
    let may_be_zero = view.number("minimum") == Some(0.0) || kept().any(|it| *it == -1);
    let is_clamped = *shown == 1 && !may_be_zero;
    let is_explained = ZERO
        .captures_iter(view.text("description"))
        .any(|it| it.name("range").is_none());
    let is_unset = shown.is_number() || shown.is_null() || *shown == true;
    is_falsy && !is_clamped && !is_explained && kept().next().is_some() && is_unset
}
