//! The whole engine, against a store in memory.

mod script;
mod scripted;
mod store;

use std::task::{Context, Poll, Waker};
use std::time::Duration;

use serde_json::json;
use store::{ENGLISH, NONSENSE, Names, Store};

use crate::{Access, Ending, Options, Probed};

fn sealed(seed: u64) -> Options {
    Options {
        access: Access::Sealed,
        persistent: true,
        seed,
        ..Options::default()
    }
}

fn probe(store: &mut Store, options: &Options) -> Probed {
    let operations = Store::operations(store.names);
    finish(crate::probe(store, operations, options))
}

fn finish(probing: impl Future<Output = Probed>) -> Probed {
    match std::pin::pin!(probing).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(probed) => probed,
        Poll::Pending => unreachable!("the store never waits"),
    }
}

/// Each finding as its check and the English name of its tool.
fn findings(names: Names, quirk: &'static str, seed: u64) -> (Vec<String>, String) {
    let probed = probe(&mut Store::new(names, quirk), &sealed(seed));
    assert_eq!(probed.ending, Ending::Done);
    let all = probed.findings.iter().map(|it| &it.finding);
    let mut found: Vec<String> = all
        .clone()
        .map(|it| {
            format!(
                "{} {} {:?}",
                &it.check[6..],
                ENGLISH[it.operation.index],
                it.circumstances
            )
        })
        .collect();
    found.sort();
    found.dedup();
    (found, all.map(|it| it.message.clone() + "\n").collect())
}

