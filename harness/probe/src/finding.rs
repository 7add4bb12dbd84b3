//! What an oracle found, and how a replay or a saved case would show it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;

use serde_json::Value;

use crate::call::{Call, CallId};
use crate::catalog::{Catalog, Operation};
use crate::driver::Evidence;
use crate::model::Change;
use crate::outcome::Outcome;
use crate::reply::{Place, below};

/// Something that is wrong. It has no level: the harness decides that.
#[derive(Clone)]
pub struct Finding {
    /// One of [`checks::ALL`](crate::checks::ALL), or the id of a wire rule.
    pub check: String,
    /// The tool, prompt or resource at fault.
    pub operation: Rc<Operation>,
    /// What tells it from other findings of this check there.
    pub detail: Detail,
    /// What happened.
    pub message: String,
    /// Replaces the check's own hint.
    pub hint: Option<&'static str>,
    /// The facts that speak for the server.
    pub circumstances: Vec<Circumstance>,
    /// The driver's violation, if the finding is a loss or a wire rule's.
    pub violation: Option<Evidence>,
    /// The frames of the calls that show it, by the number of the call.
    pub frames: BTreeMap<usize, Evidence>,
    /// What the server wrote to stderr, where that tells more.
    pub stderr: String,
    /// The `upstream` of a case that shows it.
    pub script: Vec<Value>,
    pub(crate) proof: Proof,
    /// The calls that any reproduction has.
    pub(crate) needed: Vec<CallId>,
    /// What a correct server does with some of the calls. `None` if the case language cannot say it.
    pub(crate) expects: Option<BTreeMap<CallId, Expect>>,
}

/// What tells a finding from others of the same check and tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detail {
    /// There is only one.
    None,
    /// The pointer of an argument.
    Argument(String),
    /// A few words, such as the name of an exception.
    Kind(String),
    /// It is no fault of its operation's, but of the whole server.
    Server,
    /// The key of a [`Broken`](crate::Broken).
    Wire(String),
}

/// A fact about a call or its reply that speaks for the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Circumstance {
    /// The input was wrong only in being out of range.
    BeyondBound,
    /// The input was wrong in a way that many parsers put right.
    CommonlyTolerated,
    /// The value may have a meaning of its own.
    MeaningfulValue,
    /// The arguments held a large number or list.
    MuchWorkAsked,
    /// The tool waits for something, or is a task that is still at work.
    MeantToWait,
    /// The result may show data that was there before the run.
    ExistingData,
    /// The output schema has a member for failures.
    DeclaredFailure,
    /// The result only says that something was not found.
    NotFound,
    /// The error's code may also stand for a fault of the server itself.
    InternalErrorCode,
    /// The revision only recommends silence after a cancellation.
    SilenceRecommended,
    /// The cancelled call ran to its normal result.
    Finished,
    /// It was inferred from several calls, which did not show it again on a new server.
    NotRepeated,
}

/// What it takes to believe a finding, and to show it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Proof {
    /// One reply shows it, whatever came before.
    Reply,
    /// What happened is certain, but it may rest on earlier calls or on luck.
    Event,
    /// It is inferred from several replies, so chance could feign it.
    Inference,
    /// It is inferred too, but takes luck to show again.
    Race,
    /// It may show well after the call that caused it, so only a replay tells which that was.
    Late,
}

#[derive(Clone, Debug)]
pub(crate) enum Expect {
    Accepted,
    Refused,
    /// Any reply but this failure, whatever values it quotes.
    NotThisFailure(String),
    /// Any reply in which no text matches this regular expression.
    Without(String),
    /// Any reply in which no text holds the value of this variable of the environment.
    WithoutVariable(String),
    /// A result in which, for each of these regular expressions, some text matches.
    With(Vec<String>),
    /// A refusal, or the same content as that call had.
    SameAs(CallId),
    /// A refusal, or a result with a match of the pattern at this place.
    At(Place, Value),
    /// Its ping is answered first.
    Overtaken,
    Silence,
    /// Any reply, after which the requests to the stand-in that fit this method and URL match the pattern.
    Requests(String, String, Value),
}

impl Finding {
    pub(crate) fn about(check: &str, call: &Call, message: String) -> Self {
        Self {
            needed: vec![call.id],
            ..Self::of_tool(check, &call.operation, message)
        }
    }

