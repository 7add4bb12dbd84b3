//! One server's entry, as one host reads it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::env_file;
use super::format::{Format, OWN_KEYS};
use super::variables::Variables;
use crate::error::Result;
use crate::json::{Member, Node};
use crate::text;

/// All that Codex passes on unasked.
#[rustfmt::skip]
const CODEX_ENVIRONMENT: &[&str] = if cfg!(windows) {
    &[
        "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PATHEXT", "PROGRAMDATA",
        "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP",
        "USERDOMAIN", "USERNAME", "USERPROFILE",
    ]
} else {
    &[
        "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
        "__CF_USER_TEXT_ENCODING",
    ]
};

#[derive(Debug, Default)]
pub(super) struct Entry {
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub withheld: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
    pub timeout: Option<Duration>,
    pub startup_timeout: Option<Duration>,
    /// What the host does that the file's author may not expect.
    pub notes: Vec<String>,
}

impl Entry {
    /// Unless `is_host_known`, the server starts in the current folder where the entry names none.
    pub(super) fn read(
        node: &Node,
        variables: &Variables<'_>,
        is_host_known: bool,
    ) -> Result<Self> {
        node.members()?;
        let format = variables.format;
        let mut reader = Reader {
            node,
            variables,
            entry: Self::default(),
        };
        match (node.get("command"), format.url(node)) {
            (Some(_), Some((url, _))) => {
                return Err(url.error("the entry has both a command and a URL", "keep one"));
            }
            (Some(command), None) => reader.local(command, is_host_known)?,
            (None, Some((url, false))) => reader.remote(url)?,
            (None, Some((url, true))) => {
                return Err(url.error(
                    format!("{} reaches this server by HTTP+SSE, which is not tested", format.title()),
                    "point the entry at a Streamable HTTP endpoint: `httpUrl` in Gemini CLI, else `\"type\": \"http\"`",
                ));
            }
            (None, None) => {
                let cause = format!(
                    "the entry has no `command`, and no URL that {} reads",
                    format.title()
                );
                return Err(node.error(cause, "add `command`, or use `--url`"));
            }
        }
        let mut entry = reader.entry;
        match format {
            Format::Codex => {
                entry.startup_timeout = duration(node, "startup_timeout_sec", "s")?.or(duration(
                    node,
                    "startup_timeout_ms",
                    "ms",
                )?);
                entry.timeout = duration(node, "tool_timeout_sec", "s")?;
            }
            Format::Gemini if is_host_known => entry.timeout = duration(node, "timeout", "ms")?,
            _ => {}
        }
        for (key, _) in OWN_KEYS.iter().filter(|(key, _)| !format.heeds(key)) {
            let note =
                |node: &Node| format!("{}: {} ignores `{key}`", node.location(), format.title());
            entry.notes.extend(node.get(key).map(note));
        }
        entry.notes.retain(|_| is_host_known);
        Ok(entry)
    }

    pub(super) fn launches_like(&self, other: &Self) -> bool {
        (&self.command, &self.env, &self.withheld, &self.cwd)
            == (&other.command, &other.env, &other.withheld, &other.cwd)
            && (&self.url, &self.headers) == (&other.url, &other.headers)
    }
}

struct Reader<'a> {
    node: &'a Node,
    variables: &'a Variables<'a>,
    entry: Entry,
}

