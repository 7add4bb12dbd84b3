//! The `mcp-conform` command. Without the feature `cli`, only the reading of its options is
//! built, which the `cargo test` front needs for `mcp-conform.json`.

mod args;
#[cfg(feature = "cli")]
mod call;
#[cfg(feature = "cli")]
mod catalog;
mod config;
mod configured;
mod container;
mod gates;
#[cfg(feature = "cli")]
mod github;
mod host_config;
#[cfg(feature = "cli")]
mod init;
#[cfg(feature = "cli")]
mod inspect;
#[cfg(feature = "cli")]
mod login;
mod login_args;
mod other_target;
mod output;
mod probe;
#[cfg(feature = "cli")]
mod record;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod rerun;
#[cfg(feature = "cli")]
mod run;
#[cfg(feature = "cli")]
mod snapshot;
#[cfg(feature = "cli")]
mod stale;
mod target;
#[cfg(feature = "cli")]
mod tools;
mod values;

use std::ffi::OsString;
use std::process::ExitCode;

use args::{Cli, Command};
use clap::{CommandFactory, Parser};
pub(crate) use configured::Configured;
pub(crate) use target::Held;

use crate::verdict::{Exit, Stopped};

/// Runs the command that the process's arguments name.
#[cfg(feature = "cli")]
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    // Before anything else is set up, since every launch of the reference server comes through here.
    if words.get(1).is_some_and(|word| word == "palace") {
        return palace(&words[2..]);
    }
    dispatch(&words)
        .unwrap_or_else(|stopped| {
            output::complain(&stopped);
            stopped.exit()
        })
        .into()
}

#[cfg(feature = "cli")]
fn palace(args: &[OsString]) -> ExitCode {
    let this =
        std::env::current_exe().map_or_else(|_| env!("CARGO_PKG_NAME").into(), OsString::from);
    palace_server::main(args.iter().cloned(), vec![this, "palace".into()])
}

#[cfg(feature = "cli")]
fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Cli::command(),
        env!("CARGO_PKG_NAME"),
        &mut script,
    );
    String::from_utf8_lossy(&script).into_owned()
}

/// Reads the command line, with the configuration in front of it so that the command line overrides that.
#[cfg(feature = "cli")]
fn parse(words: &[OsString]) -> Result<Cli, Stopped> {
    let refuse = |error: clap::Error| -> ! {
        if error.use_stderr() {
            stale::remove_results(words);
        }
        error.exit()
    };
    let matches =
        (Cli::command().try_get_matches_from(words)).unwrap_or_else(|error| refuse(error));
    let configured = (matches.subcommand())
        .map(|(name, matches)| config::options(name, matches))
        .transpose()
        .inspect_err(|_| stale::remove_results(words))?;
    let (head, tail) = words.split_at(words.len().min(2));
    let words = [head, &configured.unwrap_or_default(), tail].concat();
    Ok(Cli::try_parse_from(words).unwrap_or_else(|error| refuse(error)))
}

#[cfg(feature = "cli")]
fn dispatch(words: &[OsString]) -> Result<Exit, Stopped> {
    let text = match parse(words)?.command {
        Command::Run(args) => return run::run(&args, &words[1..]),
        Command::Probe(args) => return run::probe(&args, &words[1..]),
        Command::Smoke(args) => return run::smoke(&args, &words[1..]),
        Command::Report(args) => return Ok(report::report(&args)?),
        Command::Snapshot(args) => return snapshot::snapshot(&args),
        Command::Login(args) => return login::login(&args),
        Command::Logout { url } => login::logout(&url)?,
        Command::List(args) => catalog::list(&args)?,
        Command::Explain(args) => catalog::explain(&args)?,
        Command::Check(args) => catalog::check(&args)?,
        Command::Init(args) => return init::init(&args),
        Command::Tools(args) => return tools::tools(&args),
        Command::Call(args) => return call::call(&args),
        Command::Completions { shell } => completions(shell),
        Command::Record(args) => std::process::exit(record::record(args)?),
        Command::Schema => crate::case::SCHEMA.to_owned(),
        Command::Palace { .. } => unreachable!("`main` hands it over before parsing"),
    };
    output::print(&text)?;
    Ok(Exit::Clean)
}
