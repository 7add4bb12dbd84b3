//! The options of a server in a container.

use std::ffi::OsString;

use clap::Args;

use crate::error::{Error, Result};
use crate::transport::Image;

#[derive(Clone, Debug, Args)]
pub(super) struct ContainerArgs {
    /// Run this image; what follows `--` goes to it
    #[arg(long, value_name = "IMAGE")]
    docker: Option<String>,
    /// The container engine [default: docker, else podman, from PATH]
    #[arg(long, value_name = "PROGRAM")]
    engine: Option<OsString>,
    /// One more argument of the engine's `run`, such as `--network=none`; repeatable
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    docker_arg: Vec<OsString>,
}

impl ContainerArgs {
    pub(super) fn image(&self) -> Result<Option<Image>> {
        match &self.docker {
            // An option that is quietly ignored could be the one that keeps the server off the network.
            None if !self.docker_arg.is_empty() => Err(Error::new(
                "`--docker-arg` needs an image",
                "add `--docker IMAGE`, or leave it out",
            )),
            name => Ok(name.clone().map(|name| Image {
                name,
                engine: self.engine.clone(),
                options: self.docker_arg.clone(),
            })),
        }
    }
}
