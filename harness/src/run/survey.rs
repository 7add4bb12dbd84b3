//! Asking an opened server what it offers.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Run;
use super::contact::Opened;
use crate::error::{Error, Result};
use crate::execute::Server;
use crate::gate;
use crate::protocol::{ListKind, Profile, declares, meta};
use crate::rules::{Breach, ListingEnd, Rule, http, lifetime, wire};
use crate::session::{Draft, Exchange, ListFailure, Loss, Lost, Record};
use crate::settings::Mode;

struct Survey {
    profile: Profile,
    failures: Vec<Failure>,
}

/// A request that led nowhere, and the rule that has been blamed for it.
#[derive(Clone, Copy)]
struct Failure {
    method: &'static str,
    rule: &'static Rule,
    /// An error or an exit, rather than a wait or a limit, which would be costly to meet again.
    is_prompt: bool,
}

impl Survey {
    fn may_be_contention(&self) -> bool {
        let rules = [&lifetime::ANSWERS, &lifetime::LISTS_TOOLS, &gate::LISTS];
        (self.failures.first()).is_some_and(|first| {
            first.is_prompt && rules.iter().any(|rule| rule.id == first.rule.id)
        })
    }
}

impl<'a> Run<'a> {
    /// Also judges the user's expectations. The carrier is left without its server if that did not last.
    pub(super) async fn profile(&'a self, mut opened: Opened<'a>) -> Result<(Profile, Opened<'a>)> {
        let mut survey = self.survey(&opened).await;
        let is_one_launch = self.context.settings.mode.is_one_launch();
        if survey.may_be_contention() && opened.carrier.slot.had_company() && !is_one_launch {
            (survey, opened) = self.survey_alone(survey, opened).await?;
        }
        let Survey { profile, failures } = survey;
        let revision = profile.revision;
        for failure in &failures {
            (self.context).note_dead_end(revision, failure.method, &Value::Null, failure.rule.id);
        }
        let carrier = &mut opened.carrier;
        if let Some(server) = (carrier.server).take_if(|server| server.session.condition().is_gone)
        {
            let record = self.context.retire(&server).await;
            if profile.lists.values().any(Result::is_err) {
                require_admission(&record)?;
            }
            self.ledger.borrow_mut().record(revision, record);
        }
        let mut notes = self.notes(revision);
        let launched = self.context.launcher.describe();
        (self.context.settings.gates).judge(&profile, &launched, &mut notes);
        self.ledger.borrow_mut().opened(&profile, notes);

        if let Some(first) = failures
            .first()
            .filter(|_| carrier.server.is_none() && !is_one_launch)
        {
            self.replace_lost_server(&profile, first.rule, &mut opened)
                .await?;
        }
        Ok((profile, opened))
    }

    /// A lock that is taken on first use shows only now. The second survey is the one that counts.
    async fn survey_alone(
        &'a self,
        first: Survey,
        opened: Opened<'a>,
    ) -> Result<(Survey, Opened<'a>)> {
        let revision = opened.revision;
        let mut record = Record::default();
        if let Some(server) = &opened.carrier.server {
            record = self.context.retire(server).await;
        }
        drop(opened);
        let slot = self.slots.take_alone().await;
        let mut opened = Opened::new(revision, self.launch_again(revision).await?, slot);
        if opened.carrier.server.is_none() {
            self.ledger.borrow_mut().record(revision, record);
            return Ok((first, opened));
        }
        let second = self.survey(&opened).await;
        if let (Some(entry), true) = (record.entries.pop(), second.failures.is_empty()) {
            self.go_serial(revision, (entry.breach.message, entry.stderr));
        }
        opened.carrier.slot.make_room();
        Ok((second, opened))
    }

    /// A server that answers nothing after its opening has one fault, which no case need find again.
    async fn replace_lost_server(
        &self,
        profile: &Profile,
        blocker: &'static Rule,
        opened: &mut Opened<'a>,
    ) -> Result<()> {
        let Some((server, sandbox)) = self.launch_again(profile.revision).await? else {
            return Ok(());
        };
        let exchange = server.session.request(Draft::new(profile.fence, None));
        match (server
            .session
            .reply(&exchange, self.context.settings.timeout))
        .await
        {
            Ok(_) => (opened.carrier.server, opened.sandbox) = (Some(server), sandbox),
            Err(lost) => {
                server.session.explain(&exchange, lost).await;
                self.ledger.borrow_mut().mute(profile.revision, blocker);
            }
        }
        Ok(())
    }

