//! A server that has nothing to do uses next to no processor time.

use super::*;
use crate::executor::LINGER;
use crate::finding::Detail;

/// Work that the last calls left behind is over before this many pauses are.
const PAUSES: usize = 4;
/// Of one processor. A loop that never sleeps gets no more than this on a crowded machine.
const BUSY_PERCENT: u128 = 8;

/// The share of a processor that the server used during a long pause.
fn percent(entry: &Entry) -> Option<u128> {
    ensure(matches!(*entry.step, Step::Send(_, Manner::Pause(LINGER))))?;
    let (before, after) = entry.effects.usage?;
    Some(after.processor.saturating_sub(before.processor).as_millis() * 100 / LINGER.as_millis())
}

/// Waits for what comes late, and for longer if the server is busy meanwhile.
pub(crate) async fn linger(walk: &mut Walk<'_>) -> Flow {
    for _ in 0..PAUSES {
        walk.perform(Step::pause(LINGER)).await?;
        require(walk.run.history.entries().last().and_then(percent) >= Some(BUSY_PERCENT))?;
    }
    Ok(())
}

pub(super) fn check(scene: &Scene<'_>, _: &Entry) -> Option<Finding> {
    let latest = scene.history.entries().iter().rev().take(PAUSES);
    let shares: Vec<u128> = latest.map_while(percent).collect();
    let least = shares.iter().min()?;
    scene.judge(RESTS, shares.len() == PAUSES && *least >= BUSY_PERCENT)?;
    let message = format!(
        "with no request in flight, the server kept using {least}% of a processor or more for {PAUSES} seconds"
    );
    let mut finding = Finding::of_tool(RESTS, &scene.catalog.operations[0], message);
    finding.detail = Detail::Server;
    Some(finding)
}
