//! The command line.

use std::{ffi::OsString, iter, path::PathBuf, process::ExitCode, time::Duration};

use clap::{Parser, Subcommand};

use crate::{
    assembly::assemble,
    hub::{commands, proxy, serve},
    os,
    palace::Role,
    protocol::NAME,
    settings::Settings,
    store::Place,
    transport::stdio,
    util::{print, report},
};

const PROXY_HUB_IDLE_EXIT: Duration = Duration::from_secs(300);

/// A small memory server that speaks every revision of MCP. With no command, it serves stdin and stdout.
#[derive(Parser)]
#[command(name = NAME, version, args_override_self = true)]
struct Cli {
    #[command(flatten)]
    settings: Settings,
    /// Relay stdin and stdout to the palace's hub, starting one if there is none
    #[arg(long, env = "PALACE_PROXY", value_parser = clap::builder::BoolishValueParser::new())]
    proxy: bool,
    /// How long a hub may be idle before it exits [default: 5m if a proxy starts it, else for ever]
    #[arg(long, global = true, env = "PALACE_IDLE_EXIT", value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle_exit: Option<Duration>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Be the palace's hub: serve Streamable HTTP at /mcp, and print its URL
    Serve(serve::Options),
    /// Print, as JSON, whether the palace has a hub and who it is
    Status,
    /// Stop the palace's hub once it has answered what it has begun
    Stop,
    /// File each paragraph of a text as a drawer, through the hub if there is one
    Mine {
        /// A text file, a named pipe, a folder, or - for stdin
        path: PathBuf,
        /// The wing to file in [default: mined]
        #[arg(long)]
        wing: Option<String>,
        /// The room to file in [default: general]
        #[arg(long)]
        room: Option<String>,
    },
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

async fn execute(cli: Cli, relaunch: Vec<OsString>) -> Result<(), String> {
    let Cli {
        settings,
        proxy,
        idle_exit,
        command,
    } = cli;
    let termination =
        || os::termination().map_err(|cause| format!("cannot handle signals: {cause}"));
    match command {
        None if proxy => tokio::select! {
            () = termination()? => Ok(()),
            done = proxy::run(settings, relaunch, idle_exit.unwrap_or(PROXY_HUB_IDLE_EXIT)) => done,
        },
        None => {
            let (palace, server) = assemble(&settings, Role::Direct);
            tokio::select! {
                () = termination()? => {}
                () = stdio::serve(server) => {}
            }
            palace.close().await;
            Ok(())
        }
        Some(Command::Serve(options)) => {
            serve::run(settings, options, idle_exit, termination()?).await
        }
        Some(Command::Status) => commands::status(&settings).await.map(print),
        Some(Command::Stop) => commands::stop(&settings).await.map(print),
        Some(Command::Mine { path, wing, room }) => {
            let path = Some(path).filter(|path| path != "-" && path != "/dev/stdin");
            commands::mine(&settings, path, Place { wing, room })
                .await
                .map(print)
        }
    }
}
