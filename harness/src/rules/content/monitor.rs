//! Hands each event of a connection to the rules that it concerns.

use serde_json::{Map, Value};

use super::apps::{self, Apps};
use super::batches::Batches;
use super::capabilities::{Capabilities, changed_list};
use super::elicitation::Elicitations;
use super::envelope::{self, Call, ResponseBody};
use super::era::EraInForce;
use super::invalid_input::InvalidInputs;
use super::listings::Listings;
use super::logging::Logging;
use super::place::Place;
use super::progress::Progress;
use super::resource_updates::ResourceUpdates;
use super::result_type::{self, ResultType};
use super::server_requests::{self, NONE_SENT, NOT_EARLY, ServerRequests};
use super::shape::Judge;
use super::shapes::{MATCH_SCHEMA, input_requests, notifications, results};
use super::skills::Skills;
use super::subscriptions::Subscriptions;
use super::tasks::Tasks;
use super::tool_results::{self, OutputSchemas};
use super::{error_codes, input_required, version};
use crate::json::brief;
use crate::protocol::{ListKind, Revision, capability_of, extension};
use crate::rules::{Notes, Request, Traffic};
use crate::run_log::Frame;

/// Watches one connection.
#[derive(Default)]
pub(crate) struct Monitor {
    era: EraInForce,
    /// The capabilities in the harness's `initialize`.
    client: Value,
    sent_initialized: bool,
    /// The harness has asked for more than a ping ahead of that, and so has invited the server's own requests.
    asked_early: bool,
    closing: bool,
    /// The size of the latest line.
    line_bytes: usize,
    /// A key that the input requests in the latest line have twice.
    repeated_key: Option<String>,
    /// The latest page of a list was served in the connection's own era.
    listing_is_bound: bool,
    apps: Apps,
    batches: Batches,
    capabilities: Capabilities,
    elicitations: Elicitations,
    invalid_inputs: InvalidInputs,
    listings: Listings,
    logging: Logging,
    output_schemas: OutputSchemas,
    progress: Progress,
    resource_updates: ResourceUpdates,
    server_requests: ServerRequests,
    skills: Skills,
    subscriptions: Subscriptions,
    tasks: Tasks,
}

impl Monitor {
    pub(crate) fn observe(&mut self, traffic: Traffic<'_>, notes: &mut Notes) {
        match traffic {
            Traffic::SentRequest(request) => self.sent(request),
            Traffic::SentNotification(message) => match message["method"].as_str() {
                Some("notifications/initialized") => self.sent_initialized = true,
                Some("notifications/cancelled") => {
                    self.subscriptions
                        .client_cancelled(&message["params"]["requestId"]);
                }
                _ => {}
            },
            Traffic::SentResponse(message) => self.server_requests.settled(&message["id"]),
            Traffic::SentBatch(messages) => self.batches.sent(messages),
            Traffic::SentInvalid(kind, frame) => {
                self.invalid_inputs.sent(kind, frame);
                self.batches.sent_invalid(kind, frame);
            }
            Traffic::Line(line) => {
                self.line_bytes = line.len();
                self.repeated_key = input_required::repeated_key(line);
            }
            Traffic::Batch(messages) => self.batches.array(messages, notes),
            Traffic::Response {
                message,
                request,
                frame,
            } => {
                self.batches.response(message, request, notes);
                match request {
                    Some(request) => self.response(message, request, frame, notes),
                    None => self.response_to_invalid(message, frame, notes),
                }
            }
            Traffic::ServerInitiated { message, frame } => {
                self.server_initiated(message, frame, notes)
            }
            Traffic::Listing(listing) if self.listing_is_bound => {
                self.listings.walked(listing, notes)
            }
            Traffic::Listing(_) => {}
            Traffic::Closing => self.closing = true,
            Traffic::Ended => self.subscriptions.ended(notes),
        }
    }

