//! Walking a list's pages.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Draft, Exchange, Session, WaitError};
use crate::clock::Stopwatch;
use crate::protocol::{Level, ListItem, ListKind};
use crate::rules::{Event, Listing, ListingEnd, Rule, Traffic};
use crate::{json, text};

/// A list of up to this many pages gets [`SLOW_PAGES`] watchdogs in all, and a longer one gets one.
const SHORT_LIST: usize = 100;
const SLOW_PAGES: u32 = 5;

/// Why a list could not be read.
pub(crate) enum ListFailure {
    NoReply(Rc<Exchange>, WaitError),
    /// A page came back as an error, or without its array.
    Refused(Rc<Exchange>),
}

impl ListFailure {
    /// Why a page was refused, and the rule that has already failed for it.
    pub(crate) fn reason(kind: ListKind, exchange: &Exchange) -> (String, Option<&'static Rule>) {
        let (method, reply) = (kind.method(), exchange.reply());
        match reply.as_ref().and_then(|reply| reply.error()) {
            Some(error) => (
                format!(
                    "{method} was answered with the error {}",
                    json::brief(error)
                ),
                None,
            ),
            None => {
                let reported = reply.and_then(|reply| {
                    let mut members = [kind.member(), "resultType"].into_iter();
                    members.find_map(|member| {
                        reply.reported_at(&format!("/result/{member}"), Level::Must)
                    })
                });
                (
                    format!("the result of {method} has no `{}` array", kind.member()),
                    reported,
                )
            }
        }
    }
}

impl Session {
    pub(crate) async fn list(
        &self,
        kind: ListKind,
        timeout: Duration,
    ) -> Result<Listing, ListFailure> {
        let limits = self.limits();
        let mut listing = Listing {
            kind,
            items: Vec::new(),
            pages: Vec::new(),
            end: ListingEnd::LastPage,
            frames: Vec::new(),
        };
        let (mut params, mut seen, mut weight) = (None, HashSet::new(), 0);
        let (started, mut turn, mut in_queue) = (Stopwatch::start(), None, Duration::ZERO);
        let unended = |limit: String| {
            ListingEnd::Limit(format!("{} has not ended after {limit}", kind.method()))
        };
        listing.end = loop {
            let exchange = self.request(Draft::new(kind.method(), params));
            let reply = self
                .reply(&exchange, timeout)
                .await
                .map_err(|lost| ListFailure::NoReply(exchange.clone(), lost))?;
            if !reply
                .result()
                .is_some_and(|result| result[kind.member()].is_array())
            {
                if !listing.pages.is_empty()
                    && reply.error().is_some_and(|error| error["code"] == -32602)
                {
                    let event = Event::CursorRefused {
                        method: kind.method(),
                    };
                    self.observer().observe(event, &exchange.frames());
                }
                return Err(ListFailure::Refused(exchange));
            }
            listing.frames = exchange.frames();
            weight += reply.weight;
            // The last holder takes the page without copying it.
            drop(exchange);
            let mut page = Rc::unwrap_or_clone(reply).value["result"].take();
            let items = page[kind.member()].take();
            let cursor = page["nextCursor"].as_str().map(str::to_owned);
            // A cursor alone may repeat: a server can keep its place behind a constant one.
            if cursor.is_some() && !seen.insert((cursor.clone(), json::fingerprint(&items))) {
                break ListingEnd::Loop;
            }
            if let Value::Array(items) = items {
                let items = items.into_iter().map(|item| ListItem::new(kind, &item));
                listing.items.extend(items);
            }
            listing.pages.push(page);

            let Some(cursor) = cursor else {
                break ListingEnd::LastPage;
            };
            params = Some(json!({"cursor": cursor}));
            let pages = listing.pages.len();
            let time_limit =
                timeout.saturating_mul(if pages > SHORT_LIST { 1 } else { SLOW_PAGES });
            if pages >= limits.pages {
                break unended(format!("{pages} pages (`--max-pages`)"));
            } else if weight > limits.memory() {
                break unended(format!(
                    "{pages} pages, which take {} MiB (`--max-message`)",
                    weight >> 20
                ));
            } else if started.elapsed() > time_limit + in_queue {
                break unended(format!(
                    "{pages} pages and {} (`--timeout`)",
                    text::duration(started.elapsed() - in_queue)
                ));
            }
            if weight > limits.heavy() && turn.is_none() {
                let queued = Instant::now();
                turn = Some(self.heavy_lists().lock().await);
                in_queue += queued.elapsed();
            }
        };
        self.observer()
            .observe(Traffic::Listing(&listing), &listing.frames);
        Ok(listing)
    }
}
