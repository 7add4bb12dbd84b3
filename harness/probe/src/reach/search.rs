//! What has been tried with one operation, and what to try next.

use std::rc::Rc;

use super::{Proven, guess, remedies};
use crate::call::CallId;
use crate::catalog::{Operation, names};
use crate::generate::{self, Recipe, Variant};
use crate::outcome::Outcome;
use crate::reply::Answer;
use crate::walk::Walk;
use crate::{checks, ensure, json, oracles, text, tracer};

/// Attempts to make a reader that accepts its call show a record too.
const IMPROVEMENTS: usize = 12;
/// A result that is longer by this many bytes has something more to say.
const MORE_TEXT: usize = 30;
/// How far a remedy falls behind the others with each lead that it has not helped.
const PENALTY: i32 = 8;
/// How far a lead is from the one that it came from, in the ranks of remedies. It is ahead if the place that was at
/// fault no longer is, and far behind if the change has only brought a fault of its own.
const AHEAD: i32 = -12;
const UNCLEAR: i32 = 5;
const ASIDE: i32 = 14;
/// The leads whose remedies are looked at.
const BEST_LEADS: usize = 3;

#[derive(Default)]
pub(super) struct Search {
    pub quality: Quality,
    /// The length of what the best recipe gave, without what that only repeats.
    length: usize,
    /// The last write before its last attempt.
    pub seen_write: Option<CallId>,
    /// One for each way through the schema, with no links.
    starts: Vec<Recipe>,
    tried: Vec<Recipe>,
    remedies_tried: Vec<Variant>,
    /// The lead of the last remedy, if the last attempt was one.
    followed: Option<usize>,
    leads: Vec<Lead>,
    improvements: usize,
    rereadings: usize,
}

/// A recipe that has brought a new kind of refusal.
pub(super) struct Lead {
    pub recipe: Recipe,
    pub refusal: Rc<Outcome>,
    /// The places whose change has helped on the way to it.
    pub settled: Vec<String>,
    wording: String,
    /// The lowest is the most promising.
    rank: i32,
}

/// How good a recipe has proved to be.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quality {
    #[default]
    Refused,
    Accepted,
    /// It names a record.
    Connected,
    /// Its result shows records, or the one that it names.
    Confirmed,
}

impl Quality {
    pub(super) fn of(walk: &Walk<'_>, outcome: &Outcome) -> Self {
        let shows_it = walk.run.model.shows_any(outcome, &outcome.parents);
        // A sample's tracers do not count, or a reader that takes one would never be given a record of the run's.
        let shows_any = !walk.run.model.records_in(outcome).is_empty();
        match outcome.call.links[..] {
            _ if outcome.own_request().is_some() => Self::Confirmed,
            _ if !outcome.is_accepted() => Self::Refused,
            [] if shows_any => Self::Confirmed,
            [] => Self::Accepted,
            _ if shows_it || !walk.reads(outcome.operation()) => Self::Confirmed,
            // A search takes any text, so that says nothing of whether it is the record's.
            _ if outcome
                .call
                .links
                .iter()
                .all(|it| names::QUERY.fit(&it.argument)) =>
            {
                Self::Accepted
            }
            _ => Self::Connected,
        }
    }
}

impl Search {
    pub(super) fn new(starts: Vec<Recipe>) -> Self {
        let nothing_yet = Self::default();
        Self {
            starts,
            ..nothing_yet
        }
    }

    /// Whether the recipe of this call is the best so far. Of two that are accepted alike, a reader takes the one
    /// that finds more, or else the search that will find whatever is written later.
    pub(super) fn adopts(&mut self, walk: &Walk<'_>, outcome: &Outcome, quality: Quality) -> bool {
        let length = outcome.without_arguments(&outcome.reply.text).len();
        let mut values = outcome.call.own_values().into_iter();
        let is_broad = values.any(|it| it.1 == tracer::STEM) && !walk.run.model.written.is_empty();
        let finds_more = length > self.length + MORE_TEXT || (is_broad && length >= self.length);
        let is_alike = quality == self.quality && quality > Quality::Refused;
        let is_best =
            quality > self.quality || (is_alike && finds_more && walk.reads(outcome.operation()));
        if is_best {
            (self.quality, self.length) = (quality, length);
        }
        is_best
    }

    /// The recipe that names suggest now.
    pub(super) fn guess(&self, walk: &Walk<'_>, tool: &Operation) -> Option<Recipe> {
        Some(guess::linked(walk, tool, self.starts.first()?))
    }

    pub(super) fn next(
        &mut self,
        walk: &Walk<'_>,
        tool: &Operation,
        proven: &Proven,
    ) -> Option<Recipe> {
        ensure(self.quality < Quality::Confirmed && walk.of(tool).row.stopped.is_none())?;
        // Where the SDK rejects the result, the arguments were right.
        ensure(!walk.findings.blame(tool, checks::OUTPUT_FITS))?;
        let last_write = walk.run.model.last_change();
        let has_news = last_write > std::mem::replace(&mut self.seen_write, last_write);
        self.followed = None;
        let guess = self.guess(walk, tool).filter(|it| !self.tried.contains(it));
        let recipe = match self.quality {
            Quality::Refused => guess.or_else(|| self.remedy(walk, tool, proven, has_news)),
            Quality::Accepted if guess.is_some() => guess,
            _ => self.improvement(walk, tool, has_news),
        };
        self.tried.extend(recipe.clone());
        recipe
    }

