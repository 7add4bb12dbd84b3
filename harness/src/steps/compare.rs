//! Comparing what happened with what a step expects.

use std::rc::Rc;

use serde_json::Value;

use super::requests::SentRequest;
use super::scope::{Flow, Halt, Scope};
use crate::case::{Expect, ExpectedOutcome, OutcomeKind};
use crate::json;
use crate::pattern::{Comparison, Difference, Pattern, RenderError, Variables};
use crate::protocol::{Level, payload};
use crate::run_log::{Skip, Violation};
use crate::session::Message;

/// What became of a request.
pub(super) enum Observed {
    Reply(Rc<Message>),
    Silence,
    Closed,
}

impl Observed {
    pub(super) fn reply(&self) -> Option<&Message> {
        match self {
            Self::Reply(reply) => Some(reply),
            Self::Silence | Self::Closed => None,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Reply(reply) => match (reply.error(), reply.result()) {
                (Some(error), _) => format!("the error {}", json::brief(error)),
                (_, Some(result)) => format!("the result {}", json::brief(result)),
                _ => "a reply with neither a result nor an error".to_owned(),
            },
            Self::Silence => "no reply".to_owned(),
            Self::Closed => "the end of the connection".to_owned(),
        }
    }
}

pub(super) fn judge(
    asked: &SentRequest<'_>,
    expect: &Expect,
    observed: &Observed,
    scope: &mut Scope<'_>,
) -> Flow {
    let (subject, server) = (asked.subject(), &asked.server);
    let (outcome, mut comparison) = closest(expect, observed, asked.is_call, &scope.variables)?;
    let finding = outcome.and_then(|outcome| outcome.finding.as_ref());
    // A built-in case logs apart what a rule has reported too. A user's case answers for all that does not match.
    let known_to_rules = observed.reply().filter(|_| scope.is_built_in());
    let reported = |pointer: &str, level| known_to_rules?.reported_at(pointer, level);
    // An error code that a rule has reported leaves the later steps nothing to go by.
    if (outcome.is_none() || finding.is_some())
        && let Some(rule) = reported("/error/code", Level::Must)
    {
        let difference = wrong_outcome(expect, observed, &scope.variables);
        scope.note_repeat(scope.mismatch(subject, vec![difference]), rule);
        return Err(Halt::blocked_by(rule));
    }
    if let Some(reason) = outcome.and_then(|outcome| outcome.skip.clone()) {
        scope.note_idle(Skip::AllowedByCase(reason));
        return Ok(());
    }
    if let Some((level, message)) = finding {
        let message = format!("{message}: {subject} got {}", observed.describe());
        let mut violation = scope.violation_by(server, subject, message, asked.exchange.frames());
        violation.level = *level;
        return scope.report(violation);
    }
    if let Some(pattern) = &expect.notifications {
        let between = sent_before_reply(asked);
        comparison.absorb(pattern.compare(Some(&between), "/notifications", &scope.variables)?);
    }
    let level = scope.step.level;
    if let Some(first) = comparison.differences.first()
        && let Some(blocker) = reported(&first.pointer, level)
    {
        for difference in std::mem::take(&mut comparison.differences) {
            match reported(&difference.pointer, level) {
                Some(rule) => scope.note_repeat(scope.mismatch(subject, vec![difference]), rule),
                None => comparison.differences.push(difference),
            }
        }
        if comparison.holds() {
            return Err(Halt::blocked_by(blocker));
        }
    }
    let mismatched = observed.reply().filter(|_| !comparison.holds());
    let hint = mismatched.and_then(|it| wrapper_hint(expect, it.result()?, &scope.variables));
    scope.conclude(subject, comparison, |violation| {
        violation.frames = asked.exchange.frames();
        violation.stderr = server.session.stderr_lines();
        violation.hint = hint.or(violation.hint.take());
        if let Some(reply) = mismatched {
            name_cause(violation, reply);
        }
    })
}

/// The first outcome that fits, with what it captures. If none does, how the observed differs from the acceptable.
fn closest<'e>(
    expect: &'e Expect,
    observed: &Observed,
    is_call: bool,
    variables: &Variables,
) -> Flow<(Option<&'e ExpectedOutcome>, Comparison)> {
    let mut near_misses = Vec::new();
    for outcome in &expect.outcomes {
        let Some(comparison) = compare(outcome, expect, observed, is_call, variables)? else {
            continue;
        };
        if comparison.holds() {
            return Ok((Some(outcome), comparison));
        }
        if outcome.finding.is_none() && outcome.skip.is_none() {
            near_misses.push(comparison);
        }
    }
    if near_misses.len() == 1 {
        return Ok((None, near_misses.remove(0)));
    }
    Ok((None, wrong_outcome(expect, observed, variables).into()))
}

/// What the server sent unasked between a request and its reply.
fn sent_before_reply(asked: &SentRequest<'_>) -> Value {
    let (session, exchange) = (&asked.server.session, &asked.exchange);
    let mut messages = session.server_initiated_after(exchange.sequence);
    messages.retain(|it| exchange.answered_at().is_none_or(|end| it.sequence < end));
    messages.iter().map(|it| it.value.clone()).collect()
}

