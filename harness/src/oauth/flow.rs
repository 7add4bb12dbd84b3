//! Getting the first token: from the store, with client credentials, or through the browser.

use std::rc::Rc;
use std::time::Duration;

use http::HeaderMap;
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde_json::json;
use url::Url;

use super::discovery::Discovered;
use super::keeper::{Grant, Keeper, Renewal};
use super::redirect::{Listener, Parameters};
use super::tokens::{Client, Tokens};
use super::{Findings, Mode, Options, Stop, Web, browser, discover, failed};
use crate::error::Result;
use crate::protocol::{Level, Revision};
use crate::rules::{Violation, auth};
use crate::{secrets, text};

/// How long the user has to log in.
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);

const AUTH_METHODS: &str = "token_endpoint_auth_methods_supported";

struct Flow<'a> {
    web: &'a Web,
    options: &'a Options,
    found: Discovered,
    /// The revisions under test, which say what has to stop a login.
    revisions: &'a [Revision],
}

/// Gives the endpoint its login. A stored one is passed over if the server no longer uses OAuth.
pub(crate) async fn log_in(
    web: &Web,
    options: &Options,
    revisions: &[Revision],
    findings: &mut Findings,
) -> Result<(), Stop> {
    let found = match discover(web, findings).await {
        Err(_) if options.mode == Mode::Stored && !findings.uses_oauth => return Ok(()),
        found => found?,
    };
    let flow = Flow {
        web,
        options,
        found,
        revisions,
    };
    let keeper = match flow.stored().await {
        Ok(Some(keeper)) => keeper,
        Err(error) if options.mode == Mode::Stored => return Err(error.into()),
        _ if options.mode == Mode::Stored => return Ok(()),
        _ if options.client_secret.is_some() => flow.with_client_credentials().await?,
        _ => flow.in_browser(findings).await?,
    };
    findings.uses_oauth = true;
    let _ = web.endpoint().login.set(Box::new(keeper));
    Ok(())
}

