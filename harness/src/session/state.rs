//! Everything that is known about one connection.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::decode::Decoder;
use super::exchange::{Blame, Exchange, Message};
use super::http::Http;
use super::pairing::Doubts;
use super::{Client, Limits, Record, Setup, Transcript};
use crate::protocol::{Level, Revision};
use crate::rules::{Breach, Monitor, Notes, Rule, Traffic, lifetime};
use crate::text;
use crate::transport::{Exit, Link};
use crate::verdict::{Direction, Frame};

const RECENT_FRAMES: usize = 4;
const STDERR_LINES: usize = 8;

pub(super) struct State {
    pub link: Box<dyn Link>,
    pub http: Http,
    pub limits: Limits,
    /// The watchdog on a reply.
    pub timeout: Duration,
    /// Shared by the whole run, so that endless lists cannot fill memory side by side.
    pub heavy_lists: std::sync::Arc<tokio::sync::Mutex<()>>,
    pub client: Client,
    /// The revision that the harness means to speak.
    pub planned: Revision,
    /// Whether the server has named that revision as its own before.
    pub claimed: bool,

    monitor: Monitor,
    pub notes: Notes,
    pub record: Record,
    /// The id of the running case.
    pub during: Option<String>,
    /// Set once the harness has done something that no server need cope with.
    pub tainted: bool,
    /// Set once the harness has ended the conversation with requests in flight.
    pub cut_off: bool,
    /// Whether the running case sends what a server may be unable to read.
    pub straining: bool,
    /// Set once the server has said that it could not read such a request.
    pub rejected: bool,
    pub recent: VecDeque<Frame>,
    transcript: Option<Transcript>,

    pub decoder: Decoder,
    /// What has been written since the last newline.
    pub unfinished_input: Vec<u8>,
    pub next_id: u64,
    /// Requests without a reply, oldest first.
    pub pending: VecDeque<Rc<Exchange>>,
    /// Fingerprints of the ids that have been answered.
    pub answered: HashSet<u64>,
    /// The latest invalid input, which any reply without a request may answer.
    pub invalid: Option<Rc<Exchange>>,
    pub last_notification: Option<(String, Frame)>,
    pub doubts: Doubts,
    /// The latest notifications and requests from the server, and how many there have been.
    pub unasked: VecDeque<Rc<Message>>,
    pub unasked_weight: usize,
    pub unasked_count: usize,

    /// The first successful `initialize` or `server/discover`.
    pub opening: Option<Rc<Exchange>>,
    pub sent_initialized: bool,
    /// A request without modern `_meta` may have put a stateless process into the other era.
    pub era_in_doubt: bool,
    pub has_replied: bool,
    /// What shared its stdin when it first replied: the server itself, behind any wrappers.
    pub first_readers: Option<Vec<(i32, String)>>,
    pub has_given_result: bool,
    /// It has given a result since its opening was complete.
    pub has_served: bool,
    /// It went away by itself while it owed an answer.
    pub has_died: bool,
    /// It answered `initialize` with a version that is unknown here.
    pub speaks_unknown: bool,
    /// The rule whose breach makes further waiting pointless.
    pub broken: Option<&'static Rule>,
    pub closing: bool,
    /// The server has sent a request, other than a ping, that came too late to be answered.
    pub asked_after_eof: bool,
    /// The server is being stopped because it has failed already.
    pub abandoned: bool,
    pub signalled: bool,
    pub output_closed: bool,
    pub exit: Option<Exit>,
}

