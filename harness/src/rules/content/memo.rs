//! Remembers the verdicts on a page of tools, which every launch of a run lists again.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use serde_json::Value;

use super::place::Place;
use super::shape::{Judge, Shape};
use crate::json::fingerprint;
use crate::protocol::Revision;
use crate::rules::{Notes, Rule};

/// Pages and violations that are kept. Beyond it, the memo starts afresh.
const CAPACITY: usize = 32_768;
/// What a page without violations counts for.
const PAGE_WEIGHT: usize = 8;

#[derive(Default)]
struct Memo {
    verdicts: HashMap<(Revision, u64), Arc<Notes>>,
    weight: usize,
}

static MEMO: LazyLock<Mutex<Memo>> = LazyLock::new(Mutex::default);

/// As [`Judge::shape`], for a shape whose verdict depends on the value and the revision alone.
pub(super) fn shape(
    judge: &mut Judge<'_>,
    shape: &Shape,
    value: &Value,
    at: &Place<'_>,
    rule: &'static Rule,
) {
    let lock = || MEMO.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (judge.revision(), fingerprint(value));
    let known = lock().verdicts.get(&key).cloned();
    let verdict = known.unwrap_or_else(|| {
        let mut notes = Notes::new(judge.revision(), judge.notes.transport, judge.notes.budget);
        Judge::new(&mut notes, &Value::Null).shape(shape, value, at, rule);
        let verdict = Arc::new(notes);
        let weight = PAGE_WEIGHT + verdict.violations.len();
        let mut memo = lock();
        if memo.weight + weight > CAPACITY {
            *memo = Memo::default();
        }
        memo.weight += weight;
        memo.verdicts.insert(key, verdict.clone());
        verdict
    });
    judge.notes.judged.extend(&verdict.judged);
    for (rule, violation) in &verdict.violations {
        judge.broke(rule, || violation.clone());
    }
}
