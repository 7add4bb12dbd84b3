//! One shortcoming, with its evidence.

use super::Frame;
use crate::json::Location;
use crate::pattern::Difference;
use crate::protocol::{Level, Requirement};

/// A check's state. Worse compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    Skip,
    Pass,
    Known,
    Advice,
    Warn,
    Fail,
}

impl Status {
    /// In the order of the summary.
    pub(crate) const ALL: [Self; 6] = [
        Self::Pass,
        Self::Fail,
        Self::Warn,
        Self::Advice,
        Self::Skip,
        Self::Known,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Pass => "pass",
            Self::Known => "known",
            Self::Advice => "advice",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

impl From<Level> for Status {
    fn from(level: Level) -> Self {
        match level {
            Level::Must => Self::Fail,
            Level::Should => Self::Warn,
            Level::Advice => Self::Advice,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub status: Status,
    /// The tool, method or field at fault. It is the same in every run.
    pub subject: String,
    pub message: String,
    /// The likely cause and the fix.
    pub hint: Option<String>,
    /// The requirements that it breaks, where they are fewer than its check's.
    pub requirements: Vec<&'static Requirement>,
    /// The step that found it.
    pub location: Option<Location>,
    /// The case during which a rule was broken.
    pub during: Option<String>,
    pub differences: Vec<Difference>,
    pub frames: Vec<Frame>,
    /// The last lines of stderr.
    pub stderr: Vec<String>,
    /// It blames how the run was set up, so no baseline excuses it and only the same command shows it again.
    pub is_about_the_run: bool,
    /// Why the rest of its case was skipped, although nothing had failed.
    pub rest_skipped: Option<Skip>,
}

impl Finding {
    pub(crate) fn new(
        status: Status,
        subject: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            status,
            subject: subject.into(),
            message: message.into(),
            hint: None,
            requirements: Vec::new(),
            location: None,
            during: None,
            differences: Vec::new(),
            frames: Vec::new(),
            stderr: Vec::new(),
            is_about_the_run: false,
            rest_skipped: None,
        }
    }

    /// A check that had to run was skipped.
    pub(crate) fn unchecked(message: String) -> Self {
        Self {
            is_about_the_run: true,
            ..Self::new(Status::Fail, "skipped", message)
        }
    }
}

/// Why a check was not judged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Skip {
    /// It belongs to another revision.
    OtherRevision(String),
    /// The server, the transport or the kind of run rules it out.
    NotApplicable(String),
    /// It saw nothing to judge.
    NotExercised(String),
    /// The finding of this check is in its way.
    Blocked(String),
}

impl Skip {
    /// The part that may quote a server.
    pub(crate) fn reason_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::NotApplicable(why) | Self::NotExercised(why) => Some(why),
            Self::OtherRevision(_) | Self::Blocked(_) => None,
        }
    }
}

impl std::fmt::Display for Skip {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::OtherRevision(why) | Self::NotApplicable(why) => {
                write!(formatter, "not applicable: {why}")
            }
            Self::NotExercised(why) => write!(formatter, "not exercised: {why}"),
            Self::Blocked(id) => write!(formatter, "blocked by {id}"),
        }
    }
}

/// What came of one check in one revision.
#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    Pass,
    Skip(Skip),
    /// One finding or more, the worst first.
    Found(Vec<Finding>),
}

impl Verdict {
    /// Keeps the worst finding on each subject. None at all is a pass.
    pub(crate) fn of(mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.status));
        let mut subjects = std::collections::HashSet::new();
        findings.retain(|finding| subjects.insert(finding.subject.clone()));
        if findings.is_empty() {
            Self::Pass
        } else {
            Self::Found(findings)
        }
    }
}
