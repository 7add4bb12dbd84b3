//! The step that changes or looks at a file.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path};

use serde_json::{Value, json};

use super::scope::{Flow, Halt, Scope};
use crate::case::{FileChange, FileStep};
use crate::pattern::{Template, Variables};
use crate::transport::platform;

/// A larger file is described without its `text`.
const MAX_TEXT: u64 = 16 << 20;

/// `tmp` is the case's folder.
pub(super) fn run(step: &FileStep, tmp: Option<&Path>, scope: &mut Scope<'_>) -> Flow {
    let tmp = tmp.ok_or_else(|| "the case has no folder".to_owned())?;
    let path = tmp.join(scope.text(&step.path)?);
    let name = path.strip_prefix(tmp).unwrap_or(&path).display();
    let cannot = |verb: &str, error: io::Error| format!("cannot {verb} the file `{name}`: {error}");
    if let Some(change) = &step.change {
        match apply(change, &path, tmp, &scope.variables) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return Err(Halt::not_applicable(cannot("make", error)));
            }
            applied => applied.map_err(|error| cannot("change", error))?,
        }
    }
    if let Some(mode) = step.mode {
        confine(&path, tmp)
            .and_then(|()| platform::set_mode(&path, mode))
            .map_err(|error| cannot("change", error))?;
    }
    let Some(expect) = &step.expect else {
        return Ok(());
    };
    let state = describe(&path, expect.mentions("text")).map_err(|error| cannot("read", error))?;
    scope.expect(&format!("file {name}"), &state, expect, |_| {})
}

/// Refuses a path that leads out of `tmp`, by its spelling or through a link.
fn confine(path: &Path, tmp: &Path) -> io::Result<()> {
    let existing = path
        .ancestors()
        .find(|part| part.symlink_metadata().is_ok())
        .unwrap_or(path);
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if !climbs && existing.canonicalize()?.starts_with(tmp.canonicalize()?) {
        return Ok(());
    }
    Err(io::Error::other(
        "a case changes only files inside `${tmp}`, named without `..`",
    ))
}

fn apply(change: &FileChange, path: &Path, tmp: &Path, variables: &Variables) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    // Removing a link leaves what it points to alone.
    let is_removal = matches!(change, FileChange::Remove);
    confine(if is_removal { folder } else { path }, tmp)?;
    let prepare = |operand: &Template| {
        refuse_special(path)?;
        fs::create_dir_all(folder)?;
        operand
            .render_text(variables)
            .map_err(|why| io::Error::other(why.to_string()))
    };
    match change {
        FileChange::Write(text) => fs::write(path, prepare(text)?),
        FileChange::Copy(source) => {
            let source = tmp.join(prepare(source)?);
            refuse_special(&source)?;
            let copied = fs::copy(&source, path).map(drop);
            copied
                .map_err(|error| io::Error::other(format!("copying {}: {error}", source.display())))
        }
        FileChange::Link(original) => platform::link(&tmp.join(prepare(original)?), path),
        FileChange::Folder => fs::create_dir_all(path),
        FileChange::Remove if path.ends_with("..") => Err(io::Error::other("name it without `..`")),
        FileChange::Remove if path.symlink_metadata()?.is_dir() => fs::remove_dir_all(path),
        FileChange::Remove => fs::remove_file(path),
    }
}

/// Opening a pipe could block the whole engine.
fn refuse_special(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other(format!(
            "{} is not a regular file",
            path.display()
        ))),
        _ => Ok(()),
    }
}

fn describe(path: &Path, with_text: bool) -> io::Result<Value> {
    let metadata = match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(json!({ "exists": false }));
        }
        metadata => metadata?,
    };
    let mut state = json!({ "exists": true });
    if let Some(mode) = platform::mode(&metadata) {
        state["mode"] = format!("{mode:03o}").into();
    }
    if metadata.is_dir() {
        let names =
            fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        state["entries"] = names.into();
    } else if metadata.is_file() {
        state["size"] = metadata.len().into();
        if with_text && metadata.len() <= MAX_TEXT {
            let mut bytes = Vec::new();
            fs::File::open(path)?
                .take(MAX_TEXT)
                .read_to_end(&mut bytes)?;
            state["text"] = crate::text::from_bytes(&bytes).into();
        }
    }
    Ok(state)
}
