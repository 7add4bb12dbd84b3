//! The core suite on servers that were not written here. What each gets is in
//! `fixtures/servers/expected/`, as `status id revision` lines. `UPDATE_EXPECTED=1` rewrites them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox, assert_committed, fault_injector, free_port, real_server};

/// Compares the findings of a run with `fixtures/servers/expected/NAME.txt`, leaving out the racy ones.
fn assert_expected_findings(name: &str, outcome: &Outcome) {
    let report = outcome.json();
    let is_steady_finding =
        |result: &&Value| result["findings"].is_array() && result["racy"] != true;
    let line = |result: &Value| {
        format!(
            "{}\n",
            ["status", "id", "revision"]
                .map(|key| result[key].as_str().unwrap())
                .join(" ")
        )
    };
    let lines: BTreeSet<String> = report["results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_steady_finding)
        .map(line)
        .collect();
    assert_committed(
        &format!("fixtures/servers/expected/{name}.txt"),
        &String::from_iter(lines),
    );
}

/// `command` is a launcher and its arguments. If one of them is `PORT`, the server is tested over HTTP.
fn target(command: &str) -> Vec<String> {
    let port = free_port().to_string();
    let mut words = command.split(' ');
    let mut target = vec!["--".to_owned(), real_server(words.next().unwrap())];
    target.extend(words.map(|word| word.replace("PORT", &port)));
    if command.contains("PORT") {
        let path = if command.contains("-sse") {
            "sse"
        } else {
            "mcp"
        };
        target.insert(0, format!("--url=http://127.0.0.1:{port}/{path}"));
    }
    target
}

fn run(command: &str, options: &[&str]) -> Outcome {
    Sandbox::default().run_json(options, &target(command))
}

macro_rules! real_servers {
    ($($test:ident: $name:literal is $command:literal, exits $status:literal by default;)*) => {$(
        #[test]
        #[ignore = "needs fixtures/servers/install.sh"]
        fn $test() {
            let by_default = run($command, &[]);
            assert_eq!(by_default.status, Some($status), "{by_default}");
            // Over HTTP a launch is only a session.
            let is_bounded = $status == 0 && !$command.contains("PORT");
            assert!(!is_bounded || by_default.json()["launches"].as_u64().unwrap() <= 6, "{by_default}");
            assert_expected_findings($name, &run($command, &["--revision", "all"]));
        }
    )*};
}

real_servers! {
    python_1_9: "python-mcp-1.9.4" is "python-mcp-1.9.4", exits 1 by default;
    python_1_30: "python-mcp-1.30.0" is "python-mcp-1.30.0", exits 0 by default;
    python_1_30_http: "python-mcp-1.30.0-http" is "python-mcp-1.30.0 --http PORT", exits 0 by default;
    python_2_0: "python-mcp-2.0.0" is "python-mcp-2.0.0", exits 0 by default;
    python_2_4: "python-mcp-2.4.1" is "python-mcp-2.4.1", exits 0 by default;
    python_2_4_http: "python-mcp-2.4.1-http" is "python-mcp-2.4.1 --http PORT", exits 0 by default;
    python_1_30_sse: "python-mcp-1.30.0-sse" is "python-mcp-1.30.0 --http PORT --sse", exits 0 by default;
    python_2_4_sse: "python-mcp-2.4.1-sse" is "python-mcp-2.4.1 --http PORT --sse", exits 0 by default;
    fastmcp: "fastmcp" is "fastmcp", exits 0 by default;
    fastmcp_http: "fastmcp-http" is "fastmcp --http PORT", exits 0 by default;
    typescript_1: "typescript-sdk-1" is "typescript-sdk-1", exits 0 by default;
    typescript_1_http: "typescript-sdk-1-http" is "typescript-sdk-1-http PORT", exits 0 by default;
    typescript_1_http_defaults: "typescript-sdk-1-http-defaults" is "typescript-sdk-1-http PORT --defaults", exits 1 by default;
    typescript_1_sse: "typescript-sdk-1-sse" is "typescript-sdk-1-sse PORT", exits 0 by default;
    typescript_1_sse_defaults: "typescript-sdk-1-sse-defaults" is "typescript-sdk-1-sse PORT --defaults", exits 1 by default;
    typescript_2: "typescript-sdk-2" is "typescript-sdk-2", exits 0 by default;
    typescript_2_connect: "typescript-sdk-2-connect" is "typescript-sdk-2-connect", exits 0 by default;
    typescript_2_http: "typescript-sdk-2-http" is "typescript-sdk-2-http PORT", exits 0 by default;
    rmcp: "rmcp" is "rmcp", exits 0 by default;
    rmcp_http: "rmcp-http" is "rmcp PORT", exits 0 by default;
    rmcp_http_defaults: "rmcp-http-defaults" is "rmcp PORT --defaults", exits 1 by default;
    server_time: "mcp-server-time" is "mcp-server-time", exits 0 by default;
    server_everything: "server-everything" is "server-everything", exits 0 by default;
    server_everything_http: "server-everything-http" is "server-everything-http PORT", exits 1 by default;
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn python_2_0_is_told_that_it_loses_answers() {
    let outcome = run(
        "python-mcp-2.0.0",
        &["--filter", "core/shutdown/answers-in-flight"],
    );
    assert!(
        outcome
            .report()
            .ids("advice")
            .contains(&"core/shutdown/answers-in-flight"),
        "{outcome}"
    );
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn one_sse_transport_for_all_clients_is_named() {
    // With sessions in parallel, a reply may go to a stream that has just closed, which adds a timeout by chance.
    let outcome = run("typescript-sdk-1-sse PORT --one-transport", &["--jobs=1"]);
    let report = outcome.report();
    let failed = BTreeSet::from_iter(report.ids("fail"));
    assert_eq!(failed, ["http-sse/sessions-apart"].into(), "{outcome}");
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn a_reply_too_long_to_keep_whole_is_still_known_as_the_sdks() {
    // As a server with an icon does, which the modern era repeats in every result.
    let icon = "A".repeat(5000);
    let lengthen = format!(r#""$0" | sed -u 's/"isError":true/&,"icon":"{icon}"/'"#);
    let target = ["--", "sh", "-c", &lengthen, &real_server("fastmcp")].map(str::to_owned);
    let outcome = Sandbox::default().run_json(&["--suite=core"], &target);
    let report = outcome.json();
    let results = report["results"].as_array().unwrap().iter();
    let origins = results
        .filter(|result| result["id"] == "core/tools/unknown")
        .map(|result| result["origin"]["sdk"].as_str());
    assert_eq!(Vec::from_iter(origins), [Some("fastmcp"); 2], "{outcome}");
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn a_report_on_a_healthy_sdk_server_has_at_most_ten_lines() {
    let servers = [
        ("mcp-server-time", "python-sdk"),
        ("python-mcp-1.30.0", "python-sdk"),
        ("python-mcp-2.4.1", "python-sdk"),
        ("fastmcp-3", "fastmcp"),
        ("fastmcp", "fastmcp"),
        ("typescript-sdk-1.22", "typescript-sdk"),
        ("typescript-sdk-1", "typescript-sdk"),
        ("typescript-sdk-2", "typescript-sdk"),
    ];
    for (name, sdk) in servers {
        let sandbox = Sandbox::default();
        // How soon a server starts depends on how busy the machine is.
        let options =
            "run --env=FEATURES=1 --skip=process/starts-quickly --save-run=run.json --cmd";
        let outcome = sandbox.run(options.split(' ').chain([real_server(name).as_str()]));
        let lines: Vec<_> = outcome.stdout.lines().collect();
        assert!(outcome.status == Some(0) && lines.len() <= 10, "{outcome}");
        let note = format!(" come with {sdk}, not from your code");
        assert!(outcome.stdout.contains(&note), "{outcome}");
        assert!(
            lines.last().unwrap().contains("mcp-conform probe"),
            "{outcome}"
        );

        for option in ["--verbose", "--fail-on=warn"] {
            let whole = sandbox.run(["report", "run.json", option]);
            let finding = "WARN core/pagination/invalid-cursor";
            assert!(whole.stdout.contains(finding), "{whole}");
        }
    }
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn every_command_knows_the_sdks_findings_on_every_transport() {
    // Release 1.22 has no check of `Origin` that lets a client without one in.
    for (options, command) in [
        (
            "run --skip=core/http/origin",
            "typescript-sdk-1.22-http PORT --defaults",
        ),
        ("run", "typescript-sdk-1.26-http PORT"),
        ("smoke", "typescript-sdk-1-http PORT"),
        ("smoke", "fastmcp-2"),
        ("smoke --revision=2026-07-28", "rmcp"),
        ("probe --live --all-tools --only=add", "typescript-sdk-1.17"),
        ("probe --live --all-tools --only=add", "typescript-sdk-1.22"),
    ] {
        let options = options
            .split(' ')
            .chain(["--skip=process/*", "--format=json"]);
        let outcome = Sandbox::default().run(options.map(str::to_owned).chain(target(command)));
        let report = outcome.json();
        let results = report["results"].as_array().unwrap().iter();
        let found = Vec::from_iter(results.filter(|result| result["findings"].is_array()));
        let own = found.iter().find(|result| result["origin"].is_null());
        assert!(!found.is_empty() && own.is_none(), "{command}: {own:?}");
    }
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn the_sdks_findings_are_not_listed_among_the_authors_of_the_same_check() {
    let sandbox = Sandbox::default();
    let set = json!({
        "/result/tools/0/annotations": {"readOnlyHint": true},
        "/result/tools/0/inputSchema/properties/a/maximum": 5,
    });
    let tamper = json!({"on": "reply", "method": "tools/list", "do": [{"set": set}]});
    let fault = sandbox.write("fault.json", json!({"tampers": [tamper]}).to_string());
    let (injector, server) = (fault_injector(), real_server("typescript-sdk-1.22"));
    let target = ["--", &injector, fault.to_str().unwrap(), "--", &server];
    let options = "probe --live --only=add --save-run=run.json".split(' ');
    let brief = sandbox.run(options.chain(target));
    let whole = sandbox.run(["report", "run.json", "--verbose"]);
    assert!(brief.stdout.contains("at `/a`"), "{brief}");
    assert!(!brief.stdout.contains("probe_unknown"), "{brief}");
    assert!(whole.stdout.contains("probe_unknown"), "{whole}");
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn a_failure_of_the_sdk_takes_two_lines_that_say_what_to_do() {
    // A later release that is held to 2025-03-26 stands in for 1.12, whose newest revision that is.
    let hold_back = r#"sed -u 's/2025-11-25/2025-03-26/' | "$0""#;
    let (fastmcp, typescript) = (real_server("fastmcp-2"), real_server("typescript-sdk-1.22"));
    for (target, finding, cure) in [
        (
            &[&*fastmcp][..],
            "FAIL meta/key-format (2025-11-25) comes with fastmcp",
            "`include_fastmcp_meta=False`",
        ),
        (
            &["sh", "-c", hold_back, &typescript],
            "FAIL core/jsonrpc/batch (2025-03-26) comes with typescript-sdk",
            "upgrade the SDK",
        ),
    ] {
        let sandbox = Sandbox::default();
        let options = "run --skip=process/starts-quickly --save-run=run.json --";
        let outcome = sandbox.run(options.split(' ').chain(target.iter().copied()));
        let lines: Vec<_> = outcome.stdout.lines().collect();
        assert!(outcome.status == Some(1) && lines.len() <= 10, "{outcome}");
        assert!(
            lines[3].starts_with(finding) && lines[4].contains(cure),
            "{outcome}"
        );

        let whole = sandbox.run(["report", "run.json", "--verbose"]);
        assert!(whole.stdout.contains("frames │"), "{whole}");
        let accepted =
            sandbox.run("report run.json --baseline=known.json --update-baseline".split(' '));
        assert_eq!(accepted.status, Some(0), "{accepted}");
    }
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn a_server_that_pages_answers_for_its_cursors_itself() {
    // The SDK ignores every cursor too, but it never issues one.
    let tamper = json!({
        "on": "reply",
        "method": "tools/list",
        "request": {"params": {"cursor": {"$$type": "string"}}},
        "do": [{"set": {"/result/nextCursor": "2"}}],
    });
    let sandbox = Sandbox::default();
    let fault = sandbox.write("fault.json", json!({"tampers": [tamper]}).to_string());
    let (injector, server) = (fault_injector(), real_server("typescript-sdk-1"));
    let target = ["--", &injector, fault.to_str().unwrap(), "--", &server];
    let outcome = sandbox.run_json(&["--suite=core"], &target);
    let report = outcome.json();
    let origin = |id: &str| {
        let mut results = report["results"].as_array().unwrap().iter();
        let found = results.find(|one| one["id"] == id && one["findings"].is_array());
        found.unwrap()["origin"]["sdk"].as_str()
    };
    assert_eq!(origin("core/tools/unknown"), Some("typescript-sdk"));
    assert_eq!(origin("core/pagination/invalid-cursor"), None);
}
