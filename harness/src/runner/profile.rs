//! Settling on what a server offers, when its first survey may have failed.

use serde_json::Value;

use super::Run;
use super::discover::Survey;
use super::negotiate::Opened;
use crate::error::{Error, Result};
use crate::protocol::ServerInfo;
use crate::rules::{Rule, http};
use crate::session::{Draft, Record};

impl<'a> Run<'a> {
    /// Also judges the user's expectations. The shared_server is left without its server if that did not last.
    pub(super) async fn server_info(
        &'a self,
        mut opened: Opened<'a>,
    ) -> Result<(ServerInfo, Opened<'a>)> {
        let mut survey = self.survey(&opened).await;
        let is_one_launch = self.context.settings.mode.is_one_launch();
        if survey.may_be_contention()
            && opened.shared_server.slot.ran_concurrently()
            && !is_one_launch
        {
            (survey, opened) = self.survey_alone(survey, opened).await?;
        }
        let Survey {
            server_info,
            failures,
        } = survey;
        let revision = server_info.revision;
        for failure in &failures {
            (self.context).note_unanswered_request(
                revision,
                failure.method,
                &Value::Null,
                failure.rule.id,
            );
        }
        let shared_server = &mut opened.shared_server;
        if let Some(server) =
            (shared_server.server).take_if(|server| server.session.condition().is_gone)
        {
            let record = self.context.retire(&server).await;
            if server_info.lists.values().any(Result::is_err) {
                require_admission(&record)?;
            }
            self.ledger.borrow_mut().record(revision, record);
        }
        let mut notes = self.notes(revision);
        let launched = self.context.launcher.describe();
        (self.context.settings.gates).judge(&server_info, &launched, &mut notes);
        self.ledger.borrow_mut().opened(&server_info, notes);

        if let Some(first) = failures
            .first()
            .filter(|_| shared_server.server.is_none() && !is_one_launch)
        {
            self.replace_lost_server(&server_info, first.rule, &mut opened)
                .await?;
        }
        Ok((server_info, opened))
    }

    /// A lock that is taken on first use shows only now. The second survey is the one that counts.
    async fn survey_alone(
        &'a self,
        first: Survey,
        opened: Opened<'a>,
    ) -> Result<(Survey, Opened<'a>)> {
        let revision = opened.revision;
        let mut record = Record::default();
        if let Some(server) = &opened.shared_server.server {
            record = self.context.retire(server).await;
        }
        drop(opened);
        let slot = self.slots.take_alone().await;
        let mut opened = Opened::new(revision, self.launch_again(revision).await?, slot);
        if opened.shared_server.server.is_none() {
            self.ledger.borrow_mut().record(revision, record);
            return Ok((first, opened));
        }
        let second = self.survey(&opened).await;
        if let (Some(entry), true) = (record.entries.pop(), second.failures.is_empty()) {
            self.go_serial(revision, (entry.violation.message, entry.stderr));
        }
        opened.shared_server.slot.make_room();
        Ok((second, opened))
    }

    /// A server that answers nothing after its opening has one fault, which no case need find again.
    async fn replace_lost_server(
        &self,
        server_info: &ServerInfo,
        blocker: &'static Rule,
        opened: &mut Opened<'a>,
    ) -> Result<()> {
        let Some((server, sandbox)) = self.launch_again(server_info.revision).await? else {
            return Ok(());
        };
        let exchange = server.session.request(Draft::new(server_info.fence, None));
        match (server
            .session
            .reply(&exchange, self.context.settings.timeout))
        .await
        {
            Ok(_) => (opened.shared_server.server, opened.sandbox) = (Some(server), sandbox),
            Err(lost) => {
                server.session.abort_and_diagnose(&exchange, lost).await;
                self.ledger.borrow_mut().mute(server_info.revision, blocker);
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
            &entry.violation.message,
            "pass credentials with `--header`, or lift the rate limit for the test",
        )),
        None => Ok(()),
    }
}
