//! The pages of a list join to the whole.

use super::*;

pub(super) fn check(asked: &Asked<'_>, role: ArgumentRole) -> Option<Finding> {
    let (reading, name) = (asked.reading, asked.name);
    let limit = asked.scene.catalog.limit(reading.operation());
    let size = || Some(reading.call.arguments[limit?].as_u64()? as usize);
    let whole = asked.without(&[name, limit.map_or(name, String::as_str)])?;
    let (all, first) = (list(whole)?.items, *list(reading)?.items.first()?);
    // Offsets and pages may be counted from 0 or from 1.
    let starts = match role {
        Offset if *asked.value == 2 => [2, 1],
        Page if *asked.value == 2 => [size()?, size()? * 2],
        Cursor if reading.call.is_linked(&json::child("", name)) => [size()?; 2],
        _ => return None,
    };
    let at = all.iter().position(|it| *it == first)?;
    ensure(!all[at + 1..].contains(&first) && all.len() > starts[0].max(starts[1]))?;
    asked.scene.judge(PAGES, !starts.contains(&at))?;
    let (found, right) = (at + 1, starts[0] + 1);
    let what = format!("starts with result {found} of the whole list, and not with result {right}");
    let own = tracer::found_in(&first.to_string());
    let expect = (found < right && !own.is_empty()).then(|| Expect::with_none(&own));
    asked.found(PAGES, what, whole, expect)
}
