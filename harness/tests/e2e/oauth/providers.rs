//! Imitations of hosted providers: the reference server's issuer, made to answer as their users report.

use serde_json::{Value, json};

use super::{
    ASKS_THE_USER, CLIENT_CREDENTIALS, ISSUER_METADATA, RESOURCE_METADATA, assert_passed,
    edit_login, stored_login,
};
use crate::support::{Hub, Outcome, Sandbox, assert_refused, fault_injector, free_port};

const ORIGIN: &str = "http://${request/headers/host}";

/// A protected reference server that knows the client `ci`, behind intercepts, for any number of commands.
pub(super) struct Imitation {
    pub proxy: Hub,
    pub hub: Hub,
    pub sandbox: Sandbox,
}

impl Imitation {
    pub(super) fn new(intercepts: Value) -> Self {
        let (sandbox, port) = (Sandbox::default(), free_port());
        let hub = sandbox.hub(&["--oauth", "--client-id", "ci"]);
        let file = sandbox.write("fault.json", json!({"http": intercepts}).to_string());
        let mut command = sandbox.command(fault_injector());
        command.args(["--listen", &format!("127.0.0.1:{port}")]);
        // The injector relays to the URL that its program prints.
        command.arg(file).args(["--", "echo", &hub.url]);
        let proxy = Hub::listening(&mut command, port, format!("http://127.0.0.1:{port}/mcp"));
        Self {
            proxy,
            hub,
            sandbox,
        }
    }

    fn run(&self, options: &[&str]) -> Outcome {
        let target = [
            "--url",
            &self.proxy.url,
            "--filter=auth/*",
            "--filter=core/tools/list",
        ];
        self.sandbox.run_json(options, &target)
    }

    fn login(&self, options: &[&str]) -> Outcome {
        let outcome = self
            .sandbox
            .run([&["login", &self.proxy.url], options].concat());
        assert_eq!(outcome.status, Some(0), "{outcome}");
        outcome
    }

    /// The stored login works once its token has expired.
    fn assert_refreshes(&self, options: &[&str]) {
        edit_login(&self.sandbox, &[("/tokens/expires_at", json!(1))]);
        assert_passed(&self.run(options), &["core/tools/list"]);
    }
}

fn metadata(edits: Value) -> Value {
    json!({"when": {"path": ISSUER_METADATA}, "answer": edits})
}

fn path_has(text: &str) -> Value {
    json!({"path": {"$$contains": text}})
}

fn token_request(body: Value) -> Value {
    json!({"path": "/oauth/token", "body": body})
}

#[track_caller]
fn assert_goes_on_despite(outcome: &Outcome, failures: &[&str]) {
    let report = outcome.report();
    let mut failed = report.ids("fail");
    failed.sort_unstable();
    assert_eq!(failed, failures, "{outcome}");
    assert!(report.ids("pass").contains(&"core/tools/list"), "{outcome}");
}

#[test]
fn cognito_does_pkce_without_saying_so() {
    let cognito = Imitation::new(json!([metadata(json!({
        "/body/code_challenge_methods_supported": null,
        "/body/registration_endpoint": null,
    }))]));
    assert_goes_on_despite(&cognito.run(&["--client-id=ci"]), &["auth/pkce-advertised"]);
    assert!(
        cognito
            .login(&["--client-id=ci"])
            .stdout
            .contains("auth/pkce-advertised")
    );
    cognito.assert_refreshes(&["--skip=auth/pkce-advertised"]);
}

#[test]
fn an_issuer_that_rules_out_s256_gets_no_login() {
    let edits = json!({"/body/code_challenge_methods_supported": ["plain"]});
    let outcome = Imitation::new(json!([metadata(edits)])).run(&["--oauth"]);
    assert!(
        outcome.status == Some(1) && !outcome.stderr.contains(ASKS_THE_USER),
        "{outcome}"
    );
}

