//! A total counts the records of its list.

use super::*;

/// It may count more than the page shows, or the page alone, but never fewer.
pub(in super::super) fn check(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    let (place, data) = reading.reply.data().filter(|_| reading.call.is_valid())?;
    let (name, total) = json::members(data).find(|(name, _)| names::is_total(name))?;
    let (total, items) = (total.as_u64()? as usize, list(reading)?.items);
    // A total may also be a sum of what the records hold.
    let mut members = items.iter().flat_map(|it| json::members(it));
    ensure(
        !items.is_empty() && !members.any(|(name, it)| it.is_number() && names::AMOUNT.fit(name)),
    )?;
    let count = items.len();
    scene.judge(TOTAL, total < count)?;
    let finding = Finding::new(
        TOTAL,
        reading,
        format!("gave {count} results, and a `{name}` of {total}"),
    )
    .needing(scene.model.records_in(reading).into_iter().take(40))
    .expecting(
        reading,
        Expect::At(below(place, name), json!({"$$gte": count})),
    );
    Some(finding.proved_by(Proof::Inference))
}
