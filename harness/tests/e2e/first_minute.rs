//! `init`, `tools` and `call`.

use serde_json::{Value, json};

use crate::support::{
    MCP_CONFORM, Outcome, Sandbox, assert_refused, palace_server, reference_target,
};

fn on(sandbox: &Sandbox, words: &[&str], target: &[String]) -> Outcome {
    Outcome::of(sandbox.command(MCP_CONFORM).args(words).args(target))
}

fn read(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(sandbox.path(name)).unwrap()).unwrap()
}

fn on_reply(sandbox: &Sandbox, method: &str, set: Value) -> Vec<String> {
    sandbox.tampered(json!([{"on": "reply", "method": method, "do": [{"set": set}]}]))
}

#[cfg(unix)]
#[test]
fn init_asks_the_server_so_that_a_change_is_noticed() {
    let sandbox = Sandbox::default();
    sandbox.write("pyproject.toml", "[project.scripts]\nnotes = 'a:b'\n");
    std::fs::create_dir_all(sandbox.path(".venv/bin")).unwrap();
    std::os::unix::fs::symlink(palace_server(), sandbox.path(".venv/bin/notes")).unwrap();
    let outcome = sandbox.run(["init", "--workflow"]);
    assert!(
        outcome
            .stdout
            .contains("cmd .venv/bin/notes\nasked palace-server"),
        "{outcome}"
    );
    for command in ["run", "probe"] {
        let line = format!(":\n        mcp-conform {command}\n");
        assert!(outcome.stdout.contains(&line), "{outcome}");
    }
    let configuration = read(&sandbox, "mcp-conform.json");
    assert_eq!(configuration["expect-name"], "palace-server");
    assert!(
        configuration["expect-tool"]
            .as_array()
            .unwrap()
            .contains(&json!("palace_search"))
    );
    let workflow = std::fs::read_to_string(sandbox.path(".github/workflows/mcp-conform.yml"));
    assert!(workflow.unwrap().contains(
        " && .venv/bin/pip install -e .\n      - run: pipx run --spec build pyproject-build --wheel "
    ));

    let options = ["--suite=none", "--config=mcp-conform.json"];
    assert_eq!(sandbox.run_json(&options, &[""; 0]).status, Some(0));
    let changed = on_reply(
        &sandbox,
        "tools/list",
        json!({"/result/tools/0/inputSchema/required": ["new"]}),
    );
    assert_eq!(
        sandbox.run_json(&options, &changed).report().ids("fail"),
        ["tools-are-named"]
    );
}

#[cfg(unix)]
#[test]
fn init_installs_the_requirements_of_a_project_that_is_no_package() {
    for (venv, pyproject) in [(".venv", None), ("venv", Some("[tool.ruff]\n"))] {
        let sandbox = Sandbox::default();
        sandbox.write("requirements.txt", "fastmcp>=2\n");
        sandbox.write("server.py", "from fastmcp import FastMCP\nmcp.run()\n");
        pyproject.map(|text| sandbox.write("pyproject.toml", text));
        let python = format!("{venv}/bin/python");
        std::fs::create_dir_all(sandbox.path(&format!("{venv}/bin"))).unwrap();
        std::os::unix::fs::symlink(palace_server(), sandbox.path(&python)).unwrap();
        let outcome = sandbox.run(["init", "--no-launch", "--workflow"]);
        assert_eq!(
            read(&sandbox, "mcp-conform.json")["cmd"],
            json!([python, "server.py"]),
            "{outcome}"
        );
        let workflow = std::fs::read_to_string(sandbox.path(".github/workflows/mcp-conform.yml"));
        let install = format!(" && {venv}/bin/pip install -r requirements.txt\n");
        assert!(workflow.unwrap().contains(&install));
    }
}

