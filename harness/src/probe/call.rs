//! Calls and sequences of calls. The same steps are run, reduced and saved.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::facts::Facts;
use super::inputs::Input;
use super::operation::{Kind, Operation};
use super::reply::{Answer, Place, Reply};
use crate::run_log::Frame;

/// Numbers the calls of a run.
pub(super) type CallId = usize;

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub id: CallId,
    pub operation: Rc<Operation>,
    pub input: Input,
    pub links: Vec<Link>,
}

/// An argument whose value came from an earlier call. A replay takes it from there again.
#[derive(Clone, Debug)]
pub(super) struct Link {
    pub argument: String,
    pub from: CallId,
    /// Its place in that call's result, or `None` if it was one of that call's arguments.
    pub place: Option<Place>,
    /// Whether it comes from a record that this run wrote.
    pub is_own: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Call(Call),
    /// Calls that are all sent before any reply is awaited.
    Together(Vec<Call>),
    /// A call that a ping follows after this long.
    Pinged(Call, Duration),
    /// A call that is cancelled a quarter into the time that it usually takes.
    Cancelled(Call, Duration),
    Pause(Duration),
    /// Stops the server and starts it again on the same store.
    Restart,
}

/// What came of a call.
#[derive(Debug)]
pub(super) struct Outcome {
    pub call: Call,
    pub reply: Option<Reply>,
    pub elapsed: Duration,
    pub frames: Vec<Frame>,
    /// What the server wrote to stderr meanwhile.
    pub stderr: String,
    pub ping: Option<Ping>,
    /// Filled in by [`Facts::of`].
    pub facts: OnceCell<Facts>,
}

/// A request that was sent while a call was in flight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ping {
    pub waited: Duration,
    /// Whether it was answered before the call was.
    pub overtook: bool,
}

impl Call {
    pub(super) fn arguments(&self) -> &Value {
        self.input.arguments.as_ref().unwrap_or(&Value::Null)
    }

    /// `` `add` with {"a":1} ``
    pub(super) fn describe(&self) -> String {
        let label = self.operation.label();
        format!("`{label}` with {}", self.input.describe())
    }

    /// Two calls in three ask for progress, so that the rules see a tool both with a token and without.
    pub(super) fn progress_token(&self) -> Option<String> {
        (self.operation.kind == Kind::Tool && !self.id.is_multiple_of(3))
            .then(|| format!("call-{}", self.id))
    }

    /// Whether it may have read data that was there before the run.
    pub(super) fn reads_other_data(&self) -> bool {
        self.links.iter().any(|link| !link.is_own)
    }
}

impl Step {
    pub(super) fn calls(&self) -> &[Call] {
        match self {
            Self::Call(call) | Self::Pinged(call, _) | Self::Cancelled(call, _) => {
                std::slice::from_ref(call)
            }
            Self::Together(calls) => calls,
            Self::Pause(_) | Self::Restart => &[],
        }
    }

    pub(super) fn calls_mut(&mut self) -> &mut [Call] {
        match self {
            Self::Call(call) | Self::Pinged(call, _) | Self::Cancelled(call, _) => {
                std::slice::from_mut(call)
            }
            Self::Together(calls) => calls,
            Self::Pause(_) | Self::Restart => &mut [],
        }
    }
}

impl Outcome {
    pub(super) fn answer(&self) -> Answer {
        (self.reply.as_ref()).map_or(Answer::Unclear, |reply| reply.answer)
    }

    /// The reply, if the call was accepted.
    pub(super) fn accepted(&self) -> Option<&Reply> {
        (self.reply.as_ref()).filter(|reply| reply.answer == Answer::Accepted)
    }

    pub(super) fn is_accepted(&self) -> bool {
        self.accepted().is_some()
    }

    pub(super) fn text(&self) -> &str {
        self.reply.as_ref().map_or("", |reply| &reply.text)
    }

    /// Whether the call was accepted and its result holds `word`.
    pub(super) fn shows(&self, word: &str) -> bool {
        self.accepted().is_some_and(|reply| reply.holds(word))
    }
}

/// `value` in the type of `like`: an id that a text gave may be wanted as a number, or the reverse.
pub(super) fn converted(value: &Value, like: &Value) -> Option<Value> {
    match (value, like) {
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) => {
            Some(value.clone())
        }
        (Value::Number(number), Value::String(_)) => Some(number.to_string().into()),
        (Value::String(text), Value::Number(_)) => text.parse::<i64>().ok().map(Value::from),
        _ => None,
    }
}
