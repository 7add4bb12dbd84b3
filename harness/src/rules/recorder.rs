//! Showing one connection's events to the rules, and keeping what they find.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::Value;

use super::content::Monitor;
use super::ids::IdRules;
use super::{Event, Notes, Request, Rule, Traffic, Violation, framing, lifetime, paging};
use crate::protocol::{Level, Revision};
use crate::run_log::{Frame, Observations, RuleViolation, Subject, TELLING_BYTES, wording};
use crate::text;

/// Distinct subjects kept for one rule: enough for a fault in each of 10,000 tools.
const MAX_SUBJECTS: usize = 20_000;

/// How many violations of one rule keep their frames and stderr.
const WITH_EVIDENCE: usize = 10;

/// Far more than the core suite can give rise to.
const MAX_WORDINGS: usize = 200;

pub(crate) struct Recorder {
    content: Monitor,
    #[cfg(feature = "http")]
    http: super::http::HttpRules,
    ids: IdRules,
    notes: Notes,
    observations: Observations,
    /// For each rule, the highest level at which each subject has been recorded. Repeats add nothing.
    subjects: HashMap<&'static str, HashMap<Subject, Level>>,
    /// The id of the running case.
    pub during: Option<String>,
    /// That case sends what a server may be unable to read.
    pub sends_edge_case_input: bool,
    /// The harness has sent something that no server has to cope with.
    pub sent_invalid_input: bool,
    pub stopped_with_requests_pending: bool,
    /// The message being shown came on a stream that is not in order with the replies.
    pub is_out_of_order: bool,
}

/// A rule's violation at one place of a message, which a built-in case then does not report again.
#[derive(Clone, Debug)]
pub(crate) struct Reported {
    pub rule: &'static Rule,
    pub level: Level,
    pub pointer: String,
}

impl Recorder {
    pub(crate) fn new(notes: Notes) -> Self {
        Self {
            content: Monitor::default(),
            #[cfg(feature = "http")]
            http: Default::default(),
            ids: IdRules::default(),
            notes,
            observations: Observations::default(),
            subjects: HashMap::new(),
            during: None,
            sends_edge_case_input: false,
            sent_invalid_input: false,
            stopped_with_requests_pending: false,
            is_out_of_order: false,
        }
    }

    /// The revision in force, which follows a counter-offer.
    pub(crate) fn revision(&self) -> Revision {
        self.notes.revision
    }

    /// In another era the conversation starts anew, so what was learnt of the old one does not carry over.
    pub(crate) fn switch_to(&mut self, revision: Revision) {
        if revision.era() != self.notes.revision.era() {
            self.content = Monitor::default();
            self.notes.judged.clear();
        }
        self.notes.revision = revision;
    }

    /// The rule whose violation means that no further reply can be read or trusted, and the level that it has.
    pub(crate) fn fatal(&self) -> Option<(&'static Rule, Level)> {
        let rule = self.notes.fatal?;
        let violation = self.in_context(rule.complete(Violation::new("", "")));
        Some((rule, violation.effective_level()))
    }

    /// `frames` is the evidence for a violation that brings none of its own.
    pub(crate) fn observe(
        &mut self,
        event: Event<'_>,
        frames: &[Frame],
        stderr: &dyn Fn() -> Vec<String>,
    ) -> Vec<Reported> {
        if let Event::Traffic(Traffic::Response {
            message,
            request: Some(request),
            frame,
        }) = event
        {
            let wording = self.wording_of(request, message, frame);
            self.observations.wordings.extend(wording);
        }
        let notes = &mut self.notes;
        notes.now = Instant::now();
        match event {
            Event::Traffic(traffic) => {
                match traffic {
                    Traffic::Listing(listing) => paging::walked(listing, notes),
                    Traffic::SentRequest(request) if request.method == "tools/call" => {
                        let tool = request.params["name"].as_str().map(str::to_owned);
                        self.observations.called_tools.extend(tool);
                    }
                    _ => {}
                }
                self.content.observe(traffic, notes);
            }
            Event::Framing(event) => framing::observe(event, notes),
            Event::Pairing(event) => self.ids.observe(event, frames, notes),
            #[cfg(feature = "http")]
            Event::Http(request, event) => self.http.observe(request, event, notes),
            Event::Process(event) => lifetime::observe(event, notes),
            Event::CursorRefused { method } => paging::cursor_refused(method, notes),
        }
        self.keep_violations(frames, stderr)
    }

