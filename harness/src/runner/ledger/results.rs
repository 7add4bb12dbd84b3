//! Which verdicts a report shows, and what it says of the checks that have none.

use std::sync::Arc;
use std::time::Duration;

use super::Ledger;
use crate::plan::Selection;
use crate::rules::{Rule, lifetime};
use crate::settings::Mode;
use crate::steps::Context;
use crate::verdict::{Check, CheckKind, CheckResult, Finding, Identity, Report, Skip, Verdict};
use crate::{gate, probe, text};

impl Ledger {
    pub(in crate::runner) fn into_report(
        mut self,
        context: &Context<'_>,
        selection: &Selection,
    ) -> Report {
        // Contention may have shown while a revision was tried that the server turned out not to speak.
        let spoken = self.identity.revisions.first().copied();
        let unspoken = self.pages.extract_if(.., |revision, page| {
            page.blocker.is_none() && !self.identity.revisions.contains(revision)
        });
        let strays: Vec<_> = unspoken.flat_map(|(_, page)| page.findings).collect();
        if let Some(page) = spoken.and_then(|revision| self.pages.get_mut(&revision)) {
            strays
                .into_iter()
                .for_each(|(id, findings)| page.findings.entry(id).or_default().extend(findings));
        }

        self.excuse_tools_of_other_revisions();
        let has_failed_launch =
            self.has_failed_launch || self.pages.values().any(|page| page.blocker.is_some());
        let mut results = Vec::new();
        for rule in &selection.rules {
            results.extend(self.rule_results(rule, context, selection));
        }
        for case in selection
            .cases
            .iter()
            .filter(|_| !selection.is_traffic_only)
        {
            let check = Arc::new(Check {
                id: case.id.clone(),
                kind: CheckKind::Case,
                title: case.title.clone(),
                requirements: case.rules.clone(),
                racy: case.racy,
            });
            for (revision, page) in &mut self.pages {
                let blocked = || {
                    Verdict::Skip(Skip::Blocked(
                        page.blocker.unwrap_or(lifetime::OPENS.id).to_owned(),
                    ))
                };
                results.push(CheckResult {
                    check: check.clone(),
                    revision: *revision,
                    verdict: page.cases.remove(&case.id).unwrap_or_else(blocked),
                });
            }
        }
        fail_forbidden_skips(&mut results, selection);
        if context.settings.mode != Mode::Smoke {
            self.remark_on_uncalled_tools();
        }
        self.remark_on_unused_variables(context, selection);
        let server = Identity {
            launched: context.launcher.describe(),
            ..self.identity
        };
        let mut report = Report {
            server,
            results,
            remarks: self.remarks,
            launches: context.launcher.launches(),
            has_failed_launch,
            elapsed: Duration::ZERO,
        };
        report.sort();
        report
    }

    /// A tool to probe is missing only if no revision lists it.
    fn excuse_tools_of_other_revisions(&mut self) {
        for page in self.pages.values_mut() {
            if let Some(mut missing) = page.findings.remove(probe::LISTED.id) {
                missing.retain(|finding| !self.listed_tools.contains(&finding.subject));
                if missing.is_empty() {
                    page.judged.remove(probe::LISTED.id);
                } else {
                    page.findings.insert(probe::LISTED.id, missing);
                }
            }
        }
    }

    fn remark_on_uncalled_tools(&mut self) {
        let listed = self.listed_tools.iter();
        let uncalled: Vec<_> = listed
            .filter(|tool| !self.called_tools.contains(*tool))
            .collect();
        if !uncalled.is_empty() {
            self.remarks.push(format!(
                "no case or probe called {} of {}: {}; see `--probe-tool`",
                uncalled.len(),
                text::count(self.listed_tools.len(), "tool"),
                text::some_of(&uncalled, 5)
            ));
        }
    }

