//! Each host's way of writing variables.

use std::path::{MAIN_SEPARATOR_STR, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::format::Format::{self, ClaudeCode, Cursor, Gemini, VsCode};
use crate::error::Result;
use crate::json::Node;

/// `${anything}`, or `$NAME`.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\{([^}]*)\}|([A-Za-z_][A-Za-z0-9_]*))").expect("it is a valid regex")
});

pub(super) struct Variables<'a> {
    pub format: Format,
    pub workspace: PathBuf,
    /// From `--env`, laid over the environment.
    pub env: &'a [(String, String)],
    pub inputs: &'a [(String, String)],
}

impl Variables<'_> {
    /// The string as the host would pass it on. Adds a note if a variable stays as it is written.
    pub(super) fn expand(&self, node: &Node, notes: &mut Vec<String>) -> Result<String> {
        let text = node.as_str()?;
        let (mut expanded, mut rest) = (String::new(), 0);
        for found in VARIABLE.captures_iter(text) {
            let written = found.get_match();
            match self.value(node, &found)? {
                Some(value) => {
                    expanded.extend([&text[rest..written.start()], &value]);
                    rest = written.end();
                }
                // A bare name inside a longer text is more likely meant for a shell.
                None if found.get(1).is_none() && written.len() < text.len() => {}
                None => notes.push(format!(
                    "{}: {} does not expand `{}`, so the server gets it as it is written",
                    node.location(),
                    self.format.title(),
                    written.as_str()
                )),
            }
        }
        Ok(expanded + &text[rest..])
    }

    fn value(&self, node: &Node, found: &Captures<'_>) -> Result<Option<String>> {
        match (self.format, found.get(1).map(|inside| inside.as_str())) {
            (Gemini, None) => self.require(node, &found[2]).map(Some),
            (ClaudeCode | Gemini, Some(inside)) => match inside.split_once(":-") {
                Some((name, default)) => Ok(self.lookup(name).or_else(|| Some(default.into()))),
                None if inside.contains(':') => Ok(None),
                None => self.require(node, inside).map(Some),
            },
            (VsCode | Cursor, Some(inside)) => self.editor_value(node, inside),
            _ => Ok(None),
        }
    }

    fn editor_value(&self, node: &Node, inside: &str) -> Result<Option<String>> {
        let folder_name = self.workspace.file_name().unwrap_or_default();
        Ok(Some(match (inside, inside.split_once(':')) {
            ("workspaceFolder", _) => self.workspace.display().to_string(),
            ("workspaceFolderBasename", _) => folder_name.display().to_string(),
            ("pathSeparator" | "/", _) => MAIN_SEPARATOR_STR.to_owned(),
            ("userHome", _) => {
                self.require(node, if cfg!(windows) { "USERPROFILE" } else { "HOME" })?
            }
            (_, Some(("env", name))) => self.require(node, name)?,
            (_, Some(("input", id))) if self.format == VsCode => {
                last(self.inputs, id).ok_or_else(|| {
                    node.error(
                        format!("VS Code would prompt for the input `{id}`"),
                        format!("answer it with `--host-input {id}=VALUE`"),
                    )
                })?
            }
            (_, Some(("config" | "command" | "workspaceFolder", _))) if self.format == VsCode => {
                last(self.inputs, inside).ok_or_else(|| {
                    node.error(
                        format!("only a running VS Code knows `${{{inside}}}`"),
                        format!("give it with `--host-input {inside}=VALUE`"),
                    )
                })?
            }
            _ => return Ok(None),
        }))
    }

    fn lookup(&self, name: &str) -> Option<String> {
        last(self.env, name).or_else(|| std::env::var(name).ok())
    }

    /// Hosts go on without an unset variable, and what they then launch is never what was meant.
    pub(super) fn require(&self, node: &Node, name: &str) -> Result<String> {
        self.lookup(name).ok_or_else(|| {
            node.error(
                format!("the variable {name} is not set"),
                format!("export it, or pass `--env {name}=VALUE`"),
            )
        })
    }
}

fn last(pairs: &[(String, String)], name: &str) -> Option<String> {
    let pair = pairs.iter().rfind(|(key, _)| key == name);
    pair.map(|(_, value)| value.clone())
}
