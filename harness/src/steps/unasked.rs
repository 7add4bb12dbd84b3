//! The steps that look at what a server sends unasked.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use super::Server;
use super::requests::GRACE;
use super::scope::{Flow, Halt, Scope};
use crate::case::ReceiveStep;
use crate::pattern::{Comparison, Pattern};
use crate::session::WaitError;
use crate::{json, text};

/// Matches all of it, after a fence.
pub(super) async fn expect_all(server: &Server, expect: &Pattern, scope: &mut Scope<'_>) -> Flow {
    // A notification on another stream can arrive after the fence's reply, although it was sent before.
    if !server.session.transport().keeps_order() {
        tokio::time::sleep(GRACE).await;
    }
    let messages = server.session.server_initiated_after(0);
    let all = messages.iter().map(|it| it.value.clone()).collect();
    scope.expect("notifications", &all, expect, |it| server.add_evidence(it))
}

/// The messages that `receive` steps have taken, by their sequence numbers.
#[derive(Default)]
pub(super) struct Received(RefCell<HashSet<u64>>);

impl Received {
    /// Takes the first fitting message that no other `receive` has taken.
    pub(super) async fn take(
        &self,
        server: &Server,
        step: &ReceiveStep,
        time_limit: Duration,
        scope: &mut Scope<'_>,
    ) -> Flow {
        let method = scope.text(&step.method)?;
        let before = step.before.as_ref().map(|name| scope.request(name));
        let closing = before.transpose()?.map(|asked| asked.exchange.clone());
        let (mut seen, mut nearest) = (0, None);
        let look = || {
            let end = closing.as_ref().and_then(|it| it.answered_at());
            for message in server.session.server_initiated_after(seen) {
                seen = message.sequence;
                let is_free = !self.0.borrow().contains(&seen);
                if !is_free || message.value["method"] != *method || end.is_some_and(|it| it < seen)
                {
                    continue;
                }
                let compared = match &step.params {
                    Some(it) => {
                        it.compare(message.value.get("params"), "/params", &scope.variables)
                    }
                    None => Ok(Comparison::default()),
                };
                match compared {
                    Ok(miss) if !miss.holds() => nearest = Some((miss.differences, message)),
                    compared => {
                        self.0.borrow_mut().insert(seen);
                        return Some(Ok(compared));
                    }
                }
            }
            closing.as_ref()?.reply().map(Err)
        };
        let message = match server.session.until(time_limit, look).await {
            Ok(Ok(comparison)) => return scope.conclude(&method, comparison?, |_| {}),
            Ok(Err(reply)) => format!(
                "the request was answered before any fitting {method}: {}",
                json::brief(reply.error().unwrap_or(&reply.value))
            ),
            Err(WaitError::Unreadable(rule)) if scope.is_built_in() => {
                return Err(Halt::blocked_by(rule));
            }
            Err(WaitError::Timeout(waited)) => {
                let waited = text::duration(waited);
                format!("timeout: no fitting {method} came within {waited}")
            }
            Err(_) => format!("the server's output ended before a fitting {method} came"),
        };
        let frames = server.session.recent_frames();
        let mut violation = scope.violation_by(server, &method, message, frames);
        if let Some((differences, message)) = nearest {
            violation.differences = differences;
            violation.frames = vec![message.frame.clone()];
        }
        scope.report(violation)
    }
}
