//! The servers that probing calls: one at a time, replaced when it is lost or a replay needs a new one.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::Run;
use crate::clock::Stopwatch;
use crate::error::{Error, Result};
use crate::protocol::ServerInfo;
use crate::run_log::{Observations, RuleViolation};
use crate::runner::reset;
use crate::session::Client;
use crate::steps::Server;
use crate::transport::{Containment, Launch};

pub(super) struct Caller<'a> {
    pub run: Run<'a>,
    pub server_info: &'a ServerInfo,
    pub server: Option<Rc<Server>>,
    pub launch: Launch,
    pub started: &'a Stopwatch,
    pub has_failed_to_open: bool,
    /// Whether this store has been sent a call.
    pub has_called: bool,
    /// What kept a server from being launched, which ends the run.
    pub error: Option<Error>,
    /// The tools that have answered, and those whose latest call was turned away before it got to them.
    pub answered: BTreeSet<String>,
    pub turned_away: BTreeSet<String>,
    /// Whether the server has asked the client for something.
    pub was_asked: Cell<bool>,
    /// What the wire rules have checked, the tools that were called, and the violations that belong to no call.
    pub seen: Observations,
}

impl<'a> Caller<'a> {
    /// A run of one launch hands in its server.
    pub(super) fn new(
        run: Run<'a>,
        server_info: &'a ServerInfo,
        server: Option<Rc<Server>>,
        started: &'a Stopwatch,
    ) -> Self {
        let mut caller = Self {
            run,
            server_info,
            server: None,
            launch: server
                .as_ref()
                .map(|it| it.launch.clone())
                .unwrap_or_default(),
            started,
            has_failed_to_open: false,
            has_called: false,
            error: None,
            answered: BTreeSet::new(),
            turned_away: BTreeSet::new(),
            was_asked: Cell::new(false),
            seen: Observations::default(),
        };
        if let Some(server) = server.filter(|server| !server.session.condition().is_gone) {
            caller.adopt(server);
        }
        caller
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.run.context.launcher.containment() == Containment::Sealed
    }

    /// Where the data is real, nobody is there to confirm what a form asks.
    pub(super) fn client(&self) -> Client {
        let root = self.launch.tmp().filter(|_| self.is_sealed());
        Client::helpful(root, self.is_sealed().then_some(mcp_conform_probe::sample))
    }

    fn adopt(&mut self, server: Rc<Server>) {
        let observations = server.session.take_observations();
        self.run
            .log
            .observed(self.server_info.revision, observations);
        self.server = Some(server);
    }

    /// Keeps what was checked, and gives the violations.
    pub(super) fn sift(&mut self, mut observations: Observations) -> Vec<RuleViolation> {
        self.seen.checked.append(&mut observations.checked);
        self.seen
            .called_tools
            .append(&mut observations.called_tools);
        observations.violations
    }

    /// The one server of a run of one launch is left to the cases.
    pub(super) async fn retire(&mut self) -> Vec<RuleViolation> {
        let context = self.run.context;
        match self.server.take() {
            Some(server) if !context.settings.mode.is_one_launch() => {
                self.sift(context.retire(&server).await)
            }
            _ => Vec::new(),
        }
    }

    /// Stops the server at a point where no call can be blamed for what that shows.
    async fn discard_server(&mut self) {
        let violations = self.retire().await;
        self.seen.violations.extend(violations);
    }

    pub(super) async fn relaunch(&mut self, keeps_store: bool) -> Result<bool> {
        self.discard_server().await;
        if !keeps_store {
            let launcher = &self.run.context.launcher;
            self.launch = launcher.contained_launch();
            if launcher.local_command().is_some() {
                launcher.make_tmp(&self.launch)?;
            }
            reset::store(self.run.context, &self.launch).await?;
        }
        let has_started = self.launch().await?;
        // What it was refused as it started is no call's doing.
        self.launch.take_refusals();
        Ok(has_started)
    }

    async fn launch(&mut self) -> Result<bool> {
        let revision = self.server_info.revision;
        let server = self
            .run
            .context
            .launch(self.launch.clone(), revision, true, self.client())?;
        let judged = self
            .run
            .context
            .judge_launch(&server, self.server_info)
            .await;
        self.has_failed_to_open = judged.is_err();
        let is_gone = server.session.condition().is_gone;
        self.adopt(Rc::new(server));
        if self.has_failed_to_open || is_gone {
            self.discard_server().await;
        }
        Ok(self.server.is_some())
    }
}
