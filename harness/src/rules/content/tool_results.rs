//! What a finished tool call returns, held against what the tool's listing promised.

use std::collections::HashMap;

use serde_json::Value;

use super::place::Place;
use super::schema_advice::WITHIN_BOUNDS;
use crate::json::schema::{self, Validity};
use crate::json::{self, Unparsed, brief, elements, same};
use crate::protocol::Level;
use crate::rules::{Notes, Rule};

/// The size at which hosts are known to refuse a result.
const LARGE_RESULT_BYTES: usize = 1 << 20;
/// Output schemas kept for one connection. Tools beyond it go unjudged.
const KEPT_SCHEMA_BYTES: usize = 16 << 20;

rules! {
    CONFORMS = Rule::specified(
        "tools/structured-content-conforms",
        "A tool with an output schema returns structured content that fits it",
        "The schema and the handler have drifted apart, and clients discard the result. Derive both from one type, or remove `outputSchema`.",
    );
    TEXT_COPY = Rule::specified(
        "tools/structured-content-text-copy",
        "Structured content comes with its JSON in a text block",
        "Clients that ignore `structuredContent` see only the text. Add a text block that holds the same value, serialized.",
    );
    RESULT_SIZE = Rule::own(
        Level::Advice,
        "tools/result-size",
        "A tool's result stays under 1 MiB",
        "Hosts refuse or cut results of this size. Return a page or a summary, or link to a resource.",
    );
}

/// The output schemas last listed on a connection, as text, which takes the least memory.
#[derive(Default)]
pub(super) struct OutputSchemas {
    by_tool: HashMap<String, String>,
    bytes: usize,
}

impl OutputSchemas {
    pub(super) fn listed(&mut self, tools: &Value) {
        for tool in elements(tools) {
            let Some(name) = tool["name"].as_str() else {
                continue;
            };
            let weight = |schema: &String| 64 + name.len() + schema.len();
            self.bytes -= self.by_tool.remove(name).as_ref().map_or(0, weight);
            let schema = tool.get("outputSchema").filter(|schema| schema.is_object());
            if let Some(schema) = schema.map(Value::to_string)
                && self.bytes + weight(&schema) <= KEPT_SCHEMA_BYTES
            {
                self.bytes += weight(&schema);
                self.by_tool.insert(name.to_owned(), schema);
            }
        }
    }

    /// Judges the structured content of a finished call of `tool`.
    pub(super) fn called(&self, tool: &str, result: &Value, at: &Place<'_>, notes: &mut Notes) {
        let structured = result.get("structuredContent");
        let is_mistyped = structured.is_some_and(|s| !s.is_object() && !notes.revision.is_modern());
        // Those faults have been blamed on the result's shape.
        if is_mistyped || !result["content"].is_array() || !notes.applies(&CONFORMS) {
            return;
        }
        let failed = result.get("isError").is_some_and(|flag| *flag != false);
        let at = at.member("structuredContent");
        let schema = self.by_tool.get(tool);
        let fits = match (schema, structured) {
            (Some(schema), Some(value)) => conforms(schema, value, failed, &at, notes),
            (Some(_), None) if !failed => notes.check(&CONFORMS, false, || {
                at.violation(format!(
                    "`{tool}` has an `outputSchema`, but returned no `structuredContent`"
                ))
            }),
            _ => true,
        };
        if let Some(value) = structured.filter(|_| fits && !failed) {
            let mut texts = elements(&result["content"])
                .iter()
                .filter_map(|block| block["text"].as_str());
            let has_member = text_holds_only_member(result, value);
            // SDKs put what is no object in `{"result": …}` and write it bare as text, which the author cannot change.
            let is_wrapper = has_member && value.get("result").is_some();
            let has_copy = is_wrapper || texts.any(|text| may_spell(text, value));
            notes.check(&TEXT_COPY, has_copy, || {
                let level = if has_member {
                    Level::Advice
                } else {
                    Level::Should
                };
                let message = format!("no text block of `{tool}` holds {}", brief(value));
                at.violation(message).at_most(level)
            });
        }
    }
}

/// Returns false if the value is known not to fit.
fn conforms(schema: &str, value: &Value, failed: bool, at: &Place<'_>, notes: &mut Notes) -> bool {
    // A schema that is too deep to read back, or does not compile, is blamed where it is listed.
    let Ok(schema) = json::parse(schema, json::USUAL_DEPTH) else {
        return true;
    };
    match schema::validate(&schema, value, notes.budget) {
        Validity::Valid => notes.held(&CONFORMS),
        Validity::Unusable(_) => {}
        Validity::TooCostly(excess) => {
            let fault = format!("was not checked, because the output schema {excess}");
            notes.broke(&WITHIN_BOUNDS, at.field_violation(fault));
        }
        Validity::Invalid(mismatch) => {
            let fault = format!(
                "does not fit the output schema at `#{}`: {}",
                mismatch.pointer, mismatch.message
            );
            let mut violation = at
                .violation(at.field_violation(fault).message)
                .at(at.pointer() + &mismatch.pointer);
            if failed {
                violation.subject = violation
                    .subject
                    .in_phase(crate::run_log::Phase::ErrorResult);
                violation = violation.at_most(Level::Should).hint(
                    "Some clients validate error results too, and then hide the real error. Leave `structuredContent` out when `isError` is true.",
                );
            }
            notes.broke(&CONFORMS, violation);
            return false;
        }
    }
    true
}

/// Whether `value` has one member, which the text blocks hold. A client that reads only the text then misses nothing.
fn text_holds_only_member(result: &Value, value: &Value) -> bool {
    let members = value.as_object().filter(|members| members.len() == 1);
    let Some(inner) = members.and_then(|members| members.values().next()) else {
        return false;
    };
    let blocks = elements(&result["content"]);
    let holds = |block: &Value, value: &Value| {
        block["text"]
            .as_str()
            .is_some_and(|text| *value == text || may_spell(text, value))
    };
    let is_spread = |items: &[&Value]| {
        items.len() == blocks.len()
            && blocks
                .iter()
                .zip(items)
                .all(|(block, item)| holds(block, item))
    };
    blocks.iter().any(|block| holds(block, inner))
        || inner
            .as_array()
            .is_some_and(|items| is_spread(&Vec::from_iter(items)))
        || is_spread(&flattened(inner))
}

/// What the Python SDK writes a block for: each item of a list at any depth, but for null.
fn flattened(value: &Value) -> Vec<&Value> {
    let (mut items, mut pending) = (Vec::new(), vec![value]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Null => {}
            Value::Array(inner) => pending.extend(inner.iter().rev()),
            _ => items.push(value),
        }
    }
    items
}

/// Whether `text` is the JSON of `value`, or is too deep to tell.
fn may_spell(text: &str, value: &Value) -> bool {
    match json::parse(text, json::USUAL_DEPTH) {
        Ok(copy) => same(&copy, value),
        Err(Unparsed::TooDeep) => true,
        Err(Unparsed::Invalid) => false,
    }
}

/// `line_bytes` is the size of the text that held the result, and perhaps others.
pub(super) fn size(result: &Value, line_bytes: usize, at: &Place<'_>, notes: &mut Notes) {
    let bytes = match line_bytes {
        0..=LARGE_RESULT_BYTES => line_bytes,
        _ => result.to_string().len(),
    };
    notes.check(&RESULT_SIZE, bytes <= LARGE_RESULT_BYTES, || {
        at.field_violation(format!("takes {bytes} bytes"))
    });
}
