//! The experiments in which the stand-in fails a tool's requests.

use std::collections::{HashMap, HashSet};

use super::*;

/// Clients do not try again after it, so it is quick enough for every tool to get it.
const FIRST_FAULT: Fault = Fault::Status(401);
/// Those that code most often treats apart come first, in case time runs out.
const OTHER_FAULTS: [Fault; 3] = [Fault::Status(429), Fault::Reset, Fault::Status(500)];
/// A failing call that takes this long has waited between its tries.
const BACK_OFF: Duration = Duration::from_millis(900);

/// Fails a tool's requests as soon as it has made one, so that it cannot pass for want of time to try that.
pub(crate) async fn fail_upstream_once(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    let progress = walk.of(tool);
    if tool.kind == Kind::Tool && progress.request.is_some() && progress.is_cached.is_none() {
        let outcome = tolerate(call_failing(walk, tool, FIRST_FAULT).await)?;
        let is_cached = outcome.is_some_and(|it| it.own_request().is_none());
        walk.progress[tool.index].is_cached = Some(is_cached);
    }
    Ok(())
}

/// Tries the tools that have newly reached the stand-in with odd arguments, and then with the other faults.
pub(crate) async fn fail_upstream(walk: &mut Walk<'_>) -> Flow {
    let mut tools = walk.in_order();
    tools.retain(|it| it.kind == Kind::Tool && walk.of(it).request.is_some());
    tools.retain(|it| !walk.of(it).has_met_faults);
    for tool in &tools {
        fail_upstream_once(walk, tool).await?;
        tolerate(escaping::try_each(walk, tool, walk.of(tool).in_url.clone()).await)?;
    }
    tolerate(fail_past_caches(walk, tools.clone()).await)?;
    for fault in OTHER_FAULTS {
        // A client that backs off takes seconds for each call, and its tools mostly share that code.
        let mut waited = Duration::ZERO;
        for tool in &tools {
            if waited > walk.run.options.max_time / 10 {
                walk.progress[tool.index].row.skipped += 1;
                continue;
            }
            let started = walk.run.driver.elapsed();
            let outcome = tolerate(call_failing(walk, tool, fault).await)?;
            let took = walk.run.driver.elapsed() - started;
            if took >= BACK_OFF || outcome.is_some_and(|it| it.upstream.len() >= MANY_TRIES) {
                waited += took;
            }
        }
    }
    for tool in &tools {
        walk.progress[tool.index].has_met_faults = true;
    }
    for tool in &tools {
        tolerate(escaping::try_options(walk, tool).await)?;
    }
    Ok(())
}

/// One tool for each host, since each can take the whole wait, and the tools for a host mostly share a client.
pub(crate) async fn hang_upstream(walk: &mut Walk<'_>) -> Flow {
    let (mut tools, mut hosts) = (walk.in_order(), HashSet::new());
    tools.retain(|it| walk.of(it).has_met_faults && walk.of(it).works());
    tools.retain(|it| hosts.insert(walk.of(it).request.as_ref().map(|it| it.host.clone())));
    for (tool, wait) in tools
        .iter()
        .zip(walk.run.options.upstream_hang.iter().cycle())
    {
        tolerate(call_failing(walk, tool, Fault::Hang(*wait)).await)?;
    }
    Ok(())
}

/// Some tools have answered from what an earlier success left in a cache. A new server has none.
async fn fail_past_caches(walk: &mut Walk<'_>, mut tools: Vec<Rc<Operation>>) -> Flow {
    tools.retain(|it| walk.of(it).is_cached == Some(true));
    require(!tools.is_empty() && walk.run.driver.can_restart())?;
    tolerate(walk.confirm().await)?;
    walk.stop_server().await;
    for tool in &tools {
        tolerate(call_failing(walk, tool, FIRST_FAULT).await)?;
    }
    Ok(())
}

async fn call_failing(
    walk: &mut Walk<'_>,
    tool: &Rc<Operation>,
    fault: Fault,
) -> Flow<Rc<Outcome>> {
    walk.announce("failing the requests of", tool);
    let mut call = walk.ordinary(tool, Target::Unused).await?;
    // With the words of an earlier call, a cache could answer it.
    if call.links.is_empty() {
        walk.run
            .chance
            .renew(&mut call.arguments, &mut HashMap::new());
    }
    walk.send(call, Manner::Failing(fault)).await
}
