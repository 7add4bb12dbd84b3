//! The first launch in each revision: opening it, learning what it offers, and logging what that led to.

use std::rc::Rc;

use serde_json::Value;

use super::batch::SharedServer;
use super::discover::{self, Discovered};
use super::launched::Launched;
use super::negotiate::{self, RevisionAttempt};
use super::slots::Slot;
use super::{Run, authorize, contain};
use crate::case::Case;
use crate::error::{Error, Result};
use crate::protocol::Revision;
use crate::rules::{Rule, http};
use crate::run_log::{Entry, FailedOpening, Observations, OpenFailure};
use crate::session::Draft;
use crate::steps::Unanswered;

pub(super) struct Opener<'a> {
    run: Run<'a>,
    /// The case whose `env` and `args` the server is launched with, if not as the bare target.
    model: Option<&'a Case>,
}

pub(super) struct Opened {
    pub revision: Revision,
    pub launched: Launched,
    slot: Slot,
}

/// A revision that has been opened, and the server that was.
pub(super) type Started = (Discovered, SharedServer);

impl<'a> Opener<'a> {
    pub(super) fn new(run: Run<'a>, cases: &'a [Case]) -> Self {
        Self {
            run,
            model: model_among(cases),
        }
    }

    pub(super) fn launch(&self, revision: Revision) -> Result<Launched> {
        Launched::like(self.run.context, self.model, revision)
    }

    /// Logs nothing.
    pub(super) async fn open(
        &self,
        attempt: RevisionAttempt,
    ) -> Result<Result<Opened, FailedOpening>> {
        let slot = self.run.slots.take().await;
        self.run
            .meter
            .announce(&format!("opening {}", attempt.revision));
        let launched = if self.run.context.settings.gates.probes.is_command {
            Launched::to_probe(self.run.context, attempt.revision).await?
        } else {
            self.launch(attempt.revision)?
        };
        let opened = negotiate::open_or_retire(self.run.context, &launched.server, attempt).await;
        Ok(opened.map(|revision| Opened {
            revision,
            launched,
            slot,
        }))
    }

    /// `None` if the revision could not be opened.
    pub(super) async fn start(&self, attempt: RevisionAttempt) -> Result<Option<Started>> {
        let opened = self.open(attempt).await?;
        Ok(self.discover_or_log(opened).await?.ok())
    }

    /// Tries revisions one by one, until the server opens one or fails. The untried ones are left in `attempts`.
    pub(super) async fn start_first(
        &self,
        attempts: &mut Vec<RevisionAttempt>,
    ) -> Result<Option<Started>> {
        self.fetch_image().await?;
        while !attempts.is_empty() {
            let attempt = attempts.remove(0);
            let mut opened = self.open(attempt).await?;
            // An image is pulled only once a launch has found it missing, since asking first would slow every run.
            // That launch started no server, so nothing is tried twice.
            if opened.is_err() && self.fetch_image().await? {
                opened = self.open(attempt).await?;
            }
            if let Err(failed) = &opened
                && contain::starts_with_keys(self.run.context, failed).await?
            {
                opened = self.open(attempt).await?;
            }
            match self.discover_or_log(opened).await? {
                Ok(started) => return Ok(Some(started)),
                Err(cause) if cause.is_negotiation() || cause.is_refusal() => {}
                Err(OpenFailure::Silent) => {
                    // The run is red by now, so the whole wait for a start-up is not spent again.
                    for attempt in attempts.iter_mut() {
                        attempt.time_limit =
                            attempt.time_limit.min(self.run.context.settings.timeout);
                    }
                    break;
                }
                Err(_) => break,
            }
        }
        Ok(None)
    }

    async fn fetch_image(&self) -> Result<bool> {
        let time_limit = self.run.context.settings.startup_timeout;
        let announce = |doing: &str| self.run.meter.announce(doing);
        self.run
            .context
            .launcher
            .fetch_image(time_limit, announce)
            .await
    }

