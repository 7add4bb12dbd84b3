//! Running cases in one revision, in batches that each share a process.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use futures_util::future::{try_join, try_join_all};

use super::Run;
use super::discover::{self, Discovered};
use super::doubts::Doubts;
use super::launched::Launched;
use super::negotiate::{RevisionAttempt, negotiate};
use super::peer::{self, Role};
use super::slots::Slot;
use crate::case::Case;
use crate::error::Result;
use crate::plan::{Batches, pack};
use crate::protocol::{Revision, ServerInfo};
use crate::rules::lifetime;
use crate::run_log::{CaseOutcome, Entry, Observations, Skip, Violation};
use crate::steps::{BRIEF, Server, Surroundings, on_later_launch, rules_out, run_case};

/// An opened server that cases may share, and the slot that it is running in.
pub(super) struct SharedServer {
    /// `None` once it has ended.
    pub server: Option<Rc<Server>>,
    /// The folder that it was launched with, which has to outlive it.
    pub surroundings: Option<Surroundings>,
    _slot: Slot,
}

impl SharedServer {
    /// With no server yet.
    pub(super) fn new(slot: Slot) -> Self {
        Self {
            server: None,
            surroundings: None,
            _slot: slot,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Concurrency {
    /// As many launches at once as `--jobs` allows.
    Parallel,
    OneAtATime,
}

pub(super) struct BatchRunner<'a> {
    run: Run<'a>,
    doubts: Doubts,
    /// Whether the server refuses `initialize`, once every revision has been tried.
    is_modern_only: Cell<bool>,
}

impl<'a> BatchRunner<'a> {
    pub(super) fn new(run: Run<'a>) -> Self {
        Self {
            run,
            doubts: Doubts::default(),
            is_modern_only: Cell::new(false),
        }
    }

    /// The launches of its cases that have failed for no clear reason.
    pub(super) fn doubts(&self) -> &Doubts {
        &self.doubts
    }

    pub(super) fn set_modern_only(&self, is_modern_only: bool) {
        self.is_modern_only.set(is_modern_only);
    }

    pub(super) async fn run_cases(
        &self,
        discovered: &Discovered,
        cases: Vec<&Case>,
        shared: Option<SharedServer>,
        concurrency: Concurrency,
    ) -> Result<()> {
        let batches = self.make_batches(discovered, cases, shared.as_ref());
        self.run_batches(discovered, &batches, shared, concurrency)
            .await
    }

    /// Logs the cases that do not apply, and packs the others.
    pub(super) fn make_batches<'c>(
        &self,
        discovered: &Discovered,
        cases: Vec<&'c Case>,
        shared: Option<&SharedServer>,
    ) -> Batches<'c> {
        let revision = discovered.server_info.revision;
        let mut applicable = Vec::new();
        for case in cases {
            match self.why_not_for(case, &discovered.server_info) {
                Some(skip) => self.skip_case(case, revision, skip),
                None => applicable.push(case),
            }
        }
        let has_server = shared.is_some_and(|one| one.server.is_some());
        let batches = pack(applicable, self.run.context.settings.mode, has_server);
        for (case, why) in &batches.left_out {
            self.skip_case(case, revision, Skip::NotApplicable((*why).to_owned()));
        }
        batches
    }

    fn why_not_for(&self, case: &Case, server_info: &ServerInfo) -> Option<Skip> {
        if !self.needs_own_discovery(case)
            && let Some(skip) = rules_out(&case.requires, server_info, self.run.context)
        {
            return Some(skip);
        }
        if !case.requires.modern_only {
            return None;
        }
        let why = "it is for servers that refuse `initialize`".to_owned();
        if !server_info.revision.is_modern() {
            return Some(Skip::OtherRevision(why));
        }
        if !self.is_modern_only.get() {
            return Some(Skip::NotApplicable(why));
        }
        None
    }

