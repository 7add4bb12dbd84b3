//! Options from flags and from the file: variables, `--env-file`, and what can have no effect.

use serde_json::{Value, json};

use crate::support::{MCP_CONFORM, Outcome, Sandbox, assert_refused, palace_server};

/// Runs the command with `GIVEN` set in its environment.
fn run(sandbox: &Sandbox, words: &[&str]) -> Outcome {
    let mut command = sandbox.command(MCP_CONFORM);
    Outcome::of(command.env("GIVEN", "two words").args(words))
}

/// Writes `own.json`, a case that passes if the server has these values in `A` and `B`.
/// Gives the command of a server that shows them.
fn expect_environment(sandbox: &Sandbox, a: &str, b: &str) -> Vec<String> {
    let shown = format!("<{a}|{b}>");
    let steps = json!([{"stop": "main", "expect": {"stderr": {"$$regex": regex::escape(&shown)}}}]);
    sandbox.write(
        "own.json",
        json!({"title": "t", "steps": steps}).to_string(),
    );
    let mut command =
        sandbox.tampered(json!([{"on": "launch", "do": [{"stderr": "<${env/A}|${env/B}>"}]}]));
    command.remove(0);
    command
}

fn configure(sandbox: &Sandbox, keys: &Value) {
    sandbox.write("mcp-conform.json", keys.to_string());
}

#[track_caller]
fn assert_own_case_passes(outcome: &Outcome) {
    assert!(
        outcome.status == Some(0) && outcome.report().ids("pass").contains(&"own"),
        "{outcome}"
    );
}

const OWN_CASE: [&str; 4] = ["run", "--suite=none", "--cases=own.json", "--format=json"];

#[test]
fn a_variable_means_the_same_in_a_flag_and_in_the_file() {
    let sandbox = Sandbox::default();
    let cmd = expect_environment(&sandbox, "two words", "${env.GIVEN}");
    configure(&sandbox, &json!({"cmd": cmd}));
    let flags = ["--env=A=${env.GIVEN}", "--env=B=$${env.GIVEN}"];
    assert_own_case_passes(&run(&sandbox, &[&OWN_CASE[..], &flags].concat()));
    configure(
        &sandbox,
        &json!({"cmd": cmd, "env": {"A": "${env.GIVEN}", "B": "$${env.GIVEN}"}}),
    );
    assert_own_case_passes(&run(&sandbox, &OWN_CASE));
}

#[test]
fn a_variable_in_a_command_line_stays_one_word() {
    let sandbox = Sandbox::default();
    let line = format!("'{}' --palace ${{env.GIVEN}}", palace_server());
    let arguments = r#"{"wing": "w", "room": "r", "content": "c"}"#;
    let outcome = run(
        &sandbox,
        &[
            "call",
            "palace_add_drawer",
            "--args",
            arguments,
            "--cmd",
            &line,
        ],
    );
    assert!(sandbox.path("two words").is_dir(), "{outcome}");
}

#[test]
fn an_unset_variable_is_refused_wherever_it_stands() {
    let sandbox = Sandbox::default();
    let unset = "${env.NOT_SET_ANYWHERE}";
    for (flag, before) in [
        ("--env", "A="),
        ("--header", "A: "),
        ("--example", "a="),
        ("--example", "a:=[\""),
        ("--reset", "echo "),
        ("--var", "a="),
        ("--watch", ""),
        ("--cmd", "server "),
        ("--url", "http://127.0.0.1/"),
        ("--junit", ""),
        ("--env-file", ""),
    ] {
        let after = if before.ends_with('"') { "\"]" } else { "" };
        let outcome = run(&sandbox, &["run", flag, &format!("{before}{unset}{after}")]);
        assert_refused(&outcome, &[flag, unset]);
    }
    assert_refused(&run(&sandbox, &["run", "--", "server", unset]), &[unset]);

    sandbox.write(
        "mcp-conform.json",
        format!("{{\"env\": {{\"A\": \"1\",\n\"B\": \"{unset}\"}}}}"),
    );
    assert_refused(
        &run(&sandbox, &["run"]),
        &["mcp-conform.json:2:6", "--env-file"],
    );
    assert_eq!(
        run(&sandbox, &["list"]).status,
        Some(0),
        "`list` launches nothing"
    );
}

