//! A case from its first launch to its outcome.

use std::rc::Rc;

use futures_util::future::join_all;
use serde_json::Value;

use super::current_step::CurrentStep;
use super::flow::Steps;
use super::no_reply::Waiter;
use super::process::Processes;
use super::requires::unmet;
use super::scope::{Flow, Scope};
use super::servers::Servers;
use super::surroundings::lacks_value;
use super::upstream::StandIn;
use super::{Context, Server, Surroundings, replay};
use crate::case::{Case, Input, MAIN, Placement};
use crate::error::Result;
use crate::pattern::Variables;
use crate::protocol::ServerInfo;
use crate::run_log::{CaseOutcome, Observations, Violation};
use crate::session::Client;

/// What came of running a case.
#[derive(Default)]
pub(crate) struct EndedCase {
    pub outcome: CaseOutcome,
    /// What the rules saw on the servers that have been stopped.
    pub observations: Vec<Observations>,
    /// `main`, if later cases can use it.
    pub shared_server: Option<Rc<Server>>,
    /// A fresh `main` never gave a result, or exited just after its opening, which another copy may have caused.
    pub failed_at_startup: bool,
    /// A built-in case opened `main` in its own way, and that went wrong. Only a plain launch can tell whose fault it is.
    pub failed_own_opening: bool,
    /// Why a second copy did not open, where the case allows for a server that cannot run twice.
    pub lost_copy: Option<Violation>,
}

/// Runs `case` on `shared_server`, an opened server that it may share, or else on a fresh one.
/// `peer` is an opened server of another batch, which a `start` step takes instead of launching one.
pub(crate) async fn run_case(
    context: &Context<'_>,
    server_info: &ServerInfo,
    case: &Case,
    shared_server: Option<Rc<Server>>,
    peer: Option<Rc<Server>>,
) -> Result<EndedCase> {
    let revision = server_info.revision;
    let mut surroundings = Surroundings::new(context, case, revision, shared_server.as_deref())?;
    let guard = match unmet(
        &case.requires,
        server_info,
        context,
        &surroundings.variables,
    ) {
        Some(skip) => Err(skip),
        None => replay::guard(case, server_info, context, &mut surroundings.launch).await,
    };
    let is_guarded = match guard {
        Ok(is_guarded) => is_guarded,
        Err(skip) => {
            return Ok(EndedCase {
                outcome: CaseOutcome::skipped(skip),
                shared_server,
                ..EndedCase::default()
            });
        }
    };
    let (launch, mut variables) = (&surroundings.launch, surroundings.variables.clone());
    let script = case.client.as_ref().map(|it| it.render(&variables));
    let script = script.transpose().map_err(|why| lacks_value(case, why))?;
    let client = Client::scripted(script.unwrap_or_default());
    set_step_variables(&mut variables, client.meta(revision), server_info, context);

    let stand_in = StandIn::new(launch);
    let servers = Servers::new(case);
    let waiter = Waiter {
        context,
        server_info,
        case,
        servers: &servers,
    };
    let processes = Processes::new(waiter, launch, client, peer);
    let steps = Steps::new(waiter, &processes, &stand_in, launch);
    let start = CurrentStep::at_start(case, revision, context.settings.timeout);
    let mut scope = Scope::new(case, start, variables, &surroundings.nonce);

    let mut refused_at_start = Vec::new();
    let mut flow = async {
        stand_in.begin(case, revision, &context.launcher, &scope.variables)?;
        processes.begin(shared_server, &mut scope).await?;
        if is_guarded {
            refused_at_start = replay::refused(launch);
        }
        steps.run_all(&case.steps, &mut scope).await
    }
    .await;
    // A server that is to be shared has to be left in order, however the steps ended.
    if flow.is_ok() || case.placement != Placement::Own {
        steps.requests.cancel_subscriptions();
        flow = flow.and(drain_and_ping(waiter, &mut scope).await);
    }
    let has_passed = flow.is_ok() && scope.violations.is_empty();
    flow = stand_in.require_answers(flow, None, &mut scope);

    let failed_at_startup = failed_at_startup(case, &servers, has_passed);
    // A case for servers that refuse `initialize` expects no conversation.
    let opens_by_hand = !case.opens_main && !case.requires.modern_only;
    let mut failed_own_opening = false;
    if case.is_built_in() && case.uses_bare_target() && opens_by_hand {
        failed_own_opening = !processes.judge_own_opening().await && !has_passed;
    }
    let shared_server = release_main(case, &servers);
    processes.release_peer();
    let observations = join_all(servers.take_all().iter().map(|it| context.retire(it))).await;
    if flow.is_ok() {
        flow = steps.requests.judge_late_replies(&mut scope);
    }
    let mut outcome = scope.into_outcome(flow)?;
    if is_guarded {
        replay::discount(&mut outcome, refused_at_start, launch);
    }
    Ok(EndedCase {
        outcome,
        observations,
        shared_server,
        failed_at_startup,
        failed_own_opening,
        lost_copy: processes.take_lost_copy(),
    })
}

fn set_step_variables(
    variables: &mut Variables,
    meta: Value,
    server_info: &ServerInfo,
    context: &Context<'_>,
) {
    let authorization = context.authorization.borrow();
    let request = authorization.protected_request(server_info, meta.clone());
    variables.set("meta", meta);
    variables.set("capabilities", server_info.capabilities.clone());
    variables.set("protectedRequest", request);
}

/// Drains every server, then makes a round trip, so that a late crash is seen in this case.
async fn drain_and_ping(waiter: Waiter<'_>, scope: &mut Scope<'_>) -> Flow {
    for server in waiter.servers.latest() {
        if server.session.condition().is_stopping {
            continue;
        }
        if waiter.case.placement == Placement::First {
            server.session.finish_opening();
        }
        waiter.drain(&server, scope).await?;
        let condition = server.session.condition();
        if condition.is_ready {
            let earlier = scope.violations.len();
            let flow = waiter.fence(&server, scope).await;
            for violation in &mut scope.violations[earlier..] {
                violation.after_invalid_input = condition.sent_invalid_input;
            }
            flow?;
        }
    }
    Ok(())
}

fn failed_at_startup(case: &Case, servers: &Servers<'_>, has_passed: bool) -> bool {
    let Some(main) = servers.get(MAIN).filter(|_| !servers.has_restarted()) else {
        return false;
    };
    let main = main.session.condition();
    // Many servers die of invalid input, so that is no sign by itself.
    if main.exited_before_first_result && case.input != Input::Invalid {
        return true;
    }
    let is_meant_to_refuse = (case.requires.modern_only || has_passed) && main.has_replied;
    !main.has_given_result && !is_meant_to_refuse
}

/// Takes `main` from the case's servers, if later cases can use it.
fn release_main(case: &Case, servers: &Servers<'_>) -> Option<Rc<Server>> {
    let main = servers.get(MAIN)?;
    let condition = main.session.condition();
    let is_usable = condition.is_ready && !condition.is_gone && main.is_bare();
    if case.placement == Placement::Own || !is_usable {
        return None;
    }
    servers.release(&main);
    Some(main)
}