    /// For the rules that only the runner or a case can judge, such as that a request was answered in time.
    pub(crate) fn record(
        &mut self,
        rule: &'static Rule,
        violation: Option<Violation>,
        stderr: &dyn Fn() -> Vec<String>,
    ) {
        match violation {
            Some(violation) => self.notes.broke(rule, violation),
            None => self.notes.held(rule),
        }
        self.keep_violations(&[], stderr);
    }

    /// The running case sent edge-case input, and its reply never came.
    pub(crate) fn note_unanswered_case(&mut self) {
        self.observations.unanswered_case.clone_from(&self.during);
    }

    /// Hands over what has been seen since the last call.
    pub(crate) fn take(&mut self) -> Observations {
        self.subjects.clear();
        let mut observations = std::mem::take(&mut self.observations);
        observations
            .checked
            .extend(self.notes.judged.drain().map(str::to_owned));
        observations.not_checked.append(&mut self.notes.not_checked);
        observations
    }

    /// The core suite sends the same requests to every server, so its refusals can be compared across servers.
    /// Of an opening's result, the order and spacing of its first member can.
    fn wording_of(
        &self,
        request: &Request,
        reply: &Value,
        frame: &Frame,
    ) -> Option<(String, String)> {
        let is_core = self
            .during
            .as_ref()
            .map_or(request.method != "tools/call", |case| {
                case.starts_with("core/")
            });
        if !is_core
            || self.stopped_with_requests_pending
            || self.observations.wordings.len() >= MAX_WORDINGS
        {
            return None;
        }
        let Some(wording) = wording(reply, TELLING_BYTES) else {
            let is_opening = ["initialize", "server/discover"].contains(&&*request.method);
            return is_opening
                .then(|| ("opening".to_owned(), text::head(&frame.text, 12).to_owned()));
        };
        let params = request.params.as_object().into_iter().flatten();
        let params = params
            .filter(|(name, _)| *name != "_meta")
            .map(|(name, value)| format!(" {name}={value}"));
        let request = format!("{}{}", request.method, String::from_iter(params));
        Some((text::head(&request, 80).to_owned(), wording))
    }

    fn in_context(&self, violation: Violation) -> Violation {
        Violation {
            during: self.during.clone(),
            after_invalid_input: self.sent_invalid_input,
            after_stop_with_requests_pending: self.stopped_with_requests_pending,
            ..violation
        }
    }

    fn keep_violations(
        &mut self,
        frames: &[Frame],
        stderr: &dyn Fn() -> Vec<String>,
    ) -> Vec<Reported> {
        let mut reported = Vec::new();
        for (rule, violation) in std::mem::take(&mut self.notes.violations) {
            if rule.needs_order && self.is_out_of_order {
                continue;
            }
            let mut violation = self.in_context(rule.complete(violation));
            let level = violation.effective_level();
            reported.extend(violation.pointer.clone().map(|pointer| Reported {
                rule,
                level,
                pointer,
            }));
            let subjects = self.subjects.entry(rule.id).or_default();
            if subjects.len() >= MAX_SUBJECTS && !subjects.contains_key(&violation.subject) {
                violation.subject = "(too many to list)".into();
            }
            if subjects.get(&violation.subject) >= Some(&level) {
                continue;
            }
            subjects.insert(violation.subject.clone(), level);
            if subjects.len() > WITH_EVIDENCE {
                violation.frames.clear();
            } else {
                violation.stderr = stderr();
                if violation.frames.is_empty() {
                    violation.frames = frames.to_vec();
                }
            }
            let rule = rule.id.to_owned();
            self.observations
                .violations
                .push(RuleViolation { rule, violation });
        }
        reported
    }
}
