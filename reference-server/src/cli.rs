//! The command line.

use std::{ffi::OsString, iter, process::ExitCode, sync::Arc};

use clap::Parser;

use crate::{
    os,
    palace::{self, Palace, Role},
    protocol::{NAME, Server},
    settings::Settings,
    transport::stdio,
    util::report,
};

/// A small memory server that speaks every revision of MCP. With no command, it serves stdin and stdout.
#[derive(Parser)]
#[command(name = NAME, version)]
struct Cli {
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: impl IntoIterator<Item = OsString>, relaunch: Vec<OsString>) -> ExitCode {
    let cli = match Cli::try_parse_from(iter::once(NAME.into()).chain(args)) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
    // One thread: a request that has been cancelled cannot be in the middle of sending.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let done = runtime
        .map_err(|cause| format!("cannot start: {cause}"))
        .and_then(|runtime| {
            let done = runtime.block_on(execute(cli, relaunch));
            runtime.shutdown_background();
            done
        });
    done.map_or_else(
        |reason| {
            report(reason);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn execute(cli: Cli, _relaunch: Vec<OsString>) -> Result<(), String> {
    let terminated =
        os::termination().map_err(|cause| format!("cannot handle signals: {cause}"))?;
    let palace = Palace::new(&cli.settings, Role::Direct);
    let server = Arc::new(Server::new(
        palace.version.to_string(),
        palace::catalog(&palace),
    ));
    tokio::select! {
        () = stdio::serve(server) => {}
        () = terminated => {}
    }
    palace.close().await;
    Ok(())
}
