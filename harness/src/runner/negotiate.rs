//! The first launch in a revision, which finds out whether the server speaks it.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Run;
use super::batch::SharedServer;
use super::slots::Slot;
use crate::error::Result;
use crate::protocol::{Era, Revision, meta};
use crate::rules::{Rule, Violation};
use crate::session::{Client, Exchange, Message, NoReply, Record, WaitError};
use crate::steps::{Sandbox, Server};
use crate::{json, text};

/// Beyond its usual start-up, how long a server that works in one era gets to react to the other.
const OTHER_ERA_TIMEOUT: Duration = Duration::from_secs(2);

/// Errors that say "not this method" or "not this version", rather than "not now".
const PLAIN_REFUSALS: [i64; 4] = [-32600, -32601, -32602, -32022];

/// A revision to try.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub revision: Revision,
    /// Whether an older revision of its era will do.
    pub or_older: bool,
    /// Whether silence is an answer, once the server is known to start.
    pub may_be_ignored: bool,
}

pub(super) struct Opened<'a> {
    pub revision: Revision,
    pub shared_server: SharedServer<'a>,
    /// Lives as long as a server that was launched in it.
    pub sandbox: Option<Sandbox>,
}

type Launched = (Rc<Server>, Option<Sandbox>);

impl<'a> Opened<'a> {
    pub(super) fn new(revision: Revision, launched: Option<Launched>, slot: Slot<'a>) -> Self {
        let (server, sandbox) = launched.unzip();
        Self {
            revision,
            shared_server: SharedServer { server, slot },
            sandbox: sandbox.flatten(),
        }
    }
}

/// An offer that led to no conversation.
pub(super) struct Declined {
    pub how: Decline,
    pub violation: Box<Violation>,
    pub stderr: Vec<String>,
    pub record: Record,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Decline {
    /// An error. `plainly` rules out a passing cause, such as a lock.
    Refused {
        plainly: bool,
    },
    /// It named another revision that we know.
    Countered(Revision),
    /// A result that opens nothing.
    Unusable,
    Died,
    Silent,
    /// A rule has failed in a way that made the reply unreadable.
    Blocked(&'static Rule),
}

impl<'a> Run<'a> {
    /// Tries again alone if another copy may have been in the way.
    pub(super) async fn first_contact(
        &'a self,
        offer: Offer,
    ) -> Result<Result<Opened<'a>, Declined>> {
        let slot = self.slots.take().await;
        let declined = match self.launch_and_open(offer).await? {
            Ok((revision, launched)) => return Ok(Ok(Opened::new(revision, Some(launched), slot))),
            Err(declined) => declined,
        };
        let may_be_contention = match declined.how {
            Decline::Died | Decline::Refused { plainly: false } => true,
            Decline::Silent => !offer.may_be_ignored && self.context.startup.get().is_some(),
            _ => false,
        };
        if !may_be_contention || !slot.ran_concurrently() {
            return Ok(Err(declined));
        }
        drop(slot);
        let slot = self.slots.take_alone().await;
        let second = self.launch_and_open(offer).await?;
        if matches!(
            second,
            Ok(_)
                | Err(Declined {
                    how: Decline::Refused { plainly: true } | Decline::Countered(_),
                    ..
                })
        ) {
            self.go_serial(
                offer.revision,
                (declined.violation.message, declined.stderr),
            );
        }
        Ok(second.map(|(revision, launched)| Opened::new(revision, Some(launched), slot)))
    }

    /// Opens a revision that the server has spoken before, in a slot that the caller holds.
    pub(super) async fn launch_again(&self, revision: Revision) -> Result<Option<Launched>> {
        let offer = Offer {
            revision,
            or_older: false,
            may_be_ignored: false,
        };
        Ok((self.launch_and_open(offer).await?)
            .ok()
            .map(|(_, launched)| launched))
    }

