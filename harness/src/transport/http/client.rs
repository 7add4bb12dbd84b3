//! The HTTP/1.1 client.

use std::cell::Cell;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::header::{ACCEPT_ENCODING, HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Incoming};

use super::connect::{Connection, Connector, classify, root_cause};
use super::pool::Pool;
use super::sessions::OpenSessions;
use super::sse::SseParser;
use super::throttle::Throttle;
use super::{Failure, Head, Piece, Request, Url, proxy};
use crate::error::Result;
use crate::transport::lines::ENDLESS_FACTOR;

const MAX_REDIRECTS: usize = 5;

/// How long the end of a run waits for the sessions that are still open to be ended.
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);

/// Sends requests to any URL, through the proxy that the environment names.
pub(crate) struct Client {
    max_message: usize,
    connector: Arc<Connector>,
    pool: Pool,
    throttle: Throttle,
    sessions: OpenSessions,
    resent: Cell<usize>,
}

/// What follows a response's head. Dropping it before its end closes the connection.
pub(crate) struct Body {
    incoming: Option<Incoming>,
    /// The connection, and where it goes once the body has been read.
    reusable: Option<(Pool, String, Connection)>,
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
    /// `ca_certs` are files of authorities that are trusted beside the system's.
    pub(crate) fn new(max_message: usize, ca_certs: &[PathBuf]) -> Result<Self> {
        Ok(Self::with(max_message, Arc::new(Connector::new(ca_certs)?)))
    }

    fn with(max_message: usize, connector: Arc<Connector>) -> Self {
        Self {
            max_message,
            connector,
            pool: Pool::default(),
            throttle: Throttle::default(),
            sessions: OpenSessions::default(),
            resent: Cell::new(0),
        }
    }

    /// How many requests were sent again, because a reused connection broke before their response.
    pub(crate) fn resent(&self) -> usize {
        self.resent.get()
    }

    /// Whether a response from `url` may be a proxy's own, which it cannot be inside TLS.
    pub(crate) fn has_proxy_for(url: &Url) -> bool {
        !url.is_secure()
            && proxy::for_url(url, |name| std::env::var(name).ok())
                .is_ok_and(|proxy| proxy.is_some())
    }

    pub(crate) async fn can_connect(url: &Url) -> bool {
        tokio::net::TcpStream::connect(url.address()).await.is_ok()
    }

    pub(crate) async fn send(&self, mut request: Request) -> Result<(Head, Body), Failure> {
        let (mut head, mut body) = self.send_patiently(&request).await?;
        for _ in 0..MAX_REDIRECTS {
            let Some(url) = redirect(&request, &head) else {
                break;
            };
            request.url = url;
            (head, body) = self.send_patiently(&request).await?;
            head.was_redirected = true;
        }
        self.sessions.observe(&request, &head);
        Ok((head, body))
    }

    async fn send_patiently(&self, request: &Request) -> Result<(Head, Body), Failure> {
        loop {
            self.throttle.wait().await;
            let (head, body) = self.send_once(request).await?;
            if !(request.obeys_retry_after && self.throttle.asks_to_wait(&head)) {
                return Ok((head, body));
            }
        }
    }

    /// Sends the request on a connection that is waiting, or else on a new one.
    async fn exchange(
        &self,
        request: &Request,
    ) -> Result<(Response<Incoming>, Connection), Failure> {
        let mut lost = None;
        if let Some(mut connection) = self.pool.take(request) {
            let outgoing = convert(request, &connection)?;
            let outcome = connection.sender.try_send_request(outgoing).await;
            match outcome {
                Ok(response) => {
                    self.pool.note_reuse(request.url.origin(), true);
                    return Ok((response, connection));
                }
                // It was closed before anything was written.
                Err(error) if error.message().is_some() => {}
                Err(error) => {
                    self.pool.note_reuse(request.url.origin(), false);
                    lost = Some(classify(error.into_error()));
                }
            }
        }
        if let Some(failure) = lost.take_if(|_| !request.is_repeatable) {
            return Err(failure);
        }
        // If the server has gone, the first failure is the one that says when.
        let connected = self
            .connector
            .connect(&request.url, request.lower_case)
            .await;
        let mut connection = connected.map_err(|failure| lost.clone().unwrap_or(failure))?;
        let outgoing = convert(request, &connection)?;
        let response = connection
            .sender
            .send_request(outgoing)
            .await
            .map_err(classify)?;
        self.resent
            .update(|count| count + usize::from(lost.is_some()));
        Ok((response, connection))
    }

