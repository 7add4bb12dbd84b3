//! Turning options into the engine's settings.

use std::ffi::OsString;
use std::sync::Arc;

use super::host_config::Hosted;
use super::values::{RevisionName, SuiteName};
use super::{Options, Resolved};
use crate::case::Suite;
use crate::error::{Error, Result};
use crate::gate::probe::{self, Example, Probes};
use crate::gate::{Contract, Directory, Expectations, Gates, Host};
use crate::json::schema::Budget;
use crate::session::Limits;
use crate::settings::{Mode, RevisionChoice, Settings};
use crate::transport::{Folder, Image, SandboxOptions, Target, UpstreamOptions};

/// How long hosts commonly wait for a call.
const HOST_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

/// Settings, and the temporary folders that they refer to.
pub(crate) struct Prepared {
    pub settings: Settings,
    /// Those that they were made of, which also say how to decide and to report.
    pub options: Options,
    _reference_home: Option<Folder>,
    _plugin_data: Option<Folder>,
    #[cfg(feature = "cli")]
    _installation: Option<crate::transport::Installation>,
}

impl Resolved {
    /// The settings of a command that reaches a server. Options that are not for it are unset by now.
    pub(crate) fn prepare(self) -> Result<Prepared> {
        let (options, hosted) = (&self.options, self.hosted.as_ref());
        let mut settings = hosted.map_or_else(Settings::default, Hosted::defaults);
        let reference_home;
        (settings.target, reference_home) = target(options)?;
        settings.target.withheld = hosted.map(Hosted::withheld).unwrap_or_default();
        let plugin_data = hosted.and_then(|hosted| hosted.data.as_ref());
        settings
            .target
            .sandbox
            .scratch
            .extend(plugin_data.map(|data| data.path().to_owned()));
        #[cfg(not(feature = "cli"))]
        refuse_what_needs_the_command(options)?;
        #[cfg(feature = "cli")]
        {
            settings.login = self.login()?;
            if options.reference {
                super::login::protect_reference(settings.login.as_ref(), &mut settings.target);
            }
        }

        if options.reference {
            settings.suites = Suite::ALL.to_vec();
        }
        self.select(&mut settings);
        // The reference server's palace is a temporary one, unless a variable names another.
        let is_scratch = options.reference && options.env.is_empty() && options.url.is_none();
        settings.allows_writes = options.allow_writes || is_scratch;
        settings.revisions = revisions(&options.revision);
        if options.quick {
            settings.mode = Mode::Quick;
        } else if options.isolate {
            settings.mode = Mode::Isolated;
        }
        settings.jobs = options.jobs.map_or(settings.jobs, |jobs| jobs.0);
        settings.timeout = options.timeout.unwrap_or(settings.timeout);
        settings.startup_timeout = options.startup_timeout.unwrap_or(settings.startup_timeout);
        settings.limits = limits(options);
        settings.transcripts.clone_from(&options.transcripts);
        add_gates(options, &mut settings.gates)?;
        settings.gates.probes = probes(options, &settings.target)?;
        // Last, so that a mistake in the options does not cost an install.
        #[cfg(feature = "cli")]
        let installation = {
            settings.gates.directories.server_json = super::server_json::read(options)?;
            let installation = super::package::install(options, &mut settings)?;
            super::server_json::complete(options, &mut settings);
            installation
        };
        Ok(Prepared {
            settings,
            options: self.options,
            _reference_home: reference_home,
            _plugin_data: self.hosted.and_then(|hosted| hosted.data),
            #[cfg(feature = "cli")]
            _installation: installation,
        })
    }

    /// Applies the options that choose and load cases.
    pub(crate) fn select(&self, settings: &mut Settings) {
        let options = &self.options;
        if !options.suite.is_empty() {
            let is_named = |suite: &Suite| options.suite.contains(&SuiteName::One(*suite));
            settings.suites = Suite::ALL.into_iter().filter(is_named).collect();
        }
        settings.case_paths.clone_from(&options.cases);
        settings.filter.clone_from(&options.filter);
        settings.skip.clone_from(&options.skip);
        settings.fail_on_skip.clone_from(&options.fail_on_skip);
        settings.environment = self.environment.clone();
        settings.vars.extend(options.var.iter().cloned());
        settings.typed_vars.clone_from(&self.typed_vars);
    }
}

