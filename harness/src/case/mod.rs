//! Case files: what they hold, and how they are found and read.

mod load;
mod local;
mod model;
mod parse;
mod parts;
mod step;
#[cfg(test)]
mod tests;
#[cfg(feature = "probe")]
pub(crate) mod write;

pub(crate) use load::{SCHEMA, check_overrides, load_path, load_source};
pub(crate) use local::{CommandStep, FileChange, FileStep, Ready, RunStep, TARGET_VARIABLES};
pub use model::Suite;
pub(crate) use model::{Case, Input, Origin, Overrides, Placement};
pub(crate) use parse::is_reserved;
pub(crate) use parts::{Chunk, Environment, Levels, Requires};
pub(crate) use step::{
    Action, EachStep, Expect, ExpectedOutcome, HttpStep, Items, MAIN, OutcomeKind, Reading,
    ReceiveStep, RequestStep, StartStep, Step, StopStep, Wait, WriteStep,
};