    async fn launch_and_open(
        &self,
        offer: Offer,
    ) -> Result<Result<(Revision, Launched), Declined>> {
        self.announce(&format!("opening {}", offer.revision));
        // When every case sets the server up itself, the bare target may not start, or may touch live data.
        let cases = &self.selection.cases;
        let model = cases
            .iter()
            .find(|case| case.starts_main)
            .or_else(|| cases.iter().find(|case| !case.env.is_empty()))
            .filter(|_| cases.iter().all(|case| !case.uses_bare_target()));
        let sandbox = model
            .map(|case| Sandbox::new(self.context, case, offer.revision))
            .transpose()?;
        let launch = sandbox.as_ref().map_or_else(
            || self.context.bare_launch(),
            |sandbox| sandbox.launch.clone(),
        );
        let server = self
            .context
            .launch(launch, offer.revision, false, Client::default())?;

        Ok(match self.negotiate(&server, offer).await {
            Ok(revision) => Ok((revision, (Rc::new(server), sandbox))),
            Err((how, violation)) => {
                let record = self.context.retire(&server).await;
                Err(Declined {
                    how,
                    violation,
                    stderr: server.session.stderr_lines(),
                    record,
                })
            }
        })
    }

    /// After a refusal, offers what else may be spoken on the same process. The first refusal is the one reported.
    async fn negotiate(
        &self,
        server: &Server,
        offer: Offer,
    ) -> Result<Revision, (Decline, Box<Violation>)> {
        let started = Instant::now();
        let exchange = server.session.request_opening(&Value::Null);
        let waited = tokio::select! {
            reply = server.session.reply(&exchange, self.context.settings.startup_timeout) => reply,
            () = self.ignored_for_long(), if offer.may_be_ignored => Err(WaitError::Timeout(started.elapsed())),
        };
        let reply = match waited {
            Ok(reply) => reply,
            Err(lost) => {
                return Err(decline_by_loss(
                    lost,
                    &server.session.abort_and_diagnose(&exchange, lost).await,
                ));
            }
        };
        let startup = started.elapsed();
        let mut outcome = accept(server, offer, &exchange, &reply);
        for revision in self.fallbacks(offer, &reply) {
            server.session.switch_to(revision);
            let exchange = server.session.request_opening(&Value::Null);
            let Ok(reply) = server
                .session
                .reply(&exchange, self.context.settings.timeout)
                .await
            else {
                break;
            };
            if let Ok(revision) = accept(server, Offer { revision, ..offer }, &exchange, &reply) {
                outcome = Ok(revision);
                break;
            }
        }
        if let Err((how @ Decline::Refused { .. }, violation)) = &mut outcome
            && offer.may_be_ignored
            && offer.revision.is_modern()
            && self.claims_anyway(server, offer.revision, &reply).await
        {
            *how = Decline::Unusable;
            violation.message += ", although the server names that revision as supported";
        }
        if outcome.is_ok() {
            self.context
                .startup
                .update(|known| Some(known.map_or(startup, |known| known.min(startup))));
        }
        outcome
    }

    /// Whether a server that has refused discovery is of the stateless era all the same.
    async fn claims_anyway(&self, server: &Server, revision: Revision, refusal: &Message) -> bool {
        let is_about_the_version = refusal.error().is_some_and(|error| error["code"] == -32022)
            || (refusal.result()).is_some_and(|result| result["supportedVersions"].is_array());
        if is_about_the_version {
            return false;
        }
        let unknown = json!({"_meta": {meta::PROTOCOL_VERSION: "1900-01-01"}});
        let exchange = server.session.request_opening(&unknown);
        let time_limit = self.context.settings.timeout.min(OTHER_ERA_TIMEOUT);
        let reply = server.session.reply(&exchange, time_limit).await;
        exchange.release();
        reply.is_ok_and(|reply| {
            reply.error().is_some_and(|error| {
                let supported = json::elements(&error["data"]["supported"]);
                error["code"] == -32022 && supported.contains(&revision.as_str().into())
            })
        })
    }

