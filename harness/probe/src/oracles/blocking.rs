//! The server answers other requests while a slow tool runs.

use super::*;
use crate::driver::Ping;
use crate::outcome::NOTICEABLE;

/// Time for a handler to begin its work before a ping follows.
const HEAD_START: Duration = Duration::from_millis(40);

pub(super) async fn experiment(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    let progress = walk.of(tool);
    let slow = progress.slow.clone().filter(|_| progress.is_quick());
    require(tool.kind == Kind::Tool && (slow.is_some() || !progress.is_quick()))?;
    let next = async |walk: &mut Walk<'_>| match &slow {
        Some(slow) => Ok(slow.clone()),
        None => walk.ordinary(tool, Target::Unused).await,
    };
    for _ in 0..2 {
        let call = next(walk).await?;
        let outcome = walk.send(call, Manner::Pinged(HEAD_START)).await?;
        // A server that is blocked cannot see a cancellation in time.
        let is_free = outcome.ping.is_some_and(is_prompt);
        if is_free && outcome.is_accepted() && outcome.elapsed >= NOTICEABLE {
            require(walk.run.options.cancellation_binds.is_some())?;
            let (cancelled, following) = (next(walk).await?, next(walk).await?);
            walk.send(cancelled, Manner::Cancelled(outcome.elapsed))
                .await?;
            return walk.call(following).await.map(drop);
        }
    }
    Ok(())
}

fn is_prompt(ping: Ping) -> bool {
    ping.overtook && ping.waited < NOTICEABLE
}

pub(super) fn check(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let outcome = entry.only().filter(|_| !entry.step.is_cancelled())?;
    if is_prompt(outcome.ping?) {
        scene.judge(NOT_BLOCKING, false)?;
    }
    // A busy machine delays one ping, but not each of them for as long as the call takes.
    let is_held =
        |it: &Outcome| it.ping.map(|it| it.waited) >= Some(NOTICEABLE.max(it.elapsed / 2));
    let first = scene.before(outcome).find(|it| it.ping.is_some())?;
    ensure(first.operation() == outcome.operation() && is_held(first) && is_held(outcome))?;
    scene.judge(NOT_BLOCKING, true)?;
    let waited = text::duration(outcome.ping?.waited);
    let what = format!("was running, and a request for nothing else waited {waited} behind it");
    let finding = Finding::new(NOT_BLOCKING, outcome, what).needing([first.id]);
    Some(finding.expecting(outcome, Expect::Overtaken))
}
