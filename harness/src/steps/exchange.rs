//! The steps that send messages and wait for replies.

use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::Server;
use super::case_run::CaseRun;
use super::compare::Observed;
use super::scope::{Flow, Place, RequestState, Scope, SentRequest};
use crate::case::{Chunk, Expect, OutcomeKind, RequestStep, Wait, WriteStep};
use crate::pattern::Template;
use crate::session::{Draft, Exchange, Message, TaskUse, WaitError};
use crate::transport::Delivery;

/// How long a reply may trail the fence that was sent after its request.
pub(super) const GRACE: Duration = Duration::from_millis(100);

/// How often a server may ask for input before it finishes a request.
const MAX_ROUNDS: usize = 10;

static ANY_RESULT: LazyLock<Expect> = LazyLock::new(Expect::any_result);

impl<'a> CaseRun<'a> {
    pub(super) async fn request(
        &self,
        step: &'a RequestStep,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow {
        let server = self.server(&step.on)?;
        server.is_untouched.set(false);
        let render = |template: &Option<Template>| {
            template
                .as_ref()
                .map(|template| template.render(&scope.variables))
                .transpose()
        };
        let draft = Draft {
            method: step.method.render_text(&scope.variables)?,
            params: render(&step.params)?,
            id: render(&step.id)?,
            without_meta: !step.meta,
            split: step.split,
            pad: step.pad,
        };
        self.skip_if_unanswered(
            &server,
            &draft.method,
            draft.params.as_ref().unwrap_or(&Value::Null),
        )?;
        let can_answer = self.case.client.is_some() || self.context.settings.answers_requests;
        let again = can_answer.then(|| draft.clone());
        let exchange = self.send(&server, draft, step.is_call, step.expect.as_ref());
        let asked = Rc::new(SentRequest {
            draft: again,
            is_call: step.is_call,
            ..SentRequest::new(server, exchange, step.expect.as_ref(), place)
        });
        if step.wait == Wait::No {
            self.defer(asked, step.name.as_ref(), scope);
            return Ok(());
        }
        self.settle(&asked, step.expect.as_ref(), step.wait, scope, place)
            .await
    }

    /// A `call` follows a task to its end, unless the task is what it expects.
    fn send(
        &self,
        server: &Server,
        draft: Draft,
        is_call: bool,
        expect: Option<&Expect>,
    ) -> Rc<Exchange> {
        if is_call && !expect.is_some_and(Expect::inspects_task) {
            server
                .session
                .call(draft, self.server_info, TaskUse::IfRequired)
        } else {
            server.session.request(draft)
        }
    }

    fn defer(&self, asked: Rc<SentRequest<'a>>, name: Option<&String>, scope: &mut Scope<'a>) {
        scope
            .requests
            .extend(name.map(|name| (name.clone(), asked.clone())));
        self.unsettled.borrow_mut().push(asked);
    }

    pub(super) fn notify(
        &self,
        on: &str,
        method: &Template,
        params: Option<&Template>,
        scope: &Scope<'a>,
    ) -> Flow {
        let params = params
            .map(|params| params.render(&scope.variables))
            .transpose()?;
        self.server(on)?
            .session
            .notify(&method.render_text(&scope.variables)?, params);
        // The fence at the end of the case shows that the server took it.
        self.coverage.note_judged();
        Ok(())
    }

    pub(super) async fn write(
        &self,
        step: &'a WriteStep,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow {
        let server = self.server(&step.on)?;
        server.is_untouched.set(false);
        let mut exchanges = Vec::new();
        for chunk in &step.chunks {
            let bytes = match chunk {
                Chunk::Text(text) => &text.render_text(&scope.variables)?.into_bytes(),
                Chunk::Bytes(bytes) => bytes,
            };
            exchanges.extend(server.session.write(bytes, Delivery::Alone));
        }
        self.coverage.note_judged();
        if exchanges.len() < step.names.len() || (exchanges.is_empty() && step.expect.is_some()) {
            return Err("this write does not complete as many requests as it names or expects; end each with a newline".to_owned().into());
        }
        let asked: Vec<_> = exchanges
            .into_iter()
            .map(|exchange| Rc::new(SentRequest::new(server.clone(), exchange, None, place)))
            .collect();
        for (name, asked) in step.names.iter().zip(&asked) {
            self.defer(asked.clone(), Some(name), scope);
        }
        match (&step.expect, asked.last()) {
            (Some(expect), Some(last)) => {
                self.settle(last, Some(expect), Wait::Watchdog, scope, place)
                    .await
            }
            _ => Ok(()),
        }
    }

