//! The `cargo test` front.

mod builder;
mod trials;

pub use builder::Harness;
