//! HTTP requests and their streamed answers. No redirect leads to another origin.

mod client;
mod connect;
mod diagnosis;
mod endpoint;
mod link;
mod login;
mod message;
mod mirror;
#[cfg(feature = "sandbox")]
mod pass_on;
mod pool;
mod proxy;
mod remote;
mod sessions;
mod sse;
mod throttle;
mod url;

pub(crate) use client::{Body, Client};
pub(crate) use endpoint::Endpoint;
pub(crate) use link::{HttpLink, StreamEvent, Timing};
pub(crate) use login::Login;
pub(crate) use message::{Failure, Head, Piece, Request, set_header};
#[cfg(feature = "sandbox")]
pub(crate) use pass_on::passing_on;
pub(crate) use remote::Remote;
pub(crate) use sse::SseEvent;
pub(crate) use url::Url;

/// The longest `Retry-After` that is waited for.
pub(crate) const LONGEST_RETRY_AFTER: std::time::Duration = std::time::Duration::from_secs(60);

pub(crate) const SESSION_HEADER: &str = "mcp-session-id";
pub(crate) const VERSION_HEADER: &str = "mcp-protocol-version";
pub(crate) const JSON: &str = "application/json";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// The head of a response whose body does not matter, or `None` if none came in time.
pub(crate) async fn head_of(
    sending: impl Future<Output = Result<(Head, Body), Failure>>,
    time_limit: std::time::Duration,
) -> Option<Head> {
    let (head, mut body) = crate::clock::timeout(time_limit, sending).await?.ok()?;
    // Hanging up would cancel the request, and some servers log that as an error.
    let to_reply = async {
        while let Ok(Some(Piece::Event(event))) = body.next().await {
            if event.message().is_some() {
                break;
            }
        }
    };
    crate::clock::timeout(time_limit, to_reply).await;
    Some(head)
}
