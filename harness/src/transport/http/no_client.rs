//! Takes the client's place without the `http` feature.

use super::{Failure, Head, Piece, Request, Url};

pub(crate) struct Client;

pub(crate) enum Body {}

impl Client {
    pub(crate) fn new(_max_message: usize) -> Self {
        Self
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
