//! The calls that probe one tool: minimal, full, boundary and invalid.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::sample::{MAX_ITEMS, OPTIONAL_DEPTH, Range, Sampler, Spot, number};
use super::strings::{MAX_LENGTH, names_a_path, of_length};
use super::view::View;
use crate::json::schema::{Budget, Validity, validate};
use crate::json::{child_pointer, fingerprint};
use crate::protocol::Level;

/// Boundary and invalid inputs for one tool.
pub(super) const MAX_VARIANTS: usize = 200;
/// The same for a schema of more than `LARGE_SCHEMA` bytes, which is compiled for each.
const FEW_VARIANTS: usize = 20;
const LARGE_SCHEMA: usize = 64 << 10;
/// Ways through a schema's alternatives that are tried.
const CHOICES: usize = 4;

/// The arguments of one call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Input {
    /// `None` leaves the member out.
    pub arguments: Option<Value>,
    pub intent: Intent,
}

/// What the validator has confirmed of an input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Intent {
    Valid,
    Invalid {
        /// The argument that was spoiled.
        pointer: String,
        /// In the validator's words.
        why: String,
        /// How bad it is to accept this.
        level: Level,
    },
    Omitted,
}

impl Input {
    pub(super) fn valid(arguments: Value) -> Self {
        Self {
            arguments: Some(arguments),
            intent: Intent::Valid,
        }
    }

    pub(crate) fn describe(&self) -> String {
        (self.arguments.as_ref()).map_or_else(|| "no `arguments`".to_owned(), crate::json::brief)
    }
}

/// A value that departs from the ordinary in one place.
struct Variant {
    value: Value,
    pointer: String,
    /// `None` if it is meant to be valid.
    level: Option<Level>,
}

/// The valid inputs come first. An error says why there are none.
pub(crate) fn inputs(schema: &Value, seed: u64, budget: Budget) -> Result<Vec<Input>, String> {
    if !schema.is_object() {
        return Err("it has no `inputSchema`".to_owned());
    }
    let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
    let (mut guide, mut miss) = (None, String::new());
    for (choice, full) in (0..CHOICES).flat_map(|choice| [(choice, false), (choice, true)]) {
        let sampler = Sampler::new(schema, seed, choice);
        let arguments = sampler.value(sampler.top(), full);
        if !arguments.is_object() || !seen.insert(fingerprint(&arguments)) {
            continue;
        }
        match validate(schema, &arguments, budget) {
            Validity::Valid => {
                guide.get_or_insert((choice, arguments.clone()));
                inputs.push(Input::valid(arguments));
            }
            Validity::Invalid(mismatch) => {
                miss = format!(" at `#{}`: {}", mismatch.pointer, mismatch.message);
            }
            Validity::Unusable(why) => return Err(format!("its schema does not compile: {why}")),
            Validity::TooCostly(why) if guide.is_none() => return Err(format!("its schema {why}")),
            Validity::TooCostly(_) => break,
        }
    }
    let (choice, base) = guide.ok_or(format!("nothing generated fits its schema{miss}"))?;

    let sampler = Sampler::new(schema, seed, choice);
    let mut variants = sampler.variants(sampler.top(), &base);
    variants
        .retain(|variant| variant.value.is_object() && seen.insert(fingerprint(&variant.value)));
    // Where there are too many, the shallow and the grave ones are kept.
    variants.sort_by_key(|variant| {
        (
            variant.pointer.matches('/').count(),
            variant.level != Some(Level::Must),
        )
    });
    let is_large = schema.to_string().len() > LARGE_SCHEMA;
    variants.truncate(if is_large { FEW_VARIANTS } else { MAX_VARIANTS });
    variants.sort_by_key(|variant| variant.level.is_some());
    for Variant {
        value,
        pointer,
        level,
    } in variants
    {
        let intent = match (validate(schema, &value, budget), level) {
            (Validity::Valid, None) => Intent::Valid,
            (Validity::Invalid(mismatch), Some(level)) => Intent::Invalid {
                pointer,
                why: mismatch.message,
                level,
            },
            (Validity::TooCostly(_), _) => break,
            _ => continue,
        };
        inputs.push(Input {
            arguments: Some(value),
            intent,
        });
    }
    inputs.push(Input {
        arguments: None,
        intent: Intent::Omitted,
    });
    Ok(inputs)
}

impl<'s> Sampler<'s> {
    /// `base` is the ordinary value at this spot.
    fn variants(&self, spot: Spot<'s>, base: &Value) -> Vec<Variant> {
        let Some(view) = self.view(spot).filter(|_| spot.depth <= OPTIONAL_DEPTH) else {
            return Vec::new();
        };
        let here = |(value, level)| Variant {
            value,
            pointer: String::new(),
            level,
        };
        let mut variants: Vec<Variant> = self.edges(&view, spot).into_iter().map(here).collect();
        match base {
            Value::Object(_) => self.vary_members(&view, spot, base, &mut variants),
            Value::Array(items) => {
                let base = self.array(&view, spot, items.len().max(1), false);
                let first = spot.child(spot.name, view.item(0));
                let inner = self.variants(first, &base[0]);
                variants.extend(
                    inner
                        .into_iter()
                        .filter_map(|inner| self.graft(&base, "0", inner)),
                );
            }
            _ => {}
        }
        variants
    }

