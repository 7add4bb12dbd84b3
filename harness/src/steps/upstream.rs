//! A case's dealings with the stand-in for the server's upstream API.

use std::rc::Rc;

use serde_json::Value;

use super::case_run::CaseRun;
use super::scope::{Flow, Halt, Place, Scope};
use crate::error::Error;
use crate::pattern::{Pattern, Template};
use crate::run_log::{Frame, Skip, Violation};
use crate::settings::CallReply;
use crate::transport::Upstream;

/// The stand-in of a case's servers.
pub(super) struct CaseUpstream {
    upstream: Rc<Upstream>,
    /// How many requests it had got before the case.
    start: usize,
}

impl Drop for CaseUpstream {
    fn drop(&mut self) {
        self.upstream.end();
    }
}

impl<'a> CaseRun<'a> {
    /// Readies the case's stand-in, if it has one, before a server is started.
    pub(super) fn begin_upstream(&self, scope: &Scope<'a>) -> Flow {
        if self.case.is_built_in() {
            return Ok(());
        }
        let Some(upstream) = self.context.launcher.upstream(&self.surroundings.launch)? else {
            if self.case.upstream.is_none() {
                return Ok(());
            }
            return Err(Halt::Skip(Skip::NotApplicable(
                "it has an `upstream`, and the stand-in serves only a program that the harness starts on this machine".to_owned(),
            )));
        };
        let invalid = |why: String| {
            let cause = format!("{}: its `upstream` is not valid: {why}", self.case.location);
            Error::new(cause, "correct the entry, or the variable that it uses")
        };
        let mut script = None;
        if let Some(entries) = &self.case.upstream {
            let rendered = entries.iter().map(|entry| entry.render(&scope.variables));
            let rendered: Result<Vec<_>, _> = rendered.collect();
            script = Some(rendered.map_err(|why| invalid(why.to_string()))?);
        }
        let name = format!("{} ({})", self.case.id, self.server_info.revision);
        upstream.begin(name, script.as_deref()).map_err(invalid)?;
        let start = upstream.mark();
        self.upstream
            .get_or_init(|| CaseUpstream { upstream, start });
        Ok(())
    }

    pub(super) fn upstream_mark(&self) -> usize {
        self.upstream.get().map_or(0, |it| it.upstream.mark())
    }

    /// Many wrappers pass the stand-in's refusal on as a success, so that counts whatever the reply is.
    pub(super) fn call_reply(&self, message: &Value) -> CallReply {
        let upstream = self.upstream.get();
        let host = upstream.and_then(|it| it.upstream.refused_for(it.start));
        let mut refused = host.map(|host| format!("a request to {host}"));
        let has_failed = message["result"]["isError"] == true || message.get("error").is_some();
        if refused.is_none() && has_failed {
            refused = self.surroundings.launch.last_refusal();
        }
        CallReply {
            message: message.clone(),
            refused,
        }
    }

    /// Shows the exchanges after `mark` in what a step has found.
    pub(super) fn show_upstream(&self, mark: usize, violations: &mut [Violation]) {
        if let Some(CaseUpstream { upstream, .. }) = self.upstream.get() {
            for violation in violations {
                Frame::insert_upstream(&mut violation.frames, upstream.frames(mark));
            }
        }
    }

    /// Runs the case's steps, until one has left a request unanswered. That is not looked at inside a step, where
    /// `until` or `orSkip` would let it pass.
    pub(super) async fn steps_with_upstream(
        &self,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow {
        for step in &self.case.steps {
            let known = scope.violations.len();
            let flow = self.steps(std::slice::from_ref(step), scope, place).await;
            let at_step = Place {
                location: &step.location,
                step: Some(step.number),
                ..place.clone()
            };
            self.require_answers(flow, Some(known), scope, &at_step)?;
        }
        Ok(())
    }

    /// Fails the case for each request to a listed host that nothing has answered. That replaces the mismatches
    /// after the `known` violations, since a reply which the case did not mean has caused them.
    pub(super) fn require_answers(
        &self,
        flow: Flow,
        known: Option<usize>,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow {
        let unanswered = self.upstream.get().map(|it| it.upstream.take_unanswered());
        let unanswered = unanswered.unwrap_or_default();
        if unanswered.is_empty() || matches!(flow, Err(Halt::Error(_))) {
            return flow;
        }
        let has_crashed = matches!(flow, Err(Halt::NoReply));
        if let Some(known) = known.filter(|_| !has_crashed) {
            scope.violations.truncate(known);
        }
        for Violation { message, hint, .. } in unanswered {
            let violation = self.violation("upstream", message, None, place);
            scope.violations.push(Violation { hint, ..violation });
        }
        if has_crashed { flow } else { Err(Halt::Failed) }
    }

    pub(super) fn upstream_step(
        &self,
        url: &Template,
        method: Option<&str>,
        expect: &Pattern,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow {
        let Some(CaseUpstream { upstream, start }) = self.upstream.get() else {
            return Err("the case has no stand-in".to_owned().into());
        };
        let url = url.render_text(&scope.variables)?;
        let requests = Value::Array(upstream.requests(*start, method, &url)?);
        let comparison = expect.compare(Some(&requests), "", &scope.variables)?;
        self.conclude(
            "upstream requests",
            comparison,
            None,
            upstream.frames(*start),
            scope,
            place,
        )
    }
}
