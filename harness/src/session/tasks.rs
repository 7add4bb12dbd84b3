//! Following a tool call that becomes a task, so that its caller sees one request and one reply.
//!
//! The requests that this takes are ordinary ones, which the rules judge.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{Client, Draft, Exchange, Message};
use crate::protocol::{ServerInfo, declares, extension, meta};
use crate::rules::Reported;

/// Polls come sooner than a server suggests, until it refuses one: suggestions of five seconds are
/// common, and would use up the watchdog on a task that ended at once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// When a call is made as a task, apart from when its own params or client ask for that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskUse {
    IfRequired,
    IfOffered,
}

/// The calls of one connection that are being followed. It says what to send, and the session sends that.
#[derive(Default)]
pub(super) struct FollowedCalls {
    calls: Vec<FollowedCall>,
    /// Whether any call on this connection has become a task.
    has_had_task: bool,
}

/// What a followed call is waiting for.
pub(super) struct Awaited {
    /// The latest request on its behalf.
    pub request: Rc<Exchange>,
    pub is_task_running: bool,
}

/// A call that is a task, or may yet become one.
struct FollowedCall {
    /// What the caller holds. Its reply is the outcome of the task.
    call: Rc<Exchange>,
    /// The latest request on its behalf.
    latest: Rc<Exchange>,
    /// Whether tasks are the extension, and not those of 2025-11-25.
    is_modern: bool,
    can_cancel: bool,
    can_list: bool,
    /// `None` until the server has made one.
    task: Option<CreatedTask>,
}

struct CreatedTask {
    id: String,
    /// What the call declared, which the extension wants again in each request.
    capabilities: Value,
    started: Instant,
    /// In 2025-11-25: the methods that are still to be sent, last first, and the reply to `tasks/result`.
    to_send: Vec<&'static str>,
    outcome: Option<Rc<Message>>,
    /// In the extension: when to poll next, and whether the server has refused an early poll.
    next_poll: Option<Instant>,
    interval: Duration,
    keeps_interval: bool,
    answered_keys: HashSet<String>,
}

enum Next {
    Wait,
    /// Send this method about the task, with these params besides its id.
    Ask(&'static str, Value),
    /// Make the call again, with these params.
    Call(Value),
    /// Without a reply if the caller has given up.
    End(Option<Rc<Message>>),
    /// The same, and cancel the task, so that no work goes on that nobody waits for.
    Cancel(Option<Rc<Message>>),
}

impl FollowedCalls {
    /// Follows a `tools/call` that has just been sent, and returns what its caller is to hold.
    pub(super) fn follow(&mut self, request: Rc<Exchange>, server: &ServerInfo) -> Rc<Exchange> {
        let call = Exchange::new(request.request.clone(), true);
        let is_modern = server.revision.is_modern();
        self.calls.push(FollowedCall {
            call: call.clone(),
            latest: request,
            is_modern,
            can_cancel: is_modern || declares(&server.capabilities, "tasks.cancel"),
            can_list: declares(&server.capabilities, "tasks.list"),
            task: None,
        });
        call
    }

    /// Takes each call as far as its replies and the clock allow. Returns the requests to send, each with its call.
    pub(super) fn advance(
        &mut self,
        can_send: bool,
        client: &mut Client,
    ) -> Vec<(Rc<Exchange>, Draft)> {
        let mut drafts = Vec::new();
        self.calls.retain_mut(|one| {
            let next = one.next(can_send, client, &mut self.has_had_task);
            if can_send && let Some(draft) = one.draft(&next) {
                drafts.push((one.call.clone(), draft));
            }
            let (Next::End(reply) | Next::Cancel(reply)) = next else {
                return true;
            };
            one.end(reply);
            false
        });
        drafts
    }

    /// Takes the `request` that has been sent for `call`. A cancellation belongs to no call any more, and is owed its reply.
    pub(super) fn note_request(&mut self, call: &Rc<Exchange>, request: Rc<Exchange>) {
        if let Some(one) = self.calls.iter_mut().find(|it| Rc::ptr_eq(&it.call, call)) {
            one.latest = request;
        }
    }

    pub(super) fn next_poll(&self) -> Option<Instant> {
        let tasks = self.calls.iter().filter_map(|one| one.task.as_ref());
        tasks.filter_map(|task| task.next_poll).min()
    }

