//! What is to be launched.

use std::ffi::OsString;
use std::path::PathBuf;

/// The server under test.
#[derive(Clone, Debug, Default)]
pub(crate) struct Target {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub image: Option<Image>,
    pub env: Vec<(String, String)>,
    /// Variables that it does not inherit.
    pub withheld: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    /// Its Streamable HTTP endpoint. A command is then started once, and may be empty.
    pub url: Option<String>,
    /// Each as `Name: value`.
    pub headers: Vec<String>,
}

/// What one launch adds to the target.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    pub args: Vec<String>,
    /// Laid over the target's; later entries win.
    pub env: Vec<(String, String)>,
    /// The case's `${tmp}`, which the server has to be able to reach.
    pub tmp: Option<PathBuf>,
    /// From a `Marker`.
    pub tag: String,
}

/// An image to run. The target's command then holds only the image's arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Image {
    pub name: String,
    pub engine: Option<OsString>,
    /// More options of the engine's `run`.
    pub options: Vec<OsString>,
}
