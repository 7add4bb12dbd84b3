//! Trying each revision, and judging the ones that could not be opened.

use std::time::Duration;

use futures_util::future::{try_join, try_join_all};

use super::Run;
use super::negotiate::{Decline, Declined, Offer, Opened};
use crate::case::{Case, Input};
use crate::error::Result;
use crate::protocol::{Era, Revision, ServerInfo};
use crate::rules::{Rule, Violation, lifetime, wire};
use crate::session::Entry;
use crate::settings::RevisionChoice;
use crate::text;
use crate::verdict::{Skip, Verdict};

const SLOW_START: Duration = Duration::from_secs(5);

/// What came of an offer.
type Tried = (Offer, Result<ServerInfo, Declined>);

/// When a case runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Usual,
    /// Once it is known whether the server refuses `initialize`.
    ModernOnly,
    /// After every revision, since invalid input may bring down a server that all of them share.
    Last,
}

impl<'a> Run<'a> {
    pub(super) async fn test_revisions(&'a self) -> Result<Vec<ServerInfo>> {
        let offers = self.offers();
        let (tried, accepts_initialize) = try_join(
            try_join_all(offers.iter().map(|offer| self.test_offer(*offer))),
            self.accepts_initialize(&offers),
        )
        .await?;
        let server_infos: Vec<&ServerInfo> = tried
            .iter()
            .filter_map(|(_, outcome)| outcome.as_ref().ok())
            .collect();
        if server_infos.is_empty() {
            let (launcher, settings) = (&self.context.launcher, self.context.settings);
            launcher.check_reachable(settings.startup_timeout).await?;
        }
        let mut refusals = tried
            .iter()
            .filter(|(offer, _)| !offer.revision.is_modern())
            .map(|(_, outcome)| is_refusal(outcome.as_ref().err()));
        let is_modern_only = accepts_initialize != Some(true)
            && refusals.all(|is_refusal| is_refusal)
            && !self.context.settings.mode.is_one_launch();
        for server_info in &server_infos {
            self.run_modern_only_cases(server_info, is_modern_only)
                .await?;
            self.judge_start(server_info.revision);
        }
        for server_info in &server_infos {
            self.run_cases(server_info, self.cases(Turn::Last), None)
                .await?;
        }
        let opened: Vec<Revision> = server_infos
            .iter()
            .map(|server_info| server_info.revision)
            .collect();
        let (mut server_infos, mut declined) = (Vec::new(), Vec::new());
        let tried_modern = offers.iter().any(|offer| offer.revision.is_modern());
        for (offer, outcome) in tried {
            match outcome {
                Ok(server_info) => server_infos.push(server_info),
                Err(how) => declined.push((offer.revision, how)),
            }
        }
        self.judge_declines(declined, tried_modern, &opened);
        self.judge_eras(&server_infos, &offers);
        Ok(server_infos)
    }

    /// An era that was not looked for, or whose failure has been blamed, does not count as lost.
    fn judge_eras(&self, server_infos: &[ServerInfo], offers: &[Offer]) {
        let (settings, ledger) = (self.context.settings, &mut self.ledger.borrow_mut());
        let searched: Vec<Era> = (offers.iter().map(|offer| offer.revision))
            .filter(|_| !matches!(settings.revisions, RevisionChoice::Named(_)))
            .filter(|revision| !ledger.is_blocked(*revision))
            .map(Revision::era)
            .collect();
        for server_info in server_infos {
            let mut notes = self.notes(server_info.revision);
            settings
                .gates
                .judge_eras(server_infos, &searched, &mut notes);
            ledger.note(notes);
        }
    }

