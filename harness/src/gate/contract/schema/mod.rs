//! Comparing two JSON Schemas by the values that they accept.
//!
//! Each is flattened into alternatives, which are compared type by type and keyword by keyword.
//! A keyword that is not understood, and work beyond the bounds, give an unclassified change.

mod flat;
mod keywords;
mod structure;
mod work;

use std::collections::HashSet;

use serde_json::Value;

use super::change::{Change, Impact};
use crate::json::schema::{Budget, Outline};
use crate::json::{self, child_pointer};
use flat::{Flat, Root, TYPES};
use work::Work;

/// The schema that an absent one stands for.
static ANYTHING: Value = Value::Bool(true);

/// Who writes the values: a caller may send less than it could, but has to cope with all it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Input,
    Output,
}

/// What a change does to the set of valid values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shift {
    Narrower,
    Wider,
}

struct Walk<'a> {
    side: Side,
    /// The old one and the new one, as in every pair here.
    roots: [Root<'a>; 2],
    changes: Vec<Change>,
    /// Pairs that are compared or under way. Meeting one again adds nothing, which ends recursion.
    seen: HashSet<Visit>,
    /// The same in order, so that a trial can be undone.
    trail: Vec<Visit>,
    /// Whether this is under a keyword such as `not`, where the direction of a change is unknown.
    is_blind: bool,
    work: Work,
}

type Visit = (*const Value, *const Value, bool);

/// The two schemas are known to differ in more than order.
pub(super) fn compare(
    side: Side,
    at: &str,
    old: &Value,
    new: &Value,
    budget: Budget,
) -> Vec<Change> {
    let whole = |impact, what: &str| Change::new(impact, at, what).showing(Some(old), Some(new));
    if let Some(obstacle) = obstacle(old, budget).or_else(|| obstacle(new, budget)) {
        let what = format!("changed, and is not compared because it {obstacle}");
        return vec![whole(Impact::Unclassified, &what)];
    }
    let mut walk = Walk {
        side,
        roots: [Root(old), Root(new)],
        changes: Vec::new(),
        seen: HashSet::new(),
        trail: Vec::new(),
        is_blind: false,
        work: Work::within(budget),
    };
    walk.schemas(at, old, new);
    let mut changes = walk.changes;
    // A keyword that holds for every type is met once for each.
    let mut places = HashSet::new();
    changes.retain(|one| places.insert((one.impact, one.pointer.clone(), one.detail.clone())));
    if walk.work.is_cut_short() {
        let what = format!(
            "changed, and comparing it takes over {}",
            walk.work.describe()
        );
        changes.push(whole(Impact::Unclassified, &what));
    } else if changes.is_empty() {
        let what = "is written differently, but accepts the same values";
        changes.push(whole(Impact::Wording, what));
    }
    changes
}

/// Why references in the schema cannot be followed as plain pointers from its root.
fn obstacle(schema: &Value, budget: Budget) -> Option<String> {
    if !schema.is_object() && !schema.is_boolean() {
        return Some("is too deep to record, or is no schema".to_owned());
    }
    let outline = match Outline::of(schema, budget) {
        Ok(outline) => outline,
        Err(excess) => return Some(excess),
    };
    let uses = |keyword: &str, skipped: usize| {
        let mut nodes = outline.subschemas().iter().skip(skipped);
        nodes
            .any(|node| node.value[keyword].is_string())
            .then(|| format!("uses `{keyword}`"))
    };
    uses("$dynamicRef", 0)
        .or_else(|| uses("$recursiveRef", 0))
        .or_else(|| uses("$id", 1).filter(|_| outline.has_references()))
}

impl<'a> Walk<'a> {
    fn impact(&self, shift: Shift) -> Impact {
        match (self.side, shift) {
            (Side::Input, Shift::Narrower) | (Side::Output, Shift::Wider) => Impact::Breaking,
            _ => Impact::Addition,
        }
    }

    fn note(&mut self, impact: Impact, at: &str, [old, new]: [Option<&Value>; 2]) -> &mut Change {
        self.changes.push(Change::between(impact, at, old, new));
        self.changes.last_mut().expect("one was just added")
    }

    fn shifted(&mut self, shift: Shift, at: &str, values: [Option<&Value>; 2]) -> &mut Change {
        let effect = match (self.side, shift) {
            (Side::Input, Shift::Narrower) => "narrows the input",
            (Side::Input, Shift::Wider) => "widens the input",
            (Side::Output, Shift::Narrower) => "strengthens the output",
            (Side::Output, Shift::Wider) => "weakens the output",
        };
        let change = self.note(self.impact(shift), at, values);
        change.what = format!("{}, which {effect}", change.what);
        change
    }

    /// Notes that `what` came or went at a place that holds several such things.
    fn counted(&mut self, shift: Shift, at: &str, what: String, values: [Option<&Value>; 2]) {
        let change = self.shifted(shift, at, values);
        change.what = match shift {
            Shift::Narrower => format!("no longer allows {what}"),
            Shift::Wider => format!("now allows {what}"),
        };
        change.detail = what;
    }

    /// The changes that `work` finds, which are not kept.
    fn trial(&mut self, work: impl FnOnce(&mut Self)) -> Vec<Change> {
        let (changes, trail) = (self.changes.len(), self.trail.len());
        work(self);
        for visit in self.trail.split_off(trail) {
            self.seen.remove(&visit);
        }
        self.changes.split_off(changes)
    }

