//! A case's dealings with the stand-in for the server's upstream API.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use serde_json::Value;

use super::scope::{Flow, Halt, Scope};
use crate::case::Case;
use crate::error::Error;
use crate::pattern::{Pattern, Variables};
use crate::protocol::Revision;
use crate::run_log::{Frame, Violation};
use crate::settings::CallReply;
use crate::transport::{Launch, Launcher, Upstream};

/// The stand-in of a case's servers. It does nothing for a case that has none.
pub(super) struct StandIn<'a> {
    launch: &'a Launch,
    upstream: OnceCell<Rc<Upstream>>,
    /// How many requests it had got before the case.
    start: Cell<usize>,
}

impl<'a> StandIn<'a> {
    pub(super) fn new(launch: &'a Launch) -> Self {
        Self {
            launch,
            upstream: OnceCell::new(),
            start: Cell::new(0),
        }
    }

    /// Readies it, before a server is started.
    pub(super) fn begin(
        &self,
        case: &Case,
        revision: Revision,
        launcher: &Launcher,
        variables: &Variables,
    ) -> Flow {
        if case.is_built_in() {
            return Ok(());
        }
        let Some(upstream) = launcher.upstream(self.launch)? else {
            if case.upstream.is_none() {
                return Ok(());
            }
            return Err(Halt::not_applicable(
                "it has an `upstream`, and the stand-in serves only a program that the harness starts on this machine",
            ));
        };
        let invalid = |why: String| {
            let cause = format!("{}: its `upstream` is not valid: {why}", case.location);
            Error::new(cause, "correct the entry, or the variable that it uses")
        };
        let mut script = None;
        if let Some(entries) = &case.upstream {
            let rendered: Result<Vec<_>, _> =
                entries.iter().map(|it| it.render(variables)).collect();
            script = Some(rendered.map_err(|why| invalid(why.to_string()))?);
        }
        let name = format!("{} ({revision})", case.id);
        upstream.begin(name, script.as_deref()).map_err(invalid)?;
        self.start.set(upstream.mark());
        self.upstream.get_or_init(|| upstream);
        Ok(())
    }

    pub(super) fn mark(&self) -> usize {
        self.upstream.get().map_or(0, |upstream| upstream.mark())
    }

    /// Many wrappers pass the stand-in's refusal on as a success, so that counts whatever the reply is.
    pub(super) fn call_reply(&self, message: &Value) -> CallReply {
        let upstream = self.upstream.get();
        let host = upstream.and_then(|it| it.refused_for(self.start.get()));
        let mut refused = host.map(|host| format!("a request to {host}"));
        let has_failed = message["result"]["isError"] == true || message.get("error").is_some();
        if refused.is_none() && has_failed {
            refused = self.launch.last_refusal();
        }
        CallReply {
            message: message.clone(),
            refused,
        }
    }

    /// Shows the exchanges after `mark` in what a step has found.
    pub(super) fn show_exchanges(&self, mark: usize, violations: &mut [Violation]) {
        if let Some(upstream) = self.upstream.get() {
            for violation in violations {
                Frame::insert_upstream(&mut violation.frames, upstream.frames(mark));
            }
        }
    }

    /// Fails the case for each request to a listed host that nothing has answered. That replaces the mismatches
    /// after the `known` violations, since a reply which the case did not mean has caused them.
    pub(super) fn require_answers(
        &self,
        flow: Flow,
        known: Option<usize>,
        scope: &mut Scope<'_>,
    ) -> Flow {
        let unanswered = self.upstream.get().map(|it| it.take_unanswered());
        let unanswered = unanswered.unwrap_or_default();
        if unanswered.is_empty() || matches!(flow, Err(Halt::Error(_))) {
            return flow;
        }
        let has_crashed = matches!(flow, Err(Halt::NoReply));
        if !has_crashed && let Some(known) = known {
            scope.violations.truncate(known);
        }
        for Violation { message, hint, .. } in unanswered {
            let violation = scope.violation("upstream", message);
            scope.violations.push(Violation { hint, ..violation });
        }
        if has_crashed { flow } else { Err(Halt::Failed) }
    }

    /// Matches the requests that it has got during the case.
    pub(super) fn expect(
        &self,
        url: &str,
        method: Option<&str>,
        expect: &Pattern,
        scope: &mut Scope<'_>,
    ) -> Flow {
        let Some(upstream) = self.upstream.get() else {
            return Err("the case has no stand-in".to_owned().into());
        };
        let requests = Value::Array(upstream.requests(self.start.get(), method, url)?);
        scope.expect("upstream requests", &requests, expect, |violation| {
            violation.frames = upstream.frames(self.start.get());
        })
    }
}

impl Drop for StandIn<'_> {
    fn drop(&mut self) {
        if let Some(upstream) = self.upstream.get() {
            upstream.end();
        }
    }
}
