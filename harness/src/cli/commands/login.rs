//! `login` and `logout`.

use clap::Args;

use crate::cli::login::store_of;
use crate::cli::login_args::ClientArgs;
use crate::cli::output;
use crate::error::{Error, Result};
use crate::oauth::{self, Mode};
use crate::plan::Selection;
use crate::report::terminal::Terminal;
use crate::settings::{self, Settings};
use crate::transport::Target;
use crate::transport::http::Url;
use crate::verdict::{self, Exit, Policy, Status, Stopped};
use crate::{runner, secrets};

#[derive(Debug, Args)]
pub(super) struct LoginArgs {
    /// The server's MCP endpoint
    url: String,
    /// Send this header to the URL; repeatable
    #[arg(long, value_name = "K: V")]
    header: Vec<String>,
    /// Also trust the certificate authorities in this PEM file; repeatable
    #[arg(long, value_name = "FILE")]
    ca_cert: Vec<std::path::PathBuf>,
    #[command(flatten)]
    client: ClientArgs,
}

/// Logs in and opens the server once, which shows that it takes the token.
pub(super) fn login(args: &LoginArgs) -> Result<Exit, Stopped> {
    let store = store_of(&args.url)?.ok_or_else(|| {
        Error::new(
            "there is no home folder to keep a login in",
            "set HOME or XDG_STATE_HOME",
        )
    })?;
    let target = Target {
        url: Some(args.url.clone()),
        headers: args.header.clone(),
        ca_certs: args.ca_cert.clone(),
        ..Target::default()
    };
    let settings = Settings {
        login: Some(oauth::Options {
            store: Some(store.clone()),
            ..args.client.options(Mode::Save, &target)?
        }),
        target,
        suites: Vec::new(),
        mode: settings::Mode::Smoke,
        ..Settings::default()
    };
    let log = runner::run(&settings, &Selection::new(&settings)?, &|_| {})?;
    let report = verdict::decide(&log, &Policy::default()).report;
    if report.server.revisions.is_empty() {
        let terminal = Terminal {
            colour: super::terminal::wants_colour(),
            verbose: false,
            rerun: &|_, _| "the same command".to_owned(),
        };
        let failures = (report.results.iter()).filter(|result| result.status() == Status::Fail);
        output::print(&terminal.findings(failures))?;
        return Ok(Exit::ChecksFailed);
    }
    let (url, path) = (&report.server.launched, store.path().display());
    output::print(&format!("logged in to {url}\n  kept in {path}\n"))?;
    Ok(Exit::Clean)
}

pub(super) fn logout(url: &str) -> Result<String> {
    secrets::note_arguments([url]);
    let was_there = store_of(url)?.map_or(Ok(false), |store| store.remove())?;
    let url = Url::of_target(url)?.to_string();
    Ok(match was_there {
        true => format!("removed the login for {}\n", secrets::mask(&url)),
        false => format!("there is no stored login for {}\n", secrets::mask(&url)),
    })
}
