//! The rules on Streamable HTTP.

#[cfg(feature = "http")]
mod judge;
pub(super) mod sse;

#[cfg(feature = "http")]
pub(crate) use judge::{HttpEvent, HttpRequest, HttpRules, Owner, Placement, Purpose, SseFact};

use super::Rule;
use crate::protocol::{Era, Level, TransportKind};

rules! {
    SESSION_KNOWN = Rule::own(
        Level::Must,
        "http/session-known-to-every-replica",
        "A session is known to whichever process gets its next request",
        "each replica or worker keeps its own sessions in memory: route by `Mcp-Session-Id`, keep sessions in a shared store, run one worker, or turn on the SDK's stateless mode",
    ).on_transport(TransportKind::Http).in_revisions(Era::Legacy.revisions()).racy();
    SINGLE_ENDPOINT = Rule::specified(
        "http/single-endpoint",
        "Every request is served at the given URL",
        "serve all MCP traffic at one path, and publish that path; clients follow at most a 307 or 308 within the origin",
    );
    NOTIFICATION_STATUS = Rule::specified(
        "http/notification-status",
        "A posted notification or response gets 202 with no body, or an error status",
        "answer 202 and write nothing; 200 and 204 make strict clients fail the handshake",
    );
    REQUEST_CONTENT_TYPE = Rule::specified(
        "http/request-content-type",
        "A posted request is answered with one JSON value or with an event stream",
        "set `Content-Type` to application/json or text/event-stream, and turn what a handler throws into a JSON-RPC error",
    );
    STREAM_CARRIES_RESPONSE = Rule::specified(
        "http/stream-carries-response",
        "The stream of a request delivers its response",
        "write the response before ending the stream, also when the handler fails",
    );
    NOT_CLOSED_EARLY = Rule::specified(
        "http/stream-not-closed-early",
        "The stream of a request stays open until its response",
        "clients before 2025-11-25 need not reconnect, so close early only for later ones",
    );
    RETRY_BEFORE_CLOSE = Rule::specified(
        "http/retry-before-close",
        "A `retry` field comes before an unfinished stream is closed",
        "send `retry: MILLISECONDS` first, so that the client knows when to reconnect",
    );
    PRIMING_EVENT = Rule::specified(
        "http/priming-event",
        "The stream of a request starts with an event that has an id and empty data",
        "without it a client cannot resume; in most SDKs an event store turns it on",
    );
    EVENT_IDS_UNIQUE = Rule::specified(
        "http/event-ids-unique",
        "No event id is used twice in a session",
        "count for the whole session, or put the stream's own id in front",
    );
    NO_BROADCAST = Rule::specified(
        "http/no-broadcast",
        "Each message goes out on one stream only",
        "pick the stream of the request that it belongs to, instead of writing to all that are open",
    );
    MESSAGES_RELATED = Rule::specified(
        "http/stream-messages-related",
        "Notifications on the stream of a request concern that request",
        "keep a stream for each request, instead of writing to the latest one",
    );
    MESSAGES_RELATED_ADVISORY = Rule::specified(
        "http/stream-messages-related-advisory",
        "Messages on the stream of a request concern that request",
        "keep a stream for each request, instead of writing to the latest one",
    );
    GET_STREAM_OR_405 = Rule::specified(
        "http/get-stream-or-405",
        "A GET gets an event stream or status 405",
        "answer 405 if there is no stream to offer; anything else makes clients reconnect without end",
    );
    GET_STREAM_NO_RESPONSES = Rule::specified(
        "http/get-stream-no-responses",
        "No response is sent on the GET stream",
        "answer a request in the response to its own POST",
    );
    GET_STREAM_UNRELATED = Rule::specified(
        "http/get-stream-unrelated",
        "Messages on the GET stream belong to no request in progress",
        "pass the request's id when sending progress, so that it goes out on that request's stream",
    );
    SESSION_ID_VISIBLE = Rule::specified(
        "http/session-id-visible-ascii",
        "A session id has only visible ASCII characters",
        "use a UUID, or random bytes in hexadecimal",
    );
    UNSUPPORTED_VERSION_400 = Rule::specified(
        "http/unsupported-version-400",
        "The error -32022 comes with status 400",
        "check the version before the response is begun; clients read this error from a 400",
    );
    MISSING_CAPABILITY_400 = Rule::specified(
        "http/missing-capability-400",
        "The error -32021 comes with status 400",
        "hold the status back until the handler has checked the client's capabilities",
    );
    NO_PROXY_BUFFERING = Rule::specified(
        "http/no-proxy-buffering",
        "An event stream has the header `X-Accel-Buffering: no`",
        "add it, or a reverse proxy such as nginx holds events back",
    );
    EVENTS_ARE_MESSAGES = Rule::own(
        Level::Advice,
        "http/events-are-messages",
        "The data of each `message` event is one JSON-RPC message",
        "clients parse every such event; keep a connection alive with a comment line, which starts with a colon",
    ).on_transport(TransportKind::Http);
    GET_STREAM_STAYS_OPEN = Rule::own(
        Level::Advice,
        "http/get-stream-stays-open",
        "The GET stream stays open",
        "clients reconnect at once and without end; keep it open, send `retry`, or answer 405",
    ).on_transport(TransportKind::Http).in_revisions(Era::Legacy.revisions()).racy();
    SERVES_THE_RUN = Rule::own(
        Level::Advice,
        "http/serves-the-run",
        "Once the server has opened, no request is turned away for its credentials, its rate or its session",
        "what it turns away is not tested: pass credentials with `--header`, or lift the limits on rate and sessions for the test",
    ).on_transports(&[TransportKind::Http, TransportKind::Sse]).racy();
}
