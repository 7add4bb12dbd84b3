//! How much work a schema may cause. Each error completes the sentence "the schema ...".

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;

use super::outline::{Outline, Slot, Subschema};

/// JSON values in one schema.
const VALUES: usize = 100_000;
/// Levels of JSON in one schema.
const NESTING: usize = 120;
/// The paths to all of them, added up: a compiled keyword keeps its own.
const PATH_BYTES: usize = 16 << 20;
/// Subschemas once every reference is written out, with recursion followed once.
const EXPANDED: usize = 1_000_000;
/// Subschemas that apply one another in a row, references included.
const CHAIN: usize = 500;
/// Applications of a subschema to a part of one value.
const STEPS: usize = 2_000_000;
/// The same, one inside another.
const STEP_DEPTH: usize = 2_500;
/// Bytes of a value that the explanation of a mismatch may copy.
const COPIED_BYTES: usize = 32 << 20;
/// What one error of that explanation takes beside its copy.
const ERROR_BYTES: usize = 1024;
/// Bytes for all the compiled patterns of one schema.
const REGEX_BYTES: usize = 16 << 20;
/// Backtracking steps in one match.
const BACKTRACKS: usize = 100_000;
/// The watchdog on matching the patterns of one schema against one value.
const REGEX_TIME: Duration = Duration::from_secs(2);
/// Matches that may still run after their watchdog fired.
pub(super) const OVERDUE_MATCHES: usize = 2;
/// The part of a base URI that tells documents apart.
pub(super) const URI_BYTES: usize = 512;
/// Enough stack for `STEP_DEPTH`.
pub(super) const STACK_BYTES: usize = 64 << 20;

/// A factor on the bounds of size, steps and time. Those of depth stay, since the stack is sized for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Budget(u16);

impl Default for Budget {
    fn default() -> Self {
        Self(1)
    }
}

impl Budget {
    pub(crate) const LARGEST: u16 = 100;

    pub(crate) fn new(factor: usize) -> Self {
        Self(factor.clamp(1, Self::LARGEST.into()) as u16)
    }

    pub(crate) fn times(self, bound: usize) -> usize {
        bound.saturating_mul(self.0.into())
    }

    /// Fails, with the text that `excess` makes of the bound, if `amount` is beyond it.
    fn check(
        self,
        amount: usize,
        bound: usize,
        excess: impl FnOnce(usize) -> String,
    ) -> Result<(), String> {
        match self.times(bound) {
            most if amount > most => Err(Self::exceeded(excess(most))),
            _ => Ok(()),
        }
    }

    /// Points at the option that raises the bound in `excess`.
    pub(crate) fn exceeded(excess: String) -> String {
        excess + " (`--schema-budget`)"
    }

    pub(super) fn check_size(self, schema: &Value) -> Result<(), String> {
        let mut size = Size {
            budget: self,
            ..Size::default()
        };
        size.add(schema, 1, 0)
    }

    pub(super) fn check_links(self, links: usize) -> Result<(), String> {
        self.check(links, EXPANDED, |most| {
            format!("expands to more than {most} subschemas")
        })
    }

    pub(super) fn too_many_steps(self) -> String {
        let most = self.times(STEPS);
        Self::exceeded(format!("takes more than {most} steps to check this value"))
    }

    pub(super) fn backtracks(self) -> usize {
        self.times(BACKTRACKS)
    }

    pub(super) fn regex_time(self) -> Duration {
        REGEX_TIME * self.0.into()
    }
}

#[derive(Default)]
struct Size {
    budget: Budget,
    values: usize,
    path_bytes: usize,
}

impl Size {
    fn add(&mut self, value: &Value, depth: usize, path: usize) -> Result<(), String> {
        self.values += 1;
        self.path_bytes += path;
        self.budget.check(self.values, VALUES, |most| {
            format!("holds more than {most} values")
        })?;
        if depth > NESTING {
            return Err(format!("is nested more than {NESTING} levels deep"));
        }
        self.budget.check(self.path_bytes, PATH_BYTES, |most| {
            format!("has paths that add up to more than {most} bytes")
        })?;
        match value {
            Value::Object(members) => members
                .iter()
                .try_for_each(|(key, member)| self.add(member, depth + 1, path + key.len())),
            _ => parts(value).try_for_each(|item| self.add(item, depth + 1, path)),
        }
    }
}

/// The memory that each compiled regex may take. Lookaround splits a pattern into several.
pub(super) fn regex_bytes(outline: &Outline<'_>) -> usize {
    let patterns: HashSet<&str> = outline.patterns().map(|(_, pattern)| pattern).collect();
    let splits = |pattern: &str| -> usize {
        let marks = ["(?=", "(?!", "(?<", r"\b", r"\B", r"\1", r"\k"];
        marks.iter().map(|mark| pattern.matches(mark).count()).sum()
    };
    let regexes: usize = patterns.iter().map(|p| 1 + 2 * splits(p)).sum();
    outline.budget.times(REGEX_BYTES) / regexes.max(1)
}

fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|map| map.values());
    members.chain(value.as_array().into_iter().flatten())
}

impl Subschema<'_> {
    /// Whether it applies to the very value that its parent applies to.
    fn is_in_place(&self) -> bool {
        matches!(
            self.keyword,
            "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else"
        ) || self.keyword.starts_with("depend")
    }

    /// How often its in-place subschemas run: `unevaluated*` runs them again.
    fn passes(&self) -> usize {
        let rerun = ["unevaluatedProperties", "unevaluatedItems"];
        1 + usize::from(rerun.iter().any(|key| self.value.get(key).is_some()))
    }
}

#[derive(Clone, Copy)]
enum Visit {
    Unseen,
    Open,
    Done { size: usize, height: usize },
}

