//! The commands: one file for each, and what they share.

mod bridge;
mod call;
mod catalog;
mod command_line;
mod github;
mod init;
mod inspect;
mod list_tests;
mod login;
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
use clap::{ArgMatches, FromArgMatches};
use command_line::{Cli, Command};

use crate::cli::flags::Typed;
use crate::error::Result;
use crate::options::{self, Options, Resolved};
use crate::output;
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
        &mut command_line::parser(),
        env!("CARGO_PKG_NAME"),
        &mut script,
    );
    String::from_utf8_lossy(&script).into_owned()
}

fn parse(words: &[OsString]) -> (Command, ArgMatches) {
    let parsed = command_line::parser()
        .try_get_matches_from(words)
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?.command, matches)));
    parsed.unwrap_or_else(|mut error| {
        // Its tip to put an unknown option after `--` would make that the server's program.
        error.remove(ContextKind::Suggested);
        if error.use_stderr() {
            remove_earlier_results(words);
        }
        error.exit()
    })
}

fn typed(matches: &ArgMatches) -> Result<Typed> {
    let (name, matches) = matches.subcommand().expect("a command is required");
    let mut typed = Typed::new(name).expect("this command takes options");
    typed.read(matches)?;
    Ok(typed)
}

/// The options in force. `adjust` adds those that the command takes as plain arguments.
fn resolve(matches: &ArgMatches, adjust: impl FnOnce(&mut Options)) -> Result<Resolved> {
    let mut typed = typed(matches)?;
    adjust(&mut typed.options);
    typed.request()?.resolve()
}

/// Removes our own reports of an earlier run when this run's options are refused. CI would otherwise
/// publish one, which may be green, as this run's.
fn remove_earlier_results(words: &[OsString]) {
    let Some((head, rest)) = words.split_at_checked(2) else {
        return;
    };
    let Some(mut typed) = head[1].to_str().and_then(Typed::new) else {
        return;
    };
    // The parser stops at a mistake, so it is shown each word apart, with the next for its value.
    let mut parser = command_line::parser().ignore_errors(true);
    let flags = rest.split(|word| word == "--").next().unwrap_or_default();
    for at in 0..flags.len() {
        let pair = flags[at..].iter().take(2);
        if let Ok(matches) = parser.try_get_matches_from_mut(head.iter().chain(pair))
            && let Some((_, matches)) = matches.subcommand()
        {
            let _ = typed.read(matches);
        }
    }
    report::remove_results(&typed.config.salvage(typed.command, typed.options));
}

fn dispatch(words: &[OsString]) -> Result<Exit, Stopped> {
    let (command, matches) = parse(words);
    let options = || resolve(&matches, |_| {}).inspect_err(|_| remove_earlier_results(words));
    let run = |command| run::run(command, options()?, &words[1..]);
    let text = match command {
        Command::Run {
            list_tests: true, ..
        } => list_tests::list_tests(typed(&matches)?.request()?.options)?,
        Command::Run {
            exit_with_stdin, ..
        } => {
            if exit_with_stdin {
                run::exit_when_stdin_ends();
            }
            return run(options::Command::Run);
        }
        Command::Probe => return run(options::Command::Probe),
        Command::Smoke => return run(options::Command::Smoke),
        Command::Report(args) => return Ok(report::report(&args, &options()?.options)?),
        Command::Snapshot(args) => return snapshot::snapshot(&args, options()?),
        Command::Login(args) => {
            return login::login(&resolve(&matches, |typed| typed.url = Some(args.url))?);
        }
        Command::Logout { url } => login::logout(&url)?,
        Command::List(args) => catalog::list(&args, &options()?)?,
        Command::Explain(args) => catalog::explain(&args, &options()?)?,
        Command::Check(args) => {
            catalog::check(&resolve(&matches, |typed| typed.cases.extend(args.paths))?)?
        }
        Command::Init(args) => return init::init(&args),
        Command::Tools(args) => return tools::tools(&args, options()?),
        Command::Call(args) => return call::call(&args, options()?),
        Command::Bridge(args) => return bridge::bridge(&args, typed(&matches)?.request()?),
        Command::Completions { shell } => completions(shell),
        Command::Record(args) => std::process::exit(record::record(args)?),
        Command::Schema => crate::case::SCHEMA.to_owned(),
        Command::Palace { .. } => unreachable!("`main` hands it over before parsing"),
    };
    output::print(&text)?;
    Ok(Exit::Clean)
}
