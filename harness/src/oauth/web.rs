//! The requests of a login, and where they may go.

use std::rc::{Rc, Weak};
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use url::{Host, Url};

use crate::error::Error;
use crate::run_log::{Direction, Frame};
use crate::transport::http::{self as transport, Endpoint, Head, JSON, Piece, Request};
use crate::{clock, text};

const MAX_REDIRECTS: usize = 3;

/// Why a request got no response.
pub(super) struct Unanswered {
    pub why: String,
    /// What to do about it, where the kind of failure shows that.
    fix: Option<&'static str>,
}

impl From<String> for Unanswered {
    fn from(why: String) -> Self {
        Self { why, fix: None }
    }
}

impl Unanswered {
    pub(super) fn at_discovery(self) -> Error {
        let usual = "check that this address is right, and can be reached from here";
        super::failed("discovery", self.why, self.fix.unwrap_or(usual))
    }
}

/// Sends through the target's own client, so that the same proxy and certificates apply.
#[derive(Clone)]
pub(crate) struct Web {
    /// Weak, since the endpoint owns the login that owns this.
    endpoint: Weak<Endpoint>,
    pub(super) target: Url,
    /// Whether the user has allowed any contact beyond the target's origin.
    pub(super) may_leave: bool,
    timeout: Duration,
}

pub(super) struct Response {
    pub url: Url,
    pub head: Head,
    pub body: Vec<u8>,
}

impl Response {
    /// The body of a success, if that is a JSON object.
    pub(super) fn document(&self) -> Option<Value> {
        let (text, ..) = encoding_rs::UTF_8.decode(&self.body);
        let value = crate::json::parse(&text, 64).ok()?;
        (self.head.is_success() && value.is_object()).then_some(value)
    }

    pub(super) fn frames(&self) -> Vec<Frame> {
        let received = format!("{} {}", self.head, String::from_utf8_lossy(&self.body));
        vec![
            Frame::new(Direction::Sent, &format!("GET {}", self.url)),
            Frame::new(Direction::Received, received.trim_end()),
        ]
    }
}

/// Narrower than the transport's test, since this one lets plain HTTP carry a token: a resolver may send
/// a name under `.localhost` elsewhere.
pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether what is sent there stays off the open network.
pub(super) fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Why a login at `target` must not go to `url`.
fn refusal(target: &Url, url: &Url) -> Option<&'static str> {
    if !is_protected(url) {
        Some("is neither https nor on loopback")
    } else if is_loopback(url) && !is_loopback(target) {
        Some("is on this machine, although the server that names it is not")
    } else {
        None
    }
}

impl Web {
    pub(crate) fn new(
        endpoint: &Rc<Endpoint>,
        target: Url,
        may_leave: bool,
        timeout: Duration,
    ) -> Self {
        Self {
            endpoint: Rc::downgrade(endpoint),
            target,
            may_leave,
            timeout,
        }
    }

    pub(super) fn endpoint(&self) -> Rc<Endpoint> {
        self.endpoint
            .upgrade()
            .expect("a login is used only while its endpoint lives")
    }

    /// The same, but it waits at least this long for a response.
    pub(super) fn waiting(&self, at_least: Duration) -> Self {
        Self {
            timeout: self.timeout.max(at_least),
            ..self.clone()
        }
    }

    pub(super) fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.target.origin()
    }

    /// Whether a code, a secret or the user's browser may be sent to `url`.
    pub(super) fn admit(&self, url: &Url) -> Result<(), String> {
        if !self.may_leave {
            return Err(format!(
                "{url} is on another origin, which only a login contacts"
            ));
        }
        match refusal(&self.target, url) {
            Some(why) => Err(format!("{url} {why}")),
            None => Ok(()),
        }
    }

    /// The name that the user gave with `--header 'Host: …'`.
    pub(super) fn public_host(&self) -> Option<String> {
        let headers = self.endpoint().headers("GET", false);
        Some(headers.get(HOST)?.to_str().ok()?.to_owned())
    }

    /// The user's headers go only to the target, where a gateway in front of a login may need them.
    pub(super) fn headers(&self, method: &str, url: &Url) -> HeaderMap {
        let mut headers = self
            .endpoint()
            .headers(method, self.may_leave && self.is_own(url));
        headers.remove(AUTHORIZATION);
        if !self.is_own(url) {
            headers.remove(HOST);
        }
        headers
    }

    /// Reads metadata, which is public, so it may also be redirected to another origin.
    pub(super) async fn get(&self, url: &Url) -> Result<Response, Unanswered> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            if !self.is_own(&url) {
                self.admit(&url)?;
            }
            let mut headers = self.headers("GET", &url);
            headers.insert(ACCEPT, HeaderValue::from_static(JSON));
            let response = self.send("GET", &url, headers, Vec::new()).await?;
            let location = response.head.header("location");
            match location.and_then(|location| url.join(&location).ok()) {
                // Any other redirect leads to a login page or a catch-all.
                Some(next) if next.path().contains("/.well-known/") => url = next,
                _ => return Ok(response),
            }
        }
        Err(format!("{url} redirects again and again").into())
    }

    pub(super) async fn post(
        &self,
        url: &Url,
        own: &HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response, String> {
        self.admit(url)?;
        let mut headers = self.headers("POST", url);
        headers.insert(ACCEPT, HeaderValue::from_static(JSON));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        headers.extend(own.clone());
        let response = self.send("POST", url, headers, body).await;
        response.map_err(|unanswered| unanswered.why)
    }

    /// An event stream is left unread, since it may never end.
    pub(super) async fn send(
        &self,
        method: &str,
        url: &Url,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response, Unanswered> {
        let to = transport::Url::parse(url.as_str())?;
        let (request, endpoint) = (Request::new(method, &to, headers, body), self.endpoint());
        let exchange = async {
            let (head, mut rest) = endpoint.client.send(request).await?;
            let mut body = Vec::new();
            if !head.is_event_stream()
                && let Some(Piece::Whole(bytes)) = rest.next().await?
            {
                body = bytes;
            }
            let url = url.clone();
            Ok::<_, transport::Failure>(Response { url, head, body })
        };
        match clock::timeout(self.timeout, exchange).await {
            Some(outcome) => outcome.map_err(|failure| Unanswered {
                why: format!("{to}: {failure}"),
                fix: failure.fix(),
            }),
            None => Err(format!(
                "{to} did not answer within {}",
                text::duration(self.timeout)
            )
            .into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_stays_on_https_or_on_the_target_s_own_machine() {
        let (local, remote) = ("http://localhost:1/mcp", "https://mcp.invalid/mcp");
        for (target, url, is_allowed) in [
            (local, "http://127.0.0.1:2", true),
            (local, "http://[::1]:2", true),
            (local, "https://login.invalid", true),
            (local, "http://login.invalid", false),
            (local, "http://localhost.invalid", false),
            (local, "javascript:alert(1)", false),
            (remote, "https://login.invalid", true),
            (remote, "http://127.0.0.1:2", false),
            (remote, "https://localhost", false),
        ] {
            let refused = refusal(&target.parse().unwrap(), &url.parse().unwrap());
            assert_eq!(refused.is_none(), is_allowed, "{target} names {url}");
        }
    }
}
