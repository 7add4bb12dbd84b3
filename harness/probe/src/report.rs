//! What probing hands back.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::call::Step;
use crate::catalog::{Kind, Operation, names};
use crate::driver::Blocked;
use crate::finding::Finding;
use crate::generate::Member;
use crate::shrink::{Repro, Steps, calls};
use crate::walk::Walk;
use crate::{checks, json, safety, text, tracer};

/// Steps that a finding's message lists.
const SHOWN_STEPS: usize = 6;

/// All that came of probing.
pub struct Probed {
    /// Each is there once, however often it happened.
    pub findings: Vec<Reported>,
    /// One for each that was listed, in their order.
    pub rows: Vec<Row>,
    /// The checks that saw something that could have broken them.
    pub checked: BTreeSet<&'static str>,
    /// Why no more calls were made.
    pub ending: Ending,
    /// Replays count too.
    pub calls: usize,
}

/// Why no more calls were made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Nothing new came of them.
    Done,
    /// `max_time` was spent.
    Time,
    /// `max_calls` was spent.
    Calls,
    /// The server refuses calls for their number, in these words.
    CutOff(String),
    /// The server was lost, and no other could be started.
    NoServer,
    /// The driver called it off.
    Interrupted,
}

/// A finding, with the calls that show it.
pub struct Reported {
    /// Its message ends with those calls.
    pub finding: Finding,
    /// The labels of the operations that they call.
    pub tools: Vec<String>,
    /// Whether they showed it on a new server, if that was tried.
    pub reproduces: Option<bool>,
    pub(crate) steps: Steps,
    pub(crate) lingers: bool,
}

/// The calls of one operation. Replays do not count.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Its [label](Operation::label).
    pub name: String,
    /// As opposed to a prompt or a resource.
    pub is_tool: bool,
    /// Whether it accepted valid arguments that asked for something.
    pub is_reached: bool,
    /// Of any kind.
    pub calls: usize,
    /// Results that do not read as a failure.
    pub accepted: usize,
    /// Failures, with or without `isError`.
    pub refused: usize,
    /// Variants that were not sent, as it is slow.
    pub skipped: usize,
    /// Of the calls that ran alone.
    pub slowest: Duration,
    /// The size of its largest result, in bytes.
    pub largest: usize,
    /// Why it was not called, or not to the end.
    pub stopped: Option<String>,
    /// It changed real data although it declares `readOnlyHint`, so it must not be called again.
    pub wrote_unasked: bool,
    /// If it was not reached, how it refused the best guess.
    pub refusal: Option<String>,
    /// If it was not reached, or has crashed for that, what the sandbox refused it.
    pub blocked: Vec<Blocked>,
    /// If it was not reached, the names of the examples that may help.
    pub wanted_examples: Vec<String>,
    /// The hosts that it sent requests to, each with their methods.
    pub upstream: BTreeMap<String, BTreeSet<String>>,
    /// What it did to a record that was there already.
    pub effect: Option<crate::Effect>,
    /// The name of a file that changed during a call, where files were looked at.
    pub changed_file: Option<String>,
    /// What the catalog holds of it.
    pub explanation: String,
}

impl Row {
    /// Takes in the row of another action of the same tool.
    fn join(&mut self, other: Self) {
        if other.is_reached && !self.is_reached {
            (self.refusal, self.blocked, self.wanted_examples) = (None, other.blocked, Vec::new());
        }
        self.is_reached |= other.is_reached;
        self.calls += other.calls;
        self.accepted += other.accepted;
        self.refused += other.refused;
        self.skipped += other.skipped;
        self.slowest = self.slowest.max(other.slowest);
        self.largest = self.largest.max(other.largest);
        self.stopped = self.stopped.take().or(other.stopped);
        self.effect = self.effect.or(other.effect);
        self.changed_file = self.changed_file.take().or(other.changed_file);
        for (host, methods) in other.upstream {
            self.upstream.entry(host).or_default().extend(methods);
        }
        self.explanation += &format!(". {}", other.explanation);
    }
}