    /// A misspelled `--var` would leave a case with its default.
    fn remark_on_unused_variables(&mut self, context: &Context<'_>, selection: &Selection) {
        let names = context.settings.vars.keys();
        let is_used = |name: &String| selection.cases.iter().any(|case| case.uses.contains(name));
        let unused = Vec::from_iter(names.filter(|name| !is_used(name)));
        if !unused.is_empty() && selection.filter.is_empty() && !selection.is_narrowed {
            let names = text::some_of(&unused, 5);
            self.remarks
                .push(format!("no selected case reads this `--var`: {names}"));
        }
    }

    fn rule_results(
        &mut self,
        rule: &'static Rule,
        context: &Context<'_>,
        selection: &Selection,
    ) -> Vec<CheckResult> {
        let settings = context.settings;
        let is_gate = gate::is_gate(rule.id);
        let is_demanded = settings
            .gates
            .requested()
            .iter()
            .any(|gate| gate.id == rule.id)
            || (selection.fail_on_skip.matches(rule.id) && !selection.excuses_idle_rules);
        // Whatever is filtered, a run that could not look must not read as clean.
        let is_waived = selection.skip.matches(rule.id) && probe::can_be_skipped(rule);
        let is_essential = (is_demanded && !is_waived)
            || [
                &lifetime::OPENS,
                &lifetime::SPEAKS_REVISION,
                &lifetime::LISTS_TOOLS,
            ]
            .iter()
            .any(|own| own.id == rule.id);
        let is_named = selection.filter.matches(rule.id);
        let is_hidden = selection.skip.matches(rule.id)
            || (selection.is_traffic_only && !selection.filter.is_empty() && !is_named);
        let lists_idle = is_demanded
            || is_named
            || (selection.filter.is_empty()
                && settings.mode != Mode::Smoke
                && !is_gate
                && !selection.excuses_idle_rules);

        let check = Arc::new(Check {
            id: rule.id.to_owned(),
            kind: CheckKind::Rule,
            title: rule.title.to_owned(),
            requirements: rule.requirements(),
            racy: rule.racy,
        });
        let mut results = Vec::new();
        for (revision, page) in &mut self.pages {
            let is_blocker = [page.blocker, page.list_blocker].contains(&Some(rule.id));
            let applies = rule.applies(*revision, context.launcher.transport());
            let verdict = match page.findings.remove(rule.id) {
                _ if is_hidden && !is_essential && !is_blocker => continue,
                Some(findings) => Verdict::of(findings),
                None if applies && page.judged.contains(rule.id) && page.blocker.is_none() => {
                    Verdict::Pass
                }
                None if !lists_idle || !(applies || is_demanded || is_named) => continue,
                None if !rule.scope().revisions.contains(*revision) => Verdict::Skip(
                    Skip::OtherRevision(format!("it is for {}", rule.scope().revisions)),
                ),
                None if !applies => Verdict::Skip(Skip::NotApplicable(
                    "it is for another transport".to_owned(),
                )),
                None => Verdict::Skip(
                    match page.blocker.or(page.list_blocker.filter(|_| is_gate)) {
                        Some(blocker) => Skip::Blocked(blocker.to_owned()),
                        None => Skip::NotExercised(
                            "the server sent nothing that it applies to".to_owned(),
                        ),
                    },
                ),
            };
            results.push(CheckResult {
                check: check.clone(),
                revision: *revision,
                verdict,
            });
        }
        results
    }
}

/// A check may still sit out a revision that it is not for, as long as it belongs to another that was tested.
fn fail_forbidden_skips(results: &mut [CheckResult], selection: &Selection) {
    let is_elsewhere = |result: &CheckResult| matches!(result.skip(), Some(Skip::OtherRevision(_)));
    for group in results
        .chunk_by_mut(|a, b| a.check.id == b.check.id)
        .filter(|group| selection.fail_on_skip.matches(&group[0].check.id))
    {
        let belongs = !group.iter().all(is_elsewhere);
        for result in group
            .iter_mut()
            .filter(|result| !(belongs && is_elsewhere(result)))
        {
            if let Some(skip) = result.skip_of_any_part() {
                let finding = Finding::unchecked(format!(
                    "it has to run (`--fail-on-skip`), but was skipped: {skip}"
                ));
                result.verdict = Verdict::of([&[finding], result.findings()].concat());
            }
        }
    }
}
