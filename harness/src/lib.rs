//! Tells the author of an MCP server whether it really works on the wire, and why not.
//!
//! This library is the `cargo test` front: see [`Harness`]. With
//! `default-features = false` it leaves out the command line and the reference server.

// The engine serves both fronts, and the one that remains does not use all of it.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod case;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod clock;
mod error;
mod files;
#[cfg(test)]
mod fuzz;
mod gate;
mod json;
mod libtest;
#[cfg(feature = "cli")]
mod oauth;
mod options;
mod output;
mod pattern;
mod plan;
mod protocol;
#[cfg(feature = "cli")]
mod record;
mod report;
mod rules;
mod run_log;
mod runner;
mod secrets;
mod session;
mod settings;
mod stderr;
mod steps;
mod text;
mod transport;
mod verdict;

pub use case::Suite;
pub use gate::Host;
pub use libtest::{FailOn, Harness, Outcome, Results, RunError};
pub use protocol::Revision;
pub use verdict::Status;
