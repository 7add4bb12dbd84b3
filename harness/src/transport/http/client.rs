//! The HTTP/1.1 client.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::error::Error;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, CONNECTION};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{HttpConnector, HttpInfo};
use hyper_util::rt::TokioExecutor;

use super::sessions::OpenSessions;
use super::sse::SseParser;
use super::{Failure, Head, Piece, Request, Url};
use crate::transport::lines::ENDLESS_FACTOR;

const MAX_HEADERS: usize = 1000;
const MAX_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the end of a run waits for the sessions that are still open to be ended.
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);

/// Each request has a connection of its own: a reused one may be closed just as it is used, which would read as the server's fault.
pub(crate) struct Client {
    max_message: usize,
    /// Made when first needed, since it reads the system's certificates.
    secure: OnceCell<Result<HttpsConnector<HttpConnector>, String>>,
    sessions: OpenSessions,
}

/// What follows a response's head. Dropping it closes the connection.
pub(crate) struct Body {
    incoming: Option<Incoming>,
    limit: usize,
    parser: Option<SseParser>,
    whole: Vec<u8>,
    /// The latest bytes of a stream, in which the end of an overlong event is looked for.
    latest: Bytes,
    ready: VecDeque<Piece>,
    /// What ends the body once all that is ready has been taken.
    failure: Option<Failure>,
}

impl Client {
    pub(crate) fn new(max_message: usize) -> Self {
        Self {
            max_message,
            secure: OnceCell::new(),
            sessions: OpenSessions::default(),
        }
    }

    pub(crate) async fn can_connect(url: &Url) -> bool {
        tokio::net::TcpStream::connect(url.address()).await.is_ok()
    }

    pub(crate) async fn send(&self, mut request: Request) -> Result<(Head, Body), Failure> {
        let (mut head, mut body) = self.send_once(&request).await?;
        for _ in 0..MAX_REDIRECTS {
            let Some(url) = redirect(&request, &head) else {
                break;
            };
            request.url = url;
            (head, body) = self.send_once(&request).await?;
            head.was_redirected = true;
        }
        self.sessions.observe(&request, &head);
        Ok((head, body))
    }

    async fn send_once(&self, request: &Request) -> Result<(Head, Body), Failure> {
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder
            .pool_max_idle_per_host(0)
            .http1_max_headers(MAX_HEADERS)
            .http1_title_case_headers(!request.lower_case);
        let outgoing = convert(request).map_err(|error| Failure::Unsendable(error.to_string()))?;
        let response = if request.url.is_secure() {
            let connector = self.secure.get_or_init(secure_connector).clone();
            builder
                .build(connector.map_err(Failure::Tls)?)
                .request(outgoing)
        } else {
            builder.build(plain_connector()).request(outgoing)
        };
        let (parts, incoming) = response.await.map_err(classify)?.into_parts();
        let peer = parts
            .extensions
            .get::<HttpInfo>()
            .map(HttpInfo::remote_addr);
        let head = Head {
            status: parts.status.as_u16(),
            headers: parts.headers,
            is_from_loopback: peer.is_some_and(|peer| is_loopback(peer.ip())),
            was_redirected: false,
        };
        let wants_plain =
            (request.headers.get(ACCEPT_ENCODING)).is_some_and(|value| value == "identity");
        let coding = head.header("content-encoding").filter(|coding| {
            // Clients ignore a name that they do not know, such as a misplaced `utf-8`.
            wants_plain
                && ["gzip", "x-gzip", "deflate", "br", "zstd"]
                    .contains(&&*coding.to_ascii_lowercase())
        });
        let body = Body {
            incoming: coding.is_none().then_some(incoming),
            limit: self.max_message,
            parser: (head.is_event_stream()).then(|| SseParser::new(self.max_message)),
            whole: Vec::new(),
            latest: Bytes::new(),
            ready: VecDeque::new(),
            failure: coding.map(Failure::Compressed),
        };
        Ok((head, body))
    }

    /// Ends the sessions that are still open, as after an interruption.
    /// It blocks, on a runtime of its own, so that it also works while a run is dropped.
    pub(crate) fn end_sessions(&self) {
        let (deletes, max_message) = (self.sessions.take_deletes(), self.max_message);
        if deletes.is_empty() {
            return;
        }
        let send_all = move || -> std::io::Result<()> {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let client = Self::new(max_message);
            let all = join_all(deletes.into_iter().map(|delete| client.send(delete)));
            runtime.block_on(async { drop(tokio::time::timeout(DELETE_TIMEOUT, all).await) });
            // A name lookup that hangs cannot be cancelled, and is not waited for.
            runtime.shutdown_background();
            Ok(())
        };
        // A server need not let a client end its session, so a failure here is nobody's fault.
        let _ = std::thread::Builder::new()
            .spawn(send_all)
            .map(|thread| thread.join());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.end_sessions();
    }
}

