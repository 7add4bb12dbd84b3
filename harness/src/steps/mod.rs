//! Running one case.

mod case_run;
mod command;
mod compare;
mod context;
mod exchange;
mod file;
mod flow;
mod http;
mod no_reply;
mod process;
mod replay;
mod requires;
mod sandbox;
mod scope;
mod watch;

pub(crate) use case_run::run_case;
pub(crate) use context::{Context, Server};
pub(crate) use no_reply::BRIEF;
pub(crate) use requires::rules_out;
pub(crate) use sandbox::Sandbox;
