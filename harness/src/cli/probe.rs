//! The options of `probe`, and those that it shares with `run`.

use std::path::PathBuf;

use clap::Args;
use serde_json::Value;

use super::args::SmokeArgs;
use super::values::count;
use crate::error::{Error, Result};
use crate::probe::{self, Example, Probes};
use crate::settings::Settings;

#[derive(Debug, Args)]
pub(super) struct ProbeCommandArgs {
    /// Also call the tools with this name, where `*` is any text, although they may write; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Probing")]
    tool: Vec<String>,
    /// Call every tool: the server's data is disposable
    #[arg(long, help_heading = "Probing")]
    all_tools: bool,
    #[command(flatten)]
    probe: ProbeArgs,
    #[command(flatten)]
    pub common: SmokeArgs,
    /// Report only the checks with this id, where `*` is any text; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    filter: Vec<String>,
    /// Leave out the checks with this id; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    skip: Vec<String>,
    /// Fail if a check with this id is skipped; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    fail_on_skip: Vec<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Probing")]
pub(super) struct ProbeArgs {
    /// Really call this tool, with arguments generated from its schema; repeatable
    #[arg(long, value_name = "NAME")]
    probe_tool: Vec<String>,
    /// A value for an argument, as ARGUMENT=VALUE or TOOL.ARGUMENT=VALUE, or with := as JSON; repeatable
    #[arg(long, value_name = "K=V", value_parser = example)]
    example: Vec<Example>,
    /// A shell command that empties the server's store, run before each launch that is probed
    #[arg(long, value_name = "COMMAND")]
    reset: Option<String>,
    /// A file or folder that read-only tools must not change, which may start with ${tmp}; repeatable
    #[arg(long, value_name = "PATH")]
    watch: Vec<PathBuf>,
    /// Check that a write outlasts a restart of the server
    #[arg(long)]
    persistent: bool,
    /// Make no more calls than this, replays included
    #[arg(long, value_name = "N", value_parser = count(u32::MAX.into()))]
    max_calls: Option<usize>,
    /// Varies the generated arguments; the same seed gives the same calls
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Save what probing finds as case files in this folder, replacing none
    #[arg(long, value_name = "DIR")]
    save_failures: Option<PathBuf>,
}

fn example(text: &str) -> Result<Example, String> {
    let pair = text
        .split_once('=')
        .filter(|(name, _)| !name.trim_end_matches(':').is_empty());
    let (name, value) = pair.ok_or("write ARGUMENT=VALUE, or TOOL.ARGUMENT=VALUE")?;
    let (name, value) = match name.strip_suffix(':') {
        Some(name) => (
            name,
            serde_json::from_str(value)
                .map_err(|error| format!("what follows `:=` is not JSON: {error}"))?,
        ),
        None => (name, Value::from(value)),
    };
    Ok(Example {
        name: name.to_owned(),
        value,
    })
}

impl ProbeCommandArgs {
    pub(super) fn apply(&self, settings: &mut Settings) -> Result<()> {
        settings.suites.clear();
        settings.filter.clone_from(&self.filter);
        settings.skip.clone_from(&self.skip);
        settings.fail_on_skip.clone_from(&self.fail_on_skip);
        let chosen = Probes {
            read_only: true,
            all_tools: self.all_tools,
            globs: self.tool.clone(),
            ..Probes::default()
        };
        self.probe.apply(settings, chosen)
    }
}

impl ProbeArgs {
    /// `chosen` holds the tools that the command itself selects.
    pub(super) fn apply(&self, settings: &mut Settings, chosen: Probes) -> Result<()> {
        let probes = Probes {
            tools: self.probe_tool.clone(),
            examples: self.example.clone(),
            seed: self.seed,
            max_calls: self.max_calls,
            reset: self.reset.clone(),
            watch: self.watch.clone(),
            persistent: self.persistent,
            save_in: self.save_failures.clone(),
            ..chosen
        };
        settings.gates.probes = probes;
        if !settings.gates.probes.is_asked_for() {
            return Ok(());
        }
        // A shell would read it as an unset variable, and `rm -r ${tmp}/*` would start at the root.
        if self
            .reset
            .as_ref()
            .is_some_and(|command| command.contains("${tmp}"))
        {
            return Err(Error::new(
                "`--reset` cannot use ${tmp}",
                "that folder is empty in each launch, so leave it out of the command",
            ));
        }
        for path in &self.watch {
            let is_there = match path.to_string_lossy().contains("${tmp}") {
                true => settings.target.has_scratch_folder() && settings.target.url.is_none(),
                false => {
                    path.exists()
                        || std::path::absolute(path)
                            .is_ok_and(|it| it.parent().is_some_and(|folder| folder.is_dir()))
                }
            };
            if !is_there {
                return Err(Error::new(
                    format!("`--watch {}`: there is no such place", path.display()),
                    "name a file or folder of the server's; ${tmp} exists only if `--env` or an argument of a launched server uses it",
                ));
            }
        }
        self.save_failures
            .as_deref()
            .map_or(Ok(()), probe::prepare_folder)
    }
}
