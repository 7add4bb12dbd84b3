//! Turning options into the engine's settings.

use std::ffi::OsString;

use super::args::{LimitArgs, RunArgs, SelectionArgs, SmokeArgs, TargetArgs};
use super::host_config::Hosted;
use crate::case::Suite;
use crate::error::{Error, Result};
use crate::gate::Expectations;
use crate::json::schema::Budget;
use crate::protocol::TransportKind;
use crate::session::Limits;
use crate::settings::{Mode, RevisionChoice, Settings};
use crate::transport::http::Url;
use crate::transport::{Folder, Target, platform};

/// Settings, and what has to live as long as they are in use.
pub(crate) struct Prepared {
    pub settings: Settings,
    pub held: Held,
}

/// The temporary folders that settings refer to.
#[derive(Debug, Default)]
pub(crate) struct Held {
    _reference_home: Option<Folder>,
    _plugin_data: Option<Folder>,
}

impl Prepared {
    pub(super) fn new(
        target: &TargetArgs,
        limits: &LimitArgs,
        revisions: &[String],
    ) -> Result<Self> {
        let hosted = Hosted::load(target)?;
        let defaults = hosted
            .as_ref()
            .map_or_else(Settings::default, Hosted::defaults);
        let spelled_out = hosted.as_ref().map(|hosted| hosted.spell_out(target));
        let target = spelled_out.as_ref().unwrap_or(target);
        let (mut resolved, reference_home) = resolve(target)?;
        resolved.env.extend(target.env.iter().cloned());
        resolved
            .withheld
            .extend(hosted.iter().flat_map(Hosted::withheld));
        resolved.cwd.clone_from(&target.cwd);
        resolved.url.clone_from(&target.url);
        resolved.transport = (TransportKind::ALL.into_iter())
            .find(|kind| target.transport.as_deref() == Some(kind.name()));
        resolved.headers.clone_from(&target.header);
        resolved.ca_certs.clone_from(&target.ca_cert);
        #[cfg(not(feature = "cli"))]
        if target.login.is_asked() {
            return Err(Error::new(
                "mcp-conform was built without its default features, so it cannot log in",
                "turn them on, or give a token with `header`",
            ));
        }
        #[cfg(feature = "cli")]
        let login = target.login.options(&resolved)?;
        if let (true, Some(url)) = (target.reference, &target.url) {
            let address = Url::of_target(url)?
                .address()
                .replace("localhost", "127.0.0.1");
            resolved
                .command
                .extend(["serve".into(), "--listen".into(), address.into()]);
            #[cfg(feature = "cli")]
            super::login::protect_reference(login.as_ref(), &mut resolved);
        }
        let settings = Settings {
            target: resolved,
            #[cfg(feature = "cli")]
            login,
            suites: if target.reference {
                Suite::ALL.to_vec()
            } else {
                vec![Suite::Core]
            },
            revisions: match revisions {
                [] => RevisionChoice::Newest,
                names if names.iter().any(|name| name == "all") => RevisionChoice::All,
                names => RevisionChoice::Named(
                    names.iter().filter_map(|name| name.parse().ok()).collect(),
                ),
            },
            timeout: limits.timeout.unwrap_or(defaults.timeout),
            startup_timeout: limits.startup_timeout.unwrap_or(defaults.startup_timeout),
            limits: Limits {
                message: limits.max_message.unwrap_or(defaults.limits.message),
                depth: limits.max_depth.unwrap_or(defaults.limits.depth),
                pages: limits.max_pages.unwrap_or(defaults.limits.pages),
                schemas: limits.schema_budget.map(Budget::new).unwrap_or_default(),
            },
            ..defaults
        };
        Ok(Self {
            settings,
            held: Held {
                _reference_home: reference_home,
                _plugin_data: hosted.and_then(|hosted| hosted.data),
            },
        })
    }
}

