//! Reading the step that makes a plain HTTP request.

use super::names::Names;
use crate::case::{Action, HttpStep, Reading};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::Declared;
use crate::transport::TestToken;

/// What `expect` can look at.
const RESPONSE_KEYS: [&str; 10] = [
    "status",
    "served",
    "headers",
    "body",
    "events",
    "reply",
    "ended",
    "challenge",
    "url",
    "session",
];

const READINGS: [(&str, Reading); 3] = [
    ("briefly", Reading::Briefly),
    ("reply", Reading::ToReply),
    ("end", Reading::ToEnd),
];

const TOKENS: [(&str, TestToken); 5] = [
    ("in-query", TestToken::InQuery),
    ("expired", TestToken::Expired),
    ("long-expired", TestToken::LongExpired),
    ("other-audience", TestToken::OtherAudience),
    ("less-scope", TestToken::LessScope),
];

pub(super) fn http(
    url: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    if !cfg!(feature = "http") && fields.get("on").is_none() {
        return Err(url.error(
            "an `http` step needs the `http` feature of mcp-conform",
            r#"add `features = ["http"]` to the dependency in Cargo.toml"#,
        ));
    }
    if let Some(token) = fields.get("token").filter(|_| fields.get("on").is_none()) {
        return Err(token.error(
            "a token goes only to the server that it is for",
            r#"add `"on": "main"`"#,
        ));
    }
    fields.read("headers", Node::members)?;
    if let Some(expect) = fields.get("expect") {
        let members = expect.members()?;
        if !members.iter().any(|member| member.name().starts_with("$$")) {
            expect.fields(&RESPONSE_KEYS)?;
        }
        let names = expect.get("headers").and_then(|node| node.members().ok());
        let has_capital = |name: &str| !name.starts_with('$') && name != name.to_lowercase();
        if let Some(member) = names.into_iter().flatten().find(|m| has_capital(m.name())) {
            return Err(member.key.error(
                "a response's header names are in lower case",
                format!("write `{}`", member.name().to_lowercase()),
            ));
        }
    }
    Ok(Action::Http(Box::new(HttpStep {
        url: variables.text(url)?,
        on: fields.read("on", |node| names.server(node))?,
        method: fields.read("method", |node| variables.text(node))?,
        headers: variables.template(fields, "headers")?,
        body: variables.template(fields, "body")?,
        credentials: fields.flag("credentials", true)?,
        token: fields.read("token", |node| node.choice("token", &TOKENS))?,
        lower_case: fields.flag("lowerCase", false)?,
        read: fields.read("read", |node| node.choice("way to read", &READINGS))?,
        expect: variables.pattern(fields, "expect")?,
    })))
}
