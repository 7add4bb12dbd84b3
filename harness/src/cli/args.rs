//! The options that several commands share. Every long option of `run` and `probe` is also a key of `mcp-conform.json`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::Value;

use super::values::{
    Format, HostFormat, assignment, count, failing_status, revision_names, size, variable,
};
use crate::json::schema::Budget;
use crate::pattern::VersionRequirement;
use crate::session::Limits;
use crate::text::parse_duration;
use crate::verdict::Status;

#[derive(Debug, Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    pub common: SmokeArgs,
    #[command(flatten)]
    pub selection: SelectionArgs,

    /// Fail if a check with this id is skipped; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    pub fail_on_skip: Vec<String>,
    /// Let recorded cases repeat their writes on the server's real data
    #[arg(long, help_heading = "Selection")]
    pub allow_writes: bool,
    /// How many launches of built-in cases may run at once [default: the number of cores, from 4 to 8]
    #[arg(long, value_name = "N", value_parser = count(1024), help_heading = "Launches")]
    pub jobs: Option<usize>,
    /// Give every case a fresh process
    #[arg(long, help_heading = "Launches")]
    pub isolate: bool,
    /// Launch once, in one revision, and skip the built-in cases that do not fit
    #[arg(long, conflicts_with = "isolate", help_heading = "Launches")]
    pub quick: bool,

    #[command(flatten)]
    pub probe: super::probe::ProbeArgs,
}

#[derive(Debug, Args)]
pub(super) struct SmokeArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub expect: ExpectArgs,
    #[command(flatten)]
    pub gates: super::gates::GateArgs,
    #[command(flatten)]
    pub report: ReportArgs,
    /// Save what happened, with secrets masked, for `mcp-conform report`
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub save_run: Option<PathBuf>,
    /// Write the traffic and the stderr of each launch to a file in this folder
    #[arg(long, value_name = "DIR", help_heading = "Reports")]
    pub transcripts: Option<PathBuf>,
    #[command(flatten)]
    pub limits: LimitArgs,
    #[command(flatten)]
    pub config: ConfigArgs,

    /// A revision that the server has to speak, or `all`; repeatable [default: the newest of each era]
    #[arg(long, value_name = "REV", value_parser = revision_names(), help_heading = "Selection")]
    pub revision: Vec<String>,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Target")]
pub(super) struct TargetArgs {
    /// The server's command line, split by shell quoting but not run by a shell
    #[arg(long, value_name = "COMMAND LINE")]
    pub cmd: Option<String>,
    /// The server's Streamable HTTP or HTTP+SSE endpoint. With a command too, that is started first
    #[arg(long, value_name = "URL")]
    pub url: Option<String>,
    /// Speak only this at the URL: Streamable HTTP, or HTTP+SSE. By default it is found out
    #[arg(long, value_name = "KIND", value_parser = ["http", "sse"])]
    pub transport: Option<String>,
    /// Send this header to the URL; repeatable
    #[arg(long, value_name = "K: V")]
    pub header: Vec<String>,
    /// Also trust the certificate authorities in this PEM file; repeatable
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Vec<PathBuf>,
    #[command(flatten)]
    pub container: super::container::ContainerArgs,
    #[command(flatten)]
    pub hosted: HostConfigArgs,
    /// Test the bundled reference server
    #[arg(long)]
    pub reference: bool,
    /// Set a variable in the server's environment; repeatable
    #[arg(long, value_name = "K=V", value_parser = assignment)]
    pub env: Vec<(String, String)>,
    /// The server's working directory
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// The server's program and arguments
    #[arg(last = true, value_name = "PROGRAM")]
    pub program: Vec<OsString>,
    #[command(flatten)]
    pub login: super::login_args::OAuthArgs,
}

/// The options that name a target. One on the command line replaces all of the configuration's.
pub(super) const TARGET_OPTIONS: &[&str] = &["cmd", "docker", "host-config", "reference", "url"];

