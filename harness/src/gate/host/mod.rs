//! What hosts and model APIs refuse, although the specification allows it.

mod check;
mod limits;

use serde_json::Value;

use crate::json::schema::{Budget, Outline};
use crate::protocol::{Level, ListKind, ServerInfo};
use crate::rules::{Notes, Rule, Violation};
use check::Tool;
use limits::{Consequence, LIMITS, Limit};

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
    rule("host/claude", "The tools are within Claude's limits"),
    rule("host/openai", "The tools are within OpenAI's limits"),
    rule("host/gemini", "The tools are within Gemini's limits"),
    rule("host/vscode", "The tools are within VS Code's limits"),
    rule("host/cursor", "The tools are within Cursor's limits"),
];

const fn rule(id: &'static str, title: &'static str) -> Rule {
    let hint = "each finding names its limit, the fix and the source";
    Rule::own(Level::Must, id, title, hint)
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
}

impl Hosts {
    pub(super) fn requested(&self) -> Vec<&'static Rule> {
        self.named.iter().map(|host| host.rule()).collect()
    }

    pub(super) fn judge(&self, server_info: &ServerInfo, notes: &mut Notes) {
        if self.named.is_empty() || server_info.list(ListKind::Tools).is_err() {
            return;
        }
        self.named.iter().for_each(|host| notes.held(host.rule()));
        let mut limits = Vec::from_iter(&LIMITS);
        limits.retain(|limit| limit.hosts.iter().any(|host| self.named.contains(host)));
        self.exceed(
            server_info,
            notes.budget,
            limits,
            |limit, owner, fault, is_certain| {
                let level = match limit.consequence {
                    Consequence::Rejects if is_certain => Level::Must,
                    _ => Level::Advice,
                };
                let basis = limit.basis.name();
                let message = format!("{owner} {fault}: {} ({basis})", limit.says);
                let violation =
                    Violation::new(format!("{}: {}", limit.id, owner.replace('`', "")), message)
                        .at_most(level)
                        .hint(format!("{}. Source: {}", limit.fix, limit.source));
                for host in limit.hosts.iter().filter(|host| self.named.contains(host)) {
                    notes.broke(host.rule(), violation.clone());
                }
                true
            },
        );
    }

    /// Points at `--host` if none is named and naming one would find something.
    pub(super) fn remark(&self, server_infos: &[ServerInfo], budget: Budget) -> Option<String> {
        let server_info = server_infos.first().filter(|_| self.named.is_empty())?;
        let mut limits = Vec::from_iter(&LIMITS);
        limits.retain(|limit| limit.consequence != Consequence::OnRequest);
        let mut affected = Vec::new();
        self.exceed(server_info, budget, limits, |limit, _, _, _| {
            affected.extend(limit.hosts);
            false
        });
        let names: Vec<&str> = (Host::ALL.into_iter())
            .filter(|host| affected.contains(host))
            .map(Host::name)
            .collect();
        (!names.is_empty()).then(|| {
            let names = names.join(", ");
            format!("some tools are beyond the limits of {names}; `--host NAME` shows which")
        })
    }

    /// Tells `found` of each limit that is exceeded, by what, how and whether for certain.
    /// It returns whether to go on looking at that limit.
    fn exceed(
        &self,
        server_info: &ServerInfo,
        budget: Budget,
        mut limits: Vec<&'static Limit>,
        mut found: impl FnMut(&'static Limit, &str, &str, bool) -> bool,
    ) {
        let tools = server_info.list(ListKind::Tools).unwrap_or_default();
        for limit in &limits {
            if let Some(fault) = limit.check.on_list(tools.len(), server_info.tool_pages) {
                found(limit, "the server", &fault, true);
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
            limits.retain(|limit| {
                limit.check.on_tool(&tool).is_none_or(|fault| {
                    let is_certain = limit.check.is_certain(&tool);
                    found(limit, &format!("tool `{name}`"), &fault, is_certain)
                })
            });
        }
    }
}
