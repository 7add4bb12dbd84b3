//! Naming what is at a URL where no session could be opened, which may be a server that speaks HTTP+SSE.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::Value;

use super::{Client, Endpoint, Failure, Head, Piece, Request, Url};
use crate::error::Error;
use crate::protocol::{TransportKind, plain_opening};
use crate::{clock, json, text};

/// How long a stream gets to show that it is one of HTTP+SSE.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(5);

/// The errors that only Streamable HTTP gives with these statuses: a header, a capability, a version or a method.
const MODERN_ERRORS: [i64; 4] = [-32020, -32021, -32022, -32601];

/// `None` leaves the blame with the server, unless the endpoint's transport has been changed to HTTP+SSE.
/// `was_started` says that the harness started the server, and `is_forced` that the user chose the transport.
pub(super) async fn obstacle(
    endpoint: &Endpoint,
    was_started: bool,
    is_forced: bool,
) -> Option<Error> {
    let url = &endpoint.url;
    if endpoint.transport.get() == TransportKind::Sse {
        return match endpoint.send(get(endpoint)).await {
            Ok((head, _)) if head.is_success() && head.is_event_stream() => None,
            Ok((head, _)) => refusal(endpoint, &head).or_else(|| {
                (head.status < 500).then(|| Error::new(
                    format!("{url} offers no event stream: a GET gets {head}"),
                    "check the path, which for HTTP+SSE is often /sse, or leave out `--transport sse`",
                ))
            }),
            Err(failure) => explain(url, &failure, was_started),
        };
    }
    let headers = endpoint.headers("POST", true);
    let request = Request::new("POST", url, headers, plain_opening().into_bytes());
    let (head, mut body) = match endpoint.send(request).await {
        Ok(response) => response,
        Err(failure) => return explain(url, &failure, was_started),
    };
    // An event stream may never end, but one that is compressed is refused before anything is read.
    let piece = if head.is_event_stream() {
        body.next().now_or_never()
    } else {
        Some(body.next().await)
    };
    let answer = match piece {
        Some(Ok(Some(Piece::Whole(bytes)))) => {
            json::parse(&String::from_utf8_lossy(&bytes), json::USUAL_DEPTH).unwrap_or_default()
        }
        Some(Err(failure @ Failure::Compressed(_))) if head.is_success() => {
            return explain(url, &failure, was_started);
        }
        _ => Value::Null,
    };
    let is_modern = MODERN_ERRORS
        .iter()
        .any(|code| answer["error"]["code"] == *code);
    if matches!(head.status, 400 | 404 | 405)
        && !is_modern
        && speaks_http_sse(endpoint, &head).await
    {
        if is_forced {
            return Some(Error::new(
                format!("{url} speaks HTTP+SSE, and not Streamable HTTP"),
                "leave out `--transport http`, or give its Streamable HTTP endpoint, which is often /mcp",
            ));
        }
        endpoint.transport.set(TransportKind::Sse);
        return None;
    }
    if let Some(error) = refusal(endpoint, &head) {
        return Some(error);
    }
    if answer.get("jsonrpc").is_some() {
        return None;
    }
    if head.media_type() == "text/html" {
        let fix = "give the MCP endpoint, which is often /mcp";
        return Some(Error::new(
            format!("{url} answers with an HTML page: {head}"),
            fix,
        ));
    }
    if matches!(head.status, 404 | 405) {
        let fix = "check the path, which is often /mcp or /sse, and its trailing slash";
        return Some(Error::new(format!("{url} is no MCP endpoint: {head}"), fix));
    }
    None
}

/// What a status means on either transport.
fn refusal(endpoint: &Endpoint, head: &Head) -> Option<Error> {
    let url = &endpoint.url;
    let has_token = endpoint.headers("GET", true).contains_key("authorization");
    let (cause, fix) = match head.status {
        401 | 403 if endpoint.login.get().is_some() => (
            format!(
                "refuses the token that its authorization server issued ({})",
                text::clip(
                    &head
                        .header("www-authenticate")
                        .unwrap_or("no challenge".into()),
                    300
                )
            ),
            "check which issuer, audience and scopes the server expects. Ask for other scopes with `--scope`, or replace a stored login with `mcp-conform login URL`",
        ),
        401 if has_token => (
            "refuses the credentials".to_owned(),
            "check that the token in `--header` is meant for this server, and has not expired",
        ),
        401 => (
            "needs credentials".to_owned(),
            "log in with `--oauth`, or pass them as `--header 'Authorization: Bearer TOKEN'`",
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
        _ => return None,
    };
    Some(Error::new(format!("{url} {cause}: {head}"), fix))
}

fn explain(url: &Url, failure: &Failure, was_started: bool) -> Option<Error> {
    let fix = match failure {
        Failure::Unreachable(_) if !was_started => {
            "start the server, or check the host and the port"
        }
        _ => failure.fix()?,
    };
    Some(Error::new(format!("{url}: {failure}"), fix))
}

impl Failure {
    /// What the user can do about it, whichever server was asked.
    pub(crate) fn fix(&self) -> Option<&'static str> {
        Some(match self {
            Self::Proxy(_) => "check HTTPS_PROXY or HTTP_PROXY, or name this host in NO_PROXY",
            Self::Tls(_) => "check that this port speaks https",
            Self::Certificate(_) => {
                "name a private authority's certificate, or a self-signed one, with `--ca-cert`. The server's own needs a `subjectAltName` for this host, and `basicConstraints=CA:FALSE`"
            }
            Self::NoAuthorities => {
                "install the package `ca-certificates`, which slim images leave out, or name a file of authorities with `--ca-cert`. NODE_EXTRA_CA_CERTS is not read"
            }
            Self::NotHttp(_) => "if this port speaks TLS, write https://",
            Self::Compressed(_) => {
                "compress a response only with a coding that its request accepts"
            }
            _ => return None,
        })
    }
}

fn get(endpoint: &Endpoint) -> Request {
    Request::new(
        "GET",
        &endpoint.url,
        endpoint.headers("GET", true),
        Vec::new(),
    )
}

/// The specification's fallback, for a URL that has refused a POST with `refusal`.
async fn speaks_http_sse(endpoint: &Endpoint, refusal: &Head) -> bool {
    let look = async {
        let (head, mut body) = endpoint.send(get(endpoint)).await.ok()?;
        // Streamable HTTP always takes a POST. So a URL that is only for GET is taken for HTTP+SSE even if it
        // asks for credentials or names no endpoint, and the run then says that.
        if refusal.status != 400
            && (head.status == 401 || head.is_success() && head.is_event_stream())
        {
            return Some(());
        }
        while let Piece::Event(event) = body.next().await.ok()?? {
            if event.name.as_deref() == Some("endpoint") {
                return Some(());
            }
        }
        None
    };
    clock::timeout(ENDPOINT_TIMEOUT, look)
        .await
        .flatten()
        .is_some()
}
