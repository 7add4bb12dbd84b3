//! What steps hand on to each other, and what they find.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::Server;
use super::current_step::CurrentStep;
use super::requests::SentRequest;
use crate::case::Case;
use crate::error::{Error, Result};
use crate::pattern::{Comparison, Difference, Pattern, RenderError, Template, Variables};
use crate::protocol::Level;
use crate::rules::Rule;
use crate::run_log::{CaseOutcome, Frame, Skip, Subject, Violation};

pub(super) type Flow<T = ()> = Result<T, Halt>;

/// Why the remaining steps do not run.
#[derive(Debug)]
pub(super) enum Halt {
    /// A violation has been noted, and the server is still there.
    Failed,
    /// A violation has been noted, and the server has been stopped.
    NoReply,
    Skip(Skip),
    /// The case cannot be carried out as written, such as for a variable without a value.
    CannotRun(RenderError),
    /// The run cannot be made.
    Error(Error),
}

impl Halt {
    pub(super) fn blocked_by(rule: &Rule) -> Self {
        Self::Skip(Skip::blocked_by(rule.id))
    }

    pub(super) fn not_applicable(why: impl Into<String>) -> Self {
        Self::Skip(Skip::NotApplicable(why.into()))
    }

    pub(super) fn not_exercised(why: impl Into<String>) -> Self {
        Self::Skip(Skip::NotExercised(why.into()))
    }
}

impl From<String> for Halt {
    fn from(why: String) -> Self {
        Self::CannotRun(why.into())
    }
}

impl From<RenderError> for Halt {
    fn from(why: RenderError) -> Self {
        Self::CannotRun(why)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Where a case stands, and what earlier steps have left. Steps that run side by side each get a branch of it.
pub(super) struct Scope<'a> {
    pub step: CurrentStep<'a>,
    pub variables: Variables,
    pub violations: Vec<Violation>,
    requests: HashMap<String, Rc<SentRequest<'a>>>,
    case: &'a Case,
    nonce: &'a str,
    tally: Rc<Tally>,
}

/// What counts for the whole case, even if its branch is dropped.
#[derive(Default)]
struct Tally {
    /// A case that has judged nothing is skipped, since a pass would be false.
    has_judged: Cell<bool>,
    /// Why the latest step that judged nothing did not.
    idle_because: RefCell<Option<Skip>>,
    /// Mismatches at places that a rule has reported too. They steer no step.
    repeats: RefCell<Vec<Violation>>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        case: &'a Case,
        step: CurrentStep<'a>,
        variables: Variables,
        nonce: &'a str,
    ) -> Self {
        Self {
            step,
            variables,
            violations: Vec::new(),
            requests: HashMap::new(),
            case,
            nonce,
            tally: Rc::default(),
        }
    }

    pub(super) fn branch(&self) -> Self {
        Self {
            requests: self.requests.clone(),
            tally: self.tally.clone(),
            ..Self::new(
                self.case,
                self.step.clone(),
                self.variables.clone(),
                self.nonce,
            )
        }
    }

    /// Takes over what a branch of `origin` has added.
    pub(super) fn merge(&mut self, branch: Self, origin: &Self) {
        self.variables.merge(branch.variables, &origin.variables);
        for (name, asked) in branch.requests {
            let old = origin.requests.get(&name);
            if old.is_none_or(|old| !Rc::ptr_eq(old, &asked)) {
                self.requests.insert(name, asked);
            }
        }
        self.violations.extend(branch.violations);
    }

    pub(super) fn is_built_in(&self) -> bool {
        self.case.is_built_in()
    }

    pub(super) fn text(&self, template: &Template) -> Flow<String> {
        Ok(template.render_text(&self.variables)?)
    }

    pub(super) fn render(&self, template: Option<&Template>) -> Flow<Option<Value>> {
        Ok(template.map(|it| it.render(&self.variables)).transpose()?)
    }

    pub(super) fn name_request(&mut self, name: &str, asked: Rc<SentRequest<'a>>) {
        self.requests.insert(name.to_owned(), asked);
    }

