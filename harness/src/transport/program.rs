//! Finding the program that a command names.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Looks for `program` as a shell would. A relative path is tried from `cwd`, then from here.
pub(crate) fn resolve(
    program: &OsStr,
    search_path: Option<OsString>,
    cwd: Option<&Path>,
) -> Result<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let bases: Vec<PathBuf> = cwd
        .map(|cwd| here.join(cwd))
        .into_iter()
        .chain([here.clone()])
        .collect();
    let find = |program: &OsStr| {
        bases
            .iter()
            .find_map(|base| which::which_in(program, search_path.as_ref(), base).ok())
    };
    if let Some(found) =
        find(program).or_else(|| find(in_virtual_environment(program, &bases)?.as_os_str()))
    {
        return Ok(std::path::absolute(&found).unwrap_or(found));
    }

    Err(not_found(program, search_path.as_deref(), &bases))
}

fn not_found(program: &OsStr, search_path: Option<&OsStr>, bases: &[PathBuf]) -> Error {
    let name = program.to_string_lossy();
    let files = bases.iter().map(|base| base.join(program));
    let existing = files.clone().find(|path| path.is_file());
    let is_path = Path::new(program).components().count() > 1;
    let fix = match existing {
        Some(path) if is_path => {
            return Error::new(
                format!("{} is not executable", path.display()),
                "make it executable, or put its interpreter first, as in `python server.py`",
            );
        }
        Some(_) => &format!("for the file in this folder, write `./{name}`"),
        None if name.contains('=') => {
            "the command is not run by a shell; set variables with `--env K=V`"
        }
        None => "install or build it, or give its full path",
    };
    let (looked, places): (_, Vec<PathBuf>) = if is_path {
        let files = files.map(|file| file.components().collect());
        ("at", files.collect())
    } else {
        let folders = search_path.into_iter().flat_map(std::env::split_paths);
        ("on PATH, in", folders.collect())
    };
    let places: Vec<_> = places.iter().map(|it| it.to_string_lossy()).collect();
    let places = places.join(", ");
    Error::new(
        format!("command not found: `{name}`; looked {looked} {places}"),
        fix,
    )
}

/// Python keeps an environment's programs in `Scripts` on Windows and in `bin` elsewhere, and one configuration
/// has to serve a team with both.
fn in_virtual_environment(program: &OsStr, bases: &[PathBuf]) -> Option<PathBuf> {
    let path = Path::new(program);
    let environment = path.parent()?.parent()?;
    let own_folder = if cfg!(windows) { "Scripts" } else { "bin" };
    let is_environment = |base: &PathBuf| base.join(environment).join("pyvenv.cfg").is_file();
    let name = path.file_name()?.to_str()?.trim_end_matches(".exe");
    bases
        .iter()
        .any(is_environment)
        .then(|| environment.join(own_folder).join(name))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_virtual_environments_program_is_found_as_windows_spells_it() {
        let project = tempfile::tempdir().unwrap();
        let program = project.path().join(".venv/bin/notes");
        std::fs::create_dir_all(program.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let find = || {
            resolve(
                ".venv/Scripts/notes.exe".as_ref(),
                None,
                Some(project.path()),
            )
            .ok()
        };
        assert_eq!(find(), None);
        std::fs::write(project.path().join(".venv/pyvenv.cfg"), "").unwrap();
        assert_eq!(find(), Some(program));
    }
}
