//! Runs the built `mcp-conform` against real processes.

mod baselines;
mod cleanup;
mod cli;
mod containers;
mod contract;
mod corpus;
mod docs;
mod first_minute;
mod host_config;
mod hostile;
mod hosts;
mod http;
mod launches;
mod mempalace;
mod other_target;
mod probing;
mod real_servers;
mod recording;
mod reports;
mod saved_runs;
mod sdk;
mod secrets;
mod stateful;
mod stored;
pub mod support;
mod tasks;
mod verdicts;
