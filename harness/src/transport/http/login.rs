//! What a server's requests need of a login. The module `oauth` provides it.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::{Body, Endpoint, Failure, Head, Request};
use crate::error::Error;
use crate::transport::TestToken;

pub(crate) trait Login {
    /// The value of `Authorization` as of now.
    fn authorization(&self) -> String;

    /// The extension that a client declares when it has logged in this way.
    fn extension(&self) -> Option<&'static str>;

    /// Sends a request. If it bears a token of this login, that is first replaced by a fresh one.
    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<(Head, Body), Failure>>;

    /// Gives the token, or why none can be had. It waits up to `patience` for one to expire.
    fn test_token(
        &self,
        kind: TestToken,
        patience: Duration,
    ) -> LocalBoxFuture<'_, Result<String, String>>;

    /// Why the login ended before the run did.
    fn failure(&self) -> Option<Error>;
}

impl Endpoint {
    /// Sends a request whose headers came from [`Self::headers`], and keeps its token fresh.
    pub(crate) async fn send(&self, request: Request) -> Result<(Head, Body), Failure> {
        match self.login.get() {
            Some(login) => login.send(request).await,
            None => self.client.send(request).await,
        }
    }
}
