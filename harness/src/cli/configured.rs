//! `mcp-conform.json` for the `cargo test` front. It goes through the command's own options, so both read it alike.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser};

use super::args::RunArgs;
use super::config::{self, option};
use super::probe::ProbeCommandArgs;
use super::target::Prepared;
use crate::error::{Error, Result};
use crate::transport::Target;
use crate::verdict::Status;

/// The commands whose options are the file's keys.
#[derive(Parser)]
#[command(args_override_self = true)]
enum Cli {
    Run(Box<RunArgs>),
    Probe(Box<ProbeCommandArgs>),
}

/// What `mcp-conform run --config FILE` would do, apart from its reports.
pub(crate) struct Configured {
    pub prepared: Prepared,
    pub baseline: Option<PathBuf>,
    pub fail_on: Status,
}

impl Configured {
    /// Unless it is empty, `target` replaces the file's, as one on the command line would.
    pub(crate) fn read(path: &Path, target: &Target) -> Result<Self> {
        let head = [env!("CARGO_PKG_NAME"), "run"].map(OsString::from);
        let mut given = vec![option("config", path)];
        given.extend(target.url.iter().map(|url| option("url", url)));
        given.extend(
            target
                .image
                .iter()
                .map(|image| option("docker", &image.name)),
        );
        given.push("--".into());
        given.extend(target.command.iter().cloned());

        let refused = |error: clap::Error| {
            let text = error.to_string();
            let cause = text
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            Error::new(
                format!("{}: {cause}", path.display()),
                "correct the file; its keys are the options of `mcp-conform run`",
            )
        };
        let matches =
            (Cli::command().try_get_matches_from([&head[..], &given].concat())).map_err(refused)?;
        let (name, matches) = matches.subcommand().expect("`run` was given");
        let words = [
            &head[..],
            &config::options(&Cli::command(), name, matches)?,
            &given,
        ]
        .concat();
        let Cli::Run(args) = Cli::try_parse_from(words).map_err(refused)? else {
            unreachable!("`run` was given")
        };
        if args.common.target.reference {
            return Err(Error::new(
                format!(
                    "{} names the reference server, which only the command holds",
                    path.display()
                ),
                "start with `Harness::command`, or run `mcp-conform run`",
            ));
        }
        #[cfg_attr(not(feature = "cli"), allow(unused_mut))]
        let mut prepared = args.prepare()?;
        // A test must not pass only on the machine that has a stored login.
        #[cfg(feature = "cli")]
        (prepared.settings.login).take_if(|login| login.mode == crate::oauth::Mode::Stored);
        Ok(Self {
            prepared,
            baseline: args.common.report.baseline,
            fail_on: args.common.report.fail_on,
        })
    }
}