    pub(super) fn named(&self, name: &str, scope: &Scope<'a>) -> Flow<Rc<SentRequest<'a>>> {
        Ok(scope
            .requests
            .get(name)
            .cloned()
            .ok_or_else(|| format!("the request `{name}` has not been sent at this point"))?)
    }

    pub(super) async fn await_reply(
        &self,
        name: &str,
        expect: Option<&'a Expect>,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow {
        let asked = self.named(name, scope)?;
        if let (Some(own), Some(expect)) = (asked.expect, expect)
            && !expect.allows_silence()
        {
            self.settle(&asked, Some(own), Wait::Watchdog, scope, place)
                .await?;
        }
        self.settle(
            &asked,
            expect.or(asked.expect),
            Wait::Watchdog,
            scope,
            place,
        )
        .await
    }

    pub(super) fn cancel(&self, name: &str, scope: &Scope<'a>) -> Flow {
        let asked = self.named(name, scope)?;
        asked.server.session.cancel(&asked.exchange);
        asked.state.set(RequestState::Cancelled);
        Ok(())
    }

    /// Waits for the outcome of a request, and judges it.
    pub(super) async fn settle(
        &self,
        asked: &Rc<SentRequest<'a>>,
        expect: Option<&'a Expect>,
        wait: Wait,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow {
        let expect = expect.unwrap_or(&ANY_RESULT);
        let mut current = asked.clone();
        let mut observed = self.observe(asked, expect, wait, scope, place).await?;
        for _ in 0..MAX_ROUNDS {
            let Some(draft) = self.next_round(asked, expect, &observed) else {
                break;
            };
            let exchange = self.send(&asked.server, draft, asked.is_call, Some(expect));
            current = Rc::new(SentRequest {
                is_call: asked.is_call,
                ..SentRequest::new(asked.server.clone(), exchange, None, place)
            });
            observed = self.observe(&current, expect, wait, scope, place).await?;
        }
        asked.state.set(RequestState::Judged);
        if let (Observed::Reply(reply), Some(listener), true) = (
            &observed,
            &self.context.settings.call_replies,
            asked.is_call,
        ) {
            let _ = listener.send(self.call_reply(&reply.value));
        }
        if matches!(observed, Observed::Silence) {
            current.exchange.release();
            current.state.set(RequestState::Silent(expect));
            self.unsettled.borrow_mut().push(current.clone());
        }
        self.judge(&current, expect, &observed, scope, place)
    }

    async fn observe(
        &self,
        asked: &SentRequest<'a>,
        expect: &Expect,
        wait: Wait,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow<Observed> {
        let (server, exchange) = (&asked.server, &asked.exchange);
        let session = &server.session;
        let mut awaited = exchange.clone();
        // Over HTTP a later request can overtake this one, whose own response ends the wait.
        let wait = if session.transport().keeps_order() {
            wait
        } else {
            Wait::Watchdog
        };
        let outcome = if !exchange.is_answered() && (wait == Wait::Fence || expect.allows_silence())
        {
            awaited = session.request(Draft::new(self.server_info.fence, None));
            match session
                .until(self.fence_watchdog(server, place), || {
                    (exchange.is_answered() || awaited.is_answered()).then_some(())
                })
                .await
            {
                Ok(()) => Ok(session.reply(exchange, GRACE).await.ok()),
                // A server that has not been opened may ignore the fence too.
                Err(WaitError::Timeout(_)) if !session.condition().is_ready => Ok(None),
                Err(lost) => Err(lost),
            }
            .inspect(|_| awaited.release())
        } else {
            session
                .reply(exchange, self.watchdog(server, place))
                .await
                .map(Some)
        };
        let allows = |wanted: fn(&OutcomeKind) -> bool| {
            expect.outcomes.iter().any(|outcome| wanted(&outcome.kind))
        };
        match outcome {
            Ok(reply) => Ok(reply.map_or(Observed::Silence, Observed::Reply)),
            Err(WaitError::Gone) if allows(|kind| matches!(kind, OutcomeKind::Closed)) => {
                session.abort_and_diagnose(exchange, WaitError::Gone).await;
                Ok(Observed::Closed)
            }
            Err(WaitError::Gone) if expect.allows_silence() && session.condition().is_stopping => {
                Ok(Observed::Silence)
            }
            Err(lost) => Err(self
                .report_no_reply(server, &awaited, asked.subject(), lost, scope, place)
                .await),
        }
    }

    /// The retry that answers an `input_required` result from the case's script, if it can.
    fn next_round(
        &self,
        asked: &SentRequest<'a>,
        expect: &Expect,
        observed: &Observed,
    ) -> Option<Draft> {
        let Observed::Reply(reply) = observed else {
            return None;
        };
        let result = reply.result().filter(|result| {
            result["resultType"] == "input_required" && !expect.inspects_rounds()
        })?;
        let mut draft = Draft {
            id: None,
            ..asked.draft.clone()?
        };
        let params = draft
            .params
            .get_or_insert_with(|| json!({}))
            .as_object_mut()?;
        if let Some(requests) = result["inputRequests"].as_object() {
            let answer = |(key, request): (&String, &Value)| {
                Some((
                    key.clone(),
                    asked
                        .server
                        .session
                        .scripted_result(request["method"].as_str()?)?,
                ))
            };
            params.insert(
                "inputResponses".to_owned(),
                requests
                    .iter()
                    .map(answer)
                    .collect::<Option<Map<_, _>>>()?
                    .into(),
            );
        }
        params.extend(
            result
                .get("requestState")
                .map(|state| ("requestState".to_owned(), state.clone())),
        );
        Some(draft)
    }

    /// Judges the requests that no step has waited for.
    pub(super) async fn settle_the_rest(&self, scope: &mut Scope<'a>) -> Flow {
        let unsettled = self.unsettled.borrow().clone();
        for asked in unsettled {
            let has_reply = asked.exchange.is_answered();
            let is_due = match asked.state.get() {
                _ if !has_reply && asked.server.session.condition().is_stopping => false,
                RequestState::Open => {
                    has_reply || asked.exchange.is_pending() || asked.expect.is_some()
                }
                RequestState::Cancelled => asked.expect.is_some_and(Expect::allows_silence),
                RequestState::Silent(_) | RequestState::Judged => false,
            };
            if is_due {
                self.settle(&asked, asked.expect, Wait::Watchdog, scope, &asked.place)
                    .await?;
            }
        }
        Ok(())
    }

    /// A reply that came after its request was taken to be unanswered.
    pub(super) fn judge_late_replies(&self, scope: &mut Scope<'a>) -> Flow {
        for asked in self.unsettled.take() {
            if let (RequestState::Silent(expect), Some(reply)) = (
                asked.state.replace(RequestState::Judged),
                asked.exchange.reply(),
            ) && expect.allows_silence()
            {
                self.judge(&asked, expect, &Observed::Reply(reply), scope, &asked.place)?;
            }
        }
        Ok(())
    }

    pub(super) fn cancel_subscriptions(&self) {
        for asked in self
            .unsettled
            .borrow()
            .iter()
            .filter(|asked| asked.exchange.request.method == "subscriptions/listen")
        {
            let is_open = !asked.exchange.is_answered()
                && !matches!(asked.state.get(), RequestState::Cancelled);
            if is_open && !asked.server.session.condition().is_stopping {
                asked.server.session.cancel(&asked.exchange);
                asked.state.set(RequestState::Cancelled);
            }
        }
    }

    /// Waits for every reply that is owed.
    pub(super) async fn drain(
        &self,
        server: &Rc<Server>,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow {
        for exchange in server.session.pending_requests() {
            self.reply(server, &exchange, scope, place).await?;
        }
        Ok(())
    }

    pub(super) async fn reply(
        &self,
        server: &Rc<Server>,
        exchange: &Exchange,
        scope: &mut Scope<'a>,
        place: &Place<'a>,
    ) -> Flow<Rc<Message>> {
        match server
            .session
            .reply(exchange, self.watchdog(server, place))
            .await
        {
            Ok(reply) => Ok(reply),
            Err(lost) => Err(self
                .report_no_reply(
                    server,
                    exchange,
                    &exchange.request.method,
                    lost,
                    scope,
                    place,
                )
                .await),
        }
    }
}
