//! Gathering a log's entries into one result for each check and revision.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::decide::status_of;
use super::{CheckResult, Finding, Identity, Report, Status};
use crate::protocol::{Revision, Revisions};
use crate::rules::{Rule, lifetime};
use crate::run_log::{
    CaseOutcome, Check, CheckKind, Discovery, Entry, Observations, Plan, Skip, Totals, Violation,
};
use crate::text;

#[derive(Default)]
pub(super) struct Tally<'a> {
    revisions: BTreeMap<Revision, RevisionTally<'a>>,
    called_tools: HashSet<&'a str>,
    pub remarks: Vec<String>,
    pub totals: Totals,
}

#[derive(Default)]
struct RevisionTally<'a> {
    discovery: Option<&'a Discovery>,
    /// The rule that says why the revision could not be opened.
    blocker: Option<&'a str>,
    cases: HashMap<&'a str, &'a CaseOutcome>,
    checked: HashSet<&'a str>,
    not_checked: HashMap<&'a str, &'a Skip>,
    findings: BTreeMap<&'a str, Vec<Finding>>,
}

impl<'a> Tally<'a> {
    pub(super) fn gather(entries: &[&'a Entry]) -> Self {
        let mut results = Self::default();
        for entry in entries {
            match entry {
                Entry::Discovered(found) => results.of(found.revision).discovery = Some(found),
                Entry::Observed {
                    revision,
                    observations,
                } => results.observe(*revision, observations, |_| true),
                Entry::Case {
                    id,
                    revision,
                    outcome,
                } => drop(results.of(*revision).cases.insert(id, outcome)),
                Entry::Remark(line) if !results.remarks.contains(line) => {
                    results.remarks.push(line.clone())
                }
                // `probe` says itself why it did not call these, or was told not to.
                Entry::Probed(probing) => {
                    let named = probing.rows.iter().map(|row| &row.name);
                    let named = named
                        .chain(&probing.left_alone)
                        .chain(&probing.left_out)
                        .map(String::as_str);
                    results.called_tools.extend(named);
                }
                Entry::Finished(totals) => results.totals = *totals,
                _ => {}
            }
        }
        results
    }

    fn of(&mut self, revision: Revision) -> &mut RevisionTally<'a> {
        self.revisions.entry(revision).or_default()
    }

    /// Takes in what the rules that `counts` accepts have observed.
    pub(super) fn observe(
        &mut self,
        revision: Revision,
        observations: &'a Observations,
        counts: impl Fn(&str) -> bool,
    ) {
        let called = observations.called_tools.iter();
        self.called_tools.extend(called.map(String::as_str));
        let results = self.of(revision);
        let checked = observations.checked.iter().map(String::as_str);
        results.checked.extend(checked.filter(|rule| counts(rule)));
        let not_checked = observations.not_checked.iter();
        results
            .not_checked
            .extend(not_checked.map(|one| (one.rule.as_str(), &one.reason)));
        for one in observations
            .violations
            .iter()
            .filter(|one| counts(&one.rule))
        {
            if let Some(status) = status_of(&one.violation, Some((&one.rule, observations))) {
                let findings = results.findings.entry(&one.rule).or_default();
                findings.push(Finding::new(status, one.violation.clone()));
            }
        }
    }

    pub(super) fn held(&mut self, revision: Revision, rule: &'static Rule) {
        self.of(revision).checked.insert(rule.id);
    }

    pub(super) fn broke(&mut self, revision: Revision, rule: &'static Rule, violation: Violation) {
        let violation = rule.complete(violation);
        self.add(
            revision,
            rule,
            Finding::new(violation.level.into(), violation),
        );
    }

    pub(super) fn add(&mut self, revision: Revision, rule: &'static Rule, finding: Finding) {
        let findings = self.of(revision).findings.entry(rule.id).or_default();
        findings.push(finding);
    }

