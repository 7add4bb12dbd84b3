//! Known findings, which let an imperfect server adopt the gate.

mod file;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use file::{Entries, Key, Known};

use crate::case::Suite;
use crate::error::{Error, Result};
use crate::files::{self, Existing};
use crate::plan::Selection;
use crate::protocol::Revision;
use crate::rules::lifetime;
use crate::settings::Settings;
use crate::verdict::{CheckKind, CheckResult, Finding, Report, Skip, Status, Verdict};
use crate::{gate, secrets, text};

pub(super) struct Baseline<'a> {
    path: &'a Path,
    entries: Entries,
    settings: &'a Settings,
    selection: &'a Selection,
}

impl<'a> Baseline<'a> {
    /// Refuses, before anything is launched, a file that cannot be read or cannot be updated.
    pub(super) fn open(settings: &'a Settings, selection: &'a Selection) -> Result<Option<Self>> {
        let path = match (&settings.baseline, settings.updates_baseline) {
            (Some(path), _) => path,
            (None, false) => return Ok(None),
            (None, true) => {
                return Err(Error::new(
                    "there is no baseline to update",
                    "name its file with `--baseline FILE`",
                ));
            }
        };
        if settings.updates_baseline {
            files::require_writable(path)?;
        }
        let entries = match (path.exists(), settings.updates_baseline) {
            (true, _) => file::read(path)?,
            (false, true) => Entries::new(),
            (false, false) => {
                return Err(Error::new(
                    format!("the baseline {} does not exist", path.display()),
                    "write it with `mcp-conform run --baseline FILE --update-baseline`",
                ));
            }
        };
        Ok(Some(Self {
            path,
            entries,
            settings,
            selection,
        }))
    }

    pub(super) fn apply(mut self, report: &mut Report) -> Result<()> {
        let mut stale = self.stale(report);
        if self.settings.updates_baseline {
            let remark = self.update(report, &std::mem::take(&mut stale))?;
            report.remarks.push(remark);
        }
        let excused = self.excuse(report);
        self.fail_blocked_demands(report, &excused);
        for result in &mut report.results {
            let own = (stale.iter())
                .filter(|key| key.id == result.check.id && key.revision == result.revision);
            let mut findings: Vec<Finding> = own.map(|key| self.stale_finding(key)).collect();
            if !findings.is_empty() {
                findings.extend_from_slice(result.findings());
                result.verdict = Verdict::of(findings);
            }
        }
        report.sort();
        Ok(())
    }

    /// The entries whose finding this run would have seen, and did not.
    fn stale(&self, report: &Report) -> Vec<Key> {
        let results: HashMap<(&str, Revision), &CheckResult> = (report.results.iter())
            .filter(|result| result.skip().is_none())
            .filter(|result| report.server.revisions.contains(&result.revision))
            .map(|result| ((result.check.id.as_str(), result.revision), result))
            .collect();
        let found: HashSet<Key> = findings(report)
            .map(|(result, one)| key(&self.entries, result, one))
            .collect();
        // A failure ends a case, so its later steps have shown nothing.
        let ran_to_its_end = |result: &CheckResult| {
            result.status() < Status::Fail && result.skip_of_any_part().is_none()
        };
        let is_judged = |key: &Key, known: &Known| {
            let result_of = |id| results.get(&(id, key.revision)).copied();
            let Some(result) = result_of(&key.id).filter(|result| !result.check.racy) else {
                return false;
            };
            match (result.check.kind, &known.during) {
                (CheckKind::Case, _) => ran_to_its_end(result),
                // A gate looks at the whole server_info, however little else runs.
                (CheckKind::Rule, _) if gate::is_gate(&key.id) => true,
                (CheckKind::Rule, _) if self.is_partial() => false,
                (CheckKind::Rule, Some(case)) => result_of(case).is_some_and(ran_to_its_end),
                (CheckKind::Rule, None) => {
                    self.settings.suites.contains(&Suite::Core) && self.selection.skip.is_empty()
                }
            }
        };
        (self.entries.iter())
            .filter(|(key, known)| !found.contains(key) && is_judged(key, known))
            .map(|(key, _)| key.clone())
            .collect()
    }

    fn is_partial(&self) -> bool {
        self.settings.mode.is_one_launch()
            || !self.selection.filter.is_empty()
            || self.selection.is_narrowed
    }

