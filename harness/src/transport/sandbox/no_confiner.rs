//! Without the `sandbox` feature, no process on this machine can be contained.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use tokio::process::{Child, Command};

use super::Refusal;
use crate::transport::{Folder, Launch, Target};

pub(crate) enum Confiner {}

#[derive(Debug, Default)]
pub(super) struct Confinement {}

impl Confiner {
    pub(super) fn new(_: &Path, _: &Target) -> Result<Self, String> {
        Err("mcp-conform was built without its `sandbox` feature".to_owned())
    }

    pub(super) fn working(&self) -> &Path {
        match *self {}
    }

    pub(super) fn needs_warm_up(&self) -> bool {
        match *self {}
    }

    pub(crate) fn arguments(&self) -> &[OsString] {
        match *self {}
    }

    pub(crate) fn command(&self, _: &Path, _: &Launch, _: &Folder) -> io::Result<Command> {
        match *self {}
    }

    pub(super) fn warm_up(&self, _: &Path, _: &Launch, _: &Folder) -> io::Result<(Command, bool)> {
        match *self {}
    }

    pub(crate) fn spawn(&self, _: &mut Command, _: &Launch) -> io::Result<Child> {
        match *self {}
    }
}

impl Confinement {
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    pub(super) fn take_refusals(&self) -> Vec<Refusal> {
        Vec::new()
    }
}