    pub(super) fn was_broken(&self, rule: &Rule) -> bool {
        self.revisions
            .values()
            .any(|one| one.findings.contains_key(rule.id))
    }

    pub(super) fn block(&mut self, revision: Revision, rule: &'a str) {
        self.of(revision).blocker = Some(rule);
    }

    fn discoveries(&self) -> impl Iterator<Item = &'a Discovery> {
        self.revisions.values().filter_map(|one| one.discovery)
    }

    /// The revisions that the server speaks, oldest first.
    pub(super) fn opened(&self) -> Vec<Revision> {
        self.discoveries().map(|found| found.revision).collect()
    }

    pub(super) fn into_report(self, plan: &Plan, fail_on: Status) -> Report {
        let mut results = Vec::new();
        for check in &plan.checks {
            for (revision, gathered) in &self.revisions {
                results.extend(match check.kind {
                    CheckKind::Case => Some(gathered.case(check, *revision)),
                    CheckKind::Rule => gathered.rule(check, *revision, plan),
                });
            }
        }
        results.iter_mut().for_each(keep_worst_of_each_subject);
        let next_step = self
            .uncalled_tools(plan.is_remote)
            .filter(|_| !plan.is_smoke && !plan.is_probe);
        // The oldest revision is asked first, since only the stateless era may leave the name out.
        let server = Identity {
            name: self.discoveries().find_map(|found| found.name.clone()),
            version: self.discoveries().find_map(|found| found.version.clone()),
            revisions: self.opened(),
            tools: self.discoveries().filter_map(|one| one.tool_count).max(),
            launched: plan.target.clone(),
        };
        Report {
            server,
            results,
            remarks: self.remarks,
            tools: Vec::new(),
            tools_left_alone: Vec::new(),
            stopped_early: None,
            was_interrupted: false,
            next_step,
            launches: self.totals.launches,
            elapsed: self.totals.elapsed,
            fail_on,
        }
    }

    fn uncalled_tools(&self, is_remote: bool) -> Option<String> {
        let listed: BTreeSet<&String> = self.discoveries().flat_map(|d| &d.tool_names).collect();
        let is_uncalled = |tool: &&&String| !self.called_tools.contains(tool.as_str());
        let uncalled: Vec<_> = listed.iter().filter(is_uncalled).collect();
        // The header counts the tools of one revision.
        let is_union = self
            .discoveries()
            .all(|one| one.tool_names.len() < listed.len());
        let scope = if is_union { " in all revisions" } else { "" };
        let option = if is_remote {
            ", with `--tool NAME` for each that may write,"
        } else {
            ""
        };
        (!uncalled.is_empty()).then(|| {
            format!(
                "run `mcp-conform probe`{option} to test the tools that were not called ({} of {}{scope}): {}",
                uncalled.len(),
                listed.len(),
                text::some_of(&uncalled, 5)
            )
        })
    }
}

