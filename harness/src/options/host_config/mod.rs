//! `--host-config`: the server that a host would launch, read from the host's own file.

mod entry;
mod file;
mod hosts;
#[cfg(feature = "cli")]
pub(crate) mod toml;
mod variables;

use std::cell::OnceCell;
use std::ffi::OsString;

use super::Options;
use super::values::{Choice, Header, HostFormat};
use crate::error::{Error, Result};
use crate::output;
use crate::protocol::TransportKind;
use crate::secrets;
use crate::settings::Settings;
use crate::text;
use crate::transport::Folder;
use entry::ServerEntry;
use file::{HostFile, ListedServer};
pub(super) use hosts::FEW_VARIABLES;
use hosts::HostProfile;
use variables::Variables;

/// A server from a host's file.
pub(super) struct Hosted {
    name: String,
    entry: ServerEntry,
    launch_remark: Option<String>,
    /// A plugin's folder for data.
    pub data: Option<Folder>,
}

impl Hosted {
    /// `None` without `--host-config`.
    pub(super) fn load(options: &Options) -> Result<Option<Self>> {
        let Some(path) = &options.host_config else {
            return Ok(None);
        };
        if options.launches() || options.url.is_some() {
            return Err(Error::new(
                "more than one server is given",
                "keep either `--host-config` or the other",
            ));
        }
        let file = HostFile::read(path, options.host_format)?;
        let hosts = HostProfile::of(&file, options.host_format);
        let here = std::env::current_dir().unwrap_or_default();
        let opened = here.join(options.cwd.clone().unwrap_or_default());
        let server = file.choose(hosts[0], options.server.as_deref(), &opened)?;
        let data = OnceCell::new();
        let read = |host: &'static HostProfile, is_host_known| {
            let variables = Variables {
                host,
                file: &file,
                project: file.project(host, &server, &here)?,
                env: &options.env,
                inputs: &options.host_input,
                data: &data,
            };
            ServerEntry::read(server.entry, &variables, is_host_known)
        };
        let (entry, host) = read_alike(&server, hosts, read)?;
        // A note may quote what the entry keeps secret.
        for (name, value) in entry.env.iter().chain(&entry.headers) {
            secrets::note_private(name, value);
        }
        for note in &entry.notes {
            output::complain(format!("note: {}", text::inert(&secrets::mask(note))));
        }
        Ok(Some(Self {
            name: server.name().to_owned(),
            launch_remark: host.and_then(|host| launch_remark(host, &entry, options)),
            entry,
            data: data.into_inner(),
        }))
    }

    /// Adds the options that say the same, under the user's own.
    pub(super) fn spell_out(&self, options: &mut Options) {
        let entry = &self.entry;
        // A header of the user's replaces the file's, as a second token would spoil the first.
        let headers: Vec<Header> = entry
            .headers
            .iter()
            .filter(|(name, _)| !options.has_header(name))
            .map(|(name, value)| Header(format!("{name}: {value}")))
            .collect();
        options.header.splice(0..0, headers);
        // In a host's file, `${tmp}` is not the harness's variable.
        let literal = |text: &String| text.replace("${tmp}", "$${tmp}");
        let env = entry
            .env
            .iter()
            .map(|(name, value)| (name.clone(), literal(value)));
        options.env.splice(0..0, env);
        options.program = entry
            .command
            .iter()
            .map(|word| literal(word).into())
            .collect();
        options.url.clone_from(&entry.url);
        if entry.is_sse {
            options.transport.get_or_insert(TransportKind::Sse);
        }
        if options.cwd.is_none() {
            options.cwd.clone_from(&entry.cwd);
        }
    }

    /// The defaults, with what the host's file changes in them.
    pub(super) fn defaults(&self) -> Settings {
        let (entry, mut settings) = (&self.entry, Settings::default());
        settings.timeout = entry.timeout.unwrap_or(settings.timeout);
        settings.startup_timeout = entry.startup_timeout.unwrap_or(settings.startup_timeout);
        settings.gates.hosts.server_name = Some(self.name.clone());
        settings.gates.hosts.launch_remark = self.launch_remark.clone();
        settings.gates.tool_filter = entry.tool_filter.clone();
        settings
    }

    /// The variables that the host keeps from the server.
    pub(super) fn withheld(&self) -> Vec<OsString> {
        self.entry.withheld.clone()
    }
}

