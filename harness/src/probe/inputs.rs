//! The arguments that probe one operation: ordinary ones, and variants that depart from them in one place.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::names;
use super::operation::{Kind, Operation};
use super::sample::{MAX_ITEMS, OPTIONAL_DEPTH, Range, Sampler, Spot, has_harmful_default, number};
use super::strings::{MAX_LENGTH, of_length};
use super::view::View;
use super::words::{self, Words};
use crate::json::schema::{Budget, Validity, validate};
use crate::json::{child_pointer, fingerprint};
use crate::run_log::Circumstance;

/// Variants for one operation.
pub(super) const MAX_VARIANTS: usize = 200;
/// The same for a schema of more than `LARGE_SCHEMA` bytes, which is compiled for each.
const FEW_VARIANTS: usize = 20;
const LARGE_SCHEMA: usize = 64 << 10;
/// Ways through a schema's alternatives that are tried.
const CHOICES: usize = 4;

/// What follows a made-up word to break everyday code: an encoding, a regular expression, SQL and a
/// format string. None of it matches more records than the word alone, or runs anything in a shell.
const AWKWARD_TEXT: [&str; 6] = [" É日本🙂", " (a[+", " it's", " {x} {", " 5%s %", "\"\n\\"];

/// The arguments of one call.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Input {
    /// `None` leaves the member out.
    pub arguments: Option<Value>,
    pub intent: Intent,
    /// The one place at which they depart from the ordinary, or nothing.
    pub varied: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Intent {
    Valid,
    Invalid {
        /// In the validator's words.
        why: String,
        /// What a server that accepts it could plead.
        excuse: Option<Circumstance>,
    },
    /// The way in which a model may write the arguments `meant`, which the schema may or may not allow.
    Loose {
        meant: Value,
        is_valid: bool,
    },
    Omitted,
}

impl Input {
    pub(super) fn valid(arguments: Value, varied: &str) -> Self {
        Self {
            arguments: Some(arguments),
            intent: Intent::Valid,
            varied: varied.to_owned(),
        }
    }

    pub(super) fn describe(&self) -> String {
        (self.arguments.as_ref()).map_or_else(|| "no `arguments`".to_owned(), crate::json::brief)
    }

    /// Replaces each made-up word by a new one, or by the one that `renamed` has for it.
    pub(super) fn renew_words(&mut self, words: &mut Words, renamed: &mut HashMap<String, String>) {
        (self.arguments.iter_mut()).for_each(|arguments| words.renew(arguments, renamed));
        if let Intent::Invalid { why, .. } = &mut self.intent {
            words.renew_text(why, renamed);
        }
    }

    pub(super) fn fits_schema(&self) -> bool {
        matches!(
            self.intent,
            Intent::Valid | Intent::Loose { is_valid: true, .. }
        )
    }

    pub(super) fn varied_value(&self) -> Option<&Value> {
        let arguments = self.arguments.as_ref().filter(|_| !self.varied.is_empty());
        arguments?.pointer(&self.varied)
    }

    /// Whether it departs from the ordinary by what could be a long duration or a large count.
    pub(super) fn asks_much(&self) -> bool {
        match self.varied_value() {
            Some(Value::Number(number)) => number.as_f64().is_some_and(|number| number > 3.0),
            Some(Value::Array(items)) => items.len() > 3,
            _ => false,
        }
    }
}

/// Arguments with nothing odd about them.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Ordinary {
    pub arguments: Value,
    /// Which branch was taken where the schema offers several.
    pub choice: usize,
}

/// What a variant is meant to be. The validator has the last word.
#[derive(Clone, PartialEq)]
enum Aim {
    Valid,
    Invalid(Option<Circumstance>),
    /// It stands for this value, or for none.
    Loose(Option<Value>),
}

const TOLERATED: Aim = Aim::Invalid(Some(Circumstance::CommonlyTolerated));

