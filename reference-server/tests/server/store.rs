//! The tools on both backends, the lease, durability and the stored format.

use std::{fs, path::Path};

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{LEGACY, MODERN, Sandbox, drawer};

const BACKENDS: [[&str; 1]; 2] = [["--backend=sqlite"], ["--backend=jsonl"]];

fn column(rows: &Value, member: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[member].clone())
        .collect()
}

#[test]
fn every_tool_works_and_keeps_to_its_output_schema() {
    for backend in BACKENDS {
        let sandbox = Sandbox::new();
        let mut peer = sandbox.open(&backend, LEGACY);
        let tools = peer.tools();
        let mut call = |name: &str, arguments| {
            let payload = peer.payload(name, arguments);
            let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
            jsonschema::validate(&tool["outputSchema"], &payload).unwrap();
            payload
        };
        call("palace_add_drawer", drawer("A red door"));
        let id = call("palace_add_drawer", drawer("The RED Äpfel"))["drawer_id"].take();
        assert_eq!(
            call("palace_add_drawer", drawer("The RED Äpfel"))["reason"],
            "already_exists"
        );
        assert_eq!(
            call("palace_get_drawer", json!({ "drawer_id": id }))["content"],
            "The RED Äpfel"
        );
        let found = call(
            "palace_search",
            json!({ "query": "äpfel\" NOT (red* words:" }),
        );
        assert_eq!(
            column(&found["results"], "text"),
            json!(["The RED Äpfel", "A red door"])
        );
        assert_eq!(
            call("palace_search", json!({ "query": "red", "wing": "other" }))["results"],
            json!([])
        );
        assert_eq!(
            call("palace_search", json!({ "query": "\"*" }))["results"],
            json!([])
        );

        for entry in ["same", "same", "last"] {
            call(
                "palace_diary_write",
                json!({ "agent_name": "Scribe", "entry": entry }),
            );
        }
        let diary = call(
            "palace_diary_read",
            json!({ "agent_name": "scribe", "last_n": 2 }),
        );
        assert_eq!(
            (column(&diary["entries"], "content"), &diary["total"]),
            (json!(["last", "same"]), &json!(3))
        );

        call(
            "palace_kg_add",
            json!({ "subject": "App", "predicate": "uses", "object": "v1", "valid_to": "2020-01-31" }),
        );
        call(
            "palace_kg_add",
            json!({ "subject": "App", "predicate": "uses", "object": "v2", "valid_from": "2020-02-01" }),
        );
        assert_eq!(
            column(
                &call("palace_kg_query", json!({ "entity": "app" }))["facts"],
                "current"
            ),
            json!([false, true])
        );
        assert_eq!(
            column(
                &call(
                    "palace_kg_query",
                    json!({ "entity": "App", "as_of": "2020-01-31" })
                )["facts"],
                "object"
            ),
            json!(["v1"])
        );
        assert_eq!(
            column(
                &call("palace_kg_query", json!({ "entity": "v2" }))["facts"],
                "direction"
            ),
            json!(["incoming"])
        );

        let notes = sandbox.0.path().join("notes");
        fs::create_dir(&notes).unwrap();
        for (name, bytes) in [
            ("a.txt", &b"one\n\ntwo"[..]),
            (".hidden", b"three"),
            ("b.bin", b"four\0"),
        ] {
            fs::write(notes.join(name), bytes).unwrap();
        }
        assert_eq!(
            call("palace_mine", json!({ "path": notes }))["drawers_added"],
            2
        );
        assert_eq!(
            call("palace_status", json!({}))["wings"],
            json!({ "w": 2, "wing_scribe": 3, "mined": 2 })
        );
        assert_eq!(
            sandbox.open(&["--collection=other"], LEGACY).status()["total_drawers"],
            0
        );
    }
}

