//! The authorization code flow: the user's approval in the browser, and the exchange of its code.

use std::time::Duration;

use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use url::Url;

use super::discovery::Discovered;
use super::redirect::{Listener, Parameters};
use super::tokens::{OAuthClient, Tokens};
use super::{Findings, Mode, Options, Stop, Web, browser, failed, tell};
use crate::protocol::Level;
use crate::rules::{Violation, auth};
use crate::secrets;

/// How long the user has to log in.
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);

/// A run may outlast a token that lives for fewer seconds than this.
const SHORT_LIFE: f64 = 300.0;

/// The scope with which OpenID Connect asks for a refresh token.
const OFFLINE: &str = "offline_access";

pub(super) struct Approval<'a> {
    web: &'a Web,
    found: &'a Discovered,
    page: Url,
    listener: Listener,
    scopes: Vec<String>,
    /// The last scope is [`OFFLINE`], and neither the user nor the server has asked for it.
    has_added_offline: bool,
    /// Whether the page is to ask for consent, without which OpenID Connect may ignore [`OFFLINE`].
    forces_consent: bool,
    is_to_be_stored: bool,
}

/// Why an approval gave no tokens.
enum Refusal {
    /// The redirect has these parameters, and no code.
    NoCode(Parameters),
    /// The token request failed for this reason.
    NoToken(String),
    Stop(Stop),
}

impl Refusal {
    /// Keycloak refuses [`OFFLINE`] on its page if the client may not have it, and with the token if the user may not.
    fn may_be_of_a_scope(&self) -> bool {
        match self {
            Self::NoCode(answer) => answer.get("error").is_some_and(|it| it == "invalid_scope"),
            Self::NoToken(why) => why.contains("invalid_scope") || why.contains("not_allowed"),
            Self::Stop(_) => false,
        }
    }
}

impl<'a> Approval<'a> {
    pub(super) fn new(
        web: &'a Web,
        found: &'a Discovered,
        options: &Options,
        page: Url,
        listener: Listener,
        mut scopes: Vec<String>,
    ) -> Self {
        // Alone it would take the place of the default scopes.
        let has_added_offline = options.scope.is_none()
            && !scopes.is_empty()
            && !has_offline(&scopes)
            && found.supports("scopes_supported", OFFLINE);
        if has_added_offline {
            scopes.push(OFFLINE.to_owned());
        }
        Self {
            web,
            found,
            page,
            listener,
            // A new client needs consent anyway. One that an administrator has approved may be barred from asking for it.
            forces_consent: options.client_id.is_none() && has_offline(&scopes),
            scopes,
            has_added_offline,
            is_to_be_stored: options.mode == Mode::Save,
        }
    }

    pub(super) fn scopes(&self) -> &[String] {
        &self.scopes
    }

    pub(super) fn redirect_uri(&self) -> RedirectUrl {
        self.listener.uri.clone()
    }

    pub(super) async fn get(
        &mut self,
        client: &mut OAuthClient,
        findings: &mut Findings,
    ) -> Result<Tokens, Stop> {
        let mut outcome = self.ask(client, findings).await;
        if self.has_added_offline && outcome.as_ref().is_err_and(Refusal::may_be_of_a_scope) {
            tell("A scope was refused. Trying again without `offline_access`.");
            self.scopes.pop();
            (self.has_added_offline, self.forces_consent) = (false, false);
            outcome = self.ask(client, findings).await;
        }
        let tokens = match outcome {
            Ok(tokens) => tokens,
            Err(Refusal::NoCode(answer)) => return Err(no_code(client, &answer)),
            Err(Refusal::NoToken(why)) => {
                let fix = "see the authorization server's log. If the client has a secret, give that with `--client-secret-env`";
                return Err(failed("the token request", why, fix).into());
            }
            Err(Refusal::Stop(stop)) => return Err(stop),
        };
        if !self.consent_may_help(&tokens) {
            return Ok(tokens);
        }
        tell("No refresh token was issued. Asking for your consent to one.");
        self.forces_consent = true;
        Ok(self.ask(client, findings).await.unwrap_or(tokens))
    }

    /// Whether a refresh token is missed, which an issuer may give only after explicit consent.
    fn consent_may_help(&self, tokens: &Tokens) -> bool {
        let Some(end) = tokens.expires_at else {
            return false;
        };
        let is_needed = self.is_to_be_stored || end - tokens.issued_at < SHORT_LIFE;
        let was_asked_for = if self.found.supports("scopes_supported", OFFLINE) {
            has_offline(&self.scopes)
        } else {
            self.is_to_be_stored
        };
        tokens.refresh_token.is_none() && is_needed && was_asked_for && !self.forces_consent
    }

