//! Turning options into a login.

use oauth2::ClientSecret;

use super::login_args::{ClientArgs, OAuthArgs};
use crate::error::{Error, Result};
use crate::oauth::{self, Mode, Store};
use crate::secrets;
use crate::transport::Target;
use crate::transport::http::Url;

fn document_url(text: &str) -> Result<String> {
    match text.parse::<url::Url>() {
        Ok(url) if url.scheme() == "https" && url.path() != "/" => Ok(text.to_owned()),
        _ => Err(Error::new(
            "`--client-metadata` cannot be a client's id",
            "give an https URL with a path",
        )),
    }
}

pub(super) fn store_of(url: &str) -> Result<Option<Store>> {
    Url::of_target(url)?;
    Ok(url.parse().ok().and_then(|url| Store::of(&url)))
}

fn has_authorization(target: &Target) -> bool {
    let mut names = target
        .headers
        .iter()
        .filter_map(|line| line.split(':').next());
    names.any(|name| name.trim().eq_ignore_ascii_case("authorization"))
}

impl ClientArgs {
    pub(super) fn options(&self, mode: Mode, target: &Target) -> Result<oauth::Options> {
        if has_authorization(target) {
            return Err(Error::new(
                "a login and an `Authorization` header are both given",
                "keep one of them",
            ));
        }
        Ok(oauth::Options {
            mode,
            store: None,
            client_id: self.client_id.clone(),
            client_secret: None,
            client_metadata: self
                .client_metadata
                .as_deref()
                .map(document_url)
                .transpose()?,
            redirect_uri: self
                .redirect_uri
                .as_deref()
                .map(oauth::parse_redirect_uri)
                .transpose()?,
            scope: self.scope.clone(),
            other_resource: None,
        })
    }
}

impl OAuthArgs {
    /// `None` if there is to be no login.
    pub(super) fn options(&self, target: &Target) -> Result<Option<oauth::Options>> {
        let is_asked = self.is_asked();
        let Some(url) = &target.url else {
            return match is_asked {
                true => Err(Error::new(
                    "a login is for a server at a URL",
                    "add `--url`, or give a stdio server its credentials with `--env`",
                )),
                false => Ok(None),
            };
        };
        let store = store_of(url)?.filter(|store| !self.is_particular() && store.path().exists());
        let mode = match is_asked {
            true => Mode::Run,
            false if store.is_some() && !has_authorization(target) => Mode::Stored,
            false => return Ok(None),
        };
        Ok(Some(oauth::Options {
            store,
            client_secret: self.client_secret_env.as_deref().map(secret).transpose()?,
            other_resource: self.other_resource.clone(),
            ..self.client.options(mode, target)?
        }))
    }
}

/// The name is not repeated, since a user may have given the secret in its place.
fn secret(variable: &str) -> Result<ClientSecret> {
    let value = std::env::var(variable).unwrap_or_default();
    // A secret that was pasted, or read from a file, often ends in a newline.
    match value.trim() {
        "" => Err(Error::new(
            "the variable that `--client-secret-env` names is not set, or is empty",
            "give the variable's name, without `$`, and export the client's secret in it",
        )),
        value => {
            secrets::note("secret", value);
            Ok(ClientSecret::new(value.to_owned()))
        }
    }
}

/// Makes the reference server a protected one that knows this client.
pub(super) fn protect_reference(options: Option<&oauth::Options>, target: &mut Target) {
    let Some(options) = options.filter(|options| options.mode == Mode::Run) else {
        return;
    };
    target.command.push("--oauth".into());
    if let Some(id) = &options.client_id {
        target.command.push(format!("--client-id={id}").into());
    }
    if let Some(secret) = &options.client_secret {
        (target.env).push(("PALACE_CLIENT_SECRET".to_owned(), secret.secret().clone()));
    }
}
