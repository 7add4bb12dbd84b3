//! The `cargo test` front.

mod arguments;
mod builder;
mod trials;

pub use builder::{FailOn, Harness};
