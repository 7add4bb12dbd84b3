//! `--host-config`: the server that a host would launch, read from the host's own file.

mod entry;
mod env_file;
mod format;
mod toml;
mod variables;

use std::path::Path;

use clap::ValueEnum;

use super::args::TargetArgs;
use super::output;
use crate::error::{Error, Result};
use crate::json::{Member, Node, Source};
use crate::secrets;
use crate::settings::Settings;
use crate::text;
use entry::Entry;
use format::Format;
use variables::Variables;

/// Options that mean nothing without the `--host-config` that they came with.
pub(super) const DETAILS: [&str; 3] = ["server", "host-format", "host-input"];

/// A server from a host's file.
pub(super) struct Hosted {
    name: String,
    entry: Entry,
}

impl Hosted {
    /// `None` without `--host-config`.
    pub(super) fn load(target: &TargetArgs) -> Result<Option<Self>> {
        let args = &target.hosted;
        let Some(path) = &args.host_config else {
            if args.server.is_some() || args.host_format.is_some() || !args.host_input.is_empty() {
                return Err(Error::new(
                    "`--server`, `--host-format` and `--host-input` are about a host's file",
                    "name it with `--host-config FILE`",
                ));
            }
            return Ok(None);
        };
        if target.cmd.is_some()
            || target.url.is_some()
            || target.reference
            || target.container.image()?.is_some()
            || !target.program.is_empty()
        {
            return Err(Error::new(
                "more than one server is given",
                "keep either `--host-config` or the other",
            ));
        }
        let source = Source::read(path)?;
        let is_toml = args.host_format.map_or_else(
            || format::is_toml(path, source.text()),
            |format| format == Format::Codex,
        );
        let file = if is_toml {
            toml::parse(source)?
        } else {
            Node::parse(source)?
        };
        let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let formats = match args.host_format {
            Some(format) => vec![format],
            None if is_toml => vec![Format::Codex],
            None => Format::guess(&path, &file),
        };
        note_passwords(&file, &args.host_input);
        let server = choose(&file, formats[0], args.server.as_deref())?;
        let entry = read_entry(server, &path, formats, target)?;
        for note in &entry.notes {
            output::complain(format!("note: {}", text::inert(&secrets::mask(note))));
        }
        let name = server.name().to_owned();
        Ok(Some(Self { name, entry }))
    }

    /// The options that say the same, under the user's own.
    pub(super) fn spell_out(&self, given: &TargetArgs) -> TargetArgs {
        let entry = &self.entry;
        // A header of the user's replaces the file's, as a second token would spoil the first.
        let is_replaced = |name: &str| {
            let mut names = given
                .header
                .iter()
                .filter_map(|line| line.split(':').next());
            names.any(|own| own.trim().eq_ignore_ascii_case(name))
        };
        let headers = (entry.headers.iter())
            .filter(|(name, _)| !is_replaced(name))
            .map(|(name, value)| format!("{name}: {value}"));
        TargetArgs {
            url: entry.url.clone(),
            header: headers.chain(given.header.iter().cloned()).collect(),
            program: entry.command.iter().map(Into::into).collect(),
            env: [&entry.env[..], &given.env].concat(),
            cwd: given.cwd.clone().or_else(|| entry.cwd.clone()),
            ..given.clone()
        }
    }

    /// The defaults, with the host's own watchdogs.
    pub(super) fn defaults(&self) -> Settings {
        let mut settings = Settings::default();
        settings.timeout = self.entry.timeout.unwrap_or(settings.timeout);
        settings.startup_timeout = self
            .entry
            .startup_timeout
            .unwrap_or(settings.startup_timeout);
        settings.gates.hosts.server_name = Some(self.name.clone());
        settings
    }

    /// The variables that the host keeps from the server.
    pub(super) fn withheld(&self) -> Vec<std::ffi::OsString> {
        self.entry.withheld.clone()
    }
}

/// Keeps out of reports the answers that VS Code would hide, whatever their ids look like.
fn note_passwords(file: &Node, answers: &[(String, String)]) {
    let inputs = file.get("mcp").unwrap_or(file).get("inputs");
    for input in inputs
        .map_or(&[][..], Node::one_or_many)
        .iter()
        .map(Node::to_value)
    {
        for (_, answer) in answers.iter().filter(|(id, _)| input["id"] == **id) {
            if input["password"] == true {
                secrets::note("password", answer);
            }
        }
    }
}

/// The server that is named, or else the only one that the host would start.
fn choose<'a>(file: &'a Node, format: Format, name: Option<&str>) -> Result<&'a Member> {
    let listing = format.servers(file)?;
    let servers = listing.members()?;
    let mut enabled = Vec::new();
    for server in servers {
        match (Format::disabler(file, server)?, name == Some(server.name())) {
            (Some(node), true) => {
                let cause = format!("the server `{}` is disabled", server.name());
                return Err(node.error(cause, "the host would not launch it: enable it first"));
            }
            (None, true) => return Ok(server),
            (None, false) => enabled.push(server),
            (Some(_), false) => {}
        }
    }
    let names: Vec<&str> = enabled.iter().map(|server| server.name()).collect();
    let choices = format!("pass `--server` with one of {}", text::some_of(&names, 100));
    match (&enabled[..], name) {
        ([], _) => Err(listing.error("no server is enabled here", "add or enable one")),
        ([only], None) => Ok(only),
        (_, None) => Err(listing.error(format!("there are {} servers", names.len()), choices)),
        (_, Some(name)) => Err(listing.error(format!("there is no server `{name}`"), choices)),
    }
}

/// Reads the entry as each of the possible hosts would, and accepts it only if they agree.
fn read_entry(
    server: &Member,
    path: &Path,
    mut formats: Vec<Format>,
    target: &TargetArgs,
) -> Result<Entry> {
    if formats.iter().any(|format| format.suits(&server.value)) {
        formats.retain(|format| format.suits(&server.value));
    }
    let mut readings: Vec<Result<Entry>> = (formats.iter())
        .map(|format| {
            let variables = Variables {
                format: *format,
                workspace: format.workspace(path),
                env: &target.env,
                inputs: &target.hosted.host_input,
            };
            // Where a host starts servers is not held against a file that does not show its host.
            Entry::read(&server.value, &variables, formats.len() == 1)
        })
        .collect();
    let first = readings.remove(0);
    let agrees = |other: &Result<Entry>| match (&first, other) {
        (Ok(first), Ok(other)) => first.launches_like(other),
        (first, other) => first.is_err() && other.is_err(),
    };
    if readings.iter().all(agrees) {
        return first;
    }
    let names: Vec<String> = (formats.iter())
        .filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()))
        .collect();
    Err(server.key.error(
        "the file's name does not show its host, and hosts differ on this entry's variables or keys",
        format!("pass `--host-format` with one of {}", text::some_of(&names, names.len())),
    ))
}
