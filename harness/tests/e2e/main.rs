//! Runs the built `mcp-conform` against real processes.

mod corpus;
mod pairing;
mod real_servers;
mod sdk;
pub mod support;
