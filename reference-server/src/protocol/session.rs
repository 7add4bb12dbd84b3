//! One connection: its handshake, if it makes one, and the requests in flight in each direction.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::AbortHandle,
};

use super::{
    Call, Change, Client, Frame, Id, Level, Message, Outbox, Outgoing, Request, Revision, RpcError,
    Server, methods,
};
use crate::util::{lock, raised};

/// The message with which a batch is refused as a whole.
pub const NO_BATCHES: &str = "Only revision 2025-03-26 has batches";
/// How long a client gets to answer. A person may be filling in a form.
const ASK_TIMEOUT: Duration = Duration::from_secs(120);

/// A connection in either era. Each request is served in a task of its own.
pub struct Session {
    pub(super) server: Arc<Server>,
    state: Mutex<State>,
    closed: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    /// Set by `initialize`.
    client: Option<Client>,
    /// Set by `notifications/initialized`.
    ready: bool,
    /// Takes the notifications that belong to no request.
    notices: Option<Outbox>,
    subscribed: HashSet<String>,
    running: HashMap<Id, (Arc<Request>, AbortHandle)>,
    asked: HashMap<u64, oneshot::Sender<Result<Value, Value>>>,
    last_asked: u64,
}

impl Session {
    pub fn new(server: Arc<Server>, notices: Option<Outbox>) -> Arc<Self> {
        let state = Mutex::new(State {
            notices,
            ..State::default()
        });
        Arc::new(Self {
            server,
            state,
            closed: watch::channel(false).0,
        })
    }

    /// The revision that `initialize` settled on.
    pub fn revision(&self) -> Option<Revision> {
        lock(&self.state)
            .client
            .as_ref()
            .map(|client| client.revision)
    }

    /// Acts on a frame without waiting. `out` is dropped when all that it caused has been sent.
    pub fn receive(self: &Arc<Self>, frame: Frame, out: Outbox, delivery: Option<&str>) {
        let messages = match frame {
            Frame::Single(message) => return self.receive_one(message, out, delivery),
            Frame::Batch(messages) => messages,
        };
        if self.revision() != Some(Revision::V2025_03_26) {
            return self.refuse(None, &RpcError::invalid_request(NO_BATCHES), &out);
        }
        if messages.is_empty() {
            return self.refuse(
                None,
                &RpcError::invalid_request("A batch must not be empty"),
                &out,
            );
        }
        let (parts, gathered) = mpsc::unbounded_channel();
        for message in messages {
            self.receive_one(message, parts.clone(), delivery);
        }
        tokio::spawn(answer_as_array(gathered, out));
    }

    /// Marks the end of the client's input: subscriptions end, and other requests run to their answers.
    pub fn close(&self) {
        self.closed.send_replace(true);
        lock(&self.state).notices = None;
    }

    /// Abandons, unanswered, the requests in flight that `which` picks.
    pub fn cancel_where(&self, which: impl Fn(&Request) -> bool) {
        for (_, (_, task)) in lock(&self.state)
            .running
            .extract_if(|_, (request, _)| which(request))
        {
            task.abort();
        }
    }

    pub(super) async fn closed(&self) {
        raised(&self.closed).await;
    }

    fn receive_one(self: &Arc<Self>, message: Message, out: Outbox, delivery: Option<&str>) {
        if let Some(id) = message.cancels() {
            return self.cancel_where(|request| request.id == id);
        }
        match message {
            Message::Request(request) => self.start(request, out, delivery),
            Message::Notification { method, .. } => {
                lock(&self.state).ready |= method == "notifications/initialized"
            }
            Message::Response { id, outcome } => {
                let number = id.and_then(|id| id.to_value().as_u64());
                if let Some(asker) =
                    number.and_then(|number| lock(&self.state).asked.remove(&number))
                {
                    let _ = asker.send(outcome);
                }
            }
            Message::Invalid { id, error } => self.refuse(id.as_ref(), &error, &out),
        }
    }

