//! Finding out which SDK a server is on, in a run that lacks the core suite's traffic.

use serde_json::{Value, json};

use super::Run;
use super::negotiate::RevisionAttempt;
use super::opener::Opener;
use crate::plan::Selection;
use crate::protocol::Revision;
use crate::run_log::{Entry, Observations};
use crate::session::Draft;
use crate::verdict::may_come_with_an_sdk;

/// Wordings are kept only for the core suite's requests, which these are.
const CASE: &str = "core/which-sdk";

/// Requests that every server refuses, and that name nothing real. The known SDKs' answers to them are on file.
fn questions() -> [(&'static str, Value); 8] {
    let (tool, prompt) = ("mcp_conform_no_such_tool", "mcp_conform_no_such_prompt");
    let resource = json!({"uri": "mcp-conform://no-such-resource"});
    let completion = |name: &str, kind: &str| json!({"ref": {"type": kind, "name": name}, "argument": {"name": "a", "value": ""}});
    [
        ("tools/call", json!({"name": tool, "arguments": {}})),
        ("prompts/get", json!({"name": prompt})),
        ("resources/read", resource),
        ("completion/complete", completion(prompt, "ref/prompt")),
        ("completion/complete", completion("a", "ref/mcp-conform")),
        ("mcp-conform/no-such-method", json!({})),
        ("tools/call", json!({})),
        ("tools/call", json!({"name": 42})),
    ]
}

/// Asks only if a finding may be an SDK's. It uses a launch of its own, and logs nothing but the
/// wordings, so that no status depends on what the server makes of these requests.
pub(super) async fn ask(run: Run<'_>, selection: &Selection) {
    let Some(revision) = revision_in_doubt(&run.log.entries(), selection) else {
        return;
    };
    let settings = run.context.settings;
    let attempt = RevisionAttempt::exactly(revision, settings);
    let Ok(Ok(opened)) = Opener::new(run, &[]).open(attempt).await else {
        return;
    };
    let server = &opened.launched.server;
    server.session.enter_case(Some(CASE), false);
    for (method, params) in questions() {
        let exchange = server.session.request(Draft::new(method, Some(params)));
        let reply = server.session.reply(&exchange, settings.timeout).await;
        if reply.is_err() {
            break;
        }
    }
    let observations = Observations {
        wordings: run.context.retire(server).await.wordings,
        ..Observations::default()
    };
    run.log.observed(revision, observations);
}

fn revision_in_doubt(entries: &[Entry], selection: &Selection) -> Option<Revision> {
    let is_interrupted = |entry: &Entry| matches!(entry, Entry::Probed(it) if it.was_interrupted);
    if entries.iter().any(is_interrupted) {
        return None;
    }
    entries.iter().find_map(|entry| {
        let Entry::Observed {
            revision,
            observations,
        } = entry
        else {
            return None;
        };
        let mut violations = observations.violations.iter();
        violations
            .any(|one| !selection.skip.matches(&one.rule) && may_come_with_an_sdk(one))
            .then_some(*revision)
    })
}
