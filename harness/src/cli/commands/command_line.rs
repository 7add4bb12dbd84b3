//! The list of commands, as `--help` shows it.

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

use crate::cli::flags;

/// Tells you whether an MCP server really works on the wire, and why not.
#[derive(Debug, Parser)]
#[command(name = "mcp-conform", version, args_override_self = true, after_help = EXIT_STATUS)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

/// The commands, each with its own arguments and with the flags of the options that are for it.
pub(super) fn parser() -> clap::Command {
    flags::add_to(Cli::command())
}

const EXIT_STATUS: &str = "Exit status: 0 nothing at or above --fail-on; 1 the server fell short; 2 the run could not be made; 130 interrupted.";

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Run suites and cases against a server
    #[command(after_help = EXIT_STATUS)]
    Run {
        /// Start no server, and print the tests that pytest and Node make of the checks, as JSON
        #[arg(long, hide = true)]
        list_tests: bool,
        /// Stop when stdin ends, as it does when the test process that holds it is killed
        #[arg(long, hide = true)]
        exit_with_stdin: bool,
    },
    /// Call the server's own tools with generated arguments, and report their bugs
    #[command(after_help = EXIT_STATUS)]
    Probe,
    /// Find the project's server, ask it for its tools, and write a configuration and a first case
    Init(super::init::InitArgs),
    /// Launch a server, open it, list its tools, check the expectations and shut it down
    #[command(after_help = EXIT_STATUS)]
    Smoke,
    /// List a server's tools, prompts and resource templates
    Tools(super::tools::ToolsArgs),
    /// Call one tool under the wire rules, and print its result
    Call(super::call::CallArgs),
    /// Stand between a client and a server, and write their session as a case
    Record(super::record::RecordArgs),
    /// Record a server's identity, capabilities, tools, prompts and resource templates as a contract
    Snapshot(super::snapshot::SnapshotArgs),
    /// Show a run that `--save-run` saved, with no server, and exit as that run would
    #[command(after_help = EXIT_STATUS)]
    Report(super::report::SavedRunArgs),
    /// Log in to a server with OAuth, and keep the tokens for later runs
    Login(super::login::LoginArgs),
    /// Remove the tokens that `login` has kept
    Logout {
        /// The server's MCP endpoint
        url: String,
    },
    /// List cases and rules
    List(super::catalog::ListArgs),
    /// Show what a case or a rule checks
    Explain(super::catalog::ExplainArgs),
    /// Validate case files without starting a server
    Check(super::catalog::CheckArgs),
    /// Print the JSON Schema of case files
    Schema,
    /// Print a script that completes this command in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Be the reference server
    #[command(disable_help_flag = true)]
    Palace {
        /// The arguments of palace-server
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Hold a server for the tests of the Python and Node packages, which speak to it on stdin
    Bridge(super::bridge::BridgeArgs),
}
