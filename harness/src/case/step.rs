//! The steps of a case.

use std::time::Duration;

use super::{Chunk, CommandStep, Environment, FileStep, Levels, Requires};
use crate::json::Location;
use crate::pattern::{Pattern, Template};
use crate::protocol::{Level, ListKind, Requirement};
use crate::transport::StopBy;

/// The server that a step talks to unless it says otherwise.
pub(crate) const MAIN: &str = "main";

/// An action, with what every step may say about itself. Nested steps inherit these.
#[derive(Debug)]
pub(crate) struct Step {
    pub location: Location,
    /// Its place among all the steps of the file, from 1.
    pub number: usize,
    pub action: Action,
    pub level: Levels,
    pub hint: Option<String>,
    pub rules: Vec<&'static Requirement>,
    /// The step is passed over when these are unmet.
    pub requires: Option<Requires>,
    pub timeout: Option<Duration>,
    /// Makes the step an assumption: if it does not hold, the case is skipped for this reason.
    pub or_skip: Option<String>,
}

impl Step {
    /// These steps and all that they hold, in the order of the file.
    pub(crate) fn flatten(steps: &[Self]) -> Vec<&Self> {
        let mut all = Vec::new();
        for step in steps {
            all.push(step);
            match &step.action {
                Action::Steps(steps)
                | Action::Together(steps)
                | Action::Until(steps)
                | Action::Repeat { steps, .. } => all.extend(Self::flatten(steps)),
                Action::Each(each) => all.extend(Self::flatten(&each.steps)),
                _ => {}
            }
        }
        all
    }
}

#[derive(Debug)]
pub(crate) enum Action {
    Request(Box<RequestStep>),
    Notify {
        on: String,
        method: Template,
        params: Option<Template>,
    },
    List {
        on: String,
        kind: ListKind,
        expect: Option<Pattern>,
    },
    Write(WriteStep),
    Await {
        name: String,
        expect: Option<Expect>,
    },
    Cancel {
        name: String,
    },
    /// The named requests were answered in this order.
    Order(Vec<String>),
    /// Waits for a notification or a request from the server.
    Receive(ReceiveStep),
    /// Makes a round trip, then matches all that the server has sent unasked.
    Fence {
        on: String,
        expect: Option<Pattern>,
    },
    Open {
        on: String,
        params: Option<Template>,
        expect: Expect,
    },
    Start(StartStep),
    Stop(StopStep),
    Restart {
        name: String,
    },
    Command(CommandStep),
    File(Box<FileStep>),
    Value {
        value: Template,
        expect: Pattern,
        /// What to say of a mismatch, in place of its first difference.
        finding: Option<Template>,
    },
    Http(Box<HttpStep>),
    /// Matches the array of the requests that the stand-in has got.
    Upstream {
        url: Template,
        method: Option<String>,
        expect: Pattern,
    },
    Steps(Vec<Step>),
    Together(Vec<Step>),
    Repeat {
        count: usize,
        together: bool,
        steps: Vec<Step>,
    },
    Until(Vec<Step>),
    Each(Box<EachStep>),
}

/// A `request` or a `call`.
#[derive(Debug)]
pub(crate) struct RequestStep {
    pub on: String,
    pub method: Template,
    pub params: Option<Template>,
    /// A `call`, for which `isError` is a failure.
    pub is_call: bool,
    pub id: Option<Template>,
    /// Whether the stateless era's `_meta` is added.
    pub meta: bool,
    /// Bytes per write.
    pub split: Option<usize>,
    /// The length to which the line is padded with spaces.
    pub pad: Option<usize>,
    pub name: Option<String>,
    pub wait: Wait,
    pub expect: Option<Expect>,
}

#[derive(Debug)]
pub(crate) struct HttpStep {
    pub url: Template,
    /// The server whose URL and headers the request starts from.
    pub on: Option<String>,
    pub method: Option<Template>,
    pub headers: Option<Template>,
    pub body: Option<Template>,
    /// Whether the headers that the user gave for that server are sent.
    pub credentials: bool,
    /// What is sent in place of the login's token.
    pub token: Option<crate::transport::TestToken>,
    pub lower_case: bool,
    /// By default, up to the reply for a POST, and otherwise briefly.
    pub read: Option<Reading>,
    pub expect: Option<Pattern>,
}

