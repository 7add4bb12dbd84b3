//! Pages of a list. A cursor names the entry that its page starts with, so it needs no state.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::RpcError;

const PAGE_SIZE: usize = 5;

/// One listed entry.
pub(super) struct Entry {
    pub definition: Value,
    /// Stays on the first page however long that gets. Such entries come first.
    pub pinned: bool,
}

/// The result that lists one page of `entries` under `member`.
pub(super) fn page(member: &str, entries: &[Entry], cursor: &Value) -> Result<Value, RpcError> {
    let cursor_of = |entry: &Entry| {
        BASE64_URL_SAFE_NO_PAD.encode(format!("{member}/{}", entry.definition["name"]))
    };
    let start = match cursor {
        Value::Null => 0,
        cursor => entries
            .iter()
            .position(|entry| *cursor == cursor_of(entry))
            .ok_or_else(|| RpcError::invalid_params("Invalid cursor"))?,
    };
    let rest = &entries[start..];
    let size = rest
        .iter()
        .take_while(|entry| entry.pinned)
        .count()
        .max(PAGE_SIZE);
    let listed: Vec<_> = rest
        .iter()
        .take(size)
        .map(|entry| &entry.definition)
        .collect();
    let mut result = json!({ member: listed });
    if let Some(next) = rest.get(size) {
        result["nextCursor"] = json!(cursor_of(next));
    }
    Ok(result)
}
