//! From a server's challenge to its authorization server's endpoints, judging each document on the way.

mod document;
mod issuer;
mod resource;

use document::{absent, first_of};
use issuer::{listed_issuer, own_issuer};
use resource::{judge_resource, resource_metadata_urls};
use serde_json::Value;
use url::{Position, Url};

use super::web::Unanswered;
use super::{Findings, Stop, Web, failed};
use crate::error::Error;
use crate::json::elements;
use crate::protocol::plain_opening;
use crate::rules::{Violation, auth};
use crate::transport::http::{Head, set_header};

/// What stands for the user's tenant in the issuer of Entra ID's `/common` and `/organizations`.
const ANY_TENANT: &str = "{tenantid}";

const AUTH_METHODS: &str = "token_endpoint_auth_methods_supported";

/// What a login needs to know.
pub(crate) struct Discovered {
    /// What tokens are asked for: the metadata's own spelling of the server's URL.
    pub(super) resource: String,
    pub(super) scopes: Vec<String>,
    /// The authorization server's metadata. Its issuer and its endpoints have been checked.
    pub(super) metadata: Value,
    /// That metadata lists its methods of PKCE, and S256 is not among them.
    pub(super) refuses_s256: Option<Violation>,
}

impl Discovered {
    pub(super) fn issuer(&self) -> &str {
        self.metadata["issuer"].as_str().unwrap_or_default()
    }

    pub(super) fn endpoint(&self, name: &str) -> Option<Url> {
        self.metadata[name].as_str()?.parse().ok()
    }

    /// Whether the `iss` of a redirect is this issuer.
    pub(super) fn is_issuer(&self, named: &str) -> bool {
        let Some((before, after)) = self.issuer().split_once(ANY_TENANT) else {
            return named == self.issuer();
        };
        let tenant = named
            .strip_prefix(before)
            .and_then(|rest| rest.strip_suffix(after));
        tenant.is_some_and(|tenant| !tenant.contains('/'))
    }

    /// An endpoint that the login cannot do without, and may send secrets to.
    pub(super) fn required_endpoint(&self, web: &Web, name: &str) -> Result<Url, Error> {
        let Some(url) = self.endpoint(name) else {
            let why = format!("{} has no `{name}`", self.issuer());
            let fix = "use client credentials: `--client-id ID --client-secret-env NAME`";
            return Err(failed("discovery", why, fix));
        };
        let fix = "serve the authorization server over HTTPS";
        web.admit(&url)
            .map_err(|why| failed("discovery", why, fix))?;
        Ok(url)
    }

    pub(super) fn takes_documents(&self) -> bool {
        self.metadata["client_id_metadata_document_supported"] == true
    }

    pub(super) fn authenticates_by(&self, method: &str) -> bool {
        self.supports(AUTH_METHODS, method)
    }

    /// Whether the metadata leaves open that a secret goes into the form.
    pub(super) fn may_take_posted_secret(&self) -> bool {
        self.metadata[AUTH_METHODS].is_null() || self.authenticates_by("client_secret_post")
    }

    /// Whether a list in the metadata has this word.
    pub(super) fn supports(&self, list: &str, word: &str) -> bool {
        elements(&self.metadata[list]).contains(&word.into())
    }
}

/// Without protected resource metadata it falls back to 2025-03-26, where the server's origin is the issuer.
///
/// A `resource` that is not the server's ends it, since the server would get a token for another one. That cannot
/// happen to a login that `omits_resource`.
pub(crate) async fn discover(
    web: &Web,
    omits_resource: bool,
    findings: &mut Findings,
) -> Result<Discovered, Stop> {
    let challenge = first_response(web, None)
        .await
        .map_err(Unanswered::at_discovery)?;
    findings.is_challenged = matches!(challenge.status, 401 | 403);
    // Metadata on the origin of an open server may be another service's, which matters only to a login.
    if !web.may_leave && !findings.is_challenged && findings.protected_method.is_none() {
        return Err(unanswered("the server asks for no token".to_owned()).into());
    }
    let named = challenge.challenge("resource_metadata");
    findings.uses_oauth = named.is_some();
    let places = resource_metadata_urls(&web.target, named.as_deref());
    let has_resource =
        |value: &Value| value["resource"].is_string() || value["authorization_servers"].is_array();
    let mut scopes: Vec<_> = challenge
        .challenge("scope")
        .filter(|it| !it.is_empty())
        .into_iter()
        .collect();
    let (resource, (metadata, refuses_s256)) = match first_of(web, &places, has_resource).await? {
        Ok(document) => {
            findings.uses_oauth = true;
            let (resource, issuer) = judge_resource(web, &document, omits_resource, findings)?;
            if scopes.is_empty() {
                let supported = elements(&document.value["scopes_supported"]).iter();
                scopes.extend(supported.filter_map(Value::as_str).map(str::to_owned));
            }
            (
                resource,
                listed_issuer(web, &document, &issuer, findings).await?,
            )
        }
        Err(tried) if named.is_some() => {
            let violation = absent("protected resource metadata", &tried);
            return Err(Stop::Broken(&auth::RESOURCE_METADATA, violation));
        }
        Err(_) => {
            let resource = web.target[..Position::AfterPath].trim_end_matches('/');
            (
                resource.to_owned(),
                own_issuer(web, &challenge, findings).await?,
            )
        }
    };
    let scopes = scopes.iter().flat_map(|list| list.split_whitespace());
    Ok(Discovered {
        resource,
        scopes: scopes.map(str::to_owned).collect(),
        metadata,
        refuses_s256,
    })
}

fn unanswered(why: String) -> Error {
    Unanswered::from(why).at_discovery()
}

/// Whether the server answers a host's first request with 401, although it bears this token.
pub(super) async fn refuses(web: &Web, token: &str) -> bool {
    let response = first_response(web, Some(token)).await;
    response.is_ok_and(|head| head.status == 401)
}

/// The response to a host's first request.
async fn first_response(web: &Web, token: Option<&str>) -> Result<Head, Unanswered> {
    let send = async |method, body: String| {
        let mut headers = web.headers(method, &web.target);
        if let Some(token) = token {
            set_header(&mut headers, "authorization", &format!("Bearer {token}"))
                .map_err(str::to_owned)?;
        }
        let response = web
            .send(method, &web.target, headers, body.into_bytes())
            .await?;
        Ok::<_, Unanswered>(response.head)
    };
    let head = send("POST", plain_opening()).await?;
    Ok(match head.status {
        // A server of the HTTP+SSE transport is opened with a GET.
        404 | 405 => send("GET", String::new()).await.unwrap_or(head),
        _ => head,
    })
}

#[cfg(test)]
mod tests {
    use super::issuer::issuer_metadata_urls;
    use super::*;

    #[test]
    fn metadata_is_sought_in_the_order_of_the_specification() {
        let paths = |urls: Vec<Url>| {
            urls.iter()
                .map(|url| url.path().to_owned())
                .collect::<Vec<_>>()
        };
        let url = "https://host.invalid/one".parse().unwrap();
        assert_eq!(
            paths(issuer_metadata_urls(&url)),
            [
                "/.well-known/oauth-authorization-server/one",
                "/.well-known/openid-configuration/one",
                "/one/.well-known/openid-configuration"
            ]
        );
        let mut places = paths(resource_metadata_urls(&url, Some("/named")));
        places.dedup();
        assert_eq!(
            places,
            [
                "/named",
                "/.well-known/oauth-protected-resource/one",
                "/.well-known/oauth-protected-resource"
            ]
        );
    }
}
