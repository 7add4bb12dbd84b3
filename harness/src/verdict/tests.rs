//! One row for each policy: a log and the user's options, and the results and exit status that they give.

use std::sync::Arc;

use super::baseline::{Baseline, Key, Known};
use super::*;
use crate::protocol::{Level, Revision};
use crate::run_log::*;

const OLD: Revision = Revision::V2025_11_25;
const NEW: Revision = Revision::V2026_07_28;
const STDOUT: &str = "stdio/stdout-only-messages";
const ORPHANS: &str = "process/no-orphans";
const BUILT_IN: &str = "core/case";
const MINE: &str = "mine";
const EXPECTED: &str = "expect/tool";

/// A run that is being described. It starts as a server that opened in both eras.
struct Run {
    plan: Plan,
    entries: Vec<Entry>,
    policy: Policy,
}

fn run() -> Run {
    let rules = crate::rules::all().into_iter().map(|rule| Check {
        id: rule.id.to_owned(),
        revisions: rule.scope().revisions.iter().collect(),
        ..Check::default()
    });
    Run {
        plan: Plan {
            checks: rules.map(Arc::new).collect(),
            has_whole_core: true,
            ..Plan::default()
        },
        entries: vec![discovered(OLD), discovered(NEW)],
        policy: Policy::default(),
    }
}

fn failed_opening(revision: Revision, cause: OpenFailure) -> Entry {
    Entry::NotOpened(FailedOpening {
        revision,
        cause,
        violation: fault(),
        observations: Observations::default(),
    })
}

fn discovered(revision: Revision) -> Entry {
    Entry::Discovered(Discovery {
        revision,
        name: Some("server".to_owned()),
        version: None,
        tool_count: Some(0),
        tool_names: Vec::new(),
        blocked_by: None,
    })
}

fn fault() -> Violation {
    Violation::new("subject", "it went wrong")
}

/// What step `step` of a user's case got at `/result`.
fn mismatch(step: usize, actual: &str) -> Violation {
    let violation = fault().differing("/result", "1".to_owned(), actual.to_owned());
    Violation {
        step: Some(step),
        is_error_reply: actual.starts_with("error"),
        ..violation
    }
}

fn passed() -> CaseOutcome {
    CaseOutcome::default()
}

fn found(violation: Violation) -> CaseOutcome {
    CaseOutcome {
        violations: vec![violation],
        ..CaseOutcome::default()
    }
}

fn skipped(kind: fn(String) -> Skip) -> CaseOutcome {
    CaseOutcome::skipped(kind("a reason".to_owned()))
}

fn blocked() -> CaseOutcome {
    CaseOutcome::skipped(Skip::blocked_by(STDOUT))
}

impl Run {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn entry(self, entry: Entry) -> Self {
        self.with(|run| run.entries.push(entry))
    }

    fn check(mut self, id: &str, change: impl FnOnce(&mut Check)) -> Self {
        let check = self.plan.checks.iter_mut().find(|check| check.id == id);
        change(Arc::make_mut(check.unwrap()));
        self
    }

    fn add_check(mut self, id: &str, kind: CheckKind) -> Self {
        self.plan.checks.push(Arc::new(Check {
            id: id.to_owned(),
            kind,
            revisions: Revision::ALL.to_vec(),
            is_expectation: id == EXPECTED,
            is_requested: id != BUILT_IN,
            is_required: id != BUILT_IN,
            ..Check::default()
        }));
        self
    }

    fn case(self, id: &str, old: CaseOutcome, new: CaseOutcome) -> Self {
        let entry = |revision, outcome| Entry::Case {
            id: id.to_owned(),
            revision,
            outcome,
        };
        let run = self.add_check(id, CheckKind::Case);
        run.entry(entry(OLD, old)).entry(entry(NEW, new))
    }

    fn observed(self, observations: Observations) -> Self {
        self.entry(Entry::Observed {
            revision: OLD,
            observations,
        })
    }

    fn broke(self, rule: &str, violation: Violation) -> Self {
        self.observed(observations(rule, violation))
    }

    fn held(self, rule: &str) -> Self {
        self.observed(Observations {
            checked: [rule.to_owned()].into(),
            ..Observations::default()
        })
    }

