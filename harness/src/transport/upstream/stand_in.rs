//! The stand-ins of a run, one for each launch, in the harness's own terms.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use mcp_conform_upstream::{
    Authority, Entry, Exchange, Otherwise, Ports, Recorder, Recording, Redirection, Reply,
    Response, Secrets, Source, StandIn, Unanswered, UrlPattern,
};
use serde_json::{Value, json};

use super::UPSTREAM_REMARK;
use crate::error::{Error, Result};
use crate::files::{self, Existing};
use crate::run_log::{Direction, Frame, Violation};
use crate::transport::{Folder, Launch, Target, environment, http};
use crate::{secrets, text};

/// How many exchanges a finding shows.
const SHOWN: usize = 3;

pub(crate) const SECRETS: Secrets = Secrets {
    is_secret: secrets::is_secret_member,
    mask: secrets::mask_credentials,
};

/// What all the stand-ins of a run share.
pub(crate) struct Upstreams {
    recording: Option<Arc<Recording>>,
    recorder: Option<(Arc<Recorder>, PathBuf)>,
    makes_up_replies: bool,
    /// What answers a launch that belongs to no case, if the run's cases have scripts.
    opening_script: OnceCell<Vec<Entry>>,
    /// Made for the first launch in the sandbox.
    trust: OnceCell<Rc<Trust>>,
    started: RefCell<Vec<Weak<Upstream>>>,
    notes: Rc<RefCell<Notes>>,
}

struct Trust {
    authority: Arc<Authority>,
    redirection: Redirection,
    _folder: Folder,
}

/// What no finding has told.
#[derive(Default)]
struct Notes {
    refused: BTreeSet<String>,
    distrusting: BTreeSet<String>,
}

/// The stand-in of one launch, and of its restarts.
pub(crate) struct Upstream {
    pub stand_in: StandIn,
    trust: Rc<Trust>,
    /// What becomes of a request that nothing answers, in a case with no script.
    otherwise: Otherwise,
    /// The URLs of the script and the recording, which tell the ports that carry HTTP.
    urls: RefCell<BTreeSet<String>>,
    notes: Rc<RefCell<Notes>>,
}

/// The error says what is wrong with an entry of a script.
pub(crate) fn check_entry(entry: &Value) -> Result<(), String> {
    Entry::from_json(entry).map(drop)
}

pub(crate) fn check_url_pattern(pattern: &str) -> Result<(), String> {
    UrlPattern::parse(pattern).map(drop)
}

impl Upstreams {
    pub(crate) fn new(target: &Target) -> Result<Self> {
        let replay = target.upstream.replay.as_deref();
        let recorder = match &target.upstream.record {
            Some(path) => {
                admit(path)?;
                let recorder = Recorder::new(http::passing_on(&target.ca_certs)?, SECRETS);
                Some((Arc::new(recorder), path.clone()))
            }
            None => None,
        };
        Ok(Self {
            recording: replay.map(read).transpose()?.map(Arc::new),
            recorder,
            makes_up_replies: target.upstream.makes_up_replies,
            opening_script: OnceCell::new(),
            trust: OnceCell::new(),
            started: RefCell::default(),
            notes: Rc::default(),
        })
    }

    pub(crate) fn script_openings(&self, entries: &[Value]) {
        let entries = entries.iter().flat_map(Entry::from_json);
        self.opening_script
            .get_or_init(|| entries.filter(Entry::succeeds).collect());
    }

    pub(crate) fn start(&self, root: &Folder) -> Result<Rc<Upstream>> {
        let failed = |error| {
            Error::new(
                format!("cannot start the stand-in for the server's upstream: {error}"),
                "check that TMPDIR is writable, and that the loopback interface is up",
            )
        };
        let trust = match self.trust.get() {
            Some(trust) => trust,
            None => {
                let trust = Trust::new(root).map_err(failed)?;
                self.trust.get_or_init(|| Rc::new(trust))
            }
        };
        let otherwise = match &self.recorder {
            Some((recorder, _)) => Otherwise::Record(recorder.clone()),
            None => Otherwise::Refuse,
        };
        let script = self
            .opening_script
            .get()
            .filter(|_| self.recorder.is_none());
        let at_first = if self.makes_up_replies || script.is_some() {
            Otherwise::MakeUp(Response::json(200, &json!({})))
        } else {
            otherwise.clone()
        };
        let (authority, recording) = (trust.authority.clone(), self.recording.clone());
        let recorded = self.recording.iter().flat_map(|recording| recording.urls());
        let upstream = Rc::new(Upstream {
            stand_in: StandIn::start(authority, recording, at_first).map_err(failed)?,
            trust: trust.clone(),
            otherwise,
            urls: RefCell::new(recorded.map(str::to_owned).collect()),
            notes: self.notes.clone(),
        });
        upstream
            .stand_in
            .set_script(script.cloned().unwrap_or_default());
        self.started.borrow_mut().push(Rc::downgrade(&upstream));
        Ok(upstream)
    }

