//! Telling GitHub Actions of a report.

use std::io::Write;

use crate::error::Result;
use crate::options::values::Format;
use crate::output;
use crate::report::{Rerun, github, markdown};
use crate::verdict::Report;

/// GitHub drops a step's summary beyond 1 MiB, and a step may hold several runs.
const SUMMARY_BYTES: usize = 250_000;

/// Does nothing outside GitHub Actions.
pub(super) fn publish(report: &Report, format: Format, rerun: Rerun<'_>) -> Result<()> {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return Ok(());
    }
    let workspace = std::env::var_os("GITHUB_WORKSPACE").unwrap_or_else(|| ".".into());
    let annotations = github::annotations(report, workspace.as_ref());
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
        if let Err(error) = file.and_then(|mut file| {
            file.write_all(markdown::render(report, rerun, SUMMARY_BYTES).as_bytes())
        }) {
            output::complain(format!(
                "warning: cannot write the job summary {}: {error}",
                path.display()
            ));
        }
    }
    Ok(())
}