#[cfg(not(feature = "cli"))]
fn refuse_what_needs_the_command(options: &Options) -> Result<()> {
    let (what, instead) = if options.asks_for_login() {
        ("log in", "give a token with `header`")
    } else if options.package.is_some() {
        ("install a package", "leave `package` to the command")
    } else if options.directory.contains(&Directory::Registry) {
        ("check server.json", "leave `registry` to the command")
    } else {
        return Ok(());
    };
    Err(Error::new(
        format!("mcp-conform was built without its default features, so it cannot {what}"),
        format!("turn them on, or {instead}"),
    ))
}

fn revisions(names: &[RevisionName]) -> RevisionChoice {
    let mut named = Vec::new();
    for name in names {
        match name {
            RevisionName::One(revision) => named.push(*revision),
            RevisionName::All => return RevisionChoice::All,
        }
    }
    if named.is_empty() {
        return RevisionChoice::Newest;
    }
    RevisionChoice::Named(named)
}

fn limits(options: &Options) -> Limits {
    let usual = Limits::default();
    Limits {
        message: options.max_message.map_or(usual.message, |size| size.0),
        depth: options.max_depth.map_or(usual.depth, |count| count.0),
        pages: options.max_pages.map_or(usual.pages, |count| count.0),
        schemas: options
            .schema_budget
            .map_or(usual.schemas, |count| Budget::new(count.0)),
    }
}

fn add_gates(options: &Options, gates: &mut Gates) -> Result<()> {
    gates.expectations = Expectations {
        name: options.expect_name.clone(),
        version: options.expect_version.clone(),
        tools: options.expect_tool.clone(),
        min_tools: options.min_tools,
    };
    gates.max_tool_tokens = options.max_tool_tokens;
    if let Some(path) = &options.contract {
        gates.contract = Some(Arc::new(Contract::read(path)?));
    }
    let is_named = |host: &Host| options.host.contains(host);
    gates.hosts.named = Host::ALL.into_iter().filter(is_named).collect();
    let is_named = |directory: &Directory| options.directory.contains(directory);
    gates.directories.named = Directory::ALL.into_iter().filter(is_named).collect();
    Ok(())
}

fn probes(options: &Options, target: &Target) -> Result<Probes> {
    let examples = options.example.iter().cloned();
    let probes = Probes {
        tools: options.probe_tool.clone(),
        globs: options.tool.clone(),
        read_only: options.probes_read_only,
        all_tools: options.all_tools,
        examples: examples
            .map(|(name, value)| Example { name, value })
            .collect(),
        is_command: false,
        only: options.only.clone(),
        skipped: options.skip_tool.clone(),
        roles: options.role.iter().cloned().collect(),
        max_time: options.max_time,
        upstream_hang: options
            .upstream_hang
            .then(|| options.timeout.unwrap_or(HOST_TIMEOUT)),
        min_reached: options.min_reached,
        explains: options.explain,
        seed: options.seed.unwrap_or_default(),
        max_calls: options.max_calls.map(|count| count.0),
        reset: options.reset.clone(),
        watch: options.watch.clone(),
        persistent: options.persistent,
        save_in: options.save_failures.clone(),
    };
    if !probes.is_asked_for() {
        return Ok(probes);
    }
    if options.min_reached > Some(100) {
        return Err(Error::new(
            "`--min-reached` is over 100",
            "give a percentage of the tools that are tried",
        ));
    }
    // At a URL there is no such folder, and `rm -r ${tmp}/*` must never start at the root.
    let has_tmp = target.url.is_none() && target.image.is_none();
    if !has_tmp
        && options
            .reset
            .as_ref()
            .is_some_and(|it| it.contains("${tmp}"))
    {
        return Err(Error::new(
            "`--reset` cannot use ${tmp} for a server at a URL or in a container",
            "name the store itself",
        ));
    }
    for path in &options.watch {
        let is_there = if path.to_string_lossy().contains("${tmp}") {
            target.has_scratch_folder() && target.url.is_none()
        } else {
            path.exists() || crate::files::folder_of(path).is_dir()
        };
        if !is_there {
            return Err(Error::new(
                format!("`--watch {}`: there is no such place", path.display()),
                "name a file or folder of the server's; ${tmp} exists only if `--env` or an argument of a launched server uses it",
            ));
        }
    }
    if let Some(folder) = &options.save_failures {
        probe::prepare_folder(folder)?;
    }
    Ok(probes)
}

