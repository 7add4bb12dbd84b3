//! One server's entry, as one host reads it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::all_variables_but;
use super::hosts::{HOSTS, HostProfile, Inherits, Key, Layout, Quirk, Unit};
use super::variables::{EntryPart, Variables, not_set};
use crate::error::Result;
use crate::gate::ToolFilter;
use crate::json::{Member, Node};
use crate::options::env_file;
use crate::text;

/// Node's name for this system, which a bundle's `platform_overrides` goes by.
const PLATFORM: &str = if cfg!(windows) {
    "win32"
} else if cfg!(target_os = "macos") {
    "darwin"
} else {
    std::env::consts::OS
};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(86_400);

#[derive(Debug, Default)]
pub(super) struct ServerEntry {
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Variables of this shell that the server does not inherit.
    pub withheld: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub is_sse: bool,
    pub headers: Vec<(String, String)>,
    pub timeout: Option<Duration>,
    pub startup_timeout: Option<Duration>,
    pub tool_filter: ToolFilter,
    /// What the host does that the file's author may not expect.
    pub notes: Vec<String>,
}

impl ServerEntry {
    /// Unless `is_host_known`, only what the entry itself says is read: nothing is withheld
    /// or added, and the server starts in the current folder if the entry names none.
    pub(super) fn read(
        node: &Node,
        variables: &Variables<'_>,
        is_host_known: bool,
    ) -> Result<Self> {
        node.members()?;
        let mut reader = Reader {
            node,
            host: variables.host,
            variables,
            entry: Self::default(),
        };
        match transport(variables.host, node)? {
            Transport::Local => reader.local(is_host_known)?,
            Transport::Remote(url) => reader.remote(url)?,
            Transport::Sse(url) => {
                reader.entry.is_sse = true;
                reader.remote(url)?
            }
        }
        reader.entry.tool_filter = ToolFilter {
            only: reader.get(Key::OnlyTools).map(tool_names).transpose()?,
            hidden: reader
                .get(Key::HiddenTools)
                .map_or(Ok(Vec::new()), tool_names)?,
        };
        if is_host_known {
            reader.timeouts()?;
            reader.note_ignored_keys();
        } else {
            reader.entry.notes.clear();
        }
        Ok(reader.entry)
    }

    pub(super) fn launches_like(&self, other: &Self) -> bool {
        (&self.command, &self.env, &self.withheld, &self.cwd)
            == (&other.command, &other.env, &other.withheld, &other.cwd)
            && (&self.url, &self.headers) == (&other.url, &other.headers)
            && self.tool_filter == other.tool_filter
    }
}

pub(super) enum Transport<'a> {
    Local,
    /// Over whichever HTTP transport the server speaks.
    Remote(&'a Node),
    Sse(&'a Node),
}

/// How the host would reach the entry's server. It is an error if it could not, or not in a way that is tested.
pub(super) fn transport<'a>(host: &HostProfile, entry: &'a Node) -> Result<Transport<'a>> {
    let get = |meaning| values(host, entry, meaning).next();
    let title = host.title;
    let has_command = get(Key::Program).or(get(Key::CommandLine)).is_some();
    let kind = entry.get("type").and_then(|node| node.as_str().ok());
    match (get(Key::HttpUrl), get(Key::Url), kind) {
        (Some(url), ..) => Ok(Transport::Remote(url)),
        (_, None, _) | (_, _, Some("stdio" | "local")) if has_command => Ok(Transport::Local),
        (_, None, _) => Err(entry.error(
            format!("the entry has no `command`, and no URL that {title} reads"),
            "add `command`, or use `--url`",
        )),
        (_, Some(url), Some("ws")) => Err(url.error(
            format!("{title} reaches this server by WebSocket, which is not tested"),
            "point the entry at a Streamable HTTP endpoint, with `\"type\": \"http\"`",
        )),
        (_, Some(url), Some("sse")) => Ok(Transport::Sse(url)),
        (_, Some(url), None) if has_command => {
            Err(url.error("the entry has both a command and a URL", "keep one"))
        }
        (_, Some(url), None) if host.has(Quirk::UrlNeedsType) => Err(url.error(
            format!("{title} refuses an entry that has a URL but no `type`"),
            "add `\"type\": \"http\"`",
        )),
        (_, Some(url), _) => Ok(Transport::Remote(url)),
    }
}

/// Hosts take null for an absent key.
fn is_given(node: &&Node) -> bool {
    node.scalar() != Some(&Value::Null)
}

