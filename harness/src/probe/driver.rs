//! What probing needs from the runner.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::call::Ping;
use crate::error::Result;
use crate::run_log::{Frame, RuleViolation, Violation};
use crate::session::Message;

/// Holds one server at a time.
pub(crate) trait Driver {
    fn is_running(&self) -> bool;
    /// Whether it may start another server.
    fn can_start(&self) -> bool;
    /// Whether a restart really ends the process that holds the store.
    fn can_restart(&self) -> bool;
    /// Starts and opens one on an empty store, as far as the user has provided for that. False if it could not.
    async fn start(&mut self) -> Result<bool>;
    /// Stops the server, and starts it again on the same store.
    async fn restart(&mut self) -> Result<bool>;
    /// Gives what the wire rules saw as it stopped.
    async fn stop(&mut self) -> Vec<RuleViolation>;
    /// Sends the requests, waits for their replies and then makes one more round trip.
    async fn send(&mut self, requests: Vec<(&'static str, Value)>, manner: Manner) -> Traffic;
    /// The paths of `--watch` for the running server.
    fn watched(&self) -> Vec<PathBuf>;
    fn announce(&self, done: usize, total: usize, doing: &str);
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Manner {
    Plain,
    /// A ping follows after this long.
    Pinged(Duration),
    /// The request usually takes this long. A cancellation and a ping follow it, and no reply is owed.
    Cancelled(Duration),
    /// Waits for this long, or until the server is gone.
    Pause(Duration),
}

/// What came of sending.
#[derive(Default)]
pub(crate) struct Traffic {
    /// One for each request.
    pub exchanges: Vec<Exchanged>,
    pub ping: Option<Ping>,
    pub stderr: String,
    /// What the wire rules saw.
    pub violations: Vec<RuleViolation>,
    /// If this is set, the server has been stopped.
    pub loss: Option<Loss>,
}

#[derive(Default)]
pub(crate) struct Exchanged {
    pub reply: Option<Rc<Message>>,
    pub elapsed: Duration,
    pub frames: Vec<Frame>,
}

pub(crate) enum Loss {
    Exited(Violation),
    TimedOut(Violation),
    /// It exited or stopped answering once the calls had their replies.
    AfterReply(Violation),
    /// A wire rule's violation explains it.
    Unreadable,
}
