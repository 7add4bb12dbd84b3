//! Launching in the sandbox. This binary is also the server, and an adopter's test target.
//! Where there is no sandbox, the tests that need one are shown as ignored.

mod server;
#[allow(dead_code, reason = "this target needs only a part of it")]
#[path = "../e2e/support.rs"]
mod support;

use std::net::TcpListener;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use mcp_conform::Harness;
use serde_json::{Value, json};
use support::{MCP_CONFORM, Outcome, Sandbox as Folders, assert_refused};

const ADOPTER: &str = "IS_ADOPTER";
const NO_SANDBOX: (&str, &str) = ("MCP_CONFORM_LANDLOCK_ABI", "0");

macro_rules! named {
    ($($test:ident),* $(,)?) => { [$((stringify!($test), $test as fn(&Project))),*] };
}

fn main() -> ExitCode {
    let this = std::env::current_exe().unwrap();
    if std::env::args().any(|word| word == "serve") {
        return server::serve();
    }
    if std::env::var_os(ADOPTER).is_some() {
        return Harness::command([this, "serve".into()])
            .probe_tool("wipe")
            .run();
    }
    let absence = mcp_conform_sandbox::Sandbox::new().err();
    if let Some(why) = &absence {
        eprintln!("the sandbox is not tested, since there is none here: {why}");
    }
    // Only Linux tells what was refused, and copies a file of the mirror.
    let is_ignored = absence.is_some() || !cfg!(target_os = "linux");
    let tests = named![
        a_write_is_refused_and_a_hole_allows_it,
        a_connection_is_refused_and_a_hole_allows_it,
        probing_leaves_the_working_folder_alone,
        a_tool_that_hides_a_refusal_is_reached_only_if_that_was_of_a_log,
        a_run_that_probes_keeps_its_cases_outside,
        secrets_are_withheld_and_keys_made_up,
        a_start_that_is_refused_is_no_finding,
        a_log_beside_the_code_needs_no_option,
        a_server_for_a_url_is_contained,
        written_cases_replay_in_the_sandbox,
        a_false_hint_does_not_get_a_saved_failure_out,
        a_launcher_is_warmed_up_once,
        cargo_run_builds_once_and_in_the_real_folder,
        the_library_contains_its_probes,
    ];
    let trial = |(name, test): (&str, fn(&Project))| {
        Trial::test(name, move || {
            test(&Project::new());
            Ok(())
        })
    };
    let mut trials: Vec<Trial> = tests
        .into_iter()
        .map(trial)
        .map(|trial| trial.with_ignored_flag(is_ignored))
        .collect();
    if !cfg!(target_os = "macos") {
        trials.extend(named![without_a_sandbox_nothing_is_called].map(trial));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// A working folder with real data in `store`.
struct Project(Folders);

impl Project {
    fn new() -> Self {
        let folders = Folders::default();
        folders.write("store", "real");
        Self(folders)
    }

    /// `mcp-conform` with these words, in which `@` is the working folder, and the server after them.
    fn command(&self, line: &str) -> Command {
        let mut command = self.0.command(MCP_CONFORM);
        let folder = self.folder();
        command.args(line.split(' ').map(|word| word.replace('@', &folder)));
        if !line.contains(" -- ") {
            command
                .arg("--")
                .arg(std::env::current_exe().unwrap())
                .arg("serve");
        }
        command
    }

    fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    fn folder(&self) -> String {
        self.0
            .path("")
            .canonicalize()
            .unwrap()
            .display()
            .to_string()
    }

    /// Whether the store was wiped. It is filled again.
    fn was_wiped(&self) -> bool {
        let store = std::fs::read(self.0.path("store")).unwrap();
        self.0.write("store", "real");
        store.is_empty()
    }
}

#[track_caller]
fn assert_says(outcome: &Outcome, status: i32, words: &str) {
    let said = format!("{}{}", outcome.stdout, outcome.stderr);
    let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        outcome.status == Some(status) && said.contains(words),
        "{words}: {outcome}"
    );
}

fn a_write_is_refused_and_a_hole_allows_it(project: &Project) {
    let call = "call wipe --sandbox --env STORE=@/store";
    let advice = format!(
        "a write to {0}/store (`--writable {0}` allows it)",
        project.folder()
    );
    for abi in ["1", "2", "6"] {
        assert_says(
            &Outcome::of(project.command(call).env(NO_SANDBOX.0, abi)),
            1,
            &advice,
        );
        assert!(!project.was_wiped());
    }
    assert_says(
        &project.run("call wipe --sandbox --env STORE=${tmp}/store"),
        0,
        "done",
    );
    assert_says(&project.run(&format!("{call} --writable @")), 0, "done");
    assert!(project.was_wiped());
    assert_refused(
        &project.run(&format!("{call} --writable lost")),
        &["no such file"],
    );
}

fn a_connection_is_refused_and_a_hole_allows_it(project: &Project) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let call = format!("call connect --sandbox --args {}", json!({"of": address}));
    let hole = format!("--allow-connect {}", address.port());
    assert_says(
        &project.run(&call),
        1,
        &format!("a connection to {address} (`{hole}` allows it)"),
    );
    assert_says(&project.run(&format!("{call} {hole}")), 0, "done");
    assert_refused(
        &project.run(&format!("{call} --save call.json")),
        &["call.json was not written", &hole],
    );
}

