//! Departing from the recipes: in one place, then in two, and then at random, until nothing new comes of it.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::catalog::{Operation, Role, names};
use crate::executor::{Flow, require, tolerate};
use crate::generate::{self, Aim, Fill, Source, Variant};
use crate::options::Access;
use crate::outcome::Outcome;
use crate::walk::{Scope, Walk};
use crate::{TMP, json, oracles, safety, samples, tracer};

/// For an operation that has accepted nothing, whose own code most variants would not reach either.
const VARIANTS_IF_UNREACHED: usize = 25;
/// For one that the stand-in answers, which gives the same reply to them all.
const VARIANTS_IF_STOOD_IN: usize = 16;
const MAX_PAIRS: usize = 40;
/// The random calls of one operation that may bring nothing new, in a budget of a minute.
const FRUITLESS_CALLS: usize = 12;
/// How much more often a variant is drawn that gave a new kind of reply.
const FAVOUR: usize = 3;
/// Each is tried only if the one before it cost no more than an ordinary call, since it may be a size.
const LARGE_NUMBERS: [u64; 4] = [1000, 40_000, 3_000_000, 1 << 31];

/// The variants of each operation, in the order of the catalog.
pub(crate) struct Variation(Vec<Plan>);

#[derive(Default)]
struct Plan {
    /// The variants that have yet to be sent.
    queue: VecDeque<Variant>,
    /// The valid variants. Those that gave a new kind of reply are here several times.
    stock: Vec<Variant>,
    wordings: BTreeSet<String>,
}

impl Variation {
    pub(crate) fn new(walk: &Walk<'_>) -> Self {
        let operations = walk.run.catalog.operations.iter();
        Self(operations.map(|it| Plan::new(walk, it)).collect())
    }

    pub(crate) fn queue_pairs(&mut self, walk: &mut Walk<'_>) {
        for plan in &mut self.0 {
            let mut choices = plan.stock.clone();
            choices.retain(|it| it.is_choice() && it.edits.len() == 1);
            choices.dedup();
            let mut pairs = Vec::new();
            for (at, one) in choices.iter().enumerate().take(MAX_PAIRS) {
                pairs.extend(choices[..at].iter().filter_map(|other| joined(one, other)));
            }
            walk.run.chance.shuffle(&mut pairs);
            plan.queue.extend(pairs.into_iter().take(MAX_PAIRS));
        }
    }

    /// Gives each operation this many of its valid variants, one at a time, and then as many of the others.
    pub(crate) async fn take_turns(&mut self, walk: &mut Walk<'_>, turns: usize) -> Flow {
        let tools = walk.in_order();
        for is_valid in [true, false] {
            let is_due = |variant: &Variant| (variant.aim == Aim::Valid) == is_valid;
            for _ in 0..turns {
                if !self.0.iter().any(|plan| plan.queue.iter().any(is_due)) {
                    break;
                }
                for tool in &tools {
                    let plan = &mut self.0[tool.index];
                    let next = plan.queue.iter().position(is_due);
                    if let Some(variant) = next.and_then(|at| plan.queue.remove(at)) {
                        tolerate(plan.send(walk, tool, variant).await)?;
                    }
                }
            }
        }
        if walk.run.model.holds_invalid_data && walk.run.driver.can_restart() {
            tolerate(walk.confirm().await)?;
            walk.stop_server().await;
        }
        Ok(())
    }

    pub(crate) async fn at_random(&mut self, walk: &mut Walk<'_>) -> Flow {
        let minutes = walk.run.options.max_time.as_secs().div_ceil(60).max(1) as usize;
        let most = FRUITLESS_CALLS.saturating_mul(minutes.saturating_mul(minutes));
        let mut tools: Vec<_> = walk.in_order().into_iter().map(|it| (it, most)).collect();
        tools.retain(|(tool, _)| !self.0[tool.index].stock.is_empty());
        while !tools.is_empty() {
            for (tool, left) in &mut tools {
                let (plan, mut variant) = (&mut self.0[tool.index], Variant::default());
                for _ in 0..2 + walk.run.chance.below(3) {
                    let drawn = &plan.stock[walk.run.chance.below(plan.stock.len())];
                    variant = joined(&variant, drawn).unwrap_or(variant);
                }
                let known = plan.wordings.len();
                // One edit alone has been tried, with this very result.
                if variant.edits.len() > 1 {
                    tolerate(plan.send(walk, tool, variant).await)?;
                }
                let has_learnt = plan.wordings.len() > known && known < 60;
                *left = if has_learnt { most } else { *left - 1 };
            }
            tools.retain(|(tool, left)| *left > 0 && walk.of(tool).works());
        }
        Ok(())
    }
}

