//! Streamable HTTP: following each response from its head to its end.

use std::time::Duration;

use http::HeaderValue;

use super::Arrival;
use super::response::{self, is_throttled};
use super::stream::Stream;
use super::streams::Streams;
use crate::rules::http::{HttpEvent, HttpRequest, Purpose};
use crate::session::milestones::Milestones;
use crate::transport::http::{Failure, Head, Piece, SESSION_HEADER, SseEvent, StreamEvent, Timing};

/// How long the GET stream may hold back what follows it. Some servers send its head only with its first event.
const LISTEN_TIMEOUT: Duration = Duration::from_millis(500);

/// The wait before reconnecting when the server names none, and the least that is taken.
const DEFAULT_RETRY: Duration = Duration::from_millis(500);
const LEAST_RETRY: Duration = Duration::from_millis(20);

pub(in crate::session) struct Streamable {
    pub(super) streams: Streams,
    has_listened: bool,
    /// An `http` step has sent a GET or a DELETE in this session, which may have closed its streams.
    is_disturbed: bool,
    /// An `http` step has sent a DELETE.
    is_deleted: bool,
    was_disowned: bool,
}

impl Streamable {
    pub(super) fn new(streams: Streams) -> Self {
        Self {
            streams,
            has_listened: false,
            is_disturbed: false,
            is_deleted: false,
            was_disowned: false,
        }
    }

    pub(in crate::session) fn was_disowned(&self) -> bool {
        self.was_disowned
    }

    pub(in crate::session) fn excludes(&self, id: Option<&HeaderValue>) -> bool {
        let own = self.streams.session_id();
        own.is_some() && (self.is_deleted || own != id)
    }

    pub(super) fn note_step(&mut self, method: &str, credentials: bool) {
        self.is_disturbed |= method != "POST";
        self.is_deleted |= method == "DELETE" && credentials;
    }

    pub(super) fn receive(
        &mut self,
        number: u64,
        request: &HttpRequest,
        event: StreamEvent,
        milestones: &Milestones,
    ) -> Arrival {
        let needs_no_reply = matches!(request.purpose, Purpose::Notify | Purpose::Answer);
        match event {
            StreamEvent::Slow if request.purpose == Purpose::Notify => {
                self.streams.close_with(number, HttpEvent::StatusOverdue)
            }
            StreamEvent::Slow => {
                self.streams.release(number);
                if let Some(stream) = self.streams.get_mut(number) {
                    stream.is_overdue = true;
                }
            }
            StreamEvent::Head(head) => self.take_head(number, request, &head, milestones),
            StreamEvent::Piece(Piece::Whole(body)) if needs_no_reply => {
                self.take_acceptance(number, request, &body, milestones)
            }
            StreamEvent::Piece(Piece::Whole(body)) => {
                return response::read_body(&mut self.streams, number, request, body, milestones);
            }
            StreamEvent::Piece(Piece::Event(event)) => {
                return self.take_event(number, request, &event);
            }
            StreamEvent::End(failure) => {
                if let Some(stream) = self.streams.close(number) {
                    self.take_end(stream, failure, milestones);
                }
            }
        }
        Arrival::default()
    }

    pub(super) fn settle(&mut self, number: u64) {
        let Some(stream) = self.streams.get(number).filter(|it| it.is_answered()) else {
            return;
        };
        // A resumed stream may stay open, and some servers take it for the GET stream.
        if stream.request.is_resumed {
            self.streams.close(number);
        }
        self.streams.release(number);
    }

    fn take_head(
        &mut self,
        number: u64,
        request: &HttpRequest,
        head: &Head,
        milestones: &Milestones,
    ) {
        let streams = &mut self.streams;
        let has_session = streams.session_id().is_some();
        self.was_disowned |= has_session && head.may_disown_session();
        let is_stream = head.is_success() && head.is_event_stream();
        match request.purpose {
            Purpose::Listen => {
                streams.release(number);
                if !request.is_resumed && !is_throttled(head) && !self.is_disturbed {
                    streams.observe(request, HttpEvent::ListenHead);
                }
                if !is_stream {
                    streams.close(number);
                }
            }
            Purpose::Ask if response::is_turned_away(head, milestones) => {
                streams.close_with(number, HttpEvent::TurnedAway)
            }
            Purpose::Ask if request.is_resumed && head.status == 404 && has_session => {
                streams.close_with(number, HttpEvent::SessionEnded)
            }
            Purpose::Ask if request.is_resumed && !is_stream => {
                streams.close(number);
                streams.fail(
                    Some(&request.subject),
                    &format!("resuming its stream got {head}"),
                );
            }
            Purpose::Ask if !request.is_resumed && head.is_success() => {
                if &*request.subject == "initialize"
                    && let Some(id) = head.headers.get(SESSION_HEADER)
                {
                    streams.set_session_id(id.clone());
                }
                let is_after_result = milestones.has_result();
                streams.observe(request, HttpEvent::ReplyHead { is_after_result });
            }
            Purpose::Notify | Purpose::Answer if head.is_event_stream() => {
                self.take_acceptance(number, request, b"", milestones);
                self.streams.close(number);
            }
            _ => {}
        }
    }