    /// The `pending` requests, with each followed call in place of what is sent on its behalf.
    pub(super) fn as_callers_know<'a>(
        &self,
        pending: impl Iterator<Item = &'a Rc<Exchange>>,
    ) -> Vec<Rc<Exchange>> {
        let latest: HashSet<_> = self.calls.iter().map(|one| one.latest.sequence).collect();
        let mut all: Vec<_> = pending.cloned().collect();
        all.retain(|exchange| !latest.contains(&exchange.sequence));
        let calls = self.calls.iter().map(|one| &one.call);
        all.extend(calls.filter(|call| call.is_pending()).cloned());
        all.sort_by_key(|exchange| exchange.sequence);
        all
    }

    /// Gives up on a followed call. False if it is no task so far, and so takes `notifications/cancelled`.
    pub(super) fn give_up(&self, call: &Exchange) -> bool {
        let Some(one) = self.find(call) else {
            return false;
        };
        call.release();
        one.task.is_some() || !one.is_modern
    }

    pub(super) fn awaited_for(&self, call: &Exchange) -> Option<Awaited> {
        let one = self.find(call)?;
        let latest = &one.latest;
        let is_polling = one.is_modern
            && one.task.is_some()
            && (latest.is_answered() || latest.request.sent.elapsed() < LONGEST_PAUSE);
        Some(Awaited {
            request: latest.clone(),
            is_task_running: is_polling || latest.request.method == "tasks/result",
        })
    }

    fn find(&self, call: &Exchange) -> Option<&FollowedCall> {
        self.calls
            .iter()
            .find(|it| it.call.sequence == call.sequence)
    }
}

impl FollowedCall {
    fn next(&mut self, can_send: bool, client: &mut Client, has_had_task: &mut bool) -> Next {
        let reply = self.latest.reply();
        let Some(task) = &mut self.task else {
            if let Some(reply) = reply {
                return self.called(reply, can_send, has_had_task);
            }
            // Whichever of the two was released, a reply that still comes is taken.
            if !self.call.is_pending() || !self.latest.is_pending() {
                self.call.release();
                self.latest.release();
            }
            return Next::Wait;
        };
        if !can_send {
            return task
                .outcome
                .take()
                .map_or(Next::Wait, |it| Next::End(Some(it)));
        }
        if !self.call.is_pending() {
            return Next::Cancel(None);
        }
        if let Some(due) = task.next_poll {
            if due > Instant::now() {
                return Next::Wait;
            }
            task.next_poll = None;
            return Next::Ask("tasks/get", json!({}));
        }
        let Some(reply) = reply else {
            return Next::Wait;
        };
        let method = &self.latest.request.method;
        if self.is_modern {
            return task.polled(reply, method == "tasks/get", client);
        }
        if method == "tasks/result" {
            task.outcome = Some(reply);
        }
        match task.to_send.pop() {
            Some(method) => Next::Ask(method, json!({})),
            None => Next::End(task.outcome.take()),
        }
    }

    /// The `tools/call` itself has been answered.
    fn called(&mut self, reply: Rc<Message>, can_send: bool, has_had_task: &mut bool) -> Next {
        let (params, result) = (&self.latest.request.params, &reply.value["result"]);
        let is_declared = declares_extension(&params["_meta"][meta::CLIENT_CAPABILITIES]);
        let wants_extension = reply.error().is_some_and(|error| {
            error["code"] == -32021 && declares_extension(&error["data"]["requiredCapabilities"])
        });
        if self.is_modern && wants_extension && !is_declared {
            if !self.call.is_pending() {
                return Next::End(None);
            }
            if can_send {
                let mut params = params.clone();
                declare_extension(&mut params);
                return Next::Call(params);
            }
        }
        let created = if !self.is_modern {
            &result["task"]
        } else if is_declared && result["resultType"] == "task" {
            result
        } else {
            &Value::Null
        };
        let Some(id) = created["taskId"].as_str() else {
            return Next::End(Some(reply));
        };
        // `tasks/result` blocks, so nothing is polled. The rest shows the rules how a task ends, in full once.
        let mut to_send = vec!["tasks/get", "tasks/result"];
        if !*has_had_task && self.can_list {
            to_send.insert(1, "tasks/list");
        }
        if !*has_had_task && self.can_cancel {
            to_send.insert(0, "tasks/cancel");
        }
        *has_had_task = true;
        self.task = Some(CreatedTask {
            id: id.to_owned(),
            capabilities: params["_meta"][meta::CLIENT_CAPABILITIES].clone(),
            started: Instant::now(),
            to_send,
            outcome: None,
            next_poll: None,
            interval: poll_interval(created).unwrap_or(LONGEST_PAUSE),
            keeps_interval: false,
            answered_keys: HashSet::new(),
        });
        if self.call.is_pending() {
            Next::Ask("tasks/get", json!({}))
        } else {
            Next::Cancel(None)
        }
    }

