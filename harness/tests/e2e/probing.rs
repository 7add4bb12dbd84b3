//! `probe` and `--probe-tool`, live, so that they pass where there is no sandbox.
//! Each check's own bug is a trial of `--test faults`.

use serde_json::{Value, json};

use crate::support::{
    MCP_CONFORM, Outcome, Sandbox, assert_refused, notebook_target, real_server, reference_target,
};

fn probe(sandbox: &Sandbox, tool: &str, more: &[&str], target: &[String]) -> Outcome {
    let options = ["--live", "--suite", "none", "--probe-tool", tool];
    sandbox.run_json(&[&options, more].concat(), target)
}

fn on_search(arguments: Value, actions: Value) -> Value {
    json!({"on": "reply", "tool": "palace_search", "request": {"params": {"arguments": arguments}}, "do": actions})
}

/// Probes a damaged server, and gives the call in the saved case once that has failed `blamed`.
fn saved_calls(tamper: Value, found: &str, blamed: &str) -> Vec<Value> {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([tamper]));
    let options = ["--save-failures", "found", "--revision", "2025-11-25"];
    let outcome = probe(&sandbox, "palace_search", &options, &target);
    assert_eq!(outcome.report().ids("fail"), [found], "{outcome}");

    let file = format!(
        "found/palace_search-{}.json",
        found.rsplit('/').next().unwrap()
    );
    let options = ["--allow-writes", "--suite", "none", "--cases", &file];
    let replay = sandbox.run_json(&options, &target);
    assert_eq!(replay.report().ids("fail"), [blamed], "{replay}");
    let mended = sandbox.run_json(&options, &reference_target(&[]));
    assert_eq!(mended.status, Some(0), "{mended}");

    let case: Value = serde_json::from_slice(&std::fs::read(sandbox.path(&file)).unwrap()).unwrap();
    assert_eq!(case["savedFailure"], true);
    let calls = &case["steps"].as_array().unwrap()[1..];
    calls.iter().map(|step| step["arguments"].clone()).collect()
}

#[test]
fn a_sound_server_passes_and_only_named_tools_are_called() {
    let sandbox = Sandbox::default();
    let others = json!({"$$not": {"$$anyOf": ["palace_add_drawer", "palace_status"]}});
    let target = sandbox.tampered(
        json!([{"on": "request", "method": "tools/call", "tool": others, "do": ["abort"]}]),
    );
    let more = [
        "--probe-tool",
        "palace_status",
        "--fail-on",
        "advice",
        "--fail-on-skip",
        "probe/survives",
    ];
    let outcome = probe(&sandbox, "palace_add_drawer", &more, &target);
    assert_eq!(outcome.status, Some(0), "{outcome}");
    let remarks = outcome.json()["remarks"].to_string();
    assert!(
        remarks.contains("that were not called (7 of 9): `palace_diary_read`"),
        "{remarks}"
    );
}

#[test]
fn tools_that_were_left_out_are_not_suggested_as_the_next_step() {
    let outcome =
        Sandbox::default().run(["probe", "--live", "--reference", "--only", "palace_status"]);
    assert!(
        outcome.stdout.ends_with("1 of 1 tool reached\n"),
        "{outcome}"
    );
}

#[test]
fn a_crash_is_reduced_to_the_argument_that_causes_it() {
    let text = json!({"$$type": "string"});
    let crash = on_search(
        json!({"query": text, "room": text, "wing": text}),
        json!([{"exit": 3}]),
    );
    let calls = saved_calls(crash, "probe/survives", "palace_search-survives");
    let names = calls
        .iter()
        .flat_map(|call| call.as_object().unwrap().keys());
    assert_eq!(Vec::from_iter(names), ["query", "room", "wing"]);
}

#[test]
fn a_crash_that_needs_earlier_calls_is_saved_with_them() {
    let crash = json!({"on": "request", "tool": "palace_search", "nth": 3, "do": [{"exit": 3}]});
    assert_eq!(
        saved_calls(crash, "probe/survives", "palace_search-survives").len(),
        3
    );
}

