//! What `--probe-tool` sends and how it judges the answers. `runner::probing` makes the calls.

mod inputs;
mod judge;
mod reduce;
mod sample;
mod save;
mod strings;
#[cfg(test)]
mod tests;
mod view;

use std::path::PathBuf;

pub(crate) use inputs::{Input, Intent, inputs};
pub(crate) use judge::{Answer, judge, may_be_slow};
pub(crate) use reduce::smaller;
pub(crate) use save::save;

use crate::protocol::{Level, ServerInfo};
use crate::rules::{Notes, Rule, Violation};
use crate::run_log::Skip;
use crate::text;

pub(crate) const RULES: &[&Rule] = &[
    &LISTED,
    &GENERATED,
    &SURVIVES,
    &REFUSES_INVALID,
    &SETS_IS_ERROR,
    &OMITTED_ARGUMENTS,
];

pub(crate) static LISTED: Rule = Rule::own(
    Level::Must,
    "probe/tool-listed",
    "Each tool named with --probe-tool is listed",
    "correct the name, or check that this is the server and the version that you mean",
);

pub(crate) static GENERATED: Rule = Rule::own(
    Level::Advice,
    "probe/input-generated",
    "Valid arguments can be generated from a probed tool's schema",
    "check that some value fits the schema; if one does, call the tool from a case of your own",
);

pub(crate) static SURVIVES: Rule = Rule::own(
    Level::Must,
    "probe/survives",
    "A probed tool answers every call, and the server keeps running",
    "catch what the handler throws and return it with `isError`; if it is only slow, raise `--timeout`",
)
.citing("jsonrpc/answer-every-request");

pub(crate) static REFUSES_INVALID: Rule = Rule::own(
    Level::Must,
    "probe/refuses-invalid-input",
    "A probed tool refuses arguments that its schema forbids",
    "validate the arguments against `inputSchema` before the handler runs, or loosen the schema to what the tool takes",
)
.citing("tools/inputs-validated");

pub(crate) static SETS_IS_ERROR: Rule = Rule::own(
    Level::Should,
    "probe/failure-sets-is-error",
    "A probed tool reports a failure as a result with isError",
    "return the failure as a result with `\"isError\": true`, so that neither a model nor a script takes it for success",
)
.citing("tools/execution-error-in-result");

pub(crate) static OMITTED_ARGUMENTS: Rule = Rule::own(
    Level::Advice,
    "probe/omitted-arguments",
    "A probed tool takes a call without arguments as one with {}",
    "the member is optional, and some hosts leave it out: default it to an empty object",
);

/// Whether `--skip` holds for this rule although it was asked for. A missing tool is always reported.
pub(crate) fn can_be_skipped(rule: &Rule) -> bool {
    rule.id != LISTED.id && RULES.iter().any(|own| own.id == rule.id)
}

/// Which tools are probed, and how.
#[derive(Clone, Debug, Default)]
pub(crate) struct Probes {
    pub tools: Vec<String>,
    pub seed: u64,
    /// The folder in which failures are saved as cases.
    pub save_in: Option<PathBuf>,
}

impl Probes {
    pub(crate) fn requested(&self) -> Vec<&'static Rule> {
        Vec::from(if self.tools.is_empty() { &[] } else { RULES })
    }

    /// Judges what needs no call: that the tools are there.
    pub(crate) fn judge(&self, server_info: &ServerInfo, all: &[ServerInfo], notes: &mut Notes) {
        let Ok(names) = server_info.tool_names() else {
            return;
        };
        let is_listed =
            |one: &ServerInfo, tool: &str| one.tool_names().is_ok_and(|n| n.contains(&tool));
        for tool in &self.tools {
            // A tool is missing only if no revision lists it.
            if !is_listed(server_info, tool) && all.iter().any(|other| is_listed(other, tool)) {
                continue;
            }
            if !is_listed(server_info, tool) {
                notes.could_not_check(&SURVIVES, Skip::blocked_by(LISTED.id));
            }
            notes.check(&LISTED, names.contains(&tool.as_str()), || {
                let others = match text::nearest(tool, names.iter().copied(), 3) {
                    _ if names.is_empty() => "the server lists none".to_owned(),
                    near if near.is_empty() => format!("it lists {}", text::some_of(&names, 5)),
                    near => format!("nearest: {}", text::some_of(&near, 3)),
                };
                Violation::new(
                    tool,
                    format!("there is no tool `{tool}` to probe; {others}"),
                )
            });
        }
    }
}
