//! One server that a test drives, request by request. As in a run, what happens is only logged here.

mod exchange;
mod seen;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, OnceCell};

use super::engine::on_engine_thread;
use super::log::Log;
use super::negotiate::{RevisionAttempt, open_or_retire};
use super::{authorize, contain};
use crate::error::Error;
use crate::plan::Selection;
use crate::protocol::ServerInfo;
use crate::run_log::Entry;
use crate::session::Client;
use crate::settings::{RevisionChoice, Settings};
use crate::steps::{Context, Server, Which};
use crate::transport::{Launch, StopBy, Upstream};
use crate::verdict::Stopped;

/// How long a server gets to exit on EOF. One that ignores that would cost each test a whole `--timeout`.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Why a request has no reply.
pub(crate) enum Lost {
    /// The server is at fault, and the log has that. These words are for when a baseline excuses it there.
    Fault(String),
    Error(Error),
}

impl From<Error> for Lost {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(crate) struct Running {
    server: Server,
    pub info: ServerInfo,
}

/// The server is started when it is first needed, and again after it has been lost.
pub(crate) struct Driven<'a> {
    context: &'a Context<'a>,
    selection: &'a Selection,
    log: Log,
    /// Every start uses this one, so that the server finds its files again.
    launch: OnceCell<Launch>,
    /// The client's capabilities and answers, as a case's `client` has them.
    script: RefCell<Value>,
    /// The latest server, which may be gone.
    latest: RefCell<Option<Rc<Running>>>,
    /// Held while it is started or stopped, since requests overlap.
    turn: Mutex<()>,
    /// The notifications and requests that it has sent.
    messages: RefCell<Vec<Value>>,
    notes: RefCell<Vec<String>>,
}

