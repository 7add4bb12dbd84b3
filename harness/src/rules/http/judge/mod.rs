//! Judging the status, the headers and the stream of each response.

mod event;
mod sse;

use std::collections::HashSet;

use serde_json::Value;

pub(crate) use event::{HttpEvent, HttpRequest, Owner, Placement, Purpose};
pub(crate) use sse::SseFact;

use super::*;
use crate::rules::{Notes, Violation, lifetime, wire};
use crate::run_log::{Direction, Frame, Skip};
use crate::transport::http::{Head, JSON, SESSION_HEADER, SseEvent};
use crate::{json, text};

/// Beyond this many, new event ids are no longer remembered.
const MAX_EVENT_IDS: usize = 100_000;

#[derive(Default)]
pub(crate) struct HttpRules {
    /// Fingerprints of the event ids so far.
    event_ids: HashSet<u64>,
}

/// The rules' view of one request.
struct ResponseJudge<'a> {
    request: &'a HttpRequest,
    /// The message at fault, if it is not the response as a whole.
    frame: Option<&'a Frame>,
    notes: &'a mut Notes,
}

impl HttpRules {
    pub(in crate::rules) fn observe(
        &mut self,
        request: &HttpRequest,
        event: HttpEvent<'_>,
        notes: &mut Notes,
    ) {
        let mut judge = ResponseJudge {
            request,
            frame: None,
            notes,
        };
        match (event, request.head.as_deref()) {
            (HttpEvent::StatusOverdue, _) => judge.status_overdue(),
            (HttpEvent::NoStatus(failure), _) => {
                let violation = judge.violation(&format!("got no status: {failure}"));
                judge
                    .notes
                    .broke(&NOTIFICATION_STATUS, violation.at_most(Level::Should));
            }
            (HttpEvent::Overlong(failure), _) => {
                let violation = Violation::new("size", failure.to_string()).showing(&request.frame);
                judge.notes.broke_fatally(&wire::MESSAGE_LIMITS, violation);
            }
            (HttpEvent::Sse(fact), _) => sse::observe(request, fact, judge.notes),
            // Every other event follows a head.
            (_, None) => {}
            (HttpEvent::Accepted { body }, Some(head)) => judge.accepted(head, body),
            (HttpEvent::TurnedAway, Some(head)) if head.status == 429 => {
                let fault = format!("was turned away with {head}, and {}", head.why_not_waited());
                judge.fatal(&SERVES_THE_RUN, &fault)
            }
            (HttpEvent::TurnedAway, Some(head)) => {
                judge.fatal(&SERVES_THE_RUN, &format!("was turned away with {head}"))
            }
            (HttpEvent::SessionEnded, _) => {
                judge.fatal(&SERVES_THE_RUN, "got 404, which ends the session")
            }
            (HttpEvent::ListenHead, Some(head)) => {
                let holds = head.is_success() && head.is_event_stream() || head.status == 405;
                judge.check(&GET_STREAM_OR_405, holds, || format!("got {head}"));
            }
            (HttpEvent::ListenEndedEmpty, _) => judge.check(&GET_STREAM_STAYS_OPEN, false, || {
                "got a stream that ended without an event".to_owned()
            }),
            (HttpEvent::ReplyHead { is_after_result }, Some(head)) => {
                judge.reply_head(head, is_after_result)
            }
            (HttpEvent::JsonBody(messages), Some(head)) => judge.json_body(head, messages),
            (HttpEvent::NoResponse(text), Some(head)) => judge.no_response(head, text),
            (HttpEvent::SseEvent { event, is_first }, _) => {
                judge.sse_event(event, is_first, &mut self.event_ids)
            }
            (
                HttpEvent::SseData {
                    data,
                    is_one_message,
                },
                _,
            ) => judge.check(&EVENTS_ARE_MESSAGES, is_one_message, || {
                let data = text::excerpt(data);
                format!("got an event that is not one message: {data}")
            }),
            (HttpEvent::Message(placement), Some(head)) => judge.message(head, &placement),
            (HttpEvent::StreamEnded, _) => {
                judge.notes.held(&STREAM_CARRIES_RESPONSE);
                judge.notes.held(&NOT_CLOSED_EARLY);
            }
            (
                HttpEvent::ClosedEarly {
                    can_resume,
                    has_retry,
                },
                _,
            ) => judge.closed_early(can_resume, has_retry),
        }
    }
}