#[test]
fn bad_arguments_are_tool_errors_and_write_nothing() {
    let sandbox = Sandbox::new();
    let mut peer = sandbox.open(&[], LEGACY);
    for (tool, arguments, reason) in [
        (
            "palace_diary_write",
            json!({ "agent_name": "__healthcheck__", "entry": "x" }),
            "agent_name contains invalid characters",
        ),
        (
            "palace_search",
            json!({ "query": 7 }),
            "query is not of type",
        ),
        (
            "palace_add_drawer",
            drawer(" "),
            "content must not be blank",
        ),
        (
            "palace_mine",
            json!({ "path": "notes" }),
            "path must be absolute",
        ),
    ] {
        let failure = peer.failure(tool, arguments);
        assert!(failure.contains(reason), "{failure}");
    }
    assert!(!sandbox.palace().exists());
}

#[test]
fn a_second_writer_is_refused_until_the_first_is_killed() {
    for (backend, (revision, code)) in BACKENDS
        .into_iter()
        .zip([(LEGACY, -32001), (MODERN, -31001)])
    {
        let sandbox = Sandbox::new();
        let (mut holder, mut peer) = (sandbox.open(&backend, LEGACY), sandbox.open(&[], revision));
        holder.payload("palace_add_drawer", drawer("first"));
        let error = peer.call("palace_add_drawer", drawer("second"))["error"].take();
        assert_eq!(
            (&error["code"], &error["data"]["failure_kind"]),
            (&json!(code), &json!("peer_contention"))
        );
        assert!(
            cfg!(windows)
                || error["data"]["reason"]
                    .as_str()
                    .unwrap()
                    .contains(&holder.pid().to_string())
        );
        assert_eq!(peer.status()["total_drawers"], 1);
        drop(holder);
        peer.payload("palace_add_drawer", drawer("second"));
        assert_eq!(peer.status()["total_drawers"], 2);
    }
}

#[test]
fn a_read_only_server_never_writes() {
    let sandbox = Sandbox::new();
    let mut peer = sandbox.open(&["--read-only"], LEGACY);
    assert_eq!(
        column(&json!(peer.tools()), "annotations")
            .as_array()
            .unwrap()
            .iter()
            .filter(|hints| hints["readOnlyHint"] == false)
            .count(),
        0
    );
    assert_eq!(
        peer.call("palace_add_drawer", drawer("no"))["error"]["code"],
        -32003
    );
    assert_eq!(peer.status()["total_drawers"], 0);
    assert!(!sandbox.palace().exists());
}

#[test]
fn acknowledged_writes_survive_a_kill() {
    for backend in BACKENDS {
        let sandbox = Sandbox::new();
        let mut writer = sandbox.open(&backend, LEGACY);
        (0..2000).for_each(|number| {
            _ = writer.send_call("palace_add_drawer", drawer(&number.to_string()))
        });
        (0..2000).for_each(|_| {
            assert_eq!(
                writer.next()["result"]["structuredContent"]["success"],
                true
            )
        });
        drop(writer);
        assert_eq!(sandbox.open(&[], LEGACY).status()["total_drawers"], 2000);
    }
}

#[test]
fn a_store_that_cannot_be_used_is_named_and_left_alone() {
    for (file, text, reason) in [
        (
            "palace.json",
            r#"{"format":2,"backend":"sqlite"}"#,
            "format 2, which is newer",
        ),
        ("palace.json", "{", "palace.json is corrupt"),
        (
            "palace.json",
            r#"{"format":1,"backend":"sqlite"}"#,
            "it is missing",
        ),
        (
            "palace.sqlite3",
            "not a database",
            "palace.sqlite3 is corrupt",
        ),
        ("palace.sqlite3", "", "palace.sqlite3 is corrupt"),
        (
            "palace.jsonl",
            "{\"palace\":\"jsonl\"}\nnot a record\n",
            "palace.jsonl is corrupt",
        ),
        (
            "palace.jsonl",
            "{\"palace\":\"jsonl\"}\n{\"collection\":\"ma\0\0\0\0",
            "palace.jsonl is corrupt",
        ),
    ] {
        let sandbox = Sandbox::new();
        let path = sandbox.palace().join(file);
        fs::create_dir(sandbox.palace()).unwrap();
        fs::write(&path, text).unwrap();
        let mut peer = sandbox.open(&[], LEGACY);
        let hub = sandbox.run(&["--proxy"]).unwrap_err();
        for failure in [
            peer.failure("palace_status", json!({})),
            peer.failure("palace_add_drawer", drawer("x")),
            hub,
        ] {
            assert!(failure.contains(reason), "{failure}");
        }
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
}

#[test]
fn an_unwritable_folder_and_a_wrong_backend_are_named() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.0.path().join("file"), "").unwrap();
    assert!(
        sandbox
            .open(&["--palace=file/palace"], LEGACY)
            .failure("palace_add_drawer", drawer("x"))
            .contains("cannot write to")
    );
    sandbox
        .open(&[], LEGACY)
        .payload("palace_add_drawer", drawer("x"));
    assert!(
        sandbox
            .open(&["--backend=jsonl"], LEGACY)
            .failure("palace_add_drawer", drawer("x"))
            .contains("Backend mismatch")
    );
}

