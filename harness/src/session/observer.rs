//! Where every frame and every event of a connection goes: to the transcript, and to the rules.

use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;

use serde_json::Value;

use super::Transcript;
use crate::protocol::Revision;
use crate::rules::{Event, Notes, Recorder, Reported, Rule, Violation};
use crate::run_log::{Direction, Frame};
use crate::stderr;
use crate::transport::{Exit, Link};

const RECENT_FRAMES: usize = 4;

/// The parts of a session share it, as they would a logger. It never calls them back.
pub(super) struct Observer {
    /// For the stderr that goes with a violation.
    link: Rc<Link>,
    recorder: RefCell<Recorder>,
    recent: RefCell<VecDeque<Frame>>,
    transcript: RefCell<Option<Transcript>>,
}

impl Observer {
    pub(super) fn new(link: Rc<Link>, notes: Notes, transcript: Option<Transcript>) -> Self {
        Self {
            link,
            recorder: Recorder::new(notes).into(),
            recent: RefCell::default(),
            transcript: transcript.into(),
        }
    }

    /// Every frame in either direction passes through here. `reply` is the server's message in `text`, if any.
    pub(super) fn transcribe(
        &self,
        direction: Direction,
        text: &str,
        reply: Option<&Value>,
    ) -> Frame {
        if let Some(transcript) = &mut *self.transcript.borrow_mut() {
            transcript.frame(direction, text, self.recorder().during.as_deref());
        }
        let frame = Frame {
            wording: reply.and_then(Frame::wording_of),
            ..Frame::new(direction, text)
        };
        let mut recent = self.recent.borrow_mut();
        if recent.len() == RECENT_FRAMES {
            recent.pop_front();
        }
        recent.push_back(frame.clone());
        frame
    }

    pub(super) fn end_transcript(&self, exit: Option<Exit>) {
        if let Some(mut transcript) = self.transcript.take() {
            transcript.end(&self.link.stderr(), exit);
        }
    }

    pub(super) fn recent_frames(&self) -> Vec<Frame> {
        self.recent.borrow().iter().cloned().collect()
    }

    /// Shows an event to the rules. `frames` is the evidence for a violation that brings none.
    pub(super) fn observe<'a>(
        &self,
        event: impl Into<Event<'a>>,
        frames: &[Frame],
    ) -> Vec<Reported> {
        self.recorder()
            .observe(event.into(), frames, &|| self.stderr_lines())
    }

    pub(super) fn record(&self, rule: &'static Rule, violation: Option<Violation>) {
        self.recorder()
            .record(rule, violation, &|| self.stderr_lines());
    }

    pub(super) fn stderr_lines(&self) -> Vec<String> {
        stderr::excerpt(&self.link.stderr().tail)
    }

    pub(super) fn recorder(&self) -> RefMut<'_, Recorder> {
        self.recorder.borrow_mut()
    }

    /// The revision in force, which follows a counter-offer.
    pub(super) fn revision(&self) -> Revision {
        self.recorder().revision()
    }

    /// Whether the server has done something after which no reply can be read or trusted.
    pub(super) fn is_unreadable(&self) -> bool {
        self.recorder().fatal().is_some()
    }
}
