//! Calling the tools named with `--probe-tool`, and narrowing down what goes wrong.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::Runner;
use super::caller::{Caller, Trial};
use crate::error::Result;
use crate::json::schema::Budget;
use crate::probe::{self, Answer, Input, Intent};
use crate::protocol::{Level, ListKind, ServerInfo};
use crate::rules::Violation;
use crate::run_log::{Observations, RuleViolation, Skip};
use crate::steps::Server;
use crate::text;

/// Crashes after which a tool is left alone. A hang is costly, so it counts as all of them.
const MAX_LOSSES: usize = 5;
/// Launches that reducing one failure may take, and how many of them a timeout counts as.
const REDUCTION_LAUNCHES: usize = 24;
const TIMEOUT_COST: usize = 8;

/// A finding, and the calls on one process that led to it.
struct Failure {
    entry: RuleViolation,
    calls: Vec<Input>,
    /// It is a timeout of a call that asks for much, from a tool that answers smaller ones.
    is_only_slow: bool,
}

impl<'a> Runner<'a> {
    /// Probes on processes of its own, while no other runs. A run of one launch hands in its server instead.
    pub(super) async fn probe_tools(
        &'a self,
        server_info: &ServerInfo,
        only_server: Option<Rc<Server>>,
    ) -> Result<()> {
        let settings = self.context.settings;
        let mut seen = HashSet::new();
        let listed = server_info.list(ListKind::Tools).unwrap_or_default();
        let tools: Vec<(&str, &Value)> = (settings.gates.probes.tools.iter())
            .filter(|name| seen.insert(*name))
            .filter_map(|name| {
                let tool = listed.iter().find(|tool| tool["name"] == **name)?;
                Some((name.as_str(), &tool["inputSchema"]))
            })
            .collect();
        if tools.is_empty() {
            return Ok(());
        }
        let _slot = match settings.mode.is_one_launch() {
            true => None,
            false => Some(self.slots.take().await),
        };
        for (tool, schema) in tools {
            self.announce(&format!("probing {tool}"));
            match probe::inputs(schema, settings.gates.probes.seed, settings.limits.schemas) {
                Ok(inputs) => {
                    self.judged(server_info.revision, |notes| notes.held(&probe::GENERATED));
                    let mut caller = Caller::new(self, server_info, tool, only_server.clone());
                    let failures = self.try_inputs(&mut caller, inputs).await?;
                    self.report(&mut caller, schema, failures).await?;
                    caller.retire().await;
                }
                Err(why) => {
                    let violation =
                        Violation::new(tool, format!("`{tool}` was not called, as {why}"));
                    self.judged(server_info.revision, |notes| {
                        notes.could_not_check(
                            &probe::SURVIVES,
                            Skip::NotExercised(violation.message.clone()),
                        );
                        notes.broke(&probe::GENERATED, violation)
                    });
                }
            }
        }
        Ok(())
    }

    async fn try_inputs(
        &self,
        caller: &mut Caller<'_>,
        inputs: Vec<Input>,
    ) -> Result<Vec<Failure>> {
        let (mut failures, mut losses, mut has_succeeded) = (Vec::new(), 0, false);
        // Set once a large number or array has timed out, after which no more of those are sent.
        let mut is_slow = false;
        let tool = caller.tool;
        let empty = inputs
            .iter()
            .find(|input| input.arguments == Some(json!({})) && input.intent == Intent::Valid);
        for (done, input) in inputs.iter().enumerate() {
            let asks_much = input.arguments.as_ref().is_some_and(probe::may_be_slow);
            if is_slow && asks_much {
                continue;
            }
            let trial = if losses < MAX_LOSSES {
                caller.call(input).await?
            } else {
                None
            };
            let Some(mut trial) = trial else {
                let note = format!(
                    "probing `{tool}` stopped early, after {done} of {} calls",
                    inputs.len()
                );
                self.remark(note);
                return Ok(excuse_slow_calls(failures, has_succeeded));
            };
            let was_slow = trial.timed_out && !trial.has_reply && asks_much;
            is_slow |= was_slow;
            losses += if trial.timed_out && !was_slow {
                MAX_LOSSES
            } else {
                usize::from(trial.is_lost)
            };
            has_succeeded |= trial.answer == Answer::Success && input.intent == Intent::Valid;
            let calls = match was_slow || trial.violations.is_empty() {
                true => vec![input.clone()],
                false => caller.history.clone(),
            };
            for entry in trial.violations.drain(..) {
                failures.push(Failure {
                    entry,
                    calls: calls.clone(),
                    is_only_slow: was_slow,
                });
            }
            if let (Intent::Omitted, Some(empty)) = (&input.intent, empty) {
                failures.extend(self.compare_omitted(caller, input, trial, empty).await?);
            }
        }
        if !has_succeeded {
            let note =
                format!("no generated call of `{tool}` succeeded, so its results went unchecked");
            self.remark(note);
        }
        Ok(excuse_slow_calls(failures, has_succeeded))
    }

