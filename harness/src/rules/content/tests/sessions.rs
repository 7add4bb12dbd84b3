//! Rules that depend on what came before.

use serde_json::{Value, json};

use super::Wire;
use crate::protocol::Revision::{V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28};
use crate::protocol::meta;
use crate::rules::{InvalidInput, Traffic};

fn error(code: i64, id: &Value) -> Value {
    json!({"id": id, "error": {"code": code, "message": "no"}})
}

fn log(level: &str) -> Value {
    json!({"level": level, "data": "text"})
}

fn tagged(id: &Value, mut params: Value) -> Value {
    params["_meta"][meta::SUBSCRIPTION_ID] = id.clone();
    params
}

#[test]
fn a_notification_before_the_handshake_is_judged_after_it() {
    for (declared, broken) in [
        (true, &[][..]),
        (false, &["capabilities/change-notifications-declared"]),
    ] {
        let mut wire = Wire::unopened(V2025_11_25);
        let opening = wire.send_opening();
        wire.notify("tools/list_changed", json!({}));
        wire.broke(&["lifecycle/no-early-notifications"]);
        wire.answer_opening(&opening, &json!({"tools": {"listChanged": declared}}));
        wire.broke(broken);
    }
}

#[test]
fn a_dual_era_server_may_turn_legacy() {
    let mut wire = Wire::open(V2026_07_28);
    let bare = wire.send_bare("tools/list", json!({}));
    wire.respond(Some(&bare), json!({"result": {"tools": []}}));
    wire.notify("tools/list_changed", json!({}));
    wire.broke(&[]);

    let mut wire = Wire::open(V2026_07_28);
    let bare = wire.send_bare("tools/list", json!({}));
    wire.respond(Some(&bare), error(-32002, &bare.id));
    wire.notify("tools/list_changed", json!({}));
    wire.broke(&["subscriptions/only-requested-types"]);
}