    fn fallbacks(&self, offer: Offer, reply: &Message) -> Vec<Revision> {
        let Some(error) = reply
            .error()
            .filter(|_| offer.or_older && !offer.revision.is_modern())
        else {
            return Vec::new();
        };
        let is_listed = |revision: &Revision| {
            error["data"]["supported"]
                .as_array()
                .is_none_or(|names| names.contains(&revision.as_str().into()))
        };
        let older = Era::Legacy
            .revisions()
            .iter()
            .rev()
            .filter(|revision| *revision < offer.revision && error["code"] != -32601);
        older
            .filter(is_listed)
            .chain(
                self.context
                    .settings
                    .mode
                    .is_one_launch()
                    .then(|| Era::Modern.newest()),
            )
            .collect()
    }

    /// Completes once the server has started elsewhere, and this launch has had the machine to itself for long enough.
    async fn ignored_for_long(&self) {
        let mut alone_since = Instant::now();
        loop {
            sleep(Duration::from_millis(50)).await;
            match self.context.startup.get() {
                Some(startup) if self.slots.taken() == 1 => {
                    if alone_since.elapsed() > startup * 2 + OTHER_ERA_TIMEOUT {
                        return;
                    }
                }
                _ => alone_since = Instant::now(),
            }
        }
    }
}

fn decline_by_loss(lost: WaitError, loss: &NoReply) -> (Decline, Box<Violation>) {
    let how = match (loss.failed_rule(), lost) {
        (Some(rule), _) => Decline::Blocked(rule),
        (None, WaitError::Timeout(_)) => Decline::Silent,
        (None, WaitError::Gone) => Decline::Died,
        (None, WaitError::Broken(_) | WaitError::Rejected) => Decline::Unusable,
    };
    (how, Box::new(loss.violation("opening")))
}

/// The revision that a reply opens. A malformed result opens the offered one, so that the rules can say what is wrong with it.
fn accept(
    server: &Server,
    offer: Offer,
    exchange: &Exchange,
    reply: &Message,
) -> Result<Revision, (Decline, Box<Violation>)> {
    let (offered, method) = (offer.revision, &exchange.request.method);
    let decline = |how, what: String| {
        Err((
            how,
            Box::new(Violation {
                frames: exchange.frames(),
                ..Violation::new("opening", format!("{method} for {offered} {what}"))
            }),
        ))
    };
    if let Some(error) = reply.error() {
        let plainly = error["code"]
            .as_i64()
            .is_some_and(|code| PLAIN_REFUSALS.contains(&code));
        let wants_input =
            offered.is_modern() && [-32020, -32021].iter().any(|code| error["code"] == *code);
        return decline(
            if wants_input {
                Decline::Unusable
            } else {
                Decline::Refused { plainly }
            },
            format!("was refused with {}", json::brief(error)),
        );
    }
    let result = reply.result().unwrap_or(&Value::Null);
    if offered.is_modern() {
        // A lax server of the handshake era gives some result for any method.
        let is_discovery = ["supportedVersions", "resultType", "ttlMs", "cacheScope"]
            .iter()
            .any(|member| result.get(member).is_some());
        let names: Vec<&str> = result["supportedVersions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        return match is_discovery {
            false => decline(
                Decline::Refused { plainly: true },
                format!("got a result that is no discovery: {}", json::brief(result)),
            ),
            true if names.is_empty() || names.contains(&offered.as_str()) => Ok(offered),
            true => decline(
                Decline::Refused { plainly: true },
                format!("lists only {}", text::some_of(&names, 5)),
            ),
        };
    }
    let revision = match result["protocolVersion"]
        .as_str()
        .map(|name| (name, name.parse::<Revision>()))
    {
        None => offered,
        Some((_, Ok(named))) if named == offered || (offer.or_older && !named.is_modern()) => named,
        Some((name, Ok(named))) if !named.is_modern() => {
            return decline(
                Decline::Countered(named),
                format!("was countered with {name}"),
            );
        }
        Some((name, _)) => {
            return decline(
                Decline::Unusable,
                format!(
                    "was answered with the version {}, which no handshake has",
                    json::brief(&name.into())
                ),
            );
        }
    };
    server.session.switch_to(revision);
    server.session.finish_opening();
    Ok(revision)
}
