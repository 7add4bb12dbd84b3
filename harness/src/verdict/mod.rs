//! What a run found out. Reporters read this and nothing else.

mod finding;
mod frame;
mod report;

pub(crate) use finding::{Finding, Skip, Status, Verdict};
pub(crate) use frame::{Direction, Frame};
pub(crate) use report::{Check, CheckKind, CheckResult, Identity, Report};