impl SmokeArgs {
    pub(super) fn prepare(&self) -> Result<Prepared> {
        let mut prepared = Prepared::new(&self.target, &self.limits, &self.revision)?;
        prepared.settings.gates.expectations = Expectations {
            name: self.expect.expect_name.clone(),
            version: self.expect.expect_version.clone(),
            tools: self.expect.expect_tool.clone(),
            min_tools: self.expect.min_tools,
        };
        prepared.settings.transcripts.clone_from(&self.transcripts);
        self.gates.apply(&mut prepared.settings.gates)?;
        Ok(prepared)
    }
}

impl RunArgs {
    pub(super) fn prepare(&self) -> Result<Prepared> {
        let mut prepared = self.common.prepare()?;
        let settings = &mut prepared.settings;
        self.selection.apply(settings);
        settings.fail_on_skip.clone_from(&self.fail_on_skip);
        // The reference server's palace is a temporary one, unless a variable names another.
        let target = &self.common.target;
        let is_scratch = target.reference && target.env.is_empty() && target.url.is_none();
        settings.allows_writes = self.allow_writes || is_scratch;
        self.probe.apply(settings, Default::default())?;
        settings.jobs = self.jobs.unwrap_or(settings.jobs);
        settings.mode = match (self.quick, self.isolate) {
            (true, _) => Mode::Quick,
            (_, true) => Mode::Isolated,
            _ => Mode::Packed,
        };
        Ok(prepared)
    }
}

impl SelectionArgs {
    pub(super) fn apply(&self, settings: &mut Settings) {
        if !self.suite.is_empty() {
            settings.suites = Suite::ALL
                .into_iter()
                .filter(|suite| self.suite.iter().any(|name| name == suite.name()))
                .collect();
        }
        settings.case_paths.clone_from(&self.cases);
        settings.filter.clone_from(&self.filter);
        settings.skip.clone_from(&self.skip);
        settings.vars.extend(self.vars.var.iter().cloned());
    }
}

fn resolve(args: &TargetArgs) -> Result<(Target, Option<Folder>)> {
    let command = |command: Vec<OsString>| -> Result<(Target, Option<Folder>)> {
        Ok((
            Target {
                command,
                ..Target::default()
            },
            None,
        ))
    };
    // What follows `--` is then no target of its own, but the image's arguments.
    if let Some(image) = args.container.image()? {
        if args.cmd.is_some() || args.reference {
            return Err(Error::new(
                "more than one server is given",
                "keep `--docker` alone; the image's arguments go after `--`",
            ));
        }
        let (mut target, home) = command(args.program.clone())?;
        target.image = Some(image);
        return Ok((target, home));
    }
    match (&args.cmd, &args.program[..], args.reference) {
        (Some(line), [], false) => command(split(line)?),
        (None, program @ [_, ..], false) => command(program.to_vec()),
        (None, [], true) => reference(),
        (None, [], false) if args.url.is_some() => command(Vec::new()),
        (None, [], false) => Err(Error::new(
            "there is no server to test",
            "give `--cmd \"COMMAND LINE\"`, `-- PROGRAM ARGS…`, `--docker IMAGE`, `--url URL`, `--host-config FILE` or `--reference`, or run `mcp-conform init`",
        )),
        _ => Err(Error::new(
            "more than one server is given",
            "keep one of `--cmd`, `-- PROGRAM` and `--reference`",
        )),
    }
}

fn split(line: &str) -> Result<Vec<OsString>> {
    let words = platform::split_command(line).map_err(|why| {
        Error::new(
            format!("cannot read `--cmd`: {why}"),
            "close each quote, or use `-- PROGRAM ARGS…`",
        )
    })?;
    // Passed on as an argument, an operator would quietly test something else than was meant.
    let is_operator = |word: &&String| {
        ["|", "||", "&&", ";", "<", ">", "2>", "2>&1"].contains(&word.as_str())
            && line.contains(&format!(" {word} "))
    };
    match words.iter().find(is_operator) {
        Some(operator) => Err(Error::new(
            format!("`--cmd` is not run by a shell, so `{operator}` would be an argument"),
            "write `-- sh -c '…'`",
        )),
        None => Ok(words.into_iter().map(OsString::from).collect()),
    }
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
