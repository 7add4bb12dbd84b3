//! Stands in for `probing` in a build without the feature `probe`.

use std::rc::Rc;

use super::Run;
use crate::error::{Error, Result};
use crate::protocol::ServerInfo;
use crate::steps::Server;

pub(super) struct ProbeRunner<'a> {
    run: Run<'a>,
}

impl<'a> ProbeRunner<'a> {
    pub(super) fn new(run: Run<'a>) -> Self {
        Self { run }
    }

    pub(super) async fn probe_tools(&self, _: &[&ServerInfo], _: Option<Rc<Server>>) -> Result<()> {
        if !self.run.context.settings.gates.probes.is_asked_for() {
            return Ok(());
        }
        Err(Error::new(
            "this build of mcp-conform cannot probe",
            "add `features = [\"probe\"]` to the dependency",
        ))
    }
}