/// The entry's values under the keys that have this meaning for the host.
fn values<'a>(host: &HostProfile, entry: &'a Node, meaning: Key) -> impl Iterator<Item = &'a Node> {
    let for_platform = entry
        .get("platform_overrides")
        .filter(|_| host.layout == Layout::Single)
        .and_then(|overrides| overrides.get(PLATFORM));
    let nested = entry
        .get("command")
        .filter(|_| host.has(Quirk::NestedCommand));
    let get = move |key| {
        for_platform
            .and_then(|node| node.get(key))
            .or_else(|| nested?.get(if key == "command" { "path" } else { key }))
            .or_else(|| entry.get(key))
            .filter(is_given)
    };
    host.keys()
        .filter(move |(_, one)| *one == meaning)
        .filter_map(move |(key, _)| get(key))
}

struct Reader<'a> {
    node: &'a Node,
    host: &'static HostProfile,
    variables: &'a Variables<'a>,
    entry: ServerEntry,
}

impl<'a> Reader<'a> {
    fn get(&self, meaning: Key) -> Option<&'a Node> {
        values(self.host, self.node, meaning).last()
    }

    fn items(&self, meaning: Key) -> Result<&'a [Node]> {
        self.get(meaning).map_or(Ok(&[]), Node::as_array)
    }

    fn members(&self, meaning: Key) -> Result<&'a [Member]> {
        self.get(meaning).map_or(Ok(&[]), Node::members)
    }

    fn note(&mut self, node: &Node, what: &str) {
        self.entry
            .notes
            .push(format!("{}: {what}", node.location()));
    }

    fn text(&mut self, node: &Node, place: EntryPart) -> Result<String> {
        self.variables.expand(node, place, &mut self.entry.notes)
    }

    fn with_home(&self, word: String) -> Result<String> {
        if self.host.has(Quirk::ExpandsTilde) {
            self.variables.without_tilde(word)
        } else {
            Ok(word)
        }
    }

    fn path(&mut self, meaning: Key) -> Result<Option<(&'a Node, PathBuf)>> {
        let Some(node) = self.get(meaning) else {
            return Ok(None);
        };
        let mut path = self.text(node, EntryPart::Command)?;
        if meaning == Key::Cwd {
            path = self.with_home(path)?;
        }
        Ok(Some((node, self.variables.project.join(path))))
    }

    fn local(&mut self, is_host_known: bool) -> Result<()> {
        let cwd = match self.path(Key::Cwd)? {
            Some((_, folder)) if folder.is_dir() => folder,
            Some((node, folder)) => {
                let cause = format!("the folder {} does not exist", folder.display());
                return Err(node.error(cause, "create it, or correct `cwd`"));
            }
            None if self.host.has(Quirk::StartsInRoot) && is_host_known && cfg!(unix) => "/".into(),
            None => self.variables.project.clone(),
        };
        let program = self.get(Key::Program);
        for node in program
            .into_iter()
            .chain(self.items(Key::CommandLine)?)
            .chain(self.items(Key::Args)?)
        {
            for word in self.variables.arguments(node, &mut self.entry.notes)? {
                let word = self.with_home(word)?;
                self.entry.command.push(word);
            }
        }
        let first = self.entry.command.first_mut();
        let Some(word) = first.filter(|word| !word.is_empty()) else {
            let node = program.unwrap_or(self.node);
            return Err(node.error("the command is empty", "name the server's program"));
        };
        // Made absolute, so that a file which only this folder has cannot stand in for it.
        if Path::new(word).components().count() > 1 {
            *word = cwd.join(&word).display().to_string();
        }
        self.entry.cwd = Some(cwd);
        if is_host_known {
            self.inherit()?;
        }
        self.environment()
    }

    /// What the host keeps from the server of its own environment, and what it adds.
    fn inherit(&mut self) -> Result<()> {
        let mut passed = Vec::new();
        for item in self.items(Key::Forward)? {
            let node = item.get("name").unwrap_or(item);
            let name = node.as_str()?;
            if self.variables.lookup(name).is_none() {
                let note = format!("{name} is not set, so the server goes without it");
                self.note(node, &note);
            }
            passed.push(name);
        }
        match self.host.inherits {
            Inherits::All => {}
            Inherits::Only(names) => {
                passed.extend(names);
                self.entry.withheld = all_variables_but(&passed);
            }
            Inherits::AllBut {
                names,
                values,
                allowed,
            } => {
                if let Some(allowed) = self.variables.file.at(allowed) {
                    for name in allowed.as_array()? {
                        passed.push(name.as_str()?);
                    }
                }
                let (names, values) = (text::regex(names), text::regex(values));
                self.entry.withheld = all_variables_but(&passed);
                self.entry.withheld.retain(|name| {
                    let value = std::env::var_os(name).unwrap_or_default();
                    names.is_match(&name.to_string_lossy())
                        || values.is_match(&value.to_string_lossy())
                });
            }
        }
        for (name, builtin) in self.host.sets {
            self.set(name, self.variables.builtin(name, *builtin)?);
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: String) {
        self.entry.env.retain(|(earlier, _)| earlier != name);
        self.entry.env.push((name.to_owned(), value));
    }

    fn environment(&mut self) -> Result<()> {
        if let Some((node, path)) = self.path(Key::EnvFile)? {
            if !path.is_file() {
                let cause = format!("{} does not exist", path.display());
                return Err(node.error(cause, "create it, or correct `envFile`"));
            }
            for (name, value) in env_file::read(&path, &mut self.entry.notes)? {
                self.set(&name, value);
            }
        }
        let is_loose = self.host.has(Quirk::LooseEnv);
        for member in self.members(Key::Env)? {
            let name = member.name();
            let mut value = match member.value.scalar() {
                Some(Value::Null) if is_loose => {
                    self.entry.env.retain(|(earlier, _)| earlier != name);
                    self.entry.withheld.push(name.into());
                    continue;
                }
                Some(value @ (Value::Number(_) | Value::Bool(_))) if is_loose => value.to_string(),
                _ => self.text(&member.value, EntryPart::Env)?,
            };
            if self.host.has(Quirk::AppendsPath) && name.eq_ignore_ascii_case("PATH") {
                let from_file = self.entry.env.iter().find(|(earlier, _)| earlier == name);
                let earlier = from_file
                    .map(|(_, path)| path.clone())
                    .or_else(|| self.variables.lookup(name));
                if let Some(earlier) = earlier.filter(|path| !path.is_empty()) {
                    value = [earlier, value].join(if cfg!(windows) { ";" } else { ":" });
                }
            }
            self.set(name, value);
        }
        Ok(())
    }

    fn remote(&mut self, url: &Node) -> Result<()> {
        self.entry.url = Some(self.text(url, EntryPart::Url)?);
        for member in self.members(Key::Headers)? {
            let value = self.text(&member.value, EntryPart::Header)?;
            self.entry.headers.push((member.name().to_owned(), value));
        }
        for member in self.members(Key::HeadersFromEnv)? {
            let (header, name) = (member.name(), member.value.as_str()?);
            let value = self.variables.lookup(name).unwrap_or_default();
            if value.trim().is_empty() {
                let note = format!("{name} is not set, so it gives no header");
                self.note(&member.value, &note);
            } else {
                self.replace_header(header, value);
            }
        }
        if let Some(node) = self.get(Key::BearerFromEnv) {
            let name = node.as_str()?;
            let token = self
                .variables
                .lookup(name)
                .ok_or_else(|| not_set(node, name))?;
            self.replace_header("Authorization", format!("Bearer {token}"));
        }
        if let Some(node) = self.get(Key::HeadersCommand) {
            self.note(
                node,
                "this command is not run here: give its headers with `--header`",
            );
        }
        Ok(())
    }

    fn replace_header(&mut self, name: &str, value: String) {
        self.entry
            .headers
            .retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(name));
        self.entry.headers.push((name.to_owned(), value));
    }

    fn timeouts(&mut self) -> Result<()> {
        for (key, meaning) in self.host.keys() {
            let Some(node) = self.node.get(key).filter(is_given) else {
                continue;
            };
            match meaning {
                Key::Timeout(unit) => self.entry.timeout = Some(duration(node, unit)?),
                Key::StartupTimeout(unit) => {
                    self.entry.startup_timeout = Some(duration(node, unit)?)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Notes the keys that change the launch or the tools in some other host, but not in this one.
    fn note_ignored_keys(&mut self) {
        let matters = |name: &str| {
            HOSTS
                .iter()
                .flat_map(HostProfile::keys)
                .any(|(key, meaning)| key == name && !matches!(meaning, Key::Timeout(_)))
        };
        for member in self.node.members().unwrap_or_default() {
            let name = member.name();
            if matters(name) && self.host.keys().all(|(key, _)| key != name) {
                self.note(
                    &member.value,
                    &format!("{} ignores `{name}`", self.host.title),
                );
            }
        }
    }
}

fn duration(node: &Node, unit: Unit) -> Result<Duration> {
    let (per_second, name) = match unit {
        Unit::Seconds => (1.0, "seconds"),
        Unit::Milliseconds => (1000.0, "milliseconds"),
    };
    node.scalar()
        .and_then(Value::as_f64)
        .map(|number| number / per_second)
        .filter(|seconds| *seconds >= 0.001)
        .map(|seconds| Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT.as_secs_f64())))
        .ok_or_else(|| node.expected(&format!("a number of {name} above zero")))
}

/// Gemini CLI takes `name(anything)` for the name.
fn tool_names(node: &Node) -> Result<Vec<String>> {
    let name = |item: &Node| {
        let name = item.as_str()?.split('(').next();
        Ok(name.unwrap_or_default().to_owned())
    };
    node.as_array()?.iter().map(name).collect()
}
