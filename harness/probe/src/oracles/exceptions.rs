//! A failure is a refusal that the author wrote and that says why, not an exception that the SDK caught.

use super::cause::{Cause, cause, swallowed};
use super::*;

const HIDDEN: &str =
    "the SDK hides the text of any exception but its own: raise its `ToolError` to refuse a call";

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (call, tool, reply) = (&outcome.call, outcome.operation(), &outcome.reply);
    if call.fits_schema() {
        scene.judge(HANDLES_EXCEPTIONS, true);
    }
    if call.fits_schema() && tool.listing["outputSchema"].is_object() {
        scene.judge(OUTPUT_FITS, true);
    }
    // A reader that has caught an exception may say that there is nothing.
    let is_empty = scene.catalog.reads(tool) && !outcome.shows_store() && reply.text.len() < 120;
    let is_hidden = is_buried(scene, outcome) || (is_empty && swallowed(outcome).is_some());
    ensure(matches!(reply.answer, Answer::Refused | Answer::Unflagged) || is_hidden)?;
    let found = |check, what: String| {
        let mut finding = Finding::new(check, outcome, what);
        finding.stderr.clone_from(&outcome.stderr);
        finding.expecting(outcome, Expect::NotThisFailure(reply.text.clone()))
    };
    let said = reply.quoted();
    let quote = |line: String| format!("`{}`", text::clip(&line, 200));
    Some(match cause(outcome) {
        Cause::OutputRejected => {
            let what = format!("gave a result that its SDK rejected: {said}");
            found(OUTPUT_FITS, what).proved_by(Proof::Event)
        }
        Cause::Unhandled(kind, logged) => {
            let words = match logged {
                Some(line) => format!("{}, and gave only {said}", quote(line)),
                None => said,
            };
            let what = format!("raised an unhandled exception: {words}");
            match call.aim {
                // It may fail so without that member too.
                Aim::Unknown if scene.catalog.of(tool).is_unreached => return None,
                Aim::Valid | Aim::Loose(_) if call.fits_schema() => found(HANDLES_EXCEPTIONS, what)
                    .of_kind(&kind)
                    .proved_by(Proof::Event),
                Aim::Loose(_) => found(
                    LOOSE_ARGUMENTS,
                    format!("is how a model may write it, and {what}"),
                )
                .at(&call.varied[0]),
                _ => found(
                    EXPLAINS_REFUSAL,
                    format!("is wrong input, and ended as an internal error: {words}"),
                ),
            }
        }
        // The core suite judges how prompts and resources refuse.
        _ if tool.kind != Kind::Tool => return None,
        Cause::Unexplained(Some(line)) => {
            let what = format!(
                "was refused with only {said}; the reason, {}, went to stderr",
                quote(line)
            );
            let hint = Some(HIDDEN);
            Finding {
                hint,
                ..found(EXPLAINS_REFUSAL, what)
            }
        }
        Cause::Unexplained(None) => {
            let what = format!("was refused with only {said}, which does not say what was wrong");
            found(EXPLAINS_REFUSAL, what)
        }
        Cause::Deliberate => return scene.found(EXPLAINS_REFUSAL, None),
    })
}

/// Whether a handler has put what it caught into a short, ordinary result, in words that only a mistake produces.
fn is_buried(scene: &Scene<'_>, outcome: &Outcome) -> bool {
    expressions! { FAILED = r"(?i-u)\b(error|failed|exception)\b"; }
    let (call, tool, text) = (&outcome.call, outcome.operation(), &outcome.reply.text);
    // A real log or record could hold the same words.
    let may_be_real = tool.guess.quotes && scene.options.access != Access::Sealed;
    let is_ours = !may_be_real && !call.reads_other_data() && !outcome.shows_store();
    // A tool that quotes documents may be explaining those words, unless its one line starts with the failure.
    let is_own = |at: usize| !tool.guess.quotes || (at < 8 && !text.trim().contains('\n'));
    let has_failed = text.len() < 600 && FAILED.find(text).is_some_and(|it| is_own(it.start()));
    let is_plain = tool.kind == Kind::Tool && call.is_valid() && !tool.takes_code();
    is_ours && has_failed && is_plain && signatures::is_mistake(text)
}
