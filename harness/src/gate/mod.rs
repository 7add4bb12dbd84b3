//! The user's own demands on what a server is and offers. They are judged on
//! its profile, whatever suite or filter is chosen.

mod expectations;

pub(crate) use expectations::Expectations;

use crate::protocol::{ListKind, Profile};
use crate::rules::{Notes, Rule};

#[derive(Clone, Debug, Default)]
pub(crate) struct Gates {
    pub expectations: Expectations,
}

/// Every rule that a gate can judge.
pub(crate) fn rules() -> Vec<&'static Rule> {
    expectations::RULES.to_vec()
}

pub(crate) fn is_gate(id: &str) -> bool {
    rules().iter().any(|rule| rule.id == id)
}

impl Gates {
    /// The rules that the user has asked for.
    pub(crate) fn requested(&self) -> Vec<&'static Rule> {
        self.expectations.requested()
    }

    /// The lists that the profile has to hold.
    pub(crate) fn lists(&self) -> Vec<ListKind> {
        vec![ListKind::Tools]
    }

    /// A requested rule that this leaves unjudged is blocked by a list that could not be read.
    pub(crate) fn judge(&self, profile: &Profile, launched: &str, notes: &mut Notes) {
        self.expectations.judge(profile, launched, notes);
    }
}