#[test]
fn a_workflow_is_added_later_without_touching_the_rest() {
    let sandbox = Sandbox::default();
    sandbox.write("package.json", r#"{"main": "server.js"}"#);
    sandbox.write("mcp-conform.json", r#"{"cmd": "edited"}"#);
    let statuses = [
        &["init", "--workflow"][..],
        &["init", "--workflow"],
        &["init", "--workflow", "--force"],
    ]
    .map(|words| sandbox.run(words).status);
    assert_eq!(statuses, [Some(0), Some(2), Some(0)]);
    assert_eq!(read(&sandbox, "mcp-conform.json"), json!({"cmd": "edited"}));
    let workflow = std::fs::read_to_string(sandbox.path(".github/workflows/mcp-conform.yml"));
    assert!(workflow.unwrap().contains("- run: npm install\n"));
}

#[test]
fn init_says_why_it_could_not_ask_and_still_writes() {
    let sandbox = Sandbox::default();
    let outcome = sandbox.run(["init", "--cmd", "no-such-server --flag"]);
    assert!(
        outcome.status == Some(0) && outcome.stderr.contains("no-such-server"),
        "{outcome}"
    );
    assert_eq!(
        read(&sandbox, "mcp-conform.json"),
        json!({"format": 1, "cmd": "no-such-server --flag", "cases": ["tests/mcp"]})
    );
}

#[test]
fn init_does_not_take_a_crash_for_an_empty_list() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([{"on": "launch", "do": [{"exit": 3}]}]));
    let outcome = on(&sandbox, &["init"], &target);
    assert!(
        outcome.stdout.contains("for its tools failed") && outcome.stderr.contains("status 3"),
        "{outcome}"
    );
}

#[test]
fn tools_lists_in_one_launch_and_keeps_text_inert_and_masked() {
    let sandbox = Sandbox::default();
    let schema = json!({"type": "object", "required": ["q"], "properties": {"n": {"type": "array", "items": {"type": "integer"}}, "q": {"type": "string"}}});
    let tool = json!({"name": "find", "description": "\u{1b}[2J sesame-41c7\nmore", "inputSchema": schema, "annotations": {"readOnlyHint": true}});
    let target = on_reply(
        &sandbox,
        "tools/list",
        json!({"/result": {"tools": [tool]}}),
    );
    let outcome = on(&sandbox, &["tools", "--env=API_KEY=sesame-41c7"], &target);
    let expected =
        "\n1 tool\n│ find(q: string, n?: integer[])  [read-only]\n│     \\u{1b}[2J ***\n";
    assert!(
        outcome.status == Some(0) && outcome.stdout.contains(expected),
        "{outcome}"
    );
    assert!(!sandbox.fault_state().join("launch-2").exists());
    assert_eq!(
        on(&sandbox, &["tools", "--format=json"], &target).json()["tools"],
        json!([tool])
    );
}

#[test]
fn tools_and_call_are_red_if_the_server_breaks_a_wire_rule() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([{"on": "launch", "do": [{"emit": "hello"}]}]));
    for words in [&["tools"][..], &["call", "palace_status"]] {
        let outcome = on(&sandbox, words, &target);
        assert!(
            outcome.status == Some(1) && !outcome.stdout.is_empty(),
            "{outcome}"
        );
        assert!(
            outcome.stderr.contains("FAIL stdio/stdout-only-messages"),
            "{outcome}"
        );
    }
}

#[test]
fn call_sends_its_arguments_once_and_as_they_are() {
    let (sandbox, target) = (Sandbox::default(), reference_target(&[]));
    let content = "$${a} ${tmp} $$each";
    sandbox.write(
        "a.json",
        json!({"wing": "w", "room": "r", "content": content}).to_string(),
    );
    let added = on(
        &sandbox,
        &[
            "call",
            "palace_add_drawer",
            "--args=@a.json",
            "--save=add.json",
        ],
        &target,
    );
    assert!(
        added.status == Some(0) && added.stderr.contains("--allow-writes"),
        "{added}"
    );
    let id = json!({"drawer_id": added.json()["drawer_id"]}).to_string();
    assert_eq!(
        on(
            &sandbox,
            &["call", "palace_get_drawer", "--args", &id],
            &target
        )
        .json()["content"],
        content
    );

    let replay = sandbox.run_json(&["--live", "--suite=none", "--cases=add.json"], &target);
    assert!(
        replay.status == Some(1) && replay.stdout.contains("--allow-writes"),
        "{replay}"
    );
    // The bundled server's palace is a scratch store, unless a variable may name another.
    for (options, is_refused) in [(&[][..], false), (&["--env=PALACE_PATH=mine"], true)] {
        let words = [
            "run",
            "--live",
            "--reference",
            "--suite=none",
            "--cases=add.json",
        ];
        let replay = sandbox.run([&words, options].concat());
        assert_eq!(replay.status, Some(is_refused.into()), "{replay}");
    }
}

