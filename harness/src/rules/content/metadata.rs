//! The `_meta` objects that any part of a message may carry.

use serde_json::Value;

use super::formats;
use super::place::Place;
use super::shape::{Judge, Shape, optional};
use crate::json::brief;
use crate::protocol::Revision::V2026_07_28;
use crate::rules::{Rule, Violation};

rules! {
    KEY_FORMAT = Rule::specified(
        "meta/key-format",
        "`_meta` keys follow the key grammar",
        "Write the key as `com.example/name`, or as a bare name. A name starts and ends with a letter or digit, and holds only those, `-`, `_` and `.`.",
    );
    REVERSE_DNS = Rule::specified(
        "meta/reverse-dns-prefix",
        "Prefixes of `_meta` keys are reversed domains",
        "Turn the domain around: `com.example/`, not `example.com/`.",
    );
    TRACE_CONTEXT = Rule::specified(
        "meta/trace-context-format",
        "Trace context in `_meta` is in the W3C formats",
        "Let an OpenTelemetry propagator write the value, or keep a trace id of your own under another key.",
    );
    EXTENSION_ID = Rule::specified(
        "versioning/extension-id-format",
        "Extension ids are `_meta` keys with a prefix",
        "Name the extension under a reversed domain that you own, such as `com.example/my-extension`.",
    );
}

pub(super) static META: Shape = Shape::All(&[
    Shape::Object(&[
        optional(
            "traceparent",
            Shape::Format("a W3C traceparent", formats::is_traceparent),
        )
        .since(V2026_07_28)
        .under(&TRACE_CONTEXT),
        optional(
            "tracestate",
            Shape::Format("a W3C tracestate", formats::is_tracestate),
        )
        .since(V2026_07_28)
        .under(&TRACE_CONTEXT),
        optional("baggage", Shape::Format("W3C baggage", formats::is_baggage))
            .since(V2026_07_28)
            .under(&TRACE_CONTEXT),
    ]),
    Shape::Checked(keys),
]);

fn key_violation(key: &str, fault: &str, at: &Place<'_>) -> Violation {
    Violation::new(key, format!("the key {} {fault}", brief(&key.into())))
        .at(at.entry(key).pointer())
}

fn keys(judge: &mut Judge<'_>, meta: &Value, at: &Place<'_>, _: &'static Rule) {
    for (key, _) in meta.as_object().into_iter().flatten() {
        let is_key = judge.check(&KEY_FORMAT, formats::is_meta_key(key), || {
            key_violation(key, "is not a valid `_meta` key", at)
        });
        if is_key && let Some((prefix, _)) = key.split_once('/') {
            judge.check(&REVERSE_DNS, !is_forward_domain(prefix), || {
                key_violation(key, "starts with a domain in forward order", at)
            });
        }
    }
}

/// Only the plain cases: the last label is a common top-level domain and the first is unlike one.
fn is_forward_domain(prefix: &str) -> bool {
    const COMMON: [&str; 4] = ["com", "org", "net", "io"];
    const LONGER: [&str; 6] = ["cloud", "info", "online", "site", "tech", "tools"];
    let (Some((first, _)), Some((_, last))) = (prefix.split_once('.'), prefix.rsplit_once('.'))
    else {
        return false;
    };
    let may_be_top_level = first.len() <= 3 && !["www", "api"].contains(&first);
    COMMON.contains(&last) && !may_be_top_level && !LONGER.contains(&first)
}

pub(super) fn extension_ids(judge: &mut Judge<'_>, all: &Value, at: &Place<'_>, _: &'static Rule) {
    for (id, _) in all.as_object().into_iter().flatten() {
        judge.check(
            &EXTENSION_ID,
            id.contains('/') && formats::is_meta_key(id),
            || key_violation(id, "is not a prefixed extension id", at),
        );
    }
}
