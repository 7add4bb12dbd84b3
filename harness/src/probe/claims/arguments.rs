//! Whether an argument does what it says.

use std::rc::Rc;

use serde_json::{Value, json};

use crate::json::brief;
use crate::probe::call::Outcome;
use crate::probe::facts::{Facts, repeats, unsteady};
use crate::probe::fault::{Expect, Fault, Judged};
use crate::probe::inputs::Intent;
use crate::probe::reply::{Answer, Hop, Place, Reply};
use crate::probe::rules::*;
use crate::probe::{names, words};
use crate::run_log::Circumstance;
use crate::text;

pub(super) fn omitted(omitted: &Outcome, empty: &Outcome) -> Option<Judged> {
    let fault = (omitted.answer() == Answer::Refused).then(|| {
        let label = omitted.call.operation.label();
        let message = format!("`{label}` works with {{}}, but refuses a call without `arguments`");
        let fault = Fault::new(&OMITTED_ARGUMENTS, omitted, "", message);
        fault.showing(empty).expecting(omitted, Expect::Accepted)
    });
    empty.is_accepted().then_some((&OMITTED_ARGUMENTS, fault))
}

pub(super) fn loose(outcomes: &[Rc<Outcome>]) -> Option<Judged> {
    let (loose, meant): (Vec<&Rc<Outcome>>, Vec<_>) =
        (outcomes.iter()).partition(|it| matches!(it.call.input.intent, Intent::Loose { .. }));
    let (first, clean) = (loose.first()?, meant.first()?);
    if !outcomes.iter().all(|it| it.is_accepted()) {
        return None;
    }
    let [loose_facts, meant_facts] = [&loose, &meant]
        .map(|all| Vec::from_iter(all.iter().map(|it| Facts::of(it).clone().loosened())));
    let noise = &unsteady(&loose_facts) | &unsteady(&meant_facts);
    let input = &first.call.input;
    let mut changes = &meant_facts[0].changes(&loose_facts[0]) - &noise;
    // A result may repeat the argument as it was written.
    let echo = input
        .varied_value()
        .and_then(Value::as_str)
        .filter(|it| it.starts_with('['));
    changes.retain(|place| echo.is_none() || !place.contains(names::at(&input.varied)));
    let fault = (!changes.is_empty()).then(|| {
        let change = meant_facts[0].describe_change(&loose_facts[0], &changes);
        let message = format!(
            "{} is accepted, but does not do what {} does: {change}",
            first.call.describe(),
            clean.call.input.describe()
        );
        let is_meaningful = input.fits_schema() || input.varied_value() == Some(&json!(""));
        let fault = Fault::new(
            &LOOSE_ARGUMENTS,
            first,
            &format!(" {}", input.varied),
            message,
        )
        .given(is_meaningful.then_some(Circumstance::MeaningfulValue))
        .showing(clean);
        let later = loose
            .iter()
            .find(|it| it.call.id > clean.call.id)
            .filter(|_| meant.iter().all(|it| repeats(it, clean)));
        match later {
            Some(later) => fault.expecting(later, Expect::SameAs(clean.call.id)),
            None => fault,
        }
    });
    Some((&LOOSE_ARGUMENTS, fault))
}

/// The lists in a result, at its top or one or two members down.
pub(crate) fn lists(reply: &Reply) -> Vec<(Place, Vec<Value>)> {
    let mut open = match &reply.parts[..] {
        [(place, only)] => vec![(place.clone(), only, 0)],
        parts if parts.len() > 1 && parts.iter().all(|(_, part)| part.is_object()) => {
            let items = parts.iter().map(|(_, part)| part.clone());
            return vec![(vec![Hop::Key("content".to_owned())], items.collect())];
        }
        _ => Vec::new(),
    };
    let mut lists = Vec::new();
    while let Some((place, value, depth)) = open.pop() {
        match value {
            Value::Array(items) => lists.push((place, items.clone())),
            Value::Object(members) if depth < 2 => {
                open.extend(members.iter().map(|(name, member)| {
                    (
                        [place.clone(), vec![Hop::Key(name.clone())]].concat(),
                        member,
                        depth + 1,
                    )
                }))
            }
            _ => {}
        }
    }
    lists
}

