//! A tool reports a failure as a result with `isError`.

use super::*;

const INTERNAL_ERROR: i64 = -32603;

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (call, tool, reply) = (&outcome.call, outcome.operation(), &outcome.reply);
    // What a tool makes of a made-up reply is no fault of its own.
    let has_met_a_fault = reply.is_error && scene.entry.step.fault().is_some();
    ensure(tool.kind == Kind::Tool && (outcome.upstream.is_empty() || has_met_a_fault))?;
    let members = &tool.listing["outputSchema"]["properties"];
    let is_declared = ["error", "success", "ok"].map(|it| members.get(it).is_some());
    let excuse = match (reply.answer, &call.aim) {
        (Answer::Refused, _) if !reply.is_error => return scene.found(SETS_IS_ERROR, None),
        (Answer::Refused, Aim::Valid) if reply.body["code"] == INTERNAL_ERROR => {
            Some(Circumstance::InternalErrorCode)
        }
        // Either it took the input or it hid a refusal, so this much is certain.
        (Answer::Unflagged, Aim::Invalid(excuse)) => *excuse,
        (Answer::Unflagged, _) if is_declared.contains(&true) => {
            Some(Circumstance::DeclaredFailure)
        }
        (Answer::Unflagged, _) if call.reads_other_data() => Some(Circumstance::ExistingData),
        (Answer::Unflagged, _) => None,
        // Whether a record exists is a fair answer, and `found: false` is a way to give it.
        (Answer::Missing, _) if reply.says_not_found() => Some(Circumstance::NotFound),
        _ => return None,
    };
    let found = |what: &str| {
        let mut finding = Finding::new(
            SETS_IS_ERROR,
            outcome,
            format!("{what}: {}", reply.quoted()),
        );
        finding.circumstances.extend(excuse);
        scene.found(SETS_IS_ERROR, Some(finding))
    };
    if reply.is_error {
        let finding = found("gave an internal error, which a model does not get to see")?;
        let as_result = Expect::At(Vec::new(), json!({}));
        return Some(
            finding
                .of_kind("internal error")
                .expecting(outcome, as_result),
        );
    }
    let finding = found("gave what reads as a failure, but without `isError`")?;
    Some(finding.expecting(outcome, Expect::Refused))
}