    fn vary_members(
        &self,
        view: &View<'s>,
        spot: Spot<'s>,
        base: &Value,
        variants: &mut Vec<Variant>,
    ) {
        let (properties, required) = (view.properties(), view.required());
        let lone = |value, level| Variant {
            value,
            pointer: String::new(),
            level: Some(level),
        };
        for name in &required {
            // A schema that also gives a default has said what a missing member means.
            let has_default = properties
                .get(name)
                .is_some_and(|it| it.get("default").is_some());
            let level = if has_default {
                Level::Advice
            } else {
                Level::Must
            };
            let Some(mut missing) = self.graft(base, name, lone(Value::Null, level)) else {
                return;
            };
            missing
                .value
                .as_object_mut()
                .map(|members| members.remove(*name));
            variants.push(missing);
            // Many parsers read null as absent, and some schemas allow it in words of their own.
            variants.extend(self.graft(base, name, lone(Value::Null, Level::Advice)));
        }
        // Dropping an unknown member is one way to validate it.
        variants.extend(self.graft(base, "probe_unknown", lone(true.into(), Level::Advice)));
        for (name, schema) in properties {
            let child = spot.child(name, schema);
            let ordinary = base
                .get(name)
                .cloned()
                .unwrap_or_else(|| self.value(child, false));
            let inner = self.variants(child, &ordinary);
            variants.extend(
                inner
                    .into_iter()
                    .filter_map(|inner| self.graft(base, name, inner)),
            );
        }
    }

    /// `base` with `inner` as its member or element `key`.
    fn graft(&self, base: &Value, key: &str, inner: Variant) -> Option<Variant> {
        self.spend(1)?;
        let mut value = base.clone();
        match &mut value {
            Value::Array(items) => *items.first_mut()? = inner.value,
            object => object[key] = inner.value,
        }
        self.spend(value.to_string().len() / 500)?;
        let pointer = child_pointer("", key) + &inner.pointer;
        Some(Variant {
            value,
            pointer,
            level: inner.level,
        })
    }

    /// Values on either side of each bound. A server may clamp what is out of range, so taking that is no failure.
    fn edges(&self, view: &View<'s>, spot: Spot<'s>) -> Vec<(Value, Option<Level>)> {
        let word = self.word(spot.name);
        let (mut valid, mut beyond) = (Vec::new(), Vec::new());
        // No lenient parser turns these into the type that is wanted.
        let mut wrong = vec![match view.kind() {
            "string" => json!({"probe": word}),
            "array" | "object" => json!(true),
            _ => json!(word),
        }];
        match (view.choices(), view.kind()) {
            (choices @ [first, ..], _) => {
                valid.extend(choices.iter().take(5).chain(choices.last()).cloned());
                wrong.push(if first.is_number() {
                    json!(-987)
                } else {
                    json!(word)
                });
            }
            (_, "boolean") => valid.extend([json!(true), json!(false)]),
            (_, kind @ ("integer" | "number")) => {
                let Range {
                    least, most, step, ..
                } = Range::of(view);
                // Beyond this a double cannot tell a bound from its neighbour.
                let [least, most] =
                    [least, most].map(|it| it.filter(|it| it.abs() < 2f64.powi(53)));
                valid.extend([least.unwrap_or(-1.0), 0.0, most.unwrap_or(1000.0)].map(number));
                beyond.extend(least.map(|least| number(least - step.max(1.0))));
                beyond.extend(most.map(|most| number(most + step.max(1.0))));
                let fraction = json!(least.unwrap_or(0.0).max(0.0) + 0.5);
                if kind == "integer" {
                    beyond.push(fraction)
                } else {
                    valid.push(fraction)
                }
            }
            (_, "string") => {
                let (inside, outside) = lengths(view, "minLength", "maxLength", MAX_LENGTH);
                let is_safe = |length: &usize| *length > 0 || !names_a_path(spot.name);
                let text = |length| json!(of_length(&word, length));
                valid.extend(inside.into_iter().filter(is_safe).map(text));
                beyond.extend(outside.into_iter().filter(is_safe).map(text));
                valid.push(json!(format!("{word} é日本🙂")));
                valid.push(json!(format!("{word}\"'\n{word}")));
                beyond.extend(view.get("pattern").map(|_| json!(format!("={word} ="))));
            }
            (_, "array") => {
                let (inside, outside) = lengths(view, "minItems", "maxItems", MAX_ITEMS);
                let array = |length| self.array(view, spot, length, false);
                valid.extend(inside.into_iter().map(array));
                beyond.extend(outside.into_iter().map(array));
            }
            _ => {}
        }
        [
            (valid, None),
            (wrong, Some(Level::Must)),
            (beyond, Some(Level::Should)),
        ]
        .into_iter()
        .flat_map(|(values, level)| values.into_iter().map(move |value| (value, level)))
        .collect()
    }
}

/// The lengths at the bounds, and those just outside them, up to `cap`.
fn lengths(view: &View<'_>, least: &str, most: &str, cap: usize) -> ([usize; 2], Vec<usize>) {
    let least = view.count(least).unwrap_or(0).min(cap);
    let most = view.count(most).filter(|most| *most <= cap);
    let outside = least
        .checked_sub(1)
        .into_iter()
        .chain(most.map(|most| most + 1));
    ([least, most.unwrap_or(cap)], outside.collect())
}