    /// Replaces the opening of `revision`.
    fn not_opened(mut self, revision: Revision, cause: OpenFailure) -> Self {
        self.entries[usize::from(revision == NEW)] = failed_opening(revision, cause);
        self
    }

    fn knows(mut self, id: &str, status: Status, place: Option<(usize, &str)>) -> Self {
        let key = Key {
            id: id.to_owned(),
            revision: OLD,
            subject: "subject".to_owned(),
            step: place.map(|(step, _)| step),
        };
        let known = Known {
            status,
            found: place.map(|(_, found)| vec![found.to_owned()]),
            during: None,
            note: None,
        };
        let mut baseline = Baseline::default();
        baseline.entries.insert(key, known);
        self.policy.baseline = Some(baseline);
        self
    }

    fn log(self) -> (RunLog, Policy) {
        (RunLog::new(self.plan, self.entries), self.policy)
    }
}

fn observations(rule: &str, violation: Violation) -> Observations {
    let rule = rule.to_owned();
    Observations {
        violations: vec![RuleViolation { rule, violation }],
        ..Observations::default()
    }
}

/// The exit status, and each result that has a finding.
fn outcome(log: &RunLog, policy: &Policy) -> String {
    let decision = decide(log, policy);
    let results = decision.report.results.iter();
    let results = results.filter(|one| !one.findings.is_empty()).map(|one| {
        let era = if one.revision == NEW { " (new)" } else { "" };
        format!(", {} {}{era}", one.status().name(), one.check.id)
    });
    format!("{}{}", decision.exit as u8, String::from_iter(results))
}

