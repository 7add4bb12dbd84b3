//! Turning options into a login.

use oauth2::ClientSecret;

use super::Resolved;
use super::variables::Environment;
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

pub(crate) fn store_of(url: &str) -> Result<Option<Store>> {
    Url::of_target(url)?;
    Ok(url.parse().ok().and_then(|url| Store::of(&url)))
}

impl Resolved {
    /// The client that logs in.
    pub(crate) fn client(&self, mode: Mode) -> Result<oauth::Options> {
        let options = &self.options;
        if options.has_header("authorization") {
            return Err(Error::new(
                "a login and an `Authorization` header are both given",
                "keep one of them",
            ));
        }
        let variable = options.client_secret_env.as_deref();
        let document = options.client_metadata.as_deref();
        let redirect_uri = options.redirect_uri.as_deref();
        Ok(oauth::Options {
            mode,
            store: None,
            client_id: options.client_id.clone(),
            client_secret: variable
                .map(|name| secret(name, &self.environment))
                .transpose()?,
            client_metadata: document.map(document_url).transpose()?,
            redirect_uri: redirect_uri.map(oauth::parse_redirect_uri).transpose()?,
            scope: options.scope.clone(),
            other_resource: None,
            omits_resource: options.omit_resource,
        })
    }

    /// `None` if there is to be no login.
    pub(super) fn login(&self) -> Result<Option<oauth::Options>> {
        let options = &self.options;
        let Some(url) = &options.url else {
            return Ok(None);
        };
        let store =
            store_of(url)?.filter(|store| !options.describes_login() && store.path().exists());
        let mode = if options.asks_for_login() {
            Mode::Run
        } else if store.is_some() && !options.has_header("authorization") {
            Mode::Stored
        } else {
            return Ok(None);
        };
        Ok(Some(oauth::Options {
            store,
            other_resource: options.other_resource.clone(),
            ..self.client(mode)?
        }))
    }
}

/// The name is not repeated, since a user may have given the secret in its place.
fn secret(variable: &str, environment: &Environment) -> Result<ClientSecret> {
    let value = environment.get(variable).unwrap_or_default();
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
        target
            .env
            .push(("PALACE_CLIENT_SECRET".to_owned(), secret.secret().clone()));
    }
}
