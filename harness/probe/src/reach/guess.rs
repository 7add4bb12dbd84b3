//! The recipes that schemas and names suggest, before any refusal.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_json::Value;

use super::queries;
use crate::catalog::{Operation, Role, names};
use crate::checks::GENERATED;
use crate::driver::Validity;
use crate::finding::Finding;
use crate::generate::{Fill, Member, Recipe, Sampler, Variant};
use crate::pool::Slot;
use crate::walk::Walk;
use crate::{TMP, json, safety, samples, tracer};

/// Ways through a schema's alternatives that are tried.
const CHOICES: usize = 4;

/// The recipes to start from. If there are none, a finding says why.
pub(super) fn starts(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Vec<Recipe> {
    let (mut starts, mut renamed) = (Vec::<Recipe>::new(), HashMap::new());
    let mut why = "it has no `inputSchema`".to_owned();
    for choice in (0..CHOICES).filter(|_| tool.schema.is_object()) {
        let sampler = Sampler::new(&tool.schema, choice, walk.extension.as_deref());
        let mut recipe = Recipe {
            arguments: sampler.arguments(false),
            full: sampler.arguments(true),
            choice,
            ..Recipe::default()
        };
        walk.run.chance.renew(&mut recipe.arguments, &mut renamed);
        walk.run.chance.renew(&mut recipe.full, &mut renamed);
        for member in tool.members(choice) {
            if let Some(first) = safety::examples(tool, &member, walk.run.options).first() {
                recipe.fill(&member.pointer, Fill::Value(first.clone()));
            }
        }
        for arguments in [recipe.arguments.clone(), recipe.full.clone()] {
            recipe.arguments = arguments;
            if let Some((pointer, action)) = &tool.action {
                recipe.fill(pointer, Fill::Value(action.clone()));
            }
            if starts.iter().any(|it| it.arguments == recipe.arguments) {
                break;
            }
            why = match walk.run.driver.validate(&tool.schema, &recipe.arguments) {
                Validity::Invalid(how) => format!("nothing generated fits its schema: {how}"),
                Validity::Unknown(reason) => reason,
                Validity::Valid => {
                    starts.push(recipe);
                    break;
                }
            };
        }
    }
    walk.run.checked.get_mut().insert(GENERATED);
    walk.progress[tool.index].recipe = starts.first().cloned().unwrap_or_default();
    if starts.is_empty() {
        walk.progress[tool.index].stop("no valid arguments could be generated");
        let message = format!("{tool} was not called, as {why}");
        walk.keep(Finding::of_tool(GENERATED, tool, message));
    }
    starts
}

/// The values of other operations that could stand at a place, each with its likeness, the best first.
pub(super) fn sources<'w>(
    walk: &'w Walk<'_>,
    tool: &Operation,
    place: &Member<'_>,
    like: &Value,
) -> Vec<(u8, &'w Slot)> {
    let (catalog, mut ranked) = (&walk.run.catalog, Vec::new());
    for slot in walk.pool.sources() {
        let (giver, name) = (slot.source.operation, &slot.source.name);
        let likeness = catalog.likeness(tool, &place.name, giver, name);
        let is_traced = tracer::is_in(&slot.value);
        // The id of a record of ours may well be that of somebody's record of another kind.
        let is_ours = slot.owner.is_some() && walk.pool.is_certain(slot);
        let is_safe = is_ours && (is_traced || (slot.is_key && likeness == 4));
        let fits = json::converted(&slot.value, like).is_some() && place.view.choices().is_empty();
        // Prose may count files, as in `Files: 0`.
        let is_count = names::PATH.fit(&place.name) && json::is_index(&json::plain(&slot.value));
        let is_likely = likeness > 1 || is_traced || slot.is_key || names::is_identifier(name);
        // Nobody calls a folder or a document an id.
        let is_long = slot.value == TMP || json::plain(&slot.value).contains('\n');
        let is_unlike = is_count || (is_long && names::is_id(&place.name));
        let is_giver = giver != tool.index && walk.role(&walk.operation(giver)) != Role::Delete;
        if is_giver && fits && is_likely && !is_unlike && (is_safe || !walk.is_guarded(tool)) {
            ranked.push((likeness, slot));
        }
    }
    ranked.sort_by_cached_key(|(likeness, slot)| {
        let creates = walk.role(&walk.operation(slot.source.operation)) == Role::Create;
        Reverse((*likeness, slot.owner.is_some(), slot.is_key, creates))
    });
    ranked
}

