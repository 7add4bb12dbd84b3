//! Running the cases of one revision.

use std::rc::Rc;

use futures_util::future::{try_join, try_join_all};

use super::Run;
use super::contention::may_be_contention;
use super::slots::Slot;
use crate::case::Case;
use crate::error::Result;
use crate::plan::pack;
use crate::protocol::{Revision, ServerInfo};
use crate::rules::lifetime;
use crate::steps::{Server, rules_out, run_case};
use crate::text;
use crate::verdict::{Skip, Verdict};

/// An opened server, and the slot that it is running in.
pub(super) struct SharedServer<'a> {
    pub server: Option<Rc<Server>>,
    pub slot: Slot<'a>,
}

impl<'a> Run<'a> {
    /// No batch waits for another while it has a server running, so a server that waits for a lock gets it in the end.
    pub(super) async fn run_cases(
        &'a self,
        server_info: &ServerInfo,
        cases: Vec<&'a Case>,
        shared_server: Option<SharedServer<'a>>,
    ) -> Result<()> {
        let revision = server_info.revision;
        let mut applicable = Vec::new();
        for case in cases {
            match rules_out(&case.requires, server_info, self.context) {
                Some(skip) => self
                    .ledger
                    .borrow_mut()
                    .case(case, revision, Verdict::Skip(skip)),
                None => applicable.push(case),
            }
        }
        let has_shared_server = shared_server
            .as_ref()
            .is_some_and(|shared_server| shared_server.server.is_some());
        let batches = pack(applicable, self.context.settings.mode, has_shared_server);
        self.remark_on_left_out(&batches.left_out);
        for case in batches.left_out {
            self.ledger.borrow_mut().case(
                case,
                revision,
                Verdict::Skip(Skip::NotApplicable("it needs another launch".to_owned())),
            );
        }
        let fresh = batches
            .fresh
            .iter()
            .map(|cases| self.run_batch(server_info, cases, None));
        try_join(
            self.run_batch(server_info, &batches.shared, shared_server),
            try_join_all(fresh),
        )
        .await
        .map(drop)
    }

    fn remark_on_left_out(&self, cases: &[&Case]) {
        let own = cases.iter().filter(|case| !case.is_built_in());
        let mut ids = Vec::from_iter(own.map(|case| case.id.as_str()));
        if !ids.is_empty() {
            ids.sort_unstable();
            self.ledger.borrow_mut().remark(format!(
                "`--quick` left out {} of yours, for want of another launch: {}",
                text::count(ids.len(), "case"),
                text::some_of(&ids, 5)
            ));
        }
    }

    async fn run_batch(
        &'a self,
        server_info: &ServerInfo,
        cases: &[&'a Case],
        shared_server: Option<SharedServer<'a>>,
    ) -> Result<()> {
        let revision = server_info.revision;
        let SharedServer {
            mut server,
            mut slot,
        } = match shared_server {
            Some(shared_server) => shared_server,
            None if cases.is_empty() => return Ok(()),
            None => SharedServer {
                server: None,
                slot: self.slots.take().await,
            },
        };
        for case in cases {
            if let Some(skip) = self
                .cannot_launch(case, revision)
                .filter(|_| server.is_none())
            {
                self.ledger
                    .borrow_mut()
                    .case(case, revision, Verdict::Skip(skip));
                continue;
            }
            self.announce(&case.id);
            // Boxed, since thousands of batches may be waiting for a slot.
            let mut attempt = Box::pin(run_case(self.context, server_info, case, server)).await?;
            if slot.ran_concurrently() && may_be_contention(&attempt, case) {
                let evidence = self.set_aside(attempt, case, revision).await;
                drop(slot);
                slot = self.slots.take_alone().await;
                attempt = Box::pin(run_case(self.context, server_info, case, None)).await?;
                let is_blocked = matches!(attempt.verdict, Verdict::Skip(Skip::Blocked(_)));
                if !attempt.failed_at_startup && !is_blocked && !may_be_contention(&attempt, case) {
                    self.go_serial(revision, evidence);
                }
                slot.make_room();
            }
            server = attempt.shared_server;
            for (method, params, blocker) in &attempt.unanswered_requests {
                (self.context).note_unanswered_request(revision, method, params, blocker);
            }
            let ledger = &mut self.ledger.borrow_mut();
            ledger.has_failed_launch |= attempt.failed_at_startup;
            attempt
                .records
                .into_iter()
                .for_each(|record| ledger.record(revision, record));
            ledger.case(case, revision, attempt.verdict);
        }
        if let Some(server) = server {
            let record = self.context.retire(&server).await;
            self.ledger.borrow_mut().record(revision, record);
        }
        Ok(())
    }

    fn cannot_launch(&self, case: &Case, revision: Revision) -> Option<Skip> {
        let ledger = self.ledger.borrow();
        if self.context.settings.mode.is_one_launch() {
            return Some(ledger.first_failure(revision).map_or_else(
                || Skip::NotExercised("the one launch had ended".to_owned()),
                Skip::Blocked,
            ));
        }
        if let Some(blocker) = ledger
            .mute_for(revision)
            .filter(|_| case.uses_bare_target())
        {
            return Some(Skip::Blocked(blocker.to_owned()));
        }
        (case.is_built_in() && ledger.has_failed(&lifetime::OPENS, revision))
            .then(|| Skip::Blocked(lifetime::OPENS.id.to_owned()))
    }
}