    pub(super) fn request(&self, name: &str) -> Flow<Rc<SentRequest<'a>>> {
        let unsent = || format!("the request `{name}` has not been sent at this point").into();
        self.requests.get(name).cloned().ok_or_else(unsent)
    }

    /// Whether `value` matches, in which case what the pattern captures is kept. A mismatch is no violation.
    pub(super) fn matches(&mut self, value: &Value, pattern: &Pattern) -> Flow<bool> {
        let comparison = pattern.compare(Some(value), "", &self.variables)?;
        let holds = comparison.holds();
        if holds {
            self.capture(comparison);
        }
        Ok(holds)
    }

    pub(super) fn capture(&mut self, comparison: Comparison) {
        for (name, value) in comparison.captures {
            self.variables.set_packed(&name, value);
        }
    }

    /// Judges a value that is no reply, such as a whole list. `complete` adds the evidence to a mismatch.
    pub(super) fn expect(
        &mut self,
        subject: &str,
        value: &Value,
        pattern: &Pattern,
        complete: impl FnOnce(&mut Violation),
    ) -> Flow {
        let comparison = pattern.compare(Some(value), "", &self.variables)?;
        self.conclude(subject, comparison, complete)
    }

    pub(super) fn conclude(
        &mut self,
        subject: &str,
        comparison: Comparison,
        complete: impl FnOnce(&mut Violation),
    ) -> Flow {
        self.note_judged();
        if comparison.holds() {
            self.capture(comparison);
            return Ok(());
        }
        let mut violation = self.mismatch(subject, comparison.differences);
        if !self.step.positions.is_empty() {
            let positions: Vec<_> = self.step.positions.iter().map(usize::to_string).collect();
            violation.message += &format!(", for item {}", positions.join("."));
        }
        complete(&mut violation);
        self.report(violation)
    }

    /// Spells out the first of `differences`, which must not be empty.
    pub(super) fn mismatch(&self, subject: &str, differences: Vec<Difference>) -> Violation {
        let first = &differences[0];
        let mut message = format!("{subject}: expected {}", first.expected);
        if !first.pointer.is_empty() {
            message += &format!(" at {}", first.pointer);
        }
        message += &format!(", got {}", first.actual);
        if differences.len() > 1 {
            message += &format!(" ({} places differ)", differences.len());
        }
        Violation {
            differences,
            ..self.violation(subject, message)
        }
    }

    /// A violation by the current step.
    pub(super) fn violation(&self, subject: &str, message: String) -> Violation {
        let (step, lasting) = (&self.step, |text: &str| {
            text.replace(self.nonce, "${nonce}")
        });
        Violation {
            subject: Subject {
                item: step.item.as_ref().map(|item| lasting(&item.name)),
                positions: step.positions.clone(),
                ..lasting(subject).into()
            },
            message,
            level: step.level,
            hint: step.hint.map(str::to_owned),
            requirements: step.rules.to_vec(),
            location: Some(step.location.clone()),
            step: step.number,
            ..Violation::new("", "")
        }
    }

    /// The same, with the server's stderr and the frames that show it.
    pub(super) fn violation_by(
        &self,
        server: &Server,
        subject: &str,
        message: String,
        frames: Vec<Frame>,
    ) -> Violation {
        Violation {
            frames,
            stderr: server.session.stderr_lines(),
            ..self.violation(subject, message)
        }
    }

    /// Notes a violation. Only a `must` halts, so that a lesser one does not hide what later steps would find.
    pub(super) fn report(&mut self, violation: Violation) -> Flow {
        let is_failure = violation.level == Level::Must;
        self.violations.push(violation);
        if is_failure {
            Err(Halt::Failed)
        } else {
            Ok(())
        }
    }

    /// Logs a mismatch that `rule` has reported too. `verdict::decide` makes one finding of the two.
    pub(super) fn note_repeat(&self, mut violation: Violation, rule: &Rule) {
        violation.repeats = Some(rule.id.to_owned());
        self.tally.repeats.borrow_mut().push(violation);
    }

    /// A step that cannot be carried out fails a user's case. In a built-in one it
    /// means that the server gave nothing to work with, which a wire rule reports.
    pub(super) fn cannot_run(&mut self, why: RenderError) -> Flow {
        if self.is_built_in() && !self.step.has_or_skip && self.case.uses_bare_target() {
            return Err(Halt::not_exercised(why.to_string()));
        }
        // An earlier step that did not match has not captured its values, which is no second fault.
        if !self.violations.is_empty() && matches!(why, RenderError::NoValue(_)) {
            return Err(Halt::Failed);
        }
        self.report(self.violation("step", why.to_string()))
    }

    pub(super) fn has_judged(&self) -> bool {
        self.tally.has_judged.get()
    }

    pub(super) fn note_judged(&self) {
        self.tally.has_judged.set(true);
    }

    /// For a step with `orSkip`, which cannot fail, so that what it compares does not count.
    pub(super) fn restore_judged(&self, had_judged: bool) {
        self.tally.has_judged.set(had_judged);
    }

    pub(super) fn note_idle(&self, why: Skip) {
        self.tally.idle_because.replace(Some(why));
    }

    /// For a case whose steps have ended with `flow`.
    pub(super) fn into_outcome(mut self, flow: Flow) -> Result<CaseOutcome> {
        let has_violations = !self.violations.is_empty();
        let skip = match flow {
            Err(Halt::Error(error)) => return Err(error),
            Err(Halt::Skip(skip)) => Some(skip),
            Err(Halt::Failed) if has_violations => Some(Skip::AllowedByCase(
                "a step lacked a value that an earlier one was to capture".to_owned(),
            )),
            flow if has_violations || (flow.is_ok() && self.has_judged()) => None,
            _ => {
                let why = self.tally.idle_because.take();
                Some(why.unwrap_or_else(|| Skip::NotExercised("no step applies".to_owned())))
            }
        };
        self.violations.extend(self.tally.repeats.take());
        Ok(CaseOutcome {
            violations: self.violations,
            skip,
            ..CaseOutcome::default()
        })
    }
}