    fn improvement(&mut self, walk: &Walk<'_>, tool: &Operation, has_news: bool) -> Option<Recipe> {
        ensure(walk.reads(tool) && self.improvements < IMPROVEMENTS)?;
        let recipe = walk.recipe(tool);
        // A list was first read on an empty store, and may be all that tells the id of a new record.
        if has_news && self.rereadings < 2 && recipe.links.is_empty() {
            self.rereadings += 1;
            return Some(recipe.clone());
        }
        let all = guess::improvements(walk, tool).into_iter();
        let better = all
            .map(|it| recipe.with(&it))
            .find(|it| !self.tried.contains(it))?;
        self.improvements += 1;
        Some(better)
    }

    fn remedy(
        &mut self,
        walk: &Walk<'_>,
        tool: &Operation,
        proven: &Proven,
        has_news: bool,
    ) -> Option<Recipe> {
        let (guess, mut leads) = (self.guess(walk, tool)?, Vec::from_iter(0..self.leads.len()));
        leads.sort_by_key(|at| self.leads[*at].rank);
        let mut ranked = Vec::new();
        for at in leads.into_iter().take(BEST_LEADS) {
            for (rank, remedy) in remedies::of(walk, &self.leads[at], &guess, proven) {
                let uses = self
                    .remedies_tried
                    .iter()
                    .filter(|it| **it == remedy)
                    .count();
                ranked.push((
                    self.leads[at].rank + rank + PENALTY * uses as i32,
                    at,
                    remedy,
                ));
            }
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        for (_, at, remedy) in ranked {
            let recipe = self.leads[at].recipe.with(&remedy);
            if !self.tried.contains(&recipe) && recipe != self.leads[at].recipe {
                self.remedies_tried.push(remedy);
                self.followed = Some(at);
                return Some(recipe);
            }
        }
        // With nothing left to change, only another state of the server can help.
        let again = self
            .leads
            .last()
            .filter(|_| has_news)
            .map(|it| it.recipe.clone());
        let mut guesses = self.starts.iter().map(|it| guess::linked(walk, tool, it));
        guesses.find(|it| !self.tried.contains(it)).or(again)
    }

    /// Takes in a refusal.
    pub(super) fn follow(
        &mut self,
        walk: &mut Walk<'_>,
        recipe: Recipe,
        refusal: Rc<Outcome>,
        proven: &Proven,
    ) {
        // The same words about the next argument are progress too.
        let wording = refusal.wording() + &refusal.quoted_places().concat();
        if let Some(lead) = self.leads.iter_mut().find(|it| it.wording == wording) {
            // The first call knew of no record yet.
            let is_key = |name: String| names::is_identifier(&name) || proven.contains_key(&name);
            let has_keys = recipe.links.keys().map(|at| json::name_at(at)).all(is_key);
            if lead.recipe.links.len() < recipe.links.len() && has_keys {
                (lead.recipe, lead.refusal) = (recipe, refusal);
            }
            return;
        }
        let best = self.leads.iter().map(|it| it.rank).min();
        let (rank, settled) = self
            .rank(&refusal)
            .unwrap_or((best.unwrap_or(0) - 1, Vec::new()));
        if best.is_none_or(|best| rank < best) || oracles::has_failed_midway(&refusal) {
            // The row names what the sandbox refused, and the reply may even read as a success.
            let is_own = refusal.reply.answer != Answer::Blocked;
            let row = &mut walk.progress[refusal.operation().index].row;
            row.refusal = is_own.then(|| text::one_line(refusal.reply.reason()));
        }
        self.leads.push(Lead {
            recipe,
            refusal,
            settled,
            wording,
            rank,
        });
    }

    /// The rank of the lead that the last remedy has brought, and its settled places.
    fn rank(&self, refusal: &Outcome) -> Option<(i32, Vec<String>)> {
        let (lead, remedy) = (&self.leads[self.followed?], self.remedies_tried.last()?);
        let touches = |places: &[String]| places.iter().any(|at| remedy.touches(at));
        let (before, after) = (remedies::blamed(&lead.refusal), remedies::blamed(refusal));
        // Anything but another value at one place is there to complete the call.
        let completes = !matches!(&remedy.edits[..], [(at, _)] if lead.recipe.has(at));
        let is_helpful = generate::offered(refusal.reply.reason()).len() > 1;
        let mut kept: Vec<String> = lead.recipe.links.keys().cloned().collect();
        kept.extend_from_slice(&lead.settled);
        let is_quoted = touches(&lead.refusal.quoted_places()) && !touches(&lead.settled);
        let was_at_fault = is_quoted || (touches(&before) && !touches(&kept));
        let step = match touches(&after) {
            false if was_at_fault || completes => AHEAD,
            true if (completes || is_helpful) && touches(&before) => -1,
            false if before.is_empty() && !touches(&kept) => UNCLEAR,
            _ => ASIDE,
        };
        let changed = remedy.edits.iter().map(|(at, _)| at.clone());
        let settled = changed.filter(|at| step < 0 && !after.contains(at));
        Some((
            lead.rank + step,
            settled.chain(lead.settled.clone()).collect(),
        ))
    }
}