impl RevisionTally<'_> {
    fn case(&self, check: &Arc<Check>, revision: Revision) -> CheckResult {
        let outcome = self.cases.get(check.id.as_str());
        let violations = outcome.into_iter().flat_map(|outcome| &outcome.violations);
        // One cause gets one finding, so a built-in case leaves a place to the rule that has one there.
        let is_repeat = |one: &Violation| {
            one.repeats
                .as_deref()
                .is_some_and(|rule| self.findings.contains_key(rule))
        };
        let findings: Vec<Finding> = violations
            .filter(|one| !is_repeat(one))
            .filter_map(|one| Some(Finding::new(status_of(one, None)?, one.clone())))
            .collect();
        let skip = match outcome.map(|outcome| &outcome.skip) {
            None => Some(Skip::blocked_by(self.blocker.unwrap_or(lifetime::OPENS.id))),
            // A failure ends a case, so it is the reason that the rest did not run.
            Some(_) if findings.iter().any(|one| one.status == Status::Fail) => None,
            Some(Some(ended @ Skip::LaunchEnded {})) => {
                Some(self.first_failure().map_or(ended.clone(), Skip::blocked_by))
            }
            Some(skip) => skip.clone(),
        };
        CheckResult {
            check: check.clone(),
            revision,
            findings,
            skip,
            elapsed: outcome.map(|outcome| outcome.elapsed).unwrap_or_default(),
        }
    }

    fn first_failure(&self) -> Option<&str> {
        let has_failed = |findings: &[Finding]| findings.iter().any(|f| f.status == Status::Fail);
        let mut rules = self.findings.iter();
        rules.find_map(|(rule, findings)| has_failed(findings).then_some(*rule))
    }

    /// `None` leaves the rule out of the report.
    fn rule(&self, check: &Arc<Check>, revision: Revision, plan: &Plan) -> Option<CheckResult> {
        let id = check.id.as_str();
        let list_blocker = self.discovery.and_then(|found| found.blocked_by.as_deref());
        // These say why the server could not be tested. To hide them would make such a run green.
        let essential = [
            &lifetime::OPENS,
            &lifetime::SPEAKS_REVISION,
            &lifetime::LISTS_TOOLS,
        ];
        let is_essential = essential.iter().any(|rule| rule.id == id)
            || [self.blocker, list_blocker].contains(&Some(id));
        if check.is_deselected && !is_essential {
            return None;
        }
        let is_for_revision = check.revisions.contains(&revision);
        let applies = is_for_revision && !check.is_for_other_transport;
        let is_asked_for = check.is_requested || check.is_named || check.forbids_skip;
        // A launch that fell back to the other era may have broken rules of the first.
        let findings = self.findings.get(id).filter(|_| is_for_revision);
        let skip = match findings {
            Some(_) => None,
            None if applies && self.checked.contains(id) && self.blocker.is_none() => None,
            None if is_asked_for || (applies && plan.lists_idle_rules && !check.is_expectation) => {
                let blocker = self
                    .blocker
                    .or(list_blocker.filter(|_| check.is_expectation));
                Some(self.reason_for_idle(check, revision, blocker))
            }
            None => return None,
        };
        Some(CheckResult {
            check: check.clone(),
            revision,
            findings: findings.cloned().unwrap_or_default(),
            skip,
            elapsed: Duration::ZERO,
        })
    }

    fn reason_for_idle(&self, check: &Check, revision: Revision, blocker: Option<&str>) -> Skip {
        if !check.revisions.contains(&revision) {
            let own = check.revisions.iter().copied();
            let own = own.fold(Revisions::NONE, |all, one| all.union(Revisions::only(one)));
            Skip::OtherRevision(format!("it is for {own}"))
        } else if check.is_for_other_transport {
            Skip::NotApplicable("it is for another transport".to_owned())
        } else if let Some(blocker) = blocker {
            Skip::blocked_by(blocker)
        } else if let Some(reason) = self.not_checked.get(check.id.as_str()) {
            (*reason).clone()
        } else {
            Skip::NotExercised("the server sent nothing that it applies to".to_owned())
        }
    }
}

/// In a user's case each step and each wrong value counts by itself, so that a known mismatch cannot hide another.
fn keep_worst_of_each_subject(result: &mut CheckResult) {
    let is_users = result.check.is_users_case();
    let mut seen: HashMap<(String, Option<usize>), HashSet<Vec<String>>> = HashMap::new();
    result.findings.sort_by_key(|one| Reverse(one.status));
    result.findings.retain_mut(|Finding { violation, .. }| {
        let step = violation.step.filter(|_| is_users);
        let values = seen
            .entry((violation.subject.to_string(), step))
            .or_default();
        let differences = violation.differences.iter().filter(|_| is_users);
        if !values.insert(differences.map(|one| one.actual.clone()).collect()) {
            return false;
        }
        // As in a `repeat`. The baseline needs a subject for each.
        if values.len() > 1 {
            violation.subject.positions.push(values.len());
        }
        true
    });
}
