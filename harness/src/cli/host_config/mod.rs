//! `--host-config`: the server that a host would launch, read from the host's own file.

mod entry;
mod env_file;
mod file;
mod hosts;
#[cfg(feature = "cli")]
pub(super) mod toml;
mod variables;

use std::cell::OnceCell;
use std::ffi::OsString;

use clap::ValueEnum;

use super::args::TargetArgs;
use super::output;
use crate::error::{Error, Result};
use crate::secrets;
use crate::settings::Settings;
use crate::text;
use crate::transport::Folder;
use entry::Entry;
use file::{File, Server};
use hosts::Host;
use variables::Variables;

/// Options that mean nothing without the `--host-config` that they came with.
pub(super) const DETAILS: [&str; 3] = ["server", "host-format", "host-input"];

/// A server from a host's file.
pub(super) struct Hosted {
    name: String,
    entry: Entry,
    launch_remark: Option<String>,
    /// A plugin's folder for data.
    pub data: Option<Folder>,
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
        let file = File::read(path, args.host_format)?;
        let hosts = Host::of(&file, args.host_format);
        let here = std::env::current_dir().unwrap_or_default();
        let opened = here.join(target.cwd.clone().unwrap_or_default());
        let server = file.choose(hosts[0], args.server.as_deref(), &opened)?;
        let data = OnceCell::new();
        let read = |host: &'static Host, is_host_known| {
            let variables = Variables {
                host,
                file: &file,
                project: file.project(host, &server, &here)?,
                env: &target.env,
                inputs: &args.host_input,
                data: &data,
            };
            Entry::read(server.entry, &variables, is_host_known)
        };
        let (entry, host) = read_alike(&server, hosts, read)?;
        // A note may quote what the entry keeps secret.
        for (name, value) in entry.env.iter().chain(&entry.headers) {
            secrets::note(name, value);
        }
        for note in &entry.notes {
            output::complain(format!("note: {}", text::inert(&secrets::mask(note))));
        }
        Ok(Some(Self {
            name: server.name().to_owned(),
            launch_remark: host.and_then(|host| launch_remark(host, &entry, target)),
            entry,
            data: data.into_inner(),
        }))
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
        // In a host's file, `${tmp}` is not the harness's variable.
        let literal = |text: &String| text.replace("${tmp}", "$${tmp}");
        let env = entry
            .env
            .iter()
            .map(|(name, value)| (name.clone(), literal(value)));
        TargetArgs {
            url: entry.url.clone(),
            transport: (given.transport.clone()).or_else(|| entry.is_sse.then(|| "sse".to_owned())),
            header: headers.chain(given.header.iter().cloned()).collect(),
            program: entry
                .command
                .iter()
                .map(|word| literal(word).into())
                .collect(),
            env: env.chain(given.env.iter().cloned()).collect(),
            cwd: given.cwd.clone().or_else(|| entry.cwd.clone()),
            ..given.clone()
        }
    }

    /// The defaults, with what the host's file changes in them.
    pub(super) fn defaults(&self) -> Settings {
        let mut settings = Settings::default();
        settings.timeout = self.entry.timeout.unwrap_or(settings.timeout);
        settings.startup_timeout = self
            .entry
            .startup_timeout
            .unwrap_or(settings.startup_timeout);
        settings.gates.hosts.server_name = Some(self.name.clone());
        settings
            .gates
            .hosts
            .launch_remark
            .clone_from(&self.launch_remark);
        settings
            .gates
            .tool_filter
            .clone_from(&self.entry.tool_filter);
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
    server: &Server<'_>,
    mut hosts: Vec<&'static Host>,
    read: impl Fn(&'static Host, bool) -> Result<Entry>,
) -> Result<(Entry, Option<&'static Host>)> {
    let can_reach = |host: &&Host| entry::transport(host, server.entry).is_ok();
    if hosts.iter().any(can_reach) {
        hosts.retain(can_reach);
    }
    if let [host] = hosts[..] {
        return Ok((read(host, true)?, Some(host)));
    }
    let mut readings: Vec<Result<Entry>> = hosts.iter().map(|host| read(host, false)).collect();
    // The last is of a host that reads URLs too, so its error is the more telling.
    let last = readings.remove(hosts.len() - 1);
    let agrees = |other: &Result<Entry>| match (&last, other) {
        (Ok(last), Ok(other)) => last.launches_like(other),
        (last, other) => last.is_err() && other.is_err(),
    };
    let names: Vec<String> = (hosts.iter())
        .filter_map(|host| Some(host.format.to_possible_value()?.get_name().to_owned()))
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
fn launch_remark(host: &Host, entry: &Entry, given: &TargetArgs) -> Option<String> {
    let is_set = |name: &&OsString| {
        entry
            .env
            .iter()
            .chain(&given.env)
            .any(|(own, _)| **name == **own)
    };
    let mut withheld: Vec<_> = (entry.withheld.iter())
        .filter(|name| !is_set(name))
        .map(|name| name.to_string_lossy())
        .collect();
    // A key is what a server most often misses.
    let keys = secrets::in_environment();
    withheld.sort_by_cached_key(|name| (!keys.contains_key(&**name), name.clone()));
    let folder = given.cwd.as_ref().or(entry.cwd.as_ref())?.display();
    let mut remark = format!("as in {}, the server was started in {folder}", host.title);
    if !withheld.is_empty() {
        let names = text::some_of(&withheld, 3);
        remark +=
            &format!(", without this shell's {names}; set what it needs in the entry's `env`");
    }
    Some(remark)
}
