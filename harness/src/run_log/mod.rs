//! What happened in a run. The runner writes it, and `verdict::decide` reads it.
//!
//! It holds facts and no statuses. It is also what `--save-run` stores, so a change to
//! any type in it has to keep reading the files of earlier releases.

#[cfg(feature = "cli")]
pub(crate) mod file;
mod frame;
mod mask;
mod observations;
mod plan;
mod probing;
mod subject;
mod violation;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use frame::{Direction, Frame};
pub(crate) use observations::{NotChecked, Observations, RuleViolation, TELLING_BYTES, wording};
pub(crate) use plan::{Check, CheckKind, Plan};
#[cfg(feature = "probe")]
pub(crate) use probing::UsedHost;
pub(crate) use probing::{ProbedTool, Probing};
pub(crate) use subject::{Phase, Subject};
pub(crate) use violation::{Circumstance, Violation};

use crate::protocol::Revision;

/// Once the run has ended, entries can only be read.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RunLog {
    plan: Plan,
    entries: Vec<Entry>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// The server speaks this revision, and has said what it offers.
    Discovered(Discovery),
    /// The first launch in a revision led to no conversation.
    NotOpened(FailedOpening),
    /// What rules saw, on a connection or in what was discovered.
    Observed {
        revision: Revision,
        observations: Observations,
    },
    /// A case ran, or was passed over.
    Case {
        id: String,
        revision: Revision,
        outcome: CaseOutcome,
    },
    /// From here on, several copies of the server may run at once.
    ParallelAttempt,
    /// The experiment that starts two copies together, and what went wrong if one alone does better.
    TwoCopies {
        conflict: Option<Violation>,
    },
    /// What rules saw on a launch that was made only to learn about the server, as for [`Self::TwoCopies`].
    Experiment {
        revision: Revision,
        observations: Observations,
    },
    /// What followed [`Self::ParallelAttempt`] is done again, with one copy at a time.
    SerialAttempt,
    /// Tools were probed. What the checks found is in an entry of observations.
    Probed(Probing),
    /// A line for the report that is no finding.
    Remark(String),
    Finished(Totals),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Discovery {
    pub revision: Revision,
    pub name: Option<String>,
    pub version: Option<String>,
    /// `None` if they could not be listed.
    pub tool_count: Option<usize>,
    pub tool_names: Vec<String>,
    /// The rule that says why a list could not be read.
    pub blocked_by: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct FailedOpening {
    pub revision: Revision,
    pub cause: OpenFailure,
    /// What happened, in words and frames.
    pub violation: Violation,
    pub observations: Observations,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OpenFailure {
    /// An error that means "not this method" or "not this version".
    Unsupported,
    /// The error -32603, by which the server says that it has failed rather than refused.
    InternalError,
    /// Any other error, which may have a passing cause such as a lock.
    Refused,
    /// It named another revision that the harness knows.
    Countered {
        revision: Revision,
    },
    /// A reply that neither opens the revision nor refuses it.
    Unusable,
    Exited,
    Silent,
    /// It opened a session that only some of its replicas know.
    SplitSession,
    /// A violation of this rule made the reply unreadable.
    Unreadable {
        rule: String,
    },
}

/// The case passed if both parts are empty.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct CaseOutcome {
    pub violations: Vec<Violation>,
    /// Why it checked nothing, or why its remaining steps did not run.
    pub skip: Option<Skip>,
    /// How long it ran, with any launch of its own.
    #[serde(default)]
    pub elapsed: Duration,
}

/// Why a check was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Skip {
    /// It belongs to another revision.
    OtherRevision(String),
    /// The server, the transport or the kind of run rules it out.
    NotApplicable(String),
    /// It saw nothing to judge.
    NotExercised(String),
    /// The same, in a way that the case itself provides for, as with `orSkip`.
    AllowedByCase(String),
    /// The run had only one launch, which had ended.
    LaunchEnded {},
    /// A violation of this rule was in its way.
    Blocked { rule: String },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub launches: usize,
    pub elapsed: Duration,
    /// The shortest time from a launch to the reply to its opening.
    pub startup: Option<Duration>,
    /// Whether two copies of the server were ever running together.
    pub ran_concurrently: bool,
}

impl RunLog {
    pub(crate) fn new(plan: Plan, entries: Vec<Entry>) -> Self {
        Self { plan, entries }
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }
}

impl Entry {
    /// `None` if it is about the whole run.
    pub(crate) fn revision(&self) -> Option<Revision> {
        match self {
            Self::Discovered(Discovery { revision, .. })
            | Self::NotOpened(FailedOpening { revision, .. })
            | Self::Probed(Probing { revision, .. })
            | Self::Observed { revision, .. }
            | Self::Case { revision, .. }
            | Self::Experiment { revision, .. } => Some(*revision),
            _ => None,
        }
    }

    pub(crate) fn failed_opening(&self) -> Option<&FailedOpening> {
        match self {
            Self::NotOpened(failed) => Some(failed),
            _ => None,
        }
    }

    /// Each violation in it, with the id of its case or rule.
    pub(crate) fn violations(&self) -> Vec<(&str, &Violation)> {
        match self {
            Self::Case { id, outcome, .. } => outcome
                .violations
                .iter()
                .map(|one| (id.as_str(), one))
                .collect(),
            Self::Observed { observations, .. } => observations
                .violations
                .iter()
                .map(|one| (one.rule.as_str(), &one.violation))
                .collect(),
            _ => Vec::new(),
        }
    }
}

impl CaseOutcome {
    pub(crate) fn skipped(skip: Skip) -> Self {
        Self {
            skip: Some(skip),
            ..Self::default()
        }
    }
}

impl OpenFailure {
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Unsupported | Self::Refused | Self::InternalError
        )
    }

    /// Whether the server has said which revisions it speaks, rather than failed in some way.
    pub(crate) fn is_negotiation(&self) -> bool {
        matches!(self, Self::Unsupported | Self::Countered { .. })
    }
}

impl Skip {
    pub(crate) fn blocked_by(rule: &str) -> Self {
        Self::Blocked {
            rule: rule.to_owned(),
        }
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherRevision(why) | Self::NotApplicable(why) => {
                write!(formatter, "not applicable: {why}")
            }
            Self::NotExercised(why) | Self::AllowedByCase(why) => {
                write!(formatter, "not exercised: {why}")
            }
            Self::LaunchEnded {} => formatter.write_str("not exercised: the one launch had ended"),
            Self::Blocked { rule } => write!(formatter, "blocked by {rule}"),
        }
    }
}