    fn offers(&self) -> Vec<Offer> {
        let settings = self.context.settings;
        let offer = |or_older, is_optional: bool| {
            move |revision: Revision| Offer {
                revision,
                or_older,
                may_be_ignored: is_optional && revision.is_modern(),
            }
        };
        let mut offers: Vec<Offer> = match &settings.revisions {
            RevisionChoice::Newest => [Era::Legacy, Era::Modern]
                .map(Era::newest)
                .map(offer(true, true))
                .to_vec(),
            RevisionChoice::All => Era::Legacy
                .revisions()
                .iter()
                .rev()
                .chain(Era::Modern.revisions().iter())
                .map(offer(false, true))
                .collect(),
            RevisionChoice::Named(named) => Revision::ALL
                .into_iter()
                .filter(|revision| named.contains(revision))
                .map(offer(false, false))
                .collect(),
        };
        if settings.mode.is_one_launch() {
            offers.truncate(1);
        }
        offers
    }

    async fn test_offer(&'a self, offer: Offer) -> Result<Tried> {
        let opened = match self.first_contact(offer).await? {
            Ok(opened) => opened,
            Err(declined) => return Ok((offer, Err(declined))),
        };
        self.ledger
            .borrow_mut()
            .expect_cases(self.selection.cases.len());
        let (server_info, opened) = Box::pin(self.server_info(opened)).await?;
        let Opened {
            mut shared_server,
            sandbox: _sandbox,
            ..
        } = opened;
        let is_one_launch = self.context.settings.mode.is_one_launch();
        if is_one_launch {
            self.probe_tools(&server_info, shared_server.server.clone())
                .await?;
            shared_server
                .server
                .take_if(|server| server.session.condition().is_stopping);
        }
        self.run_cases(&server_info, self.cases(Turn::Usual), Some(shared_server))
            .await?;
        if !is_one_launch {
            self.probe_tools(&server_info, None).await?;
        }
        Ok((offer, Ok(server_info)))
    }