#[test]
fn what_a_wire_rule_finds_is_blamed_once_and_saved() {
    let noise = on_search(
        json!({"room": {"$$type": "string"}}),
        json!([{"emit": "searching"}]),
    );
    let rule = "stdio/stdout-only-messages";
    assert_eq!(
        saved_calls(noise, rule, rule)[0].as_object().unwrap().len(),
        2
    );
    let mut drift = on_search(
        json!({}),
        json!([{"set": {"/result/structuredContent/query": 7}}, "sync_text"]),
    );
    drift["message"] = json!({"result": {"structuredContent": {}}});
    let rule = "tools/structured-content-conforms";
    assert_eq!(saved_calls(drift, rule, rule).len(), 1);
}

#[test]
fn stray_output_of_a_tool_fails_in_each_revision_despite_advice_on_that_rule() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([
        {"on": "unparsable", "do": [{"emit": "cannot parse"}]},
        on_search(json!({}), json!([{"emit": "searching"}])),
    ]));
    let options = ["--live", "--probe-tool=palace_search"];
    let report = sandbox.run_json(&options, &target).report();
    let results = report.of("stdio/stdout-only-messages");
    let statuses: Vec<_> = results.iter().map(|one| one.status.as_str()).collect();
    assert_eq!(statuses, ["fail", "fail"]);
}

#[test]
fn accepted_invalid_input_is_saved_without_replacing_a_file() {
    let lax = json!({"on": "request", "tool": "palace_search", "request": {"params": {"arguments": {"query": {"$$absent": true}}}},
        "do": [{"set": {"/params/arguments/query": "anything"}}]});
    let calls = saved_calls(
        lax.clone(),
        "probe/refuses-invalid-input",
        "palace_search-refuses-invalid-input",
    );
    assert_eq!(calls, [json!({})]);

    let sandbox = Sandbox::default();
    let mine = sandbox.write("found/palace_search-refuses-invalid-input.json", "mine");
    probe(
        &sandbox,
        "palace_search",
        &["--save-failures", "found"],
        &sandbox.tampered(json!([lax])),
    );
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "mine");
    assert_eq!(sandbox.path("found").read_dir().unwrap().count(), 2);
}

#[test]
fn a_tool_of_one_era_is_probed_there() {
    let target = [reference_target(&[]), vec!["--fixtures".into()]].concat();
    let outcome = probe(&Sandbox::default(), "test_list_roots", &[], &target);
    let report = outcome.report();
    let statuses = report
        .of("probe/tool-listed")
        .into_iter()
        .map(|result| &result.status);
    assert_eq!(Vec::from_iter(statuses), ["pass", "skip"], "{outcome}");
}

#[test]
fn a_timeout_on_a_large_number_is_advice_and_the_probing_goes_on() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([on_search(
        json!({"limit": {"$$gte": 50}}),
        json!(["drop"])
    )]));
    let more = ["--timeout", "3s", "--revision", "2025-11-25"];
    let report = probe(&sandbox, "palace_search", &more, &target).report();
    assert_eq!(report.ids("advice"), ["probe/survives"]);
    assert!(report.ids("pass").contains(&"probe/refuses-invalid-input"));
}

#[test]
fn a_quick_run_probes_in_its_one_launch() {
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([{"on": "launch", "launch": 2, "do": [{"exit": 1}]}]));
    let outcome = sandbox.run_json(
        &["--live", "--quick", "--probe-tool", "palace_search"],
        &target,
    );
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert_eq!(outcome.report().of("probe/survives")[0].status, "pass");
}

fn probe_command(sandbox: &Sandbox, options: &[&str], target: &[String]) -> Outcome {
    let words = [&["probe", "--live"], options].concat();
    sandbox.run(words.into_iter().chain(target.iter().map(String::as_str)))
}

fn probe_json(sandbox: &Sandbox, options: &[&str], target: &[String]) -> Outcome {
    probe_command(sandbox, &[&["--format", "json"], options].concat(), target)
}

fn row(outcome: &Outcome, tool: &str) -> Value {
    let rows = outcome.json()["probe"]["tools"].take();
    let found = rows
        .as_array()
        .into_iter()
        .flatten()
        .find(|row| row["name"] == tool);
    found
        .unwrap_or_else(|| panic!("no row for {tool}: {outcome}"))
        .clone()
}

