//! A configuration's cases, probes and secrets stay with its own target.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox, assert_refused, palace_server};

/// Runs `command` on another server, in a project whose configuration also has `keys`.
fn run_other(mut keys: Value, command: &[&str]) -> (Outcome, Sandbox) {
    let sandbox = Sandbox::default();
    keys["cmd"] = json!([palace_server()]);
    sandbox.write("mcp-conform.json", keys.to_string());
    let case = json!({"title": "Mine", "steps": [{"call": "palace_status"}]});
    sandbox.write("mine.json", case.to_string());
    let words = command.iter().map(|word| word.to_string());
    (
        sandbox.run(words.chain(sandbox.tampered(json!([])))),
        sandbox,
    )
}

#[test]
fn another_target_is_refused_them_until_the_file_is_named() {
    for (key, value) in [
        ("cases", json!(["mine.json"])),
        ("probe-tool", json!(["palace_status"])),
        ("env", json!({"API_KEY": "made-up-value"})),
        ("suite", json!(["core", "sdk"])),
    ] {
        let keys = json!({key: value});
        let (refused, sandbox) = run_other(keys.clone(), &["run"]);
        assert_refused(&refused, &[key, "--config mcp-conform.json"]);
        assert_eq!(sandbox.fault_state().read_dir().unwrap().count(), 0);
        let (confirmed, _) = run_other(keys, &["run", "--config=mcp-conform.json"]);
        assert_eq!(confirmed.status, Some(0), "{confirmed}");
    }
}

#[test]
fn what_only_judges_applies_to_any_target() {
    let keys = json!({"expect-name": "another", "timeout": "20s", "cases": ["mine.json"]});
    let (outcome, _) = run_other(keys, &["smoke", "--format=json"]);
    assert_eq!(outcome.report().ids("fail"), ["expect/name"], "{outcome}");
}

#[test]
fn the_same_target_needs_no_confirmation() {
    let (_, sandbox) = run_other(json!({"cases": ["mine.json"]}), &["run"]);
    let outcome = sandbox.run_json(&["--suite=none"], &["--", &palace_server()]);
    assert_eq!(outcome.report().of("mine")[0].status, "pass", "{outcome}");
}

#[test]
fn a_refusal_leaves_no_earlier_junit_report() {
    let keys = json!({"cases": ["mine.json"], "junit": "out.xml"});
    let (_, sandbox) = run_other(keys, &["run", "--config=mcp-conform.json"]);
    assert!(sandbox.path("out.xml").exists());
    assert_refused(&sandbox.run(["run", "--cmd=other"]), &["another server"]);
    assert!(!sandbox.path("out.xml").exists());
}

#[test]
fn another_entry_of_a_hosts_file_is_another_target() {
    let sandbox = Sandbox::default();
    let entry = json!({"command": palace_server()});
    let host = json!({"mcpServers": {"dev": entry, "prod": entry}});
    sandbox.write("host.json", host.to_string());
    let keys =
        json!({"host-config": "host.json", "server": "dev", "probe-tool": ["palace_status"]});
    sandbox.write("mcp-conform.json", keys.to_string());
    assert_refused(&sandbox.run(["run", "--server=prod"]), &["`probe-tool`"]);
    assert_eq!(sandbox.run(["smoke", "--server=prod"]).status, Some(0));
}