    fn refuse(&self, id: Option<&Id>, error: &RpcError, out: &Outbox) {
        // JSON-RPC writes an unreadable id as null. MCP leaves it out from 2025-11-25.
        let unreadable = self
            .revision()
            .filter(|revision| *revision < Revision::V2025_11_25)
            .map(|_| "null");
        let _ = out.send(Outgoing::error(id.map(Id::as_json).or(unreadable), error));
    }

    fn start(self: &Arc<Self>, request: Request, out: Outbox, delivery: Option<&str>) {
        // What changes the session is done here, so that the very next request sees it.
        if let Some(outcome) = self.configure(&request) {
            let _ = out.send(Outgoing::response(&request.id, outcome));
            return;
        }
        let client = match self.client_of(&request) {
            Ok(client) => client,
            Err(error) => return self.refuse(Some(&request.id), &error, &out),
        };
        let request = Arc::new(request);
        let delivery = delivery.map(|key| format!("{key}/{}", request.id.as_json()));
        let call = Call {
            request: request.clone(),
            client,
            delivery,
            session: self.clone(),
            out,
            task: None,
        };
        let task = tokio::spawn(async move {
            let _answer = AnswerOnPanic(&call);
            let outcome = methods::serve(&call).await;
            lock(&call.session.state).running.remove(&call.request.id);
            call.send(Outgoing::response(&call.request.id, outcome));
        });
        lock(&self.state)
            .running
            .insert(request.id.clone(), (request, task.abort_handle()));
    }

    fn client_of(&self, request: &Request) -> Result<Client, RpcError> {
        if request.is_modern() {
            return Client::described_by(request);
        }
        match &lock(&self.state).client {
            Some(client) => Ok(client.clone()),
            None if request.method == "ping" => Ok(Client {
                revision: Revision::LAST_LEGACY,
                capabilities: json!({}),
                log_level: None,
            }),
            None => Err(RpcError::invalid_params(
                "Send initialize first, or put the protocol version and client capabilities in _meta",
            )),
        }
    }

    /// Serves the legacy methods that change the session, and no others.
    fn configure(self: &Arc<Self>, request: &Request) -> Option<Result<Value, RpcError>> {
        if request.is_modern() {
            return None;
        }
        if request.method == "initialize" {
            return Some(self.initialize(request));
        }
        let state = &mut *lock(&self.state);
        let client = state.client.as_mut()?;
        let done = match request.method.as_str() {
            "logging/setLevel" => {
                Level::parse(&request.params["level"]).map(|level| client.log_level = Some(level))
            }
            "resources/subscribe" => request.string("uri").and_then(|uri| {
                self.server
                    .catalog
                    .resource(uri)
                    .ok_or_else(|| RpcError::resource_not_found(client.revision, uri))?;
                state.subscribed.insert(uri.to_owned());
                Ok(())
            }),
            "resources/unsubscribe" => request
                .string("uri")
                .map(|uri| _ = state.subscribed.remove(uri)),
            _ => return None,
        };
        Some(done.map(|()| json!({})))
    }

    fn initialize(self: &Arc<Self>, request: &Request) -> Result<Value, RpcError> {
        let offered = Revision::parse(request.string("protocolVersion")?);
        let revision = offered
            .filter(|revision| !revision.is_modern())
            .unwrap_or(Revision::LAST_LEGACY);
        let capabilities = request.params["capabilities"].clone();
        if !capabilities.is_object() {
            return Err(RpcError::invalid_params(
                "params.capabilities must be an object",
            ));
        }
        match self.revision() {
            None => {
                lock(&self.state).client = Some(Client {
                    revision,
                    capabilities,
                    log_level: Some(Level::Info),
                });
                self.relay_changes();
            }
            // A gateway repeats the handshake for each client that shares the process. Nothing is reset.
            Some(agreed) if agreed == revision => {}
            Some(_) => {
                return Err(RpcError::invalid_request(
                    "The session is already initialized with another revision",
                ));
            }
        }
        Ok(json!({
            "protocolVersion": revision.name(),
            "capabilities": self.server.capabilities(revision),
            "serverInfo": self.server.info(),
            "instructions": self.server.catalog.instructions,
        }))
    }

