//! One piece of traffic, kept as evidence.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;

/// Enough of a frame to recognise it; a finding quotes the part at fault itself.
const KEPT_BYTES: usize = 2048;

/// Enough of a refusal to hold an SDK's words on both sides of a long name.
const WORDING_BYTES: usize = 200;

/// Who wrote a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Direction {
    Sent,
    Received,
    /// A request of the server's to the stand-in for its upstream API, and the reply.
    ToUpstream,
    FromUpstream,
}

impl Direction {
    pub(crate) fn writer(self) -> &'static str {
        match self {
            Self::Sent => "client",
            Self::Received => "server",
            Self::ToUpstream => "server-to-upstream",
            Self::FromUpstream => "upstream",
        }
    }
}

/// The start of a line or body that crossed the wire. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub direction: Direction,
    pub text: Arc<str>,
    /// The [wording](Self::wording_of) of the reply that it holds, which a clipped text no longer gives.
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

    /// What tells a reply from an SDK's default: the words of a refusal, or that it is a page, as no SDK pages unasked.
    pub(crate) fn wording_of(reply: &Value) -> Option<Arc<str>> {
        if reply["result"]["nextCursor"].is_string() {
            return Some("a page".into());
        }
        super::wording(reply, WORDING_BYTES).map(Into::into)
    }

    /// Puts a call's exchanges with the upstream between that call and its reply, unless `frames` has some already.
    pub(crate) fn insert_upstream(frames: &mut Vec<Self>, upstream: Vec<Self>) {
        if frames
            .iter()
            .any(|it| it.direction == Direction::ToUpstream)
        {
            return;
        }
        let call = frames
            .iter()
            .rposition(|it| it.direction == Direction::Sent);
        let after = call.map_or(0, |at| at + 1);
        frames.splice(after..after, upstream);
    }

    /// Whether both are clones of one frame, not merely alike.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.text, &other.text)
    }
}
