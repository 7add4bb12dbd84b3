//! The authorization server's metadata: where it is, and whether a login can rely on it.

use serde_json::{Value, json};
use url::Url;

use super::ANY_TENANT;
use super::document::{Document, absent, first_of, well_known};
use crate::json::{brief, elements};
use crate::oauth::web::{is_loopback, is_protected};
use crate::oauth::{Findings, Stop, Web, failed};
use crate::protocol::Level;
use crate::rules::{Violation, auth};
use crate::transport::http::Head;

/// Its metadata, and the violation if that rules out PKCE with S256.
pub(super) type Issuer = (Value, Option<Violation>);

pub(super) fn issuer_metadata_urls(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    let mut appended = issuer.clone();
    appended.set_path(&format!("{path}/.well-known/openid-configuration"));
    vec![
        well_known(issuer, "oauth-authorization-server", path),
        well_known(issuer, "openid-configuration", path),
        appended,
    ]
}

fn is_issuer_metadata(value: &Value) -> bool {
    value
        .get("issuer")
        .or(value.get("token_endpoint"))
        .is_some()
}

pub(super) async fn listed_issuer(
    web: &Web,
    listing: &Document,
    issuer: &str,
    findings: &mut Findings,
) -> Result<Issuer, Stop> {
    let url = secure_url(web, listing, "authorization_servers", issuer)?;
    let found = first_of(web, &issuer_metadata_urls(&url), is_issuer_metadata).await?;
    let document = found.map_err(|tried| {
        let violation = absent("authorization server metadata", &tried);
        Stop::Broken(&auth::ISSUER_METADATA, violation)
    })?;
    judge_issuer(web, document, issuer, Level::Must, findings)
}

/// 2025-03-26 only recommends metadata, and has default paths for a server without any.
pub(super) async fn own_issuer(
    web: &Web,
    challenge: &Head,
    findings: &mut Findings,
) -> Result<Issuer, Stop> {
    let origin = web.target.origin().ascii_serialization();
    let urls = [well_known(&web.target, "oauth-authorization-server", "")];
    if let Ok(document) = first_of(web, &urls, is_issuer_metadata).await? {
        findings.uses_oauth = true;
        let slashed = format!("{origin}/");
        let issuer = if document.value["issuer"] == slashed {
            slashed
        } else {
            origin
        };
        // No document has named this issuer, so another one in its metadata is not held against the server.
        return judge_issuer(web, document, &issuer, Level::Should, findings);
    }
    if challenge.status != 401 {
        return Err(Stop::Error(failed(
            "discovery",
            format!(
                "the server publishes no OAuth metadata, and a request without a token gets {challenge}, not 401"
            ),
            "check the URL. A server that is open needs no login",
        )));
    }
    let metadata = json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"),
    });
    Ok((metadata, None))
}

fn secure_url(web: &Web, document: &Document, member: &str, text: &str) -> Result<Url, Stop> {
    // A server that is itself tested over plain HTTP, as in a private network, is not yet deployed.
    let is_undeployed = |url: &Url| web.is_own(url) && !is_loopback(url);
    match text.parse() {
        Ok(url) if is_protected(&url) || is_undeployed(&url) => Ok(url),
        _ => {
            let message = format!("`{member}` has {text:?}, which is no https URL");
            Err(document.stop(&auth::HTTPS, member, message))
        }
    }
}

/// `mismatch` is how binding it is that the metadata has this `issuer`.
fn judge_issuer(
    web: &Web,
    mut document: Document,
    issuer: &str,
    mismatch: Level,
    findings: &mut Findings,
) -> Result<Issuer, Stop> {
    let metadata = &document.value;
    let grants = metadata["grant_types_supported"].as_array();
    let has_code_flow = grants.is_none_or(|grants| grants.contains(&"authorization_code".into()));
    let lacks = |member: &str| format!("the authorization server's metadata has no `{member}`");
    let needed = ["issuer", "token_endpoint", "authorization_endpoint"];
    for member in &needed[..if has_code_flow { 3 } else { 2 }] {
        if !metadata[member].is_string() {
            return Err(document.stop(&auth::ISSUER_METADATA, member, lacks(member)));
        }
    }
    let member = "response_types_supported";
    if has_code_flow && !metadata[member].is_array() {
        findings.broke(
            &auth::ISSUER_METADATA,
            document.violation(member, lacks(member)),
        )
    } else {
        findings.held(&auth::ISSUER_METADATA)
    }

    judge_issuer_name(&document, issuer, mismatch, findings);

    for member in ["authorization_endpoint", "token_endpoint"] {
        if let Some(text) = metadata[member].as_str() {
            secure_url(web, &document, member, text)?;
        }
    }
    // A client that is registered already does not use it, and `Web` posts to no such address.
    let member = "registration_endpoint";
    if let Some(text) = metadata[member].as_str()
        && let Err(Stop::Broken(rule, violation)) = secure_url(web, &document, member, text)
    {
        findings.broke(rule, *violation);
    } else if issuer.parse().is_ok_and(|url| is_protected(&url)) {
        findings.held(&auth::HTTPS);
    }

    let member = "code_challenge_methods_supported";
    let message = match &metadata[member] {
        Value::Null => Some(lacks(member)),
        methods if elements(methods).contains(&"S256".into()) => None,
        methods => Some(format!(
            "`{member}` is {}, without \"S256\"",
            brief(methods)
        )),
    };
    let lacks_pkce = message.map(|message| document.violation(member, message));
    if has_code_flow {
        findings.judged.push((&auth::PKCE, lacks_pkce.clone()));
    }
    // Entra ID and Cognito do S256 without saying so, and clients try it unless the metadata rules it out.
    let refuses_s256 = lacks_pkce.filter(|_| !metadata[member].is_null());
    if claims_another_origin(metadata, issuer) {
        document.value["issuer"] = issuer.into();
    }
    Ok((document.value, refuses_s256))
}

/// A document that claims another origin's name and takes the code elsewhere is how a code is stolen. A proxy in
/// front of Cognito looks the same, so the login goes on, but a redirect that names the claimed issuer is refused.
fn claims_another_origin(metadata: &Value, issuer: &str) -> bool {
    let origin = |url: &str| url.parse::<Url>().ok().map(|url| url.origin());
    let origin_of = |member: &str| origin(metadata[member].as_str()?);
    let claimed = origin_of("issuer");
    claimed.is_none() || ![origin(issuer), origin_of("token_endpoint")].contains(&claimed)
}

/// The TypeScript SDK's client never compares the issuer, so a mismatch does not end the login.
fn judge_issuer_name(document: &Document, issuer: &str, level: Level, findings: &mut Findings) {
    let own = document.value["issuer"].as_str().unwrap_or_default();
    if own == issuer {
        return findings.held(&auth::ISSUER_MATCHES);
    }
    let mut message = format!("the metadata of {issuer:?} has the issuer {own:?}");
    if own.trim_end_matches('/') == issuer.trim_end_matches('/') {
        message.push_str(", which differs by a trailing slash");
    }
    let mut violation = document.violation("issuer", message).at_most(level);
    if own.contains(ANY_TENANT) {
        violation = violation.hint(
            "that address serves every tenant. List your own tenant's in `authorization_servers`: the issuer with the tenant's id in place of `{tenantid}`",
        );
    }
    findings.broke(&auth::ISSUER_MATCHES, violation);
}
