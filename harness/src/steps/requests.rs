//! The steps that send requests and judge their outcomes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::Server;
use super::compare::{Observed, judge};
use super::current_step::CurrentStep;
use super::no_reply::Waiter;
use super::scope::{Flow, Scope};
use super::upstream::StandIn;
use crate::case::{Expect, RequestStep, Wait, WriteStep};
use crate::json;
use crate::pattern::Template;
use crate::session::{Draft, Exchange, TaskUse, WaitError};
use crate::transport::Delivery;

/// How long a reply may trail the fence that was sent after its request.
pub(super) const GRACE: Duration = Duration::from_millis(100);

/// How often a server may ask for input before it finishes a request.
const MAX_ROUNDS: usize = 10;

static ANY_RESULT: LazyLock<Expect> = LazyLock::new(Expect::any_result);

/// A request that a step has sent.
pub(super) struct SentRequest<'a> {
    pub server: Rc<Server>,
    pub exchange: Rc<Exchange>,
    pub is_call: bool,
    /// How to send it again, for a server that first asks for input.
    draft: Option<Draft>,
    /// What its own step expects.
    expect: Option<&'a Expect>,
    step: CurrentStep<'a>,
    state: Cell<RequestState<'a>>,
}

#[derive(Clone, Copy)]
enum RequestState<'a> {
    Open,
    Cancelled,
    /// Its silence has met this expectation, which a late reply also has to meet.
    Silent(&'a Expect),
    Judged,
}

impl<'a> SentRequest<'a> {
    fn new(server: &Rc<Server>, exchange: Rc<Exchange>, step: &CurrentStep<'a>) -> Self {
        Self {
            server: server.clone(),
            exchange,
            is_call: false,
            draft: None,
            expect: None,
            step: step.clone(),
            state: Cell::new(RequestState::Open),
        }
    }

    /// The tool for a call, and otherwise the method.
    pub(super) fn subject(&self) -> &str {
        let request = &self.exchange.request;
        let tool = request.params["name"].as_str().filter(|_| self.is_call);
        tool.unwrap_or(&request.method)
    }

    pub(super) fn cancel(&self) {
        self.server.session.cancel(&self.exchange);
        self.state.set(RequestState::Cancelled);
    }

    /// Whether no reply has come, and none is to be expected since the server is being stopped.
    fn is_cut_off(&self) -> bool {
        !self.exchange.is_answered() && self.server.session.condition().is_stopping
    }

    /// Whether it has to be judged when the case ends.
    fn is_due(&self) -> bool {
        let is_due = match self.state.get() {
            RequestState::Open => {
                self.exchange.is_answered() || self.exchange.is_pending() || self.expect.is_some()
            }
            RequestState::Cancelled => self.expect.is_some_and(Expect::allows_silence),
            RequestState::Silent(_) | RequestState::Judged => false,
        };
        is_due && !self.is_cut_off()
    }

    /// The retry that answers an `input_required` result from the case's script, if it can.
    fn next_round(&self, observed: &Observed) -> Option<Draft> {
        let result = observed.reply()?.result()?;
        if result["resultType"] != "input_required" {
            return None;
        }
        let mut draft = self.draft.clone()?;
        draft.id = None;
        let params = draft.params.get_or_insert(json!({})).as_object_mut()?;
        if let Some(requests) = result["inputRequests"].as_object() {
            let mut responses = Map::new();
            for (key, request) in requests {
                let method = request["method"].as_str()?;
                responses.insert(key.clone(), self.server.session.scripted_result(method)?);
            }
            params.insert("inputResponses".to_owned(), responses.into());
        }
        if let Some(state) = result.get("requestState") {
            params.insert("requestState".to_owned(), state.clone());
        }
        Some(draft)
    }
}

pub(super) struct Requests<'a> {
    waiter: Waiter<'a>,
    stand_in: &'a StandIn<'a>,
    /// Those whose outcome may still have to be judged when the case ends.
    unsettled: RefCell<Vec<Rc<SentRequest<'a>>>>,
}

impl<'a> Requests<'a> {
    pub(super) fn new(waiter: Waiter<'a>, stand_in: &'a StandIn<'a>) -> Self {
        Self {
            waiter,
            stand_in,
            unsettled: RefCell::default(),
        }
    }

