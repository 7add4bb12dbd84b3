//! The command of `--reset`, which prepares the store for a launch.

use crate::error::{Error, Result};
use crate::steps::Context;
use crate::text;
use crate::transport::{Exit, Launch};

/// A server may not start unless its folder is filled. A store that launches share is reset only for the calls.
pub(super) async fn own_store(context: &Context<'_>, launch: &Launch) -> Result<()> {
    let probes = &context.settings.gates.probes;
    let fills_tmp = probes
        .reset
        .as_ref()
        .is_some_and(|it| it.contains("${tmp}"));
    let has_own_process = context.settings.target.url.is_none();
    if probes.is_command && has_own_process && (fills_tmp || launch.is_contained()) {
        store(context, launch).await?;
    }
    Ok(())
}

pub(super) async fn store(context: &Context<'_>, launch: &Launch) -> Result<()> {
    let Some(command) = &context.settings.gates.probes.reset else {
        return Ok(());
    };
    let shell = if cfg!(windows) {
        ["cmd", "/C"]
    } else {
        ["sh", "-c"]
    };
    let command = context
        .launcher
        .fill_in_tmp(&command.as_str().into(), launch)?;
    let words = [shell[0], shell[1], command.as_str().unwrap_or_default()].map(str::to_owned);
    let job = context.launcher.run(&words, launch)?;
    job.link.close_input();
    let time_limit = context.settings.startup_timeout;
    let how = match tokio::time::timeout(time_limit, job.ended()).await {
        Ok(Exit::Status(0)) => return Ok(()),
        Ok(exit) => exit.to_string(),
        Err(_) => format!("did not end within {}", text::duration(time_limit)),
    };
    let said = crate::stderr::excerpt(&job.link.stderr().tail).pop();
    Err(Error::new(
        format!(
            "the command of `--reset` {how}{}",
            said.map_or(String::new(), |line| format!(": {line}"))
        ),
        "it has to succeed on a store that is empty too, as `rm -f` does",
    ))
}
