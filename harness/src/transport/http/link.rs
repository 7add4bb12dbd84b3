//! The requests of one session, each with its own stream of events.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Endpoint, Failure, Head, Piece, Request};
use crate::clock;
use crate::protocol::TransportKind;
use crate::transport::{Connection, Event, Exit, Link, Stderr};

/// What becomes of one request.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum StreamEvent {
    /// The head, or what [`HttpLink::remind`] was about, is overdue and still awaited.
    Slow,
    Head(Head),
    Piece(Piece),
    /// Always the last event.
    End(Option<Failure>),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    /// How long to wait before sending.
    pub delay: Duration,
    /// When to report [`StreamEvent::Slow`].
    pub overdue: Option<Duration>,
}

pub(crate) struct HttpLink {
    pub endpoint: Rc<Endpoint>,
    report: mpsc::Sender<Event>,
    tasks: RefCell<HashMap<u64, JoinHandle<()>>>,
    next_stream: Cell<u64>,
}

impl HttpLink {
    pub(super) fn open(endpoint: Rc<Endpoint>) -> Connection<Link> {
        let (report, events) = mpsc::channel(4);
        let kind = match endpoint.transport.get() {
            TransportKind::Sse => Link::Sse,
            TransportKind::Http | TransportKind::Stdio => Link::Http,
        };
        let link = kind(Rc::new(Self {
            endpoint,
            report,
            tasks: RefCell::default(),
            next_stream: Cell::new(0),
        }));
        Connection { link, events }
    }

    pub(crate) fn stderr(&self) -> Stderr {
        self.endpoint.stderr()
    }

    /// Sends a request, and returns the number that its events bear.
    pub(crate) fn start(&self, request: Request, timing: Timing) -> u64 {
        let (endpoint, report) = (self.endpoint.clone(), self.report.clone());
        self.spawn(move |stream| async move {
            let tell = async |event| drop(report.send(Event::Stream(stream, event)).await);
            let ending = carry(&endpoint, request, timing, &tell).await;
            tell(StreamEvent::End(ending.err())).await;
        })
    }

    /// Reports [`StreamEvent::Slow`] for a stream, once `wait` has passed.
    pub(crate) fn remind(&self, stream: u64, wait: Duration) {
        let report = self.report.clone();
        self.spawn(|_| async move {
            clock::timeout(wait, std::future::pending::<()>()).await;
            let _ = report.send(Event::Stream(stream, StreamEvent::Slow)).await;
        });
    }

    /// Makes this session known to the others over HTTP+SSE, and gives its number, from 1.
    pub(crate) fn join_sessions(&self) -> u64 {
        let sessions = &mut *self.endpoint.sse_sessions.borrow_mut();
        sessions.push(self.report.downgrade());
        sessions.len() as u64
    }

    pub(crate) fn has_other_sessions(&self) -> bool {
        let sessions = self.endpoint.sse_sessions.borrow();
        let mut open = sessions.iter().filter_map(mpsc::WeakSender::upgrade);
        open.any(|other| !other.is_closed() && !other.same_channel(&self.report))
    }

    /// Tells the session with this number not to wait for a reply that has come here. False if that is no other session.
    pub(crate) fn tell_of_strayed_reply(&self, number: u64) -> bool {
        let sessions = self.endpoint.sse_sessions.borrow();
        let Some(owner) = number
            .checked_sub(1)
            .and_then(|index| sessions.get(index as usize))
        else {
            return false;
        };
        match owner.upgrade() {
            Some(owner) if owner.same_channel(&self.report) => return false,
            // It is sent even if this session ends first.
            Some(owner) => drop(tokio::task::spawn_local(async move {
                owner.send(Event::StrayedReply).await
            })),
            None => {}
        }
        true
    }

    /// Closes a request's connection.
    pub(crate) fn close(&self, stream: u64) {
        if let Some(task) = self.tasks.borrow_mut().remove(&stream) {
            task.abort();
        }
    }

    /// Closes every connection, sends a last request if there is one, and reports the exit.
    pub(crate) fn end(&self, last_request: Option<Request>) {
        self.close_all();
        let (endpoint, report) = (self.endpoint.clone(), self.report.clone());
        self.spawn(|_| async move {
            if let Some(request) = last_request {
                // A server need not let a client end its session.
                let _ = endpoint.send(request).await;
            }
            let _ = report.send(Event::Exited(Exit::Unknown)).await;
        });
    }

    fn spawn<F: Future<Output = ()> + 'static>(&self, work: impl FnOnce(u64) -> F) -> u64 {
        let stream = self.next_stream.replace(self.next_stream.get() + 1);
        let task = tokio::task::spawn_local(work(stream));
        self.tasks.borrow_mut().insert(stream, task);
        stream
    }

    fn close_all(&self) {
        self.tasks.take().values().for_each(JoinHandle::abort);
    }
}

async fn carry(
    endpoint: &Endpoint,
    request: Request,
    timing: Timing,
    tell: &impl AsyncFn(StreamEvent),
) -> Result<(), Failure> {
    endpoint.ready().await?;
    if !timing.delay.is_zero() {
        sleep(timing.delay).await;
    }
    let mut response = std::pin::pin!(endpoint.send(request));
    let in_time = match timing.overdue {
        Some(limit) => clock::timeout(limit, &mut response).await,
        None => Some((&mut response).await),
    };
    let (head, mut body) = match in_time {
        Some(response) => response?,
        None => {
            tell(StreamEvent::Slow).await;
            response.await?
        }
    };
    tell(StreamEvent::Head(head)).await;
    while let Some(piece) = body.next().await? {
        tell(StreamEvent::Piece(piece)).await;
    }
    Ok(())
}

impl Drop for HttpLink {
    fn drop(&mut self) {
        self.close_all();
    }
}
