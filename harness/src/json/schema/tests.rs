use serde_json::{Map, json};

use super::*;

fn validate(schema: &Value, value: &Value) -> Validity {
    super::validate(schema, value, Budget::default())
}

/// `levels` definitions, each of which `level` builds from a reference to the next.
fn ladder(levels: usize, level: impl Fn(Value) -> Value) -> Value {
    let mut definitions: Map<String, Value> = (0..levels)
        .map(|i| {
            let next = json!({"$ref": format!("#/$defs/{}", i + 1)});
            (i.to_string(), level(next))
        })
        .collect();
    definitions.insert(levels.to_string(), json!({"type": "string"}));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

fn excess(schema: &Value, value: &Value) -> String {
    match validate(schema, value) {
        Validity::TooCostly(excess) => excess,
        other => panic!("{other:?}"),
    }
}

#[test]
fn references_that_multiply_loop_or_run_on_are_refused() {
    let doubling = ladder(60, |next| json!({"allOf": [next, next]}));
    assert!(compile(&doubling).unwrap_err().contains("expands to more"));
    let rerun = ladder(
        60,
        |next| json!({"allOf": [next], "unevaluatedProperties": false}),
    );
    assert!(compile(&rerun).unwrap_err().contains("expands to more"));
    let long = ladder(5000, |next| next);
    assert!(compile(&long).unwrap_err().contains("chains more"));
    let looping = json!({"properties": {"a": {"anyOf": [{"$ref": "#/properties/a"}]}}});
    assert!(compile(&looping).unwrap_err().contains("loop forever"));
}

#[test]
fn recursion_is_fine_until_it_doubles_with_each_level_of_the_value() {
    let nested = (0..60).fold(json!([]), |inner, _| json!([inner]));
    let tree = json!({"type": "array", "items": {"$ref": "#"}});
    assert_eq!(validate(&tree, &nested), Validity::Valid);
    let doubling = json!({"allOf": [tree, tree]});
    assert!(excess(&doubling, &nested).contains("steps"));
}

#[test]
fn what_would_fill_memory_is_refused() {
    let long_paths = json!({"properties": {"k".repeat(1 << 20): {"allOf": vec![true; 20]}}});
    assert!(excess(&long_paths, &json!({})).contains("paths"));
    let large_regex = json!({"pattern": "^((a{1,900}b){1,900}c){1,900}$"});
    assert!(excess(&large_regex, &json!("a")).contains("too large"));
    let branching = ladder(14, |next| json!({"anyOf": [next, next]}));
    let Validity::Invalid(mismatch) = validate(&branching, &json!(1)) else {
        panic!("1 is no string");
    };
    assert!(mismatch.message.contains("cost too much"));
}

#[test]
fn a_larger_budget_admits_a_larger_schema() {
    let schema = json!({"enum": Vec::from_iter(0..150_000)});
    assert_eq!(
        excess(&schema, &json!(1)),
        "holds more than 100000 values (`--schema-budget`)"
    );
    assert_eq!(
        super::validate(&schema, &json!(1), Budget::new(2)),
        Validity::Valid
    );
}

#[test]
fn a_catastrophic_pattern_is_no_mismatch() {
    let schema = json!({"pattern": r"^((?=a)a+)+\1b$"});
    assert!(excess(&schema, &json!("a".repeat(64))).contains("pattern"));
}

#[test]
fn a_mismatch_names_its_place_and_formats_are_annotations() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"a": {"format": "email"}, "b": {"pattern": "^x"}},
    });
    assert_eq!(validate(&schema, &json!({"a": "-"})), Validity::Valid);
    let expected = Mismatch {
        pointer: "/b".to_owned(),
        message: r#""y" does not match "^x""#.to_owned(),
    };
    assert_eq!(
        validate(&schema, &json!({"b": "y"})),
        Validity::Invalid(expected)
    );
}

#[test]
fn references_resolve_by_pointer_anchor_and_id() {
    let schema = json!({
        "$id": "https://example.com/root.json",
        "$defs": {
            "a b/c": {"$anchor": "here"},
            "inner": {"$id": "inner.json", "$defs": {"x": true}, "items": {"$ref": "#/$defs/x"}},
        },
        "components": {"loose": {"$ref": "#/gone"}},
        "const": {"$ref": "#/only/data"},
        "properties": {"$ref": {"type": "string"}},
        "allOf": [
            {"$ref": "#/$defs/a%20b~1c"},
            {"$ref": "#here"},
            {"$ref": "inner.json#/$defs/x"},
            {"$ref": "https://example.com/root.json#/components/loose"},
            {"$ref": "other.json"},
        ],
    });
    let outline = Outline::of(&schema, Budget::default()).unwrap();
    let found: Vec<(String, bool)> = outline
        .unresolved()
        .map(|(holder, reference)| (outline.pointer(holder), reference.remote))
        .collect();
    let expected = [("/allOf/4", true), ("/components/loose", false)];
    assert_eq!(found, expected.map(|(at, remote)| (at.to_owned(), remote)));
}

#[test]
fn each_dialect_finds_the_innermost_mistake_and_leaves_patterns_alone() {
    let wrong = json!({"items": {"properties": {"a": {"type": "text"}}}});
    let foreign_pattern = json!({"items": {"pattern": "(?P<name>a)["}});
    for dialect in Dialect::all() {
        let mismatch = |schema| dialect.mismatch(&Outline::of(schema, Budget::default()).unwrap());
        let pointer = mismatch(&wrong).unwrap().pointer;
        assert_eq!(pointer, "/items/properties/a/type", "{}", dialect.name);
        assert_eq!(mismatch(&foreign_pattern), None, "{}", dialect.name);
    }
}
