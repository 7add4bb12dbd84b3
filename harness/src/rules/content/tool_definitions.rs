//! A listed tool's name and schemas.

use serde_json::Value;

use super::place::Place;
use super::shape::Shape::{Map, Object, Such, Word};
use super::shape::{Judge, OBJECT, Shape, TEXTS, optional, required};
use super::{header_annotations, schema_advice, schema_clarity};
use crate::json::brief;
use crate::json::schema::{Dialect, Outline, declared_dialect};
use crate::protocol::Revision::{V2025_06_18, V2025_11_25};
use crate::rules::Rule;

const VALID_HINT: &str = "Correct the keyword, or name the dialect that the schema is written in with `$schema`. Common slips are a language's type names, `required: true` on a property, and draft-07's array form of `items`.";

rules! {
    INPUT_ROOT = Rule::specified(
        "tools/input-schema-root-object",
        "An input schema has the type `object`",
        "Send `{\"type\": \"object\"}` even for a tool without parameters. If the schema came out empty, the schema library and its converter are probably of mismatched versions.",
    );
    OUTPUT_ROOT = Rule::specified(
        "tools/output-schema-root-object",
        "An output schema has the type `object`",
        "Before 2026-07-28 other results have to be wrapped in an object, in the schema and in `structuredContent` alike.",
    );
    INPUT_VALID = Rule::specified("tools/input-schema-valid", "An input schema is valid in its dialect", VALID_HINT);
    INPUT_VALID_ADVISORY = Rule::specified("tools/input-schema-valid-advisory", "An input schema is valid in some dialect", VALID_HINT);
    OUTPUT_VALID = Rule::specified("tools/output-schema-valid", "An output schema is valid in its dialect", VALID_HINT);
    NAME_LENGTH = Rule::specified(
        "tools/name-length",
        "A tool's name has 1 to 128 characters",
        "Give the tool a short name, and move the wording to `title` or `description`.",
    );
    NAME_CHARACTERS = Rule::specified(
        "tools/name-characters",
        "A tool's name holds only ASCII letters, digits, `_`, `-` and `.`",
        "Model APIs refuse other characters. Replace them with `_`, and put the display name in `title`.",
    );
}

pub(super) static OBJECT_SCHEMA: Shape = Object(&[required("type", Word(&["object"]))]);

/// What the protocol's own schema says about a tool's, up to 2025-11-25.
pub(super) static PROTOCOL_KEYWORDS: Shape = Object(&[
    optional(
        "properties",
        Map(&Such("a schema", |s| s.is_object() || s.is_boolean())),
    ),
    optional("required", TEXTS),
]);

/// Judges a tool that is an object. `list_rule` is the rule on the shape of the list.
pub(super) fn tool(judge: &mut Judge<'_>, tool: &Value, at: &Place<'_>, list_rule: &'static Rule) {
    if let Some(text) = tool["name"].as_str() {
        name(judge, text, &at.member("name"));
    }
    let revision = judge.revision();
    if let Some(schema) = tool.get("inputSchema") {
        let at = at.member("inputSchema");
        let root_fits = judge.shape(&OBJECT_SCHEMA, schema, &at, &INPUT_ROOT);
        let valid = if revision >= V2025_11_25 {
            &INPUT_VALID
        } else {
            &INPUT_VALID_ADVISORY
        };
        let violations = judge.violations();
        if let Some(outline) = inside(judge, schema, root_fits, &at, list_rule, valid) {
            // What is unclear about a broken schema is no second fault.
            if root_fits && judge.violations() == violations {
                schema_clarity::judge(judge, &outline, &at);
            }
            schema_advice::portable_patterns(judge, &outline, &at);
            header_annotations::judge(judge, &outline, &at);
        }
    }
    if let Some(schema) = tool.get("outputSchema").filter(|_| revision >= V2025_06_18) {
        let at = at.member("outputSchema");
        let root_fits = if revision.is_modern() {
            judge.shape(&OBJECT, schema, &at, list_rule)
        } else {
            judge.shape(&OBJECT_SCHEMA, schema, &at, &OUTPUT_ROOT)
        };
        inside(judge, schema, root_fits, &at, list_rule, &OUTPUT_VALID);
    }
}

fn name(judge: &mut Judge<'_>, name: &str, at: &Place<'_>) {
    let length = name.chars().count();
    let quoted = || brief(&name.into());
    judge.check(&NAME_LENGTH, (1..=128).contains(&length), || {
        at.violation(format!("the name {} has {length} characters", quoted()))
    });
    let odd = name
        .chars()
        .find(|c| !c.is_ascii_alphanumeric() && !"_-.".contains(*c));
    judge.check(&NAME_CHARACTERS, odd.is_none(), || {
        at.violation(format!(
            "the name {} holds {:?}",
            quoted(),
            odd.unwrap_or_default()
        ))
    });
}

/// Judges what is inside a schema, and returns it taken apart if it is within bounds.
fn inside<'a>(
    judge: &mut Judge<'_>,
    schema: &'a Value,
    root_fits: bool,
    at: &Place<'_>,
    list_rule: &'static Rule,
    valid_rule: &'static Rule,
) -> Option<Outline<'a>> {
    schema.as_object()?;
    let fixes_dialect = judge.revision() >= V2025_11_25;
    let keywords_fit = fixes_dialect || judge.shape(&PROTOCOL_KEYWORDS, schema, at, list_rule);
    let outline = schema_advice::outline(judge, schema, at)?;
    // A schema that is embedded with its own `$id` may be in a dialect of its own.
    let mut embedded = outline.subschemas().iter().skip(1).map(|node| node.value);
    let is_mixed = embedded.any(|inner| {
        inner["$id"].is_string()
            && inner["$schema"].is_string()
            && inner["$schema"] != schema["$schema"]
    });
    let dialects = match declared_dialect(schema).map(|known| known.filter(|_| !is_mixed)) {
        Some(Some(dialect)) => std::slice::from_ref(dialect),
        declared if declared.is_some() || is_mixed => {
            // No meta-schema can be applied, but this revision's own schema still fixes the keywords.
            if judge.revision() == V2025_11_25 {
                judge.shape(&PROTOCOL_KEYWORDS, schema, at, list_rule);
            }
            return Some(outline);
        }
        _ if fixes_dialect => &Dialect::all()[..1],
        _ => Dialect::all(),
    };
    if keywords_fit && judge.notes.applies(valid_rule) {
        let mismatches: Option<Vec<_>> = dialects.iter().map(|d| d.mismatch(&outline)).collect();
        match mismatches.as_deref() {
            // A wrong root type has been blamed.
            Some([first, ..]) if !root_fits && first.pointer == "/type" => {}
            Some([first, ..]) => judge.broke(valid_rule, || {
                let fault = format!(
                    "is not valid JSON Schema {} at `#{}`: {}",
                    dialects[0].name, first.pointer, first.message
                );
                at.field_violation(fault).at(at.pointer() + &first.pointer)
            }),
            _ => judge.notes.held(valid_rule),
        }
    }
    Some(outline)
}