#[rustfmt::skip]
fn rows() -> Vec<(&'static str, Run, &'static str)> {
    use OpenFailure::{Exited, InternalError, Silent, Unsupported, Unusable};
    use Skip::{AllowedByCase, NotApplicable, OtherRevision};
    use Status::{Fail, Warn};
    let after_invalid = || Violation { after_invalid_input: true, ..fault() };
    let after_stop = || Violation { after_stop_with_requests_pending: true, ..fault() };
    let given = |facts: &[Circumstance]| run().broke(STDOUT, Violation { circumstances: facts.to_vec(), ..fault() });
    let during = |case: &str| Violation { during: Some(case.to_owned()), ..fault() };
    let unanswered = |violation| Observations {
        unanswered_case: Some(BUILT_IN.to_owned()),
        ..observations(STDOUT, violation)
    };
    let conflict = || Entry::TwoCopies { conflict: Some(fault()) };
    let hide = |check: &mut Check| check.is_deselected = true;
    let mine = |violation| run().case(MINE, found(violation), passed());
    let slow = || run().entry(Entry::Finished(crate::run_log::Totals { startup: Some(std::time::Duration::from_secs(11)), ..Default::default() }));
    let alike = |ids: &[&str]| ids.iter().fold(run(), |run, id| run.broke(id, Violation { cause: Some("null".to_owned()), ..fault() }));
    let printed = |run: Run, tools: &[&str]| tools.iter().fold(run, |run, tool| run.broke(STDOUT, Violation::new(Subject::from("subject").in_tool(*tool), "it printed")));
    let repeat = || run().case(BUILT_IN, CaseOutcome { violations: vec![Violation { repeats: Some(STDOUT.to_owned()), ..fault() }], ..blocked() }, passed());
    let experiment = || run().entry(Entry::Experiment { revision: OLD, observations: observations(STDOUT, fault()) });
    let offenders = |values: &[&str]| {
        let at = |(position, value): (usize, &&str)| { let mut one = mismatch(1, value); one.subject.positions.push(position); one };
        run().case(MINE, CaseOutcome { violations: (1..).zip(values).map(at).collect(), ..passed() }, passed())
    };
    let lists = ["tools/list-result-shape", "resources/list-result-shape", "resources/templates-result-shape", "prompts/list-result-shape"];
    vec![
        ("a slow start", slow(), "0, advice process/starts-quickly, advice process/starts-quickly (new)"),
        ("a wait for a newline", slow().broke("stdio/one-message-per-line", fault()), "1, fail stdio/one-message-per-line"),
        ("two failures alike", alike(&lists[..2]), "1, fail tools/list-result-shape, fail resources/list-result-shape"),
        ("four failures alike", alike(&lists), "1, fail tools/list-result-shape"),

        ("nothing found", run().held(STDOUT), "0"),
        ("a must fails", run().broke(STDOUT, fault()), "1, fail stdio/stdout-only-messages"),
        ("a should warns", mine(fault().at_most(Level::Should)), "0, warn mine"),
        ("--fail-on", mine(fault().at_most(Level::Should)).with(|run| run.policy.fail_on = Warn), "1, warn mine"),

        ("after invalid input", run().broke(STDOUT, after_invalid()), "0, advice stdio/stdout-only-messages"),
        ("beyond a bound", given(&[Circumstance::BeyondBound]), "0, warn stdio/stdout-only-messages"),
        ("much work was asked for", given(&[Circumstance::MuchWorkAsked]), "0, advice stdio/stdout-only-messages"),
        ("two excuses", given(&[Circumstance::SilenceRecommended, Circumstance::Finished]), "0, advice stdio/stdout-only-messages"),
        ("a case after invalid input", mine(after_invalid()), "0, advice mine"),
        ("after an early stop", run().broke(STDOUT, after_stop()), "0"),
        ("the process after an early stop", run().broke(ORPHANS, after_stop().at_most(Level::Advice)), "0, advice process/no-orphans"),
        ("a side effect of unanswered input", run().observed(unanswered(during(BUILT_IN))), "0, advice stdio/stdout-only-messages"),
        ("a fault before that input", run().observed(unanswered(during("earlier"))), "1, fail stdio/stdout-only-messages"),

        ("one era is enough", run().not_opened(NEW, Unsupported), "0"),
        ("only the new era", run().not_opened(OLD, Unsupported), "0, advice server/accepts-initialize (new)"),
        ("discovery is ignored", run().not_opened(NEW, Silent), "0, advice server/answers-discover"),
        ("discovery fails inside", run().not_opened(NEW, InternalError), "0, advice server/answers-discover"),
        ("discovery is broken or late", run().not_opened(NEW, Unusable), "1, fail server/opens (new)"),
        ("a named revision is refused", run().not_opened(NEW, Unsupported).with(|run| run.plan.names_revisions = true), "1, fail server/speaks-revision (new)"),
        ("a dead server has one finding", run().not_opened(OLD, Exited).not_opened(NEW, Exited), "1, fail server/opens"),
        ("a crash says more than a refusal", run().not_opened(OLD, Unsupported).not_opened(NEW, Exited), "1, fail server/opens (new)"),

        ("a parallel attempt counts", run().entry(Entry::ParallelAttempt).broke(STDOUT, fault()).entry(Entry::TwoCopies { conflict: None }), "1, fail stdio/stdout-only-messages"),
        ("unless it was done again", run().entry(Entry::ParallelAttempt).broke(STDOUT, fault()).entry(conflict()).entry(Entry::SerialAttempt), "0, advice process/runs-twice"),
        ("the first launch always counts", run().broke(STDOUT, fault()).entry(Entry::ParallelAttempt).entry(conflict()).entry(Entry::SerialAttempt), "1, fail stdio/stdout-only-messages, advice process/runs-twice"),

        ("a split session explains what came before", run().broke(STDOUT, fault()).entry(conflict()).entry(failed_opening(OLD, OpenFailure::SplitSession)), "1, fail http/session-known-to-every-replica"),

        ("--skip hides a rule", run().broke(STDOUT, fault()).check(STDOUT, hide), "0"),
        ("but not a dead server", run().not_opened(OLD, Exited).check("server/opens", hide), "1, fail server/opens"),
        ("a built-in case may be skipped", run().case(BUILT_IN, skipped(NotApplicable), passed()), "0"),
        ("but not all that is selected", run().case(BUILT_IN, skipped(NotApplicable), skipped(NotApplicable)), "2"),
        ("except for a test runner", run().case(BUILT_IN, skipped(NotApplicable), skipped(NotApplicable)).with(|run| run.policy.allows_empty_run = true), "0"),
        ("--fail-on-skip", run().case(BUILT_IN, skipped(NotApplicable), skipped(OtherRevision)).check(BUILT_IN, |check| check.forbids_skip = true), "1, fail core/case"),

        ("a user's case runs once", run().case(MINE, passed(), skipped(NotApplicable)), "0"),
        ("or is red", run().case(MINE, skipped(NotApplicable), skipped(OtherRevision)), "1, fail mine"),
        ("also for want of its revision", run().case(MINE, skipped(OtherRevision), skipped(OtherRevision)), "1, fail mine, fail mine (new)"),
        ("unless others are named", run().case(BUILT_IN, passed(), passed()).case(MINE, skipped(OtherRevision), skipped(OtherRevision)).with(|run| run.plan.names_revisions = true), "0"),
        ("unless it is optional", run().case(BUILT_IN, passed(), passed()).case(MINE, skipped(NotApplicable), skipped(NotApplicable)).check(MINE, |check| check.is_required = false), "0"),
        ("unless it says orSkip", run().case(BUILT_IN, passed(), passed()).case(MINE, skipped(AllowedByCase), skipped(AllowedByCase)), "0"),
        ("a hidden fault still fails it", run().broke(STDOUT, fault()).check(STDOUT, hide).case(MINE, blocked(), passed()), "1, fail mine"),
        ("so does a known one", run().broke(STDOUT, fault()).knows(STDOUT, Fail, None).case(MINE, blocked(), passed()), "1, fail mine, known stdio/stdout-only-messages"),
        ("an expectation runs once", run().add_check(EXPECTED, CheckKind::Rule).held(EXPECTED), "0"),
        ("or is red too", run().add_check(EXPECTED, CheckKind::Rule), "1, fail expect/tool, fail expect/tool (new)"),

        ("a case repeats a rule", repeat().broke(STDOUT, fault()), "1, fail stdio/stdout-only-messages"),
        ("that is known", repeat().broke(STDOUT, fault()).knows(STDOUT, Fail, None).case(MINE, passed(), passed()), "0, known stdio/stdout-only-messages"),
        ("that does not count", repeat().broke(STDOUT, after_stop()), "1, fail core/case"),
        ("an experiment counts", experiment(), "1, fail stdio/stdout-only-messages"),
        ("unless its copies clash", experiment().entry(conflict()), "0, advice process/runs-twice"),
        ("a known fault hides no tool's", printed(run().broke(STDOUT, fault()), &["a"]).knows(STDOUT, Fail, None), "1, fail stdio/stdout-only-messages"),
        ("nor that of many tools", printed(run().broke(STDOUT, fault()), &["a", "b", "c", "d"]).knows(STDOUT, Fail, None), "1, fail stdio/stdout-only-messages"),
        ("an entry for a whole loop", offenders(&["2", "2"]).knows(MINE, Fail, Some((1, "2 at /result"))), "0, known mine"),
        ("excuses only its value", offenders(&["2", "3"]).knows(MINE, Fail, Some((1, "2 at /result"))), "1, fail mine"),
        ("with no value, one offender", offenders(&["2"]).knows(MINE, Fail, None), "0, known mine"),
        ("and no second", offenders(&["2", "2"]).knows(MINE, Fail, None), "1, fail mine"),
        ("another value at the same step", run().case(MINE, CaseOutcome { violations: vec![mismatch(1, "2"), mismatch(1, "3")], ..passed() }, passed()).knows(MINE, Fail, Some((1, "2 at /result"))), "1, fail mine"),
        ("an escaped star", mine(mismatch(1, "*")).knows(MINE, Fail, Some((1, r"\* at /result"))), "0, known mine"),
        ("is no wildcard", mine(mismatch(1, "7")).knows(MINE, Fail, Some((1, r"\* at /result"))), "1, fail mine"),
        ("nor is a mask", mine(mismatch(1, "7")).knows(MINE, Fail, Some((1, "*** at /result"))), "1, fail mine"),

        ("a known finding", run().broke(STDOUT, fault()).knows(STDOUT, Fail, None), "0, known stdio/stdout-only-messages"),
        ("that has got worse", run().broke(STDOUT, fault()).knows(STDOUT, Warn, None), "1, fail stdio/stdout-only-messages"),
        ("that is fixed", run().held(STDOUT).knows(STDOUT, Fail, None), "1, fail stdio/stdout-only-messages"),
        ("that a partial run may have missed", run().held(STDOUT).knows(STDOUT, Fail, None).with(|run| run.plan.is_partial = true), "0"),
        ("a dead server is never known", run().not_opened(OLD, Exited).knows("server/opens", Fail, None), "1, fail server/opens"),
        ("a known mismatch", mine(mismatch(1, "2")).knows(MINE, Fail, Some((1, "2 at /result"))), "0, known mine"),
        ("with a wildcard", mine(mismatch(1, "7")).knows(MINE, Fail, Some((1, "* at /result"))), "0, known mine"),
        ("another value", mine(mismatch(1, "3")).knows(MINE, Fail, Some((1, "2 at /result"))), "1, fail mine"),
        ("another time", mine(mismatch(1, "2027-01-02")).knows(MINE, Fail, Some((1, "<id> at /result"))), "0, known mine"),
        ("text in place of a time", mine(mismatch(1, "it is gone")).knows(MINE, Fail, Some((1, "<id> at /result"))), "1, fail mine"),
        ("a further place", mine(mismatch(1, "2").differing("/result", "1".into(), "3".into())).knows(MINE, Fail, Some((1, "* at /result"))), "1, fail mine"),
        ("another step", mine(mismatch(2, "2")).knows(MINE, Fail, Some((1, "2 at /result"))), "1, fail mine"),
        ("an entry of format 1", mine(mismatch(1, "2")).knows(MINE, Fail, None), "0, known mine"),
        ("does not excuse an error", mine(mismatch(1, "error -32603")).knows(MINE, Fail, None), "1, fail mine"),
    ]
}

