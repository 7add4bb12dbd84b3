//! Replaying a finding on new servers, to see that it is real and to cut it down to the calls that it needs.

mod replay;
mod repro;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use repro::{Findings, Repro, Steps, calls};
use repro::{steps_of, with_needs};

use crate::call::{Call, Step};
use crate::driver::Validity;
use crate::executor::{Executor, Flow, Halt, LINGER};
use crate::finding::{Circumstance, Proof};
use crate::{json, safety};

/// For one finding, and for all of them.
const MAX_REPLAYS: usize = 16;
const MAX_REPLAYS_IN_ALL: usize = 120;
/// For a finding that is not saved, and whose culprit is known.
const FEW_REPLAYS: usize = 5;
/// No server keeps a call waiting because it has had this many.
const FEW_CALLS: usize = 4;

struct Shrinker<'s, 'a> {
    run: &'s mut Executor<'a>,
    findings: &'s mut Findings,
    /// The smallest that was seen to show the finding.
    repro: Repro,
    /// It stops once the replays of all findings come to this number, or this time.
    limits: (usize, Duration),
}

/// Replays each finding that is due. What needs that to be believed comes first, in case time runs out.
pub(crate) async fn all(run: &mut Executor<'_>, findings: &mut Findings) {
    let mut due = findings.repros.clone();
    due.retain(|it| it.is_due(run.options));
    due.sort_by_key(|it| !it.is_in_doubt());
    for (done, old) in due.iter().enumerate() {
        let doing = format!("reducing {}", old.finding.check);
        run.driver.announce(done, due.len(), &doing);
        let mut shrinker = Shrinker::new(run, findings, old.clone(), Duration::MAX);
        let _ = shrinker.reduce().await;
        let new = shrinker.repro;
        let is_old =
            |it: &Repro| it.finding.covers(&old.finding) && old.finding.covers(&it.finding);
        findings.repros.retain(|it| !is_old(it));
        findings.add(new);
    }
}

/// Finds the call that has cost the server. Most of the time has to be left for the calls that are still to come.
pub(crate) async fn loss(run: &mut Executor<'_>, findings: &mut Findings, repro: Repro) -> Repro {
    let time = run.options.max_time / 5;
    let mut shrinker = Shrinker::new(run, findings, repro, time);
    let finding = &shrinker.repro.finding;
    // Whose call hangs is plain, and each replay of it may cost a whole timeout.
    if finding.proof == Proof::Late {
        let _ = shrinker.reduce().await;
    } else if finding.circumstances.is_empty() {
        shrinker.confirm_hang().await;
    }
    shrinker.repro
}

impl<'s, 'a> Shrinker<'s, 'a> {
    fn new(
        run: &'s mut Executor<'a>,
        findings: &'s mut Findings,
        repro: Repro,
        time: Duration,
    ) -> Self {
        let is_thorough = repro.finding.proof == Proof::Late || run.options.saves;
        let own = if is_thorough {
            MAX_REPLAYS
        } else {
            FEW_REPLAYS
        };
        let limits = (MAX_REPLAYS_IN_ALL.min(findings.replays + own), time);
        Self {
            run,
            findings,
            repro,
            limits,
        }
    }

    /// If the steps show the finding on a new server, they become the repro's.
    async fn try_steps(&mut self, steps: Steps) -> Flow<bool> {
        if self.findings.replays >= self.limits.0 || self.findings.replay_time > self.limits.1 {
            return Err(Halt::Over);
        }
        let started = self.run.driver.elapsed();
        let shown = replay::replay(self.run, self.findings, &self.repro, &steps).await;
        self.findings.replays += 1;
        self.findings.replay_time += self.run.driver.elapsed() - started;
        Ok(shown?.map(|shown| self.repro = shown).is_some())
    }

    /// A server that paces its calls keeps one waiting after many others. So the call that hung is made again on a
    /// new server, after only the last few calls and the last few of its tool, which may have left a lock held.
    async fn confirm_hang(&mut self) {
        let (mut all, first) = (steps_of(&self.run.history), self.repro.clone());
        all.retain(|it| !it.calls().is_empty());
        let is_own = |at: &usize| all[*at].calls()[0].operation == first.finding.operation;
        let own: Vec<usize> = (0..all.len())
            .rev()
            .filter(is_own)
            .take(FEW_CALLS)
            .collect();
        let is_recent = |at: usize| at + FEW_CALLS >= all.len() || own.contains(&at);
        let recent = with_needs(&all, &first.finding.needed, is_recent);
        self.limits.1 = Duration::MAX;
        let is_chance = recent.len() < all.len() && self.try_steps(recent).await == Ok(false);
        self.repro = first;
        if is_chance {
            let hint = "it came after many calls: unless the server limits their rate, look for a pool or a lock that they use up";
            (self.repro.steps, self.repro.finding.hint) = (all, Some(hint));
            self.doubt(true);
        }
    }

