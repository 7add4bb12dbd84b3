use std::rc::Rc;

use serde_json::{Value, json};

use super::call::{Call, Outcome};
use super::claims::Claim;
use super::exception::{Cause, cause};
use super::inputs::{self, Input, Intent};
use super::operation::Operation;
use super::pool::Pool;
use super::reply::{Answer, Reply};
use super::smaller::smaller;
use crate::json::schema::{Budget, Validity, validate};

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn tool(name: &str, schema: &Value, is_read_only: bool) -> Operation {
    let hints = json!({"readOnlyHint": is_read_only});
    Operation::tool(
        &json!({"name": name, "inputSchema": schema, "annotations": hints}),
        false,
    )
    .unwrap()
}

fn inputs_of(tool: &Operation, seed: u64) -> Result<Vec<Input>, String> {
    let ordinary = inputs::ordinary(tool, &[], seed, Budget::default())?;
    let variants = inputs::variants(tool, &ordinary[0], seed, Budget::default());
    let ordinary = ordinary
        .into_iter()
        .map(|it| Input::valid(it.arguments, ""));
    Ok(ordinary.chain(variants).collect())
}

fn inputs(schema: &Value, seed: u64) -> Result<Vec<Input>, String> {
    inputs_of(&tool("look", schema, true), seed)
}

fn outcome(tool: &Rc<Operation>, arguments: Value, text: &str, stderr: &str) -> Outcome {
    let (operation, input) = (tool.clone(), Input::valid(arguments, ""));
    Outcome {
        call: Call {
            id: 1,
            operation,
            input,
            links: Vec::new(),
        },
        reply: Some(Reply::of_result(
            &json!({"content": [{"type": "text", "text": text}]}),
        )),
        elapsed: Default::default(),
        frames: Vec::new(),
        stderr: stderr.to_owned(),
        ping: None,
        facts: Default::default(),
    }
}

fn arguments(inputs: &[Input], valid: bool) -> Vec<Value> {
    let chosen = inputs.iter().filter(|input| input.fits_schema() == valid);
    chosen.filter_map(|input| input.arguments.clone()).collect()
}

#[test]
fn both_sides_of_each_bound_are_tried() {
    let count = json!({"type": "integer", "exclusiveMinimum": 4, "maximum": 9});
    let inputs = inputs(&object(json!({"n": count}), &["n"]), 0).unwrap();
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
    let made = inputs(&schema, 1).unwrap();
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
    assert_eq!(made, inputs(&schema, 1).unwrap());
    assert_ne!(made, inputs(&schema, 2).unwrap());
}

#[test]
fn real_places_in_a_schema_are_not_used() {
    let properties = json!({
        "baseUrl": {"type": "string", "default": "https://real.test/api"},
        "target": {"type": "string", "examples": ["/real/file", "real.test"]},
        "path": {"type": "string", "default": "real"},
    });
    let made = inputs(&object(properties, &["baseUrl", "target", "path"]), 0).unwrap();
    let valid = arguments(&made, true);
    let url = valid[0]["baseUrl"].as_str().unwrap();
    assert!(url.starts_with("https://example.invalid/probe"), "{url}");
    assert!(
        valid
            .iter()
            .all(|value| value["path"] != "" && !value.to_string().contains("real"))
    );
    let only_real = json!({"to": {"type": "string", "pattern": "^https://real\\.test/.+$"}});
    assert!(inputs(&object(only_real, &["to"]), 0).is_err());
}

#[test]
fn endless_and_huge_schemas_stay_within_bounds() {
    let endless = object(json!({"a": {"$ref": "#"}, "b": {"$ref": "#"}}), &["a", "b"]);
    assert!(inputs(&endless, 0).is_err());
    let long = json!({"s": {"type": "string", "minLength": 1e12}, "a": {"type": "array", "minItems": 1e12}});
    assert!(inputs(&object(long, &["s", "a"]), 0).is_err());
    let wide: Value = (0..300)
        .map(|n| (format!("p{n}"), json!({"type": "integer"})))
        .collect();
    let made = inputs(&object(wide, &[]), 0).unwrap();
    assert!(
        (100..inputs::MAX_VARIANTS + 10).contains(&made.len()),
        "{}",
        made.len()
    );
}

