//! Matching a value against a pattern, and finding every place that differs.

use std::collections::HashMap;

use serde_json::Value;

use super::assignment::assign;
use super::difference::text_diff;
use super::syntax::{Elements, Kind};
use super::{Difference, Pattern, RenderError, Variables, VersionRequirement};
use crate::json::{self, Packed, child_pointer};
use crate::secrets::{self, contents};
use crate::text;

/// What came of a match. It held if there are no differences.
#[derive(Debug, Default)]
pub(crate) struct Comparison {
    pub differences: Vec<Difference>,
    pub captures: Vec<(String, Packed)>,
}

impl Comparison {
    pub(crate) fn holds(&self) -> bool {
        self.differences.is_empty()
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.differences.extend(other.differences);
        self.captures.extend(other.captures);
    }
}

impl From<Difference> for Comparison {
    fn from(difference: Difference) -> Self {
        Self {
            differences: vec![difference],
            captures: Vec::new(),
        }
    }
}

impl Pattern {
    /// Compares the value at `pointer`, which may be absent. An error is a fault
    /// of the case, such as a variable without a value, so `$$not` never turns it into a match.
    pub(crate) fn compare(
        &self,
        actual: Option<&Value>,
        pointer: &str,
        variables: &Variables,
    ) -> Result<Comparison, RenderError> {
        let mut matcher = Matcher {
            pattern: self,
            pointer,
            variables,
            outcome: Comparison::default(),
        };
        matcher.run(actual)?;
        Ok(matcher.outcome)
    }
}

/// One pattern at one place.
struct Matcher<'a> {
    pattern: &'a Pattern,
    pointer: &'a str,
    variables: &'a Variables,
    outcome: Comparison,
}

