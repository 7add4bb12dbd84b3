//! The options that log in. They are read without the feature `cli` too, so that a configuration with them is understood.

use clap::Args;

/// The options that belong to one URL, so a target on the command line replaces the configuration's.
pub(super) const OPTIONS: &[&str] = &[
    "oauth",
    "client-id",
    "client-secret-env",
    "client-metadata",
    "redirect-uri",
    "scope",
    "other-resource",
];

#[derive(Clone, Debug, Default, Args)]
pub(super) struct OAuthArgs {
    /// Log in with OAuth, at the authorization server that the URL names. The options below imply it
    #[arg(long, help_heading = "Login")]
    oauth: bool,
    #[command(flatten)]
    pub client: ClientArgs,
    /// The variable that holds the client's secret: logs in with client credentials, and no browser
    #[arg(
        long,
        value_name = "NAME",
        requires = "client_id",
        help_heading = "Login"
    )]
    pub client_secret_env: Option<String>,
    /// Also get a token for this resource, which the server has to refuse
    #[arg(long, value_name = "URL", help_heading = "Login")]
    pub other_resource: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Args)]
pub(super) struct ClientArgs {
    /// A client that is registered already [default: register one]
    #[arg(long, value_name = "ID", help_heading = "Login")]
    pub client_id: Option<String>,
    /// Your client ID metadata document, for an authorization server that takes one
    #[arg(long, value_name = "URL", help_heading = "Login")]
    pub client_metadata: Option<String>,
    /// Where the browser returns to, on loopback [default: http://127.0.0.1:PORT/callback, on a free port]
    #[arg(long, value_name = "URL", help_heading = "Login")]
    pub redirect_uri: Option<String>,
    /// The scopes to ask for, with spaces between them [default: those that the server names]
    #[arg(long, value_name = "SCOPES", help_heading = "Login")]
    pub scope: Option<String>,
}

impl OAuthArgs {
    /// Whether the user has described a login, which a stored one may not fit.
    pub(super) fn is_particular(&self) -> bool {
        self.client != ClientArgs::default() || self.other_resource.is_some()
    }

    pub(super) fn is_asked(&self) -> bool {
        self.oauth || self.is_particular()
    }
}