#[test]
fn a_smaller_input_is_still_valid() {
    let smaller = Vec::from_iter(smaller(
        &object(json!({}), &["a"]),
        &json!({"a": 1, "b": 2}),
        Budget::default(),
    ));
    assert_eq!(smaller, [json!({"a": 1})]);
}

#[test]
fn a_writer_is_sent_nothing_that_could_pick_out_a_record() {
    let properties = json!({
        "id": {"type": "integer", "minimum": 1},
        "pids": {"type": "array", "items": {"type": "number"}},
        "ticket": {"type": "string", "pattern": "^T-\\d+$", "examples": ["T-1"]},
        "prefix": {"type": "string", "default": "a"},
    });
    let made = inputs_of(
        &tool(
            "deleteTickets",
            &object(properties, &["id", "ticket"]),
            false,
        ),
        0,
    )
    .unwrap();
    assert!(made.len() > 20);
    for arguments in made.iter().filter_map(|input| input.arguments.as_ref()) {
        for (pointer, value) in super::pool::leaves(arguments) {
            let text = value.as_str().unwrap_or_default();
            let is_unused = value.as_f64() > Some(2e9)
                || ["probe", "T-1111111111", "[2000000011"]
                    .iter()
                    .any(|it| text.contains(it));
            assert!(
                is_unused || (text.is_empty() && value.is_string() && pointer == "/pids"),
                "{pointer} in {arguments}"
            );
        }
    }
}

#[test]
fn calls_are_also_made_as_models_write_them() {
    let properties = json!({"all": {"type": "boolean"}, "limit": {"type": "integer"}, "tag": {"type": "string"}});
    let made = inputs(&object(properties, &[]), 0).unwrap();
    for (loose, meant) in [
        (json!({"all": "false"}), json!({"all": false})),
        (json!({"limit": ""}), json!({})),
        (json!({"tag": null}), json!({})),
    ] {
        let input = made
            .iter()
            .find(|input| input.arguments.as_ref() == Some(&loose));
        assert_eq!(
            input.map(|it| &it.intent),
            Some(&Intent::Loose {
                meant,
                is_valid: false
            }),
            "{loose}"
        );
    }
}

#[test]
fn a_tool_is_never_left_to_wait_for_its_default_duration() {
    let schema = object(
        json!({"duration": {"type": "number", "default": 10, "maximum": 600}}),
        &[],
    );
    for input in inputs(&schema, 0)
        .unwrap()
        .into_iter()
        .filter(|it| !matches!(it.intent, Intent::Invalid { .. }))
    {
        let duration = &input.arguments.unwrap()["duration"];
        assert!(
            *duration == "1" || duration.as_f64().unwrap() <= 1.0,
            "{duration}"
        );
    }
}

#[test]
fn only_the_id_of_a_new_record_goes_to_a_writer() {
    let schema = object(json!({}), &[]);
    let (create, delete) = (
        Rc::new(tool("create_task", &schema, false)),
        Rc::new(tool("delete_task", &schema, false)),
    );
    let given = |text: &str, name: &str| {
        let mut pool = Pool::default();
        pool.learn(&outcome(&create, json!({"title": "probe0001"}), text, ""));
        let sources = pool.sources_for(&delete, name, &json!(0));
        Vec::from_iter(
            sources
                .iter()
                .flat_map(|(_, source)| pool.values(source, &delete, &json!(0)))
                .map(|it| it.value),
        )
    };
    for text in [
        "7",
        "Created task 7",
        "Added task #7: probe0001",
        "Saved probe0001 (ID: 7). There are 9 now.",
        "Task created\nID: 7\nTitle: probe0001",
        "Thank you, your task number is 7.",
        r#"{"task": {"id": 7, "title": "probe0001", "project_id": 3}}"#,
        r#"{"tasks": [{"id": 3, "title": "mine"}, {"id": 7, "title": "probe0001"}]}"#,
    ] {
        assert_eq!(given(text, "task_id"), [json!(7)], "{text}");
    }
    for text in ["Added 1 task", "3 tasks are open", "#3 mine\n#7 probe0001"] {
        assert_eq!(given(text, "task_id"), [] as [Value; 0], "{text}");
    }
}

