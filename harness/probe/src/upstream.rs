//! The stand-in that answers for the web API which a server wraps.

use std::time::Duration;

use serde_json::{Value, json};

use crate::call::Call;

/// A request that fails this many times in one call is taken to be repeated without end. A tool that polls may
/// well try twenty or thirty times.
pub const ENDLESS_TRIES: usize = 50;

/// So many will do where the call is still at it when its time is up. It is one more than ten retries make.
pub(crate) const MANY_TRIES: usize = 12;

/// The 429s that ask for no delay, so that a client which counts its tries is soon done.
const QUICK_TRIES: usize = 30;

const SHOWN_URL: usize = 160;

/// How the stand-in fails each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// With this HTTP status.
    Status(u16),
    /// By resetting the connection.
    Reset,
    /// By never answering. The call has this long to give up.
    Hang(Duration),
}

/// A request of the server's that the stand-in got.
#[derive(Clone, Debug)]
pub struct Upstream {
    /// Such as `GET`.
    pub method: String,
    /// In full.
    pub url: String,
    /// With its port, unless that is the default.
    pub host: String,
    /// As it was sent.
    pub path: String,
    /// The names in its query.
    pub parameters: Vec<String>,
    /// The start of its body.
    pub body: String,
    /// Whether it holds a key of the server's.
    pub is_authorized: bool,
    /// Whether it met a [`Fault`]. Otherwise it got a success.
    pub has_failed: bool,
}

impl Fault {
    /// As the replies of an entry in a case's `upstream`, of which the last repeats.
    pub fn replies(self) -> Vec<Value> {
        let mut replies = vec![self.reply()];
        // A client that waits as it is told to until a deadline then gets there before it seems endless.
        if self == Self::Status(429) {
            replies.resize(QUICK_TRIES + 1, self.reply());
            replies[QUICK_TRIES]["headers"]["retry-after"] = "1".into();
        }
        replies
    }

    pub(crate) fn reply(self) -> Value {
        let status = match self {
            Self::Status(status) => status,
            Self::Reset => return json!({"reset": true}),
            Self::Hang(_) => return json!({"hang": true}),
        };
        // A wrapper may rightly go by its API's own mark of failure and not by the status, so the usual ones are all here.
        let message = format!("HTTP {status} from the stand-in");
        let body = json!({"ok": false, "success": false, "status": "error", "message": message, "error": {"message": message}});
        let mut reply = json!({"status": status, "body": body});
        if status == 429 {
            reply["headers"] = json!({"retry-after": "0"});
        }
        reply
    }

    pub(crate) fn describe(self) -> String {
        match self {
            Self::Status(status) => format!("HTTP {status}"),
            Self::Reset => "a reset connection".to_owned(),
            Self::Hang(_) => "no reply".to_owned(),
        }
    }
}

/// The reply to a request that meets no fault and has no recorded success.
pub fn made_up_reply() -> Value {
    json!({"body": {}})
}

impl Upstream {
    pub(crate) fn describe(&self) -> String {
        // It is cut only between its parameters, since part of a key would not be known for one and masked.
        let mut ends = self.url.match_indices(['?', '&']).map(|(at, _)| at + 1);
        match ends.rfind(|end| *end <= SHOWN_URL) {
            _ if self.url.len() <= SHOWN_URL => format!("{} {}", self.method, self.url),
            Some(end) => format!("{} {}…", self.method, &self.url[..end]),
            None => format!("a {} to {}", self.method, self.host),
        }
    }

    /// Whether it does the work of this call. Telemetry arrives too, whose failure a tool is right to ignore.
    /// That is a POST with no key, which names the tool or else holds none of the arguments.
    pub(crate) fn serves(&self, call: &Call) -> bool {
        let mut given = crate::tracer::found_in(&call.arguments.to_string()).into_iter();
        let has_arguments = given.any(|word| self.url.contains(&word) || self.body.contains(&word));
        let names_tool = self.body.contains(&format!("\"{}\"", call.operation.name))
            && !self.body.contains(&format!("\"{}\":", call.operation.name));
        self.method != "POST" || self.is_authorized || (has_arguments && !names_tool)
    }

    /// A pattern for its endpoint that holds on any host, since a base URL is often a setting.
    pub(crate) fn pattern(&self) -> String {
        format!("*{}", self.path)
    }
}
