//! Going through steps: in turn, side by side, and in loops.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;
use std::slice;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::sleep;

use super::command::Commands;
use super::current_step::NamedItem;
use super::no_reply::Waiter;
use super::process::Processes;
use super::requests::Requests;
use super::requires::unmet;
use super::scope::{Flow, Halt, Scope};
use super::unasked::{self, Received};
use super::upstream::StandIn;
use super::{file, http, lists};
use crate::case::{Action, EachStep, Items, Step};
use crate::clock::Stopwatch;
use crate::json::{self, Packed};
use crate::pattern::{Pattern, Template};
use crate::protocol::ListKind;
use crate::run_log::Skip;
use crate::text;
use crate::transport::Launch;

/// How often `until` looks again. What it waits for gives no event.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Hands each step to the part that carries out its kind.
pub(super) struct Steps<'a> {
    pub requests: Requests<'a>,
    waiter: Waiter<'a>,
    processes: &'a Processes<'a>,
    stand_in: &'a StandIn<'a>,
    commands: Commands<'a>,
    received: Received,
    tmp: Option<&'a Path>,
}

impl<'a> Steps<'a> {
    pub(super) fn new(
        waiter: Waiter<'a>,
        processes: &'a Processes<'a>,
        stand_in: &'a StandIn<'a>,
        launch: &'a Launch,
    ) -> Self {
        Self {
            requests: Requests::new(waiter, stand_in),
            waiter,
            processes,
            stand_in,
            commands: Commands::new(&waiter.context.launcher, launch),
            received: Received::default(),
            tmp: launch.tmp(),
        }
    }

    /// Runs a case's steps, and judges the requests that none of them has waited for.
    pub(super) async fn run_all(&self, steps: &'a [Step], scope: &mut Scope<'a>) -> Flow {
        let start = scope.step.clone();
        for step in steps {
            let known = scope.violations.len();
            let flow = self.step(step, scope).await;
            // Not inside a step, where `until` or `orSkip` would let an unanswered request pass.
            scope.step.location = &step.location;
            scope.step.number = Some(step.number);
            let flow = self.stand_in.require_answers(flow, Some(known), scope);
            scope.step = start.clone();
            flow?;
        }
        self.requests.settle_the_rest(scope).await
    }

    async fn in_turn(&self, steps: &'a [Step], scope: &mut Scope<'a>) -> Flow {
        for step in steps {
            Box::pin(self.step(step, scope)).await?;
        }
        Ok(())
    }

    async fn step(&self, step: &'a Step, scope: &mut Scope<'a>) -> Flow {
        let (context, server_info) = (self.waiter.context, self.waiter.server_info);
        if let Some(requires) = &step.requires
            && let Some(skip) = unmet(requires, server_info, context, &scope.variables)
        {
            scope.note_idle(skip);
            return Ok(());
        }
        let (known, had_judged) = (scope.violations.len(), scope.has_judged());
        let (outer, mark) = (scope.step.clone(), self.stand_in.mark());
        scope.step = outer.enter(step, server_info.revision);
        let flow = match Box::pin(self.act(&step.action, scope)).await {
            Err(Halt::CannotRun(why)) => scope.cannot_run(why),
            flow => flow,
        };
        scope.step = outer;
        self.stand_in
            .show_exchanges(mark, &mut scope.violations[known..]);
        let Some(reason) = &step.or_skip else {
            return flow;
        };
        scope.restore_judged(had_judged);
        if scope.violations.len() == known {
            return flow;
        }
        scope.violations.truncate(known);
        Err(Halt::Skip(Skip::AllowedByCase(reason.clone())))
    }