#[test]
fn each_policy_gives_its_outcome() {
    for (name, run, expected) in rows() {
        let (log, policy) = run.log();
        assert_eq!(outcome(&log, &policy), expected, "{name}");
    }
}

#[test]
fn masking_every_text_changes_no_outcome() {
    for (name, run, expected) in rows() {
        let (log, policy) = run.log();
        let masked = log.masked_with(&|_| crate::secrets::MASK.into());
        let stored = serde_json::to_string(&masked).unwrap();
        for text in ["went wrong", "a reason", "\"server\""] {
            assert!(!stored.contains(text), "{name}: {stored}");
        }
        // A baseline is compared with texts, and here none are left.
        if policy.baseline.is_none() {
            assert_eq!(outcome(&masked, &policy), expected, "{name}");
        }
    }
}

#[test]
fn an_update_pins_all_of_a_mismatch_but_the_names_that_the_harness_makes_up() {
    let actual = r#""3 * 10000.01 for n0123456789ab at 2026-01-02T03:04:05Z in /tmp/mcp-conform-aBcDeF/case-gHiJkL""#;
    let run = run().case(MINE, found(mismatch(2, actual)), passed());
    let (log, mut policy) = run.knows(MINE, Status::Fail, None).log();
    policy.baseline.as_mut().unwrap().is_updated = true;
    let entries = decide(&log, &policy).updated_baseline.unwrap();
    let entries: Vec<_> = entries
        .iter()
        .map(|(key, known)| (key.step, &known.found))
        .collect();
    let found = r#""3 \* 10000.01 for <nonce> at 2026-01-02T03:04:05Z in /tmp/<tmp>" at /result"#;
    assert_eq!(entries, [(Some(2), &Some(vec![found.to_owned()]))]);
}

#[test]
fn a_fault_that_needs_no_call_is_one_finding_however_many_tools_repeat_it() {
    let subjects = |tools: &[&str]| {
        let mut run = run().broke(STDOUT, fault());
        for tool in tools {
            let subject = Subject::from("subject").in_tool(*tool);
            run = run.broke(STDOUT, Violation::new(subject, "it printed"));
        }
        let (log, policy) = run.log();
        let findings = decide(&log, &policy).report.results.remove(0).findings;
        findings
            .iter()
            .map(|one| one.violation.subject.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(subjects(&["a"]), ["subject", "a: subject"]);
    assert_eq!(subjects(&["a", "b", "c", "d"]), ["subject"]);
}
