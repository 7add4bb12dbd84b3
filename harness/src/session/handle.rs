//! What callers hold of a conversation: its ways to send, to wait and to look.

use std::cell::{Ref, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "http")]
use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::client::overlay;
use super::http::Http;
use super::lifetime::Lifetime;
use super::observer::Observer;
use super::state::State;
use super::tasks::{self, Awaited};
use super::{Client, Draft, Exchange, Limits, Message, TaskUse, Transcript};
use crate::clock::Stopwatch;
use crate::protocol::{Revision, ServerInfo, TaskSupport, TransportKind};
use crate::rules::{Notes, Rule, Violation};
use crate::run_log::{Frame, Observations};
#[cfg(feature = "http")]
use crate::transport::http::{Endpoint, Url};
use crate::transport::{Connection, Delivery, Link, StopBy};

/// After a deadline, output that is already waiting still gets these turns to be read.
const LAST_TURNS: usize = 3;
const LAST_TURN: Duration = Duration::from_millis(1);

pub(crate) struct Setup {
    pub revision: Revision,
    /// Whether the server has named this revision as its own before.
    pub claimed: bool,
    pub limits: Limits,
    /// The watchdog on a reply.
    pub timeout: Duration,
    /// Shared by the whole run, so that endless lists cannot fill memory side by side.
    pub heavy_lists: Arc<Mutex<()>>,
    pub client: Client,
    pub transcript: Option<Transcript>,
}

/// Why a wait ended without what it waited for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum WaitError {
    Timeout(Duration),
    /// The server exited, or closed its output.
    Gone,
    /// The server said that it could not read the request.
    Rejected,
    /// The server has broken this rule so that no reply can be read or trusted.
    Unreadable(&'static Rule),
}

/// How far a conversation has come.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Condition {
    pub has_replied: bool,
    pub has_given_result: bool,
    /// It went away before it gave a result to anything but its opening.
    pub exited_before_first_result: bool,
    /// Opened in the planned revision, so that it has to answer whatever is asked next.
    pub is_ready: bool,
    /// The harness has begun to stop it.
    pub is_stopping: bool,
    pub is_gone: bool,
    pub sent_invalid_input: bool,
}

/// Dropping it kills the server.
pub(crate) struct Session {
    state: Rc<RefCell<State>>,
    link: Rc<Link>,
    observer: Rc<Observer>,
    limits: Limits,
    heavy_lists: Arc<Mutex<()>>,
    changed: Rc<Notify>,
    intake: JoinHandle<()>,
}

impl Session {
    pub(crate) fn new(connection: Connection<Link>, mut setup: Setup) -> Self {
        let (link, mut events) = (Rc::new(connection.link), connection.events);
        let (limits, heavy_lists) = (setup.limits, setup.heavy_lists.clone());
        let notes = Notes::new(setup.revision, link.kind(), limits.schemas);
        let observer = Rc::new(Observer::new(link.clone(), notes, setup.transcript.take()));
        let state = Rc::new(RefCell::new(State::new(
            link.clone(),
            observer.clone(),
            setup,
        )));
        let changed = Rc::new(Notify::new());
        let (weak, wake) = (Rc::downgrade(&state), changed.clone());
        let intake = tokio::task::spawn_local(async move {
            while let (Some(event), Some(state)) = (events.recv().await, weak.upgrade()) {
                state.borrow_mut().receive(event);
                state.borrow_mut().follow_tasks();
                wake.notify_waiters();
            }
        });
        Self {
            state,
            link,
            observer,
            limits,
            heavy_lists,
            changed,
            intake,
        }
    }

    pub(crate) fn request(&self, draft: Draft) -> Rc<Exchange> {
        self.state.borrow_mut().request(draft)
    }