    /// `{}` is sent second, so that a tool which works only once is not blamed.
    async fn compare_omitted(
        &self,
        caller: &mut Caller<'_>,
        input: &Input,
        omitted: Trial,
        empty: &Input,
    ) -> Result<Option<Failure>> {
        if omitted.answer == Answer::Success {
            let revision = caller.server_info.revision;
            self.judged(revision, |notes| notes.held(&probe::OMITTED_ARGUMENTS));
        }
        if omitted.answer != Answer::Refusal {
            return Ok(None);
        }
        let worked = caller
            .call(empty)
            .await?
            .filter(|trial| trial.answer == Answer::Success);
        let tool = caller.tool;
        Ok(worked.map(|worked| {
            let message =
                format!("`{tool}` works with {{}}, but refuses a call without `arguments`");
            let frames = [omitted.frames, worked.frames].concat();
            let violation = Violation {
                frames,
                ..Violation::new(tool, message)
            };
            Failure {
                entry: probe::OMITTED_ARGUMENTS.violated(violation),
                calls: vec![input.clone()],
                is_only_slow: false,
            }
        }))
    }

    /// Files each subject once. The worst failure under each rule is reduced and saved.
    async fn report(
        &self,
        caller: &mut Caller<'_>,
        schema: &Value,
        mut failures: Vec<Failure>,
    ) -> Result<()> {
        failures.sort_by_key(|failure| Reverse(failure.entry.violation.level));
        let (mut subjects, mut rules) = (HashSet::new(), HashSet::new());
        failures.retain(|Failure { entry, .. }| {
            subjects.insert((entry.rule.clone(), entry.violation.subject.clone()))
        });
        for mut failure in failures {
            let id = failure.entry.rule.clone();
            if rules.insert(id.clone()) || id == probe::SURVIVES.id {
                if id != probe::OMITTED_ARGUMENTS.id && !failure.is_only_slow {
                    let budget = self.context.settings.limits.schemas;
                    failure = reduce(caller, schema, failure, budget).await?;
                }
                self.annotate(caller.tool, &mut failure);
            }
            let observations = Observations {
                violations: vec![failure.entry],
                ..Observations::default()
            };
            self.observed(caller.server_info.revision, observations);
        }
        Ok(())
    }

    fn annotate(&self, tool: &str, Failure { entry, calls, .. }: &mut Failure) {
        if calls.len() > 1 {
            let earlier = text::count(calls.len() - 1, "earlier call");
            entry.violation.message += &format!("; this came after {earlier}");
        }
        if let Some(folder) = &self.context.settings.gates.probes.save_in {
            let note = match probe::save(folder, tool, calls, entry) {
                Ok(path) => format!("saved a case for {} as {}", entry.rule, path.display()),
                Err(error) => error.to_string().replace("\n  ", "; "),
            };
            self.remark(note);
        }
    }
}

/// A large number may be a duration or a count, and then a timeout is what was asked for. That holds only
/// for a tool which has been seen to work: one that hangs on every valid call is broken.
fn excuse_slow_calls(mut failures: Vec<Failure>, has_succeeded: bool) -> Vec<Failure> {
    for failure in &mut failures {
        failure.is_only_slow &= has_succeeded && failure.entry.rule == probe::SURVIVES.id;
        if failure.is_only_slow {
            let hint = "the arguments may have asked for that much work; if so, give the schema a lower `maximum` or `maxItems`";
            let violation = &mut failure.entry.violation;
            (violation.level, violation.hint) = (Level::Advice, Some(hint.to_owned()));
        }
    }
    failures
}

/// The smallest call that fails like this on a fresh process, or else the failure as it was found.
async fn reduce(
    caller: &mut Caller<'_>,
    schema: &Value,
    found: Failure,
    budget: Budget,
) -> Result<Failure> {
    let Some(original) = found.calls.last().filter(|_| caller.can_launch()) else {
        return Ok(found);
    };
    let mut best = (original.clone(), None);
    let mut spent = 0;
    if found.calls.len() > 1 {
        best.1 = reproduce(caller, original, &found.entry, &mut spent).await?;
        if best.1.is_none() {
            return Ok(found);
        }
    }
    let mut tried = Vec::new();
    let mut candidates = probe::smaller(schema, original, budget);
    while spent < REDUCTION_LAUNCHES
        && let Some(candidate) = candidates.find(|candidate| !tried.contains(candidate))
    {
        match reproduce(caller, &candidate, &found.entry, &mut spent).await? {
            Some(entry) => {
                candidates = probe::smaller(schema, &candidate, budget);
                best = (candidate, Some(entry));
            }
            None => tried.push(candidate),
        }
    }
    Ok(match best {
        (input, Some(entry)) => Failure {
            entry,
            calls: vec![input],
            is_only_slow: false,
        },
        (_, None) => found,
    })
}

/// Each try gets a fresh process, as the saved case will.
async fn reproduce(
    caller: &mut Caller<'_>,
    input: &Input,
    like: &RuleViolation,
    spent: &mut usize,
) -> Result<Option<RuleViolation>> {
    caller.retire().await;
    let trial = caller.call(input).await?;
    let timed_out = trial.as_ref().is_some_and(|trial| trial.timed_out);
    *spent += if timed_out { TIMEOUT_COST } else { 1 };
    let mut entries = trial.into_iter().flat_map(|trial| trial.violations);
    Ok(entries
        .find(|entry| entry.rule == like.rule && entry.violation.level == like.violation.level))
}
