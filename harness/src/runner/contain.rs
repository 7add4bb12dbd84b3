//! Which launches of a run are in the sandbox.

use crate::case::{Case, Origin, Suite};
use crate::error::Result;
use crate::pattern::Variables;
use crate::run_log::{FailedOpening, OpenFailure};
use crate::steps::Context;
use crate::transport::Containment;

/// Before the first launch. A run that probes, or that scripts the upstream, is in the sandbox as a whole,
/// unless it has other cases that call real tools, and separate processes for them.
pub(super) async fn enter_sandbox(context: &Context<'_>, cases: &[Case]) -> Result<()> {
    let (settings, launcher) = (context.settings, &context.launcher);
    let has_url = settings.target.url.is_some();
    let has_one_process = has_url || settings.mode.is_one_launch();
    // Where there can be no stand-in, such a case is skipped.
    let scripts_upstream =
        launcher.can_stand_in() && cases.iter().any(|case| case.upstream.is_some());
    let has_live_cases = cases
        .iter()
        .any(|case| case.origin != Origin::BuiltIn(Suite::Core) && case.upstream.is_none());
    if scripts_upstream {
        let scripts = cases.iter().flat_map(|case| &case.upstream);
        let entries = scripts
            .flatten()
            .flat_map(|entry| entry.render(&Variables::default()));
        launcher.script_openings(&entries.collect::<Vec<_>>());
    }
    let is_needed = probes_in_sandbox(context) || scripts_upstream;
    if settings.target.sandbox.always || (is_needed && (has_one_process || !has_live_cases)) {
        launcher.contain_all()?;
        let launch = launcher.bare_launch();
        launcher.warm_up(&launch, settings.startup_timeout).await?;
        // The server for a URL is started only once, so its keys have to be known by then.
        if has_url {
            launcher.rehearse(&launch, settings.startup_timeout).await?;
        }
    } else if scripts_upstream {
        // It finds the keys. If the server does not start, each such case shows that.
        launcher
            .rehearse(&launcher.bare_launch(), settings.startup_timeout)
            .await?;
    } else if is_needed {
        launcher.ready_sandbox()?;
    }
    Ok(())
}

/// After a first launch that failed: whether another would start, now that keys have been made up for it.
pub(super) async fn starts_with_keys(
    context: &Context<'_>,
    failed: &FailedOpening,
) -> Result<bool> {
    let (settings, launcher) = (context.settings, &context.launcher);
    if !launcher.contains_all() || settings.target.url.is_some() {
        return Ok(false);
    }
    let time_limit = match failed.cause {
        OpenFailure::Exited => settings.startup_timeout,
        OpenFailure::Silent => settings.startup_timeout.min(settings.timeout),
        _ => return Ok(false),
    };
    launcher.check()?;
    let keys = launcher.made_up_keys();
    let has_started = launcher
        .rehearse(&launcher.bare_launch(), time_limit)
        .await?;
    Ok(has_started && launcher.made_up_keys() != keys)
}

/// Before probing a server that has so far run outside the sandbox.
pub(super) async fn move_into_sandbox(context: &Context<'_>) -> Result<()> {
    let (settings, launcher) = (context.settings, &context.launcher);
    if !probes_in_sandbox(context) || launcher.contains_all() {
        return Ok(());
    }
    launcher
        .require_start(&launcher.bare_launch(), settings.startup_timeout)
        .await
}

fn probes_in_sandbox(context: &Context<'_>) -> bool {
    context.settings.gates.probes.is_asked_for()
        && context.launcher.containment() != Containment::Live
}
