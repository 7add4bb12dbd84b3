//! Runs the built `mcp-conform` against real processes.

mod pairing;
pub mod support;