    /// Like [`Self::request`], but a tool call is followed if it becomes a task.
    pub(crate) fn call(
        &self,
        mut draft: Draft,
        server: &ServerInfo,
        when: TaskUse,
    ) -> Rc<Exchange> {
        let state = &mut *self.state.borrow_mut();
        let may_be_task = draft.method == "tools/call" && !draft.without_meta && server.has_tasks();
        let Some(params) = draft
            .params
            .as_mut()
            .filter(|it| may_be_task && it.is_object())
        else {
            return state.request(draft);
        };
        if server.revision.is_modern() {
            if when == TaskUse::IfOffered {
                state.add_meta(params);
                tasks::declare_extension(params);
            }
        } else if params.get("task").is_none() {
            match (server.task_support(&params["name"]), when) {
                (TaskSupport::Required, _) | (TaskSupport::Optional, TaskUse::IfOffered) => {
                    params["task"] = json!({});
                }
                _ => return state.request(draft),
            }
        }
        let request = state.request(draft);
        state.tasks.follow(request, server)
    }

    pub(crate) fn notify(&self, method: &str, params: Option<Value>) {
        self.write(
            Draft::new(method, params).line().as_bytes(),
            Delivery::Joined,
        );
    }

    /// Writes raw bytes, and returns the exchanges that they complete.
    pub(crate) fn write(&self, bytes: &[u8], delivery: Delivery) -> Vec<Rc<Exchange>> {
        self.state.borrow_mut().write(bytes, delivery)
    }

    pub(crate) fn cancel(&self, exchange: &Exchange) {
        let is_task = self.state.borrow().tasks.give_up(exchange);
        self.state.borrow_mut().follow_tasks();
        if !is_task {
            let params = json!({"requestId": exchange.request.id});
            self.notify("notifications/cancelled", Some(params));
        }
    }

    /// Sends the request that opens this revision, with `changes` laid over its params.
    pub(crate) fn request_opening(&self, changes: &Value) -> Rc<Exchange> {
        let state = &mut *self.state.borrow_mut();
        let milestones = &state.exchanges.milestones;
        let mut params = state.client.opening_params(milestones.planned());
        overlay(&mut params, changes);
        state.request(Draft::new(milestones.opening_method(), Some(params)))
    }

    /// Completes a handshake that the server has accepted.
    pub(crate) fn finish_opening(&self) {
        if self.state.borrow().exchanges.milestones.owes_initialized() {
            self.notify("notifications/initialized", None);
        }
    }

    /// Carries on in another revision, such as one that the server has named.
    pub(crate) fn switch_to(&self, revision: Revision) {
        let milestones = &mut self.state.borrow_mut().exchanges.milestones;
        // Within an era, the revision in force changes only when the server agrees to it.
        if revision.era() != milestones.planned().era() {
            self.observer.recorder().switch_to(revision);
        }
        milestones.plan(revision);
    }

    /// Becomes another client, which only a connection without a handshake can.
    pub(crate) fn play(&self, client: Client) {
        self.state.borrow_mut().client = client;
    }

    /// The next scripted result for a request that the server nested in a reply.
    pub(crate) fn scripted_result(&self, method: &str) -> Option<Value> {
        self.state.borrow_mut().client.scripted_result(method)
    }

    pub(crate) async fn reply(
        &self,
        exchange: &Exchange,
        timeout: Duration,
    ) -> Result<Rc<Message>, WaitError> {
        self.until(timeout, || exchange.reply()).await
    }

    /// Waits until `check` gives a value, asking again after each event.
    pub(crate) async fn until<T>(
        &self,
        timeout: Duration,
        mut check: impl FnMut() -> Option<T>,
    ) -> Result<T, WaitError> {
        let mut look = || check().map(Ok).or(self.loss().map(Err));
        if let Some(found) = self.watch(timeout, &mut look).await {
            return found;
        }
        // Unmatched replies stay held after a wait under 500 ms, since the right reply may still come.
        self.catch_up(timeout >= Duration::from_millis(500));
        look().unwrap_or(Err(WaitError::Timeout(timeout)))
    }

    /// Like [`Self::until`], but it outlasts the server.
    pub(super) async fn watch<T>(
        &self,
        timeout: Duration,
        mut check: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let (stopwatch, mut last_turns) = (Stopwatch::start(), 0);
        while last_turns <= LAST_TURNS {
            let changed = self.changed.notified();
            let next_turn = self.catch_up(false);
            if let Some(found) = check() {
                return Some(found);
            }
            // The harness's own failure must never read as a silent server.
            assert!(
                !self.intake.is_finished() || self.lifetime().exit.is_some(),
                "the session's intake stopped early"
            );
            let deadline = stopwatch.deadline(timeout);
            let mut wake = deadline.min(next_turn.unwrap_or(deadline));
            if Instant::now() >= deadline {
                last_turns += 1;
                wake = Instant::now() + LAST_TURN;
            }
            let _ = timeout_at(wake, changed).await;
        }
        None
    }

