//! One piece of traffic, kept as evidence.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text;

/// Enough of a frame to recognise it; a finding quotes the part at fault itself.
const KEPT_BYTES: usize = 2048;

/// Who wrote a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Direction {
    Sent,
    Received,
}

impl Direction {
    pub(crate) fn writer(self) -> &'static str {
        match self {
            Self::Sent => "client",
            Self::Received => "server",
        }
    }
}

/// The start of a line or body that crossed the wire. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub direction: Direction,
    pub text: Arc<str>,
    /// The [`wording`](super::wording) of the refusal that it holds, which a clipped text no longer gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Arc<str>>,
}

impl Frame {
    pub(crate) fn new(direction: Direction, text: &str) -> Self {
        Self {
            direction,
            text: text::clip(text, KEPT_BYTES).into(),
            wording: None,
        }
    }

    /// Whether both are clones of one frame, not merely alike.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.text, &other.text)
    }
}