#[test]
fn a_refusal_that_the_author_worded_is_no_exception() {
    let tool = Rc::new(tool("find", &json!({}), true));
    let of = |text: &str, stderr: &str| {
        cause(
            text,
            &outcome(&tool, json!({"key": "probe0001"}), text, stderr),
        )
    };
    for text in [
        "Error executing tool find: note 7 not found",
        "Error executing tool find: 'there is no such note'",
        "Error executing tool find: 1 validation error for findArguments\nkey\n  Field required",
        "Error calling tool 'find': bad pattern: unterminated character set at position 3",
        "division by zero",
        "The pattern is wrong: Invalid regular expression: /(/: Unterminated group",
        "ENOENT: no such file or directory, open '/data/probe0001'",
    ] {
        assert_eq!(of(text, ""), Cause::Deliberate, "{text}");
    }
    for (text, kind) in [
        ("Error executing tool find: 'probe0001'", "KeyError"),
        (
            "Error calling tool 'find': 'NoneType' object has no attribute 'title'",
            "AttributeError",
        ),
        (
            "Error executing tool find: near \"s\": syntax error",
            "SQL error",
        ),
        (
            "Invalid regular expression: /(/: Unterminated group",
            "regular expression error",
        ),
        (
            "ENOENT: no such file or directory, open '/data/store.json'",
            "missing file",
        ),
    ] {
        assert_eq!(
            of(text, ""),
            Cause::Unhandled {
                kind: kind.to_owned(),
                logged: None
            },
            "{text}"
        );
    }

    let wrapped = "\n\nTraceback (most recent call last):\n  File \"/v/site-packages/mcp/server/base.py\", line 9, in run\n    raise UnexpectedToolError(name) from exc\nmcp.UnexpectedToolError: Error executing tool find\n";
    let logged = |source: &str| {
        let own = format!(
            "Traceback (most recent call last):\n  File \"/srv/app.py\", line 3, in find\n    {source}\nValueError: no\n"
        );
        of("Error executing tool find", &(own + wrapped))
    };
    let line = Some("ValueError: no".to_owned());
    assert_eq!(
        logged("raise ValueError('no')"),
        Cause::Unexplained {
            logged: line.clone()
        }
    );
    assert_eq!(
        logged("return parse(key)"),
        Cause::Unhandled {
            kind: "ValueError".to_owned(),
            logged: line
        }
    );
}

#[test]
fn a_plain_result_is_a_failure_only_if_it_says_so() {
    let answer =
        |text: &str| Reply::of_result(&json!({"content": [{"type": "text", "text": text}]})).answer;
    for text in [
        "Error: no note 7",
        "❌ Failed to save",
        r#"{"success": false}"#,
        r#"{"error": "gone"}"#,
    ] {
        assert_eq!(answer(text), Answer::Unflagged, "{text}");
    }
    for text in [
        "Errors: 0",
        "No notes yet",
        r#"{"error": null}"#,
        r#"{"valid": false, "error": "too short"}"#,
    ] {
        assert_eq!(answer(text), Answer::Accepted, "{text}");
    }
}

