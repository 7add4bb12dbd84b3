//! A cancelled call is not answered, and the tool still works afterwards. The experiment on blocking makes the calls.

use super::*;

/// The ping follows the cancellation, so its answer shows that the server has read that.
pub(super) fn check_silence(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let outcome = entry.only().filter(|_| entry.step.is_cancelled())?;
    let (ping, answer) = (outcome.ping?, outcome.reply.answer);
    // The same call is accepted when it is left alone, so a refusal is the answer to the cancellation.
    let has_finished = answer != Answer::Refused;
    ensure(answer == Answer::Silent || !has_finished || ping.overtook)?;
    scene.judge(CANCELLATION, answer != Answer::Silent)?;
    let what = format!(
        "was cancelled, and answered after that with {}",
        outcome.reply.quoted()
    );
    let is_binding = scene.options.cancellation_binds == Some(true);
    let finding = Finding::new(CANCELLATION, outcome, what)
        .excused_if(!is_binding, Circumstance::SilenceRecommended)
        .excused_if(has_finished, Circumstance::Finished);
    Some(finding.expecting(outcome, Expect::Silence))
}

pub(super) fn check_next(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let next = entry.only().filter(|_| !entry.step.is_cancelled())?;
    let last = scene.history.steps().find(|it| it.calls()[0].id < next.id);
    let cancelled = &last.filter(|it| it.is_cancelled())?.calls()[0];
    ensure(cancelled.operation == next.call.operation)?;
    // The same write may be refused the second time, if the cancelled one went through.
    let is_repeat = cancelled.is_like(&next.call) && !next.given.is_empty();
    ensure(!is_repeat || scene.catalog.reads(next.operation()))?;
    scene.judge(WORKS_AFTER_CANCEL, next.reply.answer == Answer::Refused)?;
    let said = next.reply.quoted();
    let what = format!("works, but after one such call was cancelled the next gave {said}");
    let finding = Finding::new(WORKS_AFTER_CANCEL, next, what).needing([cancelled.id]);
    Some(finding.expecting(next, Expect::Accepted))
}
