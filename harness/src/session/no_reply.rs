//! Finding out why an answer never came.

use std::rc::Rc;
use std::time::Duration;

use super::handle::Condition;
use super::{Exchange, Message, WaitError};
use crate::protocol::Level;
use crate::rules::{Rule, Violation};
use crate::run_log::Frame;
use crate::text;
use crate::transport::Exit;

/// What became of a request that got no reply.
pub(crate) struct NoReply {
    pub message: String,
    /// Set when the evidence points at one cause.
    pub hint: Option<&'static str>,
    pub frames: Vec<Frame>,
    /// The rule whose violation lost the reply, and the level of that violation.
    pub cause: Option<(&'static Rule, Level)>,
}

impl NoReply {
    pub(crate) fn violation(&self, subject: &str) -> Violation {
        Violation {
            frames: self.frames.clone(),
            hint: self.hint.map(str::to_owned),
            ..Violation::new(subject, &self.message)
        }
    }

    /// The rule that has already failed for this.
    pub(crate) fn failed_rule(&self) -> Option<&'static Rule> {
        self.cause
            .filter(|(_, level)| *level == Level::Must)
            .map(|(rule, _)| rule)
    }
}

/// What was seen of a server that owed a reply, before it was stopped.
pub(super) struct Circumstances {
    pub before: Condition,
    /// How its process ended by itself.
    pub exit: Option<Exit>,
    /// Its process has written nothing at all.
    pub is_mute: bool,
    pub is_task_running: bool,
    /// Its notifications and requests since the request was sent.
    pub sent_meanwhile: Vec<Rc<Message>>,
}

const NOT_A_SERVER: &str = "it ended without an error: check that this command really starts the server, and that the server reads stdin";
const CLOSED_STDOUT: &str = "look for code that closes or redirects stdout";
const ENDLESS_TASK: &str = "if the work really takes longer, raise `--timeout` or the step's `timeout`; otherwise look for a path on which the task gets no terminal status";
const ASKED_FIRST: &str = "answer `initialize` at once, and send requests only after `notifications/initialized`: a handler that waits for the client blocks the loop that would read its answer";
const NOT_FLUSHED: &str =
    "flush stdout after every message, and read stdin line by line rather than to its end";
const MUTE: &str = "it wrote nothing, so it may be waiting for `Content-Length` headers, which MCP does not have: read one message from each line. Otherwise read its stderr, and run the same command by hand";

/// A message, and a hint if the evidence points at one cause.
type Explanation = (String, Option<&'static str>);

/// For a server that has been stopped since, so that a reply which it held back has come.
pub(super) fn explain(exchange: &Exchange, lost: WaitError, seen: &Circumstances) -> Explanation {
    let method = &exchange.request.method;
    match (lost, seen.exit) {
        (WaitError::Unreadable(rule), _) => {
            let id = rule.id;
            (
                format!("the reply to {method} cannot be read, as it breaks {id}"),
                Some(rule.hint),
            )
        }
        (WaitError::Rejected, _) => {
            let how = "answered with an error that has no id";
            (
                format!("the server could not read the request for {method}, and {how}"),
                None,
            )
        }
        (WaitError::Gone, _) if seen.before.is_stopping => (
            format!("{method} was not answered before the server was stopped"),
            None,
        ),
        (WaitError::Gone, Some(exit)) => {
            let did_nothing = exit == Exit::Status(0) && !seen.before.has_replied;
            let message = format!("the server {exit} before answering {method}");
            (message, did_nothing.then_some(NOT_A_SERVER))
        }
        (WaitError::Gone, None) => {
            let message = format!("the server closed its stdout before answering {method}");
            (message, Some(CLOSED_STDOUT))
        }
        (WaitError::Timeout(waited), _) => explain_timeout(exchange, waited, seen),
    }
}

fn explain_timeout(exchange: &Exchange, waited: Duration, seen: &Circumstances) -> Explanation {
    let (method, waited) = (&exchange.request.method, text::duration(waited));
    if seen.is_task_running {
        let message = format!("timeout: the call became a task, which did not end within {waited}");
        return (message, Some(ENDLESS_TASK));
    }
    let mut message = format!("timeout: {method} was not answered within {waited}");
    let mut sent = seen.sent_meanwhile.iter().map(|message| &message.value);
    if method == "initialize"
        && let Some(asked) = sent.find_map(|it| it.get("id").and(it["method"].as_str()))
    {
        let asked = text::clip(asked, 100);
        message += &format!(
            ": the server sent {asked} first, and seems to wait for that before it answers"
        );
        return (message, Some(ASKED_FIRST));
    }
    if exchange.is_answered() {
        return (
            message + ", but only once stdin was closed",
            Some(NOT_FLUSHED),
        );
    }
    (message, seen.is_mute.then_some(MUTE))
}

/// The `recent` frames from the one before `request` on.
pub(super) fn frames_around(request: &Frame, mut recent: Vec<Frame>) -> Vec<Frame> {
    match recent.iter().position(|frame| frame.is(request)) {
        Some(position) => drop(recent.drain(..position.saturating_sub(1))),
        None => recent.insert(0, request.clone()),
    }
    recent
}
