//! Whether what was written can be read, and what was deleted cannot.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::Value;

use super::lists;
use crate::json::brief;
use crate::probe::call::Outcome;
use crate::probe::facts::{Facts, differences, repeats};
use crate::probe::fault::{Expect, Fault, Judged};
use crate::probe::judge::{quoted, same_failure};
use crate::probe::pool::leaves;
use crate::probe::reply::{Answer, Hop};
use crate::probe::rules::*;
use crate::probe::{names, words};

/// Lengths at which a list may simply be a full page.
const PAGE_SIZES: [usize; 9] = [5, 10, 15, 20, 25, 30, 50, 100, 200];

/// The made-up words that this call was the first to send.
pub(crate) fn marks(write: &Outcome) -> BTreeSet<String> {
    let call = &write.call;
    (leaves(call.arguments()).into_iter())
        .filter(|(pointer, _)| call.links.iter().all(|link| link.argument != *pointer))
        .flat_map(|(_, value)| words::found_in(value.as_str().unwrap_or_default()))
        .collect()
}

/// A word of `write` that `read` shows. One that `read` was not given is better, as it cannot be an echo.
pub(super) fn shown_mark(write: &Outcome, read: &Outcome) -> Option<String> {
    let given = read.call.arguments().to_string();
    let shown = marks(write)
        .into_iter()
        .filter(|word| write.is_accepted() && read.shows(word));
    shown.min_by_key(|word| given.contains(word))
}

/// Whether `read` answered that the record with this word is not there. Another refusal proves nothing.
pub(super) fn lacks(read: &Outcome, word: &str) -> bool {
    match read.answer() {
        Answer::Accepted => !read.shows(word),
        _ => finds_nothing(read),
    }
}

fn finds_nothing(read: &Outcome) -> bool {
    read.reply.as_ref().is_some_and(|reply| match reply.answer {
        Answer::Missing => true,
        Answer::Refused | Answer::Unflagged => {
            reply.says_not_found() || reply.body["code"] == -32002
        }
        Answer::Accepted => {
            reply.payload().is_null()
                || reply.parts.is_empty() && reply.body["content"] == Value::Array(Vec::new())
        }
        Answer::Unclear => false,
    })
}

fn said(read: &Outcome) -> String {
    read.reply.as_ref().map(quoted).unwrap_or_default()
}

pub(super) fn readable(create: &Outcome, read: &Outcome) -> Option<Judged> {
    create.accepted()?;
    let fault = finds_nothing(read).then(|| {
        let message = format!(
            "{} was accepted, but then {} gave {}",
            create.call.describe(),
            read.call.describe(),
            said(read)
        );
        let expect = match read.answer() {
            Answer::Refused => Expect::Accepted,
            Answer::Accepted => Expect::With(words::STEM.to_owned()),
            _ => same_failure(read.text()),
        };
        Fault::new(&CREATED_READABLE, create, "", message)
            .showing(read)
            .expecting(read, expect)
    });
    (fault.is_some() || read.is_accepted()).then_some((&CREATED_READABLE, fault))
}

/// Servers may fold or strip text on purpose, so only the traces of a wrong encoding count.
pub(super) fn intact(create: &Outcome, read: &Outcome) -> Option<Judged> {
    let sent = create
        .call
        .input
        .varied_value()?
        .as_str()
        .filter(|it| !it.is_ascii())?;
    let word = words::found_in(sent)
        .pop_first()
        .filter(|word| create.is_accepted() && read.shows(word))?;
    let mangled = format!("{word} (Ã|\u{fffd}|É?\\?\\?)");
    let expression = words::regex(&mangled);
    let fault = (read.accepted()?.strings().into_iter())
        .find(|text| expression.is_match(text))
        .map(|_| {
            let message = format!(
                "{} was accepted, but the text reads back in another encoding: {}",
                create.call.describe(),
                said(read)
            );
            let fault = Fault::new(
                &WRITE_READS_BACK,
                create,
                &format!(" {}", create.call.input.varied),
                message,
            );
            fault
                .showing(read)
                .expecting(read, Expect::With(r"日本|\\u65e5".to_owned()))
        });
    Some((&WRITE_READS_BACK, fault))
}

pub(super) fn listed(before: &Outcome, creates: &[Rc<Outcome>], after: &Outcome) -> Option<Judged> {
    let length = |list: &Outcome| {
        let reply = list.accepted()?;
        let longest = lists(reply).iter().map(|(_, items)| items.len()).max();
        Some(longest.unwrap_or_else(|| {
            reply
                .text
                .lines()
                .filter(|line| line.contains(words::STEM))
                .count()
        }))
    };
    let (old, new) = (length(before)?, length(after)?);
    let (shown, missing): (Vec<_>, Vec<_>) =
        (creates.iter()).partition(|create| shown_mark(create, after).is_some());
    let is_page = PAGE_SIZES.contains(&new)
        || ["cursor", "more", "next", "truncated"]
            .iter()
            .any(|it| after.text().to_lowercase().contains(it));
    // A list of the latest few grows no longer.
    if shown.is_empty() || !creates.iter().all(|it| it.is_accepted()) || is_page || new <= old {
        return None;
    }
    let fault = missing.first().filter(|_| new > 4).map(|create| {
        let message = format!(
            "{} was accepted, but {} lists only {} of the {} records that were just created",
            create.call.describe(),
            after.call.describe(),
            shown.len(),
            creates.len()
        );
        let any_mark = Vec::from_iter(marks(create)).join("|");
        Fault::new(&CREATED_READABLE, after, "", message).expecting(after, Expect::With(any_mark))
    });
    Some((&CREATED_READABLE, fault))
}

