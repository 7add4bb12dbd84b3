//! Seeing whether a call changes what it promised to leave alone.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use super::execute::LARGE_SAMPLE;
use super::reach::Pick;
use super::{Explorer, Flow, Halt, LINGER};
use crate::probe::call::{Call, Outcome, Step};
use crate::probe::driver::Driver;
use crate::probe::facts::{Facts, differences, repeats};
use crate::probe::fault::{Expect, Fault};

use crate::probe::operation::{Kind, Role};
use crate::probe::rules::*;
use crate::probe::watch::Files;
use crate::rules::Rule;
use crate::text;

const OBSERVERS: usize = 4;
const CALLS_PER_OBSERVER: usize = 8;
/// Looks in which a changed result has to stay as it is, which even a coin seldom does.
const STEADY_LOOKS: usize = 12;
/// What one look through all observers may cost.
const LOOK_TIME: Duration = Duration::from_millis(300);
/// A store may save a write this long after it has answered.
const WRITE_DELAY: Duration = Duration::from_secs(3);

/// What the other readers returned before some calls of one operation.
pub(super) struct Guard {
    /// Each observer's latest result, and the places in it that move without those calls.
    observers: Vec<(Rc<Outcome>, BTreeSet<String>)>,
    /// The accepted calls since.
    pub calls: Vec<Rc<Outcome>>,
    rule: &'static Rule,
}

