//! Making one probing call after another, on a server that is replaced when it dies.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::Runner;
use crate::error::Result;
use crate::probe::{self, Answer, Input, Intent};
use crate::protocol::{ListKind, ServerInfo};
use crate::rules::{Violation, lifetime};
use crate::run_log::{Frame, RuleViolation};
use crate::session::{Client, Draft, Exchange, ListFailure, WaitError};
use crate::steps::Server;

pub(super) struct Caller<'a> {
    run: &'a Runner<'a>,
    pub server_info: &'a ServerInfo,
    pub tool: &'a str,
    server: Option<Rc<Server>>,
    /// The calls that the latest process has had.
    pub history: Vec<Input>,
    /// What the server breaks before any call, which is not the tool's doing.
    already_broken: HashSet<String>,
    has_failed_to_open: bool,
}

/// What came of one call.
pub(super) struct Trial {
    pub answer: Answer,
    pub frames: Vec<Frame>,
    /// What any rule found from the call to the fence after it.
    pub violations: Vec<RuleViolation>,
    pub is_lost: bool,
    pub timed_out: bool,
    pub has_reply: bool,
}

impl<'a> Caller<'a> {
    pub(super) fn new(
        run: &'a Runner<'a>,
        server_info: &'a ServerInfo,
        tool: &'a str,
        server: Option<Rc<Server>>,
    ) -> Self {
        let mut caller = Self {
            run,
            server_info,
            tool,
            server: None,
            history: Vec::new(),
            already_broken: HashSet::new(),
            has_failed_to_open: false,
        };
        server.into_iter().for_each(|server| caller.adopt(server));
        caller
    }

    pub(super) fn can_launch(&self) -> bool {
        !self.run.context.settings.mode.is_one_launch() && !self.has_failed_to_open
    }

    fn adopt(&mut self, server: Rc<Server>) {
        let observations = server.session.take_observations();
        self.already_broken
            .extend(observations.violations.iter().map(|one| one.rule.clone()));
        self.run.observed(self.server_info.revision, observations);
        self.history.clear();
        self.server = Some(server).filter(|server| !server.session.condition().is_gone);
    }

    /// With `--quick` or `smoke` the server keeps running, since the cases need it next.
    pub(super) async fn retire(&mut self) {
        if let Some(server) = self.server.take()
            && !self.run.context.settings.mode.is_one_launch()
        {
            let observations = self.run.context.retire(&server).await;
            self.run.observed(self.server_info.revision, observations);
        }
    }

    async fn launch(&mut self) -> Result<()> {
        let context = self.run.context;
        let server = context.launch(
            context.bare_launch(),
            self.server_info.revision,
            true,
            Client::default(),
        )?;
        let failure = self.open(&server).await.err();
        self.has_failed_to_open = failure.is_some();
        if let Some(violation) = failure {
            let message = format!("when launched to be probed, {}", violation.message);
            server.session.record(
                &lifetime::OPENS,
                Some(Violation {
                    message,
                    ..*violation
                }),
            );
        }
        self.adopt(Rc::new(server));
        if self.has_failed_to_open {
            self.retire().await;
        }
        Ok(())
    }

    /// Also lists the tools, which is how the wire rules learn their output schemas.
    async fn open(&self, server: &Server) -> Result<(), Box<Violation>> {
        let (session, settings) = (&server.session, self.run.context.settings);
        let mut exchange = session.request_opening(&Value::Null);
        let mut lost = session
            .reply(&exchange, settings.startup_timeout)
            .await
            .err();
        session.finish_opening();
        if lost.is_none() && session.condition().is_ready {
            match session.list(ListKind::Tools, settings.timeout).await {
                Ok(_) => return Ok(()),
                Err(ListFailure::Refused(page)) => exchange = page,
                Err(ListFailure::NoReply(page, how)) => (exchange, lost) = (page, Some(how)),
            }
        }
        Err(Box::new(match lost {
            Some(lost) => session
                .abort_and_diagnose(&exchange, lost)
                .await
                .violation("relaunch"),
            None => Violation {
                frames: exchange.frames(),
                ..Violation::new(
                    "relaunch",
                    format!("{} was refused", exchange.request.method),
                )
            },
        }))
    }

    /// `None` if there is no server to call.
    pub(super) async fn call(&mut self, input: &Input) -> Result<Option<Trial>> {
        if self.server.is_none() && self.can_launch() {
            self.launch().await?;
        }
        let Some(server) = self.server.clone() else {
            return Ok(None);
        };
        let (session, timeout) = (&server.session, self.run.context.settings.timeout);
        let mut params = json!({"name": self.tool});
        if let Some(arguments) = &input.arguments {
            params["arguments"] = arguments.clone();
        }
        self.history.push(input.clone());
        let call = session.request(Draft::new("tools/call", Some(params)));
        let mut awaited = call.clone();
        let mut lost = session.reply(&call, timeout).await.err();
        let (reply, has_reply) = (call.reply(), lost.is_none());
        if lost.is_none() {
            // So that a crash just after the reply counts against this call.
            awaited = session.request(Draft::new(self.server_info.fence, None));
            lost = session.reply(&awaited, timeout).await.err();
        }
        let mut verdicts = (reply.as_ref())
            .map(|reply| probe::judge(self.tool, input, reply))
            .unwrap_or_default();
        match lost {
            None => verdicts.push((&probe::SURVIVES, None)),
            Some(lost) => {
                let violation = self.diagnose(&server, input, &awaited, lost).await;
                verdicts.extend(violation.map(|violation| (&probe::SURVIVES, Some(violation))));
            }
        }
        let mut observations = session.take_observations();
        let is_new = |one: &mut RuleViolation| !self.already_broken.contains(&one.rule);
        let mut violations: Vec<RuleViolation> =
            observations.violations.extract_if(.., is_new).collect();
        for one in &mut violations {
            one.violation.message +=
                &format!(" (probing `{}` with {})", self.tool, input.describe());
        }
        for (rule, violation) in verdicts {
            observations.checked.insert(rule.id.to_owned());
            violations.extend(violation.map(|mut violation| {
                if violation.frames.is_empty() {
                    violation.frames = call.frames();
                }
                violation.stderr = session.stderr_lines();
                rule.violated(violation)
            }));
        }
        self.run.observed(self.server_info.revision, observations);
        if lost.is_some() {
            self.retire().await;
        }
        session.forget_server_initiated();
        Ok(Some(Trial {
            answer: reply.map_or(Answer::Unclear, |reply| Answer::of(&reply)),
            frames: call.frames(),
            violations,
            is_lost: lost.is_some(),
            timed_out: matches!(lost, Some(WaitError::Timeout(_))),
            has_reply,
        }))
    }

    /// `None` if a wire rule answers for the loss.
    async fn diagnose(
        &self,
        server: &Server,
        input: &Input,
        awaited: &Exchange,
        lost: WaitError,
    ) -> Option<Violation> {
        let loss = server.session.abort_and_diagnose(awaited, lost).await;
        if loss.cause.is_some() {
            return None;
        }
        let tool = self.tool;
        let subject = match input.intent {
            Intent::Valid => tool.to_owned(),
            Intent::Invalid { .. } => format!("{tool}: invalid arguments"),
            Intent::Omitted => format!("{tool}: omitted arguments"),
        };
        let mut violation = loss.violation(&subject);
        violation.message = format!(
            "`{tool}` was called with {}, and then {}",
            input.describe(),
            loss.message
        );
        Some(violation)
    }
}
