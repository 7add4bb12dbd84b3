//! The parts of an HTTP exchange.

use std::fmt;
use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue};
use regex::Regex;

use super::{EVENT_STREAM, LONGEST_RETRY_AFTER, SseEvent, Url};
use crate::text;

/// Sets a header from outside text. The error never repeats the text, which may be a secret.
pub(crate) fn set_header(
    headers: &mut HeaderMap,
    name: &str,
    value: &str,
) -> Result<(), &'static str> {
    let name = HeaderName::try_from(name).or(Err("has a name that HTTP does not allow"))?;
    let value =
        HeaderValue::try_from(value).or(Err("has a line break or another control character"))?;
    headers
        .try_insert(name, value)
        .map(drop)
        .or(Err("is one too many"))
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub method: String,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Whether header names go out in lower case, rather than as `Title-Case`.
    pub lower_case: bool,
    /// Whether a redirect is followed if it keeps the method and the origin, as the SDKs' clients do.
    pub follows_redirects: bool,
    /// Whether it does no harm to send it twice.
    pub is_repeatable: bool,
    /// Whether it is sent again after a 429, as late as the `Retry-After` says.
    pub obeys_retry_after: bool,
}

impl Request {
    pub(crate) fn new(method: &str, url: &Url, headers: HeaderMap, body: Vec<u8>) -> Self {
        Self {
            method: method.to_owned(),
            url: url.clone(),
            headers,
            body,
            lower_case: false,
            follows_redirects: true,
            is_repeatable: ["GET", "HEAD", "OPTIONS", "DELETE"].contains(&method),
            obeys_retry_after: true,
        }
    }
}

/// The status and the headers of a response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub status: u16,
    pub headers: HeaderMap,
    /// Whether the connection went to a loopback address, under whatever name.
    pub is_from_loopback: bool,
    pub was_redirected: bool,
}

impl Head {
    /// The value of a header as text, with repeated ones joined by commas.
    pub(crate) fn header(&self, name: &str) -> Option<String> {
        let values = self.headers.get_all(name).iter();
        let values: Vec<_> = values
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .collect();
        (!values.is_empty()).then(|| values.join(", "))
    }

    /// A parameter of `WWW-Authenticate`.
    pub(crate) fn challenge(&self, name: &str) -> Option<String> {
        static PARAMETER: LazyLock<Regex> =
            LazyLock::new(|| text::regex(r#"([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))"#));
        let header = self.header("www-authenticate")?;
        let found = PARAMETER
            .captures_iter(&header)
            .find(|c| c[1].eq_ignore_ascii_case(name))?;
        Some(found.get(2).or(found.get(3))?.as_str().to_owned())
    }

    /// Whether servers answer so to a session that they do not know. Only 404 is specified for that.
    pub(crate) fn may_disown_session(&self) -> bool {
        match self.status {
            400 | 404 => true,
            401 => !self.headers.contains_key("www-authenticate"),
            _ => false,
        }
    }

    pub(crate) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Why a 429 stands.
    pub(crate) fn why_not_waited(&self) -> String {
        match self.header("retry-after") {
            Some(value) => format!(
                "its `Retry-After: {}` is unreadable, over the cap of {}, or one wait too many",
                text::clip(&value, 40),
                text::duration(LONGEST_RETRY_AFTER)
            ),
            None => "no `Retry-After` says for how long".to_owned(),
        }
    }

    /// The `Content-Type` without its parameters.
    pub(crate) fn media_type(&self) -> String {
        let value = self.header("content-type").unwrap_or_default();
        let essence = value.split(';').next().unwrap_or_default();
        essence.trim().to_ascii_lowercase()
    }

    pub(crate) fn is_event_stream(&self) -> bool {
        self.media_type() == EVENT_STREAM
    }
}

impl fmt::Display for Head {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.media_type().as_str() {
            "" => write!(formatter, "HTTP {}", self.status),
            media_type => write!(formatter, "HTTP {} ({media_type})", self.status),
        }
    }
}

/// A part of a response's body.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    /// All of a body that is no event stream.
    Whole(Vec<u8>),
    Event(SseEvent),
}

/// Why a request got no response, or only a part of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The request cannot be put on the wire as it is.
    Unsendable(String),
    Unreachable(String),
    /// The proxy cannot be used, or refuses.
    Proxy(String),
    Tls(String),
    /// TLS works, but the server's certificate is not accepted.
    Certificate(String),
    /// No certificate can be accepted, since no authority is known.
    NoAuthorities,
    Broken(String),
    /// What came cannot be read as an HTTP response.
    NotHttp(String),
    /// The body has this `Content-Encoding`, although the request asked for none.
    Compressed(String),
    /// A body or an event grew beyond this many bytes.
    Overlong(usize),
    /// One has not ended after this many.
    Endless(usize),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsendable(why) => write!(formatter, "the request cannot be sent: {why}"),
            Self::Unreachable(why) => write!(formatter, "cannot connect: {why}"),
            Self::Proxy(why) => write!(formatter, "the proxy failed: {why}"),
            Self::Tls(why) | Self::Certificate(why) => write!(formatter, "TLS failed: {why}"),
            Self::NoAuthorities => write!(
                formatter,
                "TLS failed: this system has no root certificates"
            ),
            Self::Broken(why) => write!(formatter, "the connection broke: {why}"),
            Self::NotHttp(why) => write!(formatter, "the response cannot be read as HTTP: {why}"),
            Self::Compressed(coding) => write!(
                formatter,
                "the response is compressed with {}, although the request had `Accept-Encoding: identity`",
                text::clip(coding, 40)
            ),
            Self::Endless(bytes) => write!(
                formatter,
                "a message has not ended after {} MiB",
                bytes >> 20
            ),
            Self::Overlong(limit) => write!(
                formatter,
                "a message is over the limit of {limit} bytes (`--max-message`)"
            ),
        }
    }
}