/// The calls that the transcripts in `folder` hold, as the tool's name and its arguments.
fn calls_in(sandbox: &Sandbox, folder: &str) -> Vec<(String, Value)> {
    let mut files = Vec::from_iter(
        sandbox
            .path(folder)
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().path()),
    );
    files.sort();
    let text = String::from_iter(
        files
            .iter()
            .map(|file| std::fs::read_to_string(file).unwrap()),
    );
    let calls = text.lines().filter_map(|line| {
        let frame: Value = serde_json::from_str(line).ok()?;
        let request: Value = serde_json::from_str(frame["text"].as_str()?).ok()?;
        let params = Some(&request["params"]).filter(|_| request["method"] == "tools/call")?;
        Some((
            params["name"].as_str()?.to_owned(),
            params["arguments"].clone(),
        ))
    });
    let calls = Vec::from_iter(calls);
    assert!(!calls.is_empty());
    calls
}

/// The notebook on a store that holds the user's own notes 1 to 3.
fn notebook_with_notes(sandbox: &Sandbox, bug: &str) -> (Vec<String>, Vec<Value>) {
    let note = |id| json!({"id": id, "title": "mine", "tag": null, "likes": 0, "edits": 0, "is_read": false});
    let notes = Vec::from_iter((1..=3).map(note));
    sandbox.write("store/notes.json", json!(notes).to_string());
    let mut target = notebook_target(bug);
    target[1] = format!("NOTES_DIR={}", sandbox.path("store").display());
    (target, notes)
}

fn stored_notes(sandbox: &Sandbox) -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(sandbox.path("store/notes.json")).unwrap()).unwrap()
}

#[test]
fn every_check_is_exercised_by_the_correct_twin_and_holds() {
    let options = [
        "--all-tools",
        "--persistent",
        "--watch",
        "${tmp}",
        "--env",
        "NOTES_SLOW=1",
        "--tool",
        "*_note",
    ];
    let strict = [
        "--fail-on",
        "advice",
        "--fail-on-skip",
        "probe/*",
        "--skip",
        "probe/path-stays-inside",
    ];
    let outcome = probe_json(
        &Sandbox::default(),
        &[&options[..], &strict].concat(),
        &notebook_target(""),
    );
    assert_eq!(outcome.status, Some(0), "{outcome}");
}

#[test]
fn only_read_only_tools_are_called_unasked_and_listed_ids_reach_them() {
    let sandbox = Sandbox::default();
    let (target, notes) = notebook_with_notes(&sandbox, "");
    let outcome = probe_json(&sandbox, &["--transcripts", "sent"], &target);
    assert_eq!(outcome.status, Some(0), "{outcome}");
    let writers = [
        "create_note",
        "update_note",
        "like_note",
        "delete_note",
        "sync_notes",
    ];
    assert_eq!(outcome.json()["probe"]["leftAlone"], json!(writers));
    assert!(
        calls_in(&sandbox, "sent")
            .iter()
            .all(|(tool, _)| !writers.contains(&tool.as_str()))
    );
    assert_eq!(row(&outcome, "get_note")["status"], "pass");
    assert_eq!(stored_notes(&sandbox), notes);
}

#[test]
fn a_tool_that_writes_gets_no_id_that_was_there_before() {
    let sandbox = Sandbox::default();
    let (target, notes) = notebook_with_notes(&sandbox, "");
    let outcome = probe_json(&sandbox, &["--all-tools"], &target);
    assert_eq!(row(&outcome, "delete_note")["status"], "pass");
    assert_eq!(stored_notes(&sandbox)[..3], notes);

    // Without the tool that creates there is nothing that it may be given.
    let outcome = probe_json(&sandbox, &["--tool", "delete_*"], &target);
    let row = row(&outcome, "delete_note");
    assert_eq!(
        (&row["status"], &row["calls"]),
        (&json!("not reached"), &json!(0))
    );
    assert_eq!(
        row["configuration"],
        json!({"example": {"delete_note.note_id": "…"}})
    );
}

