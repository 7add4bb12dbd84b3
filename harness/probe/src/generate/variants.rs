//! The ways in which arguments can depart from a recipe in one place.

use serde_json::{Value, json};

use super::recipe::{Aim, Fill, Recipe, Variant};
use super::sample::{MAX_ITEMS, Member, Range, Sampler, UNUSED_ID};
use super::strings::{DATES, MAX_LENGTH, SQL, of_length};
use crate::catalog::{Kind, Operation, names};
use crate::finding::Circumstance;
use crate::json::number;
use crate::text::expressions;
use crate::tracer::TRACER;
use crate::{TMP, samples};

const MAX_VARIANTS: usize = 200;
/// The same for a schema of more than `LARGE_SCHEMA` bytes, which is compiled for each.
const FEW_VARIANTS: usize = 20;
const LARGE_SCHEMA: usize = 64 << 10;
const MAX_CHOICES: usize = 12;

/// What follows a tracer to break everyday code: an encoding, a replacement pattern, a regular expression, SQL and
/// format strings. None of it matches more records than the tracer alone, or runs anything in a shell.
/// They are sent together, and one by one only if that is not accepted.
const AWKWARD_TEXT: [&str; 6] = ["É日本🙂", "$$5 \"$&\"", "(a[+", "it's", "{x} {", "5%s %"];
/// What means something in the files that stores keep: a comment, separators, a tag, and the parts of a document.
const MARKUP: [&str; 2] = ["#a, b: c-d <i> |", "\"\\\n\n---\n## a\n- b: c\n"];
/// Text with a tracer and any of that is shorter than this, and a server has no reason to shorten it.
pub(crate) const SHORT_TEXT: usize = 80;
/// For the usual text of a form, others of that form which take another way through the code.
const OTHER_SAMPLES: [(&str, &str); 6] = [
    DATES[0],
    DATES[1],
    ("UTC", "Asia/Kolkata"),
    (SQL, "SELECT NULL a, 1.5 b, CURRENT_DATE c, 'É' d"),
    (SQL, "SELECT x'ff' a"),
    (SQL, "select 1 where 1 = 0"),
];
/// Ends awkward text, so that a result shows all that became of it.
pub(crate) const END: &str = "finis";

expressions! {
    pub(crate) CELL = "^[A-Z]{1,2}[0-9]{1,3}$";
}

const TOLERATED: Aim = Aim::Invalid(Some(Circumstance::CommonlyTolerated));
/// A server may clamp what is out of range.
const BEYOND: Aim = Aim::Invalid(Some(Circumstance::BeyondBound));

/// If the variant holds all the awkward text, one variant for each piece.
pub(crate) fn pieces(variant: &Variant) -> Option<[Variant; 6]> {
    let ((at, value), all) = (variant.only_value()?, AWKWARD_TEXT.join(" "));
    let text = value.as_str().filter(|it| it.contains(&all))?;
    Some(AWKWARD_TEXT.map(|piece| Variant::set(at, text.replace(&all, piece))))
}

/// They take turns among the places, so that any start of the list varies them all.
pub(crate) fn variants(operation: &Operation, recipe: &Recipe, end: Option<&str>) -> Vec<Variant> {
    let sampler = Sampler::new(&operation.schema, recipe.choice, end);
    let mut ranked = vec![(5, Variant::set("/probe_unknown", true).aimed(Aim::Unknown))];
    for member in operation.members(recipe.choice) {
        let at = &member.pointer;
        let Some(ordinary) = recipe.value(at) else {
            continue;
        };
        let mut edges = edges(&member, ordinary, &sampler);
        edges.retain(|it| it.0 != *ordinary || recipe.links.contains_key(at) || !recipe.has(at));
        let edges = edges.into_iter().map(|(it, aim)| (Fill::Value(it), aim));
        let mut own = presence(&member, recipe, ordinary);
        own.extend(edges);
        own.retain(|(_, aim)| !operation.is_chosen_by(at) || matches!(aim, Aim::Invalid(_)));
        for (turn, (fill, aim)) in own.into_iter().enumerate() {
            let variant = Variant::at(at, fill).aimed(aim);
            // Users meet the bugs of everyday values first.
            let turn = if variant.is_choice() { turn / 2 } else { turn };
            ranked.push((turn + member.depth, variant));
        }
    }
    // The core suite judges how prompts and resources take invalid input.
    ranked.retain(|(_, it)| operation.kind == Kind::Tool || it.aim == Aim::Valid);
    ranked.sort_by_key(|(rank, _)| *rank);
    let is_large = operation.schema.to_string().len() > LARGE_SCHEMA;
    ranked.truncate(if is_large { FEW_VARIANTS } else { MAX_VARIANTS });
    ranked.into_iter().map(|(_, variant)| variant).collect()
}

