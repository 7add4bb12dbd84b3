//! The surroundings in which a case launches its processes.

use std::collections::BTreeMap;
use std::path::Path;

use super::context::nonce;
use super::{Context, Server};
use crate::case::{Case, Environment, TARGET_VARIABLES};
use crate::error::{Error, Result};
use crate::pattern::{RenderError, Template, Variables};
use crate::protocol::Revision;
use crate::secrets;
use crate::transport::{Launch, Marker};

/// A case's own folder and variables. Dropping it kills what was left running there.
pub(crate) struct Surroundings {
    // Dropped before the launch, so that no process outlives the folder that it writes in.
    _marker: Option<Marker>,
    pub launch: Launch,
    pub(super) variables: Variables,
    pub(super) nonce: String,
}

impl Surroundings {
    /// `shared_server` is the running server that the case takes for its `main`.
    pub(crate) fn new(
        context: &Context<'_>,
        case: &Case,
        revision: Revision,
        shared_server: Option<&Server>,
    ) -> Result<Self> {
        let (mut launch, mut variables, nonce) =
            (context.bare_launch(), Variables::default(), nonce());
        if let Some(server) = shared_server {
            context.launcher.share_scratch(&mut launch, &server.launch);
        }
        if case.upstream.is_some() && context.launcher.can_stand_in() {
            context.launcher.contain(&mut launch);
        }
        if case.uses.contains("tmp") {
            context.launcher.make_tmp(&launch)?;
        }
        context.launcher.provide_for_target(&launch)?;
        let mut given = BTreeMap::new();
        for (name, template) in &case.vars {
            if context.settings.vars.contains_key(name)
                && case.uses.contains(name)
                && let Template::Literal(value) = template
            {
                given.insert(name, context.launcher.fill_in_tmp(value, &launch)?);
            }
        }
        variables.set("tmp", launch.tmp().map(Path::to_string_lossy).into());
        let read = |name: &String| {
            let value = context.settings.environment.get(name).ok()?;
            Some((name.clone(), value.into()))
        };
        variables.set_environment(case.reads_environment.keys().filter_map(read).collect());
        variables.set("nonce", nonce.as_str().into());
        variables.set("revision", revision.as_str().into());
        let line = context.launcher.command_line(&launch).unwrap_or_default();
        variables.set(TARGET_VARIABLES[0], line.as_slice().into());
        variables.set(
            TARGET_VARIABLES[1],
            line.get(1..).unwrap_or_default().into(),
        );
        // A daemon of the bare target may be serving other launches, so it stays until the run ends.
        let marker = (launch.tmp().is_some() && !case.uses_bare_target())
            .then(|| Marker::new(&format!("{}{nonce}", launch.tag)));
        if let Some(marker) = &marker {
            launch.tag = marker.tag().to_owned();
        }
        let lacks_value = |why| lacks_value(case, why);
        for (name, default) in &case.vars {
            let value = match given.remove(name) {
                Some(value) => value,
                None => default.render(&variables).map_err(lacks_value)?,
            };
            variables.set(name, value);
        }
        let launch = extend(&launch, &case.args, &case.env, &variables).map_err(lacks_value)?;
        Ok(Self {
            launch,
            variables,
            nonce,
            _marker: marker,
        })
    }
}

pub(super) fn lacks_value(case: &Case, why: RenderError) -> Error {
    let cause = format!("{}: {why}", case.location);
    Error::new(cause, "give it a value with `--var`")
}

/// `base` with more arguments and variables.
pub(super) fn extend(
    base: &Launch,
    args: &[Template],
    env: &Environment,
    variables: &Variables,
) -> Result<Launch, RenderError> {
    let mut launch = base.clone();
    launch.args.extend(Template::render_words(args, variables)?);
    for (name, value) in env {
        launch
            .env
            .push((name.render_text(variables)?, value.render_text(variables)?));
    }
    secrets::note_arguments(&launch.args);
    for (name, value) in &launch.env {
        secrets::note(name, value);
    }
    Ok(launch)
}