#[test]
fn half_a_line_from_a_killed_writer_is_dropped() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.palace()).unwrap();
    fs::write(
        sandbox.palace().join("palace.jsonl"),
        format!("{FORMAT_1_JSONL}{{\"collection\":\"ma"),
    )
    .unwrap();
    sandbox
        .open(&[], LEGACY)
        .payload("palace_add_drawer", drawer("next"));
    assert_eq!(sandbox.open(&[], LEGACY).status()["total_drawers"], 3);
}

#[test]
fn a_whole_record_without_its_newline_is_kept() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.palace()).unwrap();
    let record = FORMAT_1_JSONL
        .lines()
        .find(|line| line.contains("\"drawer\""));
    let text = format!("{{\"palace\":\"jsonl\"}}\n{}", record.unwrap());
    fs::write(sandbox.palace().join("palace.jsonl"), text).unwrap();
    let mut writer = sandbox.open(&[], LEGACY);
    writer.payload("palace_add_drawer", drawer("next"));
    assert_eq!(writer.status()["total_drawers"], 2);
    assert_eq!(sandbox.open(&[], LEGACY).status()["total_drawers"], 2);
}

const FORMAT_1_JSONL: &str = include_str!("format-1/palace.jsonl");
const FORMAT_1_SQL: &str = include_str!("format-1/palace.sql");

fn tables(folder: &Path) -> String {
    let sql = "SELECT group_concat(sql, ';') FROM sqlite_schema";
    let tables: String = Connection::open(folder.join("palace.sqlite3"))
        .unwrap()
        .query_row(sql, [], |row| row.get(0))
        .unwrap();
    tables.split_whitespace().collect()
}

/// If this fails, the stored format has changed: raise its version, and keep these files readable.
#[test]
fn format_1_is_what_is_read_and_written() {
    for backend in ["sqlite", "jsonl"] {
        let (old, new) = (Sandbox::new(), Sandbox::new());
        let manifest = json!({ "format": 1, "backend": backend });
        fs::create_dir(old.palace()).unwrap();
        fs::write(old.palace().join("palace.json"), manifest.to_string()).unwrap();
        new.open(&["--backend", backend], LEGACY)
            .payload("palace_add_drawer", drawer("x"));
        assert_eq!(
            serde_json::from_slice::<Value>(&fs::read(new.palace().join("palace.json")).unwrap())
                .unwrap(),
            manifest
        );
        if backend == "sqlite" {
            Connection::open(old.palace().join("palace.sqlite3"))
                .unwrap()
                .execute_batch(FORMAT_1_SQL)
                .unwrap();
            assert_eq!(tables(&new.palace()), tables(&old.palace()));
        } else {
            fs::write(old.palace().join("palace.jsonl"), FORMAT_1_JSONL).unwrap();
        }

        let mut peer = old.open(&[], LEGACY);
        assert_eq!(
            peer.payload("palace_search", json!({ "query": "wörld" }))["results"][0]["text"],
            "Hello wörld"
        );
        assert_eq!(
            peer.payload("palace_diary_read", json!({ "agent_name": "scribe" }))["entries"][0]["date"],
            "2026-01-31"
        );
        assert_eq!(
            peer.payload("palace_kg_query", json!({ "entity": "App" }))["facts"][0]["valid_from"],
            "2020-02-01"
        );
        let again = peer.payload(
            "palace_add_drawer",
            json!({ "wing": "a", "room": "b", "content": "Hello wörld" }),
        );
        assert_eq!(again["reason"], "already_exists");
    }
}
