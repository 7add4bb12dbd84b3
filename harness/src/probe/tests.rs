use serde_json::{Value, json};

use super::*;
use crate::json::schema::{Budget, Validity, validate};

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn arguments(inputs: &[Input], valid: bool) -> Vec<Value> {
    let chosen = inputs
        .iter()
        .filter(|input| (input.intent == Intent::Valid) == valid);
    chosen.filter_map(|input| input.arguments.clone()).collect()
}

#[test]
fn both_sides_of_each_bound_are_tried() {
    let count = json!({"type": "integer", "exclusiveMinimum": 4, "maximum": 9});
    let inputs = inputs(&object(json!({"n": count}), &["n"]), 0, Budget::default()).unwrap();
    let (valid, invalid) = (arguments(&inputs, true), arguments(&inputs, false));
    for n in [5, 9] {
        assert!(valid.contains(&json!({"n": n})), "{valid:?}");
    }
    for wanted in [
        json!({}),
        json!({"n": 4}),
        json!({"n": 10}),
        json!({"n": 5.5}),
    ] {
        assert!(invalid.contains(&wanted), "{invalid:?}");
    }
}

#[test]
fn every_input_is_what_it_is_said_to_be_and_follows_the_seed() {
    let properties = json!({
        "code": {"type": "string", "pattern": "^[A-Z]{3}-\\d+$"},
        "either": {"anyOf": [{"type": "null"}, {"type": "string"}, {"type": "integer"}]},
        "pair": {"type": "array", "prefixItems": [{"const": 1}, {"type": "boolean"}], "minItems": 2},
        "tags": {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": true},
        "ratio": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "tree": {"$ref": "#/$defs/tree"},
    });
    let mut schema = object(
        properties,
        &["code", "either", "pair", "tags", "ratio", "tree"],
    );
    let next = json!({"anyOf": [{"$ref": "#/$defs/tree"}, {"type": "null"}]});
    schema["$defs"] = json!({"tree": object(json!({"next": next}), &["next"])});
    let made = inputs(&schema, 1, Budget::default()).unwrap();
    for valid in [true, false] {
        let all = arguments(&made, valid);
        assert!(all.len() > 5);
        for value in all {
            assert_eq!(
                validate(&schema, &value, Budget::default()) == Validity::Valid,
                valid,
                "{value}"
            );
        }
    }
    assert_eq!(made, inputs(&schema, 1, Budget::default()).unwrap());
    assert_ne!(made, inputs(&schema, 2, Budget::default()).unwrap());
}

#[test]
fn real_places_in_a_schema_are_not_used() {
    let properties = json!({
        "baseUrl": {"type": "string", "default": "https://real.test/api"},
        "target": {"type": "string", "examples": ["/real/file", "real.test"]},
        "path": {"type": "string", "default": "real"},
    });
    let made = inputs(
        &object(properties, &["baseUrl", "target", "path"]),
        0,
        Budget::default(),
    )
    .unwrap();
    let valid = arguments(&made, true);
    assert_eq!(valid[0]["baseUrl"], "https://example.invalid/probe");
    assert!(
        valid
            .iter()
            .all(|value| value["path"] != "" && !value.to_string().contains("real"))
    );
    let only_real = json!({"to": {"type": "string", "pattern": "^https://real\\.test/.+$"}});
    assert!(inputs(&object(only_real, &["to"]), 0, Budget::default()).is_err());
}

#[test]
fn endless_and_huge_schemas_stay_within_bounds() {
    let endless = object(json!({"a": {"$ref": "#"}, "b": {"$ref": "#"}}), &["a", "b"]);
    assert!(inputs(&endless, 0, Budget::default()).is_err());
    let long = json!({"s": {"type": "string", "minLength": 1e12}, "a": {"type": "array", "minItems": 1e12}});
    assert!(inputs(&object(long, &["s", "a"]), 0, Budget::default()).is_err());
    let wide: Value = (0..300)
        .map(|n| (format!("p{n}"), json!({"type": "integer"})))
        .collect();
    let made = inputs(&object(wide, &[]), 0, Budget::default()).unwrap();
    assert!(
        (100..inputs::MAX_VARIANTS + 10).contains(&made.len()),
        "{}",
        made.len()
    );
}

#[test]
fn a_smaller_input_is_still_valid() {
    let schema = object(json!({}), &["a"]);
    let input = Input::valid(json!({"a": 1, "b": 2}));
    assert_eq!(
        Vec::from_iter(smaller(&schema, &input, Budget::default())),
        [Input::valid(json!({"a": 1}))]
    );
}