#[test]
fn a_uri_template_is_filled_in_with_its_operators() {
    let template =
        Operation::template(&json!({"uriTemplate": "notes://{user}{/id}{?tag,page}"})).unwrap();
    let (_, params) = template.request(Some(&json!({"user": "a b", "id": "7", "page": "2"})));
    assert_eq!(params["uri"], "notes://a%20b/7?page=2");
    assert_eq!(template.schema["required"], json!(["user", "id"]));
}

#[test]
fn roles_come_from_names_descriptions_and_the_ids_that_other_tools_take() {
    use super::operation::Role::{Create, Delete, Other, Read, Update};
    let expected = [
        ("plan_trip", "", "title", Create, "trip"),
        ("get_trip", "", "id", Read, "trip"),
        ("cancel_trip", "Deletes a trip", "tripId", Delete, "trip"),
        (
            "unstar_trip",
            "Delete the star",
            "tripId",
            Other,
            "unstar trip",
        ),
        ("share_trip", "", "tripId", Other, "share trip"),
        ("retitle_trip", "Update the title", "tripId", Update, "trip"),
        ("open_ticket", "", "title", Create, "ticket"),
        ("close_ticket", "", "ticket_id", Update, "ticket"),
        ("open_file", "", "path", Read, "file"),
        ("enroll", "Sign a member up", "name", Create, "member"),
        ("expel", "Deletes for good", "member_id", Delete, "member"),
        ("get_post", "", "slug", Read, "post"),
        ("record_search", "", "query", Read, "record"),
        ("get_or_set", "", "key", Other, "or set"),
        ("weather", "Get the weather", "city", Read, "weather"),
    ];
    let mut tools = expected.map(|(name, about, argument, ..)| {
        let schema = object(json!({argument: {"type": "string"}}), &[argument]);
        let listing = json!({"name": name, "description": about, "inputSchema": schema});
        Operation::tool(&listing, true).unwrap()
    });
    super::roles::relate(&mut tools);
    for (tool, (name, _, _, role, noun)) in tools.iter().zip(expected) {
        assert_eq!((tool.role, &*tool.noun.join(" ")), (role, noun), "{name}");
        assert_eq!(tool.takes_any_id, role == Read, "{name}");
    }
}

#[test]
fn a_tool_that_only_seems_to_create_gives_no_id_to_a_writer() {
    let takes = |name: &str| object(json!({name: {"type": "string"}}), &[name]);
    let mut tools = [
        tool("claim_task", &takes("worker"), false),
        tool("delete_task", &takes("id"), false),
    ];
    super::roles::relate(&mut tools);
    let [claim, delete] = tools.map(Rc::new);
    for (text, sources) in [("Task id: 7", 0), ("probe0001 has the id 7", 1)] {
        let mut pool = Pool::default();
        pool.learn(&outcome(&claim, json!({"worker": "probe0001"}), text, ""));
        assert_eq!(
            pool.sources_for(&delete, "id", &json!(0)).len(),
            sources,
            "{text}"
        );
    }
}

#[test]
fn a_tool_is_never_left_to_use_a_default_web_address() {
    let data = json!({"type": "string", "default": "https://real.test/file"});
    for input in inputs(&object(json!({"data": data}), &[]), 0).unwrap() {
        let sent = input.arguments.unwrap()["data"].to_string();
        assert!(sent.contains("probe") && !sent.contains("real"), "{sent}");
    }
}

#[test]
fn an_id_from_an_example_goes_to_no_other_writer() {
    let schema = object(json!({}), &[]);
    let [add, delete] =
        ["add_comment", "delete_issue"].map(|name| Rc::new(tool(name, &schema, false)));
    let name = "add_comment.issue_id".to_owned();
    let mut pool = Pool::new(&[super::Example {
        name,
        value: json!("7"),
    }]);
    pool.learn(&outcome(&add, json!({"issue_id": 7}), "Added to #7", ""));
    assert_eq!(pool.sources_for(&delete, "issue_id", &json!(0)), []);
}

