//! One conversation with one server. A task of its own takes in whatever the
//! server writes, shows it to the rules and answers the server's requests, so
//! that this goes on while a case is busy elsewhere.
//!
//! [`Session`] is what callers hold, and all waiting is done there. `state` passes bytes and
//! messages between the other parts, each of which keeps its own fields.

mod client;
mod decode;
mod exchange;
mod exchanges;
mod handle;
#[cfg_attr(not(feature = "http"), path = "no_http.rs")]
mod http;
mod inbox;
mod lifetime;
mod limits;
mod listing;
mod milestones;
mod no_reply;
mod observer;
mod outbound;
mod scan;
mod shutdown;
mod state;
mod tasks;
mod transcript;
mod unmatched;

pub(crate) use client::Client;
pub(crate) use exchange::{Exchange, Message};
pub(crate) use handle::{Session, Setup, WaitError};
pub(crate) use limits::Limits;
pub(crate) use listing::ListFailure;
pub(crate) use no_reply::NoReply;
pub(crate) use outbound::Draft;
pub(crate) use shutdown::Ending;
pub(crate) use tasks::TaskUse;
pub(crate) use transcript::{Transcript, Transcripts};
