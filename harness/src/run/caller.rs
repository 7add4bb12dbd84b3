//! Making one probing call after another, on a server that is replaced when it dies.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::Run;
use crate::error::Result;
use crate::execute::Server;
use crate::probe::{self, Answer, Input, Intent};
use crate::protocol::{Level, ListKind, Profile};
use crate::rules::{Breach, lifetime};
use crate::session::{Client, Draft, Entry, Exchange, ListFailure, Lost};
use crate::verdict::Frame;

pub(super) struct Caller<'a> {
    run: &'a Run<'a>,
    pub profile: &'a Profile,
    pub tool: &'a str,
    server: Option<Rc<Server>>,
    /// The calls that the latest process has had.
    pub history: Vec<Input>,
    /// What the server breaks before any call, which is not the tool's doing.
    already_broken: HashSet<&'static str>,
    has_failed_to_open: bool,
}

/// What came of one call.
pub(super) struct Trial {
    pub answer: Answer,
    pub frames: Vec<Frame>,
    /// What any rule found from the call to the fence after it.
    pub entries: Vec<Entry>,
    pub is_lost: bool,
    pub timed_out: bool,
}

impl<'a> Caller<'a> {
    pub(super) fn new(
        run: &'a Run<'a>,
        profile: &'a Profile,
        tool: &'a str,
        server: Option<Rc<Server>>,
    ) -> Self {
        let mut caller = Self {
            run,
            profile,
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
        let record = server.session.take_record();
        self.already_broken
            .extend(record.entries.iter().map(|entry| entry.rule.id));
        self.run
            .ledger
            .borrow_mut()
            .record(self.profile.revision, record);
        self.history.clear();
        self.server = Some(server).filter(|server| !server.session.condition().is_gone);
    }

    /// The one server of a run of one launch is left to the cases.
    pub(super) async fn retire(&mut self) {
        if let Some(server) = self.server.take()
            && !self.run.context.settings.mode.is_one_launch()
        {
            let record = self.run.context.retire(&server).await;
            self.run
                .ledger
                .borrow_mut()
                .record(self.profile.revision, record);
        }
    }

    async fn launch(&mut self) -> Result<()> {
        let context = self.run.context;
        let server = context.launch(
            context.bare_launch(),
            self.profile.revision,
            true,
            Client::default(),
        )?;
        let failure = self.open(&server).await.err();
        self.has_failed_to_open = failure.is_some();
        if let Some(breach) = failure {
            let message = format!("when launched to be probed, {}", breach.message);
            server
                .session
                .judge(&lifetime::OPENS, Some(Breach { message, ..*breach }));
        }
        self.adopt(Rc::new(server));
        if self.has_failed_to_open {
            self.retire().await;
        }
        Ok(())
    }

    /// Also lists the tools, which is how the wire rules learn their output schemas.
    async fn open(&self, server: &Server) -> Result<(), Box<Breach>> {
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
                Err(ListFailure::Lost(page, how)) => (exchange, lost) = (page, Some(how)),
            }
        }
        Err(Box::new(match lost {
            Some(lost) => session.explain(&exchange, lost).await.breach("relaunch"),
            None => Breach {
                frames: exchange.frames(),
                ..Breach::new(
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
        let reply = call.reply();
        if lost.is_none() {
            // So that a crash just after the reply is laid at this call's door.
            awaited = session.request(Draft::new(self.profile.fence, None));
            lost = session.reply(&awaited, timeout).await.err();
        }
        let mut verdicts = (reply.as_ref())
            .map(|reply| probe::judge(self.tool, input, reply))
            .unwrap_or_default();
        match lost {
            None => verdicts.push((&probe::SURVIVES, None)),
            Some(lost) => {
                let breach = self.explain(&server, input, &awaited, lost).await;
                verdicts.extend(breach.map(|breach| (&probe::SURVIVES, Some(breach))));
            }
        }
        let mut record = session.take_record();
        let is_ours = |entry: &mut Entry| !self.already_broken.contains(entry.rule.id);
        let mut entries: Vec<Entry> = record.entries.extract_if(.., is_ours).collect();
        for entry in &mut entries {
            entry.breach.message +=
                &format!(" (probing `{}` with {})", self.tool, input.describe());
        }
        for (rule, breach) in verdicts {
            record.judged.insert(rule.id);
            entries.extend(breach.map(|mut breach| {
                if breach.frames.is_empty() {
                    breach.frames = call.frames();
                }
                Entry::new(rule, breach, session.stderr_lines())
            }));
        }
        self.run
            .ledger
            .borrow_mut()
            .record(self.profile.revision, record);
        if lost.is_some() {
            self.retire().await;
        }
        session.forget_unasked();
        Ok(Some(Trial {
            answer: reply.map_or(Answer::Unclear, |reply| Answer::of(&reply)),
            frames: call.frames(),
            entries,
            is_lost: lost.is_some(),
            timed_out: matches!(lost, Some(Lost::Timeout(_))),
        }))
    }

    /// `None` if a wire rule answers for the loss.
    async fn explain(
        &self,
        server: &Server,
        input: &Input,
        awaited: &Exchange,
        lost: Lost,
    ) -> Option<Breach> {
        let loss = server.session.explain(awaited, lost).await;
        if loss.cause.is_some() {
            return None;
        }
        let tool = self.tool;
        let subject = match input.intent {
            Intent::Valid => tool.to_owned(),
            Intent::Invalid { .. } => format!("{tool}: invalid arguments"),
            Intent::Omitted => format!("{tool}: omitted arguments"),
        };
        let mut breach = loss.breach(&subject);
        breach.message = format!(
            "`{tool}` was called with {}, and then {}",
            input.describe(),
            loss.message
        );
        let is_slow = matches!(lost, Lost::Timeout(_)) && awaited.request.method == "tools/call";
        if is_slow && input.arguments.as_ref().is_some_and(probe::may_be_slow) {
            let hint = "the arguments may have asked for that much work; if so, give the schema a lower `maximum` or `maxItems`";
            breach = breach.at_most(Level::Advice).hint(hint);
        }
        Some(breach)
    }
}
