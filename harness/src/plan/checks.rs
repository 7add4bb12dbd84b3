//! The selection as the run log keeps it.

use std::sync::Arc;

use super::Selection;
use crate::case::{Case, Suite};
use crate::gate::{self, probe};
use crate::protocol::TransportKind;
use crate::rules::Rule;
use crate::run_log::{Check, CheckKind, Plan};
use crate::settings::{Mode, RevisionChoice, Settings};

impl Selection {
    pub(crate) fn plan(
        &self,
        settings: &Settings,
        target: String,
        transport: TransportKind,
    ) -> Plan {
        let requested = settings.gates.requested();
        let rules = self.rules.iter().map(|rule| {
            let is_requested = requested.iter().any(|other| other.id == rule.id);
            self.rule_check(rule, is_requested, transport)
        });
        let cases = self.cases.iter().filter(|_| !self.is_traffic_only);
        let checks = rules.chain(cases.map(|case| self.case_check(case)));
        let is_smoke = settings.mode == Mode::Smoke;
        let is_only_a_probe = settings.gates.probes.read_only && self.cases.is_empty();
        Plan {
            target,
            checks: checks.map(Arc::new).collect(),
            names_revisions: matches!(settings.revisions, RevisionChoice::Named(_)),
            is_smoke,
            is_probe: settings.gates.probes.is_command,
            is_remote: !settings.target.is_launched(),
            is_partial: settings.mode.is_one_launch()
                || !self.filter.is_empty()
                || self.is_narrowed,
            has_whole_core: settings.suites.contains(&Suite::Core) && self.skip.is_empty(),
            lists_idle_rules: self.filter.is_empty()
                && !is_smoke
                && !is_only_a_probe
                && !self.excuses_idle_rules,
        }
    }

    fn rule_check(&self, rule: &Rule, is_requested: bool, transport: TransportKind) -> Check {
        let (scope, is_named) = (rule.scope(), self.filter.matches(rule.id));
        let forbids_skip =
            self.fail_on_skip.matches(rule.id) && (is_requested || !self.excuses_idle_rules);
        let is_skipped = self.skip.matches(rule.id);
        let is_filtered_out = self.is_traffic_only && !self.filter.is_empty() && !is_named;
        let names_a_probe = probe::RULES.iter().any(|one| self.filter.matches(one.id));
        // An expectation is dropped by leaving its option out. Only the rules of a probe can be skipped singly.
        let is_deselected = if is_requested || forbids_skip {
            (is_skipped || (is_filtered_out && names_a_probe)) && probe::can_be_skipped(rule)
        } else {
            is_skipped || is_filtered_out
        };
        Check {
            id: rule.id.to_owned(),
            kind: CheckKind::Rule,
            title: rule.title.to_owned(),
            requirements: rule.requirements(),
            racy: rule.racy,
            revisions: scope.revisions.iter().collect(),
            is_for_other_transport: !scope.transports.contains(&transport),
            is_expectation: gate::is_gate(rule.id),
            is_requested,
            is_required: is_requested && gate::stands_for_its_option(rule),
            is_named,
            is_deselected,
            forbids_skip,
        }
    }

    fn case_check(&self, case: &Case) -> Check {
        Check {
            id: case.id.clone(),
            kind: CheckKind::Case,
            title: case.title.clone(),
            requirements: case.rules.clone(),
            racy: case.racy,
            revisions: case.requires.revisions.iter().collect(),
            is_requested: !case.is_built_in(),
            is_required: !case.is_built_in() && !case.optional,
            is_named: self.filter.matches(&case.id),
            forbids_skip: self.fail_on_skip.matches(&case.id),
            ..Check::default()
        }
    }
}
