//! JSON-RPC errors.

use serde::Serialize;
use serde_json::{Value, json};

use super::Revision;
use crate::util::excerpt;

/// The error codes that JSON-RPC and MCP define.
pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    pub const LEGACY_RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
}

/// The `error` member of a response.
#[derive(Clone, Debug, Serialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: None,
        }
    }

    pub fn with_data(self, data: Value) -> Self {
        Self {
            data: Some(data),
            ..self
        }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(code::INTERNAL_ERROR, message)
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(
            code::METHOD_NOT_FOUND,
            format!("Method not found: {}", excerpt(method)),
        )
    }

    pub fn unsupported_version(requested: &str) -> Self {
        let supported = Revision::NEWEST_FIRST.map(Revision::name);
        Self::new(code::UNSUPPORTED_VERSION, "Unsupported protocol version")
            .with_data(json!({ "supported": supported, "requested": requested }))
    }

    pub fn resource_not_found(revision: Revision, uri: &str) -> Self {
        let code = if revision.is_modern() {
            code::INVALID_PARAMS
        } else {
            code::LEGACY_RESOURCE_NOT_FOUND
        };
        Self::new(code, "Resource not found").with_data(json!({ "uri": uri }))
    }

    /// The server's own error `number`: -32000 minus it, or -31000 minus it once MCP closed that range.
    pub fn application(revision: Revision, number: u8, message: impl Into<String>) -> Self {
        let base = if revision.is_modern() { -31000 } else { -32000 };
        Self::new(base - i64::from(number), message)
    }
}
