//! The experiment that settles whether two copies of the server can run at once.
//!
//! The same few requests go to two copies that start together, and then to one copy alone. Only the number
//! of copies changes, so a request that fails only in the pair is failing because of the other copy.

use futures_util::future::{join_all, try_join};
use serde_json::Value;

use super::Runner;
use super::negotiate::Launched;
use crate::error::Result;
use crate::json;
use crate::protocol::{ListKind, ServerInfo, declares};
use crate::run_log::{Entry, Violation};
use crate::session::Draft;

/// For each request in turn, what went wrong with it. It ends early if the server is lost.
type Replies = Vec<Option<Violation>>;

impl Runner<'_> {
    /// The experiment is made at most once, and no other launch may be alive.
    pub(super) async fn can_run_twice(&self, server_info: &ServerInfo) -> Result<bool> {
        if let Some(known) = self.can_run_twice.get() {
            return Ok(*known);
        }
        self.announce("trying two copies at once");
        let (one, other) = try_join(self.ask(server_info), self.ask(server_info)).await?;
        self.stop([&one.0, &other.0]).await;
        let (one, other) = (one.1, other.1);

        // A lock has a winner and a loser. Copies that open and fail alike show a fault of the server itself.
        let failed = |replies: &Replies| Vec::from_iter(replies.iter().map(Option::is_some));
        let mut conflict = None;
        if failed(&one) != failed(&other) || one[0].is_some() {
            let (launched, alone) = self.ask(server_info).await?;
            self.stop([&launched]).await;
            let together = one.into_iter().zip(&alone);
            conflict = (together.chain(other.into_iter().zip(&alone)))
                .find_map(|(together, alone)| together.filter(|_| alone.is_none()));
        }
        let can_run_twice = *self.can_run_twice.get_or_init(|| conflict.is_none());
        self.append(Entry::TwoCopies { conflict });
        Ok(can_run_twice)
    }

    /// Opens a fresh copy and reads from it, since a server may take its lock only when it is first used.
    async fn ask(&self, server_info: &ServerInfo) -> Result<(Launched, Replies)> {
        let launched = self.launch(server_info.revision)?;
        let (session, settings) = (&launched.server.session, self.context.settings);
        let lists = (ListKind::ALL.into_iter())
            .filter(|kind| declares(&server_info.capabilities, kind.capability()));
        let mut methods = lists.map(ListKind::method).chain([server_info.fence]);

        let (mut replies, mut exchange) = (Vec::new(), session.request_opening(&Value::Null));
        let mut time_limit = self.context.first_reply_timeout(settings.timeout);
        loop {
            let method = &exchange.request.method;
            let fault = match session.reply(&exchange, time_limit).await {
                Ok(reply) => reply.error().map(|error| {
                    let message = format!("{method} was refused with {}", json::brief(error));
                    Violation {
                        frames: exchange.frames(),
                        ..Violation::new("second copy", message)
                    }
                }),
                Err(error) => {
                    let no_reply = session.abort_and_diagnose(&exchange, error).await;
                    Some(no_reply.violation("second copy"))
                }
            };
            replies.push(fault.map(|violation| Violation {
                stderr: session.stderr_lines(),
                ..violation
            }));
            session.finish_opening();
            match methods.next().filter(|_| session.condition().is_ready) {
                Some(method) => exchange = session.request(Draft::new(method, None)),
                None => return Ok((launched, replies)),
            }
            time_limit = settings.timeout;
        }
    }

    async fn stop<const N: usize>(&self, copies: [&Launched; N]) {
        join_all(copies.map(|copy| self.context.retire(&copy.server))).await;
    }
}