/// With the member added, missing, null and empty.
fn presence(member: &Member<'_>, recipe: &Recipe, ordinary: &Value) -> Vec<(Fill, Aim)> {
    let (default, null) = (member.view.get("default"), Fill::Value(Value::Null));
    if member.is_element() || member.has_harmful_default() {
        return Vec::new();
    }
    if member.is_required {
        // A schema that also gives a default has said what a missing member means.
        let aim = default.map_or(Aim::Invalid(None), |_| TOLERATED);
        // Many parsers read null as absent.
        return vec![(Fill::Nothing, aim), (null, TOLERATED)];
    }
    if recipe.has(&member.pointer) {
        return vec![(Fill::Nothing, Aim::Valid)];
    }
    let mut all = vec![(Fill::Ordinary, Aim::Valid), (null, Aim::Loose(None))];
    // With a default of its own, "" may be a way to switch that off.
    let is_switch = ordinary.is_string() && default.is_some_and(|it| !it.is_null() && it != "");
    let empty = if is_switch {
        Aim::Valid
    } else {
        Aim::Loose(None)
    };
    if !names::HOST.fit(&member.name) {
        all.push((Fill::Value("".into()), empty));
    }
    all
}

/// Values on either side of each bound, and of another type.
fn edges<'s>(member: &Member<'s>, ordinary: &Value, sampler: &Sampler<'s>) -> Vec<(Value, Aim)> {
    let (view, word) = (&member.view, sampler.word());
    let (mut valid, mut beyond, mut meant) = (Vec::new(), Vec::new(), Vec::new());
    // No lenient parser turns these into the type that is wanted.
    let mut wrong = vec![match view.kind() {
        "string" => json!({"probe": word}),
        "array" | "object" => json!(true),
        _ => json!(word),
    }];
    match (view.choices(), view.kind()) {
        (choices @ [first, ..], _) => {
            valid.extend(choices.iter().take(MAX_CHOICES).cloned());
            wrong.push(first.as_number().map_or(json!(word), |_| json!(-987)));
        }
        (_, "boolean") => {
            valid.extend([json!(true), json!(false)]);
            meant.clone_from(&valid);
        }
        (_, "integer" | "number") => {
            (valid, beyond) = numbers(member);
            meant.push(ordinary.clone());
        }
        (_, "string") => (valid, beyond) = texts(member, ordinary.as_str().unwrap_or(""), &word),
        (_, "array") => {
            let (inside, outside) = lengths(member, "minItems", "maxItems", MAX_ITEMS);
            let array = |length| sampler.array(view, &member.name, member.depth, length, false);
            valid.extend([2].into_iter().chain(inside).map(array));
            beyond.extend(outside.into_iter().map(array));
            meant.push(ordinary.clone());
        }
        (_, "object") => valid.push(json!({})),
        _ => {}
    }
    let aimed = |values: Vec<Value>, aim: Aim| values.into_iter().map(move |it| (it, aim.clone()));
    let loose = |it: Value| (it.to_string().into(), Aim::Loose(Some(it)));
    let mut edges: Vec<(Value, Aim)> = aimed(wrong, Aim::Invalid(None)).collect();
    edges.extend(aimed(valid, Aim::Valid).chain(aimed(beyond, BEYOND)));
    edges.extend(meant.into_iter().map(loose));
    edges.dedup();
    edges
}

