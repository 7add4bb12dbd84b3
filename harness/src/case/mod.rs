//! Case files: what they hold, and how they are found and read.

mod load;
mod local;
mod model;
mod parse;
mod step;
#[cfg(test)]
mod tests;
pub(crate) mod write;

pub use load::Suite;
pub(crate) use load::{Overrides, SCHEMA, check_overrides, load_path};
pub(crate) use local::{CommandStep, FileChange, FileStep, Ready, RunStep, TARGET_VARIABLES};
pub(crate) use model::{Case, Environment, Input, Levels, Origin, Placement, Requires};
pub(crate) use parse::is_reserved;
pub(crate) use step::{
    Action, Chunk, EachStep, Expect, HttpStep, Items, MAIN, Outcome, OutcomeKind, Reading,
    ReceiveStep, RequestStep, StartStep, Step, StopStep, Wait, WriteStep,
};
