//! A server's package, and what is known of it once it is installed.

#[cfg(feature = "cli")]
pub(super) mod install;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

const FOLDER_PREFIX: &str = "mcp-conform-package-";

/// Where a package is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ecosystem {
    Npm,
    Python,
}

/// What a package says of itself.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// Empty if it is not known.
    pub version: String,
    /// The names in the MCP Registry that it claims, if they are known.
    pub claims: Option<Vec<String>>,
}

/// A package in an environment of its own.
#[derive(Clone, Debug)]
pub(crate) struct Installed {
    pub manifest: Manifest,
    /// `uv`, `pip` or `npm`.
    pub installer: &'static str,
    /// The dependencies that have MCP in their names, with the versions that the installer chose.
    pub sdks: BTreeMap<String, String>,
    /// The folder of the environment's commands, its dependencies' included.
    pub bin: PathBuf,
    /// The package's own commands.
    commands: BTreeMap<String, PathBuf>,
}

impl Ecosystem {
    /// The one spelling of a name. Python's index ignores case, and takes `-`, `_` and `.` for the same.
    pub(crate) fn normalize(self, name: &str) -> String {
        match self {
            Self::Npm => name.to_owned(),
            Self::Python => {
                let parts = name.split(['-', '_', '.']).filter(|part| !part.is_empty());
                parts.collect::<Vec<_>>().join("-").to_lowercase()
            }
        }
    }
}

impl Manifest {
    pub(crate) fn of_npm(name: &str, package_json: &serde_json::Value) -> Self {
        let text = |key: &str| package_json[key].as_str().map(str::to_owned);
        Self {
            ecosystem: Ecosystem::Npm,
            name: name.to_owned(),
            version: text("version").unwrap_or_default(),
            claims: Some(text("mcpName").into_iter().collect()),
        }
    }

    /// The names after `mcp-name: `, which is often in a comment.
    pub(crate) fn claims_in(readme: &str) -> Vec<String> {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "._/-".contains(c);
        let claim = |rest: &str| {
            let rest = rest.split("-->").next().unwrap_or_default();
            rest.split(|c| !is_in_name(c))
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        readme.split("mcp-name: ").skip(1).map(claim).collect()
    }
}

/// Whether the path is in an installation, whose name is of no use after this run.
#[cfg(feature = "sandbox")]
pub(super) fn is_installed(path: &Path) -> bool {
    path.iter()
        .any(|name| name.to_string_lossy().starts_with(FOLDER_PREFIX))
}

/// PATH, after `first`, without the checkout's own commands, which `npx`, `npm run` and `uv run` put there.
/// With those, a package that needs one of its development tools would work here and for no user.
pub(super) fn search_path(first: Option<&Path>) -> std::io::Result<OsString> {
    let environment = std::env::var_os("VIRTUAL_ENV").map(PathBuf::from);
    let is_of_checkout = |folder: &PathBuf| {
        folder.ends_with("node_modules/.bin")
            || environment
                .as_deref()
                .is_some_and(|it| folder.parent() == Some(it))
    };
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let rest = std::env::split_paths(&inherited).filter(|folder| !is_of_checkout(folder));
    std::env::join_paths(first.map(Path::to_owned).into_iter().chain(rest))
        .map_err(std::io::Error::other)
}

/// Sorted, and empty if there is no such folder.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .map(|it| it.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();
    names
}

/// The `.dist-info` folder of each package in a Python environment.
pub(super) fn distributions(environment: &Path) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| {
        names_in(&folder)
            .into_iter()
            .map(move |name| folder.join(name))
    };
    let libraries = if cfg!(windows) {
        vec![environment.join("Lib")]
    } else {
        inside(environment.join("lib")).collect()
    };
    libraries
        .into_iter()
        .flat_map(|library| inside(library.join("site-packages")))
        .filter(|path| path.extension().is_some_and(|it| it == "dist-info"))
        .collect()
}
