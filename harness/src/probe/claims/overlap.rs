//! What becomes of requests that are in flight together.
//!
//! Another call may lose the race next time, so a saved case expects the right result of all of them.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use super::marks;
use super::records::{lacks, shown_mark};
use crate::probe::call::Outcome;
use crate::probe::facts::{Facts, differences, repeats};
use crate::probe::fault::{Expect, Fault, Judged};
use crate::probe::judge::quoted;
use crate::probe::names;
use crate::probe::operation::Role;
use crate::probe::reply::Answer;
use crate::probe::rules::*;
use crate::run_log::Circumstance;
use crate::text;

/// A call that takes this long can be overtaken or cancelled without a race.
pub(crate) const NOTICEABLE: Duration = Duration::from_millis(250);

pub(super) fn responsive(outcomes: &[Rc<Outcome>]) -> Option<Judged> {
    let pings = Option::<Vec<_>>::from_iter(outcomes.iter().map(|it| it.ping))?;
    if pings
        .iter()
        .any(|ping| ping.overtook && ping.waited < NOTICEABLE)
    {
        return Some((&NOT_BLOCKING, None));
    }
    // A busy machine delays one ping, but not each of them for as long as the call takes.
    let waited = pings.iter().map(|ping| ping.waited).min()?;
    let is_held = |it: &Rc<Outcome>| {
        it.ping
            .is_some_and(|ping| ping.waited >= NOTICEABLE && ping.waited * 2 >= it.elapsed)
    };
    let last = outcomes.last().filter(|_| outcomes.iter().all(is_held))?;
    let message = format!(
        "while {} ran, a request for nothing else waited {} behind it",
        last.call.describe(),
        text::duration(waited)
    );
    let fault = Fault::new(&NOT_BLOCKING, last, "", message).expecting(last, Expect::Overtaken);
    Some((&NOT_BLOCKING, Some(fault)))
}

/// The ping follows the cancellation, so its answer shows that the server has read that.
pub(super) fn cancelled(outcome: &Outcome, is_binding: bool) -> Option<Judged> {
    let ping = outcome.ping?;
    let Some(reply) = &outcome.reply else {
        return Some((&CANCELLATION, None));
    };
    // The same call is accepted when it is left alone, so a refusal is the answer to the cancellation.
    let has_finished = reply.answer != Answer::Refused;
    if has_finished && !ping.overtook {
        return None;
    }
    let message = format!(
        "{} was cancelled, and answered after that with {}",
        outcome.call.describe(),
        quoted(reply)
    );
    let fault = Fault::new(&CANCELLATION, outcome, "", message)
        .given((!is_binding).then_some(Circumstance::SilenceRecommended))
        .given(has_finished.then_some(Circumstance::Finished));
    Some((
        &CANCELLATION,
        Some(fault.expecting(outcome, Expect::Silence)),
    ))
}

/// A limit on the rate of calls is no fault of the cancellation's.
pub(super) fn recovered(cancelled: &Outcome, next: &Outcome) -> Option<Judged> {
    let reply = next.reply.as_ref()?;
    let is_limited = names::has_word(&reply.text, &["rate", "quota", "429"]);
    let fault = (reply.answer == Answer::Refused && !is_limited).then(|| {
        let message = format!(
            "{} works, but after one such call was cancelled the next gave {}",
            cancelled.call.describe(),
            quoted(reply)
        );
        Fault::new(&WORKS_AFTER_CANCEL, next, "", message).expecting(next, Expect::Accepted)
    });
    Some((&WORKS_AFTER_CANCEL, fault))
}

/// `pairs` holds each create, followed by a read of it.
pub(super) fn write_kept(alone: &Outcome, seen: &Outcome, pairs: &[Rc<Outcome>]) -> Option<Judged> {
    shown_mark(alone, seen)?;
    let pairs = pairs.as_chunks().0.iter();
    let accepted = Vec::from_iter(pairs.filter(|[create, _]| create.is_accepted()));
    accepted.first()?;
    let is_lost = |create: &Outcome, read: &Outcome| {
        let marks = marks(create);
        !marks.is_empty() && marks.iter().all(|word| lacks(read, word))
    };
    let lost = accepted.iter().find(|[create, read]| is_lost(create, read));
    let fault = lost.map(|[create, read]| {
        let message = format!(
            "{} was accepted while other calls of it were in flight, but {} does not show it",
            create.call.describe(),
            read.call.describe()
        );
        let fault = Fault::new(&CONCURRENT_WRITES, create, "", message).showing(read);
        (accepted.iter())
            .filter(|[create, read]| is_lost(create, read) || shown_mark(create, read).is_some())
            .fold(fault, |fault, [create, read]| {
                fault.expecting(read, with_a_mark_of(create))
            })
    });
    Some((&CONCURRENT_WRITES, fault))
}

