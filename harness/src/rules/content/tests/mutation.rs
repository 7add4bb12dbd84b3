//! Values made from a JSON Schema, and small changes to them.

use serde_json::{Map, Value, json};

use crate::json::child_pointer;
use crate::json::elements;

/// Values that between them have every member and take every branch of `schema`.
pub(super) fn specimens(root: &Value, schema: &Value) -> Vec<Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        if reference.ends_with("/JSONValue") {
            return vec![json!("text")];
        }
        return specimens(root, root.pointer(&reference[1..]).unwrap());
    }
    let of_each = |keyword| {
        elements(&schema[keyword])
            .iter()
            .flat_map(|part| specimens(root, part))
    };
    if schema.get("anyOf").is_some() {
        return of_each("anyOf").collect();
    }
    if schema.get("allOf").is_some() {
        return vec![
            of_each("allOf")
                .flat_map(|part| part.as_object().unwrap().clone())
                .collect(),
        ];
    }
    if let Some(fixed) = schema.get("const").or(schema["enum"].get(0)) {
        return vec![fixed.clone()];
    }
    let kind = schema["type"].get(0).unwrap_or(&schema["type"]);
    vec![match (kind.as_str(), schema["format"].as_str()) {
        (Some("object"), _) => return objects(root, schema),
        (Some("array"), _) => {
            return specimens(root, &schema["items"])
                .iter()
                .map(|item| json!([item]))
                .collect();
        }
        (Some("boolean"), _) => json!(true),
        (Some("integer" | "number"), _) => json!(1),
        (_, Some("uri" | "uri-template")) => json!("https://example.com/a"),
        // A MIME type, and base64 too.
        _ => json!("ab/c"),
    }]
}

fn objects(root: &Value, schema: &Value) -> Vec<Value> {
    let declared = schema["properties"].as_object().into_iter().flatten();
    let mut members: Vec<(&str, Vec<Value>)> = declared
        .map(|(name, member)| match name.as_str() {
            "resultType" => ("resultType", vec![json!("complete")]),
            "$schema" => (
                "$schema",
                vec![json!("https://json-schema.org/draft/2020-12/schema")],
            ),
            name => (name, specimens(root, member)),
        })
        .collect();
    let rest = &schema["additionalProperties"];
    if rest.as_object().is_some_and(|rest| !rest.is_empty()) {
        members.push(("com.example/key", specimens(root, rest)));
    }
    let count = members
        .iter()
        .map(|(_, choices)| choices.len())
        .max()
        .unwrap_or(1);
    let pick = |index: usize| {
        let chosen = members
            .iter()
            .map(|(name, choices)| (name.to_string(), choices[index % choices.len()].clone()));
        Value::Object(chosen.collect::<Map<_, _>>())
    };
    (0..count).map(pick).collect()
}

/// The pointer of everything inside a value.
pub(super) fn places(value: &Value, at: &str) -> Vec<String> {
    let members = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, part)| (key.clone(), part));
    let items = elements(value)
        .iter()
        .enumerate()
        .map(|(index, part)| (index.to_string(), part));
    members
        .chain(items)
        .flat_map(|(key, part)| {
            let at = child_pointer(at, key);
            places(part, &at).into_iter().chain([at])
        })
        .collect()
}

/// What a place can be set to; `None` removes it.
pub(super) fn replacements() -> Vec<Option<Value>> {
    let values = json!([null, true, 7, -1, 0.5, "", "not one", [], ["a"], {}, {"a": 1}]);
    elements(&values)
        .iter()
        .cloned()
        .map(Some)
        .chain([None])
        .collect()
}

pub(super) fn mutated(value: &Value, place: &str, replacement: Option<&Value>) -> Value {
    let mut value = value.clone();
    let (parent, key) = place.rsplit_once('/').unwrap();
    match (replacement, value.pointer_mut(parent).unwrap()) {
        (Some(new), parent) => *parent.pointer_mut(&format!("/{key}")).unwrap() = new.clone(),
        (None, Value::Array(items)) => _ = items.remove(key.parse().unwrap()),
        (None, Value::Object(members)) => _ = members.remove(&key.replace("~1", "/")),
        (None, _) => unreachable!("a scalar has no parts"),
    }
    value
}