    fn sent(&mut self, request: &Request) {
        if request.method == "initialize" {
            self.client = request.params["capabilities"].clone();
        }
        if !self.sent_initialized && self.era.agreed && request.method != "ping" {
            self.asked_early = true;
        }
        // A tool may change a skill's files.
        if request.method == "tools/call" {
            self.skills = Skills::default();
        }
        self.era.sent(request);
        self.listings.sent(request);
        self.logging.sent(request);
        self.progress.sent(request);
        self.resource_updates.sent(request);
        self.subscriptions.sent(request);
        self.tasks.sent(request);
    }

    fn response_to_invalid(&mut self, message: &Value, frame: &Frame, notes: &mut Notes) {
        let at = Place::message("invalid input");
        let outcome = envelope::response(message, &at, notes);
        if let ResponseBody::Error(error) = outcome {
            error_codes::message(error, None, &at.member("error"), notes);
        }
        self.invalid_inputs
            .replied(message, &outcome, frame, self.era.agreed, notes);
    }

    fn response(&mut self, message: &Value, request: &Request, frame: &Frame, notes: &mut Notes) {
        let at = Place::message(&request.method);
        let outcome = envelope::response(message, &at, notes);
        let succeeded = message["result"].is_object();
        if self.era.agreed && !self.sent_initialized {
            notes.held(&NOT_EARLY);
        }
        let is_bound = self.era.binds_reply(request, notes.revision);
        self.era.answered(request, succeeded);
        if ListKind::of_method(&request.method).is_some() {
            self.listing_is_bound = is_bound;
        }
        let can_log = is_bound && self.capabilities.declares("logging") == Some(true);
        self.logging.answered(request, succeeded, can_log, notes);
        self.progress.answered(request, message, notes);
        self.tasks.settled(request);
        if let ResponseBody::Error(error) = outcome {
            error_codes::message(error, Some(request), &at.member("error"), notes);
        }
        if !is_bound {
            return;
        }
        notes.held(&NONE_SENT);
        self.subscriptions
            .answered(request, &outcome, frame, self.closing, notes);
        match outcome {
            ResponseBody::Result(result) => {
                self.result(result, request, frame, &at.member("result"), notes)
            }
            // Refusing discovery is how a legacy server shows itself, with any code it likes.
            ResponseBody::Error(_)
                if request.method == "server/discover" && !self.era.served_modern => {}
            ResponseBody::Error(error) => {
                let at = at.member("error");
                error_codes::code(error, request, self.closing, &at, notes);
                self.elicitations.failed(error, &at, notes);
                self.tasks
                    .refused(request, error, &at.member("code"), notes);
            }
            ResponseBody::Unreadable => {}
        }
    }

