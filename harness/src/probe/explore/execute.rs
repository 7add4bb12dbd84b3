//! Carrying out a step, and taking in what came of it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Explorer, Flow, Halt};
use crate::probe::call::{Call, Outcome, Step};
use crate::probe::claims::{Claim, NOTICEABLE};
use crate::probe::driver::{Driver, Loss, Manner, Traffic};
use crate::probe::facts::Facts;
use crate::probe::inputs::Intent;
use crate::probe::operation::{Kind, Role};
use crate::probe::pool::leaves;
use crate::probe::reply::{Answer, Reply};
use crate::probe::rules::*;
use crate::probe::{names, words};
use crate::run_log::RuleViolation;
use crate::text;

const SAMPLES: usize = 4;
/// A result that is larger is not kept for comparisons.
pub(super) const LARGE_SAMPLE: usize = 256 << 10;
const KEPT_REFUSALS: usize = 200;

pub(super) struct Executed {
    pub outcomes: Vec<Rc<Outcome>>,
    pub violations: Vec<RuleViolation>,
    pub loss: Option<Loss>,
}

impl<D: Driver> Explorer<'_, D> {
    /// Only sends, which is all that a replay does.
    pub(super) async fn execute(&mut self, step: &Step) -> Flow<Executed> {
        let calls = step.calls();
        // Not even a replay calls a tool that has written unasked.
        if calls.iter().any(|call| {
            self.probed[self.index_of(&call.operation)]
                .row
                .wrote_unasked
        }) {
            return Err(Halt::LeftAlone);
        }
        let left = self.calls_left.checked_sub(calls.len());
        self.calls_left = left.unwrap_or(0);
        left.ok_or(Halt::Spent)?;
        let manner = match step {
            Step::Call(_) | Step::Together(_) => Manner::Plain,
            Step::Pinged(_, after) => Manner::Pinged(*after),
            Step::Cancelled(_, usual) => Manner::Cancelled(*usual),
            Step::Pause(length) => Manner::Pause(*length),
            Step::Restart if self.driver.restart().await? => Manner::Plain,
            Step::Restart => return Err(Halt::Lost),
        };
        let requests = calls.iter().map(request).collect();
        let Traffic {
            exchanges,
            ping,
            stderr,
            violations,
            loss,
        } = self.driver.send(requests, manner).await;
        let outcomes = calls.iter().zip(exchanges).map(|(call, exchanged)| {
            let reply = exchanged.reply.and_then(|message| {
                let result = || message.result().map(Reply::of_result);
                message.error().map(Reply::of_error).or_else(result)
            });
            Rc::new(Outcome {
                reply: reply.map(|reply| in_context(reply, call)),
                call: call.clone(),
                elapsed: exchanged.elapsed,
                frames: exchanged.frames,
                stderr: stderr.clone(),
                ping,
                facts: Default::default(),
            })
        });
        let outcomes = outcomes.collect();
        Ok(Executed {
            outcomes,
            violations,
            loss,
        })
    }

    /// Sends, counts, judges each reply and learns from it.
    pub(super) async fn perform(&mut self, step: Step) -> Flow<Vec<Rc<Outcome>>> {
        let is_stopped = |call: &Call| {
            self.probed[self.index_of(&call.operation)]
                .row
                .stopped
                .is_some()
        };
        if step.calls().iter().any(is_stopped) {
            return Err(Halt::LeftAlone);
        }
        let started = Instant::now();
        let Executed {
            outcomes,
            mut violations,
            loss,
        } = self.execute(&step).await?;
        // An error may quote its input, so its length is not the server's doing.
        let is_unwieldy = |call: &Call| {
            let text = call.input.varied_value().map(Value::to_string);
            text.is_some_and(|text| text.len() > 100 || text.contains("\\n"))
        };
        violations.retain(|one| {
            one.rule != "jsonrpc/error-message-brief" || !step.calls().iter().any(is_unwieldy)
        });
        let is_cancelled = matches!(step, Step::Cancelled(..));
        let is_alone = matches!(step, Step::Call(_));
        self.history.push((step, started));
        for outcome in &outcomes {
            self.count(outcome, is_alone);
            if !is_cancelled {
                self.judge(Claim::Reply, std::slice::from_ref(outcome));
                self.pool.learn(outcome);
            }
        }
        self.note_wire_violations(violations, false);
        match loss {
            Some(loss) => {
                self.note_loss(loss).await?;
                Err(Halt::Lost)
            }
            None => {
                self.checked
                    .extend((!outcomes.is_empty()).then(|| SURVIVES.id.to_owned()));
                Ok(outcomes)
            }
        }
    }

    pub(super) async fn perform_one(&mut self, step: Step) -> Flow<Rc<Outcome>> {
        self.perform(step).await?.pop().ok_or(Halt::Lost)
    }

    /// The same call under a new number.
    pub(super) fn again(&mut self, call: &Call) -> Call {
        self.next_id += 1;
        Call {
            id: self.next_id - 1,
            ..call.clone()
        }
    }

    pub(super) async fn repeat(&mut self, outcome: &Outcome) -> Flow<Rc<Outcome>> {
        let call = self.again(&outcome.call);
        self.call(call).await
    }

    fn count(&mut self, outcome: &Rc<Outcome>, is_alone: bool) {
        let index = self.index_of(&outcome.call.operation);
        let (probed, input) = (&mut self.probed[index], &outcome.call.input);
        let row = &mut probed.row;
        row.calls += 1;
        let Some(reply) = &outcome.reply else { return };
        let size = reply.body.to_string().len();
        row.largest = row.largest.max(size);
        if is_alone {
            row.slowest = row.slowest.max(outcome.elapsed);
            probed.waited += if outcome.elapsed >= NOTICEABLE {
                outcome.elapsed
            } else {
                Duration::ZERO
            };
        }
        match reply.answer {
            Answer::Accepted => row.accepted += 1,
            Answer::Unclear => {}
            _ => row.refused += 1,
        }
        if input.intent != Intent::Valid || !is_alone {
            return;
        }
        if reply.answer != Answer::Accepted {
            let words = Vec::from_iter(reply.text.split_whitespace().take(60)).join(" ");
            let said = (probed.refusals.len() < KEPT_REFUSALS)
                .then(|| text::clip(&words, 200).into_owned());
            let is_of_record = input.varied.is_empty()
                && outcome
                    .call
                    .links
                    .iter()
                    .any(|link| names::is_id(names::at(&link.argument)));
            probed
                .late_refusals
                .extend(said.clone().filter(|_| is_of_record));
            probed.refusals.extend(said);
            return;
        }
        if outcome.elapsed >= NOTICEABLE * 2 {
            probed.slow.get_or_insert_with(|| outcome.clone());
        }
        if input.varied.is_empty() {
            let given = outcome.call.arguments().to_string();
            probed.shows_store |=
                (words::WORD.find_iter(&reply.text)).any(|word| !given.contains(word.as_str()));
            probed.usual = Some(
                probed
                    .usual
                    .map_or(outcome.elapsed, |usual| usual.min(outcome.elapsed)),
            );
        }
        let differs = |sample: &Rc<Outcome>| {
            sample.call.input.arguments != input.arguments
                && sample.accepted().is_some_and(|it| it.body != reply.body)
                && Facts::of(sample) != Facts::of(outcome)
        };
        if probed.operation.role == Role::Read
            && size < LARGE_SAMPLE
            && probed.samples.len() < SAMPLES
            && probed.samples.iter().all(differs)
        {
            probed.samples.push(outcome.clone());
        }
    }
}