    pub(super) async fn request(
        &self,
        server: &Rc<Server>,
        step: &'a RequestStep,
        scope: &mut Scope<'a>,
    ) -> Flow {
        let waiter = self.waiter;
        server.is_untouched.set(false);
        let draft = Draft {
            method: scope.text(&step.method)?,
            params: scope.render(step.params.as_ref())?,
            id: scope.render(step.id.as_ref())?,
            without_meta: !step.meta,
            split: step.split,
            pad: step.pad,
        };
        let params = draft.params.as_ref().unwrap_or(&Value::Null);
        waiter.skip_if_unanswered(server, &draft.method, params)?;
        let can_answer = waiter.case.client.is_some() || waiter.context.settings.answers_requests;
        let expect = step.expect.as_ref();
        let asked = Rc::new(SentRequest {
            draft: can_answer.then(|| draft.clone()),
            expect,
            ..self.send(server, draft, step.is_call, expect, &scope.step)
        });
        if step.wait == Wait::No {
            self.defer(asked, step.name.as_deref(), scope);
            return Ok(());
        }
        self.settle(&asked, expect, step.wait, scope).await
    }

    /// A `call` follows a task to its end, unless the task is what it expects.
    fn send(
        &self,
        server: &Rc<Server>,
        draft: Draft,
        is_call: bool,
        expect: Option<&Expect>,
        step: &CurrentStep<'a>,
    ) -> SentRequest<'a> {
        let session = &server.session;
        let exchange = if is_call && !expect.is_some_and(Expect::inspects_task) {
            session.call(draft, self.waiter.server_info, TaskUse::IfRequired)
        } else {
            session.request(draft)
        };
        SentRequest {
            is_call,
            ..SentRequest::new(server, exchange, step)
        }
    }

    fn defer(&self, asked: Rc<SentRequest<'a>>, name: Option<&str>, scope: &mut Scope<'a>) {
        if let Some(name) = name {
            scope.name_request(name, asked.clone());
        }
        self.unsettled.borrow_mut().push(asked);
    }

    pub(super) async fn write(
        &self,
        server: &Rc<Server>,
        step: &'a WriteStep,
        scope: &mut Scope<'a>,
    ) -> Flow {
        server.is_untouched.set(false);
        let mut asked = Vec::new();
        for chunk in &step.chunks {
            let bytes = chunk.render(&scope.variables)?;
            for exchange in server.session.write(&bytes, Delivery::Alone) {
                asked.push(Rc::new(SentRequest::new(server, exchange, &scope.step)));
            }
        }
        scope.note_judged();
        if asked.len() < step.names.len() || (asked.is_empty() && step.expect.is_some()) {
            let why = "this write does not complete as many requests as it names or expects; end each with a newline";
            return Err(why.to_owned().into());
        }
        for (name, asked) in step.names.iter().zip(&asked) {
            self.defer(asked.clone(), Some(name), scope);
        }
        match (&step.expect, asked.last()) {
            (Some(expect), Some(last)) => {
                self.settle(last, Some(expect), Wait::Watchdog, scope).await
            }
            _ => Ok(()),
        }
    }

    /// Opens the server `name` by hand, or judges the opening that it has had.
    pub(super) async fn open(
        &self,
        name: &str,
        params: Option<&Template>,
        expect: &'a Expect,
        scope: &mut Scope<'a>,
    ) -> Flow {
        let server = self.waiter.servers.running(name)?;
        let exchange = match server.session.opening() {
            Some(_) if params.is_some() => {
                let fix = "add \"open\": false to where it starts";
                return Err(format!("`{name}` has been opened already; {fix}").into());
            }
            Some(exchange) => exchange,
            None => server
                .session
                .request_opening(&scope.render(params)?.unwrap_or_default()),
        };
        let asked = Rc::new(SentRequest::new(&server, exchange, &scope.step));
        let flow = self
            .settle(&asked, Some(expect), Wait::Watchdog, scope)
            .await;
        server.session.finish_opening();
        flow
    }

    pub(super) async fn await_reply(
        &self,
        name: &str,
        expect: Option<&'a Expect>,
        scope: &mut Scope<'a>,
    ) -> Flow {
        let asked = scope.request(name)?;
        if asked.expect.is_some() && expect.is_some_and(|it| !it.allows_silence()) {
            self.settle(&asked, asked.expect, Wait::Watchdog, scope)
                .await?;
        }
        self.settle(&asked, expect.or(asked.expect), Wait::Watchdog, scope)
            .await
    }

    pub(super) async fn order(&self, names: &[String], scope: &mut Scope<'a>) -> Flow {
        let mut replies = Vec::new();
        for name in names {
            let asked = scope.request(name)?;
            let reply = self.waiter.reply(&asked.server, &asked.exchange, scope);
            replies.push((name.as_str(), reply.await?));
        }
        scope.note_judged();
        if replies.is_sorted_by_key(|(_, reply)| reply.sequence) {
            return Ok(());
        }
        replies.sort_by_key(|(_, reply)| reply.sequence);
        let actual: Value = replies.iter().map(|(name, _)| *name).collect();
        let message = format!(
            "expected replies in the order {}, but they came as {}",
            json::brief(&names.into()),
            json::brief(&actual)
        );
        let mut violation = scope.violation("order", message);
        violation.frames = replies.iter().map(|(_, it)| it.frame.clone()).collect();
        scope.report(violation)
    }

    /// Waits for the outcome of a request, and judges it.
    async fn settle(
        &self,
        asked: &Rc<SentRequest<'a>>,
        expect: Option<&'a Expect>,
        wait: Wait,
        scope: &mut Scope<'a>,
    ) -> Flow {
        let expect = expect.unwrap_or(&ANY_RESULT);
        let mut current = asked.clone();
        let mut observed = observe(self.waiter, asked, expect, wait, scope).await?;
        let rounds = if expect.inspects_rounds() {
            0
        } else {
            MAX_ROUNDS
        };
        for _ in 0..rounds {
            let Some(draft) = asked.next_round(&observed) else {
                break;
            };
            let again = self.send(
                &asked.server,
                draft,
                asked.is_call,
                Some(expect),
                &scope.step,
            );
            current = Rc::new(again);
            observed = observe(self.waiter, &current, expect, wait, scope).await?;
        }
        asked.state.set(RequestState::Judged);
        if asked.is_call
            && let Some(reply) = observed.reply()
            && let Some(listener) = &self.waiter.context.settings.call_replies
        {
            let _ = listener.send(self.stand_in.call_reply(&reply.value));
        }
        if matches!(observed, Observed::Silence) {
            current.exchange.release();
            current.state.set(RequestState::Silent(expect));
            self.unsettled.borrow_mut().push(current.clone());
        }
        judge(&current, expect, &observed, scope)
    }

    /// Judges the requests that no step has waited for, each as its own step.
    pub(super) async fn settle_the_rest(&self, scope: &mut Scope<'a>) -> Flow {
        let unsettled = self.unsettled.borrow().clone();
        for asked in unsettled.iter().filter(|asked| asked.is_due()) {
            let outer = std::mem::replace(&mut scope.step, asked.step.clone());
            let flow = self
                .settle(asked, asked.expect, Wait::Watchdog, scope)
                .await;
            scope.step = outer;
            flow?;
        }
        Ok(())
    }

    /// For the end of the case: a reply that came after its request was taken to be unanswered.
    pub(super) fn judge_late_replies(&self, scope: &mut Scope<'a>) -> Flow {
        for asked in self.unsettled.take() {
            if let RequestState::Silent(expect) = asked.state.replace(RequestState::Judged)
                && expect.allows_silence()
                && let Some(reply) = asked.exchange.reply()
            {
                scope.step = asked.step.clone();
                judge(&asked, expect, &Observed::Reply(reply), scope)?;
            }
        }
        Ok(())
    }

    pub(super) fn cancel_subscriptions(&self) {
        for asked in self.unsettled.borrow().iter() {
            let is_open = !asked.exchange.is_answered()
                && !asked.is_cut_off()
                && !matches!(asked.state.get(), RequestState::Cancelled);
            if is_open && asked.exchange.request.method == "subscriptions/listen" {
                asked.cancel();
            }
        }
    }
}

