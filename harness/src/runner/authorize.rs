//! Logging in before the first session, and judging a protected server's metadata.

use std::time::Duration;

use serde_json::{Value, json};

use super::log::Log;
use crate::error::{Error, Result};
use crate::oauth::{self, Stop, Web};
use crate::protocol::{Level, Revision, ServerInfo};
use crate::rules::auth::Findings;
use crate::rules::{Notes, Rule, Violation, auth};
use crate::run_log::{Direction, Entry, FailedOpening, Frame, OpenFailure};
use crate::session::{Client, Session};
use crate::steps::Context;
use crate::transport::http::{Head, Request, head_of};

fn web(context: &Context<'_>, may_leave: bool) -> Option<Web> {
    let settings = context.settings;
    let url = settings.target.url.as_ref()?.parse().ok()?;
    let endpoint = context.launcher.endpoint()?;
    Some(Web::new(endpoint, url, may_leave, settings.timeout))
}

/// Logs in, if the user has asked for that. False if a broken requirement prevents it, which is then in the log.
pub(super) async fn log_in(
    context: &Context<'_>,
    log: &Log,
    revisions: &[Revision],
) -> Result<bool> {
    let (settings, launcher) = (context.settings, &context.launcher);
    let Some((options, web)) = settings.login.as_ref().zip(web(context, true)) else {
        return Ok(true);
    };
    let is_logged_in = launcher
        .endpoint()
        .is_some_and(|it| it.login.get().is_some());
    // A server that does not come up is reported by its first opening.
    if is_logged_in || !launcher.listen(settings.startup_timeout).await? {
        return Ok(true);
    }
    let mut findings = Findings::default();
    match oauth::log_in(&web, options, &mut findings).await {
        Ok(()) => {
            context.authorization.replace(findings);
            Ok(true)
        }
        Err(Stop::Error(error)) => Err(error),
        Err(Stop::Broken(rule, violation)) => {
            let failed = obstacle(context, findings, rule, *violation, revisions)?;
            log.append(Entry::NotOpened(failed));
            Ok(false)
        }
    }
}

/// No session can be opened, so the violation counts in the first revision under test that has the rule.
fn obstacle(
    context: &Context<'_>,
    mut findings: Findings,
    rule: &'static Rule,
    violation: Violation,
    revisions: &[Revision],
) -> Result<FailedOpening> {
    let transport = context.launcher.transport();
    let is_binding = |revision: &&Revision| {
        violation.level == Level::Must && rule.applies(**revision, transport)
    };
    let Some(&revision) = revisions.iter().find(is_binding) else {
        let cause = format!("the login failed at {}: {}", rule.id, violation.message);
        return Err(Error::new(cause, rule.hint));
    };
    findings.broke(rule, violation.clone());
    let mut notes = Notes::new(revision, transport, context.settings.limits.schemas);
    findings.note(&mut notes);
    Ok(FailedOpening {
        revision,
        cause: OpenFailure::Unreadable {
            rule: rule.id.to_owned(),
        },
        violation,
        observations: notes.into_observations(),
    })
}

/// A server may let anyone open it, and ask for a token only for some methods. This finds the first of those,
/// so that its tokens are tested there, and so that a login which nothing needs does not pass.
pub(super) async fn find_protected_method(
    context: &Context<'_>,
    session: &Session,
    server_info: &ServerInfo,
) {
    let settings = context.settings;
    let Some(endpoint) = session.endpoint() else {
        return;
    };
    let is_logged_in = endpoint.login.get().is_some();
    let tests_headers = !settings.target.headers.is_empty() && settings.runs_core_suite();
    if !is_logged_in && !tests_headers {
        return;
    }
    if context.authorization.borrow().is_challenged {
        return session.record(&auth::TOKEN_REQUIRED, None);
    }
    let (mut served, mut frames) = (Vec::new(), Vec::new());
    for (method, mut params) in auth::harmless_requests(server_info) {
        params["_meta"] = Client::default().meta(server_info.revision);
        let id = format!("no-token-{}", served.len());
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        // A server that gives no response to one request can still refuse the next.
        let Some(head) = post_without_token(session, &message, settings.timeout).await else {
            continue;
        };
        if matches!(head.status, 401 | 403) {
            context.authorization.borrow_mut().protected_method = Some(method);
            if is_logged_in {
                session.record(&auth::TOKEN_REQUIRED, None);
            }
            return;
        }
        served.push(method);
        if frames.is_empty() {
            frames.push(Frame::new(Direction::Sent, &format!("POST {message}")));
            frames.push(Frame::new(Direction::Received, &head.to_string()));
        }
    }
    if is_logged_in && !served.is_empty() {
        let message = format!(
            "the login was never required: without any token, none of {} got 401",
            served.join(", ")
        );
        let violation = Violation {
            frames,
            ..Violation::new("token", message)
        };
        session.record(&auth::TOKEN_REQUIRED, Some(violation));
    }
}

/// With credentials in `--header` and no login, judges the metadata that stands on the server's own origin.
pub(super) async fn inspect_metadata(context: &Context<'_>) {
    let settings = context.settings;
    if settings.login.is_some() || settings.target.headers.is_empty() || !settings.runs_core_suite()
    {
        return;
    }
    let Some(web) = web(context, false) else {
        return;
    };
    let mut findings = context.authorization.take();
    match oauth::discover(&web, false, &mut findings).await {
        Ok(_) => {}
        Err(Stop::Broken(rule, violation)) => findings.broke(rule, *violation),
        Err(Stop::Error(error)) => {
            let why = error.cause().split_once(": ").unwrap_or_default().1;
            findings.unchecked = findings.uses_oauth.then(|| why.to_owned());
        }
    }
    // With a session at hand, `core/http/authorization` reports this.
    findings
        .judged
        .retain(|(rule, _)| rule.id != auth::RESOURCE_METADATA.id);
    context.authorization.replace(findings);
}

/// `None` if no response came.
async fn post_without_token(session: &Session, message: &Value, limit: Duration) -> Option<Head> {
    let endpoint = session.endpoint()?;
    let headers = session.lend_headers("POST", message, false, limit).await;
    let url = session.post_url().unwrap_or_else(|| endpoint.url.clone());
    let request = Request::new(
        "POST",
        &url,
        headers.ok()?,
        message.to_string().into_bytes(),
    );
    head_of(endpoint.client.send(request), limit).await
}
