//! The engine of `mcp-conform probe`. Its API serves that crate alone, and may change in any release.
//!
//! The `catalog` says what each operation is thought to do. The `stages` choose calls, with arguments from
//! `generate` and values from the `pool`, and the `executor` sends them through a [`Driver`]. Each step goes
//! into the `history`, of which the `model` is a fold. The `oracles` read both, and make findings.
//! `shrink` cuts a finding down to the calls that it needs, and `save` writes those as a case.

mod call;
mod catalog;
pub mod checks;
mod driver;
mod executor;
mod facts;
mod files;
mod finding;
mod generate;
mod harvest;
mod history;
mod json;
mod model;
mod options;
mod oracles;
mod outcome;
mod pool;
mod reach;
mod reply;
mod report;
mod safety;
mod samples;
mod save;
mod shrink;
mod stages;
#[cfg(test)]
mod tests;
mod text;
mod tracer;
mod upstream;
mod vary;
mod walk;

pub use catalog::{Effect, Kind, Operation};
pub use driver::*;
pub use finding::{Circumstance, Detail, Finding};
pub use options::{Access, Example, Options};
pub use reply::Reply;
pub use report::{Ending, Probed, Reported, Row};
pub use save::Spelling;
pub use tracer::is_traced;
pub use upstream::{ENDLESS_TRIES, Fault, Upstream, made_up_reply};

/// Stands for the launch's scratch folder, in arguments and in replies, so that neither depends on the launch.
const TMP: &str = "${tmp}";

/// A shorter value could turn up in a reply by chance, so it is no [`Leak`].
pub const SHORTEST_SECRET: usize = 8;

/// An object that fits the schema, as far as that can be made without a validator. It fills in a form.
pub fn sample(schema: &serde_json::Value) -> serde_json::Value {
    generate::Sampler::new(schema, 0, None).arguments(false)
}

/// Probes the operations until it stops learning or its budget is spent, and leaves the server stopped.
pub async fn probe(driver: &mut dyn Driver, listed: Vec<Operation>, options: &Options) -> Probed {
    let mut walk = walk::Walk::new(executor::Executor::new(driver, listed, options));
    stages::run(&mut walk).await;
    report::of(walk)
}

/// With `?`, an early return unless the condition holds.
fn ensure(condition: bool) -> Option<()> {
    condition.then_some(())
}
