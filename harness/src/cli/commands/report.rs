//! Deciding a run and showing the result: the end of `run` and `smoke`, and all of `report`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::github;
use super::rerun::RerunCommand;
use crate::error::{Error, Result};
use crate::files::{self, Existing};
use crate::options::Options;
use crate::options::values::Format;
use crate::output;
use crate::report::{Rerun, html, json, junit, markdown, terminal::Terminal};
use crate::run_log::file::SavedRun;
use crate::verdict::{self, Exit, Policy, Report};

#[derive(Debug, Args)]
pub(super) struct SavedRunArgs {
    /// A file that `run --save-run` wrote
    #[arg(value_name = "FILE")]
    file: PathBuf,
}

/// A report that is written to a file.
struct ReportFile {
    name: &'static str,
    path: fn(&Options) -> Option<&Path>,
    /// Whether a file holds an earlier report of this kind.
    is_in: fn(&Path) -> bool,
    render: fn(&Report, Rerun<'_>) -> Result<String>,
}

const REPORT_FILES: [ReportFile; 3] = [
    ReportFile {
        name: "JUnit report of mcp-conform",
        path: |options| options.junit.as_deref(),
        is_in: junit::is_in,
        render: junit::render,
    },
    ReportFile {
        name: "HTML report",
        path: |options| options.html.as_deref(),
        is_in: html::is_in,
        render: |report, rerun| Ok(html::render(report, rerun)),
    },
    ReportFile {
        name: "Markdown report",
        path: |options| options.markdown.as_deref(),
        is_in: markdown::is_in,
        render: |report, rerun| Ok(markdown::render(report, rerun, markdown::COMMENT_BYTES)),
    },
];

pub(super) fn report(args: &SavedRunArgs, options: &Options) -> Result<Exit> {
    claim_outputs(options, Some(&args.file))?;
    let policy = options.policy()?;
    publish(&SavedRun::read(&args.file)?, options, &policy)
}

fn report_files(options: &Options) -> impl Iterator<Item = (&'static ReportFile, &Path)> {
    REPORT_FILES
        .iter()
        .filter_map(|file| Some((file, (file.path)(options)?)))
}

/// Removes what an earlier run of ours left where these options name a result, and no other file.
pub(super) fn remove_results(options: &Options) {
    for (file, path) in report_files(options) {
        let _ = files::clear_output(path, file.name, file.is_in);
    }
    if let Some(path) = &options.save_run {
        let _ = files::clear_output(path, "saved run", SavedRun::is_in);
    }
}

/// Checks the files that are to be written, and removes the last run's reports.
/// This comes before all that can fail, or CI would publish an old report as this run's.
pub(super) fn claim_outputs(options: &Options, saved_run: Option<&Path>) -> Result<()> {
    let others = [
        ("baseline", options.baseline.as_deref()),
        ("saved run", saved_run),
    ];
    let others = others
        .into_iter()
        .filter_map(|(what, path)| Some((what, path?)));
    let named: Vec<_> = others
        .chain(report_files(options).map(|(file, path)| (file.name, path)))
        .collect();
    for (index, (what, path)) in named.iter().enumerate() {
        let is_same = |other: &Path| files::behind_links(other) == files::behind_links(path);
        if let Some((first, _)) = named[..index].iter().find(|(_, other)| is_same(other)) {
            return Err(Error::new(
                format!("{} is the {first} as well as the {what}", path.display()),
                "give each a file of its own",
            ));
        }
    }
    let cleared =
        report_files(options).map(|(file, path)| files::clear_output(path, file.name, file.is_in));
    Error::gather(cleared).map(drop)
}

/// Decides the run, and writes each report that the options ask for.
pub(super) fn publish(run: &SavedRun, options: &Options, policy: &Policy) -> Result<Exit> {
    let decision = verdict::decide(&run.log, policy);
    if let (Some(baseline), Some(entries)) = (&policy.baseline, &decision.updated_baseline) {
        baseline.write(entries)?;
    }
    let report = &decision.report;
    let command = RerunCommand::new(&run.arguments, run.log.plan().is_smoke);
    let rerun: Rerun<'_> = &|result, finding| command.of(result, finding);
    let terminal = Terminal {
        colour: super::terminal::wants_colour(),
        verbose: options.verbose,
        rerun,
    };
    let format = options.report_format.unwrap_or(Format::Pretty);
    // A closed stdout must not cost CI its other reports.
    let printed = output::print(&match format {
        Format::Json => json::render(report, rerun),
        Format::Pretty => terminal.report(report),
    });
    github::publish(report, format, rerun)?;
    if let Some(error) = decision.error {
        return Err(error);
    }
    Error::gather(report_files(options).map(|(file, path)| {
        let text = (file.render)(report, rerun)?;
        files::write_atomically(path, text.as_bytes(), Existing::Replace)
    }))?;
    printed.map(|()| decision.exit)
}
