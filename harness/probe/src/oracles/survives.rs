//! Every call is answered, and the server keeps running.

use super::*;

const STILL_WORKING: &str = "the task may be working as it should; raise `--timeout` to see it end";
const MUCH_WORK: &str = "the arguments may have asked for that much work; if so, give the schema a lower `maximum`, `maxItems` or `maxLength`";
const WAITS: &str =
    "the tool may be waiting as it should; give it a short time limit with `--example`";

pub(super) fn check(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let checks = [SURVIVES, CONCURRENT_REPLIES].into_iter();
    scene
        .checked
        .borrow_mut()
        .extend(checks.take(entry.outcomes.len()));
    let loss = entry.effects.loss.as_ref()?;
    ensure(!matches!(
        loss.kind,
        LossKind::Explained | LossKind::CutOff | LossKind::Waiting
    ))?;
    let step = scene
        .history
        .steps()
        .next()
        .filter(|_| entry.effects.blocked.is_empty())?;
    let (count, call) = (step.calls().len(), &step.calls()[0]);
    let (tool, with) = (&call.operation, format!("with {}", call.input()));
    let (kind, how) = match step.fault().map(|it| it.describe()) {
        _ if count > 1 => (None, format!("{count} times at once, first {with}")),
        _ if step.is_cancelled() => (Some("cancelled"), format!("{with} and cancelled")),
        Some(fault) => (
            Some("upstream failure"),
            format!("{with} while its requests got {fault}"),
        ),
        None if call.arguments.is_null() => (Some("omitted arguments"), with),
        None if call.fits_schema() => (None, with),
        None => (Some("invalid arguments"), with),
    };
    let answered = (loss.kind == LossKind::AfterReply).then_some(" and answered");
    let message = format!(
        "{tool} was called {how}{}, and then {}",
        answered.unwrap_or(""),
        loss.message
    );
    let check = if count > 1 {
        CONCURRENT_REPLIES
    } else {
        SURVIVES
    };
    let mut finding = kind
        .into_iter()
        .fold(Finding::about(check, call, message), Finding::of_kind);
    (finding.violation, finding.expects) = (loss.evidence.clone(), Some(Default::default()));
    // A tool that has never answered hangs whatever its arguments ask for.
    let asks_much = call.asks_much() && !scene.catalog.of(tool).is_unreached;
    let (excuse, hint) = match loss.kind {
        LossKind::StillWorking => (Circumstance::MeantToWait, STILL_WORKING),
        LossKind::TimedOut if asks_much => (Circumstance::MuchWorkAsked, MUCH_WORK),
        LossKind::TimedOut if tool.guess.waits => (Circumstance::MeantToWait, WAITS),
        // Whose call hangs is plain, which that of a crash is not.
        LossKind::TimedOut => return Some(finding),
        _ => return Some(finding.proved_by(Proof::Late)),
    };
    finding.hint = Some(hint);
    Some(finding.excused_if(true, excuse))
}
