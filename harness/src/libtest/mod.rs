//! The `cargo test` front.

mod arguments;
mod builder;
mod results;
mod trials;

pub use builder::{FailOn, Harness};
pub use results::{Outcome, Results, RunError};
