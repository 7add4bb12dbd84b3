//! Saving the launch of a second server: the case that compares two borrows it from another batch.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::case::{Case, Placement};
use crate::clock;
use crate::plan::Batches;
use crate::steps::Server;

/// An opened server. Its own batch waits until this is dropped.
pub(super) struct Loan {
    pub server: Rc<Server>,
    _returned: oneshot::Sender<()>,
}

/// What a batch has to do with the loan.
#[derive(Default)]
pub(super) struct Role {
    lends: Option<oneshot::Sender<Loan>>,
    borrows: Option<oneshot::Receiver<Loan>>,
}

fn starts_a_peer(case: &Case) -> bool {
    case.is_built_in() && case.launches() && case.needs_two_copies()
}

/// The roles of the shared batch and of the first fresh one, which have to run at the same time.
pub(super) fn roles(batches: &Batches<'_>) -> (Role, Role) {
    let (mut borrower, mut lender) = (Role::default(), Role::default());
    let first = batches.fresh.first().and_then(|cases| cases.first());
    if first.is_some_and(|case| case.placement == Placement::First)
        && batches.shared.iter().any(|case| starts_a_peer(case))
    {
        let (sender, receiver) = oneshot::channel();
        (lender.lends, borrower.borrows) = (Some(sender), Some(receiver));
    }
    (borrower, lender)
}

impl Role {
    /// The other batch's server, if `case` needs a second one. The wait is bounded, because that
    /// server may itself be waiting for a lock that this batch's holds.
    pub(super) async fn borrow(&mut self, case: &Case, time_limit: Duration) -> Option<Loan> {
        let receiver = self.borrows.take_if(|_| starts_a_peer(case))?;
        clock::timeout(time_limit, receiver).await?.ok()
    }

    /// Offers the server once, after the batch's first case, and waits until it is back or is not wanted.
    pub(super) async fn lend(&mut self, server: Option<&Rc<Server>>) {
        let (Some(sender), Some(server)) = (self.lends.take(), server.cloned()) else {
            return;
        };
        let (_returned, is_returned) = oneshot::channel();
        drop(sender.send(Loan { server, _returned }));
        let _ = is_returned.await;
    }
}
