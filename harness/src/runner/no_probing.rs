//! Stands in for `probing` in a build without the feature `probe`.

use std::rc::Rc;

use super::{Log, Observer, Slots};
use crate::error::{Error, Result};
use crate::protocol::ServerInfo;
use crate::steps::{Context, Server};

pub(super) struct ProbeRunner<'a> {
    context: &'a Context<'a>,
}

impl<'a> ProbeRunner<'a> {
    pub(super) fn new(context: &'a Context<'a>, _: &Log, _: &Slots<'_>, _: Observer<'_>) -> Self {
        Self { context }
    }

    pub(super) async fn probe_tools(&self, _: &[&ServerInfo], _: Option<Rc<Server>>) -> Result<()> {
        if !self.context.settings.gates.probes.is_asked_for() {
            return Ok(());
        }
        Err(Error::new(
            "this build of mcp-conform cannot probe",
            "add `features = [\"probe\"]` to the dependency",
        ))
    }
}
