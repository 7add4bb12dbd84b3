//! The options and the outputs that serve a CI job.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::output;
use super::values::Format;
use crate::error::{Error, Result};
use crate::files::{self, Existing};
use crate::report::terminal::{Rerun, Terminal};
use crate::report::{github, junit};
use crate::settings::Settings;
use crate::verdict::{Report, Status};

#[derive(Debug, Args)]
#[command(next_help_heading = "Reports")]
pub(super) struct CiArgs {
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the traffic and the stderr of each launch to a file in this folder
    #[arg(long, value_name = "DIR")]
    transcripts: Option<PathBuf>,
    /// Excuse the findings that this file lists
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Add this run's findings to the baseline, and remove its stale entries
    #[arg(long)]
    update_baseline: bool,
}

impl CiArgs {
    pub(super) fn apply(&self, settings: &mut Settings) -> Result<()> {
        settings.transcripts.clone_from(&self.transcripts);
        settings.baseline.clone_from(&self.baseline);
        settings.updates_baseline = self.update_baseline;
        let Some(junit) = &self.junit else {
            return Ok(());
        };
        if self.baseline.as_deref().map(files::behind_links) == Some(files::behind_links(junit)) {
            return Err(Error::new(
                format!(
                    "{} is the baseline as well as the JUnit report",
                    junit.display()
                ),
                "give `--junit` a file of its own",
            ));
        }
        // A slip of the hand must not turn a contract, a case or the server's source into XML.
        let earlier = if junit.is_file() {
            std::fs::read(junit).unwrap_or_default()
        } else {
            Vec::new()
        };
        if junit.extension().is_none_or(|ending| ending != "xml")
            && earlier
                .trim_ascii_start()
                .first()
                .is_some_and(|first| *first != b'<')
        {
            return Err(Error::new(
                format!("{} exists, and is no JUnit report", junit.display()),
                "give `--junit` a file of its own",
            ));
        }
        files::require_writable(junit)
    }

    pub(super) fn publish(
        &self,
        report: &Report,
        threshold: Status,
        format: Format,
        rerun: Rerun<'_>,
    ) -> Result<()> {
        if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
            tell_github(report, threshold, format)?;
        }
        let Some(path) = &self.junit else {
            return Ok(());
        };
        let plain = Terminal {
            colour: false,
            verbose: false,
            rerun,
        };
        let xml = junit::render(report, threshold, &plain)?;
        files::write_atomically(path, xml.as_bytes(), Existing::Replace)
    }
}

fn tell_github(report: &Report, threshold: Status, format: Format) -> Result<()> {
    let workspace = std::env::var_os("GITHUB_WORKSPACE").unwrap_or_else(|| ".".into());
    let annotations = github::annotations(report, threshold, workspace.as_ref());
    // The runner reads commands from both streams.
    match format {
        Format::Pretty => output::print(&annotations)?,
        Format::Json => annotations.lines().for_each(output::complain),
    }
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) {
        let file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(&path);
        // Nobody asked for it, so it must not fail a gate, such as in a container without the runner's files.
        if let Err(error) =
            file.and_then(|mut file| file.write_all(github::summary(report).as_bytes()))
        {
            output::complain(format!(
                "warning: cannot write the job summary {}: {error}",
                path.display()
            ));
        }
    }
    Ok(())
}
