//! `bridge`.

use clap::Args;

use crate::cli::bridge::{self, VERSION};
use crate::error::Error;
use crate::options::Request;
use crate::secrets;
use crate::settings::Mode;
use crate::transport::Target;
use crate::verdict::{Exit, Stopped};

#[derive(Debug, Args)]
pub(super) struct BridgeArgs {
    /// The version of the protocol that the caller speaks
    #[arg(long, value_name = "N")]
    protocol: u32,
    /// A variable that the test has set, which the server inherits even if it looks secret
    #[arg(long, value_name = "NAME")]
    set_by_test: Vec<String>,
}

pub(super) fn bridge(args: &BridgeArgs, mut request: Request) -> Result<Exit, Stopped> {
    if args.protocol != VERSION {
        let cause = format!(
            "this binary speaks protocol {VERSION}, not {}",
            args.protocol
        );
        let fix = "install the package and its binary in the same version";
        return Err(Error::new(cause, fix).into());
    }
    request.options.is_driven = true;
    request.options.sandbox = !request.options.live;
    let resolved = request.resolve()?;
    let policy = resolved.options.policy()?;
    let mut prepared = resolved.prepare()?;
    // A server that is running already is always live.
    let target = &mut prepared.settings.target;
    target.sandbox.always &= target.is_launched();
    pass_made_up_secrets(target, &args.set_by_test);
    // One launch, in which only the wire rules watch.
    prepared.settings.suites.clear();
    prepared.settings.mode = Mode::Smoke;
    bridge::serve(&prepared.settings, &policy)?;
    Ok(Exit::Clean)
}

/// The sandbox withholds the user's secrets. One that a test has set is meant for the server.
fn pass_made_up_secrets(target: &mut Target, names: &[String]) {
    // A container inherits nothing.
    if names.is_empty() || target.image.is_some() {
        return;
    }
    let mut passed = secrets::in_environment();
    passed.retain(|name, _| names.contains(name) && !target.withheld.contains(&name.into()));
    // Later entries win, and the configuration goes over what is inherited.
    target.env.splice(0..0, passed);
}
