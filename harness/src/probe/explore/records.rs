//! Following a record from its creation through reads and updates to its deletion.

use std::rc::Rc;

use serde_json::Value;

use super::reach::Pick;
use super::{Explorer, Flow};
use crate::json::{child_pointer, elements};
use crate::probe::call::{Call, Outcome, Step};
use crate::probe::claims::{Claim, marks};
use crate::probe::driver::Driver;
use crate::probe::facts::differences;
use crate::probe::inputs::Input;
use crate::probe::operation::Role;
use crate::probe::pool::{Pool, leaves};
use crate::probe::{names, words};

/// Readers that are asked for one record.
const WITNESSES: usize = 4;
/// Readers that are called after one tool has written odd input.
const READERS: usize = 16;

impl<D: Driver> Explorer<'_, D> {
    /// Records with and without their optional members, for the readers to meet.
    pub(super) async fn populate(&mut self, index: usize) -> Flow {
        if !self.is_too_slow(index) {
            self.create_in_full(index).await?;
            // Neither rising nor falling, so that sorting the records shows.
            let base = self.recipe_or_guess(index).base.arguments;
            let amount = leaves(&base).into_iter().find_map(|(pointer, value)| {
                let name = names::at(&pointer);
                let amount = value.as_i64().filter(|it| {
                    *it < 1000 && !names::is_id(name) && names::short_wait(name).is_none()
                })?;
                self.with_argument(index, &pointer, (amount + 1).into())
            });
            if let Some(input) = amount {
                let call = self.build(index, Some(input), Pick::Recent(0));
                self.call(call).await?;
            }
            self.call_ordinary(index).await?;
        }
        Ok(())
    }

    /// With every optional text too, if it accepts that.
    async fn create_in_full(&mut self, index: usize) -> Flow<Rc<Outcome>> {
        let mut arguments = self.recipe_or_guess(index).base.arguments;
        for (name, value) in self.all_arguments(index) {
            if arguments.get(&name).is_none() && !names::is_id(&name) && !value.is_boolean() {
                arguments[name] = value;
            }
        }
        let call = self.build(index, Some(Input::valid(arguments, "")), Pick::Recent(0));
        match self.call(call).await? {
            outcome if outcome.is_accepted() => Ok(outcome),
            _ => self.call_ordinary(index).await,
        }
    }

    /// Reads several records, and a list as it grows.
    pub(super) async fn read_records(&mut self, index: usize) -> Flow {
        let recipe = self.recipe_or_guess(index);
        let noun = self.probed[index].operation.noun.clone();
        let mut creators = self.with_roles(&[Role::Create]);
        creators.retain(|creator| self.is_usable(*creator) && !self.is_too_slow(*creator));
        let creator = creators
            .iter()
            .find(|creator| self.probed[**creator].operation.noun == noun)
            .copied();
        if self.is_too_slow(index) {
            return Ok(());
        }
        if let Some(creator) = creator.filter(|_| leaves(&recipe.base.arguments).is_empty()) {
            let mut outcomes = vec![self.call_ordinary(index).await?];
            for _ in 0..3 {
                outcomes.push(self.call_ordinary(creator).await?);
            }
            outcomes.push(self.call_ordinary(index).await?);
            self.judge(Claim::Listed, &outcomes);
        }
        // On a record that nothing has read yet, a write that happens only once still shows.
        for creator in creator
            .into_iter()
            .chain(self.creators_for(&recipe))
            .chain(creators.iter().copied())
            .take(1)
        {
            self.call_ordinary(creator).await?;
            // One new record stays bare, and the next gets what other tools add to it.
            let adds_to_it = |other: &usize| {
                *other != creator
                    && self
                        .creators_for(&self.recipe_or_guess(*other))
                        .contains(&creator)
            };
            let adders = Vec::from_iter(creators.iter().copied().filter(adds_to_it).take(2));
            if !adders.is_empty() && !recipe.links.is_empty() {
                self.call_ordinary(creator).await?;
                for adder in adders {
                    self.populate(adder).await?;
                }
            }
        }
        let records = if recipe.links.is_empty() { 1 } else { 6 };
        let calls = (0..records)
            .map(|back| self.build(index, None, Pick::Recent(back)))
            .collect();
        self.call_guarded(calls).await.map(drop)
    }

    /// After a tool's odd input, which may have left a record that the readers cannot cope with.
    pub(super) async fn read_after_odd_writes(&mut self, writer: usize) -> Flow {
        let noun = &self.probed[writer].operation.noun;
        let mut readers = self.with_roles(&[Role::Read]);
        readers.retain(|index| self.is_usable(*index) && !self.is_too_slow(*index));
        // Where there are many, each writer meets other ones.
        let turn = writer * READERS % readers.len().max(1);
        readers.rotate_left(turn);
        readers.sort_by_key(|index| self.probed[*index].operation.noun != *noun);
        for index in readers.into_iter().take(READERS) {
            self.call_ordinary(index).await?;
        }
        Ok(())
    }

    /// The calls that ask for the very record that `create` made, by its id or key.
    fn lookups(&mut self, create: &Outcome) -> Vec<Call> {
        let creator = &create.call.operation;
        let mut calls = Vec::new();
        for index in self.with_roles(&[Role::Read]) {
            let (operation, recipe) = (
                self.probed[index].operation.clone(),
                self.recipe_or_guess(index),
            );
            let is_key = |pointer: &str| names::is_identifier(names::at(pointer));
            let is_keyed = recipe
                .links
                .iter()
                .any(|(pointer, source)| is_key(pointer) && Rc::ptr_eq(&source.operation, creator));
            if is_keyed
                && operation.noun == creator.noun
                && (self.is_usable(index) || !creator.is_role_guessed)
                && self.probed[index].row.stopped.is_none()
                && !self.is_too_slow(index)
            {
                let call = self.build(index, None, Pick::From(create.call.id));
                let from_it = call
                    .links
                    .iter()
                    .filter(|link| link.from == create.call.id)
                    .count();
                calls.extend((from_it == leaves(call.arguments()).len()).then_some(call));
            }
        }
        calls
    }

    pub(super) async fn read_back(&mut self, create: &Rc<Outcome>) -> Flow {
        for call in self
            .lookups(create)
            .into_iter()
            .filter(|_| create.is_accepted())
            .take(2)
        {
            let read = self.call(call).await?;
            self.judge(Claim::Readable, &[create.clone(), read]);
        }
        Ok(())
    }

    /// The reads that show the record which `create` made: lookups, then lists and searches.
    pub(super) async fn witnesses(&mut self, create: &Outcome) -> Flow<Vec<Rc<Outcome>>> {
        let mut calls = self.lookups(create);
        let mut readers = self.with_roles(&[Role::Read]);
        readers
            .sort_by_key(|index| self.probed[*index].operation.noun != create.call.operation.noun);
        for index in readers {
            let is_asked = calls
                .iter()
                .any(|call| self.index_of(&call.operation) == index);
            if self.is_usable(index)
                && !self.is_too_slow(index)
                && !is_asked
                && calls.len() < WITNESSES * 3
            {
                calls.push(self.build(index, None, Pick::From(create.call.id)));
            }
        }
        let (marks, mut witnesses) = (marks(create), Vec::new());
        for call in calls {
            if witnesses.len() >= WITNESSES || !create.is_accepted() {
                break;
            }
            let given = call.arguments().to_string();
            // One that has refused made-up keys does more than repeat what it is given.
            let looks_up = !self.probed[self.index_of(&call.operation)]
                .refusals
                .is_empty()
                && call.operation.noun == create.call.operation.noun;
            let read = self.call(call).await?;
            let shows = marks
                .iter()
                .any(|word| read.shows(word) && (looks_up || !given.contains(word)));
            witnesses.extend(shows.then_some(read));
        }
        Ok(witnesses)
    }

    /// The tool that makes the records which this one changes.
    fn creator_of(&self, index: usize) -> Option<usize> {
        let creators = self.creators_for(&self.recipe_or_guess(index));
        let noun = &self.probed[index].operation.noun;
        (creators.into_iter()).find(|creator| {
            self.probed[*creator].operation.noun == *noun && !self.is_too_slow(*creator)
        })
    }

    pub(super) async fn check_updates(&mut self, index: usize) -> Flow {
        let operation = self.probed[index].operation.clone();
        if operation.role == Role::Create && !self.is_too_slow(index) {
            let create = self.call_ordinary(index).await?;
            self.read_back(&create).await?;
        }
        let recipe = self.recipe_or_guess(index);
        let of_record = self
            .creator_of(index)
            .filter(|_| operation.role == Role::Update);
        // `set_status` and `update_note_title` change the member that they name.
        let of_member = (self.creators_for(&recipe).first().copied())
            .filter(|_| names::has_word(&operation.name, &["set", "update", "change", "edit"]));
        let Some(creator) = of_record
            .or(of_member)
            .filter(|_| !is_rehearsal(&operation.schema))
        else {
            return Ok(());
        };
        for (name, ordinary) in self.all_arguments(index).into_iter().take(10) {
            let pointer = child_pointer("", &name);
            let values = match (
                ordinary,
                elements(&operation.schema["properties"][&name]["enum"]),
            ) {
                _ if recipe.links.iter().any(|(linked, _)| *linked == pointer)
                    || names::is_id(&name)
                    || (of_record.is_none()
                        && names::words(&name).last() != operation.noun.last())
                    || self.is_too_slow(index) =>
                {
                    continue;
                }
                (_, listed @ [_, ..]) => listed.iter().take(2).rev().cloned().collect(),
                (Value::Bool(_), _) => vec![true.into(), false.into()],
                (Value::String(text), _) if text.contains(words::STEM) => vec![text.into()],
                (Value::Number(_), _) => vec![4.into()],
                _ => continue,
            };
            let create = self.create_in_full(creator).await?;
            let hidden = |read: &Rc<Outcome>| {
                marks(&create)
                    .iter()
                    .filter(|word| !read.shows(word))
                    .count()
            };
            let Some(mut before) = self
                .witnesses(&create)
                .await?
                .into_iter()
                .min_by_key(hidden)
            else {
                return Ok(());
            };
            for input in Vec::from_iter(
                values
                    .into_iter()
                    .filter_map(|value| self.with_argument(index, &pointer, value)),
            ) {
                let call = self.build(index, Some(input), Pick::From(create.call.id));
                let is_of_it = call.links.iter().any(|link| link.from == create.call.id);
                let update = self.call(call).await?;
                let after = self.repeat(&before).await?;
                if is_of_it {
                    self.judge(
                        Claim::Updated,
                        &[create.clone(), before, update, after.clone()],
                    );
                }
                before = after;
            }
        }
        Ok(())
    }

    pub(super) async fn check_deletes(&mut self, index: usize) -> Flow {
        let Some(creator) = self
            .creator_of(index)
            .filter(|_| !is_rehearsal(&self.probed[index].operation.schema))
        else {
            return Ok(());
        };
        let doomed = self.call_ordinary(creator).await?;
        let spared = self.call_ordinary(creator).await?;
        let (witnesses, others) = (
            self.witnesses(&doomed).await?,
            self.witnesses(&spared).await?,
        );
        let call = self.build(index, None, Pick::From(doomed.call.id));
        if call.links.iter().all(|link| link.from != doomed.call.id) {
            return Ok(());
        }
        let delete = self.call(call).await?;
        for before in witnesses {
            // A history is right to remember, and a tag or a folder may outlive the record that named it.
            let reader = &before.call.operation;
            let remembers = names::has_word(
                &reader.name,
                &[
                    "history", "log", "audit", "trash", "deleted", "event", "activity",
                ],
            );
            let shown = marks(&doomed)
                .into_iter()
                .filter(|word| before.shows(word))
                .count();
            let shows_the_record = reader
                .noun
                .iter()
                .all(|word| doomed.call.operation.noun.contains(word))
                || names::has_word(&reader.name, &["search", "find"])
                || (before.call.links.iter()).any(|link| {
                    link.from == doomed.call.id && names::is_id(names::at(&link.argument))
                })
                || shown > 1;
            if shows_the_record && !remembers && !delete.call.operation.is_role_guessed {
                let after = self.repeat(&before).await?;
                self.judge(
                    Claim::Deleted,
                    &[doomed.clone(), before, delete.clone(), after],
                );
            }
        }
        // The second time there is nothing to delete, which is when a position of -1 takes the last record.
        let again = self.repeat(&delete).await?;
        let is_by_position = leaves(delete.call.arguments())
            .iter()
            .any(|(pointer, _)| !names::is_identifier(names::at(pointer)));
        for before in others.into_iter().take(2).filter(|_| !is_by_position) {
            let after = self.repeat(&before).await?;
            self.judge_with(
                Claim::Spared,
                &[spared.clone(), before, again.clone(), after],
                &[delete.call.id],
            );
        }
        Ok(())
    }

    pub(super) async fn check_persistence(&mut self, index: usize) -> Flow {
        if !self.probes.persistent || !self.driver.can_restart() {
            return Ok(());
        }
        if self.probed[index].operation.role != Role::Create {
            return self.check_change_persists(index).await;
        }
        let create = self.call_ordinary(index).await?;
        if let Some(before) = self.witnesses(&create).await?.into_iter().next() {
            self.perform(Step::Restart).await?;
            let after = self.repeat(&before).await?;
            let is_kept = marks(&create).iter().any(|word| after.shows(word));
            self.judge(Claim::Persisted, &[create, before, after]);
            if !is_kept {
                self.pool = Pool::new(&self.probes.examples);
                self.refill().await?;
            }
        }
        Ok(())
    }

    /// The restart follows at once, since any later write might save the change along with its own.
    async fn check_change_persists(&mut self, index: usize) -> Flow {
        let Some(creator) = self.creator_of(index) else {
            return Ok(());
        };
        let create = self.call_ordinary(creator).await?;
        let Some(first) = self.witnesses(&create).await?.into_iter().next() else {
            return Ok(());
        };
        let old = self.repeat(&first).await?;
        let call = self.build(index, None, Pick::From(create.call.id));
        let change = self.call(call).await?;
        let new = self.repeat(&old).await?;
        // A lock is not meant to outlast its process.
        let is_passing = names::has_word(&change.call.operation.name, &["lock", "unlock"]);
        if is_passing || !differences(&first, &old).is_empty() || differences(&old, &new).is_empty()
        {
            return Ok(());
        }
        self.perform(Step::Restart).await?;
        let after = self.repeat(&old).await?;
        let is_as_it_was = differences(&new, &after).is_empty();
        self.judge_with(
            Claim::ChangePersisted,
            &[old, change, new, after],
            &[create.call.id],
        );
        if !is_as_it_was {
            self.pool = Pool::new(&self.probes.examples);
            self.refill().await?;
        }
        Ok(())
    }
}

/// Whether a call may only say what it would do.
fn is_rehearsal(schema: &Value) -> bool {
    let mut names = schema["properties"].as_object().into_iter().flatten();
    names.any(|(name, schema)| {
        names::has_word(name, &["confirm", "confirmed", "apply", "commit"])
            || (names::has_word(name, &["dry", "preview"]) && schema["default"] != false)
    })
}
