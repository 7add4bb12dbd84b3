//! What came of a call.

use std::cell::OnceCell;
use std::fmt;
use std::time::Duration;

use serde_json::Value;

use crate::call::{Call, CallId};
use crate::catalog::{Kind, Operation, Shape, names};
use crate::driver::{Evidence, Exchanged, Leak, Ping, Traffic};
use crate::facts::Facts;
use crate::model::Model;
use crate::reply::{Answer, Reply};
use crate::tracer::{self, Tracers};
use crate::upstream::Upstream;
use crate::{json, samples, text};

/// A call that takes this long can be overtaken or cancelled without a race.
pub(crate) const NOTICEABLE: Duration = Duration::from_millis(250);

pub(crate) struct Outcome {
    pub id: CallId,
    pub call: Call,
    pub reply: Reply,
    pub elapsed: Duration,
    pub evidence: Option<Evidence>,
    pub leak: Option<Leak>,
    /// What the server wrote to stderr meanwhile, if the call was not accepted or that has a stack trace.
    pub stderr: String,
    pub ping: Option<Ping>,
    /// The requests that a stand-in answered meanwhile.
    pub upstream: Vec<Upstream>,
    /// Whether it was in flight with others.
    pub is_together: bool,
    pub shape: Shape,
    /// The writes that made the records which it names.
    pub parents: Vec<CallId>,
    /// The tracers in the arguments.
    pub given: Tracers,
    /// Those of them that no earlier write had.
    pub brought: Tracers,
    /// The tracers in the result, if the call was accepted.
    pub held: Tracers,
    /// Those of them that came from the store, and not from the arguments.
    pub shown: Tracers,
    facts: OnceCell<Facts>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call.fmt(f)
    }
}

impl Outcome {
    pub(crate) fn new(call: &Call, exchanged: Exchanged, traffic: &Traffic, model: &Model) -> Self {
        let mut reply = exchanged.reply.unwrap_or_default();
        let given = tracer::found_in(&call.arguments.to_string());
        let strings = reply.strings().into_iter();
        let mut held: Tracers = strings.flat_map(tracer::found_in).collect();
        // An error may well quote the file that it could not read.
        let shows_store = held.difference(&given).any(|it| !samples::is_own(it));
        reply.answer = answer(call, &reply, shows_store, traffic);
        held.retain(|_| reply.answer == Answer::Accepted);
        let tells_more = reply.answer != Answer::Accepted || has_trace(&traffic.stderr);
        let stderr = text::tail(&traffic.stderr, if tells_more { 16 << 10 } else { 0 });
        let own = call.texts().into_iter().map(|(.., tracer)| tracer);
        Self {
            id: call.id,
            call: call.clone(),
            reply,
            elapsed: exchanged.elapsed,
            evidence: exchanged.evidence,
            leak: exchanged.leak,
            stderr: stderr.to_owned(),
            ping: traffic.ping,
            upstream: traffic.upstream.clone(),
            is_together: false,
            shape: call.shape(),
            parents: call.owners(),
            brought: own.filter(|it| !model.written.contains_key(it)).collect(),
            shown: &held - &given,
            given,
            held,
            facts: OnceCell::new(),
        }
    }

    pub(crate) fn operation(&self) -> &Operation {
        &self.call.operation
    }

    /// The first request to the stand-in that does the call's work.
    pub(crate) fn own_request(&self) -> Option<&Upstream> {
        self.upstream.iter().find(|it| it.serves(&self.call))
    }

    pub(crate) fn is_accepted(&self) -> bool {
        self.reply.answer == Answer::Accepted
    }

    /// Whether it was accepted, and had every right to be.
    pub(crate) fn is_sound(&self) -> bool {
        self.is_accepted() && self.call.fits_schema()
    }

    /// Whether the server itself said no, in whatever form.
    pub(crate) fn is_declined(&self) -> bool {
        [Answer::Refused, Answer::Unflagged, Answer::Missing].contains(&self.reply.answer)
    }

    /// What a stand-in for the upstream API answered says nothing about the number of calls.
    pub(crate) fn is_limited(&self) -> bool {
        self.reply.answer == Answer::Limited && self.upstream.is_empty()
    }

    pub(crate) fn shows_store(&self) -> bool {
        !self.shown.is_empty()
    }

    /// Whether its result has some of the text that `write` brought.
    pub(crate) fn shows(&self, write: &Self) -> bool {
        !self.shown.is_disjoint(&write.brought)
    }

    /// The same, or whether it lists the text that it was asked for. Outside a list, that may be an echo.
    pub(crate) fn finds(&self, write: &Self) -> bool {
        let is_it = |item: &Value| tracer::holds_any(&item.to_string(), &write.brought);
        let mut items = self.reply.lists().into_iter().flat_map(|it| it.1);
        self.shows(write) || (self.is_accepted() && items.any(|it| it.is_object() && is_it(it)))
    }

