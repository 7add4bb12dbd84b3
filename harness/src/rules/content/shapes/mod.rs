//! The shape of everything that a server sends, in each revision.

pub(super) mod content;
pub(super) mod input_requests;
pub(super) mod notifications;
pub(super) mod results;
pub(super) mod tasks;

use crate::rules::Rule;

rules! {
    MATCH_SCHEMA = Rule::specified(
        "jsonrpc/messages-match-schema",
        "Standard messages have the shape that the revision gives them",
        "Compare the member with the schema of this revision. Typed clients drop the whole message over one wrong member.",
    );
}
