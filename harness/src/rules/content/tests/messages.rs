//! Who is blamed for one message, and where.

use serde_json::{Value, json};

use super::Wire;
use crate::protocol::Revision::{V2024_11_05, V2025_06_18, V2025_11_25, V2026_07_28};
use crate::protocol::{Level, Revision};
use crate::rules::content::input_required::repeated_key;

fn list(revision: Revision, tools: Value) -> Wire {
    let mut wire = Wire::open(revision);
    wire.exchange("tools/list", json!({}), json!({"tools": tools}));
    wire
}

fn list_schema(revision: Revision, schema: &Value) -> Wire {
    list(revision, json!([{"name": "a", "inputSchema": schema}]))
}

#[test]
fn separate_defects_get_their_own_subjects_and_pointers_each_time() {
    let tools = json!([
        {"name": "good", "inputSchema": {"type": "object"}},
        {"name": "a b", "description": null, "inputSchema": {"type": "object", "minProperties": "1"}},
        {"inputSchema": {"type": "dict"}},
    ]);
    let expected = [
        "tools/list-result-shape | a b: description | /result/tools/1/description",
        "tools/name-characters | a b | /result/tools/1/name",
        "tools/input-schema-valid | a b: inputSchema | /result/tools/1/inputSchema/minProperties",
        "tools/list-result-shape | tools/list: tools.name | /result/tools/2/name",
        "tools/input-schema-root-object | tools/list: tools.inputSchema.type | /result/tools/2/inputSchema/type",
    ];
    // The second listing is answered from the memo.
    for _ in 0..2 {
        let notes = list(V2025_11_25, tools.clone()).notes;
        let found: Vec<String> = notes
            .violations
            .iter()
            .map(|(rule, b)| {
                format!(
                    "{} | {} | {}",
                    rule.id,
                    b.subject,
                    b.pointer.as_ref().unwrap()
                )
            })
            .collect();
        assert_eq!(found, expected);
        assert!(notes.judged.contains("tools/name-length"));
    }
}

#[test]
fn an_empty_list_exercises_no_rule_on_items() {
    let judged = list(V2025_11_25, json!([])).notes.judged;
    assert!(judged.contains("tools/list-result-shape"));
    assert!(!judged.contains("tools/input-schema-root-object"));
    assert!(!judged.contains("tools/name-length"));
}

#[test]
fn a_broken_envelope_is_blamed_once() {
    let mut wire = Wire::open(V2026_07_28);
    for (response, rule) in [
        (json!({"result": null}), "jsonrpc/result-is-object"),
        (json!({}), "jsonrpc/result-xor-error"),
        (
            json!({"result": null, "error": {"code": 1, "message": ""}}),
            "jsonrpc/result-xor-error",
        ),
        (json!({"error": "no"}), "jsonrpc/error-has-code-and-message"),
        (
            json!({"error": {"code": "-32002", "message": ""}}),
            "jsonrpc/error-code-integer",
        ),
        (
            json!({"error": {"code": -32042, "message": ""}}),
            "errors/no-retired-codes",
        ),
        (
            json!({"error": {"code": -32002, "message": ""}}),
            "errors/no-retired-codes",
        ),
    ] {
        let request = wire.send("tools/list", json!({}));
        wire.respond(Some(&request), response);
        wire.broke(&[rule]);
    }
}

#[test]
fn a_schema_is_judged_in_the_dialect_that_the_revision_gives_it() {
    let items = json!({"type": "array", "items": [{"type": "string"}]});
    let mut tuple = json!({"type": "object", "properties": {"a": items}});
    list_schema(V2025_06_18, &tuple).broke(&[]);
    list_schema(V2025_11_25, &tuple).broke(&["tools/input-schema-valid"]);
    tuple["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    list_schema(V2025_11_25, &tuple).broke(&[]);
    tuple["$schema"] = "https://example.com/dialect".into();
    let judged = list_schema(V2025_11_25, &tuple).notes.judged;
    assert!(!judged.contains("tools/input-schema-valid"));
    tuple["required"] = "a".into();
    list_schema(V2025_11_25, &tuple).broke(&["tools/list-result-shape"]);
    let flagged = json!({"type": "object", "required": true});
    list_schema(V2025_06_18, &flagged).broke(&["tools/list-result-shape"]);
}

#[test]
fn hostile_schemas_end_in_advice() {
    let deep = (0..250).fold(json!({}), |inner, _| json!({"items": inner}));
    let open_groups = "(".repeat(500_000);
    for (keyword, value, rule) in [
        ("not", deep, "tools/schema-within-bounds"),
        ("$ref", json!("#"), "tools/schema-within-bounds"),
        (
            "$ref",
            json!("file:///schema.json"),
            "tools/schema-refs-resolve",
        ),
        (
            "pattern",
            json!(open_groups),
            "tools/schema-patterns-portable",
        ),
    ] {
        let dialect = "http://json-schema.org/draft-07/schema#";
        let schema = json!({"$schema": dialect, "type": "object", keyword: value});
        list_schema(V2025_11_25, &schema).broke(&[rule]);
    }
}

#[test]
fn content_from_a_later_revision_always_breaks_a_must() {
    let link = json!({"content": [{"type": "resource_link", "uri": "a:b", "name": "b"}]});
    let mut wire = Wire::open(V2024_11_05);
    wire.exchange("tools/call", json!({"name": "a"}), link.clone());
    wire.broke(&["tools/call-result-shape"]);
    let mut wire = Wire::open(V2025_06_18);
    wire.exchange("tools/call", json!({"name": "a"}), link);
    wire.broke(&[]);
}

#[test]
fn structured_content_answers_to_the_schema_listed_last() {
    let output = json!({"type": "object", "required": ["n"]});
    let tools = json!([{"name": "a", "inputSchema": {"type": "object"}, "outputSchema": output}]);
    let mut wire = list(V2025_11_25, tools);
    let call = |wire: &mut Wire, result| wire.exchange("tools/call", json!({"name": "a"}), result);
    let copy = json!([{"type": "text", "text": "{ \"n\": 1.0 }"}]);
    call(
        &mut wire,
        json!({"content": copy, "structuredContent": {"n": 1}}),
    );
    call(&mut wire, json!({"content": [], "isError": true}));
    wire.broke(&[]);
    call(
        &mut wire,
        json!({"content": copy, "structuredContent": [1]}),
    );
    wire.broke(&["tools/structured-content-object"]);
    call(
        &mut wire,
        json!({"content": [], "structuredContent": {}, "isError": true}),
    );
    assert_eq!(wire.notes.violations[0].1.level, Level::Should);
    wire.broke(&["tools/structured-content-conforms"]);
    wire.notify("tools/list_changed", json!({}));
    call(&mut wire, json!({"content": []}));
    wire.broke(&[]);
}

#[test]
fn only_the_keys_of_input_requests_must_differ() {
    let line = |requests| format!(r#"{{"x":1,"x":2,"result":{{"inputRequests":{{{requests}}}}}}}"#);
    assert_eq!(repeated_key(&line(r#""a":{"m":1,"m":2},"b":{}"#)), None);
    assert_eq!(
        repeated_key(&line(r#""a":1,"\u0061":2,"b":3"#)).unwrap(),
        "a"
    );
}