#[test]
fn a_saved_call_passes_until_the_result_changes() {
    for revision in [
        "--revision=2025-03-26",
        "--revision=2025-11-25",
        "--revision=2026-07-28",
    ] {
        let (sandbox, target) = (Sandbox::default(), reference_target(&[]));
        let words = [
            "call",
            "palace_status",
            "--save=status.json",
            "--loosen=total_*",
            revision,
        ];
        assert_eq!(on(&sandbox, &words, &target).status, Some(0));
        assert_refused(&on(&sandbox, &words, &target), &["exists already"]);
        let payload = read(&sandbox, "status.json")["steps"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()["expect"]["payload"]
            .clone();
        assert!(payload["total_drawers"]["$$type"].is_string(), "{payload}");
        let options = ["--suite=none", "--cases=status.json"];
        let same = sandbox.run_json(&options, &target);
        assert!(
            same.status == Some(0) && same.report().ids("pass").contains(&"status"),
            "{same}"
        );
        let changed = on_reply(&sandbox, "tools/call", json!({"/result/isError": true}));
        assert_eq!(
            sandbox.run_json(&options, &changed).report().ids("fail"),
            ["status"]
        );
    }
}

#[test]
fn call_neither_prints_nor_saves_a_secret_or_a_command() {
    let sandbox = Sandbox::default();
    let text = "::error::forged \u{1b}[2J given-41c7\nsent-41c7 made-41c7x9";
    let result = json!({"/result/content": [{"type": "text", "text": text}], "/result/structuredContent": {"api_key": "made-41c7x9"}});
    let target = on_reply(&sandbox, "tools/call", result);
    for format in ["--format=json", "--format=pretty"] {
        let words = [
            "call",
            "palace_status",
            format,
            "--env=API_KEY=given-41c7",
            r#"--args={"password": "sent-41c7"}"#,
            "--save=c.json",
            "--force",
        ];
        let outcome = on(&sandbox, &words, &target);
        let all = format!(
            "{}{}{}",
            outcome.stdout,
            outcome.stderr,
            read(&sandbox, "c.json")
        );
        assert!(
            outcome.stdout.contains("*** ***") && !all.contains("41c7"),
            "{all}"
        );
        assert!(!all.contains('\u{1b}') && !all.starts_with("::"), "{all}");
    }
}

#[test]
fn a_call_that_goes_wrong_says_how() {
    let (sandbox, target) = (Sandbox::default(), reference_target(&[]));
    assert_refused(
        &on(&sandbox, &["call", "palace_staus"], &target),
        &["did you mean `palace_status`"],
    );
    assert_refused(
        &on(&sandbox, &["call", "x", "--args=[]"], &target),
        &["--args", "object"],
    );
    let refused = on(&sandbox, &["call", "palace_get_drawer"], &target);
    assert!(
        refused.status == Some(1) && refused.stdout.contains("drawer_id"),
        "{refused}"
    );

    let dying =
        sandbox.tampered(json!([{"on": "request", "method": "tools/call", "do": [{"exit": 3}]}]));
    let outcome = on(
        &sandbox,
        &["call", "palace_status", "--save=c.json"],
        &dying,
    );
    assert!(
        outcome.status == Some(1) && outcome.stderr.contains("status 3"),
        "{outcome}"
    );
    assert!(!sandbox.path("c.json").exists());
}
