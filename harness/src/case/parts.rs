//! What both a case and its steps are made of.

use crate::pattern::{RenderError, Template, Variables};
use crate::protocol::{Level, Revision, Revisions, TransportKind};

/// Names and values of environment variables.
pub(crate) type Environment = Vec<(Template, Template)>;

#[derive(Debug)]
pub(crate) enum Chunk {
    Text(Template),
    Bytes(Vec<u8>),
}

impl Chunk {
    pub(crate) fn render(&self, variables: &Variables) -> Result<Vec<u8>, RenderError> {
        match self {
            Self::Text(text) => text.render_text(variables).map(String::into_bytes),
            Self::Bytes(bytes) => Ok(bytes.clone()),
        }
    }
}

/// A level that can differ by revision. Later entries win.
#[derive(Clone, Debug, Default)]
pub(crate) struct Levels(pub(super) Vec<(Revisions, Level)>);

impl Levels {
    pub(crate) fn at(&self, revision: Revision) -> Option<Level> {
        self.0
            .iter()
            .rev()
            .find(|(revisions, _)| revisions.contains(revision))
            .map(|(_, level)| *level)
    }
}

/// What a case or a step needs in order to run.
#[derive(Clone, Debug)]
pub(crate) struct Requires {
    pub revisions: Revisions,
    pub transports: Vec<TransportKind>,
    /// Dotted paths, each with whether it has to be declared or has to be undeclared.
    pub capabilities: Vec<(String, bool)>,
    pub tools: Vec<Template>,
    /// The server refuses `initialize`.
    pub modern_only: bool,
    /// Two copies of the server may run at once.
    pub concurrent: bool,
    pub oauth: bool,
    /// The target is a process on this machine, as its command line is used.
    pub local: bool,
}

impl Default for Requires {
    fn default() -> Self {
        Self {
            revisions: Revisions::ALL,
            transports: TransportKind::ALL.to_vec(),
            capabilities: Vec::new(),
            tools: Vec::new(),
            modern_only: false,
            concurrent: false,
            oauth: false,
            local: false,
        }
    }
}
