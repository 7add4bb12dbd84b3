//! What the directories that list servers ask of them, as far as a program can tell offline.

mod rules;
mod server_json;
mod tools;
mod writes;

use serde_json::Value;

use rules::LIMITS;
pub(crate) use server_json::{DeclaredLaunch, ServerJson, StartFailure};
#[cfg(feature = "probe")]
pub(crate) use writes::Effect;
pub(crate) use writes::Writes;

use super::check::LimitKind;
use super::limits::Limit;
use super::{Hosts, rule};
use crate::protocol::{Level, ListKind, Revision, ServerInfo};
use crate::rules::{Notes, Rule};
use crate::run_log::Skip;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Directory {
    Claude,
    OpenAi,
    Registry,
}

/// In the order of [`Directory::ALL`].
pub(in crate::gate) static RULES: [Rule; 3] = [
    rule(
        Level::Must,
        "directory/claude",
        "The tools are as Claude's directory asks",
    ),
    rule(
        Level::Must,
        "directory/openai",
        "The tools are as OpenAI's directory asks",
    ),
    rule(
        Level::Must,
        "directory/registry",
        "server.json suits the MCP Registry, and describes this server",
    ),
];

impl Directory {
    pub(crate) const ALL: [Self; 3] = [Self::Claude, Self::OpenAi, Self::Registry];

    pub(crate) fn name(self) -> &'static str {
        self.rule().id.trim_start_matches("directory/")
    }

    fn rule(self) -> &'static Rule {
        &RULES[self as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Directories {
    pub named: Vec<Directory>,
    /// There is one if the registry is named.
    pub server_json: Option<ServerJson>,
}

impl Directories {
    pub(in crate::gate) fn requested(&self) -> Vec<&'static Rule> {
        self.named.iter().map(|one| one.rule()).collect()
    }

    /// Those that review tools.
    fn reviewers(&self) -> impl Iterator<Item = &Directory> {
        self.named.iter().filter(|one| **one != Directory::Registry)
    }

    fn limits(&self) -> impl Iterator<Item = &'static Limit<Directory>> {
        LIMITS.iter().filter(|limit| self.named.contains(&limit.of))
    }

    pub(in crate::gate) fn judge_tools(
        &self,
        server_info: &ServerInfo,
        all: &[ServerInfo],
        notes: &mut Notes,
    ) {
        if self.reviewers().next().is_none() || server_info.list(ListKind::Tools).is_err() {
            return;
        }
        let revision = server_info.revision;
        // A server may rightly leave out what an older revision does not have.
        if revision < Revision::V2025_06_18 && all.iter().any(|other| other.revision > revision) {
            let why = Skip::OtherRevision("a directory sees a newer revision".to_owned());
            for directory in self.reviewers() {
                notes.could_not_check(directory.rule(), why.clone());
            }
            return;
        }
        for directory in self.reviewers() {
            notes.held(directory.rule());
        }
        let tools: Vec<_> = server_info.definitions(ListKind::Tools).collect();
        let limits = self.limits().collect();
        for excess in Hosts::default().excesses(server_info, &tools, notes.budget, limits) {
            notes.broke(excess.limit.of.rule(), excess.violation());
        }
    }

    /// Holds a tool's hints against what probing has seen it do.
    #[cfg(feature = "probe")]
    pub(crate) fn judge_writes(&self, tool: &Value, writes: &Writes, notes: &mut Notes) {
        // That revision has no hints.
        if notes.revision == Revision::V2024_11_05 {
            return;
        }
        let owner = format!("tool `{}`", tool["name"].as_str().unwrap_or_default());
        for directory in self.reviewers() {
            // A tool has one set of hints to correct, so the first row that fits is enough.
            let mut limits = self.limits().filter(|limit| limit.of == *directory);
            let found = limits.find_map(|limit| match limit.check {
                LimitKind::Writes(fault) => Some((limit, fault(&tool["annotations"], writes)?)),
                _ => None,
            });
            if let Some((limit, fault)) = found {
                notes.broke(
                    directory.rule(),
                    limit.violation(&owner, &fault, limit.can_fail()),
                );
            }
        }
    }

    /// `version` is the one that the server gives, and `failure` what came of the [`DeclaredLaunch`].
    #[cfg(feature = "cli")]
    pub(crate) fn judge_server_json(
        &self,
        version: Option<&str>,
        failure: Option<&StartFailure>,
        notes: &mut Notes,
    ) {
        let Some(file) = &self.server_json else {
            return;
        };
        notes.held(Directory::Registry.rule());
        for limit in rules::REGISTRY_LIMITS {
            let faults = match limit.check {
                LimitKind::ServerJson(faults) => faults(file),
                LimitKind::ListedVersion => file.other_version(version).into_iter().collect(),
                LimitKind::Starts { is_certain } => match failure {
                    Some(failure) if failure.is_certain == is_certain => {
                        vec![failure.fault.clone()]
                    }
                    _ => continue,
                },
                _ => continue,
            };
            if faults.is_empty() {
                continue;
            }
            let mut violation =
                limit.violation("server.json", &faults.join(", and "), limit.can_fail());
            if let (LimitKind::Starts { .. }, Some(failure)) = (limit.check, failure) {
                violation.stderr.clone_from(&failure.stderr);
            }
            notes.broke(limit.of.rule(), violation);
        }
    }

    /// What a pass does not show, so that it is not taken for approval.
    pub(in crate::gate) fn remarks(&self, is_probed: bool) -> Vec<String> {
        let remark = |directory: &Directory| {
            let mut left = Vec::new();
            match (directory, &self.server_json) {
                (Directory::Registry, Some(file)) => left.extend(file.not_checked()),
                _ if is_probed => left.push("hints, beyond the writes that probing saw"),
                _ => left.push("whether the hints are true, which `probe` checks in part"),
            }
            left.extend(rules::left_to_people(*directory));
            let (name, left) = (directory.name(), left.join("; "));
            format!("a pass of directory/{name} is no approval. Not checked: {left}")
        };
        self.named.iter().map(remark).collect()
    }
}