    /// The response to a notification, or to the harness's own response.
    fn take_acceptance(
        &mut self,
        number: u64,
        request: &HttpRequest,
        body: &[u8],
        milestones: &Milestones,
    ) {
        self.streams.observe(request, HttpEvent::Accepted { body });
        if &*request.subject == "notifications/initialized" {
            self.streams.release(number);
            self.listen(milestones);
        }
    }

    /// Opens the GET stream after the handshake, before anything can be sent on it.
    fn listen(&mut self, milestones: &Milestones) {
        let has_handshake = !milestones.planned().is_modern() && milestones.opening().is_some();
        if !has_handshake || self.has_listened || self.streams.is_stopping() {
            return;
        }
        self.has_listened = true;
        let timing = Timing {
            overdue: Some(LISTEN_TIMEOUT),
            ..Timing::default()
        };
        let stream = Stream::listening("GET with Accept: text/event-stream");
        self.streams.start_get(stream, timing, milestones);
    }

    fn take_event(&mut self, number: u64, request: &HttpRequest, event: &SseEvent) -> Arrival {
        let mut arrival = Arrival::default();
        let Some(stream) = self.streams.get_mut(number) else {
            return arrival;
        };
        let id = event.id.as_ref().filter(|id| !id.is_empty());
        stream.retry = event.retry.or(stream.retry);
        // An empty id clears the last one, and one that no header can carry is of no use either.
        if event.id.is_some() {
            stream.last_event_id = id.and_then(|id| HeaderValue::try_from(id).ok());
        }
        if id.is_none() && event.data.is_none() {
            return arrival;
        }
        let is_first = !stream.has_events;
        stream.has_events = true;
        self.streams
            .observe(request, HttpEvent::SseEvent { event, is_first });
        if let Some(data) = event.message() {
            let decoded = self.streams.decode(data.to_vec());
            let is_one_message = decoded.is_one_value();
            self.streams.observe(
                request,
                HttpEvent::SseData {
                    data,
                    is_one_message,
                },
            );
            arrival.messages = Some(decoded);
            arrival.is_out_of_order = request.purpose == Purpose::Listen;
        }
        arrival
    }

    fn take_end(&mut self, stream: Stream, failure: Option<Failure>, milestones: &Milestones) {
        let (request, streams) = (&stream.request, &mut self.streams);
        let (head, subject) = (request.head.as_ref(), Some(&*request.subject));
        let was_stream = head.is_some_and(|head| head.is_success() && head.is_event_stream());
        let is_pending = stream.is_pending();
        match (request.purpose, &failure) {
            (_, Some(overlong @ Failure::Overlong(_))) => {
                streams.observe(request, HttpEvent::Overlong(overlong));
            }
            (_, Some(unreadable @ Failure::Endless(_)))
            | (Purpose::Ask | Purpose::Invalid, Some(unreadable @ Failure::Compressed(_))) => {
                streams.fail(subject, &unreadable.to_string())
            }
            (Purpose::Listen, _) if was_stream && !self.is_disturbed && !streams.is_stopping() => {
                if !request.is_resumed && !stream.has_events && stream.retry.is_none() {
                    streams.observe(request, HttpEvent::ListenEndedEmpty);
                }
                self.resume(stream, milestones);
            }
            // A server that cannot be reached at all shows as that at the next request.
            (
                Purpose::Notify | Purpose::Answer,
                Some(broken @ (Failure::Broken(_) | Failure::NotHttp(_))),
            ) if head.is_none() => {
                streams.observe(request, HttpEvent::NoStatus(broken));
            }
            (Purpose::Ask, _) if is_pending && was_stream => {
                self.take_early_close(stream, milestones)
            }
            (Purpose::Ask, _) if was_stream && stream.is_answered() => {
                streams.observe(request, HttpEvent::StreamEnded);
            }
            (Purpose::Ask, Some(failure)) if is_pending || head.is_none() => {
                streams.fail(subject, &failure.to_string())
            }
            (Purpose::Ask, None) if is_pending => {
                streams.fail(subject, "its response held no reply")
            }
            _ => {}
        }
    }

    fn take_early_close(&mut self, stream: Stream, milestones: &Milestones) {
        let can_resume = stream.last_event_id.is_some() && !milestones.planned().is_modern();
        let event = HttpEvent::ClosedEarly {
            can_resume,
            has_retry: stream.retry.is_some(),
        };
        self.streams.observe(&stream.request, event);
        if can_resume {
            return self.resume(stream, milestones);
        }
        let why = "its stream ended without a response";
        self.streams.fail(Some(&stream.request.subject), why);
    }

    /// Reconnects to a stream whose connection the server has closed.
    fn resume(&mut self, mut stream: Stream, milestones: &Milestones) {
        let timing = Timing {
            delay: stream.retry.unwrap_or(DEFAULT_RETRY).max(LEAST_RETRY),
            overdue: None,
        };
        stream.request.is_resumed = true;
        stream.request.head = None;
        self.streams.start_get(stream, timing, milestones);
    }
}