impl<'a> ResponseJudge<'a> {
    /// `fault` continues a sentence that starts with the request.
    fn violation(&self, fault: &str) -> Violation {
        let request = self.request;
        let subject = match request.purpose {
            Purpose::Listen => "GET",
            _ => "POST",
        };
        let head = request
            .head
            .as_ref()
            .map(|h| Frame::new(Direction::Received, &h.to_string()));
        let frames = [Some(request.frame.clone()), head, self.frame.cloned()];
        Violation {
            frames: frames.into_iter().flatten().collect(),
            ..Violation::new(subject, format!("{} {fault}", request.subject))
        }
    }

    fn check(&mut self, rule: &'static Rule, holds: bool, fault: impl FnOnce() -> String) {
        if holds {
            self.notes.held(rule)
        } else {
            self.notes.broke(rule, self.violation(&fault()))
        }
    }

    fn fatal(&mut self, rule: &'static Rule, fault: &str) {
        self.notes.broke_fatally(rule, self.violation(fault));
    }

    fn status_overdue(&mut self) {
        // What follows a notification has to wait for its status, and what follows a response does not.
        if self.request.purpose == Purpose::Notify {
            let fault = "got no status before the watchdog ended (timeout)";
            return self.fatal(&NOTIFICATION_STATUS, fault);
        }
        let subject = &self.request.subject;
        let message = format!("timeout: the POST of {subject} got no response");
        let violation = Violation::new("no status", message).showing(&self.request.frame);
        self.notes
            .broke(&NOTIFICATION_STATUS, violation.at_most(Level::Should));
    }

    fn accepted(&mut self, head: &Head, body: &[u8]) {
        let holds = head.status >= 400 || (head.status == 202 && body.is_empty());
        self.check(&NOTIFICATION_STATUS, holds, || match head.status {
            202 => format!("got 202 with a body: {}", text::excerpt(body)),
            _ => format!("got {head}"),
        });
    }

    fn reply_head(&mut self, head: &Head, is_after_result: bool) {
        let is_initialize = &*self.request.subject == "initialize";
        if let Some(id) = head.header(SESSION_HEADER).filter(|_| is_initialize) {
            let odd = id.chars().find(|c| !c.is_ascii_graphic());
            self.check(&SESSION_ID_VISIBLE, odd.is_none(), || {
                format!("gave a session id that holds {:?}", odd.unwrap_or_default())
            });
        }
        if head.was_redirected {
            let fault = "was answered only after a redirect, which some hosts do not follow";
            let violation = self.violation(fault).at_most(Level::Advice);
            self.notes.broke(&SINGLE_ENDPOINT, violation);
        }
        if is_after_result {
            self.notes.held(&SINGLE_ENDPOINT);
            self.notes.held(&SERVES_THE_RUN);
        }
        if head.is_event_stream() {
            self.notes.held(&REQUEST_CONTENT_TYPE);
            let buffering = head.header("x-accel-buffering").unwrap_or_default();
            let is_off = buffering.eq_ignore_ascii_case("no");
            if is_off || !is_from_a_proxy(head) {
                self.check(&NO_PROXY_BUFFERING, is_off, || {
                    "got a stream without `X-Accel-Buffering: no`".to_owned()
                });
            } else if self
                .notes
                .not_checked
                .iter()
                .all(|one| one.rule != NO_PROXY_BUFFERING.id)
            {
                let why = "the stream came through a proxy, and nginx does not pass that header on";
                self.notes
                    .could_not_check(&NO_PROXY_BUFFERING, Skip::NotApplicable(why.to_owned()));
            }
        }
    }

    fn json_body(&mut self, head: &Head, messages: &[Value]) {
        if head.is_success() && self.request.purpose == Purpose::Ask {
            let holds = head.media_type() == JSON && head.status != 202;
            self.check(&REQUEST_CONTENT_TYPE, holds, || {
                format!("got JSON as {head}")
            });
        }
        if !head.is_success() && messages.iter().any(|one| one.get("result").is_some()) {
            let fault = format!("got a result as {head}, which clients take for a failure");
            let violation = self.violation(&fault).at_most(Level::Advice);
            self.notes.broke(&REQUEST_CONTENT_TYPE, violation);
        }
    }

    fn no_response(&mut self, head: &Head, text: &str) {
        if self.request.purpose == Purpose::Invalid {
            return;
        }
        let rule = match head.status {
            300..400 => &SINGLE_ENDPOINT,
            400..500 => return,
            _ if self.notes.applies(&REQUEST_CONTENT_TYPE) => &REQUEST_CONTENT_TYPE,
            // HTTP+SSE says nothing of statuses, but the request is owed its reply all the same.
            _ => &lifetime::ANSWERS,
        };
        // The empty pointer stands for the whole reply, so that no case reports it again.
        let violation = self.violation(&format!("got no JSON-RPC response, but {text}"));
        self.notes.broke(rule, violation.at(""));
    }