impl Plan {
    fn new(walk: &Walk<'_>, tool: &Operation) -> Self {
        let (progress, recipe) = (walk.of(tool), walk.recipe(tool));
        let mut variants = generate::variants(tool, recipe, walk.extension.as_deref());
        let mut first = vec![all_optional(walk, tool)];
        first.retain(|it| it.edits.len() > 1);
        for member in walk.members(tool) {
            let pointer = &member.pointer;
            let examples = safety::examples(tool, &member, walk.run.options);
            first.extend(
                examples
                    .into_iter()
                    .skip(1)
                    .map(|it| Variant::set(pointer, it)),
            );
            if member.view.kind() != "string" || !member.view.choices().is_empty() {
                continue;
            }
            // Each value that a description names may take its own way through the code, and so may each file.
            let mut values = tool.described_values(&member);
            values.retain(|it| generate::is_harmless(it));
            values.truncate(6);
            if names::PATH.fit(&member.name) && walk.reads(tool) {
                values.extend(walk.given_files.iter().map(|it| format!("{TMP}/{it}")));
            }
            // A whole document takes other ways through a parser than a word does.
            if names::PROSE.fit(&member.name) && recipe.has_own_text(pointer) {
                let about = format!("{} {}", member.about(), tool.description());
                values.extend(samples::text(&about).map(str::to_owned));
            }
            first.extend(values.into_iter().map(|it| Variant::set(pointer, it)));
            // The name of one of its own records, which it then overwrites or refuses.
            let is_own = recipe.has(pointer) && !recipe.links.contains_key(pointer);
            if is_own && names::is_identifier(&member.name) && !walk.reads(tool) {
                let (operation, name) = (tool.index, member.name.clone());
                variants.push(Variant::at(pointer, Fill::Link(Source { operation, name })));
            }
        }
        // They take turns with the variants that the schema gives.
        for (turn, variant) in first.into_iter().enumerate() {
            variants.insert(variants.len().min(turn * 2), variant);
        }
        if !progress.row.is_reached {
            variants.truncate(VARIANTS_IF_UNREACHED);
        } else if progress.request.is_some() {
            variants.truncate(VARIANTS_IF_STOOD_IN);
        }
        let mut plan = Self::default();
        plan.queue.extend(variants);
        plan
    }

    async fn send(&mut self, walk: &mut Walk<'_>, tool: &Rc<Operation>, variant: Variant) -> Flow {
        let progress = &mut walk.progress[tool.index];
        require(progress.row.stopped.is_none())?;
        require(
            !variant
                .edits
                .iter()
                .any(|it| progress.avoided.contains(&it.0)),
        )?;
        // Wrong input says nothing of a tool that could not be sent any that is right.
        require(!progress.was_withheld || progress.row.calls > 0)?;
        if progress.waited > walk.run.options.max_time / 10 {
            progress.row.skipped += 1;
            return Ok(());
        }
        walk.announce("varying", tool);
        // They are taken back if the whole is accepted. It may also be too long for the schema, or crash the server.
        let pieces = generate::pieces(&variant).map_or(Vec::new(), Vec::from);
        self.queue.extend(pieces.clone());
        let (is_single, is_valid) = (variant.edits.len() == 1, variant.aim == Aim::Valid);
        let key = variant
            .only_value()
            .filter(|it| walk.recipe(tool).links.contains_key(it.0));
        let names_nothing =
            key.is_some_and(|(_, it)| tracer::is_plain(it) || it.as_f64() >= Some(1e3));
        let outcome = if walk.reads(tool) || !is_valid || !walk.of(tool).works() {
            walk.try_out(tool, &variant).await?
        } else if is_single && (variant.is_choice() || names_nothing) {
            walk.write_and_read(tool, &variant, Scope::Neighbours)
                .await?
        } else {
            walk.write_and_read(tool, &variant, Scope::Record).await?
        };
        let (progress, is_new) = (walk.of(tool), self.wordings.insert(outcome.wording()));
        // A key that names nothing is refused whatever it holds.
        if outcome.is_accepted() || (key.is_some() && !is_new) || !progress.row.is_reached {
            self.queue.retain(|it| !pieces.contains(it));
        }
        let is_cheap = progress.works() && progress.request.is_none() && !outcome.call.asks_much();
        if is_cheap && is_valid && (is_new || (is_single && outcome.is_accepted())) {
            let weight = if is_new { FAVOUR } else { 1 };
            self.stock.extend(vec![variant.clone(); weight]);
        }
        let text = variant.only_value().and_then(|it| it.1.as_str());
        if text.is_some() && is_new && outcome.is_declined() {
            self.follow_refusal(walk, &outcome, &variant);
        }
        // A refusal may come when the damage is done. The record may be spoilt, so another shows that.
        if is_new && outcome.is_declined() && !walk.reads(tool) && walk.of(tool).works() {
            // Other arguments may be stored before the one that is refused is looked at.
            let (mut filled, is_text) = (variant.clone(), text.is_some() && key.is_none());
            let others = all_optional(walk, tool).edits.into_iter();
            filled
                .edits
                .extend(others.filter(|it| is_text && !variant.touches(&it.0)));
            if filled != variant || !is_valid {
                walk.pool.use_up(|it| outcome.parents.contains(&it.call));
                walk.write_and_read(tool, &filled, Scope::Record).await?;
            }
        }
        require(outcome.is_accepted() && is_single)?;
        self.go_further(walk, &outcome).await
    }

