//! The checks that watch all traffic, each under its id.

mod content;
pub(crate) mod http;
pub(crate) mod lifetime;
mod notes;
mod rule;
mod traffic;
pub(crate) mod wire;

pub(crate) use content::{Monitor, has_lookaround, opening_shape};
pub(crate) use notes::{Notes, Violation};
pub(crate) use rule::Rule;
pub(crate) use traffic::{InvalidInput, Listing, ListingEnd, Request, Traffic};

/// Every rule, root causes before their effects.
pub(crate) fn all() -> Vec<&'static Rule> {
    [http::RULES, wire::RULES, &content::rules(), lifetime::RULES].concat()
}