    fn cases(&self, turn: Turn) -> Vec<&'a Case> {
        let shares_a_server = !self.context.launcher.transport().has_own_process()
            && !self.context.settings.mode.is_one_launch();
        let turn_of = |case: &Case| match case.input {
            _ if case.requires.modern_only => Turn::ModernOnly,
            Input::Invalid if shares_a_server => Turn::Last,
            _ => Turn::Usual,
        };
        let cases = self.selection.cases.iter();
        cases.filter(|case| turn_of(case) == turn).collect()
    }

    /// Some cases depend on the answer, so it is asked even when only the stateless era is tested.
    async fn accepts_initialize(&'a self, offers: &[Offer]) -> Result<Option<bool>> {
        if self.context.settings.mode.is_one_launch()
            || self.cases(Turn::ModernOnly).is_empty()
            || offers.iter().any(|offer| !offer.revision.is_modern())
        {
            return Ok(None);
        }
        let outcome = self
            .first_contact(Offer {
                revision: Era::Legacy.newest(),
                or_older: true,
                may_be_ignored: true,
            })
            .await?;
        if let Ok(Opened { shared_server, .. }) = &outcome
            && let Some(server) = &shared_server.server
        {
            self.context.retire(server).await;
        }
        Ok(Some(!is_refusal(outcome.as_ref().err())))
    }

    async fn run_modern_only_cases(
        &'a self,
        server_info: &ServerInfo,
        is_modern_only: bool,
    ) -> Result<()> {
        if is_modern_only && server_info.revision.is_modern() {
            return self
                .run_cases(server_info, self.cases(Turn::ModernOnly), None)
                .await;
        }
        for case in self.cases(Turn::ModernOnly) {
            let why = "it is for servers that refuse `initialize`".to_owned();
            let skip = if server_info.revision.is_modern() {
                Skip::NotApplicable(why)
            } else {
                Skip::OtherRevision(why)
            };
            self.ledger
                .borrow_mut()
                .case(case, server_info.revision, Verdict::Skip(skip));
        }
        Ok(())
    }

    fn judge_start(&self, revision: Revision) {
        let ledger = &mut self.ledger.borrow_mut();
        let is_named = matches!(self.context.settings.revisions, RevisionChoice::Named(_));
        let ran_twice = self.slots.has_been_shared() && !self.context.serial.get();
        let holding = [
            (&lifetime::OPENS, true),
            (&lifetime::STARTS_QUICKLY, true),
            (&lifetime::SPEAKS_REVISION, is_named),
            (&lifetime::RUNS_TWICE, ran_twice),
        ];
        holding
            .into_iter()
            .filter(|(_, holds)| *holds)
            .for_each(|(rule, _)| ledger.held(revision, rule));
        if let Some(startup) = self
            .context
            .startup
            .get()
            .filter(|startup| *startup > SLOW_START)
        {
            let violation = Violation::new(
                "start-up",
                format!(
                    "the first answer came {} after launch",
                    text::duration(startup)
                ),
            );
            ledger.violation(revision, &lifetime::STARTS_QUICKLY, violation, Vec::new());
        }
    }

    fn judge_declines(
        &self,
        mut declines: Vec<(Revision, Declined)>,
        tried_modern: bool,
        opened: &[Revision],
    ) {
        let is_named = matches!(self.context.settings.revisions, RevisionChoice::Named(_));
        let newest = |era: Era| {
            opened
                .iter()
                .copied()
                .filter(|revision| revision.era() == era)
                .max()
        };
        let declined_offers: Vec<Revision> =
            declines.iter().map(|(revision, _)| *revision).collect();
        let ledger = &mut self.ledger.borrow_mut();
        if let (Some(legacy), true) = (newest(Era::Legacy), tried_modern) {
            ledger.held(legacy, &lifetime::SURVIVES_DISCOVER);
            newest(Era::Modern)
                .into_iter()
                .for_each(|modern| ledger.held(modern, &lifetime::SERVES_LEGACY));
        }

        if opened.is_empty() && !is_named {
            // One cause, one finding: a failure says more than a refusal of the other era.
            declines.sort_by_key(|(revision, declined)| {
                (is_refusal(Some(declined)), revision.is_modern())
            });
            declines.truncate(1);
        }
        let mut has_blamed_opening = false;
        for (
            revision,
            Declined {
                how,
                violation,
                stderr,
                mut record,
            },
        ) in declines
        {
            // A server of the handshake era may refuse discovery, but only with a proper message.
            if let Some(legacy) = newest(Era::Legacy)
                .filter(|_| revision.is_modern() && !matches!(how, Decline::Blocked(_)))
            {
                let is_framing =
                    |entry: &mut Entry| wire::RULES.iter().any(|rule| rule.id == entry.rule.id);
                (record.entries.extract_if(.., is_framing))
                    .for_each(|entry| ledger.enter(legacy, entry));
            }
            let (at, rule): (Revision, &Rule) =
                match (how, newest(Era::Legacy), newest(Era::Modern)) {
                    (Decline::Died | Decline::Silent, Some(legacy), _)
                        if revision.is_modern() && !is_named =>
                    {
                        (legacy, &lifetime::SURVIVES_DISCOVER)
                    }
                    (Decline::Blocked(rule), ..) => {
                        ledger.record(revision, record);
                        ledger.block(revision, rule);
                        continue;
                    }
                    (Decline::Countered(named), ..) if declined_offers.contains(&named) => {
                        (revision, &wire::ECHO_VERSION)
                    }
                    (Decline::Refused { .. } | Decline::Countered(_), ..) if is_named => {
                        (revision, &lifetime::SPEAKS_REVISION)
                    }
                    (Decline::Refused { .. }, None, Some(modern)) => {
                        (modern, &lifetime::SERVES_LEGACY)
                    }
                    (Decline::Refused { .. } | Decline::Countered(_), ..) if !opened.is_empty() => {
                        continue;
                    }
                    _ => (revision, &lifetime::OPENS),
                };
            if !opened.contains(&at) {
                ledger.block(at, rule);
            }
            if rule.id != lifetime::OPENS.id || !std::mem::replace(&mut has_blamed_opening, true) {
                ledger.violation(at, rule, *violation, stderr);
            }
        }
    }
}

fn is_refusal(declined: Option<&Declined>) -> bool {
    declined.is_some_and(|declined| matches!(declined.how, Decline::Refused { .. }))
}
