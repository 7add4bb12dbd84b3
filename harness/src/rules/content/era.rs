//! Which era a reply belongs to.

use serde_json::Value;

use crate::protocol::{Revision, meta};
use crate::rules::Request;

/// Tracks whether the server is bound by the connection's revision. It is not before a handshake,
/// nor once a request of the other era has given it leave to switch.
#[derive(Default)]
pub(super) struct EraInForce {
    pub requests_sent: usize,
    /// An `initialize` has succeeded.
    pub agreed: bool,
    /// A request that named the modern revision has succeeded.
    pub served_modern: bool,
    /// A server that speaks one era per process may have settled on the legacy one.
    opened_as_legacy: bool,
    legacy_in_flight: usize,
    served_legacy: bool,
}

fn named_version(request: &Request) -> &Value {
    &request.params["_meta"][meta::PROTOCOL_VERSION]
}

fn is_legacy(request: &Request) -> bool {
    let named: Option<Revision> = named_version(request).as_str().and_then(|v| v.parse().ok());
    request.method == "initialize"
        || !named_version(request).is_string()
        || named.is_some_and(|revision| !revision.is_modern())
}

impl EraInForce {
    pub(super) fn sent(&mut self, request: &Request) {
        if is_legacy(request) {
            self.opened_as_legacy |= self.requests_sent == 0;
            self.legacy_in_flight += 1;
        }
        self.requests_sent += 1;
    }

    pub(super) fn answered(&mut self, request: &Request, succeeded: bool) {
        if is_legacy(request) {
            self.legacy_in_flight = self.legacy_in_flight.saturating_sub(1);
            self.served_legacy |= succeeded;
            self.agreed |= succeeded && request.method == "initialize";
        } else {
            self.served_modern |= succeeded;
        }
    }

    /// Whether the reply to `request` answers to the rules of `revision`.
    pub(super) fn binds_reply(&self, request: &Request, revision: Revision) -> bool {
        if revision.is_modern() {
            !is_legacy(request) && !self.opened_as_legacy && !self.agreed
        } else {
            is_legacy(request) && (self.agreed || request.method == "initialize")
        }
    }

    /// Whether what the server sends unasked answers to the rules of `revision`.
    pub(super) fn binds_server_initiated(&self, revision: Revision) -> bool {
        if revision.is_modern() {
            !self.opened_as_legacy && !self.served_legacy && self.legacy_in_flight == 0
        } else {
            !self.served_modern
        }
    }
}
