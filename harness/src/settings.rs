//! Everything that a front can ask of the engine.

use std::path::PathBuf;
use std::time::Duration;

use crate::case::{Overrides, Suite};
use crate::gate::Gates;
use crate::options::Environment;
use crate::protocol::Revision;
use crate::secrets;
use crate::session::Limits;
use crate::transport::Target;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub target: Target,
    #[cfg(feature = "cli")]
    pub login: Option<crate::oauth::Options>,
    pub suites: Vec<Suite>,
    pub case_paths: Vec<PathBuf>,
    pub filter: Vec<String>,
    pub skip: Vec<String>,
    pub fail_on_skip: Vec<String>,
    /// Whether recorded cases may write to whatever store the server has.
    pub allows_writes: bool,
    pub revisions: RevisionChoice,
    pub gates: Gates,
    pub vars: Overrides,
    /// Those of `vars` that are not from the configuration, and so have to be for this very run.
    pub typed_vars: Vec<String>,
    /// What `${env.NAME}` in a case reads.
    pub environment: Environment,
    pub timeout: Duration,
    pub startup_timeout: Duration,
    /// Launches at once.
    pub jobs: usize,
    pub mode: Mode,
    pub limits: Limits,
    /// The folder for transcripts.
    pub transcripts: Option<PathBuf>,
    /// Gets the whole reply to each `call` step, unmasked. The run log keeps only the frames of findings.
    pub call_replies: Option<std::sync::mpsc::Sender<CallReply>>,
    /// Whether the first launch is opened by a client that answers sampling, elicitation and roots.
    pub answers_requests: bool,
    /// Whether one more launch may be made to recognise the SDK, which the core suite would otherwise show.
    pub asks_which_sdk: bool,
}

/// The reply to a `call` step.
pub(crate) struct CallReply {
    pub message: serde_json::Value,
    /// What the sandbox or the stand-in refused, if the reply may be due to that.
    pub refused: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RevisionChoice {
    /// The newest that the server speaks in each era.
    Newest,
    /// Every one that the server speaks.
    All,
    /// These, all of which it has to speak.
    Named(Vec<Revision>),
}

/// How cases are spread over launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// In as few launches as they allow.
    Packed,
    /// A fresh process for every case.
    Isolated,
    /// One launch, skipping what does not fit.
    Quick,
    /// One launch, which only opens, lists tools and shuts down.
    Smoke,
}

impl Mode {
    pub(crate) fn is_one_launch(self) -> bool {
        matches!(self, Self::Quick | Self::Smoke)
    }
}

impl Settings {
    /// `smoke` has the suite too, but runs only its shutdown.
    pub(crate) fn runs_core_suite(&self) -> bool {
        self.suites.contains(&Suite::Core) && self.mode != Mode::Smoke
    }

    /// Tells the masking of what the user gave. What cases add is noted as they run.
    pub(crate) fn note_secrets(&self) {
        secrets::note_command(&self.target.command, self.target.image.is_none());
        if let Some(image) = &self.target.image {
            secrets::note_command(&image.options, false);
        }
        for (name, value) in &self.target.env {
            secrets::note_private(name, value);
        }
        for (name, value) in self
            .target
            .headers
            .iter()
            .filter_map(|line| line.split_once(':'))
        {
            secrets::note_private(name, value.trim());
        }
        if let Some(url) = &self.target.url {
            secrets::note_url(url);
        }
        for example in &self.gates.probes.examples {
            secrets::note_example(&example.name, &example.value);
        }
        if let Some(script) = &self.gates.probes.reset {
            secrets::note_script(script);
        }
        for (name, value) in &self.vars {
            match value.as_str() {
                Some(text) => secrets::note(name, text),
                None => secrets::note_arguments([value.to_string()]),
            }
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        // A launch spends part of its life waiting, so even two cores keep four busy.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            target: Target::default(),
            #[cfg(feature = "cli")]
            login: None,
            suites: vec![Suite::Core],
            case_paths: Vec::new(),
            filter: Vec::new(),
            skip: Vec::new(),
            fail_on_skip: Vec::new(),
            allows_writes: false,
            revisions: RevisionChoice::Newest,
            gates: Gates::default(),
            vars: Overrides::new(),
            typed_vars: Vec::new(),
            environment: Environment::default(),
            timeout: Duration::from_secs(10),
            startup_timeout: Duration::from_secs(60),
            jobs: cores.clamp(4, 8),
            mode: Mode::Packed,
            limits: Limits::default(),
            transcripts: None,
            call_replies: None,
            answers_requests: false,
            asks_which_sdk: false,
        }
    }
}