#[test]
fn entra_has_an_issuer_for_any_tenant_and_refuses_resource_and_forced_consent() {
    let resource = format!("&resource={ORIGIN}/mcp");
    let entra = |own_name: &str| {
        let back = "${message/headers/location}%2Fa-tenant%2Fv2.0";
        Imitation::new(json!([
            {"when": {"path": RESOURCE_METADATA}, "answer": {
                "/body/resource": own_name,
                "/body/authorization_servers": [format!("{ORIGIN}/common/v2.0")],
            }},
            {"when": {"path": "/common/v2.0/.well-known/openid-configuration"}, "instead": {"body": {
                "issuer": format!("{ORIGIN}/{{tenantid}}/v2.0"),
                "authorization_endpoint": format!("{ORIGIN}/oauth/authorize"),
                "token_endpoint": format!("{ORIGIN}/oauth/token"),
                "response_types_supported": ["code"],
                "scopes_supported": ["openid", "offline_access"],
                "authorization_response_iss_parameter_supported": true,
            }}},
            {"when": path_has("prompt=consent"), "instead": {"status": 403}},
            // The reference server's issuer refuses an empty resource, and needs the right one.
            {"when": path_has("resource="), "ask": {"/path": "${request/path}&resource="}, "answer": {"/headers/location": back}},
            {
                "when": path_has("/oauth/authorize"),
                "ask": {"/path": format!("${{request/path}}{resource}&scope=palace")},
                "answer": {"/headers/location": back},
            },
            {"when": token_request(json!({"$$contains": "resource="})), "instead": {"status": 400}},
            {
                "when": {"path": "/oauth/token"},
                "ask": {"/body": format!("${{request/body}}{resource}")},
                "answer": {"/body/expires_in": "3599"},
            },
        ]))
    };
    let (plain, client) = (
        entra(&format!("{ORIGIN}/mcp")),
        ["--client-id=ci", "--omit-resource"],
    );
    assert_refused(
        &plain.run(&client[..1]),
        &["invalid_target", "--omit-resource"],
    );
    let outcome = plain.run(&client);
    assert_goes_on_despite(&outcome, &["auth/issuer-matches", "auth/pkce-advertised"]);
    assert!(outcome.stdout.contains("the tenant's id"), "{outcome}");

    let with_identifier = entra("api://palace");
    let outcome = with_identifier.run(&client[..1]);
    assert!(outcome.stdout.contains("--omit-resource"), "{outcome}");
    assert!(
        outcome.status == Some(1) && !outcome.stderr.contains(ASKS_THE_USER),
        "{outcome}"
    );
    with_identifier.login(&client);
    let tokens = &stored_login(&with_identifier.sandbox)["tokens"];
    let lifetime = tokens["expires_at"].as_f64().unwrap() - tokens["issued_at"].as_f64().unwrap();
    assert_eq!(lifetime.round(), 3599.0);
    let known = ["--skip=auth/*-matches", "--skip=auth/pkce-advertised"];
    with_identifier.assert_refreshes(&known);
}

#[test]
fn github_needs_the_secret_in_the_form_and_refuses_with_200() {
    let lacks_secret = json!({"$$not": {"$$contains": "client_secret=sesame"}});
    let github = Imitation::new(json!([
        metadata(json!({
            "/body/registration_endpoint": null,
            "/body/token_endpoint_auth_methods_supported": null,
        })),
        {"when": token_request(lacks_secret), "instead": {"body": {"error": "incorrect_client_credentials"}}},
    ]));
    assert_refused(
        &github.run(&["--oauth"]),
        &["--client-id", "--client-secret-env"],
    );
    assert_refused(
        &github.run(&["--client-id=ci"]),
        &[
            "answers incorrect_client_credentials",
            "--client-secret-env",
        ],
    );
    let port = free_port();
    let redirect_uri = format!("--redirect-uri=http://localhost:{port}/back");
    let outcome = github.run(&[&CLIENT_CREDENTIALS[..], &[&redirect_uri]].concat());
    assert_passed(&outcome, &["core/tools/list"]);
    assert!(outcome.stderr.contains(ASKS_THE_USER), "{outcome}");
    github.login(&CLIENT_CREDENTIALS);
    github.assert_refreshes(&[]);
}

#[test]
fn google_gives_a_refresh_token_only_for_offline_access_with_consent() {
    let google = Imitation::new(json!([
        {"when": {"path": "/oauth/token"}, "times": 1, "answer": {"/body/refresh_token": null}},
    ]));
    let outcome = google.login(&CLIENT_CREDENTIALS);
    let pages = outcome
        .stderr
        .lines()
        .filter(|line| line.contains("access_type=offline"));
    let forces_consent = Vec::from_iter(pages.map(|page| page.contains("prompt=consent")));
    assert_eq!(forces_consent, [false, true], "{outcome}");
    google.assert_refreshes(&[]);
}

