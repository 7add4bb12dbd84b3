//! Passing what is sent and what arrives through the parts of a session. Nothing here waits.

use std::rc::Rc;
use std::slice;

use serde_json::{Value, json};

use super::decode::{Decoded, Decoder};
use super::exchange::{Exchange, Message};
use super::exchanges::Exchanges;
use super::http::Http;
use super::inbox::Inbox;
use super::lifetime::{self, Lifetime, StdinReaders};
use super::milestones::Milestones;
use super::observer::Observer;
use super::tasks::FollowedCalls;
use super::{Client, Draft, Limits, Setup, outbound};
use crate::rules::{Flaw, Framing, Traffic, When};
use crate::run_log::{Direction, Frame};
use crate::text;
use crate::transport::{Delivery, Event, Link, StopBy};

/// Clear of the small ids that cases choose.
const FIRST_ID: u64 = 101;

/// Only `handle` can reach it.
pub(super) struct State {
    pub client: Client,
    pub exchanges: Exchanges,
    /// `None` on stdio.
    pub http: Option<Http>,
    pub tasks: FollowedCalls,
    pub inbox: Inbox,
    pub lifetime: Lifetime,
    link: Rc<Link>,
    observer: Rc<Observer>,
    limits: Limits,
    decoder: Decoder,
    /// What has been written since the last newline.
    unfinished_input: Vec<u8>,
    next_id: u64,
    stdin_readers: Option<StdinReaders>,
}

impl State {
    pub(super) fn new(link: Rc<Link>, observer: Rc<Observer>, setup: Setup) -> Self {
        let milestones = Milestones::new(setup.revision, setup.claimed);
        let http = Http::open(&link, &observer, &setup, &milestones);
        Self {
            client: setup.client,
            exchanges: Exchanges::new(milestones, observer.clone()),
            next_id: FIRST_ID + http.as_ref().map_or(0, Http::id_offset),
            http,
            tasks: FollowedCalls::default(),
            inbox: Inbox::default(),
            lifetime: Lifetime::default(),
            link,
            observer,
            limits: setup.limits,
            decoder: Decoder::new(setup.limits),
            unfinished_input: Vec::new(),
            stdin_readers: None,
        }
    }

    pub(super) fn is_gone(&self) -> bool {
        self.lifetime.output_closed || self.http.as_ref().is_some_and(Http::has_failed)
    }

    /// Whether the server has to answer whatever is asked next.
    pub(super) fn is_ready(&self) -> bool {
        let is_open = self.exchanges.milestones.is_open(self.observer.revision());
        is_open && self.unfinished_input.is_empty() && !self.lifetime.is_stopping
    }

    pub(super) fn can_send(&self) -> bool {
        !self.lifetime.is_stopping && !self.is_gone()
    }

    pub(super) fn request(&mut self, mut draft: Draft) -> Rc<Exchange> {
        if draft.id.is_none() {
            draft.id = Some(self.next_id.into());
            self.next_id += 1;
        }
        if self.exchanges.milestones.planned().is_modern() && !draft.without_meta {
            self.add_meta(draft.params.get_or_insert_with(|| json!({})));
        }
        let line = draft.line();
        let mut exchanges = match draft.split {
            Some(size) => {
                let pieces = line.as_bytes().chunks(size);
                pieces
                    .flat_map(|piece| self.write(piece, Delivery::Alone))
                    .collect()
            }
            None => self.write(line.as_bytes(), Delivery::Joined),
        };
        exchanges
            .pop()
            .expect("a finished line that is no notification or response is an exchange")
    }

    pub(super) fn add_meta(&self, params: &mut Value) {
        let extension = self.http.as_ref().and_then(Http::login_extension);
        let meta = self.client.meta(self.exchanges.milestones.planned());
        outbound::add_meta(params, meta, extension);
    }