/// Waits for a reply, or for what shows that none will come.
async fn observe(
    waiter: Waiter<'_>,
    asked: &SentRequest<'_>,
    expect: &Expect,
    wait: Wait,
    scope: &mut Scope<'_>,
) -> Flow<Observed> {
    let (server, exchange) = (&asked.server, &asked.exchange);
    let session = &server.session;
    // Over HTTP a later request can overtake this one, whose own response ends the wait.
    let ends_at_fence = wait == Wait::Fence && session.transport().keeps_order();
    let mut awaited = exchange.clone();
    let lost = if !exchange.is_answered() && (ends_at_fence || expect.allows_silence()) {
        awaited = session.request(Draft::new(waiter.server_info.fence, None));
        match waiter
            .until_fence(server, exchange, &awaited, &scope.step)
            .await
        {
            Ok(true) => {
                let reply = session.reply(exchange, GRACE).await;
                awaited.release();
                return Ok(reply.map_or(Observed::Silence, Observed::Reply));
            }
            Ok(false) => return Ok(Observed::Silence),
            Err(lost) => lost,
        }
    } else {
        let time_limit = waiter.watchdog(server, &scope.step);
        match session.reply(exchange, time_limit).await {
            Ok(reply) => return Ok(Observed::Reply(reply)),
            Err(lost) => lost,
        }
    };
    let is_gone = matches!(lost, WaitError::Gone);
    if is_gone && expect.allows_closing() {
        session.abort_and_diagnose(exchange, lost).await;
        return Ok(Observed::Closed);
    }
    if is_gone && expect.allows_silence() && session.condition().is_stopping {
        return Ok(Observed::Silence);
    }
    Err(waiter
        .report(server, &awaited, asked.subject(), lost, scope)
        .await)
}
