//! Finding arguments that each operation accepts.
//!
//! The first guess links arguments to values of a like name. Each new wording of a refusal is then a lead:
//! the place that it speaks of is given other values, until the wording changes again or the call is accepted.

mod guess;
mod remedies;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub(crate) use remedies::is_quoted;

use crate::call::CallId;
use crate::catalog::{Operation, Role, names};
use crate::executor::{Flow, tolerate};
use crate::generate::{self, Fill, Recipe};
use crate::options::Access;
use crate::outcome::Outcome;
use crate::reply::Answer;
use crate::walk::Walk;
use crate::{checks, files, json, oracles, text};

const ROUNDS: usize = 7;
/// A real API is not asked again and again for what it has refused.
const LIVE_ROUNDS: usize = 3;
const ATTEMPTS_PER_ROUND: usize = 8;
/// Attempts to make a reader that accepts its call show a record too.
const IMPROVEMENTS: usize = 8;
const USUAL_EXTENSION: &str = ".txt";

#[derive(Default)]
struct Reach {
    /// In the order of the catalog.
    searches: Vec<Search>,
    /// For the name of an argument, what some tool has accepted there after it refused the first guess.
    proven: BTreeMap<String, Fill>,
    /// The wordings of refusals, each with a tool that was tried as the setup that it asks for.
    tried_setups: BTreeSet<(String, usize)>,
}

#[derive(Default)]
struct Search {
    /// One for each way through the schema, with no links.
    starts: Vec<Recipe>,
    tried: Vec<Recipe>,
    leads: Vec<Lead>,
    quality: Quality,
    improvements: usize,
    /// The last write before its last attempt.
    seen_write: Option<CallId>,
}

struct Lead {
    recipe: Recipe,
    wording: String,
    refusal: Rc<Outcome>,
    attempts: usize,
}

/// How good a recipe has proved to be.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Quality {
    #[default]
    Refused,
    Accepted,
    /// It names a record.
    Connected,
    /// Its result shows records, or the one that it names.
    Confirmed,
}

pub(crate) async fn all(walk: &mut Walk<'_>) -> Flow {
    let scratch = walk.run.driver.scratch();
    walk.given_files = scratch.iter().flat_map(|it| files::first_in(it)).collect();
    let mut operations = walk.run.catalog.operations.iter();
    let mentioned = operations.find_map(|it| generate::extension_in(it.description()));
    walk.extension = scratch.map(|_| mentioned.unwrap_or(USUAL_EXTENSION).to_owned());
    let mut reach = Reach::new(walk);
    let is_live = walk.access() == Access::Live;
    for round in 0..if is_live { LIVE_ROUNDS } else { ROUNDS } {
        // The tools that have been reached need time too.
        if round > 2 && walk.run.driver.elapsed() > walk.run.options.max_time / 2 {
            break;
        }
        for tool in walk.in_order() {
            walk.announce("calling", &tool);
            for _ in 0..ATTEMPTS_PER_ROUND.min(round * round + 1) {
                let Some(recipe) = reach.next_recipe(walk, &tool) else {
                    break;
                };
                tolerate(reach.attempt(walk, &tool, recipe).await)?;
                tolerate(walk.confirm().await)?;
                oracles::fail_upstream_once(walk, &tool).await?;
            }
        }
        // Most tools of a wrapper are reached by now, and the search for the others may take all the time.
        if round == 1 {
            oracles::fail_upstream(walk).await?;
        }
    }
    for (tool, search) in walk
        .run
        .catalog
        .operations
        .clone()
        .iter()
        .zip(&reach.searches)
    {
        let is_unreached = !walk.of(tool).row.is_reached;
        walk.run.catalog.lessons[tool.index].is_unreached = is_unreached;
        if let Some(start) = search.starts.first().filter(|_| is_unreached) {
            walk.progress[tool.index].recipe = guess::linked(walk, tool, start);
        }
    }
    Ok(())
}

impl Reach {
    fn new(walk: &mut Walk<'_>) -> Self {
        let mut reach = Self::default();
        for tool in walk.run.catalog.operations.clone() {
            let mut search = Search::default();
            search.starts.extend(guess::starts(walk, &tool));
            reach.searches.push(search);
        }
        reach
    }

    fn next_recipe(&mut self, walk: &Walk<'_>, tool: &Operation) -> Option<Recipe> {
        let search = &mut self.searches[tool.index];
        // Where the SDK rejects the result, the arguments were right.
        let is_done = walk.findings.blame(tool, checks::OUTPUT_FITS);
        if is_done || walk.of(tool).row.stopped.is_some() || search.quality == Quality::Confirmed {
            return None;
        }
        let is_new = |recipe: &Recipe| !search.tried.contains(recipe);
        let mut guesses = search.starts.iter().map(|it| guess::linked(walk, tool, it));
        let first = guesses.next().filter(is_new);
        if first.is_some() && search.quality < Quality::Connected {
            return first;
        }
        let has_news = walk.run.model.last_change() > search.seen_write;
        if search.quality > Quality::Refused {
            crate::ensure(walk.reads(tool) && search.improvements < IMPROVEMENTS)?;
            // A list was first read on an empty store, and may be all that tells the id of a new record.
            let recipe = walk.recipe(tool);
            let is_stale = has_news && search.improvements < 2 && recipe.links.is_empty();
            let better = guess::improvements(walk, tool).into_iter();
            let better = better.map(|it| recipe.with(&it)).find(is_new);
            let better = better.or(is_stale.then(|| recipe.clone()))?;
            search.improvements += 1;
            return Some(better);
        }
        // The newest lead is likely the furthest, and gets the most attempts.
        let mut leads: Vec<&mut Lead> = search.leads.iter_mut().rev().collect();
        leads.sort_by_key(|lead| lead.attempts / 6);
        for lead in leads {
            let remedies = remedies::of(walk, lead, &self.proven).into_iter();
            if let Some(recipe) = remedies.map(|it| lead.recipe.with(&it)).find(is_new) {
                lead.attempts += 1;
                return Some(recipe);
            }
        }
        // With nothing left to change, only another state of the server can help.
        let again = search.leads.last().filter(|_| has_news);
        guesses.find(is_new).or(again.map(|it| it.recipe.clone()))
    }

