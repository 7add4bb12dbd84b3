//! A modern request: it stands alone, and closing its connection cancels it.

use std::sync::Arc;

use hyper::{HeaderMap, StatusCode};
use tokio::sync::mpsc;

use super::{
    Endpoint, accepts, mirrored,
    reply::{self, Refusal, Reply},
};
use crate::{
    protocol::{Client, Frame, Message, Outgoing, Request, RpcError, Session, code},
    util::raised,
};

/// Cancels its request when dropped, as it is when the client goes away.
struct Exchange(Arc<Session>);

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.cancel_where(|_| true);
    }
}

pub(super) async fn serve(
    endpoint: &Endpoint,
    headers: &HeaderMap,
    request: Request,
) -> Result<Reply, Refusal> {
    mirrored::check(headers, &request, &endpoint.server.catalog)
        .map_err(|fault| RpcError::new(code::HEADER_MISMATCH, format!("Header mismatch: {fault}")))
        .and_then(|()| Client::described_by(&request))
        .map_err(|error| Refusal::bad_request(Some(request.id.clone()), error))?;
    let can_stream = accepts(headers, reply::EVENTS);
    if !can_stream && request.method == "subscriptions/listen" {
        return Err(Refusal::new(
            StatusCode::NOT_ACCEPTABLE,
            "Accept must allow text/event-stream",
        ));
    }

    let exchange = Exchange(Session::new(endpoint.server.clone(), None));
    let (out, mut outgoing) = mpsc::unbounded_channel();
    exchange
        .0
        .receive(Frame::Single(Message::Request(request)), out, None);
    // The status depends on the outcome, so a stream is opened only once something precedes the response.
    let first = loop {
        match outgoing.recv().await {
            Some(Outgoing::Response { json, error }) => {
                return Ok(reply::json(status_of(error), json));
            }
            Some(_) if !can_stream => {}
            first => break first,
        }
    };
    let (events, reply) = reply::events();
    let closing = endpoint.closing.clone();
    tokio::spawn(async move {
        let relay = async {
            let mut next = first;
            while let Some(message) = next {
                if let Some(json) = message.into_json() {
                    let _ = events.send(format!("data: {json}\n\n").into());
                }
                next = outgoing.recv().await;
            }
        };
        let client_gone = async {
            tokio::select! {
                () = raised(&closing) => exchange.0.close(),
                () = events.closed() => {}
            }
            events.closed().await;
        };
        tokio::select! {
            () = relay => {}
            () = client_gone => {}
        }
    });
    Ok(reply)
}

fn status_of(error: Option<i64>) -> StatusCode {
    match error {
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code::MISSING_CAPABILITY) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
