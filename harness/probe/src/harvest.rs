//! The values in a result that a later call could use, each with a name and the way to find it again.

use serde_json::Value;

use crate::catalog::names;
use crate::json;
use crate::reply::{Hop, Place, Reply, below};
use crate::text::expressions;
use crate::tracer::{self, TRACER, Tracers};

/// Of each end of a list.
pub(crate) const MAX_ITEMS: usize = 3;
pub(crate) const MAX_MEMBERS: usize = 60;
const MAX_KEY: usize = 300;

/// A word with a digit in it, which is how prose gives an id. It may have parts, as `task-1.2` has.
const ID: &str = r"(?<id>[A-Za-z0-9_-]*[0-9][A-Za-z0-9_-]*(?:[.:][0-9]+)*)";
const BEFORE_ID: &str = r#"[ :=#"'*`(\[]+"#;
/// Any word, or a path.
const WORD: &str = r"(?<id>[A-Za-z0-9_$/][A-Za-z0-9_${}./#-]*[A-Za-z0-9_])";
/// As in `Name: x`, `**Name**: x` and `'name': 'x'`.
const BEFORE_WORD: &str = r#"['"*]*: ['"*`]*"#;

expressions! {
    ANY_ID = ID;
    LEADING_ID = &format!(r"(?m)^[-* \[#]*{ID}");
    NAMED_ID = &format!("(?<name>[A-Za-z_]+){BEFORE_ID}{ID}");
    NAMED_WORD = &format!(r#"(?m)(?<name>[A-Za-z_]+){BEFORE_WORD}{WORD}(?:['"*`,]|$)"#);
    /// The first of a list, with bullets, with one word to a line, or as Python prints it.
    LISTED_WORD = &format!(r#"(?m)(?:^ *(?:[-*•]|[0-9]+\.) [*`]*|^|\[\(?'){WORD}(?:['*`]| \(| - |$)"#);
}

#[derive(Clone)]
pub(crate) struct Found {
    pub name: String,
    pub value: Value,
    pub place: Place,
}

/// The values of one record in a result.
pub(crate) type Item = Vec<Found>;

impl Found {
    /// Whether it is of the record that was written with `tracers`: it stands beside one of them among `all`, or
    /// it is all that the reply could be naming.
    pub(crate) fn is_of(&self, tracers: &Tracers, all: &Item, reply: &Reply) -> bool {
        let Some((last, parent)) = self.place.split_last() else {
            return false;
        };
        let is_traced = |it: &Self| tracer::holds_any(&it.value.to_string(), tracers);
        if matches!(last, Hop::Match(_)) {
            let ids: Vec<_> = ANY_ID.find_iter(&reply.text).collect();
            return is_traced(self) || matches!(ids[..], [only] if self.value == only.as_str());
        }
        let is_sibling = |it: &&Self| it.place.split_last().is_some_and(|it| it.1 == parent);
        let is_at_top = reply.data().is_some_and(|(place, _)| place == parent);
        let is_only = all.iter().filter(|it| it.name == self.name).count() == 1;
        all.iter().filter(is_sibling).any(is_traced) || (is_at_top && is_only)
    }
}

/// Whether the reply gives `id` to the record that holds one of `tracers`.
pub(crate) fn is_id_of(id: &str, tracers: &Tracers, reply: &Reply) -> bool {
    let is_traced = |text: &str| tracer::holds_any(text, tracers);
    // A number that is not called an id may be the position in this list.
    let is_on = |line: &str| {
        let mut all = NAMED_ID.captures_iter(line);
        all.find(|it| names::is_bare_id(&it["name"]))
            .is_some_and(|it| it["id"] == *id)
    };
    let is_in = |item: &Item| {
        let mut members = item
            .iter()
            .filter(|it| !matches!(it.place.last(), Some(Hop::Match(_))));
        item.iter().any(|it| is_traced(&it.value.to_string()))
            && members.any(|it| names::is_bare_id(&it.name) && json::plain(&it.value) == id)
    };
    reply.text.lines().any(|it| is_traced(it) && is_on(it)) || items(reply).iter().any(is_in)
}

/// The result itself comes first, and then the elements of its lists.
pub(crate) fn items(reply: &Reply) -> Vec<Item> {
    let mut items = Vec::new();
    for (place, part) in reply.parts.iter().take(50) {
        let at = items.len();
        items.push(Item::new());
        match part.as_str() {
            Some(prose) => items[at] = in_prose(prose, place),
            None => gather(part, "name", place, at, &mut items),
        }
    }
    items
}

fn gather(value: &Value, name: &str, place: &Place, at: usize, items: &mut Vec<Item>) {
    match value {
        _ if place.len() > 10 || items.len() > 200 => {}
        Value::Object(members) => {
            for (name, member) in members.iter().take(MAX_MEMBERS) {
                gather(member, name, &below(place, name), at, items);
            }
        }
        Value::Array(elements) => {
            // What was made last is at one end or the other.
            let is_near_an_end = |at: &usize| *at < MAX_ITEMS || at + MAX_ITEMS >= elements.len();
            for index in (0..elements.len()).filter(is_near_an_end) {
                items.push(Item::new());
                let (element, place) = (&elements[index], below(place, index));
                gather(element, name, &place, items.len() - 1, items);
            }
        }
        Value::String(text) if text.is_empty() || text.len() > MAX_KEY => {}
        Value::String(_) | Value::Number(_) => {
            let (name, value, place) = (name.to_owned(), value.clone(), place.clone());
            items[at].push(Found { name, value, place });
        }
        _ => {}
    }
}

/// "Created note 7" gives 7 as `note`. Only the first of each name is taken, since a replay has to find it again.
fn in_prose(prose: &str, place: &Place) -> Item {
    let prose = &prose[..prose.floor_char_boundary(2000)];
    let mut item = Item::new();
    let mut add = |name: &str, value: &str, expression: String| {
        if item.iter().all(|it| it.name != name) && !TRACER.is_match(name) {
            let place = [&place[..], &[Hop::Match(expression)]].concat();
            let (name, value) = (name.to_owned(), value.into());
            item.push(Found { name, value, place });
        }
    };
    if let Some(found) = LEADING_ID.captures(prose) {
        add("id", &found["id"], LEADING_ID.to_string());
    }
    for (expression, gap, id) in [(&NAMED_WORD, BEFORE_WORD, WORD), (&NAMED_ID, BEFORE_ID, ID)] {
        for found in expression.captures_iter(prose).take(10) {
            let name = &found["name"];
            add(name, &found["id"], format!("{name}{gap}{id}"));
        }
    }
    if let Some(found) = LISTED_WORD.captures(prose) {
        add("name", &found["id"], LISTED_WORD.to_string());
    }
    // A tracer on the line of the first id says whose record it is.
    let line = prose
        .lines()
        .find(|line| NAMED_ID.is_match(line) || LEADING_ID.is_match(line));
    if let Some(word) = line.and_then(|line| TRACER.find(line)) {
        add("", word.as_str(), format!("(?<id>{})", word.as_str()));
    }
    item
}
