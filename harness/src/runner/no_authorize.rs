//! Without the `cli` feature there is no OAuth.

use super::Runner;
use crate::error::Result;
use crate::protocol::Revision;

impl Runner<'_> {
    pub(super) async fn log_in(&self, _: &[Revision]) -> Result<bool> {
        Ok(true)
    }

    pub(super) async fn inspect_metadata(&self) {}
}
