//! One HTTP request, and what has come of it.

use std::rc::Rc;
use std::time::Duration;

use http::HeaderValue;
use serde_json::Value;

use crate::json;
use crate::protocol::meta;
use crate::rules::http::{HttpRequest, Purpose};
use crate::run_log::{Direction, Frame};
use crate::session::Exchange;
use crate::session::exchanges::Posted;

/// It outlives its connection when it is resumed.
pub(super) struct Stream {
    pub request: HttpRequest,
    pub exchanges: Vec<Rc<Exchange>>,
    pub has_events: bool,
    pub last_event_id: Option<HeaderValue>,
    pub retry: Option<Duration>,
    pub is_overdue: bool,
}

impl Stream {
    pub(super) fn new(
        purpose: Purpose,
        subject: &str,
        frame: Frame,
        exchanges: &[Rc<Exchange>],
    ) -> Self {
        Self {
            request: HttpRequest {
                purpose,
                subject: subject.into(),
                frame,
                head: None,
                is_resumed: false,
            },
            exchanges: exchanges.to_vec(),
            has_events: false,
            last_event_id: None,
            retry: None,
            is_overdue: false,
        }
    }

    /// A GET, which evidence shows as `text`.
    pub(super) fn listening(text: &str) -> Self {
        Self::new(
            Purpose::Listen,
            "GET",
            Frame::new(Direction::Sent, text),
            &[],
        )
    }

    pub(super) fn unanswered(&self) -> impl Iterator<Item = &Rc<Exchange>> {
        self.exchanges.iter().filter(|it| !it.is_answered())
    }

    pub(super) fn is_answered(&self) -> bool {
        !self.exchanges.is_empty() && self.unanswered().next().is_none()
    }

    pub(super) fn is_pending(&self) -> bool {
        self.unanswered().any(|exchange| exchange.is_pending())
    }

    pub(super) fn is_initialize(&self) -> bool {
        &*self.request.subject == "initialize"
    }

    pub(super) fn posted(&self) -> Option<Posted> {
        let head = self.request.head.as_ref()?;
        if head.is_event_stream() && self.exchanges.len() != 1 {
            return None;
        }
        Some(Posted {
            exchange: self.unanswered().next()?.clone(),
            has_error_status: head.status >= 400,
        })
    }

    pub(super) fn is_cancelled_by(&self, message: &Value) -> bool {
        let id = &message["params"]["requestId"];
        message["method"] == "notifications/cancelled"
            && self.request.purpose == Purpose::Ask
            && self.unanswered().any(|asked| asked.request.id == *id)
    }

    /// Whether `message` names an open request of this stream, by its progress token or its subscription id.
    pub(super) fn is_named_by(&self, message: &Value) -> bool {
        let params = &message["params"];
        let is_progress = message["method"] == "notifications/progress";
        let token = params.get("progressToken").filter(|_| is_progress);
        let subscription = params["_meta"].get(meta::SUBSCRIPTION_ID);
        self.unanswered().any(|asked| {
            let request = &asked.request;
            token.is_some_and(|token| json::same(token, &request.params["_meta"]["progressToken"]))
                || subscription.is_some_and(|id| json::same(id, &request.id))
        })
    }
}
