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
#[cfg(unix)]
#[ignore = "needs MemPalace 3.11.0: fixtures/mempalace/install.sh"]
fn the_gate_reads_the_live_palace_of_an_installed_mempalace() {
    use std::path::PathBuf;

    use crate::support::{MCP_CONFORM, Outcome};

    let tools =
        PathBuf::from(std::env::var_os("MCP_CONFORM_TOOLS").unwrap_or("target/tools".into()));
    let (sandbox, tools) = (Sandbox::default(), repository("").join(tools));
    let cache = sandbox
        .home()
        .join(".cache/chroma/onnx_models/all-MiniLM-L6-v2");
    std::fs::create_dir_all(&cache).unwrap();
    assert!(
        tools.join("mempalace-model/model.onnx").exists(),
        "run fixtures/mempalace/install.sh"
    );
    std::os::unix::fs::symlink(tools.join("mempalace-model"), cache.join("onnx")).unwrap();
    let installed = |program: PathBuf| {
        let mut command = sandbox.command(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("MEMPAL")) {
            command.env_remove(name);
        }
        command
            .env(
                "PATH",
                format!(
                    "{}:/usr/bin:/bin",
                    tools.join("mempalace-3.11.0/bin").display()
                ),
            )
            .env("MEMPALACE_UNDER_TEST", "installed")
            .env("MEMPALACE_EMBEDDING_MODEL", "minilm");
        command
    };
    sandbox.write(
        "notes/ferry.txt",
        "The ferry leaves the north pier at seven on weekdays, and at nine on Sundays.\n",
    );
    let mined =
        Outcome::of(installed(repository("fixtures/mempalace/launch.sh")).args(["mine", "notes"]));
    assert_eq!(mined.status, Some(0), "{mined}");

    let live = "palace/upgrade/live-reads";
    let outcome = Outcome::of(
        installed(MCP_CONFORM.into())
            .args([
                "run",
                "--revision",
                "2025-11-25",
                "--filter",
                live,
                "--fail-on-skip",
                live,
                "--config",
            ])
            .arg(repository("fixtures/mempalace/mcp-conform.json")),
    );
    assert_eq!(outcome.status, Some(0), "{outcome}");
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
        // Only the write after the holder has gone expects nothing but `success`.
        assert_caught(
            &report,
            id,
            r#"{"success": true}, got the error {"code":-32001"#,
        );
    }
}

#[test]
#[ignore = "needs MemPalace 3.3.6: fixtures/mempalace/install.sh 3.3.6"]
fn older_mempalace_is_below_the_floor() {
    let report = run("3.3.6", &["palace/upgrade/version-floor"]);
    assert_caught(&report, "palace/upgrade/version-floor", ">=3.4.0");
}
