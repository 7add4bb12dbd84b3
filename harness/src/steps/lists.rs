//! The steps that read a whole list.

use serde_json::Value;

use super::Server;
use super::no_reply::Waiter;
use super::scope::{Flow, Halt, Scope};
use crate::json::Packed;
use crate::pattern::Pattern;
use crate::protocol::ListKind;
use crate::rules::{ListingEnd, wire};
use crate::run_log::Violation;
use crate::session::ListFailure;

/// The items of a list, or why it could not be read.
type Listed = Result<Vec<Packed>, Box<Violation>>;

pub(super) async fn run(
    waiter: Waiter<'_>,
    server: &Server,
    kind: ListKind,
    expect: Option<&Pattern>,
    scope: &mut Scope<'_>,
) -> Flow {
    let items = match read(waiter, server, kind, scope).await? {
        Ok(items) => items,
        Err(refusal) => return scope.report(*refusal),
    };
    scope.note_judged();
    let Some(expect) = expect else { return Ok(()) };
    let items = items.iter().map(Packed::unpack).collect();
    scope.expect(kind.method(), &items, expect, |it| server.add_evidence(it))
}

pub(super) async fn read(
    waiter: Waiter<'_>,
    server: &Server,
    kind: ListKind,
    scope: &mut Scope<'_>,
) -> Flow<Listed> {
    let method = kind.method();
    waiter.skip_if_unanswered(server, method, &Value::Null)?;
    let time_limit = waiter.watchdog(server, &scope.step);
    let listing = match server.session.list(kind, time_limit).await {
        Ok(listing) => listing,
        Err(ListFailure::NoReply(exchange, lost)) => {
            return Err(waiter.report(server, &exchange, method, lost, scope).await);
        }
        Err(ListFailure::Refused(exchange)) => {
            let (message, rule) = ListFailure::reason(kind, &exchange);
            let violation = scope.violation_by(server, method, message, exchange.frames());
            if scope.is_built_in()
                && let Some(rule) = rule
            {
                scope.note_repeat(violation, rule);
                return Err(Halt::blocked_by(rule));
            }
            return Ok(Err(violation.into()));
        }
    };
    if let ListingEnd::Limit(message) = listing.end {
        if scope.is_built_in() {
            return Err(waiter.note_unanswered(method, &Value::Null, &wire::LIST_LIMITS));
        }
        let violation = scope.violation_by(server, method, message, listing.frames);
        return Ok(Err(violation.into()));
    }
    if server.is_untouched.get() {
        let (context, first) = (waiter.context, waiter.server_info);
        context.judge_list(server, first, kind, &listing.items);
    }
    let items = listing.items.into_iter();
    Ok(Ok(items.map(|item| item.definition).collect()))
}