#[test]
fn a_time_limit_is_always_given() {
    let schema = object(json!({"timeout_ms": {"type": "integer"}}), &[]);
    let made = inputs(&schema, 0).unwrap();
    assert!(made.iter().all(|it| {
        it.arguments
            .as_ref()
            .is_some_and(|it| !it["timeout_ms"].is_null())
    }));
}

#[test]
fn the_authors_exception_is_shown_and_not_the_sdks_around_it() {
    let stderr = "Traceback (most recent call last):
  File \"/v/site-packages/mcp/server/base.py\", line 7, in run
    return fn()
  File \"/srv/app.py\", line 3, in find
    return words[0]
IndexError: list index out of range

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File \"/v/site-packages/mcp/server/base.py\", line 9, in run
    raise UnexpectedToolError(name) from exc
mcp.UnexpectedToolError: Error executing tool find";
    assert_eq!(
        crate::stderr::excerpt(stderr),
        [
            "File \"/srv/app.py\", line 3, in find",
            "return words[0]",
            "IndexError: list index out of range"
        ]
    );
}

/// The calls, counted from 0, that the saved case checks. Each row is a word sent and the text that came back.
fn checked_by_the_case(claim: Claim, calls: &[(&str, &str)]) -> Option<Vec<usize>> {
    let tool = Rc::new(tool("note", &object(json!({}), &[]), false));
    let outcomes = Vec::from_iter(calls.iter().enumerate().map(|(id, (sent, text))| {
        let mut outcome = outcome(&tool, json!({"text": sent}), text, "");
        outcome.call.id = id;
        Rc::new(outcome)
    }));
    let (_, fault) = claim.judge(&outcomes).remove(0);
    let expects = fault.expect("the claim is broken").expects?;
    let mut ids = Vec::from_iter(expects.into_iter().map(|(id, _)| id));
    ids.sort();
    Some(ids)
}

#[test]
fn the_case_for_a_race_also_checks_the_calls_that_won_it() {
    let (a, b, c) = ("probe000a", "probe000b", "probe000c");
    let echoes = [(c, c), (a, b), (b, b)];
    assert_eq!(
        checked_by_the_case(Claim::OwnEcho, &echoes),
        Some(vec![1, 2])
    );
    let reads = [(a, a), (b, b), (a, b), (b, b), (a, a), (b, b)];
    assert_eq!(
        checked_by_the_case(Claim::OwnResult, &reads),
        Some(vec![2, 3])
    );
    let writes = [(c, "ok"), ("", c), (a, "ok"), ("", b), (b, "ok"), ("", b)];
    assert_eq!(
        checked_by_the_case(Claim::WriteKept, &writes),
        Some(vec![3, 5])
    );
}

#[test]
fn no_case_compares_results_that_hold_a_clock() {
    let reads = [
        ("a", "red at 10:00:01"),
        ("b", "blue at 10:00:02"),
        ("a", "blue at 10:00:03"),
        ("b", "blue at 10:00:03"),
        ("a", "red at 10:00:04"),
        ("b", "blue at 10:00:05"),
    ];
    assert_eq!(checked_by_the_case(Claim::OwnResult, &reads), None);
    let checked = |before: &str, after: &str| {
        let (before, after) = (format!("on {before}"), format!("on {after}"));
        let calls = [("", &*before), ("off", "ok"), ("", "off"), ("", &*after)];
        checked_by_the_case(Claim::ChangePersisted, &calls)
    };
    for stored in ["", "2026-01-02T10:00:01.123Z", "1767348001123"] {
        assert_eq!(checked(stored, stored), Some(vec![3]), "{stored}");
    }
    for coarse in ["2026-01-02T10:00:01Z", "1767348001", "0.001 s"] {
        assert_eq!(checked(coarse, coarse), None, "{coarse}");
    }
    assert_eq!(checked("10:00:01.123", "10:00:01.124"), None);
}
