//! Deciding whose finding it is, so that one cause is reported once.

use std::time::Duration;

use serde_json::Value;

use super::Server;
use super::case_run::CaseRun;
use super::scope::{Flow, Halt, Place, Scope};
use crate::case::{Input, MAIN};
use crate::pattern::Variables;
use crate::protocol::is_offered;
use crate::rules::{Rule, lifetime};
use crate::session::{Exchange, WaitError};
use crate::verdict::{Finding, Skip};

/// How long a server gets for something that it need not do.
const BRIEF: Duration = Duration::from_secs(2);

impl<'a> CaseRun<'a> {
    pub(super) fn finding(
        &self,
        subject: &str,
        message: String,
        server: Option<&Server>,
        place: &Place<'a>,
    ) -> Finding {
        let subject = place
            .item
            .as_deref()
            .filter(|item| *item != subject)
            .map_or_else(|| subject.to_owned(), |item| format!("{subject} {item}"));
        Finding {
            hint: place.hint.map(str::to_owned),
            requirements: place.rules.to_vec(),
            location: Some(place.location.clone()),
            stderr: server
                .map(|server| server.session.stderr_lines())
                .unwrap_or_default(),
            ..Finding::new(
                place.level.into(),
                subject.replace(&self.sandbox.nonce, "${nonce}"),
                message,
            )
        }
    }

    /// A step that cannot be carried out fails a user's case. In a built-in one it
    /// means that the server gave nothing to work with, which a wire rule reports.
    pub(super) fn unworkable(&self, why: String, scope: &mut Scope<'a>, place: &Place<'a>) -> Flow {
        if self.case.is_built_in() && !place.is_assumption && self.case.uses_bare_target() {
            return Err(Halt::Skip(Skip::NotExercised(why)));
        }
        // After an earlier finding, this is only the capture that it missed.
        if !scope.findings.is_empty() && Variables::is_missing(&why) {
            return Err(Halt::Failed);
        }
        scope.report(self.finding("step", why, None, place))
    }

    /// Whether the wire rules answer for this server's failures, rather than the case.
    pub(super) fn defers_to_rules(&self, server: &Server) -> bool {
        self.case.is_built_in() && server.is_bare()
    }

    /// Reports a request that got no reply, and stops its server.
    pub(super) async fn lose(
        &self,
        server: &Server,
        exchange: &Exchange,
        subject: &str,
        lost: WaitError,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Halt {
        let was_stopping = server.session.condition().is_stopping;
        let breaks_assumption = place.is_assumption && self.is_beyond_assuming(server, lost);
        let loss = server.session.abort_and_diagnose(exchange, lost).await;
        let request = &exchange.request;
        let defers = self.defers_to_rules(server);
        if let Some(rule) = loss
            .failed_rule()
            .or(loss.cause.filter(|_| defers).map(|(rule, _)| rule))
        {
            return self.unanswered_request(&request.method, &request.params, rule);
        }
        let is_ordinary = self.case.input == Input::Ordinary;
        if breaks_assumption || (defers && is_ordinary && !place.is_assumption) {
            // Of several requests in flight, the first to be missed has been blamed.
            if !was_stopping {
                server
                    .session
                    .judge(&lifetime::ANSWERS, Some(loss.violation(&request.method)));
            }
            return self.unanswered_request(&request.method, &request.params, &lifetime::ANSWERS);
        }
        // A subject of its own, so that a baseline entry for a wrong answer does not excuse a crash.
        let subject = &format!("{subject}: no reply");
        let mut finding = self.finding(subject, loss.message, Some(server), place);
        finding.hint = loss.hint.map(str::to_owned).or(finding.hint);
        finding.frames = loss.frames;
        let is_news = (scope.findings.iter()).all(|earlier| earlier.status < finding.status);
        if !was_stopping || is_news {
            scope.findings.push(finding);
        }
        Halt::NoReply
    }

    /// An assumption may be about what is answered, but not that the server lives.
    fn is_beyond_assuming(&self, server: &Server, lost: WaitError) -> bool {
        let is_fatal = match lost {
            WaitError::Gone => true,
            // A built-in case assumes only valid requests, unless it cuts the wait short.
            WaitError::Timeout(waited) => {
                self.case.is_built_in() && waited >= self.context.settings.timeout
            }
            WaitError::Broken(_) | WaitError::Rejected => false,
        };
        // A second copy, or one with other arguments, is free not to work.
        let is_main =
            (self.servers.borrow().get(MAIN)).is_some_and(|main| std::ptr::eq(&**main, server));
        let is_bound = is_main && server.is_bare() && server.session.condition().is_ready;
        is_fatal && (is_bound || !self.case.is_built_in())
    }

    /// Skips the case on account of `rule`, and spares later cases the same wait.
    pub(super) fn unanswered_request(
        &self,
        method: &str,
        params: &Value,
        rule: &'static Rule,
    ) -> Halt {
        if self.case.is_built_in() && self.case.input == Input::Ordinary {
            let (method, params) = self.kind_of(method, params);
            let unanswered_request = (method.to_owned(), params.clone(), rule.id);
            self.unanswered_requests
                .borrow_mut()
                .push(unanswered_request);
        }
        Halt::Skip(Skip::Blocked(rule.id.to_owned()))
    }

    pub(super) fn skip_if_unanswered(&self, server: &Server, method: &str, params: &Value) -> Flow {
        let (method, params) = self.kind_of(method, params);
        match self
            .context
            .unanswered_request(self.server_info.revision, method, params)
        {
            Some(blocker) if self.defers_to_rules(server) => {
                Err(Halt::Skip(Skip::Blocked(blocker.to_owned())))
            }
            _ => Ok(()),
        }
    }

    /// To the server, all the methods that it does not offer are the same request.
    fn kind_of<'r>(&self, method: &'r str, params: &'r Value) -> (&'r str, &'r Value) {
        if is_offered(&self.server_info.capabilities, method) {
            (method, params)
        } else {
            ("", &Value::Null)
        }
    }

    /// How long a reply may take. The first one includes the server's start-up.
    pub(super) fn watchdog(&self, server: &Server, place: &Place<'a>) -> Duration {
        let limit = self.context.settings.startup_timeout;
        match self.context.usual_startup() {
            _ if server.session.condition().has_replied => place.timeout,
            Some(usual) if place.is_assumption => limit.min(usual + BRIEF),
            Some(usual) if self.defers_to_rules(server) => limit.min(usual + place.timeout),
            _ => limit,
        }
    }

    /// The same for a fence, which a server that has not been opened is free to ignore.
    pub(super) fn fence_watchdog(&self, server: &Server, place: &Place<'a>) -> Duration {
        if server.session.condition().is_ready {
            return place.timeout;
        }
        self.watchdog(
            server,
            &Place {
                timeout: place.timeout.min(BRIEF / 4),
                is_assumption: true,
                ..place.clone()
            },
        )
    }
}
