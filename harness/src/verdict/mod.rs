//! Turning a run's log into its report and exit status. All of that policy is reached from [`decide`].

mod baseline;
mod causes;
mod decide;
mod exit;
mod openings;
mod origin;
mod probing;
mod replicas;
mod report;
mod tally;
#[cfg(test)]
mod tests;
mod two_copies;

pub(crate) use baseline::Baseline;
pub(crate) use decide::{Policy, decide};
pub(crate) use exit::{Exit, Stopped};
pub(crate) use origin::may_come_with_an_sdk;
pub(crate) use probing::ToolResult;
pub use report::Status;
pub(crate) use report::{CheckResult, Finding, Identity, Origin, Report};