    async fn send_once(&self, request: &Request) -> Result<(Head, Body), Failure> {
        let (response, connection) = self.exchange(request).await?;
        let (parts, incoming) = response.into_parts();
        if connection.is_to_proxy && parts.status == 407 {
            return Err(Failure::Proxy("it needs credentials (HTTP 407)".to_owned()));
        }
        let head = Head {
            status: parts.status.as_u16(),
            headers: parts.headers,
            is_from_loopback: connection.is_loopback,
            was_redirected: false,
        };
        // A server that refuses a request may leave its body unread, and take that for the start of the next.
        let mut reusable = (head.is_success() && !request.lower_case).then(|| {
            (
                self.pool.clone(),
                request.url.origin().to_owned(),
                connection,
            )
        });
        if let Some((pool, origin, connection)) = reusable.take_if(|_| incoming.is_end_stream()) {
            pool.keep(origin, connection);
        }
        let wants_plain = request
            .headers
            .get(ACCEPT_ENCODING)
            .is_some_and(|value| value == "identity");
        let coding = head.header("content-encoding").filter(|coding| {
            // Clients ignore a name that they do not know, such as a misplaced `utf-8`.
            wants_plain
                && ["gzip", "x-gzip", "deflate", "br", "zstd"]
                    .contains(&&*coding.to_ascii_lowercase())
        });
        let body = Body {
            incoming: coding.is_none().then_some(incoming),
            reusable,
            limit: self.max_message,
            parser: head
                .is_event_stream()
                .then(|| SseParser::new(self.max_message)),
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
        let connector = self.connector.clone();
        self.pool.close_all();
        if deletes.is_empty() {
            return;
        }
        let send_all = move || -> std::io::Result<()> {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let client = Self::with(max_message, connector);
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
                Some(parser) => self
                    .ready
                    .extend(parser.push(&bytes).into_iter().map(Piece::Event)),
                None => self.whole.extend_from_slice(&bytes),
            }
            self.latest = bytes;
        }
        Ok(self.ready.pop_front())
    }

    fn finish(&mut self, error: Option<hyper::Error>) {
        self.incoming = None;
        if let Some((pool, origin, connection)) = self.reusable.take().filter(|_| error.is_none()) {
            pool.keep(origin, connection);
        }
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
    request
        .url
        .join(&location)
        .ok()
        .filter(|url| url.origin() == request.url.origin())
}

fn convert(
    request: &Request,
    connection: &Connection,
) -> Result<http::Request<Full<Bytes>>, Failure> {
    let unsendable = |error: http::Error| Failure::Unsendable(error.to_string());
    let mut outgoing = http::Request::builder()
        .method(request.method.as_str())
        .uri(if connection.is_to_proxy {
            request.url.with_query()
        } else {
            request.url.path_and_query()
        })
        .body(Full::new(request.body.clone().into()))
        .map_err(unsendable)?;
    let headers = outgoing.headers_mut();
    headers.clone_from(&request.headers);
    let host =
        HeaderValue::try_from(request.url.authority()).map_err(|error| unsendable(error.into()))?;
    headers.entry(HOST).or_insert(host);
    if let Some(credentials) = &connection.proxy_credentials {
        headers.insert(PROXY_AUTHORIZATION, credentials.clone());
    }
    Ok(outgoing)
}