    /// Logs what an opening led to. The shared server is left without its process if that did not last.
    async fn discover_or_log(
        &self,
        opened: Result<Opened, FailedOpening>,
    ) -> Result<Result<Started, OpenFailure>> {
        let Run { context, log, .. } = self.run;
        let opened = match opened {
            Ok(opened) => opened,
            Err(failed) => return Ok(Err(self.log_failure(failed))),
        };
        let mut shared = SharedServer::new(opened.slot);
        shared.surroundings = opened.launched.surroundings;
        let (revision, server) = (opened.revision, opened.launched.server);
        let (server_info, mut failures) =
            Box::pin(discover::read_offer(context, &server, revision)).await?;
        let time_limit = context.settings.timeout;
        #[cfg(feature = "http")]
        if let Some(violation) =
            super::replicas::check_opening(&server.session, revision, time_limit).await
        {
            return Ok(Err(self.log_failure(FailedOpening {
                revision,
                cause: OpenFailure::SplitSession,
                violation,
                observations: context.retire(&server).await,
            })));
        }
        if !server.session.condition().is_gone {
            authorize::find_protected_method(context, &server.session, &server_info).await;
            let looked = discover::look_for_features(&server.session, &server_info, time_limit);
            failures.extend(looked.await.err());
        }
        self.run.meter.add_revision();
        for Unanswered { method, rule } in &failures {
            context.note_unanswered_request(revision, method, &Value::Null, rule.id);
        }
        let discovery = discover::summary(&server_info);
        // Before any tool is called, since a saved case is masked as it is written.
        crate::secrets::note_tool_names(&discovery.tool_names);
        log.append(Entry::Discovered(discovery));
        let mut discovered = Discovered {
            server_info,
            unresponsive_because: None,
        };
        if !server.session.condition().is_gone {
            log.observed(revision, server.session.take_observations());
            shared.server = Some(server);
            return Ok(Ok((discovered, shared)));
        }
        let observations = context.retire(&server).await;
        if discovered.server_info.lists.values().any(Result::is_err) {
            require_admission(&observations)?;
        }
        log.observed(revision, observations);
        if let Some(first) = failures.first()
            && !context.settings.mode.is_one_launch()
        {
            self.replace_server(&mut discovered, &mut shared, first.rule)
                .await?;
        }
        Ok(Ok((discovered, shared)))
    }

    fn log_failure(&self, failed: FailedOpening) -> OpenFailure {
        let cause = failed.cause.clone();
        self.run.log.append(Entry::NotOpened(failed));
        cause
    }

    /// A server that answers nothing after its opening has one fault, which no case needs to find again.
    async fn replace_server(
        &self,
        discovered: &mut Discovered,
        shared: &mut SharedServer,
        rule: &'static Rule,
    ) -> Result<()> {
        let (context, server_info) = (self.run.context, &discovered.server_info);
        let revision = server_info.revision;
        let launched = self.launch(revision)?;
        let (server, session) = (&launched.server, &launched.server.session);
        if context.judge_launch(server, server_info).await.is_ok() {
            let exchange = session.request(Draft::new(server_info.fence, None));
            let Err(error) = session.reply(&exchange, context.settings.timeout).await else {
                shared.server = Some(Rc::clone(server));
                shared.surroundings = launched.surroundings;
                return Ok(());
            };
            session.abort_and_diagnose(&exchange, error).await;
            discovered.unresponsive_because = Some(rule.id);
        }
        self.run
            .log
            .observed(revision, context.retire(server).await);
        Ok(())
    }
}

/// When every case sets the server up itself, the bare target may not start, or may touch live data.
fn model_among(cases: &[Case]) -> Option<&Case> {
    if cases.iter().any(Case::uses_bare_target) {
        return None;
    }
    let starting = cases.iter().find(|case| case.starts_main);
    starting.or_else(|| cases.iter().find(|case| !case.env.is_empty()))
}

/// A server may let anyone open it, and still want credentials for its lists. Without those there is no run.
fn require_admission(observations: &Observations) -> Result<()> {
    let mut violations = observations.violations.iter();
    match violations.find(|one| one.rule == http::SERVES_THE_RUN.id) {
        Some(refusal) => Err(Error::new(
            &refusal.violation.message,
            "pass credentials with `--header`, or lift the rate limit for the test",
        )),
        None => Ok(()),
    }
}
