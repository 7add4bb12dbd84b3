//! The options that hold a server against a contract or a host.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};

use crate::error::Result;
use crate::gate::{Contract, Gates, Host};

#[derive(Debug, Args)]
#[command(next_help_heading = "Expectations")]
pub(super) struct GateArgs {
    /// Compare the server with this file, written by `snapshot`
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    /// Check the tools against this host's limits; repeatable
    #[arg(long, value_enum, value_name = "NAME")]
    host: Vec<Host>,
}

impl GateArgs {
    pub(super) fn apply(&self, gates: &mut Gates) -> Result<()> {
        let contract = self.contract.as_deref().map(Contract::read).transpose()?;
        gates.contract = contract.map(Arc::new);
        gates.hosts.named.clone_from(&self.host);
        Ok(())
    }
}

impl ValueEnum for Host {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}