    async fn ask(
        &self,
        client: &mut OAuthClient,
        findings: &mut Findings,
    ) -> Result<Tokens, Refusal> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        secrets::note("secret", verifier.secret());
        let (address, state) = self.address(client, challenge);
        let answer = self.wait(&address, &state).await.map_err(Refusal::Stop)?;
        judge_issuer(self.found, &answer, findings).map_err(Refusal::Stop)?;
        let Some(code) = answer.get("code") else {
            return Err(Refusal::NoCode(answer));
        };
        secrets::note("secret", code);
        let (web, uri) = (self.web, &self.listener.uri);
        let redeem = async |client: &OAuthClient| client.redeem(web, code, &verifier, uri).await;
        let redeemed = client.first_token(self.found, redeem).await;
        redeemed.map_err(Refusal::NoToken)
    }

    fn address(&self, client: &OAuthClient, challenge: PkceCodeChallenge) -> (Url, CsrfToken) {
        let builder = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(self.page.clone()))
            .set_redirect_uri(self.redirect_uri());
        let mut request = builder
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(self.scopes.iter().cloned().map(Scope::new));
        if let Some(resource) = client.named_resource() {
            request = request.add_extra_param("resource", resource);
        }
        if self.forces_consent {
            request = request.add_extra_param("prompt", "consent");
        }
        // Google's way to ask for a refresh token. Other issuers have to ignore what they do not know.
        if self.is_to_be_stored && !self.found.supports("scopes_supported", OFFLINE) {
            request = request.add_extra_param("access_type", "offline");
        }
        request.url()
    }

    async fn wait(&self, address: &Url, state: &CsrfToken) -> Result<Parameters, Stop> {
        tokio::select! {
            biased;
            answer = self.listener.receive(state.secret()) => Ok(answer),
            error = browser::show(address) => Err(error.into()),
            () = tokio::time::sleep(APPROVAL_TIMEOUT) => Err(failed(
                "the approval",
                format!("no browser came back to {} within 5 minutes", self.listener.uri.as_str()),
                "open the address on this machine. Where nobody can, use `--client-id ID --client-secret-env NAME`. If the page refuses `resource`, add `--omit-resource`",
            ).into()),
        }
    }
}

fn has_offline(scopes: &[String]) -> bool {
    scopes.iter().any(|scope| scope == OFFLINE)
}

fn no_code(client: &OAuthClient, answer: &Parameters) -> Stop {
    let said = ["error", "error_description"].map(|name| answer.get(name).map(String::as_str));
    let fix = match said[0] {
        Some("invalid_target") => {
            "make the server's URL a resource that the authorization server knows, since hosts have to name it. To test the server meanwhile, add `--omit-resource`"
        }
        _ => "approve the request, or check `--scope` and the client's registration",
    };
    let said = said.into_iter().flatten().collect::<Vec<_>>().join(": ");
    let why = format!("{} sent no code, but {said:?}", client.issuer);
    failed("the approval", why, fix).into()
}

/// RFC 9207. An answer from another issuer is not read any further, since its code is not for this one.
fn judge_issuer(
    found: &Discovered,
    answer: &Parameters,
    findings: &mut Findings,
) -> Result<(), Stop> {
    const FLAG: &str = "authorization_response_iss_parameter_supported";
    let (rule, issuer) = (&auth::RESPONSE_ISSUER, found.issuer());
    let violation = |what: String| Violation::new("iss", format!("the redirect {what}"));
    let stop = |what| Err(Stop::Broken(rule, Box::new(violation(what))));
    match (answer.get("iss"), found.metadata[FLAG] == true) {
        (Some(named), _) if !found.is_issuer(named) => {
            return stop(format!("names the issuer {named:?}, not {issuer:?}"));
        }
        (None, true) => {
            return stop(format!("has no `iss`, although the metadata sets `{FLAG}`"));
        }
        (Some(_), true) => findings.held(rule),
        (Some(_), false) => {
            let what = format!("has `iss`, but the metadata does not set `{FLAG}`");
            findings.broke(rule, violation(what));
        }
        (None, false) => {
            let violation = violation("has no `iss`".to_owned());
            findings.broke(rule, violation.at_most(Level::Should));
        }
    }
    Ok(())
}
