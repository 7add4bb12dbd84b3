//! Deciding which cases run, and in which launches.

mod lanes;
mod selection;

pub(crate) use lanes::pack;
pub(crate) use selection::{Catalog, Globs, Selection};
