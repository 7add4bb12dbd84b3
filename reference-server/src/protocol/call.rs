//! A request being served: who asked, and the ways to talk back before the response.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    NAME, Outbox, Outgoing, Request, Revision, RpcError, Server, Session, meta, task::Task,
};

/// The severity of a log message, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl Level {
    pub(super) fn parse(value: &Value) -> Result<Self, RpcError> {
        let level = Self::deserialize(value).ok().filter(|_| value.is_string());
        level.ok_or_else(|| {
            RpcError::invalid_params(
                "The log level must be a syslog level, from debug to emergency",
            )
        })
    }
}

/// What is known of the client, from its handshake or from the request itself.
#[derive(Clone)]
pub struct Client {
    pub revision: Revision,
    pub capabilities: Value,
    pub(super) log_level: Option<Level>,
}

impl Client {
    /// Reads the metadata that every modern request must carry.
    pub fn described_by(request: &Request) -> Result<Self, RpcError> {
        let missing = |key| RpcError::invalid_params(format!("params._meta needs a valid {key}"));
        let version = request
            .meta(meta::PROTOCOL_VERSION)
            .as_str()
            .ok_or_else(|| missing(meta::PROTOCOL_VERSION))?;
        let revision = Revision::parse(version)
            .filter(|revision| revision.is_modern())
            .ok_or_else(|| RpcError::unsupported_version(version))?;
        let capabilities = request.meta(meta::CLIENT_CAPABILITIES).clone();
        if !capabilities.is_object() {
            return Err(missing(meta::CLIENT_CAPABILITIES));
        }
        let log_level = request.params["_meta"]
            .get(meta::LOG_LEVEL)
            .map(Level::parse)
            .transpose()?;
        Ok(Self {
            revision,
            capabilities,
            log_level,
        })
    }
}

/// A request and its surroundings.
#[derive(Clone)]
pub struct Call {
    pub request: Arc<Request>,
    pub client: Client,
    /// The same whenever a proxy delivers this request, so that a write is made only once.
    pub delivery: Option<String>,
    pub(super) session: Arc<Session>,
    pub(super) out: Outbox,
    /// The task that it has become.
    pub(super) task: Option<Arc<Task>>,
}

impl Call {
    pub fn server(&self) -> &Server {
        &self.session.server
    }

    pub fn revision(&self) -> Revision {
        self.client.revision
    }

    /// Sends something ahead of the response. A client that has gone is not the handler's concern.
    pub fn send(&self, outgoing: Outgoing) {
        let _ = self.out.send(outgoing);
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(Outgoing::notification(method, params));
    }

    /// Logs to the client, if it asked for messages this severe.
    pub fn log(&self, level: Level, text: &str) {
        if self.client.log_level.is_some_and(|wanted| level >= wanted) {
            self.notify(
                "notifications/message",
                json!({ "level": level, "logger": NAME, "data": text }),
            );
        }
    }

    /// Reports progress, if the client gave a token for it.
    pub fn progress(&self, done: u64, total: Option<u64>) {
        let token = self.request.meta("progressToken");
        if token.is_string() || token.is_number() {
            let mut params = json!({ "progressToken": token, "progress": done });
            if let Some(total) = total {
                params["total"] = json!(total);
            }
            self.notify("notifications/progress", params);
        }
    }

    /// Sends a request to a legacy client, or to any client of a task, and waits for its result.
    pub async fn ask(&self, method: &str, params: Value) -> Result<Value, String> {
        match &self.task {
            Some(task) => task.ask(method, params).await,
            None => self.session.ask(&self.out, method, params).await,
        }
    }
}
