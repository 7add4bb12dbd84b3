//! What the user can ask of probing. `runner::probing` carries it out, with the crate `mcp-conform-probe`.

mod rules;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use wildmatch::WildMatch;

use rules::{LISTED, TIMES_OUT};
pub(crate) use rules::{REACHED, RULES, SURVIVES_RESTART, can_be_skipped};

use crate::error::{Error, Result};
use crate::protocol::ServerInfo;
use crate::rules::{Notes, Rule, Violation};
use crate::run_log::Skip;
use crate::text;

/// Which tools are probed, and how.
#[derive(Clone, Debug, Default)]
pub(crate) struct Probes {
    /// Names, as `--probe-tool` gives them.
    pub tools: Vec<String>,
    /// Patterns, as `--tool` gives them.
    pub globs: Vec<String>,
    /// Whether all that is read-only is probed: such tools, prompts and resource templates.
    pub read_only: bool,
    /// Whether every tool is probed, since the data is disposable.
    pub all_tools: bool,
    /// Whether this is the command `probe`, which calls every tool where the sandbox is sealed.
    pub is_command: bool,
    /// Patterns that narrow all of the above, and patterns of what is left out.
    pub only: Vec<String>,
    pub skipped: Vec<String>,
    pub examples: Vec<Example>,
    pub roles: BTreeMap<String, String>,
    pub seed: u64,
    pub max_calls: Option<usize>,
    pub max_time: Option<Duration>,
    /// How long a call gets to give up a request that is never answered, if that is to be tried.
    pub upstream_hang: Option<Duration>,
    /// The percentage of the tools that were tried that have to be reached.
    pub min_reached: Option<usize>,
    /// The shell command that empties the server's store.
    pub reset: Option<String>,
    pub watch: Vec<PathBuf>,
    pub persistent: bool,
    /// Whether the report says what is thought of each tool.
    pub explains: bool,
    /// The folder in which failures are saved as cases.
    pub save_in: Option<PathBuf>,
}

/// A value for an argument.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    /// `ARGUMENT`, or `TOOL.ARGUMENT`.
    pub name: String,
    pub value: Value,
}

impl Probes {
    pub(crate) fn is_asked_for(&self) -> bool {
        self.read_only || self.all_tools || !self.tools.is_empty() || !self.globs.is_empty()
    }

    pub(crate) fn requested(&self) -> Vec<&'static Rule> {
        let names_tools = [&self.tools, &self.globs, &self.only]
            .iter()
            .any(|it| !it.is_empty());
        let is_requested = |rule: &&'static Rule| {
            self.is_asked_for()
                && (self.persistent || rule.id != SURVIVES_RESTART.id)
                && (self.upstream_hang.is_some() || rule.id != TIMES_OUT.id)
                && (names_tools || rule.id != LISTED.id)
        };
        RULES.iter().copied().filter(is_requested).collect()
    }

    /// Whether `--only` and `--skip-tool` leave the tool, prompt or resource with this label.
    pub(crate) fn leaves(&self, label: &str) -> bool {
        (self.only.is_empty() || fits_any(&self.only, label)) && !fits_any(&self.skipped, label)
    }

    pub(crate) fn selects(&self, tool: &Value, is_sealed: bool) -> bool {
        let name = tool["name"].as_str().unwrap_or_default();
        self.all_tools
            || (self.is_command && is_sealed)
            || (self.read_only && tool["annotations"]["readOnlyHint"] == true)
            || self.tools.iter().any(|named| named == name)
            || fits_any(&self.globs, name)
    }

    /// Judges what needs no call: that the tools are there.
    pub(crate) fn judge(&self, server_info: &ServerInfo, all: &[ServerInfo], notes: &mut Notes) {
        let Ok(names) = server_info.tool_names() else {
            return;
        };
        let wanted = self
            .tools
            .iter()
            .map(|name| (name, false))
            .chain(self.globs.iter().chain(&self.only).map(|glob| (glob, true)));
        let is_tool = |name: &str| {
            !["prompt ", "prompt*", "resource ", "resource*"]
                .iter()
                .any(|it| name.starts_with(it))
        };
        for (tool, is_glob) in wanted.filter(|(name, _)| is_tool(name)) {
            let fits =
                |name: &&str| name == tool || (is_glob && WildMatch::new(tool).matches(name));
            let lists_it =
                |one: &ServerInfo| one.tool_names().is_ok_and(|names| names.iter().any(fits));
            // A tool is missing only if no revision lists it.
            if !lists_it(server_info) && all.iter().any(lists_it) {
                continue;
            }
            if !lists_it(server_info) {
                notes.could_not_check(&REACHED, Skip::blocked_by(LISTED.id));
            }
            notes.check(&LISTED, lists_it(server_info), || {
                let others = match text::nearest(tool.trim_matches('*'), names.iter().copied(), 3) {
                    _ if names.is_empty() => "the server lists none".to_owned(),
                    near if near.is_empty() => format!("it lists {}", text::some_of(&names, 5)),
                    near => format!("nearest: {}", text::some_of(&near, 3)),
                };
                Violation::new(
                    tool,
                    format!("there is no tool `{tool}` to probe; {others}"),
                )
            });
        }
    }
}

fn fits_any(globs: &[String], name: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(name))
}

/// Makes the folder and finds out that it can be written, before any call is made.
pub(crate) fn prepare_folder(folder: &Path) -> Result<()> {
    let written = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    written.map(drop).map_err(|error| {
        let problem = if folder.exists() && !folder.is_dir() {
            format!("{} is not a folder", folder.display())
        } else {
            format!("cannot write in {}: {error}", folder.display())
        };
        Error::new(
            problem,
            "give `--save-failures` a folder that can be written, which need not exist yet",
        )
    })
}
