//! A limit bounds the number of results.

use super::*;

pub(super) fn check(asked: &Asked<'_>) -> Option<Finding> {
    let (reading, model) = (asked.reading, asked.scene.model);
    let limit = asked.value.as_u64().filter(|it| (1..=2).contains(it))? as usize;
    let other = asked.others(&[asked.name]).next()?;
    let (given, expect) = if let Some(List { place, items }) = list(reading) {
        (
            items.len(),
            Expect::At(place, json!({"$$length": {"$$lte": limit}})),
        )
    } else {
        ensure(reading.reply.lists().is_empty())?;
        // In prose, the records of one kind are counted by their tracers.
        let mut records = model.records_in(reading);
        let last = &model.writes[records.last()?];
        records.retain(|it| model.writes[it].is_beside(last));
        let lines = reading.reply.text.lines().count().clamp(2, 200) - 1;
        (
            records.len(),
            Expect::Without(format!(r"^(.*\n){{{lines}}}")),
        )
    };
    // With as many results as before and less in each, it limits something else, such as the lines of each file.
    let whole = count(model, other);
    let limits_another =
        given == whole && reading.reply.text.len() * 10 < other.reply.text.len() * 9;
    ensure(given.max(whole) > limit)?;
    asked.scene.judge(LIMIT, given > limit && !limits_another)?;
    asked.found(LIMIT, format!("gave {given} results"), other, Some(expect))
}
