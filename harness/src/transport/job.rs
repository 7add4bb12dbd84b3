//! A command that runs beside the servers.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::lines::Tail;
use super::{Connection, Event, Exit, Process};

const STDOUT_KEPT: usize = 1 << 20;

/// Its output is always drained, and dropping it kills it.
pub(crate) struct Job {
    pub link: Box<dyn Process>,
    stdout: Rc<RefCell<Tail>>,
    /// Also changes with each line of stdout.
    exit: watch::Receiver<Option<Exit>>,
    _reader: JoinSet<()>,
}

impl Job {
    pub(super) fn new(Connection { link, mut events }: Connection) -> Self {
        let stdout = Rc::<RefCell<Tail>>::default();
        let kept = stdout.clone();
        let (report, exit) = watch::channel(None);
        let mut reader = JoinSet::new();
        reader.spawn_local(async move {
            while let Some(event) = events.recv().await {
                if let Event::Exited(exit) = event {
                    report.send_replace(Some(exit));
                } else if let Some(line) = event.into_line() {
                    kept.borrow_mut().push(&line, STDOUT_KEPT);
                    report.send_replace(None);
                }
            }
        });
        Self {
            link,
            stdout,
            exit,
            _reader: reader,
        }
    }

    /// The end of what it has written to stdout.
    pub(crate) fn stdout(&self) -> String {
        self.stdout.borrow_mut().text()
    }

    pub(crate) fn exit(&self) -> Option<Exit> {
        *self.exit.borrow()
    }

    /// Completes at its next line of stdout, or when it has ended.
    pub(crate) async fn progress(&self) {
        let mut exit = self.exit.clone();
        if exit.borrow_and_update().is_none() {
            let _ = exit.changed().await;
        }
    }

    pub(crate) async fn ended(&self) -> Exit {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await;
        ended.ok().and_then(|exit| *exit).unwrap_or(Exit::Unknown)
    }
}