    pub(crate) fn of_tool(check: &str, operation: &Rc<Operation>, message: String) -> Self {
        Self {
            check: check.to_owned(),
            operation: operation.clone(),
            detail: Detail::None,
            message,
            hint: None,
            circumstances: Vec::new(),
            violation: None,
            frames: BTreeMap::new(),
            stderr: String::new(),
            script: Vec::new(),
            proof: Proof::Reply,
            needed: Vec::new(),
            expects: None,
        }
    }

    /// Blames the call of `outcome`. The message is that call, and then `what`.
    pub(crate) fn new(check: &str, outcome: &Outcome, what: impl Display) -> Self {
        Self::about(check, &outcome.call, format!("{outcome} {what}")).showing(outcome)
    }

    /// Blames an accepted write for what a later reading shows. `what` follows that reading's call in the message.
    pub(crate) fn belied(check: &str, write: &Outcome, read: &Outcome, what: impl Display) -> Self {
        let what = format!("was accepted, but {read} {what}");
        Self::new(check, write, what).inferred_from(read)
    }

    pub(crate) fn at(mut self, pointer: &str) -> Self {
        self.detail = Detail::Argument(pointer.to_owned());
        self
    }

    pub(crate) fn of_kind(mut self, kind: &str) -> Self {
        self.detail = Detail::Kind(kind.to_owned());
        self
    }

    pub(crate) fn proved_by(self, proof: Proof) -> Self {
        Self { proof, ..self }
    }

    pub(crate) fn inferred_from(self, outcome: &Outcome) -> Self {
        self.showing(outcome).proved_by(Proof::Inference)
    }

    pub(crate) fn needing(mut self, calls: impl IntoIterator<Item = CallId>) -> Self {
        self.needed.extend(calls);
        self
    }

    /// Adds the frames of a call.
    pub(crate) fn showing(mut self, outcome: &Outcome) -> Self {
        let frames = outcome.evidence.clone();
        self.frames.extend(frames.map(|it| (outcome.id, it)));
        self.needing([outcome.id])
    }

    pub(crate) fn expecting(mut self, outcome: &Outcome, expect: Expect) -> Self {
        let expects = self.expects.get_or_insert_default();
        expects.insert(outcome.id, expect);
        self.needing([outcome.id])
    }

    /// A saved case can look for `expression` only in the text.
    pub(crate) fn expecting_no(self, outcome: &Outcome, expression: &str) -> Self {
        if regex::Regex::new(expression).is_ok_and(|it| it.is_match(&outcome.reply.text)) {
            return self.expecting(outcome, Expect::Without(expression.to_owned()));
        }
        self
    }

    /// A saved case can compare two results only if nothing in them moves by itself.
    pub(crate) fn expecting_same(self, change: &Change<'_>, catalog: &Catalog) -> Self {
        let (before, after) = (change.before, change.after);
        let finding = self.inferred_from(before).showing(after);
        if catalog.of(after.operation()).noise.is_empty() && before.facts().is_timeless() {
            return finding.expecting(after, Expect::SameAs(before.id));
        }
        finding
    }

    pub(crate) fn excused_if(mut self, holds: bool, excuse: Circumstance) -> Self {
        if holds {
            self.circumstances.push(excuse);
        }
        self
    }

    /// Whether `other` is this once more, with no less to speak for the server.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let mut excuses = self.circumstances.iter();
        self.check == other.check
            && self.operation.label() == other.operation.label()
            && self.detail == other.detail
            && excuses.all(|excuse| other.circumstances.contains(excuse))
    }
}

impl Expect {
    /// A refusal, or a result whose `content` matches the pattern.
    pub(crate) fn content(pattern: Value) -> Self {
        Self::At(below(&Vec::new(), "content"), pattern)
    }

    pub(crate) fn with_any<'a>(tracers: impl IntoIterator<Item = &'a String>) -> Self {
        Self::With(vec![any_of(tracers)])
    }

    pub(crate) fn with_none<'a>(tracers: impl IntoIterator<Item = &'a String>) -> Self {
        Self::Without(any_of(tracers))
    }
}

pub(crate) fn any_of<'a>(tracers: impl IntoIterator<Item = &'a String>) -> String {
    let words: Vec<&str> = tracers.into_iter().map(String::as_str).take(8).collect();
    format!("(?i){}", words.join("|"))
}
