//! How the engine spends launches, who it blames, and what it leaves behind.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Outcome, Report, Sandbox};

const NO_OPTIONS: [&str; 0] = [];

fn launches(sandbox: &Sandbox) -> usize {
    sandbox
        .fault_state()
        .read_dir()
        .unwrap()
        .filter(|entry| {
            entry
                .as_ref()
                .unwrap()
                .file_name()
                .to_string_lossy()
                .starts_with("launch-")
        })
        .count()
}

fn run(tampers: Value, options: &[&str]) -> (Outcome, usize) {
    let sandbox = Sandbox::default();
    (
        sandbox.run_json(options, &sandbox.tampered(tampers)),
        launches(&sandbox),
    )
}

fn judged(report: &Report) -> usize {
    report
        .0
        .iter()
        .filter(|result| result.status != "skip")
        .count()
}

#[test]
fn a_healthy_server_of_both_eras_is_launched_six_times() {
    let modern_only = json!([{"on": "request", "method": "initialize", "do": [{"error": -32602}]}]);
    let legacy_only =
        json!([{"on": "request", "method": "server/discover", "do": [{"error": -32601}]}]);
    let unknown = json!({"params": {"protocolVersion": "1900-01-01"}});
    let no_counter_offer = json!([{"on": "request", "method": "initialize", "request": unknown, "do": [{"error": -32602}]}]);
    for (tampers, most) in [
        (json!([]), 6),
        (modern_only, 6),
        (legacy_only, 5),
        (no_counter_offer, 6),
    ] {
        let (outcome, launches) = run(tampers, &NO_OPTIONS);
        assert!(
            outcome.status == Some(0) && launches == most && outcome.json()["launches"] == launches,
            "{launches}: {outcome}"
        );
    }
}

#[test]
fn smoke_launches_once() {
    let sandbox = Sandbox::default();
    let outcome = sandbox.run([vec!["smoke".to_owned()], sandbox.tampered(json!([]))].concat());
    assert_eq!(
        (outcome.status, launches(&sandbox)),
        (Some(0), 1),
        "{outcome}"
    );
}

#[test]
fn smoke_asks_which_sdk_only_when_in_doubt_and_does_not_judge_the_answers() {
    for (key, most) in [("_internal", 1), ("_fastmcp", 2)] {
        let sandbox = Sandbox::default();
        let set = json!({"/result/tools/0/_meta": {key: 1}});
        let target = sandbox.tampered(json!([
            {"on": "reply", "method": "tools/list", "do": [{"set": set}]},
            {"on": "request", "method": "tools/call", "do": [{"exit": 3}]},
        ]));
        let outcome = sandbox.run([vec!["smoke".into(), "--format=json".into()], target].concat());
        assert_eq!(outcome.report().ids("fail"), ["meta/key-format"]);
        assert_eq!(launches(&sandbox), most, "{outcome}");
    }
}

#[test]
fn a_later_launch_is_judged_as_the_first_is() {
    let later = json!({"$$gte": 2});
    let own_version = json!({"params": {"protocolVersion": "2025-11-25"}});
    let version = json!({"set": {"/result/protocolVersion": "1999-01-01"}});
    let on_list =
        |action| json!({"on": "request", "method": "tools/list", "launch": later, "do": [action]});
    for (tamper, id) in [
        (
            json!({"on": "launch", "launch": later, "do": [{"exit": 1}]}),
            "server/opens",
        ),
        (
            json!({"on": "request", "method": "initialize", "request": own_version, "launch": later, "do": [{"error": -32603}]}),
            "server/opens",
        ),
        (
            json!({"on": "reply", "method": "initialize", "request": own_version, "launch": later, "do": [version]}),
            "lifecycle/echo-supported-version",
        ),
        (on_list(json!({"error": -32603})), "server/lists-tools"),
        (on_list(json!({"result": {"tools": []}})), "expect/tool"),
    ] {
        let options = ["--revision=2025-11-25", "--expect-tool=palace_status"];
        let (outcome, _) = run(json!([tamper]), &options);
        assert!(
            outcome.status == Some(1) && outcome.report().ids("fail").contains(&id),
            "{id}: {outcome}"
        );
    }
}