#[test]
fn keycloak_refuses_scopes_in_a_registration_and_offline_access() {
    let keycloak = Imitation::new(json!([
        metadata(json!({"/body/scopes_supported": ["palace", "offline_access"]})),
        {"when": {"path": "/oauth/register", "body": {"scope": {"$$type": "string"}}}, "instead": {"status": 403}},
    ]));
    for (option, approvals) in [("--oauth", 2), ("--scope=palace", 1)] {
        let outcome = keycloak.run(&[option]);
        assert_passed(&outcome, &["core/tools/list"]);
        assert_eq!(
            outcome.stderr.matches(ASKS_THE_USER).count(),
            approvals,
            "{outcome}"
        );
    }
}

#[test]
fn keycloak_refuses_an_offline_token_to_a_user_without_that_role() {
    let refusal = json!({"status": 400, "body": {"error": "not_allowed"}});
    let keycloak = Imitation::new(json!([
        metadata(json!({"/body/scopes_supported": ["palace", "offline_access"]})),
        {"when": path_has("/oauth/authorize"), "ask": {"/path": "${request/path}&scope=palace"}},
        {"when": {"path": "/oauth/token"}, "times": 1, "instead": refusal},
    ]));
    let outcome = keycloak.run(&["--oauth"]);
    assert_passed(&outcome, &["core/tools/list"]);
    assert!(
        outcome.stderr.contains("without `offline_access`"),
        "{outcome}"
    );
}

#[test]
fn a_proxy_may_republish_another_origins_issuer_but_gets_no_code_of_that_issuer() {
    let run = |back: &str| {
        let proxy = Imitation::new(json!([
            metadata(json!({"/body/issuer": "https://login.invalid"})),
            {"when": path_has("/oauth/authorize"), "answer": {"/headers/location": back}},
        ]));
        proxy.run(&["--client-id=ci"])
    };
    assert_goes_on_despite(
        &run("${message/headers/location}"),
        &["auth/issuer-matches"],
    );

    let outcome = run("${message/headers/location}&iss=https://login.invalid");
    let report = outcome.report();
    assert!(
        report.ids("fail").contains(&"auth/response-names-issuer"),
        "{outcome}"
    );
    assert!(
        !report.ids("pass").contains(&"core/tools/list"),
        "{outcome}"
    );
}

#[test]
fn a_bad_registration_endpoint_does_not_stop_a_registered_client() {
    let issuer = Imitation::new(json!([metadata(
        json!({"/body/registration_endpoint": ""})
    )]));
    assert_goes_on_despite(&issuer.run(&["--client-id=ci"]), &["auth/endpoints-https"]);
}

#[test]
fn a_login_that_cannot_be_refreshed_says_so() {
    let issuer = Imitation::new(json!([
        {"when": {"path": "/oauth/token"}, "answer": {"/body/refresh_token": null}},
    ]));
    let outcome = issuer.login(&["--client-id=ci"]);
    assert!(
        outcome.stderr.contains("With no refresh token"),
        "{outcome}"
    );
}

#[test]
fn the_help_spells_out_a_metadata_document_only_where_one_is_taken() {
    let without_registration = |takes_documents: bool| {
        Imitation::new(json!([metadata(json!({
            "/body/registration_endpoint": null,
            "/body/client_id_metadata_document_supported": takes_documents,
        }))]))
    };
    assert_refused(
        &without_registration(true).run(&["--oauth"]),
        &[
            "1. Publish",
            "\"redirect_uris\"",
            "2. Add `--client-metadata URL",
            "turn on dynamic",
        ],
    );
    let outcome = without_registration(false).run(&["--client-metadata=https://client.invalid/id"]);
    assert_refused(&outcome, &["takes no client ID metadata document"]);
    assert!(!outcome.stderr.contains("--client-metadata"), "{outcome}");
}

#[test]
fn only_a_client_with_client_credentials_declares_that_extension() {
    let declared = json!({"io.modelcontextprotocol/clientCapabilities": {
        "extensions": {"io.modelcontextprotocol/oauth-client-credentials": {}},
    }});
    let error = json!({"jsonrpc": "2.0", "id": "${id}", "error": {"code": -32603, "message": "it is declared"}});
    let server = Imitation::new(json!([
        {"when": {"body": {"method": "tools/list", "params": {"_meta": declared}}}, "instead": {"body": error}},
    ]));
    assert!(
        server
            .run(&CLIENT_CREDENTIALS)
            .stdout
            .contains("it is declared")
    );
    assert_passed(&server.run(&["--oauth"]), &["core/tools/list"]);
}
