//! libtest's command line. `cargo test` gives the same one to every test target, so all of it is accepted.

use std::io::Write;

use clap::{Parser, ValueEnum};
use libtest_mimic::{Arguments, ColorSetting, FormatSetting};

const NO_EFFECT: &str = "Accepted, with no effect on one shared run";

/// Runs the conformance trials.
#[derive(Debug, Parser)]
#[command(args_override_self = true)]
pub(super) struct TestArgs {
    /// Run only the trials whose name holds one of these
    filters: Vec<String>,
    /// Leave out the trials whose name holds this; repeatable
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Match whole names
    #[arg(long)]
    exact: bool,
    /// List the trials, and start no server
    #[arg(long)]
    list: bool,
    /// Run only the trials that are marked as ignored, which none is
    #[arg(long)]
    ignored: bool,
    /// Run tests, even with --bench
    #[arg(long)]
    test: bool,
    /// Run only benchmarks, of which there are none
    #[arg(long)]
    bench: bool,
    /// The same as --format=terse
    #[arg(long, short)]
    quiet: bool,
    /// How results are printed
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Whether they are coloured
    #[arg(long, value_enum)]
    color: Option<ColorSetting>,
    /// Write them to this file
    #[arg(long, value_name = "PATH")]
    logfile: Option<String>,
    /// With 1, they are printed in order
    #[arg(long, value_name = "N")]
    test_threads: Option<usize>,

    #[arg(long = "no-capture", help = NO_EFFECT, visible_aliases = [
        "nocapture", "show-output", "include-ignored", "exclude-should-panic", "force-run-in-process",
        "fail-fast", "report-time", "ensure-time", "shuffle",
    ])]
    _idle_flag: bool,
    #[arg(long = "shuffle-seed", short = 'Z', value_name = "VALUE", help = NO_EFFECT)]
    _idle_value: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Pretty,
    Terse,
    Json,
    Junit,
}

impl TestArgs {
    /// Whether the filters keep this trial.
    fn keeps(&self, name: &str) -> bool {
        let matches = |filter: &String| {
            if self.exact {
                name == filter
            } else {
                name.contains(filter)
            }
        };
        (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skip.iter().any(matches)
            && !self.ignored
    }

    /// Whether this trial is to be run.
    pub(super) fn runs(&self, name: &str) -> bool {
        self.keeps(name) && !self.list && (self.test || !self.bench)
    }

    /// The same for `libtest_mimic`. It takes only one filter, so it is told which of `names` to skip.
    pub(super) fn for_printing(&self, names: &[String]) -> Arguments {
        let format = match self.format {
            Some(Format::Json) => FormatSetting::Json,
            Some(Format::Terse) => FormatSetting::Terse,
            None if self.quiet => FormatSetting::Terse,
            Some(Format::Pretty) | None => FormatSetting::Pretty,
            Some(Format::Junit) => {
                let note = "note: these trials are printed as text; `mcp-conform run --junit FILE` writes JUnit";
                let _ = writeln!(std::io::stderr(), "{note}");
                FormatSetting::Pretty
            }
        };
        Arguments {
            exact: true,
            skip: names
                .iter()
                .filter(|name| !self.keeps(name))
                .cloned()
                .collect(),
            list: self.list,
            bench: self.bench && !self.test,
            format: Some(format),
            color: self.color,
            logfile: self.logfile.clone(),
            test_threads: self.test_threads,
            ..Arguments::default()
        }
    }
}
