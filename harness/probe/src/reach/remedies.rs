//! The changes that may get a call past a refusal, and how likely each is.

use serde_json::Value;

use super::candidates::Place;
use super::search::Lead;
use super::{Proven, guess};
use crate::catalog::names;
use crate::generate::{Fill, Member, Recipe, Variant};
use crate::json;
use crate::outcome::Outcome;
use crate::walk::Walk;

/// The ranks of the first remedy at a place. The lowest is tried first.
const BLAMED: i32 = 1;
const POSSIBLE: i32 = 7;
/// It names a record, a change to it has helped before, or the refusal quotes another place.
const UNLIKELY: i32 = 15;

/// The places whose text a refusal quotes, or else those that it names, or else those that it mentions a word of.
pub(super) fn blamed(refusal: &Outcome) -> Vec<String> {
    let (quoted, said) = (refusal.quoted_places(), refusal.said());
    let mut members = refusal.operation().members(refusal.call.choice);
    members.retain(|it| quoted.is_empty() && names::mentions(&said, &it.name));
    let words = names::words(&said);
    let is_named = |it: &Member<'_>| names::words(&it.name).iter().all(|own| words.contains(own));
    if members.iter().any(is_named) {
        members.retain(is_named);
    }
    members
        .into_iter()
        .map(|it| it.pointer)
        .chain(quoted)
        .collect()
}

/// Each with its rank. `guess` has the links that names suggest by now.
pub(super) fn of(
    walk: &Walk<'_>,
    lead: &Lead,
    guess: &Recipe,
    proven: &Proven,
) -> Vec<(i32, Variant)> {
    let (recipe, call, said) = (&lead.recipe, &lead.refusal.call, &lead.refusal.said());
    let (tool, blamed, quoted) = (
        &*call.operation,
        blamed(&lead.refusal),
        lead.refusal.quoted_places(),
    );
    let (mut ranked, mut optional, mut known) = (Vec::new(), Vec::new(), Vec::new());
    for member in &tool.members(recipe.choice) {
        let (pointer, is_sent) = (&member.pointer, recipe.has(&member.pointer));
        let is_blamed = blamed.contains(pointer);
        // Some tools have all their arguments in one object.
        let may_add = member.depth == 1 || (is_blamed && recipe.has(json::parent(pointer)));
        let like = call.arguments.pointer(pointer).or(recipe.value(pointer));
        let Some(sent) = like.filter(|_| (is_sent || may_add) && !tool.is_chosen_by(pointer))
        else {
            continue;
        };
        let has_helped = lead.settled.contains(pointer);
        let is_settled = has_helped || call.is_linked(pointer);
        let first = match (is_blamed, is_settled) {
            (true, false) => BLAMED,
            (true, true) if quoted.contains(pointer) && !has_helped => BLAMED,
            (true, true) => POSSIBLE,
            (false, false) if quoted.is_empty() => POSSIBLE,
            (false, _) => UNLIKELY,
        };
        let link = guess
            .links
            .get(pointer)
            .filter(|_| is_sent)
            .cloned()
            .map(Fill::Link);
        let elsewhere = proven
            .get(&member.name)
            .filter(|_| sent.is_string())
            .cloned();
        let mut fills: Vec<Fill> = link.into_iter().chain(elsewhere).collect();
        let may_change = !has_helped && (!is_settled || guess.links.contains_key(pointer));
        known.extend(
            fills
                .first()
                .filter(|_| may_change)
                .map(|it| (pointer.clone(), it.clone())),
        );
        if is_sent || is_blamed {
            fills.extend(
                Place {
                    walk,
                    tool,
                    member,
                    sent,
                    said,
                }
                .candidates(),
            );
        }
        let mut add = |(rank, fill)| ranked.push((rank, Variant::at(pointer, fill)));
        (first..).zip(fills).for_each(&mut add);
        if !is_sent {
            add((if is_blamed { 2 } else { 10 }, Fill::Ordinary));
            optional.push(pointer.clone());
        } else if !member.is_required && !member.has_harmful_default() {
            add((first + 3, Fill::Nothing));
        }
    }
    ranked.extend((2..).zip(guess::contexts(walk, tool, recipe, said)));
    ranked.push((0, Variant::of(known)));
    ranked.push((
        if quoted.is_empty() { 6 } else { UNLIKELY },
        Variant::adding(optional),
    ));
    ranked
}

/// What `accepted` has in place of the text that `guess` had, by the name of the argument.
pub(super) fn differences(guess: &Recipe, accepted: &Recipe) -> Vec<(String, Fill)> {
    let difference = |(at, value): (String, &Value)| {
        let is_other_text = value.is_string() && Some(value) != guess.value(&at);
        let fill = match accepted.links.get(&at) {
            Some(source) if guess.links.get(&at) != Some(source) => Fill::Link(source.clone()),
            None if is_other_text => Fill::Value(value.clone()),
            _ => return None,
        };
        // A bare id could be that of anything.
        Some((json::name_at(&at), fill)).filter(|it| !names::is_bare_id(&it.0))
    };
    let leaves = json::leaves(&accepted.arguments).into_iter();
    leaves.filter_map(difference).collect()
}
