//! The checks. Each reads the history and the model, and says what is wrong.
//!
//! An oracle is a pure function of a [`Scene`], so that a replay is judged as the first run was. If it needs
//! calls that the walk would not make anyway, its file also has an experiment that makes them.

mod blocking;
mod cancel;
mod cause;
mod counter;
mod deleted;
mod exceptions;
mod fields;
mod growth;
mod idempotent;
mod idle;
mod is_error;
mod leaks;
mod leaves_the_rest;
mod lists;
mod loose;
mod media;
mod missing_record;
mod no_effect;
mod omitted;
mod read_only;
mod readable;
mod reads_back;
mod refused_write;
mod restart;
mod results_apart;
mod signatures;
mod size;
mod sql;
mod survives;
mod text_intact;
mod traversal;
mod upstream;
mod usable;
mod validation;
mod values;
mod wire;

// The oracles take these with `use super::*`.
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use cause::has_failed_midway;
pub(crate) use idle::linger;
pub(crate) use loose::compare as compare_loose;
pub(crate) use read_only::call_watched;
use serde_json::{Value, json};
pub(crate) use upstream::{fail_upstream, fail_upstream_once, hang_upstream};

use crate::call::{Call, Step};
use crate::catalog::{Catalog, Kind, Operation, Role, names};
use crate::checks::*;
use crate::driver::{LossKind, Manner, Pending};
use crate::executor::{Flow, Halt, require, tolerate};
use crate::finding::{Circumstance, Expect, Finding, Proof};
use crate::generate::{Aim, Fill, Variant};
use crate::history::{Entry, History};
use crate::model::{Change, Model};
use crate::options::{Access, Options};
use crate::outcome::Outcome;
use crate::reply::Answer;
use crate::text::{self, expressions};
use crate::walk::{Scope, Target, Walk, study};
use crate::{ensure, json, tracer};

/// The calls that are sent at once.
pub(crate) const TOGETHER: usize = 5;

type Oracle<T> = fn(&Scene<'_>, &T) -> Option<Finding>;

/// These judge each step.
const ON_STEP: &[Oracle<Entry>] = &[
    survives::check,
    blocking::check,
    cancel::check_silence,
    cancel::check_next,
    results_apart::check,
    read_only::check_files,
    traversal::check,
    growth::check_memory,
    growth::check_descriptors,
    idle::check,
];

/// These judge each reply, unless the sandbox explains it.
const ON_ANY_REPLY: &[Oracle<Outcome>] =
    &[leaks::check_stack, leaks::check_secret, is_error::check];

/// These too, unless the call reached the stand-in, which knows nothing of the real API.
const ON_REPLY: &[Oracle<Outcome>] = &[
    exceptions::check,
    validation::check,
    values::check_numbers,
    values::check_placeholders,
    media::check,
    size::check_large,
    size::check_empty,
    usable::check,
    omitted::check,
    loose::check,
    sql::check,
    values::check_hollow,
];

/// These judge each reading of the store, unless its reader lags or a stand-in answers for it.
const ON_READING: &[Oracle<Outcome>] = &[
    readable::check,
    reads_back::check_created,
    text_intact::check,
    fields::check,
    missing_record::check,
    counter::check,
    lists::check,
    lists::total::check,
    no_effect::check,
];

/// These judge what has changed since the reading before it.
const ON_CHANGE: &[fn(&Scene<'_>, &Change<'_>) -> Option<Finding>] = &[
    readable::check_listed,
    reads_back::check_updated,
    leaves_the_rest::check,
    refused_write::check,
    deleted::check,
    read_only::check,
    idempotent::check,
    restart::check,
];

/// Makes the calls that an oracle needs, with one operation that works.
pub(crate) type Experiment = for<'a> fn(&'a mut Walk<'_>, &'a Rc<Operation>) -> Pending<'a, Flow>;

macro_rules! experiments {
    ($($experiment:path),* $(,)?) => {
        &[$(|walk, operation| Box::pin($experiment(walk, operation))),*]
    };
}

pub(crate) const STUDIES: &[Experiment] = experiments![study::find_readers, study::study];

