//! The palace suite keeps to its sandboxes, and leaves nothing behind.

use serde_json::{Value, json};

use crate::support::{MCP_CONFORM, Outcome, Sandbox, free_port, palace_server};

fn palace(sandbox: &Sandbox, args: &[&str]) -> Value {
    Outcome::of(sandbox.command(palace_server()).args(args)).json()
}

fn run_suite(sandbox: &Sandbox, filters: &[&str], args: &[&str]) -> Outcome {
    let filters = filters.iter().flat_map(|filter| ["--filter", filter]);
    let options: Vec<&str> = ["--suite", "palace", "--revision", "2025-11-25"]
        .into_iter()
        .chain(filters)
        .collect();
    sandbox.run_json(&options, &[&["--", &palace_server()], args].concat())
}

#[test]
fn a_live_hub_and_its_palace_are_left_alone() {
    let sandbox = Sandbox::default();
    let note = sandbox.write("note.txt", "One\n\nTwo\n");
    palace(&sandbox, &["mine", note.to_str().unwrap()]);
    let hub = sandbox.hub(&[]);
    let store = || {
        ["palace.sqlite3", "palace.sqlite3-wal"]
            .map(|file| std::fs::read(sandbox.home().join(".palace-server").join(file)).ok())
    };
    let before = store();

    let filters = [
        "palace/upgrade/*",
        "palace/hub/installed-command",
        "palace/handoff/newer-*",
    ];
    let outcome = run_suite(&sandbox, &filters, &[]);
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert_eq!(
        outcome.report().of("palace/upgrade/live-reads")[0].status,
        "pass"
    );
    assert_eq!(
        palace(&sandbox, &["status"])["hub"]["pid"],
        hub.process.id()
    );
    assert!(
        before[0].is_some() && store() == before,
        "the store has changed"
    );
}

#[test]
fn a_target_that_is_tied_to_a_palace_gets_no_write() {
    let sandbox = Sandbox::default();
    let outcome = run_suite(&sandbox, &["palace/upgrade/diary-*"], &["--palace", "live"]);
    let report = outcome.report();
    let result = report.of("palace/upgrade/diary-round-trip")[0];
    assert!(
        result.status == "skip" && result.message.contains("nothing is written"),
        "{result}"
    );
    assert!(!sandbox.path("live").exists());
}

#[test]
fn no_case_writes_unless_the_status_proves_the_sandbox() {
    for status in [
        json!({"drawers": 5000}),
        json!({"total_drawers": 0}),
        json!({"drawers": 5000, "palace": "${env/PALACE_PATH}"}),
        json!({"error": "No palace found"}),
    ] {
        let sandbox = Sandbox::default();
        let text = json!({"type": "text", "text": {"$$text": status}});
        let target = sandbox.tampered(json!([
            {"on": "launch", "do": [{"add_args": ["--palace", "live"]}]},
            {"on": "request", "tool": "palace_status", "do": [{"result": {"content": [text], "structuredContent": status}}]},
        ]));
        let outcome = sandbox.run_json(&["--suite=palace", "--revision=2025-11-25"], &target);
        let report = outcome.report();
        let mut passed = report.ids("pass");
        passed.retain(|id| id.starts_with("palace/") && *id != "palace/upgrade/live-reads");
        passed.sort_unstable();
        let readers = [
            "palace/upgrade/tools-advertised",
            "palace/upgrade/version-floor",
        ];
        assert_eq!(passed, readers, "{status}");
        assert!(
            report
                .ids("fail")
                .contains(&"palace/upgrade/names-its-palace")
        );
        assert!(!sandbox.path("live").exists(), "{status}: {outcome}");
    }
}

#[test]
#[cfg(unix)]
fn a_store_under_xdg_data_home_is_in_the_sandbox() {
    let sandbox = Sandbox::default();
    let only = "palace/upgrade/drawer-round-trip";
    let server = r#"exec "$0" --palace "$XDG_DATA_HOME/palace""#;
    let mut command = sandbox.command(MCP_CONFORM);
    command.args([
        "run",
        "--suite=palace",
        "--filter",
        only,
        "--fail-on-skip",
        only,
    ]);
    command.args(["--", "sh", "-c", server, &palace_server()]);
    let outcome = Outcome::of(command.env("XDG_DATA_HOME", sandbox.path("live")));
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert!(!sandbox.path("live").exists());
}

