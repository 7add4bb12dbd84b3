//! A login during a run: renewing its token, and providing the tokens that checks misuse.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::header::AUTHORIZATION;
use url::Url;

use super::audience::{MADE_UP_RESOURCE, confirm_foreign};
use super::discovery::refuses;
use super::tokens::{OAuthClient, Tokens, now};
use super::{Store, Web, failed};
use crate::error::Error;
use crate::protocol::extension;
use crate::text;
use crate::transport::TestToken;
use crate::transport::http::{Body, Failure, Head, Login, Request, set_header};

/// Servers count in whole seconds, so a token may live this much longer than its response said.
const ROUNDING: f64 = 1.1;

/// The largest allowance for differing clocks that is a common default, in seconds.
const CLOCK_SKEW: f64 = 300.0;

/// Where the next token comes from.
pub(super) enum Renewal {
    /// The client credentials grant, with these scopes.
    OwnToken(Vec<String>),
    Refresh,
    /// A refresh, whose result other runs need too.
    Stored(Store),
}

/// What a login was made with.
pub(super) struct Grant {
    pub web: Web,
    pub client: OAuthClient,
    pub renewal: Renewal,
    pub introspection: Option<Url>,
    pub other_resource: Option<String>,
}

pub(super) struct Keeper {
    grant: Grant,
    tokens: RefCell<Tokens>,
    /// The first to expire.
    first: Tokens,
    /// What the user has approved for `other_resource`.
    pub other: RefCell<Option<Tokens>>,
    /// Each access token that has been the current one.
    held: RefCell<HashSet<String>>,
    /// The token was issued in this run and has not been accepted yet, so a refusal is not for its age.
    is_untried: Cell<bool>,
    renewing: tokio::sync::Mutex<()>,
    /// Why the latest renewal failed.
    trouble: RefCell<Option<String>>,
    /// A request has been refused for want of a renewal.
    has_ended: Cell<bool>,
}

impl Keeper {
    pub(super) fn new(grant: Grant, tokens: Tokens) -> Rc<Self> {
        Rc::new(Self {
            is_untried: Cell::new(!matches!(grant.renewal, Renewal::Stored(_))),
            grant,
            held: RefCell::new(HashSet::from([tokens.access_token.clone()])),
            first: tokens.clone(),
            tokens: RefCell::new(tokens),
            other: RefCell::default(),
            renewing: Default::default(),
            trouble: RefCell::default(),
            has_ended: Cell::new(false),
        })
    }

    fn token(&self) -> String {
        self.tokens.borrow().access_token.clone()
    }

    /// The token, renewed if it is about to expire. The error says why an expired one could not be.
    pub(super) async fn fresh_token(self: &Rc<Self>) -> Result<String, String> {
        if self.tokens.borrow().is_due() && self.trouble.borrow().is_none() {
            self.renew(self.token()).await;
        }
        match self.trouble.borrow().clone() {
            Some(why) if self.tokens.borrow().has_expired() => Err(why),
            _ => Ok(self.token()),
        }
    }

    /// Shows the token to the server, and renews it if it is refused. The error says why it could not be.
    pub(super) async fn try_out(self: &Rc<Self>) -> Result<(), String> {
        let (web, token) = (&self.grant.web, self.token());
        if refuses(web, &token).await {
            self.renew(token).await;
            return self.trouble.borrow().clone().map_or(Ok(()), Err);
        }
        Ok(())
    }

    /// Replaces the token `stale`, unless another request has done so.
    async fn renew(self: &Rc<Self>, stale: String) {
        let (this, endpoint) = (self.clone(), self.grant.web.endpoint());
        // In a task of its own, since a request that is cancelled would lose a refresh token that works only once.
        let task = tokio::task::spawn_local(async move {
            let _outlives_the_run = endpoint;
            let _only_one = this.renewing.lock().await;
            if this.token() != stale || this.has_ended.get() {
                return;
            }
            let old = this.tokens.borrow().clone();
            let renewed = this.next_tokens(old).await.map(|tokens| {
                this.held.borrow_mut().insert(tokens.access_token.clone());
                this.tokens.replace(tokens);
                this.is_untried.set(true);
            });
            this.trouble.replace(renewed.err());
        });
        let _ = task.await;
    }

    async fn next_tokens(&self, mut old: Tokens) -> Result<Tokens, String> {
        let Grant { web, client, .. } = &self.grant;
        let store = match &self.grant.renewal {
            Renewal::OwnToken(scopes) => return client.own_token(web, scopes).await,
            Renewal::Refresh => return client.refresh(web, &mut old).await.map(|()| old),
            Renewal::Stored(store) => store,
        };
        let cause = |error: Error| error.cause().to_owned();
        let _lock = store.lock().await.map_err(cause)?;
        let stored = store
            .read()
            .map_err(cause)?
            .filter(|stored| stored.client.issuer == client.issuer)
            .ok_or("the stored login has been removed")?;
        // Another run may have refreshed it meanwhile.
        if stored.tokens.access_token != old.access_token && !stored.tokens.is_due() {
            return Ok(stored.tokens);
        }
        store.refresh(web, stored).await
    }