    pub(crate) fn finish(&self) -> Result<Vec<String>> {
        for running in self.started.take().iter().filter_map(Weak::upgrade) {
            running.leave_notes();
        }
        let notes = self.notes.take();
        let listed = |hosts: BTreeSet<String>| text::some_of(&hosts.iter().collect::<Vec<_>>(), 5);
        let mut remarks = Vec::new();
        if !notes.refused.is_empty() {
            remarks.push(format!(
                "{UPSTREAM_REMARK} refused requests to {}, as neither a case's `upstream` nor `--upstream` has a reply for them",
                listed(notes.refused)
            ));
        }
        if !notes.distrusting.is_empty() {
            remarks.push(format!(
                "{UPSTREAM_REMARK} was not trusted as {}, so those requests were not tested. Have the server's HTTP client trust SSL_CERT_FILE",
                listed(notes.distrusting)
            ));
        }
        if let Some((recorder, path)) = &self.recorder {
            remarks.extend(write(recorder, path)?);
        }
        Ok(remarks)
    }
}

impl Trust {
    fn new(root: &Folder) -> std::io::Result<Self> {
        let (authority, folder) = (Authority::new()?, root.subfolder("upstream-")?);
        Ok(Self {
            redirection: Redirection::write(&authority, folder.path())?,
            authority: Arc::new(authority),
            _folder: folder,
        })
    }
}

fn read(path: &Path) -> Result<Recording> {
    Recording::read(path, SECRETS).map_err(|why| {
        Error::new(
            format!("{} {why}", path.display()),
            "give `--upstream` a file from `--record-upstream`, a browser's network panel or mitmproxy's `hardump`",
        )
    })
}

/// A slip of the hand must not replace a case or the server's source.
fn admit(path: &Path) -> Result<()> {
    let has_contents = path
        .metadata()
        .is_ok_and(|file| file.is_file() && file.len() > 0);
    if has_contents && read(path).is_err() {
        return Err(Error::new(
            format!("{} exists, and is no HAR file", path.display()),
            "give `--record-upstream` a file of its own",
        ));
    }
    files::require_writable(path)
}

fn write(recorder: &Recorder, path: &Path) -> Result<Vec<String>> {
    let name = path.display();
    let failures = recorder.failures();
    let causes: BTreeSet<_> = failures.iter().take(5).collect();
    let mut remarks: Vec<_> = causes
        .iter()
        .map(|(host, why)| {
            format!("{UPSTREAM_REMARK} could not pass a request on to {host}: {why}")
        })
        .collect();
    // A run with no network must not cost a good recording.
    if recorder.count() == failures.len() {
        remarks.push(format!(
            "{UPSTREAM_REMARK} had no exchange to record, so {name} was not written"
        ));
        return Ok(remarks);
    }
    let har = recorder.to_har().map_err(|why| {
        Error::new(
            format!("the recording for {name} {why}"),
            "record fewer cases to one file",
        )
    })?;
    files::write_atomically(path, &har, Existing::Replace)?;
    let count = text::count(recorder.count(), "request");
    remarks.push(format!(
        "{UPSTREAM_REMARK} wrote {count} to {name}, without credentials and cookies. The replies are real data, so read it before you share it"
    ));
    Ok(remarks)
}

impl Upstream {
    pub(crate) fn port(&self) -> u16 {
        self.stand_in.port()
    }

    /// The variables that lead here. `variables` are those that the launch is given otherwise.
    pub(crate) fn redirection(
        &self,
        target: &Target,
        launch: &Launch,
        variables: &[(String, String)],
    ) -> Vec<(String, OsString)> {
        // Any of these may hold a URL that the server is to call.
        let mut ports = Ports::new(target.sandbox.ports.iter().copied());
        let inherited = std::env::vars_os().map(|(_, value)| value);
        for word in inherited.chain(target.command.iter().cloned()) {
            ports.learn_from(&word.to_string_lossy());
        }
        let values = variables.iter().map(|(_, value)| value);
        for text in values.chain(&launch.args).chain(self.urls.borrow().iter()) {
            ports.learn_from(text);
        }
        let current = |name: &str| environment::lookup(variables, name);
        let redirection = &self.trust.redirection;
        redirection.variables(self.port(), &ports, current)
    }

    /// Readies it for the case or test with this name. With a script, nothing is passed on.
    /// The error says what is wrong with the script.
    pub(crate) fn begin(&self, name: String, script: Option<&[Value]>) -> Result<(), String> {
        self.leave_notes();
        self.stand_in.turn_page(name);
        self.stand_in.set_script(Vec::new());
        self.stand_in.set_otherwise(match script {
            Some(_) => Otherwise::Refuse,
            None => self.otherwise.clone(),
        });
        let mut entries = script.unwrap_or_default().iter().rev();
        entries.try_for_each(|entry| self.add(entry))
    }

