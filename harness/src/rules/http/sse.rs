//! The rules on HTTP+SSE. Only 2024-11-05 specifies it, but servers carry any revision over it, so they apply in all.

use crate::protocol::{Level, TransportKind};
use crate::rules::Rule;

rules! {
    ENDPOINTS_ANNOUNCED = Rule::own(
        Level::Must,
        "http-sse/endpoints-announced",
        "The stream sends an `endpoint` event, and messages can be posted to the URI in it",
        "write `event: endpoint` with the bare URI as its data, and flush it; turn off a reverse proxy's buffering for this path",
    ).citing("http-sse/endpoints-announced").on_transport(TransportKind::Sse);
    ENDPOINT_ORIGIN = Rule::own(
        Level::Must,
        "http-sse/endpoint-origin",
        "The `endpoint` event names a URI on the stream's own origin",
        "the SDKs' clients refuse any other, since they would send their credentials there; send a path, without scheme, host or port",
    ).citing("http-sse/endpoints-announced").on_transport(TransportKind::Sse);
    ENDPOINT_PREFIX = Rule::own(
        Level::Must,
        "http-sse/endpoint-prefix",
        "The `endpoint` event keeps the path prefix under which the server is mounted",
        "tell the transport where it is mounted, or send a path with no leading slash, which clients resolve against the stream's URL",
    ).citing("http-sse/endpoints-announced").on_transport(TransportKind::Sse);
    SESSIONS_APART = Rule::own(
        Level::Must,
        "http-sse/sessions-apart",
        "A reply goes only to the stream of the session that asked",
        "make a server object and a transport for each GET, and find them again by the session id in the POST's URL",
    ).citing("jsonrpc/answer-every-request").on_transport(TransportKind::Sse);
    MESSAGE_EVENTS = Rule::own(
        Level::Advice,
        "http-sse/message-events",
        "Each message is the data of one `message` event",
        "clients parse every `message` event, and no other; keep a connection alive with a comment line, which starts with a colon",
    ).citing("http-sse/message-events").on_transport(TransportKind::Sse);
    POST_STATUS = Rule::own(
        Level::Advice,
        "http-sse/post-status",
        "A posted message gets 202, or an error status",
        "answer 202 as the SDKs do, and send the reply on the stream; no status is specified, so a client may know only that one",
    ).on_transport(TransportKind::Sse);
    DEPRECATED = Rule::own(
        Level::Advice,
        "http-sse/deprecated",
        "The server is reached by a transport that is not deprecated",
        "serve Streamable HTTP too, and give that URL to new clients; the specification may remove HTTP+SSE",
    ).on_transport(TransportKind::Sse);
}
