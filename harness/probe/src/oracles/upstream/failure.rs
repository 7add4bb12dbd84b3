//! A call whose every request has failed is no success.

use super::*;

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (fault, reply) = (scene.entry.step.fault()?.describe(), &outcome.reply);
    let request = outcome.own_request()?.describe();
    ensure(reply.answer < Answer::Unclear && outcome.upstream.iter().all(|it| it.has_failed))?;
    scene.judge(
        UPSTREAM_FAILURE,
        !reply.is_error && reply.body["isError"] != true,
    )?;
    let what = format!(
        "gave a success, although {request} got {fault}: {}",
        reply.quoted()
    );
    let finding = Finding::new(UPSTREAM_FAILURE, outcome, what).expecting(outcome, Expect::Refused);
    Some(finding.excused_if(
        outcome.operation().guess.checks_health,
        Circumstance::DeclaredFailure,
    ))
}
