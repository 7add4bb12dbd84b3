//! The steps that act beside the servers: commands and files.

use super::Environment;
use crate::pattern::{Pattern, Template};
use crate::transport::StopBy;

/// The variables that hold the target's command line, and that line without its program.
pub(crate) const TARGET_VARIABLES: [&str; 2] = ["targetCommand", "targetArgs"];

#[derive(Debug)]
pub(crate) enum CommandStep {
    Run(Box<RunStep>),
    /// Writes to the stdin of a background command.
    Feed {
        name: String,
        chunks: Vec<super::Chunk>,
    },
    /// Waits for a background command to end, after stopping it if `by` says how.
    Finish {
        name: String,
        by: Option<StopBy>,
        expect: Option<Pattern>,
    },
}

#[derive(Debug)]
pub(crate) struct RunStep {
    pub words: Vec<Template>,
    pub env: Environment,
    pub stdin: Option<Template>,
    /// Leaves it running under this name, with its stdin open.
    pub name: Option<String>,
    pub ready: Option<Ready>,
    /// A pattern for `{"status", "stdout", "stderr"}`.
    pub expect: Option<Pattern>,
}

/// The output that shows a background command to have started.
#[derive(Debug)]
pub(crate) enum Ready {
    /// On either stream.
    Text(Template),
    /// A pattern for `{"stdout", "stderr"}`.
    Output(Pattern),
}

#[derive(Debug)]
pub(crate) struct FileStep {
    pub path: Template,
    pub change: Option<FileChange>,
    /// Unix permission bits, set after the change.
    pub mode: Option<u32>,
    /// A pattern for `{"exists", "text", "size", "entries", "mode"}`.
    pub expect: Option<Pattern>,
}

#[derive(Debug)]
pub(crate) enum FileChange {
    Write(Template),
    Copy(Template),
    Link(Template),
    Folder,
    Remove,
}
