//! The `mcp-conform` command. Without the feature `cli`, only the reading of its options is
//! built, which the `cargo test` front needs for `mcp-conform.json`.

mod args;
#[cfg(feature = "cli")]
mod commands;
mod config;
mod configured;
mod container;
mod gates;
mod host_config;
#[cfg(feature = "cli")]
mod login;
mod login_args;
mod other_target;
mod output;
mod probe;
mod target;
mod values;

#[cfg(feature = "cli")]
pub use commands::main;
pub(crate) use configured::Configured;
pub(crate) use target::Held;
