//! Deciding a run and showing the result: the end of `run` and `smoke`, and all of `report`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::github;
use super::rerun::RerunCommand;
use crate::cli::args::{ConfigArgs, ReportArgs};
use crate::cli::output;
use crate::cli::values::Format;
use crate::error::{Error, Result};
use crate::files::{self, Existing};
use crate::report::{self, html, junit, markdown, terminal::Terminal};
use crate::run_log::file::SavedRun;
use crate::verdict::baseline::file::BaselineFile;
use crate::verdict::{self, CheckResult, Exit, Finding, Policy, Report};

#[derive(Debug, Args)]
pub(super) struct SavedRunArgs {
    /// A file that `run --save-run` wrote
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

/// A report that is written to a file.
pub(super) struct ReportFile {
    pub option: &'static str,
    name: &'static str,
    path: fn(&ReportArgs) -> Option<&Path>,
    /// Whether a file holds an earlier report of this kind.
    pub is_in: fn(&Path) -> bool,
    render: fn(&Report, &Terminal<'_>) -> Result<String>,
}

pub(super) const REPORT_FILES: [ReportFile; 3] = [
    ReportFile {
        option: "junit",
        name: "JUnit report",
        path: |args| args.junit.as_deref(),
        is_in: junit::is_in,
        render: junit::render,
    },
    ReportFile {
        option: "html",
        name: "HTML report",
        path: |args| args.html.as_deref(),
        is_in: html::is_in,
        render: |report, plain| Ok(html::render(report, plain.rerun)),
    },
    ReportFile {
        option: "markdown",
        name: "Markdown report",
        path: |args| args.markdown.as_deref(),
        is_in: markdown::is_in,
        render: |report, plain| {
            Ok(markdown::render(
                report,
                plain.rerun,
                markdown::COMMENT_BYTES,
            ))
        },
    },
];

/// The options, checked before anything is launched.
pub(super) struct Reporter<'a> {
    args: &'a ReportArgs,
    policy: Policy,
    baseline_file: Option<BaselineFile>,
}

pub(super) fn report(args: &SavedRunArgs) -> Result<Exit> {
    args.report.claim_outputs(Some(&args.file))?;
    Reporter::new(&args.report)?.publish(&SavedRun::read(&args.file)?)
}

impl ReportArgs {
    fn files(&self) -> impl Iterator<Item = (&'static ReportFile, &Path)> {
        (REPORT_FILES.iter()).filter_map(|file| Some((file, (file.path)(self)?)))
    }

    /// Checks the files that are to be written, and removes the last run's reports.
    /// This comes before all that can fail, or CI would publish an old report as this run's.
    pub(super) fn claim_outputs(&self, saved_run: Option<&Path>) -> Result<()> {
        let others = [
            ("baseline", self.baseline.as_deref()),
            ("saved run", saved_run),
        ];
        let others = (others.into_iter()).filter_map(|(what, path)| Some((what, path?)));
        let named =
            Vec::from_iter(others.chain(self.files().map(|(file, path)| (file.name, path))));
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
            (self.files()).map(|(file, path)| files::clear_output(path, file.name, file.is_in));
        Error::gather(cleared).map(drop)
    }
}

impl<'a> Reporter<'a> {
    pub(super) fn new(args: &'a ReportArgs) -> Result<Self> {
        if args.update_baseline && args.baseline.is_none() {
            return Err(Error::new(
                "there is no baseline to update",
                "name its file with `--baseline FILE`",
            ));
        }
        let open = |path| BaselineFile::open(path, args.update_baseline);
        let (baseline_file, baseline) = args.baseline.as_deref().map(open).transpose()?.unzip();
        let policy = Policy {
            fail_on: args.fail_on,
            baseline,
            allows_empty_run: false,
        };
        Ok(Self {
            args,
            policy,
            baseline_file,
        })
    }

    pub(super) fn publish(&self, run: &SavedRun) -> Result<Exit> {
        let decision = verdict::decide(&run.log, &self.policy);
        if let (Some(file), Some(entries)) = (&self.baseline_file, &decision.updated_baseline) {
            file.write(entries)?;
        }
        let (report, args) = (&decision.report, self.args);
        let command = RerunCommand::new(&run.arguments, run.log.plan().is_smoke);
        let rerun = |result: &CheckResult, finding: &Finding| command.of(result, finding);
        let terminal = |colour, verbose| Terminal {
            colour,
            verbose,
            rerun: &rerun,
        };
        // A closed stdout must not cost CI its other reports.
        let printed = output::print(&match args.format {
            Format::Json => report::json::render(report, &rerun),
            Format::Pretty => {
                terminal(super::terminal::wants_colour(), args.verbose).report(report)
            }
        });
        github::publish(report, args.format, &rerun)?;
        if let Some(error) = decision.error {
            return Err(error);
        }
        Error::gather(args.files().map(|(file, path)| {
            let text = (file.render)(report, &terminal(false, false))?;
            files::write_atomically(path, text.as_bytes(), Existing::Replace)
        }))?;
        printed.map(|()| decision.exit)
    }
}
