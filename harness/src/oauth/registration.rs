//! Dynamic client registration.

use http::HeaderMap;
use oauth2::RedirectUrl;
use serde_json::{Value, json};

use super::discovery::Discovered;
use super::tokens::OAuthClient;
use super::{Options, Web, failed};
use crate::error::Error;
use crate::{secrets, text};

/// For an issuer that takes client ID metadata documents. It fetches the document itself, over HTTPS, so the
/// harness cannot serve one.
const DOCUMENT_STEPS: &str = r#"it takes client ID metadata documents, so:
        1. Publish this at an https URL that it can reach, such as on a static site. Put that URL in `client_id`.
           {"client_id": "https://example.com/mcp-conform.json", "client_name": "mcp-conform",
            "redirect_uris": ["http://127.0.0.1:8976/callback"], "token_endpoint_auth_method": "none",
            "grant_types": ["authorization_code", "refresh_token"]}
        2. Add `--client-metadata URL --redirect-uri http://127.0.0.1:8976/callback` to this command.
        Or, if the authorization server is yours, turn on dynamic client registration, which needs no document."#;

/// Gives `blank` an id, and says whether it was registered with `scopes`, which some issuers refuse here.
pub(super) async fn register(
    web: &Web,
    found: &Discovered,
    blank: &OAuthClient,
    redirect_uri: &RedirectUrl,
    scopes: &[String],
) -> Result<(OAuthClient, bool), String> {
    let Some(url) = found.endpoint("registration_endpoint") else {
        return Err(format!("{} has no `registration_endpoint`", found.issuer()));
    };
    let methods = ["none", "client_secret_post", "client_secret_basic"];
    let method = methods.into_iter().find(|it| found.authenticates_by(it));
    let mut grants = vec!["authorization_code"];
    if found.metadata["grant_types_supported"].is_null()
        || found.supports("grant_types_supported", "refresh_token")
    {
        grants.push("refresh_token");
    }
    let plain = json!({
        "client_name": env!("CARGO_PKG_NAME"),
        "application_type": "native",
        "redirect_uris": [redirect_uri.as_str()],
        "grant_types": grants,
        "response_types": ["code"],
        "token_endpoint_auth_method": method.unwrap_or("none"),
    });
    let post = async |request: &Value| {
        let body = request.to_string().into_bytes();
        web.post(&url, &HeaderMap::new(), body).await
    };
    let (mut request, mut has_scopes) = (plain.clone(), !scopes.is_empty());
    if has_scopes {
        request["scope"] = scopes.join(" ").into();
    }
    let mut response = post(&request).await?;
    // RFC 7591 has 400 for this, and Keycloak answers 403.
    if has_scopes && (400..500).contains(&response.head.status) {
        (response, has_scopes) = (post(&plain).await?, false);
    }

    let registered = response.document().unwrap_or_default();
    let secret = registered["client_secret"]
        .as_str()
        .filter(|it| !it.is_empty());
    if let Some(secret) = secret {
        secrets::note("secret", secret);
    }
    let Some(id) = registered["client_id"].as_str() else {
        let (head, body) = (&response.head, text::excerpt(&response.body));
        return Err(format!("{url} gives no `client_id`: {head} {body}"));
    };
    let method = registered["token_endpoint_auth_method"].as_str().or(method);
    let client = OAuthClient {
        id: id.to_owned(),
        secret: secret.filter(|_| method != Some("none")).map(str::to_owned),
        posts_secret: method != Some("client_secret_basic"),
        ..blank.clone()
    };
    Ok((client, has_scopes))
}

/// The error for a registration that failed, with the other ways to a client that this issuer has.
pub(super) fn lacks_client(found: &Discovered, options: &Options, why: String) -> Error {
    const OWN_CLIENT: &str = "register a client there yourself, and give `--client-id` with its `--redirect-uri`, and `--client-secret-env` if it has a secret";
    let step = "client registration";
    if found.metadata.get("response_types_supported").is_none() {
        let fix = "the server publishes no OAuth metadata, so a default path was tried. If it takes a fixed token, use `--header`";
        return failed(step, why, fix);
    }
    if found.takes_documents() {
        return failed(
            step,
            why,
            format!("{DOCUMENT_STEPS}\n        Or {OWN_CLIENT}"),
        );
    }
    if options.client_metadata.is_some() {
        let why = format!("{why}, and it takes no client ID metadata document");
        return failed(step, why, OWN_CLIENT);
    }
    failed(step, why, OWN_CLIENT)
}
