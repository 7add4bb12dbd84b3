//! Without the `cli` feature there is no OAuth.

use super::log::Log;
use crate::error::Result;
use crate::protocol::{Revision, ServerInfo};
use crate::session::Session;
use crate::steps::Context;

pub(super) async fn log_in(_: &Context<'_>, _: &Log, _: &[Revision]) -> Result<bool> {
    Ok(true)
}

pub(super) async fn find_protected_method(_: &Context<'_>, _: &Session, _: &ServerInfo) {}

pub(super) async fn inspect_metadata(_: &Context<'_>) {}