/// Notes what `verdict` needs to fold the mismatches that have one cause.
fn name_cause(violation: &mut Violation, reply: &Message) {
    violation.is_error_reply = reply.result().is_none_or(|it| it["isError"] == true);
    let pointer = violation.differences[0].pointer.as_str();
    violation.cause = match (pointer, reply.value["error"]["code"].as_i64()) {
        ("" | "/error/code", Some(code)) => Some(format!("the error {code}")),
        ("", None) => Some("a result in place of an error".to_owned()),
        _ => None,
    };
}

/// `None` if the outcome is of another kind than what was observed.
fn compare(
    outcome: &ExpectedOutcome,
    expect: &Expect,
    observed: &Observed,
    is_call: bool,
    variables: &Variables,
) -> Result<Option<Comparison>, RenderError> {
    let mut comparison = Comparison::default();
    match (&outcome.kind, observed) {
        (OutcomeKind::Silence, Observed::Silence) | (OutcomeKind::Closed, Observed::Closed) => {}
        (OutcomeKind::Error(pattern), Observed::Reply(reply)) if reply.error().is_some() => {
            comparison = pattern.compare(reply.error(), "/error", variables)?;
        }
        (OutcomeKind::Result { result, payload }, Observed::Reply(reply)) => {
            let Some(actual) = reply.result() else {
                return Ok(None);
            };
            if is_call
                && let Some(difference) = failed_call(actual, result.as_ref(), expect, outcome.line)
            {
                return Ok(Some(difference.into()));
            }
            if let Some(pattern) = result {
                comparison = pattern.compare(Some(actual), "/result", variables)?;
            }
            if let Some(pattern) = payload {
                let (pointer, payload) = payload::find(actual);
                comparison.absorb(pattern.compare(payload.as_deref(), &pointer, variables)?);
            }
        }
        _ => return Ok(None),
    }
    Ok(Some(comparison))
}

/// A call has to succeed and to finish, unless the case looks at that itself.
fn failed_call(
    result: &Value,
    pattern: Option<&Pattern>,
    expect: &Expect,
    line: Option<usize>,
) -> Option<Difference> {
    let differ = |pointer, expected: &str, actual| {
        Some(Difference::new(pointer, line, expected.to_owned(), actual))
    };
    if result["isError"] == true && !pattern.is_some_and(|it| it.mentions("isError")) {
        let actual = format!(
            "a tool error, {}",
            json::brief(&result["content"][0]["text"])
        );
        return differ("/result/isError", "a successful call", actual);
    }
    if result["resultType"] == "input_required" && !expect.inspects_rounds() {
        let actual = "a request for input that `client.answers` does not give";
        return differ("/result/resultType", "a finished call", actual.to_owned());
    }
    let status = task_status(result).filter(|_| !expect.inspects_task())?;
    let actual = if status == "input_required" {
        "a task that asks for input which `client.answers` does not give".to_owned()
    } else {
        let status = json::brief(status);
        format!("a task with the status {status} and no result")
    };
    differ("/result/status", "a finished call", actual)
}

/// If a result is the state of a task, in place of what the tool returned.
fn task_status(result: &Value) -> Option<&Value> {
    let task = result.get("task").unwrap_or(result);
    (result.get("content").is_none() && task.get("taskId").is_some()).then(|| &task["status"])
}

/// A hint, if a `payload` that did not match would match what an SDK has wrapped.
fn wrapper_hint(expect: &Expect, result: &Value, variables: &Variables) -> Option<String> {
    let inner = payload::unwrapped(result)?;
    let fits = |outcome: &ExpectedOutcome| match &outcome.kind {
        OutcomeKind::Result {
            payload: Some(pattern),
            ..
        } => pattern
            .compare(Some(&inner), "", variables)
            .is_ok_and(|it| it.holds()),
        _ => false,
    };
    if !expect.outcomes.iter().any(fits) {
        return None;
    }
    let fix = if result["structuredContent"]["result"] == inner {
        "expect {\"result\": …} around it"
    } else {
        "it is JSON inside a string there, so have the tool return the value itself, or match the string in {\"result\": …}"
    };
    Some(format!(
        "the value is as expected, but the server's SDK has wrapped it in {{\"result\": …}}: {fix}"
    ))
}

fn wrong_outcome(expect: &Expect, observed: &Observed, variables: &Variables) -> Difference {
    let like = |noun: &str, pattern: Option<&Pattern>| match pattern
        .map(|pattern| pattern.describe(variables))
    {
        Some(description) if description != "an object" => format!("{noun} like {description}"),
        _ => noun.to_owned(),
    };
    // Outcomes with `skip` or `finding` are not shown as expected, unless there are no others.
    let only_skips = expect
        .outcomes
        .iter()
        .all(|outcome| outcome.skip.is_some() || outcome.finding.is_some());
    let acceptable = expect
        .outcomes
        .iter()
        .filter(|outcome| outcome.finding.is_none() && (outcome.skip.is_none() || only_skips));
    let described: Vec<String> = acceptable
        .map(|outcome| match &outcome.kind {
            OutcomeKind::Result {
                result: None,
                payload: payload @ Some(_),
            } => like("a payload", payload.as_ref()),
            OutcomeKind::Result { result, .. } => like("a result", result.as_ref()),
            OutcomeKind::Error(error) => like("an error", Some(error)),
            OutcomeKind::Silence => Observed::Silence.describe(),
            OutcomeKind::Closed => Observed::Closed.describe(),
        })
        .collect();
    let line = expect.outcomes.first().and_then(|outcome| outcome.line);
    Difference::new("", line, described.join(", or "), observed.describe())
}
