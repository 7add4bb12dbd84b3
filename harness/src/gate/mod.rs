//! The user's own demands on what a server is and offers. They are judged on
//! what discovery found, whatever suite or filter is chosen.

mod contract;
mod expectations;
mod host;

use std::sync::Arc;

pub(crate) use contract::{Contract, LISTS};
pub(crate) use expectations::Expectations;
pub use host::Host;

use crate::json::schema::Budget;
use crate::probe::{self, Probes};
use crate::protocol::{Era, ListKind, ServerInfo};
use crate::rules::{Notes, Rule};

#[derive(Clone, Debug, Default)]
pub(crate) struct Gates {
    pub expectations: Expectations,
    pub contract: Option<Arc<Contract>>,
    /// Whether the run is there to record a contract.
    pub is_snapshot: bool,
    pub hosts: host::Hosts,
    pub probes: Probes,
}

/// Every rule that a gate can judge.
pub(crate) fn rules() -> Vec<&'static Rule> {
    [
        expectations::RULES,
        contract::RULES,
        &host::RULES.each_ref(),
        probe::RULES,
    ]
    .concat()
}

pub(crate) fn is_gate(id: &str) -> bool {
    rules().iter().any(|rule| rule.id == id)
}

impl Gates {
    /// The rules that the user has asked for.
    pub(crate) fn requested(&self) -> Vec<&'static Rule> {
        let mut rules = self.expectations.requested();
        rules.extend(self.contract.iter().flat_map(|_| contract::COMPARISONS));
        rules.extend(self.is_snapshot.then_some(&LISTS));
        rules.extend(self.hosts.requested());
        rules.extend(self.probes.requested());
        rules
    }

    /// The lists that discovery has to read.
    pub(crate) fn lists(&self) -> Vec<ListKind> {
        if self.is_snapshot || self.contract.is_some() {
            return contract::KINDS.to_vec();
        }
        vec![ListKind::Tools]
    }

    /// A requested rule that this leaves unjudged is blocked by a list that could not be read.
    pub(crate) fn judge(&self, server_info: &ServerInfo, launched: &str, notes: &mut Notes) {
        self.expectations.judge(server_info, launched, notes);
        if let Some(contract) = &self.contract {
            contract.judge(server_info, notes);
        }
        self.hosts.judge(server_info, notes);
        self.probes.judge(server_info, notes);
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

    pub(crate) fn remarks(
        &self,
        server_infos: &[ServerInfo],
        budget: Budget,
    ) -> impl Iterator<Item = String> {
        let missing = self
            .contract
            .as_ref()
            .and_then(|one| one.remark(server_infos));
        missing
            .into_iter()
            .chain(self.hosts.remark(server_infos, budget))
    }
}