impl State {
    pub(super) fn new(link: Box<dyn Link>, setup: Setup) -> Self {
        Self {
            link,
            http: Http::default(),
            limits: setup.limits,
            timeout: setup.timeout,
            heavy_lists: setup.heavy_lists,
            client: setup.client,
            planned: setup.revision,
            claimed: setup.claimed,
            monitor: Monitor::default(),
            notes: Notes::new(setup.revision, setup.transport, setup.limits.schemas),
            record: Record::default(),
            during: None,
            tainted: false,
            cut_off: false,
            straining: false,
            rejected: false,
            recent: VecDeque::new(),
            transcript: setup.transcript,
            decoder: Decoder::new(setup.limits),
            unfinished_input: Vec::new(),
            // Clear of the small ids that cases choose.
            next_id: 101,
            pending: VecDeque::new(),
            answered: HashSet::new(),
            invalid: None,
            last_notification: None,
            doubts: Doubts::default(),
            unasked: VecDeque::new(),
            unasked_weight: 0,
            unasked_count: 0,
            opening: None,
            sent_initialized: false,
            era_in_doubt: false,
            has_replied: false,
            first_readers: None,
            has_given_result: false,
            has_served: false,
            has_died: false,
            speaks_unknown: false,
            broken: None,
            closing: false,
            asked_after_eof: false,
            abandoned: false,
            signalled: false,
            output_closed: false,
            exit: None,
        }
    }

    /// Carries on in another revision, keeping only what was found that holds there too.
    pub(super) fn switch_to(&mut self, revision: Revision) {
        self.planned = revision;
        self.monitor = Monitor::default();
        self.notes = Notes::new(revision, self.notes.transport, self.notes.budget);
        self.record
            .entries
            .retain(|entry| self.notes.applies(entry.rule));
    }

    /// Every frame in either direction passes through here.
    pub(super) fn transcribe(&mut self, direction: Direction, text: &str) -> Frame {
        if let Some(transcript) = &mut self.transcript {
            transcript.frame(direction, text, self.during.as_deref());
        }
        let frame = Frame::new(direction, text);
        if self.recent.len() == RECENT_FRAMES {
            self.recent.pop_front();
        }
        self.recent.push_back(frame.clone());
        frame
    }

    /// Shows an event to the rules. `frames` is the evidence for a breach that brings none.
    pub(super) fn observe(&mut self, traffic: Traffic<'_>, frames: &[Frame]) -> Vec<Blame> {
        self.monitor.observe(traffic, &mut self.notes);
        self.file_notes(frames)
    }

    pub(super) fn breach(&mut self, rule: &'static Rule, breach: Breach) {
        self.notes.broke(rule, breach);
        self.file_notes(&[]);
    }

    fn file_notes(&mut self, frames: &[Frame]) -> Vec<Blame> {
        let mut blamed = Vec::new();
        for (rule, mut breach) in std::mem::take(&mut self.notes.breaches) {
            if (self.cut_off && !lifetime::RULES.iter().any(|own| own.id == rule.id))
                || self.may_be_overtaken(rule)
            {
                continue;
            }
            if breach.frames.is_empty() {
                breach.frames = frames.to_vec();
            }
            if self.tainted {
                breach = breach.at_most(Level::Advice);
            }
            let pointer = breach.pointer.clone();
            let level = self.record.add(rule, breach, self.during.as_deref(), || {
                last_lines(&self.link.stderr().tail)
            });
            blamed.extend(pointer.map(|pointer| Blame {
                rule,
                level,
                pointer,
            }));
        }
        blamed
    }

    /// What a server did with a request that it could not cope with is an effect of that, not a second failure.
    pub(super) fn soften_if_straining(&mut self) {
        if self.straining && self.broken.is_none() {
            let effects = self
                .record
                .entries
                .iter_mut()
                .filter(|entry| entry.during == self.during);
            effects.for_each(|entry| entry.level = Level::Advice);
        }
    }

    pub(super) fn owed(&self) -> impl Iterator<Item = &Rc<Exchange>> {
        self.pending.iter().filter(|exchange| exchange.is_owed())
    }

    pub(super) fn is_gone(&self) -> bool {
        self.output_closed || self.exit.is_some() || self.http.failure.is_some()
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(transcript) = &mut self.transcript {
            transcript.end(&self.link.stderr(), self.exit);
        }
    }
}

pub(crate) fn last_lines(stderr: &str) -> Vec<String> {
    let lines = stderr
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(STDERR_LINES);
    let mut lines: Vec<String> = lines
        .map(|line| text::clip(line, 1000).into_owned())
        .collect();
    lines.reverse();
    lines
}
