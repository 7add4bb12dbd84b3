//! A result is neither too large for hosts, nor empty.

use super::*;

/// About the 25,000 tokens at which Claude Code cuts a result.
const LARGE_RESULT: usize = 100_000;

pub(super) fn check_large(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (call, size) = (&outcome.call, outcome.reply.characters);
    ensure(outcome.is_sound() && call.operation.kind == Kind::Tool)?;
    scene.judge(RESULT_SIZE, size > LARGE_RESULT && !call.asks_much())?;
    // What probing itself has stored or sent is not the server's doing.
    let is_echo = !outcome.held.is_empty() && call.arguments.to_string().len() > 3000;
    ensure(!outcome.shows_store() && !is_echo)?;
    let what = format!(
        "gave {size} characters of text; Claude Code cuts a result at 25,000 tokens, which is about {LARGE_RESULT}"
    );
    let pattern = match json::elements(&outcome.reply.body["content"]).len() {
        1 => json!({"$$each": {"text": {"$$optional": {"$$length": {"$$lte": LARGE_RESULT}}}}}),
        count => json!({"$$length": {"$$lte": count * LARGE_RESULT / size}}),
    };
    let finding =
        Finding::new(RESULT_SIZE, outcome, what).expecting(outcome, Expect::content(pattern));
    Some(finding.excused_if(call.reads_other_data(), Circumstance::ExistingData))
}

/// An empty list is rightly empty, so only a tool that is asked for a record by its id has to say something.
pub(super) fn check_empty(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (call, tool, body) = (&outcome.call, outcome.operation(), &outcome.reply.body);
    ensure(outcome.is_accepted() && call.is_ordinary() && tool.kind == Kind::Tool)?;
    ensure(scene.catalog.reads(tool) && !tool.guess.searches)?;
    ensure(
        call.links
            .iter()
            .any(|it| it.owner == Some(it.from) && it.place.is_some()),
    )?;
    let is_blank = |block: &Value| {
        block["text"]
            .as_str()
            .is_some_and(|it| it.trim().is_empty())
    };
    let is_blank = json::elements(&body["content"]).iter().all(is_blank);
    scene.judge(HAS_CONTENT, is_blank && body["structuredContent"].is_null())?;
    let finding = Finding::new(HAS_CONTENT, outcome, "succeeded with no content at all");
    Some(finding.expecting(outcome, Expect::With(vec![r"\S".to_owned()])))
}
