//! The ways in which a run ends.

use std::fmt;
use std::process::ExitCode;

use crate::error::Error;

/// The process's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Clean = 0,
    ChecksFailed = 1,
    SetupError = 2,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Why there is no report.
#[derive(Debug)]
pub(crate) enum Stopped {
    Error(Error),
    Interrupted,
}

impl Stopped {
    pub(crate) fn exit(&self) -> Exit {
        match self {
            Self::Error(_) => Exit::SetupError,
            Self::Interrupted => Exit::Interrupted,
        }
    }
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => error.fmt(formatter),
            Self::Interrupted => formatter.write_str("interrupted"),
        }
    }
}
