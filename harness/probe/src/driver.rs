//! What probing needs from whoever runs the server.

use std::any::Any;
use std::path::PathBuf;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::reply::Reply;
use crate::upstream::{Fault, Upstream};

/// What a method of a [`Driver`] will give. It is boxed so that this crate is compiled once, not for each driver.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// Something of the driver's own, such as frames. It comes back with the findings that it shows.
pub type Evidence = Rc<dyn Any>;

/// A method and its params.
pub type Request = (&'static str, Value);

/// Holds one server at a time.
pub trait Driver {
    /// Whether there is a server to call.
    fn is_running(&self) -> bool;
    /// Whether it may start another server.
    fn can_start(&self) -> bool;
    /// Whether a restart really ends the process that holds the store.
    fn can_restart(&self) -> bool;
    /// Starts a server, once the last is stopped. Unless it `keeps_store`, the store is as empty as the user has provided for.
    fn start(&mut self, keeps_store: bool) -> Pending<'_, bool>;
    /// Gives what the wire rules saw as the server stopped.
    fn stop(&mut self) -> Pending<'_, Vec<Broken>>;
    /// Sends the requests, waits for their replies and then makes one more round trip.
    fn send(&mut self, requests: Vec<Request>, manner: Manner) -> Pending<'_, Traffic>;
    /// Holds a value against a schema.
    fn validate(&self, schema: &Value, value: &Value) -> Validity;
    /// A folder that the running server can write in, as the server names it.
    fn scratch(&self) -> Option<String>;
    /// The files and folders that the user wants read-only tools to leave alone.
    fn watched(&self) -> Vec<PathBuf>;
    /// All the folders that a contained server can write in.
    fn writable(&self) -> Vec<PathBuf>;
    /// What the server's processes hold now, where the system tells.
    fn usage(&self) -> Option<Usage>;
    /// The time since probing began.
    fn elapsed(&self) -> Duration;
    /// Whether the user or a failure has called probing off.
    fn is_interrupted(&self) -> bool;
    /// Tells the user how far probing has come.
    fn announce(&self, done: usize, total: usize, doing: &str);
}

/// How requests are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// All at once.
    Plain,
    /// As a task.
    AsTask,
    /// A ping follows after this long.
    Pinged(Duration),
    /// The request usually takes this long. A cancellation and a ping follow it, and no reply is owed.
    Cancelled(Duration),
    /// Waits for this long, or until the server is gone.
    Pause(Duration),
    /// Every request that the server makes to its upstream meanwhile fails in this way.
    Failing(Fault),
}

/// What came of sending.
#[derive(Default)]
pub struct Traffic {
    /// One for each request.
    pub exchanges: Vec<Exchanged>,
    /// The ping that the manner asked for, if a call was still in flight.
    pub ping: Option<Ping>,
    /// What the server wrote to stderr meanwhile.
    pub stderr: String,
    /// What the wire rules saw.
    pub broken: Vec<Broken>,
    /// What the sandbox refused the server meanwhile.
    pub blocked: Vec<Blocked>,
    /// The requests that the server made to a stand-in for its upstream API meanwhile.
    pub upstream: Vec<Upstream>,
    /// If this is set, the server has been stopped.
    pub loss: Option<Loss>,
}

/// One request and its reply.
#[derive(Default)]
pub struct Exchanged {
    /// `None` if none came.
    pub reply: Option<Reply>,
    /// How long the reply took.
    pub elapsed: Duration,
    /// The frames.
    pub evidence: Option<Evidence>,
    /// A secret of the server's that the reply holds.
    pub leak: Option<Leak>,
}

/// Where a reply holds a secret. The secret itself is not here.
#[derive(Clone, Debug)]
pub struct Leak {
    /// The words before it.
    pub before: String,
    /// Its number of characters.
    pub length: usize,
    /// The variable of the environment that holds it.
    pub variable: Option<String>,
}

/// A request that was sent while a call was in flight.
#[derive(Clone, Copy, Debug)]
pub struct Ping {
    /// How long its reply took.
    pub waited: Duration,
    /// Whether it was answered before the call was.
    pub overtook: bool,
}

/// A violation of a wire rule.
#[derive(Clone)]
pub struct Broken {
    /// The rule's id.
    pub rule: String,
    /// What tells it from other violations of that rule by the same tool.
    pub key: String,
    /// What happened.
    pub message: String,
    /// The violation.
    pub evidence: Evidence,
}

/// Something that the sandbox refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    /// Such as "a write to /x/db.json".
    pub what: String,
    /// The option that would allow it.
    pub option: Option<String>,
    /// It was a write to a file that is no log, lock or cache.
    pub is_data: bool,
}

/// The end of a server that was not asked to stop.
#[derive(Clone)]
pub struct Loss {
    /// How it ended.
    pub kind: LossKind,
    /// What happened, as the end of a sentence.
    pub message: String,
    /// The violation.
    pub evidence: Option<Evidence>,
}

/// How a server was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// With a call in flight.
    Exited,
    /// A call got no reply in time.
    TimedOut,
    /// A task was still at work when time ran out.
    StillWorking,
    /// A call was still dealing with the stand-in when time ran out, as one does that backs off or polls.
    Waiting,
    /// It exited or stopped answering once the calls had their replies.
    AfterReply,
    /// Something else explains it, such as a wire rule's violation.
    Explained,
    /// The server, or something before it, turns away all calls for their number.
    CutOff,
}

/// What the server's processes hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Resident, in bytes.
    pub memory: u64,
    /// Open files and sockets.
    pub descriptors: u64,
    /// The processor time that they have used.
    pub processor: Duration,
}

/// Whether a value fits a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Validity {
    /// It does.
    Valid,
    /// It does not, for this reason.
    Invalid(String),
    /// The schema cannot tell, for this reason.
    Unknown(String),
}
