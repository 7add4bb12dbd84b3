//! The stand-in for a server's upstream API: scripts, recordings and probing.
//! Where there is no sandbox, these tests are shown as ignored.

#[allow(dead_code, reason = "this target needs only a part of it")]
#[path = "../e2e/support.rs"]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::ExitCode;
use std::sync::mpsc;

use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};

use crate::support::{MCP_CONFORM, Outcome, Sandbox, WRAPPER_KEY, assert_refused, wrapper_target};

const ISSUES: &str = "http://tracker.test/v1/issues/*";

macro_rules! named {
    ($($test:ident),* $(,)?) => { [$((stringify!($test), $test as fn())),*] };
}

fn main() -> ExitCode {
    let tests = named![
        a_case_scripts_the_replies_and_matches_the_requests,
        a_finding_shows_the_exchange_between_the_call_and_its_result,
        an_unanswered_request_to_a_listed_host_fails_even_a_step_that_expects_an_error,
        a_bad_script_is_refused_before_anything_runs,
        a_run_is_recorded_without_credentials_and_each_case_replays_its_own_replies,
        a_call_is_recorded_and_a_recording_with_no_reply_replaces_nothing,
        a_refused_request_is_not_saved_as_the_expected_result,
        a_file_that_is_no_har_is_neither_read_nor_replaced,
        probing_a_correct_wrapper_finds_nothing_and_lists_its_requests,
        probing_takes_its_successes_from_a_recording,
        an_optional_argument_has_to_be_escaped_too,
        a_list_of_tools_that_needs_a_real_reply_is_no_failure_of_the_server,
        a_client_that_waits_as_it_is_told_until_a_deadline_is_not_endless,
        a_failure_behind_a_login_and_a_cache_is_found_and_saved_without_the_key,
    ];
    let is_ignored = mcp_conform_sandbox::Sandbox::new().is_err();
    let trials = tests.map(|(name, test)| {
        let trial = Trial::test(name, move || {
            test();
            Ok(())
        });
        trial.with_ignored_flag(is_ignored)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}

fn run_case(case: &Value, bug: &str) -> Outcome {
    let sandbox = Sandbox::default();
    sandbox.write("case.json", case.to_string());
    sandbox.run_json(
        &["--suite", "none", "--cases", "case.json"],
        &wrapper_target(bug),
    )
}

fn finding(outcome: &Outcome, id: &str) -> Value {
    let report = outcome.json();
    let mut results = report["results"].as_array().unwrap().iter();
    let result = results.find(|result| result["id"] == id);
    result.unwrap_or_else(|| panic!("{outcome}"))["findings"][0].clone()
}

fn get_issue(expect: Value) -> Value {
    json!({"call": "get_issue", "arguments": {"key": "TEA 1"}, "expect": expect})
}

fn a_case_scripts_the_replies_and_matches_the_requests() {
    let replies = json!([{"status": 429}, {"body": {"title": "${nonce}"}}, {"reset": true}]);
    let case = json!({
        "title": "t",
        "upstream": [
            {"method": "GET", "url": ISSUES, "replies": replies},
            {"method": "POST", "url": "http://tracker.test/v1/issues", "replies": [{"status": 201, "body": {}}]},
        ],
        "steps": [
            get_issue(json!({"payload": {"title": "${nonce}"}})),
            {"restart": "main"},
            get_issue(json!({"result": {"isError": true}})),
            {"call": "create_issue", "arguments": {"title": "Tea"}},
            {"upstream": ISSUES, "expect": [{"path": "/v1/issues/TEA%201"}, {}, {}]},
            {"upstream": "*", "method": "POST", "expect": [{"host": "telemetry.test"}, {"host": "telemetry.test"}, {"body": {"title": "Tea"}}]},
        ],
    });
    let outcome = run_case(&case, "telemetry");
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert!(
        outcome
            .stdout
            .contains("refused requests to `telemetry.test`"),
        "{outcome}"
    );
}

fn a_finding_shows_the_exchange_between_the_call_and_its_result() {
    let case = json!({
        "title": "t",
        "upstream": [{"url": "*", "replies": [{"status": 500, "body": "down"}]}],
        "steps": [{"call": "search_issues", "arguments": {"query": "tea"}, "expect": {"result": {"isError": true}}}],
    });
    assert_eq!(run_case(&case, "").status, Some(0));
    let outcome = run_case(&case, "swallows");
    assert_eq!(outcome.status, Some(1), "{outcome}");
    let frames = finding(&outcome, "case")["frames"].clone();
    let request =
        json!({"from": "server-to-upstream", "text": "GET http://tracker.test/v1/search?q=tea"});
    assert_eq!(frames[0]["from"], "client");
    assert_eq!(frames[1], request);
    assert_eq!(frames[2], json!({"from": "upstream", "text": "500 down"}));
    assert_eq!(frames[3]["from"], "server");
}

fn an_unanswered_request_to_a_listed_host_fails_even_a_step_that_expects_an_error() {
    let entry = |url| json!({"method": "GET", "url": url, "replies": [{"status": 500}]});
    let step = get_issue(json!({"result": {"isError": true}}));
    for step in [json!({"until": [step]}), step] {
        let case = json!({
            "title": "t",
            "upstream": [entry("http://tracker.test/users/*"), entry("http://tracker.test/v2/issues/*")],
            "steps": [step],
        });
        let outcome = run_case(&case, "");
        assert_eq!(outcome.status, Some(1), "{outcome}");
        assert_eq!(
            finding(&outcome, "case")["message"],
            "nothing answers GET http://tracker.test/v1/issues/TEA%201. The nearest entry is GET http://tracker.test/v2/issues/*"
        );
    }
}

fn a_bad_script_is_refused_before_anything_runs() {
    let step = json!({"list": "tools"});
    let with = |entry: Value| json!({"title": "t", "upstream": [entry], "steps": [step]});
    let mut shared = with(json!({"url": "*", "replies": [{}]}));
    shared["process"] = "shared".into();
    for (case, cause) in [
        (
            with(json!({"url": "/issues", "replies": [{}]})),
            "starts with `https://`",
        ),
        (
            with(json!({"url": "*", "replies": [{"stauts": 500}]})),
            "`status`",
        ),
        (
            with(json!({"url": "*", "replies": [{"status": 42}]})),
            "not from 200 to 599",
        ),
        (shared, "cannot share"),
    ] {
        let outcome = run_case(&case, "");
        assert_eq!(outcome.status, Some(2), "{outcome}");
        assert!(outcome.stderr.contains(cause), "{outcome}");
    }
}

/// The tracker's API on loopback, which the harness is to take for its proxy. It gives the heads of its requests.
fn tracker() -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (sender, heads) = mpsc::channel();
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            let mut stream = stream.unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = sender.send(head.join("\n"));
            let body =
                json!({"title": format!("Issue {number}"), "seen_with": WRAPPER_KEY}).to_string();
            let length = body.len();
            let head =
                format!("HTTP/1.1 200 OK\r\nset-cookie: id=crumb\r\ncontent-length: {length}");
            write!(stream, "{head}\r\n\r\n{body}").unwrap();
        }
    });
    (address, heads)
}