/// Reads the entry as each of the possible hosts would, and accepts it only if they agree.
/// Also gives the host, if only one could reach the server.
fn read_alike(
    server: &ListedServer<'_>,
    mut hosts: Vec<&'static HostProfile>,
    read: impl Fn(&'static HostProfile, bool) -> Result<ServerEntry>,
) -> Result<(ServerEntry, Option<&'static HostProfile>)> {
    let can_reach = |host: &&HostProfile| entry::transport(host, server.entry).is_ok();
    if hosts.iter().any(can_reach) {
        hosts.retain(can_reach);
    }
    if let [host] = hosts[..] {
        return Ok((read(host, true)?, Some(host)));
    }
    let mut readings: Vec<Result<ServerEntry>> =
        hosts.iter().map(|host| read(host, false)).collect();
    // The last is of a host that reads URLs too, so its error is the more telling.
    let last = readings.remove(hosts.len() - 1);
    let agrees = |other: &Result<ServerEntry>| match (&last, other) {
        (Ok(last), Ok(other)) => last.launches_like(other),
        (last, other) => last.is_err() && other.is_err(),
    };
    let names: Vec<&str> = HostFormat::all()
        .into_iter()
        .filter(|(_, format)| hosts.iter().any(|host| host.format == *format))
        .map(|(name, _)| name)
        .collect();
    let fix = format!(
        "pass `--host-format` with one of {}",
        text::some_of(&names, names.len())
    );
    if !readings.iter().all(agrees) {
        let cause = "the file's name does not show its host, and hosts differ on this entry's variables or keys";
        return Err(server.name.error(cause, fix));
    }
    let mut entry = last?;
    if entry.url.is_none() {
        entry.notes.push(format!(
            "the file's name does not show its host, so the server gets this shell's environment and folder; for a host's, {fix}"
        ));
    }
    Ok((entry, None))
}

/// How this launch differs from one in the user's shell.
fn launch_remark(host: &HostProfile, entry: &ServerEntry, given: &Options) -> Option<String> {
    let folder = given.cwd.as_ref().or(entry.cwd.as_ref())?.display();
    let mut remark = format!("as in {}, the server was started in {folder}", host.title);
    if let Some(names) = missed(&entry.withheld, &[&entry.env[..], &given.env].concat()) {
        remark +=
            &format!(", without this shell's {names}; set what it needs in the entry's `env`");
    }
    Some(remark)
}

/// The names of this shell's variables, except those that are `passed` on.
pub(super) fn all_variables_but(passed: &[&str]) -> Vec<OsString> {
    let is_passed = |name: &OsString| {
        let is_same = |one: &&str| name == one || cfg!(windows) && name.eq_ignore_ascii_case(one);
        passed.iter().any(is_same)
    };
    let names = std::env::vars_os().map(|(name, _)| name);
    names.filter(|name| !is_passed(name)).collect()
}

/// Some of the variables that are withheld and not set again, in words.
pub(super) fn missed(withheld: &[OsString], env: &[(String, String)]) -> Option<String> {
    let mut names: Vec<_> = withheld
        .iter()
        .filter(|name| env.iter().all(|(own, _)| **name != **own))
        .map(|name| name.to_string_lossy())
        .collect();
    // A key is what a server most often misses.
    let keys = secrets::in_environment();
    names.sort_by_cached_key(|name| (!keys.contains_key(&**name), name.clone()));
    (!names.is_empty()).then(|| text::some_of(&names, 3))
}
