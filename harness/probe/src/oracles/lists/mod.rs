//! The arguments of a list do what they say. Each reading is held against one without that argument.

mod filter;
mod limit;
mod pages;
mod sort;
pub(super) mod total;

use std::collections::BTreeSet;

use super::*;
use crate::call::{CallId, Link};
use crate::catalog::ArgumentRole::{self, Cursor, Filter, Limit, Offset, Page, Sort};
use crate::generate::DATES;
use crate::reply::{Place, below};

/// Enough for two pages, and for an order that is not sorted by chance.
const RECORDS: usize = 5;

pub(super) async fn experiment(walk: &mut Walk<'_>, reader: &Rc<Operation>) -> Flow {
    let catalog = &walk.run.catalog;
    let mut roles: Vec<_> = reader
        .parameters()
        .map(|it| (it, catalog.argument_role(reader, it)))
        .collect();
    roles.retain(|(_, role)| *role != ArgumentRole::Other);
    require(!roles.is_empty() && walk.is_view(reader))?;
    let two = Variant::of(
        catalog
            .limit(reader)
            .map(|it| (json::child("", it), Fill::Value(2.into()))),
    );
    let call = walk.ordinary(reader, Target::Unused).await?;
    let (target, mut makers) = (Target::of(&call), walk.run.catalog.operations.clone());
    makers.retain(|it| {
        walk.role(it) == Role::Create && walk.lessons(it).shown_by.contains(&reader.index)
    });
    let mut whole = walk.call(call.clone()).await?;
    for maker in makers.iter().take(2) {
        for _ in count(&walk.run.model, &whole).min(RECORDS - 2)..RECORDS {
            tolerate(walk.make(maker, target).await)?;
        }
        whole = walk.call(call.clone()).await?;
    }
    for (name, role) in roles {
        let pointer = json::child("", name);
        let base = if matches!(role, Offset | Page | Cursor) {
            two.clone()
        } else {
            Variant::default()
        };
        let mut giver = whole.clone();
        if role == Cursor {
            let first_page = walk.build(reader, &base, target).await?;
            giver = walk.call(first_page).await?;
        }
        for (value, place) in values(walk, &giver, name, role) {
            let variant = base.and(&Variant::set(&pointer, value));
            let Some(mut read) = tolerate(walk.build(reader, &variant, target).await)? else {
                continue;
            };
            // A replay has other words, and has to take this one from the list again.
            read.links.extend(place.map(|place| Link {
                argument: pointer.clone(),
                name: name.clone(),
                from: giver.id,
                place: Some(place),
                owner: None,
            }));
            walk.call(read).await?;
        }
    }
    Ok(())
}

/// The values to try for an argument, each with its place in `reading` if it is from there.
fn values(
    walk: &Walk<'_>,
    reading: &Outcome,
    name: &str,
    role: ArgumentRole,
) -> Vec<(Value, Option<Place>)> {
    let (reader, mut taken) = (reading.operation(), None);
    let (view, ordinary) = (reader.view(name), &walk.recipe(reader).full[name]);
    let is_it = |key: &str| {
        if role == Cursor {
            names::is_next_cursor(key)
        } else {
            key == name
        }
    };
    if let Some((place, data)) = reading
        .reply
        .data()
        .filter(|_| matches!(role, Cursor | Filter))
    {
        let mut leaves = json::leaves(data).into_iter().filter(|it| !it.1.is_null());
        let found = leaves.find(|(at, _)| at.rsplit('/').next().is_some_and(is_it));
        let place = |at: String| {
            at.split('/')
                .skip(1)
                .fold(place.clone(), |place, key| below(&place, key))
        };
        taken = found.map(|(at, value)| (value.clone(), Some(place(at))));
    }
    let values = match role {
        Limit => vec![5.into(), 1.into(), 2.into()],
        Offset | Page => {
            let first = view.get("default").cloned();
            let first = first.unwrap_or(u8::from(role == Page).into());
            vec![first, 2.into(), pages::FAR.into()]
        }
        Cursor => Vec::new(),
        _ if role == Sort || !view.choices().is_empty() => {
            view.choices().iter().take(6).cloned().collect()
        }
        _ => {
            let late = DATES.iter().find(|(early, _)| ordinary == early);
            [ordinary.clone()]
                .into_iter()
                .chain(late.map(|it| it.1.into()))
                .collect()
        }
    };
    values
        .into_iter()
        .map(|it| (it, None))
        .chain(taken)
        .collect()
}