fn request(call: &Call) -> (&'static str, Value) {
    let (method, mut params) = call.operation.request(call.input.arguments.as_ref());
    if let Some(token) = call.progress_token() {
        params["_meta"] = json!({"progressToken": token});
    }
    (method, params)
}

/// Words of failure are a proper result where the tool was not asked for one record, or is there to report on failures.
fn in_context(mut reply: Reply, call: &Call) -> Reply {
    let operation = &call.operation;
    let mut names = call
        .arguments()
        .as_object()
        .into_iter()
        .flat_map(|members| members.keys());
    let looks_up = names.any(|name| operation.requires(name) && !names::is_query(name));
    let reports = [
        "error", "log", "status", "health", "check", "validate", "verify", "lint", "test", "echo",
    ];
    let asks_for_it = (leaves(call.arguments()).into_iter()).any(|(_, value)| {
        value
            .as_str()
            .is_some_and(|it| it.eq_ignore_ascii_case("error"))
    });
    let is_result = match reply.answer {
        Answer::Missing => {
            !looks_up || names::has_word(&operation.name, &["search", "list", "find"])
        }
        Answer::Unflagged if operation.kind == Kind::Resource || asks_for_it => true,
        Answer::Unflagged => {
            call.input.fits_schema()
                && names::has_word(&operation.name, &reports)
                && operation.role == Role::Read
        }
        _ => false,
    };
    if is_result {
        reply.answer = Answer::Accepted;
    }
    reply
}
