//! Runs the built `mcp-conform` against real processes.

mod baselines;
mod cli;
mod containers;
mod corpus;
mod docs;
mod hostile;
mod launches;
mod mempalace;
mod pairing;
mod real_servers;
mod reports;
mod sdk;
mod stateful;
pub mod support;
