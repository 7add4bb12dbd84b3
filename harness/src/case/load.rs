//! Finding case files: the built-in suites, and the user's own.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::{Case, Origin, Overrides, Suite, parse};
use crate::error::{Error, Result};
use crate::json::{Node, Source};

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/cases");

/// The JSON Schema of case files.
pub(crate) const SCHEMA: &str = include_str!("../../../cases/case.schema.json");

/// Refuses to replace what the harness sets, such as the folder that keeps a case from real data.
pub(crate) fn check_overrides(overrides: &Overrides) -> Result<()> {
    match overrides.keys().find(|name| parse::is_reserved(name)) {
        Some(name) => Err(Error::new(
            format!("`--var {name}`: that variable is set by the harness"),
            "choose another name",
        )),
        None => Ok(()),
    }
}

impl Suite {
    /// The file of one of its cases.
    pub(crate) fn text_of(self, id: &str) -> Option<&'static str> {
        BUILT_IN.get_file(format!("{id}.json"))?.contents_utf8()
    }

    /// Those of its cases whose id `is_wanted`, sorted by id.
    pub(crate) fn load(
        self,
        overrides: &Overrides,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Case>> {
        let mut folders: Vec<&Dir<'_>> = BUILT_IN.get_dir(self.name()).into_iter().collect();
        let mut files = Vec::new();
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            files.extend(folder.files().filter(|file| is_case_file(file.path())));
        }
        let mut files: Vec<_> = files
            .into_iter()
            .map(|file| (case_id(file.path()), file))
            .collect();
        files.retain(|(id, _)| is_wanted(id));
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Error::gather(files.into_iter().map(|(id, file)| {
            let source = Source::new(
                &format!("cases/{id}.json"),
                &String::from_utf8_lossy(file.contents()),
            );
            load_source(source, id, Origin::BuiltIn(self), overrides)
        }))
    }
}

pub(crate) fn load_source(
    source: Source,
    id: String,
    origin: Origin,
    overrides: &Overrides,
) -> Result<Case> {
    parse::case(&Node::parse(source)?, id, origin, overrides)
}

/// Loads one file, or every case under a folder, reporting all the bad files together.
pub(crate) fn load_path(path: &Path, overrides: &Overrides) -> Result<Vec<Case>> {
    let mut files = Vec::new();
    let root = if path.is_dir() {
        collect_files(path, &mut HashSet::new(), &mut files)?;
        path
    } else {
        files.push(path.to_owned());
        path.parent().unwrap_or(path)
    };
    if files.is_empty() {
        return Err(Error::new(
            format!("{} holds no case files", path.display()),
            "a case is a `.json` file; `mcp-conform init` writes a first one",
        ));
    }
    files.sort();
    Error::gather(files.iter().map(|file| {
        let id = case_id(file.strip_prefix(root).unwrap_or(file));
        load_source(
            Source::read(file)?,
            id,
            Origin::User(path.to_owned()),
            overrides,
        )
    }))
}

fn collect_files(
    folder: &Path,
    visited: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> Result<()> {
    let unreadable = |error| {
        Error::new(
            format!("cannot read {}: {error}", folder.display()),
            "check its permissions",
        )
    };
    // A link can lead back up the tree.
    if !visited.insert(folder.canonicalize().map_err(unreadable)?) {
        return Ok(());
    }
    for entry in folder.read_dir().map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        if path.is_dir() && !is_hidden(&path) {
            collect_files(&path, visited, files)?;
        } else if is_case_file(&path) {
            files.push(path);
        }
    }
    Ok(())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Hidden files, schemas and the configuration often sit beside cases.
fn is_case_file(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    (name.ends_with(".json") || name.ends_with(".jsonc"))
        && !is_hidden(path)
        && !name.ends_with(".schema.json")
        && name != "mcp-conform.json"
}

fn case_id(relative: &Path) -> String {
    let bare = relative.with_extension("");
    bare.iter()
        .map(|part| part.to_string_lossy())
        .collect::<Vec<_>>()
        .join("/")
}