pub(super) fn limit(small: &Outcome, large: &Outcome) -> Option<Judged> {
    let limit = small.call.input.varied_value()?.as_u64()? as usize;
    let (few, many) = (small.accepted()?, large.accepted()?);
    let (mut short, long) = (lists(few), lists(many));
    // `n` and `count` may be the input of a calculation, whose result is a list of numbers.
    if names::ends_in(names::at(&small.call.input.varied), &["n", "k", "count"]) {
        short.retain(|(_, items)| {
            items
                .iter()
                .all(|it| it.is_object() || it.to_string().contains(words::STEM))
        });
    }
    let length_in_long = |place: &Place| {
        long.iter()
            .find(|(other, _)| other == place)
            .map(|(_, items)| items.len())
    };
    let shortened = short
        .iter()
        .filter(|(place, items)| length_in_long(place).is_some_and(|length| length > items.len()));
    let varying = shortened.min_by_key(|(_, items)| items.len());
    // Without a list that the limit shortens, a short one may be the results and a long one something else, such as columns.
    let only = short
        .iter()
        .filter(|_| short.iter().all(|(_, items)| items.len() > limit))
        .max_by_key(|(_, items)| items.len());
    let is_of_records =
        |(_, items): &&(Place, Vec<Value>)| short.len() == 1 || items.iter().all(Value::is_object);
    let (count, expect) = match (varying.or(only.filter(is_of_records)), few.payload()) {
        (Some((place, items)), _) => (
            items.len(),
            Some(Expect::At(
                place.clone(),
                json!({"$$length": {"$$lte": limit}}),
            )),
        ),
        (None, Value::String(text)) => {
            // One record may take several lines, but two lines that start alike are two records.
            let id = words::regex(r"[\w-]*\d[\w-]*|\[.\]");
            let starts = text
                .lines()
                .filter(|line| line.contains(words::STEM))
                .map(|line| line.split(words::STEM).next().unwrap_or_default());
            let mut starts = Vec::from_iter(starts);
            // Where the limit does something, only their own ids or numbers tell records from the lines of one.
            if text != many.text {
                starts = Vec::from_iter(std::collections::BTreeSet::from_iter(starts));
                starts.retain(|start| {
                    !start.starts_with([' ', '\t'])
                        && many.text.lines().count() > text.lines().count()
                });
            }
            let starts = Vec::from_iter(starts.iter().map(|start| id.replace_all(start, "")));
            let count = starts
                .iter()
                .filter(|it| Some(*it) == starts.last())
                .count();
            let lines = text.lines().count();
            (
                count,
                Some(Expect::Without(format!(
                    r"^(.*\n){{{}}}",
                    lines.clamp(2, 200) - 1
                ))),
            )
        }
        _ => return None,
    };
    let fault = (count > limit).then(|| {
        let message = format!(
            "{} gave {}",
            small.call.describe(),
            text::count(count, "result")
        );
        let fault = Fault::new(
            &LIMIT_LIMITS,
            small,
            &format!(" {}", small.call.input.varied),
            message,
        );
        expect
            .into_iter()
            .fold(fault, |fault, expect| fault.expecting(small, expect))
    });
    (fault.is_some() || varying.is_some()).then_some((&LIMIT_LIMITS, fault))
}

pub(super) fn filter(filtered: &Outcome, all: &Outcome) -> Option<Judged> {
    let input = &filtered.call.input;
    let (name, wanted) = (
        names::words(names::at(&input.varied)),
        input.varied_value()?,
    );
    let member = |item: &Value| {
        let mut members = item.as_object()?.iter();
        members
            .find(|(key, _)| names::words(key) == name)
            .map(|(_, value)| value.clone())
    };
    let is_other = |value: &Value| match (value, wanted.as_str()) {
        (Value::String(_) | Value::Array(_) | Value::Null, Some(wanted)) => !value
            .to_string()
            .to_lowercase()
            .contains(&wanted.to_lowercase()),
        _ => false,
    };
    let (place, items) = (lists(all.accepted()?).into_iter())
        .find(|(_, items)| items.iter().filter_map(member).any(|it| is_other(&it)))?;
    let same = lists(filtered.accepted()?)
        .into_iter()
        .any(|(other, kept)| other == place && kept == items);
    let fault = same.then(|| {
        let other = items
            .iter()
            .filter_map(member)
            .find(is_other)
            .unwrap_or_default();
        let message = format!(
            "{} gave the same {} as without `{}`, one of them with {}",
            filtered.call.describe(),
            text::count(items.len(), "result"),
            names::at(&input.varied),
            brief(&other)
        );
        let shorter = json!({"$$optional": {"$$length": {"$$lt": items.len()}}});
        Fault::new(
            &FILTER_NARROWS,
            filtered,
            &format!(" {}", input.varied),
            message,
        )
        .expecting(filtered, Expect::At(place, shorter))
    });
    Some((&FILTER_NARROWS, fault))
}

/// A list in prose has no members to look at, but no record has a value that was made up for this call.
pub(super) fn filter_of_text(filtered: &Outcome, all: &Outcome) -> Option<Judged> {
    let (input, text) = (&filtered.call.input, &all.accepted()?.text);
    let wanted = input
        .varied_value()?
        .as_str()
        .filter(|it| it.starts_with(words::STEM))?;
    let lines = text
        .lines()
        .filter(|line| words::WORD.is_match(line))
        .count();
    if lines < 2
        || text.contains(wanted)
        || !all.accepted()?.payload().is_string()
        || !all.call.links.is_empty()
    {
        return None;
    }
    let fault = (filtered.accepted()?.text == *text).then(|| {
        let message = format!(
            "{} gave the same list as without `{}`, although no record has that value",
            filtered.call.describe(),
            names::at(&input.varied)
        );
        let any_record = Vec::from_iter(words::found_in(text)).join("|");
        Fault::new(
            &FILTER_NARROWS,
            filtered,
            &format!(" {}", input.varied),
            message,
        )
        .expecting(filtered, Expect::Without(any_record))
    });
    Some((&FILTER_NARROWS, fault))
}
