//! A request that gets no reply is given up in time.

use super::*;

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let Fault::Hang(waited) = scene.entry.step.fault()? else {
        return None;
    };
    let (request, waited) = (outcome.own_request()?.describe(), text::duration(waited));
    let is_waiting = scene
        .entry
        .effects
        .loss
        .iter()
        .any(|it| it.kind == LossKind::Waiting);
    ensure(is_waiting || outcome.reply.answer != Answer::Silent)?;
    scene.judge(REQUESTS_TIME_OUT, is_waiting)?;
    let what = format!("had not given up after {waited}, while {request} got no reply");
    Some(Finding::new(REQUESTS_TIME_OUT, outcome, what).expecting(outcome, Expect::Refused))
}
