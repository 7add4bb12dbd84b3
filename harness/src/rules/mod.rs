//! The checks that watch all traffic, each under its id. They see [`Event`]s, and do no I/O.

/// Declares a module's rules, and lists them as `RULES`, root causes first.
macro_rules! rules {
    ($($name:ident = $rule:expr;)+) => {
        $(pub(crate) static $name: Rule = $rule;)+
        pub(crate) static RULES: &[&Rule] = &[$(&$name),+];
    };
}

pub(crate) mod auth;
mod content;
mod event;
mod framing;
pub(crate) mod http;
mod ids;
mod junk;
pub(crate) mod lifetime;
mod notes;
mod paging;
mod recorder;
mod rule;
mod traffic;
pub(crate) mod wire;

pub(crate) use content::{Hidden, has_lookaround, hidden_in, opening_shape};
pub(crate) use event::{Event, Flaw, Framing, IdMatch, Pairing, ProcessEvent, When};
pub(crate) use notes::Notes;
pub(crate) use recorder::{Recorder, Reported};
pub(crate) use rule::Rule;
pub(crate) use traffic::{InvalidInput, Listing, ListingEnd, Request, Traffic};

pub(crate) use crate::run_log::Violation;

/// Every rule, root causes before their effects.
pub(crate) fn all() -> Vec<&'static Rule> {
    [
        http::sse::RULES,
        auth::RULES,
        http::RULES,
        wire::RULES,
        &content::rules(),
        lifetime::RULES,
    ]
    .concat()
}
