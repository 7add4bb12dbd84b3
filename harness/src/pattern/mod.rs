//! Patterns that values must match, and the variables and versions inside them.

mod assignment;
mod declared;
mod describe;
mod difference;
mod matcher;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod version;

pub(crate) use declared::Declared;
pub(crate) use difference::Difference;
pub(crate) use matcher::Comparison;
#[cfg(test)]
pub(crate) use syntax::OPERATORS;
pub(crate) use syntax::Pattern;
pub(crate) use template::{RenderError, Template, Variables};
pub(crate) use version::{Version, VersionRequirement};
