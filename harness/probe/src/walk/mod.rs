//! The state of a run, on which its stages and experiments build calls, send them and read the store.

mod build;
mod observe;
mod perform;
mod progress;
mod setups;
pub(crate) mod study;

use std::rc::Rc;

pub(crate) use build::Target;
pub(crate) use observe::Scope;
pub(crate) use progress::Progress;

use crate::call::CallId;
use crate::catalog::{Lessons, Operation, Role};
use crate::executor::Executor;
use crate::finding::Finding;
use crate::generate::{Member, Recipe};
use crate::options::Access;
use crate::pool::Pool;
use crate::shrink::{Findings, Repro};

pub(crate) struct Walk<'a> {
    pub run: Executor<'a>,
    pub findings: Findings,
    /// In the order of the catalog.
    pub progress: Vec<Progress>,
    /// Of the running server.
    pub pool: Pool,
    /// How the names of files end, if the server has a folder to write in.
    pub extension: Option<String>,
    /// The files that are in that folder before any call, as `--reset` leaves them.
    pub given_files: Vec<String>,
    /// The entries of the history in which an oracle saw something that has yet to be confirmed.
    suspicions: Vec<usize>,
    setups: setups::Setups,
    next_id: CallId,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(run: Executor<'a>) -> Self {
        let operations = run.catalog.operations.iter();
        Self {
            progress: operations.map(|it| Progress::new(it)).collect(),
            run,
            findings: Findings::default(),
            pool: Pool::default(),
            setups: setups::Setups::default(),
            extension: None,
            given_files: Vec::new(),
            suspicions: Vec::new(),
            next_id: 0,
        }
    }

    /// Readers come first, so that they meet an empty store, and what deletes comes last.
    pub(crate) fn in_order(&self) -> Vec<Rc<Operation>> {
        let mut operations = self.run.catalog.operations.clone();
        operations.sort_by_cached_key(|operation| {
            let required = operation.parameters().filter(|it| operation.requires(it));
            (self.role(operation), required.count())
        });
        operations
    }

    pub(crate) fn operation(&self, index: usize) -> Rc<Operation> {
        self.run.catalog.operations[index].clone()
    }

    pub(crate) fn of(&self, operation: &Operation) -> &Progress {
        &self.progress[operation.index]
    }

    pub(crate) fn recipe(&self, operation: &Operation) -> &Recipe {
        &self.of(operation).recipe
    }

    pub(crate) fn members<'o>(&self, operation: &'o Operation) -> Vec<Member<'o>> {
        operation.members(self.recipe(operation).choice)
    }

    pub(crate) fn lessons(&self, operation: &Operation) -> &Lessons {
        self.run.catalog.of(operation)
    }

    pub(crate) fn role(&self, operation: &Operation) -> Role {
        self.run.catalog.role(operation)
    }

    pub(crate) fn reads(&self, operation: &Operation) -> bool {
        self.role(operation) == Role::Read
    }

    pub(crate) fn access(&self) -> Access {
        self.run.options.access
    }

    /// Whether a call of it could change a record that the run did not make.
    pub(crate) fn is_guarded(&self, operation: &Operation) -> bool {
        self.access() != Access::Sealed && !operation.is_read_only()
    }

    pub(crate) fn announce(&self, doing: &str, operation: &Operation) {
        let reached = self.progress.iter().filter(|it| it.row.is_reached).count();
        let (doing, all) = (
            format!("{doing} {}", operation.label()),
            self.progress.len(),
        );
        self.run.driver.announce(reached, all, &doing);
    }

    /// Keeps a finding, with the steps that led to it, unless it is one that was made before.
    pub(crate) fn keep(&mut self, finding: Finding) {
        if !self.findings.has(&finding) {
            self.findings.add(Repro::new(finding, &self.run.history));
        }
    }

    /// Takes back the crashes that have turned out to be another tool's.
    pub(crate) fn drop_explained_crashes(&mut self) {
        for repro in self.findings.take_explained_crashes() {
            self.progress[repro.finding.operation.index].forget_losses();
        }
    }
}
