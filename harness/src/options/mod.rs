//! What the user asks for. The flags, `mcp-conform.json` and the builder each fill an [`Options`].
//!
//! [`Request::new`] lays the user's own options over the file's, [`Request::resolve`] fills in the
//! variables and refuses what can have no effect, and [`Resolved::prepare`] makes the engine's settings.
//! To add an option, declare it in `table.rs`, and use it in `prepare.rs` or in its command.

pub(crate) mod config;
mod derived;
pub(crate) mod env_file;
mod field;
pub(crate) mod host_config;
#[cfg(feature = "cli")]
pub(crate) mod login;
mod needs;
#[cfg(feature = "cli")]
mod package;
mod prepare;
mod request;
#[cfg(feature = "cli")]
mod server_json;
mod spec;
mod table;
pub(crate) mod values;
mod variables;

pub(crate) use prepare::Prepared;
pub(crate) use request::{ConfigChoice, Request, Resolved};
pub(crate) use spec::{Command, Spec};
pub(crate) use table::{Options, SPECS};
pub(crate) use variables::Environment;
