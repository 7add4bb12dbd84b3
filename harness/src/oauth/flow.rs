//! Getting the first token: from the store, with client credentials, or through the browser.

use std::rc::Rc;

use super::approval::Approval;
use super::discovery::{Discovered, refuses};
use super::keeper::{Grant, Keeper, Renewal};
use super::redirect::Listener;
use super::registration::{lacks_client, register};
use super::store::Stored;
use super::tokens::{OAuthClient, Tokens};
use super::{Findings, Mode, Options, Stop, Store, Web, discover, failed, tell};
use crate::error::Result;
use crate::rules::{Violation, auth};

struct Flow<'a> {
    web: &'a Web,
    options: &'a Options,
    found: Discovered,
}

/// Gives the endpoint its login. A stored one is passed over if the server no longer uses OAuth.
pub(crate) async fn log_in(
    web: &Web,
    options: &Options,
    findings: &mut Findings,
) -> Result<(), Stop> {
    let store = options
        .store
        .as_ref()
        .filter(|_| options.mode != Mode::Save);
    let stored = store.map_or(Ok(None), Store::read);
    let stored_omits_resource = matches!(&stored, Ok(Some(login)) if login.client.omits_resource);
    let omits_resource = options.omits_resource || stored_omits_resource;
    let found = match discover(web, omits_resource, findings).await {
        Err(_) if options.mode == Mode::Stored && !findings.uses_oauth => return Ok(()),
        found => found?,
    };
    let flow = Flow {
        web,
        options,
        found,
    };
    let resumed = match (stored, store) {
        (Ok(Some(login)), Some(store)) => flow.resume(login, store).await.map(Some),
        (stored, _) => stored.map(|_| None),
    };
    let keeper = match resumed {
        Ok(Some(keeper)) => keeper,
        // `--oauth` alone would name the resource, which that login's issuer refuses.
        Err(error) if options.mode == Mode::Stored || stored_omits_resource => {
            return Err(error.into());
        }
        _ if options.mode == Mode::Stored => return Ok(()),
        _ if options.uses_client_credentials() => flow.with_client_credentials().await?,
        _ => flow.in_browser(findings).await?,
    };
    findings.uses_oauth = true;
    let _ = web.endpoint().login.set(Box::new(keeper));
    Ok(())
}

