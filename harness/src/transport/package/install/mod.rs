//! Installing a package as its users would, in a folder that lasts for the run.

mod npm;
mod python;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use wildmatch::WildMatch;

use super::{Ecosystem, FOLDER_PREFIX, Installed, Manifest, names_in, search_path};
use crate::error::{Error, Result};
use crate::secrets::MASK;
use crate::transport::platform::{self, MARKER_VARIABLE};
use crate::transport::{Folder, Marker};
use crate::{files, output, text};

/// How much of a failed installer's output is shown, from its end.
const SHOWN_LINES: usize = 40;

/// The folder that holds an environment. Dropping it removes that.
pub(crate) struct Installation {
    /// Dropped first, so that nothing that an install script has left running outlives the folder.
    marker: Marker,
    folder: Folder,
}

impl Ecosystem {
    fn of(file: &Path) -> Option<Self> {
        let name = file.to_string_lossy().to_lowercase();
        let endings = [
            (".tgz", Self::Npm),
            (".whl", Self::Python),
            (".tar.gz", Self::Python),
            (".zip", Self::Python),
        ];
        let (_, ecosystem) = endings.iter().find(|(end, _)| name.ends_with(end))?;
        Some(*ecosystem)
    }
}

impl Installation {
    /// No watchdog applies, since how long an install takes says nothing of the server.
    pub(crate) fn of(given: &Path) -> Result<(Self, Installed)> {
        let file = find(given)?;
        let ecosystem = Ecosystem::of(&file).filter(|_| file.is_file());
        let ecosystem = ecosystem.ok_or_else(|| {
            Error::new(
                format!("{} is not a wheel, an sdist or an npm tarball", file.display()),
                "give the `.whl` or `.tar.gz` of `uv build` or `python -m build`, or the `.tgz` of `npm pack`",
            )
        })?;
        let folder = Folder::new(FOLDER_PREFIX).map_err(no_folder)?;
        let marker = Marker::new(
            &folder
                .path()
                .file_name()
                .unwrap_or_default()
                .to_string_lossy(),
        );
        let installation = Self { marker, folder };
        fs::create_dir(installation.working_folder()).map_err(no_folder)?;
        let name = file.display().to_string();
        output::complain(format!("installing {}", text::inert(&name)));
        let file = std::path::absolute(&file).unwrap_or(file);
        let installed = match ecosystem {
            Ecosystem::Npm => npm::install(&installation, &file)?,
            Ecosystem::Python => python::install(&installation, &file)?,
        };
        Ok((installation, installed))
    }

    /// An empty folder for the server to start in.
    pub(crate) fn working_folder(&self) -> PathBuf {
        self.path("work")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs one step of the install. Its output goes to a file, since a script's child could hold a pipe open.
    fn run(&self, command: &mut Command, step: &str) -> Result<()> {
        let path = self.path("install.log");
        let log = File::create(&path).map_err(no_folder)?;
        let status = command
            .env(MARKER_VARIABLE, self.marker.tag())
            .env("NO_COLOR", "1")
            .env("PATH", search_path(None).map_err(no_folder)?)
            .stdin(Stdio::null())
            .stdout(log.try_clone().map_err(no_folder)?)
            .stderr(log)
            .status()
            .map_err(|error| {
                Error::new(
                    format!("cannot start `{step}`: {error}"),
                    "check that it works in this shell",
                )
            })?;
        if status.success() {
            return Ok(());
        }
        let shown = text::last_lines(&without_logins(&read(&path)), SHOWN_LINES, "  |");
        Err(Error::new(
            format!(
                "the package could not be installed: `{step}` {}{shown}",
                platform::exit(status)
            ),
            "if the cause is in the package, its users meet it too. The installer ran with your own settings, but none of the project's",
        ))
    }
}

impl Installed {
    /// The command that `npx` or `uvx` starts when it is given only the package's name.
    pub(crate) fn usual_command(&self) -> Option<&str> {
        let Manifest {
            ecosystem, name, ..
        } = &self.manifest;
        let own = ecosystem.normalize(name.rsplit('/').next().unwrap_or_default());
        let (first, file) = self.commands.first_key_value()?;
        let has_one_file =
            *ecosystem == Ecosystem::Npm && self.commands.values().all(|it| it == file);
        let named = self
            .commands
            .keys()
            .find(|it| ecosystem.normalize(it) == own);
        named.or(has_one_file.then_some(first)).map(String::as_str)
    }

