//! Calls that overlap each get their own result.

use std::collections::HashMap;

use super::*;
use crate::tracer::Tracers;

/// Writes overlap in the experiments on lost writes.
pub(super) async fn experiment(walk: &mut Walk<'_>, reader: &Rc<Operation>) -> Flow {
    require(walk.reads(reader))?;
    let mut calls = Vec::new();
    for _ in 0..if walk.is_view(reader) { TOGETHER } else { 2 } {
        let mut call = walk.ordinary(reader, Target::New).await?;
        if call.links.is_empty() {
            walk.run
                .chance
                .renew(&mut call.arguments, &mut HashMap::new());
        }
        calls.push(call);
    }
    if !calls[0].links.is_empty() && walk.is_view(reader) {
        walk.read(&calls).await?;
    }
    walk.at_once(calls).await.map(drop)
}

pub(super) fn check(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let first = entry.outcomes.first().filter(|it| it.is_together)?;
    // What tells a call's result from the others: what it showed alone, or else the words that it repeats.
    let alone = |it: &Outcome| scene.model.current(&it.call).filter(|it| it.shows_store());
    let marks = |it: &Outcome| match alone(it) {
        Some(alone) => alone.held.clone(),
        None if scene.catalog.of(first.operation()).echoes => it.given.clone(),
        None => Tracers::new(),
    };
    let own = |one: &Outcome| {
        let others = entry.outcomes.iter().filter(|it| it.id != one.id);
        others.fold(marks(one), |own, other| &own - &marks(other))
    };
    let mut marked: Vec<_> = entry.outcomes.iter().map(|it| (it, own(it))).collect();
    marked.retain(|(_, own)| !own.is_empty());
    ensure(marked.len() > 1)?;
    let swap = marked.iter().find_map(|(one, own)| {
        ensure(one.held.is_disjoint(own))?;
        Some((
            one,
            marked.iter().find(|it| !one.held.is_disjoint(&it.1))?.0,
        ))
    });
    let (one, other) = scene.found(CONCURRENT_RESULTS, swap)?;
    let (input, said) = (other.call.input(), one.reply.quoted());
    let what =
        format!("gave what belongs to the call with {input}, which was in flight with it: {said}");
    let mut finding = Finding::new(CONCURRENT_RESULTS, one, what).proved_by(Proof::Event);
    // Another call may lose the race next time, so a saved case expects the right result of all of them.
    for (outcome, own) in &marked {
        finding.needed.extend(alone(outcome).map(|it| it.id));
        finding = finding.expecting(outcome, Expect::with_any(own));
    }
    Some(finding)
}
