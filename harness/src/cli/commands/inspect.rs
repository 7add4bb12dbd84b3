//! What `tools`, `call` and `init` share: a run with no suite, made for what the server says in it.

use std::io::IsTerminal;

use serde_json::Value;

use super::terminal;
use crate::error::Result;
use crate::options::{Prepared, Resolved};
use crate::output;
use crate::plan::Selection;
use crate::protocol::ServerInfo;
use crate::settings::{Mode, Settings};
use crate::transport::{SANDBOX_REMARK, UPSTREAM_REMARK};
use crate::verdict::{self, Exit, Policy, Report, Status, Stopped};
use crate::{json, runner, secrets, text};

/// For one launch, in which only the wire rules watch. It speaks the last revision that is named.
pub(super) fn prepare(mut resolved: Resolved) -> Result<Prepared> {
    let revisions = &mut resolved.options.revision;
    *revisions = revisions.pop().into_iter().collect();
    let mut prepared = resolved.prepare()?;
    prepared.settings.suites.clear();
    prepared.settings.mode = Mode::Smoke;
    Ok(prepared)
}

/// Runs the selection, and gives its report beside what `read` makes of the revisions that were opened.
pub(super) fn run<T: Send>(
    settings: &Settings,
    selection: &Selection,
    read: impl FnOnce(&[ServerInfo]) -> T + Send,
) -> Result<(Report, T), Stopped> {
    let progress = terminal::ProgressLine::new();
    let (log, found) =
        runner::run_and_inspect(settings, selection, &|now| progress.show(now), read)?;
    Ok((verdict::decide(&log, &Policy::default()).report, found))
}

/// Shows failures and warnings on stderr, since stdout is for what the server said.
pub(super) fn show_findings(report: &Report) -> Exit {
    let colour = terminal::wants_colour() && std::io::stderr().is_terminal();
    // The check that only waited for a server which did not open says nothing new.
    let shown = report
        .results
        .iter()
        .filter(|result| result.status() >= Status::Warn && result.blocker().is_none());
    let findings = terminal::findings(shown, colour);
    if !findings.is_empty() {
        // The log was masked before the secrets in the server's own answer were known.
        output::complain(secrets::mask(findings.trim_end()));
    }
    for remark in report
        .remarks
        .iter()
        .filter(|remark| remark.starts_with(SANDBOX_REMARK) || remark.starts_with(UPSTREAM_REMARK))
    {
        output::complain(format!("note: {}", text::inert(remark)));
    }
    if report.has_failed() {
        Exit::ChecksFailed
    } else {
        Exit::Clean
    }
}

/// What a server said, without the secrets that the user gave, and those that show by a member's name or by their shape.
pub(super) fn masked(value: &Value) -> Value {
    fn mask(value: &Value) -> Value {
        match value {
            Value::String(text) => secrets::mask(text).into(),
            Value::Number(number) if !secrets::spans(&number.to_string()).is_empty() => {
                secrets::MASK.into()
            }
            Value::Array(items) => items.iter().map(mask).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(name, member)| (secrets::mask(name), mask(member)))
                .collect(),
            other => other.clone(),
        }
    }
    note_secrets(value);
    mask(value)
}

/// Masks the secrets in `value` from now on, wherever they turn up.
pub(super) fn note_secrets(value: &Value) {
    secrets::in_message(value, &mut |_, secret| secrets::note("secret", secret));
}

pub(super) fn pretty_json(value: &Value) -> String {
    text::inert_json(&format!("{value:#}\n"))
}

/// The names that a tool's schema requires.
pub(super) fn required_arguments(tool: &Value) -> Vec<&str> {
    let names = json::elements(&tool["inputSchema"]["required"]);
    names.iter().filter_map(Value::as_str).collect()
}
