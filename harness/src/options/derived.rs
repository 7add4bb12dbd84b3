//! What several options mean together.

use std::ffi::OsString;

use super::Options;
use crate::error::Result;
use crate::verdict::{Baseline, Policy, Status};

impl Options {
    /// Whether the harness starts the server itself.
    pub(super) fn launches(&self) -> bool {
        self.cmd.is_some()
            || !self.program.is_empty()
            || self.docker.is_some()
            || self.package.is_some()
            || self.reference
    }

    pub(super) fn names_a_server(&self) -> bool {
        self.launches() || self.url.is_some() || self.host_config.is_some()
    }

    pub(super) fn command_words(&self) -> Vec<&OsString> {
        let cmd = self.cmd.iter().flat_map(|line| &line.0);
        cmd.chain(&self.program).collect()
    }

    /// Whether `own` chooses another server than these options of a file do.
    pub(super) fn is_another_server(&self, own: &Self) -> bool {
        if !own.names_a_server() {
            return self.server.is_some() && own.server.is_some() && self.server != own.server;
        }
        // A package is the project's own program, as it ships.
        let is_local = self.cmd.is_some() || self.package.is_some();
        if own.package.is_some() && is_local && self.url == own.url {
            return false;
        }
        let is_same = self.command_words() == own.command_words()
            && self.url == own.url
            && self.docker == own.docker
            && self.package == own.package
            && self.host_config == own.host_config;
        self.names_a_server() && !is_same
    }

    /// Whether the user has described a login, which a stored one may not fit.
    pub(super) fn describes_login(&self) -> bool {
        let details = [
            &self.client_id,
            &self.client_metadata,
            &self.redirect_uri,
            &self.scope,
            &self.other_resource,
        ];
        self.omit_resource || details.iter().any(|detail| detail.is_some())
    }

    pub(super) fn asks_for_login(&self) -> bool {
        self.oauth || self.describes_login()
    }

    pub(crate) fn header_lines(&self) -> Vec<String> {
        self.header.iter().map(|header| header.0.clone()).collect()
    }

    pub(super) fn has_header(&self, name: &str) -> bool {
        self.header.iter().any(|header| header.is_named(name))
    }

    pub(super) fn probes(&self) -> bool {
        self.probes_read_only || !self.probe_tool.is_empty()
    }

    pub(super) fn is_all_in_sandbox(&self) -> bool {
        self.sandbox || self.upstream.is_some() || self.record_upstream.is_some()
    }

    /// Whether any launch is in the sandbox.
    pub(super) fn uses_sandbox(&self) -> bool {
        self.is_all_in_sandbox() || (self.probes() && !self.live)
    }

    /// Whether requests may be passed on to the real hosts, which those of a probe never are.
    pub(super) fn may_record(&self) -> bool {
        self.upstream.is_none() && !self.probes()
    }

    /// Reads the baseline, so that a bad one is refused before anything is launched.
    pub(crate) fn policy(&self) -> Result<Policy> {
        let open = |path| Baseline::open(path, self.update_baseline);
        Ok(Policy {
            fail_on: self.fail_on.unwrap_or(Status::Fail),
            baseline: self.baseline.as_deref().map(open).transpose()?,
            allows_empty_run: false,
        })
    }
}
