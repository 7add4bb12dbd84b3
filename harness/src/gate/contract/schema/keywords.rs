//! Comparing two alternatives of one type, keyword by keyword.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use serde_json::{Number, Value};

use super::flat::{Flat, WORDING, is_fraction};
use super::{Impact, Shift, Side, Walk};
use crate::json::schema::{HOLD_SCHEMAS, NAME_SCHEMAS};
use crate::json::{self, child_pointer};
use crate::text;

/// The keywords that are understood, and that constrain values of one type only.
#[rustfmt::skip]
const BY_TYPE: [(&str, &[&str]); 4] = [
    ("number", &["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"]),
    ("string", &["minLength", "maxLength", "pattern"]),
    ("array", &["minItems", "maxItems", "uniqueItems", "items", "prefixItems", "additionalItems"]),
    ("object", &["minProperties", "maxProperties", "required", "properties", "additionalProperties"]),
];

type Pair<'f, 'a> = [&'f Flat<'a>; 2];

impl<'a> Walk<'a> {
    pub(super) fn keywords(&mut self, at: &str, name: &str, old: &Flat<'a>, new: &Flat<'a>) {
        let pair = [old, new];
        let all: BTreeSet<&str> = pair
            .iter()
            .flat_map(|flat| flat.keywords.keys().copied())
            .collect();
        if !self.work.spend(1 + all.len()) {
            return;
        }
        let first = self.changes.len();
        match name {
            "number" => self.number(at, pair),
            "string" => self.string(at, pair),
            "array" => self.array(at, pair),
            "object" => self.object(at, pair),
            _ => {}
        }
        // Beside a list of values, a bound may exclude none of them.
        if old.values.is_some() || new.values.is_some() {
            for change in &mut self.changes[first..] {
                change.impact = change.impact.min(Impact::Unclassified);
            }
        }
        self.values(at, name, pair);
        for keyword in all {
            let is_done = ["type", "enum", "const"].contains(&keyword)
                || BY_TYPE.iter().any(|(_, known)| known.contains(&keyword));
            // A format says nothing about null, which generators add beside it.
            if !is_done && (keyword, name) != ("format", "null") {
                self.other(at, keyword, pair.map(|flat| flat.get(keyword)));
            }
        }
    }

    fn values(&mut self, at: &str, name: &str, pair: Pair<'_, 'a>) {
        static FEW: [Value; 3] = [Value::Null, Value::Bool(false), Value::Bool(true)];
        let at = &child_pointer(at, "enum");
        let lists = pair.map(|flat| {
            let few = FEW.iter().filter(|one| json::type_name(one) == name);
            let every = Some(few.collect::<Vec<_>>()).filter(|every| !every.is_empty());
            flat.values.clone().or(every)
        });
        if pair.iter().all(|flat| flat.values.is_none())
            || !self.work.spend(lists.iter().flatten().map(Vec::len).sum())
        {
            return;
        }
        let shown = lists
            .each_ref()
            .map(|list| Some(list.as_ref()?.iter().copied().cloned().collect()));
        let shown = shown.each_ref().map(Option::as_ref);
        // A list is wider than "any integer" by its fractions, however short it is.
        for (shift, list, other) in [(Shift::Narrower, 0, 1), (Shift::Wider, 1, 0)] {
            let has_fraction = lists[list].iter().flatten().any(|one| is_fraction(one));
            if has_fraction && lists[other].is_none() && pair[other].is_integer() {
                self.counted(shift, at, "fractions".to_owned(), shown);
            }
        }
        match &lists {
            [Some(old), Some(new)] => {
                for (shift, these, those) in [(Shift::Narrower, old, new), (Shift::Wider, new, old)]
                {
                    let those: HashSet<u64> =
                        those.iter().map(|one| json::fingerprint(one)).collect();
                    let only: Vec<String> = these
                        .iter()
                        .filter(|one| !those.contains(&json::fingerprint(one)))
                        .map(|one| json::brief(one))
                        .collect();
                    if !only.is_empty() {
                        self.counted(shift, at, text::some_of(&only, 10), shown);
                    }
                }
            }
            [None, Some(list)] if lists_every_integer(list, pair[0]) => {}
            [Some(list), None] if lists_every_integer(list, pair[1]) => {}
            [None, _] => _ = self.shifted(Shift::Narrower, at, shown),
            [_, None] => _ = self.shifted(Shift::Wider, at, shown),
        }
    }