impl Body {
    /// `None` at the end. It can be cancelled without loss.
    pub(crate) async fn next(&mut self) -> Result<Option<Piece>, Failure> {
        while self.ready.is_empty() {
            if self.whole.len() > self.limit || self.parser.as_ref().is_some_and(SseParser::is_over)
            {
                return Err(self.skip_overlong().await);
            }
            let Some(incoming) = &mut self.incoming else {
                return self.failure.take().map_or(Ok(None), Err);
            };
            let frame = match incoming.frame().await {
                Some(Ok(frame)) => frame,
                end => {
                    self.finish(end.and_then(Result::err));
                    continue;
                }
            };
            let bytes = frame.into_data().unwrap_or_default();
            match &mut self.parser {
                Some(parser) => {
                    (self.ready).extend(parser.push(&bytes).into_iter().map(Piece::Event))
                }
                None => self.whole.extend_from_slice(&bytes),
            }
            self.latest = bytes;
        }
        Ok(self.ready.pop_front())
    }

    fn finish(&mut self, error: Option<hyper::Error>) {
        self.incoming = None;
        self.failure = error.map(|error| Failure::Broken(root_cause(&error).to_string()));
        let last = match self.parser.take() {
            Some(parser) => parser.finish().map(Piece::Event),
            None => Some(Piece::Whole(std::mem::take(&mut self.whole)))
                .filter(|_| self.failure.is_none()),
        };
        self.ready.extend(last);
    }

    /// Reads on without keeping anything, to tell a large message from an endless one.
    async fn skip_overlong(&mut self) -> Failure {
        let (mut length, most) = (self.limit, self.limit.saturating_mul(ENDLESS_FACTOR));
        let (mut previous, is_stream) = (0, self.parser.is_some());
        let mut ends_event = |byte: &u8| {
            let is_blank = matches!((previous, *byte), (b'\n', b'\n' | b'\r') | (b'\r', b'\r'));
            previous = *byte;
            is_blank
        };
        while !(is_stream && self.latest.iter().any(&mut ends_event))
            && let Some(incoming) = &mut self.incoming
            && let Some(Ok(frame)) = incoming.frame().await
        {
            self.latest = frame.into_data().unwrap_or_default();
            length += self.latest.len();
            if length > most {
                return Failure::Endless(length);
            }
        }
        Failure::Overlong(self.limit)
    }
}

/// Where `request` goes next. After a 301, 302 or 303 a POST would turn into a GET, and lose its message.
fn redirect(request: &Request, head: &Head) -> Option<Url> {
    let keeps_method = matches!(
        (head.status, &*request.method),
        (307 | 308, _) | (301..=303, "GET")
    );
    let location = head
        .header("location")
        .filter(|_| request.follows_redirects && keeps_method)?;
    (request.url.join(&location).ok()).filter(|url| url.origin() == request.url.origin())
}

/// A connection to the unspecified address, which a server on every interface prints, also ends on loopback.
fn is_loopback(peer: IpAddr) -> bool {
    let peer = peer.to_canonical();
    peer.is_loopback() || peer.is_unspecified()
}

fn convert(request: &Request) -> Result<http::Request<Full<Bytes>>, http::Error> {
    let mut outgoing = http::Request::builder()
        .method(request.method.as_str())
        .uri(request.url.with_query())
        .body(Full::new(request.body.clone().into()))?;
    let headers = outgoing.headers_mut();
    headers.clone_from(&request.headers);
    // RFC 9112 requires this of a client that never reuses a connection.
    headers
        .entry(CONNECTION)
        .or_insert(HeaderValue::from_static("close"));
    Ok(outgoing)
}

fn plain_connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector
}

#[allow(
    deprecated,
    reason = "ring is the provider that builds with a C compiler alone"
)]
fn secure_connector() -> Result<HttpsConnector<HttpConnector>, String> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(provider)
        .map_err(|error| error.to_string())?;
    Ok((builder.https_only().enable_http1()).wrap_connector(plain_connector()))
}

fn classify(error: legacy::Error) -> Failure {
    let cause = root_cause(&error);
    let is_cut_short = (cause.downcast_ref::<std::io::Error>())
        .is_some_and(|cause| cause.kind() == std::io::ErrorKind::UnexpectedEof);
    let carried = error
        .source()
        .and_then(|source| source.downcast_ref::<hyper::Error>());
    let why = cause.to_string();
    match cause.downcast_ref::<rustls::Error>() {
        _ if carried.is_some_and(hyper::Error::is_parse) => Failure::NotHttp(why),
        _ if !error.is_connect() => Failure::Broken(why),
        Some(rustls::Error::InvalidCertificate(_)) => Failure::Certificate(why),
        Some(_) => Failure::Tls(why),
        None if is_cut_short => Failure::Tls(why),
        None => Failure::Unreachable(why),
    }
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // An I/O error leaves the error that it wraps out of the chain of sources.
    let wrapped = (error.downcast_ref::<std::io::Error>()).and_then(std::io::Error::get_ref);
    match wrapped {
        Some(inner) => root_cause(inner),
        None => error.source().map_or(error, root_cause),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_machine_is_loopback() {
        let is_local = |address: &str| is_loopback(address.parse().unwrap());
        assert!(
            ["127.0.0.2", "0.0.0.0", "::", "::1", "::ffff:127.0.0.1"]
                .into_iter()
                .all(is_local)
        );
        assert!(
            !["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1"]
                .into_iter()
                .any(is_local)
        );
    }
}
