//! Starting, opening and stopping the servers of a case.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::Server;
use super::context::is_bare;
use super::later_launch::{NotOpened, blame};
use super::no_reply::Waiter;
use super::scope::{Flow, Halt, Scope};
use super::surroundings::extend;
use crate::case::{Input, MAIN, StartStep, StopStep};
use crate::pattern::Pattern;
use crate::protocol::{ListKind, ServerInfo, TaskSupport};
use crate::run_log::Violation;
use crate::session::{Client, ListFailure};
use crate::text;
use crate::transport::{Exit, Launch, StopBy};

pub(super) struct Processes<'a> {
    waiter: Waiter<'a>,
    /// The case's own, to which a `start` step adds its `args` and `env`.
    launch: &'a Launch,
    client: Client,
    /// An opened server of another batch, which a `start` step takes instead of launching one.
    peer: Option<Rc<Server>>,
    lost_copy: RefCell<Option<Violation>>,
}

impl<'a> Processes<'a> {
    pub(super) fn new(
        waiter: Waiter<'a>,
        launch: &'a Launch,
        client: Client,
        peer: Option<Rc<Server>>,
    ) -> Self {
        Self {
            waiter,
            launch,
            client,
            // Another batch's server has another stand-in, or none.
            peer: peer.filter(|_| waiter.case.upstream.is_none()),
            lost_copy: RefCell::default(),
        }
    }

    /// Takes `shared_server` for `main`, or else starts that.
    pub(super) async fn begin(
        &self,
        shared_server: Option<Rc<Server>>,
        scope: &mut Scope<'_>,
    ) -> Flow {
        let Waiter { case, servers, .. } = self.waiter;
        if let Some(server) = shared_server {
            let is_modern = self.waiter.server_info.revision.is_modern();
            if is_modern && !self.waiter.context.settings.answers_requests {
                server.session.play(self.client.clone());
            }
            servers.insert(MAIN, server);
        } else if case.starts_main {
            self.launch(MAIN, self.launch.clone(), case.opens_main, scope)
                .await?;
        }
        if case.input == Input::Invalid
            && let Some(main) = servers.get(MAIN)
        {
            main.session.note_invalid_input();
        }
        Ok(())
    }

    pub(super) fn release_peer(&self) {
        if let Some(peer) = &self.peer {
            self.waiter.servers.release(peer);
        }
    }

    /// Why a second copy did not open, where the case allows for a server that cannot run twice.
    pub(super) fn take_lost_copy(&self) -> Option<Violation> {
        self.lost_copy.take()
    }

    pub(super) async fn start(&self, step: &StartStep, scope: &mut Scope<'_>) -> Flow {
        let (name, servers) = (&step.name, self.waiter.servers);
        if servers.running(name).is_ok() {
            return Err(format!("the server `{name}` is running already; stop it first").into());
        }
        let launch = extend(self.launch, &step.args, &step.env, &scope.variables)?;
        match &self.peer {
            Some(peer) if step.open && is_bare(&launch) => servers.insert(name, peer.clone()),
            _ => self.launch(name, launch, step.open, scope).await?,
        }
        if step.open {
            scope.note_judged();
        }
        Ok(())
    }

    async fn launch(&self, name: &str, launch: Launch, opens: bool, scope: &mut Scope<'_>) -> Flow {
        let (context, servers) = (self.waiter.context, self.waiter.servers);
        // With other arguments the server may speak other revisions, so it is not held to those that it named before.
        let claimed = is_bare(&launch);
        if !claimed {
            self.needs_process("starts the server with its own `args` or `env`")?;
        }
        let revision = self.waiter.server_info.revision;
        let mut server = context.launch(launch, revision, claimed, self.client.clone())?;
        server.opens = opens;
        let server = Rc::new(server);
        servers.insert(name, server.clone());
        if !opens {
            return Ok(());
        }
        // The case has sent nothing yet, so its unusual input is no excuse for what goes wrong here.
        if self.waiter.case.input != Input::Ordinary {
            server.session.enter_case(None, false);
        }
        let time_limit = self.waiter.watchdog(&server, &scope.step);
        let flow = match server.open(revision, time_limit).await {
            Ok(()) => self.read_lists(&server, scope).await,
            Err(failed) => Err(self.not_opened(name, &server, *failed, scope)),
        };
        servers.enter(&server);
        flow
    }