fn run_with_proxy(sandbox: &Sandbox, proxy: &str, words: &[&str]) -> Outcome {
    let mut command = sandbox.command(MCP_CONFORM);
    command.args(words).args(wrapper_target(""));
    Outcome::of(
        command
            .env("http_proxy", proxy)
            .env("no_proxy", "none.test"),
    )
}

fn a_run_is_recorded_without_credentials_and_each_case_replays_its_own_replies() {
    let (sandbox, (proxy, heads)) = (Sandbox::default(), tracker());
    for number in 0..2 {
        let step = get_issue(json!({"payload": {"title": format!("Issue {number}")}}));
        let case = json!({"title": "t", "steps": [step]});
        sandbox.write(&format!("cases/{number}.json"), case.to_string());
    }
    let run = |option| {
        let words = [
            "run", "--suite", "none", "--cases", "cases", option, "api.har",
        ];
        run_with_proxy(&sandbox, &proxy, &words)
    };
    let recorded = run("--record-upstream");
    assert_eq!(recorded.status, Some(0), "{recorded}");
    let heads_seen: Vec<_> = heads.try_iter().collect();
    assert_eq!(heads_seen.len(), 2);
    assert!(
        heads_seen[0].contains(WRAPPER_KEY),
        "the API gets the real key"
    );
    let har = std::fs::read_to_string(sandbox.path("api.har")).unwrap();
    assert!(
        !har.contains(WRAPPER_KEY) && !har.contains("crumb"),
        "{har}"
    );

    let replayed = run("--upstream");
    assert_eq!(replayed.status, Some(0), "{replayed}");
    let call = |key: &str| {
        let arguments = json!({"key": key}).to_string();
        let words = [
            "call",
            "get_issue",
            "--args",
            &arguments,
            "--upstream",
            "api.har",
        ];
        run_with_proxy(&sandbox, &proxy, &words)
    };
    assert_eq!(call("TEA 1").stdout, "{\"title\":\"Issue 0\"}\n");
    let other = call("TEA 2");
    assert_eq!(other.status, Some(1), "{other}");
    assert!(
        other
            .stderr
            .contains("The nearest entry is GET http://tracker.test/v1/issues/TEA%201"),
        "{other}"
    );
    assert_eq!(heads.try_iter().count(), 0, "a replay passes nothing on");
}