impl Outline<'_> {
    /// Fails, naming the bound, if references loop on one value or multiply without measure.
    pub(crate) fn check_expansion(&self) -> Result<(), String> {
        let mut visits = vec![Visit::Unseen; self.nodes.len()];
        self.expand(0, 0, false, &mut visits)?;
        let reached: Vec<usize> = (0..visits.len())
            .filter(|index| !matches!(visits[*index], Visit::Unseen))
            .collect();
        visits.fill(Visit::Unseen);
        reached
            .into_iter()
            .try_for_each(|index| self.expand(index, 0, true, &mut visits).map(drop))
    }

    /// The size and height of a subschema with its references written out.
    fn expand(
        &self,
        index: usize,
        depth: usize,
        in_place_only: bool,
        visits: &mut [Visit],
    ) -> Result<(usize, usize), String> {
        let node = &self.nodes[index];
        let too_long = || format!("chains more than {CHAIN} subschemas and references");
        match visits[index] {
            Visit::Done { size, height } => return Ok((size, height)),
            Visit::Open if in_place_only => {
                let pointer = self.pointer(node);
                return Err(format!("has references that loop forever at `#{pointer}`"));
            }
            Visit::Open => return Ok((1, 1)),
            Visit::Unseen if depth > CHAIN => return Err(too_long()),
            Visit::Unseen => visits[index] = Visit::Open,
        }
        let (mut size, mut height) = (1, 1);
        let applied = node.children.iter().filter(|child| {
            let child = &self.nodes[**child];
            let is_definition = matches!(child.keyword, "$defs" | "definitions");
            child.is_in_place() || !(in_place_only || is_definition)
        });
        let passes = if in_place_only { node.passes() } else { 1 };
        for next in applied.chain(&node.targets) {
            let (inner_size, inner_height) =
                self.expand(*next, depth + 1, in_place_only, visits)?;
            size += inner_size * passes;
            height = height.max(inner_height + 1);
            self.budget.check_links(size)?;
        }
        if height > CHAIN {
            return Err(too_long());
        }
        visits[index] = Visit::Done { size, height };
        Ok((size, height))
    }
}

/// Counts the most work that validating `value` can take. Returns whether a mismatch can also be
/// explained: the errors of each `anyOf` and `oneOf` branch hold copies of the value.
pub(super) fn check_validation(outline: &Outline<'_>, value: &Value) -> Result<bool, String> {
    let mut meter = Meter {
        outline,
        steps: 0,
        copied: 0,
    };
    meter.apply(outline.root(), value, 0, false)?;
    Ok(meter.can_copy())
}

struct Meter<'a> {
    outline: &'a Outline<'a>,
    steps: usize,
    copied: usize,
}

impl Meter<'_> {
    fn can_copy(&self) -> bool {
        self.copied <= self.outline.budget.times(COPIED_BYTES)
    }

    fn apply(
        &mut self,
        node: &Subschema<'_>,
        value: &Value,
        depth: usize,
        in_branch: bool,
    ) -> Result<(), String> {
        let length = |keyword| node.value[keyword].as_array().map_or(0, Vec::len);
        let text_bytes = value.as_str().map_or(0, str::len);
        self.steps += 1 + (node.children.len() + length("required")) / 8;
        self.steps += length("enum") / 16 + text_bytes / 1024;
        if node.value["uniqueItems"] == true {
            self.steps += weight(value) / 256;
        }
        if self.steps > self.outline.budget.times(STEPS) {
            return Err(self.outline.budget.too_many_steps());
        }
        if depth > STEP_DEPTH {
            return Err(format!(
                "goes more than {STEP_DEPTH} steps deep into this value"
            ));
        }
        if in_branch && self.can_copy() {
            self.copied += (ERROR_BYTES + weight(value)) * (1 + length("required"));
        }
        let nodes = &self.outline.nodes;
        for _ in 0..node.passes() {
            for target in &node.targets {
                self.apply(&nodes[*target], value, depth + 1, in_branch)?;
            }
        }
        for child in node.children.iter().map(|child| &nodes[*child]) {
            let in_branch = in_branch || matches!(child.keyword, "anyOf" | "oneOf");
            let mut apply = |part: &Value| self.apply(child, part, depth + 1, in_branch);
            match (child.keyword, &child.slot, value) {
                _ if child.is_in_place() => (0..node.passes()).try_for_each(|_| apply(value)),
                ("properties", Slot::Name(name), _) => value.get(name).map_or(Ok(()), apply),
                ("items" | "prefixItems", Slot::Index(i), _) => value.get(i).map_or(Ok(()), apply),
                ("propertyNames", _, Value::Object(members)) => {
                    members.keys().try_for_each(|key| apply(&key[..].into()))
                }
                ("additionalProperties" | "unevaluatedProperties", _, Value::Object(members)) => {
                    let declared = &node.value["properties"];
                    members
                        .iter()
                        .filter(|(key, _)| declared.get(key).is_none())
                        .try_for_each(|(_, member)| apply(member))
                }
                ("patternProperties", _, Value::Object(_))
                | (
                    "items" | "additionalItems" | "unevaluatedItems" | "contains",
                    _,
                    Value::Array(_),
                ) => parts(value).try_for_each(apply),
                _ => Ok(()),
            }?;
        }
        Ok(())
    }
}

/// Roughly the bytes that a copy of the value takes.
fn weight(value: &Value) -> usize {
    let own = match value {
        Value::String(text) => text.len(),
        Value::Object(members) => members.keys().map(|key| 64 + key.len()).sum(),
        _ => 0,
    };
    64 + own + parts(value).map(weight).sum::<usize>()
}