    fn number(&mut self, at: &str, pair: Pair<'_, 'a>) {
        let is_listed = pair.iter().any(|flat| flat.values.is_some());
        let [was_integer, is_integer] = pair.map(Flat::is_integer);
        if was_integer != is_integer && !is_listed {
            let shift = if is_integer {
                Shift::Narrower
            } else {
                Shift::Wider
            };
            let types = pair.map(|flat| flat.get("type"));
            self.counted(
                shift,
                &child_pointer(at, "type"),
                "fractions".to_owned(),
                types,
            );
        }
        self.bound(
            at,
            pair,
            &["minimum", "exclusiveMinimum"],
            Ordering::Greater,
        );
        self.bound(at, pair, &["maximum", "exclusiveMaximum"], Ordering::Less);
        self.constraint(at, pair, "multipleOf", |old, new| {
            let divides = |a: &Value, b: &Value| Some(b.as_u64()?.checked_rem(a.as_u64()?)? == 0);
            Some(match (divides(old, new)?, divides(new, old)?) {
                (true, _) => &[Shift::Narrower],
                (_, true) => &[Shift::Wider],
                _ => &[Shift::Narrower, Shift::Wider],
            })
        });
    }

    fn string(&mut self, at: &str, pair: Pair<'_, 'a>) {
        self.sizes(at, pair, "minLength", "maxLength");
        self.constraint(at, pair, "pattern", |_, _| None);
    }

    pub(super) fn sizes(&mut self, at: &str, pair: Pair<'_, 'a>, least: &str, most: &str) {
        self.bound(at, pair, &[least], Ordering::Greater);
        self.bound(at, pair, &[most], Ordering::Less);
    }

    /// `keywords` is the inclusive one and then any exclusive one. `tighter` is the way that narrows.
    fn bound(&mut self, at: &str, pair: Pair<'_, 'a>, keywords: &[&str], tighter: Ordering) {
        let differs = |keyword: &&&str| !alike(pair.map(|flat| flat.get(keyword)));
        let Some(keyword) = keywords.iter().find(differs) else {
            return;
        };
        let at = &child_pointer(at, keyword);
        let shown = pair.map(|flat| flat.get(keyword));
        let is_whole = pair.iter().all(|flat| flat.is_integer());
        let order = match pair.map(|flat| Limit::of(flat, keywords, tighter, is_whole)) {
            [Err(()), _] | [_, Err(())] => {
                self.note(Impact::Unclassified, at, shown);
                return;
            }
            [Ok(Some(old)), Ok(Some(new))] => new.tightness(&old, tighter),
            [Ok(old), Ok(new)] => new.is_some().cmp(&old.is_some()),
        };
        match order {
            Ordering::Greater => _ = self.shifted(Shift::Narrower, at, shown),
            Ordering::Less => _ = self.shifted(Shift::Wider, at, shown),
            Ordering::Equal => {}
        }
    }

    /// A keyword that narrows by being there. `between` classifies a change of its value.
    pub(super) fn constraint(
        &mut self,
        at: &str,
        pair: Pair<'_, 'a>,
        keyword: &str,
        between: impl Fn(&Value, &Value) -> Option<&'static [Shift]>,
    ) {
        let values = pair.map(|flat| flat.get(keyword).filter(|value| **value != false));
        let shifts: Option<&[Shift]> = match values {
            _ if alike(values) => return,
            [Some(old), Some(new)] => between(old, new),
            [None, _] => Some(&[Shift::Narrower]),
            [_, None] => Some(&[Shift::Wider]),
        };
        let at = &child_pointer(at, keyword);
        match shifts {
            Some(shifts) => shifts
                .iter()
                .for_each(|shift| _ = self.shifted(*shift, at, values)),
            None => _ = self.note(Impact::Unclassified, at, values),
        }
    }