/// Everything that `work` has started is gone when this returns, however it ends.
pub(crate) fn drive(
    settings: &Settings,
    selection: &Selection,
    work: impl AsyncFnOnce(&Driven<'_>) + Send,
) -> Result<(), Stopped> {
    settings.note_secrets();
    on_engine_thread(|| async move {
        let context = Context::new(settings)?;
        let capabilities = json!({"sampling": {}, "elicitation": {}, "roots": {}});
        let driven = Driven {
            context: &context,
            selection,
            log: Log::new(&context),
            launch: OnceCell::new(),
            script: RefCell::new(json!({"capabilities": capabilities, "answers": {}})),
            latest: RefCell::default(),
            turn: Mutex::default(),
            messages: RefCell::default(),
            notes: RefCell::default(),
        };
        work(&driven).await;
        Ok(())
    })
}

impl Driven<'_> {
    fn timeout(&self) -> Duration {
        self.context.settings.timeout
    }

    fn client(&self) -> Client {
        Client::scripted(self.script.borrow().clone())
    }

    /// The server, unless the harness has stopped it. One that has died unnoticed still counts, so that this is found.
    fn running(&self) -> Option<Rc<Running>> {
        let latest = self.latest.borrow().clone()?;
        (!latest.server.session.condition().is_stopping).then_some(latest)
    }

    /// Sets what the client declares from the next start on.
    pub(crate) fn declare(&self, capabilities: Option<Map<String, Value>>) {
        if let Some(capabilities) = capabilities {
            self.script.borrow_mut()["capabilities"] = capabilities.into();
        }
    }

    /// The server's requests with this method get these results in turn, and then the last again.
    pub(crate) fn answer(&self, method: String, results: Vec<Value>) {
        let answers = results.into_iter().map(|result| json!({"result": result}));
        self.script.borrow_mut()["answers"][method] = answers.collect();
        self.renew_client();
    }

    fn renew_client(&self) {
        if let Some(running) = self.running() {
            running.server.session.play(self.client());
        }
    }

    /// Forgets what a test has scripted and seen, for the next one.
    pub(crate) fn reset(&self) {
        self.script.borrow_mut()["answers"] = json!({});
        self.renew_client();
        self.collect();
        self.messages.take();
    }

    pub(crate) async fn start(&self) -> Result<Rc<Running>, Lost> {
        let _turn = self.turn.lock().await;
        if let Some(running) = self.running() {
            return Ok(running);
        }
        self.collect();
        let running = Rc::new(self.open().await?);
        self.latest.replace(Some(running.clone()));
        if running.server.session.condition().is_stopping {
            return Err(Lost::Fault("the server did not list its tools".to_owned()));
        }
        Ok(running)
    }

    async fn prepared_launch(&self) -> Result<&Launch, Error> {
        let prepare = || async {
            let context = self.context;
            // A launcher such as `uv run` is warmed up only if the server fails to start, or each test would start it twice.
            if context.settings.target.sandbox.always && context.settings.target.url.is_none() {
                context.launcher.contain_all()?;
            } else {
                contain::enter_sandbox(context, &self.selection.cases).await?;
            }
            Ok(context.bare_launch())
        };
        self.launch.get_or_try_init(prepare).await
    }

    /// The stand-in for the server's upstream, if it has one. The server need not have started.
    pub(crate) async fn upstream(&self) -> Result<Option<Rc<Upstream>>, Error> {
        let launch = self.prepared_launch().await?;
        self.context.launcher.upstream(launch)
    }

    /// Also lists the tools, which is how the wire rules learn their output schemas.
    async fn open(&self) -> Result<Running, Lost> {
        let context = self.context;
        let (settings, launcher) = (context.settings, &context.launcher);
        let attempt = match &settings.revisions {
            RevisionChoice::Named(named) if named.len() == 1 => {
                RevisionAttempt::exactly(named[0], settings)
            }
            _ => RevisionAttempt::any_legacy(settings),
        };
        let launch = self.prepared_launch().await?;
        if !authorize::log_in(context, &self.log, &[attempt.revision]).await? {
            return Err(Lost::Fault("the login failed".to_owned()));
        }
        launcher
            .fetch_image(settings.startup_timeout, |_| {})
            .await?;
        loop {
            let transport = launcher.transport();
            let server = context.launch(launch.clone(), attempt.revision, false, self.client())?;
            let failed = match open_or_retire(context, &server, attempt).await {
                Ok(revision) => {
                    let mut info = server.introduction(revision);
                    context.read_lists(&server, &mut info, Which::First).await;
                    // What a runtime tries as it starts explains nothing once the server is up.
                    launch.take_refusals();
                    return Ok(Running { server, info });
                }
                Err(failed) => failed,
            };
            launcher.check()?;
            launcher.check_reachable(settings.startup_timeout).await?;
            if launcher.is_cold() {
                launcher.warm_up(launch, settings.startup_timeout).await?;
                continue;
            }
            // The server was not really tried if its image or its keys were missing, or if the URL speaks HTTP+SSE.
            let has_pulled = launcher
                .fetch_image(settings.startup_timeout, |_| {})
                .await?;
            if has_pulled
                || launcher.transport() != transport
                || contain::starts_with_keys(context, &failed).await?
            {
                continue;
            }
            let message = failed.violation.message.clone();
            self.latest.take();
            self.log.append(Entry::NotOpened(failed));
            return Err(Lost::Fault(message));
        }
    }

    pub(crate) async fn restart(&self, kills: bool) -> Result<(), Lost> {
        // A new session with the same process would let a test of what outlasts a restart pass unchecked.
        if !self.context.launcher.transport().has_own_process() {
            let fix = "close it and launch another, or test the restart over stdio";
            return Err(Error::new("a server at a URL cannot be restarted", fix).into());
        }
        self.settle().await?;
        self.stop(kills).await;
        self.start().await.map(drop)
    }

    pub(crate) async fn close(&self) -> Result<(), Lost> {
        self.settle().await?;
        self.stop(false).await;
        Ok(self.context.check()?)
    }

    async fn stop(&self, kills: bool) {
        let _turn = self.turn.lock().await;
        let Some(running) = self.running() else {
            return;
        };
        if kills {
            running
                .server
                .session
                .stop(StopBy::Kill, EXIT_TIMEOUT)
                .await;
        } else {
            running.server.session.dismiss(EXIT_TIMEOUT).await;
        }
    }
}
