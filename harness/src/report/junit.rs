//! The JUnit report: a suite for each revision, and a test case for each result.

use quick_junit::{NonSuccessKind, Property, TestCase, TestCaseStatus, TestSuite};

use super::Rerun;
use super::terminal::Terminal;
use crate::error::{Error, Result};
use crate::protocol::Revision;
use crate::text::inert;
use crate::verdict::{CheckResult, Report, Status};

/// Whether replacing this file would lose nothing but an earlier JUnit report of ours.
pub(crate) fn is_in(path: &std::path::Path) -> bool {
    let root = concat!("<testsuites name=\"", env!("CARGO_PKG_NAME"), "\"");
    std::fs::read_to_string(path)
        .is_ok_and(|text| text.lines().take(2).any(|line| line.starts_with(root)))
}

/// A test case fails just when its result makes the run red.
pub(crate) fn render(report: &Report, rerun: Rerun<'_>) -> Result<String> {
    let mut junit = quick_junit::Report::new(env!("CARGO_PKG_NAME"));
    let server = &report.server;
    for revision in Revision::ALL {
        let mut suite = TestSuite::new(revision.as_str());
        let facts = [
            ("server.name", server.name.as_ref()),
            ("server.version", server.version.as_ref()),
            ("target", Some(&server.launched)),
            ("stopped_early", report.stopped_early.as_ref()),
        ];
        for (name, value) in facts {
            suite.add_properties(value.map(|value| Property::new(name, inert(value))));
        }
        let results = report
            .results
            .iter()
            .filter(|result| result.revision == revision);
        suite.set_time(results.clone().map(|result| result.elapsed).sum());
        suite.add_test_cases(results.map(|result| test_case(result, report.is_red(result), rerun)));
        if !suite.test_cases.is_empty() {
            junit.add_test_suite(suite);
        }
    }
    if report.was_interrupted {
        junit.add_test_suite(interruption());
    }
    junit.set_time(report.elapsed).to_string().map_err(|error| {
        Error::new(
            format!("cannot write the JUnit report: {error}"),
            "use `--format json`, and report this as a bug",
        )
    })
}

/// Without this, a viewer would show the checks that were made so far as a whole run that passed.
fn interruption() -> TestSuite {
    let mut outcome = TestCaseStatus::non_success(NonSuccessKind::Error);
    outcome.set_message("probing was interrupted before it had tried everything");
    let mut suite = TestSuite::new("probe");
    suite.add_test_case(TestCase::new("interrupted", outcome));
    suite
}

fn test_case(result: &CheckResult, is_red: bool, rerun: Rerun<'_>) -> TestCase {
    let (status, message) = (result.status(), super::message(result));
    let details = Terminal::plain(rerun).findings([result]);
    let mut outcome = if is_red {
        TestCaseStatus::non_success(NonSuccessKind::Failure)
    } else if matches!(status, Status::Skip | Status::Known) {
        TestCaseStatus::skipped()
    } else {
        TestCaseStatus::success()
    };
    outcome.set_type(status.name()).set_message(inert(&message));
    if is_red {
        outcome.set_description(details.trim_start());
    }
    let mut case = TestCase::new(inert(&result.check.id), outcome);
    case.set_classname(result.revision.as_str())
        .set_time(result.elapsed);
    if status > Status::Pass && !is_red {
        case.set_system_out(details.trim_start());
    }
    case
}
