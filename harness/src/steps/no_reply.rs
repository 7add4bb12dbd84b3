//! Waiting for a reply, which does not come if the server has crashed, hangs or writes what cannot be read.
//!
//! That is recorded once. In a user's case it is the case's own violation. In a built-in case it is one of
//! `jsonrpc/answer-every-request`, and later cases that would send the same request are skipped.
//! `verdict/decide.rs` turns either into a status, and that into the exit status.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::current_step::CurrentStep;
use super::scope::{Flow, Halt, Scope};
use super::servers::Servers;
use super::{Context, Server};
use crate::case::{Case, Input};
use crate::protocol::{ServerInfo, is_offered};
use crate::rules::{Rule, lifetime};
use crate::run_log::{Phase, Skip};
use crate::session::{Draft, Exchange, Message, WaitError};

/// How long a server gets for something that it need not do.
pub(crate) const BRIEF: Duration = Duration::from_secs(2);

/// Knows how long a case waits for its servers, and whose fault a missing reply is. It has no state of its own.
#[derive(Clone, Copy)]
pub(super) struct Waiter<'a> {
    pub context: &'a Context<'a>,
    pub server_info: &'a ServerInfo,
    pub case: &'a Case,
    pub servers: &'a Servers<'a>,
}

impl Waiter<'_> {
    pub(super) async fn reply(
        self,
        server: &Server,
        exchange: &Exchange,
        scope: &mut Scope<'_>,
    ) -> Flow<Rc<Message>> {
        let (method, time_limit) = (&exchange.request.method, self.watchdog(server, &scope.step));
        match server.session.reply(exchange, time_limit).await {
            Ok(reply) => Ok(reply),
            Err(lost) => Err(self.report(server, exchange, method, lost, scope).await),
        }
    }

    /// Waits for every reply that is owed.
    pub(super) async fn drain(self, server: &Server, scope: &mut Scope<'_>) -> Flow {
        for exchange in server.session.pending_requests() {
            self.reply(server, &exchange, scope).await?;
        }
        Ok(())
    }

    /// Makes a round trip, after which the server has read all that was sent before.
    pub(super) async fn fence(self, server: &Server, scope: &mut Scope<'_>) -> Flow {
        let method = self.server_info.fence;
        self.skip_if_unanswered(server, method, &Value::Null)?;
        let fence = server.session.request(Draft::new(method, None));
        match self.until_fence(server, &fence, &fence, &scope.step).await {
            Ok(_) => Ok(()),
            Err(lost) => Err(self.report(server, &fence, method, lost, scope).await),
        }
    }

    /// Waits for the reply to `exchange`, or to the `fence` behind it. False if the server has ignored both,
    /// as one that has not been opened is free to do.
    pub(super) async fn until_fence(
        self,
        server: &Server,
        exchange: &Exchange,
        fence: &Exchange,
        step: &CurrentStep<'_>,
    ) -> Result<bool, WaitError> {
        let condition = server.session.condition();
        let time_limit = if condition.is_ready {
            step.timeout
        } else if condition.has_replied {
            step.timeout.min(BRIEF / 4)
        } else {
            self.context.first_reply_timeout(BRIEF)
        };
        let answered = || exchange.answered_at().or(fence.answered_at());
        match server.session.until(time_limit, answered).await {
            Ok(_) => Ok(true),
            Err(WaitError::Timeout(_)) if !server.session.condition().is_ready => {
                fence.release();
                Ok(false)
            }
            Err(lost) => Err(lost),
        }
    }

    /// How long a reply may take. The first one includes the server's start-up.
    pub(super) fn watchdog(self, server: &Server, step: &CurrentStep<'_>) -> Duration {
        if server.session.condition().has_replied {
            step.timeout
        } else if step.has_or_skip && self.case.is_built_in() {
            self.context.first_reply_timeout(BRIEF)
        } else if self.defers_to_rules(server) {
            self.context.first_reply_timeout(step.timeout)
        } else {
            // A user's case always gets the whole start-up time, so that its verdict does not depend on the load.
            self.context.settings.startup_timeout
        }
    }

    /// Whether this server's crashes and hangs are reported under a rule, rather than under the case.
    pub(super) fn defers_to_rules(self, server: &Server) -> bool {
        self.case.is_built_in() && server.is_bare()
    }

    /// Reports a request that got no reply, and stops its server.
    pub(super) async fn report(
        self,
        server: &Server,
        exchange: &Exchange,
        subject: &str,
        lost: WaitError,
        scope: &mut Scope<'_>,
    ) -> Halt {
        let was_stopping = server.session.condition().is_stopping;
        let defers = self.defers_to_rules(server);
        let is_for_the_rule = if scope.step.has_or_skip {
            self.is_fatal_despite_or_skip(server, lost)
        } else {
            defers && self.case.input == Input::Ordinary
        };
        let no_reply = server.session.abort_and_diagnose(exchange, lost).await;
        let (method, params) = (&exchange.request.method, &exchange.request.params);
        if let Some((rule, _)) = no_reply.cause
            && (defers || no_reply.failed_rule().is_some())
        {
            return self.note_unanswered(method, params, rule);
        }
        if is_for_the_rule {
            // If several requests were pending, the first to be missed has been reported.
            if !was_stopping {
                server
                    .session
                    .record(&lifetime::ANSWERS, Some(no_reply.violation(method)));
            }
            return self.note_unanswered(method, params, &lifetime::ANSWERS);
        }
        let mut violation = scope.violation_by(server, subject, no_reply.message, no_reply.frames);
        // A subject of its own, so that a baseline entry for a wrong answer does not excuse a crash.
        violation.subject = violation.subject.in_phase(Phase::NoReply);
        violation.hint = no_reply.hint.map(str::to_owned).or(violation.hint);
        let is_worst_so_far = scope.violations.iter().all(|it| it.level < violation.level);
        if !was_stopping || is_worst_so_far {
            scope.violations.push(violation);
        }
        Halt::NoReply
    }

    /// `orSkip` may excuse a wrong reply, but never a crash or a hang.
    fn is_fatal_despite_or_skip(self, server: &Server, lost: WaitError) -> bool {
        if !self.case.is_built_in() {
            return matches!(lost, WaitError::Gone);
        }
        let is_fatal = match lost {
            WaitError::Gone => true,
            // Built-in cases send only valid requests under `orSkip`, so a full watchdog without a reply is a hang.
            WaitError::Timeout(waited) => waited >= self.context.settings.timeout,
            WaitError::Unreadable(_) | WaitError::Rejected => false,
        };
        // Only the main server, launched as the user gave it, has to stay up for a built-in case.
        let is_bare_main = self.servers.is_main(server) && server.is_bare();
        is_fatal && is_bare_main && server.session.condition().is_ready
    }

    /// Skips the case on account of `rule`, and spares later cases the same wait.
    pub(super) fn note_unanswered(self, method: &str, params: &Value, rule: &'static Rule) -> Halt {
        if self.case.is_built_in() && self.case.input == Input::Ordinary {
            let (method, params) = self.kind_of(method, params);
            let revision = self.server_info.revision;
            self.context
                .note_unanswered_request(revision, method, params, rule.id);
        }
        Halt::blocked_by(rule)
    }

    pub(super) fn skip_if_unanswered(self, server: &Server, method: &str, params: &Value) -> Flow {
        let (method, params) = self.kind_of(method, params);
        let revision = self.server_info.revision;
        if self.defers_to_rules(server)
            && let Some(blocker) = self.context.unanswered_request(revision, method, params)
        {
            return Err(Halt::Skip(Skip::blocked_by(blocker)));
        }
        Ok(())
    }

    /// To the server, all the methods that it does not offer are the same request.
    fn kind_of<'r>(self, method: &'r str, params: &'r Value) -> (&'r str, &'r Value) {
        if is_offered(&self.server_info.capabilities, method) {
            (method, params)
        } else {
            ("", &Value::Null)
        }
    }
}