/// Looks for a number that each write moves by the same step.
pub(super) fn count_kept(outcomes: &[Rc<Outcome>]) -> Option<Judged> {
    let (readings, writes) = outcomes.split_at_checked(5)?;
    let together = writes
        .len()
        .checked_sub(5)
        .filter(|_| outcomes.iter().all(|it| it.is_accepted()))?;
    let facts = Vec::from_iter(readings.iter().map(|it| Facts::of(it)));
    // Where each write adds a record, a place in a list is another record each time.
    let adds = writes[0].call.operation.role == Role::Create;
    let is_in_list = |place: &str| {
        place.contains("(line ")
            || place
                .split(['/', ' '])
                .any(|part| part.parse::<usize>().is_ok())
    };
    let mut places = facts[0].changes(facts[1]);
    places.retain(|place| !(names::is_id(place) || (adds && is_in_list(place))));
    let counts = places.into_iter().filter_map(|place| {
        let values =
            Option::<Vec<i32>>::from_iter(facts.iter().map(|it| it.get(&place)?.parse().ok()))?;
        let steps = Vec::from_iter(
            values
                .windows(2)
                .map(|pair| i64::from(pair[1]) - i64::from(pair[0])),
        );
        let is_even = steps[0] != 0 && steps[1] == steps[0] && steps[3] == steps[0];
        let right = i64::from(values[2]) + steps[0] * (together as i64 + 1);
        is_even.then(|| (steps[2] / steps[0] - 1, place, right))
    });
    let (kept, place, right) = counts.min()?;
    let fault = (1..together as i64).contains(&kept).then(|| {
        let is_spelled_out = !place.ends_with("(length)") && !place.ends_with("(lines)");
        let change = facts[2].describe_change(facts[3], &BTreeSet::from([place]));
        let message = format!(
            "{together} calls of {} at once were all accepted, but count as {kept}: in `{}`, with one more call, {change}, not {right}",
            writes[3].call.describe(),
            readings[3].call.operation.label()
        );
        let fault = Fault::new(&CONCURRENT_WRITES, &writes[3], "", message).showing(&readings[3]);
        match is_spelled_out {
            true => fault.expecting(&readings[3], Expect::With(format!(r"\b{}\b", right.abs()))),
            false => fault,
        }
    });
    Some((&CONCURRENT_WRITES, fault))
}

pub(super) fn own_echo(alone: &Outcome, together: &[Rc<Outcome>]) -> Option<Judged> {
    shown_mark(alone, alone)?;
    let swaps = Vec::from_iter(together.iter().filter_map(|one| {
        let lacks_own = one.is_accepted() && shown_mark(one, one).is_none();
        let mut others = together.iter();
        let other = others.find(|other| lacks_own && shown_mark(other, one).is_some())?;
        Some((one, other))
    }));
    let fault = swaps.first().map(|(one, other)| {
        let echoed = together.iter().filter(|it| shown_mark(it, it).is_some());
        (swaps.iter().map(|(one, _)| *one).chain(echoed)).fold(swapped(one, other), |fault, it| {
            fault.expecting(it, with_a_mark_of(it))
        })
    });
    Some((&CONCURRENT_RESULTS, fault))
}

pub(super) fn own_result(outcomes: &[Rc<Outcome>]) -> Option<Judged> {
    let [a, b, a_together, b_together, a_again, b_again] = outcomes else {
        return None;
    };
    let is_same = |one: &Outcome, other: &Outcome| differences(one, other).is_empty();
    if !outcomes.iter().all(|it| it.is_accepted())
        || is_same(a, b)
        || !is_same(a, a_again)
        || !is_same(b, b_again)
    {
        return None;
    }
    let values =
        |outcome: &Outcome| BTreeSet::from_iter(Facts::of(outcome).values().map(str::to_owned));
    let mut pairs = [
        (a, a_together, b, b_together),
        (b, b_together, a, a_together),
    ]
    .into_iter();
    let fault = pairs.find_map(|(alone, one, other_alone, other)| {
        let foreign = &values(one) - &values(alone);
        (!is_same(alone, one) && !foreign.is_disjoint(&values(other_alone)))
            .then(|| swapped(one, other))
    });
    let is_steady = repeats(a, a_again) && repeats(b, b_again);
    let fault = fault.map(|fault| match is_steady {
        true => fault
            .expecting(a_together, Expect::SameAs(a.call.id))
            .expecting(b_together, Expect::SameAs(b.call.id)),
        false => fault,
    });
    Some((&CONCURRENT_RESULTS, fault))
}

fn with_a_mark_of(call: &Outcome) -> Expect {
    Expect::With(Vec::from_iter(marks(call)).join("|"))
}

fn swapped(one: &Outcome, other: &Outcome) -> Fault {
    let message = format!(
        "{} gave what belongs to the call with {}, which was in flight with it: {}",
        one.call.describe(),
        other.call.input.describe(),
        one.reply.as_ref().map(quoted).unwrap_or_default()
    );
    Fault::new(&CONCURRENT_RESULTS, one, "", message)
}