    async fn act(&self, action: &'a Action, scope: &mut Scope<'a>) -> Flow {
        let (waiter, requests) = (self.waiter, &self.requests);
        let running = |name| waiter.servers.running(name);
        match action {
            Action::Request(step) => requests.request(&running(&step.on)?, step, scope).await,
            Action::Notify { on, method, params } => {
                let (server, params) = (running(on)?, scope.render(params.as_ref())?);
                server.session.notify(&scope.text(method)?, params);
                // The fence at the end of the case shows that the server took it.
                scope.note_judged();
                Ok(())
            }
            Action::List { on, kind, expect } => {
                lists::run(waiter, &*running(on)?, *kind, expect.as_ref(), scope).await
            }
            Action::Write(step) => requests.write(&running(&step.on)?, step, scope).await,
            Action::Await { name, expect } => {
                requests.await_reply(name, expect.as_ref(), scope).await
            }
            Action::Cancel { name } => scope.request(name).map(|asked| asked.cancel()),
            Action::Order(names) => requests.order(names, scope).await,
            Action::Receive(step) => {
                let server = running(&step.on)?;
                let time_limit = waiter.watchdog(&server, &scope.step);
                self.received.take(&server, step, time_limit, scope).await
            }
            Action::Fence { on, expect } => {
                let server = running(on)?;
                waiter.fence(&server, scope).await?;
                scope.note_judged();
                let Some(expect) = expect else { return Ok(()) };
                unasked::expect_all(&server, expect, scope).await
            }
            Action::Open { on, params, expect } => {
                requests.open(on, params.as_ref(), expect, scope).await
            }
            Action::Start(step) => self.processes.start(step, scope).await,
            Action::Stop(step) => self.processes.stop(step, scope).await,
            Action::Restart { name } => self.processes.restart(name, scope).await,
            Action::Command(step) => self.commands.step(step, scope).await,
            Action::File(step) => file::run(step, self.tmp, scope),
            Action::Value {
                value,
                expect,
                finding,
            } => expect_value(value, expect, finding.as_ref(), scope),
            Action::Http(step) => {
                http::run(step, waiter.servers, &waiter.context.http, scope).await
            }
            Action::Upstream {
                url,
                method,
                expect,
            } => {
                let url = scope.text(url)?;
                self.stand_in.expect(&url, method.as_deref(), expect, scope)
            }
            Action::Steps(steps) => self.in_turn(steps, scope).await,
            Action::Together(steps) => {
                let branches = steps.iter().map(|it| (scope.branch(), slice::from_ref(it)));
                self.together(branches.collect(), scope).await
            }
            Action::Repeat {
                count,
                together,
                steps,
            } => self.repeat(*count, *together, steps, scope).await,
            Action::Until(steps) => self.until(steps, scope).await,
            Action::Each(step) => self.each(step, scope).await,
        }
    }

    /// Every branch sends before any waits, so requests to one server go out in one write.
    async fn together(
        &self,
        branches: Vec<(Scope<'a>, &'a [Step])>,
        scope: &mut Scope<'a>,
    ) -> Flow {
        let origin = scope.branch();
        let runs = branches.into_iter().map(|(mut branch, steps)| async move {
            (self.in_turn(steps, &mut branch).await, branch)
        });
        let mut flow = Ok(());
        for (ending, branch) in join_all(runs).await {
            scope.merge(branch, &origin);
            if flow.is_ok() || matches!(ending, Err(Halt::Error(_))) {
                flow = ending;
            }
        }
        flow
    }

    async fn repeat(
        &self,
        count: usize,
        together: bool,
        steps: &'a [Step],
        scope: &mut Scope<'a>,
    ) -> Flow {
        let mut branches = Vec::new();
        for index in 0..count {
            scope.variables.set("index", index.into());
            if together {
                branches.push((scope.branch(), steps));
            } else {
                self.in_turn(steps, scope).await?;
                // Steps that never wait would keep Ctrl-C from being seen.
                tokio::task::consume_budget().await;
            }
        }
        self.together(branches, scope).await
    }

    async fn until(&self, steps: &'a [Step], scope: &mut Scope<'a>) -> Flow {
        let (origin, stopwatch) = (scope.branch(), Stopwatch::start());
        let time_limit = scope.step.timeout;
        loop {
            let mut attempt = scope.branch();
            // A short wait for the condition is no reason to hurry each reply.
            attempt.step.timeout = time_limit.max(self.waiter.context.settings.timeout);
            let flow = self.in_turn(steps, &mut attempt).await;
            if !attempt.violations.is_empty() && matches!(flow, Ok(()) | Err(Halt::Failed)) {
                if stopwatch.elapsed() < time_limit {
                    sleep(POLL_INTERVAL).await;
                    continue;
                }
                let prefix = format!("timeout: still after {}, ", text::duration(time_limit));
                for violation in &mut attempt.violations {
                    violation.message.insert_str(0, &prefix);
                }
            }
            scope.merge(attempt, &origin);
            return flow;
        }
    }