/// The records of a result.
struct List<'a> {
    place: Place,
    items: Vec<&'a Value>,
}

/// `None` unless just one of its lists holds records, since the arguments may be about any other.
fn list(reading: &Outcome) -> Option<List<'_>> {
    let mut lists = reading.reply.lists();
    let is_record = |it: &&Value| it.is_object() || it.as_str().is_some_and(tracer::is_traced);
    // Beside an empty list or one of plain values, objects may be hints or warnings, unless the run wrote them.
    let is_written = |it: &&Value| tracer::holds_any(&it.to_string(), &reading.shown);
    if lists.len() > 1 {
        lists.retain(|(_, items)| items.first().is_some_and(is_record));
        ensure(lists.iter().any(|(_, items)| items.iter().any(is_written)))?;
    }
    let (place, items) = lists
        .pop()
        .filter(|_| lists.is_empty() && reading.is_accepted())?;
    items.iter().all(is_record).then_some(List { place, items })
}

/// In prose, records are counted by their tracers.
fn count(model: &Model, reading: &Outcome) -> usize {
    list(reading).map_or_else(|| model.records_in(reading).len(), |it| it.items.len())
}

/// A reading with one argument of a list.
struct Asked<'a> {
    scene: &'a Scene<'a>,
    reading: &'a Outcome,
    name: &'a str,
    value: &'a Value,
}

impl<'a> Asked<'a> {
    /// The earlier readings whose arguments differ from this one's, but only in these. The latest comes first.
    fn others(&self, names: &[&str]) -> impl Iterator<Item = &'a Outcome> {
        let rest = |reading: &'a Outcome| -> Vec<_> {
            let members = json::members(&reading.call.arguments);
            members
                .filter(|it| !names.contains(&it.0.as_str()))
                .collect()
        };
        let earlier = self
            .scene
            .alike(self.reading)
            .filter(|it| it.id < self.reading.id);
        let others =
            earlier.filter(|it| it.call.is_valid() && !it.call.is_like(&self.reading.call));
        others.filter(move |it| rest(it) == rest(self.reading))
    }

    /// The same reading without these arguments.
    fn without(&self, names: &[&str]) -> Option<&'a Outcome> {
        let mut others = self.others(names);
        others.find(|it| {
            names
                .iter()
                .all(|name| it.call.arguments.get(name).is_none())
        })
    }

    /// Prose that shows the record it was asked for is one document, and the argument may be for a fallback.
    /// Other records beside it, such as the comments of an issue, make it a list under a heading.
    fn is_one_document(&self, shown: &BTreeSet<CallId>) -> bool {
        let is_named = |id: &CallId| self.reading.parents.contains(id);
        let is_created = |id: &CallId| {
            let write = self.scene.model.writes.get(id);
            write.is_some_and(|it| self.scene.catalog.role(it.operation()) == Role::Create)
        };
        shown.iter().any(is_named) && shown.iter().all(|id| is_named(id) || !is_created(id))
    }

    /// `what` follows the call in the message. `other` is the reading that it was held against.
    fn found(
        &self,
        check: &str,
        what: String,
        other: &Outcome,
        expect: Option<Expect>,
    ) -> Option<Finding> {
        let model = self.scene.model;
        let shown = model.records_in(other);
        let records = &shown | &model.records_in(self.reading);
        let is_document = list(other).is_none() && self.is_one_document(&shown);
        let finding = Finding::new(check, self.reading, what)
            .excused_if(is_document, Circumstance::MeaningfulValue)
            .at(&json::child("", self.name))
            .inferred_from(other)
            .needing(records.into_iter().take(40));
        Some(
            expect
                .into_iter()
                .fold(finding, |it, expect| it.expecting(self.reading, expect)),
        )
    }
}

pub(super) fn check(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    ensure(reading.is_accepted() && reading.call.is_valid())?;
    // A result that moves by itself, such as a random sample, cannot be compared with another.
    let mut noise = scene.catalog.of(reading.operation()).noise.iter();
    let is_steady = !noise.any(|it| it.contains('*') || it.starts_with("a line"));
    json::members(&reading.call.arguments).find_map(|(name, value)| {
        let asked = Asked {
            scene,
            reading,
            name,
            value,
        };
        match scene.catalog.argument_role(reading.operation(), name) {
            Limit => limit::check(&asked),
            Filter if is_steady => filter::check(&asked),
            Sort if is_steady => sort::check(&asked),
            role @ (Offset | Page | Cursor) if is_steady => pages::check(&asked, role),
            _ => None,
        }
    })
}
