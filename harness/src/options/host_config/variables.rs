//! The variables in an entry's strings.

use std::cell::OnceCell;
use std::path::{MAIN_SEPARATOR_STR, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::file::HostFile;
use super::hosts::{Builtin, HostProfile, Quirk, Syntax, Unset};
use crate::error::{Error, Result};
use crate::json::{Node, Source};
use crate::transport::Folder;
use crate::{secrets, text};

/// Every host's forms, so that one which this host leaves alone can be pointed out.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"\$\{(?<braced>[^}]*)\}|\$(?<bare>[A-Za-z_][A-Za-z0-9_]*)|\{(?<tag>env|file):(?<tagged>[^}]+)\}";
    text::regex(forms)
});

/// Where in an entry a string stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EntryPart {
    Command,
    Env,
    Url,
    Header,
}

pub(super) struct Variables<'a> {
    pub host: &'static HostProfile,
    pub file: &'a HostFile,
    pub project: PathBuf,
    /// From `--env`, laid over the environment.
    pub env: &'a [(String, String)],
    /// From `--host-input`.
    pub inputs: &'a [(String, String)],
    /// Made when [`Builtin::Data`] is first used.
    pub data: &'a OnceCell<Folder>,
}

impl Variables<'_> {
    /// The string as the host would pass it on. Adds a note if that may not be what was meant.
    pub(super) fn expand(
        &self,
        node: &Node,
        place: EntryPart,
        notes: &mut Vec<String>,
    ) -> Result<String> {
        let mut note =
            |what: String| notes.push(format!("{}: {} {what}", node.location(), self.host.title));
        let text = node.as_str()?;
        let (mut expanded, mut rest) = (String::new(), 0);
        for found in VARIABLE.captures_iter(text) {
            let written = found.get_match();
            match self.value(node, &found, place, &mut note)? {
                Some(value) => {
                    expanded.extend([&text[rest..written.start()], &value]);
                    rest = written.end();
                }
                // A bare name inside a longer text is more likely meant for a shell.
                None if found.name("bare").is_some() && written.len() < text.len() => {}
                None => note(format!(
                    "does not expand `{}`, so the server gets it as it is written",
                    written.as_str()
                )),
            }
        }
        Ok(expanded + &text[rest..])
    }

    /// As `expand`, but an argument that is just a setting with several values becomes several.
    pub(super) fn arguments(&self, node: &Node, notes: &mut Vec<String>) -> Result<Vec<String>> {
        let inside = node
            .as_str()?
            .strip_prefix("${")
            .and_then(|rest| rest.strip_suffix('}'));
        match inside.filter(|inside| !inside.contains('}')) {
            Some(inside) if let Some(values) = self.setting(node, inside)? => Ok(values),
            _ => Ok(vec![self.expand(node, EntryPart::Command, notes)?]),
        }
    }

    fn value(
        &self,
        node: &Node,
        found: &Captures<'_>,
        place: EntryPart,
        note: &mut impl FnMut(String),
    ) -> Result<Option<String>> {
        let part = |name| found.name(name).map(|part| part.as_str());
        let (name, default) = match (self.host.syntax, part("braced"), part("tag")) {
            (syntax, Some(inside), _) => {
                let (name, default) = match (syntax, inside.split_once(":-")) {
                    (Syntax::Braces | Syntax::Shell, Some((name, default))) => {
                        (name, Some(default))
                    }
                    _ => (inside, None),
                };
                if let Some(value) = self.own(node, name, default.is_some(), note)? {
                    return Ok(Some(value));
                }
                match (syntax, name.strip_prefix("env:")) {
                    (Syntax::Editor, Some(name)) => (name, None),
                    (Syntax::Braces | Syntax::Shell, _) if !name.contains([':', '.']) => {
                        (name, default)
                    }
                    _ => return Ok(None),
                }
            }
            (Syntax::Shell, _, None) => (&found["bare"], None),
            (Syntax::Tags, _, Some("env")) => (&found["tagged"], None),
            (Syntax::Tags, _, Some(_)) => return self.file_text(node, &found["tagged"]).map(Some),
            _ => return Ok(None),
        };
        if matches!(place, EntryPart::Url | EntryPart::Header)
            && self.host.never_sent.contains(&name)
        {
            note(format!(
                "sends no {name} to a server, and takes it for empty"
            ));
            return Ok(Some(String::new()));
        }
        match (
            self.lookup(name).or(default.map(str::to_owned)),
            self.host.unset,
        ) {
            (Some(value), _) => Ok(Some(value)),
            (None, Unset::Error) => Err(not_set(node, name)),
            (None, Unset::StaysOrEmpty) if matches!(place, EntryPart::Command | EntryPart::Url) => {
                note(format!(
                    "leaves `{}` as it is written, since {name} is not set",
                    &found[0]
                ));
                Ok(Some(found[0].to_owned()))
            }
            (None, _) => {
                note(format!(
                    "takes `{}` for empty, since {name} is not set",
                    &found[0]
                ));
                Ok(Some(String::new()))
            }
        }
    }

    /// The value of a `${name}` that is the host's own, and does not come from the environment.
    fn own(
        &self,
        node: &Node,
        name: &str,
        has_default: bool,
        note: &mut impl FnMut(String),
    ) -> Result<Option<String>> {
        let find = |list: &[(&str, Builtin)]| {
            list.iter()
                .find(|(own, _)| *own == name)
                .map(|(_, one)| *one)
        };
        if let Some(builtin) = find(self.host.variables) {
            return self.builtin(name, builtin).map(Some);
        }
        if let Some(builtin) = find(self.host.sets) {
            if !has_default {
                note(format!(
                    "may set {name} only for the server, so write `${{{name}:-.}}`"
                ));
            }
            return self.builtin(name, builtin).map(Some);
        }
        if let Some([value]) = self.setting(node, name)?.as_deref() {
            return Ok(Some(value.clone()));
        }
        if !self.host.has(Quirk::Prompts) {
            return Ok(None);
        }
        match name.split_once(':') {
            Some(("input", id)) => self.prompt(node, id).map(Some),
            Some(("config" | "command" | "workspaceFolder", _)) => {
                let cause = format!("only a running {} knows `${{{name}}}`", self.host.title);
                let fix = format!("give it with `--host-input {name}=VALUE`");
                self.answers(name)
                    .pop()
                    .map(Some)
                    .ok_or_else(|| node.error(cause, fix))
            }
            _ => Ok(None),
        }
    }

    /// `--env` overrides one that the host also gives to the server, so that the two agree.
    pub(super) fn builtin(&self, name: &str, builtin: Builtin) -> Result<String> {
        if let Some((_, value)) = self.env.iter().rfind(|(key, _)| key == name) {
            return Ok(value.clone());
        }
        let path = match builtin {
            Builtin::Text(text) => return Ok(text.to_owned()),
            Builtin::Separator => return Ok(MAIN_SEPARATOR_STR.to_owned()),
            Builtin::Project => self.project.clone(),
            Builtin::ProjectName => self.project.file_name().unwrap_or_default().into(),
            Builtin::Package => self.file.package().to_owned(),
            Builtin::Home("") => self.home()?,
            Builtin::Home(folder) => self.home()?.join(folder),
            Builtin::Data if let Some(folder) = self.data.get() => folder.path().to_owned(),
            Builtin::Data => {
                let folder = Folder::new("mcp-conform-data-").map_err(|error| {
                    let cause = format!("cannot make a folder for {name}: {error}");
                    Error::new(cause, "point TMPDIR at a writable folder")
                })?;
                self.data.get_or_init(|| folder).path().to_owned()
            }
        };
        Ok(path.display().to_string())
    }

    fn home(&self) -> Result<PathBuf> {
        let name = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
        self.lookup(name)
            .map(PathBuf::from)
            .or_else(std::env::home_dir)
            .ok_or_else(|| Error::new("the home folder is unknown", format!("set {name}")))
    }

    /// With the home folder for a leading `~`.
    pub(super) fn without_tilde(&self, text: String) -> Result<String> {
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with(['/', '\\']) => {
                Ok(format!("{}{rest}", self.home()?.display()))
            }
            _ => Ok(text),
        }
    }

    /// The answer to `${input:id}`.
    fn prompt(&self, node: &Node, id: &str) -> Result<String> {
        let answer = self.answers(id).pop().ok_or_else(|| {
            node.error(
                format!("{} would prompt for the input `{id}`", self.host.title),
                format!("answer it with `--host-input {id}=VALUE`"),
            )
        })?;
        let inputs = self.file.at("inputs").or(self.file.at("mcp.inputs"));
        let is_hidden = |input: Value| input["id"] == id && input["password"] == true;
        if inputs.is_some_and(|inputs| {
            inputs
                .one_or_many()
                .iter()
                .map(Node::to_value)
                .any(is_hidden)
        }) {
            secrets::note("password", &answer);
        }
        Ok(answer)
    }

    /// The values of `user_config.ID`: those given, or else its default. `None` if the host leaves it as written.
    fn setting(&self, node: &Node, name: &str) -> Result<Option<Vec<String>>> {
        let key = self.host.quirks.iter().find_map(|quirk| match quirk {
            Quirk::UserSettings(key) => Some(*key),
            _ => None,
        });
        let (Some(key), Some(id)) = (key, name.strip_prefix("user_config.")) else {
            return Ok(None);
        };
        let declared = self.file.at(key).and_then(|settings| settings.get(id));
        let field = |key| declared.and_then(|setting| setting.get(key));
        let is = |key| field(key).is_some_and(|flag| flag.as_bool() == Ok(true));
        let mut values = [self.answers(name), self.answers(id)].concat();
        if !is("multiple") {
            values = values.pop().into_iter().collect();
        }
        if values.is_empty() {
            let Some(default) = field("default").filter(|node| node.scalar() != Some(&Value::Null))
            else {
                if declared.is_some() && !is("required") {
                    return Ok(None);
                }
                return Err(node.error(
                    format!("{} would ask for the setting `{id}`", self.host.title),
                    format!("give it with `--host-input {id}=VALUE`"),
                ));
            };
            for item in default.one_or_many() {
                values.push(match item.as_str() {
                    // A setting that refers to a setting could do so for ever.
                    Ok(text) if text.contains("${user_config.") => text.to_owned(),
                    Ok(_) => self.expand(item, EntryPart::Command, &mut Vec::new())?,
                    Err(_) => item.to_value().to_string(),
                });
            }
        }
        // A plugin may declare the setting in another file, and there call it sensitive.
        if is("sensitive") || declared.is_none() {
            for value in &values {
                secrets::note("password", value);
            }
        }
        Ok(Some(values))
    }

    /// The text of `{file:path}`, which is how such a host is given a key.
    fn file_text(&self, node: &Node, path: &str) -> Result<String> {
        let path = self.file.folder.join(self.without_tilde(path.to_owned())?);
        let source = Source::read(&path)
            .map_err(|error| node.error(error.cause(), "create the file, or correct its path"))?;
        let text = source.text().trim();
        secrets::note("password", text);
        Ok(text.to_owned())
    }

    fn answers(&self, id: &str) -> Vec<String> {
        let answers = self.inputs.iter().filter(|(key, _)| key == id);
        answers.map(|(_, value)| value.clone()).collect()
    }

    pub(super) fn lookup(&self, name: &str) -> Option<String> {
        let given = self.env.iter().rfind(|(key, _)| key == name);
        given
            .map(|(_, value)| value.clone())
            .or_else(|| std::env::var(name).ok())
    }
}

pub(super) fn not_set(node: &Node, name: &str) -> Error {
    node.error(
        format!("the variable {name} is not set"),
        format!("export it, or pass `--env {name}=VALUE`"),
    )
}
