//! `resources/subscribe` and the updates that it asks for, before 2026-07-28.

use std::collections::HashMap;

use serde_json::Value;

use super::place::Place;
use crate::json::brief;
use crate::rules::{Notes, Request, Rule};

rules! {
    ONLY_IF_SUBSCRIBED = Rule::specified(
        "resources/updated-only-if-subscribed",
        "Resource updates go only to a client that subscribed",
        "Updates are broadcast. Keep the set of subscribed URIs for each session, and take a URI out on `resources/unsubscribe`.",
    ).racy().needing_order();
}

/// Whether `updated` is the subscribed resource or looks like a part of it.
pub(super) fn covers(subscribed: &str, updated: &str) -> bool {
    let stem = subscribed
        .split(['?', '#', '{', '*'])
        .next()
        .unwrap_or_default();
    updated.starts_with(stem.trim_end_matches('/'))
}

#[derive(PartialEq, Eq)]
enum Subscription {
    Held,
    /// Unsubscribed, but updates may be under way until the next request.
    Ending,
}

/// The URIs that the harness subscribed to.
#[derive(Default)]
pub(super) struct ResourceUpdates(HashMap<String, Subscription>);

impl ResourceUpdates {
    pub(super) fn sent(&mut self, request: &Request) {
        self.0.retain(|_, state| *state == Subscription::Held);
        if let ("resources/subscribe", Some(uri)) =
            (&request.method[..], request.params["uri"].as_str())
        {
            self.0.insert(uri.to_owned(), Subscription::Held);
        }
    }

    pub(super) fn succeeded(&mut self, request: &Request) {
        if let ("resources/unsubscribe", Some(uri)) =
            (&request.method[..], request.params["uri"].as_str())
            && let Some(state) = self.0.get_mut(uri)
        {
            *state = Subscription::Ending;
        }
    }

    pub(super) fn notified(&self, params: &Value, at: &Place<'_>, notes: &mut Notes) {
        if let Some(uri) = params["uri"].as_str() {
            let is_wanted = self.0.keys().any(|subscribed| covers(subscribed, uri));
            notes.check(&ONLY_IF_SUBSCRIBED, is_wanted, || {
                let uri = brief(&params["uri"]);
                at.member("uri").violation(format!(
                    "an update came for {uri}, which has no subscription"
                ))
            });
        }
    }
}
