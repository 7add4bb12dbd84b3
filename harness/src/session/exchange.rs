//! A request, and the reply that it may get.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use crate::json::Packed;
use crate::protocol::Level;
use crate::rules::{Reported, Request, Rule};
use crate::run_log::Frame;

/// A reply that takes more memory than this is kept packed, since several may be waiting to be judged.
const HEAVY_REPLY: usize = 1 << 20;

/// A position in the order of all events, across sessions.
pub(super) fn next_sequence() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Something sent that may be answered: a request, or invalid input.
#[derive(Debug)]
pub(crate) struct Exchange {
    pub request: Request,
    pub sequence: u64,
    /// The value of a heavy reply is beside the message instead of in it.
    reply: OnceCell<(Rc<Message>, Option<Packed>)>,
    /// Whether the server owes a reply. It does not for invalid input, a subscription or a cancelled request.
    is_pending: Cell<bool>,
}

/// A message from the server.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub value: Value,
    pub frame: Frame,
    pub sequence: u64,
    /// The places in it that a rule has already reported.
    pub reported: Vec<Reported>,
    /// An estimate of its size in memory.
    pub(super) weight: usize,
}

impl Exchange {
    pub(super) fn new(request: Request, is_pending: bool) -> Rc<Self> {
        Rc::new(Self {
            request,
            sequence: next_sequence(),
            reply: OnceCell::new(),
            is_pending: Cell::new(is_pending),
        })
    }

    /// Only the first reply is kept.
    pub(super) fn set_reply(&self, mut reply: Rc<Message>) {
        self.release();
        let is_heavy = reply.weight > HEAVY_REPLY;
        let packed = is_heavy.then(|| Packed::new(&Rc::make_mut(&mut reply).value.take()));
        let _ = self.reply.set((reply, packed));
    }

    /// A heavy reply is parsed again on each call.
    pub(crate) fn reply(&self) -> Option<Rc<Message>> {
        Some(match self.reply.get()? {
            (reply, None) => reply.clone(),
            (reply, Some(packed)) => Rc::new(Message {
                value: packed.unpack(),
                ..Message::clone(reply)
            }),
        })
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.reply.get().is_some()
    }

    /// The reply's position in the order of all events.
    pub(crate) fn answered_at(&self) -> Option<u64> {
        self.reply.get().map(|(reply, _)| reply.sequence)
    }

    /// Stops expecting a reply. One that still comes is paired as usual.
    pub(crate) fn release(&self) {
        self.is_pending.set(false);
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.is_pending.get()
    }

    /// No valid request has a null id.
    pub(super) fn is_invalid_input(&self) -> bool {
        self.request.id.is_null()
    }

    /// The request's frame, and the reply's if there is one.
    pub(crate) fn frames(&self) -> Vec<Frame> {
        [self.request.frame.clone()]
            .into_iter()
            .chain(self.reply.get().map(|(reply, _)| reply.frame.clone()))
            .collect()
    }
}

impl Message {
    pub(super) fn new(value: Value, frame: Frame, weight: usize) -> Self {
        Self {
            value,
            frame,
            sequence: next_sequence(),
            reported: Vec::new(),
            weight,
        }
    }

    /// A null `error` beside a result breaks a rule, and is otherwise taken as it was meant.
    pub(crate) fn error(&self) -> Option<&Value> {
        self.value.get("error").filter(|error| !error.is_null())
    }

    pub(crate) fn result(&self) -> Option<&Value> {
        self.value.get("result").filter(|_| self.error().is_none())
    }

    /// The rule that has reported `pointer`, or a place around it, at `level` or above.
    pub(crate) fn reported_at(&self, pointer: &str, level: Level) -> Option<&'static Rule> {
        let covers = |reported: &&Reported| {
            reported.level >= level
                && pointer
                    .strip_prefix(&reported.pointer)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.reported
            .iter()
            .find(covers)
            .map(|reported| reported.rule)
    }
}
