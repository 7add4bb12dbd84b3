//! `--host`.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

fn smoke(options: &[&str], tools: &Value) -> Outcome {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([{"on": "reply", "method": "tools/list",
        "do": [{"set": {"/result/tools": tools}}, {"remove": "/result/nextCursor"}]}]));
    let words = ["smoke", "--format", "json"].iter().chain(options).copied();
    sandbox.run(words.chain(target.iter().map(String::as_str)))
}

/// A list of one tool that is within every limit, but for these places.
fn tool(changes: Value) -> Value {
    let mut tool = json!({"name": "add", "inputSchema": {"type": "object", "properties": {}}});
    for (path, value) in changes.as_object().unwrap() {
        *path
            .split('/')
            .fold(&mut tool, |place, key| &mut place[key]) = value.clone();
    }
    json!([tool])
}

#[test]
fn each_limit_fires_just_beyond_its_bound() {
    let named = |length: usize| tool(json!({"name": "a".repeat(length)}));
    let taking = |schema: Value| tool(json!({"inputSchema/properties/a": schema}));
    let many = |count: usize| json!({"$$repeat": [count, tool(json!({"name": "t${i}"}))[0]]});
    let described = |length: usize| tool(json!({"description": "é".repeat(length)}));
    let draft_7 = json!({"type": "object", "$schema": "http://json-schema.org/draft-07/schema#"});
    let plain = || tool(json!({}));
    #[rustfmt::skip]
    let limits = [
        ("claude", "name", "fail", named(64), named(65)),
        ("claude", "parameter-names", "fail", taking(json!({})), tool(json!({"inputSchema/properties/a[]": {}}))),
        ("claude", "root-combinator", "fail", taking(json!({"anyOf": [{}]})), tool(json!({"inputSchema/anyOf": [{}]}))),
        ("claude", "valid-schema", "fail", taking(json!({"items": {}})), taking(json!({"items": [{}]}))),
        ("claude", "boolean-property", "fail", taking(json!({"items": true})), taking(json!(true))),
        ("claude", "output-dialect", "fail", tool(json!({"inputSchema": draft_7})), tool(json!({"outputSchema": draft_7}))),
        ("claude", "description", "advice", described(2048), described(2049)),
        ("openai", "name", "fail", named(64), tool(json!({"name": "a.b"}))),
        ("openai", "lookaround", "fail", taking(json!({"pattern": "\\(?=a"})), taking(json!({"pattern": "\\p{L}(?=a)"}))),
        ("openai", "strict", "advice", tool(json!({"inputSchema/additionalProperties": false})), plain()),
        ("gemini", "name", "fail", named(64), named(65)),
        ("gemini", "shortened-name", "advice", named(63), named(64)),
        ("gemini", "count", "fail", many(512), many(513)),
        ("gemini", "type-list", "advice", plain(), taking(json!({"type": ["string", "null"]}))),
        ("gemini", "keywords", "advice", tool(json!({"inputSchema/properties/const": {}})), taking(json!({"const": 1}))),
        ("vscode", "count", "fail", many(128), many(129)),
        ("vscode", "name", "fail", named(64), named(65)),
        ("vscode", "prefixed-name", "advice", named(30), named(59)),
        ("cursor", "prefixed-name", "advice", named(30), named(59)),
        ("cursor", "count", "fail", many(80), many(81)),
        ("cursor", "older-count", "advice", many(40), many(41)),
    ];
    for (host, limit, status, within, beyond) in limits {
        let statuses = [within, beyond].map(|tools| {
            let report = smoke(&["--host", host], &tools).json();
            let mut results = report["results"].as_array().unwrap().iter();
            let result = results
                .find(|result| result["id"] == format!("host/{host}"))
                .unwrap();
            (result["findings"].as_array().into_iter().flatten())
                .find(|found| {
                    found["subject"]
                        .as_str()
                        .unwrap()
                        .starts_with(&format!("{limit}:"))
                })
                .map(|found| found["status"].clone())
        });
        assert_eq!(statuses, [None, Some(status.into())], "{host} {limit}");
    }
}

#[test]
fn without_a_host_there_is_only_a_pointer() {
    let outcome = smoke(&[], &tool(json!({"name": "notes.add"})));
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert!(!outcome.stdout.contains("host/"), "{}", outcome.stdout);
    let pointer = "some tools are beyond the limits of claude, openai; `--host NAME` shows which";
    assert_eq!(outcome.json()["remarks"], json!([pointer]));
    assert_eq!(smoke(&[], &tool(json!({}))).json()["remarks"], json!([]));
}

#[test]
fn a_second_page_is_out_of_reach_for_codex() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([{"on": "request", "method": "tools/list", "nth": 1,
        "do": [{"result": {"tools": [], "nextCursor": "more"}}]},
        {"on": "request", "method": "tools/list", "nth": 2, "do": [{"result": {"tools": tool(json!({}))}}]}]));
    let outcome = sandbox.run(
        [
            &["smoke", "--host", "openai"].map(String::from)[..],
            &target,
        ]
        .concat(),
    );
    assert!(
        outcome.stdout.contains("lists its tools on 2 pages"),
        "{outcome}"
    );
}
