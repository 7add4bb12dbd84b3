//! What the harness's wire rules see during a call is that tool's doing.

use super::*;
use crate::driver::Broken;
use crate::finding::Detail;

/// With more calls, a line of log for each adds up to any amount.
const SHORT_SESSION: usize = 20;

/// Probing makes plain calls where it can, as most hosts do. This makes one as a task, for the wire rules to judge.
pub(super) async fn call_as_task(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    require(tool.may_be_task)?;
    let call = walk.ordinary(tool, Target::Unused).await?;
    walk.send(call, Manner::AsTask).await.map(drop)
}

pub(super) fn check(scene: &Scene<'_>) -> Vec<Finding> {
    let broken = scene.entry.effects.broken.iter();
    broken.filter_map(|it| blame(scene, it)).collect()
}

fn blame(scene: &Scene<'_>, broken: &Broken) -> Option<Finding> {
    let (history, message) = (scene.history, &broken.message);
    // Late progress carries the token of its call.
    let is_quoted = |token: String| message.contains(&format!("\"{token}\""));
    let has_token = |call: &&Call| call.progress_token().is_some_and(is_quoted);
    let call = history.calls().find(has_token).or(history.calls().next())?;
    let area = broken.rule.split('/').next()?;
    let is_about_content = ["tools", "content", "prompts", "resources"].contains(&area);
    let has_requests = scene
        .entry
        .outcomes
        .iter()
        .any(|it| !it.upstream.is_empty());
    let arguments = call.arguments.to_string();
    let is_our_doing = match broken.rule.as_str() {
        // An error may quote the stand-in's reply, or the call.
        "jsonrpc/error-message-brief" => {
            has_requests || arguments.len() > 100 || arguments.contains("\\n")
        }
        "process/stderr-volume" => history.calls().nth(SHORT_SESSION).is_some(),
        // A result that passes on a made-up reply has that reply's wrong shape.
        _ => is_about_content && scene.catalog.of(&call.operation).is_stood_in,
    };
    ensure(!is_our_doing)?;
    let mut finding = Finding::about(&broken.rule, call, format!("{message} (probing {call})"));
    finding.detail = Detail::Wire(broken.key.clone());
    (finding.violation, finding.expects) =
        (Some(broken.evidence.clone()), Some(Default::default()));
    // Whose result it is, is plain. Only a saved case needs a replay to find the calls before it.
    if !is_about_content || scene.options.saves {
        finding.proof = Proof::Late;
    }
    Some(finding)
}
