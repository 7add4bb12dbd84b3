//! Builders of results.

use serde_json::{Value, json};

pub fn text(text: impl AsRef<str>) -> Value {
    json!({ "type": "text", "text": text.as_ref() })
}

/// A tool result of one text block.
pub fn said(words: impl AsRef<str>) -> Value {
    json!({ "content": [text(words)] })
}

/// A tool result with a payload, and its copy as text.
pub fn structured(payload: Value) -> Value {
    json!({ "content": [text(payload.to_string())], "structuredContent": payload })
}

/// A failed tool result. It has no structured content, which would break the output schema.
pub fn failed(reason: impl AsRef<str>) -> Value {
    let payload = json!({ "success": false, "error": reason.as_ref() });
    json!({ "content": [text(payload.to_string())], "isError": true })
}

/// A prompt result of one user message for each block.
pub fn messages(blocks: impl IntoIterator<Item = Value>) -> Value {
    let messages: Vec<_> = blocks
        .into_iter()
        .map(|block| json!({ "role": "user", "content": block }))
        .collect();
    json!({ "messages": messages })
}