    /// No batch with a running server waits long for another, so a server that waits for a lock gets it in the end.
    pub(super) async fn run_batches(
        &self,
        discovered: &Discovered,
        batches: &Batches<'_>,
        shared: Option<SharedServer>,
        concurrency: Concurrency,
    ) -> Result<()> {
        let (borrower, mut lender) = match concurrency {
            Concurrency::Parallel if self.run.slots.can_be_shared() => peer::roles(batches),
            _ => Default::default(),
        };
        let first = self.run_batch(discovered, &batches.shared, shared, borrower);
        let fresh = batches
            .fresh
            .iter()
            .map(|cases| self.run_batch(discovered, cases, None, std::mem::take(&mut lender)));
        match concurrency {
            Concurrency::Parallel => drop(try_join(first, try_join_all(fresh)).await?),
            Concurrency::OneAtATime => {
                for batch in [first].into_iter().chain(fresh) {
                    batch.await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn run_batch(
        &self,
        discovered: &Discovered,
        cases: &[&Case],
        shared: Option<SharedServer>,
        role: Role,
    ) -> Result<()> {
        let mut shared = match shared {
            Some(shared) => shared,
            None if cases.is_empty() => return Ok(()),
            None => SharedServer::new(self.run.slots.take().await),
        };
        self.run_on(&mut shared, discovered, cases, role).await?;
        if let Some(server) = &shared.server {
            self.retire(server, discovered.server_info.revision).await;
        }
        Ok(())
    }

    /// Leaves the server running, unless a case stops it.
    pub(super) async fn run_on(
        &self,
        shared: &mut SharedServer,
        discovered: &Discovered,
        cases: &[&Case],
        mut role: Role,
    ) -> Result<()> {
        let (context, server) = (self.run.context, &mut shared.server);
        let revision = discovered.server_info.revision;
        for case in cases {
            if server.is_none()
                && let Some(skip) = self.cannot_launch(case, discovered)
            {
                self.skip_case(case, revision, skip);
                continue;
            }
            self.run.meter.announce(&case.id);
            let loan = role.borrow(case, context.first_reply_timeout(BRIEF)).await;
            let peer = loan.as_ref().map(|loan| loan.server.clone());
            let own = Box::pin(self.discover_for(case, revision)).await?;
            let started = Instant::now();
            let server_info = match &own {
                Some(Ok(own)) => own,
                _ => &discovered.server_info,
            };
            // Boxed, since thousands of batches may be waiting for a slot.
            let mut ended =
                Box::pin(run_case(context, server_info, case, server.take(), peer)).await?;
            drop(loan);
            ended.outcome.elapsed = started.elapsed();
            *server = ended.shared_server;
            // If the case's own launch has failed too, the case says so.
            if let Some(Err(violation)) = own
                && case.opens_main
                && !ended.failed_at_startup
            {
                self.run.log.judged(revision, |notes| {
                    notes.broke(&lifetime::OPENS, on_later_launch(*violation))
                });
            }
            if ended.failed_at_startup {
                self.doubts.note_failed_launch();
            }
            if ended.failed_own_opening {
                self.doubts.note_own_opening(revision);
            }
            if let Some(violation) = ended.lost_copy {
                self.doubts.note_lost_copy(revision, violation);
            }
            for observations in ended.observations {
                self.log_observations(revision, observations);
            }
            self.log_case(case, revision, ended.outcome);
            role.lend(server.as_ref()).await;
            // The case that borrowed it may have stopped it, and has then said why.
            if let Some(lost) = server.take_if(|server| server.session.condition().is_stopping) {
                self.retire(&lost, revision).await;
            }
        }
        Ok(())
    }

    /// Why another launch is not to be had, or would only show a fault that is known already.
    fn cannot_launch(&self, case: &Case, discovered: &Discovered) -> Option<Skip> {
        if self.run.context.settings.mode.is_one_launch() {
            return Some(Skip::LaunchEnded {});
        }
        if let Some(rule) = discovered.unresponsive_because
            && case.uses_bare_target()
        {
            return Some(Skip::blocked_by(rule));
        }
        if !case.is_built_in() {
            return None;
        }
        let revision = discovered.server_info.revision;
        let blocker = self.run.context.unanswered_opening(revision);
        blocker.map(Skip::blocked_by)
    }

    /// A user's case with its own `env` or `args` may get other tools than the plain target has.
    fn needs_own_discovery(&self, case: &Case) -> bool {
        !case.is_built_in()
            && case.requires_features()
            && case.starts_main
            && !case.uses_bare_target()
            && self.run.context.launcher.transport().has_own_process()
    }

    /// What the server offers when it is launched as `case` does, or why that launch did not open.
    async fn discover_for(
        &self,
        case: &Case,
        revision: Revision,
    ) -> Result<Option<Result<ServerInfo, Box<Violation>>>> {
        if !self.needs_own_discovery(case) || !case.requires.revisions.contains(revision) {
            return Ok(None);
        }
        let context = self.run.context;
        let launched = Launched::like(context, Some(case), revision)?;
        let server = &launched.server;
        let attempt = RevisionAttempt::exactly(revision, context.settings);
        let server_info = match negotiate(context, &server.session, attempt).await {
            Ok(_) => Ok(discover::read_offer(context, server, revision).await?.0),
            Err((_, violation)) => Err(violation),
        };
        self.retire(server, revision).await;
        Ok(Some(server_info))
    }

    async fn retire(&self, server: &Server, revision: Revision) {
        let observations = self.run.context.retire(server).await;
        self.run.log.observed(revision, observations);
    }

    /// A launch that did not open keeps the other built-in cases from trying one.
    fn log_observations(&self, revision: Revision, observations: Observations) {
        let opens = lifetime::OPENS.id;
        if observations.violations.iter().any(|one| one.rule == opens) {
            self.run.context.note_unanswered_opening(revision, opens);
        }
        self.run.log.observed(revision, observations);
    }

    fn skip_case(&self, case: &Case, revision: Revision, skip: Skip) {
        self.log_case(case, revision, CaseOutcome::skipped(skip));
    }

    fn log_case(&self, case: &Case, revision: Revision, outcome: CaseOutcome) {
        self.run.meter.add_done(1);
        self.run.log.append(Entry::Case {
            id: case.id.clone(),
            revision,
            outcome,
        });
    }
}