    /// Does what the clock has made due, and says when more will be.
    fn catch_up(&self, resolves_all: bool) -> Option<Instant> {
        let state = &mut *self.state.borrow_mut();
        state.exchanges.resolve_unmatched(resolves_all);
        state.follow_tasks();
        let next_poll = state.tasks.next_poll().filter(|_| state.can_send());
        let held_until = state.exchanges.unmatched.deadline();
        held_until.into_iter().chain(next_poll).min()
    }

    /// Why no further reply can come.
    fn loss(&self) -> Option<WaitError> {
        let state = self.state.borrow();
        if let Some((rule, _)) = self.observer.recorder().fatal() {
            return Some(WaitError::Unreadable(rule));
        }
        if state.exchanges.is_rejected() {
            return Some(WaitError::Rejected);
        }
        state.is_gone().then_some(WaitError::Gone)
    }

    /// Passes on what the runner or a case has judged on this connection: that `rule` held, or its violation.
    pub(crate) fn record(&self, rule: &'static Rule, violation: Option<Violation>) {
        self.observer.record(rule, violation);
    }

    /// Names the case that later violations belong to. `sends_edge_case_input` says that it sends what a server may be unable to read.
    pub(crate) fn enter_case(&self, id: Option<&str>, sends_edge_case_input: bool) {
        let mut recorder = self.observer.recorder();
        recorder.during = id.map(str::to_owned);
        recorder.sends_edge_case_input = sends_edge_case_input;
    }

    /// Leaves nothing of a case behind for the next one.
    pub(crate) fn leave_case(&self) {
        self.forget_server_initiated();
        self.enter_case(None, false);
    }

    /// Marks all later violations as having followed invalid input.
    pub(crate) fn note_invalid_input(&self) {
        self.observer.recorder().sent_invalid_input = true;
    }

    /// Marks all later violations as having followed a stop that did not wait for the replies.
    pub(crate) fn note_stop_with_requests_pending(&self) {
        self.observer.recorder().stopped_with_requests_pending = true;
    }

    /// Takes what the rules have found so far.
    pub(crate) fn take_observations(&self) -> Observations {
        let state = &mut *self.state.borrow_mut();
        state
            .exchanges
            .resolve_unmatched(state.lifetime.is_stopping);
        self.observer.recorder().take()
    }

    pub(crate) fn condition(&self) -> Condition {
        let state = self.state.borrow();
        let milestones = &state.exchanges.milestones;
        Condition {
            has_replied: milestones.has_reply(),
            has_given_result: milestones.has_result(),
            exited_before_first_result: state.lifetime.has_died && !milestones.has_served(),
            is_ready: state.is_ready(),
            is_stopping: state.lifetime.is_stopping,
            is_gone: self.loss().is_some(),
            sent_invalid_input: self.observer.recorder().sent_invalid_input,
        }
    }

    pub(crate) fn opening(&self) -> Option<Rc<Exchange>> {
        self.state.borrow().exchanges.milestones.opening().cloned()
    }

    /// The requests that the server has yet to answer, oldest first.
    pub(crate) fn pending_requests(&self) -> Vec<Rc<Exchange>> {
        let state = &mut *self.state.borrow_mut();
        state.follow_tasks();
        state.tasks.as_callers_know(state.exchanges.pending())
    }

    /// Whether the call has become a task that the server says is still at work.
    pub(crate) fn is_task_running(&self, call: &Exchange) -> bool {
        self.awaited_for(call).is_some_and(|it| it.is_task_running)
    }

    pub(super) fn awaited_for(&self, call: &Exchange) -> Option<Awaited> {
        self.state.borrow().tasks.awaited_for(call)
    }

    /// The notifications and requests that the server has sent after the event `sequence`.
    pub(crate) fn server_initiated_after(&self, sequence: u64) -> Vec<Rc<Message>> {
        self.state.borrow().inbox.after(sequence)
    }