pub(super) fn updated(
    create: &Outcome,
    before: &Outcome,
    update: &Outcome,
    after: &Outcome,
) -> Option<Judged> {
    let (input, old, new) = (&update.call.input, before.accepted()?, after.accepted()?);
    let (name, sent) = (names::at(&input.varied), input.varied_value()?);
    let name = name.strip_prefix("new_").unwrap_or(name);
    update.accepted()?;
    let (is_stale, expect) = match words::found_in(sent.as_str().unwrap_or_default()).pop_first() {
        Some(word) => {
            let old_word = words::found_in(create.call.arguments()[name].as_str()?)
                .pop_first()
                .filter(|it| old.holds(it))?;
            (
                new.holds(&old_word) && !new.holds(&word),
                Expect::With(word),
            )
        }
        None => {
            let [(place, _)] = &old.parts[..] else {
                return None;
            };
            let place = [place.clone(), vec![Hop::Key(name.to_owned())]].concat();
            let was = old.at(&place).filter(|was| {
                std::mem::discriminant(was) == std::mem::discriminant(sent)
                    && !crate::json::same(was, sent)
            })?;
            (
                new.at(&place)? == was,
                Expect::At(place, serde_json::json!({"$$not": was})),
            )
        }
    };
    let fault = is_stale.then(|| {
        let message = format!(
            "{} was accepted, but {} still shows the old `{name}`, not {}",
            update.call.describe(),
            after.call.describe(),
            brief(sent)
        );
        Fault::new(
            &WRITE_READS_BACK,
            update,
            &format!(" {}", input.varied),
            message,
        )
        .showing(after)
        .expecting(after, expect)
    });
    Some((&WRITE_READS_BACK, fault))
}

pub(super) fn deleted(
    create: &Outcome,
    before: &Outcome,
    delete: &Outcome,
    after: &Outcome,
) -> Option<Judged> {
    let word = shown_mark(create, before).filter(|_| delete.is_accepted())?;
    // A record that is only marked as deleted reads differently.
    let is_unchanged = after.shows(&word) && differences(before, after).is_empty();
    let fault = is_unchanged.then(|| {
        let message = format!(
            "{} was accepted, but {} still gives the record",
            delete.call.describe(),
            after.call.describe()
        );
        let is_echo = after.call.arguments().to_string().contains(&word);
        let expect = if is_echo {
            Expect::Refused
        } else {
            Expect::Without(word)
        };
        Fault::new(&DELETED_GONE, delete, "", message)
            .showing(after)
            .expecting(after, expect)
    });
    Some((&DELETED_GONE, fault))
}

pub(super) fn spared(
    create: &Outcome,
    before: &Outcome,
    delete: &Outcome,
    after: &Outcome,
) -> Option<Judged> {
    let word = shown_mark(create, before)?;
    let fault = lacks(after, &word).then(|| {
        let message = format!(
            "after {}, another record is gone: {} gave {}",
            delete.call.describe(),
            after.call.describe(),
            said(after)
        );
        Fault::new(&DELETED_GONE, delete, ": another record", message)
            .showing(after)
            .expecting(after, Expect::With(word))
    });
    Some((&DELETED_GONE, fault))
}

pub(super) fn persisted(create: &Outcome, before: &Outcome, after: &Outcome) -> Option<Judged> {
    let word = shown_mark(create, before).filter(|_| after.answer() != Answer::Unclear)?;
    let fault = (!after.shows(&word)).then(|| {
        let message = format!(
            "{} was accepted and could be read, but after a restart {} gave {}",
            create.call.describe(),
            after.call.describe(),
            said(after)
        );
        Fault::new(&SURVIVES_RESTART, create, "", message)
            .showing(after)
            .expecting(after, Expect::With(word))
    });
    Some((&SURVIVES_RESTART, fault))
}

/// Only a read that goes back to just what it was before the change shows that the change is lost.
pub(super) fn change_persisted(
    old: &Outcome,
    change: &Outcome,
    new: &Outcome,
    after: &Outcome,
) -> Option<Judged> {
    let changed = differences(old, new);
    if !change.is_accepted() || changed.is_empty() {
        return None;
    }
    let fault = differences(old, after).is_empty().then(|| {
        let message = format!(
            "{} was accepted and took effect, but a restart undid it: in {}, {}",
            change.call.describe(),
            after.call.describe(),
            Facts::of(new).describe_change(Facts::of(after), &changed)
        );
        let fault = Fault::new(&SURVIVES_RESTART, change, "", message).showing(after);
        let expect = match marks(change).into_iter().find(|word| new.shows(word)) {
            Some(word) => Expect::With(word),
            None if new.answer() == Answer::Refused => Expect::Refused,
            None if repeats(old, after) => Expect::SameAs(new.call.id),
            None => return fault,
        };
        fault.expecting(after, expect)
    });
    Some((&SURVIVES_RESTART, fault))
}
