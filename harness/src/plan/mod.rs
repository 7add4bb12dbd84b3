//! Deciding which cases run, and in which launches.

mod batches;
mod checks;
mod selection;

pub(crate) use batches::{Batches, pack};
pub(crate) use selection::{Catalog, Globs, SMOKE_CASE, Selection};
