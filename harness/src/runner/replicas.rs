//! The experiment that shows a session which only some of a server's replicas know.
//!
//! Such a server fails checks at random, and none of those failures would name the cause.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Run, engine};
use crate::protocol::{Level, Revision, ServerInfo, TransportKind};
use crate::run_log::{
    Direction, Entry, FailedOpening, Frame, Observations, OpenFailure, Violation,
};
use crate::session::{Client, Session};
use crate::transport::http::{
    Endpoint, Head, Request, SESSION_HEADER, VERSION_HEADER, head_of, set_header,
};

/// Two replicas that are chosen at random go unnoticed in this many about once in 5,000 times.
const PINGS: usize = 20;

/// Looks as soon as a request of the first session has been answered as if its id were unknown.
pub(super) async fn check_opening(
    session: &Session,
    revision: Revision,
    time_limit: Duration,
) -> Option<Violation> {
    let endpoint = session.endpoint().filter(|_| session.was_disowned())?;
    find_split_session(&endpoint, revision, time_limit).await
}

/// By chance, the first requests may all reach the right replica. So each revision in which something has failed is
/// looked at in the end. This gives those with no split session. The verdict sets the others' entries aside.
pub(super) async fn check_failures(run: Run<'_>, server_infos: Vec<ServerInfo>) -> Vec<ServerInfo> {
    let Run { context, log, .. } = run;
    let Some(endpoint) = context.launcher.endpoint() else {
        return server_infos;
    };
    if context.launcher.transport() != TransportKind::Http || engine::is_interrupted() {
        return server_infos;
    }
    let mut whole = Vec::new();
    for server_info in server_infos {
        let revision = server_info.revision;
        let is_suspect = !revision.is_modern() && has_failure(&log.entries(), revision);
        if is_suspect
            && let Some(violation) =
                find_split_session(endpoint, revision, context.settings.timeout).await
        {
            log.append(Entry::NotOpened(FailedOpening {
                revision,
                cause: OpenFailure::SplitSession,
                violation,
                observations: Observations::default(),
            }));
        } else {
            whole.push(server_info);
        }
    }
    whole
}

fn has_failure(entries: &[Entry], revision: Revision) -> bool {
    entries
        .iter()
        .filter(|entry| entry.revision() == Some(revision))
        .flat_map(Entry::violations)
        .any(|(_, violation)| violation.effective_level() == Level::Must)
}

/// It opens a session of its own and pings in it. A session that is refused, served and refused again
/// has neither ended nor needed time to begin, so the answers come from different processes.
async fn find_split_session(
    endpoint: &Endpoint,
    revision: Revision,
    time_limit: Duration,
) -> Option<Violation> {
    let mut headers = endpoint.headers("POST", true);
    let params = Client::default().opening_params(revision);
    let opening = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    let opened = post(endpoint, &headers, &opening, time_limit).await?;
    headers.insert(SESSION_HEADER, opened.headers.get(SESSION_HEADER)?.clone());
    set_header(&mut headers, VERSION_HEADER, revision.as_str()).ok()?;
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    post(endpoint, &headers, &initialized, time_limit).await?;

    // Some balancers choose a replica for each connection, and not for each request.
    set_header(&mut headers, "connection", "close").ok()?;
    let (mut frames, mut turns) = (Vec::new(), Vec::new());
    for id in 1..=PINGS {
        let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
        let Some(head) = post(endpoint, &headers, &ping, time_limit).await else {
            break;
        };
        let is_next_turn = match turns.len() {
            1 => head.is_success(),
            _ => head.may_disown_session(),
        };
        if is_next_turn {
            frames.push(Frame::new(Direction::Sent, &ping.to_string()));
            frames.push(Frame::new(Direction::Received, &head.to_string()));
            turns.push(head.status.to_string());
        }
        // No check may use up a rate limit that the others need.
        if turns.len() == 3 || head.status == 429 {
            break;
        }
    }
    let delete = Request::new("DELETE", &endpoint.url, headers, Vec::new());
    head_of(endpoint.send(delete), time_limit).await;

    let [first, second, third] = &turns[..] else {
        return None;
    };
    let message = format!(
        "the same request in one session got {first}, then {second}, then {third} again, so the session is known to only some of the server's replicas or workers"
    );
    Some(Violation {
        frames,
        ..Violation::new("session", message)
    })
}

async fn post(
    endpoint: &Endpoint,
    headers: &http::HeaderMap,
    message: &Value,
    time_limit: Duration,
) -> Option<Head> {
    let body = message.to_string().into_bytes();
    let request = Request::new("POST", &endpoint.url, headers.clone(), body);
    head_of(endpoint.send(request), time_limit).await
}
