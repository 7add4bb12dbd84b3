//! A server at a URL, as its sessions see it.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue};
use tokio::sync::mpsc::WeakSender;

use super::mirror::Mirror;
use super::{Client, EVENT_STREAM, Failure, JSON, Login, Url, set_header};
use crate::error::{Error, Result};
use crate::protocol::TransportKind;
use crate::transport::{Event, Exit, Job, Stderr};

/// A port gives no event when it opens or closes.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What all the sessions of a run share.
pub(crate) struct Endpoint {
    pub url: Url,
    pub(super) transport: Cell<TransportKind>,
    /// A way to each session over HTTP+SSE that there has been, in order.
    pub(super) sse_sessions: RefCell<Vec<WeakSender<Event>>>,
    pub mirror: Mirror,
    pub client: Client,
    /// What the user gave, which may be credentials.
    headers: HeaderMap,
    pub login: OnceCell<Box<dyn Login>>,
    /// The process that was started to serve the URL.
    pub(super) host: RefCell<Option<Job>>,
    is_starting: Cell<bool>,
}

impl Url {
    pub(crate) fn of_target(text: &str) -> Result<Self> {
        Url::parse(text).map_err(|why| {
            Error::new(
                format!("cannot use the URL: {why}"),
                "give the server's MCP endpoint, such as http://127.0.0.1:3000/mcp",
            )
        })
    }
}

impl Endpoint {
    pub(super) fn new(url: Url, headers: HeaderMap, client: Client, is_starting: bool) -> Self {
        Self {
            url,
            transport: Cell::new(TransportKind::Http),
            sse_sessions: RefCell::default(),
            mirror: Mirror::default(),
            client,
            headers,
            login: OnceCell::new(),
            host: RefCell::default(),
            is_starting: Cell::new(is_starting),
        }
    }

    fn exit(&self) -> Option<Exit> {
        self.host.borrow().as_ref()?.exit()
    }

    /// What a request with this HTTP method carries, whatever its session.
    pub(crate) fn headers(&self, method: &str, credentials: bool) -> HeaderMap {
        let accepted = match method {
            "GET" => EVENT_STREAM,
            _ => "application/json, text/event-stream",
        };
        let mut headers = HeaderMap::new();
        let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
        set(
            USER_AGENT,
            concat!("mcp-conform/", env!("CARGO_PKG_VERSION")),
        );
        // Without it, a server may compress as it likes.
        set(ACCEPT_ENCODING, "identity");
        set(ACCEPT, accepted);
        if method == "POST" {
            set(CONTENT_TYPE, JSON);
        }
        for (name, value) in self
            .headers
            .iter()
            .filter(|(name, _)| credentials || *name == HOST)
        {
            headers.insert(name, value.clone());
        }
        if let Some(login) = self.login.get().filter(|_| credentials) {
            // A token that no header can carry is refused when it is issued.
            let _ = set_header(&mut headers, "authorization", &login.authorization());
        }
        headers
    }

    /// Resolves a reference against the URL. `None` if it leads to another origin.
    pub(crate) fn resolve(&self, reference: &str) -> Option<Url> {
        self.url
            .join(reference)
            .ok()
            .filter(|url| url.origin() == self.url.origin())
    }

    pub(crate) async fn ready(&self) -> Result<(), Failure> {
        while self.is_starting.get() {
            if self.exit().is_some() {
                return Err(Failure::Unreachable("nothing listens".to_owned()));
            }
            if Client::can_connect(&self.url).await {
                self.is_starting.set(false);
            } else {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        Ok(())
    }

    /// What has become of a server that was started here, unless it is listening.
    pub(crate) fn absence(&self) -> Option<String> {
        match self.exit() {
            Some(exit) => Some(format!("the server {exit}")),
            None => self
                .is_starting
                .get()
                .then(|| format!("the server never listened on {}", self.url.address())),
        }
    }

    pub(crate) fn stderr(&self) -> Stderr {
        let host = self.host.borrow();
        host.as_ref()
            .map(|host| host.link.stderr())
            .unwrap_or_default()
    }
}
