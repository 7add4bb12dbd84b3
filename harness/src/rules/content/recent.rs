//! Memory that stays bounded however long a server keeps talking.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use crate::json::fingerprint;

const CAPACITY: usize = 10_000;

/// A map from ids and tokens that forgets its oldest entries. `1` and `"1"` are different keys.
pub(super) struct Recent<T> {
    entries: HashMap<u64, T>,
    order: VecDeque<u64>,
    has_forgotten: bool,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            order: VecDeque::new(),
            has_forgotten: false,
        }
    }
}

impl<T> Recent<T> {
    /// Returns what the key held before.
    pub(super) fn insert(&mut self, key: &Value, entry: T) -> Option<T> {
        let key = fingerprint(key);
        let previous = self.entries.insert(key, entry);
        if previous.is_none() {
            self.order.push_back(key);
        }
        if self.order.len() > CAPACITY
            && let Some(oldest) = self.order.pop_front()
        {
            self.entries.remove(&oldest);
            self.has_forgotten = true;
        }
        previous
    }

    pub(super) fn get_mut(&mut self, key: &Value) -> Option<&mut T> {
        self.entries.get_mut(&fingerprint(key))
    }

    /// Whether the key was ever inserted, or might have been.
    pub(super) fn may_have_held(&self, key: &Value) -> bool {
        self.has_forgotten || self.entries.contains_key(&fingerprint(key))
    }
}