#[test]
fn a_tool_that_writes_unasked_is_not_called_again() {
    let sandbox = Sandbox::default();
    let (target, _) = notebook_with_notes(&sandbox, "marks-read");
    let outcome = probe_json(&sandbox, &["--save-failures", "found"], &target);
    assert_eq!(outcome.report().ids("warn"), ["probe/read-only-hint"]);
    let read = stored_notes(&sandbox)
        .into_iter()
        .filter(|note| note["is_read"] == true);
    assert_eq!(read.count(), 1, "{outcome}");
}

#[test]
fn a_saved_case_holds_no_secret_that_an_exception_quoted() {
    let sandbox = Sandbox::default();
    let options = [
        "--tool",
        "sync_notes",
        "--save-failures",
        "found",
        "--env",
        "NOTES_API_TOKEN=sk-live-abcdefghijkl",
    ];
    let outcome = probe_json(&sandbox, &options, &notebook_target("leaks-in-exception"));
    let case = sandbox.path("found/sync_notes-no-unhandled-exception.json");
    let case = std::fs::read_to_string(case).unwrap();
    assert!(case.contains("KeyError: '.+'"), "{case}");
    assert!(!outcome.stdout.contains("abcdefghijkl"), "{outcome}");
}

#[test]
fn the_case_for_a_leaked_variable_finds_any_value_of_it() {
    let sandbox = Sandbox::default();
    let with_token = |token: &str, options: &[&str], bug: &str| {
        let mut target = notebook_target(bug);
        let given = target
            .iter()
            .position(|word| word.starts_with("NOTES_API_TOKEN="));
        target.drain(given.unwrap() - 1..=given.unwrap());
        let mut command = sandbox.command(MCP_CONFORM);
        Outcome::of(
            command
                .env("NOTES_API_TOKEN", token)
                .args(options)
                .args(target),
        )
    };
    let probe = [
        "probe",
        "--live",
        "--tool",
        "sync_notes",
        "--save-failures",
        "found",
    ];
    with_token("tok-8f3a9c1d77e2", &probe, "leaks");
    let replay = [
        "run",
        "--suite",
        "none",
        "--cases",
        "found",
        "--allow-writes",
        "--fail-on",
        "warn",
    ];
    for (bug, status) in [("leaks", 1), ("", 0)] {
        let outcome = with_token("tok+8f3a9", &replay, bug);
        assert_eq!(outcome.status, Some(status), "{outcome}");
    }
    let withheld = with_token("", &replay, "");
    assert!(
        withheld.stdout.contains("NOTES_API_TOKEN has to hold"),
        "{withheld}"
    );
}

#[test]
fn an_example_from_the_configuration_reaches_a_tool() {
    let sandbox = Sandbox::default();
    let (target, _) = notebook_with_notes(&sandbox, "");
    let configuration = json!({"tool": ["like_note"], "example": {"like_note.note_id": [2]}, "filter": "core/*", "skip": ["mine/*"]});
    sandbox.write("mcp-conform.json", configuration.to_string());
    let outcome = probe_json(&sandbox, &[], &target);
    assert_eq!(row(&outcome, "like_note")["status"], "pass");
    let liked = stored_notes(&sandbox)
        .into_iter()
        .map(|note| note["likes"] != 0);
    assert_eq!(Vec::from_iter(liked), [false, true, false]);

    let typo = probe_command(&sandbox, &["--example", "like_note.noteid=2"], &target);
    assert_refused(&typo, &["like_note.noteid", "like_note.note_id"]);
}

#[test]
fn an_example_can_name_a_file_in_the_folder_of_the_launch() {
    let sandbox = Sandbox::default();
    let example = "--example=palace_search.query=${tmp}/a.txt";
    let options = [
        "--only=palace_search",
        "--max-calls=1",
        "--transcripts=sent",
        example,
    ];
    let outcome = probe_json(&sandbox, &options, &reference_target(&[]));
    let (_, arguments) = calls_in(&sandbox, "sent").remove(0);
    let path = std::path::Path::new(arguments["query"].as_str().unwrap());
    assert!(
        path.is_absolute() && path.ends_with("a.txt"),
        "{arguments} {outcome}"
    );
}

