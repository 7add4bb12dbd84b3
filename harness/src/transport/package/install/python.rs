//! A wheel or an sdist, installed as `uvx` would if there is uv, and else as `pipx` would.

use std::collections::BTreeMap;
use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

use percent_encoding::percent_decode_str;

use super::{Installation, is_sdk, not_installed, read};
use crate::error::{Error, Result};
use crate::transport::package::{Ecosystem, Installed, Manifest, distributions, names_in};

const BIN: &str = if cfg!(windows) { "Scripts" } else { "bin" };

pub(super) fn install(installation: &Installation, file: &Path) -> Result<Installed> {
    let (installer, environment) = match which::which("uv") {
        Ok(uv) => ("uv", with_uv(&uv, installation, file)?),
        Err(_) => ("pip", with_pip(installation, file)?),
    };
    let distributions = distributions(&environment);
    let file_name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_from_file = |info: &&PathBuf| {
        let origin = read(&info.join("direct_url.json"));
        percent_decode_str(&origin)
            .decode_utf8_lossy()
            .contains(&*file_name)
    };
    let own = distributions.iter().find(is_from_file);
    let own = own.ok_or_else(|| not_installed(installer))?;
    let others = distributions.iter().filter(|info| *info != own);
    let bin = environment.join(BIN);
    Ok(Installed {
        manifest: manifest(own),
        installer,
        sdks: others
            .map(|info| manifest(info))
            .filter(|other| is_sdk(&other.name))
            .map(|sdk| (sdk.name, sdk.version))
            .collect(),
        commands: commands(&read(&own.join("RECORD")), &bin),
        bin,
    })
}

/// `uv tool` reads no project's settings, and finds a Python that the package accepts.
fn with_uv(uv: &Path, installation: &Installation, file: &Path) -> Result<PathBuf> {
    let tools = installation.path("uv");
    // uv reads a path as a URL, in which a folder such as `c#` means something else.
    let copy = installation.path(&file.file_name().unwrap_or_default().to_string_lossy());
    std::fs::copy(file, &copy).map_err(|error| {
        Error::new(
            format!("cannot copy {}: {error}", file.display()),
            "check that you may read it, and that TMPDIR has room",
        )
    })?;
    let mut command = without_checkout(uv);
    // Otherwise the first launch would compile the bytecode, and in the sandbox every launch would.
    command
        .args(["tool", "install", "--compile-bytecode"])
        .arg(copy)
        .env("UV_TOOL_DIR", &tools)
        .env("UV_TOOL_BIN_DIR", installation.path("links"));
    installation.run(&mut command, "uv tool install")?;
    let mut folders = names_in(&tools).into_iter().map(|name| tools.join(name));
    folders
        .find(|folder| folder.join("pyvenv.cfg").is_file())
        .ok_or_else(|| not_installed("uv"))
}

fn with_pip(installation: &Installation, file: &Path) -> Result<PathBuf> {
    // On Windows, `python3` is often only a pointer to the store.
    let names = if cfg!(windows) {
        ["python", "py"]
    } else {
        ["python3", "python"]
    };
    let python = names.iter().find_map(|name| which::which(name).ok());
    let python = python.ok_or_else(|| {
        Error::new(
            "there is neither uv nor Python on PATH to install the package with",
            "install one of them",
        )
    })?;
    let environment = installation.path("venv");
    // With `-I`, nothing in the current folder is imported, or taken for installed.
    let mut command = without_checkout(&python);
    command.args(["-I", "-m", "venv"]).arg(&environment);
    installation.run(&mut command, "python -m venv")?;
    let mut command = without_checkout(&environment.join(BIN).join("python"));
    command
        .args([
            "-I",
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-input",
            "--disable-pip-version-check",
            // The user's settings may name another place, and a real one.
            "--no-user",
            "--target=",
            "--prefix",
        ])
        .arg(&environment)
        .arg(file)
        .env_remove("PIP_ROOT");
    installation.run(&mut command, "pip install")?;
    Ok(environment)
}

/// Through PYTHONPATH, the build of an sdist could import what only the checkout has.
fn without_checkout(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_remove("PYTHONPATH");
    command
}

fn manifest(info: &Path) -> Manifest {
    let metadata = read(&info.join("METADATA"));
    let header = |name: &str| {
        let value = metadata.lines().find_map(|line| line.strip_prefix(name));
        value.unwrap_or_default().trim().to_owned()
    };
    Manifest {
        ecosystem: Ecosystem::Python,
        name: header("Name:"),
        version: header("Version:"),
        claims: Some(Manifest::claims_in(&metadata)),
    }
}

/// From the list of installed files, since a script or a binary is a command as much as an entry point is.
fn commands(record: &str, bin: &Path) -> BTreeMap<String, PathBuf> {
    let command = |line: &str| {
        let path = Path::new(line.split(',').next()?);
        let name = path.file_name()?.to_str()?;
        let is_in_bin = path.starts_with("..") && path.parent()?.ends_with(BIN);
        is_in_bin.then(|| (name.trim_end_matches(EXE_SUFFIX).to_owned(), bin.join(name)))
    };
    record.lines().filter_map(command).collect()
}
