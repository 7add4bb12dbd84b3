//! The JSON-RPC envelope: reading what a client sent, and writing what goes back.

use std::collections::BTreeMap;

use serde_json::{Value, json, value::RawValue};
use tokio::sync::mpsc;

use super::{RpcError, code, meta};

/// The longest line or HTTP body that is read.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// A request id as JSON text, so that an integer of any size is echoed exactly.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(String);

impl Id {
    /// Accepts a string or an integer. A string is respelled, so that equal ids compare equal.
    fn parse(json: &str) -> Option<Self> {
        if json.starts_with('"') {
            let respelled = serde_json::from_str::<Value>(json).map(|text| text.to_string());
            return Some(Self(respelled.unwrap_or_else(|_| json.to_owned())));
        }
        let digits = json
            .trim_start_matches('-')
            .bytes()
            .all(|byte| byte.is_ascii_digit());
        let integer = digits
            || json
                .parse::<f64>()
                .is_ok_and(|number| number.fract() == 0.0);
        integer.then(|| Self(json.to_owned()))
    }

    pub fn from_value(value: &Value) -> Option<Self> {
        Self::parse(&value.to_string())
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    pub fn as_json(&self) -> &str {
        &self.0
    }
}

/// A request. `params` is an object, or null when it was left out.
#[derive(Clone, Debug)]
pub struct Request {
    pub id: Id,
    pub method: String,
    pub params: Value,
}

impl Request {
    pub fn meta(&self, key: &str) -> &Value {
        &self.params["_meta"][key]
    }

    /// Whether it carries any of the metadata that stands in for a handshake.
    pub fn is_modern(&self) -> bool {
        !self.meta(meta::PROTOCOL_VERSION).is_null()
            || !self.meta(meta::CLIENT_CAPABILITIES).is_null()
    }

    /// A required string parameter.
    pub fn string(&self, name: &str) -> Result<&str, RpcError> {
        self.params[name]
            .as_str()
            .ok_or_else(|| RpcError::invalid_params(format!("params.{name} must be a string")))
    }
}

/// One message from the peer.
#[derive(Debug)]
pub enum Message {
    Request(Request),
    Notification {
        method: String,
        params: Value,
    },
    Response {
        id: Option<Id>,
        outcome: Result<Value, Value>,
    },
    /// Something to be answered with an error, under its id if that could be read.
    Invalid {
        id: Option<Id>,
        error: RpcError,
    },
}

/// One line or HTTP body from the peer.
#[derive(Debug)]
pub enum Frame {
    Single(Message),
    Batch(Vec<Message>),
}

impl Frame {
    pub fn parse(bytes: &[u8]) -> Self {
        let unreadable = |error| Self::Single(Message::Invalid { id: None, error });
        if bytes.len() > MAX_MESSAGE_BYTES {
            return unreadable(RpcError::invalid_request(
                "The message is longer than 64 MiB",
            ));
        }
        let json = match serde_json::from_slice::<&RawValue>(bytes) {
            Ok(raw) => raw.get(),
            Err(cause) => {
                return unreadable(RpcError::new(
                    code::PARSE_ERROR,
                    format!("Parse error: {cause}"),
                ));
            }
        };
        match serde_json::from_str::<Vec<&RawValue>>(json) {
            Ok(items) => Self::Batch(
                items
                    .iter()
                    .map(|item| Message::parse(item.get()))
                    .collect(),
            ),
            Err(_) => Self::Single(Message::parse(json)),
        }
    }

    pub fn messages(&self) -> &[Message] {
        match self {
            Self::Single(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        }
    }
}

impl Message {
    fn parse(json: &str) -> Self {
        let invalid = |id, reason: &str| Self::Invalid {
            id,
            error: RpcError::invalid_request(reason),
        };
        let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) else {
            return invalid(None, "A message must be a JSON object");
        };
        let decode = |name: &str| {
            members
                .get(name)
                .map(|raw| serde_json::from_str::<Value>(raw.get()))
        };
        let member = |name: &str| decode(name).map(Result::unwrap_or_default);
        let id = members.get("id").and_then(|raw| Id::parse(raw.get()));

        if !members.contains_key("method")
            && let Some(outcome) = member("error")
                .map(Err)
                .or_else(|| member("result").map(Ok))
        {
            return Self::Response { id, outcome };
        }
        if member("jsonrpc").is_none_or(|version| version != "2.0") {
            return invalid(id, "The member jsonrpc must be \"2.0\"");
        }
        let Some(Value::String(method)) = member("method") else {
            return invalid(id, "The member method must be a string");
        };
        if !members.contains_key("id") {
            return Self::Notification {
                method,
                params: member("params").unwrap_or_default(),
            };
        }
        let Some(id) = id else {
            return invalid(None, "The member id must be a string or an integer");
        };
        let error = match decode("params") {
            None => {
                return Self::Request(Request {
                    id,
                    method,
                    params: Value::Null,
                });
            }
            Some(Ok(params @ Value::Object(_))) => {
                return Self::Request(Request { id, method, params });
            }
            Some(Ok(Value::Array(_))) => {
                RpcError::invalid_params("Parameters are passed by name, not in an array")
            }
            Some(Ok(_)) => RpcError::invalid_request("The member params must be an object"),
            Some(Err(cause)) => {
                RpcError::invalid_params(format!("The parameters cannot be decoded: {cause}"))
            }
        };
        Self::Invalid {
            id: Some(id),
            error,
        }
    }

    /// The request that this message cancels, if it is a cancellation.
    pub fn cancels(&self) -> Option<Id> {
        match self {
            Self::Notification { method, params } if method == "notifications/cancelled" => {
                Id::from_value(&params["requestId"])
            }
            _ => None,
        }
    }
}

/// What the server hands to a transport.
#[derive(Debug)]
pub enum Outgoing {
    /// A notification or a request of the server's own.
    Message(String),
    /// A response, with its error code if it is one.
    Response { json: String, error: Option<i64> },
    /// Asks a transport that can resume a stream to drop its connection here.
    Disconnect,
}

/// Where a request's messages go. It closes when nothing more can follow.
pub type Outbox = mpsc::UnboundedSender<Outgoing>;

impl Outgoing {
    pub fn notification(method: &str, params: Value) -> Self {
        Self::Message(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string())
    }

    pub fn response(id: &Id, outcome: Result<Value, RpcError>) -> Self {
        match outcome {
            Ok(result) => Self::Response {
                json: format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.0),
                error: None,
            },
            Err(error) => Self::error(Some(id.as_json()), &error),
        }
    }

    /// An error whose id is the given JSON text, or is left out.
    pub fn error(id: Option<&str>, error: &RpcError) -> Self {
        let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
        Self::Response {
            json: format!(r#"{{"jsonrpc":"2.0",{id}"error":{}}}"#, json!(error)),
            error: Some(error.code),
        }
    }

    pub fn into_json(self) -> Option<String> {
        match self {
            Self::Message(json) | Self::Response { json, .. } => Some(json),
            Self::Disconnect => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_string_or_an_integer() {
        for id in [
            "0",
            "-1",
            "1.0",
            "123456789012345678901234567890",
            r#""""#,
            r#""7""#,
        ] {
            assert_eq!(Id::parse(id), Some(Id(id.into())));
        }
        for id in ["null", "1.5", "true", "[1]", "{}"] {
            assert_eq!(Id::parse(id), None, "{id}");
        }
    }

    #[test]
    fn two_spellings_of_a_string_are_one_id() {
        assert_eq!(Id::parse(r#""\u00e9""#), Id::parse(r#""é""#));
    }
}
