//! How much the harness takes from a server.

use crate::json::schema::Budget;

/// Bounds that keep a broken server from exhausting the harness. Each is set well above real use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    /// Bytes in one message.
    pub message: usize,
    /// Levels of nesting in one message.
    pub depth: usize,
    /// Pages in one list.
    pub pages: usize,
    pub schemas: Budget,
}

impl Limits {
    /// The deepest that the engine's stack is sized for.
    pub(crate) const DEEPEST: usize = 10_000;

    /// Memory for one parsed message, or one whole list. Dense JSON grows many times over when parsed.
    pub(super) fn memory(self) -> usize {
        self.message.saturating_mul(10)
    }

    /// A list that takes more is read on only while no other such list is.
    pub(super) fn heavy(self) -> usize {
        self.message.saturating_mul(2)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message: 16 << 20,
            depth: 512,
            pages: 20_000,
            schemas: Budget::default(),
        }
    }
}
