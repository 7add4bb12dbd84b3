//! Without the `http` feature there is no server at a URL.

use std::time::Duration;

use super::{Connection, Link, Stderr, Target};
use crate::error::{Error, Result};
use crate::protocol::TransportKind;

pub(crate) enum Remote {}
pub(crate) enum HttpLink {}

pub(crate) struct Client;

impl Client {
    pub(crate) fn new(_max_message: usize, _ca_certs: &[std::path::PathBuf]) -> Result<Self> {
        Ok(Self)
    }
}

impl Remote {
    pub(crate) fn prepare(target: &Target, _max_message: usize) -> Result<Option<Self>> {
        if target.url.is_none() {
            return Ok(None);
        }
        Err(Error::new(
            "cannot use the URL: mcp-conform was built without its `http` feature",
            r#"add `features = ["http"]` to the dependency in Cargo.toml"#,
        ))
    }

    pub(crate) fn url(&self) -> &str {
        match *self {}
    }

    pub(crate) fn transport(&self) -> TransportKind {
        match *self {}
    }

    pub(crate) fn login_failure(&self) -> Option<Error> {
        match *self {}
    }

    pub(crate) fn connect(
        &self,
        _: impl FnOnce() -> Result<Connection>,
    ) -> Result<Connection<Link>> {
        match *self {}
    }

    pub(crate) async fn until_listening(&self, _is_wanted: bool) {
        match *self {}
    }

    pub(crate) async fn obstacle(&self, _: Duration) -> Option<Error> {
        match *self {}
    }

    pub(crate) fn remarks(&self) -> Vec<String> {
        match *self {}
    }
}

impl HttpLink {
    pub(crate) fn stderr(&self) -> Stderr {
        match *self {}
    }
}
