//! The core suite on servers that were not written here. What each gets is in
//! `fixtures/servers/expected/`, as `status id revision` lines. `UPDATE_EXPECTED=1` rewrites them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Outcome, Sandbox, assert_committed, real_server};

/// Compares the findings of a run with `fixtures/servers/expected/NAME.txt`, leaving out the racy ones.
pub fn assert_expected_findings(name: &str, outcome: &Outcome) {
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

fn run(name: &str, options: &[&str]) -> Outcome {
    Sandbox::default().run_json(options, &["--", &real_server(name)])
}

macro_rules! real_servers {
    ($($test:ident: $name:literal exits $status:literal by default;)*) => {$(
        #[test]
        #[ignore = "needs fixtures/servers/install.sh"]
        fn $test() {
            let by_default = run($name, &[]);
            assert_eq!(by_default.status, Some($status), "{by_default}");
            assert!(by_default.json()["launches"].as_u64().unwrap() <= 8 || $status != 0, "{by_default}");
            assert_expected_findings($name, &run($name, &["--revision", "all"]));
        }
    )*};
}

real_servers! {
    python_1_9: "python-mcp-1.9.4" exits 1 by default;
    python_1_30: "python-mcp-1.30.0" exits 0 by default;
    python_2_0: "python-mcp-2.0.0" exits 0 by default;
    python_2_4: "python-mcp-2.4.1" exits 0 by default;
    typescript_1: "typescript-sdk-1" exits 1 by default;
    typescript_2: "typescript-sdk-2" exits 1 by default;
    typescript_2_connect: "typescript-sdk-2-connect" exits 0 by default;
    rmcp: "rmcp" exits 0 by default;
    server_time: "mcp-server-time" exits 0 by default;
    server_everything: "server-everything" exits 0 by default;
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
fn a_report_on_a_published_server_fits_two_screens() {
    for name in ["mcp-server-time", "server-everything"] {
        let outcome = Sandbox::default().run(["run", "--cmd", &real_server(name)]);
        assert!(
            outcome.status == Some(0) && outcome.stdout.lines().count() <= 100,
            "{outcome}"
        );
    }
}