    /// A keyword that is not tied to one type, or whose effect is not worked out.
    pub(super) fn other(&mut self, at: &str, keyword: &str, values: [Option<&'a Value>; 2]) {
        let place = &child_pointer(at, keyword);
        let holds_schemas = HOLD_SCHEMAS.contains(&keyword) || NAME_SCHEMAS.contains(&keyword);
        let impact = match (keyword, values) {
            // The same text can mean something else, through a reference.
            (_, [Some(old), Some(new)]) if holds_schemas || keyword == "$ref" => {
                return self.applicator(at, keyword, old, new);
            }
            _ if alike(values) => return,
            _ if WORDING.contains(&keyword) => Impact::Wording,
            // A caller that leaves the argument out may now get something else.
            ("default", [old, _]) if old.is_none() || self.side == Side::Output => Impact::Wording,
            // A format may or may not be enforced, so only its harmless direction is certain.
            ("format", [None, _]) => self.impact(Shift::Narrower).min(Impact::Unclassified),
            ("format", [_, None]) => self.impact(Shift::Wider).min(Impact::Unclassified),
            _ => Impact::Unclassified,
        };
        self.note(impact, place, values);
    }
}

pub(super) fn alike(values: [Option<&Value>; 2]) -> bool {
    match values {
        [Some(old), Some(new)] => json::same(old, new),
        [old, new] => old.is_none() && new.is_none(),
    }
}

/// Whether `range` allows only integers between two bounds, and `list` holds them all.
fn lists_every_integer(list: &[&Value], range: &Flat<'_>) -> bool {
    let end = |keywords, tighter| {
        let limit = Limit::of(range, keywords, tighter, true).ok()??;
        limit.value.as_i64()
    };
    let ends = end(&["minimum", "exclusiveMinimum"], Ordering::Greater)
        .zip(end(&["maximum", "exclusiveMaximum"], Ordering::Less));
    let listed: HashSet<i64> = list.iter().filter_map(|one| one.as_i64()).collect();
    range.is_integer() && ends.is_some_and(|(low, high)| (low..=high).all(|n| listed.contains(&n)))
}

/// One end of a range.
struct Limit {
    value: Number,
    is_exclusive: bool,
}

impl Limit {
    /// The tightest of the keywords. Fails if one is no number, as in draft-04.
    fn of(
        flat: &Flat<'_>,
        keywords: &[&str],
        tighter: Ordering,
        is_whole: bool,
    ) -> Result<Option<Self>, ()> {
        let is_size = keywords.len() == 1;
        let mut limits = Vec::new();
        for (index, keyword) in keywords.iter().enumerate() {
            let Some(value) = flat.get(keyword) else {
                continue;
            };
            let mut limit = Self {
                value: value.as_number().ok_or(())?.clone(),
                is_exclusive: index > 0,
            };
            // Among integers, above 0 is from 1 up.
            let next = value.as_i64().and_then(|n| n.checked_add(tighter as i64));
            if let Some(next) = next.filter(|_| is_whole && limit.is_exclusive) {
                (limit.value, limit.is_exclusive) = (next.into(), false);
            }
            if !(is_size && tighter == Ordering::Greater && *value == 0) {
                limits.push(limit);
            }
        }
        Ok(limits.into_iter().max_by(|a, b| a.tightness(b, tighter)))
    }

    fn tightness(&self, other: &Self, tighter: Ordering) -> Ordering {
        match json::compare_numbers(&self.value, &other.value) {
            None | Some(Ordering::Equal) => self.is_exclusive.cmp(&other.is_exclusive),
            Some(order) if order == tighter => Ordering::Greater,
            Some(_) => Ordering::Less,
        }
    }
}
