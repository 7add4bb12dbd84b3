//! `--directory registry`: the package that `server.json` is held against, and the launch that it declares.

mod declared;
mod project;

use std::ffi::OsString;
use std::path::Path;

use declared::Declared;

use super::Options;
use super::host_config::{FEW_VARIABLES, all_variables_but};
use crate::error::Result;
use crate::files;
use crate::gate::{DeclaredLaunch, Directory, ServerJson};
use crate::settings::Settings;
use crate::transport::Target;

/// How the variables begin that a command of the checkout may need in order to run at all.
const OF_TOOLCHAINS: [&str; 10] = [
    "CARGO_",
    "CONDA_",
    "LD_",
    "NODE_",
    "NPM_",
    "PYENV_",
    "PYTHON",
    "RUSTUP_",
    "UV_",
    "VIRTUAL_ENV",
];

fn path(options: &Options) -> &Path {
    options
        .server_json
        .as_deref()
        .unwrap_or("server.json".as_ref())
}

pub(super) fn read(options: &Options) -> Result<Option<ServerJson>> {
    let is_named = options.directory.contains(&Directory::Registry);
    is_named
        .then(|| ServerJson::read(path(options)))
        .transpose()
}

/// Once any package is installed. That is then launched with what the file declares, under the user's own options.
pub(super) fn complete(options: &Options, settings: &mut Settings) {
    let (Some(file), target) = (
        &mut settings.gates.directories.server_json,
        &mut settings.target,
    ) else {
        return;
    };
    file.is_installed = settings.gates.package.is_some();
    file.has_other_command = settings.gates.package.as_ref().is_some_and(|installed| {
        let is_other = |usual| options.bin.as_deref().is_some_and(|bin| bin != usual);
        installed.usual_command().is_none_or(is_other)
    });
    file.package = match &settings.gates.package {
        Some(installed) => Some(installed.manifest.clone()),
        None => project::manifest(files::folder_of(path(options)), file),
    };
    let mut entries = file.own_entries().into_iter();
    let entry =
        entries.find(|it| it["transport"]["type"] == "stdio" && it["registryType"] != "oci");
    let Some(entry) = entry.filter(|_| target.url.is_none() && target.image.is_none()) else {
        return;
    };
    let is_inherited = |name: &str| {
        std::env::var_os(name).is_some() && !target.withheld.iter().any(|it| it == name)
    };
    let is_given = |name: &str| is_inherited(name) || target.env.iter().any(|(it, _)| it == name);
    let declared = Declared::of(entry, is_given);
    let has_own_arguments = target.command.len() > 1;
    if file.is_installed && !has_own_arguments {
        // A default such as `--store ~/notes` would outrank the variable that points the server at scratch data.
        let arguments = if target.env.is_empty() {
            &declared.arguments
        } else {
            &declared.needed_arguments
        };
        target.command.extend(arguments.iter().map(OsString::from));
    }
    let trial = trial(&declared, target, file.is_installed, has_own_arguments);
    if file.is_installed {
        target.env.splice(0..0, declared.env);
    }
    // The sandbox makes up whatever key a server asks for, and the user counts on there being no launch outside it.
    if !options.uses_sandbox() {
        file.trial = Ok(trial);
    }
}

fn trial(
    declared: &Declared,
    run: &Target,
    is_installed: bool,
    has_own_arguments: bool,
) -> DeclaredLaunch {
    let is_kept = |name: &str| {
        let is_of_toolchain = OF_TOOLCHAINS
            .iter()
            .any(|start| name.to_uppercase().starts_with(start));
        declared.names.iter().any(|it| it == name)
            || FEW_VARIABLES.contains(&name)
            || (is_of_toolchain && !is_installed)
    };
    let mut target = run.clone();
    let (kept, mut left_out): (Vec<_>, Vec<_>) =
        run.env.iter().cloned().partition(|(name, _)| is_kept(name));
    // The sandbox lets no secret be inherited, so those of the run are passed.
    let mut inherited: Vec<_> = crate::secrets::in_environment().into_iter().collect();
    inherited.retain(|(name, _)| !run.withheld.iter().any(|it| it == name.as_str()));
    let mut control = run.clone();
    control.env = [declared.env.clone(), inherited.clone(), run.env.clone()].concat();
    inherited.retain(|(name, _)| declared.names.contains(name));
    target.env = [declared.env.clone(), inherited, kept].concat();
    for name in all_variables_but(FEW_VARIABLES) {
        let text = name.to_string_lossy().into_owned();
        if !is_kept(&text) && !run.withheld.contains(&name) {
            left_out.splice(0..0, std::env::var(&name).map(|value| (text, value)));
            target.withheld.push(name);
        }
    }
    let mut made_up = declared.made_up_variables.clone();
    // The words of another command cannot be told from its arguments. The user's stand in for made-up ones.
    if is_installed && (!has_own_arguments || declared.made_up_arguments.is_empty()) {
        target.command.truncate(1);
        target
            .command
            .extend(declared.arguments.iter().map(OsString::from));
        made_up.extend(declared.made_up_arguments.clone());
    }
    DeclaredLaunch {
        is_like_the_run: is_installed && left_out.is_empty() && target.command == run.command,
        target,
        control,
        left_out,
        optional: declared.names.clone(),
        made_up,
    }
}
