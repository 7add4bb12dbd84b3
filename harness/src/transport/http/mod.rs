//! HTTP requests and their streamed answers. No redirect is followed, and no proxy is used.

#[cfg_attr(not(feature = "http"), path = "no_client.rs")]
mod client;
mod message;
mod sse;

pub(crate) use client::Client;
pub(crate) use message::{Failure, Head, Headers, Piece, Request, Url};
pub(crate) use sse::SseEvent;
