//! Keeping a case that the harness wrote from repeating its writes on real data.

use super::Context;
use crate::case::{Action, Case, Placement, Step};
use crate::pattern::Template;
use crate::protocol::{ListKind, ServerInfo};
use crate::run_log::{CaseOutcome, Skip};
use crate::text;
use crate::transport::{Containment, Launch};

const CONFIRM: &str = "confirm with `--allow-writes` (`.allow_writes()` under cargo test)";
const OUTSIDE: &str = "To replay the case outside the sandbox,";

/// Puts a case that may write in the sandbox, and says whether it did. The error is why the case must not start.
/// That is decided before the first step, so that no session is replayed in part.
pub(super) async fn guard(
    case: &Case,
    server_info: &ServerInfo,
    context: &Context<'_>,
    launch: &mut Launch,
) -> Result<bool, Skip> {
    if !case.is_recorded || context.settings.allows_writes {
        return Ok(false);
    }
    // A saved failure may be there to show that a tool writes in spite of its hint.
    let hints = (!case.is_saved_failure).then_some(server_info);
    let mut writers = Vec::new();
    for step in Step::flatten(&case.steps) {
        let (method, params) = match &step.action {
            Action::Request(request) => (&request.method, &request.params),
            Action::Notify { method, params, .. } => (method, params),
            _ => continue,
        };
        if let Some(writer) = writer(method, params.as_ref(), hints)
            && !writers.contains(&writer)
        {
            writers.push(writer);
        }
    }
    if writers.is_empty() {
        return Ok(false);
    }
    let launcher = &context.launcher;
    if let Some(why) = obstacle(case, context) {
        return Err(Skip::NotApplicable(format!(
            "this case could change the server's data, since it calls {}, and {why}. \
             To replay it all the same, {CONFIRM}",
            text::some_of(&writers, 5)
        )));
    }
    if !launcher.contains_all() {
        let started = launcher
            .require_start(launch, context.settings.startup_timeout)
            .await;
        started.map_err(|error| {
            Skip::NotApplicable(format!("{}. {OUTSIDE} {CONFIRM}", error.cause()))
        })?;
        launcher.contain(launch);
    }
    Ok(true)
}

/// Why there is no sandbox for this case.
fn obstacle(case: &Case, context: &Context<'_>) -> Option<String> {
    let launcher = &context.launcher;
    match launcher.containment() {
        Containment::Live => return Some("the server is live".to_owned()),
        Containment::WithHoles => return Some("the sandbox has a hole".to_owned()),
        Containment::Sealed => {}
    }
    let shares_a_process =
        case.placement != Placement::Own || !launcher.transport().has_own_process();
    if shares_a_process && !launcher.contains_all() {
        return Some("it shares a process, which only `--sandbox` puts in the sandbox".to_owned());
    }
    launcher
        .ready_sandbox()
        .err()
        .map(|error| error.cause().to_owned())
}

/// What the sandbox has refused the launch since it was last asked. The options that would allow it
/// are left out, since a hole is no way to replay a case.
pub(super) fn refused(launch: &Launch) -> Vec<String> {
    let refusals = launch.take_refusals().into_iter();
    refusals.map(|refusal| refusal.what).collect()
}

/// A replay in which the sandbox refused something shows nothing, whether it passed or failed.
/// What was refused while the server started can explain a failure, but takes nothing from a pass.
pub(super) fn discount(outcome: &mut CaseOutcome, at_start: Vec<String>, launch: &Launch) {
    let mut later = refused(launch);
    if !outcome.violations.is_empty() {
        later.extend(at_start);
        let hosts = launch
            .upstream()
            .map(|upstream| upstream.unscripted_hosts());
        later.extend(
            hosts
                .iter()
                .flatten()
                .map(|host| format!("a request to {host}")),
        );
    }
    for violation in &mut outcome.violations {
        violation.hint.get_or_insert_with(|| {
            format!(
                "The server had an empty home folder and none of your secrets. {OUTSIDE} {CONFIRM}"
            )
        });
    }
    if !later.is_empty() {
        later.truncate(3);
        *outcome = CaseOutcome::skipped(Skip::NotApplicable(format!(
            "the sandbox refused {}. A store can go in `${{tmp}}`. {OUTSIDE} {CONFIRM}",
            later.join(", and ")
        )));
    }
}

/// The tool or the method, if it may write. With `server_info`, a tool that it marks read-only does not.
/// Of the protocol's own methods only `tools/call` changes data. Nothing is known about any other.
fn writer<'a>(
    method: &'a Template,
    params: Option<&'a Template>,
    server_info: Option<&ServerInfo>,
) -> Option<&'a str> {
    const UNKNOWN: &str = "${a variable}";
    let method = method.as_literal_str().unwrap_or(UNKNOWN);
    if method != "tools/call" {
        return (!is_standard(method)).then_some(method);
    }
    let Some(name) = params.and_then(tool_name) else {
        return Some(UNKNOWN);
    };
    let listed: Vec<_> = server_info
        .iter()
        .flat_map(|it| it.tools_named(name))
        .collect();
    let is_read_only = listed
        .iter()
        .all(|it| it["annotations"]["readOnlyHint"] == true);
    (listed.is_empty() || !is_read_only).then_some(name)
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
                .rfind(|(key, _)| key.as_literal_str() == Some("name"))?;
            name.as_literal_str()
        }
        _ => None,
    }
}