pub(crate) fn of(walk: Walk<'_>) -> Probed {
    let mut rows: Vec<Row> = Vec::new();
    for operation in &walk.run.catalog.operations {
        match (rows.last_mut(), row(&walk, operation)) {
            (Some(last), row) if last.name == row.name => last.join(row),
            (_, row) => rows.push(row),
        }
    }
    Probed {
        findings: walk.findings.repros.into_iter().map(reported).collect(),
        rows,
        checked: walk.run.checked.into_inner(),
        ending: walk.run.ending,
        calls: walk.run.calls,
    }
}

fn row(walk: &Walk<'_>, operation: &Operation) -> Row {
    let (progress, catalog) = (walk.of(operation), &walk.run.catalog);
    let (mut row, mut parts) = (progress.row.clone(), catalog.explain(operation));
    for (pointer, source) in progress.recipe.active_links() {
        let giver = walk.operation(source.operation);
        parts.push(format!("`{pointer}` takes `{}` of {giver}", source.name));
    }
    row.effect = catalog.effect(operation);
    row.wrote_unasked = catalog.of(operation).wrote_unasked;
    row.explanation = parts.join("; ");
    if row.is_reached {
        row.refusal = None;
        row.blocked.retain(|_| progress.is_crash_excused);
    } else if row.blocked.is_empty() && !walk.findings.blame(operation, checks::OUTPUT_FITS) {
        row.wanted_examples = wanted_examples(walk, operation);
    }
    if row.calls == 0 && row.stopped.is_none() && progress.was_withheld {
        let why =
            "any call could change real records: give an `--example`, or probe it in the sandbox";
        row.stopped = Some(why.to_owned());
    }
    row
}

/// The places that were given made-up values, and have no example yet.
fn wanted_examples(walk: &Walk<'_>, tool: &Operation) -> Vec<String> {
    let (recipe, options, mut given) = (walk.recipe(tool), walk.run.options, walk.members(tool));
    given.retain(|it| !safety::examples(tool, it, options).is_empty());
    let value = |it: &Member<'_>| {
        recipe
            .arguments
            .pointer(&it.pointer)
            .unwrap_or(&Value::Null)
    };
    let mut members = walk.members(tool);
    members.retain(|it| value(it).is_string() || value(it).is_number());
    members.retain(|it| {
        !given
            .iter()
            .any(|one| json::is_within(&it.pointer, &one.pointer))
    });
    let is_made_up = |it: &Member<'_>| names::is_identifier(&it.name) || tracer::is_in(value(it));
    let is_in_the_way = |it: &Member<'_>| {
        let is_withheld = !it.view.choices().is_empty() && walk.of(tool).was_withheld;
        is_withheld || !safety::is_harmless(it, value(it), options)
    };
    if walk.is_guarded(tool) && members.iter().any(is_in_the_way) {
        members.retain(is_in_the_way);
    } else if members.iter().any(is_made_up) {
        members.retain(is_made_up);
    }
    let name = |member: &Member<'_>| match tool.kind {
        Kind::Tool => format!("{}.{}", tool.name, member.path()),
        _ => member.path(),
    };
    members.iter().map(name).collect()
}

fn reported(repro: Repro) -> Reported {
    let (lingers, reproduces) = (repro.lingers(), repro.reproduces);
    // Without a replay, all that is known is what the finding rests on for certain.
    let steps = reproduces.map_or_else(|| repro.least(), |_| repro.steps.clone());
    let mut finding = repro.finding;
    finding.message += &how_to_reproduce(&steps, reproduces);
    let mut tools: BTreeSet<String> = calls(&steps).map(|it| it.operation.label()).collect();
    tools.insert(finding.operation.label());
    Reported {
        tools: tools.into_iter().collect(),
        finding,
        reproduces,
        steps,
        lingers,
    }
}

fn how_to_reproduce(steps: &Steps, reproduces: Option<bool>) -> String {
    let describe = |step: &Rc<Step>| match step.calls() {
        [] => matches!(**step, Step::Restart).then(|| "a restart".to_owned()),
        [only] => Some(text::clip(&only.to_string(), 120)),
        all => Some(format!("{} {} times at once", all[0].operation, all.len())),
    };
    let described: Vec<String> = steps.iter().filter_map(describe).collect();
    match described.len() {
        _ if reproduces == Some(false) => "; it did not happen again on a new server".to_owned(),
        0 | 1 => String::new(),
        2..=SHOWN_STEPS => format!("; the calls: {}", described.join(", then ")),
        length => format!("; this came after {} earlier calls", length - 1),
    }
}