    fn sse_event(&mut self, event: &SseEvent, is_first: bool, seen: &mut HashSet<u64>) {
        let (request, id) = (self.request, event.id.as_deref());
        let id = id.filter(|id| !id.is_empty());
        // The revision is not agreed while `initialize` is under way.
        if is_first && request.purpose == Purpose::Ask && &*request.subject != "initialize" {
            let is_priming = id.is_some() && event.data.as_ref().is_some_and(Vec::is_empty);
            self.check(&PRIMING_EVENT, is_priming, || {
                "got a stream that does not start with an id and empty data".to_owned()
            });
        }
        // A replayed event keeps its id.
        if let Some(id) = id.filter(|_| !request.is_resumed && seen.len() < MAX_EVENT_IDS) {
            let id = Value::from(id);
            let is_new = seen.insert(json::fingerprint(&id));
            self.check(&EVENT_IDS_UNIQUE, is_new, || {
                format!("got the event id {} once more", json::brief(&id))
            });
        }
    }

    fn message(&mut self, head: &Head, placement: &Placement<'a>) {
        self.frame = Some(placement.frame);
        let (request, message) = (self.request, placement.message);
        // A resumed stream may replay what came before.
        if let Some(is_copy) = placement.is_copy.filter(|_| !request.is_resumed) {
            self.check(&NO_BROADCAST, !is_copy, || {
                "got a message that also came on another stream".to_owned()
            });
        }
        if placement.is_copy == Some(true) && self.notes.applies(&NO_BROADCAST) {
            return;
        }
        let is_response = message.get("method").is_none();
        if request.purpose == Purpose::Listen && !request.is_resumed {
            self.notes.held(&GET_STREAM_STAYS_OPEN);
            self.check(&GET_STREAM_NO_RESPONSES, !is_response, || {
                "got a response on its stream".to_owned()
            });
        }
        if !is_response {
            self.relation(placement);
        } else if request.purpose == Purpose::Ask {
            self.response(head, placement);
        }
    }

    fn response(&mut self, head: &Head, placement: &Placement<'_>) {
        // It came where it belongs, although the server could have sent it on the GET stream.
        if placement.has_listen_stream {
            self.notes.held(&GET_STREAM_NO_RESPONSES);
            self.notes.held(&GET_STREAM_STAYS_OPEN);
        }
        let code = &placement.message["error"]["code"];
        let rule = match code.as_i64() {
            Some(-32021) => &MISSING_CAPABILITY_400,
            Some(-32022) => &UNSUPPORTED_VERSION_400,
            _ => return,
        };
        self.check(rule, head.status == 400, || {
            format!("got the error {code} with status {}", head.status)
        });
    }

    fn relation(&mut self, placement: &Placement<'_>) {
        let rules: &[&Rule] = match (self.request.purpose, &placement.owner) {
            (Purpose::Listen, _) => &[&GET_STREAM_UNRELATED],
            // A token that no open request has is a matter for the rules on progress.
            (_, None) => &[],
            _ => &[&MESSAGES_RELATED, &MESSAGES_RELATED_ADVISORY],
        };
        let other = match placement.owner {
            Some(Owner::Other(subject)) => Some(subject),
            _ => None,
        };
        for rule in rules {
            self.check(rule, other.is_none(), || {
                format!(
                    "got {} on its stream, which belongs to another request, {}",
                    placement.message["method"],
                    other.unwrap_or_default()
                )
            });
        }
    }

    fn closed_early(&mut self, can_resume: bool, has_retry: bool) {
        let fault = "got a stream that was closed before its response";
        if !can_resume {
            return self.check(&STREAM_CARRIES_RESPONSE, false, || fault.to_owned());
        }
        self.check(&NOT_CLOSED_EARLY, false, || fault.to_owned());
        self.check(&RETRY_BEFORE_CLOSE, has_retry, || {
            format!("{fault}, with no `retry` field")
        });
    }
}

/// Whether nginx may have handled the response: it names itself, or another proxy has put its own name there.
fn is_from_a_proxy(head: &Head) -> bool {
    let server = head.header("server").unwrap_or_default().to_lowercase();
    let proxies = ["nginx", "openresty", "cloudflare"];
    head.header("via").is_some() || proxies.iter().any(|name| server.contains(name))
}
