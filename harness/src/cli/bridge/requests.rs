//! Carrying out what a test asks for, and telling it what went wrong meanwhile.

use std::cell::{Cell, RefCell};

use serde_json::{Map, Value, json};

use super::protocol::{self, Failure, Request};
use super::upstream::TestUpstream;
use crate::error::Error;
use crate::protocol::{ListKind, payload};
use crate::report::terminal::Terminal;
use crate::runner::{Driven, Lost};
use crate::verdict::{self, Policy, Status};
use crate::{secrets, text};

pub(super) struct Bridge<'a> {
    server: &'a Driven<'a>,
    policy: &'a Policy,
    /// The findings since the last check. A test may have caught the error that first told of one.
    unchecked: RefCell<Vec<String>>,
    calls: Cell<u64>,
    upstream: TestUpstream,
}

impl From<Lost> for Failure {
    fn from(lost: Lost) -> Self {
        match lost {
            Lost::Fault(message) => {
                Self::Finding(text::inert(&secrets::mask(&message)).into_owned())
            }
            Lost::Error(error) => Self::Error(error),
        }
    }
}

impl<'a> Bridge<'a> {
    pub(super) fn new(server: &'a Driven<'a>, policy: &'a Policy) -> Self {
        Self {
            server,
            policy,
            unchecked: RefCell::default(),
            calls: Cell::new(0),
            upstream: TestUpstream::default(),
        }
    }

    /// A finding takes the place of the value, so that it fails the test at the line that caused it.
    pub(super) async fn reply_to(&self, line: Vec<u8>) -> Value {
        let (id, request) = protocol::parse(&line);
        let is_check = matches!(request, Ok(Request::Check | Request::Close));
        let mut outcome = match request {
            Ok(request) => self.carry_out(request).await,
            Err(error) => Err(error.into()),
        };
        let findings: Vec<String> = self
            .new_findings()
            .into_iter()
            .chain(self.upstream.take_unanswered())
            .collect();
        if !findings.is_empty() {
            outcome = Err(Failure::Finding(findings.join("\n\n")));
        }
        let unchecked = &mut *self.unchecked.borrow_mut();
        if let Err(Failure::Finding(text)) = &outcome
            && !unchecked.contains(text)
        {
            unchecked.push(text.clone());
        }
        if is_check && !unchecked.is_empty() {
            outcome = Err(Failure::Finding(std::mem::take(unchecked).join("\n\n")));
        }
        let notes = self
            .server
            .take_notes()
            .into_iter()
            .chain(self.upstream.take_notes());
        let notes = notes.map(|note| text::inert(&secrets::mask(&note)).into_owned());
        protocol::reply(id, outcome, notes.collect())
    }

    /// The text of what is red among the violations since this was last asked.
    fn new_findings(&self) -> Option<String> {
        // Deciding never raises a level, and would be most of the cost of a call that only earns advice.
        let log = self
            .server
            .take_log(|level| Status::from(level) >= self.policy.fail_on)?;
        let report = verdict::decide(&log, self.policy).report;
        let terminal = Terminal::plain(&|_, _| String::new());
        let text = terminal.findings(report.results.iter().filter(|one| report.is_red(one)));
        (!text.is_empty()).then(|| text.trim().to_owned())
    }

    async fn carry_out(&self, request: Request) -> Result<Value, Failure> {
        let server = self.server;
        // Even a test that scripts nothing is told which requests were refused.
        if !matches!(request, Request::Check | Request::Close | Request::Reset) {
            self.upstream.find(server).await?;
        }
        match request {
            Request::Start => {
                let info = &server.start().await?.info;
                let revision = info.revision.as_str();
                return Ok(
                    json!({"revision": revision, "info": info.implementation, "capabilities": info.capabilities}),
                );
            }
            Request::List { kind } => return self.list(&kind).await,
            Request::Call { name, arguments } => return self.call(name, arguments).await,
            Request::Send { method, params } => {
                return self.send(&method, params.map(Value::from)).await;
            }
            Request::Notifications { method } => return self.messages(false, method).await,
            Request::Requests { method } => return self.messages(true, method).await,
            Request::Stderr => return Ok(server.stderr().into()),
            Request::UpstreamRequests => return Ok(self.upstream.requests()?),
            Request::ScriptUpstream { entry } => self.upstream.script(&entry)?,
            Request::Declare { capabilities } => server.declare(capabilities),
            Request::Answer { results, .. } if results.is_empty() => {
                return Err(Error::new("the answer has no result", "give at least one").into());
            }
            Request::Answer { method, results } => server.answer(method, results),
            Request::Restart { kill } => server.restart(kill).await?,
            Request::Reset => {
                server.reset();
                self.upstream.reset();
            }
            Request::Check => server.settle().await?,
            Request::Close => server.close().await?,
        }
        Ok(Value::Null)
    }

    async fn list(&self, kind: &str) -> Result<Value, Failure> {
        let Some(kind) = ListKind::ALL.into_iter().find(|one| one.name() == kind) else {
            let fix = "ask for tools, resources, templates or prompts";
            return Err(Error::new(format!("there is no list of `{kind}`"), fix).into());
        };
        let items = self.server.list(kind).await?.map_err(Failure::Refusal)?;
        Ok(items.into())
    }

    async fn send(&self, method: &str, params: Option<Value>) -> Result<Value, Failure> {
        let reply = self.server.request(method, params).await?;
        reply.map_err(Failure::Refusal)
    }

    async fn call(&self, name: String, arguments: Map<String, Value>) -> Result<Value, Failure> {
        self.calls.update(|count| count + 1);
        // A server reports progress only to a request that has a token.
        let token = format!("call-{}", self.calls.get());
        let params =
            json!({"name": name, "arguments": arguments, "_meta": {"progressToken": token}});
        let (seen, mark) = (self.server.message_count(), self.upstream.mark());
        let reply = self.server.request("tools/call", Some(params)).await?;
        let error = match &reply {
            Ok(result) => (result["isError"] == true).then_some(result),
            Err(refusal) => Some(refusal),
        };
        if let Some(error) = error
            && let Some(finding) = self.upstream.missed_script(mark, &error.to_string())
        {
            return Err(Failure::Finding(finding));
        }
        let result = reply.map_err(Failure::Refusal)?;

        let messages = self.server.messages_after(seen).into_iter();
        let progress: Vec<Value> = messages
            .filter(|one| one["method"] == "notifications/progress")
            .filter(|one| one["params"]["progressToken"] == token.as_str())
            .map(|mut one| one["params"].take())
            .collect();
        let texts: Vec<&str> = payload::texts(&result).map(|(_, text)| text).collect();
        let text = texts.join("\n");
        let data = payload::unwrapped(&result)
            .or_else(|| Some(payload::find(&result).1?.into_owned()))
            .or_else(|| (!texts.is_empty()).then(|| text.as_str().into()));
        let is_error = result["isError"] == true;
        Ok(
            json!({"isError": is_error, "payload": data, "text": text, "progress": progress, "raw": result}),
        )
    }

    async fn messages(&self, are_requests: bool, method: Option<String>) -> Result<Value, Failure> {
        // A notification often follows the reply that caused it.
        self.server.fence().await?;
        let mut found = Vec::new();
        for mut message in self.server.messages_after(0) {
            let is_wanted = method
                .as_ref()
                .is_none_or(|name| message["method"] == name.as_str());
            if is_wanted && message.get("id").is_some() == are_requests {
                let params = message.get_mut("params").map_or(json!({}), Value::take);
                found.push(json!({"method": message["method"], "params": params}));
            }
        }
        Ok(found.into())
    }
}
