//! The pages of a list join to the whole, and there is an end to them.

use super::*;

/// As an offset or a page, it is past the end of any list that probing has filled.
pub(super) const FAR: u64 = 1000;

expressions! { END = r"(?i-u)page|more|next|total|last"; }

pub(super) fn check(asked: &Asked<'_>, role: ArgumentRole) -> Option<Finding> {
    let (reading, name, model) = (asked.reading, asked.name, asked.scene.model);
    let limit = asked.scene.catalog.limit(reading.operation());
    let size = || Some(reading.call.arguments[limit?].as_u64()? as usize);
    let whole = asked.without(&[name, limit.map_or(name, String::as_str)])?;
    // Offsets and pages may be counted from 0 or from 1.
    let starts = match role {
        Offset | Page if *asked.value == FAR => return check_end(asked, whole),
        Offset if *asked.value == 2 => [2, 1],
        Page if *asked.value == 2 => [size()?, size()? * 2],
        Cursor if reading.call.is_linked(&json::child("", name)) => [size()?; 2],
        _ => return None,
    };
    let (all, first) = (
        entries(model, whole)?,
        entries(model, reading)?.into_iter().next()?,
    );
    let at = all.iter().position(|it| *it == first)?;
    ensure(!all[at + 1..].contains(&first) && all.len() > starts[0].max(starts[1]))?;
    // In prose an offset may count lines or characters, so all that tells is that it is the first page again.
    let is_wrong = list(whole).is_some() && !starts.contains(&at);
    let is_first_page = asked
        .others(&[name])
        .any(|it| it.reply.text == reading.reply.text);
    asked
        .scene
        .judge(PAGES, is_wrong || (at == 0 && is_first_page))?;
    let (found, right) = (at + 1, starts[0] + 1);
    let what = format!("starts with result {found} of the whole list, and not with result {right}");
    let own = tracer::found_in(&first.to_string());
    let expect = (found < right && !own.is_empty()).then(|| Expect::with_none(&own));
    asked.found(PAGES, what, whole, expect)
}

/// A server may give its last page in place of one that it does not have, but then says where the list ends.
fn check_end(asked: &Asked<'_>, whole: &Outcome) -> Option<Finding> {
    let (reading, text) = (asked.reading, &asked.reading.reply.text);
    ensure(whole.shows_store() && text.len() < FAR as usize && !END.is_match(text))?;
    asked.scene.judge(PAGES, *text == whole.reply.text)?;
    let what = format!(
        "gave the same as without `{}`, so a client would never get to the end",
        asked.name
    );
    asked.found(PAGES, what, whole, Some(Expect::with_none(&reading.shown)))
}

/// The records in their order. In prose each is known by its first tracer.
fn entries(model: &Model, reading: &Outcome) -> Option<Vec<Value>> {
    if let Some(list) = list(reading) {
        return Some(list.items.into_iter().cloned().collect());
    }
    let mut seen = BTreeSet::new();
    let words = tracer::in_order(&reading.reply.text).filter(|it| reading.shown.contains(it));
    let firsts = words.filter(|it| model.write_of(it).is_some_and(|it| seen.insert(it.id)));
    reading
        .reply
        .lists()
        .is_empty()
        .then(|| firsts.map(Value::from).collect())
}