    async fn survey(&self, opened: &Opened<'a>) -> Survey {
        let (revision, server) = (opened.revision, &opened.carrier.server);
        let opening = (server.as_ref()).and_then(|server| server.session.opening()?.reply());
        let result = opening
            .as_ref()
            .and_then(|reply| reply.result())
            .unwrap_or(&Value::Null);
        let (info, fence) = if revision.is_modern() {
            (&result["_meta"][meta::SERVER_INFO], "server/discover")
        } else {
            (&result["serverInfo"], "ping")
        };
        let mut profile = Profile {
            revision,
            info: info.clone(),
            capabilities: result["capabilities"].clone(),
            lists: BTreeMap::new(),
            tool_pages: 0,
            fence,
        };

        let mut failures = Vec::new();
        if let Some(server) = server {
            for kind in self
                .context
                .settings
                .gates
                .lists()
                .into_iter()
                .filter(|kind| declares(&result["capabilities"], kind.capability()))
            {
                let blocker = profile
                    .lists
                    .values()
                    .find_map(|list| list.as_ref().err().copied())
                    .filter(|_| server.session.condition().is_gone);
                let list = match blocker {
                    Some(blocker) => Err(blocker),
                    None => self.read_list(server, kind).await.map_err(|failure| {
                        failures.push(failure);
                        failure.rule.id
                    }),
                };
                if let (ListKind::Tools, Ok(listing)) = (kind, &list) {
                    profile.tool_pages = listing.1;
                }
                profile.lists.insert(kind, list.map(|(items, _)| items));
            }
            let needs_fence = !revision.is_modern()
                && self.context.settings.mode != Mode::Smoke
                && !server.session.condition().is_gone;
            if needs_fence && let Err(failure) = self.ping(server).await {
                failures.push(failure);
                profile.fence = ListKind::Tools.method();
            }
            server.session.forget_unasked();
        }
        Survey { profile, failures }
    }

    /// The items, and how many pages they came on.
    async fn read_list(
        &self,
        server: &Server,
        kind: ListKind,
    ) -> Result<(Vec<Value>, usize), Failure> {
        let lists = match kind {
            ListKind::Tools => &lifetime::LISTS_TOOLS,
            _ => &gate::LISTS,
        };
        let (session, method) = (&server.session, kind.method());
        let listed = session.list(kind, self.context.settings.timeout).await;
        let is_prompt = matches!(
            listed,
            Err(ListFailure::Refused(_) | ListFailure::Lost(_, Lost::Gone))
        );
        let (rule, breach) = match listed {
            Ok(listing) => match listing.end {
                ListingEnd::Limit(limit) => {
                    let breach =
                        Breach::new(method, format!("{method} has not ended after {limit}"))
                            .hint(wire::LIST_LIMITS.hint);
                    (
                        lists,
                        Some(Breach {
                            frames: listing.frames,
                            ..breach
                        }),
                    )
                }
                ListingEnd::LastPage | ListingEnd::Loop => {
                    session.judge(lists, None);
                    return Ok((listing.items, listing.pages.len()));
                }
            },
            Err(ListFailure::Refused(exchange)) => match ListFailure::reason(kind, &exchange) {
                (_, Some(rule)) => (rule, None),
                // Templates have no capability of their own, so a server may lack the method.
                _ if kind == ListKind::Templates && lacks_method(&exchange) => {
                    return Ok((Vec::new(), 0));
                }
                (message, None) => (
                    lists,
                    Some(Breach {
                        frames: exchange.frames(),
                        ..Breach::new(method, message)
                    }),
                ),
            },
            Err(ListFailure::Lost(exchange, lost)) => {
                blame_loss(&session.explain(&exchange, lost).await, method, lists)
            }
        };
        if breach.is_some() {
            session.judge(rule, breach);
        }
        Err(Failure {
            method,
            rule,
            is_prompt,
        })
    }

    /// Later cases lean on `ping` as their fence, so it is tried while only it can be to blame.
    async fn ping(&self, server: &Server) -> Result<(), Failure> {
        let exchange = server.session.request(Draft::new("ping", None));
        let Err(lost) = server
            .session
            .reply(&exchange, self.context.settings.timeout)
            .await
        else {
            return Ok(());
        };
        let (rule, breach) = blame_loss(
            &server.session.explain(&exchange, lost).await,
            "ping",
            &lifetime::ANSWERS,
        );
        if breach.is_some() {
            server.session.judge(rule, breach);
        }
        Err(Failure {
            method: "ping",
            rule,
            is_prompt: matches!(lost, Lost::Gone),
        })
    }
}

/// A server may leave its opening public. Without its lists, though, the run cannot be made.
fn require_admission(record: &Record) -> Result<()> {
    let rule = &http::SERVES_THE_RUN;
    match record.entries.iter().find(|entry| entry.rule.id == rule.id) {
        Some(entry) => Err(Error::new(
            &entry.breach.message,
            "pass credentials with `--header`, or lift the rate limit for the test",
        )),
        None => Ok(()),
    }
}

/// Whether a list's first page was refused as unknown, rather than as failing.
fn lacks_method(exchange: &Exchange) -> bool {
    let code = (exchange.reply()).and_then(|reply| reply.error()?["code"].as_i64());
    exchange.request.params["cursor"].is_null() && matches!(code, Some(-32602..=-32600))
}

/// The rule that answers for a lost reply, with the breach if that rule has yet to be told.
fn blame_loss(
    loss: &Loss,
    method: &str,
    if_unreadable: &'static Rule,
) -> (&'static Rule, Option<Breach>) {
    match (loss.failed_rule(), loss.cause) {
        (Some(rule), _) => (rule, None),
        (None, Some(_)) => (if_unreadable, Some(loss.breach(method))),
        (None, None) => (&lifetime::ANSWERS, Some(loss.breach(method))),
    }
}
