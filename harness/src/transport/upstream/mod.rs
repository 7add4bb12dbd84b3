//! Standing in for the web APIs that a server in the sandbox calls.

#[cfg_attr(not(feature = "sandbox"), path = "no_stand_in.rs")]
mod stand_in;

use std::path::PathBuf;

#[cfg(feature = "probe")]
pub(crate) use stand_in::SECRETS as UPSTREAM_SECRETS;
pub(super) use stand_in::Upstreams;
pub(crate) use stand_in::{Upstream, check_entry, check_url_pattern};

/// How each remark about the stand-in starts.
#[cfg(feature = "sandbox")]
pub(crate) const UPSTREAM_REMARK: &str = "the stand-in";

/// What the user has said about the stand-in.
#[derive(Clone, Debug, Default)]
pub(crate) struct UpstreamOptions {
    /// The HAR file that it answers from.
    pub replay: Option<PathBuf>,
    /// The HAR file to write. Only then are requests passed on.
    pub record: Option<PathBuf>,
    /// Outside the user's cases, a request that nothing answers gets a plain success and is not refused.
    pub makes_up_replies: bool,
}