/// Those that the schema allows, and those just beyond.
fn numbers(member: &Member<'_>) -> (Vec<Value>, Vec<Value>) {
    let range = Range::of(&member.view);
    // Beyond this a double cannot tell a bound from its neighbour.
    let is_exact = |bound: &f64| bound.abs() < 2f64.powi(52);
    // Nothing is learned from waiting for as long as a tool allows.
    let wait = names::short_wait(&member.name);
    let least = range.least.filter(is_exact);
    let most = range.most.filter(|it| is_exact(it) && wait.is_none());
    let unused = names::is_id(&member.name).then_some(UNUSED_ID);
    let large = wait.or(most).or(unused).unwrap_or(1000.0);
    let mut valid = vec![large, least.unwrap_or(-1.0), 0.0, 1.0];
    let step = range.step.max(1.0);
    let mut beyond = Vec::from_iter(least.map(|it| it - step));
    beyond.extend(most.map(|it| it + step));
    let fraction = least.unwrap_or(0.0).max(0.0) + 0.5;
    match member.view.kind() {
        "integer" => beyond.push(fraction),
        _ => valid.push(fraction),
    }
    let values = |numbers: Vec<f64>| numbers.into_iter().map(number).collect();
    (values(valid), values(beyond))
}

/// Those that the schema allows, and those just beyond.
fn texts(member: &Member<'_>, ordinary: &str, word: &str) -> (Vec<Value>, Vec<Value>) {
    // A bare word could be looked up as a host, so only the path of a URL varies.
    if names::HOST.fit(&member.name) || ordinary.contains("example.invalid") {
        let is_url = ordinary.starts_with("https://example.invalid/");
        let odd = is_url.then(|| json!(format!("{ordinary}/É?q={{x}}&r=it's")));
        return (odd.into_iter().collect(), Vec::new());
    }
    let ([least, most], outside) = lengths(member, "minLength", "maxLength", MAX_LENGTH);
    let mut beyond: Vec<String> = outside.into_iter().map(|it| of_length(word, it)).collect();
    beyond.extend(member.view.get("pattern").map(|_| format!("={word} =")));
    let others = OTHER_SAMPLES.iter().filter(|(usual, _)| ordinary == *usual);
    let mut valid: Vec<String> = others.map(|(_, it)| (*it).to_owned()).collect();
    if CELL.is_match(ordinary) {
        valid.push("B2".to_owned());
    }
    // Text of a form that the tool asked for, such as a path, keeps that form.
    let old = TRACER.find(ordinary).map_or(ordinary, |it| it.as_str());
    let around = |text: &str| ordinary.replacen(old, text, 1);
    let awkward = |text: &str| around(&format!("{word} {text} {END}"));
    // A format is a promise that the validator does not check.
    if member.view.get("format").is_none() {
        valid.extend([awkward(&AWKWARD_TEXT.join(" ")), of_length(word, least)]);
        valid.extend(MARKUP.map(awkward));
        // Characters of three bytes lie across the end of any block whose size is a power of two.
        valid.push(format!("{word} {} {END}", "日本語".repeat(1100)));
        valid.extend([around(word), of_length(word, most), " ".to_owned()]);
    }
    if ordinary.starts_with(TMP) {
        let below = around(&format!("{word}/{word}"));
        valid.extend([TMP, samples::FOLDER, &below, "."].map(str::to_owned));
    }
    let values = |texts: Vec<String>| texts.into_iter().map(Value::from).collect();
    (values(valid), values(beyond))
}

/// The lengths at the bounds, and those just outside them, up to `cap`.
fn lengths(member: &Member<'_>, least: &str, most: &str, cap: usize) -> ([usize; 2], Vec<usize>) {
    let least = member.view.count(least).unwrap_or(0).min(cap);
    let most = member.view.count(most).filter(|most| *most <= cap);
    let outside = least.checked_sub(1).into_iter();
    let outside = outside.chain(most.map(|most| most + 1));
    ([least, most.unwrap_or(cap)], outside.collect())
}