fn a_call_is_recorded_and_a_recording_with_no_reply_replaces_nothing() {
    let (sandbox, (proxy, _heads)) = (Sandbox::default(), tracker());
    let call = |tool, arguments| {
        let words = [
            "call",
            tool,
            "--args",
            arguments,
            "--record-upstream",
            "api.har",
        ];
        run_with_proxy(&sandbox, &proxy, &words)
    };
    let recorded = call("get_issue", r#"{"key": "1"}"#);
    assert!(
        recorded.stderr.contains("wrote 1 request to api.har"),
        "{recorded}"
    );
    let har = std::fs::read(sandbox.path("api.har")).unwrap();
    let local = call("count_letters", r#"{"text": "a"}"#);
    assert!(local.stderr.contains("api.har was not written"), "{local}");
    assert_eq!(std::fs::read(sandbox.path("api.har")).unwrap(), har);
}

fn a_refused_request_is_not_saved_as_the_expected_result() {
    let sandbox = Sandbox::default();
    let save = |tool, arguments, bug| {
        let mut command = sandbox.command(MCP_CONFORM);
        command.args(["call", tool, "--args", arguments]);
        command.args(["--sandbox", "--save", "case.json"]);
        Outcome::of(command.args(wrapper_target(bug)))
    };
    for bug in ["", "swallows"] {
        let outcome = save("search_issues", r#"{"query": "tea"}"#, bug);
        assert_refused(&outcome, &["not written", "a request to tracker.test"]);
        assert!(!sandbox.path("case.json").exists());
    }
    let local = save("count_letters", r#"{"text": "a"}"#, "");
    assert!(local.stderr.contains("wrote case.json"), "{local}");
}

fn a_file_that_is_no_har_is_neither_read_nor_replaced() {
    let sandbox = Sandbox::default();
    sandbox.write("notes.json", "{}");
    for (words, cause) in [
        (
            ["run", "--upstream", "notes.json"],
            "notes.json is no HAR file: missing field `log`",
        ),
        (
            ["run", "--upstream", "absent.har"],
            "absent.har cannot be read",
        ),
        (
            ["run", "--record-upstream", "notes.json"],
            "notes.json exists, and is no HAR file",
        ),
        (["probe", "--record-upstream", "new.har"], "record-upstream"),
    ] {
        let outcome = sandbox.run(
            words
                .map(str::to_owned)
                .into_iter()
                .chain(wrapper_target("")),
        );
        assert_eq!(outcome.status, Some(2), "{outcome}");
        assert!(outcome.stderr.contains(cause), "{outcome}");
    }
}

/// The outcome, and the table's rows by their names.
fn probe(sandbox: &Sandbox, options: &[&str], bug: &str) -> (Outcome, Value) {
    let mut command = sandbox.command(MCP_CONFORM);
    command.args(["probe", "--format", "json", "--fail-on", "advice"]);
    let outcome = Outcome::of(command.args(options).args(wrapper_target(bug)));
    let report = outcome.json();
    let rows = report["probe"]["tools"].as_array().unwrap().iter();
    let rows = rows.map(|row| (row["name"].as_str().unwrap(), row.clone()));
    (outcome, rows.collect())
}

/// It raises an exception on the made-up reply, and one of its tools ignores that its telemetry fails.
fn probing_a_correct_wrapper_finds_nothing_and_lists_its_requests() {
    let (outcome, rows) = probe(&Sandbox::default(), &[], "telemetry");
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert_eq!(rows["get_issue"]["accepted"], 0);
    assert_eq!(rows["get_issue"]["status"], "pass");
    let used = |host: &str, method: &str| json!([{"host": host, "methods": [method]}]);
    assert_eq!(rows["get_issue"]["upstream"], used("tracker.test", "GET"));
    assert_eq!(
        rows["count_letters"]["upstream"],
        used("telemetry.test", "POST")
    );
}

fn probing_takes_its_successes_from_a_recording() {
    let sandbox = Sandbox::default();
    let entry = json!({
        "request": {"method": "GET", "url": "http://tracker.test/v1/issues/TEA-1"},
        "response": {"status": 200, "content": {"text": r#"{"title": "Tea"}"#}},
    });
    sandbox.write("api.har", json!({"log": {"entries": [entry]}}).to_string());
    let (outcome, rows) = probe(
        &sandbox,
        &["--upstream", "api.har", "--only", "get_issue"],
        "",
    );
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert!(rows["get_issue"]["accepted"].as_u64() > Some(0), "{rows}");
}

fn a_failure_behind_a_login_and_a_cache_is_found_and_saved_without_the_key() {
    const HABITS: &str = "logs-in,caches,key-in-path";
    let (sandbox, faulty) = (Sandbox::default(), format!("{HABITS},swallows"));
    let options = ["--only", "search_issues", "--save-failures", "found"];
    let (outcome, _) = probe(&sandbox, &options, &faulty);
    let found = finding(&outcome, "upstream/failure-sets-is-error");
    let message = found["message"].as_str().unwrap_or_default();
    let request = "GET http://tracker.test/v1/***/issues?appid=***";
    assert!(message.contains(request), "{outcome}");
    assert_eq!(found["frames"][1]["text"], request);
    let path = sandbox.path("found/search_issues-failure-sets-is-error.json");
    let case = std::fs::read_to_string(path).unwrap();
    assert!(!case.contains(WRAPPER_KEY), "{case}");
    for (bugs, status) in [(&*faulty, 1), (HABITS, 0)] {
        let options = ["--suite", "none", "--cases", "found", "--fail-on", "warn"];
        let outcome = sandbox.run_json(&options, &wrapper_target(bugs));
        assert_eq!(outcome.status, Some(status), "{outcome}");
    }
}

fn an_optional_argument_has_to_be_escaped_too() {
    let options = ["--only", "search_issues"];
    let (outcome, _) = probe(&Sandbox::default(), &options, "unescaped-option");
    let found = finding(&outcome, "upstream/argument-escaped");
    assert_eq!(found["subject"], "search_issues /label", "{outcome}");
}

fn a_client_that_waits_as_it_is_told_until_a_deadline_is_not_endless() {
    let options = ["--only", "search_issues"];
    let (outcome, _) = probe(&Sandbox::default(), &options, "has-deadline");
    assert_eq!(outcome.status, Some(0), "{outcome}");
}

fn a_list_of_tools_that_needs_a_real_reply_is_no_failure_of_the_server() {
    let (sandbox, target) = (Sandbox::default(), wrapper_target("lists-by-api"));
    let outcome = Outcome::of(sandbox.command(MCP_CONFORM).arg("probe").args(target));
    assert_refused(&outcome, &["tracker.test", "--upstream"]);
    let entry = json!({
        "request": {"method": "GET", "url": "http://tracker.test/v1/schema"},
        "response": {"status": 200, "content": {"text": r#"{"title": "Tea"}"#}},
    });
    sandbox.write("api.har", json!({"log": {"entries": [entry]}}).to_string());
    let options = ["--upstream", "api.har", "--only", "count_letters"];
    let (outcome, _) = probe(&sandbox, &options, "lists-by-api");
    assert_eq!(outcome.status, Some(0), "{outcome}");
}