#[test]
fn input_that_a_case_has_yet_to_send_does_not_excuse_a_failed_opening() {
    let dies = json!([{"on": "launch", "launch": 2, "do": [{"exit": 1}]}]);
    for case in ["core/cancellation/unknown-request", "core/stdio/bad-json"] {
        let (outcome, _) = run(
            dies.clone(),
            &["--revision=2025-11-25", "--isolate", "--filter", case],
        );
        assert_eq!(outcome.report().ids("fail"), ["server/opens"], "{outcome}");
    }
}

#[test]
fn a_second_copy_that_does_not_open_fails_unless_copies_clash() {
    let options = [
        "--revision=2026-07-28",
        "--filter=core/stateless/two-connections",
    ];
    let (once, _) = run(
        json!([{"on": "launch", "launch": 2, "do": [{"exit": 1}]}]),
        &options,
    );
    assert_eq!(once.report().ids("fail"), ["server/opens"], "{once}");
    let (locked, _) = run(
        json!([{"on": "launch", "do": [{"lock": "exit"}]}]),
        &options,
    );
    let report = locked.report();
    assert_eq!(
        (report.ids("fail"), report.ids("advice")),
        (vec![], vec!["process/runs-twice"]),
        "{locked}"
    );
}

#[test]
fn expectations_hold_for_a_launch_that_a_users_case_lists() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "own.json",
        r#"{"title": "t", "steps": [{"list": "tools"}]}"#,
    );
    let empty = json!([{"on": "request", "method": "tools/list", "launch": 2, "do": [{"result": {"tools": []}}]}]);
    let options = [
        "--revision=2025-11-25",
        "--suite=none",
        "--cases=own.json",
        "--min-tools=1",
    ];
    let outcome = sandbox.run_json(&options, &sandbox.tampered(empty));
    let report = outcome.report();
    assert_eq!(
        (report.ids("fail"), report.ids("warn")),
        (vec!["expect/min-tools"], vec!["server/same-lists"]),
        "{outcome}"
    );
}

#[test]
fn a_client_with_more_capabilities_may_be_offered_more() {
    let host = json!({"method": "initialize", "params": {"capabilities": {"sampling": {}}}});
    let tool = json!({"name": "ask", "description": "A tool", "inputSchema": {"type": "object"}});
    let last_page = json!({"result": {"nextCursor": {"$$absent": true}}});
    let more = json!([{"on": "reply", "method": "tools/list", "earlier": host, "message": last_page, "do": [{"append": {"/result/tools": tool}}]}]);
    let (outcome, _) = run(more, &["--revision=2025-11-25", "--fail-on=advice"]);
    assert_eq!(outcome.status, Some(0), "{outcome}");
}

#[test]
fn quick_launches_once_and_judges_three_quarters() {
    for revision in ["2025-11-25", "2026-07-28"] {
        let (quick, launches) = run(json!([]), &["--quick", "--revision", revision]);
        let (full, _) = run(json!([]), &["--revision", revision]);
        assert_eq!(launches, 1);
        assert!(
            judged(&quick.report()) * 4 >= judged(&full.report()) * 3,
            "{} of {}",
            judged(&quick.report()),
            judged(&full.report())
        );
    }
}

#[test]
fn one_launch_falls_back_to_the_stateless_era() {
    let (outcome, launches) = run(
        json!([{"on": "request", "method": "initialize", "do": [{"error": -32601}]}]),
        &["--quick", "--min-tools", "9"],
    );
    assert_eq!(
        (
            outcome.status,
            launches,
            &outcome.json()["server"]["revisions"]
        ),
        (Some(0), 1, &json!(["2026-07-28"])),
        "{outcome}"
    );
}

