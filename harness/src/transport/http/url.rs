//! The URLs that requests can go to.

use std::fmt;

use url::{Host, Position};

use super::connect::is_loopback;

/// An `http` or `https` URL without credentials, read as a browser or an SDK's client reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Url(url::Url);

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::checked(url::Url::parse(text))
    }

    /// Resolves a reference, such as a path or a `Location`.
    pub(crate) fn join(&self, reference: &str) -> Result<Self, String> {
        Self::checked(self.0.join(reference))
    }

    fn checked(parsed: Result<url::Url, url::ParseError>) -> Result<Self, String> {
        let why = match parsed {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                "credentials belong in a header"
            }
            Ok(url) if url.port() == Some(0) => "the port has to be from 1 to 65535",
            Ok(url) if ["http", "https"].contains(&url.scheme()) => return Ok(Self(url)),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                "it has to start with http:// or https://"
            }
            Err(error) => return Err(error.to_string()),
        };
        Err(why.to_owned())
    }

    pub(crate) fn add_to_query(&mut self, name: &str, value: &str) {
        self.0.query_pairs_mut().append_pair(name, value);
    }

    pub(crate) fn origin(&self) -> &str {
        &self.0[..Position::BeforePath]
    }

    /// The host and the port, even a default one.
    pub(crate) fn address(&self) -> String {
        let port = self.0.port_or_known_default().unwrap_or_default();
        format!("{}:{port}", self.0.host_str().unwrap_or_default())
    }

    pub(crate) fn path(&self) -> &str {
        self.0.path()
    }

    /// What a certificate has to name.
    pub(super) fn host(&self) -> String {
        match self.0.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => self.0.host_str().unwrap_or_default().to_owned(),
        }
    }

    /// The value of a `Host` header.
    pub(super) fn authority(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    pub(super) fn path_and_query(&self) -> &str {
        &self.0[Position::BeforePath..Position::AfterQuery]
    }

    /// Whether it names this machine, going by its text alone.
    pub(crate) fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => is_loopback(address.into()),
            Some(Host::Ipv6(address)) => is_loopback(address.into()),
            Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            None => false,
        }
    }

    pub(super) fn is_secure(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// What a request is sent to. Never shown, since the query may hold a key.
    pub(super) fn with_query(&self) -> &str {
        &self.0[..Position::AfterQuery]
    }
}

/// Leaves out the query.
impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0[..Position::AfterPath])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_resolved_as_clients_do() {
        let base = Url::parse("HTTP://LocalHost:80/api/mcp?key=k#top").unwrap();
        assert_eq!(
            (base.to_string(), base.address()),
            ("http://localhost/api/mcp".into(), "localhost:80".into())
        );
        for (reference, resolved) in [
            ("", "http://localhost/api/mcp?key=k"),
            ("messages?x", "http://localhost/api/messages?x"),
            ("../a b", "http://localhost/a%20b"),
            ("//[::1]:81/x", "http://[::1]:81/x"),
        ] {
            assert_eq!(base.join(reference).unwrap().with_query(), resolved);
        }
        for refused in ["//user:word@localhost/", "//localhost:0/", "file:///mcp"] {
            assert!(base.join(refused).is_err(), "{refused}");
        }
    }
}
