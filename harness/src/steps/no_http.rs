//! Without the `http` feature a step is only accepted if it is for one of the case's servers, and those are on stdio.

use super::scope::{Flow, Halt, Scope};
use super::servers::Servers;
use crate::case::HttpStep;
use crate::transport::http::Client;

pub(super) async fn run(
    step: &HttpStep,
    servers: &Servers<'_>,
    _: &Client,
    _: &mut Scope<'_>,
) -> Flow {
    if let Some(name) = &step.on {
        servers.running(name)?;
    }
    Err(Halt::not_applicable("it is not for stdio"))
}
