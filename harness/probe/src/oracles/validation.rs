//! A tool refuses what its schema forbids.

use super::*;

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (call, (pointer, _)) = (&outcome.call, outcome.call.only_change()?);
    let (Aim::Invalid(excuse), Some(why)) = (&call.aim, &call.misfit) else {
        return None;
    };
    ensure(matches!(
        outcome.reply.answer,
        Answer::Refused | Answer::Accepted
    ))?;
    scene.judge(REFUSES_INVALID, outcome.is_accepted())?;
    let what = format!("was accepted, although its schema forbids that at `{pointer}`: {why}");
    let mut finding = Finding::new(REFUSES_INVALID, outcome, what).at(pointer);
    finding.circumstances.extend(excuse);
    Some(finding.expecting(outcome, Expect::Refused))
}