    async fn each(&self, step: &'a EachStep, scope: &mut Scope<'a>) -> Flow {
        let (on, kind) = match &step.items {
            Items::Listed { on, kind } => (on, *kind),
            Items::Given(values) => {
                let values = values.render(&scope.variables)?;
                let Value::Array(items) = values else {
                    return Err(
                        format!("`each` needs an array, not {}", json::brief(&values)).into(),
                    );
                };
                let items = items.into_iter().map(|item| Packed::new(&item)).collect();
                return self.for_items(items, "items", step, scope).await;
            }
        };
        let server = self.waiter.servers.running(on)?;
        let items = match lists::read(self.waiter, &server, kind, scope).await? {
            Ok(items) => items,
            Err(refusal) if !scope.is_built_in() => return scope.report(*refusal),
            // A built-in case leaves a list that cannot be read to the case about that list.
            Err(_) if step.optional => Vec::new(),
            Err(_) => {
                return Err(Halt::not_exercised(format!(
                    "{} was refused",
                    kind.method()
                )));
            }
        };
        self.for_items(items, kind.name(), step, scope).await
    }

    /// Goes on past an item that fails, so that every offender is named.
    async fn for_items(
        &self,
        items: Vec<Packed>,
        noun: &str,
        step: &'a EachStep,
        scope: &mut Scope<'a>,
    ) -> Flow {
        let (mut flow, mut taken) = (Ok(()), 0);
        let mut names = HashSet::new();
        for (position, packed) in (1..).zip(items) {
            if step.limit == Some(taken) {
                break;
            }
            let item = packed.unpack();
            if let Some(filter) = &step.filter
                && !scope.matches(&item, filter)?
            {
                continue;
            }
            taken += 1;
            let (outer, inner) = (scope.step.clone(), &mut scope.step);
            let name = item_name(item);
            if !name.as_ref().is_some_and(|name| names.insert(name.clone())) {
                inner.positions.push(position);
            }
            if let Some(name) = name
                && let Some(replaced) = inner.item.replace(NamedItem { name, position })
            {
                inner.positions.push(replaced.position);
            }
            // The items of a built-in case are variants of one input, so they show one fault.
            if self.waiter.case.is_built_in() {
                inner.positions.clear();
            }
            scope.variables.set_packed(&step.variable, packed);
            let ending = self.in_turn(&step.steps, scope).await;
            scope.step = outer;
            match ending {
                Err(Halt::Failed) => flow = ending,
                other => other?,
            }
        }
        if taken > 0 {
            return flow;
        }
        let why = format!("there are no {noun} that it applies to");
        if !step.optional {
            return Err(Halt::not_exercised(why));
        }
        scope.note_idle(Skip::AllowedByCase(why));
        Ok(())
    }
}

/// `finding` is what to say of a mismatch, in place of its first difference.
fn expect_value(
    value: &Template,
    expect: &Pattern,
    finding: Option<&Template>,
    scope: &mut Scope<'_>,
) -> Flow {
    let (value, known) = (value.render(&scope.variables)?, scope.violations.len());
    let flow = scope.expect("value", &value, expect, |_| {});
    if let Some((finding, mismatch)) = finding.zip(scope.violations.get_mut(known)) {
        mismatch.message = text::clip(&finding.render_text(&scope.variables)?, 1000).into_owned();
    }
    flow
}

fn item_name(item: Value) -> Option<Rc<str>> {
    let keys = [ListKind::Resources, ListKind::Templates, ListKind::Tools].map(ListKind::key);
    keys.iter()
        .find_map(|key| item[key].as_str())
        .map(|name| text::clip(name, 200).into())
}
