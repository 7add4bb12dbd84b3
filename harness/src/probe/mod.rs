//! Testing the author's own tools with generated calls. `runner::probing` lends it a server.
//!
//! `explore` chooses the calls, from what `inputs` generates and `pool` has learned. `judge` and
//! `claims` say what their outcomes show, and `save` writes a finding as a case.

mod call;
mod claims;
mod content;
mod driver;
mod exception;
mod explore;
mod facts;
mod fault;
mod inputs;
mod judge;
mod names;
mod operation;
mod options;
mod pool;
mod reply;
mod roles;
mod rules;
mod sample;
mod save;
mod smaller;
mod strings;
#[cfg(test)]
mod tests;
mod view;
mod watch;
mod words;

pub(crate) use call::Ping;
pub(crate) use driver::{Driver, Exchanged, Loss, Manner, Traffic};
pub(crate) use explore::{Explored, explore};
pub(crate) use options::{Example, Probes};
pub(crate) use rules::{REACHED, RULES, SURVIVES_RESTART, can_be_skipped};
pub(crate) use save::prepare_folder;