struct Variant {
    value: Value,
    pointer: String,
    aim: Aim,
}

/// With the required members only, and with all of them. `examples` are laid over each. An error says why there are none.
pub(super) fn ordinary(
    operation: &Operation,
    examples: &[(&str, &Value)],
    seed: u64,
    budget: Budget,
) -> Result<Vec<Ordinary>, String> {
    if !operation.schema.is_object() {
        return Err("it has no `inputSchema`".to_owned());
    }
    let (mut found, mut seen, mut miss) = (Vec::new(), HashSet::new(), String::new());
    for (choice, full) in (0..CHOICES).flat_map(|choice| [(choice, false), (choice, true)]) {
        let sampler = Sampler::new(operation, seed, choice);
        let mut arguments = sampler.value(sampler.top(), full);
        if let Some(members) = arguments.as_object_mut() {
            members.extend(
                examples
                    .iter()
                    .map(|(name, value)| ((*name).to_owned(), (*value).clone())),
            );
        }
        if !arguments.is_object() || !seen.insert(fingerprint(&arguments)) {
            continue;
        }
        match validate(&operation.schema, &arguments, budget) {
            Validity::Valid => found.push(Ordinary { arguments, choice }),
            Validity::Invalid(mismatch) => {
                miss = format!(" at `#{}`: {}", mismatch.pointer, mismatch.message);
            }
            Validity::Unusable(why) => return Err(format!("its schema does not compile: {why}")),
            Validity::TooCostly(why) if found.is_empty() => {
                return Err(format!("its schema {why}"));
            }
            Validity::TooCostly(_) => break,
        }
    }
    match found.is_empty() {
        true => Err(format!("nothing generated fits its schema{miss}")),
        false => Ok(found),
    }
}

/// The valid ones come first.
pub(super) fn variants(
    operation: &Operation,
    base: &Ordinary,
    seed: u64,
    budget: Budget,
) -> Vec<Input> {
    let schema = &operation.schema;
    let is_tool = operation.kind == Kind::Tool;
    let sampler = Sampler::new(operation, seed, base.choice);
    let mut seen = HashSet::from([fingerprint(&base.arguments)]);
    let mut variants = sampler.variants(sampler.top(), &base.arguments);
    // The core suite judges how prompts and resources take invalid input.
    variants.retain(|variant| {
        variant.value.is_object()
            && (is_tool || variant.aim == Aim::Valid)
            && seen.insert(fingerprint(&variant.value))
    });
    // Where there are too many, the shallow and the grave ones are kept.
    variants.sort_by_key(|variant| {
        (
            variant.pointer.matches('/').count(),
            variant.aim != Aim::Invalid(None),
        )
    });
    let is_large = schema.to_string().len() > LARGE_SCHEMA;
    variants.truncate(if is_large { FEW_VARIANTS } else { MAX_VARIANTS });
    variants.sort_by_key(|variant| {
        (
            variant.aim != Aim::Valid,
            matches!(variant.aim, Aim::Invalid(_)),
        )
    });
    let mut inputs = Vec::new();
    for Variant {
        value,
        pointer,
        aim,
    } in variants
    {
        let intent = match (validate(schema, &value, budget), aim) {
            (Validity::TooCostly(_), _) => break,
            (Validity::Valid, Aim::Valid) => Intent::Valid,
            (Validity::Invalid(mismatch), Aim::Invalid(excuse)) => Intent::Invalid {
                why: mismatch.message,
                excuse,
            },
            // Where the schema allows a string too, that is a value in its own right.
            (Validity::Valid, Aim::Loose(Some(_))) => Intent::Valid,
            (validity, Aim::Loose(meant)) => Intent::Loose {
                meant: replaced(&value, &pointer, meant),
                is_valid: validity == Validity::Valid,
            },
            _ => continue,
        };
        inputs.push(Input {
            arguments: Some(value),
            intent,
            varied: pointer,
        });
    }
    let needs_arguments =
        (operation.parameters()).any(|(name, schema)| has_harmful_default(name, schema));
    inputs.extend((is_tool && !needs_arguments).then(|| Input {
        arguments: None,
        intent: Intent::Omitted,
        varied: String::new(),
    }));
    inputs
}

