//! The sessions that a client has opened and not yet ended.

use std::cell::RefCell;
use std::collections::HashMap;

use http::HeaderValue;

use super::{Head, Request, SESSION_HEADER, VERSION_HEADER};

/// For each origin and session id, the DELETE that would end the session.
#[derive(Default)]
pub(super) struct OpenSessions(RefCell<HashMap<(String, HeaderValue), Request>>);

impl OpenSessions {
    /// Learns from each response whether a session has begun or ended.
    pub(super) fn observe(&self, request: &Request, head: &Head) {
        let open = &mut *self.0.borrow_mut();
        let key = |id: &HeaderValue| (request.url.origin().to_owned(), id.clone());
        match (
            request.headers.get(SESSION_HEADER),
            head.headers.get(SESSION_HEADER),
        ) {
            (None, Some(id)) if head.is_success() && request.method == "POST" => {
                let mut headers = request.headers.clone();
                headers.remove("content-type");
                headers.insert(SESSION_HEADER, id.clone());
                open.insert(
                    key(id),
                    Request::new("DELETE", &request.url, headers, Vec::new()),
                );
            }
            // Whatever the answer, asking again would get the same.
            (Some(id), _) if request.method == "DELETE" => drop(open.remove(&key(id))),
            // The version is agreed only after the session has begun.
            (Some(id), _) if head.is_success() => {
                let version = request.headers.get(VERSION_HEADER);
                if let (Some(delete), Some(version)) = (open.get_mut(&key(id)), version) {
                    delete.headers.insert(VERSION_HEADER, version.clone());
                }
            }
            _ => {}
        }
    }

    pub(super) fn take_deletes(&self) -> Vec<Request> {
        self.0.take().into_values().collect()
    }
}