    fn schemas(&mut self, at: &str, old: &'a Value, new: &'a Value) {
        let visit: Visit = (old, new, self.is_blind);
        // Absent schemas and `false` are no places of their own, so they can be met many times.
        if old.is_object() && new.is_object() {
            if !self.seen.insert(visit) {
                return;
            }
            self.trail.push(visit);
        } else if old == new {
            return;
        }
        let [old_root, new_root] = self.roots;
        self.work.descend();
        if let Some((before, after)) = old_root.bare_target(old).zip(new_root.bare_target(new)) {
            // Going to the targets makes a definition count once, however often it is used.
            for keyword in flat::WORDING.into_iter().chain(["default"]) {
                self.other(at, keyword, [old.get(keyword), new.get(keyword)]);
            }
            if self.work.spend(1) {
                self.schemas(at, before, after);
            }
        } else if let Some((before, after)) = old_root
            .flatten(&mut self.work, old)
            .zip(new_root.flatten(&mut self.work, new))
        {
            self.unions(at, [&before, &after], [old, new]);
        } else if !self.work.is_cut_short() {
            self.note(Impact::Unclassified, at, [Some(old), Some(new)]);
        }
        self.work.ascend();
    }

    fn unions(&mut self, at: &str, unions: [&[Flat<'a>]; 2], shown: [&Value; 2]) {
        let first = self.changes.len();
        let (mut lost, mut gained) = (Vec::new(), Vec::new());
        for name in TYPES {
            let [old, new] = unions.map(|union| flat::of_type(union, name));
            match (&old[..], &new[..]) {
                ([], []) => {}
                (_, []) => lost.push(name),
                ([], _) => gained.push(name),
                ([old], [new]) => self.keywords(at, name, old, new),
                _ => self.alternatives(at, name, &old, &new, shown),
            }
        }
        for (shift, names) in [(Shift::Narrower, lost), (Shift::Wider, gained)] {
            if !names.is_empty() {
                let what = format!("a value of type {}", names.join(" or "));
                self.counted(shift, at, what, shown.map(Some));
            }
        }
        // What seems to have come or gone may have moved into a combinator that is not written out.
        let is_murky = flat::COMBINATORS.into_iter().any(|keyword| {
            let [was_kept, is_kept] =
                unions.map(|union| union.iter().any(|flat| flat.get(keyword).is_some()));
            was_kept != is_kept
                || is_kept && {
                    let place = child_pointer(at, keyword);
                    self.changes[first..]
                        .iter()
                        .any(|one| one.impact == Impact::Unclassified && one.pointer == place)
                }
        });
        if is_murky && self.changes.len() > first {
            self.changes.truncate(first);
            self.note(Impact::Unclassified, at, shown.map(Some));
        }
    }

    /// Several alternatives of one type, which have no names and come in any order.
    fn alternatives(
        &mut self,
        at: &str,
        name: &str,
        old: &[Flat<'a>],
        new: &[Flat<'a>],
        shown: [&Value; 2],
    ) {
        let at = &child_pointer(at, "anyOf");
        let (mut gone, mut fresh): (Vec<_>, Vec<_>) = (old.iter().collect(), new.iter().collect());
        let mut pairs = Vec::new();
        // Alternatives pair up if they share a tag, else if they are alike, else if they alone are left.
        for is_by_tag in [true, false] {
            gone.retain(|old| {
                let twin = fresh.iter().position(|new| {
                    if is_by_tag {
                        self.work.spend(1) && old.tag().is_some_and(|tag| Some(tag) == new.tag())
                    } else {
                        self.worst(name, old, new) <= Impact::Wording
                    }
                });
                pairs.extend(twin.map(|twin| (*old, fresh.remove(twin))));
                twin.is_none()
            });
        }
        if let ([old], [new]) = (&gone[..], &fresh[..]) {
            pairs.push((old, new));
            (gone, fresh) = (Vec::new(), Vec::new());
        }
        let found = self.trial(|walk| {
            for (old, new) in &pairs {
                let tag = old.tag().map(|(_, value)| json::brief(value));
                let at = child_pointer(at, tag.as_deref().unwrap_or(name).trim_matches('"'));
                walk.keywords(&at, name, old, new);
            }
        });

        // A caller's every input needs a new alternative, and every new output an old one.
        let (needy, others) = match self.side {
            Side::Input => (old, new),
            Side::Output => (new, old),
        };
        let is_safe = needy.iter().all(|one| {
            others.iter().any(|other| match self.side {
                Side::Input => self.worst(name, one, other) <= Impact::Addition,
                Side::Output => self.worst(name, other, one) <= Impact::Addition,
            })
        });
        if self.work.is_cut_short() {
            return;
        }
        let most = if is_safe {
            Impact::Addition
        } else {
            Impact::Breaking
        };
        self.changes.extend(found.into_iter().map(|mut change| {
            change.impact = change.impact.min(most);
            change
        }));
        // Without tags, what one alternative lost another may have gained.
        let is_plain =
            gone.is_empty() || fresh.is_empty() || needy.iter().all(|one| one.tag().is_some());
        for (shift, left) in [(Shift::Narrower, gone), (Shift::Wider, fresh)] {
            if !left.is_empty() {
                let what = crate::text::count(left.len(), &format!("{name} alternative"));
                self.counted(shift, at, what, shown.map(Some));
                let change = self.changes.last_mut().expect("one was just added");
                change.impact = change.impact.min(most);
                if !is_plain {
                    change.impact = change.impact.min(Impact::Unclassified);
                }
            }
        }
    }

    fn worst(&mut self, name: &str, old: &Flat<'a>, new: &Flat<'a>) -> Impact {
        if !self.work.spend(1) {
            return Impact::Unclassified;
        }
        let found = self.trial(|walk| walk.keywords("", name, old, new));
        let worst = found.iter().map(|change| change.impact).max();
        worst.unwrap_or(Impact::Wording)
    }
}
