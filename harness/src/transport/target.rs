//! What is to be launched.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::environment::mentions_tmp;
use super::sandbox::Contained;
use super::{Folder, SandboxOptions, UpstreamOptions};
use crate::protocol::TransportKind;

/// The server under test.
#[derive(Clone, Debug, Default)]
pub(crate) struct Target {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub image: Option<Image>,
    pub env: Vec<(String, String)>,
    /// Variables that it does not inherit.
    pub withheld: Vec<OsString>,
    /// A folder that goes first on its PATH. As under `npx` and `uvx`, a package finds the commands of its dependencies.
    pub bin: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
    /// Its MCP endpoint. A command is then started once, and may be empty.
    pub url: Option<String>,
    /// What is spoken at the URL. `None` leaves that to be found out.
    pub transport: Option<TransportKind>,
    /// Each as `Name: value`.
    pub headers: Vec<String>,
    /// Files of certificate authorities to trust, beside the system's.
    pub ca_certs: Vec<PathBuf>,
    pub sandbox: SandboxOptions,
    pub upstream: UpstreamOptions,
}

impl Target {
    #[cfg(feature = "cli")]
    pub(super) fn with_env(env: &[(String, String)]) -> Self {
        Self {
            env: env.to_vec(),
            ..Self::default()
        }
    }

    /// Whether the harness starts the server. An image needs no command.
    pub(crate) fn is_launched(&self) -> bool {
        !self.command.is_empty() || self.image.is_some()
    }

    /// Whether its variables or arguments hold `${tmp}`, so that each launch gets an empty folder for its data.
    pub(crate) fn has_scratch_folder(&self) -> bool {
        let latest: HashMap<_, _> = self.env.iter().map(|(name, value)| (name, value)).collect();
        let options = self.image.iter().flat_map(|image| &image.options);
        latest.values().any(mentions_tmp) || self.command.iter().chain(options).any(mentions_tmp)
    }
}

/// What one launch adds to the target.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    pub args: Vec<String>,
    /// Laid over the target's; later entries win.
    pub env: Vec<(String, String)>,
    /// The folder that `${tmp}` names, made when it is first needed. Clones share it, so a restart
    /// and a case's other servers see the same data. It is removed with the last of them.
    pub folder: Rc<OnceCell<Folder>>,
    /// From a `Marker`.
    pub tag: String,
    /// Set if it starts in the sandbox. Clones share its scratch folders.
    pub contained: Option<Rc<Contained>>,
}

impl Launch {
    /// `None` if neither the case nor the target has asked for the folder.
    pub(crate) fn tmp(&self) -> Option<&Path> {
        self.folder.get().map(Folder::path)
    }
}

/// An image to run. The target's command then holds only the image's arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Image {
    pub name: String,
    pub engine: Option<OsString>,
    /// More options of the engine's `run`.
    pub options: Vec<OsString>,
}

#[test]
fn an_image_with_no_arguments_is_launched_and_a_bare_url_is_not() {
    let mut target = Target {
        url: Some("http://127.0.0.1:1/mcp".to_owned()),
        ..Target::default()
    };
    assert!(!target.is_launched());
    target.image = Some(Image::default());
    assert!(target.is_launched());
}