    /// Returns the exchanges that these bytes complete.
    pub(super) fn write(&mut self, bytes: &[u8], delivery: Delivery) -> Vec<Rc<Exchange>> {
        if let Some(process) = self.link.process() {
            process.send(bytes.to_vec(), delivery);
        }
        let mut exchanges = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let Some(end) = piece.strip_suffix(b"\n") else {
                self.unfinished_input.extend(piece);
                break;
            };
            let mut line = std::mem::take(&mut self.unfinished_input);
            line.extend(end);
            let text = String::from_utf8_lossy(&line);
            let frame = self.observer.transcribe(Direction::Sent, &text, None);
            let completed = self.exchanges.track_line(&line, &frame);
            // A POST carries a whole line.
            if let Some(http) = &mut self.http {
                http.post(line, frame, &completed, &self.exchanges.milestones);
            }
            exchanges.extend(completed);
        }
        exchanges
    }

    /// Takes each call that is a task as far as its replies and the clock allow.
    pub(super) fn follow_tasks(&mut self) {
        let can_send = self.can_send();
        for (call, draft) in self.tasks.advance(can_send, &mut self.client) {
            let request = self.request(draft);
            self.tasks.note_request(&call, request);
        }
    }

    /// Begins to stop the server, or goes on with a stronger means.
    pub(super) fn stop(&mut self, means: StopBy) {
        if !self.lifetime.is_stopping && self.lifetime.exit.is_none() {
            if let Some(process) = self.link.process() {
                lifetime::observe_process(process, self.stdin_readers.as_ref(), &self.observer);
            }
            self.observer.observe(Traffic::Closing, &[]);
        }
        self.lifetime.is_stopping = true;
        if self.lifetime.exit.is_some() {
            return;
        }
        self.lifetime.is_signalled |= means != StopBy::Eof;
        if let Some(http) = &mut self.http {
            http.stop(means, &self.exchanges.milestones);
        }
        if let Some(process) = self.link.process() {
            means.apply(process);
        }
    }

    pub(super) fn receive(&mut self, event: Event) {
        // A line that a signal cut short is no fault, and the rest of an endless one is no second fault.
        let may_break_off = || self.lifetime.is_signalled || self.observer.is_unreadable();
        match event {
            Event::Line { terminated, .. } | Event::Overlong { terminated, .. }
                if !terminated && may_break_off() => {}
            Event::Line { bytes, terminated } => self.receive_line(bytes, terminated),
            Event::Overlong {
                start,
                length,
                terminated,
            } => {
                let text = format!("{}…", text::head(&String::from_utf8_lossy(&start), 200));
                let frame = self.observer.transcribe(Direction::Received, &text, None);
                let event = Framing::Overlong {
                    length,
                    limit: self.limits.message,
                    is_terminated: terminated,
                };
                self.observer.observe(event, &[frame]);
            }
            #[cfg(feature = "http")]
            Event::Stream(number, event) => self.receive_http(number, event),
            #[cfg(feature = "http")]
            Event::StrayedReply => {
                if let Some(Http::Sse(sse)) = &self.http {
                    sse.note_strayed_reply();
                }
            }
            Event::OutputClosed => self.end_output(),
            Event::Exited(exit) => {
                self.end_output();
                self.lifetime.exit = Some(exit);
            }
        }
        if self.stdin_readers.is_none() && self.exchanges.milestones.has_reply() {
            self.stdin_readers = self.link.process().map(StdinReaders::of);
        }
    }

    fn receive_line(&mut self, bytes: Vec<u8>, is_terminated: bool) {
        // A flood that ends in mid-line is no second fault. A whole message still shows that only its newline was missing.
        if !is_terminated && self.lifetime.is_abandoned && !bytes.trim_ascii_end().ends_with(b"}") {
            return;
        }
        for decoded in self.decoder.line(bytes) {
            self.accept(decoded, is_terminated, None);
        }
        self.exchanges
            .unmatched
            .note_unfinished(self.decoder.unfinished());
    }

    #[cfg(feature = "http")]
    fn receive_http(&mut self, number: u64, event: crate::transport::http::StreamEvent) {
        let Some(http) = &mut self.http else { return };
        let arrival = http.receive(number, event, &self.exchanges);
        if let Some(decoded) = arrival.messages {
            self.observer.recorder().is_out_of_order = arrival.is_out_of_order;
            self.accept(decoded, true, Some(number));
            self.observer.recorder().is_out_of_order = false;
        }
        if let Some(http) = &mut self.http {
            http.settle(number, arrival.body.as_deref(), &mut self.exchanges);
        }
    }

    fn end_output(&mut self) {
        if self.lifetime.output_closed {
            return;
        }
        self.lifetime.output_closed = true;
        if let Some(decoded) = self.decoder.finish() {
            self.accept(decoded, true, None);
        }
        self.exchanges.resolve_unmatched(true);
        self.observer.observe(Traffic::Ended, &[]);
    }

    /// Takes a line, or what the HTTP response with the number `stream` has brought.
    fn accept(&mut self, mut decoded: Decoded, is_terminated: bool, stream: Option<u64>) {
        let requests = self.exchanges.unanswered().map(|it| &it.request);
        let reads = requests.filter(|request| request.method == "resources/read");
        let shown = decoded.leave_out_contents(&reads.map(|it| &it.id).collect::<Vec<_>>());
        let shown = shown.as_deref().unwrap_or(&decoded.text);
        let frame = self
            .observer
            .transcribe(Direction::Received, shown, decoded.values.first());
        let frames = slice::from_ref(&frame);
        if !decoded.values.is_empty() {
            self.observer
                .observe(Framing::Readable { is_terminated }, frames);
            self.observer.observe(Traffic::Line(&decoded.text), frames);
        }
        for flaw in &decoded.flaws {
            self.observe_flaw(flaw, frames);
            match flaw {
                // What looked like the start of a garbled reply has been completed by later lines.
                Flaw::SpreadOverLines => self.exchanges.unmatched.forget_garbled(),
                // Over HTTP the end of its response shows that a request has had no reply.
                // Beside a whole message, only the start of another one is a lost reply.
                Flaw::Junk(junk)
                    if stream.is_none() && (decoded.values.is_empty() || junk.starts_with('{')) =>
                {
                    self.exchanges.unmatched.note_junk(junk);
                }
                _ => {}
            }
        }
        for value in decoded.values {
            let messages = match value {
                Value::Array(batch) => {
                    self.observer.observe(Traffic::Batch(&batch), frames);
                    batch
                }
                message => vec![message],
            };
            let weight = decoded.weight / messages.len().max(1);
            for value in messages.into_iter().filter(Value::is_object) {
                self.route(Message::new(value, frame.clone(), weight), stream);
            }
        }
    }

    fn observe_flaw(&self, flaw: &Flaw, frames: &[Frame]) {
        let has_replied = self.exchanges.milestones.has_reply();
        let when = if self.lifetime.is_stopping {
            When::Shutdown
        } else if !has_replied {
            When::StartUp
        } else if let Some(exchange) = self.exchanges.pending().next() {
            When::Before(&exchange.request.method)
        } else {
            When::BetweenRequests
        };
        self.observer.observe(
            Framing::Flawed {
                flaw,
                when,
                has_replied,
            },
            frames,
        );
    }

    fn route(&mut self, mut message: Message, stream: Option<u64>) {
        let mut posted = None;
        if let (Some(http), Some(number)) = (&mut self.http, stream) {
            if !http.place(number, &message, &self.exchanges) {
                return;
            }
            posted = http.posted(number);
        }
        let has = |member: &str| message.value.get(member).is_some();
        if has("result") || has("error") || !has("method") {
            return self.exchanges.pair(message, posted, self.limits.message);
        }
        let frames = [message.frame.clone()];
        let traffic = Traffic::ServerInitiated {
            message: &message.value,
            frame: &message.frame,
        };
        message.reported = self.observer.observe(traffic, &frames);
        self.answer(&message.value);
        let count = self.inbox.received() + 1;
        self.observer
            .observe(Framing::ServerInitiated { count }, &frames);
        self.inbox.push(message, self.limits.message);
    }

    fn answer(&mut self, request: &Value) {
        let (Some(method), Some(id)) = (request["method"].as_str(), request.get("id")) else {
            return;
        };
        if self.lifetime.is_stopping {
            self.lifetime.asked_after_eof |= method != "ping";
            return;
        }
        // Answers would pile up for a server that asks without ever reading.
        let backlog = self.link.process().map_or(0, |process| process.backlog());
        if backlog > self.limits.message || method.starts_with("notifications/") {
            return;
        }
        if let Some(mut answer) = self.client.answer(request) {
            answer["jsonrpc"] = json!("2.0");
            answer["id"] = id.clone();
            self.write(format!("{answer}\n").as_bytes(), Delivery::Joined);
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.observer.end_transcript(self.lifetime.exit);
    }
}
