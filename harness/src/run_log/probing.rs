//! How far probing came with each tool.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::protocol::Revision;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Probing {
    pub revision: Revision,
    pub rows: Vec<ProbedTool>,
    /// The tools that were not called, as they do not declare `readOnlyHint` and were not asked for.
    pub left_alone: Vec<String>,
    /// The tools that `--only` or `--skip-tool` left out.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// The names and patterns of the tools that the user asked for.
    #[serde(default)]
    pub named: Vec<String>,
    /// Probing ended early because the server was gone, and no other could be had.
    #[serde(default)]
    pub lost_server: bool,
    /// The errors that kept findings from being saved as cases.
    #[serde(default)]
    pub not_saved: Vec<String>,
    /// The words in which the server began to refuse calls for their number.
    #[serde(default)]
    pub rate_limit: Option<String>,
    #[serde(default)]
    pub was_interrupted: bool,
    /// Why probing ended before it had tried everything.
    #[serde(default)]
    pub stopped_early: Option<String>,
    /// The percentage of the tools that were tried that have to be reached, if the user has set one.
    #[serde(default)]
    pub min_reached: Option<usize>,
}

impl Probing {
    pub(crate) fn new(revision: Revision) -> Self {
        Self {
            revision,
            rows: Vec::new(),
            left_alone: Vec::new(),
            left_out: Vec::new(),
            named: Vec::new(),
            lost_server: false,
            not_saved: Vec::new(),
            rate_limit: None,
            was_interrupted: false,
            stopped_early: None,
            min_reached: None,
        }
    }
}

/// The calls of one tool, prompt or resource template. Replays do not count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ProbedTool {
    pub name: String,
    pub is_tool: bool,
    pub calls: usize,
    pub accepted: usize,
    pub refused: usize,
    /// It accepted no call that was valid and asked for something.
    #[serde(default)]
    pub did_no_work: bool,
    /// If it was not reached, what the sandbox refused it, each with the option to pass.
    #[serde(default)]
    pub blocked: Vec<String>,
    /// What it asked of the stand-in for its upstream API.
    #[serde(default)]
    pub upstream: Vec<UsedHost>,
    /// What probing thinks of it, if the user has asked.
    #[serde(default)]
    pub explanation: Option<String>,
    /// Variants that were not sent, as the tool is slow.
    pub skipped: usize,
    pub slowest: Duration,
    /// The size of its largest result, in bytes.
    pub largest: usize,
    /// The subjects of the violations that are its doing.
    pub subjects: Vec<String>,
    /// Why it was not called, or not to the end.
    pub stopped: Option<String>,
    /// Its last call was turned away, as by a rate limit, and never got to the tool.
    #[serde(default)]
    pub is_turned_away: bool,
    pub wrote_unasked: bool,
    /// If it was not reached, how it refused the best guess.
    pub refusal: Option<String>,
    /// If it accepted nothing, the keys of `example` that may get it to.
    pub wanted_examples: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UsedHost {
    pub host: String,
    pub methods: BTreeSet<String>,
}

impl ProbedTool {
    /// A tool that was not reached has not passed, since its own code may never have run.
    pub(crate) fn is_reached(&self) -> bool {
        (self.accepted > 0 || !self.upstream.is_empty()) && !self.did_no_work
    }
}