    /// Skips a case that `does` what a session at a URL cannot.
    fn needs_process(&self, does: &str) -> Flow {
        if self.waiter.context.launcher.transport().has_own_process() {
            return Ok(());
        }
        let why = format!("it {does}, and all cases share the server at a URL");
        Err(Halt::not_applicable(why))
    }

    /// Reads the lists of a server that has just been opened, as far as the rules need them.
    async fn read_lists(&self, server: &Server, scope: &Scope<'_>) -> Flow {
        let (case, first) = (self.waiter.case, self.waiter.server_info);
        let is_like_the_first = server.is_like_the_first()
            && case.client.is_none()
            && !self.may_follow_invalid_input(server);
        let needs_tools = case.calls_tools() && binds_results(first);
        // A user's case may be about a call that no list precedes, so nothing is listed for it without need.
        let must_list = needs_tools || (case.is_built_in() && !scope.step.has_or_skip);
        if is_like_the_first && must_list {
            let listed = self.waiter.context.judge_lists(server, first).await;
            return listed.map_err(Halt::blocked_by);
        }
        // A restarted server may offer what the case has stored.
        let has_restarted = self.waiter.servers.has_restarted();
        server.is_untouched.set(is_like_the_first && !has_restarted);
        // The case is not about the list. If this ends the server, its first step will say so.
        if needs_tools
            && let Err(ListFailure::NoReply(exchange, _)) = server
                .session
                .list(ListKind::Tools, scope.step.timeout)
                .await
        {
            exchange.release();
        }
        Ok(())
    }

    /// At a URL the cases with invalid input run last, on the one server, which an earlier one may have brought down.
    fn may_follow_invalid_input(&self, server: &Server) -> bool {
        self.waiter.case.input == Input::Invalid && !server.session.transport().has_own_process()
    }

    fn not_opened(
        &self,
        name: &str,
        server: &Server,
        failed: NotOpened,
        scope: &mut Scope<'_>,
    ) -> Halt {
        let defers = self.waiter.defers_to_rules(server);
        if failed.failed_rule.is_some() || (defers && failed.was_turned_away) {
            return Halt::blocked_by(blame(server, failed));
        }
        if defers && !scope.step.has_or_skip {
            if self.may_follow_invalid_input(server) {
                let why = "the server has not opened since it was sent invalid input";
                return Halt::not_exercised(why);
            }
            return Halt::blocked_by(blame(server, failed));
        }
        let cause = failed.violation;
        // Under `orSkip` the wait is too brief for silence to mean anything.
        if defers && !failed.is_timeout && server.session.transport().has_own_process() {
            self.lost_copy.replace(Some(Violation {
                stderr: server.session.stderr_lines(),
                ..cause.clone()
            }));
        }
        let message = format!("`{name}` did not open: {}", cause.message);
        let violation = scope.violation_by(server, name, message, cause.frames);
        scope.violations.push(violation);
        Halt::NoReply
    }

    /// Judges the lists of a launch that a built-in case has opened in its own way. False if it is not open.
    pub(super) async fn judge_own_opening(&self) -> bool {
        let Some(main) = self.waiter.servers.get(MAIN) else {
            return false;
        };
        let condition = main.session.condition();
        if !condition.is_ready || condition.is_gone {
            return false;
        }
        if main.is_like_the_first() && !condition.sent_invalid_input {
            main.session.enter_case(None, false);
            // The case has ended, so a server that is lost here blocks nothing.
            let first = self.waiter.server_info;
            let _ = self.waiter.context.judge_lists(&main, first).await;
        }
        true
    }

