//! Reading the cases that `record` wrote in release 0.1.0, which have no `recorded` key.

use crate::case::write::any_reply;
use crate::case::{Action, Expect, MAIN, OutcomeKind, Step};
use crate::error::Result;
use crate::json::{Node, Source};

use super::Parser;

pub(super) fn has_title_of_a_recording(title: &str) -> bool {
    title.starts_with("A session recorded from ")
}

/// Such a case expected the crash that its description tells of. It now expects a server that answers and lives on.
pub(super) fn expect_survival(description: &str, steps: &mut [Step]) -> Result<()> {
    if !description.starts_with("When this was recorded, the server ") {
        return Ok(());
    }
    let is_closed = |expect: &Expect| {
        (expect.outcomes.iter()).any(|outcome| matches!(outcome.kind, OutcomeKind::Closed))
    };
    for step in steps.iter_mut() {
        if let Action::Await { expect, .. } = &mut step.action
            && expect.as_ref().is_some_and(is_closed)
        {
            let text = serde_json::json!({"expect": any_reply()}).to_string();
            let node = Node::parse(Source::new("", &text))?;
            *expect = Parser::default().expect(node.fields(&["expect"])?)?;
            let outcomes = expect.iter_mut().flat_map(|expect| &mut expect.outcomes);
            outcomes.for_each(|outcome| outcome.line = Some(step.location.line));
        }
    }
    // With no request in flight it ended in a bare `stop`, which a dead server passes.
    if let Some(last) = steps.last_mut()
        && matches!(&last.action, Action::Stop(stop) if stop.expect.is_none())
    {
        last.action = Action::Fence {
            on: MAIN.to_owned(),
            expect: None,
        };
    }
    Ok(())
}
