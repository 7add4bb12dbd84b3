//! Takes the client's place without the `http` feature, and refuses every URL.

use super::{Failure, Head, Piece, Request, Url};

const MISSING: &str = "mcp-conform was built without its `http` feature";

pub(crate) struct Client;

pub(crate) enum Body {}

impl Client {
    pub(crate) fn new(_max_message: usize) -> Self {
        Self
    }

    pub(crate) fn parse_url(_text: &str) -> Result<Url, String> {
        Err(MISSING.to_owned())
    }

    pub(crate) async fn can_connect(_url: &Url) -> bool {
        false
    }

    pub(crate) fn end_sessions(&self) {}

    pub(crate) async fn send(&self, _request: Request) -> Result<(Head, Body), Failure> {
        Err(Failure::Unsendable(MISSING.to_owned()))
    }
}

impl Body {
    pub(crate) async fn next(&mut self) -> Result<Option<Piece>, Failure> {
        match *self {}
    }
}
