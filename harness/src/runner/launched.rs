//! A launch that is not yet opened.

use std::rc::Rc;

use crate::case::Case;
use crate::error::Result;
use crate::protocol::Revision;
use crate::session::Client;
use crate::steps::{Context, Server, Surroundings};

/// A process, and the folder that has to outlive it. In this order the process is dropped first.
pub(super) struct Launched {
    pub server: Rc<Server>,
    pub surroundings: Option<Surroundings>,
}

impl Launched {
    /// With the `env` and `args` of the case `model`, if there is one.
    pub(super) fn like(
        context: &Context<'_>,
        model: Option<&Case>,
        revision: Revision,
    ) -> Result<Self> {
        let surroundings = model
            .map(|case| Surroundings::new(context, case, revision, None))
            .transpose()?;
        let launch = match &surroundings {
            Some(surroundings) => surroundings.launch.clone(),
            None => context.bare_launch(),
        };
        let client = if context.settings.answers_requests {
            Client::helpful(None, None)
        } else {
            Client::default()
        };
        Ok(Self {
            server: Rc::new(context.launch(launch, revision, false, client)?),
            surroundings,
        })
    }

    /// As the launches that are probed: a server may list some tools only for a client that can answer them.
    pub(super) async fn to_probe(context: &Context<'_>, revision: Revision) -> Result<Self> {
        let launch = context.bare_launch();
        super::reset::own_store(context, &launch).await?;
        let client = Client::helpful(None, None);
        Ok(Self {
            server: Rc::new(context.launch(launch, revision, false, client)?),
            surroundings: None,
        })
    }
}
