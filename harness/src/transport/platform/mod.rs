//! All that differs between operating systems. The two twins offer the same names.

#[cfg(unix)]
mod procfs;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Every process that the harness starts inherits this variable, even one that leaves its group.
pub(super) const MARKER_VARIABLE: &str = "MCP_CONFORM_LAUNCH";

/// Starts listening at once, and completes on the first of the [`Signals`].
pub(crate) fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    let mut signals = Signals::listen()?;
    Ok(async move {
        signals.next().await;
    })
}
