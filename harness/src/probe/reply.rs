//! A reply, read as a model would read it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::words::regex;
use crate::json::elements;

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^\W{0,4}((\w*(error|exception)|\w+ (error|failed)|failed|failure)\s*(:|- )|error (executing|calling|while|in|\w+ing)\b|an? (\w+ )?error (has )?occurred|(failed|unable) to\b|could not\b|something went wrong|traceback \(|invalid (argument|param|input)|missing required)",
    )
});
static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)\b(not found|does(n't| not) exist|no such|unknown \w+|no \w+ (found )?(with|named|called))\b",
    )
});
/// A longer text is data that happens to hold such words.
const SHORT: usize = 200;

/// How a call came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Accepted,
    /// An error, or a result with `isError`.
    Refused,
    /// A plain result that reads as a failure.
    Unflagged,
    /// A plain result that only says that something was not found.
    Missing,
    /// No reply, a request for more input, or a reply that a wire rule has to explain.
    Unclear,
}

/// The way from a result to a value in it.
pub(super) type Place = Vec<Hop>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Hop {
    /// A member or an element.
    Key(String),
    /// The JSON in a string.
    Json,
    /// What the group `id` of this expression matches in a string.
    Match(&'static str),
}

#[derive(Debug)]
pub(super) struct Reply {
    pub answer: Answer,
    /// The `result` or the `error`.
    pub body: Value,
    pub is_error: bool,
    /// All of its text blocks, or the error's message.
    pub text: String,
    /// The data: the structured content, or else each text block, parsed if it is JSON.
    pub parts: Vec<(Place, Value)>,
}

impl Reply {
    pub(super) fn of_error(error: &Value) -> Self {
        Self {
            answer: Answer::Refused,
            body: error.clone(),
            is_error: true,
            text: error["message"].as_str().unwrap_or_default().to_owned(),
            parts: Vec::new(),
        }
    }

    pub(super) fn of_result(result: &Value) -> Self {
        let key = |key: &str| Hop::Key(key.to_owned());
        let mut texts = Vec::new();
        for list in ["content", "contents", "messages"] {
            for (index, block) in elements(&result[list]).iter().enumerate() {
                let inner = ["content", "resource"]
                    .into_iter()
                    .find(|it| block[it].is_object());
                let text = &inner.map_or(block, |inner| &block[inner])["text"];
                let index = index.to_string();
                let keys = [list, &index].into_iter().chain(inner).chain(["text"]);
                texts.extend(text.is_string().then(|| (keys.map(key).collect(), text)));
            }
        }
        let text = Vec::from_iter(texts.iter().filter_map(|(_, text)| text.as_str())).join("\n");
        let data: Vec<(Place, &Value)> = match &result["structuredContent"] {
            // The Python SDK wraps whatever is not an object.
            Value::Object(members) if members.len() == 1 && members.contains_key("result") => {
                let place = vec![key("structuredContent"), key("result")];
                vec![(place, &members["result"])]
            }
            Value::Null => texts,
            structured => vec![(vec![key("structuredContent")], structured)],
        };
        let parts = (data.into_iter()).map(|(place, value)| match value.as_str().and_then(parse) {
            Some(parsed) => ([place, vec![Hop::Json]].concat(), parsed),
            None => (place, value.clone()),
        });
        let mut reply = Self {
            answer: Answer::Accepted,
            body: result.clone(),
            is_error: false,
            text,
            parts: parts.collect(),
        };
        let is_whole = (["content", "contents", "messages"].iter()).any(|it| result[it].is_array());
        reply.answer = match result.get("isError") {
            Some(Value::Bool(true)) => Answer::Refused,
            None | Some(Value::Bool(false)) if is_whole => reply.plain_answer(),
            _ => Answer::Unclear,
        };
        reply
    }

    fn plain_answer(&self) -> Answer {
        match &self.parts[..] {
            // A prompt may well be about an error.
            _ if self.body["messages"].is_array() => Answer::Accepted,
            _ if FAILURE.is_match(&self.text) && !self.text.starts_with(['{', '[']) => {
                Answer::Unflagged
            }
            [(_, Value::String(_))] if self.says_not_found() => Answer::Missing,
            [(_, Value::Object(members))] => {
                let is = |name: &str, wanted: Value| members.get(name) == Some(&wanted);
                let has_error = members.get("error").is_some_and(|error| {
                    error.is_object()
                        || *error == true
                        || error.as_str().is_some_and(|it| !it.is_empty())
                });
                let says_so = has_error
                    || is("status", "error".into())
                    || is("success", false.into())
                    || is("ok", false.into());
                // A verdict on the input, or a record of something that failed, is a proper result.
                let is_verdict = members
                    .keys()
                    .any(|key| key.to_lowercase().contains("valid"));
                if says_so && !is_verdict && members.len() <= 5 {
                    Answer::Unflagged
                } else if is("found", false.into()) || is("exists", false.into()) {
                    Answer::Missing
                } else {
                    Answer::Accepted
                }
            }
            _ => Answer::Accepted,
        }
    }

    pub(super) fn says_not_found(&self) -> bool {
        self.text.len() <= SHORT
            && !self.text.trim().contains('\n')
            && NOT_FOUND.is_match(&self.text)
    }

    /// The data as one value. Several text blocks are a list.
    pub(super) fn payload(&self) -> Value {
        match &self.parts[..] {
            [(_, only)] => only.clone(),
            parts => parts.iter().map(|(_, part)| part.clone()).collect(),
        }
    }

    pub(super) fn holds(&self, text: &str) -> bool {
        self.text.contains(text) || self.strings().iter().any(|it| it.contains(text))
    }

    /// Every string in it, including those in JSON that a text block holds.
    pub(super) fn strings(&self) -> Vec<&str> {
        let mut strings = Vec::new();
        let mut open = Vec::from_iter(self.parts.iter().map(|(_, part)| part));
        open.push(&self.body);
        while let Some(value) = open.pop() {
            match value {
                Value::String(text) => strings.push(text.as_str()),
                Value::Array(items) => open.extend(items),
                Value::Object(members) => open.extend(members.values()),
                _ => {}
            }
        }
        strings
    }

    pub(super) fn at(&self, place: &Place) -> Option<Value> {
        place
            .iter()
            .try_fold(self.body.clone(), |mut value, hop| match hop {
                Hop::Key(key) if value.is_array() => {
                    value.get_mut(key.parse::<usize>().ok()?).map(Value::take)
                }
                Hop::Key(key) => value.get_mut(key).map(Value::take),
                Hop::Json => parse(value.as_str()?),
                Hop::Match(expression) => {
                    Some(regex(expression).captures(value.as_str()?)?["id"].into())
                }
            })
    }
}

fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok()
}
