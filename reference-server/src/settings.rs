//! The options that say which palace a process serves, and how.

use std::{
    env,
    ffi::OsString,
    path::{self, Component, Path, PathBuf},
};

use clap::builder::BoolishValueParser;
use semver::Version;

use crate::store::BackendKind;

/// What was asked for. A value that is left out is inherited from a hub, or else has a default.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The folder of the palace [default: .palace-server in the home folder]
    #[arg(long, global = true, env = "PALACE_PATH", value_name = "DIR")]
    palace: Option<PathBuf>,
    /// How the palace is stored [default: as it already is, else sqlite]
    #[arg(long, global = true, env = "PALACE_BACKEND")]
    pub backend: Option<BackendKind>,
    /// The set of drawers and facts to use inside the palace [default: main]
    #[arg(long, global = true, env = "PALACE_COLLECTION", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub collection: Option<String>,
    /// Refuse every write
    #[arg(long, global = true, env = "PALACE_READ_ONLY", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub read_only: Option<bool>,
    /// Run as this version, to rehearse an upgrade
    #[arg(id = "as_version", long = "as-version", global = true, env = "PALACE_AS_VERSION", value_name = "VERSION", default_value = env!("CARGO_PKG_VERSION"))]
    pub version: Version,
    /// Also offer the tools, resources and prompts that conformance suites expect
    #[arg(long, global = true)]
    pub fixtures: bool,
}

impl Settings {
    /// The arguments that give another process these settings.
    pub fn to_args(&self) -> Vec<OsString> {
        let flags = [
            Some(format!("--as-version={}", self.version)),
            self.backend.map(|backend| format!("--backend={backend}")),
            self.collection
                .as_ref()
                .map(|collection| format!("--collection={collection}")),
            self.read_only
                .map(|read_only| format!("--read-only={read_only}")),
            self.fixtures.then(|| "--fixtures".into()),
        ];
        let palace = ["--palace".into(), self.folder().into()];
        palace
            .into_iter()
            .chain(flags.into_iter().flatten().map(OsString::from))
            .collect()
    }

    /// The palace's folder, spelled the same however it was named.
    pub fn folder(&self) -> PathBuf {
        let default = || {
            let home = env::var_os("HOME").or_else(|| env::var_os("USERPROFILE"));
            PathBuf::from(home.unwrap_or_default()).join(".palace-server")
        };
        resolve(&self.palace.clone().unwrap_or_else(default))
    }
}

/// Like `canonicalize`, for a path whose end may not exist yet.
fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path::absolute(path).as_deref().unwrap_or(path).components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            Component::Normal(name) => {
                resolved.push(name);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
            root => resolved.push(root),
        }
    }
    resolved
}
