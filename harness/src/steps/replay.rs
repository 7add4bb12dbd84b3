//! Keeping a recorded session from repeating its writes on real data.

use super::{Context, Sandbox};
use crate::case::{Action, Case, Step};
use crate::pattern::Template;
use crate::protocol::{ListKind, ServerInfo};
use crate::run_log::Skip;
use crate::text;

/// Why the case must not start. It is decided before the first step, so that no session is replayed in part.
pub(super) fn refusal(
    case: &Case,
    server_info: &ServerInfo,
    context: &Context<'_>,
    sandbox: &Sandbox,
) -> Option<Skip> {
    let settings = context.settings;
    if !case.is_recorded || settings.allows_writes {
        return None;
    }
    let launch = &sandbox.launch;
    let mut own_words = (launch.env.iter().map(|(_, value)| value)).chain(&launch.args);
    let case_has_scratch = (launch.tmp())
        .is_some_and(|tmp| own_words.any(|word| word.contains(&*tmp.to_string_lossy())));
    if case_has_scratch || settings.target.has_scratch_folder() {
        return None;
    }
    let mut writers = Vec::new();
    find_writers(&case.steps, server_info, &mut writers);
    (!writers.is_empty()).then(|| {
        Skip::NotApplicable(format!(
            "this recording could change the server's data, since nothing marks {} as read-only. \
             Give the server a scratch store, as with `--env STORE='${{tmp}}'`, or confirm with \
             `--allow-writes` (`.allow_writes()` under cargo test)",
            text::some_of(&writers, 5)
        ))
    })
}

/// Adds each tool and method of `steps` that may write.
fn find_writers(steps: &[Step], server_info: &ServerInfo, writers: &mut Vec<String>) {
    for step in steps {
        let writer = match &step.action {
            Action::Request(request) => {
                writer(&request.method, request.params.as_ref(), server_info)
            }
            Action::Notify { method, params, .. } => writer(method, params.as_ref(), server_info),
            Action::Steps(steps)
            | Action::Together(steps)
            | Action::Until(steps)
            | Action::Repeat { steps, .. } => {
                find_writers(steps, server_info, writers);
                None
            }
            Action::Each(each) => {
                find_writers(&each.steps, server_info, writers);
                None
            }
            _ => None,
        };
        if let Some(writer) = writer.filter(|writer| !writers.contains(writer)) {
            writers.push(writer);
        }
    }
}

/// Of the protocol's own methods only `tools/call` changes data. Nothing is known about any other.
fn writer(
    method: &Template,
    params: Option<&Template>,
    server_info: &ServerInfo,
) -> Option<String> {
    let name = match fixed_text(method) {
        Some("tools/call") => {
            let name = params.and_then(tool_name);
            let named = name
                .into_iter()
                .flat_map(|name| server_info.tools_named(name));
            let mut listed = named.peekable();
            let is_read_only = listed.peek().is_some()
                && listed.all(|tool| tool["annotations"]["readOnlyHint"] == true);
            if is_read_only {
                return None;
            }
            name
        }
        Some(method) if is_standard(method) => return None,
        other => other,
    };
    Some(name.unwrap_or("${a variable}").to_owned())
}

fn is_standard(method: &str) -> bool {
    const METHODS: &str = "completion/complete initialize logging/setLevel ping prompts/get \
        resources/read resources/subscribe resources/unsubscribe server/discover subscriptions/listen \
        tasks/cancel tasks/get tasks/list tasks/result tasks/update";
    ListKind::of_method(method).is_some()
        || method.starts_with("notifications/")
        || METHODS.split(' ').any(|known| known == method)
}

fn tool_name(params: &Template) -> Option<&str> {
    match params {
        Template::Literal(params) => params["name"].as_str(),
        Template::Object(members) => {
            let (_, name) = members
                .iter()
                .rfind(|(key, _)| fixed_text(key) == Some("name"))?;
            fixed_text(name)
        }
        _ => None,
    }
}

fn fixed_text(template: &Template) -> Option<&str> {
    match template {
        Template::Literal(value) => value.as_str(),
        _ => None,
    }
}
