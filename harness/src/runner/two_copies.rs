//! The experiment that settles whether two copies of the server can run at once.
//!
//! The same few requests go to two copies that start together, if need be to a third that joins them, and then to one
//! copy alone. Only the number of copies changes, so a request that fails only in the pair fails because of the other copy.

use std::time::Duration;

use futures_util::future::{join_all, try_join};
use serde_json::Value;

use super::launched::Launched;
use super::log::Log;
use super::negotiate::RevisionAttempt;
use super::opener::Opener;
use crate::error::Result;
use crate::json;
use crate::protocol::{ListKind, Revision, ServerInfo, declares};
use crate::rules::lifetime;
use crate::run_log::{Entry, OpenFailure, Violation};
use crate::session::{Draft, Exchange, Session, WaitError};
use crate::steps::{Context, on_later_launch};

/// How long a copy is watched for a late exit, if launches have been lost.
const LINGER: Duration = Duration::from_millis(500);

/// For each request in turn, what went wrong with it. It ends early if the server is lost.
type Replies = Vec<Option<Violation>>;

pub(super) struct TwoCopies<'a> {
    context: &'a Context<'a>,
    opener: &'a Opener<'a>,
    log: &'a Log,
    /// Whether a server has ended or gone silent in this run, which calls for a closer look.
    has_lost_a_launch: bool,
}

impl<'a> TwoCopies<'a> {
    pub(super) fn new(
        context: &'a Context<'a>,
        opener: &'a Opener<'a>,
        log: &'a Log,
        has_failed_launch: bool,
    ) -> Self {
        let entries = log.entries();
        let mut violations = entries.iter().flat_map(Entry::violations);
        let has_lost_a_launch = has_failed_launch
            || log.has_failed_opening(|one| one.cause == OpenFailure::Exited)
            || violations.any(|(id, _)| id == lifetime::ANSWERS.id);
        Self {
            context,
            opener,
            log,
            has_lost_a_launch,
        }
    }

    /// What goes wrong only beside another copy. `others` are the revisions that were opened, or not, beside some.
    pub(super) async fn find_conflict(
        &self,
        server_info: &ServerInfo,
        others: &[RevisionAttempt],
    ) -> Result<Option<Violation>> {
        let (one, other) = try_join(self.ask(server_info), self.ask(server_info)).await?;
        let mut copies = vec![one, other];
        // A pid file that is written once the server is up stops only a copy that comes later.
        if !is_uneven(&copies) && self.has_lost_a_launch {
            copies.push(self.ask(server_info).await?);
        }
        let revision = server_info.revision;
        join_all(copies.iter().map(|(copy, _)| self.retire(copy, revision))).await;

        if is_uneven(&copies) {
            let alone = self.ask_alone(server_info).await?;
            let conflict = copies
                .into_iter()
                .flat_map(|(_, together)| together.into_iter().zip(&alone))
                .find_map(|(together, alone)| together.filter(|_| alone.is_none()));
            if conflict.is_some() {
                return Ok(conflict);
            }
        }
        self.opens_only_alone(others).await
    }

    /// A copy that does not open even alone has no excuse.
    async fn ask_alone(&self, server_info: &ServerInfo) -> Result<Replies> {
        let (launched, replies) = self.ask(server_info).await?;
        if let Some(Some(violation)) = replies.first() {
            let violation = Violation {
                subject: "relaunch".into(),
                ..on_later_launch(violation.clone())
            };
            let session = &launched.server.session;
            session.record(&lifetime::OPENS, Some(violation));
        }
        self.retire(&launched, server_info.revision).await;
        Ok(replies)
    }

    /// A revision that the server need not speak is left out if its opening fails, with no failure to show for it.
    /// So it must not have been left out because of another copy, which one opening alone shows.
    async fn opens_only_alone(&self, others: &[RevisionAttempt]) -> Result<Option<Violation>> {
        let Some(attempt) = others.iter().find(|attempt| attempt.may_be_ignored) else {
            return Ok(None);
        };
        let Some(failure) = self.failure_to_open(attempt.revision) else {
            return Ok(None);
        };
        // If this fails too, it only repeats the opening that is in the log.
        let Ok(opened) = self.opener.open(*attempt).await? else {
            return Ok(None);
        };
        self.retire(&opened.launched, opened.revision).await;
        Ok(Some(failure))
    }

    /// How the revision failed to open, if another copy could be the cause.
    fn failure_to_open(&self, revision: Revision) -> Option<Violation> {
        use OpenFailure::{Exited, InternalError, Refused};
        let entries = self.log.entries();
        let failed = entries
            .iter()
            .filter_map(Entry::failed_opening)
            .filter(|one| one.revision == revision)
            .find(|one| matches!(one.cause, Exited | Refused | InternalError))?;
        Some(Violation {
            subject: "second copy".into(),
            ..failed.violation.clone()
        })
    }

    /// Opens a fresh copy and reads from it, since a server may take its lock only when it is first used.
    async fn ask(&self, server_info: &ServerInfo) -> Result<(Launched, Replies)> {
        let launched = self.opener.launch(server_info.revision)?;
        let (session, timeout) = (&launched.server.session, self.context.settings.timeout);
        let opening = session.request_opening(&Value::Null);
        let first_timeout = self.context.first_reply_timeout(timeout);
        let mut replies = vec![fault_of(session, &opening, first_timeout).await];
        session.finish_opening();

        let mut ask = async |method| {
            if session.condition().is_ready {
                let exchange = session.request(Draft::new(method, None));
                replies.push(fault_of(session, &exchange, timeout).await);
            }
        };
        for kind in ListKind::ALL {
            if declares(&server_info.capabilities, kind.capability()) {
                ask(kind.method()).await;
            }
        }
        // A lock may be taken in the background, and no event says that it will not be.
        if self.has_lost_a_launch {
            let _: Result<(), WaitError> = session.until(LINGER, || None).await;
        }
        ask(server_info.fence).await;
        Ok((launched, replies))
    }

    async fn retire(&self, launched: &Launched, revision: Revision) {
        let observations = self.context.retire(&launched.server).await;
        self.log.experiment(revision, observations);
    }
}

/// Waits for the reply. `None` if it is a result.
async fn fault_of(
    session: &Session,
    exchange: &Exchange,
    time_limit: Duration,
) -> Option<Violation> {
    let violation = match session.reply(exchange, time_limit).await {
        Ok(reply) => {
            let (method, error) = (&exchange.request.method, json::brief(reply.error()?));
            Violation {
                frames: exchange.frames(),
                ..Violation::new("second copy", format!("{method} was refused with {error}"))
            }
        }
        Err(error) => {
            let no_reply = session.abort_and_diagnose(exchange, error).await;
            no_reply.violation("second copy")
        }
    };
    Some(Violation {
        stderr: session.stderr_lines(),
        ..violation
    })
}

/// A lock has a winner and a loser. Copies that open and fail alike show a fault of the server itself.
fn is_uneven(copies: &[(Launched, Replies)]) -> bool {
    let failed = |replies: &Replies| replies.iter().map(Option::is_some).collect::<Vec<_>>();
    let first = &copies[0].1;
    first[0].is_some()
        || copies
            .iter()
            .any(|(_, other)| failed(other) != failed(first))
}
