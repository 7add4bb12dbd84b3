//! `--probe-tool`.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox, real_server, reference_target};

fn probe(sandbox: &Sandbox, tool: &str, more: &[&str], target: &[String]) -> Outcome {
    let options = ["--suite", "none", "--probe-tool", tool];
    sandbox.run_json(&[&options, more].concat(), target)
}

fn on_search(arguments: Value, actions: Value) -> Value {
    json!({"on": "reply", "tool": "palace_search", "request": {"params": {"arguments": arguments}}, "do": actions})
}

/// Probes a damaged server, and gives the call in the saved case once that has failed `blamed`.
fn saved_calls(tamper: Value, found: &str, blamed: &str) -> Vec<Value> {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([tamper]));
    let options = ["--save-failures", "found", "--revision", "2025-11-25"];
    let outcome = probe(&sandbox, "palace_search", &options, &target);
    assert_eq!(outcome.report().ids("fail"), [found], "{outcome}");

    let file = format!(
        "found/palace_search-{}.json",
        found.rsplit('/').next().unwrap()
    );
    let options = ["--suite", "none", "--cases", &file];
    let replay = sandbox.run_json(&options, &target);
    assert_eq!(replay.report().ids("fail"), [blamed], "{replay}");
    let mended = sandbox.run_json(&options, &reference_target(&[]));
    assert_eq!(mended.status, Some(0), "{mended}");

    let case: Value = serde_json::from_slice(&std::fs::read(sandbox.path(&file)).unwrap()).unwrap();
    let calls = &case["steps"].as_array().unwrap()[1..];
    calls.iter().map(|step| step["arguments"].clone()).collect()
}

#[test]
fn a_sound_server_passes_and_only_named_tools_are_called() {
    let sandbox = Sandbox::default();
    let others = json!({"$$not": {"$$anyOf": ["palace_add_drawer", "palace_status"]}});
    let target = sandbox.tampered(
        json!([{"on": "request", "method": "tools/call", "tool": others, "do": ["abort"]}]),
    );
    let more = [
        "--probe-tool",
        "palace_status",
        "--fail-on",
        "advice",
        "--fail-on-skip",
        "probe/*",
    ];
    let outcome = probe(&sandbox, "palace_add_drawer", &more, &target);
    assert_eq!(outcome.status, Some(0), "{outcome}");
    let remarks = outcome.json()["remarks"].to_string();
    assert!(
        remarks.contains("no case or probe called 7 of 9 tools: `palace_diary_read`"),
        "{remarks}"
    );
}

#[test]
fn a_crash_is_reduced_to_the_argument_that_causes_it() {
    let text = json!({"$$type": "string"});
    let crash = on_search(
        json!({"query": text, "room": text, "wing": text}),
        json!([{"exit": 3}]),
    );
    let calls = saved_calls(crash, "probe/survives", "palace_search-survives");
    let names = calls
        .iter()
        .flat_map(|call| call.as_object().unwrap().keys());
    assert_eq!(Vec::from_iter(names), ["query", "room", "wing"]);
}

#[test]
fn a_crash_that_needs_earlier_calls_is_saved_with_them() {
    let crash = json!({"on": "request", "tool": "palace_search", "nth": 3, "do": [{"exit": 3}]});
    assert_eq!(
        saved_calls(crash, "probe/survives", "palace_search-survives").len(),
        3
    );
}

#[test]
fn what_a_wire_rule_finds_is_blamed_once_and_saved() {
    let noise = on_search(
        json!({"room": {"$$type": "string"}}),
        json!([{"emit": "searching"}]),
    );
    let rule = "stdio/stdout-only-messages";
    assert_eq!(
        saved_calls(noise, rule, rule)[0].as_object().unwrap().len(),
        2
    );
    let mut drift = on_search(
        json!({}),
        json!([{"set": {"/result/structuredContent/query": 7}}, "sync_text"]),
    );
    drift["message"] = json!({"result": {"structuredContent": {}}});
    let rule = "tools/structured-content-conforms";
    assert_eq!(saved_calls(drift, rule, rule).len(), 1);
}

#[test]
fn accepted_invalid_input_is_saved_without_replacing_a_file() {
    let lax = json!({"on": "request", "tool": "palace_search", "request": {"params": {"arguments": {"query": {"$$absent": true}}}},
        "do": [{"set": {"/params/arguments/query": "anything"}}]});
    let calls = saved_calls(
        lax.clone(),
        "probe/refuses-invalid-input",
        "palace_search-refuses-invalid-input",
    );
    assert_eq!(calls, [json!({})]);

    let sandbox = Sandbox::default();
    let mine = sandbox.write("found/palace_search-refuses-invalid-input.json", "mine");
    probe(
        &sandbox,
        "palace_search",
        &["--save-failures", "found"],
        &sandbox.tampered(json!([lax])),
    );
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "mine");
    assert_eq!(sandbox.path("found").read_dir().unwrap().count(), 2);
}

#[test]
fn a_tool_of_one_era_is_probed_there() {
    let target = [reference_target(&[]), vec!["--fixtures".into()]].concat();
    let outcome = probe(&Sandbox::default(), "test_list_roots", &[], &target);
    let report = outcome.report();
    let statuses = report
        .of("probe/tool-listed")
        .into_iter()
        .map(|result| &result.status);
    assert_eq!(Vec::from_iter(statuses), ["pass", "skip"], "{outcome}");
}

#[test]
fn a_timeout_on_a_large_number_is_advice_and_the_probing_goes_on() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([on_search(
        json!({"limit": {"$$gte": 50}}),
        json!(["drop"])
    )]));
    let more = ["--timeout", "3s", "--revision", "2025-11-25"];
    let report = probe(&sandbox, "palace_search", &more, &target).report();
    assert_eq!(report.ids("advice"), ["probe/survives"]);
    assert!(report.ids("pass").contains(&"probe/refuses-invalid-input"));
}

#[test]
fn a_quick_run_probes_in_its_one_launch() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([{"on": "launch", "launch": 2, "do": [{"exit": 1}]}]));
    let outcome = sandbox.run_json(&["--quick", "--probe-tool", "palace_search"], &target);
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert_eq!(outcome.report().of("probe/survives")[0].status, "pass");
}

#[test]
#[ignore = "needs the pinned real servers"]
fn the_time_server_survives_and_refuses_invalid_input() {
    let target = ["--".to_owned(), real_server("mcp-server-time")];
    let more = ["--probe-tool", "convert_time"];
    let outcome = probe(&Sandbox::default(), "get_current_time", &more, &target);
    let report = outcome.report();
    assert!(
        report
            .findings()
            .all(|found| !found.id.starts_with("probe/")),
        "{outcome}"
    );
    for id in [
        "probe/survives",
        "probe/refuses-invalid-input",
        "probe/failure-sets-is-error",
    ] {
        assert!(report.ids("pass").contains(&id), "{id}: {outcome}");
    }
    assert!(
        !outcome.stdout.contains("went unchecked"),
        "{}",
        outcome.stdout
    );
}