/// These need a store that is still small, since a list may show only one page of it.
pub(crate) const EARLY_EXPERIMENTS: &[Experiment] = experiments![
    lists::experiment,
    leaves_the_rest::experiment,
    read_only::experiment,
    readable::write_together,
    // The user has asked for this one, so it must not wait for time to run out.
    restart::experiment,
];

pub(crate) const EXPERIMENTS: &[Experiment] = experiments![
    sql::experiment,
    readable::spell,
    missing_record::experiment,
    traversal::experiment,
    omitted::experiment,
    wire::call_as_task,
    idempotent::experiment,
    results_apart::experiment,
    blocking::experiment,
    no_effect::experiment,
];

/// These take dozens of calls for each operation.
pub(crate) const COSTLY_EXPERIMENTS: &[Experiment] =
    experiments![counter::experiment, growth::experiment];

/// A step, and all that is known by then.
pub(crate) struct Scene<'a> {
    pub catalog: &'a Catalog,
    pub model: &'a Model,
    pub history: &'a History,
    pub entry: &'a Entry,
    pub options: &'a Options,
    pub checked: &'a RefCell<BTreeSet<&'static str>>,
}

impl Scene<'_> {
    /// Notes that the check has run, and returns early unless it `is_broken`. Call it only where it could have been.
    fn judge(&self, check: &'static str, is_broken: bool) -> Option<()> {
        self.checked.borrow_mut().insert(check);
        ensure(is_broken)
    }

    /// The same, with what is wrong.
    fn found<T>(&self, check: &'static str, fault: Option<T>) -> Option<T> {
        self.judge(check, true).and(fault)
    }

    /// The accepted calls of this operation since the last write, the latest first.
    fn alike<'a>(&'a self, outcome: &'a Outcome) -> impl Iterator<Item = &'a Outcome> {
        let (all, last_change) = (self.history.outcomes(), self.model.last_change());
        let recent = all.take_while(move |it| Some(it.id) > last_change).take(60);
        recent.filter(|it| it.operation() == outcome.operation() && it.is_accepted())
    }

    /// The latest first.
    fn before<'a>(&'a self, outcome: &'a Outcome) -> impl Iterator<Item = &'a Outcome> {
        self.history.outcomes().filter(|it| it.id < outcome.id)
    }

    /// The write just before a reading, if it was rightly accepted.
    fn last_write(&self, reading: &Outcome) -> Option<&Outcome> {
        let last = self.model.writes_before(reading.id).next();
        last.filter(|it| it.is_sound())
    }
}

pub(crate) fn judge(scene: &Scene<'_>) -> Vec<Finding> {
    let entry = scene.entry;
    let mut findings = wire::check(scene);
    findings.extend(ON_STEP.iter().filter_map(|oracle| oracle(scene, entry)));
    if !entry.step.is_cancelled() {
        for outcome in &entry.outcomes {
            findings.extend(judge_call(scene, outcome));
        }
    }
    for finding in &mut findings {
        finding.script = upstream::script(scene, &finding.check);
    }
    findings
}

fn judge_call(scene: &Scene<'_>, outcome: &Outcome) -> Vec<Finding> {
    let tool = outcome.operation();
    let has_requests = !outcome.upstream.is_empty();
    let mut oracles = Vec::new();
    // Of several calls at once, nothing tells whose a request is.
    if has_requests && !outcome.is_together && tool.kind == Kind::Tool {
        oracles.extend_from_slice(upstream::ORACLES);
    }
    // From there on, the sandbox or a wire rule explains the answer.
    if outcome.reply.answer < Answer::Blocked {
        oracles.extend_from_slice(ON_ANY_REPLY);
        if !has_requests {
            oracles.extend_from_slice(ON_REPLY);
        }
    }
    let lessons = scene.catalog.of(tool);
    let is_trusted = !lessons.lags && !lessons.is_stood_in && outcome.call.fits_schema();
    let is_reading = is_trusted && scene.catalog.reads(tool) && scene.entry.reading().is_some();
    if is_reading {
        oracles.extend_from_slice(ON_READING);
    }
    let mut findings = Vec::new();
    findings.extend(oracles.iter().filter_map(|oracle| oracle(scene, outcome)));
    if is_reading && let Some(change) = scene.model.change(outcome) {
        findings.extend(ON_CHANGE.iter().filter_map(|oracle| oracle(scene, &change)));
    }
    findings
}
