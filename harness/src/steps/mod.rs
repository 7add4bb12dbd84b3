//! Running one case. `case_run` takes it from its first launch to its outcome, and `flow` hands each step to the
//! part that carries out its kind. Steps pass variables and violations on in a `Scope`.

mod case_run;
mod command;
mod compare;
mod context;
mod current_step;
mod file;
mod flow;
#[cfg_attr(not(feature = "http"), path = "no_http.rs")]
mod http;
mod later_launch;
mod lists;
mod no_reply;
mod offer;
mod process;
mod replay;
mod requests;
mod requires;
mod scope;
mod servers;
mod surroundings;
mod unasked;
mod upstream;

pub(crate) use case_run::run_case;
pub(crate) use context::{Context, Server};
pub(crate) use later_launch::on_later_launch;
pub(crate) use no_reply::BRIEF;
pub(crate) use offer::{Unanswered, Which, lacks_method, rule_for};
pub(crate) use requires::rules_out;
pub(crate) use surroundings::Surroundings;
