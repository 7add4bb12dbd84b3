//! A server at a URL, which the harness may have to start first.

use std::cell::{Cell, RefCell};
use std::net::{TcpStream, ToSocketAddrs};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::mirror::Mirror;
use super::{Client, EVENT_STREAM, Failure, Headers, HttpLink, JSON, Url, diagnosis};
use crate::error::{Error, Result};
use crate::transport::{Connection, Event, Exit, Link, Stderr, Target};

/// A port gives no event when it opens or closes.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// How long a started server gets to close its port after TERM.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

/// Long enough to see a connection time out.
const DIAGNOSIS_PATIENCE: Duration = Duration::from_secs(12);

/// What all the sessions of a run share.
pub(crate) struct Endpoint {
    pub url: Url,
    pub mirror: Mirror,
    pub(super) client: Client,
    /// What the user gave, which may be credentials.
    headers: Headers,
    host: RefCell<Option<Host>>,
    exit: Rc<Cell<Option<Exit>>>,
    is_starting: Cell<bool>,
}

/// The process that serves the URL.
struct Host {
    link: Box<dyn Link>,
    _drain: JoinSet<()>,
}

/// Opens sessions. Dropping it stops a server that it started.
pub(crate) struct Remote {
    endpoint: Rc<Endpoint>,
    has_command: bool,
}

/// Reads `Name: value`. An error never repeats the text, which may be a secret.
fn parse_header(line: &str) -> Result<(&str, &str)> {
    let bad = |why: &str| Error::new(format!("a `--header` {why}"), "write it as 'Name: value'");
    let (name, value) = line.split_once(':').ok_or_else(|| bad("has no colon"))?;
    if !Headers::is_name(name) {
        return Err(bad("has a name that HTTP does not allow"));
    }
    if value.contains(|c: char| c.is_control() && c != '\t') {
        return Err(bad("has a line break or another control character"));
    }
    Ok((name, value.trim()))
}

fn is_open(url: &Url) -> bool {
    let mut addresses = url.address().to_socket_addrs().into_iter().flatten();
    addresses.any(|address| TcpStream::connect_timeout(&address, STOP_PATIENCE).is_ok())
}

impl Remote {
    /// `None` for a target without a URL.
    pub(crate) fn prepare(target: &Target, max_message: usize) -> Result<Option<Self>> {
        let Some(url) = &target.url else {
            return match target.headers[..] {
                [] => Ok(None),
                _ => Err(Error::new(
                    "`--header` is for a server at a URL",
                    "add `--url`, or use `--env` for a stdio server",
                )),
            };
        };
        // A published port opens before the server in the container does.
        if target.image.is_some() {
            return Err(Error::new(
                "`--docker` tests a server on stdio, so it cannot stand beside `--url`",
                "start the container yourself, and give `--url` alone",
            ));
        }
        let url = Url::of_target(url)?;
        let mut headers = Headers::default();
        for line in &target.headers {
            let (name, value) = parse_header(line)?;
            headers.set(name, value);
        }
        let has_command = !target.command.is_empty();
        if has_command && is_open(&url) {
            return Err(Error::new(
                format!("{} is in use before the server is started", url.address()),
                "stop what listens there, which would be tested in its place, or give `--url` alone",
            ));
        }
        if !has_command && !target.env.is_empty() {
            return Err(Error::new(
                "`--env` cannot reach a server that is running already",
                "also give the command that starts it, or use `--header`",
            ));
        }
        let endpoint = Rc::new(Endpoint {
            url,
            mirror: Mirror::default(),
            client: Client::new(max_message),
            headers,
            host: RefCell::default(),
            exit: Rc::default(),
            is_starting: Cell::new(has_command),
        });
        Ok(Some(Self {
            endpoint,
            has_command,
        }))
    }

    pub(crate) fn url(&self) -> &Url {
        &self.endpoint.url
    }

    /// A new session. `start` is called for the first, if the target has a command.
    pub(crate) fn connect(&self, start: impl FnOnce() -> Result<Connection>) -> Result<Connection> {
        if self.has_command && self.endpoint.host.borrow().is_none() {
            let Connection { link, mut events } = start()?;
            let (mut drain, exit) = (JoinSet::new(), self.endpoint.exit.clone());
            drain.spawn_local(async move {
                while let Some(event) = events.recv().await {
                    if let Event::Exited(how) = event {
                        exit.set(Some(how));
                    }
                }
            });
            self.endpoint.host.replace(Some(Host {
                link,
                _drain: drain,
            }));
        }
        Ok(HttpLink::open(self.endpoint.clone()))
    }

    /// Why no session opened, if that is because no MCP endpoint could be reached.
    pub(crate) async fn obstacle(&self, patience: Duration) -> Option<Error> {
        // A server that was started here and is not there has fallen short by itself.
        if self.endpoint.absence().is_some() {
            return None;
        }
        let diagnosis = diagnosis::obstacle(&self.endpoint, self.has_command);
        tokio::time::timeout(patience.min(DIAGNOSIS_PATIENCE), diagnosis)
            .await
            .ok()?
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let Some(host) = self.endpoint.host.take() else {
            return;
        };
        host.link.terminate();
        let deadline = Instant::now() + STOP_PATIENCE;
        while is_open(&self.endpoint.url) && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Url {
    pub(crate) fn of_target(text: &str) -> Result<Self> {
        Client::parse_url(text).map_err(|why| {
            Error::new(
                format!("cannot use the URL: {why}"),
                "give the server's MCP endpoint, such as http://127.0.0.1:3000/mcp",
            )
        })
    }
}

impl Endpoint {
    /// What a request with this HTTP method carries, whatever its session.
    pub(crate) fn headers(&self, method: &str, credentials: bool) -> Headers {
        let mut headers = Headers::default();
        headers.set(
            "user-agent",
            concat!("mcp-conform/", env!("CARGO_PKG_VERSION")),
        );
        if method == "GET" {
            headers.set("accept", EVENT_STREAM);
        } else {
            headers.set("accept", format!("{JSON}, {EVENT_STREAM}"));
        }
        if method == "POST" {
            headers.set("content-type", JSON);
        }
        (self.headers.iter())
            .filter(|(name, _)| credentials || *name == "host")
            .for_each(|(name, value)| headers.set(name, value));
        headers
    }

    /// Resolves a path against the URL. `None` if `reference` leads to another origin.
    pub(crate) fn resolve(&self, reference: &str) -> Option<Url> {
        let url = match reference {
            "" => return Some(self.url.clone()),
            path if path.starts_with('/') => format!("{}{path}", self.url.origin()),
            absolute => absolute.to_owned(),
        };
        (Client::parse_url(&url).ok()).filter(|url| url.origin() == self.url.origin())
    }

    pub(crate) async fn ready(&self) -> Result<(), Failure> {
        while self.is_starting.get() {
            if self.exit.get().is_some() {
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
        match self.exit.get() {
            Some(exit) => Some(format!("the server {exit}")),
            None => (self.is_starting.get())
                .then(|| format!("the server never listened on {}", self.url.address())),
        }
    }

    pub(super) fn stderr(&self) -> Stderr {
        let host = self.host.borrow();
        (host.as_ref().map(|host| host.link.stderr())).unwrap_or_default()
    }
}
