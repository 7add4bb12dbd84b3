//! What the user can ask of probing.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

/// How the operations are probed.
#[derive(Clone, Debug)]
pub struct Options {
    /// What a call could harm.
    pub access: Access,
    /// Whether the sandbox says what it has refused.
    pub sees_refusals: bool,
    /// Values for arguments.
    pub examples: Vec<Example>,
    /// The roles of tools and of `TOOL.ARGUMENT`s, which overrule the catalog's guesses.
    pub roles: BTreeMap<String, String>,
    /// The same seed gives the same calls.
    pub seed: u64,
    /// Replays count too.
    pub max_calls: usize,
    /// No call is begun after this long.
    pub max_time: Duration,
    /// How long a call gets to give up a request that is never answered, if that is to be tried.
    pub upstream_hang: Option<Duration>,
    /// Whether writes have to outlast a restart.
    pub persistent: bool,
    /// Whether findings are to be saved, which is worth more launches to make them small.
    pub saves: bool,
    /// Whether the revision demands silence after a cancellation. `None` if the transport cannot show it.
    pub cancellation_binds: Option<bool>,
}

impl Options {
    /// The roles that `roles` can give a tool.
    pub const TOOL_ROLES: [&str; 5] = ["read", "create", "update", "delete", "other"];
    /// The roles that it can give an argument.
    pub const ARGUMENT_ROLES: [&str; 7] = [
        "limit", "offset", "page", "cursor", "sort", "filter", "other",
    ];
}

impl Default for Options {
    fn default() -> Self {
        Self {
            access: Access::Live,
            sees_refusals: false,
            examples: Vec::new(),
            roles: BTreeMap::new(),
            seed: 0,
            max_calls: usize::MAX,
            max_time: Duration::from_secs(60),
            upstream_hang: None,
            persistent: false,
            saves: false,
            cancellation_binds: None,
        }
    }
}

/// What a call could harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Real data.
    Live,
    /// Data that the user has called disposable.
    Disposable,
    /// Nothing: the server is in a sandbox with no hole.
    Sealed,
}

/// A value for an argument.
#[derive(Clone, Debug)]
pub struct Example {
    /// `ARGUMENT` or `TOOL.ARGUMENT`. A nested member is `ARGUMENT.MEMBER`.
    pub name: String,
    /// Text is read as JSON where the argument takes no text. A list gives several values, unless the argument takes a list.
    pub value: Value,
}

impl Example {
    /// Its values for an argument of this JSON type.
    pub(crate) fn values(&self, kind: &str) -> Vec<Value> {
        let text = self.value.as_str().filter(|_| kind != "string");
        let parsed = text.and_then(|text| serde_json::from_str(text).ok());
        let as_kind = |value: Value| match value {
            Value::Number(_) | Value::Bool(_) if kind == "string" => value.to_string().into(),
            value => value,
        };
        match parsed.unwrap_or_else(|| self.value.clone()) {
            Value::Array(values) if kind != "array" => values.into_iter().map(as_kind).collect(),
            list @ Value::Array(_) => vec![list],
            item if kind == "array" => vec![vec![item].into()],
            value => vec![as_kind(value)],
        }
    }
}