    fn result(
        &mut self,
        result: &Value,
        request: &Request,
        frame: &Frame,
        at: &Place<'_>,
        notes: &mut Notes,
    ) {
        let (method, revision) = (request.method.as_str(), notes.revision);
        if is_wrapped_error(result) && results::of(method, revision).is_some() {
            let violation = at.violation(format!(
                "the error {} is inside the `result` of `{method}`",
                brief(&result["error"])
            ));
            // Blamed on the code, so that no case reports the missing error again.
            let violation = violation
                .at("/error/code")
                .hint("Send `error` in place of `result`, not inside it.");
            return notes.broke(&MATCH_SCHEMA, violation);
        }
        let kind = if revision.is_modern() {
            result_type::judge(request, result, &self.capabilities, at, notes)
        } else {
            ResultType::Complete
        };
        let mut judge = Judge::new(notes, &request.params);
        judge.shape(&results::ANY_RESULT, result, at, &MATCH_SCHEMA);
        let name = request.params["name"]
            .as_str()
            .filter(|_| input_required::may_ask(method));
        let owned = at.owned_by(name.unwrap_or_default());
        let inside = if name.is_some() { &owned } else { at };
        let is_task = revision == Revision::V2025_11_25
            && request.params.get("task").and(result.get("task")).is_some();
        let is_undeclared = capability_of(method)
            .is_some_and(|capability| self.capabilities.declares(capability) == Some(false));
        match (kind, results::of(method, revision)) {
            (ResultType::InputRequired, _) => {
                input_required::result(
                    &mut judge,
                    method,
                    result,
                    self.repeated_key.as_deref(),
                    inside,
                );
            }
            _ if is_task => {
                judge.shape(&results::CREATED_TASK, result, inside, &MATCH_SCHEMA);
                self.tasks
                    .created(request, &result["task"], &inside.member("task"), notes);
            }
            (ResultType::Task, _) => self.tasks.created(request, result, inside, notes),
            // A server that answers every unknown method so has one fault, which a case reports.
            (ResultType::Complete, _) if is_undeclared && is_hollow(result) => {}
            (ResultType::Complete, Some((shape, rule))) => {
                judge.shape(shape, result, inside, rule);
                match (method, name) {
                    ("initialize" | "server/discover", _) => self.capabilities.learn(result, notes),
                    ("tools/list", _) => {
                        self.tools_listed(&result["tools"], &at.member("tools"), notes)
                    }
                    ("tools/call", Some(tool)) => {
                        self.tasks.ran_directly(request, result, inside, notes);
                        self.tool_returned(tool, result, frame, inside, notes);
                    }
                    ("resources/list", _) => self.apps.resources_listed(
                        &result["resources"],
                        &at.member("resources"),
                        notes,
                    ),
                    ("resources/read", _) => {
                        let (contents, at) = (&result["contents"], at.member("contents"));
                        apps::read(contents, &at, notes);
                        self.skills
                            .read(&request.params["uri"], contents, &at, notes);
                    }
                    _ => {}
                }
            }
            (ResultType::Complete, None) => {
                self.resource_updates.succeeded(request);
                if self
                    .capabilities
                    .extensions()
                    .any(|id| id == extension::SKILLS)
                {
                    self.skills.answered(request, result, at, notes);
                }
            }
            (ResultType::Other, _) => {}
        }
        if method.starts_with("tasks/") {
            self.task_result(result, request, frame, at, notes);
        }
    }

    /// The outcome of a task is held to the same rules as that of a plain call.
    fn task_result(
        &mut self,
        result: &Value,
        request: &Request,
        frame: &Frame,
        at: &Place<'_>,
        notes: &mut Notes,
    ) {
        let repeated_key = self.repeated_key.as_deref();
        let Some(tool) = self
            .tasks
            .answered(request, result, repeated_key, at, notes)
        else {
            return;
        };
        let (result, at) = if notes.revision.is_modern() {
            (&result["result"], at.member("result"))
        } else {
            (result, *at)
        };
        let at = at.owned_by(&tool);
        if let Some((shape, rule)) = results::of("tools/call", notes.revision) {
            Judge::new(notes, &Value::Null).shape(shape, result, &at, rule);
        }
        self.tool_returned(&tool, result, frame, &at, notes);
    }

    fn tools_listed(&mut self, tools: &Value, at: &Place<'_>, notes: &mut Notes) {
        let declares = |path| self.capabilities.declares(path);
        self.output_schemas.listed(tools);
        self.tasks
            .tools_listed(tools, declares("tasks.requests.tools.call"), at, notes);
        self.apps
            .tools_listed(tools, declares("resources"), at, notes);
    }

    fn tool_returned(
        &mut self,
        tool: &str,
        result: &Value,
        frame: &Frame,
        at: &Place<'_>,
        notes: &mut Notes,
    ) {
        self.output_schemas.called(tool, result, at, notes);
        self.capabilities.tool_returned(result, at, frame, notes);
        self.apps.called(tool, result, at, notes);
        tool_results::size(result, self.line_bytes, at, notes);
    }

    fn server_initiated(&mut self, message: &Value, frame: &Frame, notes: &mut Notes) {
        let at = Place::message(message["method"].as_str().unwrap_or("method"));
        let Some(call) = envelope::call(message, &at, notes) else {
            return;
        };
        if !self.era.binds_server_initiated(notes.revision) {
            return;
        }
        if call.id.is_some() && notes.revision.is_modern() {
            let violation = at
                .member("id")
                .violation(format!("the server sent a `{}` request", call.method));
            return notes.broke(&NONE_SENT, violation);
        }
        if let Some(params) = call.params.filter(|params| params.is_object()) {
            let mut judge = Judge::new(notes, &Value::Null);
            judge.shape(
                &notifications::ANY_PARAMS,
                params,
                &at.member("params"),
                &MATCH_SCHEMA,
            );
        }
        if call.id.is_some() {
            self.server_requests.received(message, &at, notes);
            self.request(&call, &at, notes);
        } else {
            self.notification(&call, frame, &at, notes);
        }
    }

