//! Finding out whether what `server.json` declares is enough to start the server.

use super::Run;
use super::log::Log;
use crate::error::Result;
use crate::gate::{DeclaredLaunch, StartFailure};
use crate::protocol::{Revision, ServerInfo};
use crate::steps::Context;
use crate::transport::{Launcher, Marker, Target};
use crate::{stderr, text};

/// A server may name what it misses one at a time.
const MOST_ROUNDS: usize = 4;

/// What came of a launch that did not start.
#[derive(Default)]
struct Complaint {
    said: String,
    /// The unset variables in what it said, each with a value to try.
    named: Vec<(String, String)>,
    /// Whether keeping it from real data was seen to be in its way.
    was_obstructed: bool,
}

/// After every other launch has ended. If none has opened, the findings go with the revision `first`.
pub(super) async fn judge(
    run: Run<'_>,
    server_infos: &[ServerInfo],
    first: Revision,
) -> Result<()> {
    let Run { context, log, .. } = run;
    let directories = &context.settings.gates.directories;
    let Some(file) = &directories.server_json else {
        return Ok(());
    };
    let has_opened = !server_infos.is_empty();
    let mut failure = None;
    if let Ok(trial) = &file.trial {
        if !(has_opened && trial.is_like_the_run) {
            run.meter
                .announce("starting the server as server.json declares");
            failure = try_declared(context, log, trial, has_opened, file.is_installed).await?;
        }
        if !trial.made_up.is_empty() {
            let names = text::some_of(&trial.made_up, 8);
            log.remark(format!(
                "to start the server as server.json declares, values were made up for {names}"
            ));
        }
    }
    let version = server_infos
        .iter()
        .find_map(|it| it.implementation["version"].as_str());
    let revisions = server_infos.iter().map(|it| it.revision);
    for revision in revisions.chain((!has_opened).then_some(first)) {
        log.judged(revision, |notes| {
            directories.judge_server_json(version, failure.as_ref(), notes)
        });
    }
    Ok(())
}

/// `None` if it starts, or if it never does and nothing shows that the file is to blame.
async fn try_declared(
    context: &Context<'_>,
    log: &Log,
    trial: &DeclaredLaunch,
    has_opened: bool,
    is_installed: bool,
) -> Result<Option<StartFailure>> {
    let mut target = trial.target.clone();
    let Some(first) = complaint(context, &target, trial, has_opened).await? else {
        return Ok(None);
    };
    let failure = |fault, is_certain| {
        let stderr = stderr::excerpt(&first.said);
        Some(StartFailure {
            fault,
            is_certain,
            stderr,
        })
    };
    let (mut needed, mut named) = (Vec::new(), first.named.clone());
    // A variable that only steers the server clear of the sandbox is not one that a host has to pass.
    let mut was_obstructed = first.was_obstructed;
    for _ in 0..MOST_ROUNDS {
        if named.is_empty() || was_obstructed {
            break;
        }
        needed.extend(named.iter().map(|(name, _)| name.clone()));
        target.env.extend(named);
        let Some(next) = complaint(context, &target, trial, has_opened).await? else {
            // One of several ways to log in cannot be marked as required.
            let is_declared = needed.iter().any(|name| trial.optional.contains(name));
            let how = if is_declared { "require" } else { "declare" };
            let names = text::some_of(&needed, 5);
            let fault = format!("does not {how} {names}, without which the server does not start");
            return Ok(failure(fault, !is_declared));
        };
        (named, was_obstructed) = (next.named, next.was_obstructed);
    }
    if !has_opened {
        return Ok(None);
    }
    if was_obstructed
        || complaint(context, &trial.control, trial, true)
            .await?
            .is_some()
    {
        log.remark(
            "not checked: whether what server.json declares starts the server. That launch is kept from your real data, and the server does not start there".to_owned(),
        );
        return Ok(None);
    }
    let mut fault =
        "does not declare enough to start the server, which starts with this run's options"
            .to_owned();
    if !trial.made_up.is_empty() {
        fault += ", unless a made-up value is the cause";
    }
    Ok(failure(fault, is_installed && trial.made_up.is_empty()))
}

/// `None` if the server starts.
async fn complaint(
    context: &Context<'_>,
    target: &Target,
    trial: &DeclaredLaunch,
    has_opened: bool,
) -> Result<Option<Complaint>> {
    let settings = context.settings;
    let marker = Marker::new(&format!("{}declared", context.launcher.bare_launch().tag));
    let mut launcher =
        Launcher::prepare(target, marker, settings.limits.message, settings.timeout)?;
    if !launcher.keep_from_real_data()? {
        return Ok(Some(Complaint {
            was_obstructed: true,
            ..Complaint::default()
        }));
    }
    // The run is red if it has not opened, so the whole wait for a start-up is not spent again.
    let time_limit = if has_opened {
        settings.startup_timeout
    } else {
        settings.startup_timeout.min(settings.timeout)
    };
    let Some(failed) = launcher.start_once(time_limit).await? else {
        return Ok(None);
    };
    let (was_obstructed, said) = (failed.was_obstructed(), failed.said);
    let words = || said.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_missed = |(name, _): &&(String, String)| {
        words().any(|word| word == name) && target.env.iter().all(|(set, _)| set != name)
    };
    let mut named: Vec<_> = trial.left_out.iter().filter(is_missed).cloned().collect();
    if named.is_empty() && launcher.learn_keys(&said) {
        named = launcher.made_up_keys();
    }
    Ok(Some(Complaint {
        said,
        named,
        was_obstructed,
    }))
}
