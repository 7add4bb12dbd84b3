//! The palace suite on real MemPalace, through `fixtures/mempalace/mcp-conform.json`.

use crate::support::{Report, Sandbox, assert_committed, repository};

/// Also compares every verdict of the suite with the committed ones, and sees that HOME stays empty.
fn run(version: &str, filters: &[&str]) -> Report {
    let sandbox = Sandbox::default();
    let config = repository("fixtures/mempalace/mcp-conform.json");
    let under_test = format!("MEMPALACE_UNDER_TEST={version}");
    let options = [
        "--config",
        config.to_str().unwrap(),
        "--env",
        &under_test,
        "--revision",
        "2025-11-25",
    ];
    let filters: Vec<&str> = filters
        .iter()
        .flat_map(|filter| ["--filter", filter])
        .collect();
    let outcome = sandbox.run_json(&options, &filters);
    assert_eq!(outcome.status, Some(1), "{outcome}");
    assert_eq!(
        sandbox.home().read_dir().unwrap().count(),
        0,
        "HOME was written to"
    );

    let report = outcome.report();
    let cases = report
        .0
        .iter()
        .filter(|result| result.id.starts_with("palace/"));
    let mut lines: Vec<String> = cases
        .map(|result| match &*result.status {
            "skip" => format!("{} skip, {}\n", result.id, result.message),
            status => format!("{} {status}\n", result.id),
        })
        .collect();
    lines.sort();
    assert_committed(
        &format!("fixtures/mempalace/expected/{version}.txt"),
        &lines.concat(),
    );
    report
}

fn assert_caught(report: &Report, id: &str, says: &str) {
    let result = report.of(id)[0];
    assert!(
        result.status == "fail" && result.message.contains(says),
        "{result}"
    );
}

#[test]
#[ignore = "needs MemPalace 3.11.0: fixtures/mempalace/install.sh"]
fn mempalace_heals_but_ignores_identity_and_splits_its_graph() {
    let report = run("3.11.0", &[]);
    for id in [
        "upgrade/version-floor",
        "upgrade/diary-round-trip",
        "upgrade/search-succeeds",
        "lease/heals-after-exit",
        "lease/heals-after-kill",
    ] {
        assert_eq!(report.of(&format!("palace/{id}"))[0].status, "pass", "{id}");
    }
    for setting in ["backend", "collection", "read-only"] {
        assert_caught(
            &report,
            &format!("palace/identity/{setting}-differs"),
            "a proxy wrote through a hub",
        );
    }
    assert_caught(
        &report,
        "palace/identity/facts-by-every-route",
        "mempalace_kg_query",
    );
}

#[test]
#[ignore = "needs MemPalace 3.5.0: fixtures/mempalace/install.sh 3.5.0"]
fn older_mempalace_stays_read_only_after_the_holder_has_gone() {
    let report = run(
        "3.5.0",
        &["palace/lease/heals-*", "palace/lease/refused-while-held"],
    );
    for id in [
        "palace/lease/heals-after-exit",
        "palace/lease/heals-after-kill",
    ] {
        assert_caught(&report, id, "Peer MCP writer active");
    }
}

#[test]
#[ignore = "needs MemPalace 3.3.6: fixtures/mempalace/install.sh 3.3.6"]
fn older_mempalace_is_below_the_floor() {
    let report = run("3.3.6", &["palace/upgrade/version-floor"]);
    assert_caught(&report, "palace/upgrade/version-floor", ">=3.4.0");
}
