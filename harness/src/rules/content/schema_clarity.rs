//! Input schemas that are valid, and still mislead a model or ask for the impossible.

use serde_json::Value;

use super::place::Place;
use super::schema_advice::violation_in;
use super::shape::{Judge, is_integer};
use crate::json::schema::{Outline, Subschema};
use crate::json::{brief, compare_numbers, elements, same, type_name};
use crate::protocol::Level;
use crate::rules::Rule;

rules! {
    TYPED = Rule::own(
        Level::Advice,
        "tools/schema-properties-typed",
        "Each property of an input schema says what type it takes",
        "Without a `type`, hosts and models send a string where an object or a number is needed. Give the parameter a type, and an array its `items`.",
    );
    CONSISTENT = Rule::own(
        Level::Advice,
        "tools/schema-consistent",
        "An input schema does not contradict itself",
        "A model that follows one keyword breaks the other. Make them agree; for a default of null, add \"null\" to the type or leave the default out.",
    );
}

/// Keywords from which a reader can tell the type.
const SAY_TYPE: [&str; 9] = [
    "type",
    "$ref",
    "$dynamicRef",
    "enum",
    "const",
    "anyOf",
    "oneOf",
    "allOf",
    "if",
];

/// Keywords under which a subschema describes a value by itself, rather than refining another subschema.
const DESCRIBE: [&str; 7] = [
    "",
    "properties",
    "items",
    "prefixItems",
    "additionalProperties",
    "$defs",
    "definitions",
];

const BOUNDS: [(&str, &str); 4] = [
    ("minimum", "maximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
    ("minProperties", "maxProperties"),
];

/// Reports the first fault of each kind in a schema that is valid.
pub(super) fn judge(judge: &mut Judge<'_>, outline: &Outline<'_>, at: &Place<'_>) {
    let nodes = || {
        outline
            .subschemas()
            .iter()
            .filter(|node| stands_alone(outline, node))
    };
    let mut report = |rule, found: Option<(&Subschema<'_>, String)>| match found {
        Some((node, fault)) => judge.broke(rule, || {
            let fault = match outline.property_name(node) {
                Some(name) => format!("has the property {}, which {fault}", brief(&name.into())),
                None => fault,
            };
            violation_in(outline, node, "", at, &fault)
        }),
        None if outline.subschemas().len() > 1 => judge.notes.held(rule),
        None => {}
    };
    let mut properties = nodes().filter(|node| node.keyword == "properties");
    report(
        &TYPED,
        properties.find_map(|node| Some((node, missing_type(node.value)?.to_owned()))),
    );
    report(
        &CONSISTENT,
        nodes().find_map(|node| Some((node, contradiction(node.value)?))),
    );
}

fn stands_alone(outline: &Outline<'_>, node: &Subschema<'_>) -> bool {
    // A branch with a type of its own is how generators write an optional or a union.
    let is_branch = ["anyOf", "oneOf"].contains(&node.keyword) && node.value.get("type").is_some();
    node.value.is_object()
        && outline.parent(node).is_none_or(|parent| {
            let describes = DESCRIBE.contains(&node.keyword)
                || (is_branch && parent.value.get("properties").is_none());
            describes && stands_alone(outline, parent)
        })
}

fn missing_type(schema: &Value) -> Option<&'static str> {
    let has_any = |keywords: &[&str]| keywords.iter().any(|name| schema.get(name).is_some());
    if !has_any(&SAY_TYPE) {
        return Some("has no `type`");
    }
    let is_bare_array = schema["type"] == "array"
        && !has_any(&["items", "prefixItems", "contains"])
        && !has_any(&SAY_TYPE[1..]);
    is_bare_array.then_some("is an array with no `items`")
}

fn contradiction(schema: &Value) -> Option<String> {
    let choices = schema["enum"].as_array();
    if choices.is_some_and(Vec::is_empty) {
        return Some("has an empty `enum`".to_owned());
    }
    let given = ["default", "const"]
        .into_iter()
        .filter_map(|name| Some((name, schema.get(name)?)));
    for (name, value) in given.chain(elements(&schema["enum"]).iter().map(|one| ("enum", one))) {
        let is_choice = || choices.is_none_or(|all| all.iter().any(|one| same(one, value)));
        let broken = if !fits_type(schema, value) {
            Some("type")
        } else if name == "enum" {
            None
        } else if !is_choice() {
            Some("enum")
        } else if exceeds(&schema["minimum"], value) {
            Some("minimum")
        } else if exceeds(value, &schema["maximum"]) {
            Some("maximum")
        } else {
            None
        };
        if let Some(keyword) = broken {
            let (value, asked) = (brief(value), brief(&schema[keyword]));
            return Some(format!(
                "has {value} in `{name}`, against its `{keyword}` of {asked}"
            ));
        }
    }
    if let Some((least, most)) = BOUNDS
        .iter()
        .find(|(least, most)| exceeds(&schema[least], &schema[most]))
    {
        return Some(format!("has a `{least}` above its `{most}`"));
    }
    undescribed_requirement(schema)
        .map(|name| format!("requires {}, but has no such property", brief(name)))
}

fn undescribed_requirement(schema: &Value) -> Option<&Value> {
    let describes_elsewhere = ["$ref", "allOf", "anyOf", "oneOf", "patternProperties"]
        .iter()
        .any(|keyword| schema.get(keyword).is_some());
    if describes_elsewhere || schema["additionalProperties"].is_object() {
        return None;
    }
    let is_missing = |name: &str| schema["properties"].get(name).is_none();
    elements(&schema["required"])
        .iter()
        .find(|name| name.as_str().is_some_and(is_missing))
}

fn fits_type(schema: &Value, value: &Value) -> bool {
    let fits =
        |name: &Value| *name == type_name(value) || (*name == "integer" && is_integer(value));
    // OpenAPI's way to allow null.
    if value.is_null() && schema["nullable"] == true {
        return true;
    }
    match &schema["type"] {
        Value::Array(names) => names.iter().any(fits),
        name => !name.is_string() || fits(name),
    }
}

fn exceeds(left: &Value, right: &Value) -> bool {
    let numbers = left.as_number().zip(right.as_number());
    numbers
        .and_then(|(left, right)| compare_numbers(left, right))
        .is_some_and(|order| order.is_gt())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn contradictions_are_told_from_what_is_only_unusual() {
        for schema in [
            json!({"type": "integer", "default": "5"}),
            json!({"type": "string", "default": null}),
            json!({"type": "string", "enum": ["a", 1]}),
            json!({"enum": ["a"], "default": "b"}),
            json!({"enum": []}),
            json!({"maximum": 10, "default": 11}),
            json!({"minLength": 3, "maxLength": 2}),
            json!({"properties": {"a": {}}, "required": ["b"]}),
        ] {
            assert!(contradiction(&schema).is_some(), "{schema}");
        }
        for schema in [
            json!({"type": "integer", "default": 5.0, "minimum": 5, "maximum": 5}),
            json!({"type": ["string", "null"], "default": null}),
            json!({"type": "string", "nullable": true, "default": null}),
            json!({"allOf": [{"properties": {"b": {}}}], "required": ["b"]}),
        ] {
            assert_eq!(contradiction(&schema), None, "{schema}");
        }
    }
}
