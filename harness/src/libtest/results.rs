//! One run of the engine, given back as values.

use std::fmt;

use crate::options::Options;
use crate::plan::Selection;
use crate::protocol::Revision;
use crate::report::{self, terminal::Terminal};
use crate::settings::Settings;
use crate::verdict::{self, CheckResult, Status, Stopped};

/// What [`Harness::results`](crate::Harness::results) found. It displays as the command's report.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a run that found failures is `Ok` too: call `assert_green`, or look at its checks"]
pub struct Results {
    /// One for each check and revision, the worst first.
    pub checks: Vec<Outcome>,
    report: String,
}

/// What came of one case or rule in one revision.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The id of the check, such as `core/tools/list`.
    pub id: String,
    /// The revision of the protocol in which it was checked.
    pub revision: Revision,
    /// The status of its worst finding, if it has one.
    pub status: Status,
    /// Whether it fails the run, given [`Harness::fail_on`](crate::Harness::fail_on).
    pub is_red: bool,
    /// Its findings in one line, the reason for a skip, or else its title. Parts of it are the server's own text.
    pub message: String,
}

/// Why a run has no results: a problem with the set-up, such as a missing program, or Ctrl-C.
pub struct RunError(pub(super) Stopped);

impl Results {
    /// Whether no check is red, so that the command would exit with 0.
    pub fn is_green(&self) -> bool {
        !self.checks.iter().any(|check| check.is_red)
    }

    /// Panics with the report if a check is red.
    #[track_caller]
    pub fn assert_green(&self) {
        assert!(self.is_green(), "the server fell short\n\n{self}");
    }
}

impl fmt::Display for Results {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.report)
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The same as `Display`, which masks secrets, since `unwrap` and `?` in a test print this form.
impl fmt::Debug for RunError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for RunError {}

pub(super) fn run(settings: &Settings, options: &Options) -> Result<Results, Stopped> {
    let selection = Selection::new(settings)?;
    let policy = options.policy()?;
    let log = crate::runner::run(settings, &selection, &|_| {})?;
    let decision = verdict::decide(&log, &policy);
    if let Some(error) = decision.error {
        return Err(error.into());
    }
    let report = &decision.report;
    let outcome = |result: &CheckResult| Outcome {
        id: result.check.id.clone(),
        revision: result.revision,
        status: result.status(),
        is_red: report.is_red(result),
        message: report::message(result),
    };
    // Only the caller knows which test this is, so there is no command to rerun it.
    let terminal = Terminal::plain(&|_, _| String::new());
    Ok(Results {
        checks: report.results.iter().map(outcome).collect(),
        report: terminal.report(report),
    })
}
