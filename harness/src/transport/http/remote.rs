//! Opening sessions at a URL, whose server the harness may have to start and stop.

use std::net::{TcpStream, ToSocketAddrs};
use std::rc::Rc;
use std::time::{Duration, Instant};

use http::HeaderMap;

use super::endpoint::POLL_INTERVAL;
use super::{Client, Endpoint, HttpLink, Url, diagnosis, set_header};
use crate::error::{Error, Result};
use crate::protocol::TransportKind;
use crate::transport::{Connection, Job, Link, Target};
use crate::{clock, text};

/// How long a started server gets to close its port after TERM.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// Long enough to see a connection time out.
const DIAGNOSIS_TIMEOUT: Duration = Duration::from_secs(12);

/// Opens sessions. Dropping it ends those that are left, and stops a server that it started.
pub(crate) struct Remote {
    endpoint: Rc<Endpoint>,
    has_command: bool,
    /// Whether the user has chosen the transport.
    is_forced: bool,
}

/// Reads lines of `Name: value`. An error never repeats the text, which may be a secret.
fn parse_headers(lines: &[String]) -> Result<HeaderMap> {
    let bad = |why: &str| Error::new(format!("a `--header` {why}"), "write it as 'Name: value'");
    let mut headers = HeaderMap::new();
    for line in lines {
        let (name, value) = line.split_once(':').ok_or_else(|| bad("has no colon"))?;
        set_header(&mut headers, name, value.trim_matches([' ', '\t'])).map_err(bad)?;
    }
    Ok(headers)
}

fn is_open(url: &Url) -> bool {
    let mut addresses = url.address().to_socket_addrs().into_iter().flatten();
    addresses.any(|address| TcpStream::connect_timeout(&address, STOP_TIMEOUT).is_ok())
}

impl Remote {
    /// `None` for a target without a URL, for which `options` has refused headers and a transport.
    pub(crate) fn prepare(target: &Target, max_message: usize) -> Result<Option<Self>> {
        let Some(url) = &target.url else {
            return Ok(None);
        };
        // A published port opens before the server in the container does.
        if target.image.is_some() {
            return Err(Error::new(
                "`--docker` tests a server on stdio, so it cannot stand beside `--url`",
                "start the container yourself, and give `--url` alone",
            ));
        }
        let url = Url::of_target(url)?;
        let headers = parse_headers(&target.headers)?;
        let client = Client::new(max_message, &target.ca_certs)?;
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
        let endpoint = Rc::new(Endpoint::new(url, headers, client, has_command));
        endpoint
            .transport
            .set(target.transport.unwrap_or(TransportKind::Http));
        Ok(Some(Self {
            endpoint,
            is_forced: target.transport.is_some(),
            has_command,
        }))
    }

    pub(crate) fn url(&self) -> &Url {
        &self.endpoint.url
    }

    pub(crate) fn transport(&self) -> TransportKind {
        self.endpoint.transport.get()
    }

    pub(crate) fn endpoint(&self) -> &Rc<Endpoint> {
        &self.endpoint
    }

    /// Why the login ended before the run did.
    pub(crate) fn login_failure(&self) -> Option<Error> {
        self.endpoint.login.get()?.failure()
    }

    /// A new session. `start` is called for the first, if the target has a command.
    pub(crate) fn connect(
        &self,
        start: impl FnOnce() -> Result<Connection>,
    ) -> Result<Connection<Link>> {
        if self.has_command && self.endpoint.host.borrow().is_none() {
            self.endpoint.host.replace(Some(Job::new(start()?)));
        }
        Ok(HttpLink::open(self.endpoint.clone()))
    }

    /// Completes once the URL's port is open, or once it is closed.
    pub(crate) async fn until_listening(&self, is_wanted: bool) {
        while Client::can_connect(self.url()).await != is_wanted {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Why no session opened, if that is because no MCP endpoint could be reached.
    pub(crate) async fn obstacle(&self, time_limit: Duration) -> Option<Error> {
        // A server that was started here and is not there has fallen short by itself.
        if self.endpoint.absence().is_some() {
            return None;
        }
        let diagnosis = diagnosis::obstacle(&self.endpoint, self.has_command, self.is_forced);
        clock::timeout(time_limit.min(DIAGNOSIS_TIMEOUT), diagnosis).await?
    }

    /// What the client did on its own, for the report.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let (waited, resent) = (clock::paused(), self.endpoint.client.resent());
        let mut remarks = Vec::new();
        if !waited.is_zero() {
            let waited = text::duration(waited);
            remarks.push(format!(
                "waited {waited} in all, as the server asked with 429 and `Retry-After`"
            ));
        }
        if resent > 0 {
            let resent = text::count(resent, "request");
            let why = "the server closed a reused connection without answering";
            remarks.push(format!("sent {resent} again, because {why}"));
        }
        remarks
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.endpoint.client.end_sessions();
        let Some(host) = self.endpoint.host.take() else {
            return;
        };
        host.link.terminate();
        let deadline = Instant::now() + STOP_TIMEOUT;
        while is_open(&self.endpoint.url) && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