/// A case that finds an empty palace, writes one drawer and goes on with `more`.
fn writing_case(more: Value) -> String {
    let note = json!({"wing": "w", "room": "r", "content": "${nonce}"});
    let steps = json!([count("main", 0), {"call": "palace_add_drawer", "arguments": note}, {"steps": more}]);
    json!({"title": "t", "steps": steps}).to_string()
}

fn count(server: &str, drawers: usize) -> Value {
    json!({"call": "palace_status", "on": server, "expect": {"payload": {"total_drawers": drawers}}})
}

#[test]
fn tmp_in_the_target_is_one_folder_for_each_case() {
    let server = palace_server();
    for target in [
        ["--env", "PALACE_PATH=${tmp}/palace", "--", &server],
        ["--", &server, "--palace", "${tmp}/palace"],
    ] {
        let sandbox = Sandbox::default();
        let restarts =
            json!([{"restart": "main"}, count("main", 1), {"start": "other"}, count("other", 1)]);
        let looks = json!([
            {"file": "palace/palace.json", "expect": {"exists": true}},
            {"run": ["${targetCommand}", "status"], "expect": {"stdout": {"$$json": {"palace": {"$$regex": "${tmp}"}}}}},
        ]);
        sandbox.write("cases/restarts.json", writing_case(restarts));
        sandbox.write("cases/looks.json", writing_case(looks));
        let mut command = sandbox.command(MCP_CONFORM);
        command
            .args(["run", "--suite=none", "--cases=cases", "--format=json"])
            .args(target);
        let outcome = Outcome::of(command.env("TMPDIR", sandbox.fault_state()));
        let report = outcome.report();
        let mut cases = report.of("restarts").into_iter().chain(report.of("looks"));
        assert!(
            cases.clone().count() == 4 && cases.all(|case| case.status == "pass"),
            "{outcome}"
        );
        assert!(!sandbox.path("${tmp}").exists());
        assert_eq!(sandbox.fault_state().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_case_that_shares_a_process_sees_its_folder() {
    let sandbox = Sandbox::default();
    let place =
        json!({"call": "palace_status", "expect": {"payload": {"palace": {"$$regex": "${tmp}"}}}});
    sandbox.write(
        "case.json",
        json!({"title": "t", "process": "shared", "steps": [place]}).to_string(),
    );
    let target = ["--env=PALACE_PATH=${tmp}/palace", "--", &palace_server()];
    let outcome = sandbox.run_json(&["--suite=none", "--cases=case.json"], &target);
    assert_eq!(outcome.report().of("case")[0].status, "pass", "{outcome}");
}

#[test]
fn tmp_in_a_server_that_is_started_for_a_url_is_expanded() {
    let (sandbox, address) = (Sandbox::default(), format!("127.0.0.1:{}", free_port()));
    let place = json!([{"call": "palace_status", "expect": {"payload": {"palace": {"$$regex": "${tmp}"}}}}]);
    sandbox.write("case.json", writing_case(place));
    let url = format!("--url=http://{address}/mcp");
    let options = [
        "--suite=none",
        "--cases=case.json",
        "--revision=2025-11-25",
        &url,
    ];
    let target = [
        "--env=PALACE_PATH=${tmp}/palace",
        "--",
        &palace_server(),
        "serve",
        "--listen",
        &address,
    ];
    let outcome = sandbox.run_json(&options, &target);
    assert_eq!(outcome.report().of("case")[0].status, "pass", "{outcome}");
}

#[cfg(target_os = "linux")]
mod clean_up {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    use std::path::Path;
    use std::process::Command;

    use super::*;

    const NOBODY: u32 = 65534;

    fn is_empty(folder: &Path) -> bool {
        folder.read_dir().unwrap().next().is_none()
    }

    /// Runs a case that leaves a detached hub and a command, then has the shell run `last` with the harness as `$PPID`.
    fn leave_processes(last: &str) -> Option<i32> {
        let sandbox = Sandbox::default();
        let case = json!({ "title": "t", "main": false, "env": { "PALACE_PATH": "${tmp}/palace" }, "steps": [
            { "run": ["${targetCommand}", "--proxy"] },
            { "run": ["${targetCommand}", "status"], "expect": { "stdout": { "$$json": { "hub": { "pid": { "$$capture": "hub" } } } } } },
            { "run": ["sh", "-c", "echo ${hub} $$ > pids; echo up; exec sleep 100"], "as": "sleeper", "ready": "up" },
            { "run": ["sh", "-c", last] },
        ]});
        sandbox.write("case.json", case.to_string());
        let tmp = sandbox.path("tmp");
        std::fs::create_dir(&tmp).unwrap();
        let mut command = sandbox.command(MCP_CONFORM);
        command.env("TMPDIR", &tmp).args(
            "run --reference --suite none --cases case.json --revision 2025-11-25".split(' '),
        );
        let outcome = Outcome::of(&mut command);

        let pids =
            std::fs::read_to_string(sandbox.path("pids")).unwrap_or_else(|_| panic!("{outcome}"));
        assert_eq!(pids.split_whitespace().count(), 2);
        for pid in pids.split_whitespace() {
            // A process that has ended has no command line, even before it is reaped.
            let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            assert!(
                line.is_empty(),
                "{} is running",
                String::from_utf8_lossy(&line)
            );
        }
        assert!(is_empty(&tmp));
        outcome.status
    }

    #[test]
    fn a_detached_hub_does_not_outlive_the_run() {
        assert_eq!(leave_processes("true"), Some(0));
    }

    #[test]
    fn a_detached_hub_ends_on_ctrl_c() {
        assert_eq!(leave_processes("kill -INT $PPID; sleep 100"), Some(130));
    }

    #[test]
    #[ignore = "needs root, to act as a second user"]
    fn a_hub_without_a_token_refuses_another_user() {
        let sandbox = Sandbox::default();
        let hub = sandbox.hub(&[]);
        let address = hub
            .url
            .trim_start_matches("http://")
            .trim_end_matches("/mcp");
        let script = format!(
            r"exec 3<>/dev/tcp/{}; printf 'GET /mine HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3; cat <&3",
            address.replace(':', "/")
        );
        for (user, status) in [(0, " 426 "), (NOBODY, " 403 ")] {
            let outcome = Outcome::of(
                Command::new("bash")
                    .args(["-c", &script])
                    .uid(user)
                    .current_dir("/"),
            );
            assert!(outcome.stdout.contains(status), "{outcome}");
        }
    }

    #[test]
    fn a_sandbox_with_unwritable_folders_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let (program, tmp) = (folder.path().join("mcp-conform"), folder.path().join("tmp"));
        let case = json!({ "title": "t", "steps": [
            { "file": "a/b/c", "text": "kept" },
            { "file": "a/b", "mode": "500" },
            { "run": ["touch", "${tmp}/a/b/d"], "expect": { "status": 1 } },
            { "file": "a", "mode": "000" },
        ]});
        std::fs::write(folder.path().join("case.json"), case.to_string()).unwrap();
        std::fs::create_dir(&tmp).unwrap();
        // Copied by a child, since a file that this process has open for writing cannot be run.
        assert!(
            Command::new("cp")
                .arg(MCP_CONFORM)
                .arg(&program)
                .status()
                .unwrap()
                .success()
        );
        let mut command = Command::new(program);
        // Root may remove anything, which would show nothing.
        if tmp.metadata().unwrap().uid() == 0 {
            for open in [folder.path(), &tmp] {
                std::fs::set_permissions(open, PermissionsExt::from_mode(0o777)).unwrap();
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(folder.path()).env("TMPDIR", &tmp);
        let outcome =
            Outcome::of(command.args("run --reference --suite none --cases case.json".split(' ')));
        assert_eq!(outcome.status, Some(0), "{outcome}");
        assert!(is_empty(&tmp));
    }
}

#[test]
fn the_first_launch_borrows_the_sandbox_of_a_case_that_starts_its_own_servers() {
    let sandbox = Sandbox::default();
    // A proxy makes its palace as soon as it starts.
    let case = r#"{"title": "t", "env": {"HOME": "${tmp}"}, "steps": [{"start": "main"}]}"#;
    sandbox.write("case.json", case);
    let outcome = sandbox.run_json(
        &["--suite", "none", "--cases", "case.json"],
        &["--", MCP_CONFORM, "palace", "--proxy"],
    );
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert_eq!(sandbox.home().read_dir().unwrap().count(), 0);
}

#[test]
#[cfg(unix)]
fn a_linked_temporary_folder_is_still_a_sandbox() {
    let sandbox = Sandbox::default();
    let link = sandbox.path("link");
    std::os::unix::fs::symlink(sandbox.fault_state(), &link).unwrap();
    let only = "palace/upgrade/drawer-round-trip";
    let mut command = sandbox.command(MCP_CONFORM);
    command.args([
        "run",
        "--reference",
        "--filter",
        only,
        "--fail-on-skip",
        only,
    ]);
    let outcome = Outcome::of(command.env("TMPDIR", link));
    assert_eq!(outcome.status, Some(0), "{outcome}");
}
