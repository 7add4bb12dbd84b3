//! A call without `arguments` is taken for one with `{}`.

use super::*;
use crate::safety;

pub(super) async fn experiment(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    require(
        tool.kind == Kind::Tool && !walk.members(tool).iter().any(|it| it.has_harmful_default()),
    )?;
    let mut call = walk.ordinary(tool, Target::Unused).await?;
    // Where arguments are required, all that is asked is that the server survives.
    if call.arguments == json!({}) {
        walk.call(call.clone()).await?;
    }
    (call.arguments, call.links, call.context) = (json!({}), Vec::new(), None);
    require(safety::allows(&call, walk.run.options))?;
    (call.arguments, call.aim) = (Value::Null, Aim::Invalid(None));
    call.misfit = Some("it has no arguments".to_owned());
    walk.call(call).await.map(drop)
}

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (tool, reply) = (outcome.operation(), &outcome.reply);
    ensure(outcome.call.arguments.is_null())?;
    let empty = scene.before(outcome).next().filter(|it| it.is_accepted())?;
    ensure(empty.operation() == tool && empty.call.arguments == json!({}))?;
    // A tool that writes may refuse the second of any two calls, but not for its arguments.
    let is_for_that = reply.is_error || scene.catalog.reads(tool) || reply.text.contains("rgument");
    scene.judge(
        OMITTED_ARGUMENTS,
        reply.answer == Answer::Refused && is_for_that,
    )?;
    let finding = Finding::new(
        OMITTED_ARGUMENTS,
        outcome,
        "was refused, although it works with {}",
    );
    Some(finding.showing(empty).expecting(outcome, Expect::Accepted))
}