#[test]
fn an_older_revision_is_found_whether_it_is_countered_or_has_to_be_offered() {
    let counters = json!({"on": "request", "method": "initialize", "do": [{"set": {"/params/protocolVersion": "2025-03-26"}}]});
    let refuses = json!({"on": "request", "method": "initialize", "request": {"params": {"protocolVersion": {"$$not": "2025-03-26"}}}, "do": [{"error": -32602}]});
    for tamper in [counters, refuses] {
        let (outcome, _) = run(json!([tamper]), &NO_OPTIONS);
        assert_eq!(
            (outcome.status, &outcome.json()["server"]["revisions"]),
            (Some(0), &json!(["2025-03-26", "2026-07-28"])),
            "{outcome}"
        );
    }
}

#[test]
fn isolating_gives_the_same_verdicts_as_sharing() {
    let tampers = json!([
        {"on": "reply", "method": "prompts/list", "message": {"result": {}}, "do": [{"set": {"/result/nextCursor": null}}]},
        {"on": "request", "method": "prompts/get", "do": [{"error": -32603}]},
        {"on": "unparsable", "do": [{"exit": 1}]},
    ]);
    let verdicts = |options: &[&str]| -> BTreeSet<String> {
        let report = run(tampers.clone(), options).0.report();
        assert_eq!(report.ids("fail"), ["pagination/next-cursor-string"]);
        report
            .0
            .iter()
            .map(|result| format!("{} {} {}", result.id, result.revision, result.status))
            .collect()
    };
    let (shared, isolated) = (verdicts(&NO_OPTIONS), verdicts(&["--isolate"]));
    assert_eq!(
        Vec::from_iter(shared.symmetric_difference(&isolated)),
        Vec::<&String>::new()
    );
}

#[test]
fn a_server_that_fails_at_start_gets_one_finding_with_its_status_and_stderr() {
    for (ending, words) in [
        (json!({"exit": 3}), "status 3"),
        (json!({"exit": 0}), "status 0"),
        (json!("hang"), "timeout"),
    ] {
        let tampers = json!([{"on": "launch", "do": [{"emit": "usage: server"}, {"stderr": "no module named mcp"}, ending]}]);
        let (outcome, _) = run(tampers, &["--startup-timeout", "2s"]);
        let (json, report) = (outcome.json(), outcome.report());
        assert_eq!(
            (
                outcome.status,
                report.findings().count(),
                &json["summary"]["pass"]
            ),
            (Some(1), 1, &json!(0)),
            "{outcome}"
        );
        assert!(
            report.0[0].id == "server/opens" && report.0[0].message.contains(words),
            "{outcome}"
        );
        assert_eq!(
            json["results"][0]["findings"][0]["stderr"],
            json!(["no module named mcp"])
        );
        assert_eq!(
            report.of("core/tools/list")[0].message,
            "blocked by server/opens"
        );
    }
}

/// The start-up watchdog is set so long that waiting for it would stall the test.
#[test]
fn a_server_that_ignores_discover_does_not_cost_the_start_up_watchdog() {
    for jobs in ["1", "4"] {
        let tampers = json!([{"on": "request", "method": "server/discover", "do": ["drop"]}]);
        let (outcome, _) = run(
            tampers,
            &[
                "--startup-timeout",
                "1h",
                "--jobs",
                jobs,
                "--filter",
                "core/tools/list",
            ],
        );
        assert_eq!(
            (outcome.status, outcome.report().ids("advice")),
            (Some(0), vec!["server/answers-discover"]),
            "{outcome}"
        );
    }
}

#[test]
fn output_that_is_never_flushed_fails_with_that_hint() {
    let tampers = json!([{"on": "reply", "method": "tools/list", "do": ["buffer"]}]);
    let (outcome, _) = run(tampers, &["--quick", "--timeout", "2s"]);
    assert_eq!(
        outcome.report().ids("fail"),
        ["jsonrpc/answer-every-request"],
        "{outcome}"
    );
    assert!(
        outcome.json()["results"][0]["findings"][0]["hint"]
            .as_str()
            .unwrap()
            .starts_with("flush stdout")
    );
}