#[test]
fn tmp_in_a_var_is_the_cases_own_folder() {
    let sandbox = Sandbox::default();
    let steps = json!([
        {"value": "${places}", "expect": ["${tmp}/a", "$${tmp}"]},
        {"value": "${places.0}", "expect": {"$$regex": "case-"}},
    ]);
    let run = |steps: &[Value]| {
        sandbox.write(
            "own.json",
            json!({"title": "t", "steps": steps}).to_string(),
        );
        let flags = ["--reference", r#"--var=places:=["${tmp}/a", "$${tmp}"]"#];
        sandbox.run([&OWN_CASE[..], &flags].concat())
    };
    let steps = steps.as_array().unwrap();
    assert_own_case_passes(&run(steps));
    // Also if the case itself never names the folder.
    assert_own_case_passes(&run(&steps[1..]));
}

#[test]
fn a_launchs_folder_is_refused_where_there_is_no_launch() {
    let sandbox = Sandbox::default();
    let outcome = run(&sandbox, &["smoke", "--reference", "--junit=${tmp}/r.xml"]);
    assert_refused(&outcome, &["--junit", "${tmp}"]);
}

#[test]
fn an_env_file_reaches_the_server_and_the_options_and_yields_to_env() {
    let sandbox = Sandbox::default();
    let cmd = expect_environment(&sandbox, "from # file", "filed");
    let text = "\u{feff}# test\r\nexport A='from # file' # why\r\nB=lost\r\nGIVEN=filed\r\n";
    sandbox.write("sub/.env", text);
    sandbox.write(
        "sub/c.json",
        json!({"cmd": cmd, "env-file": ".env"}).to_string(),
    );
    let flags = ["--config=sub/c.json", "--env=B=${env.GIVEN}"];
    assert_own_case_passes(&run(&sandbox, &[&OWN_CASE[..], &flags].concat()));
}

#[test]
fn a_case_reads_the_env_file_too() {
    let sandbox = Sandbox::default();
    sandbox.write(".env", "ONLY_HERE=1\nGIVEN=2");
    let steps = json!([{"value": "${env.ONLY_HERE} ${env.GIVEN}", "expect": "1 2"}]);
    sandbox.write(
        "own.json",
        json!({"title": "t", "steps": steps}).to_string(),
    );
    let flags = ["--reference", "--env-file=.env"];
    assert_own_case_passes(&run(&sandbox, &[&OWN_CASE[..], &flags].concat()));
}

#[test]
fn a_value_from_a_variable_is_not_shown() {
    let sandbox = Sandbox::default();
    sandbox.write(".env", "WORDS=correct horse battery");
    let flags = ["--env-file=.env", "--expect-name=${env.WORDS}"];
    let outcome = sandbox.run([&["smoke", "--reference"][..], &flags].concat());
    assert!(
        outcome.status == Some(1)
            && !outcome.stdout.contains("horse")
            && outcome.stdout.contains("${env.WORDS}"),
        "{}",
        outcome.stdout
    );
}

#[test]
fn the_builder_takes_the_same_variables() {
    let sandbox = Sandbox::default();
    sandbox.write(
        ".env",
        format!("SERVER='{}'\nNAME=palace-server", palace_server()),
    );
    configure(&sandbox, &json!({"env-file": ".env", "suite": "none"}));
    let results = |name: &str| {
        mcp_conform::Harness::command(["${env.SERVER}", "--palace", "${tmp}"])
            .config(sandbox.path("mcp-conform.json"))
            .env("HOME", "${tmp}")
            .expect_name(name)
            .results()
    };
    results("${env.NAME}").unwrap().assert_green();
    let error = results("${env.NOT_SET_ANYWHERE}").unwrap_err().to_string();
    assert!(error.contains("set NOT_SET_ANYWHERE"), "{error}");
}

#[test]
fn init_is_not_green_for_a_server_that_offers_nothing() {
    for (prompts, status) in [(json!([]), 1), (json!([{"name": "greet"}]), 0)] {
        let sandbox = Sandbox::default();
        let lists = [
            ("tools/list", json!({"tools": []})),
            ("prompts/list", json!({"prompts": prompts})),
            ("resources/list", json!({"resources": []})),
            ("resources/templates/list", json!({"resourceTemplates": []})),
        ];
        let tampers = lists.map(|(method, mut result)| {
            result["resultType"] = json!("complete");
            json!({"on": "request", "method": method, "do": [{"result": result}]})
        });
        let init =
            sandbox.run([&["init".to_owned()], &sandbox.tampered(json!(tampers))[..]].concat());
        assert_eq!(
            init.stdout.contains("offers no tool"),
            status == 1,
            "{init}"
        );
        let smoke = sandbox.run(["smoke"]);
        assert_eq!(smoke.status, Some(status), "{smoke}");
    }
}

#[test]
fn an_env_file_that_could_be_misread_is_refused_without_being_quoted() {
    let sandbox = Sandbox::default();
    for (line, words) in [
        ("hunter2", "not an assignment"),
        ("set A=hunter2", "not an assignment"),
        ("A=hunter2#3", "in quotes"),
        ("A=\"hunter2\nmore\"", "one line"),
        ("A=hunter2${env.NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE"),
    ] {
        sandbox.write(".env", format!("OK=1\n{line}\n"));
        let outcome = run(&sandbox, &["smoke", "--reference", "--env-file=.env"]);
        assert_refused(&outcome, &[".env:2:1", words]);
        assert!(!outcome.stderr.contains("hunter2"), "{outcome}");
    }
    assert_refused(
        &run(&sandbox, &["smoke", "--reference", "--env-file=gone"]),
        &["cannot read gone"],
    );
}

#[test]
fn a_flag_that_can_have_no_effect_is_refused_before_any_launch() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([]));
    for flags in [
        &["--persistent"][..],
        &["--watch=."],
        &["--reset=true"],
        &["--example=a=1"],
        &["--save-failures=found"],
        &["--seed=1"],
        &["--max-calls=1"],
        &["--header=A: b"],
        &["--transport=sse"],
        &["--ca-cert=ca.pem"],
        &["--oauth"],
        &["--scope=a"],
        &["--engine=podman"],
        &["--docker-arg=--network=none"],
        &["--server=a"],
        &["--host-input=a=b"],
        &["--allow-writes"],
        &["--update-baseline"],
        &["--jobs=2", "--quick"],
    ] {
        let name = flags[0].split('=').next().unwrap();
        assert_refused(
            &sandbox.run_json(flags, &target),
            &[&format!("`{name}` has no effect")],
        );
    }
    assert_eq!(sandbox.fault_state().read_dir().unwrap().count(), 0);
    let url = format!("--url=http://127.0.0.1:{}/mcp", crate::support::free_port());
    for flag in ["--cwd=.", "--env=A=1", "--client-secret-env=A"] {
        assert_refused(&sandbox.run(["smoke", &url, flag]), &["has no effect"]);
    }
}