/// `whole` with `part` at `pointer`, or without that member.
pub(super) fn replaced(whole: &Value, pointer: &str, part: Option<Value>) -> Value {
    let mut whole = whole.clone();
    let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
    let key = key.replace("~1", "/").replace("~0", "~");
    match (whole.pointer_mut(parent), part) {
        (Some(Value::Object(members)), Some(part)) => drop(members.insert(key, part)),
        (Some(Value::Object(members)), None) => drop(members.remove(&key)),
        (Some(Value::Array(items)), Some(part)) => {
            key.parse()
                .ok()
                .and_then(|index: usize| items.get_mut(index))
                .into_iter()
                .for_each(|item| *item = part.clone());
        }
        _ => {}
    }
    whole
}

impl<'s> Sampler<'s> {
    /// `base` is the ordinary value at this spot.
    fn variants(&self, spot: Spot<'s>, base: &Value) -> Vec<Variant> {
        let Some(view) = self.view(spot).filter(|_| spot.depth <= OPTIONAL_DEPTH) else {
            return Vec::new();
        };
        let here = |(value, aim)| Variant {
            value,
            pointer: String::new(),
            aim,
        };
        let mut variants: Vec<Variant> = self
            .edges(&view, spot, base)
            .into_iter()
            .map(here)
            .collect();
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
        let lone = |value, aim| Variant {
            value,
            pointer: String::new(),
            aim,
        };
        for name in &required {
            // A schema that also gives a default has said what a missing member means.
            let has_default = properties
                .get(name)
                .is_some_and(|it| it.get("default").is_some());
            let aim = if has_default {
                TOLERATED
            } else {
                Aim::Invalid(None)
            };
            let Some(mut missing) = self.graft(base, name, lone(Value::Null, aim)) else {
                return;
            };
            missing
                .value
                .as_object_mut()
                .map(|members| members.remove(*name));
            variants.push(missing);
            // Many parsers read null as absent, and some schemas allow it in words of their own.
            variants.extend(self.graft(base, name, lone(Value::Null, TOLERATED)));
        }
        // Dropping an unknown member is one way to validate it.
        variants.extend(self.graft(base, "probe_unknown", lone(true.into(), TOLERATED)));
        for (name, schema) in properties {
            let child = spot.child(name, schema);
            let ordinary = base
                .get(name)
                .cloned()
                .unwrap_or_else(|| self.value(child, false));
            if !required.contains(name) && !has_harmful_default(name, schema) {
                variants.extend(self.graft(base, name, lone(ordinary.clone(), Aim::Valid)));
                // With a default of its own, null and "" may be ways to switch that off.
                let has_default = schema
                    .get("default")
                    .is_some_and(|it| !it.is_null() && it != "");
                let aim = if has_default {
                    Aim::Valid
                } else {
                    Aim::Loose(None)
                };
                let is_nullable = schema.to_string().contains("\"null\"");
                let null_aim = if is_nullable {
                    aim.clone()
                } else {
                    Aim::Loose(None)
                };
                variants.extend(self.graft(base, name, lone(Value::Null, null_aim)));
                if self.may_be_empty(name) {
                    let aim = if ordinary.is_string() {
                        aim
                    } else {
                        Aim::Loose(None)
                    };
                    variants.extend(self.graft(base, name, lone("".into(), aim)));
                }
            }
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
            aim: inner.aim,
        })
    }

    /// An empty path is the working folder, and an empty key may match every record.
    fn may_be_empty(&self, name: &str) -> bool {
        !names::is_path(name) && !names::is_host(name) && !self.must_miss(name, "string")
    }

    /// Values on either side of each bound. A server may clamp what is out of range, so taking that is no failure.
    fn edges(&self, view: &View<'s>, spot: Spot<'s>, base: &Value) -> Vec<(Value, Aim)> {
        let word = self.word(spot.name);
        let (mut valid, mut beyond, mut quoted) = (Vec::new(), Vec::new(), Vec::new());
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
            (_, "boolean") => {
                valid.extend([json!(true), json!(false)]);
                quoted.extend([json!(true), json!(false)]);
            }
            (_, kind @ ("integer" | "number")) if self.must_miss(spot.name, kind) => {}
            (_, kind @ ("integer" | "number")) => {
                let Range {
                    least, most, step, ..
                } = Range::of(view);
                // Beyond this a double cannot tell a bound from its neighbour.
                let [least, most] =
                    [least, most].map(|it| it.filter(|it| it.abs() < 2f64.powi(53)));
                // Nothing is learned from waiting for as long as a tool allows.
                let most = most.filter(|_| names::short_wait(spot.name).is_none());
                let large = names::short_wait(spot.name).unwrap_or(1000.0);
                valid.extend([least.unwrap_or(-1.0), 0.0, 1.0, most.unwrap_or(large)].map(number));
                quoted.extend(base.is_number().then(|| base.clone()));
                beyond.extend(least.map(|least| number(least - step.max(1.0))));
                beyond.extend(most.map(|most| number(most + step.max(1.0))));
                let fraction = json!(least.unwrap_or(0.0).max(0.0) + 0.5);
                if kind == "integer" {
                    beyond.push(fraction)
                } else {
                    valid.push(fraction)
                }
            }
            // A bare word could be looked up as a host, so only the path of a URL varies.
            (_, "string")
                if names::is_host(spot.name)
                    || base
                        .as_str()
                        .is_some_and(|it| it.contains("example.invalid")) =>
            {
                let url = base
                    .as_str()
                    .filter(|url| url.starts_with("https://example.invalid/"));
                valid.extend(url.map(|url| json!(format!("{url}/É?q={{x}}&r=it's"))));
            }
            (_, "string") => {
                let (inside, outside) = lengths(view, "minLength", "maxLength", MAX_LENGTH);
                // Part of a word may be a prefix of something real.
                let is_safe =
                    |length: &usize| *length >= word.len() || self.may_be_empty(spot.name);
                let text = |length| json!(of_length(&word, length));
                // A format is a promise that the validator does not check.
                if view.get("format").is_none() {
                    valid.push(json!(word));
                    valid.extend(inside.into_iter().filter(is_safe).map(text));
                    valid.extend(AWKWARD_TEXT.map(|text| json!(format!("{word}{text}"))));
                    valid.extend(self.may_be_empty(spot.name).then(|| json!(" ")));
                    valid.push(json!(word.replacen(words::STEM, "Probe-", 1) + " " + &word));
                }
                beyond.extend(outside.into_iter().filter(is_safe).map(text));
                beyond.extend(view.get("pattern").map(|_| json!(format!("={word} ="))));
            }
            (_, "array") => {
                let (inside, outside) = lengths(view, "minItems", "maxItems", MAX_ITEMS);
                let array = |length| self.array(view, spot, length, false);
                valid.extend(inside.into_iter().chain([2]).map(array));
                quoted.push(base.clone());
                beyond.extend(outside.into_iter().map(array));
            }
            _ => {}
        }
        let loose =
            (quoted.into_iter()).map(|meant| (meant.to_string().into(), Aim::Loose(Some(meant))));
        [
            (valid, Aim::Valid),
            (wrong, Aim::Invalid(None)),
            (beyond, Aim::Invalid(Some(Circumstance::BeyondBound))),
        ]
        .into_iter()
        .flat_map(|(values, aim)| values.into_iter().map(move |value| (value, aim.clone())))
        .chain(loose)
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
