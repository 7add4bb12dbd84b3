//! An npm tarball, installed as the one dependency of an empty project, which is what `npx` does.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Installation, is_sdk, no_folder, not_installed, read};
use crate::error::{Error, Result};
use crate::transport::package::{Installed, Manifest, names_in};

pub(super) fn install(installation: &Installation, file: &Path) -> Result<Installed> {
    let npm = which::which("npm").map_err(|_| {
        Error::new(
            "there is no `npm` on PATH to install the package with",
            "install Node.js",
        )
    })?;
    let project = installation.path("npm");
    fs::create_dir(&project)
        .and_then(|()| fs::write(project.join("package.json"), r#"{"private": true}"#))
        .map_err(no_folder)?;
    let mut command = Command::new(npm);
    // A script that `npm publish --dry-run` starts inherits that option. A global install would replace the user's own copy.
    command
        .args([
            "install",
            "--save",
            "--no-audit",
            "--no-fund",
            "--dry-run=false",
            "--global=false",
            "--location=project",
        ])
        .arg(file)
        .current_dir(&project);
    installation.run(&mut command, "npm install")?;

    let modules = project.join("node_modules");
    let saved = package_json(&project);
    let name = saved["dependencies"]
        .as_object()
        .and_then(|it| it.keys().next());
    let name = name.ok_or_else(|| not_installed("npm"))?;
    let folder = modules.join(name);
    let own = package_json(&folder);
    Ok(Installed {
        manifest: Manifest::of_npm(name, &own),
        installer: "npm",
        sdks: packages_in(&modules)
            .filter(|other| other != name && is_sdk(other))
            .map(|sdk| (sdk.clone(), version(&package_json(&modules.join(sdk)))))
            .collect(),
        bin: modules.join(".bin"),
        commands: commands(name, &own, &folder),
    })
}

/// The link that npm has made to a command's file. npm installs a broken command without a word.
pub(super) fn link_to(file: &Path, name: &str, bin: &Path) -> Result<PathBuf> {
    let modules = bin.parent().unwrap_or(bin);
    let shown = PathBuf::from_iter(file.strip_prefix(modules).unwrap_or(file).components());
    let cause = |fault| format!("the command `{name}` is {}, which {fault}", shown.display());
    let mut start = Vec::new();
    if fs::File::open(file)
        .and_then(|file| file.take(256).read_to_end(&mut start))
        .is_err()
    {
        return Err(Error::new(
            cause("is not in the package"),
            "build before packing, and check `files` in package.json, .npmignore and .gitignore",
        ));
    }
    let is_binary = start.contains(&0);
    if !is_binary && !start.starts_with(b"#!") {
        return Err(Error::new(
            cause("does not start with `#!`"),
            "make `#!/usr/bin/env node` its first line, with no byte order mark, or it is not run by Node",
        ));
    }
    Ok(bin.join(format!("{name}{}", if cfg!(windows) { ".cmd" } else { "" })))
}

/// Null if it cannot be read.
fn package_json(folder: &Path) -> Value {
    let text = read(&folder.join("package.json"));
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

fn version(package: &Value) -> String {
    package["version"].as_str().unwrap_or_default().to_owned()
}

fn packages_in(modules: &Path) -> impl Iterator<Item = String> {
    names_in(modules).into_iter().flat_map(|name| {
        if !name.starts_with('@') {
            return vec![name];
        }
        let scoped = names_in(&modules.join(&name));
        scoped
            .iter()
            .map(|inner| format!("{name}/{inner}"))
            .collect()
    })
}

/// The file of each command.
fn commands(package: &str, manifest: &Value, folder: &Path) -> BTreeMap<String, PathBuf> {
    let unscoped = |name: &str| name.rsplit('/').next().unwrap_or_default().to_owned();
    match (&manifest["bin"], manifest["directories"]["bin"].as_str()) {
        (Value::String(file), _) => [(unscoped(package), folder.join(file))].into(),
        (Value::Object(files), _) => files
            .iter()
            .filter_map(|(name, file)| Some((unscoped(name), folder.join(file.as_str()?))))
            .collect(),
        (_, Some(bin)) => names_in(&folder.join(bin))
            .into_iter()
            .map(|name| (name.clone(), folder.join(bin).join(name)))
            .collect(),
        _ => BTreeMap::new(),
    }
}
