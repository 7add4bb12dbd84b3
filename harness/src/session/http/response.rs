//! What the response to a POST means, on either kind of HTTP.

use serde_json::{Value, json};

use super::Arrival;
use super::streams::Streams;
use crate::protocol::Revision;
use crate::rules::http::{HttpEvent, HttpRequest, Owner, Placement, Purpose};
use crate::run_log::Direction;
use crate::session::Message;
use crate::session::exchanges::Exchanges;
use crate::session::milestones::Milestones;
use crate::text;
use crate::transport::http::Head;

pub(super) fn is_throttled(head: &Head) -> bool {
    matches!(head.status, 401 | 429)
        || (head.status == 403 && head.headers.contains_key("www-authenticate"))
        || (head.status == 503 && head.headers.contains_key("retry-after"))
}

/// Whether a server that has opened before now refuses for its credentials, its rate or its capacity.
pub(super) fn is_turned_away(head: &Head, milestones: &Milestones) -> bool {
    if milestones.has_result() {
        return is_throttled(head);
    }
    // A server has claimed a revision only if an earlier session has been opened.
    milestones.is_claimed() && (head.status == 503 || is_throttled(head))
}

/// Takes a body that is no stream, for a request or for invalid input.
pub(super) fn read_body(
    streams: &mut Streams,
    number: u64,
    request: &HttpRequest,
    body: Vec<u8>,
    milestones: &Milestones,
) -> Arrival {
    let mut arrival = Arrival::default();
    let Some(head) = &request.head else {
        return arrival;
    };
    let excerpt = text::excerpt(&body);
    let decoded = streams.decode(body);
    // A server may end a session at any time, and says so with 404. Some also give that status to what they lack.
    let has_session = streams.session_id().is_some() || streams.post_url().is_some();
    let may_end_session = request.purpose == Purpose::Ask && has_session && milestones.has_served();
    if may_end_session && head.status == 404 && !decoded.values.iter().any(is_about_the_request) {
        streams.close_with(number, HttpEvent::SessionEnded);
        return arrival;
    }
    // What a framework writes for an error status can look like a reply, as in {"error": "Not found"}.
    let is_message =
        |value: &Value| head.is_success() || value.is_array() || value.get("jsonrpc").is_some();
    if decoded.is_one_value() && decoded.values.iter().all(is_message) {
        streams.observe(request, HttpEvent::JsonBody(&decoded.values));
        arrival.messages = Some(decoded);
    }
    arrival.body = Some(excerpt);
    arrival
}

fn is_about_the_request(reply: &Value) -> bool {
    matches!(
        reply["error"]["code"].as_i64(),
        Some(-32601 | -32602 | -32002)
    )
}

/// A response that is over, and is no stream, has refused what it has not answered.
pub(super) fn refuse_unanswered(
    streams: &Streams,
    number: u64,
    body: &str,
    exchanges: &mut Exchanges,
) {
    let Some(stream) = streams.get(number) else {
        return;
    };
    let Some(head) = &stream.request.head else {
        return;
    };
    // A success without a reply is how a server may end the POST of a cancelled request.
    let refuses_all = head.status >= 400 || &*stream.request.subject == "subscriptions/listen";
    let mut refused: Vec<_> = stream.unanswered().collect();
    refused.retain(|asked| refuses_all || asked.is_pending());
    if refused.is_empty() || streams.observer().is_unreadable() {
        return;
    }
    let text = format!("{head} {body}");
    let value = json!({"error": {"httpStatus": head.status, "message": text.trim_end()}});
    let frame = streams
        .observer()
        .transcribe(Direction::Received, &text, None);
    let mut refusal = Message::new(value, frame, 0);
    if exchanges.milestones.has_result() {
        refusal.reported = streams.observe(&stream.request, HttpEvent::NoResponse(text.trim_end()));
    }
    for asked in refused {
        exchanges.refuse(asked, refusal.clone());
    }
}

/// Shows the rules on which stream a message came. Returns whether it is to be read on.
/// A copy is not, or it would also count as a second response.
pub(super) fn place(streams: &mut Streams, number: u64, received: &Message) -> bool {
    let message = &received.value;
    // Other notifications may rightly repeat, so only messages that name their request are compared.
    let is_unique = !message["id"].is_null() || message["method"] == "notifications/progress";
    let mut is_copy = None;
    if is_unique && message.get("error").is_none() {
        is_copy = streams.is_copy(number, message);
    }
    let Some(stream) = streams.get(number) else {
        return true;
    };
    if &*stream.request.subject == "tools/list" {
        streams
            .link()
            .endpoint
            .mirror
            .learn(&message["result"]["tools"]);
    }
    let owner = if stream.is_named_by(message) {
        Some(Owner::ThisRequest)
    } else {
        let other = streams.all().find(|other| other.is_named_by(message));
        other.map(|other| Owner::Other(&other.request.subject))
    };
    let mut requests = streams.all().map(|stream| &stream.request);
    let placement = Placement {
        message,
        frame: &received.frame,
        is_copy,
        has_listen_stream: requests.any(|it| it.purpose == Purpose::Listen && it.head.is_some()),
        owner,
    };
    streams.observe(&stream.request, HttpEvent::Message(placement));
    // Only these revisions let the streams of a session share messages at all.
    let has_sessions = Revision::V2025_03_26..=Revision::V2025_11_25;
    !(is_copy == Some(true) && has_sessions.contains(&streams.observer().revision()))
}
