//! Runs the built `mcp-conform` against real processes.

mod corpus;
mod mempalace;
mod pairing;
mod real_servers;
mod sdk;
mod stateful;
pub mod support;
