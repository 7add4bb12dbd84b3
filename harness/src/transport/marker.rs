//! Finding the processes of a run again, even those that have left their group.

use super::platform::{self, MARKER_VARIABLE};
use super::watcher::{Leftover, Watched};

/// Tags processes, and kills those that still bear the tag when it is dropped.
#[derive(Debug)]
pub(crate) struct Marker {
    tag: String,
    _watched: Watched,
}

impl Marker {
    /// `unique` must be unlike any other marker's. One that starts with a tag is also swept by that tag's marker.
    pub(crate) fn new(unique: &str) -> Self {
        let tag = format!("{unique}.");
        let _watched = Watched::new(Leftover::Marked(&format!("{MARKER_VARIABLE}={tag}")));
        Self { tag, _watched }
    }

    pub(crate) fn tag(&self) -> &str {
        &self.tag
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        platform::kill_marked(&format!("{MARKER_VARIABLE}={}", self.tag));
    }
}