#[test]
fn a_late_reply_goes_to_the_invalid_input_that_it_fits() {
    let mut wire = Wire::open(V2025_06_18);
    wire.send_invalid(InvalidInput::Unparsable, r#"{"id": 70, "meth"#);
    wire.send_invalid(InvalidInput::NotAMessage, r#"{"method":1}"#);
    wire.respond(None, error(-32700, &json!(70)));
    wire.broke(&[]);
    wire.respond(None, error(-32700, &json!(7)));
    wire.broke(&["jsonrpc/unreadable-id-null", "jsonrpc/invalid-request-code"]);

    wire.send_invalid(InvalidInput::NotAMessage, r#"[{"id":1,"method":"ping"}]"#);
    let reply = json!({"id": 1, "result": {}});
    wire.observe(Traffic::Batch(std::slice::from_ref(&reply)));
    wire.respond(None, reply);
    wire.broke(&[]);
}

#[test]
fn a_batch_is_answered_in_one_array() {
    let mut wire = Wire::open(V2025_03_26);
    let pings = [
        json!({"id": 1, "method": "ping"}),
        json!({"id": 2, "method": "ping"}),
    ];
    let pongs = [
        json!({"id": 2, "result": {}}),
        json!({"id": 1, "result": {}}),
    ];
    wire.observe(Traffic::SentBatch(&pings));
    wire.observe(Traffic::Batch(&pongs));
    wire.broke(&[]);
    wire.observe(Traffic::SentBatch(&pings));
    pongs
        .chunks(1)
        .for_each(|part| wire.observe(Traffic::Batch(part)));
    wire.broke(&["batch/reply-as-array"]);

    let refused = wire.send("ping", json!({}));
    wire.observe(Traffic::SentBatch(&[
        json!({"id": refused.id, "method": "ping"}),
    ]));
    wire.respond(Some(&refused), error(-32600, &Value::Null));
    wire.broke(&[]);
}

#[test]
fn progress_follows_its_token_until_the_work_is_over() {
    let mut wire = Wire::open(V2025_11_25);
    let at = |token: Value, progress: f64| json!({"progressToken": token, "progress": progress});
    let params = json!({"name": "a", "task": {}, "_meta": {"progressToken": 1}});
    let call = wire.send("tools/call", params.clone());
    wire.notify("progress", at(json!("1"), 1.0));
    wire.broke(&["progress/known-token-only"]);
    wire.notify("progress", at(json!(1), -0.5));
    wire.notify("progress", at(json!(1), -0.5));
    wire.broke(&["progress/increases"]);
    wire.answer(&call, json!({"content": []}));
    wire.notify("progress", at(json!(1), 2.0));
    wire.broke(&["progress/stops-at-completion"]);

    let task = json!({"taskId": "t", "status": "working", "createdAt": "2026-01-31", "lastUpdatedAt": "2026-01-31", "ttl": null});
    wire.exchange("tools/call", params, json!({"task": task}));
    wire.notify("progress", at(json!(1), -9.0));
    wire.broke(&[]);
}

#[test]
fn messages_under_way_are_allowed() {
    let mut wire = Wire::open(V2025_11_25);
    let uri = json!({"uri": "note://a"});
    wire.exchange("resources/subscribe", uri.clone(), json!({}));
    wire.exchange("logging/setLevel", json!({"level": "error"}), json!({}));
    wire.notify("message", log("info"));
    wire.exchange("resources/unsubscribe", uri.clone(), json!({}));
    wire.notify("resources/updated", json!({"uri": "note://a/part"}));
    wire.broke(&[]);
    wire.exchange("ping", json!({}), json!({}));
    wire.notify("message", log("alert"));
    wire.notify("message", log("info"));
    wire.notify("resources/updated", uri);
    wire.broke(&[
        "logging/set-level-honoured",
        "resources/updated-only-if-subscribed",
    ]);
}

#[test]
fn a_modern_log_belongs_to_a_request_that_asked() {
    let mut wire = Wire::open(V2026_07_28);
    let asking = wire.send("x", json!({"_meta": {meta::LOG_LEVEL: "info"}}));
    wire.exchange("y", json!({}), json!({}));
    wire.notify("message", log("info"));
    wire.broke(&[]);
    wire.answer(&asking, json!({}));
    wire.notify("message", log("info"));
    wire.broke(&["logging/request-level-honoured"]);
    wire.exchange("y", json!({}), json!({}));
    wire.notify("message", log("info"));
    wire.broke(&["logging/only-when-requested"]);
}

#[test]
fn subscriptions_are_told_apart() {
    let mut wire = Wire::open(V2026_07_28);
    let filters = ["toolsListChanged", "promptsListChanged"]
        .map(|kind| json!({"notifications": {kind: true}}));
    let [tools, prompts] = filters
        .clone()
        .map(|filter| wire.send("subscriptions/listen", filter));
    wire.notify(
        "subscriptions/acknowledged",
        tagged(&tools.id, filters[0].clone()),
    );
    wire.notify("tools/list_changed", tagged(&tools.id, json!({})));
    wire.broke(&[]);
    wire.notify("prompts/list_changed", tagged(&prompts.id, json!({})));
    wire.broke(&["subscriptions/acknowledged-first"]);
    wire.notify("prompts/list_changed", tagged(&tools.id, json!({})));
    wire.broke(&["subscriptions/only-requested-types"]);
    wire.notify(
        "tools/list_changed",
        tagged(&tools.id.to_string().into(), json!({})),
    );
    wire.broke(&["subscriptions/id-on-notifications"]);

    wire.observe(Traffic::Closing);
    wire.respond(Some(&tools), error(-32000, &tools.id));
    wire.observe(Traffic::Ended);
    wire.broke(&[]);
}

#[test]
fn a_forgotten_request_is_not_taken_for_one_never_sent() {
    let mut wire = Wire::open(V2025_11_25);
    wire.notify("cancelled", json!({"requestId": 0}));
    wire.broke(&["cancellation/only-own-live-requests"]);
    for id in 0..10_001 {
        wire.server_initiated(json!({"id": id, "method": "ping"}));
    }
    wire.notify("cancelled", json!({"requestId": 0}));
    wire.broke(&[]);
}