#[test]
fn what_probing_itself_brings_about_is_not_held_against_the_server() {
    let sandbox = Sandbox::default();
    let error = json!({"code": -32602, "message": "No such room: a\nb"});
    let quoting = json!([{"remove": "/result"}, {"set": {"/error": error}}]);
    let target = sandbox.tampered(json!([
        on_search(json!({"query": {"$$contains": "\n"}}), quoting),
        {"on": "request", "tool": "palace_search", "do": [{"stderr": "log ".repeat(5000)}]},
    ]));
    let outcome = probe_json(&sandbox, &["--only=palace_search"], &target);
    assert!(row(&outcome, "palace_search")["calls"].as_u64() > Some(60));
    assert_eq!(outcome.report().ids("advice"), [""; 0], "{outcome}");
}

#[test]
fn a_run_that_reaches_no_tool_is_red_and_can_be_shown_again() {
    let sandbox = Sandbox::default();
    let refusal = json!({"content": [{"type": "text", "text": "Sign in first"}], "isError": true});
    let target = sandbox
        .tampered(json!([{"on": "request", "method": "tools/call", "do": [{"result": refusal}]}]));
    let outcome = probe_command(&sandbox, &["--save-run", "run.json"], &target);
    let shown = sandbox.run(["report", "run.json"]);
    assert_eq!(
        (outcome.status, shown.status),
        (Some(1), Some(1)),
        "{outcome}"
    );
    assert_eq!(outcome.stdout, shown.stdout);
    for words in [
        "FAIL probe/tool-reached",
        "not reached",
        "mostly refused with: Sign in first",
        "`--tool NAME`",
    ] {
        assert!(shown.stdout.contains(words), "{words}: {shown}");
    }
}

#[test]
fn a_seed_repeats_the_calls_and_max_calls_bounds_them() {
    let calls = |seed: &str| {
        let sandbox = Sandbox::default();
        let options = [
            "--all-tools",
            "--seed",
            seed,
            "--max-calls",
            "25",
            "--transcripts",
            "sent",
        ];
        let outcome = probe_json(&sandbox, &options, &notebook_target(""));
        assert!(
            outcome.stdout.contains("`--max-calls` was reached"),
            "{outcome}"
        );
        calls_in(&sandbox, "sent")
    };
    let first = calls("7");
    assert!((15..=25).contains(&first.len()), "{first:?}");
    assert_eq!(first, calls("7"));
    assert_ne!(first, calls("8"));
}

#[test]
fn bad_options_are_refused_before_any_launch() {
    let sandbox = Sandbox::default();
    sandbox.write("file", "");
    let target = sandbox.tampered(json!([]));
    for (options, words) in [
        (["--save-failures", "file"], "is not a folder"),
        (["--save-failures", "file/below"], "cannot write"),
        (["--min-reached", "101"], "over 100"),
        (["--watch", "no/such/place"], "no such place"),
        (["--watch", "${tmp}"], "no such place"),
    ] {
        assert_refused(&probe_command(&sandbox, &options, &target), &[words]);
    }
    assert_eq!(sandbox.fault_state().read_dir().unwrap().count(), 0);
}

#[test]
#[cfg(unix)]
fn the_store_is_reset_before_each_launch_that_is_probed() {
    let sandbox = Sandbox::default();
    let (target, _) = notebook_with_notes(&sandbox, "empty-store");
    let outcome = probe_json(&sandbox, &["--reset", "rm -f store/notes.json"], &target);
    assert_eq!(
        outcome.report().ids("warn"),
        ["probe/no-unhandled-exception"]
    );
    let failing = probe_command(&sandbox, &["--reset", "echo locked >&2; exit 3"], &target);
    assert_refused(&failing, &["--reset", "status 3", "locked"]);
}

