//! What a run set out to do, so that its log can be decided without the case files or the options.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::protocol::{Requirement, Revision};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The command or the URL.
    pub target: String,
    /// Rules first, and among them causes before their effects.
    pub checks: Vec<Arc<Check>>,
    /// The user named the revisions, so the server has to speak each.
    pub names_revisions: bool,
    pub is_smoke: bool,
    #[serde(default)]
    pub is_probe: bool,
    /// The server was running already, so no sandbox can be put around it.
    #[serde(default)]
    pub is_remote: bool,
    /// Only some of the cases ran, because of a filter or because there was one launch.
    pub is_partial: bool,
    /// The core suite is among the suites, and nothing is skipped.
    pub has_whole_core: bool,
    /// Whether rules that saw nothing to judge are listed as skipped without being asked for.
    pub lists_idle_rules: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CheckKind {
    Case,
    #[default]
    Rule,
}

impl CheckKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Case => "case",
            Self::Rule => "rule",
        }
    }
}

/// A case or a rule, and what the user said about it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Check {
    pub id: String,
    pub kind: CheckKind,
    pub title: String,
    pub requirements: Vec<&'static Requirement>,
    /// Whether its verdict can differ between runs on one server.
    pub racy: bool,
    /// The revisions that it is for.
    pub revisions: Vec<Revision>,
    pub is_for_other_transport: bool,
    /// A rule that is judged only when an option such as `--expect-tool` asks for it.
    pub is_expectation: bool,
    /// The user's own case, or an expectation that an option has asked for.
    pub is_requested: bool,
    /// It is requested and not optional, so a run in which it never ran is red.
    pub is_required: bool,
    /// `--filter` names it.
    pub is_named: bool,
    /// `--skip` or `--filter` leaves it out. Rules watch the traffic all the same.
    pub is_deselected: bool,
    /// `--fail-on-skip` names it.
    pub forbids_skip: bool,
}

impl Check {
    pub(crate) fn is_users_case(&self) -> bool {
        self.kind == CheckKind::Case && self.is_requested
    }
}