impl<'a> Reader<'a> {
    fn get(&self, key: &str) -> Option<&'a Node> {
        let node = self
            .node
            .get(key)
            .filter(|_| self.variables.format.heeds(key));
        node.filter(|node| node.scalar() != Some(&Value::Null))
    }

    fn items(&self, key: &str) -> Result<&'a [Node]> {
        self.get(key).map_or(Ok(&[]), Node::as_array)
    }

    fn members(&self, key: &str) -> Result<&'a [Member]> {
        self.get(key).map_or(Ok(&[]), Node::members)
    }

    fn text(&mut self, node: &Node) -> Result<String> {
        self.variables.expand(node, &mut self.entry.notes)
    }

    fn path(&mut self, key: &str) -> Result<Option<(&'a Node, PathBuf)>> {
        let Some(node) = self.get(key) else {
            return Ok(None);
        };
        Ok(Some((
            node,
            self.variables.workspace.join(self.text(node)?),
        )))
    }

    fn local(&mut self, command: &Node, is_host_known: bool) -> Result<()> {
        let format = self.variables.format;
        let cwd = match self.path("cwd")? {
            Some((_, folder)) if folder.is_dir() => folder,
            Some((node, folder)) => {
                let cause = format!("the folder {} does not exist", folder.display());
                return Err(node.error(cause, "create it, or correct `cwd`"));
            }
            None if format == Format::ClaudeDesktop && is_host_known && cfg!(unix) => "/".into(),
            None => self.variables.workspace.clone(),
        };
        let program = self.text(command)?;
        // Made absolute, so that a file which only this folder has cannot stand in for it.
        self.entry
            .command
            .push(match Path::new(&program).components().count() {
                0 => return Err(command.error("the command is empty", "name the server's program")),
                1 => program,
                _ => cwd.join(program).display().to_string(),
            });
        self.entry.cwd = Some(cwd);
        for argument in self.items("args")? {
            let argument = self.text(argument)?;
            self.entry.command.push(argument);
        }
        self.environment()
    }

    fn environment(&mut self) -> Result<()> {
        let format = self.variables.format;
        if format == Format::Codex {
            let mut passed = CODEX_ENVIRONMENT.to_vec();
            for name in self.items("env_vars")? {
                let name = name.get("name").unwrap_or(name);
                self.variables.require(name, name.as_str()?)?;
                passed.push(name.as_str()?);
            }
            let is_passed = |name: &OsString| {
                (passed.iter())
                    .any(|one| name == one || cfg!(windows) && name.eq_ignore_ascii_case(one))
            };
            let names = std::env::vars_os().map(|(name, _)| name);
            self.entry
                .withheld
                .extend(names.filter(|name| !is_passed(name)));
        }
        if let Some((node, path)) = self.path("envFile")? {
            if !path.is_file() {
                let cause = format!("{} does not exist", path.display());
                return Err(node.error(cause, "create it, or correct `envFile`"));
            }
            self.entry.env = env_file::read(&path)?;
        }
        for member in self.members("env")? {
            let name = member.name();
            self.entry.env.retain(|(earlier, _)| earlier != name);
            let value = match (member.value.scalar(), format) {
                (Some(Value::Null), Format::VsCode) => {
                    self.entry.withheld.push(name.into());
                    continue;
                }
                (Some(Value::Number(number)), Format::VsCode) => number.to_string(),
                _ => self.text(&member.value)?,
            };
            self.entry.env.push((name.to_owned(), value));
        }
        Ok(())
    }

    fn remote(&mut self, url: &Node) -> Result<()> {
        self.entry.url = Some(self.text(url)?);
        for member in self
            .members("headers")?
            .iter()
            .chain(self.members("http_headers")?)
        {
            let value = self.text(&member.value)?;
            self.entry.headers.push((member.name().to_owned(), value));
        }
        for Member { key, value } in self.members("env_http_headers")? {
            let value = self.variables.require(value, value.as_str()?)?;
            self.entry.headers.push((key.as_str()?.to_owned(), value));
        }
        if let Some(name) = self.get("bearer_token_env_var") {
            let token = self.variables.require(name, name.as_str()?)?;
            (self.entry.headers).push(("Authorization".to_owned(), format!("Bearer {token}")));
        }
        Ok(())
    }
}

fn duration(entry: &Node, key: &str, unit: &str) -> Result<Option<Duration>> {
    let read = |node: &Node| {
        (node.scalar().and_then(Value::as_f64))
            .and_then(|number| text::parse_duration(&format!("{number}{unit}")).ok())
            .ok_or_else(|| node.expected(&format!("a number ({unit}) that makes 1ms to 24h")))
    };
    entry.get(key).map(read).transpose()
}
