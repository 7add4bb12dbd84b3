//! What all the cases of a run share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::error::Result;
use crate::json;
use crate::protocol::Revision;
use crate::run_log::{Observations, Violation};
use crate::session::{Client, Ending, Session, Setup, Transcripts};
use crate::settings::Settings;
use crate::transport::{Launch, Launcher, Marker, StopBy, http};

/// How long a server gets to exit on EOF once it is known to ignore that.
const SHORT_EXIT_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) struct Context<'a> {
    pub settings: &'a Settings,
    pub launcher: Launcher,
    pub(super) http: http::Client,
    /// The quickest time from launch to an opening's reply.
    pub startup: Cell<Option<Duration>>,
    /// Whether only one copy of the server may run at a time.
    pub serial: Cell<bool>,
    pub authorization: RefCell<crate::rules::auth::Findings>,
    ignores_eof: Cell<bool>,
    unanswered_requests: RefCell<UnansweredRequests>,
    transcripts: Option<Rc<Transcripts>>,
    heavy_lists: std::sync::Arc<tokio::sync::Mutex<()>>,
}

/// For each revision and method, the params that got no usable reply, and the rule that has reported it.
pub(crate) type UnansweredRequests = HashMap<(Revision, String), Vec<(u64, &'static str)>>;

/// Stands for the opening of a later launch among the methods.
const OPENING: &str = "(opening)";

/// A live server, and how to start another like it.
pub(crate) struct Server {
    pub session: Session,
    pub launch: Launch,
    /// Whether it is opened when it starts.
    pub(super) opens: bool,
    /// It is a later launch whose lists have not been judged, and no step has sent what could change them.
    pub(super) is_untouched: Cell<bool>,
}

impl Server {
    /// Whether it was launched exactly as the user gave it.
    pub(crate) fn is_bare(&self) -> bool {
        is_bare(&self.launch)
    }

    /// Gives a violation the end of its stderr, and its last two frames.
    pub(super) fn add_evidence(&self, violation: &mut Violation) {
        let mut frames = self.session.recent_frames();
        violation.frames = frames.split_off(frames.len().saturating_sub(2));
        violation.stderr = self.session.stderr_lines();
    }
}

pub(super) fn is_bare(launch: &Launch) -> bool {
    launch.args.is_empty() && launch.env.is_empty()
}

/// Unique, and a plain word to a file system, a search index or a name check.
pub(super) fn nonce() -> String {
    format!(
        "n{:012x}",
        RandomState::new().hash_one(std::process::id()) >> 16
    )
}

impl<'a> Context<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Result<Self> {
        Ok(Self {
            settings,
            launcher: Launcher::prepare(
                &settings.target,
                Marker::new(&nonce()),
                settings.limits.message,
                settings.timeout,
            )?,
            http: http::Client::new(settings.limits.message, &settings.target.ca_certs)?,
            startup: Cell::new(None),
            serial: Cell::new(settings.jobs == 1),
            authorization: RefCell::default(),
            ignores_eof: Cell::new(false),
            unanswered_requests: RefCell::default(),
            transcripts: settings
                .transcripts
                .as_deref()
                .map(Transcripts::open)
                .transpose()?,
            heavy_lists: Default::default(),
        })
    }

    /// Reports what went wrong on our side while the cases ran.
    pub(crate) fn check(&self) -> Result<()> {
        self.launcher.check()?;
        let failure = self
            .transcripts
            .as_ref()
            .and_then(|folder| folder.failure());
        failure.map_or(Ok(()), Err)
    }

    /// A launch that adds nothing to the target.
    pub(crate) fn bare_launch(&self) -> Launch {
        self.launcher.bare_launch()
    }

    pub(crate) fn launch(
        &self,
        launch: Launch,
        revision: Revision,
        claimed: bool,
        client: Client,
    ) -> Result<Server> {
        let setup = Setup {
            revision,
            claimed,
            limits: self.settings.limits,
            timeout: self.settings.timeout,
            heavy_lists: self.heavy_lists.clone(),
            client,
            transcript: self
                .transcripts
                .as_ref()
                .map(|folder| folder.begin(&self.launcher.describe(), revision))
                .transpose()?,
        };
        Ok(Server {
            session: Session::new(self.launcher.launch(&launch)?, setup),
            launch,
            opens: true,
            is_untouched: Cell::new(false),
        })
    }

    /// Stops a server that has done its work, and takes what the rules found.
    pub(crate) async fn retire(&self, server: &Server) -> Observations {
        self.dismiss(server).await;
        server.session.take_observations()
    }

    /// Stops a server whose exit no step judges.
    pub(super) async fn dismiss(&self, server: &Server) -> Ending {
        let condition = server.session.condition();
        let ending = server.session.dismiss(self.exit_timeout()).await;
        self.ignores_eof.update(|known| known || ending.ignored_eof);
        if ending.obeyed && server.is_bare() && !condition.is_gone {
            server.session.observe_remains().await;
        }
        ending
    }

    /// Stops a server for a step.
    pub(super) async fn stop(&self, server: &Server, by: StopBy, time_limit: Duration) -> Ending {
        let ending = server.session.stop(by, time_limit).await;
        if ending.ignored_eof && time_limit >= self.settings.timeout {
            self.ignores_eof.set(true);
        }
        if by == StopBy::Eof && ending.obeyed && server.is_bare() {
            server.session.observe_remains().await;
        }
        ending
    }

    /// A signal that comes too soon could leave a lock or half a write behind.
    pub(super) fn exit_timeout(&self) -> Duration {
        if self.ignores_eof.get() {
            SHORT_EXIT_TIMEOUT
        } else {
            self.settings.timeout
        }
    }

    /// How long the first reply may take on a server that has been seen to start: `reply` on top of
    /// five times its best start-up, which allows for the other launches beside it.
    pub(crate) fn first_reply_timeout(&self, reply: Duration) -> Duration {
        let limit = self.settings.startup_timeout;
        self.startup
            .get()
            .map_or(limit, |startup| limit.min(startup * 5 + reply))
    }

    pub(crate) fn unanswered_requests(&self) -> UnansweredRequests {
        self.unanswered_requests.borrow().clone()
    }

    pub(crate) fn restore_unanswered_requests(&self, earlier: UnansweredRequests) {
        self.unanswered_requests.replace(earlier);
    }

    pub(crate) fn note_unanswered_opening(&self, revision: Revision, rule: &'static str) {
        self.note_unanswered_request(revision, OPENING, &Value::Null, rule);
    }

    pub(crate) fn unanswered_opening(&self, revision: Revision) -> Option<&'static str> {
        self.unanswered_request(revision, OPENING, &Value::Null)
    }

    /// Notes a request that got no usable reply, so that other built-in cases do not wait for it again.
    pub(crate) fn note_unanswered_request(
        &self,
        revision: Revision,
        method: &str,
        params: &Value,
        blocker: &'static str,
    ) {
        let mut unanswered_requests = self.unanswered_requests.borrow_mut();
        unanswered_requests
            .entry((revision, method.to_owned()))
            .or_default()
            .push((fingerprint(params), blocker));
    }

    /// The check that has already reported this request, or this method with several other params.
    pub(super) fn unanswered_request(
        &self,
        revision: Revision,
        method: &str,
        params: &Value,
    ) -> Option<&'static str> {
        let unanswered_requests = self.unanswered_requests.borrow();
        let known = unanswered_requests.get(&(revision, method.to_owned()))?;
        let is_general = known.iter().any(|(other, _)| *other != known[0].0);
        known
            .iter()
            .find(|(other, _)| is_general || *other == fingerprint(params))
            .map(|(_, blocker)| *blocker)
    }
}

/// Ignores `_meta`, and whether empty params are written out.
fn fingerprint(params: &Value) -> u64 {
    let members = params
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| *name != "_meta");
    json::fingerprint(
        &members
            .map(|(name, value)| (name.as_str(), value.clone()))
            .collect(),
    )
}