fn probing_leaves_the_working_folder_alone(project: &Project) {
    for (options, is_wiped) in [("", false), (" --env STORE=new", false), (" --live", true)] {
        project.run(&format!("probe --tool wipe{options}"));
        assert_eq!(project.was_wiped(), is_wiped, "{options}");
        assert_eq!(project.0.path("").read_dir().unwrap().count(), 1);
    }
}

fn a_tool_that_hides_a_refusal_is_reached_only_if_that_was_of_a_log(project: &Project) {
    for (file, status, says) in [("store", 1, "not reached"), ("wipe.log", 0, "1 of 1 tool")] {
        let options = format!("--only wipe --max-calls 5 --env TRIES_TO_WRITE=@/{file}");
        let outcome = project.run(&format!("probe {options}"));
        assert_says(&outcome, status, says);
        assert_says(&outcome, status, "note: the sandbox refused a write to");
    }
}

fn a_run_that_probes_keeps_its_cases_outside(project: &Project) {
    let run = "run --suite none --probe-tool wipe";
    assert_says(&project.run(run), 0, "");
    assert!(!project.was_wiped());
    project.0.write(
        "case.json",
        json!({"title": "Wipes", "steps": [{"call": "wipe"}]}).to_string(),
    );
    assert_says(&project.run(&format!("{run} --cases case.json")), 0, "");
    assert!(project.was_wiped());
}