    fn request(&mut self, call: &Call<'_>, at: &Place<'_>, notes: &mut Notes) {
        let method = call.method;
        if method != "ping" && !self.asked_early {
            notes.check(&NOT_EARLY, self.sent_initialized, || {
                at.member("method").violation(format!(
                    "`{method}` came before `notifications/initialized` was sent"
                ))
            });
        }
        let standard =
            input_requests::of(method, call.params.unwrap_or(&Value::Null), notes.revision);
        if !standard.is_some_and(|(first, ..)| version::method(method, first, at, notes)) {
            return;
        }
        let is_declared = server_requests::negotiated(method, &self.client, at, notes);
        if let Some(params) = call.params {
            self.elicitations.issued(params);
            self.tasks
                .server_asked(method, params, &at.member("params"), notes);
            let client = is_declared.then_some(&self.client);
            input_required::params(
                &mut Judge::new(notes, &Value::Null),
                method,
                params,
                client,
                &at.member("params"),
            );
        }
    }

    fn notification(&mut self, call: &Call<'_>, frame: &Frame, at: &Place<'_>, notes: &mut Notes) {
        let (method, revision) = (call.method, notes.revision);
        if !revision.is_modern() && input_requests::of(method, &Value::Null, revision).is_some() {
            return notes.broke(
                &MATCH_SCHEMA,
                at.member("id")
                    .field_violation("is missing from this request"),
            );
        }
        let standard = notifications::of(method, revision);
        if standard.is_some_and(|(first, ..)| !version::method(method, first, at, notes)) {
            return;
        }
        let is_early = !self.era.agreed && !self.sent_initialized && self.era.requests_sent <= 1;
        self.capabilities.notified(method, is_early, frame, notes);
        if let Some(kind) = changed_list(method) {
            self.listings.changed(kind);
            if kind == ListKind::Tools {
                self.output_schemas = OutputSchemas::default();
            }
            if kind == ListKind::Resources {
                self.skills = Skills::default();
            }
        }
        let Some(params) = call.params else {
            return;
        };
        let at = at.member("params");
        if let Some((_, shape, rule)) = standard {
            let none = Value::Object(Map::new());
            let given = if params.is_null() { &none } else { params };
            Judge::new(notes, &Value::Null).shape(shape, given, &at, rule);
        }
        let name = method.strip_prefix("notifications/").unwrap_or_default();
        let task_status = if revision.is_modern() {
            "tasks"
        } else {
            "tasks/status"
        };
        if name == task_status {
            self.tasks.notified(params, &at, notes);
        }
        match name {
            "message" => self
                .logging
                .notified(params, self.subscriptions.any_open(), &at, notes),
            "progress" => self.progress.notified(params, &at, notes),
            "cancelled" if revision.is_modern() => {
                self.subscriptions.server_cancelled(params, &at, notes)
            }
            _ if revision.is_modern() => {
                self.subscriptions
                    .notified(method, params, &self.capabilities, &at, notes)
            }
            "cancelled" => self.server_requests.cancelled(params, &at, notes),
            "elicitation/complete" => self.elicitations.completed(params, &at, notes),
            // Without the capability, that is the fault.
            "resources/updated"
                if self.capabilities.declares("resources.subscribe") == Some(true) =>
            {
                self.resource_updates.notified(params, &at, notes);
            }
            _ => {}
        }
    }
}

fn is_wrapped_error(result: &Value) -> bool {
    let mut members = result.as_object().into_iter().flatten();
    result["error"]["code"].is_i64()
        && members.all(|(name, _)| ["_meta", "error", "resultType"].contains(&name.as_str()))
}

/// Whether a result has only the members that any result may have.
fn is_hollow(result: &Value) -> bool {
    let mut members = result.as_object().into_iter().flatten();
    members.all(|(name, _)| ["_meta", "resultType"].contains(&name.as_str()))
}