/// How far an `http` step reads an event stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Briefly,
    ToReply,
    ToEnd,
}

/// How long a step waits for its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    Watchdog,
    /// Until a later request has been answered.
    Fence,
    /// Not at all: the reply is judged by an `await`, or when the case ends.
    No,
}

#[derive(Debug)]
pub(crate) struct ReceiveStep {
    pub on: String,
    pub method: Template,
    pub params: Option<Pattern>,
    /// The request whose reply ends the wait.
    pub before: Option<String>,
}

#[derive(Debug)]
pub(crate) struct WriteStep {
    pub on: String,
    /// One write each.
    pub chunks: Vec<Chunk>,
    /// Names for the requests that the writes complete, in order.
    pub names: Vec<String>,
    pub expect: Option<Expect>,
}

#[derive(Debug)]
pub(crate) struct StartStep {
    pub name: String,
    pub args: Vec<Template>,
    pub env: Environment,
    pub open: bool,
}

#[derive(Debug)]
pub(crate) struct StopStep {
    pub name: String,
    pub by: StopBy,
    pub drain: bool,
    /// A pattern for `{"exited", "status", "stderr", "unanswered"}`.
    pub expect: Option<Pattern>,
}

#[derive(Debug)]
pub(crate) struct EachStep {
    pub items: Items,
    pub filter: Option<Pattern>,
    pub limit: Option<usize>,
    /// Whether the case goes on when no item fits, rather than being skipped.
    pub optional: bool,
    pub variable: String,
    pub steps: Vec<Step>,
}

/// What an `each` loops over.
#[derive(Debug)]
pub(crate) enum Items {
    Listed { on: String, kind: ListKind },
    Given(Template),
}

/// The acceptable outcomes of a request. The first that fits decides.
#[derive(Debug)]
pub(crate) struct Expect {
    pub outcomes: Vec<ExpectedOutcome>,
    /// A pattern for what the server sent unasked between the request and its reply.
    pub notifications: Option<Pattern>,
}

#[derive(Debug)]
pub(crate) struct ExpectedOutcome {
    pub line: Option<usize>,
    pub kind: OutcomeKind,
    /// Why this outcome leaves nothing to judge.
    pub skip: Option<String>,
    /// Makes this outcome a finding, at this level and with this message.
    pub finding: Option<(Level, String)>,
}

#[derive(Debug)]
pub(crate) enum OutcomeKind {
    Result {
        result: Option<Pattern>,
        payload: Option<Pattern>,
    },
    Error(Pattern),
    Silence,
    /// The server went away without answering.
    Closed,
}

impl Expect {
    /// What a request expects when it says nothing.
    pub(crate) fn any_result() -> Self {
        let kind = OutcomeKind::Result {
            result: None,
            payload: None,
        };
        Self {
            outcomes: vec![ExpectedOutcome {
                line: None,
                kind,
                skip: None,
                finding: None,
            }],
            notifications: None,
        }
    }

    pub(crate) fn allows_silence(&self) -> bool {
        self.outcomes
            .iter()
            .any(|outcome| matches!(outcome.kind, OutcomeKind::Silence))
    }

    pub(crate) fn allows_closing(&self) -> bool {
        let mut outcomes = self.outcomes.iter();
        outcomes.any(|outcome| matches!(outcome.kind, OutcomeKind::Closed))
    }

    /// Whether the case looks at `input_required` results itself.
    pub(crate) fn inspects_rounds(&self) -> bool {
        self.mentions_any(["resultType", "inputRequests", "requestState"])
    }

    /// Whether it is about the creation of a task, and not about its outcome.
    pub(crate) fn inspects_task(&self) -> bool {
        self.mentions_any(["resultType", "task", "taskId"])
    }

    fn mentions_any(&self, members: [&str; 3]) -> bool {
        self.outcomes.iter().any(|outcome| {
            matches!(&outcome.kind, OutcomeKind::Result { result: Some(result), .. }
                if members.iter().any(|member| result.mentions(member)))
        })
    }
}