/// A start, with the links that names suggest now.
pub(super) fn linked(walk: &Walk<'_>, tool: &Operation, start: &Recipe) -> Recipe {
    let (mut recipe, role, options) = (start.clone(), walk.role(tool), walk.run.options);
    let members = tool.members(start.choice);
    let is_given = |it: &&Member<'_>| !safety::examples(tool, it, options).is_empty();
    let given: Vec<&Member<'_>> = members.iter().filter(is_given).collect();
    for member in &members {
        let (name, pointer) = (&member.name, &member.pointer);
        let is_given = given.iter().any(|it| json::is_within(pointer, &it.pointer));
        let like = start
            .value(pointer)
            .filter(|_| !is_given && !names::NEW.fit(name));
        // Keys that go together, such as those of a project and of a note in it, are best taken from one record.
        let is_apart = |slot: &Slot| {
            recipe
                .links
                .values()
                .all(|it| it.operation != slot.source.operation)
        };
        let all = like
            .into_iter()
            .flat_map(|like| sources(walk, tool, member, like));
        let best = all.min_by_key(|(likeness, slot)| (Reverse(*likeness), is_apart(slot)));
        let Some((likeness @ 2.., slot)) = best else {
            continue;
        };
        // A creator chooses the name of what it makes, and is told that of what it adds to.
        let giver = walk.operation(slot.source.operation);
        let is_its_kind = walk.run.catalog.has_same_noun(tool, &giver) || members.len() == 1;
        let creates = role == Role::Create;
        // Anything may have a bare `name`, so that of a record which the run has not made is no reason to take it.
        let is_bare = name == "name" && slot.owner.is_none();
        let is_own_name =
            creates && likeness != 3 && (is_its_kind || is_bare || names::PATH.fit(name));
        let is_key = slot.is_key && likeness == 4;
        let is_identifier =
            names::is_identifier(name) || (likeness == 4 && slot.source.name == "name");
        let is_text = like.is_some_and(tracer::is_in);
        let is_name = names::is_reference(name) || (is_identifier && !is_own_name);
        let is_looked_up = role == Role::Read && likeness == 4 && (is_text || slot.owner.is_none());
        let is_named = is_text && (is_name || role == Role::Delete);
        if !(is_key || names::is_id(name) || is_named || is_looked_up) {
            continue;
        }
        // A creator is not given an id of its own unasked, nor a parent that the run has only seen mentioned.
        let is_needless = creates && (names::words(name).len() == 1 || slot.owner.is_none());
        if recipe.has(pointer)
            || (is_key && member.depth == 1 && !is_needless && role != Role::Read)
        {
            recipe.fill(pointer, slot.fill());
        } else if names::is_identifier(name) && slot.value != TMP {
            recipe.links.insert(pointer.clone(), slot.source.clone());
        }
    }
    if walk.is_guarded(tool) {
        safety::make_harmless(tool, &mut recipe, options);
    }
    recipe
}

/// What may make a reader show records: those of the run, or else those that were there before.
pub(super) fn improvements(walk: &Walk<'_>, tool: &Operation) -> Vec<Variant> {
    let (recipe, mut own, mut others) = (walk.recipe(tool), Vec::new(), Vec::new());
    for member in walk.members(tool) {
        let (pointer, name) = (&member.pointer, &member.name);
        let Some(like) = recipe.arguments.pointer(pointer) else {
            continue;
        };
        // An earlier improvement may have replaced the made-up word.
        let is_made_up = recipe.full.pointer(pointer).is_some_and(tracer::is_in);
        let is_query = names::QUERY.fit(name) && is_made_up;
        if is_query {
            own.push(Variant::set(pointer, tracer::STEM));
            others.extend(
                queries::words(walk)
                    .into_iter()
                    .map(|it| Variant::set(pointer, it)),
            );
        }
        if *like == TMP && walk.given_files.is_empty() && walk.run.model.written.is_empty() {
            others.push(Variant::set(pointer, samples::FOLDER));
        }
        for (likeness, slot) in sources(walk, tool, &member, like).into_iter().take(4) {
            let is_alike = likeness >= 2 && (like.is_string() || slot.is_key);
            if slot.owner.is_some() && (is_alike || (is_query && !slot.is_key)) {
                own.push(Variant::at(pointer, slot.fill()));
            }
        }
    }
    [own, contexts(walk, tool, recipe, ""), others].concat()
}

/// The other operations that have written to such a record as the recipe names. Those come first that make
/// what a refusal says is missing, and then those that wrote most.
pub(super) fn contexts(
    walk: &Walk<'_>,
    tool: &Operation,
    recipe: &Recipe,
    refusal: &str,
) -> Vec<Variant> {
    let (said, mut writers) = (names::words(refusal), BTreeMap::new());
    for record in walk
        .pool
        .records
        .iter()
        .filter(|it| it.operation != tool.index)
    {
        let has_it = recipe.active_links().any(|it| record.slot(it.1).is_some());
        let Some(write) = walk.run.model.writes.get(&record.call).filter(|_| has_it) else {
            continue;
        };
        let (creates, noun) = (
            walk.role(write.operation()) == Role::Create,
            &write.operation().guess.noun,
        );
        let is_wanted = creates && !noun.is_empty() && noun.iter().all(|it| said.contains(it));
        if is_wanted || !write.brought.is_empty() {
            let rank = (is_wanted && !write.parents.is_empty(), write.brought.len());
            writers.insert(record.operation, Reverse(rank));
        }
    }
    let mut best: Vec<usize> = writers.keys().copied().collect();
    best.sort_by_key(|it| writers[it]);
    let after = |writer| Variant {
        context: Some(writer),
        ..Variant::default()
    };
    best.into_iter().take(4).map(after).collect()
}
