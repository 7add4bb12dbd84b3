//! Calls and steps. The same steps are run, replayed and saved.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::catalog::{Kind, Operation, Shape, names};
use crate::driver::{Manner, Request};
use crate::generate::{Aim, CELL};
use crate::reply::Place;
use crate::upstream::Fault;
use crate::{TMP, json, text, tracer};

/// Numbers the calls of a run in the order in which they are sent. A replay keeps the numbers.
pub(crate) type CallId = usize;

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub id: CallId,
    pub operation: Rc<Operation>,
    /// Null leaves the member out.
    pub arguments: Value,
    /// Which branch was taken where the schema offers several.
    pub choice: usize,
    pub aim: Aim,
    /// Why the schema forbids the arguments, in the validator's words.
    pub misfit: Option<String>,
    /// The places at which the arguments depart from the ordinary.
    pub varied: Vec<String>,
    pub links: Vec<Link>,
    /// The call that made what this one works on, such as the one that put data into its file.
    pub context: Option<CallId>,
    /// The call that made the server ready for any work, such as one that opened a project.
    pub setup: Option<CallId>,
}

/// An argument whose value came from an earlier call. A replay takes it from there again.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub argument: String,
    /// What that call calls the value.
    pub name: String,
    pub from: CallId,
    /// Its place in that call's result, or `None` if it was one of that call's arguments.
    pub place: Option<Place>,
    /// The write that made the record which it names. `None` if the record was there before the run.
    pub owner: Option<CallId>,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// The calls are all sent before any reply is awaited. A pause has none.
    Send(Vec<Call>, Manner),
    /// Stops the server and starts it again on the same store.
    Restart,
    Stop,
}

/// `` `add` with {"a":1} ``
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}", self.operation, self.input())
    }
}

impl Call {
    pub(crate) fn input(&self) -> String {
        if self.arguments.is_null() {
            return "no `arguments`".to_owned();
        }
        let mut arguments = self.arguments.clone();
        json::edit_strings(&mut arguments, &mut |text| {
            if let Some(word) = tracer::first(text).filter(|_| text.len() > 200) {
                *text = format!("{word}… ({} characters)", text.chars().count());
            }
        });
        text::clip(&json::brief(&arguments), 160)
    }

    /// Null if there is no value at this place.
    pub(crate) fn at(&self, pointer: &str) -> &Value {
        self.arguments.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub(crate) fn fits_schema(&self) -> bool {
        self.misfit.is_none()
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.aim == Aim::Valid
    }

    pub(crate) fn is_ordinary(&self) -> bool {
        self.is_valid() && self.varied.is_empty()
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.operation == other.operation && self.arguments == other.arguments
    }

    pub(crate) fn is_linked(&self, pointer: &str) -> bool {
        self.links.iter().any(|link| link.argument == pointer)
    }

    /// The writes that made the records which it names.
    pub(crate) fn owners(&self) -> Vec<CallId> {
        let mut owners: Vec<CallId> = self.links.iter().filter_map(|it| it.owner).collect();
        owners.sort_unstable();
        owners.dedup();
        owners
    }

    /// The leaves of the arguments that no earlier call gave, and that do not just choose the action.
    pub(crate) fn own_values(&self) -> Vec<(String, &Value)> {
        let mut leaves = json::leaves(&self.arguments);
        leaves.retain(|(at, _)| !self.is_linked(at) && !self.operation.is_chosen_by(at));
        leaves
    }

    /// The text that it brings, each with its pointer and its first tracer.
    pub(crate) fn texts(&self) -> Vec<(String, &str, String)> {
        let texts = self.own_values().into_iter().filter_map(|(at, value)| {
            let text = value.as_str()?;
            Some((at, text, tracer::first(text)?))
        });
        texts.collect()
    }

    pub(crate) fn varied_values(&self) -> impl Iterator<Item = &Value> {
        self.varied.iter().flat_map(|at| self.arguments.pointer(at))
    }

    /// The place and its value, if it departs from the ordinary in just one.
    pub(crate) fn only_change(&self) -> Option<(&str, &Value)> {
        let pointer = self.varied.first().filter(|_| self.varied.len() == 1)?;
        Some((pointer, self.at(pointer)))
    }

    /// Whether it departs from the ordinary by long text, or by what could be a long duration or a large count.
    pub(crate) fn asks_much(&self) -> bool {
        self.varied_values().any(|value| {
            let is_long = value.as_str().is_some_and(|it| it.len() > 1000);
            is_long || value.as_f64() > Some(3.0) || json::elements(value).len() > 3
        })
    }

    pub(crate) fn is_search(&self) -> bool {
        json::members(&self.arguments).any(|(name, _)| names::QUERY.fit(name))
    }

    /// Whether it may have read data that was there before the run.
    pub(crate) fn reads_other_data(&self) -> bool {
        self.links.iter().any(|link| link.owner.is_none())
    }

    pub(crate) fn shape(&self) -> Shape {
        let form = |(pointer, value): (String, &Value)| match value.as_str() {
            _ if self.is_linked(&pointer) => format!(" {pointer}=key"),
            Some(text) if tracer::is_traced(text) => format!(" {pointer}=text"),
            Some(text) if CELL.is_match(text) => format!(" {pointer}=cell"),
            _ => format!(" {pointer}={value}"),
        };
        let forms = json::leaves(&self.arguments).into_iter().map(form);
        (self.operation.index, forms.collect::<String>().into())
    }

    /// Which of its arguments name a record, and by what.
    pub(crate) fn way_of_asking(&self) -> String {
        let links = self.links.iter();
        links.flat_map(|it| [&*it.argument, &it.name]).collect()
    }

    /// Two calls in three ask for progress, so that the rules see a tool both with a token and without.
    pub(crate) fn progress_token(&self) -> Option<String> {
        let asks = self.operation.kind == Kind::Tool && !self.id.is_multiple_of(3);
        asks.then(|| format!("call-{}", self.id))
    }

    pub(crate) fn request(&self, scratch: Option<&str>) -> Request {
        let (mut arguments, scratch) = (self.arguments.clone(), scratch.unwrap_or(TMP));
        json::edit_strings(&mut arguments, &mut |it| *it = it.replace(TMP, scratch));
        let (method, mut params) = self.operation.request(arguments);
        if let Some(token) = self.progress_token() {
            params["_meta"] = json!({"progressToken": token});
        }
        (method, params)
    }
}

impl Step {
    pub(crate) fn pause(length: Duration) -> Self {
        Self::Send(Vec::new(), Manner::Pause(length))
    }

    pub(crate) fn calls(&self) -> &[Call] {
        match self {
            Self::Send(calls, _) => calls,
            Self::Restart | Self::Stop => &[],
        }
    }

    pub(crate) fn calls_mut(&mut self) -> &mut [Call] {
        match self {
            Self::Send(calls, _) => calls,
            Self::Restart | Self::Stop => &mut [],
        }
    }

    pub(crate) fn is_pause(&self) -> bool {
        matches!(self, Self::Send(_, Manner::Pause(_)))
    }

    pub(crate) fn fault(&self) -> Option<Fault> {
        match self {
            Self::Send(_, Manner::Failing(fault)) => Some(*fault),
            _ => None,
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        matches!(self, Self::Send(_, Manner::Cancelled(_)))
    }
}
