//! The user's own demands on what a server is and offers. They are judged on
//! what discovery found, whatever suite or filter is chosen.

mod contract;
mod expectations;
mod host;
mod package;
pub(crate) mod probe;
mod tokens;

use std::sync::Arc;

pub(crate) use contract::{Contract, LISTS};
pub(crate) use expectations::Expectations;
pub use host::Host;
pub(crate) use host::ToolFilter;
pub(crate) use host::directory::{
    DeclaredLaunch, Directories, Directory, ServerJson, StartFailure,
};
#[cfg(feature = "probe")]
pub(crate) use host::directory::{Effect, Writes};

use crate::json::schema::Budget;
use crate::protocol::{Era, ListKind, ServerInfo};
use crate::rules::{Notes, Rule};
use crate::transport::Installed;
use probe::Probes;
use tokens::{MAX_TOOL_TOKENS, ToolTokens};

#[derive(Clone, Debug, Default)]
pub(crate) struct Gates {
    pub expectations: Expectations,
    pub contract: Option<Arc<Contract>>,
    /// Whether the run is there to record a contract.
    pub is_snapshot: bool,
    pub hosts: host::Hosts,
    pub directories: Directories,
    /// Expectations, host limits and the count of tokens see only the tools that this leaves.
    pub tool_filter: ToolFilter,
    pub max_tool_tokens: Option<usize>,
    pub probes: Probes,
    /// The package that the server was installed from.
    pub package: Option<Installed>,
}

/// Every rule that a gate can judge.
pub(crate) fn rules() -> Vec<&'static Rule> {
    [
        expectations::RULES,
        &[&MAX_TOOL_TOKENS, &package::VERSION],
        contract::RULES,
        &host::RULES.each_ref(),
        &host::directory::RULES.each_ref(),
        probe::RULES,
    ]
    .concat()
}

pub(crate) fn is_gate(id: &str) -> bool {
    rules().iter().any(|rule| rule.id == id)
}

/// An option may ask for several rules, of which some rightly see nothing to judge. If this one never ran,
/// the option has checked nothing.
pub(crate) fn stands_for_its_option(rule: &Rule) -> bool {
    let is_among = |rules: &[&Rule]| rules.iter().any(|other| other.id == rule.id);
    is_among(&[
        &contract::BREAKING,
        &probe::REACHED,
        &probe::SURVIVES_RESTART,
    ]) || !(is_among(contract::RULES) || is_among(probe::RULES))
}

impl Gates {
    /// The rules that the user has asked for.
    pub(crate) fn requested(&self) -> Vec<&'static Rule> {
        let mut rules = self.expectations.requested();
        rules.extend(self.max_tool_tokens.map(|_| &MAX_TOOL_TOKENS));
        rules.extend(self.contract.iter().flat_map(|_| contract::COMPARISONS));
        if self.is_snapshot {
            rules.push(&LISTS);
        }
        rules.extend(self.hosts.requested());
        rules.extend(self.directories.requested());
        rules.extend(self.probes.requested());
        rules
    }

    /// The lists that discovery has to read.
    pub(crate) fn lists(&self) -> Vec<ListKind> {
        if self.probes.read_only {
            return ListKind::ALL.to_vec();
        }
        if self.is_snapshot || self.contract.is_some() {
            return contract::KINDS.to_vec();
        }
        vec![ListKind::Tools]
    }

    /// Whether a contract that is recorded or compared covers this list.
    pub(crate) fn has_contract_on(&self, kind: ListKind) -> bool {
        (self.is_snapshot || self.contract.is_some()) && contract::KINDS.contains(&kind)
    }

    /// A requested rule that this leaves unjudged is blocked by a list that could not be read.
    pub(crate) fn judge(
        &self,
        server_info: &ServerInfo,
        all: &[ServerInfo],
        launched: &str,
        notes: &mut Notes,
    ) {
        self.judge_offer(server_info, launched, notes);
        if let Some(installed) = &self.package {
            package::judge(installed, server_info, notes);
        }
        self.directories.judge_tools(server_info, all, notes);
        self.probes.judge(server_info, all, notes);
    }

    /// What has to hold for each launch by itself.
    pub(crate) fn judge_offer(&self, server_info: &ServerInfo, launched: &str, notes: &mut Notes) {
        self.expectations
            .judge_identity(server_info, launched, notes);
        if let Some(tools) = self.tool_filter.shown(server_info) {
            self.expectations
                .judge_tools(server_info, &tools, launched, notes);
            self.hosts.judge(server_info, &tools, notes);
            if let Some(most) = self.max_tool_tokens {
                ToolTokens::of(&tools).judge(most, notes);
            }
        }
        if let Some(contract) = &self.contract {
            contract.judge(server_info, notes);
        }
    }

    /// Judges all the revisions together. `searched` holds the eras whose newest revision was looked for.
    pub(crate) fn judge_eras(
        &self,
        server_infos: &[ServerInfo],
        searched: &[Era],
        notes: &mut Notes,
    ) {
        if let Some(contract) = &self.contract {
            contract.judge_eras(server_infos, searched, notes);
        }
    }

    /// Lines for the end of the report. A smoke test tells the size of the tool list only if that is gated.
    pub(crate) fn remarks(
        &self,
        server_infos: &[ServerInfo],
        budget: Budget,
        is_smoke: bool,
    ) -> Vec<String> {
        let mut remarks: Vec<_> = self
            .contract
            .as_ref()
            .and_then(|one| one.remark(server_infos))
            .into_iter()
            .collect();
        remarks.extend(self.package.as_ref().map(package::remark));
        remarks.extend(self.directories.remarks(self.probes.is_asked_for()));
        let Some(server_info) = server_infos.first() else {
            remarks.extend(self.hosts.launch_remark.clone());
            return remarks;
        };
        let tools = self.tool_filter.shown(server_info).unwrap_or_default();
        if !tools.is_empty() && (!is_smoke || self.max_tool_tokens.is_some()) {
            remarks.push(ToolTokens::of(&tools).summary());
        }
        remarks.extend(self.hosts.remark(server_info, &tools, budget));
        remarks
    }
}
