//! Takes the client's place without the `http` feature.

use std::path::PathBuf;

use super::{Failure, Head, Piece, Request, Url};
use crate::error::Result;

pub(crate) struct Client;

pub(crate) enum Body {}

impl Client {
    pub(crate) fn new(_max_message: usize, _ca_certs: &[PathBuf]) -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn resent(&self) -> usize {
        0
    }

    pub(crate) fn has_proxy_for(_url: &Url) -> bool {
        false
    }

    pub(crate) async fn can_connect(_url: &Url) -> bool {
        false
    }

    pub(crate) fn end_sessions(&self) {}

    pub(crate) async fn send(&self, _request: Request) -> Result<(Head, Body), Failure> {
        Err(Failure::Unsendable("there is no HTTP client".to_owned()))
    }
}

impl Body {
    pub(crate) async fn next(&mut self) -> Result<Option<Piece>, Failure> {
        match *self {}
    }
}