#[test]
#[cfg(unix)]
fn a_server_may_need_what_the_reset_puts_into_its_folder() {
    let mut target = notebook_target("");
    let program = target.iter().position(|word| word == "--").unwrap() + 1;
    let guard = ["sh", "-c", r#"test -f "$NOTES_DIR/ready" && exec "$0""#];
    target.splice(program..program, guard.map(String::from));
    let options = ["--reset", "touch ${tmp}/ready", "--only", "note_stats"];
    let outcome = probe_json(&Sandbox::default(), &options, &target);
    assert_eq!(outcome.status, Some(0), "{outcome}");
}

#[test]
fn a_launch_that_is_probed_has_to_list_what_the_first_did() {
    let sandbox = Sandbox::default();
    let fewer = json!({"on": "reply", "method": "tools/list", "launch": 2, "do": [{"set": {"/result/tools/0/name": "other"}}]});
    let options = ["--revision", "2025-11-25", "--max-calls", "9"];
    let outcome = probe_json(&sandbox, &options, &sandbox.tampered(json!([fewer])));
    assert!(
        outcome.stdout.contains("compared with the first launch"),
        "{outcome}"
    );
}

#[test]
fn stray_output_of_two_tools_is_blamed_on_each_despite_a_banner() {
    let sandbox = Sandbox::default();
    let noisy = json!({"$$anyOf": ["palace_search", "palace_status"]});
    let target = sandbox.tampered(json!([
        {"on": "launch", "do": [{"emit": "Listening"}]},
        {"on": "reply", "tool": noisy, "do": [{"emit": "working"}]},
    ]));
    let outcome = probe_json(&sandbox, &["--max-calls", "60"], &target);
    for tool in ["palace_search", "palace_status"] {
        assert_eq!(
            row(&outcome, tool)["findings"][0]["id"],
            "stdio/stdout-only-messages",
            "{outcome}"
        );
    }
    assert_eq!(row(&outcome, "palace_kg_query")["findings"], json!([]));
}

#[test]
fn a_rerun_calls_only_the_tools_that_its_finding_needs() {
    let sandbox = Sandbox::default();
    let options = [
        "--all-tools",
        "--only",
        "*_note",
        "--skip-tool",
        "like_*",
        "--explain",
    ];
    let outcome = probe_json(&sandbox, &options, &notebook_target("keeps-deleted"));
    let report = outcome.json();
    let names = report["probe"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| &row["name"]);
    assert_eq!(
        Vec::from_iter(names),
        ["create_note", "get_note", "update_note", "delete_note"]
    );
    let explanation = row(&outcome, "update_note")["explanation"].to_string();
    assert!(
        explanation.contains("update, by experiment; shown by `get_note`"),
        "{explanation}"
    );
    let needed = "--only create_note --only delete_note --only get_note --";
    assert!(outcome.stdout.contains(needed), "{outcome}");

    let overruled = [&options[..], &["--role", "delete_note=other"]].concat();
    let outcome = probe_json(&sandbox, &overruled, &notebook_target("keeps-deleted"));
    assert!(outcome.report().ids("warn").is_empty(), "{outcome}");
    let typo = probe_command(
        &sandbox,
        &["--role", "delete_note=erase"],
        &notebook_target(""),
    );
    assert_refused(&typo, &["no role `erase`", "read, create"]);
}

#[test]
fn a_live_server_gets_few_calls_and_none_after_a_rate_limit() {
    let sandbox = Sandbox::default();
    let outcome = probe_json(
        &sandbox,
        &["--tool", "*", "--transcripts", "sent"],
        &reference_target(&[]),
    );
    assert!(outcome.stdout.contains("only 500 calls"), "{outcome}");
    assert!(calls_in(&sandbox, "sent").len() <= 500);

    let limit =
        json!({"content": [{"type": "text", "text": "Rate limit exceeded"}], "isError": true});
    let target = sandbox.tampered(
        json!([{"on": "request", "method": "tools/call", "from": 9, "do": [{"result": limit}]}]),
    );
    let outcome = probe_json(&sandbox, &["--transcripts", "limited"], &target);
    assert_eq!(
        outcome.report().ids("fail"),
        ["probe/tool-reached"],
        "{outcome}"
    );
    assert_eq!(calls_in(&sandbox, "limited").len(), 9);
}

#[test]
fn tools_that_ask_the_client_for_something_are_reached_in_both_eras() {
    let target = [reference_target(&[]), vec!["--fixtures".into()]].concat();
    for (revision, tools) in [
        (
            "2025-11-25",
            ["test_sampling", "test_elicitation", "test_list_roots"],
        ),
        (
            "2026-07-28",
            [
                "test_input_required_result_sampling",
                "test_input_required_result_elicitation",
                "test_input_required_result_list_roots",
            ],
        ),
    ] {
        let mut options = vec![
            "--all-tools",
            "--revision",
            revision,
            "--max-calls",
            "9",
            "--min-reached",
            "100",
        ];
        options.extend(tools.iter().flat_map(|tool| ["--only", tool]));
        let outcome = probe_command(&Sandbox::default(), &options, &target);
        assert!(outcome.stdout.contains("3 of 3 tools reached"), "{outcome}");
        let call = ["call", tools[2], "--revision", revision].map(String::from);
        let called = Sandbox::default().run([&call[..], &target].concat());
        assert_eq!(called.status, Some(0), "{called}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupted_probe_reports_what_it_has_found() {
    use crate::cleanup::{eventually, signal};
    let sandbox = Sandbox::default();
    let target = sandbox.tampered(json!([
        {"on": "reply", "tool": "palace_status", "do": [{"emit": "working"}]},
        {"on": "request", "tool": "palace_search", "do": ["drop"]},
    ]));
    let options = [
        "probe",
        "--live",
        "--timeout=100s",
        "--junit=j.xml",
        "--transcripts=sent",
        "--format=json",
    ];
    let mut command = sandbox.command(MCP_CONFORM);
    let command = command
        .args(options)
        .args(target)
        .stdout(std::process::Stdio::piped());
    let harness = command.spawn().unwrap();
    eventually("the call that hangs is sent", || {
        let mut files = sandbox
            .path("sent")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        files.any(|it| {
            std::fs::read_to_string(it.path()).is_ok_and(|it| it.contains("query\\\":\\\"probe"))
        })
    });
    signal("TERM", harness.id().into());
    let output = harness.wait_with_output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(130), "{report}");
    assert!(
        report.contains("palace_status: stdout") && report.contains("it was interrupted"),
        "{report}"
    );
    assert!(!report.contains("\"subject\":\"palace_search"), "{report}");
    let junit = std::fs::read_to_string(sandbox.path("j.xml")).unwrap();
    assert!(
        junit.contains("<error message=\"probing was interrupted"),
        "{junit}"
    );
}

/// Probes a server in `fixtures/probe` and its twin. `expected` has each bug as its check and its tool.
fn finds_planted_bugs(
    launcher: &str,
    options: &[&str],
    expected: &[(&str, &str)],
    twin_gets: &[&str],
) {
    let common = [
        "probe",
        "--format=json",
        "--persistent",
        // A busy machine needs longer.
        "--max-time=3m",
        "--env",
        "FASTMCP_CHECK_FOR_UPDATES=off",
    ];
    let run = |argument: &str| {
        let target = ["--".to_owned(), real_server(launcher), argument.to_owned()];
        let words = common.iter().chain(options).map(|word| word.to_string());
        Sandbox::default().run(words.chain(target))
    };
    let buggy = run("--buggy");
    for (id, tool) in expected {
        let findings = row(&buggy, tool)["findings"].take();
        let is_it = |found: &Value| found["id"].as_str().is_some_and(|it| it.ends_with(id));
        assert!(
            findings.as_array().unwrap().iter().any(is_it),
            "{id} in {tool}: {buggy}"
        );
    }
    let fixed = run("--fixed");
    let report = fixed.report();
    assert_eq!(
        [report.ids("fail"), report.ids("warn")].concat(),
        twin_gets,
        "{fixed}"
    );
}

fn finds_the_notebooks_bugs(sdk: &str, more: &[(&str, &str)], twin_gets: &[&str]) {
    let options = [
        "--live",
        "--all-tools",
        "--env",
        "NOTES_DIR=${tmp}",
        "--env",
        "NOTES_API_TOKEN=tok-8f3a9c1d77e2",
    ];
    let expected = [
        ("concurrent-writes-kept", "create_note"),
        ("deleted-is-gone", "delete_note"),
        ("failure-sets-is-error", "delete_note"),
        ("limit-is-applied", "list_notes"),
        ("filter-is-applied", "list_notes"),
        ("no-unhandled-exception", "search_notes"),
        ("write-reads-back", "update_note"),
        ("idempotent-hint", "star_note"),
        ("no-unhandled-exception", "note_stats"),
        ("read-only-hint", "preview_note"),
        ("no-unhandled-exception", "render_label"),
        ("media-matches-type", "thumbnail"),
        ("does-not-block", "sync_notes"),
        ("no-secret-leak", "sync_notes"),
        ("no-stack-trace", "parse_reminder"),
        ("no-unhandled-exception", "prompt summarize"),
    ];
    finds_planted_bugs(
        &format!("notes-{sdk}"),
        &options,
        &[&expected, more].concat(),
        twin_gets,
    );
}

const TEMPLATE_BUG: (&str, &str) = ("no-unhandled-exception", "resource notes://titled/{title}");

/// This SDK decodes no URI, so the template's bug never shows. It answers a cancelled call itself, in the twin too.
#[test]
#[ignore = "needs the pinned real servers"]
fn planted_bugs_are_found_on_the_python_sdk_1() {
    let stray = ("stdout-only-messages", "render_label");
    finds_the_notebooks_bugs(
        "python-mcp-1.30.0",
        &[stray],
        &["probe/silent-after-cancel"],
    );
}

/// This SDK keeps `print` off the wire.
#[test]
#[ignore = "needs the pinned real servers"]
fn planted_bugs_are_found_on_the_python_sdk_2() {
    finds_the_notebooks_bugs("python-mcp-2.4.1", &[TEMPLATE_BUG], &[]);
}

#[test]
#[ignore = "needs the pinned real servers"]
fn planted_bugs_are_found_on_fastmcp() {
    finds_the_notebooks_bugs("fastmcp", &[TEMPLATE_BUG], &[]);
}

#[test]
#[ignore = "needs the pinned real servers, and the sandbox"]
fn planted_bugs_are_found_on_the_typescript_sdk() {
    let expected = [
        ("write-reads-back", "add_product"),
        ("write-survives-restart", "add_product"),
        ("no-unhandled-exception", "product_tags"),
        ("limit-is-applied", "list_products"),
        ("loose-arguments", "list_products"),
        ("concurrent-writes-kept", "restock"),
        ("deleted-is-gone", "remove_product"),
        ("finite-numbers", "average_price"),
        ("output-fits-schema", "stock_report"),
        ("concurrent-results-apart", "quote"),
        ("read-only-hint", "catalog"),
        ("result-fits-hosts", "catalog"),
        ("survives", "shipping"),
        ("values-serialized", "shipping"),
        ("survives", "notify_supplier"),
        ("stops-at-completion", "reindex"),
    ];
    // In the sandbox: a live write keeps its optional `tags`, and one bug needs a product without.
    let options = ["--env", "SHOP_DIR=${tmp}", "--watch", "${tmp}"];
    finds_planted_bugs("shop-typescript-sdk-1", &options, &expected, &[]);
}

#[test]
#[ignore = "needs the pinned real servers"]
fn the_time_server_survives_and_refuses_invalid_input() {
    let target = ["--".to_owned(), real_server("mcp-server-time")];
    let more = ["--probe-tool", "convert_time"];
    let outcome = probe(&Sandbox::default(), "get_current_time", &more, &target);
    let report = outcome.report();
    assert!(
        report
            .findings()
            .all(|found| !found.id.starts_with("probe/")),
        "{outcome}"
    );
    for id in [
        "probe/survives",
        "probe/refuses-invalid-input",
        "probe/failure-sets-is-error",
    ] {
        assert!(report.ids("pass").contains(&id), "{id}: {outcome}");
    }
    assert!(
        !outcome.stdout.contains("went unchecked"),
        "{}",
        outcome.stdout
    );
}