#[derive(Debug, Args)]
#[command(next_help_heading = "Selection")]
pub(super) struct SelectionArgs {
    /// A built-in suite; repeatable [default: core; with --reference, all of them]
    #[arg(long, value_name = "NAME", value_parser = ["core", "palace", "sdk", "none"])]
    pub suite: Vec<String>,
    /// Your own case file or folder; repeatable
    #[arg(long, value_name = "PATH")]
    pub cases: Vec<PathBuf>,
    /// Keep only the checks with this id, where `*` is any text; repeatable
    #[arg(long, value_name = "GLOB")]
    pub filter: Vec<String>,
    /// Leave out the checks with this id; repeatable
    #[arg(long, value_name = "GLOB")]
    pub skip: Vec<String>,
    #[command(flatten)]
    pub vars: VarArgs,
}

#[derive(Debug, Args)]
pub(super) struct VarArgs {
    /// Set a variable for cases, as text or with K:=V as JSON; repeatable
    #[arg(long, value_name = "K=V", value_parser = variable)]
    pub var: Vec<(String, Value)>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Expectations")]
pub(super) struct ExpectArgs {
    /// The name that the server has to give
    #[arg(long, value_name = "NAME")]
    pub expect_name: Option<String>,
    /// The version that it has to give, such as `3.4.0` or `>=3.4.0`
    #[arg(long, value_name = "REQ")]
    pub expect_version: Option<VersionRequirement>,
    /// A tool that it has to list; repeatable
    #[arg(long, value_name = "TOOL")]
    pub expect_tool: Vec<String>,
    /// How many tools it has to list at least
    #[arg(long, value_name = "N")]
    pub min_tools: Option<usize>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reports")]
pub(super) struct ReportArgs {
    /// The lowest status that makes the run red
    #[arg(long, value_name = "STATUS", value_parser = failing_status(), default_value = "fail")]
    pub fail_on: Status,
    /// With json, stdout holds the report alone
    #[arg(long, value_enum, default_value_t = Format::Pretty)]
    pub format: Format,
    /// Also list passes and skips, and shorten less
    #[arg(long, short)]
    pub verbose: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write the report as one web page that needs no other file
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Also write the report as Markdown that fits in a pull request comment
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Excuse the findings that this file lists
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Add this run's findings to the baseline, and remove its stale entries
    #[arg(long)]
    pub update_baseline: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Limits")]
pub(super) struct LimitArgs {
    /// How long a reply may take [default: 10s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// How long the first reply may take [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub startup_timeout: Option<Duration>,
    /// The largest message that is read, in bytes, KiB or MiB [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub max_message: Option<usize>,
    /// The deepest nesting that is read [default: 512]
    #[arg(long, value_name = "N", value_parser = count(Limits::DEEPEST as u64))]
    pub max_depth: Option<usize>,
    /// The most pages of one list that are read [default: 20000]
    #[arg(long, value_name = "N", value_parser = count(u32::MAX.into()))]
    pub max_pages: Option<usize>,
    /// Allow a server's schemas this many times the usual size, steps and time [default: 1]
    #[arg(long, value_name = "N", value_parser = count(Budget::LARGEST.into()))]
    pub schema_budget: Option<usize>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Configuration")]
pub(super) struct ConfigArgs {
    /// Read options from this file [default: mcp-conform.json, if there is one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Read no configuration
    #[arg(long, conflicts_with = "config")]
    pub no_config: bool,
}

#[derive(Clone, Debug, Args)]
pub(super) struct HostConfigArgs {
    /// Launch what a host would, from its configuration: Claude, VS Code, Cursor, Codex, Gemini, Zed, opencode or a bundle
    #[arg(long, value_name = "FILE")]
    pub host_config: Option<PathBuf>,
    /// The server in that file [default: the only one that is enabled]
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,
    /// Whose file it is [default: told from its name and shape]
    #[arg(long, value_enum, value_name = "HOST")]
    pub host_format: Option<HostFormat>,
    /// The answer to a prompt such as `${input:K}` or `${user_config.K}` in that file; repeatable
    #[arg(long, value_name = "K=V", value_parser = assignment)]
    pub host_input: Vec<(String, String)>,
}