#[test]
fn each_fault_is_found_whatever_the_tools_are_called() {
    let mut wrong = Vec::new();
    for (quirk, expected) in [
        ("drops a field", "write-reads-back create_note"),
        ("drops a number", "write-reads-back create_note"),
        ("cuts at a comment", "write-reads-back create_note"),
        ("filters in lower case", "created-is-readable create_note"),
        (
            "updates a missing note",
            "missing-record-refused update_note",
        ),
        (
            "loses what it refuses",
            "refused-write-changes-nothing update_note",
        ),
        ("does not know a choice", "listed-is-usable list_notes"),
        ("truncates", "write-reads-back create_note"),
        ("reuses ids", "write-leaves-the-rest create_note"),
        ("overflows", "survives create_note"),
        (
            "stores what it refuses",
            "refused-write-changes-nothing update_note",
        ),
        ("takes any title", "refuses-invalid-input create_note"),
        ("forgets", "write-survives-restart create_note"),
        ("marks as seen", "read-only-hint get_note"),
        ("ignores the limit", "limit-is-applied list_notes"),
        ("ignores the offset", "pages-join list_notes"),
        ("ignores the filter", "filter-is-applied list_notes"),
        ("does not sort", "sort-is-applied list_notes"),
        ("miscounts", "total-counts list_notes"),
        ("crashes on a pair", "survives list_notes"),
        ("does not update", "write-reads-back update_note"),
        ("takes 0 for nothing", "write-reads-back update_note"),
        ("updates all", "write-leaves-the-rest update_note"),
        ("clears another field", "write-leaves-the-rest update_note"),
        ("does not delete", "deleted-is-gone delete_note"),
    ] {
        for names in [ENGLISH, NONSENSE] {
            let (mut found, messages) = findings(names, quirk, 0);
            // Of creates that share an id, all but one are lost.
            found.retain(|it| quirk != "reuses ids" || !it.starts_with("concurrent-writes-kept"));
            if found != [format!("{expected} []")] {
                wrong.push(format!("{quirk}, as {}: {found:?}\n{messages}", names[0]));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_correct_store_gets_no_finding_for_its_habits() {
    let quirks = [
        "",
        "lags",
        "normalises",
        "has a clock",
        "only marks as deleted",
        "clamps a number",
        "makes a missing note",
    ];
    for (seed, quirk) in quirks.into_iter().enumerate() {
        for names in [ENGLISH, NONSENSE] {
            let (found, messages) = findings(names, quirk, seed as u64);
            assert!(found.is_empty(), "{quirk}: {messages}");
        }
    }
}

#[test]
fn no_is_a_proper_answer_of_a_tool_that_checks() {
    let (found, _) = findings(ENGLISH, "says no", 0);
    assert_eq!(found, ["failure-sets-is-error update_note []"]);
    let mut names = ENGLISH;
    names[3] = "check_note";
    let (found, messages) = findings(names, "says no", 0);
    assert!(found.is_empty(), "{messages}");
}

#[test]
fn a_late_crash_is_taken_back_from_other_tools_once_its_culprit_is_known() {
    let run = |max_calls| {
        let options = Options {
            max_calls,
            ..sealed(0)
        };
        probe(&mut Store::new(ENGLISH, "crashes late"), &options)
    };
    let blames_another = |probed: &Probed| {
        let mut findings = probed.findings.iter();
        findings.any(|it| it.finding.operation.name != "delete_note")
    };
    assert!(blames_another(&run(14)));
    let probed = run(usize::MAX);
    assert!(!probed.findings.is_empty() && !blames_another(&probed));
    assert!(probed.rows[..4].iter().all(|it| it.stopped.is_none()));
}

#[test]
fn a_hang_that_needs_many_calls_may_be_a_rate_limit() {
    let (found, _) = findings(ENGLISH, "hangs after 20 lists", 0);
    assert!(
        !found.is_empty() && found.iter().all(|it| !it.ends_with("[]")),
        "{found:?}"
    );
    let (found, _) = findings(ENGLISH, "hangs on a sort", 0);
    assert_eq!(found, ["survives list_notes []"]);
}

#[test]
fn an_argument_that_is_called_after_a_kind_of_record_takes_its_name() {
    let tool = |name, argument: &str| {
        let schema = json!({"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]});
        crate::Operation::new(
            crate::Kind::Tool,
            &json!({"name": name, "inputSchema": schema}),
        )
    };
    let tools = [
        tool("create_project", "name"),
        tool("get_symbols", "project"),
    ];
    let catalog = crate::catalog::Catalog::new(tools.into_iter().flatten().collect(), &sealed(0));
    let (maker, reader) = (0, &catalog.operations[1]);
    assert_eq!(catalog.likeness(reader, "project", maker, "name"), 4);
    assert_eq!(catalog.likeness(reader, "language", maker, "name"), 0);
}

#[test]
fn the_root_of_a_project_is_the_folder_of_the_launch() {
    let schema = json!({"properties": {"projectRoot": {"type": "string"}}});
    let arguments = crate::generate::Sampler::new(&schema, 0, Some(".txt")).arguments(true);
    assert_eq!(arguments, json!({"projectRoot": "${tmp}"}));
}

#[test]
fn roles_are_learnt_by_experiment_and_can_be_overruled() {
    let probed = probe(&mut Store::new(NONSENSE, ""), &sealed(0));
    let roles: Vec<&str> = probed
        .rows
        .iter()
        .filter_map(|it| it.explanation.split(';').next())
        .collect();
    let expected = [
        "create, by experiment",
        "read, as declared",
        "read, as declared",
        "update, by experiment",
        "delete, by experiment",
    ];
    assert_eq!(roles, expected);

    let mut options = sealed(0);
    options
        .roles
        .insert("delete_note".to_owned(), "other".to_owned());
    let probed = probe(&mut Store::new(ENGLISH, "does not delete"), &options);
    assert!(probed.findings.is_empty());
}

#[test]
fn a_finding_is_cut_down_to_the_calls_that_it_needs() {
    let probed = probe(&mut Store::new(ENGLISH, "crashes on a pair"), &sealed(0));
    let [reported] = &probed.findings[..] else {
        panic!("not one finding");
    };
    let calls: Vec<_> = reported
        .steps
        .iter()
        .flat_map(|it| it.calls())
        .map(|it| &it.arguments)
        .collect();
    assert_eq!(calls, [&json!({"sort": "title", "desc": true})]);
    assert_eq!(reported.tools, ["list_notes"]);
}

#[test]
fn where_the_data_is_real_no_write_names_a_record_that_was_there() {
    for (names, quirk, is_reached) in [
        (ENGLISH, "", true),
        (ENGLISH, "returns every note", true),
        (ENGLISH, "returns the first note too", true),
        // The list still tells the id.
        (ENGLISH, "mentions another id", true),
        // Without a name in common, an id of ours could be that of somebody's record of another kind.
        (NONSENSE, "", false),
    ] {
        for access in [Access::Live, Access::Disposable] {
            let mut store = Store::new(names, quirk);
            let note = |id| {
                (
                    id,
                    (
                        Duration::ZERO,
                        json!({"id": id, "title": "mine", "body": "", "seen": false}),
                    ),
                )
            };
            store.seeded = (1..=3).map(note).collect();
            let probed = probe(
                &mut store,
                &Options {
                    access,
                    max_calls: 300,
                    ..Options::default()
                },
            );
            assert!(store.notes.iter().take(3).eq(store.seeded.iter()));
            assert_eq!(probed.rows[4].is_reached, is_reached, "{quirk}");
        }
    }
}

#[test]
fn a_seed_repeats_the_calls_and_every_tool_is_called_before_any_budget_ends() {
    let calls = |options: Options, ending| {
        let mut store = Store::new(ENGLISH, "");
        let probed = probe(&mut store, &options);
        assert!(probed.rows.iter().all(|row| row.calls > 0));
        assert_eq!(probed.ending, ending);
        store.calls
    };
    let few = |seed| {
        calls(
            Options {
                max_calls: 7,
                ..sealed(seed)
            },
            Ending::Calls,
        )
    };
    assert_eq!(few(1).len(), 7);
    assert_eq!(few(1), few(1));
    assert_ne!(few(1), few(2));
    let max_time = Duration::from_millis(50);
    assert!(
        calls(
            Options {
                max_time,
                ..sealed(0)
            },
            Ending::Time
        )
        .len()
            <= 60
    );
}

#[test]
fn a_live_write_is_made_only_if_a_value_of_the_run_aims_it_and_keeps_its_defaults() {
    let calls = |properties: serde_json::Value| {
        let schema = json!({"type": "object", "properties": properties, "required": []});
        let listing = json!({"name": "create_note", "inputSchema": schema});
        let operations = crate::Operation::new(crate::Kind::Tool, &listing);
        let mut store = Store::new(ENGLISH, "");
        let probed = finish(crate::probe(
            &mut store,
            Vec::from_iter(operations),
            &Options::default(),
        ));
        assert_eq!(probed.rows[0].stopped.is_some(), store.calls.is_empty());
        store.calls
    };
    let dry_run = json!({"type": "boolean", "default": true});
    for properties in [
        json!({"before": {"type": "integer"}}),
        json!({"since": {"type": "string", "format": "date"}}),
        json!({"until": {"type": "string"}}),
        json!({"status": {"type": "string", "enum": ["open", "done"]}}),
        json!({"dry_run": dry_run}),
    ] {
        assert_eq!(calls(properties), Vec::<serde_json::Value>::new());
    }
    let aimed = calls(json!({"title": {"type": "string"}, "dry_run": dry_run}));
    let is_dry =
        |call: &serde_json::Value| call["arguments"].get("dry_run").is_none_or(|it| it == true);
    assert!(!aimed.is_empty() && aimed.iter().all(is_dry));
}

#[test]
fn the_sandbox_excuses_a_crash_only_by_a_refusal_that_the_tool_has_not_borne_before() {
    let probed = probe(&mut Store::new(ENGLISH, "logs outside"), &sealed(0));
    assert_eq!(probed.findings[0].finding.check, "probe/survives");

    let probed = probe(&mut Store::new(ENGLISH, "needs a real file"), &sealed(0));
    assert!(probed.findings.is_empty());
    assert!(
        probed.rows[2].blocked[0]
            .what
            .contains("the server crashed")
    );
}