impl Flow<'_> {
    fn keep(&self, client: OAuthClient, renewal: Renewal, tokens: Tokens) -> Rc<Keeper> {
        let grant = Grant {
            web: self.web.clone(),
            client,
            renewal,
            introspection: self.found.endpoint("introspection_endpoint"),
            other_resource: self.options.other_resource.clone(),
        };
        Keeper::new(grant, tokens)
    }

    async fn resume(&self, stored: Stored, store: &Store) -> Result<Rc<Keeper>> {
        let unusable = |why: String| {
            let fix = "log in again with `mcp-conform login URL`, or remove it with `mcp-conform logout URL`";
            failed("the stored login", why, fix)
        };
        let OAuthClient {
            issuer, resource, ..
        } = &stored.client;
        if issuer != self.found.issuer() || *resource != self.found.resource {
            return Err(unusable(format!(
                "it is from {issuer} for {resource}, but the server now names {} and {}",
                self.found.issuer(),
                self.found.resource
            )));
        }
        let keeper = self.keep(stored.client, Renewal::Stored(store.clone()), stored.tokens);
        keeper
            .fresh_token()
            .await
            .map_err(|why| unusable(format!("it has expired: {why}")))?;
        // One that has been revoked is found out now, while `--oauth` can still replace it.
        keeper
            .try_out()
            .await
            .map_err(|why| unusable(format!("its token is refused: {why}")))?;
        Ok(keeper)
    }

    fn scopes(&self) -> Vec<String> {
        match &self.options.scope {
            Some(given) => given.split_whitespace().map(str::to_owned).collect(),
            None => self.found.scopes.clone(),
        }
    }

    /// The client `id`, with the secret that the user has given, if any.
    fn client(&self, id: &str) -> Result<OAuthClient> {
        let (found, secret) = (&self.found, self.options.client_secret.as_ref());
        Ok(OAuthClient {
            issuer: found.issuer().to_owned(),
            token_endpoint: found.required_endpoint(self.web, "token_endpoint")?,
            resource: found.resource.clone(),
            omits_resource: self.options.omits_resource,
            id: id.to_owned(),
            secret: secret.map(|secret| secret.secret().clone()),
            posts_secret: found.authenticates_by("client_secret_post")
                && !found.authenticates_by("client_secret_basic"),
        })
    }

    async fn with_client_credentials(&self) -> Result<Rc<Keeper>> {
        let mut client = self.client(self.options.client_id.as_deref().unwrap_or_default())?;
        let scopes = self.scopes();
        let request = async |client: &OAuthClient| client.own_token(self.web, &scopes).await;
        let issued = client.first_token(&self.found, request).await;
        let tokens = issued.map_err(|why| {
            let fix = "check the client's id and secret, and that it may use client credentials for this resource and `--scope`. To log in with the browser instead, add the client's `--redirect-uri`";
            failed("the token request", why, fix)
        })?;
        Ok(self.keep(client, Renewal::OwnToken(scopes), tokens))
    }

    async fn in_browser(&self, findings: &mut Findings) -> Result<Rc<Keeper>, Stop> {
        let (options, found) = (self.options, &self.found);
        let page = found.required_endpoint(self.web, "authorization_endpoint")?;
        if let Some(violation) = found.refuses_s256.clone() {
            return Err(Stop::Broken(&auth::PKCE, Box::new(violation)));
        }
        let store = options
            .store
            .as_ref()
            .filter(|_| options.mode == Mode::Save);
        if let Some(store) = store {
            store.require_writable()?;
        }
        let listener = Listener::bind(options.redirect_uri.as_ref()).await?;
        let mut approval = Approval::new(self.web, found, options, page, listener, self.scopes());
        let document = options
            .client_metadata
            .as_ref()
            .filter(|_| found.takes_documents());
        let (client, tokens) = match options.client_id.as_ref().or(document) {
            Some(id) => {
                let mut client = self.client(id)?;
                let tokens = approval.get(&mut client, findings).await?;
                (client, tokens)
            }
            None => self.as_new_client(&mut approval, findings).await?,
        };
        let mut other = None;
        if let Some(resource) = &options.other_resource {
            other = Some(approval.get(&mut client.of(resource), findings).await?);
        }
        if let Some(store) = store {
            let _lock = store.lock().await?;
            store.write(&client, &tokens)?;
            if tokens.refresh_token.is_none() && tokens.expires_at.is_some() {
                tell(
                    "With no refresh token, this login ends when its access token does. If you give `--scope`, add `offline_access`.",
                );
            }
        }
        let renewal = store.cloned().map_or(Renewal::Refresh, Renewal::Stored);
        let keeper = self.keep(client, renewal, tokens);
        keeper.other.replace(other);
        Ok(keeper)
    }

    /// Registers a client and logs in with it. Like hosts it registers with the scopes that it will ask for,
    /// since some issuers grant no others.
    async fn as_new_client(
        &self,
        approval: &mut Approval<'_>,
        findings: &mut Findings,
    ) -> Result<(OAuthClient, Tokens), Stop> {
        let (web, found, redirect_uri) = (self.web, &self.found, approval.redirect_uri());
        let refused = |why| lacks_client(found, self.options, why);
        let blank = self.client("")?;
        let registered = register(web, found, &blank, &redirect_uri, approval.scopes()).await;
        let (mut client, has_scopes) = registered.map_err(refused)?;
        if self.options.client_metadata.is_some() {
            tell(
                "The authorization server takes no client ID metadata document, so a client was registered.",
            );
        }
        let tokens = approval.get(&mut client, findings).await?;
        if !has_scopes {
            return Ok((client, tokens));
        }
        if !refuses(web, &tokens.access_token).await {
            findings.held(&auth::REGISTERED_SCOPES);
            return Ok((client, tokens));
        }

        // Keycloak gives such a client none of the realm's default scopes, one of which may set the audience.
        tell("The server refuses that token. Trying a client that registers without scopes.");
        let registered = register(web, found, &blank, &redirect_uri, &[]).await;
        if let Ok((mut plain, _)) = registered
            && let Ok(tokens) = approval.get(&mut plain, findings).await
            && !refuses(web, &tokens.access_token).await
        {
            let message = "the server refuses the token of a client that registered with `scope`, and accepts that of one that registered without";
            findings.broke(&auth::REGISTERED_SCOPES, Violation::new("scope", message));
            return Ok((plain, tokens));
        }
        // The first opening reports the refusal.
        Ok((client, tokens))
    }
}
