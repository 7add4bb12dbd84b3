//! Spelling the messages that the harness sends.

use serde_json::{Value, json};

use super::client::overlay;
use crate::protocol::meta;

/// A request to be sent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    pub method: String,
    pub params: Option<Value>,
    pub id: Option<Value>,
    /// Leaves out the stateless era's `_meta`.
    pub without_meta: bool,
    /// Bytes per write.
    pub split: Option<usize>,
    /// The length to which the line is padded with spaces.
    pub pad: Option<usize>,
}

impl Draft {
    pub(crate) fn new(method: &str, params: Option<Value>) -> Self {
        Self {
            method: method.to_owned(),
            params,
            ..Self::default()
        }
    }

    /// With its newline. Without an id it is a notification.
    pub(super) fn line(&self) -> String {
        let mut line = r#"{"jsonrpc":"2.0""#.to_owned();
        if let Some(id) = &self.id {
            line += &format!(r#","id":{id}"#);
        }
        line += &format!(r#","method":{}"#, json!(self.method));
        if let Some(params) = &self.params {
            line += &format!(r#","params":{params}"#);
        }
        line += &" ".repeat(self.pad.unwrap_or(0).saturating_sub(line.len() + 1));
        line + "}\n"
    }
}

/// Puts the client's `meta` beneath the `_meta` that `params` has, and declares the `extension` of a login.
/// Leaves params alone that a case has malformed on purpose.
pub(super) fn add_meta(params: &mut Value, mut meta: Value, extension: Option<&str>) {
    let Some(params) = params.as_object_mut() else {
        return;
    };
    if let Some(id) = extension
        && let Some(Value::Object(capabilities)) = meta.get_mut(meta::CLIENT_CAPABILITIES)
    {
        let extensions = capabilities.entry("extensions").or_insert(json!({}));
        overlay(extensions, &json!({id: {}}));
    }
    match params.get("_meta") {
        Some(own) if !own.is_object() => return,
        Some(own) => overlay(&mut meta, own),
        None => {}
    }
    params.insert("_meta".to_owned(), meta);
}