#[test]
fn the_core_suite_calls_no_real_tool() {
    let tampers =
        json!([{"on": "request", "tool": {"$$contains": "palace_"}, "do": [{"exit": 1}]}]);
    assert_eq!(run(tampers, &["--fail-on", "advice"]).0.status, Some(0));
}

#[test]
fn a_user_s_case_fails_when_the_server_dies_after_its_last_step() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "last.json",
        r#"{"title": "t", "steps": [{"notify": "notifications/fatal"}]}"#,
    );
    let target = sandbox.tampered(
        json!([{"on": "notification", "method": "notifications/fatal", "do": [{"exit": 7}]}]),
    );
    let outcome = sandbox.run_json(&["--suite", "none", "--cases", "last.json"], &target);
    assert_eq!(outcome.report().ids("fail"), ["last"], "{outcome}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_leaves_no_process_and_no_folder() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    for signal in ["-INT", "-TERM"] {
        let sandbox = Sandbox::default();
        sandbox.write("tmp/.keep", "");
        sandbox.write(
            "case.json",
            r#"{"title": "t", "env": {"A": "${tmp}"}, "steps": [{"list": "tools"}]}"#,
        );
        let fifo = sandbox.path("alive");
        assert!(
            Command::new("mkfifo")
                .arg(&fifo)
                .status()
                .unwrap()
                .success()
        );
        // Every process holds the pipe open, so its end shows that all of them are gone.
        let server = "exec 3>alive; trap '' TERM; setsid sleep 600 & env -i setsid sleep 600 & echo up >&3; sleep 600";
        let mut command = sandbox.command(crate::support::MCP_CONFORM);
        command.env("TMPDIR", sandbox.path("tmp")).args([
            "run",
            "--suite",
            "none",
            "--cases",
            "case.json",
            "--jobs",
            "1",
            "--",
            "sh",
            "-c",
            server,
        ]);
        let mut harness = command.stderr(Stdio::null()).spawn().unwrap();
        let mut alive = BufReader::new(std::fs::File::open(&fifo).unwrap()).lines();
        assert_eq!(alive.next().unwrap().unwrap(), "up");

        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {signal} {}", harness.id())])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(harness.wait().unwrap().code(), Some(130));
        assert!(alive.next().is_none());
        assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_call_in_a_process_of_its_own_is_held_to_the_tool_s_output_schema() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "status.json",
        r#"{"title": "t", "steps": [{"call": "palace_status"}]}"#,
    );
    let actions =
        json!([{"set": {"/result/structuredContent/total_drawers": "many"}}, "sync_text"]);
    let target = sandbox.tampered(json!([{"on": "reply", "tool": "palace_status", "do": actions}]));
    let outcome = sandbox.run_json(&["--suite", "none", "--cases", "status.json"], &target);
    assert_eq!(
        outcome.report().ids("fail"),
        ["tools/structured-content-conforms"],
        "{outcome}"
    );
}

#[test]
fn a_users_case_that_meets_a_lock_is_not_tried_again() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "own.json",
        r#"{"title": "t", "steps": [{"call": "palace_status"}]}"#,
    );
    let locked = json!({"error": {"code": -32603, "message": "database is locked"}});
    let tampers = json!([{"on": "request", "tool": "palace_status", "do": [{"reply": locked}]}]);
    let outcome = sandbox.run_json(
        &["--suite=none", "--cases=own.json"],
        &sandbox.tampered(tampers),
    );
    // In each era, one launch to open the server and one for the case.
    assert_eq!(
        (outcome.status, launches(&sandbox)),
        (Some(1), 4),
        "{outcome}"
    );
}