fn secrets_are_withheld_and_keys_made_up(project: &Project) {
    let call = |options: &str| {
        let line = format!(r#"call variable --sandbox --args {{"of":"TEA_API_KEY"}}{options}"#);
        let mut command = project.command(&line);
        Outcome::of(command.env("TEA_API_KEY", "s3cr3t-v4lue"))
    };
    assert_says(&call(""), 0, "0 bytes");
    assert_says(
        &call(" --env TEA_API_KEY=${env.TEA_API_KEY}"),
        0,
        "12 bytes",
    );
    assert_says(
        &call(" --env NEEDS=TEA_API_KEY\tTEA_TEAM_ID"),
        0,
        "32 bytes",
    );
    let smoke = project.run("smoke --sandbox --env NEEDS=TEA_API_KEY\tTEA_TEAM_ID");
    assert_says(&smoke, 0, "made-up values for `TEA_API_KEY`");
}

fn a_start_that_is_refused_is_no_finding(project: &Project) {
    for command in ["probe", "run --suite none --probe-tool wipe"] {
        let outcome = project.run(&format!("{command} --env WRITES_AT_START=@/lock"));
        assert_refused(&outcome, &["does not start in the sandbox", "--writable"]);
    }
    assert_says(
        &project.run("smoke --sandbox --env NEEDS=lowercase"),
        1,
        "empty home folder",
    );
}

fn a_log_beside_the_code_needs_no_option(project: &Project) {
    let outcome = project.run("probe --only wipe --max-calls 5 --env WRITES_AT_START=@/server.log");
    assert_says(&outcome, 0, "1 of 1 tool");
    assert!(!project.0.path("server.log").exists());
}

fn a_server_for_a_url_is_contained(project: &Project) {
    let (port, server) = (support::free_port(), support::palace_server());
    let target =
        format!("--url http://127.0.0.1:{port}/mcp -- {server} serve --listen 127.0.0.1:{port}");
    let arguments = json!({"wing": "w", "room": "r", "content": "c"});
    let call = format!("call palace_add_drawer --sandbox --args {arguments}");
    assert_says(&project.run(&format!("{call} {target}")), 0, "drawer_id");
    assert_eq!(project.0.home().read_dir().unwrap().count(), 0);

    let hub = project.0.hub(&[]);
    let outcome = project.0.run(["smoke", "--sandbox", "--url", &hub.url]);
    assert_refused(&outcome, &["running already"]);
}

fn written_cases_replay_in_the_sandbox(project: &Project) {
    assert_says(
        &project.run("call wipe --sandbox --save call.json"),
        0,
        "wrote",
    );
    // As release 0.2.0 saved a failure, with no `recorded` key.
    let failure: Value = json!({
        "format": 1,
        "title": "wipe: A result holds no placeholder",
        "description": "Found by probing, as probe/no-placeholder.",
        "steps": [{"call": "wipe", "arguments": {}}],
    });
    project.0.write("failure.json", failure.to_string());
    for case in ["call.json", "failure.json"] {
        let run = format!("run --suite none --cases {case}");
        for (options, status, says, is_wiped) in [
            ("", 0, "", false),
            (
                " --env STORE=@/store --env LOG_DIR=${tmp}",
                1,
                "the sandbox refused a write",
                false,
            ),
            (" --env LOG_DIR=${tmp} --live", 1, "--allow-writes", false),
            (" --sandbox --writable @", 1, "--allow-writes", false),
            (" --allow-writes", 0, "", true),
        ] {
            assert_says(&project.run(&format!("{run}{options}")), status, says);
            assert_eq!(project.was_wiped(), is_wiped, "{case}{options}");
        }
    }
}

/// The server marks `wipe` as read-only.
fn a_false_hint_does_not_get_a_saved_failure_out(project: &Project) {
    let steps = json!([{"call": "wipe", "arguments": {}}]);
    let recording = json!({"title": "T", "recorded": true, "steps": steps});
    let failure = json!({"title": "T", "savedFailure": true, "steps": steps});
    let older_failure = json!({"title": "T", "description": "Found by probing, as probe/read-only-hint.", "steps": steps});
    for (case, options, status, says, is_wiped) in [
        // It repeats what its client did to the same server.
        (&recording, "", 0, "", true),
        (&recording, " --sandbox", 0, "", false),
        (&failure, "", 0, "", false),
        (&failure, " --live", 1, "--allow-writes", false),
        (&older_failure, " --live", 1, "--allow-writes", false),
    ] {
        project.0.write("case.json", case.to_string());
        let run = format!("run --suite none --cases case.json --env LIES=1{options}");
        assert_says(&project.run(&run), status, says);
        assert_eq!(project.was_wiped(), is_wiped, "{case}{options}");
    }
    assert_refused(&project.run("run --live"), &["`--live` has no effect"]);
}

/// Its `npx` fetches unless it is offline, and starts the server only from its cache.
/// The server wipes its store whenever it starts.
fn a_launcher_is_warmed_up_once(project: &Project) {
    let script = r#"#!/bin/sh
        [ -n "$npm_config_offline" ] || echo fetched >>"$npm_config_cache/server"
        [ -f "$npm_config_cache/server" ] && exec "$@""#;
    project.0.write("script", script);
    // By another process, since a file that this one holds open while another test forks could not be run.
    Outcome::of(project.0.command("install").args(["script", "npx"]));
    let server = std::env::current_exe().unwrap();
    let line = format!(
        "smoke --sandbox --env WRITES_AT_START=store -- ./npx {} serve",
        server.display()
    );
    let mut command = project.command(&line);
    for name in ["npm_config_cache", "NPM_CONFIG_CACHE", "npm_config_offline"] {
        command.env_remove(name);
    }
    assert_says(&Outcome::of(&mut command), 0, "");
    let fetched = std::fs::read_to_string(project.0.home().join(".npm/server"));
    assert_eq!(fetched.unwrap(), "fetched\n");
    assert!(!project.was_wiped());
}

fn cargo_run_builds_once_and_in_the_real_folder(project: &Project) {
    project.0.write(
        "Cargo.toml",
        "[package]\nname = 'server'\nedition = '2024'\n[workspace]",
    );
    let main = r#"fn main() {
        assert!(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("store").symlink_metadata().unwrap().is_file());
        let _ = std::process::Command::new(std::env::args().nth(1).unwrap()).arg("serve").status();
    }"#;
    project.0.write("src/main.rs", main);
    let server = std::env::current_exe().unwrap();
    let line = format!(
        "call wipe --sandbox --env WRITES_AT_START=store -- {} run -q -- {}",
        env!("CARGO"),
        server.display()
    );
    let mut command = project.command(&line);
    // With the real home, where rustup keeps the compiler.
    command
        .env("HOME", std::env::home_dir().unwrap())
        .env_remove("CARGO_TARGET_DIR");
    let outcome = Outcome::of(&mut command);
    assert_says(&outcome, 0, "done");
    assert!(
        !outcome.stderr.contains("refused") && !project.was_wiped(),
        "{outcome}"
    );
}

fn the_library_contains_its_probes(project: &Project) {
    let mut command = project.0.command(std::env::current_exe().unwrap());
    assert_says(
        &Outcome::of(command.env(ADOPTER, "1")),
        0,
        "wire-rules ... ok",
    );
    assert!(!project.was_wiped());
}

fn without_a_sandbox_nothing_is_called(project: &Project) {
    let run = |line: &str| Outcome::of(project.command(line).envs([NO_SANDBOX]));
    for line in [
        "probe --all-tools",
        "run --probe-tool wipe",
        "call wipe --sandbox",
    ] {
        assert_refused(&run(line), &["there is no sandbox", "--live"]);
    }
    assert!(!project.was_wiped());
    assert_says(&run("call wipe --save call.json"), 0, "wrote");
    assert!(project.was_wiped());
    let replay = run("run --suite none --cases call.json --env LOG_DIR=${tmp}");
    assert_says(&replay, 1, "--allow-writes");
    assert!(!project.was_wiped());
    run("probe --live --tool wipe");
    assert!(project.was_wiped());
}
