//! The folders that a confined program gets in place of the user's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::mirror;

/// What programs expect to find in a home folder, each with the variable that they prefer to `HOME`.
const HOME_FOLDERS: &[(&str, Option<&str>)] = &[
    (".cache", Some("XDG_CACHE_HOME")),
    (".config", Some("XDG_CONFIG_HOME")),
    (".local/share", Some("XDG_DATA_HOME")),
    (".local/state", Some("XDG_STATE_HOME")),
    ("Documents", None),
    ("Downloads", None),
];

/// The user's settings for launchers and for git, which the scratch home links to.
const SETTINGS: &[&str] = &[
    ".config/mise",
    ".config/uv",
    ".gitconfig",
    ".npmrc",
    ".tool-versions",
];

/// Where interpreters and their packages are installed by default, in the real home folder.
const INSTALLATIONS: &[(&str, &str)] = &[
    ("ASDF_DATA_DIR", ".asdf"),
    ("CARGO_HOME", ".cargo"),
    ("COREPACK_HOME", ".cache/node/corepack"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
    ("PYENV_ROOT", ".pyenv"),
    ("PYTHONUSERBASE", ".local"),
    ("RUSTUP_HOME", ".rustup"),
    ("VOLTA_HOME", ".volta"),
];

/// A home folder, a temporary folder and a mirror of the working folder.
#[derive(Clone, Debug)]
pub struct Scratch {
    /// Empty but for the usual folders, and links to the settings of launchers.
    pub home: PathBuf,
    /// Empty.
    pub temporary: PathBuf,
    /// Holds the mirror of the working folder, and of the folders above it.
    pub mirror: PathBuf,
    /// Where the program starts: the same folders as in the real one, with links to its files.
    pub working: PathBuf,
    /// Empty, for files that the sandbox puts in the place of real ones.
    pub substitutes: PathBuf,
}

impl Scratch {
    /// Fills `folder`, which must be empty and is the caller's to remove. `working` is the real working folder.
    /// Each of the `open` paths in it is mirrored by one link, so that writes there reach the real one.
    pub fn make(folder: &Path, working: &Path, open: &[PathBuf]) -> io::Result<Self> {
        let [home, temporary, mirror, substitutes] =
            ["home", "tmp", "work", "substitutes"].map(|name| folder.join(name));
        fs::create_dir(&substitutes)?;
        fs::create_dir(&temporary)?;
        fs::create_dir(&home)?;
        for (place, _) in HOME_FOLDERS {
            fs::create_dir_all(home.join(place))?;
        }
        for place in SETTINGS {
            if let Some(real) = in_real_home(place).filter(|real| real.exists()) {
                mirror::link(&real, &home.join(place))?;
            }
        }
        Ok(Self {
            working: mirror::make(&mirror, &working.canonicalize()?, open)?,
            home,
            temporary,
            mirror,
            substitutes,
        })
    }

    /// The variables that lead a program to these folders, and still to its interpreter.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let mut variables = vec![("HOME", self.home.clone().into())];
        for name in ["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"] {
            variables.push((name, self.temporary.clone().into()));
        }
        for (place, name) in HOME_FOLDERS {
            variables.extend(name.map(|name| (name, self.home.join(place).into())));
        }
        // npm hands the real one down to all that it runs, such as a test that starts the program.
        variables.push(("npm_config_cache", self.home.join(".npm").into()));
        for (name, place) in INSTALLATIONS {
            if std::env::var_os(name).is_none()
                && let Some(real) = in_real_home(place).filter(|real| real.exists())
            {
                variables.push((name, real.into()));
            }
        }
        variables
    }
}

/// Where the user has this entry of a home folder, which their `XDG_` variables may have moved.
pub(crate) fn in_real_home(place: &str) -> Option<PathBuf> {
    let moved = HOME_FOLDERS.iter().find_map(|(folder, name)| {
        let rest = Path::new(place).strip_prefix(folder).ok()?;
        let folder = std::env::var_os((*name)?).filter(|folder| !folder.is_empty())?;
        Some(Path::new(&folder).join(rest))
    });
    moved.or_else(|| Some(std::env::home_dir()?.join(place)))
}
