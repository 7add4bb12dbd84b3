//! Without the `sandbox` feature, there is no stand-in.

use std::ffi::OsString;
use std::rc::Rc;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::run_log::{Frame, Violation};
use crate::transport::{Folder, Launch, Target};

const WHY: &str = "mcp-conform was built without its `sandbox` feature, which has the stand-in";

pub(crate) struct Upstreams;

#[derive(Debug)]
pub(crate) enum Upstream {}

pub(crate) fn check_entry(_: &Value) -> Result<(), String> {
    Err(WHY.to_owned())
}

pub(crate) fn check_url_pattern(_: &str) -> Result<(), String> {
    Err(WHY.to_owned())
}

fn missing() -> Error {
    Error::new(WHY, "turn that feature on")
}

impl Upstreams {
    pub(crate) fn new(target: &Target) -> Result<Self> {
        if target.upstream.replay.is_some() || target.upstream.record.is_some() {
            return Err(missing());
        }
        Ok(Self)
    }

    pub(crate) fn script_openings(&self, _: &[Value]) {}

    pub(crate) fn start(&self, _: &Folder) -> Result<Rc<Upstream>> {
        Err(missing())
    }

    pub(crate) fn finish(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

impl Upstream {
    pub(crate) fn port(&self) -> u16 {
        match *self {}
    }

    pub(crate) fn redirection(
        &self,
        _: &Target,
        _: &Launch,
        _: &[(String, String)],
    ) -> Vec<(String, OsString)> {
        match *self {}
    }

    pub(crate) fn begin(&self, _: String, _: Option<&[Value]>) -> Result<(), String> {
        match *self {}
    }

    pub(crate) fn end(&self) {
        match *self {}
    }

    pub(crate) fn unscripted_hosts(&self) -> Vec<String> {
        Vec::new()
    }

    pub(crate) fn mark(&self) -> usize {
        match *self {}
    }

    pub(crate) fn made_up_for(&self, _: usize) -> Option<String> {
        match *self {}
    }

    pub(crate) fn refused_for(&self, _: usize) -> Option<String> {
        match *self {}
    }

    pub(crate) fn requests(
        &self,
        _: usize,
        _: Option<&str>,
        _: &str,
    ) -> Result<Vec<Value>, String> {
        match *self {}
    }

    pub(crate) fn frames(&self, _: usize) -> Vec<Frame> {
        match *self {}
    }

    pub(crate) fn take_unanswered(&self) -> Vec<Violation> {
        match *self {}
    }
}
