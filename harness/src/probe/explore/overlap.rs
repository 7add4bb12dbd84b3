//! Calls that are in flight together, or with a ping or a cancellation.

use std::rc::Rc;
use std::time::Duration;

use super::reach::Pick;
use super::{Explorer, Flow};
use crate::probe::call::{Call, Outcome, Step};
use crate::probe::claims::{Claim, NOTICEABLE, marks};
use crate::probe::driver::Driver;
use crate::probe::facts::differences;
use crate::probe::operation::{Kind, Role};
use crate::probe::rules::*;

const TOGETHER: usize = 6;
/// Time for a handler to begin its work before a ping follows.
const HEAD_START: Duration = Duration::from_millis(40);

impl<D: Driver> Explorer<'_, D> {
    async fn together(&mut self, calls: Vec<Call>) -> Flow<Vec<Rc<Outcome>>> {
        let outcomes = self.perform(Step::Together(calls)).await?;
        self.checked.insert(CONCURRENT_REPLIES.id.to_owned());
        Ok(outcomes)
    }

    /// Three writes alone, several at once and two more alone, with a look at the store after each.
    pub(super) async fn write_together(&mut self, index: usize) -> Flow {
        if self.probed[index]
            .usual
            .is_none_or(|usual| usual > NOTICEABLE * 2)
        {
            return Ok(());
        }
        self.renew_records(index, &self.recipe_or_guess(index))
            .await?;
        let first = self.call_ordinary(index).await?;
        let is_create = first.call.operation.role == Role::Create;
        let witness = self.witnesses(&first).await?.into_iter().next();
        let observers = self.observers(index);
        // Without a link, one counter is written only if the call stays the same.
        let next = |explorer: &mut Self| match is_create || !first.call.links.is_empty() {
            true => {
                let from = first.call.links.first().map_or(0, |link| link.from);
                explorer.build(index, None, Pick::From(from))
            }
            false => explorer.again(&first.call),
        };
        let (mut writes, mut together) = (Vec::new(), Vec::new());
        let mut readings = vec![Vec::new(); observers.len() + 1];
        for turn in 0..5 {
            if turn == 3 {
                let calls = (0..TOGETHER).map(|_| next(self)).collect();
                together = self.together(calls).await?;
                writes.extend(together.iter().cloned());
                if let Some(seen) = &witness {
                    self.look_for_each(&first, seen, &together).await?;
                }
            }
            // An extra look makes the steps of a counter of requests uneven.
            if let Some(observer) = observers.first().filter(|_| turn == 2) {
                let call = self.again(observer);
                self.call(call).await?;
            }
            let call = next(self);
            let write = self.call(call).await?;
            writes.push(write.clone());
            readings[0].push(write);
            for (observer, seen) in observers.iter().zip(&mut readings[1..]) {
                let call = self.again(observer);
                seen.push(self.call(call).await?);
            }
        }
        self.judge(Claim::OwnEcho, &[vec![first], together].concat());
        for seen in readings {
            self.judge(Claim::CountKept, &[seen, writes.clone()].concat());
        }
        Ok(())
    }

    /// Asks for each of `creates` as `seen` did for `alone`.
    async fn look_for_each(
        &mut self,
        alone: &Rc<Outcome>,
        seen: &Rc<Outcome>,
        creates: &[Rc<Outcome>],
    ) -> Flow {
        let reader = self.index_of(&seen.call.operation);
        let is_lookup = seen
            .call
            .links
            .iter()
            .any(|link| link.from == alone.call.id);
        let shows =
            |read: &Outcome, create: &Outcome| marks(create).iter().any(|word| read.shows(word));
        // A field that each write replaces, or a page of a list, shows only some of them anyway.
        if !is_lookup {
            let mut in_turn = Vec::new();
            for _ in creates {
                let from = alone.call.links.first().map_or(0, |link| link.from);
                let call = self.build(self.index_of(&alone.call.operation), None, Pick::From(from));
                in_turn.push(self.call(call).await?);
            }
            let read = self.repeat(seen).await?;
            if !in_turn
                .iter()
                .chain([alone])
                .all(|create| shows(&read, create))
            {
                return Ok(());
            }
        }
        let mut outcomes = vec![alone.clone(), seen.clone()];
        for create in creates {
            let call = match is_lookup {
                true => self.build(reader, None, Pick::From(create.call.id)),
                false => self.again(&seen.call),
            };
            outcomes.extend([create.clone(), self.call(call).await?]);
        }
        self.judge(Claim::WriteKept, &outcomes);
        Ok(())
    }

    /// Sends calls whose results are known to differ all at once.
    pub(super) async fn read_together(&mut self, index: usize) -> Flow {
        let samples = self.probed[index].samples.clone();
        let count = if self.is_too_slow(index) {
            samples.len().min(3)
        } else {
            TOGETHER
        };
        let calls = Vec::from_iter(
            samples
                .iter()
                .cycle()
                .take(count)
                .map(|sample| self.again(&sample.call)),
        );
        if calls.len() < 2 {
            return Ok(());
        }
        let together = self.together(calls).await?;
        let is_same = |one: &Outcome, other: &Outcome| differences(one, other).is_empty();
        let pairs = Vec::from_iter(samples.iter().cycle().zip(&together));
        let Some((_, odd)) = pairs.iter().find(|(alone, now)| !is_same(alone, now)) else {
            self.checked
                .extend((samples.len() > 1).then(|| CONCURRENT_RESULTS.id.to_owned()));
            return Ok(());
        };
        // The store may have changed since the samples were taken, so the experiment starts afresh.
        let others = together
            .iter()
            .filter(|other| other.call.input != odd.call.input);
        for other in Vec::from_iter(others.take(2)) {
            let mut outcomes = vec![self.repeat(odd).await?, self.repeat(other).await?];
            let calls = vec![self.again(&odd.call), self.again(&other.call)];
            outcomes.extend(self.together(calls).await?);
            outcomes.extend([self.repeat(odd).await?, self.repeat(other).await?]);
            if self.judge(Claim::OwnResult, &outcomes) {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn check_slow_call(&mut self, index: usize) -> Flow {
        let probed = &self.probed[index];
        let slow = match probed.slow.clone() {
            _ if probed.operation.kind != Kind::Tool => return Ok(()),
            _ if probed.usual >= Some(NOTICEABLE) => None,
            Some(slow) => Some(slow),
            None => return Ok(()),
        };
        let next = |explorer: &mut Self| match &slow {
            Some(slow) => explorer.again(&slow.call),
            None => explorer.build(index, None, Pick::Recent(0)),
        };
        let mut outcomes = Vec::new();
        for _ in 0..2 {
            let step = Step::Pinged(next(self), HEAD_START);
            let outcome = self.perform_one(step).await?;
            let is_free =
                (outcome.ping).is_none_or(|ping| ping.overtook && ping.waited < NOTICEABLE);
            outcomes.push(outcome);
            if is_free {
                break;
            }
        }
        let usual = outcomes
            .iter()
            .map(|outcome| outcome.elapsed)
            .min()
            .unwrap_or_default();
        // A server that is blocked cannot see a cancellation in time.
        if !self.judge(Claim::Responsive, &outcomes)
            && let Some(is_binding) = self.cancellation_binds
            && usual >= NOTICEABLE
            && outcomes.iter().all(|outcome| outcome.is_accepted())
        {
            let step = Step::Cancelled(next(self), usual);
            let outcome = self.perform_one(step).await?;
            self.judge(
                Claim::Cancelled { is_binding },
                std::slice::from_ref(&outcome),
            );
            let call = next(self);
            let again = self.call(call).await?;
            self.judge(Claim::Recovered, &[outcome, again]);
        }
        Ok(())
    }
}