#[test]
fn keys_for_another_command_stay_accepted() {
    let sandbox = Sandbox::default();
    let keys = json!({"cmd": [palace_server()], "persistent": true, "all-tools": true, "seed": 3,
        "watch": ["."], "reset": "true", "example": {"a": 1}, "engine": "podman", "quick": true});
    configure(&sandbox, &keys);
    for command in ["run", "smoke", "tools", "list"] {
        let outcome = sandbox.run([command]);
        assert_eq!(outcome.status, Some(0), "{outcome}");
    }
}

#[test]
fn smoke_skips_what_a_flag_or_the_file_names() {
    let sandbox = Sandbox::default();
    let set = json!({"/result/tools/0/_meta": {"_internal": 1}});
    let target =
        sandbox.tampered(json!([{"on": "reply", "method": "tools/list", "do": [{"set": set}]}]));
    for (skip, flags, status) in [
        (json!(["a-case-of-mine"]), &[][..], 1),
        (json!(["a-case-of-mine", "meta/key-format"]), &[], 0),
        (json!([]), &["--skip=meta/*"], 0),
        (json!([]), &["--skip=meta/typo"], 2),
    ] {
        configure(&sandbox, &json!({"cmd": target[1..], "skip": skip}));
        let outcome = sandbox.run([&["smoke"], flags].concat());
        assert_eq!(outcome.status, Some(status), "{outcome}");
    }
}

#[test]
fn another_programs_junit_report_is_left_alone() {
    let sandbox = Sandbox::default();
    let theirs = "<?xml version=\"1.0\"?>\n<testsuites name=\"pytest tests\"><testsuite name=\"mcp-conform\"/></testsuites>";
    let path = sandbox.write("j.xml", theirs);
    for last in ["--no-such-option", "--timeout=soon", "--timeout=9s"] {
        let outcome = sandbox.run(["smoke", "--reference", "--junit", "j.xml", last]);
        assert_eq!(outcome.status, Some(2), "{outcome}");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), theirs);
    }
}

#[test]
fn help_starts_with_the_common_options() {
    let help = Sandbox::default().run(["run", "--help"]).stdout;
    let (first, rest) = help.split_once("\nServer:").expect(&help);
    let count = first
        .lines()
        .filter(|line| line.trim_start().starts_with('-'))
        .count();
    assert!(
        first.contains("--cmd") && first.contains("--cases") && count <= 10,
        "{help}"
    );
    assert!(
        rest.contains("\nLimits:") && !rest.contains("--all-tools"),
        "{help}"
    );
    for command in ["run", "probe", "smoke"] {
        let short = Sandbox::default().run([command, "-h"]).stdout;
        assert!(
            short.contains("--cmd") && short.contains("'--help'") && short.lines().count() < 25,
            "{short}"
        );
    }
}