    async fn attempt(
        &mut self,
        walk: &mut Walk<'_>,
        tool: &Rc<Operation>,
        mut recipe: Recipe,
    ) -> Flow {
        let search = &mut self.searches[tool.index];
        search.tried.push(recipe.clone());
        search.seen_write = walk.run.model.last_change();
        let call = walk.draft(tool, &recipe).await?;
        let mut outcome = match search.quality {
            Quality::Refused | Quality::Accepted => oracles::call_watched(walk, call).await?,
            _ => walk.call(call).await?,
        };
        while let Some(setup) = self.setup_for(walk, &outcome) {
            walk.setups.insert(outcome.wording(), setup);
            let call = walk.draft(tool, &recipe).await?;
            outcome = walk.call(call).await?;
        }
        let (model, is_linked) = (&walk.run.model, !outcome.call.links.is_empty());
        let shows_it = model.shows_any(&outcome, &outcome.parents);
        let quality = match () {
            () if outcome.own_request().is_some() => Quality::Confirmed,
            () if !outcome.is_accepted() => Quality::Refused,
            () if is_linked && (shows_it || !walk.reads(tool)) => Quality::Confirmed,
            () if is_linked => Quality::Connected,
            () if outcome.shows_store() => Quality::Confirmed,
            () => Quality::Accepted,
        };
        let search = &mut self.searches[tool.index];
        search.seen_write = model.last_change();
        if quality > search.quality {
            if let (Quality::Refused, Some(lead)) = (search.quality, search.leads.first()) {
                self.proven
                    .extend(remedies::differences(&lead.recipe, &recipe));
            }
            let context = outcome.call.context.and_then(|it| model.writes.get(&it));
            recipe.context = context.map(|write| write.operation().index);
            (search.quality, walk.progress[tool.index].recipe) = (quality, recipe);
        } else if search.quality == Quality::Refused && outcome.reply.answer != Answer::Silent {
            self.follow(walk, recipe, outcome);
        }
        Ok(())
    }

    /// A tool that works and that a refusal speaks of, as in "no project is open", unless that has been tried.
    fn setup_for(&mut self, walk: &Walk<'_>, refusal: &Outcome) -> Option<Rc<Operation>> {
        let (reason, leaves) = (
            refusal.reply.reason(),
            json::leaves(&refusal.call.arguments),
        );
        let is_about_input = leaves.iter().any(|it| is_quoted(it.1, reason));
        crate::ensure(refusal.is_declined() && !is_about_input && refusal.parents.is_empty())?;
        let (said, wording) = (refusal.without_arguments(reason), refusal.wording());
        let mut tools = walk.in_order();
        tools.retain(|it| {
            walk.of(it).works() && ![Role::Read, Role::Delete].contains(&walk.role(it))
        });
        tools.retain(|it| **it != *refusal.operation() && names::mentions(&said, &it.name));
        tools.sort_by_key(|it| (!said.contains(&it.name), it.parameters().next().is_none()));
        let mut likely = tools.into_iter().take(3);
        likely.find(|it| self.tried_setups.insert((wording.clone(), it.index)))
    }

    /// Takes in a refusal.
    fn follow(&mut self, walk: &mut Walk<'_>, recipe: Recipe, refusal: Rc<Outcome>) {
        let (mut wording, call, reason) =
            (refusal.wording(), &refusal.call, refusal.reply.reason());
        // One tool may make a file under any name, and only the next one ask for a certain ending.
        let mut keys = call
            .links
            .iter()
            .map(|it| json::plain(call.at(&it.argument)));
        let others = reason.replace(USUAL_EXTENSION, "");
        if let Some(wanted) = generate::extension_in(&others)
            && keys.any(|it| it.ends_with(USUAL_EXTENSION))
            && walk.extension.as_deref() == Some(USUAL_EXTENSION)
        {
            walk.extension = Some(wanted.to_owned());
            walk.pool.records.clear();
            *self = Self::new(walk);
            return;
        }
        // The same words about the next argument are progress too.
        for (pointer, value) in json::leaves(&call.arguments) {
            if value.is_string() && is_quoted(value, reason) {
                wording += &pointer;
            }
        }
        let leads = &mut self.searches[call.operation.index].leads;
        if let Some(lead) = leads.iter_mut().find(|it| it.wording == wording) {
            // The first call knew of no record yet.
            let is_key = |at: &String| names::is_identifier(&json::name_at(at));
            if lead.recipe.links.len() < recipe.links.len() && recipe.links.keys().all(is_key) {
                (lead.recipe, lead.refusal) = (recipe, refusal);
            }
            return;
        }
        let row = &mut walk.progress[call.operation.index].row;
        let is_better = leads.len() < 2 && !call.links.is_empty();
        if row.refusal.is_none() || is_better || oracles::has_failed_midway(&refusal) {
            // The row names what the sandbox refused, and the reply may even read as a success.
            let is_own = refusal.reply.answer != Answer::Blocked;
            row.refusal = is_own.then(|| text::one_line(reason));
        }
        leads.push(Lead {
            recipe,
            wording,
            refusal,
            attempts: 0,
        });
    }
}
