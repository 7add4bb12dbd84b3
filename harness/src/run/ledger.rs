//! Gathering verdicts from every launch into one result for each check and revision.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use crate::case::Case;
use crate::execute::Context;
use crate::gate;
use crate::plan::Selection;
use crate::probe;
use crate::protocol::{ListKind, Profile, Revision};
use crate::rules::{Breach, Notes, Rule, lifetime};
use crate::session::{Entry, Record};
use crate::settings::Mode;
use crate::text;
use crate::verdict::{
    Check, CheckKind, CheckResult, Finding, Identity, Report, Skip, Status, Verdict,
};

#[derive(Default)]
pub(super) struct Ledger {
    pages: BTreeMap<Revision, Page>,
    identity: Identity,
    cases_expected: usize,
    listed_tools: BTreeSet<String>,
    called_tools: HashSet<String>,
    remarks: Vec<String>,
    pub has_stillborn_launch: bool,
}

/// One revision's verdicts.
#[derive(Default)]
struct Page {
    cases: HashMap<String, Verdict>,
    judged: HashSet<&'static str>,
    findings: BTreeMap<&'static str, Vec<Finding>>,
    /// What kept the revision from being opened.
    blocker: Option<&'static str>,
    /// What kept a list from being read.
    list_blocker: Option<&'static str>,
}

impl Ledger {
    fn page(&mut self, revision: Revision) -> &mut Page {
        self.pages.entry(revision).or_default()
    }

    pub(super) fn expect_cases(&mut self, count: usize) {
        self.cases_expected += count;
    }

    pub(super) fn progress(&self) -> (usize, usize) {
        (
            self.pages.values().map(|page| page.cases.len()).sum(),
            self.cases_expected,
        )
    }

    /// `notes` holds the gates' verdicts on the profile.
    pub(super) fn opened(&mut self, profile: &Profile, notes: Notes) {
        let tools = profile.tool_names().unwrap_or_default();
        self.listed_tools
            .extend(tools.into_iter().map(str::to_owned));
        let identity = &mut self.identity;
        // The oldest revision speaks first, as it always has to name the server.
        let is_first = identity
            .revisions
            .iter()
            .all(|known| *known > profile.revision);
        for (known, field) in [
            (&mut identity.name, "name"),
            (&mut identity.version, "version"),
        ] {
            let given = profile.info[field].as_str().map(str::to_owned);
            *known = if is_first {
                given.or(known.take())
            } else {
                known.take().or(given)
            };
        }
        identity.tools = identity
            .tools
            .max(profile.list(ListKind::Tools).ok().map(<[_]>::len));
        identity.revisions.push(profile.revision);
        identity.revisions.sort();

        let page = self.page(profile.revision);
        page.list_blocker = profile
            .lists
            .values()
            .find_map(|list| list.as_ref().err().copied());
        self.note(notes);
    }

    pub(super) fn note(&mut self, notes: Notes) {
        let revision = notes.revision;
        self.page(revision).judged.extend(notes.judged);
        notes
            .breaches
            .into_iter()
            .for_each(|(rule, breach)| self.breach(revision, rule, breach, Vec::new()));
    }

    pub(super) fn block(&mut self, revision: Revision, rule: &'static Rule) {
        self.page(revision).blocker = Some(rule.id);
    }

    pub(super) fn case(&mut self, case: &Case, revision: Revision, verdict: Verdict) {
        self.page(revision).cases.insert(case.id.clone(), verdict);
    }

    pub(super) fn held(&mut self, revision: Revision, rule: &'static Rule) {
        self.page(revision).judged.insert(rule.id);
    }

    pub(super) fn breach(
        &mut self,
        revision: Revision,
        rule: &'static Rule,
        breach: Breach,
        stderr: Vec<String>,
    ) {
        self.enter(revision, Entry::new(rule, breach, stderr));
    }

    /// Adds a line to the summary, unless it is there.
    pub(super) fn remark(&mut self, line: String) {
        if !self.remarks.contains(&line) {
            self.remarks.push(line);
        }
    }

    pub(super) fn record(&mut self, revision: Revision, record: Record) {
        self.page(revision).judged.extend(record.judged);
        self.called_tools.extend(record.called);
        record
            .entries
            .into_iter()
            .for_each(|entry| self.enter(revision, entry));
    }

    pub(super) fn enter(
        &mut self,
        revision: Revision,
        Entry {
            rule,
            level,
            breach,
            during,
            stderr,
        }: Entry,
    ) {
        let finding = Finding {
            hint: breach.hint.or_else(|| Some(rule.hint.to_owned())),
            during,
            differences: breach.differences,
            frames: breach.frames,
            stderr,
            ..Finding::new(level.into(), breach.subject, breach.message)
        };
        self.page(revision)
            .findings
            .entry(rule.id)
            .or_default()
            .push(finding);
    }

    pub(super) fn is_blocked(&self, revision: Revision) -> bool {
        (self.pages.get(&revision)).is_some_and(|page| page.blocker.is_some())
    }

    pub(super) fn has_failed(&self, rule: &Rule, revision: Revision) -> bool {
        self.pages
            .get(&revision)
            .is_some_and(|page| page.findings.contains_key(rule.id))
    }

    pub(super) fn first_failure(&self, revision: Revision) -> Option<String> {
        let findings = &self.pages.get(&revision)?.findings;
        findings
            .iter()
            .find(|(_, found)| found.iter().any(|finding| finding.status == Status::Fail))
            .map(|(id, _)| (*id).to_owned())
    }

    pub(super) fn into_report(mut self, context: &Context<'_>, selection: &Selection) -> Report {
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
        let has_stillborn_launch =
            self.has_stillborn_launch || self.pages.values().any(|page| page.blocker.is_some());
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
        let server = Identity {
            launched: context.launcher.describe(),
            ..self.identity
        };
        let mut report = Report {
            server,
            results,
            remarks: self.remarks,
            launches: context.launcher.launches(),
            has_stillborn_launch,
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
