//! What depends on the time, or on the order of replies.

use std::time::Duration;

use serde_json::{Value, json};

use super::Wire;
use crate::protocol::Revision;

fn state(status: &str) -> Value {
    json!({"taskId": "t", "status": status, "createdAt": "2026-01-31", "lastUpdatedAt": "2026-01-31", "ttl": 1000})
}

fn id() -> Value {
    json!({"taskId": "t"})
}

fn create(wire: &mut Wire) {
    let params = json!({"name": "a", "task": {}});
    wire.exchange("tools/call", params, json!({"task": state("working")}));
}

fn with_a_task() -> Wire {
    let mut wire = Wire::open(Revision::V2025_11_25);
    create(&mut wire);
    wire
}

fn lose(wire: &mut Wire) {
    let request = wire.send("tasks/get", id());
    let error = json!({"error": {"code": -32602, "message": "Unknown task"}});
    wire.respond(Some(&request), error);
}

#[test]
fn a_task_may_go_and_its_id_return_only_once_its_time_is_up() {
    let mut wire = with_a_task();
    wire.notes.now += Duration::from_millis(900);
    lose(&mut wire);
    wire.broke(&["tasks/kept-for-ttl"]);
    create(&mut wire);
    wire.broke(&["tasks/creation-result"]);
    wire.notes.now += Duration::from_secs(1);
    lose(&mut wire);
    create(&mut wire);
    wire.broke(&[]);
}

#[test]
fn a_cancelled_task_may_go_at_once() {
    let mut wire = with_a_task();
    wire.exchange("tasks/cancel", id(), state("cancelled"));
    lose(&mut wire);
    wire.broke(&[]);
}

#[test]
fn what_was_overtaken_is_no_change_of_status() {
    let mut wire = with_a_task();
    let early = wire.send("tasks/get", id());
    wire.exchange("tasks/get", id(), state("completed"));
    wire.answer(&early, state("working"));
    wire.notify("tasks/status", state("working"));
    wire.broke(&[]);
    wire.exchange("tasks/get", id(), state("working"));
    wire.broke(&["tasks/terminal-is-final"]);
    wire.notify("tasks/status", state("failed"));
    wire.broke(&["tasks/terminal-is-final"]);
}

#[test]
fn only_a_whole_list_from_after_its_creation_has_to_hold_a_task() {
    let mut wire = Wire::open(Revision::V2025_11_25);
    let early = wire.send("tasks/list", json!({}));
    create(&mut wire);
    wire.answer(&early, json!({"tasks": []}));
    wire.exchange(
        "tasks/list",
        json!({}),
        json!({"tasks": [], "nextCursor": "2"}),
    );
    wire.exchange("tasks/get", id(), state("working"));
    wire.broke(&[]);
    wire.exchange("tasks/list", json!({}), json!({"tasks": []}));
    wire.exchange("tasks/get", id(), state("working"));
    wire.broke(&["tasks/listed"]);
}
