//! Fetching a metadata document from the first of its places that has it.

use serde_json::Value;
use url::Url;

use super::unanswered;
use crate::error::Error;
use crate::oauth::web::{Response, Unanswered};
use crate::oauth::{Stop, Web};
use crate::rules::{Rule, Violation};

/// A metadata document, and the response that held it.
pub(super) struct Document {
    pub value: Value,
    pub response: Response,
}

impl Document {
    pub(super) fn violation(&self, member: &str, message: String) -> Violation {
        Violation {
            frames: self.response.frames(),
            ..Violation::new(member, message)
        }
    }

    pub(super) fn stop(&self, rule: &'static Rule, member: &str, message: String) -> Stop {
        Stop::Broken(rule, Box::new(self.violation(member, message)))
    }
}

/// `/.well-known/NAME`, followed by the path of `url`.
pub(super) fn well_known(url: &Url, name: &str, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(&format!("/.well-known/{name}{path}"));
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// The first document that `is_wanted`, or else every response. Trouble that may pass is nobody's violation.
pub(super) async fn first_of(
    web: &Web,
    urls: &[Url],
    is_wanted: impl Fn(&Value) -> bool,
) -> Result<Result<Document, Vec<Response>>, Error> {
    let mut tried: Vec<Response> = Vec::new();
    for url in urls {
        if tried.iter().any(|earlier| earlier.url == *url) {
            continue;
        }
        let response = web.get(url).await.map_err(Unanswered::at_discovery)?;
        match response.document().filter(&is_wanted) {
            Some(value) => return Ok(Ok(Document { value, response })),
            None => tried.push(response),
        }
    }
    match tried
        .iter()
        .find(|one| matches!(one.head.status, 429 | 502..=504))
    {
        Some(Response { url, head, .. }) => Err(unanswered(format!("{url} answers {head}"))),
        None => Ok(Err(tried)),
    }
}

pub(super) fn absent(what: &str, tried: &[Response]) -> Box<Violation> {
    let answers = tried.iter().map(|Response { url, head, .. }| {
        if head.is_success() {
            format!("{url} holds something else")
        } else {
            format!("{url} answers {}", head.status)
        }
    });
    let message = format!(
        "there is no {what}: {}",
        answers.collect::<Vec<_>>().join("; ")
    );
    Box::new(Violation {
        frames: tried.first().map(Response::frames).unwrap_or_default(),
        ..Violation::new("metadata", message)
    })
}
