//! From a recipe to a call: finding the records that it needs, and making those that are missing.

use std::collections::HashMap;
use std::rc::Rc;

use super::Walk;
use crate::call::{Call, CallId};
use crate::catalog::Operation;
use crate::driver::Validity;
use crate::executor::{Flow, Halt, require, tolerate};
use crate::finding::Circumstance;
use crate::generate::{Aim, Recipe, Source, Variant};
use crate::outcome::Outcome;
use crate::pool::{Record, Slot};
use crate::{ensure, json, safety};

/// The length of a chain of records that are made for one call, such as a file, a sheet and its data.
const MAX_CHAIN: usize = 4;

/// Which record a call is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// One that no write has touched, which is made if need be.
    Unused,
    /// One that is made for it.
    New,
    /// That of this write.
    Record(CallId),
}

impl Target {
    /// The record that the call is about.
    pub(crate) fn of(call: &Call) -> Self {
        call.context.map_or(Self::Unused, Self::Record)
    }
}

impl Walk<'_> {
    /// A call with the operation's ordinary arguments.
    pub(crate) async fn ordinary(&mut self, tool: &Rc<Operation>, target: Target) -> Flow<Call> {
        self.build(tool, &Variant::default(), target).await
    }

    pub(crate) async fn build(
        &mut self,
        tool: &Rc<Operation>,
        by: &Variant,
        on: Target,
    ) -> Flow<Call> {
        let recipe = self.recipe(tool).with(by);
        let records = self.gather(tool, &recipe, on, 0).await?;
        self.fill(tool, &recipe, by, &records).ok_or(Halt::Skip)
    }

    /// A call by a recipe that has yet to be tried.
    pub(crate) async fn draft(&mut self, tool: &Rc<Operation>, recipe: &Recipe) -> Flow<Call> {
        let records = self.gather(tool, recipe, Target::Unused, 0).await?;
        let call = self.fill(tool, recipe, &Variant::default(), &records);
        call.ok_or(Halt::Skip)
    }

    /// Builds a variant and sends it.
    pub(crate) async fn try_out(
        &mut self,
        tool: &Rc<Operation>,
        by: &Variant,
    ) -> Flow<Rc<Outcome>> {
        let call = self.build(tool, by, Target::Unused).await?;
        self.call(call).await
    }

    /// Makes a record with all of its text.
    pub(crate) async fn make(&mut self, maker: &Rc<Operation>, on: Target) -> Flow<Rc<Outcome>> {
        self.make_at(maker, on, 0).await
    }

    async fn make_at(
        &mut self,
        maker: &Rc<Operation>,
        on: Target,
        depth: usize,
    ) -> Flow<Rc<Outcome>> {
        require(self.of(maker).works() && depth <= MAX_CHAIN)?;
        let recipe = self.recipe(maker).with(&self.of(maker).rich);
        let records = Box::pin(self.gather(maker, &recipe, on, depth)).await?;
        let call = self.fill(maker, &recipe, &Variant::default(), &records);
        let outcome = self.call(call.ok_or(Halt::Skip)?).await?;
        if outcome.is_accepted() {
            return Ok(outcome);
        }
        // These arguments have worked before, so a variant has left the record unfit. Another is made.
        require(!outcome.parents.is_empty() && on == Target::Unused)?;
        self.pool.use_up(|it| outcome.parents.contains(&it.call));
        Box::pin(self.make_at(maker, Target::New, depth)).await
    }

    /// The positions in the pool of the records that have the values for a recipe's links.
    async fn gather(
        &mut self,
        tool: &Operation,
        recipe: &Recipe,
        on: Target,
        depth: usize,
    ) -> Flow<Vec<usize>> {
        self.ensure_server().await?;
        let mut records = Vec::new();
        if let Target::Record(write) = on {
            records.push(self.pool.position(write).ok_or(Halt::Skip)?);
        }
        // Each pass finds a record for the sources that those before it do not have.
        for _ in 0..MAX_CHAIN {
            let wanted = self.assign(recipe, &records).1;
            let Some(first) = wanted.first() else { break };
            let context = recipe.context.filter(|_| records.is_empty());
            let found = self.best_record(tool, &wanted, context, &records);
            let found = found.map(|at| &self.pool.records[at]);
            if !found.is_some_and(|it| !it.is_own || (on != Target::New && !it.is_used)) {
                let maker = context.or(found.map(|it| it.operation));
                tolerate(self.provide(first.operation, maker, on, depth + 1).await)?;
                // The positions of a launch that has ended mean nothing.
                require(self.run.driver.is_running())?;
            }
            let found = self.best_record(tool, &wanted, context, &records);
            records.push(found.ok_or(Halt::Skip)?);
        }
        Ok(records)
    }

    /// Makes a record with the values that `giver` gives, and lists it if that is a list.
    async fn provide(
        &mut self,
        giver: usize,
        maker: Option<usize>,
        on: Target,
        depth: usize,
    ) -> Flow {
        let (maker, giver) = (
            self.operation(maker.unwrap_or(giver)),
            self.operation(giver),
        );
        let parent = if on == Target::New {
            on
        } else {
            Target::Unused
        };
        let made = self.make_at(&maker, parent, depth).await?;
        if giver != maker && self.reads(&giver) {
            self.make_at(&giver, Target::Record(made.id), depth).await?;
        }
        Ok(())
    }

    fn best_record(
        &self,
        tool: &Operation,
        wanted: &[Source],
        context: Option<usize>,
        taken: &[usize],
    ) -> Option<usize> {
        let rank = |(at, record): (usize, &Record)| {
            ensure(!taken.contains(&at) && context.is_none_or(|it| it == record.operation))?;
            ensure(record.is_own || !self.is_guarded(tool))?;
            ensure(wanted.iter().any(|it| record.slot(it).is_some()))?;
            let alike = wanted.iter().filter_map(|it| record.slot_like(it)).count();
            let is_maker = wanted.iter().any(|it| it.operation == record.operation);
            Some(((alike, record.is_own, is_maker, !record.is_used), at))
        };
        // Records that are far back are used up, and looking at them all would take ever longer.
        let records = self.pool.records.iter().enumerate().rev();
        Some(records.filter_map(rank).take(40).max()?.1)
    }

    /// For each link, the slot of `records` that gives its value; and the sources for which there is none.
    fn assign(&self, recipe: &Recipe, records: &[usize]) -> (Vec<(String, &Slot)>, Vec<Source>) {
        let (mut assigned, mut wanted, mut taken) = (Vec::new(), Vec::new(), Vec::new());
        for (pointer, source) in recipe.active_links() {
            // The two ends of a relation are two records.
            let mut free = records.iter().filter(|at| !taken.contains(&(source, **at)));
            match free.find_map(|at| Some((*at, self.pool.records[*at].slot_like(source)?))) {
                Some((at, slot)) => {
                    taken.push((source, at));
                    assigned.push((pointer.clone(), slot));
                }
                None => wanted.push(source.clone()),
            }
        }
        (assigned, wanted)
    }

    /// `None` if `records` lack a value, or the arguments are not what the variant aims at, or not safe to send.
    /// `recipe` has the edits of `variant` already.
    pub(super) fn fill(
        &mut self,
        tool: &Rc<Operation>,
        recipe: &Recipe,
        variant: &Variant,
        records: &[usize],
    ) -> Option<Call> {
        let mut arguments = recipe.arguments.clone();
        // A read keeps its words, so that two readings can be compared.
        if !self.reads(tool) {
            self.run.chance.renew(&mut arguments, &mut HashMap::new());
        }
        let (assigned, wanted) = self.assign(recipe, records);
        ensure(wanted.is_empty())?;
        let mut links = Vec::new();
        for (pointer, slot) in assigned {
            ensure(self.pool.is_certain(slot) || !self.is_guarded(tool))?;
            let value = json::converted(&slot.value, arguments.pointer(&pointer)?)?;
            json::set(&mut arguments, &pointer, Some(value));
            links.push(slot.link(&pointer));
        }
        let mut validity = Validity::Valid;
        if !self.of(tool).row.is_reached || recipe != self.recipe(tool) {
            validity = self.run.driver.validate(&tool.schema, &arguments);
        }
        let (aim, misfit) = settle(variant.aim.clone(), validity)?;
        let first = records.first().map(|at| &self.pool.records[*at]);
        let context = first.filter(|it| it.is_own && !links.is_empty());
        let call = Call {
            id: 0,
            operation: tool.clone(),
            arguments,
            choice: recipe.choice,
            aim,
            misfit,
            varied: variant.edits.iter().map(|(at, _)| at.clone()).collect(),
            context: context.map(|it| it.call),
            setup: self.last_setup(),
            links,
        };
        let is_allowed = safety::allows(&call, self.run.options);
        self.progress[tool.index].was_withheld |= !is_allowed;
        is_allowed.then_some(call)
    }

    fn last_setup(&self) -> Option<CallId> {
        ensure(!self.setups.cures.is_empty())?;
        let is_setup = |it: &Outcome| {
            self.setups
                .cures
                .values()
                .any(|one| *one == it.call.operation)
        };
        let mut writes = self.run.model.writes_before(self.next_id);
        Some(writes.find(|it| it.is_accepted() && is_setup(it))?.id)
    }
}

/// What the arguments are, and why the schema forbids them. `None` if they have missed their aim.
fn settle(aim: Aim, validity: Validity) -> Option<(Aim, Option<String>)> {
    let tolerated = Aim::Invalid(Some(Circumstance::CommonlyTolerated));
    match (aim, validity) {
        (_, Validity::Unknown(_)) | (Aim::Invalid(_), Validity::Valid) => None,
        (Aim::Valid, Validity::Invalid(_)) => None,
        // Where the schema allows a string too, that is a value in its own right.
        (Aim::Loose(Some(_)), Validity::Valid) => Some((Aim::Valid, None)),
        // Dropping an unknown member is one way to validate it.
        (Aim::Unknown, Validity::Invalid(why)) => Some((tolerated, Some(why))),
        (aim, Validity::Invalid(why)) => Some((aim, Some(why))),
        (aim, Validity::Valid) => Some((aim, None)),
    }
}
