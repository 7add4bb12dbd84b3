//! `run`, `probe` and `smoke`.

use std::ffi::OsString;

use super::terminal::ProgressLine;
use super::{report, rerun};
use crate::error::Error;
use crate::options::{Command, Resolved};
use crate::plan::Selection;
use crate::run_log::file::SavedRun;
use crate::settings::{Mode, RevisionChoice};
use crate::verdict::{Exit, Stopped};
use crate::{files, runner};

/// Exiting runs no clean-up of ours. The watcher does that, and on Windows the server's job.
pub(super) fn exit_when_stdin_ends() {
    std::thread::spawn(|| {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        std::process::exit(Exit::Interrupted as i32);
    });
}

/// `words` are our own arguments, from the subcommand on.
pub(super) fn run(
    command: Command,
    resolved: Resolved,
    words: &[OsString],
) -> Result<Exit, Stopped> {
    let options = &resolved.options;
    report::claim_outputs(options, options.save_run.as_deref())?;
    if let Some(path) = &options.save_run {
        files::clear_output(path, "saved run", SavedRun::is_in)?;
    }
    // They are kept for the `rerun` lines, which are for a person.
    let words = words.iter().filter(|word| *word != "--exit-with-stdin");
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    rerun::refuse_masks(&words)?;

    let mut prepared = resolved.prepare()?;
    let (options, settings) = (&prepared.options, &mut prepared.settings);
    // A server that is running already may be in production, where made-up requests would raise alarms.
    settings.asks_which_sdk = command != Command::Run && settings.target.is_launched();
    if command == Command::Probe {
        settings.suites.clear();
        settings.gates.probes.is_command = true;
    } else if command == Command::Smoke {
        settings.mode = Mode::Smoke;
        settings.suites.truncate(1);
    }
    let names_several = settings.revisions == RevisionChoice::All
        || matches!(&settings.revisions, RevisionChoice::Named(named) if named.len() > 1);
    if settings.mode.is_one_launch() && names_several {
        let fix = "name one with `--revision`, or use `run` without `--quick`";
        return Err(Error::new("one launch can test only one revision", fix).into());
    }
    let selection = Selection::new(settings)?;
    let policy = options.policy()?;
    let log = {
        let progress = ProgressLine::new().also_in_a_log(command == Command::Probe);
        runner::run(settings, &selection, &|now| progress.show(now))?
    };
    let run = SavedRun::new(rerun::shown_arguments(&words), log);
    // The report is shown even if the file cannot be written, since the run cannot be had again.
    let saved = match &options.save_run {
        Some(path) => run.write(path),
        None => Ok(()),
    };
    let exit = report::publish(&run, options, &policy);
    Ok(saved.and(exit)?)
}
