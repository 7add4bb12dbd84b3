//! Asking an opened server what it offers. The first launch and every later one are asked alike.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Context, Server, on_later_launch};
use crate::gate;
use crate::protocol::{Level, ListItem, ListKind, Revision, ServerInfo, declares, meta};
use crate::rules::{ListingEnd, Rule, Violation, http, lifetime, wire};
use crate::session::{Exchange, ListFailure, NoReply};

/// A request that got no usable reply, and the rule that has reported it.
#[derive(Clone, Copy)]
pub(crate) struct Unanswered {
    pub method: &'static str,
    pub rule: &'static Rule,
}

/// Which of a revision's launches is asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Which {
    First,
    Later,
}

impl Server {
    /// What its opening says of it. No list has been read yet.
    pub(crate) fn introduction(&self, revision: Revision) -> ServerInfo {
        let opening = self.session.opening().and_then(|opening| opening.reply());
        let result = opening.as_ref().and_then(|reply| reply.result());
        let result = result.unwrap_or(&Value::Null);
        let (info, fence) = if revision.is_modern() {
            (&result["_meta"][meta::SERVER_INFO], "server/discover")
        } else {
            (&result["serverInfo"], "ping")
        };
        ServerInfo {
            revision,
            implementation: info.clone(),
            capabilities: result["capabilities"].clone(),
            lists: BTreeMap::new(),
            tool_pages: 0,
            fence,
        }
    }
}

impl Context<'_> {
    /// Reads the lists that the run needs and `server_info` lacks, and gives those that failed.
    pub(crate) async fn read_lists(
        &self,
        server: &Server,
        server_info: &mut ServerInfo,
        launch: Which,
    ) -> Vec<Unanswered> {
        let mut failures: Vec<Unanswered> = Vec::new();
        for kind in self.settings.gates.lists() {
            if server_info.lists.contains_key(&kind)
                || !declares(&server_info.capabilities, kind.capability())
            {
                continue;
            }
            if let Some(failure) = failures.first()
                && server.session.condition().is_gone
            {
                server_info.lists.insert(kind, Err(failure.rule.id));
                continue;
            }
            let list = match self
                .read_list(server, server_info.revision, kind, launch)
                .await
            {
                Ok((items, pages)) => {
                    if kind == ListKind::Tools {
                        server_info.tool_pages = pages;
                    }
                    Ok(items)
                }
                Err(failure) => {
                    failures.push(failure);
                    Err(failure.rule.id)
                }
            };
            server_info.lists.insert(kind, list);
        }
        failures
    }

    /// The items, and how many pages they came on.
    async fn read_list(
        &self,
        server: &Server,
        revision: Revision,
        kind: ListKind,
        launch: Which,
    ) -> Result<(Vec<ListItem>, usize), Unanswered> {
        let gates = &self.settings.gates;
        let lists = match kind {
            ListKind::Tools => &lifetime::LISTS_TOOLS,
            _ if gates.has_contract_on(kind) => &gate::LISTS,
            _ => &lifetime::LISTS_FEATURES,
        };
        let (session, method) = (&server.session, kind.method());
        let unreadable = |message, frames| Violation {
            frames,
            ..Violation::new(method, message)
        };
        let listed = session.list(kind, self.settings.timeout).await;
        let (rule, mut violation) = match listed {
            Ok(listing) => match listing.end {
                ListingEnd::Limit(message) => {
                    let violation = unreadable(message, listing.frames);
                    (lists, Some(violation.hint(wire::LIST_LIMITS.hint)))
                }
                ListingEnd::LastPage | ListingEnd::Loop => {
                    session.record(lists, None);
                    return Ok((listing.items, listing.pages.len()));
                }
            },
            Err(ListFailure::Refused(exchange)) => match ListFailure::reason(kind, &exchange) {
                (_, Some(rule)) => (rule, None),
                // Templates have no capability of their own, so a server may lack the method.
                _ if kind == ListKind::Templates && lacks_method(&exchange) => {
                    return Ok((Vec::new(), 0));
                }
                (message, None) => (lists, Some(unreadable(message, exchange.frames()))),
            },
            Err(ListFailure::NoReply(exchange, lost)) => {
                let no_reply = session.abort_and_diagnose(&exchange, lost).await;
                match no_reply.cause {
                    // The run's own traffic may have used up a rate limit, which that rule has reported.
                    Some((rule, _))
                        if launch == Which::Later && rule.id == http::SERVES_THE_RUN.id =>
                    {
                        (rule, None)
                    }
                    _ => rule_for(&no_reply, method, lists),
                }
            }
        };
        if launch == Which::Later {
            violation = violation.map(on_later_launch);
        }
        // As in the core suite: only the stateless era requires these lists, and none requires templates.
        let is_required = kind != ListKind::Templates && revision.is_modern();
        match violation {
            Some(one) if rule.id == lifetime::LISTS_FEATURES.id && !is_required => {
                session.record(rule, Some(one.at_most(Level::Advice)))
            }
            Some(one) => session.record(rule, Some(one)),
            None => {}
        }
        Err(Unanswered { method, rule })
    }
}

/// Whether a list's first page was refused as unknown, rather than as failing.
pub(crate) fn lacks_method(exchange: &Exchange) -> bool {
    let code = exchange
        .reply()
        .and_then(|reply| reply.error()?["code"].as_i64());
    exchange.request.params["cursor"].is_null() && matches!(code, Some(-32602..=-32600))
}

/// The rule that reports a missing reply, with the violation unless it has been recorded already.
pub(crate) fn rule_for(
    no_reply: &NoReply,
    method: &str,
    if_unreadable: &'static Rule,
) -> (&'static Rule, Option<Violation>) {
    match (no_reply.failed_rule(), no_reply.cause) {
        (Some(rule), _) => (rule, None),
        (None, Some((cause, _))) => (
            if_unreadable,
            Some(no_reply.violation(method).hint(cause.hint)),
        ),
        (None, None) => (&lifetime::ANSWERS, Some(no_reply.violation(method))),
    }
}
