//! What a well-formed elicitation may ask for, and the notice that it is complete.

use serde_json::Value;

use super::place::Place;
use super::recent::Recent;
use super::shape::Judge;
use super::shapes::input_requests::{URL_REQUIRED, URL_REQUIRED_ERROR};
use crate::json::brief;
use crate::json::elements;
use crate::protocol::{Level, declares};
use crate::rules::{Notes, Rule};

rules! {
    DECLARED_MODE = Rule::specified(
        "elicitation/declared-mode-only",
        "Elicitation uses only a mode that the client declared",
        "Check for `elicitation.url` or `elicitation.form` first. An empty `elicitation` means forms only.",
    );
    URL_HYGIENE = Rule::specified(
        "elicitation/url-hygiene",
        "Elicitation URLs use HTTPS, and forms hold no links",
        "Send the user to a page through URL mode, and serve that page over HTTPS.",
    );
    COMPLETION_NOTICE = Rule::specified(
        "elicitation/completion-notice-valid",
        "A completion notice names an elicitation that this client was sent",
        "The notice is broadcast, or carries another id. Keep the `elicitationId` with the session that got it.",
    );
}

/// `client` is the client's capabilities, if it declared elicitation at all.
pub(super) fn request(
    judge: &mut Judge<'_>,
    params: &Value,
    client: Option<&Value>,
    at: &Place<'_>,
) {
    let is_url = params["mode"] == "url";
    if let Some(client) = client {
        let has_url = declares(client, "elicitation.url");
        let has_form = declares(client, "elicitation.form") || !has_url;
        let (mode, is_declared) = if is_url {
            ("url", has_url)
        } else {
            ("form", has_form)
        };
        judge.check(&DECLARED_MODE, is_declared, || {
            at.member("mode").violation(format!(
                "the server elicited in {mode} mode, which the client did not declare"
            ))
        });
    }
    if is_url {
        url(judge, params, at);
    } else if let Some(message) = params["message"].as_str() {
        let has_link = message.contains("https://") || message.contains("http://");
        judge.check(&URL_HYGIENE, !has_link, || {
            // Whether it is meant for clicking is a guess.
            at.member("message")
                .field_violation(format!("holds a link: {}", brief(&params["message"])))
                .at_most(Level::Advice)
        });
    }
}

fn url(judge: &mut Judge<'_>, params: &Value, at: &Place<'_>) {
    let Some(url) = params["url"]
        .as_str()
        .and_then(|url| jsonschema::Uri::parse(url).ok())
    else {
        return;
    };
    let host = url.authority().map_or("", |authority| authority.host());
    let is_development = matches!(host, "localhost" | "[::1]")
        || host
            .parse()
            .is_ok_and(|ip: std::net::Ipv4Addr| ip.is_loopback() || ip.is_private())
        || [".localhost", ".local", ".test"]
            .iter()
            .any(|end| host.ends_with(end));
    let is_plain = url.scheme().as_str().eq_ignore_ascii_case("http");
    judge.check(&URL_HYGIENE, !is_plain || is_development, || {
        at.member("url")
            .field_violation(format!("is {}, which is plain HTTP", brief(&params["url"])))
    });
}

/// The ids of the URL elicitations that the client was sent.
#[derive(Default)]
pub(super) struct Elicitations(Recent<()>);

impl Elicitations {
    pub(super) fn issued(&mut self, params: &Value) {
        self.0.insert(&params["elicitationId"], ());
    }

    /// Takes in any error. `at` is its place.
    pub(super) fn failed(&mut self, error: &Value, at: &Place<'_>, notes: &mut Notes) {
        if error["code"] != -32042 || !notes.applies(&URL_REQUIRED) {
            return;
        }
        let mut judge = Judge::new(notes, &Value::Null);
        let listed = elements(&error["data"]["elicitations"]);
        let data = at.member("data");
        let list = data.member("elicitations");
        if judge.shape(&URL_REQUIRED_ERROR, error, at, &URL_REQUIRED) {
            judge.check(&URL_REQUIRED, !listed.is_empty(), || {
                list.field_violation("is empty")
            });
        }
        for (index, params) in listed.iter().enumerate() {
            self.issued(params);
            url(&mut judge, params, &list.index(index));
        }
    }

    pub(super) fn completed(&self, params: &Value, at: &Place<'_>, notes: &mut Notes) {
        let id = &params["elicitationId"];
        if id.is_string() {
            notes.check(&COMPLETION_NOTICE, self.0.may_have_held(id), || {
                at.member("elicitationId").violation(format!(
                    "the elicitation {} was never sent to this client",
                    brief(id)
                ))
            });
        }
    }
}