impl Flow<'_> {
    fn keep(&self, client: Client, renewal: Renewal, tokens: Tokens) -> Rc<Keeper> {
        let grant = Grant {
            web: self.web.clone(),
            client,
            renewal,
            introspection: self.found.endpoint("introspection_endpoint"),
            other_resource: self.options.other_resource.clone(),
        };
        Keeper::new(grant, tokens)
    }

    async fn stored(&self) -> Result<Option<Rc<Keeper>>> {
        let store = (self.options.store.as_ref()).filter(|_| self.options.mode != Mode::Save);
        let Some((stored, store)) = store.map(|it| it.read()).transpose()?.flatten().zip(store)
        else {
            return Ok(None);
        };
        let unusable = |why: String| {
            let fix = "log in again with `mcp-conform login URL`, or remove it with `mcp-conform logout URL`";
            failed("the stored login", why, fix)
        };
        let Client {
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
        (keeper.fresh_token().await).map_err(|why| unusable(format!("it has expired: {why}")))?;
        // One that has been revoked is found out now, while `--oauth` can still replace it.
        keeper
            .try_out()
            .await
            .map_err(|why| unusable(format!("its token is refused: {why}")))?;
        Ok(Some(keeper))
    }

    fn scopes(&self) -> Vec<String> {
        match &self.options.scope {
            Some(given) => given.split_whitespace().map(str::to_owned).collect(),
            None => self.found.scopes.clone(),
        }
    }

    fn endpoint(&self, name: &str) -> Result<Url> {
        let url = self.found.endpoint(name).ok_or_else(|| {
            let fix = "use client credentials: `--client-id ID --client-secret-env NAME`";
            failed(
                "discovery",
                format!("{} has no `{name}`", self.found.issuer()),
                fix,
            )
        })?;
        let fix = "serve the authorization server over HTTPS";
        (self.web.admit(&url)).map_err(|why| failed("discovery", why, fix))?;
        Ok(url)
    }

    fn client(&self, id: &str, secret: Option<&str>) -> Result<Client> {
        Ok(Client {
            issuer: self.found.issuer().to_owned(),
            token_endpoint: self.endpoint("token_endpoint")?,
            resource: self.found.resource.clone(),
            id: id.to_owned(),
            secret: secret.map(str::to_owned),
            posts_secret: self.found.supports(AUTH_METHODS, "client_secret_post")
                && !self.found.supports(AUTH_METHODS, "client_secret_basic"),
        })
    }

    async fn with_client_credentials(&self) -> Result<Rc<Keeper>> {
        let id = self.options.client_id.as_deref().unwrap_or_default();
        let secret = self.options.client_secret.as_ref();
        let mut client = self.client(id, secret.map(|secret| secret.secret().as_str()))?;
        let scopes = self.scopes();
        let mut issued = client.own_token(self.web, &scopes).await;
        // The metadata lists the ways of all clients, and this one may be registered for the other.
        if issued.is_err()
            && !client.posts_secret
            && self.found.supports(AUTH_METHODS, "client_secret_post")
        {
            client.posts_secret = true;
            issued = client.own_token(self.web, &scopes).await.or(issued);
        }
        let tokens = issued.map_err(|why| {
            let fix = "check the client's id and secret, and that it may use client credentials for this resource and `--scope`";
            failed("the token request", why, fix)
        })?;
        Ok(self.keep(client, Renewal::OwnToken(scopes), tokens))
    }

    async fn in_browser(&self, findings: &mut Findings) -> Result<Rc<Keeper>, Stop> {
        let (options, page) = (self.options, self.endpoint("authorization_endpoint")?);
        // Older revisions let a client try S256 unless the metadata rules it out.
        let scope = auth::PKCE.scope();
        if let Some(violation) = self.found.lacks_pkce.clone()
            && (self
                .revisions
                .iter()
                .any(|one| scope.revisions.contains(*one))
                || !self.found.metadata["code_challenge_methods_supported"].is_null())
        {
            return Err(Stop::Broken(&auth::PKCE, Box::new(violation)));
        }
        let store = options
            .store
            .as_ref()
            .filter(|_| options.mode == Mode::Save);
        store.map(|store| store.require_writable()).transpose()?;
        let mut scopes = self.scopes();
        let offline = "offline_access".to_owned();
        // Alone it would take the place of the default scopes.
        if !scopes.is_empty()
            && !scopes.contains(&offline)
            && self.found.supports("scopes_supported", &offline)
        {
            scopes.push(offline);
        }
        let listener = Listener::bind(options.redirect_uri.as_ref()).await?;
        let takes_document = self.found.metadata["client_id_metadata_document_supported"] == true;
        let document = options.client_metadata.as_ref().filter(|_| takes_document);
        let client = match options.client_id.as_ref().or(document) {
            Some(id) => self.client(id, None)?,
            None => self.register(&listener.uri, &scopes).await?,
        };
        let tokens = self
            .authorize(&page, &client, &listener, &scopes, findings)
            .await?;
        let mut other = None;
        if let Some(resource) = options.other_resource.clone() {
            let client = Client {
                resource,
                ..client.clone()
            };
            other = Some(
                self.authorize(&page, &client, &listener, &scopes, findings)
                    .await?,
            );
        }
        store
            .map(|store| store.write(&client, &tokens))
            .transpose()?;
        let renewal = store.cloned().map_or(Renewal::Refresh, Renewal::Stored);
        let keeper = self.keep(client, renewal, tokens);
        keeper.other.replace(other);
        Ok(keeper)
    }

    /// Dynamic client registration.
    async fn register(&self, redirect_uri: &Url, scopes: &[String]) -> Result<Client> {
        let has_metadata = self
            .found
            .metadata
            .get("response_types_supported")
            .is_some();
        let refused = |why: String| {
            let fix = match has_metadata {
                true => {
                    "register a client there yourself, and give `--client-id` with its `--redirect-uri`, or give `--client-metadata URL`"
                }
                false => {
                    "the server publishes no OAuth metadata, so a default path was tried. If it takes a fixed token, use `--header`"
                }
            };
            failed("client registration", why, fix)
        };
        let Some(url) = self.found.endpoint("registration_endpoint") else {
            return Err(refused(format!(
                "{} has no `registration_endpoint`",
                self.found.issuer()
            )));
        };
        let methods = ["none", "client_secret_post", "client_secret_basic"];
        let method = methods
            .into_iter()
            .find(|it| self.found.supports(AUTH_METHODS, it));
        let mut grants = vec!["authorization_code"];
        if self.found.metadata["grant_types_supported"].is_null()
            || self
                .found
                .supports("grant_types_supported", "refresh_token")
        {
            grants.push("refresh_token");
        }
        let plain = json!({
            "client_name": env!("CARGO_PKG_NAME"),
            "application_type": "native",
            "redirect_uris": [redirect_uri],
            "grant_types": grants,
            "response_types": ["code"],
            "token_endpoint_auth_method": method.unwrap_or("none"),
        });
        let post = async |request: &serde_json::Value| {
            let body = request.to_string().into_bytes();
            (self.web.post(&url, &HeaderMap::new(), body).await).map_err(refused)
        };
        // Some servers grant only the scopes that a client registered, and others refuse those of a resource here.
        let mut scoped = plain.clone();
        if !scopes.is_empty() {
            scoped["scope"] = scopes.join(" ").into();
        }
        let mut response = post(&scoped).await?;
        if response.head.status == 400 && scoped != plain {
            response = post(&plain).await?;
        }
        let registered = response.document().unwrap_or_default();
        let secret = registered["client_secret"]
            .as_str()
            .filter(|it| !it.is_empty());
        secret.inspect(|secret| secrets::note("secret", secret));
        let Some(id) = registered["client_id"].as_str() else {
            let (head, body) = (&response.head, text::excerpt(&response.body));
            return Err(refused(format!(
                "{url} gives no `client_id`: {head} {body}"
            )));
        };
        let method = registered["token_endpoint_auth_method"].as_str().or(method);
        Ok(Client {
            posts_secret: method != Some("client_secret_basic"),
            ..self.client(id, secret.filter(|_| method != Some("none")))?
        })
    }

    /// The authorization code flow.
    async fn authorize(
        &self,
        page: &Url,
        client: &Client,
        listener: &Listener,
        scopes: &[String],
        findings: &mut Findings,
    ) -> Result<Tokens, Stop> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        secrets::note("secret", verifier.secret());
        let builder = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(page.clone()))
            .set_redirect_uri(RedirectUrl::from_url(listener.uri.clone()));
        let mut request = builder
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", &client.resource);
        // OpenID Connect ignores that scope without this.
        if scopes.iter().any(|scope| scope == "offline_access") {
            request = request.add_extra_param("prompt", "consent");
        }
        let (address, state) = request.url();
        let refused = |why: String, fix: &str| Stop::Error(failed("the approval", why, fix));
        let mut answer = tokio::select! {
            biased;
            answer = listener.receive(state.secret()) => answer,
            error = browser::show(&address) => return Err(error.into()),
            () = tokio::time::sleep(APPROVAL_TIMEOUT) => return Err(refused(
                format!("no browser came back to {} within 5 minutes", listener.uri),
                "open the address on this machine. Where nobody can, use `--client-id ID --client-secret-env NAME`",
            )),
        };
        self.judge_issuer(&answer, findings)?;
        let Some(code) = answer.remove("code") else {
            let said = ["error", "error_description"].map(|name| answer.remove(name));
            let said = Vec::from_iter(said.into_iter().flatten()).join(": ");
            let why = format!("{} sent no code, but {said:?}", client.issuer);
            return Err(refused(
                why,
                "approve the request, or check `--scope` and the client's registration",
            ));
        };
        secrets::note("secret", &code);
        let redeemed = client.redeem(self.web, code, verifier, &listener.uri).await;
        redeemed.map_err(|why| {
            let fix = "see the authorization server's log. A `--client-id` has to be a public client, with no secret";
            Stop::Error(failed("the token request", why, fix))
        })
    }

    /// RFC 9207. An answer from another issuer is not read any further, since its code is not for this one.
    fn judge_issuer(&self, answer: &Parameters, findings: &mut Findings) -> Result<(), Stop> {
        const FLAG: &str = "authorization_response_iss_parameter_supported";
        let (rule, issuer) = (&auth::RESPONSE_ISSUER, self.found.issuer());
        let violation = |what: String| Violation::new("iss", format!("the redirect {what}"));
        let stop = |what| Err(Stop::Broken(rule, Box::new(violation(what))));
        match (answer.get("iss"), self.found.metadata[FLAG] == true) {
            (Some(named), _) if named != issuer => {
                return stop(format!("names the issuer {named:?}, not {issuer:?}"));
            }
            (None, true) => {
                return stop(format!("has no `iss`, although the metadata sets `{FLAG}`"));
            }
            (Some(_), true) => findings.held(rule),
            (Some(_), false) => {
                findings.broke(
                    rule,
                    violation(format!("has `iss`, but the metadata does not set `{FLAG}`")),
                );
            }
            (None, false) => {
                findings.broke(
                    rule,
                    violation("has no `iss`".to_owned()).at_most(Level::Should),
                );
            }
        }
        Ok(())
    }
}
