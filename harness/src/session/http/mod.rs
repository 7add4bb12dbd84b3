//! A conversation over HTTP: each line that is written becomes a POST. `streams` sends those, `streamable`
//! follows the responses of Streamable HTTP, and `sse` those of HTTP+SSE.
//!
//! An event is taken in two halves. [`Http::receive`] hands over the messages in it. The session passes those on,
//! which may answer requests and post more, and [`Http::settle`] then draws the consequences.

mod response;
mod sse;
mod stream;
mod streamable;
mod streams;

use std::rc::Rc;

use http::HeaderMap;
use serde_json::Value;

use super::decode::Decoded;
use super::exchanges::{Exchanges, Posted};
use super::milestones::Milestones;
use super::observer::Observer;
use super::{Exchange, Message, Setup, WaitError};
use crate::rules::http::Purpose;
use crate::run_log::Frame;
use crate::text;
use crate::transport::http::{Endpoint, StreamEvent, Url};
use crate::transport::{Link, StopBy};
use sse::Sse;
use streamable::Streamable;
use streams::{Post, Streams};

/// What an event has brought for the session to read.
#[derive(Default)]
pub(super) struct Arrival {
    pub messages: Option<Decoded>,
    /// They came on a stream that is not in order with the replies.
    pub is_out_of_order: bool,
    /// The start of a body that is no stream, after which its response brings nothing more.
    pub body: Option<String>,
}

pub(super) enum Http {
    Streamable(Streamable),
    Sse(Sse),
}

impl Http {
    /// `None` on stdio.
    pub(super) fn open(
        link: &Link,
        observer: &Rc<Observer>,
        setup: &Setup,
        milestones: &Milestones,
    ) -> Option<Self> {
        let streams = |http| Streams::new(Rc::clone(http), link.kind(), observer.clone(), setup);
        match link {
            Link::Stdio(_) => None,
            Link::Http(http) => Some(Self::Streamable(Streamable::new(streams(http)))),
            Link::Sse(http) => Some(Self::Sse(Sse::open(streams(http), milestones))),
        }
    }

    fn streams(&self) -> &Streams {
        match self {
            Self::Streamable(streamable) => &streamable.streams,
            Self::Sse(sse) => &sse.streams,
        }
    }

    fn streams_mut(&mut self) -> &mut Streams {
        match self {
            Self::Streamable(streamable) => &mut streamable.streams,
            Self::Sse(sse) => &mut sse.streams,
        }
    }

    pub(super) fn endpoint(&self) -> &Rc<Endpoint> {
        &self.streams().link().endpoint
    }

    /// The extension that a client declares when it has logged in as this one has.
    pub(super) fn login_extension(&self) -> Option<&'static str> {
        self.endpoint().login.get()?.extension()
    }

    pub(super) fn post_url(&self) -> Option<&Url> {
        self.streams().post_url()
    }

    /// What to add to the ids of this session's requests.
    pub(super) fn id_offset(&self) -> u64 {
        match self {
            Self::Streamable(_) => 0,
            Self::Sse(sse) => sse.id_offset(),
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.streams().failure().is_some()
    }

    /// Whether all that was sent has been accepted.
    pub(super) fn is_settled(&self) -> bool {
        self.streams().gate().is_none()
    }

    /// Sends a finished line, which has given `exchanges`.
    pub(super) fn post(
        &mut self,
        line: Vec<u8>,
        frame: Frame,
        exchanges: &[Rc<Exchange>],
        milestones: &Milestones,
    ) {
        self.streams_mut()
            .post(Post::new(line, frame, exchanges), milestones);
    }

    pub(super) fn stop(&mut self, means: StopBy, milestones: &Milestones) {
        self.streams_mut().stop(means, milestones);
    }

    pub(super) fn receive(
        &mut self,
        number: u64,
        event: StreamEvent,
        exchanges: &Exchanges,
    ) -> Arrival {
        let Some(stream) = self.streams_mut().get_mut(number) else {
            return Arrival::default();
        };
        if let StreamEvent::Head(head) = &event {
            stream.request.head = Some(Rc::new(head.clone()));
            stream.is_overdue = false;
        }
        let request = stream.request.clone();
        match self {
            Self::Streamable(it) => it.receive(number, &request, event, &exchanges.milestones),
            Self::Sse(it) => it.receive(number, &request, event, exchanges),
        }
    }

    /// Relates a message to the stream that it came on. Returns whether the session is to read it.
    pub(super) fn place(&mut self, number: u64, message: &Message, exchanges: &Exchanges) -> bool {
        let purpose = self.streams().get(number).map(|it| it.request.purpose);
        match self {
            Self::Sse(sse) if purpose == Some(Purpose::Listen) => sse.place(message, exchanges),
            _ => response::place(self.streams_mut(), number, message),
        }
    }

    pub(super) fn posted(&self, number: u64) -> Option<Posted> {
        self.streams().get(number)?.posted()
    }

    /// Follows [`Self::receive`], with the `body` of its arrival.
    pub(super) fn settle(&mut self, number: u64, body: Option<&str>, exchanges: &mut Exchanges) {
        if let Some(body) = body {
            response::refuse_unanswered(self.streams(), number, body, exchanges);
        }
        match self {
            Self::Streamable(streamable) => streamable.settle(number),
            Self::Sse(sse) => sse.settle(),
        }
        self.streams_mut().pump(&exchanges.milestones);
    }

    /// The headers for a request that an `http` step is about to make in this session.
    pub(super) fn lend_headers(
        &mut self,
        method: &str,
        message: &Value,
        credentials: bool,
        milestones: &Milestones,
    ) -> HeaderMap {
        match self {
            Self::Streamable(streamable) => streamable.note_step(method, credentials),
            Self::Sse(sse) => sse.note_step(message),
        }
        self.streams()
            .headers(method, message, credentials, milestones)
    }

    /// What HTTP knows of why a reply is missing.
    pub(super) fn explain(&self, lost: WaitError) -> Option<String> {
        let absence = self.endpoint().absence();
        let waited = match (lost, &absence) {
            (WaitError::Gone, None) => return self.streams().failure().map(str::to_owned),
            (WaitError::Gone, Some(absence)) => {
                return Some(format!("{absence}, and {}", self.streams().failure()?));
            }
            (WaitError::Timeout(waited), _) => text::duration(waited),
            (WaitError::Rejected | WaitError::Unreadable(_), _) => return None,
        };
        if let Some(absence) = absence {
            return Some(format!("timeout: after {waited}, {absence}"));
        }
        let Self::Sse(sse) = self else { return None };
        let place = sse.misplaced_reply()?;
        Some(format!(
            "timeout: no reply came in a `message` event within {waited}, but one came {place}, which clients do not read"
        ))
    }
}
