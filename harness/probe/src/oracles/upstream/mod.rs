//! The checks of a tool that wraps a web API. They judge by the requests that the stand-in got.

mod escaping;
mod failure;
mod faults;
mod read_only;
mod retries;
mod timeout;

pub(crate) use faults::{fail_upstream, fail_upstream_once, hang_upstream};

use super::*;
use crate::upstream::{Fault, MANY_TRIES, made_up_reply};

pub(super) const ORACLES: &[Oracle<Outcome>] = &[
    escaping::check,
    read_only::check,
    failure::check,
    retries::check,
    timeout::check,
];

/// The `upstream` of a case in which the server meets what it has met in this step. Only the endpoints of the call
/// fail, so that the server still starts if it needs its API for that.
pub(super) fn script(scene: &Scene<'_>, check: &str) -> Vec<Value> {
    let mut replies = Vec::from_iter(scene.entry.step.fault().map(Fault::reply));
    if let (RETRIES_BOUNDED, Some(mut brief)) = (check, replies.first().cloned()) {
        json::set(&mut brief, "/body", None);
        replies.resize(MANY_TRIES, brief);
        // So that the call ends.
        replies.push(made_up_reply());
    }
    let mut script = Vec::new();
    for request in scene.entry.outcomes.iter().flat_map(|it| &it.upstream) {
        let entry = json!({"method": request.method, "url": request.pattern(), "replies": replies});
        if request.has_failed && !replies.is_empty() && !script.contains(&entry) {
            script.push(entry);
        }
    }
    if scene.catalog.lessons.iter().any(|it| it.is_stood_in) {
        script.push(json!({"url": "*", "replies": [made_up_reply()]}));
    }
    script
}