    /// Whether it asks for what `write` wrote, or for the record that that was written to.
    pub(crate) fn asks_for(&self, write: &Self) -> bool {
        self.names(write) || (!self.parents.is_empty() && self.parents == write.parents)
    }

    pub(crate) fn names(&self, record: &Self) -> bool {
        self.parents.contains(&record.id)
    }

    /// Whether both wrote the same kind of record, in the same place.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        self.operation() == other.operation() && self.parents == other.parents
    }

    pub(crate) fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| Facts::of(&self.reply))
    }

    /// The elements of its longest list, or else its lines.
    pub(crate) fn length(&self) -> usize {
        let longest = self.reply.lists().iter().map(|it| it.1.len()).max();
        usize::from(self.is_accepted()) * longest.unwrap_or(self.reply.text.lines().count())
    }

    /// The start of `text`, without the call's own values.
    pub(crate) fn without_arguments(&self, text: &str) -> String {
        let mut rest = text[..text.floor_char_boundary(1000)].to_owned();
        for (_, value) in json::leaves(&self.call.arguments) {
            if let Some(given) = value.as_str().filter(|it| it.len() > 3) {
                rest = rest.replace(given, "");
            }
        }
        rest.replace(&self.operation().name, "")
    }

    /// The words of a refusal that are the server's own.
    pub(crate) fn said(&self) -> String {
        self.without_arguments(self.reply.reason())
    }

    /// The places whose text the reply repeats.
    pub(crate) fn quoted_places(&self) -> Vec<String> {
        let said = self.reply.reason();
        let words = || said.split(|c: char| " '\"`,()\n".contains(c));
        let is_quoted = |text: &str| match tracer::first(text) {
            Some(tracer) => said.contains(&tracer),
            None if text.contains(' ') => said.contains(text),
            None => words().any(|it| it.trim_end_matches(['.', ':']) == text),
        };
        let mut leaves = json::leaves(&self.call.arguments);
        leaves.retain(|(_, it)| {
            it.as_str()
                .is_some_and(|it| !it.trim().is_empty() && is_quoted(it))
        });
        leaves.into_iter().map(|(at, _)| at).collect()
    }

    /// The kind of reply, without the values that it quotes.
    pub(crate) fn wording(&self) -> String {
        text::expressions! { VALUE = r#"(?i)[^ \n"']*probe[^\n"']*|[a-z-]*[0-9][a-z0-9-]*"#; }
        if self.is_accepted() {
            let data = self.reply.parts.iter().take(1);
            let members = data.flat_map(|(_, it)| json::members(it));
            let names: Vec<&String> = members.map(|(name, _)| name).take(9).collect();
            return format!("{} {names:?}", self.shows_store());
        }
        let words = self.said();
        let start = &words[..words.floor_char_boundary(300)];
        format!("{:?} {}", self.reply.answer, VALUE.replace_all(start, ""))
    }
}

pub(crate) fn has_trace(stderr: &str) -> bool {
    stderr.contains("Traceback (most recent call last)") || stderr.contains("\n    at ")
}

/// How the call came out, in the light of what the tool is for and what the sandbox refused it.
fn answer(call: &Call, reply: &Reply, shows_store: bool, traffic: &Traffic) -> Answer {
    let (operation, guess) = (&call.operation, &call.operation.guess);
    let leaves = json::leaves(&call.arguments);
    let asks_for_an_error = leaves.iter().any(|(_, it)| **it == "error");
    let is_verdict = guess.judges && !reply.names_an_error();
    // A document or a log does not quote the values of the call.
    let error = reply.data().and_then(|it| it.1["error"].as_str());
    let is_quoted =
        |it: &Value| error.is_some_and(|error| error.contains(&format!("'{}'", json::plain(it))));
    let is_quotation = guess.quotes && !leaves.iter().any(|it| is_quoted(it.1));
    let is_expected = call.fits_schema() && (is_quotation || asks_for_an_error || is_verdict);
    let is_data = is_expected || operation.kind != Kind::Tool || shows_store;
    let mut required = operation.parameters().filter(|it| operation.requires(it));
    let names_a_record = required.any(|it| !names::QUERY.fit(it));
    match reply.answer {
        Answer::Silent => Answer::Silent,
        _ if traffic.blocked.iter().any(|it| it.is_data) => Answer::Blocked,
        Answer::Accepted | Answer::Unclear => reply.answer,
        _ if !traffic.blocked.is_empty() => Answer::Blocked,
        // Words of failure are a proper result where the tool is there to report on failures, or found nothing.
        Answer::Unflagged if is_data => Answer::Accepted,
        Answer::Missing if is_verdict && reply.has_only_failed_parts() => Answer::Accepted,
        Answer::Missing if shows_store || guess.searches || !names_a_record => Answer::Accepted,
        answer => answer,
    }
}
