//! The commands: one file for each, and what they share.

mod call;
mod catalog;
mod command_line;
mod github;
mod init;
mod inspect;
mod login;
mod old_results;
mod record;
mod report;
mod rerun;
mod run;
mod snapshot;
mod terminal;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ContextKind;
use clap::{CommandFactory, Parser};
use command_line::{Cli, Command};

use crate::cli::{config, output};
use crate::verdict::{Exit, Stopped};

/// Runs the command that the process's arguments name.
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

fn palace(args: &[OsString]) -> ExitCode {
    let this =
        std::env::current_exe().map_or_else(|_| env!("CARGO_PKG_NAME").into(), OsString::from);
    palace_server::main(args.iter().cloned(), vec![this, "palace".into()])
}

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
fn parse(words: &[OsString]) -> Result<Cli, Stopped> {
    let refuse = |mut error: clap::Error| -> ! {
        // Its tip to put an unknown option after `--` would make that the server's program.
        error.remove(ContextKind::Suggested);
        if error.use_stderr() {
            old_results::remove(words);
        }
        error.exit()
    };
    let matches =
        (Cli::command().try_get_matches_from(words)).unwrap_or_else(|error| refuse(error));
    let configured = (matches.subcommand())
        .map(|(name, matches)| config::options(&Cli::command(), name, matches))
        .transpose()
        .inspect_err(|_| old_results::remove(words))?;
    let (head, tail) = words.split_at(words.len().min(2));
    let words = [head, &configured.unwrap_or_default(), tail].concat();
    Ok(Cli::try_parse_from(words).unwrap_or_else(|error| refuse(error)))
}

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