    async fn send_fresh(self: &Rc<Self>, request: Request) -> Result<(Head, Body), Failure> {
        let endpoint = self.grant.web.endpoint();
        let given = request.headers.get(AUTHORIZATION);
        let given = given.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        if !given.is_some_and(|token| self.held.borrow().contains(token)) {
            return endpoint.client.send(request).await;
        }
        let attempt = async |token: &str| {
            let mut request = request.clone();
            set_header(
                &mut request.headers,
                "authorization",
                &format!("Bearer {token}"),
            )
            .map_err(|why| Failure::Unsendable(format!("the token {why}")))?;
            let response = endpoint.client.send(request).await?;
            if response.0.status != 401 && token == self.token() {
                self.is_untried.set(false);
            }
            Ok(response)
        };
        let token = self.fresh_token().await.unwrap_or_else(|_| self.token());
        let response = attempt(&token).await?;
        let is_simply_refused =
            token == self.token() && self.is_untried.get() && !self.tokens.borrow().is_due();
        if response.0.status != 401 || is_simply_refused {
            return Ok(response);
        }
        self.renew(token.clone()).await;
        if self.token() != token {
            return attempt(&self.token()).await;
        }
        // With a token that should still work and no way to another, the refusal is the server's own.
        let tokens = self.tokens.borrow();
        if self.trouble.borrow().is_some() && (tokens.is_due() || tokens.refresh_token.is_some()) {
            self.has_ended.set(true);
        }
        Ok(response)
    }

    async fn expired(&self, since: f64, patience: Duration) -> Result<String, String> {
        let end = self
            .first
            .expires_at
            .ok_or("the token has no `expires_in`")?;
        let wait = Duration::try_from_secs_f64((end + since - now()).max(0.0));
        if let Some(wait) = wait.ok().filter(|wait| *wait <= patience) {
            tokio::time::sleep(wait).await;
            return Ok(self.first.access_token.clone());
        }
        if since > ROUNDING {
            return Err("the server accepts a token that expired less than 5 minutes ago, which may be its allowance for clocks that differ".to_owned());
        }
        let patience = text::duration(patience);
        Err(format!(
            "no token has expired, and the first outlives `--timeout` ({patience})"
        ))
    }

    async fn for_other_audience(self: &Rc<Self>) -> Result<String, String> {
        let Grant { web, client, .. } = &self.grant;
        let resource = self
            .grant
            .other_resource
            .as_deref()
            .unwrap_or(MADE_UP_RESOURCE);
        let approved = self.other.borrow().clone();
        let tokens = match (&self.grant.renewal, approved) {
            (_, Some(tokens)) if tokens.is_due() => {
                Err("the one that was approved has expired".to_owned())
            }
            (_, Some(tokens)) => Ok(tokens),
            (Renewal::OwnToken(scopes), None) => {
                let issued = client.of(resource).own_token(web, scopes).await;
                issued
                    .map_err(|why| format!("{why}; name one that it knows with `--other-resource`"))
            }
            _ => Err("it takes client credentials, or `--other-resource`".to_owned()),
        };
        let confirmed = async {
            let (other, own) = (tokens?.access_token, self.fresh_token().await?);
            confirm_foreign(web, client, self.grant.introspection.as_ref(), &own, &other).await?;
            Ok(other)
        };
        let confirmed: Result<String, String> = confirmed.await;
        confirmed.map_err(|why| format!("there is no token for another resource: {why}"))
    }

    /// A refresh could ask for less too, but some servers would narrow the user's login for good.
    async fn with_less_scope(&self) -> Result<String, String> {
        let Grant { web, client, .. } = &self.grant;
        let Renewal::OwnToken(scopes) = &self.grant.renewal else {
            return Err("a token with less scope takes client credentials".to_owned());
        };
        // No scope at all, or else all but one.
        for fewer in [&[][..], scopes.get(1..).unwrap_or_default()] {
            let has_all = |granted: &Vec<String>| scopes.iter().all(|one| granted.contains(one));
            if fewer.len() < scopes.len()
                && let Ok(tokens) = client.own_token(web, fewer).await
                && !tokens.scopes.as_ref().is_some_and(has_all)
            {
                return Ok(tokens.access_token);
            }
        }
        Err(if scopes.is_empty() {
            "the server asks for no scope".to_owned()
        } else {
            "the authorization server issues no token with less scope".to_owned()
        })
    }
}

impl Login for Rc<Keeper> {
    fn authorization(&self) -> String {
        format!("Bearer {}", self.token())
    }

    fn extension(&self) -> Option<&'static str> {
        matches!(self.grant.renewal, Renewal::OwnToken(_)).then_some(extension::CLIENT_CREDENTIALS)
    }

    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<(Head, Body), Failure>> {
        self.send_fresh(request).boxed_local()
    }

    fn test_token(
        &self,
        kind: TestToken,
        patience: Duration,
    ) -> LocalBoxFuture<'_, Result<String, String>> {
        match kind {
            TestToken::InQuery => self.fresh_token().boxed_local(),
            TestToken::Expired => self.expired(ROUNDING, patience).boxed_local(),
            TestToken::LongExpired => self.expired(CLOCK_SKEW, patience).boxed_local(),
            TestToken::OtherAudience => self.for_other_audience().boxed_local(),
            TestToken::LessScope => self.with_less_scope().boxed_local(),
        }
    }

    fn failure(&self) -> Option<Error> {
        let why = self
            .trouble
            .borrow()
            .clone()
            .filter(|_| self.has_ended.get())?;
        Some(failed(
            "the renewal of a token that the server no longer accepts",
            why,
            "log in again. If tokens are short-lived, let this client have refresh tokens",
        ))
    }
}
