//! The same read, made again and again, does not make the server hold ever more.

use super::*;
use crate::driver::Usage;

const BATCH: usize = 12;
/// A heap grows in leaps and a pool up to its size, but neither in each of this many batches.
const BATCHES: usize = 25;

/// How to read an amount, and by how much it grows in a batch if each call adds to it.
type Resource = (fn(Usage) -> u64, u64);
const MEMORY: Resource = (|it| it.memory, BATCH as u64 * 50_000);
const DESCRIPTORS: Resource = (|it| it.descriptors, BATCH as u64 / 2);

fn has_grown((amount, step): Resource, before: Usage, after: Usage) -> bool {
    amount(after) >= amount(before) + step
}

/// Goes on only for as long as each batch adds to it.
pub(super) async fn experiment(walk: &mut Walk<'_>, reader: &Rc<Operation>) -> Flow {
    require(walk.is_view(reader) && walk.of(reader).row.largest < 20_000)?;
    require(walk.access() != Access::Live)?;
    let mut before = walk.run.driver.usage().ok_or(Halt::Skip)?;
    let batch = vec![walk.ordinary(reader, Target::Unused).await?; BATCH];
    walk.perform(Step::pause(Duration::ZERO)).await?;
    for _ in 0..BATCHES {
        walk.read(&batch).await?;
        walk.perform(Step::pause(Duration::ZERO)).await?;
        let after = walk.run.driver.usage().unwrap_or(before);
        require(has_grown(MEMORY, before, after) || has_grown(DESCRIPTORS, before, after))?;
        before = after;
    }
    Ok(())
}

pub(super) fn check_memory(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let what = |bytes| format!("{} MB more memory", bytes >> 20);
    Some(check(scene, entry, MEMORY, what)?.of_kind("memory"))
}

pub(super) fn check_descriptors(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let what = |count| format!("{count} more files or sockets open");
    Some(check(scene, entry, DESCRIPTORS, what)?.of_kind("descriptors"))
}

fn check(
    scene: &Scene<'_>,
    entry: &Entry,
    resource: Resource,
    what: fn(u64) -> String,
) -> Option<Finding> {
    entry.effects.usage?;
    // The measurements, the latest first, that have a batch of one call between them.
    let (mut usages, mut call, mut calls) = (Vec::new(), None::<&Call>, 0);
    for entry in scene.history.entries().iter().rev() {
        match (entry.effects.usage, entry.step.calls()) {
            (Some((usage, _)), _) if calls == BATCH * usages.len() => usages.push(usage),
            (None, [one]) if call.get_or_insert(one).is_like(one) => calls += 1,
            _ => break,
        }
    }
    let call = call.filter(|_| usages.len() > 1)?;
    let is_steady = usages
        .windows(2)
        .all(|it| has_grown(resource, it[1], it[0]));
    scene.judge(NO_GROWTH, is_steady && usages.len() > BATCHES)?;
    let more = what(resource.0(usages[0]) - resource.0(usages[BATCHES]));
    let calls = BATCH * BATCHES;
    let message =
        format!("after {calls} calls of {call} the server held {more}, and it grew all the way");
    Some(Finding::about(NO_GROWTH, call, message))
}
