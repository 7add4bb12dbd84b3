//! The rules on what messages say.

use super::{Notes, Rule, Traffic};

/// Every rule of this module, root causes before their effects.
pub(super) fn rules() -> Vec<&'static Rule> {
    Vec::new()
}

/// Watches one connection.
#[derive(Default)]
pub(crate) struct Monitor {}

impl Monitor {
    pub(crate) fn observe(&mut self, _traffic: Traffic<'_>, _notes: &mut Notes) {}
}
