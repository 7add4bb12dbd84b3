//! The reference MCP server of mcp-conform: a small memory store that speaks every revision of the protocol.
//!
//! The crate is one function, [`main`], so that another program can carry the server inside itself.

mod assembly;
mod cli;
mod fixtures;
mod hub;
mod oauth;
mod os;
mod palace;
mod protocol;
mod settings;
mod store;
mod transport;
mod util;

use std::{ffi::OsString, process::ExitCode};

/// Runs the `palace-server` command line to its end.
///
/// `args` are the arguments without the program's name. `relaunch` is the command line that starts this
/// server again, such as `[exe]` or `[exe, "palace"]`; a proxy uses it to start its hub.
/// It starts a runtime of its own, so it must not be called from inside one.
pub fn main(args: impl IntoIterator<Item = OsString>, relaunch: Vec<OsString>) -> ExitCode {
    cli::run(args, relaunch)
}
