//! The params of each standard notification from a server.

use super::MATCH_SCHEMA;
use super::content::RESOURCE_URI;
use super::results::TASK;
use crate::protocol::Revision::{self, V2024_11_05, V2025_03_26, V2025_11_25, V2026_07_28};
use crate::rules::Rule;
use crate::rules::content::metadata::META;
use crate::rules::content::shape::Shape::{Any, Object, Text, Word};
use crate::rules::content::shape::{FLAG, ID, NUMBER, OBJECT, Shape, TEXTS, optional, required};

rules! {
    LOG_MESSAGE = Rule::specified(
        "logging/message-shape",
        "A log notification has `data` and a syslog level",
        "Map your logger's levels to MCP's (`warn` is `warning`, `trace` is `debug`), and put the text in `data`.",
    );
}

/// From the mildest to the most severe.
pub(in super::super) const LOG_LEVELS: &[&str] = &[
    "debug",
    "info",
    "notice",
    "warning",
    "error",
    "critical",
    "alert",
    "emergency",
];

/// What the params of any request or notification may have.
pub(in super::super) static ANY_PARAMS: Shape = Object(&[optional("_meta", META)]);

/// The schema of 2025-11-25 makes the id optional for the sake of tasks, whose cancellation then
/// became a request of its own.
static CANCELLED: Shape = Object(&[required("requestId", ID), optional("reason", Text)]);

static PROGRESS: Shape = Object(&[
    required("progressToken", ID),
    required("progress", NUMBER),
    optional("total", NUMBER),
    optional("message", Text).since(V2025_03_26),
]);

static LOG: Shape = Object(&[
    required("level", Word(LOG_LEVELS)),
    required("data", Any),
    optional("logger", Text),
]);

static UPDATED: Shape = Object(&[required("uri", RESOURCE_URI)]);
static ELICITATION_COMPLETE: Shape = Object(&[required("elicitationId", Text)]);

static ACKNOWLEDGED: Shape = Object(&[required(
    "notifications",
    Object(&[
        optional("toolsListChanged", FLAG),
        optional("promptsListChanged", FLAG),
        optional("resourcesListChanged", FLAG),
        optional("resourceSubscriptions", TEXTS),
    ]),
)]);

/// The revision that introduced a notification, the shape of its params and the rule they answer
/// to. `None` for one that is not standard, or no longer.
pub(in super::super) fn of(
    method: &str,
    revision: Revision,
) -> Option<(Revision, &'static Shape, &'static Rule)> {
    let (first, shape) = match method.strip_prefix("notifications/")? {
        "message" => return Some((V2024_11_05, &LOG, &LOG_MESSAGE)),
        "cancelled" => (V2024_11_05, &CANCELLED),
        "progress" => (V2024_11_05, &PROGRESS),
        "resources/updated" => (V2024_11_05, &UPDATED),
        "tools/list_changed" | "prompts/list_changed" | "resources/list_changed" => {
            (V2024_11_05, &OBJECT)
        }
        "tasks/status" if !revision.is_modern() => (V2025_11_25, &TASK),
        "elicitation/complete" if !revision.is_modern() => (V2025_11_25, &ELICITATION_COMPLETE),
        "subscriptions/acknowledged" => (V2026_07_28, &ACKNOWLEDGED),
        _ => return None,
    };
    Some((first, shape, &MATCH_SCHEMA))
}
