//! The options that hold a server against a contract or a host.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use crate::error::Result;
use crate::gate::{Contract, Gates, Host};

#[derive(Debug, Args)]
#[command(next_help_heading = "Expectations")]
pub(super) struct GateArgs {
    /// How many tokens its tools may come to in a model's context, by estimate
    #[arg(long, value_name = "N")]
    max_tool_tokens: Option<usize>,
    /// Compare the server with this file, written by `snapshot`
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    /// Check the tools against this host's limits; repeatable
    #[arg(long, value_name = "NAME", value_parser = Host::ALL.map(Host::name))]
    host: Vec<String>,
}

impl GateArgs {
    pub(super) fn apply(&self, gates: &mut Gates) -> Result<()> {
        gates.max_tool_tokens = self.max_tool_tokens;
        let contract = self.contract.as_deref().map(Contract::read).transpose()?;
        gates.contract = contract.map(Arc::new);
        let is_named = |host: &Host| self.host.iter().any(|name| name == host.name());
        gates.hosts.named = Host::ALL.into_iter().filter(is_named).collect();
        Ok(())
    }
}
