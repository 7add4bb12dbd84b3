//! What the fixtures do beyond the official suite's reach, which has no stdio.

use serde_json::{Value, json};

use crate::support::{LEGACY, MODERN, Sandbox};

#[test]
fn a_cancelled_call_stops_and_stays_silent() {
    let sandbox = Sandbox::new();
    for route in [&["--fixtures"][..], &["--fixtures", "--proxy"]] {
        let mut peer = sandbox.open(route, MODERN);
        let id = peer.send_call("slow_compute", json!({ "seconds": 600, "label": "a" }));
        assert_eq!(
            peer.payload("slow_compute_state", json!({ "label": "a" }))["state"],
            "running"
        );
        peer.notify("notifications/cancelled", json!({ "requestId": id }));
        assert_eq!(
            peer.payload("slow_compute_state", json!({ "label": "a" }))["state"],
            "cancelled"
        );
        assert_eq!(peer.finish().0, [] as [Value; 0]);
    }
}

#[test]
fn a_legacy_answer_is_checked_before_it_is_used() {
    let sandbox = Sandbox::new();
    let mut peer = sandbox.open(&["--fixtures"], LEGACY);
    for (username, is_error) in [(json!("ada"), Value::Null), (json!(7), json!(true))] {
        peer.send_call("test_elicitation", json!({ "message": "Who?" }));
        let answer = json!({ "action": "accept", "content": { "username": username, "email": "a@example.com" } });
        peer.write(
            json!({ "jsonrpc": "2.0", "id": peer.next()["id"], "result": answer }).to_string(),
        );
        assert_eq!(peer.next()["result"]["isError"], is_error);
    }
}

#[test]
fn an_unanswered_question_is_cancelled_and_does_not_block_the_exit() {
    let sandbox = Sandbox::new();
    let mut peer = sandbox.open(&["--fixtures"], LEGACY);
    peer.send_call("test_sampling", json!({ "prompt": "Anyone?" }));
    let question = peer.next();
    let (rest, _) = peer.finish();
    assert_eq!(
        (
            &rest[0]["params"]["requestId"],
            &rest[1]["result"]["isError"]
        ),
        (&question["id"], &json!(true))
    );
}

#[test]
fn a_request_state_is_bound_to_its_call_and_spent_once() {
    let sandbox = Sandbox::new();
    let mut peer = sandbox.open(&["--fixtures"], MODERN);
    let tool = "test_input_required_result_single_use";
    let state = peer.call(tool, json!({}))["result"]["requestState"]
        .as_str()
        .unwrap()
        .to_owned();
    let mut retry = |tool, state: &str| {
        let responses = json!({ "confirm": { "action": "accept", "content": { "ok": true } } });
        let response = peer.request(
            "tools/call",
            json!({ "name": tool, "requestState": state, "inputResponses": responses }),
        );
        response["result"]["resultType"] == "complete"
    };
    assert!(!retry("test_input_required_result_request_state", &state));
    assert!(!retry(tool, &format!("A{state}")));
    assert!(retry(tool, &state));
    assert!(!retry(tool, &state));
}

#[test]
fn input_schemas_have_2020_12_semantics() {
    let sandbox = Sandbox::new();
    let mut peer = sandbox.open(&["--fixtures"], LEGACY);
    peer.payload(
        "json_schema_2020_12_tool",
        json!({ "email": "e", "address": {}, "name": "n" }),
    );
    assert!(
        peer.failure(
            "json_schema_2020_12_tool",
            json!({ "email": "e", "address": {} })
        )
        .contains("name")
    );
}

#[test]
fn completions_are_capped() {
    let sandbox = Sandbox::new();
    let params = json!({ "ref": { "type": "ref/prompt", "name": "test_prompt_with_arguments" }, "argument": { "name": "arg1", "value": "" } });
    let completion = sandbox
        .open(&["--fixtures"], MODERN)
        .request("completion/complete", params)["result"]["completion"]
        .take();
    assert_eq!(
        (
            completion["values"].as_array().unwrap().len(),
            &completion["total"],
            &completion["hasMore"]
        ),
        (100, &json!(150), &json!(true))
    );
}