impl<D: Driver> Explorer<'_, D> {
    /// Makes one call. That of a read-only tool must leave the watched files as they were.
    pub(super) async fn call(&mut self, call: Call) -> Flow<Rc<Outcome>> {
        let paths = self.driver.watched();
        if paths.is_empty() || !call.operation.declares("readOnlyHint") {
            return self.perform_one(Step::Call(call)).await;
        }
        let writes = |step: &Step| {
            step.calls()
                .iter()
                .any(|call| call.operation.role != Role::Read)
        };
        let mut recent =
            self.history.iter().rev().take_while(|(step, at)| {
                at.elapsed() < WRITE_DELAY && !matches!(step, Step::Pause(_))
            });
        let (follows_a_write, is_first) = (
            recent.any(|(step, _)| writes(step)),
            self.history.is_empty(),
        );
        let before = Files::under(&paths);
        let outcome = self.perform_one(Step::Call(call)).await?;
        let after = Files::under(&paths);
        self.checked.insert(READ_ONLY.id.to_owned());
        let mut changed = &before.changes(&after) - &self.restless_files;
        // Whichever call comes first may make the server set up its store.
        changed.retain(|path| !is_first || before.has(path));
        if !changed.is_empty() {
            self.perform(Step::Pause(LINGER)).await?;
            self.restless_files
                .extend(after.changes(&Files::under(&paths)));
        }
        match changed.difference(&self.restless_files).next() {
            Some(path) if !follows_a_write => {
                let name = path.file_name().unwrap_or_default().display();
                let message = format!(
                    "{} declares readOnlyHint, but it changed the file `{name}`",
                    outcome.call.describe()
                );
                self.file(
                    Fault::new(&READ_ONLY, &outcome, "", message),
                    None,
                    &[outcome.call.id],
                );
                self.leave_alone(&outcome)
            }
            _ => Ok(outcome),
        }
    }

    /// Makes calls of one operation. If that is read-only, the other readers must return the same afterwards.
    pub(super) async fn call_guarded(&mut self, calls: Vec<Call>) -> Flow<Vec<Rc<Outcome>>> {
        let Some(index) = calls.first().map(|call| self.index_of(&call.operation)) else {
            return Ok(Vec::new());
        };
        let (mut guard, mut outcomes) = (self.begin_guard(index).await?, Vec::new());
        for call in calls {
            let outcome = self.call(call).await?;
            guard
                .calls
                .extend(outcome.is_accepted().then(|| outcome.clone()));
            outcomes.push(outcome);
            // The first call is checked alone, so that a tool which writes does so only once.
            if outcomes.len() == 1 {
                self.check_guard(&mut guard).await?;
            }
        }
        self.check_guard(&mut guard).await?;
        Ok(outcomes)
    }

    pub(super) async fn begin_guard(&mut self, index: usize) -> Flow<Guard> {
        let is_read_only = self.probed[index].operation.declares("readOnlyHint");
        let observers = if is_read_only {
            self.observers(index)
        } else {
            Vec::new()
        };
        self.observe(observers, &READ_ONLY).await
    }

    /// The calls that show the most of what this operation could change.
    pub(super) fn observers(&mut self, index: usize) -> Vec<Call> {
        let noun = self.probed[index].operation.noun.clone();
        let mut readers = self.with_roles(&[Role::Read]);
        readers.retain(|other| {
            *other != index && self.is_usable(*other) && self.probed[*other].can_observe
        });
        readers.sort_by_key(|other| {
            let probed = &self.probed[*other];
            (
                !probed.shows_store,
                probed.operation.kind == Kind::Prompt,
                probed.operation.noun != noun,
            )
        });
        // Observers are called a hundred times, so a huge result has to show the store, or be all that there is.
        let is_worth_it = |other: &usize| {
            self.probed[*other].shows_store || self.probed[*other].row.largest < LARGE_SAMPLE
        };
        if readers.iter().any(is_worth_it) {
            readers.retain(is_worth_it);
        }
        let mut cost = Duration::ZERO;
        readers.retain(|other| {
            let usual = self.probed[*other].usual.unwrap_or(LOOK_TIME);
            let is_affordable = cost + usual < LOOK_TIME;
            cost += if is_affordable { usual } else { Duration::ZERO };
            is_affordable
        });
        // Under a small `--max-calls`, calling each tool comes first.
        let affordable = self.calls_left / (self.probed.len() * CALLS_PER_OBSERVER);
        (readers.into_iter().take(OBSERVERS.min(affordable)))
            .map(|other| self.build(other, None, Pick::Recent(0)))
            .collect()
    }

    /// An observer may be the one that writes, and another tool must not be blamed for that.
    async fn observe(&mut self, mut observers: Vec<Call>, rule: &'static Rule) -> Flow<Guard> {
        loop {
            let is_restless = |call: &Call| self.probed[self.index_of(&call.operation)].is_restless;
            match observers.iter().all(is_restless) {
                true => observers.truncate(1),
                false => observers.retain(|call| !is_restless(call)),
            }
            let mut guard = Guard {
                observers: Vec::new(),
                calls: Vec::new(),
                rule,
            };
            for call in &observers {
                let clocks = self.probed[self.index_of(&call.operation)].clocks.clone();
                let call = self.again(call);
                guard.observers.push((self.call(call).await?, clocks));
            }
            let moving = self.look_for_noise(&mut guard).await?;
            if moving.is_empty() || observers.len() == 1 {
                return Ok(guard);
            }
            let mut is_explained = false;
            for outcome in moving {
                let (first, second) = (self.repeat(&outcome).await?, self.repeat(&outcome).await?);
                if has_other_data(&first, &second, &BTreeSet::new()) {
                    let index = self.index_of(&outcome.call.operation);
                    self.probed[index].is_restless = true;
                    is_explained = true;
                }
            }
            if !is_explained {
                observers.truncate(1);
            }
        }
    }

    /// Looks again with nothing in between. Gives the results in which more than a number has changed.
    async fn look_for_noise(&mut self, guard: &mut Guard) -> Flow<Vec<Rc<Outcome>>> {
        let mut moving = Vec::new();
        for (latest, noise) in &mut guard.observers {
            let now = self.repeat(latest).await?;
            moving.extend(has_other_data(latest, &now, noise).then(|| now.clone()));
            noise.extend(differences(latest, &now));
            *latest = now;
        }
        Ok(moving)
    }

    pub(super) async fn check_guard(&mut self, guard: &mut Guard) -> Flow {
        let calls = std::mem::take(&mut guard.calls);
        let (Some(last), mut changed) = (calls.last(), Vec::new()) else {
            return Ok(());
        };
        for (position, (latest, noise)) in guard.observers.iter_mut().enumerate() {
            let now = self.repeat(latest).await?;
            let before = std::mem::replace(latest, now.clone());
            let places = &differences(&before, &now) - noise;
            changed.extend((!places.is_empty()).then_some((position, before, now, places)));
            self.checked.insert(guard.rule.id.to_owned());
        }
        if changed.is_empty() {
            return Ok(());
        }
        // A clock may have ticked. It ticks again in as much time without any call, and dice do not keep their face.
        let spent: Duration = calls.iter().map(|call| call.elapsed).sum();
        self.perform(Step::Pause(spent.max(LINGER))).await?;
        for (position, ..) in &changed {
            let (latest, noise) = &mut guard.observers[*position];
            let index = self.index_of(&latest.call.operation);
            for _ in 0..STEADY_LOOKS {
                let now = self.repeat(latest).await?;
                let moved = differences(latest, &now);
                self.probed[index].clocks.extend(moved.iter().cloned());
                noise.extend(moved);
                *latest = now;
            }
        }
        // If the data goes on changing, one of the observers is writing, and its own turn will show which.
        let mut is_moving = false;
        for _ in 0..2 {
            is_moving |= !self.look_for_noise(guard).await?.is_empty();
        }
        if is_moving {
            return Ok(());
        }
        for (position, before, after, places) in changed {
            let (latest, noise) = &guard.observers[position];
            let places = &places - noise;
            if places.is_empty() {
                continue;
            }
            let change = Facts::of(&before).describe_change(Facts::of(&after), &places);
            let (call, observer) = (last.call.describe(), before.call.operation.label());
            let message = match calls.len() - 1 {
                _ if guard.rule.id == IDEMPOTENT.id => format!(
                    "{call} declares idempotentHint, but the same call again changed what `{observer}` returns: {change}"
                ),
                0 => format!(
                    "{call} declares readOnlyHint, but it changed what `{observer}` returns: {change}"
                ),
                others => format!(
                    "{call} declares readOnlyHint, but this call or one of the {} before it changed what `{observer}` returns: {change}",
                    text::count(others, "call")
                ),
            };
            let mut fault = Fault::new(guard.rule, last, "", message).showing(&after);
            if repeats(latest, &after) {
                fault = fault.expecting(&after, Expect::SameAs(before.call.id));
            }
            let needed = [&before, &after]
                .into_iter()
                .chain(&calls)
                .map(|it| it.call.id);
            let first_time = self
                .history
                .iter()
                .flat_map(|(step, _)| step.calls())
                .rfind(|it| it.id < before.call.id && it.input == last.call.input);
            let needed = Vec::from_iter(
                needed.chain(
                    first_time
                        .filter(|_| guard.rule.id == IDEMPOTENT.id)
                        .map(|it| it.id),
                ),
            );
            self.file(fault, None, &needed);
            return if guard.rule.id == READ_ONLY.id {
                self.leave_alone(last)
            } else {
                Ok(())
            };
        }
        Ok(())
    }

    fn leave_alone<T>(&mut self, outcome: &Outcome) -> Flow<T> {
        let index = self.index_of(&outcome.call.operation);
        let row = &mut self.probed[index].row;
        (row.stopped, row.wrote_unasked) = (Some("it wrote unasked".to_owned()), true);
        Err(Halt::LeftAlone)
    }

    pub(super) async fn check_idempotence(&mut self, index: usize) -> Flow {
        if !self.probed[index].operation.declares("idempotentHint") || self.is_too_slow(index) {
            return Ok(());
        }
        self.renew_records(index, &self.recipe_or_guess(index))
            .await?;
        let first = self.call_ordinary(index).await?;
        if first.is_accepted() {
            let observers = self.observers(index);
            let mut guard = self.observe(observers, &IDEMPOTENT).await?;
            guard.calls.push(self.repeat(&first).await?);
            self.check_guard(&mut guard).await?;
        }
        Ok(())
    }
}

/// Whether two results of one call differ in more than numbers and the places in `noise`.
fn has_other_data(before: &Outcome, after: &Outcome, noise: &BTreeSet<String>) -> bool {
    (differences(before, after).difference(noise)).any(|place| !Facts::of(before).is_gauge(place))
}
