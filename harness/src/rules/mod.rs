//! The checks that watch all traffic, each under its id.

mod content;
mod notes;
mod rule;
mod traffic;

pub(crate) use content::Monitor;
pub(crate) use notes::{Breach, Notes};
pub(crate) use rule::Rule;
pub(crate) use traffic::{InvalidInput, Listing, ListingEnd, Request, Traffic};
