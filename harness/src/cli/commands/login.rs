//! `login` and `logout`.

use clap::Args;

use super::terminal;
use crate::error::{Error, Result};
use crate::oauth::{self, Mode};
use crate::options::Resolved;
use crate::options::login::store_of;
use crate::output;
use crate::plan::Selection;
use crate::settings::{self, Settings};
use crate::transport::Target;
use crate::transport::http::Url;
use crate::verdict::{self, Exit, Policy, Status, Stopped};
use crate::{runner, secrets};

#[derive(Debug, Args)]
pub(super) struct LoginArgs {
    /// The server's MCP endpoint
    #[arg(id = "endpoint", value_name = "URL")]
    pub url: String,
}

/// Logs in and opens the server once, which shows that it takes the token.
pub(super) fn login(resolved: &Resolved) -> Result<Exit, Stopped> {
    let options = &resolved.options;
    let store = store_of(options.url.as_deref().unwrap_or_default())?.ok_or_else(|| {
        Error::new(
            "there is no home folder to keep a login in",
            "set HOME or XDG_STATE_HOME",
        )
    })?;
    let target = Target {
        url: options.url.clone(),
        headers: options.header_lines(),
        ca_certs: options.ca_cert.clone(),
        ..Target::default()
    };
    let settings = Settings {
        login: Some(oauth::Options {
            store: Some(store.clone()),
            ..resolved.client(Mode::Save)?
        }),
        target,
        suites: Vec::new(),
        mode: settings::Mode::Smoke,
        ..Settings::default()
    };
    let log = runner::run(&settings, &Selection::new(&settings)?, &|_| {})?;
    let report = verdict::decide(&log, &Policy::default()).report;
    let is_logged_in = !report.server.revisions.is_empty();
    // A flaw that this login got past may still stop a host's.
    let failures = report
        .results
        .iter()
        .filter(|result| result.status() == Status::Fail)
        .filter(|result| !is_logged_in || result.check.id.starts_with("auth/"));
    output::print(&terminal::findings(failures, terminal::wants_colour()))?;
    if !is_logged_in {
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
    Ok(if was_there {
        format!("removed the login for {}\n", secrets::mask(&url))
    } else {
        format!("there is no stored login for {}\n", secrets::mask(&url))
    })
}
