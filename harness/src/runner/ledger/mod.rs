//! Gathering verdicts from every launch into one result for each check and revision.

mod results;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::case::Case;
use crate::protocol::{ListKind, Revision, ServerInfo};
use crate::rules::{Notes, Rule, Violation};
use crate::session::{Entry, Record};
use crate::verdict::{Finding, Identity, Status, Verdict};

#[derive(Default)]
pub(super) struct Ledger {
    pages: BTreeMap<Revision, Page>,
    identity: Identity,
    cases_expected: usize,
    listed_tools: BTreeSet<String>,
    called_tools: HashSet<String>,
    remarks: Vec<String>,
    pub has_failed_launch: bool,
}

/// One revision's verdicts.
#[derive(Default)]
struct Page {
    cases: HashMap<String, Verdict>,
    judged: HashSet<&'static str>,
    findings: BTreeMap<&'static str, Vec<Finding>>,
    /// What kept the revision from being opened.
    blocker: Option<&'static str>,
    /// What keeps the server from answering anything after its opening.
    mute_for: Option<&'static str>,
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

    /// `notes` holds the gates' verdicts on the server_info.
    pub(super) fn opened(&mut self, server_info: &ServerInfo, notes: Notes) {
        let tools = server_info.tool_names().unwrap_or_default();
        self.listed_tools
            .extend(tools.into_iter().map(str::to_owned));
        let identity = &mut self.identity;
        // The oldest revision speaks first, as it always has to name the server.
        let is_first = identity
            .revisions
            .iter()
            .all(|known| *known > server_info.revision);
        for (known, field) in [
            (&mut identity.name, "name"),
            (&mut identity.version, "version"),
        ] {
            let given = server_info.implementation[field]
                .as_str()
                .map(str::to_owned);
            *known = if is_first {
                given.or(known.take())
            } else {
                known.take().or(given)
            };
        }
        identity.tools = identity
            .tools
            .max(server_info.list(ListKind::Tools).ok().map(<[_]>::len));
        identity.revisions.push(server_info.revision);
        identity.revisions.sort();

        let page = self.page(server_info.revision);
        page.list_blocker = server_info
            .lists
            .values()
            .find_map(|list| list.as_ref().err().copied());
        self.note(notes);
    }

    pub(super) fn note(&mut self, notes: Notes) {
        let revision = notes.revision;
        self.page(revision).judged.extend(notes.judged);
        notes
            .violations
            .into_iter()
            .for_each(|(rule, violation)| self.violation(revision, rule, violation, Vec::new()));
    }

    pub(super) fn block(&mut self, revision: Revision, rule: &'static Rule) {
        self.page(revision).blocker = Some(rule.id);
    }

    pub(super) fn mute(&mut self, revision: Revision, rule: &'static Rule) {
        self.page(revision).mute_for = Some(rule.id);
    }

    pub(super) fn mute_for(&self, revision: Revision) -> Option<&'static str> {
        self.pages.get(&revision)?.mute_for
    }

    pub(super) fn case(&mut self, case: &Case, revision: Revision, verdict: Verdict) {
        self.page(revision).cases.insert(case.id.clone(), verdict);
    }

    pub(super) fn held(&mut self, revision: Revision, rule: &'static Rule) {
        self.page(revision).judged.insert(rule.id);
    }

    pub(super) fn violation(
        &mut self,
        revision: Revision,
        rule: &'static Rule,
        violation: Violation,
        stderr: Vec<String>,
    ) {
        self.enter(revision, Entry::new(rule, violation, stderr));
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
            violation,
            during,
            stderr,
        }: Entry,
    ) {
        let finding = Finding {
            hint: violation.hint.or_else(|| Some(rule.hint.to_owned())),
            during,
            differences: violation.differences,
            frames: violation.frames,
            stderr,
            ..Finding::new(level.into(), violation.subject, violation.message)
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
}
