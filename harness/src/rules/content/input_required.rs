//! Results that ask the client for input, from 2026-07-28.

use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::place::Place;
use super::server_requests::{ROOTS_CHECKED, needed_capability};
use super::shape::Shape::{Object, Text, Word};
use super::shape::{Judge, OBJECT, Shape, optional, required};
use super::shapes::input_requests;
use super::shapes::notifications::ANY_PARAMS;
use super::{elicitation, sampling};
use crate::json::brief;
use crate::protocol::{declares, meta};
use crate::rules::Rule;

rules! {
    SUPPORTED_METHODS = Rule::specified(
        "mrtr/only-on-supported-methods",
        "Only a call, a read or a prompt is answered with `input_required`",
        "Middleware asks for input on every method. Limit it to `tools/call`, `resources/read` and `prompts/get`.",
    );
    REQUESTS_OR_STATE = Rule::specified(
        "mrtr/requests-or-state",
        "An `input_required` result has input requests or a state",
        "Say what is needed in `inputRequests`, or give a string `requestState` for the retry to carry.",
    );
    REQUESTS_VALID = Rule::specified(
        "mrtr/input-requests-valid",
        "Input requests are elicitation, sampling or roots requests under distinct keys",
        "Make `inputRequests` an object that maps a key of your choice to `{\"method\": ..., \"params\": ...}`, with a new key for each.",
    );
    DECLARED_ONLY = Rule::specified(
        "mrtr/only-declared-capabilities",
        "Input requests ask only for what that request declared",
        "Read the client's capabilities from each request's `_meta`, and answer -32021 when a needed one is missing.",
    );
}

static STATE: Shape = Object(&[optional("requestState", Text)]);
static REQUEST: Shape = Object(&[
    required(
        "method",
        Word(&["elicitation/create", "sampling/createMessage", "roots/list"]),
    ),
    optional("params", ANY_PARAMS),
]);

pub(super) fn may_ask(method: &str) -> bool {
    matches!(method, "tools/call" | "resources/read" | "prompts/get")
}

/// Judges an `input_required` result. `repeated_key` is from [`repeated_key`].
pub(super) fn result(
    judge: &mut Judge<'_>,
    method: &str,
    result: &Value,
    repeated_key: Option<&str>,
    at: &Place<'_>,
) {
    let is_supported = judge.check(&SUPPORTED_METHODS, may_ask(method), || {
        at.member("resultType")
            .violation(format!("`{method}` was answered with `input_required`"))
    });
    if !is_supported {
        return;
    }
    judge.shape(&STATE, result, at, &REQUESTS_OR_STATE);
    let Some(requests) = result.get("inputRequests") else {
        judge.check(
            &REQUESTS_OR_STATE,
            result.get("requestState").is_some(),
            || at.field_violation("has neither `inputRequests` nor `requestState`"),
        );
        return;
    };
    let at = at.member("inputRequests");
    judge.shape(&OBJECT, requests, &at, &REQUESTS_VALID);
    if let Some(key) = repeated_key {
        judge.broke(&REQUESTS_VALID, || {
            at.field_violation(format!("has the key {} twice", brief(&key.into())))
        });
    }
    let client = &judge.asked["_meta"][meta::CLIENT_CAPABILITIES];
    for (key, request) in requests.as_object().into_iter().flatten() {
        let at = at.entry(key);
        if !judge.shape(&REQUEST, request, &at, &REQUESTS_VALID) {
            continue;
        }
        let method = request["method"].as_str().unwrap_or_default();
        let capability = needed_capability(method).unwrap_or_default();
        let is_declared = judge.check(&DECLARED_ONLY, declares(client, capability), || {
            at.member("method").violation(format!(
                "the result asks for `{method}`, but the request did not declare `{capability}`"
            ))
        });
        if is_declared && capability == "roots" {
            judge.notes.held(&ROOTS_CHECKED);
        }
        params(
            judge,
            method,
            &request["params"],
            is_declared.then_some(client),
            &at.member("params"),
        );
    }
}

/// Judges the params of a request to the client, in either era. Null stands for none. `client` is
/// the client's capabilities, if they include the one that the method needs.
pub(super) fn params(
    judge: &mut Judge<'_>,
    method: &str,
    params: &Value,
    client: Option<&Value>,
    at: &Place<'_>,
) {
    let Some((_, shape, rule)) = input_requests::of(method, params, judge.revision()) else {
        return;
    };
    let none = Value::Object(Map::new());
    judge.shape(
        shape,
        if params.is_null() { &none } else { params },
        at,
        rule,
    );
    match method {
        "sampling/createMessage" => sampling::request(judge, params, client, at),
        "elicitation/create" => elicitation::request(judge, params, client, at),
        _ => {}
    }
}

/// A key that `result.inputRequests` has twice. Only the text shows it: a parsed value keeps one.
pub(super) fn repeated_key(line: &str) -> Option<String> {
    if !line.contains("\"inputRequests\"") {
        return None;
    }
    let mut text = serde_json::Deserializer::from_str(line);
    RepeatedKey(&["result", "inputRequests"])
        .deserialize(&mut text)
        .ok()?
}

/// Looks for a repeated key in the object at this path.
struct RepeatedKey(&'static [&'static str]);

impl<'de> DeserializeSeed<'de> for RepeatedKey {
    type Value = Option<String>;

    fn deserialize<D: Deserializer<'de>>(self, text: D) -> Result<Self::Value, D::Error> {
        text.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for RepeatedKey {
    type Value = Option<String>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut seen, mut repeated) = (HashSet::new(), None);
        while let Some(key) = map.next_key::<String>()? {
            match self.0 {
                [next, rest @ ..] if key == *next => repeated = map.next_value_seed(Self(rest))?,
                path => {
                    map.next_value::<IgnoredAny>()?;
                    if path.is_empty() {
                        repeated = seen.replace(key).or(repeated);
                    }
                }
            }
        }
        Ok(repeated)
    }
}
