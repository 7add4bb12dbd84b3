//! Cutting the calls that led to a finding down to those that it needs: first the steps, then the arguments.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::findings::{Finding, Proof, wire_fault};
use super::{Explorer, Flow, Halt, LINGER};
use crate::error::Result;
use crate::probe::call::{Call, CallId, Link, Outcome, Step, converted};
use crate::probe::driver::Driver;
use crate::probe::inputs::{Intent, replaced};
use crate::probe::names;
use crate::probe::operation::Role;
use crate::probe::rules::*;
use crate::probe::smaller::smaller;
use crate::protocol::Level;
use crate::run_log::RuleViolation;

/// Launches for reducing all findings, and for one of them.
pub(super) const REPLAYS: usize = 120;
const REPLAYS_OF_ONE: usize = 16;
/// The same where no case is saved, and how long all of those may take together.
const QUICK_REPLAYS: usize = 4;
const PATIENCE: Duration = Duration::from_secs(12);
/// Launches for the arguments of one call.
const ARGUMENT_REPLAYS: usize = 6;
/// Launches that are kept back for finding out whether an earlier call is the cause.
const LATE_REPLAYS: usize = 3;
/// Operations that are tried as the cause of something that came late.
const SUSPECTS: usize = 10;

impl<D: Driver> Explorer<'_, D> {
    pub(super) async fn reduce(&mut self, found: Finding) -> Result<Finding> {
        let shortest = with_links(&found.steps, found.needed.iter().copied().collect());
        let allowed = self.replays_for(&found, &shortest).min(self.replays_left);
        if allowed == 0 {
            let steps = if self.driver.can_start() {
                with_contents(&found.steps, &shortest)
            } else {
                found.steps.clone()
            };
            return Ok(Finding { steps, ..found });
        }
        let (started, reserve) = (Instant::now(), self.replays_left - allowed);
        self.replays_left = allowed;
        let reduced = self.search(&found, shortest).await?;
        let was_cut_short = self.replays_left == 0 || self.calls_left == 0;
        self.replays_left += reserve;
        self.reducing += started.elapsed();
        let reproduces = (!was_cut_short).then_some(false);
        Ok(reduced.unwrap_or(Finding {
            reproduces,
            ..found
        }))
    }

    /// A replay costs a launch. Few are spent unless a case is to be saved, or the culprit is in doubt.
    fn replays_for(&self, found: &Finding, shortest: &[Step]) -> usize {
        let (is_saved, violation) = (self.probes.save_in.is_some(), &found.fault.violation);
        let is_slow = found.is_timeout
            || [NOT_BLOCKING.id, CANCELLATION.id, WORKS_AFTER_CANCEL.id]
                .contains(&found.fault.rule.as_str());
        let is_forbidden = |call: &Call| {
            self.probed[self.index_of(&call.operation)]
                .row
                .wrote_unasked
        };
        let is_on_empty_store = found.steps.iter().all(|step| !writes(step));
        match found.proof {
            None => 0,
            _ if !self.driver.can_start()
                || shortest.iter().flat_map(Step::calls).any(is_forbidden) =>
            {
                0
            }
            _ if is_slow => 3 * usize::from(is_saved),
            _ if is_saved => REPLAYS_OF_ONE,
            // A wire rule that points into a reply has found its call already.
            Some(Proof::Anywhere { .. })
                if violation.pointer.is_none() || violation.frames.len() < 2 =>
            {
                REPLAYS_OF_ONE
            }
            Some(Proof::Anywhere { .. }) => 0,
            _ if found.fault.level() == Level::Advice
                || is_on_empty_store
                || self.reducing > PATIENCE =>
            {
                0
            }
            _ => QUICK_REPLAYS,
        }
    }

    async fn search(&mut self, found: &Finding, shortest: Vec<Step>) -> Result<Option<Finding>> {
        let at_stop = matches!(found.proof, Some(Proof::Anywhere { at_stop: true }));
        // What a server holds back until it stops may be from before any call.
        if at_stop && let Some(best) = self.replay(found, Vec::new()).await? {
            return Ok(Some(best));
        }
        let mut best = match alone(found, &shortest) {
            Some(step) => self.replay(found, vec![step]).await?,
            None => None,
        };
        if best.is_none() {
            best = self.replay(found, shortest).await?;
        }
        if matches!(found.proof, Some(Proof::Anywhere { .. })) {
            for steps in suspects(found) {
                if best.is_none() {
                    best = self.replay(found, steps).await?;
                }
            }
        }
        let all_writes = ids(found.steps.iter().filter(|step| writes(step)));
        let first_creates = found
            .steps
            .iter()
            .flat_map(Step::calls)
            .filter(|call| call.operation.role == Role::Create && call.input.varied.is_empty());
        let first_creates = BTreeSet::from_iter(first_creates.map(|call| call.id).take(4));
        for kept in [first_creates, all_writes, ids(&found.steps)] {
            if best.is_none() && !kept.is_empty() {
                let kept = kept.into_iter().chain(found.needed.iter().copied());
                best = self
                    .replay(found, with_links(&found.steps, kept.collect()))
                    .await?;
            }
        }
        match best {
            Some(best) => {
                let may_be_late = matches!(best.proof, Some(Proof::Anywhere { .. }));
                let reserve = self
                    .replays_left
                    .min(LATE_REPLAYS * usize::from(may_be_late));
                self.replays_left -= reserve;
                let best = self.drop_steps(best).await?;
                self.replays_left += reserve;
                let best = self.drop_bystanders(best).await?;
                self.shrink_arguments(best).await.map(Some)
            }
            None => Ok(None),
        }
    }

    /// What comes late meets whichever call is next, so the last call may have no part in it.
    async fn drop_bystanders(&mut self, mut best: Finding) -> Result<Finding> {
        while matches!(best.proof, Some(Proof::Anywhere { .. })) {
            let all = ids(&best.steps);
            let others = &all
                - &ids(&with_links(
                    &best.steps,
                    best.needed.iter().copied().collect(),
                ));
            if others.is_empty() {
                break;
            }
            match self.replay(&best, with_links(&best.steps, others)).await? {
                Some(earlier) => best = self.drop_steps(earlier).await?,
                None => break,
            }
        }
        Ok(best)
    }

    /// Tries to do without ever smaller runs of the steps that nothing is known to need.
    async fn drop_steps(&mut self, mut best: Finding) -> Result<Finding> {
        let spare = |finding: &Finding| {
            let needed = ids(&with_links(
                &finding.steps,
                finding.needed.iter().copied().collect(),
            ));
            Vec::from_iter(&ids(&finding.steps) - &needed)
        };
        let mut length = spare(&best).len().div_ceil(2);
        while length > 0 && self.replays_left > 0 {
            let mut smaller = None;
            for dropped in spare(&best).chunks(length) {
                let steps = with_links(
                    &best.steps,
                    &ids(&best.steps) - &dropped.iter().copied().collect(),
                );
                if smaller.is_none() && ids(&steps).len() < ids(&best.steps).len() {
                    smaller = self.replay(&best, steps).await?;
                }
            }
            length = match smaller {
                Some(smaller) => {
                    best = smaller;
                    length.min(spare(&best).len().div_ceil(2))
                }
                None => length / 2,
            };
        }
        Ok(best)
    }

    async fn shrink_arguments(&mut self, mut best: Finding) -> Result<Finding> {
        let mut tried = Vec::new();
        while tried.len() < ARGUMENT_REPLAYS && best.needed.len() == 1 {
            let mut steps = best.steps.clone();
            let Some(Step::Call(call)) = steps.iter_mut().rfind(|step| !step.calls().is_empty())
            else {
                break;
            };
            // A variant departs from the least that is accepted in one place only.
            let is_minimal = call.input.intent != Intent::Valid || !call.input.varied.is_empty();
            let mut candidates = smaller(&call.operation.schema, call.arguments(), self.budget);
            let Some(candidate) =
                candidates.find(|candidate| !is_minimal && !tried.contains(candidate))
            else {
                break;
            };
            drop(candidates);
            call.links
                .retain(|link| candidate.pointer(&link.argument).is_some());
            call.input.arguments = Some(candidate.clone());
            tried.push(candidate);
            best = self.replay(&best, steps).await?.unwrap_or(best);
        }
        Ok(best)
    }

    /// The finding as these steps show it on a new server, if they do.
    async fn replay(&mut self, like: &Finding, steps: Vec<Step>) -> Result<Option<Finding>> {
        if self.replays_left == 0 || !self.driver.can_start() {
            return Ok(None);
        }
        self.replays_left -= 1;
        if !self.driver.start().await? {
            return Ok(None);
        }
        let replayed = self.run_again(like, steps).await;
        self.driver.stop().await;
        match replayed {
            Ok(found) => Ok(found),
            Err(Halt::Failed(error)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    async fn run_again(&mut self, like: &Finding, mut steps: Vec<Step>) -> Flow<Option<Finding>> {
        let (mut outcomes, mut renamed) = (BTreeMap::<CallId, Rc<Outcome>>::new(), HashMap::new());
        let is_forbidden = |call: &Call| {
            self.probed[self.index_of(&call.operation)]
                .row
                .wrote_unasked
        };
        steps.retain(|step| {
            !matches!(step, Step::Pause(_)) && !step.calls().iter().any(is_forbidden)
        });
        if matches!(like.proof, Some(Proof::Anywhere { at_stop: false })) {
            steps.push(Step::Pause(LINGER * 2));
        }
        for position in 0..steps.len() {
            for call in steps[position].calls_mut() {
                // The store may still hold what the first run wrote.
                call.input.renew_words(&mut self.words, &mut renamed);
                let Some(arguments) = &mut call.input.arguments else {
                    continue;
                };
                for link in &call.links {
                    let Some(place) = &link.place else { continue };
                    let value = outcomes
                        .get(&link.from)
                        .and_then(|from| from.accepted()?.at(place));
                    let value = value
                        .zip(arguments.pointer(&link.argument))
                        .and_then(|(value, like)| converted(&value, like));
                    // The old value could now name some other record.
                    *arguments =
                        replaced(arguments, &link.argument, Some(value.ok_or(Halt::Lost)?));
                }
            }
            let executed = self.execute(&steps[position]).await?;
            outcomes.extend(executed.outcomes.into_iter().map(|it| (it.call.id, it)));
            let (done, is_lost) = (&steps[..=position], executed.loss.is_some());
            if matches!(like.proof, Some(Proof::Anywhere { .. })) {
                let last = done.iter().rfind(|step| !step.calls().is_empty());
                let lost = executed
                    .loss
                    .zip(last)
                    .and_then(|(loss, last)| self.loss_fault(loss, last));
                let lost = lost.filter(|fault| {
                    fault.rule == like.fault.rule || like.fault.rule == CONCURRENT_REPLIES.id
                });
                let found = lost.map(|mut fault| {
                    // The loss itself shows only the request that met it.
                    if matches!(steps[position], Step::Pause(_)) {
                        let call = last.and_then(|last| outcomes.get(&last.calls()[0].id));
                        call.into_iter()
                            .for_each(|call| fault.violation.frames = call.frames.clone());
                    }
                    self.shown_by(like, fault, done)
                });
                if let Some(found) =
                    found.or_else(|| self.on_the_wire(like, executed.violations, done))
                {
                    return Ok(Some(found));
                }
            }
            if is_lost {
                return Ok(None);
            }
        }
        let Some(Proof::Claim(claim, ids)) = &like.proof else {
            let violations = self.driver.stop().await;
            return Ok(self.on_the_wire(like, violations, &steps));
        };
        let judged = Option::<Vec<_>>::from_iter(ids.iter().map(|id| outcomes.get(id).cloned()))
            .ok_or(Halt::Lost)?;
        let mut faults = claim
            .judge(&judged)
            .into_iter()
            .filter_map(|(_, fault)| fault);
        let same = faults.find(|fault| {
            fault.rule == like.fault.rule && fault.violation.subject == like.fault.violation.subject
        });
        Ok(same.map(|fault| Finding {
            fault,
            steps,
            reproduces: Some(true),
            ..like.clone()
        }))
    }

    fn on_the_wire(
        &self,
        like: &Finding,
        violations: Vec<RuleViolation>,
        steps: &[Step],
    ) -> Option<Finding> {
        let RuleViolation { rule, violation } = violations
            .into_iter()
            .find(|it| it.rule == like.fault.rule)?;
        let fault = match steps.iter().rfind(|step| !step.calls().is_empty()) {
            Some(last) => wire_fault(rule, violation, last),
            None => crate::probe::fault::Fault {
                rule,
                violation,
                expects: Some(Vec::new()),
            },
        };
        Some(self.shown_by(like, fault, steps))
    }

    /// Blames the last call of `steps`.
    fn shown_by(
        &self,
        like: &Finding,
        fault: crate::probe::fault::Fault,
        steps: &[Step],
    ) -> Finding {
        let last = steps.iter().flat_map(Step::calls).next_back();
        Finding {
            operation: last.map_or(like.operation, |call| self.index_of(&call.operation)),
            needed: Vec::from_iter(last.map(|call| call.id)),
            steps: steps.to_vec(),
            reproduces: Some(true),
            proof: like.proof.clone(),
            is_timeout: like.is_timeout,
            fault,
        }
    }
}

/// The one call at fault without the calls that gave it values, unless such a value picks out a record.
fn alone(found: &Finding, shortest: &[Step]) -> Option<Step> {
    let ([_], [_, .., Step::Call(call)]) = (&found.needed[..], shortest) else {
        return None;
    };
    let is_key = |link: &Link| names::is_identifier(names::at(&link.argument));
    let links = Vec::new();
    (call.operation.takes_any_id && !call.links.iter().any(is_key)).then(|| {
        Step::Call(Call {
            links,
            ..call.clone()
        })
    })
}

fn writes(step: &Step) -> bool {
    (step.calls().iter()).any(|call| call.operation.role != Role::Read)
}

fn ids<'s>(steps: impl IntoIterator<Item = &'s Step>) -> BTreeSet<CallId> {
    steps
        .into_iter()
        .flat_map(Step::calls)
        .map(|call| call.id)
        .collect()
}

/// The steps that hold these calls or what they link to, and the restarts among them.
fn with_links(steps: &[Step], mut kept: BTreeSet<CallId>) -> Vec<Step> {
    let mut chosen: Vec<Step> = Vec::new();
    for step in steps.iter().rev() {
        if step.calls().iter().any(|call| kept.contains(&call.id)) {
            kept.extend(
                step.calls()
                    .iter()
                    .flat_map(|call| &call.links)
                    .map(|link| link.from),
            );
            chosen.push(step.clone());
        } else if matches!(step, Step::Restart) && !chosen.is_empty() {
            chosen.push(Step::Restart);
        }
    }
    while chosen
        .pop_if(|first| matches!(first, Step::Restart))
        .is_some()
    {}
    chosen.reverse();
    chosen
}

/// Without a replay to show otherwise, what was added to the records of `shortest` may matter.
fn with_contents(steps: &[Step], shortest: &[Step]) -> Vec<Step> {
    let mut kept = ids(shortest);
    let last = kept.last().copied().unwrap_or_default();
    let adds = |call: &&Call| {
        call.operation.role == Role::Create
            && call.id < last
            && (call.links.iter()).any(|link| kept.contains(&link.from) && link.is_own)
    };
    let added = Vec::from_iter(
        steps
            .iter()
            .flat_map(Step::calls)
            .filter(adds)
            .map(|call| call.id),
    );
    kept.extend(added);
    with_links(steps, kept)
}

/// The calls of each operation on their own: first of those that the finding mentions, then of the latest.
fn suspects(found: &Finding) -> Vec<Vec<Step>> {
    let mut operations = Vec::new();
    for call in found.steps.iter().flat_map(Step::calls).rev() {
        if !operations
            .iter()
            .any(|known| Rc::ptr_eq(known, &call.operation))
        {
            operations.push(call.operation.clone());
        }
    }
    let violation = &found.fault.violation;
    let frames = violation
        .frames
        .iter()
        .map(|frame| &*frame.text)
        .filter(|text| !text.contains("jsonrpc"));
    let evidence =
        String::from_iter(frames.chain(violation.stderr.iter().map(String::as_str))).to_lowercase();
    let mentions = |name: &str| {
        names::words(name)
            .iter()
            .filter(|word| evidence.contains(word.as_str()))
            .count()
    };
    operations.sort_by_key(|operation| std::cmp::Reverse(mentions(&operation.name)));
    (operations.iter().take(SUSPECTS))
        .map(|operation| {
            let own = found.steps.iter().filter(|step| {
                step.calls()
                    .iter()
                    .any(|call| Rc::ptr_eq(&call.operation, operation))
            });
            with_links(&found.steps, ids(own))
        })
        .collect()
}