    /// The command that `wanted` names, or else the only one, or the one with the package's name.
    pub(crate) fn command(&self, wanted: Option<&str>) -> Result<PathBuf> {
        let (package, ecosystem) = (&self.manifest.name, self.manifest.ecosystem);
        let names: Vec<_> = self.commands.keys().map(String::as_str).collect();
        if names.is_empty() {
            let key = match ecosystem {
                Ecosystem::Npm => "`bin` in package.json",
                Ecosystem::Python => "`[project.scripts]` in pyproject.toml",
            };
            return Err(Error::new(
                format!("the package `{package}` installs no command"),
                format!("name its entry point with {key}"),
            ));
        }
        let only = names.first().copied().filter(|_| names.len() == 1);
        let name = wanted.or(self.usual_command()).or(only);
        let choices = text::some_of(&names, 20);
        let Some((name, file)) = name.and_then(|name| self.commands.get_key_value(name)) else {
            let cause = match wanted {
                Some(name) => format!("the package `{package}` has no command `{name}`"),
                None => format!("the package `{package}` has several commands"),
            };
            return Err(Error::new(cause, format!("give `--bin` one of {choices}")));
        };
        match ecosystem {
            Ecosystem::Npm => npm::link_to(file, name, &self.bin),
            Ecosystem::Python => Ok(file.clone()),
        }
    }
}

/// An index's address may come from a file that only the installer reads, so its private parts go by their place:
/// the login, the query, and any folder that looks generated.
fn without_logins(said: &str) -> String {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(r#"(https?://)([^\s/]*@)?([^\s/?]*)([^\s?]*)(\?[^\s)'"`]+)?"#)
    });
    let is_generated = |part: &str| {
        let has = |is: fn(&u8) -> bool| part.bytes().any(|byte| is(&byte));
        part.len() >= 10
            && !part.contains('.')
            && has(u8::is_ascii_uppercase)
            && has(u8::is_ascii_lowercase)
            && has(u8::is_ascii_digit)
    };
    let masked = URL.replace_all(said, |url: &Captures<'_>| {
        let parts = url[4].split('/');
        let path: Vec<_> = parts
            .map(|it| if is_generated(it) { MASK } else { it })
            .collect();
        let login = url.get(2).map_or(String::new(), |_| format!("{MASK}@"));
        let query = url.get(5).map_or(String::new(), |_| format!("?{MASK}"));
        format!("{}{login}{}{}{query}", &url[1], &url[3], path.join("/"))
    });
    masked.into_owned()
}

fn is_sdk(name: &str) -> bool {
    name.contains("mcp") || name.contains("modelcontextprotocol")
}

/// The one file that `given` names. A `*` may stand for the version, which a configuration cannot keep up with.
fn find(given: &Path) -> Result<PathBuf> {
    if given.exists() {
        return Ok(given.to_owned());
    }
    let pattern = WildMatch::new(&given.file_name().unwrap_or_default().to_string_lossy());
    let mut names = names_in(files::folder_of(given));
    names.retain(|name| pattern.matches(name));
    match &names[..] {
        [name] => Ok(given.with_file_name(name)),
        [] => Err(Error::new(
            format!("there is no package {}", given.display()),
            "build it first, with `uv build`, `python -m build` or `npm pack`",
        )),
        _ => Err(Error::new(
            format!("{} could be {}", given.display(), text::some_of(&names, 5)),
            "name one, or remove the older builds",
        )),
    }
}

/// Empty if there is no such file.
fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn not_installed(installer: &str) -> Error {
    Error::new(
        format!("{installer} reported success, but the package is not in its environment"),
        "look for a setting of yours that makes it install elsewhere",
    )
}

fn no_folder(error: std::io::Error) -> Error {
    Error::new(
        format!("cannot write in a temporary folder for the package: {error}"),
        "point TMPDIR at a writable folder",
    )
}