    pub(crate) fn forget_server_initiated(&self) {
        self.state.borrow_mut().inbox.clear();
    }

    pub(crate) fn recent_frames(&self) -> Vec<Frame> {
        self.observer.recent_frames()
    }

    pub(crate) fn transport(&self) -> TransportKind {
        self.link.kind()
    }

    /// See [`Process::usage`](crate::transport::Process::usage).
    pub(crate) fn usage(&self) -> Option<(u64, u64, Duration)> {
        self.link.process()?.usage()
    }

    pub(crate) fn stderr(&self) -> String {
        self.link.stderr().tail
    }

    /// What is still kept of stderr after its first `offset` bytes, and how many it has in all.
    pub(crate) fn stderr_after(&self, offset: u64) -> (String, u64) {
        let stderr = self.link.stderr();
        let new = usize::try_from(stderr.bytes.saturating_sub(offset)).unwrap_or(usize::MAX);
        let start = stderr.tail.len().saturating_sub(new);
        let start = stderr.tail.floor_char_boundary(start);
        (stderr.tail[start..].to_owned(), stderr.bytes)
    }

    /// The last few lines of stderr, for a finding.
    pub(crate) fn stderr_lines(&self) -> Vec<String> {
        self.observer.stderr_lines()
    }

    pub(super) fn http(&self) -> Option<Ref<'_, Http>> {
        Ref::filter_map(self.state.borrow(), |state| state.http.as_ref()).ok()
    }

    pub(super) fn lifetime(&self) -> RefMut<'_, Lifetime> {
        RefMut::map(self.state.borrow_mut(), |state| &mut state.lifetime)
    }

    pub(super) fn apply(&self, means: StopBy) {
        self.state.borrow_mut().stop(means);
    }

    pub(super) fn link(&self) -> &Link {
        &self.link
    }

    pub(super) fn observer(&self) -> &Observer {
        &self.observer
    }

    pub(super) fn limits(&self) -> Limits {
        self.limits
    }

    pub(super) fn heavy_lists(&self) -> &Mutex<()> {
        &self.heavy_lists
    }
}

#[cfg(feature = "http")]
impl Session {
    /// Where it is, unless it is on stdio.
    pub(crate) fn endpoint(&self) -> Option<Rc<Endpoint>> {
        Some(self.http()?.endpoint().clone())
    }

    /// Where this session's messages are posted, if that is not the server's URL.
    pub(crate) fn post_url(&self) -> Option<Url> {
        self.http()?.post_url().cloned()
    }

    /// Whether a request in this session got a status that servers give for a session which they do not know.
    pub(crate) fn was_disowned(&self) -> bool {
        matches!(self.http().as_deref(), Some(Http::Streamable(it)) if it.was_disowned())
    }

    /// Whether a request with this id is outside the session, as it bears another id or none, or the session has been ended.
    pub(crate) fn excludes(&self, id: Option<&HeaderValue>) -> bool {
        matches!(self.http().as_deref(), Some(Http::Streamable(it)) if it.excludes(id))
    }

    /// The headers for a request that a case makes by itself, once all that was sent before has been accepted.
    pub(crate) async fn lend_headers(
        &self,
        method: &str,
        message: &Value,
        credentials: bool,
        time_limit: Duration,
    ) -> Result<HeaderMap, WaitError> {
        let is_settled = || self.http().is_none_or(|http| http.is_settled());
        self.until(time_limit, || is_settled().then_some(()))
            .await?;
        let state = &mut *self.state.borrow_mut();
        let Some(http) = &mut state.http else {
            return Ok(HeaderMap::new());
        };
        Ok(http.lend_headers(method, message, credentials, &state.exchanges.milestones))
    }

    /// What the stream of HTTP+SSE brings for a request that an `http` step has posted.
    pub(crate) async fn step_reply(&self, id: &Value, time_limit: Duration) -> Option<Value> {
        let reply = || match &*self.http()? {
            Http::Sse(sse) => sse.step_reply(id).cloned(),
            Http::Streamable(_) => None,
        };
        self.until(time_limit, reply).await.ok()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.intake.abort();
    }
}