    /// Returns what there is to say about it.
    fn update(&mut self, report: &Report, stale: &[Key]) -> Result<String> {
        let path = self.path.display();
        if report.server.revisions.is_empty() {
            return Ok(format!(
                "{path} is unchanged, as the server could not be opened"
            ));
        }
        self.entries
            .retain(|key, _| stale.binary_search(key).is_err());
        let kept = self.entries.len();
        for (result, finding) in findings(report) {
            if can_be_excused(&report.server.revisions, result, finding) {
                let key = key(&self.entries, result, finding);
                let known = self.entries.entry(key).or_insert(Known {
                    status: finding.status,
                    during: finding.during.clone(),
                    note: None,
                });
                known.status = known.status.max(finding.status);
            }
        }
        let contents = file::render(&self.entries);
        files::write_atomically(self.path, contents.as_bytes(), Existing::Replace)?;
        Ok(format!(
            "{path} now lists {}: {} added, {} removed",
            text::count(self.entries.len(), "finding"),
            self.entries.len() - kept,
            stale.len()
        ))
    }

    /// Returns the checks that no longer fail.
    fn excuse(&self, report: &mut Report) -> HashSet<(String, Revision)> {
        let mut excused = HashSet::new();
        for result in &mut report.results {
            let mut findings = result.findings().to_vec();
            if findings.is_empty() {
                continue;
            }
            for finding in &mut findings {
                let known = self.entries.get(&key(&self.entries, result, finding));
                if known.is_some_and(|known| known.status >= finding.status)
                    && can_be_excused(&report.server.revisions, result, finding)
                {
                    finding.status = Status::Known;
                }
            }
            let before = result.status();
            result.verdict = Verdict::of(findings);
            if before == Status::Fail && result.status() < before {
                excused.insert((result.check.id.clone(), result.revision));
            }
        }
        excused
    }

    /// What the user asked for must not go unjudged in a green run.
    fn fail_blocked_demands(&self, report: &mut Report, excused: &HashSet<(String, Revision)>) {
        let gates = self.settings.gates.requested();
        let own_cases = self
            .selection
            .cases
            .iter()
            .filter(|case| !case.is_built_in());
        let demands: HashSet<&str> = (gates.iter().map(|gate| gate.id))
            .chain(own_cases.map(|case| case.id.as_str()))
            .collect();
        for result in &mut report.results {
            if let Some(Skip::Blocked(blocker)) = result.skip()
                && demands.contains(result.check.id.as_str())
                && excused.contains(&(blocker.clone(), result.revision))
            {
                let message = format!("it could not be checked: the known {blocker} is in its way");
                result.verdict = Verdict::Found(vec![Finding {
                    hint: Some("fix that finding, or leave this check out".to_owned()),
                    ..Finding::unchecked(message)
                }]);
            }
        }
    }

    fn stale_finding(&self, key: &Key) -> Finding {
        let message = format!(
            "stale baseline entry: {} lists `{}`, which is no longer at fault",
            self.path.display(),
            key.subject
        );
        Finding {
            hint: Some("remove the entry, or run with `--update-baseline`".to_owned()),
            is_about_the_run: true,
            ..Finding::new(Status::Fail, &key.subject, message)
        }
    }
}

fn findings(report: &Report) -> impl Iterator<Item = (&CheckResult, &Finding)> {
    (report.results.iter())
        .flat_map(|result| result.findings().iter().map(move |one| (result, one)))
}

/// A secret is never stored, but a subject that merely holds this machine's secret still finds its entry.
fn key(entries: &Entries, result: &CheckResult, finding: &Finding) -> Key {
    let plain = Key {
        id: result.check.id.clone(),
        revision: result.revision,
        subject: finding.subject.clone(),
    };
    if entries.contains_key(&plain) {
        plain
    } else {
        Key {
            subject: secrets::mask(&plain.subject).into_owned(),
            ..plain
        }
    }
}

/// To excuse a server that does not open would be to pass a run that tested nothing.
fn can_be_excused(opened: &[Revision], result: &CheckResult, finding: &Finding) -> bool {
    opened.contains(&result.revision)
        && result.check.id != lifetime::OPENS.id
        && !finding.is_about_the_run
}
