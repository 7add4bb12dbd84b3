//! The bounds on comparing one pair of schemas.

use crate::json::schema::Budget;

/// Subschemas and keywords visited.
const STEPS: usize = 200_000;
/// Subschemas inside one another, references included.
const DEPTH: usize = 128;

#[derive(Default)]
pub(super) struct Work {
    steps: usize,
    most_steps: usize,
    depth: usize,
    is_cut_short: bool,
}

impl Work {
    pub(super) fn within(budget: Budget) -> Self {
        Self {
            most_steps: budget.times(STEPS),
            ..Self::default()
        }
    }

    /// Counts work, and tells whether there is room for it.
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.steps += steps;
        let has_room = self.steps <= self.most_steps && self.depth <= DEPTH;
        self.is_cut_short |= !has_room;
        has_room
    }

    pub(super) fn descend(&mut self) {
        self.depth += 1;
    }

    pub(super) fn ascend(&mut self) {
        self.depth -= 1;
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// The bounds, in words.
    pub(super) fn describe(&self) -> String {
        let steps = Budget::exceeded(format!("{} steps", self.most_steps));
        format!("{DEPTH} levels or {steps}")
    }
}
