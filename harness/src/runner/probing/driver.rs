//! The harness as the [`Driver`] of the crate `mcp-conform-probe`.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use mcp_conform_probe::{
    Blocked, Broken, Driver, Exchanged, Fault, Leak, Loss, LossKind, Manner, Pending, Ping, Reply,
    SHORTEST_SECRET, Traffic, Usage, Validity, is_traced,
};
use serde_json::{Map, Value};

use super::servers::Caller;
use super::upstream::Watch;
use super::validity;
use crate::clock::Stopwatch;
use crate::rules::{Violation, http};
use crate::run_log::RuleViolation;
use crate::runner::{Progress, engine};
use crate::secrets;
use crate::session::{Draft, Exchange, Session, TaskUse, WaitError};

/// The times that a call is sent again with the input that it asks for.
const MAX_ROUNDS: usize = 5;

/// The timeouts that a call gets while its requests fail.
const MAX_BACK_OFF_WAITS: usize = 2;

/// The request that went unanswered, and how.
type Unanswered = (Rc<Exchange>, WaitError);

fn tool_of(call: &Exchange) -> &str {
    call.request.params["name"].as_str().unwrap_or_default()
}

impl Caller<'_> {
    async fn exchange(&mut self, requests: &[(&'static str, Value)], manner: Manner) -> Traffic {
        let mut traffic = Traffic::default();
        let Some(server) = self.server.clone() else {
            return traffic;
        };
        let session = &server.session;
        let (_, written) = session.stderr_after(0);
        let task_use = match manner {
            Manner::AsTask => TaskUse::IfOffered,
            _ => TaskUse::IfRequired,
        };
        let fault = match manner {
            Manner::Failing(fault) => Some(fault),
            _ => None,
        };
        // The server is running, so a stand-in that it has is running too.
        let upstream = self
            .run
            .context
            .launcher
            .upstream(&server.launch)
            .ok()
            .flatten();
        let watch = upstream.map(|upstream| Watch::begin(upstream, fault));
        let ends_retries = async {
            match watch.as_ref().filter(|_| fault.is_some()) {
                Some(watch) => watch.end_endless_retries().await,
                None => std::future::pending().await,
            }
        };
        let send = |(method, params): &(&str, Value)| {
            session.call(
                Draft::new(method, Some(params.clone())),
                self.server_info,
                task_use,
            )
        };
        let mut calls: Vec<Rc<Exchange>> = requests.iter().map(send).collect();
        traffic
            .exchanges
            .resize_with(calls.len(), Exchanged::default);
        let waited = tokio::select! {
            biased;
            waited = self.wait(session, &mut calls, manner, watch.as_ref(), &mut traffic) => waited,
            () = ends_retries => Ok(()),
            () = engine::interruption() => Ok(()),
        };
        let scratch = self.scratch();
        for (call, exchanged) in calls.iter().zip(&mut traffic.exchanges) {
            let mut frames = call.frames();
            if let Some(watch) = watch.as_ref().filter(|_| calls.len() == 1) {
                watch.show_in(&mut frames);
            }
            exchanged.evidence = Some(Rc::new(frames));
            let Some(message) = call.reply() else {
                continue;
            };
            let error = message
                .error()
                .map(|it| Reply::of_error(it, scratch.as_deref()));
            exchanged.reply =
                error.or_else(|| Some(Reply::of_result(message.result()?, scratch.as_deref())));
            exchanged.leak = exchanged.reply.as_ref().and_then(leak);
            self.turned_away.remove(tool_of(call));
            self.answered.insert(tool_of(call).to_owned());
        }
        traffic.upstream = watch.iter().flat_map(Watch::requests).collect();
        if let Err(unanswered) = waited {
            traffic.loss = Some(
                self.diagnose(session, &calls, unanswered, watch.as_ref())
                    .await,
            );
        }
        (traffic.stderr, _) = session.stderr_after(written);
        let mut violations = self.sift(session.take_observations());
        let mut asked = session.server_initiated_after(0).into_iter();
        let is_request = |it: &Value| it.get("id").is_some() && it["method"] != "ping";
        self.was_asked
            .update(|was| was || asked.any(|it| is_request(&it.value)));
        session.forget_server_initiated();
        let refusals = self.launch.take_refusals();
        // A place that probing has made up is none that the user should open.
        let mut real = refusals.clone();
        real.retain(|it| !is_traced(&it.what));
        self.run.context.launcher.remark_on(&real);
        traffic.blocked = refusals
            .into_iter()
            .map(|it| Blocked {
                what: it.what,
                option: it.option,
                is_data: it.is_data,
            })
            .collect();
        if traffic.loss.is_some() {
            violations.extend(self.retire().await);
        }
        traffic.broken = self.for_the_engine(violations);
        traffic
    }

    async fn diagnose(
        &mut self,
        session: &Session,
        calls: &[Rc<Exchange>],
        (unanswered, how): Unanswered,
        watch: Option<&Watch>,
    ) -> Loss {
        let had_answered = calls.iter().all(|call| call.is_answered());
        let is_task_running = session.is_task_running(&unanswered);
        let no_reply = session.abort_and_diagnose(&unanswered, how).await;
        let mut is_cut_off = false;
        if no_reply
            .cause
            .is_some_and(|(rule, _)| rule.id == http::SERVES_THE_RUN.id)
        {
            for call in calls.iter().filter(|call| !call.is_answered()) {
                // A tool that never answered may only need another scope.
                is_cut_off |= self.answered.contains(tool_of(call));
                self.turned_away.insert(tool_of(call).to_owned());
            }
        }
        let kind = match how {
            _ if is_cut_off => LossKind::CutOff,
            _ if no_reply.cause.is_some() => LossKind::Explained,
            _ if had_answered => LossKind::AfterReply,
            WaitError::Timeout(_) if watch.is_some_and(|it| it.count() > 0) => LossKind::Waiting,
            WaitError::Timeout(_) if is_task_running => LossKind::StillWorking,
            WaitError::Timeout(_) => LossKind::TimedOut,
            _ => LossKind::Exited,
        };
        let mut violation = Violation {
            stderr: session.stderr_lines(),
            ..no_reply.violation("")
        };
        if let Some(watch) = watch {
            watch.show_in(&mut violation.frames);
        }
        Loss {
            kind,
            message: no_reply.message,
            evidence: Some(Rc::new(violation)),
        }
    }

    /// Before any call there is none to blame, so such violations go straight to the log.
    fn for_the_engine(&mut self, violations: Vec<RuleViolation>) -> Vec<Broken> {
        if !self.has_called {
            self.seen.violations.extend(violations);
            return Vec::new();
        }
        let broken = |RuleViolation { rule, violation }| Broken {
            rule,
            key: format!("{} {:?}", violation.subject, violation.effective_level()),
            message: violation.message.clone(),
            evidence: Rc::new(violation),
        };
        violations.into_iter().map(broken).collect()
    }

    /// In the stateless era a server asks for input with its reply, and the call is then made again.
    async fn follow_rounds(
        &self,
        session: &Session,
        call: &mut Rc<Exchange>,
    ) -> Result<(), Unanswered> {
        for _ in 0..MAX_ROUNDS {
            self.answered(session, call).await?;
            let Some(params) = self.next_round(call) else {
                return Ok(());
            };
            self.was_asked.set(true);
            let draft = Draft::new(&call.request.method, Some(params));
            *call = session.call(draft, self.server_info, TaskUse::IfRequired);
        }
        self.answered(session, call).await
    }

    fn next_round(&self, call: &Exchange) -> Option<Value> {
        let reply = call.reply()?;
        let result = reply
            .result()
            .filter(|it| it["resultType"] == "input_required")?;
        let (mut params, mut client) = (call.request.params.clone(), self.client());
        if let Some(requests) = result["inputRequests"].as_object() {
            let answer = |(key, request): (&String, &Value)| {
                Some((
                    key.clone(),
                    client.answer(request)?.get_mut("result")?.take(),
                ))
            };
            params["inputResponses"] = requests
                .iter()
                .map(answer)
                .collect::<Option<Map<_, _>>>()?
                .into();
        }
        if let Some(state) = result.get("requestState") {
            params["requestState"] = state.clone();
        }
        Some(params)
    }

    fn fence(&self, session: &Session) -> Rc<Exchange> {
        session.request(Draft::new(self.server_info.fence, None))
    }

    async fn answered(&self, session: &Session, exchange: &Rc<Exchange>) -> Result<(), Unanswered> {
        let reply = session
            .reply(exchange, self.run.context.settings.timeout)
            .await;
        reply.map(drop).map_err(|how| (exchange.clone(), how))
    }

    /// A call that backs off does not hang, so each request gives it more time.
    async fn wait_out(
        &self,
        session: &Session,
        call: &Rc<Exchange>,
        fault: Fault,
        watch: &Watch,
    ) -> Result<(), Unanswered> {
        let (timeout, mut waits) = match fault {
            Fault::Hang(wait) => (wait, 1),
            _ => (self.run.context.settings.timeout, MAX_BACK_OFF_WAITS),
        };
        loop {
            let earlier = watch.count();
            waits -= 1;
            match session.reply(call, timeout).await {
                Err(WaitError::Timeout(_)) if waits > 0 && watch.count() > earlier => {}
                reply => return reply.map(drop).map_err(|how| (call.clone(), how)),
            }
        }
    }

    /// Fills in how long each call took, and what became of a ping.
    async fn wait(
        &self,
        session: &Session,
        calls: &mut [Rc<Exchange>],
        manner: Manner,
        watch: Option<&Watch>,
        traffic: &mut Traffic,
    ) -> Result<(), Unanswered> {
        let started = Stopwatch::start();
        let first = calls.first().cloned();
        let first_reply = || first.as_ref()?.reply();
        let head_start = match manner {
            Manner::Plain | Manner::AsTask | Manner::Failing(_) => None,
            Manner::Pinged(length) | Manner::Pause(length) => Some(length),
            Manner::Cancelled(usual) => Some(usual / 4),
        };
        if let Some(length) = head_start
            && session.until(length, first_reply).await.is_err()
            && let Some(call) = calls.first()
        {
            if matches!(manner, Manner::Cancelled(_)) {
                session.cancel(call);
            }
            let (sent, ping) = (Stopwatch::start(), self.fence(session));
            self.answered(session, &ping).await?;
            let sequence = |exchange: &Exchange| exchange.answered_at().unwrap_or(u64::MAX);
            traffic.ping = Some(Ping {
                waited: sent.elapsed(),
                overtook: sequence(&ping) < sequence(call),
            });
        }
        if let (Manner::Failing(fault), Some(watch), Some(call)) = (manner, watch, calls.first()) {
            self.wait_out(session, call, fault, watch).await?;
        }
        for (call, exchanged) in calls.iter_mut().zip(&mut traffic.exchanges) {
            match manner {
                // Silence for longer than the call takes is the right answer.
                Manner::Cancelled(usual) => drop(session.until(usual * 5 / 4, first_reply).await),
                _ => self.follow_rounds(session, call).await?,
            }
            exchanged.elapsed = started.elapsed();
        }
        // So that a crash just after the reply counts against this call, and its stderr is in.
        self.answered(session, &self.fence(session)).await
    }
}

impl Driver for Caller<'_> {
    fn is_running(&self) -> bool {
        self.server.is_some()
    }

    fn can_start(&self) -> bool {
        !self.run.context.settings.mode.is_one_launch()
            && !self.has_failed_to_open
            && !self.is_interrupted()
    }

    fn can_restart(&self) -> bool {
        self.can_start() && self.run.context.launcher.transport().has_own_process()
    }

    fn start(&mut self, keeps_store: bool) -> Pending<'_, bool> {
        Box::pin(async move {
            self.has_called &= keeps_store;
            let started = tokio::select! {
                started = self.relaunch(keeps_store) => started,
                () = engine::interruption() => Ok(false),
            };
            started.unwrap_or_else(|error| {
                self.error = Some(error);
                false
            })
        })
    }

    fn stop(&mut self) -> Pending<'_, Vec<Broken>> {
        Box::pin(async {
            // A call may still be in flight, and how the server ends is then not its fault.
            if engine::is_interrupted() {
                self.server = None;
            }
            let violations = self.retire().await;
            self.for_the_engine(violations)
        })
    }

    fn send(
        &mut self,
        requests: Vec<(&'static str, Value)>,
        manner: Manner,
    ) -> Pending<'_, Traffic> {
        Box::pin(async move {
            self.has_called |= !requests.is_empty();
            // A later refusal may be of wrong arguments, and a restart would lose what earlier calls have made.
            let is_first = requests.iter().any(|(_, params)| {
                params["name"]
                    .as_str()
                    .is_some_and(|it| !self.answered.contains(it))
            });
            let mut traffic = self.exchange(&requests, manner).await;
            // A tool may be the first to say that a key is missing. One is then made up, and the call made again.
            let launcher = &self.run.context.launcher;
            let mut failures = traffic
                .exchanges
                .iter()
                .filter_map(|it| it.reply.as_ref()?.failure());
            if is_first
                && self.launch.is_contained()
                && self.can_restart()
                && failures.any(|it| launcher.learn_keys(it))
                && self.start(true).await
            {
                let earlier = std::mem::take(&mut traffic.broken);
                traffic = self.exchange(&requests, manner).await;
                traffic.broken.extend(earlier);
            }
            traffic
        })
    }

    fn validate(&self, schema: &Value, value: &Value) -> Validity {
        validity::of(schema, value, self.run.context.settings.limits.schemas)
    }

    fn scratch(&self) -> Option<String> {
        Some(self.launch.tmp()?.to_str()?.to_owned())
    }

    fn watched(&self) -> Vec<PathBuf> {
        let scratch = self.scratch().unwrap_or_default();
        let paths = self.run.context.settings.gates.probes.watch.iter();
        paths
            .map(|path| {
                path.to_str()
                    .map_or(path.clone(), |it| it.replace("${tmp}", &scratch).into())
            })
            .collect()
    }

    fn writable(&self) -> Vec<PathBuf> {
        self.launch.scratch_folders()
    }

    fn usage(&self) -> Option<Usage> {
        let (memory, descriptors, processor) = self.server.as_ref()?.session.usage()?;
        Some(Usage {
            memory,
            descriptors,
            processor,
        })
    }

    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn is_interrupted(&self) -> bool {
        self.error.is_some() || engine::is_interrupted()
    }

    fn announce(&self, done: usize, total: usize, doing: &str) {
        self.run.meter.observer()(Progress { done, total, doing });
    }
}

fn leak(reply: &Reply) -> Option<Leak> {
    let (text, span) = reply.strings().into_iter().find_map(|text| {
        let mut spans = secrets::given_spans(text).into_iter();
        Some((text, spans.find(|span| span.len() >= SHORTEST_SECRET)?))
    })?;
    let line = secrets::mask(text[..span.start].rsplit('\n').next().unwrap_or_default());
    let tail = &line[line.ceil_char_boundary(line.len().saturating_sub(40))..];
    let whole_words = tail.find(' ').filter(|_| tail.len() < line.len());
    let before = if reply.is_private() {
        ""
    } else {
        &tail[whole_words.unwrap_or(0)..]
    };
    Some(Leak {
        before: before.to_owned(),
        length: text[span.clone()].chars().count(),
        variable: secrets::variable_holding(&text[span]),
    })
}
