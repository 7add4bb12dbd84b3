//! Naming what is at a URL where no session could be opened.

use futures_util::FutureExt;
use serde_json::json;

use super::{Client, Endpoint, Failure, Piece, Request, Url};
use crate::error::Error;
use crate::protocol::Era;
use crate::text;

/// `None` leaves the blame with the server. `was_started` says that the harness started it.
pub(super) async fn obstacle(endpoint: &Endpoint, was_started: bool) -> Option<Error> {
    let url = &endpoint.url;
    let opening = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": Era::Legacy.newest().as_str(),
        "capabilities": {},
        "clientInfo": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")},
    }});
    let headers = endpoint.headers("POST", true);
    let has_token = headers.get("authorization").is_some();
    let request = Request::new("POST", url, headers, opening.to_string().into_bytes());
    let (head, mut body) = match endpoint.client.send(request).await {
        Ok(response) => response,
        Err(failure) => return explain(url, &failure, was_started),
    };
    // An event stream may never end, but one that is compressed is refused before anything is read.
    let piece = match head.is_event_stream() {
        true => body.next().now_or_never(),
        false => Some(body.next().await),
    };
    let is_json_rpc = match piece {
        Some(Ok(Some(Piece::Whole(bytes)))) => {
            String::from_utf8_lossy(&bytes).contains("\"jsonrpc\"")
        }
        Some(Err(failure @ Failure::Compressed(_))) if head.is_success() => {
            return explain(url, &failure, was_started);
        }
        _ => false,
    };
    if (400..=405).contains(&head.status) && speaks_http_sse(endpoint).await {
        return Some(Error::new(
            format!(
                "{url} speaks HTTP+SSE, the deprecated transport of 2024-11-05, which is not tested"
            ),
            "give its Streamable HTTP endpoint, which is often /mcp, or test it over stdio",
        ));
    }
    let (cause, fix) = match head.status {
        401 if has_token => (
            "refuses the credentials".to_owned(),
            "check that the token in `--header` is meant for this server, and has not expired",
        ),
        401 => (
            "needs credentials".to_owned(),
            "pass them as `--header 'Authorization: Bearer TOKEN'`",
        ),
        403 | 421 => (
            "refuses this client".to_owned(),
            "check the credentials, and that the server accepts this name in its `Host` check",
        ),
        429 => (
            format!("limits the rate of requests, and {}", head.why_not_waited()),
            "try again later, with `--jobs 1`",
        ),
        502..=504 if Client::has_proxy_for(url) => (
            "is not reached through the proxy".to_owned(),
            "check that the server is up, or name this host in NO_PROXY",
        ),
        300..=399 => (
            match head.header("location").map(|location| url.join(&location)) {
                Some(Ok(to)) => format!("redirects to {}", text::clip(&to.to_string(), 200)),
                _ => "redirects without a usable `Location`".to_owned(),
            },
            "only a few redirects in a row are followed, each a 307 or 308 within the origin; if you trust that address, give it as `--url`",
        ),
        _ if is_json_rpc => return None,
        _ if head.media_type() == "text/html" => (
            "answers with an HTML page".to_owned(),
            "give the MCP endpoint, which is often /mcp",
        ),
        404 | 405 => (
            "is no MCP endpoint".to_owned(),
            "check the path, which is often /mcp, and its trailing slash",
        ),
        _ => return None,
    };
    Some(Error::new(format!("{url} {cause}: {head}"), fix))
}

fn explain(url: &Url, failure: &Failure, was_started: bool) -> Option<Error> {
    let fix = match failure {
        Failure::Unreachable(_) if !was_started => {
            "start the server, or check the host and the port"
        }
        Failure::Proxy(_) => "check HTTPS_PROXY or HTTP_PROXY, or name this host in NO_PROXY",
        Failure::Tls(_) => "check that this port speaks https",
        Failure::Certificate(_) => {
            "name a private authority's certificate, or a self-signed one, with `--ca-cert`. The server's own needs a `subjectAltName` for this host, and `basicConstraints=CA:FALSE`"
        }
        Failure::NotHttp(_) => "if this port speaks TLS, write https://",
        Failure::Compressed(_) => "compress a response only with a coding that its request accepts",
        _ => return None,
    };
    Some(Error::new(format!("{url}: {failure}"), fix))
}

async fn speaks_http_sse(endpoint: &Endpoint) -> bool {
    let request = Request::new(
        "GET",
        &endpoint.url,
        endpoint.headers("GET", true),
        Vec::new(),
    );
    let first_event = async {
        let (_, mut body) = endpoint.client.send(request).await.ok()?;
        while let Piece::Event(event) = body.next().await.ok()?? {
            if event.data.is_some() {
                return event.name;
            }
        }
        None
    };
    let name = tokio::time::timeout(std::time::Duration::from_secs(2), first_event).await;
    name.is_ok_and(|name| name.as_deref() == Some("endpoint"))
}
