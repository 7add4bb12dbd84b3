//! The guesses about which recorded values will come again, and the pairing of a session's messages.

use proptest::prelude::*;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::loosen::{Loosening, Writer};
use super::transcript::{Moment, Transcript};
use crate::json::{Node, Source};
use crate::pattern::{Declared, Pattern, Variables};
use crate::transport::{Exit, Passing};

const UUID: &str = "3f2b8c1e-9d4a-4e7b-8a61-0c5d2e9f7b13";
const OTHER_UUID: &str = "aa2b8c1e-0000-4e7b-8a61-0c5d2e9f7bff";

/// Whether what is written for `recorded` accepts `later`.
fn accepts(loosening: &Loosening, recorded: &Value, later: &Value) -> bool {
    let mut writer = Writer::new(loosening);
    let written = writer.pattern("", recorded).to_string();
    let (mut declared, mut variables) = (Declared::default(), Variables::default());
    for (name, default) in &writer.speller.defaults {
        declared.declare(name);
        variables.set(name, default.as_str().into());
    }
    let node = Node::parse(Source::new("case.json", &written)).unwrap();
    let pattern = Pattern::parse(&node, &mut declared).unwrap();
    let comparison = pattern.compare(Some(later), "", &variables);
    comparison.unwrap().holds()
}

#[test]
fn only_what_changes_by_itself_may_differ() {
    let exact = Loosening {
        is_exact: true,
        ..Loosening::default()
    };
    for (key, recorded, later, may_differ) in [
        (
            "text",
            json!("Saved 2026-01-31T12:00:00Z"),
            json!("Saved 2027-02-01T08:30:15.5+01:00"),
            true,
        ),
        (
            "text",
            json!("Saved 2026-01-31T12:00:00Z"),
            json!("Lost 2026-01-31T12:00:00Z"),
            false,
        ),
        ("text", json!(UUID), json!(OTHER_UUID), true),
        ("text", json!(UUID), json!("none"), false),
        (
            "text",
            json!(r#"{"elapsed": 3, "n": 1}"#),
            json!(r#"{"n":1,"elapsed":4}"#),
            true,
        ),
        (
            "text",
            json!(r#"{"elapsed": 3, "n": 1}"#),
            json!(r#"{"n":2,"elapsed":3}"#),
            false,
        ),
        ("noteId", json!("n-81f3c2"), json!("n-000000"), true),
        ("noteId", json!("shopping"), json!("holidays"), false),
        ("duration_ms", json!(12), json!(90), true),
        ("duration_ms", json!(12), json!("12"), false),
        ("items", json!(12), json!(13), false),
    ] {
        let [recorded, later] = [recorded, later].map(|value| json!({key: value}));
        let verdicts = [&Loosening::default(), &exact].map(|how| accepts(how, &recorded, &later));
        assert_eq!(verdicts, [may_differ, false], "{recorded} and {later}");
    }
}

#[test]
fn a_member_that_the_user_names_matches_by_its_type() {
    let loosening = Loosening {
        members: vec![WildMatch::new("temp*")],
        is_exact: true,
    };
    let recorded = json!({"temperature": 21, "city": "Oslo"});
    let fits = |later| accepts(&loosening, &recorded, &later);
    assert!(fits(json!({"temperature": -3, "city": "Oslo"})));
    assert!(!fits(json!({"temperature": null, "city": "Oslo"})));
    assert!(!fits(json!({"temperature": 21, "city": "Bergen"})));
}

#[test]
fn an_id_that_the_client_sends_back_is_captured_and_a_count_is_not() {
    let loosening = Loosening::default();
    let mut writer = Writer::new(&loosening);
    let request = json!({"note_id": 7, "limit": 7});
    writer.note_sent(2, "", &request);
    writer.moment = 1;
    assert_eq!(
        writer.pattern("", &json!({"id": 7, "likes": 7})),
        json!({"id": {"$$capture": "id"}, "likes": 7})
    );
    writer.end_step();
    assert_eq!(
        writer.template("", &request),
        json!({"note_id": "${id}", "limit": 7})
    );
}

#[test]
fn an_id_that_the_client_chose_has_to_come_back_as_it_is() {
    let loosening = Loosening::default();
    let mut writer = Writer::new(&loosening);
    writer.note_sent(0, "id", &json!(UUID));
    writer.moment = 1;
    assert_eq!(writer.pattern("id", &json!(UUID)), json!(UUID));
}

#[test]
fn a_secret_of_the_client_becomes_a_variable_wherever_it_comes_again() {
    let loosening = Loosening::default();
    let mut writer = Writer::new(&loosening);
    let request = json!({"api_key": "k7Qp2xW9vB4n"});
    writer.speller.note_secrets(&request, true);
    assert_eq!(
        writer.template("", &request),
        json!({"api_key": "${api_key}"})
    );
    assert_eq!(
        writer.pattern("text", &json!("refused k7Qp2xW9vB4n")),
        json!("refused ${api_key}")
    );
}

proptest! {
    #![proptest_config(crate::fuzz::config())]

    #[test]
    fn text_that_looks_like_the_case_language_means_itself(
        key in r"(\$|\$\$not|\$\{x\}|a){1,3}",
        text in r"(\$|\{|\}|\$\{x\}|\\|\.\*|a| 2026-01-31 ){0,8}",
    ) {
        let (recorded, other) = (json!({&key: text}), json!({&key: format!("{text}!")}));
        prop_assert!(accepts(&Loosening::default(), &recorded, &recorded));
        prop_assert!(!accepts(&Loosening::default(), &recorded, &other));
    }
}

#[test]
fn each_side_has_its_own_ids() {
    let line = |message: Value| Some(message.to_string().into_bytes());
    let mut transcript = Transcript::default();
    for event in [
        Passing::FromClient(line(json!({"id": 1, "method": "tools/call"}))),
        Passing::FromServer(line(json!({"id": 1, "method": "roots/list"}))),
        Passing::FromClient(line(json!({"id": 1, "result": "roots"}))),
        Passing::FromServer(line(json!({"id": "1", "result": "stray"}))),
        Passing::FromServer(line(json!([{"id": 1, "result": "called"}]))),
    ] {
        transcript.take_in(event);
    }
    assert_eq!(transcript.from_client[0].result(), Some(&json!("called")));
    assert_eq!(transcript.from_server[0].result(), Some(&json!("roots")));
    assert_eq!(transcript.moments, [Moment::Sent(0), Moment::Answered(0)]);
    assert_eq!(transcript.unreadable, 1);
}

#[test]
fn an_exit_is_a_crash_unless_it_was_asked_for_and_went_well() {
    for (before, status, is_crash) in [
        (Passing::Tick, 0, true),
        (Passing::InputClosed, 0, false),
        (Passing::InputClosed, 1, true),
        (Passing::Signalled, 143, false),
    ] {
        let mut transcript = Transcript::default();
        transcript.take_in(before);
        transcript.take_in(Passing::Exited(Exit::Status(status)));
        assert_eq!(transcript.crash.is_some(), is_crash, "status {status}");
    }
}
