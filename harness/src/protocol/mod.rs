//! Facts about MCP that every layer needs: revisions, levels, lists and requirements.

mod list;
pub(crate) mod payload;
mod requirement;
mod revision;
mod server_info;

pub(crate) use list::{ListItem, ListKind};
pub(crate) use requirement::{Level, Requirement, TransportKind};
pub use revision::Revision;
pub(crate) use revision::{Era, Revisions};
pub(crate) use server_info::{ServerInfo, TaskSupport};

/// An `initialize` request, for looking at a server outside any session.
pub(crate) fn plain_opening() -> String {
    let request = serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": Era::Legacy.newest().as_str(),
        "capabilities": {},
        "clientInfo": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")},
    }});
    request.to_string()
}

/// The `_meta` keys that the stateless era reserves.
pub(crate) mod meta {
    pub(crate) const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
}

/// The ids of the extensions that are known here.
pub(crate) mod extension {
    pub(crate) const TASKS: &str = "io.modelcontextprotocol/tasks";
    pub(crate) const APPS: &str = "io.modelcontextprotocol/ui";
    pub(crate) const SKILLS: &str = "io.modelcontextprotocol/skills";
    pub(crate) const CLIENT_CREDENTIALS: &str = "io.modelcontextprotocol/oauth-client-credentials";

    pub(crate) const KNOWN: [&str; 4] = [TASKS, APPS, SKILLS, CLIENT_CREDENTIALS];
}

/// Whether `capabilities` declares a dotted path such as `tools` or `resources.subscribe`.
pub(crate) fn declares(capabilities: &serde_json::Value, path: &str) -> bool {
    let declared = match path.strip_prefix("extensions.") {
        // The id of an extension has dots of its own.
        Some(id) if id.contains('/') => &capabilities["extensions"][id],
        _ => path.split('.').fold(capabilities, |value, key| &value[key]),
    };
    !declared.is_null() && *declared != false
}

/// The server capability that promises `method`, if it needs one.
pub(crate) fn capability_of(method: &str) -> Option<&str> {
    match method.split('/').next()? {
        area @ ("tools" | "resources" | "prompts" | "logging" | "tasks") => Some(area),
        "completion" => Some("completions"),
        _ => None,
    }
}

/// Whether a server with these capabilities has any reason to know `method`.
pub(crate) fn is_offered(capabilities: &serde_json::Value, method: &str) -> bool {
    match capability_of(method) {
        Some("tasks") if capabilities["extensions"].get(extension::TASKS).is_some() => true,
        Some(capability) => declares(capabilities, capability),
        None if method.starts_with("skills/") => {
            capabilities["extensions"].get(extension::SKILLS).is_some()
        }
        None => [
            "initialize",
            "ping",
            "server/discover",
            "subscriptions/listen",
        ]
        .contains(&method),
    }
}
