//! The order of a run's launches, and its one retry.
//!
//! The first launch runs alone, with the cases that share it, since it may be the one that installs the server
//! or creates its store. While it exits, the other built-in cases start on several copies at once. The user's cases
//! and the probes call real tools, which may share a store, so they run one launch at a time and are never tried twice.

use std::cell::OnceCell;
use std::collections::HashSet;

use futures_util::future::{try_join, try_join_all, try_join3};

use super::batch::{BatchRunner, Concurrency, SharedServer};
use super::discover::Discovered;
use super::log::Log;
use super::negotiate::RevisionAttempt;
use super::opener::{Opener, Started};
use super::peer::Role;
use super::probing::ProbeRunner;
use super::progress::Meter;
use super::two_copies::TwoCopies;
use super::{Run, authorize, contain};
use crate::case::{Case, Input};
use crate::error::Result;
use crate::plan::Batches;
use crate::protocol::{Level, ServerInfo};
use crate::rules::lifetime;
use crate::run_log::Entry;
use crate::session::Client;
use crate::steps::on_later_launch;

/// When a case runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    BuiltIn,
    /// Once it is known whether the server refuses `initialize`.
    BuiltInModernOnly,
    Users,
    /// Where all sessions share one process, invalid input comes last, as it may bring that process down.
    UsersInvalid,
    BuiltInInvalid,
}

/// The revision that was opened first, and those of its built-in cases that need other launches.
type Remainder<'a> = Option<(&'a Discovered, &'a Batches<'a>)>;