    /// The request that `next` takes, if any.
    fn draft(&self, next: &Next) -> Option<Draft> {
        let (method, mut params) = match next {
            Next::Call(params) => return Some(Draft::new("tools/call", Some(params.clone()))),
            Next::Ask(method, params) => (*method, params.clone()),
            Next::Cancel(_) if self.can_cancel => ("tasks/cancel", json!({})),
            Next::Cancel(_) | Next::End(_) | Next::Wait => return None,
        };
        let task = self.task.as_ref()?;
        if method != "tasks/list" {
            params["taskId"] = task.id.as_str().into();
        }
        if self.is_modern {
            params["_meta"] = json!({meta::CLIENT_CAPABILITIES: task.capabilities});
        }
        Some(Draft::new(method, Some(params)))
    }

    fn end(&self, reply: Option<Rc<Message>>) {
        self.latest.release();
        self.call.release();
        if let Some(reply) = reply {
            self.call.set_reply(reply);
        }
    }
}

impl CreatedTask {
    /// A `tasks/get` or a `tasks/update` of the extension has been answered.
    fn polled(&mut self, reply: Rc<Message>, is_poll: bool, client: &mut Client) -> Next {
        let state = &reply.value["result"];
        self.interval = poll_interval(state).unwrap_or(self.interval);
        if let Some(error) = reply.error() {
            if !is_poll || self.keeps_interval || !may_be_rate_limit(error) {
                return Next::End(Some(reply));
            }
            self.keeps_interval = true;
        } else if is_poll {
            match state["status"].as_str() {
                Some("working") => {}
                Some("input_required") => match self.responses(&state["inputRequests"], client) {
                    Some(responses) if responses.is_empty() => {}
                    Some(all) => return Next::Ask("tasks/update", json!({"inputResponses": all})),
                    None => return Next::Cancel(Some(reply)),
                },
                Some("completed") => return Next::End(Some(inlined(reply, "result"))),
                Some("failed") => return Next::End(Some(inlined(reply, "error"))),
                _ => return Next::End(Some(reply)),
            }
        }
        let pause = if self.keeps_interval {
            self.interval
        } else {
            (self.started.elapsed() / 4).min(self.interval.min(LONGEST_PAUSE))
        };
        self.next_poll = Some(Instant::now() + pause.max(SHORTEST_PAUSE));
        Next::Wait
    }

    /// The script's answers to the requests that are new, if it has them all.
    fn responses(&mut self, requests: &Value, client: &mut Client) -> Option<Map<String, Value>> {
        let mut responses = Map::new();
        for (key, request) in requests.as_object()? {
            if self.answered_keys.insert(key.clone()) {
                let result = client.scripted_result(request["method"].as_str()?)?;
                responses.insert(key.clone(), result);
            }
        }
        Some(responses)
    }
}

fn declares_extension(capabilities: &Value) -> bool {
    capabilities["extensions"][extension::TASKS].is_object()
}

/// Leaves params alone that a case has malformed on purpose.
pub(super) fn declare_extension(params: &mut Value) {
    let path = [
        "_meta",
        meta::CLIENT_CAPABILITIES,
        "extensions",
        extension::TASKS,
    ];
    path.into_iter().try_fold(params, |value, key| {
        Some(value.as_object_mut()?.entry(key).or_insert(json!({})))
    });
}

fn poll_interval(state: &Value) -> Option<Duration> {
    let milliseconds = state["pollIntervalMs"].as_f64()?;
    Some(Duration::from_millis((milliseconds as u32).into()))
}

/// No code is specified for that, so any may be but those that have another meaning.
fn may_be_rate_limit(error: &Value) -> bool {
    ![-32601, -32602, -32021]
        .iter()
        .any(|code| error["code"] == *code)
}

/// The `result` or `error` inside a task's last state as a reply of its own, or else that state.
fn inlined(reply: Rc<Message>, member: &str) -> Rc<Message> {
    let outcome = &reply.value["result"][member];
    if !outcome.is_object() {
        return reply;
    }
    let moved = |reported: &Reported| {
        let inner = reported.pointer.strip_prefix("/result")?;
        Some(Reported {
            pointer: Some(inner).filter(|inner| !inner.is_empty())?.to_owned(),
            ..reported.clone()
        })
    };
    Rc::new(Message {
        value: json!({member: outcome}),
        frame: reply.frame.clone(),
        sequence: reply.sequence,
        reported: reply.reported.iter().filter_map(moved).collect(),
        weight: reply.weight,
    })
}
