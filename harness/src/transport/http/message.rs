//! The parts of an HTTP exchange, free of the crates that carry them.

use std::fmt;
use std::net::IpAddr;

use super::SseEvent;

/// An `http` or `https` URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Url {
    pub is_secure: bool,
    /// In lower case, and an IPv6 address in its brackets.
    pub host: String,
    pub port: u16,
    pub path: String,
    /// With its `?`, or empty.
    pub query: String,
}

impl Url {
    pub(crate) fn origin(&self) -> String {
        match (self.is_secure, self.port) {
            (true, 443) => format!("https://{}", self.host),
            (false, 80) => format!("http://{}", self.host),
            (true, port) => format!("https://{}:{port}", self.host),
            (false, port) => format!("http://{}:{port}", self.host),
        }
    }

    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub(crate) fn is_loopback(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }
}

/// Leaves out the query, which may hold a key.
impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.origin(), self.path)
    }
}

/// Header fields, with their names in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Headers(Vec<(String, String)>);

impl Headers {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.iter()
            .find_map(|(known, value)| (known == name).then_some(value))
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.remove(name);
        self.0.push((name.to_ascii_lowercase(), value.into()));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0
            .retain(|(known, _)| !known.eq_ignore_ascii_case(name));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter()).map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub method: String,
    pub url: Url,
    pub headers: Headers,
    pub body: Vec<u8>,
    /// Whether header names go out in lower case, rather than as `Title-Case`.
    pub lower_case: bool,
}

impl Request {
    pub(crate) fn new(method: &str, url: &Url, headers: Headers, body: Vec<u8>) -> Self {
        Self {
            method: method.to_owned(),
            url: url.clone(),
            headers,
            body,
            lower_case: false,
        }
    }
}

/// The status and the headers of a response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub status: u16,
    pub headers: Headers,
}

impl Head {
    pub(crate) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The `Content-Type` without its parameters.
    pub(crate) fn media_type(&self) -> String {
        let value = self.headers.get("content-type").unwrap_or_default();
        let essence = value.split(';').next().unwrap_or_default();
        essence.trim().to_ascii_lowercase()
    }

    pub(crate) fn is_event_stream(&self) -> bool {
        self.media_type() == "text/event-stream"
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
    Tls(String),
    /// The connection broke, or what came was not HTTP.
    Broken(String),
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
            Self::Tls(why) => write!(formatter, "TLS failed: {why}"),
            Self::Broken(why) => write!(formatter, "the connection broke: {why}"),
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