/// The server, and the folder that the reference server has for a home.
fn target(options: &Options) -> Result<(Target, Option<Folder>)> {
    let (mut target, home) = if options.reference {
        reference()?
    } else {
        Default::default()
    };
    target.command.extend(command(options)?);
    #[cfg(feature = "cli")]
    if options.reference
        && let Some(url) = &options.url
    {
        let address = crate::transport::http::Url::of_target(url)?
            .address()
            .replace("localhost", "127.0.0.1");
        target
            .command
            .extend(["serve".into(), "--listen".into(), address.into()]);
    }
    target
        .command
        .extend(options.more_arguments.iter().cloned());
    target.image = options.docker.clone().map(|name| Image {
        name,
        engine: options.engine.clone(),
        options: options.docker_arg.clone(),
    });
    target.env.extend(options.env.iter().cloned());
    target.cwd.clone_from(&options.cwd);
    target.url.clone_from(&options.url);
    target.transport = options.transport;
    target.headers = options.header_lines();
    target.ca_certs.clone_from(&options.ca_cert);
    target.sandbox = SandboxOptions {
        live: options.live && !options.is_all_in_sandbox(),
        always: options.is_all_in_sandbox(),
        writable: options.writable.clone(),
        ports: options
            .allow_connect
            .iter()
            .map(|port| port.0 as u16)
            .collect(),
        scratch: home.iter().map(|home| home.path().to_owned()).collect(),
    };
    target.upstream = UpstreamOptions {
        replay: options.upstream.clone(),
        // A file's key without effect is passed over, and this one must never have any when tools are probed.
        record: options
            .record_upstream
            .clone()
            .filter(|_| options.may_record()),
        makes_up_replies: options.probes(),
    };
    Ok((target, home))
}

/// The program and its arguments, or the arguments of an image or a package.
fn command(options: &Options) -> Result<Vec<OsString>> {
    if !options.names_a_server() {
        return Err(Error::new(
            "there is no server to test",
            "give `--cmd \"COMMAND LINE\"`, `-- PROGRAM ARGS…`, `--package FILE`, `--docker IMAGE`, `--url URL`, `--host-config FILE` or `--reference`, or run `mcp-conform init`",
        ));
    }
    let servers = [
        options.cmd.is_some(),
        options.reference,
        options.package.is_some(),
        options.docker.is_some() || (!options.program.is_empty() && options.package.is_none()),
    ];
    if servers.iter().filter(|is_given| **is_given).count() > 1 {
        return Err(Error::new(
            "more than one server is given",
            "keep one of `--cmd`, `-- PROGRAM`, `--package`, `--docker` and `--reference`; the arguments of a package or an image go after `--`",
        ));
    }
    Ok(options
        .cmd
        .as_ref()
        .map_or(&options.program, |line| &line.0)
        .clone())
}

/// This binary as the palace, with a HOME and a palace that last for the run.
fn reference() -> Result<(Target, Option<Folder>)> {
    let failed = |error| {
        Error::new(
            format!("cannot set up the reference server: {error}"),
            "point TMPDIR at a writable folder",
        )
    };
    let home = Folder::new("mcp-conform-home-").map_err(failed)?;
    let path = |name: &str| home.path().join(name).to_string_lossy().into_owned();
    let env = [
        ("HOME", path("")),
        ("USERPROFILE", path("")),
        ("PALACE_PATH", path("palace")),
    ];
    let target = Target {
        command: vec![
            std::env::current_exe().map_err(failed)?.into(),
            "palace".into(),
            "--fixtures".into(),
        ],
        env: env.map(|(name, value)| (name.to_owned(), value)).to_vec(),
        ..Target::default()
    };
    Ok((target, Some(home)))
}
