//! A command that runs beside the servers.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Connection, Event, Exit, Process};

const STDOUT_KEPT: usize = 1 << 20;

/// Its output is always drained, and dropping it kills it.
pub(crate) struct Job {
    pub link: Box<dyn Process>,
    stdout: Rc<RefCell<VecDeque<u8>>>,
    /// Also changes with each line of stdout.
    exit: watch::Receiver<Option<Exit>>,
    _reader: JoinSet<()>,
}

impl Job {
    pub(super) fn new(Connection { link, mut events }: Connection) -> Self {
        let (stdout, (report, exit)) =
            (Rc::<RefCell<VecDeque<u8>>>::default(), watch::channel(None));
        let (kept, mut reader) = (stdout.clone(), JoinSet::new());
        reader.spawn_local(async move {
            while let Some(event) = events.recv().await {
                if let Event::Line { bytes, terminated }
                | Event::Overlong {
                    start: bytes,
                    terminated,
                    ..
                } = event
                {
                    let mut kept = kept.borrow_mut();
                    kept.extend(bytes.into_iter().chain(terminated.then_some(b'\n')));
                    let excess = kept.len().saturating_sub(STDOUT_KEPT);
                    kept.drain(..excess);
                    report.send_replace(None);
                } else if let Event::Exited(exit) = event {
                    report.send_replace(Some(exit));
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
        String::from_utf8_lossy(self.stdout.borrow_mut().make_contiguous()).into_owned()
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