    /// Puts an entry ahead of the script's others.
    pub(crate) fn add(&self, entry: &Value) -> Result<(), String> {
        self.stand_in.add(Entry::from_json(entry)?);
        self.urls
            .borrow_mut()
            .extend(entry["url"].as_str().map(str::to_owned));
        Ok(())
    }

    /// Ends what [`Self::begin`] began, for a server that goes on to other work.
    pub(crate) fn end(&self) {
        self.stand_in.set_script(Vec::new());
    }

    /// The hosts that it has refused for want of any script or recording.
    pub(crate) fn unscripted_hosts(&self) -> Vec<String> {
        if !self.urls.borrow().is_empty() {
            return Vec::new();
        }
        self.stand_in.refused_hosts()
    }

    /// How many requests there have been.
    pub(crate) fn mark(&self) -> usize {
        self.stand_in.mark()
    }

    /// The host of the last request after `mark` that got a made-up reply.
    pub(crate) fn made_up_for(&self, mark: usize) -> Option<String> {
        self.last_host(mark, Source::MadeUp)
    }

    /// The same for one that was refused.
    pub(crate) fn refused_for(&self, mark: usize) -> Option<String> {
        self.last_host(mark, Source::Refused)
    }

    fn last_host(&self, mark: usize, source: Source) -> Option<String> {
        let exchanges = self.stand_in.since(mark);
        let last = exchanges.iter().rfind(|it| it.source == source)?;
        Some(last.request.host().to_owned())
    }

    /// The requests after `mark` that fit, as a step matches them.
    pub(crate) fn requests(
        &self,
        mark: usize,
        method: Option<&str>,
        url: &str,
    ) -> Result<Vec<Value>, String> {
        let pattern = UrlPattern::parse(url)?;
        let exchanges = self.stand_in.since(mark);
        if exchanges.len() < self.mark() - mark {
            return Err(
                "the server has made more requests than the 16 MiB that are kept".to_owned(),
            );
        }
        let requests = exchanges.iter().map(|exchange| &exchange.request);
        Ok(requests
            .filter(|request| method.is_none_or(|it| it.eq_ignore_ascii_case(&request.method)))
            .filter(|request| pattern.matches(&request.url))
            .map(|request| request.to_json())
            .collect())
    }

    /// The last few exchanges after `mark`.
    pub(crate) fn frames(&self, mark: usize) -> Vec<Frame> {
        let exchanges = self.stand_in.since(mark);
        let shown = &exchanges[exchanges.len().saturating_sub(SHOWN)..];
        shown
            .iter()
            .flat_map(|exchange| frames_of(exchange))
            .collect()
    }

    /// A violation for each request to a listed host that nothing has answered since this was last asked.
    pub(crate) fn take_unanswered(&self) -> Vec<Violation> {
        let unanswered = self.stand_in.take_unanswered().into_iter();
        unanswered
            .map(|Unanswered { request, nearest }| {
                let line = SECRETS.remove_from(&request).line();
                let request = text::clip(&line, 400);
                let message = format!("nothing answers {request}. The nearest entry is {nearest}");
                Violation::new("upstream", message)
                    .hint("Correct the request that the server makes, or else add it to the script or the recording")
            })
            .collect()
    }

    fn leave_notes(&self) {
        let mut notes = self.notes.borrow_mut();
        notes.refused.extend(self.stand_in.refused_hosts());
        notes.distrusting.extend(self.stand_in.distrusting_hosts());
        for unanswered in self.stand_in.take_unanswered() {
            let line = SECRETS.remove_from(&unanswered.request).line();
            notes.refused.insert(text::clip(&line, 200).into_owned());
        }
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.leave_notes();
    }
}

impl std::fmt::Debug for Upstream {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "the stand-in on port {}", self.port())
    }
}

/// Headers are left out, since that is where credentials are. So is the body of a real reply, which is the user's data.
fn frames_of(
    Exchange {
        request,
        reply,
        source,
    }: &Exchange,
) -> [Frame; 2] {
    let request = SECRETS.remove_from(request);
    let asked = format!("{} {}", request.line(), request.text());
    let answered = match reply {
        Reply::Response(response) if *source == Source::Real => response.status.to_string(),
        Reply::Response(response) => {
            format!(
                "{} {}",
                response.status,
                String::from_utf8_lossy(&response.body)
            )
        }
        Reply::Reset => "(the connection is reset)".to_owned(),
        Reply::Hang => "(no reply)".to_owned(),
    };
    [
        Frame::new(Direction::ToUpstream, asked.trim_end()),
        Frame::new(Direction::FromUpstream, answered.trim_end()),
    ]
}
