//! The HTTP/1.1 client.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use hyper::Uri;
use hyper::body::Incoming;
use hyper::header::{HeaderName, HeaderValue};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;

use super::sessions::OpenSessions;
use super::sse::SseParser;
use super::{Failure, Head, Headers, Piece, Request, Url};
use crate::transport::lines::ENDLESS_FACTOR;

const MAX_HEADERS: usize = 1000;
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
}

impl Client {
    pub(crate) fn new(max_message: usize) -> Self {
        Self {
            max_message,
            secure: OnceCell::new(),
            sessions: OpenSessions::default(),
        }
    }

    pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
        let uri: Uri = text.parse().map_err(|error| format!("{error}"))?;
        let (is_secure, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some("http"), Some(authority)) => (false, authority),
            (Some("https"), Some(authority)) => (true, authority),
            _ => return Err("it has to start with http:// or https://".to_owned()),
        };
        if authority.as_str().contains('@') {
            return Err("credentials belong in a header".to_owned());
        }
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            None if authority.as_str() == authority.host() => [80, 443][usize::from(is_secure)],
            _ => return Err("the port has to be from 1 to 65535".to_owned()),
        };
        if authority.host().is_empty() {
            return Err("it names no host".to_owned());
        }
        Ok(Url {
            is_secure,
            host: authority.host().to_ascii_lowercase(),
            port,
            path: uri.path().to_owned(),
            query: (uri.query().map(|query| format!("?{query}"))).unwrap_or_default(),
        })
    }

    pub(crate) async fn can_connect(url: &Url) -> bool {
        tokio::net::TcpStream::connect(url.address()).await.is_ok()
    }

    pub(crate) async fn send(&self, mut request: Request) -> Result<(Head, Body), Failure> {
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder
            .pool_max_idle_per_host(0)
            .http1_max_headers(MAX_HEADERS)
            .http1_title_case_headers(!request.lower_case);
        let is_secure = request.url.is_secure;
        let outgoing =
            convert(&mut request).map_err(|error| Failure::Unsendable(error.to_string()))?;
        let response = if is_secure {
            let connector = self.secure.get_or_init(secure_connector).clone();
            builder
                .build(connector.map_err(Failure::Tls)?)
                .request(outgoing)
        } else {
            builder.build(plain_connector()).request(outgoing)
        };
        let (parts, incoming) = response.await.map_err(classify)?.into_parts();
        let mut head = Head {
            status: parts.status.as_u16(),
            headers: Headers::default(),
        };
        for name in parts.headers.keys() {
            let values = parts.headers.get_all(name).iter();
            let values: Vec<_> = values
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .collect();
            head.headers.set(name.as_str(), values.join(", "));
        }
        self.sessions.observe(&request, &head);
        let body = Body {
            incoming: Some(incoming),
            limit: self.max_message,
            parser: (head.is_event_stream()).then(|| SseParser::new(self.max_message)),
            whole: Vec::new(),
            latest: Bytes::new(),
            ready: VecDeque::new(),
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
                break;
            };
            let Some(frame) = incoming.frame().await else {
                self.incoming = None;
                let whole = std::mem::take(&mut self.whole);
                return Ok(self.parser.is_none().then_some(Piece::Whole(whole)));
            };
            let frame = frame.map_err(|error| Failure::Broken(root_cause(&error).to_string()))?;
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

/// Takes the body out of `request`.
fn convert(request: &mut Request) -> Result<hyper::Request<Full<Bytes>>, hyper::http::Error> {
    let mut builder = hyper::Request::builder()
        .method(request.method.as_str())
        .uri(format!("{}{}", request.url, request.url.query));
    for (name, value) in request.headers.iter() {
        builder = builder.header(
            HeaderName::try_from(name)?,
            HeaderValue::from_bytes(value.as_bytes())?,
        );
    }
    builder.body(Full::new(std::mem::take(&mut request.body).into()))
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
    match cause.to_string() {
        why if !error.is_connect() => Failure::Broken(why),
        why if cause.is::<rustls::Error>() || is_cut_short => Failure::Tls(why),
        why => Failure::Unreachable(why),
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