    pub(super) async fn stop(&self, step: &StopStep, scope: &mut Scope<'_>) -> Flow {
        let server = self.waiter.servers.running(&step.name)?;
        let (context, session) = (self.waiter.context, &server.session);
        let (by_eof, time_limit) = (step.by == StopBy::Eof, scope.step.timeout);
        if !by_eof || step.expect.is_some() {
            self.needs_process("watches or signals the server's process")?;
        }
        needs_term(step.by, session.has_term())?;
        if step.drain {
            self.waiter.drain(&server, scope).await?;
        }
        let in_flight = session.pending_requests();
        // A server owes nothing to requests that are cut off, not even a whole line.
        if !in_flight.is_empty() {
            session.note_stop_with_requests_pending();
        }
        let ending = match &step.expect {
            None if by_eof => {
                let time_limit = context.exit_timeout().min(time_limit);
                context.stop(&server, step.by, time_limit).await
            }
            // A server that lingers for a reply to its own request would cost the whole watchdog.
            Some(expect) if by_eof && is_only_about_answers(expect) => {
                let owed = in_flight.iter();
                join_all(owed.map(|it| session.reply_after_eof(it, time_limit))).await;
                context.dismiss(&server).await
            }
            _ => context.stop(&server, step.by, time_limit).await,
        };
        let Some(expect) = &step.expect else {
            return Ok(());
        };
        let unanswered = in_flight.iter().filter(|it| !it.is_answered()).count();
        let outcome = json!({
            "exited": ending.obeyed,
            "status": status_of(ending.exit),
            "stderr": session.stderr(),
            "unanswered": unanswered,
        });
        scope.expect("stop", &outcome, expect, |violation| {
            server.add_evidence(violation);
            // The diff alone would not say what happened.
            let pointer = &violation.differences[0].pointer;
            if pointer == "/exited" && !ending.obeyed {
                let means = if by_eof { "its stdin was closed" } else { "the signal" };
                let waited = text::duration(time_limit);
                violation.message = format!("timeout: the server was still running {waited} after {means}");
                violation.frames.clear();
            } else if pointer == "/unanswered" {
                let (all, exit) = (in_flight.len(), ending.exit);
                violation.message = format!(
                    "{unanswered} of {all} requests in flight were never answered; the server {exit}"
                );
            }
        })
    }

    pub(super) async fn restart(&self, name: &str, scope: &mut Scope<'_>) -> Flow {
        self.needs_process("restarts the server")?;
        let Some(server) = self.waiter.servers.get(name) else {
            return Err(format!("the server `{name}` was never started").into());
        };
        if !server.session.condition().is_stopping {
            self.waiter.drain(&server, scope).await?;
            let context = self.waiter.context;
            let time_limit = context.exit_timeout().min(scope.step.timeout);
            context.stop(&server, StopBy::Eof, time_limit).await;
        }
        self.launch(name, server.launch.clone(), server.opens, scope)
            .await?;
        scope.note_judged();
        Ok(())
    }
}

/// Whether a tool says what its results are like. The rules can hold a process to that only if it has listed its tools, as for a host.
fn binds_results(server_info: &ServerInfo) -> bool {
    server_info.definitions(ListKind::Tools).any(|tool: Value| {
        let promise = tool.get("outputSchema").or(tool["_meta"].get("ui"));
        promise.is_some() || TaskSupport::of(&tool) != TaskSupport::Forbidden
    })
}

fn is_only_about_answers(expect: &Pattern) -> bool {
    let about_the_exit = ["exited", "status", "stderr"];
    expect.mentions("unanswered") && !about_the_exit.iter().any(|name| expect.mentions(name))
}

pub(super) fn status_of(exit: Exit) -> Option<i32> {
    match exit {
        Exit::Status(status) => Some(status),
        _ => None,
    }
}

/// Skips a case that sends TERM where there is none. A kill in its place would test something else.
pub(super) fn needs_term(by: StopBy, has_term: bool) -> Flow {
    if by == StopBy::Term && !has_term {
        let why = "it sends TERM, and Windows has no TERM";
        return Err(Halt::not_applicable(why));
    }
    Ok(())
}
