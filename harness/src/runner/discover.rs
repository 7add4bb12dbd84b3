//! Asking an opened server what it offers.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Run;
use super::negotiate::Opened;
use crate::gate;
use crate::protocol::{ListKind, ServerInfo, declares, meta};
use crate::rules::{ListingEnd, Rule, Violation, lifetime, wire};
use crate::session::{Draft, Exchange, ListFailure, NoReply, WaitError};
use crate::settings::Mode;
use crate::steps::Server;

pub(super) struct Survey {
    pub server_info: ServerInfo,
    pub failures: Vec<Failure>,
}

/// A request that led nowhere, and the rule that has been blamed for it.
#[derive(Clone, Copy)]
pub(super) struct Failure {
    pub method: &'static str,
    pub rule: &'static Rule,
    /// An error or an exit, rather than a wait or a limit, which would be costly to meet again.
    is_prompt: bool,
}

impl Survey {
    pub(super) fn may_be_contention(&self) -> bool {
        let rules = [&lifetime::ANSWERS, &lifetime::LISTS_TOOLS, &gate::LISTS];
        (self.failures.first()).is_some_and(|first| {
            first.is_prompt && rules.iter().any(|rule| rule.id == first.rule.id)
        })
    }
}

impl<'a> Run<'a> {
    pub(super) async fn survey(&self, opened: &Opened<'a>) -> Survey {
        let (revision, server) = (opened.revision, &opened.shared_server.server);
        let opening = (server.as_ref()).and_then(|server| server.session.opening()?.reply());
        let result = opening
            .as_ref()
            .and_then(|reply| reply.result())
            .unwrap_or(&Value::Null);
        let (info, fence) = if revision.is_modern() {
            (&result["_meta"][meta::SERVER_INFO], "server/discover")
        } else {
            (&result["serverInfo"], "ping")
        };
        let mut server_info = ServerInfo {
            revision,
            implementation: info.clone(),
            capabilities: result["capabilities"].clone(),
            lists: BTreeMap::new(),
            tool_pages: 0,
            fence,
        };

        let mut failures = Vec::new();
        if let Some(server) = server {
            for kind in self
                .context
                .settings
                .gates
                .lists()
                .into_iter()
                .filter(|kind| declares(&result["capabilities"], kind.capability()))
            {
                let blocker = server_info
                    .lists
                    .values()
                    .find_map(|list| list.as_ref().err().copied())
                    .filter(|_| server.session.condition().is_gone);
                let list = match blocker {
                    Some(blocker) => Err(blocker),
                    None => self.read_list(server, kind).await.map_err(|failure| {
                        failures.push(failure);
                        failure.rule.id
                    }),
                };
                if let (ListKind::Tools, Ok(listing)) = (kind, &list) {
                    server_info.tool_pages = listing.1;
                }
                server_info.lists.insert(kind, list.map(|(items, _)| items));
            }
            let needs_fence = !revision.is_modern()
                && self.context.settings.mode != Mode::Smoke
                && !server.session.condition().is_gone;
            if needs_fence && let Err(failure) = self.ping(server).await {
                failures.push(failure);
                server_info.fence = ListKind::Tools.method();
            }
            server.session.forget_server_initiated();
        }
        Survey {
            server_info,
            failures,
        }
    }

    /// The items, and how many pages they came on.
    async fn read_list(
        &self,
        server: &Server,
        kind: ListKind,
    ) -> Result<(Vec<Value>, usize), Failure> {
        let lists = match kind {
            ListKind::Tools => &lifetime::LISTS_TOOLS,
            _ => &gate::LISTS,
        };
        let (session, method) = (&server.session, kind.method());
        let listed = session.list(kind, self.context.settings.timeout).await;
        let is_prompt = matches!(
            listed,
            Err(ListFailure::Refused(_) | ListFailure::NoReply(_, WaitError::Gone))
        );
        let (rule, violation) = match listed {
            Ok(listing) => match listing.end {
                ListingEnd::Limit(message) => {
                    let violation = Violation::new(method, message).hint(wire::LIST_LIMITS.hint);
                    (
                        lists,
                        Some(Violation {
                            frames: listing.frames,
                            ..violation
                        }),
                    )
                }
                ListingEnd::LastPage | ListingEnd::Loop => {
                    session.judge(lists, None);
                    return Ok((listing.items, listing.pages.len()));
                }
            },
            Err(ListFailure::Refused(exchange)) => match ListFailure::reason(kind, &exchange) {
                (_, Some(rule)) => (rule, None),
                // Templates have no capability of their own, so a server may lack the method.
                _ if kind == ListKind::Templates && lacks_method(&exchange) => {
                    return Ok((Vec::new(), 0));
                }
                (message, None) => (
                    lists,
                    Some(Violation {
                        frames: exchange.frames(),
                        ..Violation::new(method, message)
                    }),
                ),
            },
            Err(ListFailure::NoReply(exchange, lost)) => blame_loss(
                &session.abort_and_diagnose(&exchange, lost).await,
                method,
                lists,
            ),
        };
        if violation.is_some() {
            session.judge(rule, violation);
        }
        Err(Failure {
            method,
            rule,
            is_prompt,
        })
    }

    /// Later cases lean on `ping` as their fence, so it is tried while only it can be to blame.
    async fn ping(&self, server: &Server) -> Result<(), Failure> {
        let exchange = server.session.request(Draft::new("ping", None));
        let Err(lost) = server
            .session
            .reply(&exchange, self.context.settings.timeout)
            .await
        else {
            return Ok(());
        };
        let (rule, violation) = blame_loss(
            &server.session.abort_and_diagnose(&exchange, lost).await,
            "ping",
            &lifetime::ANSWERS,
        );
        if violation.is_some() {
            server.session.judge(rule, violation);
        }
        Err(Failure {
            method: "ping",
            rule,
            is_prompt: matches!(lost, WaitError::Gone),
        })
    }
}

/// Whether a list's first page was refused as unknown, rather than as failing.
fn lacks_method(exchange: &Exchange) -> bool {
    let code = (exchange.reply()).and_then(|reply| reply.error()?["code"].as_i64());
    exchange.request.params["cursor"].is_null() && matches!(code, Some(-32602..=-32600))
}

/// The rule that answers for a lost reply, with the violation if that rule has yet to be told.
fn blame_loss(
    loss: &NoReply,
    method: &str,
    if_unreadable: &'static Rule,
) -> (&'static Rule, Option<Violation>) {
    match (loss.failed_rule(), loss.cause) {
        (Some(rule), _) => (rule, None),
        (None, Some((cause, _))) => (if_unreadable, Some(loss.violation(method).hint(cause.hint))),
        (None, None) => (&lifetime::ANSWERS, Some(loss.violation(method))),
    }
}
