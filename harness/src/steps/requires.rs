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
    let why = match unmet {
        _ if !requires.transports.contains(&transport) => {
            format!("it is not for {}", transport.name())
        }
        _ if requires.local && context.launcher.local_command().is_none() => {
            "it needs a server that is a process on this machine".to_owned()
        }
        _ if !requires.capabilities.is_empty() && !server_info.capabilities.is_object() => {
            return Some(Skip::blocked_by(opening_shape(server_info.revision).id));
        }
        Some((path, true)) => format!("the server does not declare `{path}`"),
        Some((path, false)) => format!("the server declares `{path}`"),
        None if requires.oauth && !context.authorization.borrow().uses_oauth => {
            "it needs a server that uses OAuth, and credentials for it".to_owned()
        }
        None if requires.concurrent && context.serial.get() => {
            "it needs two copies of the server at once".to_owned()
        }
        None => return None,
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
