//! What hosts, model APIs and directories refuse, although the specification allows it.

mod check;
pub(super) mod directory;
mod limits;
mod tool_filter;

use serde_json::Value;

use crate::json::schema::{Budget, Outline};
use crate::protocol::{Level, ServerInfo};
use crate::rules::{Notes, Rule, Violation};
use check::Tool;
use limits::{LIMITS, Limit};
pub(crate) use tool_filter::ToolFilter;

/// A host, or a family of model APIs, with limits of its own on tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// Claude Desktop, Claude Code and the Anthropic API
    Claude,
    /// Codex and the OpenAI API
    OpenAi,
    /// Gemini CLI and the Gemini API
    Gemini,
    /// Visual Studio Code
    VsCode,
    /// Cursor
    Cursor,
}

/// In the order of [`Host::ALL`].
pub(super) static RULES: [Rule; 5] = [
    rule(
        Level::Must,
        "host/claude",
        "The tools are within Claude's limits",
    ),
    rule(
        Level::Must,
        "host/openai",
        "The tools are within OpenAI's limits",
    ),
    rule(
        Level::Must,
        "host/gemini",
        "The tools are within Gemini's limits",
    ),
    rule(
        Level::Must,
        "host/vscode",
        "The tools are within VS Code's limits",
    ),
    // Cursor documents none of its limits.
    rule(
        Level::Advice,
        "host/cursor",
        "The tools are within Cursor's limits",
    ),
];

const fn rule(level: Level, id: &'static str, title: &'static str) -> Rule {
    let hint = "each finding names its limit, the fix and the source";
    Rule::own(level, id, title, hint)
}

impl Host {
    pub(crate) const ALL: [Self; 5] = [
        Self::Claude,
        Self::OpenAi,
        Self::Gemini,
        Self::VsCode,
        Self::Cursor,
    ];

    pub(crate) fn name(self) -> &'static str {
        self.rule().id.trim_start_matches("host/")
    }

    fn rule(self) -> &'static Rule {
        &RULES[self as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Hosts {
    pub named: Vec<Host>,
    /// What the user's configuration calls the server, which some hosts put before each tool's name.
    pub server_name: Option<String>,
    /// How the host's launch differs from a shell's, for the report on a server that does not open.
    pub launch_remark: Option<String>,
}

/// A limit that is exceeded.
struct Excess<Owner: 'static> {
    limit: &'static Limit<Owner>,
    /// `the server`, or a tool.
    culprit: String,
    fault: String,
    fails: bool,
}

impl<Owner> Excess<Owner> {
    fn violation(&self) -> Violation {
        self.limit.violation(&self.culprit, &self.fault, self.fails)
    }
}

impl Hosts {
    pub(super) fn requested(&self) -> Vec<&'static Rule> {
        self.named.iter().map(|host| host.rule()).collect()
    }

    pub(super) fn judge(&self, server_info: &ServerInfo, tools: &[Value], notes: &mut Notes) {
        for host in &self.named {
            notes.held(host.rule());
        }
        let limits = LIMITS.iter().filter(|limit| self.named.contains(&limit.of));
        for excess in self.excesses(server_info, tools, notes.budget, limits.collect()) {
            notes.broke(excess.limit.of.rule(), excess.violation());
        }
    }

    /// Points at `--host` if none is named and naming one would fail the run.
    pub(super) fn remark(
        &self,
        server_info: &ServerInfo,
        tools: &[Value],
        budget: Budget,
    ) -> Option<String> {
        if !self.named.is_empty() {
            return None;
        }
        let limits = LIMITS.iter().filter(|limit| limit.can_fail());
        let excesses = self.excesses(server_info, tools, budget, limits.collect());
        let rejects = |host: &Host| excesses.iter().any(|it| it.fails && it.limit.of == *host);
        let rejecting = Host::ALL.into_iter().filter(rejects);
        let names: Vec<&str> = rejecting.map(Host::name).collect();
        (!names.is_empty()).then(|| {
            let names = names.join(", ");
            format!("some tools are beyond the limits of {names}; `--host NAME` shows which")
        })
    }

    fn excesses<Owner>(
        &self,
        server_info: &ServerInfo,
        tools: &[Value],
        budget: Budget,
        limits: Vec<&'static Limit<Owner>>,
    ) -> Vec<Excess<Owner>> {
        let mut found = Vec::new();
        if limits.is_empty() {
            return found;
        }
        for limit in &limits {
            if let Some(fault) = limit.check.on_list(tools.len(), server_info.tool_pages) {
                found.push(Excess {
                    limit,
                    culprit: "the server".to_owned(),
                    fault,
                    fails: limit.can_fail(),
                });
            }
        }
        let own_name = server_info.implementation["name"]
            .as_str()
            .unwrap_or_default();
        for definition in tools {
            let Value::String(name) = &definition["name"] else {
                continue;
            };
            let tool = Tool {
                name,
                definition,
                input: Outline::of(&definition["inputSchema"], budget).ok(),
                server_name: self.server_name.as_deref().unwrap_or(own_name),
                is_server_name_known: self.server_name.is_some(),
            };
            for limit in &limits {
                if let Some(fault) = limit.check.on_tool(&tool) {
                    found.push(Excess {
                        limit,
                        culprit: format!("tool `{name}`"),
                        fault,
                        fails: limit.can_fail() && limit.check.is_certain(&tool),
                    });
                }
            }
        }
        found
    }
}
