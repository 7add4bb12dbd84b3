//! The options of `run` that probe tools.

use std::path::PathBuf;

use clap::Args;

use crate::error::{Error, Result};
use crate::probe::Probes;

#[derive(Debug, Args)]
#[command(next_help_heading = "Probing")]
pub(super) struct ProbeArgs {
    /// Really call this tool, with valid and invalid arguments generated from its schema; repeatable
    #[arg(long, value_name = "NAME")]
    probe_tool: Vec<String>,
    /// Varies the generated arguments
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Save what probing finds as case files in this folder, replacing none
    #[arg(long, value_name = "DIR")]
    save_failures: Option<PathBuf>,
}

impl ProbeArgs {
    pub(super) fn probes(&self) -> Result<Probes> {
        let is_file = |path: &&PathBuf| path.exists() && !path.is_dir();
        if let Some(path) = self.save_failures.as_ref().filter(is_file) {
            return Err(Error::new(
                format!("{} is not a folder", path.display()),
                "give `--save-failures` a folder, which need not exist yet",
            ));
        }
        Ok(Probes {
            tools: self.probe_tool.clone(),
            seed: self.seed,
            save_in: self.save_failures.clone(),
        })
    }
}
