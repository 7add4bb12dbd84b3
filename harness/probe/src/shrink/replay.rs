//! Sending steps to a new server, to see whether they show a finding again.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::repro::{Findings, Repro, calls, steps_of};
use crate::call::{Call, CallId, Link, Step};
use crate::executor::{Executor, Flow, Halt};
use crate::options::Access;
use crate::outcome::Outcome;
use crate::reply::Hop;
use crate::report::Ending;
use crate::{checks, json};

/// Gives the finding anew if the steps show it. What else a wire rule sees meanwhile is kept too.
pub(super) async fn replay(
    run: &mut Executor<'_>,
    findings: &mut Findings,
    repro: &Repro,
    steps: &[Rc<Step>],
) -> Flow<Option<Repro>> {
    let is_over = matches!(run.ending, Ending::CutOff(_) | Ending::Interrupted)
        || run.driver.elapsed() > run.options.max_time
        || run.calls + calls(steps).count() > run.options.max_calls;
    if is_over || calls(steps).any(|it| is_unsafe(run, it)) || !run.start().await {
        return Err(Halt::Over);
    }
    run.watches_files =
        [checks::READ_ONLY, checks::LEAVES_THE_REST].contains(&&*repro.finding.check);
    let mut found = None;
    let mut take_in = |run: &Executor<'_>, at: usize| {
        for finding in run.judge(at) {
            if repro.is_shown_by(&finding) && found.is_none() {
                let (steps, reproduces) = (steps_of(&run.history), Some(true));
                found = Some(Repro {
                    finding,
                    steps,
                    reproduces,
                });
            } else if findings.is_new_on_the_wire(&finding) && !repro.is_shown_by(&finding) {
                findings.add(Repro::new(finding, &run.history));
            }
        }
        found.is_some()
    };
    let sent = send(run, steps, &mut take_in).await;
    run.watches_files = false;
    let at = run.execute(Step::Stop).await?;
    take_in(run, at);
    match sent {
        Err(Halt::Over) if found.is_none() => Err(Halt::Over),
        _ => Ok(found),
    }
}

fn is_unsafe(run: &Executor<'_>, call: &Call) -> bool {
    // In another launch, that place in a list may hold somebody's record.
    let is_index = |hop: &Hop| matches!(hop, Hop::Key(key) if json::is_index(key));
    let is_listed =
        |it: &Link| Some(it.from) != it.owner || it.place.iter().flatten().skip(2).any(is_index);
    let may_harm = run.options.access != Access::Sealed && !call.operation.is_read_only();
    run.catalog.of(&call.operation).wrote_unasked || (may_harm && call.links.iter().any(is_listed))
}

/// Stops once `has_shown` says so of an entry.
async fn send(
    run: &mut Executor<'_>,
    steps: &[Rc<Step>],
    has_shown: &mut impl FnMut(&Executor<'_>, usize) -> bool,
) -> Flow {
    let links = calls(steps).flat_map(|it| &it.links);
    let mut sources: HashMap<CallId, Option<Rc<Outcome>>> =
        links.map(|it| (it.from, None)).collect();
    // The store may outlive the server, and hold the old words still.
    let mut renamed = HashMap::new();
    for step in steps {
        if run.driver.elapsed() > run.options.max_time {
            return Err(Halt::Over);
        }
        let mut step = Step::clone(step);
        for call in step.calls_mut() {
            let mut renew = |value: &mut Value| run.chance.renew(value, &mut renamed);
            renew(&mut call.arguments);
            relink(call, &sources, renew).ok_or(Halt::Skip)?;
        }
        let at = run.execute(step).await?;
        for outcome in run.history.entries()[at]
            .outcomes
            .iter()
            .filter(|it| it.is_accepted())
        {
            sources
                .entry(outcome.id)
                .and_modify(|it| *it = Some(outcome.clone()));
        }
        if has_shown(run, at) || !run.driver.is_running() {
            break;
        }
    }
    Ok(())
}

/// Takes the linked values from this launch's results.
fn relink(
    call: &mut Call,
    sources: &HashMap<CallId, Option<Rc<Outcome>>>,
    mut renew: impl FnMut(&mut Value),
) -> Option<()> {
    for link in &mut call.links {
        let Some(place) = &mut link.place else {
            continue;
        };
        if let Some(Hop::Match(expression)) = place.last_mut() {
            let mut text = Value::from(expression.as_str());
            renew(&mut text);
            *expression = json::plain(&text);
        }
        let value = sources[&link.from].as_ref()?.reply.at(place)?;
        let value = json::converted(&value, call.arguments.pointer(&link.argument)?)?;
        json::set(&mut call.arguments, &link.argument, Some(value));
    }
    Some(())
}
