//! Finding arguments that each operation accepts.
//!
//! The first guess links arguments to values of a like name. Each new wording of a refusal is then a lead:
//! the place that it speaks of is given other values, until the wording changes again or the call is accepted.

mod candidates;
mod guess;
mod queries;
mod remedies;
mod search;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use search::{Quality, Search};

use crate::catalog::Operation;
use crate::executor::{Flow, tolerate};
use crate::generate::{self, Fill, Recipe, Variant};
use crate::options::Access;
use crate::outcome::Outcome;
use crate::reply::Answer;
use crate::walk::Walk;
use crate::{ensure, files, json, oracles, samples};

/// A real API is not asked again and again for what it has refused.
const LIVE_ROUNDS: usize = 3;
const ATTEMPTS_PER_ROUND: usize = 8;
const USUAL_EXTENSION: &str = ".txt";

/// For the name of an argument, what some tool has accepted there after it refused the first guess.
type Proven = BTreeMap<String, Fill>;

#[derive(Default)]
pub(crate) struct Reach {
    /// In the order of the catalog.
    searches: Vec<Search>,
    proven: Proven,
}

impl Reach {
    /// Needs a running server, to see the files that it has been given.
    pub(crate) fn begin(walk: &mut Walk<'_>) -> Self {
        let (scratch, tools) = (walk.run.driver.scratch(), walk.in_order());
        walk.given_files = scratch.iter().flat_map(|it| files::first_in(it)).collect();
        let listings: String = tools.iter().map(|it| it.listing.to_string()).collect();
        let given = walk.given_files.iter();
        let given = given.filter_map(|it| Some(&it[it.rfind('.')?..]));
        // A server whose tools are named after a format is about such files, whatever else it mentions.
        let named = tools.iter().filter_map(|it| samples::ending(&it.name));
        let named: Vec<&str> = named.collect();
        let usual = named
            .first()
            .filter(|one| named.iter().filter(|it| it == one).count() * 2 > tools.len());
        let mentioned = generate::extensions_in(&listings);
        let mut extensions = usual.copied().into_iter().chain(mentioned).chain(given);
        let extension = extensions.next().unwrap_or(USUAL_EXTENSION);
        walk.extension = scratch.map(|_| extension.to_owned());
        Self::new(walk)
    }

    fn new(walk: &mut Walk<'_>) -> Self {
        let mut reach = Self::default();
        for tool in walk.run.catalog.operations.clone() {
            reach.searches.push(Search::new(guess::starts(walk, &tool)));
        }
        reach
    }

    /// In each round, every operation that lacks a good recipe gets some attempts.
    pub(crate) async fn search(&mut self, walk: &mut Walk<'_>, rounds: Range<usize>) -> Flow {
        for round in rounds {
            // The tools that have been reached need time too.
            let is_late = walk.run.driver.elapsed() > walk.run.options.max_time / 2;
            if round >= LIVE_ROUNDS && (is_late || walk.access() == Access::Live) {
                break;
            }
            for tool in walk.in_order() {
                walk.announce("calling", &tool);
                for _ in 0..ATTEMPTS_PER_ROUND.min(round * round + 1) {
                    let Some(recipe) = self.searches[tool.index].next(walk, &tool, &self.proven)
                    else {
                        break;
                    };
                    tolerate(self.attempt(walk, &tool, recipe).await)?;
                    tolerate(walk.confirm().await)?;
                    oracles::fail_upstream_once(walk, &tool).await?;
                }
            }
            // Most tools of a wrapper are reached by now, and the search for the others may take all the time.
            if round == 1 {
                oracles::fail_upstream(walk).await?;
            }
        }
        for tool in walk.in_order() {
            let guess = self.searches[tool.index].guess(walk, &tool);
            let guess = guess.filter(|_| !walk.of(&tool).row.is_reached);
            walk.run.catalog.lessons[tool.index].is_unreached = guess.is_some();
            if let Some(guess) = guess {
                walk.progress[tool.index].recipe = guess;
            }
        }
        Ok(())
    }

    async fn attempt(
        &mut self,
        walk: &mut Walk<'_>,
        tool: &Rc<Operation>,
        mut recipe: Recipe,
    ) -> Flow {
        let (before, call) = (
            self.searches[tool.index].quality,
            walk.draft(tool, &recipe).await?,
        );
        let outcome = match before {
            Quality::Refused | Quality::Accepted => oracles::call_watched(walk, call).await?,
            _ => walk.call(call).await?,
        };
        // The same kind of record has to be there next time, for the same reply.
        let context = outcome
            .call
            .context
            .and_then(|it| walk.run.model.writes.get(&it));
        recipe.context = context.map(|write| write.operation().index);
        let (search, quality) = (&mut self.searches[tool.index], Quality::of(walk, &outcome));
        search.seen_write = walk.run.model.last_change();
        if search.adopts(walk, &outcome, quality) {
            walk.progress[tool.index].recipe = recipe.clone();
        }
        if before > Quality::Refused || outcome.reply.answer == Answer::Silent {
            return Ok(());
        }
        if quality > before {
            return self.trim(walk, tool).await;
        }
        match wanted_extension(walk, &outcome) {
            None => search.follow(walk, recipe, outcome, &self.proven),
            wanted => {
                (walk.extension, walk.pool.records) = (wanted, Vec::new());
                *self = Self::new(walk);
            }
        }
        Ok(())
    }

    /// Leaves out what was added on the way to a recipe and is not needed. What is needed may help other tools too.
    async fn trim(&mut self, walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
        let search = &self.searches[tool.index];
        let guess = search.guess(walk, tool).unwrap_or_default();
        let enough = if walk.reads(tool) {
            search.quality
        } else {
            Quality::Accepted
        };
        let added = json::members(&walk.recipe(tool).arguments).map(|it| json::child("", it.0));
        let added = added.filter(|at| !guess.has(at));
        let singly: Vec<Variant> = added.map(|at| Variant::at(&at, Fill::Nothing)).collect();
        let all = singly
            .iter()
            .fold(Variant::default(), |all, it| all.and(it));
        for fewer in [&all]
            .into_iter()
            .filter(|it| it.edits.len() > 1)
            .chain(singly.iter().take(8))
        {
            let recipe = walk.recipe(tool).with(fewer);
            if recipe.arguments == walk.recipe(tool).arguments {
                continue;
            }
            let call = walk.draft(tool, &recipe).await?;
            let outcome = walk.call(call).await?;
            if Quality::of(walk, &outcome) >= enough {
                walk.progress[tool.index].recipe = recipe;
            }
        }
        for (name, fill) in remedies::differences(&guess, walk.recipe(tool)) {
            // A record that some tool has worked on is worth more than any fixed value.
            if !matches!(self.proven.get(&name), Some(Fill::Link(_)))
                || matches!(fill, Fill::Link(_))
            {
                self.proven.insert(name, fill);
            }
        }
        Ok(())
    }
}

/// One tool may make a file under any name, and only the next one ask for a certain ending.
fn wanted_extension(walk: &Walk<'_>, refusal: &Outcome) -> Option<String> {
    let (call, mut links) = (&refusal.call, refusal.call.links.iter());
    ensure(links.any(|it| json::plain(call.at(&it.argument)).ends_with(USUAL_EXTENSION)))?;
    ensure(walk.extension.as_deref() == Some(USUAL_EXTENSION) && !refusal.parents.is_empty())?;
    let others = refusal.reply.reason().replace(USUAL_EXTENSION, "");
    Some(generate::extensions_in(&others).first()?.to_string())
}
