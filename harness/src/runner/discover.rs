//! Asking an opened server what it offers.

use std::rc::Rc;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::protocol::{ListKind, Revision, ServerInfo, declares};
use crate::rules::lifetime;
use crate::run_log::{Discovery, Violation};
use crate::session::{Draft, Exchange, Session};
use crate::settings::Mode;
use crate::steps::{Context, Server, Unanswered, Which, lacks_method, rule_for};

pub(super) struct Discovered {
    pub server_info: ServerInfo,
    /// The rule that has reported why the server answers nothing after its opening.
    pub unresponsive_because: Option<&'static str>,
}

/// Reads the lists, and finds a method that can serve as a fence.
pub(super) async fn read_offer(
    context: &Context<'_>,
    server: &Server,
    revision: Revision,
) -> Result<(ServerInfo, Vec<Unanswered>)> {
    let (settings, session) = (context.settings, &server.session);
    let mut server_info = server.introduction(revision);
    let upstream = server.launch.upstream().map(|it| (it, it.mark()));
    let mut failures = context
        .read_lists(server, &mut server_info, Which::First)
        .await;
    let tools_list = ListKind::Tools.method();
    // A made-up reply has the wrong shape, so what comes of it is no fault of the server's.
    if failures.iter().any(|it| it.method == tools_list)
        && let Some(host) = upstream.and_then(|(it, mark)| it.made_up_for(mark))
    {
        return Err(Error::new(
            format!(
                "the server asks {host} in order to list its tools, and fails on the reply that the sandbox makes up"
            ),
            "record real replies with `mcp-conform run --record-upstream api.har`, and pass `--upstream api.har`",
        ));
    }
    let needs_fence =
        !revision.is_modern() && settings.mode != Mode::Smoke && !session.condition().is_gone;
    // Later cases lean on `ping` as their fence, so it is tried first by itself, where nothing else can cause its failure.
    if needs_fence && let Err(failure) = round_trip(session, "ping", settings.timeout).await {
        failures.push(failure);
        server_info.fence = tools_list;
    }
    session.forget_server_initiated();
    Ok((server_info, failures))
}

/// Most checks pass on a server that offers nothing, so that is a finding. One page of a list is enough to tell.
pub(super) async fn look_for_features(
    session: &Session,
    info: &ServerInfo,
    time_limit: Duration,
) -> Result<(), Unanswered> {
    for kind in ListKind::ALL {
        let has_items = match info.lists.get(&kind) {
            Some(list) => list.as_ref().ok().map(|items| !items.is_empty()),
            None if !declares(&info.capabilities, kind.capability()) => Some(false),
            None => {
                let exchange = round_trip(session, kind.method(), time_limit).await?;
                page_has_items(kind, &exchange)
            }
        };
        // The case for this list reports why it cannot be read.
        let Some(has_items) = has_items else {
            return Ok(());
        };
        if has_items {
            session.record(&lifetime::OFFERS_SOMETHING, None);
            return Ok(());
        }
    }
    // Without capabilities nothing was asked, and a rule has reported that they are missing.
    if info.capabilities.is_object() {
        let message = "the server offers no tool, prompt or resource, so a host has no use for it";
        let violation = Violation::new("lists", message);
        session.record(&lifetime::OFFERS_SOMETHING, Some(violation));
    }
    Ok(())
}

/// `None` if the reply is no page.
fn page_has_items(kind: ListKind, exchange: &Exchange) -> Option<bool> {
    let reply = exchange.reply()?;
    if let Some(page) = reply.result()
        && let Some(items) = page[kind.member()].as_array()
    {
        return Some(!items.is_empty() || page["nextCursor"].is_string());
    }
    lacks_method(exchange).then_some(false)
}

/// Sends a request without params, and gives it back once it is answered.
async fn round_trip(
    session: &Session,
    method: &'static str,
    time_limit: Duration,
) -> Result<Rc<Exchange>, Unanswered> {
    let exchange = session.request(Draft::new(method, None));
    let Err(lost) = session.reply(&exchange, time_limit).await else {
        return Ok(exchange);
    };
    let no_reply = session.abort_and_diagnose(&exchange, lost).await;
    let (rule, violation) = rule_for(&no_reply, method, &lifetime::ANSWERS);
    if violation.is_some() {
        session.record(rule, violation);
    }
    Err(Unanswered { method, rule })
}

pub(super) fn summary(server_info: &ServerInfo) -> Discovery {
    let given = |field: &str| Some(server_info.implementation[field].as_str()?.to_owned());
    let names = server_info.tool_names().unwrap_or_default();
    let mut lists = server_info.lists.values();
    Discovery {
        revision: server_info.revision,
        name: given("name"),
        version: given("version"),
        tool_count: server_info.list(ListKind::Tools).ok().map(<[_]>::len),
        tool_names: names.into_iter().map(str::to_owned).collect(),
        blocked_by: lists.find_map(|list| Some((*list.as_ref().err()?).to_owned())),
    }
}
