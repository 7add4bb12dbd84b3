//! The rules on a protected server's metadata, and on its authorization server. The module `oauth` judges them,
//! since a login depends on them before any session can be opened.

use serde_json::{Value, json};

use super::{Notes, Rule, Violation};
use crate::protocol::{Level, ServerInfo, TransportKind, declares};
use crate::run_log::Skip;

rules! {
    RESOURCE_METADATA = Rule::specified(
        "auth/metadata-lists-authorization-server",
        "The protected resource metadata names an authorization server to log in at",
        "serve JSON with `resource` and `authorization_servers` where the challenge points, without asking for a token",
    );
    RESOURCE_MATCHES = Rule::specified(
        "auth/resource-matches",
        "The metadata's resource is the server's URL",
        "set `resource` to the URL that users give their host, with the same scheme, name, port and path: clients refuse any other",
    );
    HTTPS = Rule::specified(
        "auth/endpoints-https",
        "The authorization server is reached over HTTPS, unless it is on loopback",
        "publish https:// addresses. Behind a proxy that ends TLS, configure the public URL instead of deriving it from the request",
    );
    ISSUER_METADATA = Rule::specified(
        "auth/issuer-metadata",
        "The authorization server publishes metadata that names its endpoints",
        "list the issuer itself in `authorization_servers`, not one of its endpoints, and let it serve RFC 8414 or OpenID metadata without a token",
    );
    ISSUER_MATCHES = Rule::specified(
        "auth/issuer-matches",
        "The authorization server's metadata has the issuer that led to it",
        "copy `issuer` from that metadata into `authorization_servers`, character for character: a trailing slash counts",
    );
    PKCE = Rule::specified(
        "auth/pkce-advertised",
        "The authorization server advertises PKCE with S256",
        "add \"code_challenge_methods_supported\": [\"S256\"] to its metadata: without that, strict clients refuse to log in. If a hosted provider writes it, put a proxy with metadata of your own in front, or accept this with `--skip auth/pkce-advertised`",
    );
    RESPONSE_ISSUER = Rule::specified(
        "auth/response-names-issuer",
        "The redirect that ends a login names its issuer",
        "add `iss` with the exact issuer to the redirect, and set `authorization_response_iss_parameter_supported` in the metadata",
    );
    REGISTERED_SCOPES = Rule::own(
        Level::Should,
        "auth/registered-scopes-suffice",
        "A client that registers with the server's scopes gets a token that the server accepts",
        "hosts register with those scopes. Keycloak then leaves out the realm's default ones, so put the audience mapper into a scope that the server names",
    ).on_transports(&[TransportKind::Http, TransportKind::Sse]);
    TOKEN_REQUIRED = Rule::own(
        Level::Must,
        "auth/token-required",
        "A server that the run logs in to refuses some request without a token",
        "put the token check in front of the MCP route. If the server is meant to be open, run without a login; if only single tools ask for a token, pass `--skip auth/token-required`",
    ).on_transports(&[TransportKind::Http, TransportKind::Sse]);
}

/// Requests that change nothing, of which a protected server refuses at least one without a token. Each is a method and its params.
pub(crate) fn harmless_requests(server: &ServerInfo) -> Vec<(&'static str, Value)> {
    let tool = json!({"name": "mcp-conform-no-such-tool", "arguments": {}});
    let prompt = json!({"name": "mcp-conform-no-such-prompt"});
    let resource = json!({"uri": "mcp-conform://no-such-resource"});
    let of_features = [
        ("tools", "tools/list", json!({})),
        ("tools", "tools/call", tool),
        ("resources", "resources/list", json!({})),
        ("resources", "resources/read", resource),
        ("prompts", "prompts/list", json!({})),
        ("prompts", "prompts/get", prompt),
    ];
    let mut requests = Vec::new();
    for (capability, method, params) in of_features {
        if declares(&server.capabilities, capability) {
            requests.push((method, params));
        }
    }
    requests.push((server.fence, json!({})));
    requests
}

/// What was seen on the way to a token. It is noted for each revision, once it is known which the server speaks.
#[derive(Default)]
pub(crate) struct Findings {
    /// Whether the server publishes OAuth metadata or points to some. One with a fixed token does neither.
    pub uses_oauth: bool,
    /// Whether the server refuses even its opening without a token.
    pub is_challenged: bool,
    /// Otherwise the first of [`harmless_requests`] that it refuses, once that is known.
    pub protected_method: Option<&'static str>,
    /// Each rule that was judged, with its violation if it did not hold.
    pub judged: Vec<(&'static Rule, Option<Violation>)>,
    /// Why the other rules could not be.
    pub unchecked: Option<String>,
}

impl Findings {
    pub(crate) fn held(&mut self, rule: &'static Rule) {
        self.judged.push((rule, None));
    }

    pub(crate) fn broke(&mut self, rule: &'static Rule, violation: Violation) {
        self.judged.push((rule, Some(violation)));
    }

    /// The request with which the cases test how tokens are handled, as their variable `protectedRequest`.
    pub(crate) fn protected_request(&self, server: &ServerInfo, meta: Value) -> Value {
        let mut requests = harmless_requests(server);
        let is_protected = |(method, _): &(&str, Value)| Some(*method) == self.protected_method;
        let index = requests.iter().position(is_protected).unwrap_or(0);
        let (method, mut params) = requests.swap_remove(index);
        params["_meta"] = meta;
        json!({"method": method, "params": params})
    }

    pub(crate) fn note(&self, notes: &mut Notes) {
        for (rule, violation) in &self.judged {
            match violation {
                Some(violation) => notes.broke(rule, violation.clone()),
                None => notes.held(rule),
            }
        }
        if let Some(why) = &self.unchecked {
            for rule in RULES {
                notes.could_not_check(rule, Skip::NotApplicable(why.clone()));
            }
        }
    }
}