    fn relay_changes(self: &Arc<Self>) {
        let (session, mut changes) = (self.clone(), self.server.changes());
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    change = changes.recv() => if let Ok(change) = change { session.relay(&change) },
                    () = session.closed() => return,
                }
            }
        });
    }

    fn relay(&self, change: &Change) {
        let state = lock(&self.state);
        let wanted = match change {
            Change::Resource(uri) => state.subscribed.contains(uri),
            _ => state.ready,
        };
        if wanted && let Some(notices) = &state.notices {
            let _ = notices.send(change.notification(json!({})));
        }
    }

    pub(super) async fn ask(
        &self,
        out: &Outbox,
        method: &str,
        params: Value,
    ) -> Result<Value, String> {
        let (asker, answer) = oneshot::channel();
        let id = {
            let mut state = lock(&self.state);
            if !state.ready {
                return Err("the client has not sent notifications/initialized".into());
            }
            state.last_asked += 1;
            let id = state.last_asked;
            state.asked.insert(id, asker);
            id
        };
        let _question = Question {
            session: self,
            out,
            id,
        };
        let _ = out.send(Outgoing::Message(
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string(),
        ));
        tokio::select! {
            biased;
            Ok(outcome) = answer => outcome.map_err(|error| format!("the client refused {method}: {}", error["message"])),
            () = self.closed() => Err(format!("the client left before it answered {method}")),
            () = tokio::time::sleep(ASK_TIMEOUT) => Err(format!("the client did not answer {method} in time")),
        }
    }
}

/// Keeps a fault in a handler, or in a library under it, from leaving the client waiting.
struct AnswerOnPanic<'a>(&'a Call);

impl Drop for AnswerOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let error = RpcError::internal("The server failed; its stderr says why");
            self.0
                .send(Outgoing::response(&self.0.request.id, Err(error)));
        }
    }
}

/// A request to the client, which is cancelled if the server stops waiting for it.
struct Question<'a> {
    session: &'a Session,
    out: &'a Outbox,
    id: u64,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        if lock(&self.session.state).asked.remove(&self.id).is_some() {
            let params = json!({ "requestId": self.id, "reason": "The server no longer waits for the answer" });
            let _ = self
                .out
                .send(Outgoing::notification("notifications/cancelled", params));
        }
    }
}

async fn answer_as_array(mut parts: mpsc::UnboundedReceiver<Outgoing>, out: Outbox) {
    let mut responses = Vec::new();
    while let Some(part) = parts.recv().await {
        match part {
            Outgoing::Response { json, .. } => responses.push(json),
            other => _ = out.send(other),
        }
    }
    if !responses.is_empty() {
        let _ = out.send(Outgoing::Response {
            json: format!("[{}]", responses.join(",")),
            error: None,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Catalog, Tool, code};

    #[tokio::test]
    async fn a_handler_that_panics_is_answered() {
        let mut catalog = Catalog::default();
        let definition = json!({ "name": "broken", "inputSchema": {} });
        catalog
            .tools
            .push(Tool::new(definition, |_, _| async { panic!("on purpose") }));
        let session = Session::new(Arc::new(Server::new("1.0.0".into(), catalog)), None);
        let (out, mut sent) = mpsc::unbounded_channel();
        for (method, params) in [
            (
                "initialize",
                json!({ "protocolVersion": "2025-11-25", "capabilities": {} }),
            ),
            ("tools/call", json!({ "name": "broken" })),
        ] {
            let request =
                json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
            session.receive(
                Frame::parse(request.to_string().as_bytes()),
                out.clone(),
                None,
            );
        }
        drop(out);
        sent.recv().await;
        assert!(matches!(
            sent.recv().await,
            Some(Outgoing::Response {
                error: Some(code::INTERNAL_ERROR),
                ..
            })
        ));
    }
}
