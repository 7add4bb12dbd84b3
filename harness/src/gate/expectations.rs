//! The identity and the tools that have to be there.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::pattern::VersionRequirement;
use crate::protocol::{Level, ServerInfo, declares};
use crate::rules::{Notes, Rule, Violation};
use crate::{json, text};

pub(super) const RULES: &[&Rule] = &[&NAME, &VERSION, &TOOLS, &MIN_TOOLS];

const STALE: &str = "check what was launched: it may be a stale build, an old image or another copy that comes first on PATH";

static NAME: Rule = Rule::own(
    Level::Must,
    "expect/name",
    "The server has the name given with --expect-name",
    STALE,
);
static VERSION: Rule = Rule::own(
    Level::Must,
    "expect/version",
    "The server's version meets --expect-version",
    STALE,
);
static TOOLS: Rule = Rule::own(
    Level::Must,
    "expect/tool",
    "Each tool given with --expect-tool is listed",
    STALE,
);
static MIN_TOOLS: Rule = Rule::own(
    Level::Must,
    "expect/min-tools",
    "The server lists at least --min-tools tools",
    STALE,
);

#[derive(Clone, Debug, Default)]
pub(crate) struct Expectations {
    pub name: Option<String>,
    pub version: Option<VersionRequirement>,
    pub tools: Vec<String>,
    pub min_tools: Option<usize>,
}

impl Expectations {
    pub(super) fn requested(&self) -> Vec<&'static Rule> {
        let is_set = [
            self.name.is_some(),
            self.version.is_some(),
            !self.tools.is_empty(),
            self.min_tools.is_some(),
        ];
        RULES
            .iter()
            .zip(is_set)
            .filter_map(|(rule, is_set)| is_set.then_some(*rule))
            .collect()
    }

    pub(super) fn judge_identity(
        &self,
        server_info: &ServerInfo,
        launched: &str,
        notes: &mut Notes,
    ) {
        let mismatch = |field: &str, expected: String| {
            let actual = server_info
                .implementation
                .get(field)
                .map_or_else(|| "nothing".to_owned(), json::brief);
            // With the value, so that a baseline does not excuse yet another server.
            Violation::new(format!("{field} {actual}"), format!("expected the {field} {expected}, but the server gives {actual}; launched {launched}"))
                .differing(&format!("/serverInfo/{field}"), expected, actual)
        };
        if let Some(name) = &self.name {
            notes.check(&NAME, server_info.implementation["name"] == **name, || {
                mismatch("name", json::brief(&name.as_str().into()))
            });
        }
        if let Some(requirement) = &self.version {
            let meets = server_info.implementation["version"]
                .as_str()
                .is_some_and(|version| requirement.matches(version));
            notes.check(&VERSION, meets, || {
                mismatch("version", requirement.to_string())
            });
        }
    }

    /// `shown` holds the tools that the host's configuration does not hide.
    pub(super) fn judge_tools(
        &self,
        server_info: &ServerInfo,
        shown: &[Value],
        launched: &str,
        notes: &mut Notes,
    ) {
        let listed: BTreeSet<&str> = server_info.tool_names().into_iter().flatten().collect();
        let names: BTreeSet<&str> = shown
            .iter()
            .filter_map(|tool| tool["name"].as_str())
            .collect();
        let tools = text::count(listed.len(), "tool");
        let hidden = listed.len() - names.len();
        let offer = if !declares(&server_info.capabilities, "tools") {
            "the server does not declare the `tools` capability".to_owned()
        } else if hidden == 0 {
            format!("the server lists {tools}")
        } else {
            format!("the server lists {tools}, of which the host's configuration hides {hidden}")
        };
        for tool in &self.tools {
            notes.check(&TOOLS, names.contains(tool.as_str()), || {
                if listed.contains(tool.as_str()) {
                    let message = format!(
                        "the server lists the tool `{tool}`, but the host's configuration hides it"
                    );
                    return Violation::new(tool, message)
                        .hint("change the entry's list of enabled or disabled tools");
                }
                let others = others_like(tool, &names);
                Violation::new(
                    tool,
                    format!("the tool `{tool}` is missing: {offer}{others}; launched {launched}"),
                )
            });
        }
        if let Some(least) = self.min_tools {
            notes.check(&MIN_TOOLS, names.len() >= least, || {
                // With the count, so that a baseline does not excuse a further loss.
                Violation::new(
                    text::count(names.len(), "tool"),
                    format!(
                        "expected at least {}, but {offer}; launched {launched}",
                        text::count(least, "tool")
                    ),
                )
            });
        }
    }
}

/// The end of a sentence on a missing tool.
fn others_like(tool: &str, names: &BTreeSet<&str>) -> String {
    let names: Vec<&str> = names.iter().copied().collect();
    let near = text::nearest(tool, names.iter().copied(), 3);
    if !near.is_empty() {
        return format!(", the nearest being {}", text::some_of(&near, 3));
    }
    if names.is_empty() {
        return String::new();
    }
    format!(", none like it: {}", text::some_of(&names, 5))
}