impl Matcher<'_> {
    fn run(&mut self, actual: Option<&Value>) -> Result<(), RenderError> {
        let (pointer, variables) = (self.pointer, self.variables);
        match (&self.pattern.kind, actual) {
            (Kind::Absent | Kind::Optional(_), None) => {}
            (Kind::Optional(inner), Some(_)) => self.descend(inner, actual, pointer)?,
            (Kind::Not(inner), _) => {
                self.require(!inner.compare(actual, pointer, variables)?.holds(), actual)
            }
            (Kind::AllOf(branches), _) => branches
                .iter()
                .try_for_each(|branch| self.descend(branch, actual, pointer))?,
            (Kind::AnyOf(branches), _) => self.any_of(branches, actual)?,
            (Kind::Exact(template), _) => {
                self.exact(Some(&template.render(variables)?), actual, pointer)
            }
            (Kind::Capture(name), Some(value)) => self
                .outcome
                .captures
                .push((name.clone(), Packed::new(value))),
            (Kind::Type(names), Some(value)) => {
                self.require(names.iter().any(|name| has_type(value, name)), actual)
            }
            (Kind::Object(members), Some(Value::Object(object))) => {
                for (key, member) in members {
                    let key = key.render_text(variables)?;
                    self.descend(member, object.get(&key), &child_pointer(pointer, &key))?;
                }
            }
            (Kind::Array(patterns), Some(Value::Array(items))) => {
                for (index, pattern) in patterns.iter().enumerate().take(items.len()) {
                    self.descend(pattern, items.get(index), &child_pointer(pointer, index))?;
                }
                if patterns.len() != items.len() {
                    self.differ(
                        pointer,
                        text::count(patterns.len(), "element"),
                        describe_length(items),
                    );
                }
            }
            (Kind::Each(inner), Some(Value::Array(items))) => self.each(inner, items)?,
            (Kind::Elements { wanted, exhaustive }, Some(Value::Array(items))) => {
                self.elements(wanted, *exhaustive, items)?
            }
            (Kind::Length(inner), Some(value @ Value::Array(items))) => {
                self.length(inner, items.len(), value)?
            }
            (Kind::Length(inner), Some(value @ Value::String(text))) => {
                self.length(inner, text.chars().count(), value)?
            }
            (Kind::Regex(template), Some(Value::String(text))) => {
                let regex = regex::Regex::new(&template.render_quoting(variables, regex::escape)?);
                let regex = regex.map_err(|error| error.to_string())?;
                let groups = regex.captures(text);
                self.require(groups.is_some(), actual);
                let named = regex.capture_names().flatten().filter_map(|name| {
                    Some((
                        name.to_owned(),
                        Packed::new(&groups.as_ref()?.name(name)?.as_str().into()),
                    ))
                });
                self.outcome.captures.extend(named);
            }
            (Kind::Version(template), Some(Value::String(text))) => {
                self.require(
                    template
                        .render_text(variables)?
                        .parse::<VersionRequirement>()?
                        .matches(text),
                    actual,
                );
            }
            (Kind::Json(inner), Some(Value::String(text))) => {
                match json::parse(text, json::USUAL_DEPTH) {
                    Ok(parsed) => self.descend(inner, Some(&parsed), pointer)?,
                    Err(_) => self.require(false, actual),
                }
            }
            (Kind::Compare { orders, bound, .. }, Some(Value::Number(number))) => {
                let bound = match bound.render(variables)? {
                    Value::Number(bound) => bound,
                    // `--var` and the environment give numbers as text.
                    other => other
                        .as_str()
                        .and_then(|text| text.parse().ok())
                        .ok_or(format!("{other} is not a number"))?,
                };
                self.require(
                    json::compare_numbers(number, &bound)
                        .is_some_and(|order| orders.contains(&order)),
                    actual,
                );
            }
            (Kind::Schema(validator), Some(value)) => {
                for error in validator.iter_errors(value) {
                    let expected =
                        format!("a value that fits `{}` of the schema", error.schema_path());
                    let message = error.masked_with(json::brief(error.instance()));
                    let actual = text::clip(&message.to_string(), 300).into_owned();
                    self.differ(
                        &format!("{pointer}{}", error.instance_path()),
                        expected,
                        actual,
                    );
                }
            }
            _ => self.require(false, actual),
        }
        Ok(())
    }

    fn descend(
        &mut self,
        pattern: &Pattern,
        actual: Option<&Value>,
        pointer: &str,
    ) -> Result<(), RenderError> {
        self.outcome
            .absorb(pattern.compare(actual, pointer, self.variables)?);
        Ok(())
    }

    fn differ(&mut self, pointer: &str, expected: String, actual: String) {
        let line = Some(self.pattern.line);
        self.outcome
            .differences
            .push(Difference::new(pointer, line, expected, actual));
    }

    fn require(&mut self, holds: bool, actual: Option<&Value>) {
        if !holds {
            self.differ(
                self.pointer,
                self.pattern.describe(self.variables),
                show(actual),
            );
        }
    }

    fn any_of(&mut self, branches: &[Pattern], actual: Option<&Value>) -> Result<(), RenderError> {
        for branch in branches {
            let comparison = branch.compare(actual, self.pointer, self.variables)?;
            if comparison.holds() {
                self.outcome.absorb(comparison);
                return Ok(());
            }
        }
        self.require(false, actual);
        Ok(())
    }

    fn exact(&mut self, expected: Option<&Value>, actual: Option<&Value>, pointer: &str) {
        match (expected, actual) {
            (Some(expected), Some(actual)) if json::same(expected, actual) => {}
            (Some(Value::Object(expected)), Some(Value::Object(actual))) => {
                for key in expected
                    .keys()
                    .chain(actual.keys().filter(|key| !expected.contains_key(*key)))
                {
                    self.exact(
                        expected.get(key),
                        actual.get(key),
                        &child_pointer(pointer, key),
                    );
                }
            }
            (Some(Value::Array(expected)), Some(Value::Array(actual))) => {
                for index in 0..expected.len().max(actual.len()) {
                    self.exact(
                        expected.get(index),
                        actual.get(index),
                        &child_pointer(pointer, index),
                    );
                }
            }
            (Some(Value::String(old)), Some(Value::String(new))) => {
                let is_contents = contents::is_at(pointer, new) || contents::is_at("", old);
                let (expected, actual) = if is_contents || old.len().max(new.len()) <= 160 {
                    (show(expected), show(actual))
                } else {
                    from_first_change(old, new)
                };
                self.outcome.differences.push(Difference {
                    text_diff: text_diff(pointer, old, new),
                    ..Difference::new(pointer, Some(self.pattern.line), expected, actual)
                });
            }
            _ => self.differ(pointer, show(expected), show(actual)),
        }
    }

    fn length(&mut self, inner: &Pattern, length: usize, value: &Value) -> Result<(), RenderError> {
        let comparison = inner.compare(Some(&length.into()), self.pointer, self.variables)?;
        if comparison.holds() {
            self.outcome.absorb(comparison);
        } else {
            let actual = format!("a length of {length}: {}", json::brief(value));
            self.differ(self.pointer, self.pattern.describe(self.variables), actual);
        }
        Ok(())
    }

    /// A capture under `$$each` keeps an array, with one value for each element.
    fn each(&mut self, inner: &Pattern, items: &[Value]) -> Result<(), RenderError> {
        let mut gathered: HashMap<String, Vec<Packed>> = inner
            .captures()
            .into_iter()
            .map(|name| (name.to_owned(), Vec::new()))
            .collect();
        for (index, item) in items.iter().enumerate() {
            let comparison = inner.compare(
                Some(item),
                &child_pointer(self.pointer, index),
                self.variables,
            )?;
            self.outcome.differences.extend(comparison.differences);
            for (name, value) in comparison.captures {
                gathered.entry(name).or_default().push(value);
            }
        }
        self.outcome.captures.extend(
            gathered
                .into_iter()
                .map(|(name, values)| (name, Packed::array(values))),
        );
        Ok(())
    }

    fn elements(
        &mut self,
        wanted: &Elements,
        exhaustive: bool,
        items: &[Value],
    ) -> Result<(), RenderError> {
        let mut taken = vec![false; items.len()];
        let mut missing = Vec::new();
        match wanted {
            Elements::Patterns(patterns) => {
                let fits = patterns
                    .iter()
                    .map(|pattern| self.fitting(pattern, items))
                    .collect::<Result<Vec<_>, _>>()?;
                for (pattern, element) in patterns.iter().zip(assign(&fits, items.len())) {
                    match element {
                        Some(index) => {
                            taken[index] = true;
                            self.descend(pattern, items.get(index), self.pointer)?;
                        }
                        None => missing.push(pattern.describe(self.variables)),
                    }
                }
            }
            // Literals are paired by hash, as two lists of 10,000 tools may be compared.
            Elements::Values(template) => {
                let values = template.render(self.variables)?;
                let mut free: HashMap<u64, Vec<usize>> = HashMap::new();
                items.iter().enumerate().for_each(|(index, item)| {
                    free.entry(json::fingerprint(item)).or_default().push(index)
                });
                for value in values
                    .as_array()
                    .ok_or_else(|| format!("{} is not an array", json::brief(&values)))?
                {
                    let candidates = free.entry(json::fingerprint(value)).or_default();
                    match candidates
                        .iter()
                        .rposition(|index| json::same(&items[*index], value))
                    {
                        Some(position) => taken[candidates.swap_remove(position)] = true,
                        None => missing.push(json::brief(value)),
                    }
                }
            }
        }
        if !missing.is_empty() {
            let actual = format!("none to spare among {}", describe_length(items));
            missing.into_iter().for_each(|wanted| {
                self.differ(self.pointer, format!("an element {wanted}"), actual.clone())
            });
        }
        for index in (0..items.len()).filter(|index| exhaustive && !taken[*index]) {
            self.differ(
                &child_pointer(self.pointer, index),
                show(None),
                show(items.get(index)),
            );
        }
        Ok(())
    }

    fn fitting(&self, pattern: &Pattern, items: &[Value]) -> Result<Vec<usize>, RenderError> {
        let mut fits = Vec::new();
        for (index, item) in items.iter().enumerate() {
            if pattern.compare(Some(item), "", self.variables)?.holds() {
                fits.push(index);
            }
        }
        Ok(fits)
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => json::type_name(value) == name,
    }
}

fn show(value: Option<&Value>) -> String {
    value.map_or_else(|| "nothing".to_owned(), json::brief)
}

fn describe_length(items: &[Value]) -> String {
    let start: Value = items.iter().take(20).cloned().collect();
    format!(
        "{}: {}",
        text::count(items.len(), "element"),
        json::brief(&start)
    )
}

/// Both strings from shortly before their first difference, which clipping would hide.
fn from_first_change(expected: &str, actual: &str) -> (String, String) {
    let shared = expected
        .bytes()
        .zip(actual.bytes())
        .take_while(|(a, b)| a == b)
        .count();
    let cuts = [expected, actual].map(|text| secrets::cut_before(text, shared.saturating_sub(30)));
    let start = cuts[0].min(cuts[1]);
    let tail = |text: &str| {
        format!(
            "{}{}",
            if start > 0 { "…" } else { "" },
            json::brief(&text[start..].into())
        )
    };
    (tail(expected), tail(actual))
}
