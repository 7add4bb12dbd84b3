//! All that differs between operating systems. The two twins offer the same names.

#[cfg(unix)]
mod procfs;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod win32;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Every process that the harness starts inherits this variable, even one that leaves its group.
pub(super) const MARKER_VARIABLE: &str = "MCP_CONFORM_LAUNCH";

/// While this exists, the [`Signals`] ask the run to stop instead of ending the process.
pub(crate) struct Interruptions {
    signals: Signals,
    _caught: Caught,
}

impl Interruptions {
    pub(crate) fn catch() -> std::io::Result<Self> {
        Ok(Self {
            _caught: Caught::new()?,
            signals: Signals::listen()?,
        })
    }

    pub(crate) async fn next(&mut self) {
        self.signals.next().await;
    }
}
