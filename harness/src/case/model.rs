//! A case, as the planner and the executor see it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

use super::{Action, Environment, Levels, MAIN, Requires, Step};
use crate::json::Location;
use crate::pattern::Template;
use crate::protocol::Requirement;

/// One case file.
#[derive(Debug)]
pub(crate) struct Case {
    pub id: String,
    pub origin: Origin,
    pub location: Location,
    pub title: String,
    pub description: Option<String>,
    pub hint: Option<String>,
    pub level: Levels,
    pub rules: Vec<&'static Requirement>,
    pub requires: Requires,
    pub placement: Placement,
    pub input: Input,
    pub racy: bool,
    /// Whether a run may be green although this case never ran.
    pub optional: bool,
    /// Whether the harness wrote it, so that nobody has chosen to make its writes again.
    pub is_recorded: bool,
    /// Whether probing saved it, so that it may show a tool that writes in spite of its hint.
    pub is_saved_failure: bool,
    /// Defaults and overrides, in the order in which they are set.
    pub vars: Vec<(String, Template)>,
    pub env: Environment,
    pub args: Vec<Template>,
    /// The `client` object: `capabilities`, `info` and `answers`.
    pub client: Option<Template>,
    /// The entries of the stand-in's script. A case that has this runs in the sandbox.
    pub upstream: Option<Vec<Template>>,
    /// Whether `main` is started before the first step.
    pub starts_main: bool,
    /// Whether `main` is also opened before the first step.
    pub opens_main: bool,
    pub steps: Vec<Step>,
    /// The variables that it reads.
    pub uses: BTreeSet<String>,
    /// The environment variables that it reads.
    pub reads_environment: BTreeMap<String, Location>,
}

impl Case {
    pub(crate) fn is_built_in(&self) -> bool {
        matches!(self.origin, Origin::BuiltIn(_))
    }

    /// Whether it launches the target exactly as the user gave it.
    pub(crate) fn uses_bare_target(&self) -> bool {
        self.starts_main && self.env.is_empty() && self.args.is_empty() && self.upstream.is_none()
    }

    pub(crate) fn stops_main(&self) -> bool {
        self.actions().any(|action| match action {
            Action::Stop(stop) => stop.name == MAIN,
            Action::Restart { name } => name == MAIN,
            _ => false,
        })
    }

    /// Whether a step is a `call`.
    pub(crate) fn calls_tools(&self) -> bool {
        self.actions()
            .any(|action| matches!(action, Action::Request(step) if step.is_call))
    }

    /// Whether a step starts a server.
    pub(crate) fn launches(&self) -> bool {
        self.actions()
            .any(|action| matches!(action, Action::Start(_) | Action::Restart { .. }))
    }

    /// Whether it, or one of its steps, requires that two copies of the server can run at once.
    pub(crate) fn needs_two_copies(&self) -> bool {
        self.all_requires().any(|requires| requires.concurrent)
    }

    /// Whether it, or one of its steps, requires a tool or a capability.
    pub(crate) fn requires_features(&self) -> bool {
        self.all_requires()
            .any(|it| !it.tools.is_empty() || !it.capabilities.is_empty())
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        let steps = Step::flatten(&self.steps).into_iter();
        steps.map(|step| &step.action)
    }

    fn all_requires(&self) -> impl Iterator<Item = &Requires> {
        let steps = Step::flatten(&self.steps).into_iter();
        steps
            .flat_map(|step| &step.requires)
            .chain([&self.requires])
    }
}

/// Where a case came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    BuiltIn(Suite),
    /// The file or folder that the user named.
    User(PathBuf),
}

/// Which process a case runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// One that no other case uses.
    Own,
    /// Any: it leaves the process as it found it.
    Shared,
    /// A fresh one, which `Last` cases may use afterwards.
    First,
    /// Any, but only `Last` cases may follow it.
    Last,
}

/// What a case sends, which decides who is blamed when the server stops answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Input {
    /// A lost answer breaks JSON-RPC, whatever the case is about.
    Ordinary,
    /// Coping with it is the point, so a lost answer is the case's own finding.
    Unusual,
    /// The same, and wire rules give advice at most from then on.
    Invalid,
}

/// Values for variables, from `--var`.
pub(crate) type Overrides = BTreeMap<String, Value>;

/// A built-in set of cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Suite {
    /// What every server has to get right. It calls no real tool and changes no stored data.
    Core,
    /// Upgrades, writer leases and hubs, for servers that have the palace's tools.
    Palace,
    /// The features of an SDK, for servers that have the conformance fixtures.
    Sdk,
}

impl Suite {
    pub(crate) const ALL: [Self; 3] = [Self::Core, Self::Palace, Self::Sdk];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Palace => "palace",
            Self::Sdk => "sdk",
        }
    }
}
