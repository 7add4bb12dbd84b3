//! A number that each write moves by one step moves by as many steps for writes that overlap.

use super::*;
use crate::facts::Fact;

/// Two writes alone, several at once and one more alone, with a look at the store around each.
pub(super) async fn experiment(walk: &mut Walk<'_>, writer: &Rc<Operation>) -> Flow {
    require(!matches!(walk.role(writer), Role::Read | Role::Delete) && walk.of(writer).is_quick())?;
    let first = walk.ordinary(writer, Target::Unused).await?;
    let mut views = walk.views(writer, first.context, Scope::Neighbours);
    views.truncate(2);
    walk.read(&views).await?;
    for count in [1, 1, TOGETHER, 1] {
        let mut calls = Vec::new();
        for _ in 0..count {
            calls.push(walk.ordinary(writer, Target::of(&first)).await?);
        }
        walk.at_once(calls).await?;
        walk.read(&views).await?;
    }
    Ok(())
}

pub(super) fn check(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    let readings = scene.model.readings(&reading.call).iter().rev();
    let readings = readings.skip_while(|it| it.id != reading.id).take(4);
    let changes: Vec<Change<'_>> = readings.filter_map(|it| scene.model.change(it)).collect();
    let [last, together, second, first] = changes.first_chunk()?;
    let write = first.only_write()?;
    ensure(second.writes.len() == 1 && last.writes.len() == 1 && together.writes.len() > 1)?;
    ensure(together.writes.iter().all(|it| it.is_together))?;
    let mut writes = changes
        .iter()
        .flat_map(|it| it.writes.iter().chain(&it.refused));
    ensure(writes.all(|it| it.is_accepted() && it.shape == write.shape && it.is_beside(write)))?;

    let value =
        |it: &Outcome, fact: &Fact| Some(i64::from(it.facts().get(fact)?.parse::<i32>().ok()?));
    let step =
        |it: &Change<'_>, fact: &Fact| Some(value(it.after, fact)? - value(it.before, fact)?);
    let count = |fact: Fact| {
        // An id may move with each write too, and a place in a list is another record each time.
        let is_named = names::is_id(&fact.field) || names::BOOKKEEPING.fit(&fact.field);
        ensure(fact.field.starts_with("number") || !(is_named || fact.item.contains('#')))?;
        let one = step(first, &fact).filter(|it| *it != 0)?;
        ensure(step(second, &fact)? == one && step(last, &fact)? == one)?;
        Some((step(together, &fact)? / one, one, fact))
    };
    let facts = first.facts(scene.catalog).into_iter();
    let (kept, one, fact) = facts.filter_map(count).min()?;
    let sent = together.writes.len() as i64;
    scene.judge(CONCURRENT_WRITES, (1..sent).contains(&kept))?;
    let (view, how) = (reading.operation(), together.describe(&fact));
    let what =
        format!("was accepted {sent} times at once, but those count as {kept}: in {view}, {how}");
    let mut finding = Finding::new(CONCURRENT_WRITES, together.writes[0], what)
        .showing(together.after)
        .needing(
            changes
                .iter()
                .flat_map(|it| [it.before.id, it.after.id, it.writes[0].id]),
        );
    if !fact.field.ends_with("(length)") {
        let right = (value(together.before, &fact)? + one * sent).abs();
        finding = finding.expecting(together.after, Expect::With(vec![format!(r"\b{right}\b")]));
    }
    Some(finding.proved_by(Proof::Race))
}