pub(super) struct Schedule<'a> {
    run: Run<'a>,
    cases: &'a [Case],
    opener: Opener<'a>,
    batches: BatchRunner<'a>,
    /// The outcome of the experiment, once it has been made.
    can_run_twice: OnceCell<bool>,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(run: Run<'a>, cases: &'a [Case]) -> Self {
        Self {
            run,
            cases,
            opener: Opener::new(run, cases),
            batches: BatchRunner::new(run),
            can_run_twice: OnceCell::new(),
        }
    }

    /// Gives what the server offers in each revision that it speaks.
    pub(super) async fn carry_out(
        &self,
        mut attempts: Vec<RevisionAttempt>,
    ) -> Result<Vec<ServerInfo>> {
        let first = self.opener.start_first(&mut attempts).await?;
        if first.is_some() {
            authorize::inspect_metadata(self.run.context).await;
        }
        if !self.run.context.settings.mode.is_one_launch() {
            return self.test_in_turns(first, &attempts).await;
        }
        match first {
            Some(first) => Ok(vec![self.test_in_one_launch(first).await?]),
            None => Ok(Vec::new()),
        }
    }

    async fn test_in_one_launch(&self, (first, mut shared): Started) -> Result<ServerInfo> {
        ProbeRunner::new(self.run)
            .probe_tools(&[&first.server_info], shared.server.clone())
            .await?;
        shared
            .server
            .take_if(|server| server.session.condition().is_stopping);
        // The user's cases come first, so that they do not depend on which built-in ones are selected.
        let mut cases: Vec<_> = self.cases.iter().collect();
        cases.sort_by_key(|case| case.is_built_in());
        self.batches
            .run_cases(&first, cases, Some(shared), Concurrency::OneAtATime)
            .await?;
        Ok(first.server_info)
    }

    async fn test_in_turns(
        &self,
        first: Option<Started>,
        others: &[RevisionAttempt],
    ) -> Result<Vec<ServerInfo>> {
        let discovered = match first {
            Some((first, shared)) => {
                let others = self.test_from_first(&first, shared, others).await?;
                [first].into_iter().chain(others).collect()
            }
            None => self.test_built_in(None, others, async { Ok(()) }).await?,
        };
        let server_infos: Vec<_> = discovered.iter().map(|one| &one.server_info).collect();
        for server_info in &server_infos {
            self.settle_doubts(server_info).await?;
        }

        let users = [
            self.cases_of(Turn::Users),
            self.cases_of(Turn::UsersInvalid),
        ];
        if let Some(first) = server_infos.first()
            && users.iter().flatten().any(|case| case.needs_two_copies())
        {
            // `--jobs 1` is no reason to leave such a case out, since it starts its copies itself.
            let can_run_twice = self.can_run_twice(first, &[]).await?;
            self.run.context.serial.set(!can_run_twice);
        }
        self.take_turn(&discovered, Turn::Users).await?;
        if !server_infos.is_empty() {
            contain::move_into_sandbox(self.run.context).await?;
        }
        ProbeRunner::new(self.run)
            .probe_tools(&server_infos, None)
            .await?;
        self.take_turn(&discovered, Turn::UsersInvalid).await?;
        self.take_turn(&discovered, Turn::BuiltInInvalid).await?;
        Ok(discovered.into_iter().map(|one| one.server_info).collect())
    }

    /// Runs the built-in cases, beginning with those that share the first launch. Gives the `others` that open.
    async fn test_from_first(
        &self,
        first: &Discovered,
        mut shared: SharedServer,
        others: &[RevisionAttempt],
    ) -> Result<Vec<Discovered>> {
        let runner = &self.batches;
        let mut batches = runner.make_batches(first, self.cases_of(Turn::BuiltIn), Some(&shared));
        let mut cases = std::mem::take(&mut batches.shared);
        let mut ending = cases.pop_if(|case| case.stops_main());
        runner
            .run_on(&mut shared, first, &cases, Role::default())
            .await?;
        if let Some(server) = &shared.server {
            let observations = server.session.take_observations();
            self.run
                .log
                .observed(first.server_info.revision, observations);
        } else if let Some(ending) = ending.take() {
            // It needs a new launch, which has to be alone too.
            runner
                .run_on(&mut shared, first, &[ending], Role::default())
                .await?;
        }
        // An exit can take a third of a launch's time, so the other launches do not wait for it. It is logged
        // apart, because a retry sets their entries aside and could not repeat the end of so long a session.
        let (own_log, silent) = (Log::new(self.run.context), Meter::new(&|_| {}, 0));
        let apart = BatchRunner::new(Run {
            log: &own_log,
            meter: &silent,
            ..self.run
        });
        let exit = apart.run_batch(first, ending.as_slice(), Some(shared), Role::default());
        let others = self
            .test_built_in(Some((first, &batches)), others, exit)
            .await?;
        self.run.meter.add_done(ending.as_slice().len());
        self.run.log.append_all(&own_log);
        Ok(others)
    }

    /// The only retry of a run. It takes an experiment that shows that copies of the server disturb each other.
    async fn test_built_in(
        &self,
        first: Remainder<'_>,
        others: &[RevisionAttempt],
        first_exit: impl Future<Output = Result<()>>,
    ) -> Result<Vec<Discovered>> {
        let unanswered_before = self.run.context.unanswered_requests();
        let meter_before = self.run.meter.clone();
        let start = self.run.log.entries().len();
        self.run.log.append(Entry::ParallelAttempt);
        let ((), discovered) = try_join(first_exit, self.attempt_built_in(first, others)).await?;

        let Some(example) = first.map(|(first, _)| first).or(discovered.first()) else {
            return Ok(discovered);
        };
        let doubts = self.batches.doubts();
        let is_suspect = self.run.slots.has_been_shared()
            && (doubts.has_failed_launch() || has_new_failure(&self.run.log.entries(), start));
        if !is_suspect || self.can_run_twice(&example.server_info, others).await? {
            return Ok(discovered);
        }
        self.run.log.begin_serial_attempt();
        self.run.context.serial.set(true);
        self.run
            .context
            .restore_unanswered_requests(unanswered_before);
        self.run.meter.restore(&meter_before);
        doubts.clear();
        self.attempt_built_in(first, others).await
    }

    /// Runs the remaining built-in cases of the first revision, and all of them in the `others` that open, and gives those.
    async fn attempt_built_in(
        &self,
        first: Remainder<'_>,
        others: &[RevisionAttempt],
    ) -> Result<Vec<Discovered>> {
        let other = async |attempt: &RevisionAttempt| {
            let Some((discovered, shared)) = self.opener.start(*attempt).await? else {
                return Ok(None);
            };
            let cases = self.cases_of(Turn::BuiltIn);
            self.batches
                .run_cases(&discovered, cases, Some(shared), Concurrency::Parallel)
                .await?;
            Ok(Some(discovered))
        };
        let first_cases = async {
            let Some((first, batches)) = first else {
                return Ok(());
            };
            self.batches
                .run_batches(first, batches, None, Concurrency::Parallel)
                .await
        };
        let others = try_join_all(others.iter().map(other));
        let (others, (), refuses) =
            try_join3(others, first_cases, self.refuses_initialize()).await?;
        let others: Vec<_> = others.into_iter().flatten().collect();

        let all = || first.map(|(first, _)| first).into_iter().chain(&others);
        let opened_legacy = all().any(|one| !one.server_info.revision.is_modern());
        let failed_legacy = self
            .run
            .log
            .has_failed_opening(|one| !one.revision.is_modern() && !one.cause.is_refusal());
        let is_modern_only = refuses.unwrap_or(!opened_legacy && !failed_legacy);
        self.batches.set_modern_only(is_modern_only);
        self.take_turn(all(), Turn::BuiltInModernOnly).await?;
        Ok(others)
    }

    async fn take_turn(
        &self,
        discovered: impl IntoIterator<Item = &Discovered>,
        turn: Turn,
    ) -> Result<()> {
        let concurrency = match turn {
            Turn::Users | Turn::UsersInvalid => Concurrency::OneAtATime,
            _ => Concurrency::Parallel,
        };
        for one in discovered {
            self.batches
                .run_cases(one, self.cases_of(turn), None, concurrency)
                .await?;
        }
        Ok(())
    }

    fn cases_of(&self, turn: Turn) -> Vec<&'a Case> {
        let shares_a_process = !self.run.context.launcher.transport().has_own_process();
        let turn_of = |case: &Case| {
            let comes_last = case.input == Input::Invalid && shares_a_process;
            match (case.is_built_in(), comes_last) {
                (true, _) if case.requires.modern_only => Turn::BuiltInModernOnly,
                (true, false) => Turn::BuiltIn,
                (true, true) => Turn::BuiltInInvalid,
                (false, false) => Turn::Users,
                (false, true) => Turn::UsersInvalid,
            }
        };
        let cases = self.cases.iter();
        cases.filter(|case| turn_of(case) == turn).collect()
    }

    /// Some cases depend on the answer, so it is asked for if only the stateless era is tested.
    async fn refuses_initialize(&self) -> Result<Option<bool>> {
        let settings = self.run.context.settings;
        let attempts = RevisionAttempt::all(settings);
        let tests_legacy = attempts.iter().any(|one| !one.revision.is_modern());
        if tests_legacy || !self.cases.iter().any(|case| case.requires.modern_only) {
            return Ok(None);
        }
        let attempt = RevisionAttempt {
            may_be_ignored: true,
            ..RevisionAttempt::any_legacy(settings)
        };
        match self.opener.open(attempt).await? {
            Ok(opened) => {
                let observations = self.run.context.retire(&opened.launched.server).await;
                self.run.log.experiment(opened.revision, observations);
                Ok(Some(false))
            }
            Err(failed) => {
                if !failed.cause.is_negotiation() {
                    self.batches.doubts().note_failed_launch();
                }
                self.run
                    .log
                    .experiment(failed.revision, failed.observations);
                Ok(Some(failed.cause.is_refusal()))
            }
        }
    }

    /// The experiment is made at most once, and no other launch may be alive.
    /// `others` are the revisions that were opened, or not, beside other copies.
    async fn can_run_twice(
        &self,
        server_info: &ServerInfo,
        others: &[RevisionAttempt],
    ) -> Result<bool> {
        if let Some(known) = self.can_run_twice.get() {
            return Ok(*known);
        }
        self.run.meter.announce("trying two copies at once");
        let has_failed_launch = self.batches.doubts().has_failed_launch();
        let experiment = TwoCopies::new(
            self.run.context,
            &self.opener,
            self.run.log,
            has_failed_launch,
        );
        let conflict = experiment.find_conflict(server_info, others).await?;
        let can_run_twice = *self.can_run_twice.get_or_init(|| conflict.is_none());
        self.run.log.append(Entry::TwoCopies { conflict });
        Ok(can_run_twice)
    }

    /// Finds out whether the launches that failed in this revision had an excuse. No other launch may be alive.
    async fn settle_doubts(&self, server_info: &ServerInfo) -> Result<()> {
        let (context, doubts) = (self.run.context, self.batches.doubts());
        let revision = server_info.revision;
        if let Some(violation) = doubts.take_lost_copy(revision) {
            doubts.note_failed_launch();
            if self.can_run_twice(server_info, &[]).await? {
                self.run.log.judged(revision, |notes| {
                    notes.broke(&lifetime::OPENS, on_later_launch(violation))
                });
            }
        }
        // At a URL the handshake may have brought down the one server, which its case has reported.
        if doubts.has_failed_own_opening(revision)
            && context.launcher.transport().has_own_process()
            && context.unanswered_opening(revision).is_none()
        {
            self.run.meter.announce("trying a plain launch");
            let server =
                context.launch(context.bare_launch(), revision, true, Client::default())?;
            // No case waits for this server, so it does not matter here whether it can be used.
            let _ = context.judge_launch(&server, server_info).await;
            self.run
                .log
                .observed(revision, context.retire(&server).await);
        }
        Ok(())
    }
}

/// Whether anything from the entry `start` on went wrong that had not gone wrong on the first launch.
fn has_new_failure(entries: &[Entry], start: usize) -> bool {
    let (before, since) = entries.split_at(start);
    let failures = |entries: &[Entry]| -> HashSet<(String, String)> {
        entries
            .iter()
            .flat_map(Entry::violations)
            .filter(|(_, violation)| violation.repeats.is_none())
            .filter(|(_, violation)| violation.effective_level() == Level::Must)
            .map(|(id, violation)| (id.to_owned(), violation.subject.to_string()))
            .collect()
    };
    let mut openings = since.iter().filter_map(Entry::failed_opening);
    openings.any(|one| !one.cause.is_negotiation()) || !failures(since).is_subset(&failures(before))
}