    /// Takes in that it did not show again, which speaks for the server if it `may_be_chance`.
    fn doubt(&mut self, may_be_chance: bool) {
        self.repro.reproduces = Some(false);
        if may_be_chance {
            self.repro
                .finding
                .circumstances
                .push(Circumstance::NotRepeated);
        }
    }

    async fn reduce(&mut self) -> Flow {
        let (least, proof) = (self.repro.least(), self.repro.finding.proof);
        let is_late = proof == Proof::Late;
        if !self.try_steps(least.clone()).await? {
            let mut all = self.repro.steps.clone();
            all.retain(|step| !step.is_pause());
            let writes = |it: &Call| !self.run.catalog.reads(&it.operation);
            let is_write = |at: usize| all[at].calls().iter().any(writes);
            let writes = with_needs(&all, &self.repro.finding.needed, is_write);
            let is_worth_it = !is_late && writes.len() > least.len();
            let wait = is_late.then(|| Rc::new(Step::pause(LINGER)));
            all.extend(wait.clone());
            let is_in_writes = is_worth_it && self.try_steps(writes).await?;
            if !is_in_writes && !self.try_steps(all).await? {
                self.doubt(proof == Proof::Inference);
                return Ok(());
            }
            self.drop_steps(&wait, |_, it| it.operation.index).await?;
            // How many calls come before a late crash is chance. So the latest go first, and the earliest stays.
            let order = |at, _: &Call| if is_late { usize::MAX - at } else { at };
            self.drop_steps(&wait, order).await?;
        }
        if (self.run.options.saves || is_late) && !matches!(proof, Proof::Inference | Proof::Race) {
            self.drop_arguments().await?;
        }
        Ok(())
    }

    /// Delta debugging, over the groups into which `group` puts the steps. `wait` ends each trial.
    async fn drop_steps(
        &mut self,
        wait: &Option<Rc<Step>>,
        group: impl Fn(usize, &Call) -> usize,
    ) -> Flow {
        let (steps, mut needed) = (self.repro.steps.clone(), self.repro.finding.needed.clone());
        needed.retain(|_| wait.is_none());
        let group_of = |at: usize| steps[at].calls().first().map(|call| group(at, call));
        let all: BTreeSet<usize> = (0..steps.len()).filter_map(group_of).collect();
        let mut kept: Vec<usize> = all.into_iter().collect();
        let mut size = kept.len();
        while size > 1 {
            size = size.div_ceil(2);
            let mut start = 0;
            while start < kept.len() && kept.len() > 1 {
                let mut rest = kept.clone();
                rest.drain(start..kept.len().min(start + size));
                let is_kept = |at| group_of(at).is_some_and(|it| rest.binary_search(&it).is_ok());
                let mut fewer = with_needs(&steps, &needed, is_kept);
                let known = self.repro.steps.iter().filter(|it| !it.is_pause()).count();
                let is_fewer = (1..known).contains(&fewer.len());
                fewer.extend(wait.clone());
                if is_fewer && self.try_steps(fewer).await? {
                    kept = rest;
                    // What is left is the half that was not dropped, and needs no trial of its own.
                    size = size.min(kept.len().div_ceil(2)).max(1);
                } else {
                    start += size;
                }
            }
        }
        Ok(())
    }

    /// Leaves out each optional argument of the last call that it can do without.
    async fn drop_arguments(&mut self) -> Flow {
        let Some([last]) = self.repro.last_with_calls().map(Step::calls) else {
            return Ok(());
        };
        let (id, tool) = (last.id, last.operation.clone());
        let optional = tool.parameters().filter(|it| !tool.requires(it));
        let mut pointers: Vec<String> = optional.map(|name| json::child("", name)).collect();
        pointers.retain(|it| last.is_valid() && last.arguments.pointer(it).is_some());
        // Each costs a launch. Unless it is saved, all that matters is which of several odd values to avoid.
        if !self.run.options.saves {
            pointers.retain(|it| last.varied.len() > 1 && last.varied.contains(it));
        }
        for pointer in pointers {
            let mut steps = self.repro.steps.clone();
            let is_it = |step: &&mut Rc<Step>| step.calls().iter().any(|it| it.id == id);
            let step = steps.iter_mut().find(is_it).ok_or(Halt::Skip)?;
            let call = &mut Rc::make_mut(step).calls_mut()[0];
            json::set(&mut call.arguments, &pointer, None);
            call.varied.retain(|at| !json::is_within(at, &pointer));
            call.links
                .retain(|it| !json::is_within(&it.argument, &pointer));
            let validity = self.run.driver.validate(&tool.schema, &call.arguments);
            if validity == Validity::Valid && safety::allows(call, self.run.options) {
                self.try_steps(steps).await?;
            }
        }
        Ok(())
    }
}
