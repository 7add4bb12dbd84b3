//! Judging what a session over HTTP+SSE reports.

use super::HttpRequest;
use crate::rules::http::sse::*;
use crate::rules::{Notes, Violation};
use crate::run_log::{Direction, Frame};
use crate::text;
use crate::transport::http::{Failure, Head, Url};

/// What a session over HTTP+SSE reports.
pub(crate) enum SseFact<'a> {
    /// An `endpoint` event, with the URL that it names or why it names none.
    Endpoint {
        stream_url: &'a Url,
        named: &'a Result<Url, String>,
    },
    /// The stream has ended, or has been waited on in vain, with no such event.
    NoEndpoint,
    /// A POST has got its status.
    Posted {
        stream_url: &'a Url,
        post_url: &'a Url,
        head: &'a Head,
        is_opening: bool,
    },
    /// The POST of a notification lost its connection before any status.
    NoStatus(&'a Failure),
    /// The data of a `message` event.
    Data {
        data: &'a [u8],
        is_one_message: bool,
    },
    /// An event with this name holds a reply.
    ReplyUnderOtherName(&'a str),
    /// A reply has come to the right session while another was open.
    OwnReply,
    /// This reply to another session's request has come here.
    ForeignReply(&'a Frame),
    /// The reply to a request of this session has gone to another.
    StrayedReply,
}

pub(super) fn observe(request: &HttpRequest, fact: SseFact<'_>, notes: &mut Notes) {
    let found =
        |subject: &str, message: String| Violation::new(subject, message).showing(&request.frame);
    let crossed = || {
        let message = "the reply to one session's request came on the stream of another session";
        Violation::new("reply", message)
    };
    match fact {
        SseFact::Endpoint { stream_url, named } => {
            let message = "the URL speaks HTTP+SSE, which has been deprecated since 2025-03-26";
            notes.broke(&DEPRECATED, found("transport", message.to_owned()));
            match named {
                Ok(url) if url.origin() == stream_url.origin() => notes.held(&ENDPOINT_ORIGIN),
                Ok(url) => {
                    let (url, own) = (shown(url), stream_url.origin());
                    let message =
                        format!("the `endpoint` event names {url}, which is not on {own}");
                    notes.broke_fatally(&ENDPOINT_ORIGIN, found("endpoint", message));
                }
                Err(why) => {
                    let message = format!("the `endpoint` event holds no usable URI: {why}");
                    notes.broke_fatally(&ENDPOINTS_ANNOUNCED, found("endpoint", message));
                }
            }
        }
        SseFact::NoEndpoint => {
            let message = "the stream opened, but sent no `endpoint` event".to_owned();
            notes.broke_fatally(&ENDPOINTS_ANNOUNCED, found("endpoint", message));
        }
        SseFact::Posted {
            stream_url,
            post_url,
            head,
            is_opening,
        } => {
            let answer = Frame::new(Direction::Received, &head.to_string());
            if is_opening && leads_nowhere(head) {
                let message = format!(
                    "the `endpoint` event leads to {}, where a POST gets {head}",
                    text::clip(post_url.path(), 200)
                );
                let (rule, message) = match lost_prefix(stream_url.path(), post_url.path()) {
                    Some(prefix) => (
                        &ENDPOINT_PREFIX,
                        format!(
                            "{message}: it lacks the prefix {prefix} of {}",
                            stream_url.path()
                        ),
                    ),
                    None => (&ENDPOINTS_ANNOUNCED, message),
                };
                notes.broke_fatally(rule, found("endpoint", message).showing(&answer));
            } else if head.is_success() {
                notes.held(&ENDPOINTS_ANNOUNCED);
                notes.held(&ENDPOINT_PREFIX);
                notes.held(&super::SERVES_THE_RUN);
                match head.status {
                    202 => notes.held(&POST_STATUS),
                    _ => {
                        let message = format!("the POST of {} got {head}", request.subject);
                        notes.broke(&POST_STATUS, found("POST", message).showing(&answer));
                    }
                }
            }
        }
        SseFact::NoStatus(failure) => {
            let message = format!("the POST of {} got no status: {failure}", request.subject);
            notes.broke(&POST_STATUS, found("POST", message));
        }
        SseFact::Data {
            is_one_message: true,
            ..
        } => notes.held(&MESSAGE_EVENTS),
        SseFact::Data { data, .. } => {
            let message = format!(
                "a `message` event is not one message: {}",
                text::excerpt(data)
            );
            notes.broke(&MESSAGE_EVENTS, found("data", message));
        }
        SseFact::ReplyUnderOtherName(name) => {
            let message = format!("a reply came in an event named `{name}`");
            notes.broke(&MESSAGE_EVENTS, found("name", message));
        }
        SseFact::OwnReply => notes.held(&SESSIONS_APART),
        SseFact::ForeignReply(frame) => {
            notes.broke_fatally(&SESSIONS_APART, crossed().showing(frame))
        }
        SseFact::StrayedReply => notes.broke_fatally(&SESSIONS_APART, crossed()),
    }
}

fn shown(url: &Url) -> String {
    text::clip(&url.to_string(), 200).into_owned()
}

/// What a path gives that is no message endpoint: no route, or a redirect that clients do not follow.
fn leads_nowhere(head: &Head) -> bool {
    matches!(head.status, 300..400 | 404 | 405)
}

/// The start of the stream's path that has to go in front of `post` for both to be in one folder, or `post` below it.
fn lost_prefix<'a>(stream: &'a str, post: &str) -> Option<&'a str> {
    let (folder, _) = stream.trim_end_matches('/').rsplit_once('/')?;
    let cuts = folder
        .match_indices('/')
        .map(|(at, _)| at)
        .chain([folder.len()]);
    let (prefix, _) = cuts
        .map(|at| folder.split_at(at))
        .find(|(_, rest)| post.starts_with(&format!("{rest}/")))?;
    Some(prefix).filter(|prefix| !prefix.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lost_prefix_is_what_the_two_paths_do_not_share() {
        for (stream, post, prefix) in [
            ("/app/sse", "/messages", Some("/app")),
            ("/app/sse/", "/messages/", Some("/app")),
            ("/a/b/sse", "/messages", Some("/a/b")),
            ("/api/mcp/sse", "/mcp/messages", Some("/api")),
            ("/app/sse", "/application/messages", Some("/app")),
            ("/app/sse", "/app/messages", None),
            ("/sse", "/messages", None),
            ("/", "/messages", None),
        ] {
            assert_eq!(lost_prefix(stream, post), prefix, "{stream} {post}");
        }
    }
}
