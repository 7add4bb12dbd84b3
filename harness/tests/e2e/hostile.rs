//! Servers that would exhaust a naive harness each end in a short, clear finding. Large honest ones pass.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

fn run(tampers: Value, options: &[&str]) -> Outcome {
    let sandbox = Sandbox::default();
    let options = [&["run", "--quick"], options]
        .concat()
        .into_iter()
        .map(str::to_owned);
    sandbox.run(options.chain(sandbox.tampered(tampers)))
}

fn assert_ends_in(tampers: Value, heading: &str) {
    let outcome = run(tampers, &["--timeout", "2s"]);
    assert!(
        outcome.stdout.contains(heading) && outcome.stdout.len() < 8000,
        "{heading}: {outcome}"
    );
    assert_eq!(
        outcome.status,
        Some(heading.starts_with("FAIL").into()),
        "{outcome}"
    );
}

fn instead_of_tools(actions: Value) -> Value {
    json!([{"on": "reply", "method": "tools/list", "do": actions}])
}

#[test]
fn endless_notifications_in_place_of_a_reply() {
    let flood = json!({"flood": {"jsonrpc": "2.0", "method": "notifications/example"}});
    assert_ends_in(
        instead_of_tools(json!(["drop", flood])),
        "FAIL jsonrpc/answer-every-request",
    );
}

#[test]
fn endless_junk_in_place_of_a_reply() {
    assert_ends_in(
        instead_of_tools(json!(["drop", {"flood": "still working"}])),
        "FAIL stdio/stdout-only-messages",
    );
}

#[test]
fn endless_stderr() {
    assert_ends_in(
        json!([{"on": "launch", "do": [{"stderr": {"$$pad": 2_000_000}}, {"flood_stderr": "noise"}]}]),
        "ADVICE process/stderr-volume",
    );
}

#[test]
fn very_deep_json() {
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":${{id}},"result":{}{}}}"#,
        "[".repeat(200_000),
        "]".repeat(200_000)
    );
    assert_ends_in(
        instead_of_tools(json!(["drop", {"emit": deep}])),
        "FAIL server/lists-tools",
    );
}

#[test]
fn a_server_that_stops_reading() {
    let outcome = run(
        json!([{"on": "request", "method": "ping", "do": ["hang"]}]),
        &["--timeout", "1s"],
    );
    assert!(
        outcome.status == Some(1) && outcome.stdout.contains("timeout: ping was not answered"),
        "{outcome}"
    );
}

#[test]
fn an_8_mib_message_is_read() {
    let tampers = instead_of_tools(
        json!([{"set": {"/result/tools/0/description": {"$$pad": 8 << 20}}}, {"remove": "/result/nextCursor"}]),
    );
    let outcome = run(
        tampers,
        &["--suite", "none", "--min-tools", "5", "--timeout", "2m"],
    );
    assert_eq!(outcome.status, Some(0), "{outcome}");
}

#[test]
fn the_bounds_on_schemas_can_be_raised() {
    let large = json!({"type": "object", "examples": {"$$repeat": [150_000, 1]}});
    let tampers = json!([{"on": "reply", "method": "tools/list", "do": [{"set": {"/result/tools/0/inputSchema": large}}]}]);
    for (budget, is_beyond) in [("--schema-budget=1", true), ("--schema-budget=2", false)] {
        let outcome = run(tampers.clone(), &[budget]);
        assert_eq!(
            outcome.stdout.contains("tools/schema-within-bounds"),
            is_beyond,
            "{outcome}"
        );
    }
}

#[test]
fn ten_thousand_tools_are_listed() {
    let tool = json!({"name": "t${i}", "inputSchema": {"type": "object", "properties": {"a${i}": {"type": "string"}}}});
    let tampers = instead_of_tools(
        json!([{"set": {"/result/tools": {"$$repeat": [10_000, tool]}}}, {"remove": "/result/nextCursor"}]),
    );
    let outcome = run(
        tampers,
        &[
            "--suite",
            "none",
            "--min-tools",
            "10000",
            "--expect-tool",
            "t9999",
            "--timeout",
            "2m",
        ],
    );
    assert_eq!(outcome.status, Some(0), "{outcome}");
}
