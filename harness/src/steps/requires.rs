//! Whether a case or a step applies to this server.

use super::Context;
use crate::case::Requires;
use crate::pattern::Variables;
use crate::protocol::{ServerInfo, declares};
use crate::rules::opening_shape;
use crate::run_log::Skip;

/// Why `requires` is unmet, as far as that shows without the case's variables.
pub(crate) fn rules_out(
    requires: &Requires,
    server_info: &ServerInfo,
    context: &Context<'_>,
) -> Option<Skip> {
    if !requires.revisions.contains(server_info.revision) {
        return Some(Skip::OtherRevision(format!(
            "it is for {}",
            requires.revisions
        )));
    }
    let transport = context.launcher.transport();
    let unmet = requires
        .capabilities
        .iter()
        .find(|(path, wanted)| declares(&server_info.capabilities, path) != *wanted);
    let why = if !requires.transports.contains(&transport) {
        format!("it is not for {}", transport.name())
    } else if requires.local && context.launcher.local_command().is_none() {
        "it needs a server that is a process on this machine".to_owned()
    } else if !requires.capabilities.is_empty() && !server_info.capabilities.is_object() {
        return Some(Skip::blocked_by(opening_shape(server_info.revision).id));
    } else if let Some((path, wanted)) = unmet {
        let verb = if *wanted {
            "does not declare"
        } else {
            "declares"
        };
        format!("the server {verb} `{path}`")
    } else if requires.oauth && !context.authorization.borrow().uses_oauth {
        "it needs a server that uses OAuth, and credentials for it".to_owned()
    } else if requires.concurrent && context.serial.get() {
        "it needs two copies of the server at once".to_owned()
    } else {
        return None;
    };
    Some(Skip::NotApplicable(why))
}

pub(super) fn unmet(
    requires: &Requires,
    server_info: &ServerInfo,
    context: &Context<'_>,
    variables: &Variables,
) -> Option<Skip> {
    rules_out(requires, server_info, context).or_else(|| {
        let wanted = requires.tools.iter().map(|tool| {
            tool.render_text(variables)
                .unwrap_or_else(|why| why.to_string())
        });
        wanted
            .filter_map(|tool| missing_tool(&tool, server_info))
            .next()
    })
}

fn missing_tool(tool: &str, server_info: &ServerInfo) -> Option<Skip> {
    match server_info.tool_names() {
        Ok(names) => (!names.contains(&tool))
            .then(|| Skip::NotApplicable(format!("the server has no tool `{tool}`"))),
        Err(blocker) => Some(Skip::blocked_by(blocker)),
    }
}
