//! Settling on what a server offers, when its first survey may have failed.

use serde_json::Value;

use super::Run;
use super::contact::Opened;
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::protocol::Profile;
use crate::rules::{Rule, http};
use crate::session::{Draft, Record};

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