    /// What a new refusal of some text makes worth trying.
    fn follow_refusal(&mut self, walk: &Walk<'_>, refusal: &Outcome, variant: &Variant) {
        // Where an argument chooses what is done, each choice needs other arguments.
        let filled = all_optional(walk, refusal.operation()).and(variant);
        if variant.is_choice() && filled.edits.len() > 1 {
            self.queue.push_front(filled);
        }
        // Each value that the refusal lists in its place may take its own way through the code.
        let offers = generate::offered(refusal.reply.reason());
        if offers.len() > 2 && !variant.is_choice() {
            let offered = offers.into_iter().filter(|it| generate::is_harmless(it));
            let offered = offered.map(|it| Variant::set(&variant.edits[0].0, it));
            self.queue.extend(offered.take(12));
        }
    }

    /// What an accepted variant makes worth trying.
    async fn go_further(&mut self, walk: &mut Walk<'_>, outcome: &Outcome) -> Flow {
        let (call, tool) = (&outcome.call, &outcome.call.operation);
        let (pointer, value) = call.only_change().unwrap_or(("", &Value::Null));
        let usual = walk.of(tool).usual.unwrap_or_default() + Duration::from_millis(100);
        let is_free = outcome.elapsed < usual && outcome.reply.size < 1000;
        let next = LARGE_NUMBERS.iter().skip_while(|it| value != *it).nth(1);
        if is_free && walk.access() == Access::Sealed && !names::SIZE.fit(&json::name_at(pointer)) {
            self.queue.extend(next.map(|it| Variant::set(pointer, *it)));
        }
        if walk.reads(tool) {
            return oracles::compare_loose(walk, outcome).await;
        }
        // What should have been refused is now in the store, where any reader may stumble over it.
        if !matches!(call.aim, Aim::Valid | Aim::Unknown) || *value == "" {
            let views = walk.views(tool, Some(call.id), Scope::Everything);
            walk.read(&views).await?;
        }
        // An option of a reader that cuts or pages may only go wrong on long text.
        let text = value.as_str().unwrap_or_default();
        require(text.len() > 1000 && !text.is_ascii() && walk.role(tool) != Role::Delete)?;
        for view in walk.views(tool, Some(call.id), Scope::Record) {
            let reader = &view.operation;
            for edit in all_optional(walk, reader).edits.into_iter().take(6) {
                let read = walk.read_of(reader, &Variant::of([edit]), Some(call.id));
                walk.read(read.as_slice()).await?;
            }
            // Long replies that overlap may tear each other.
            walk.at_once(vec![view; oracles::TOGETHER]).await?;
        }
        Ok(())
    }
}

/// Adds each optional argument.
fn all_optional(walk: &Walk<'_>, tool: &Operation) -> Variant {
    let mut members = walk.members(tool);
    members.retain(|it| it.depth == 1 && !walk.recipe(tool).has(&it.pointer));
    Variant::adding(members.into_iter().map(|it| it.pointer))
}

/// `None` if both edit the same place.
fn joined(one: &Variant, other: &Variant) -> Option<Variant> {
    let clashes = other.edits.iter().any(|(at, _)| one.touches(at));
    (!clashes).then(|| one.and(other))
}
