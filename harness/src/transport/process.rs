//! A local process, whose pipes are always drained.

use std::cell::{Cell, RefCell};
use std::io;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, yield_now};
use tokio::time::timeout;

use super::lines::{Lines, Tail};
use super::platform::{self, Group, MARKER_VARIABLE};
use super::{Connection, Delivery, Event, Exit, Process, Stderr};
use crate::secrets;

const READ_SIZE: usize = 64 * 1024;
const STDERR_KEPT: usize = 64 * 1024;

/// How long the pipes may stay open after exit. Any longer, and a child is holding them.
const PIPE_LINGER: Duration = Duration::from_millis(300);
const LINGER_SLICES: u32 = 30;

type Outgoing = (Vec<u8>, Delivery);

struct LocalProcess {
    group: Group,
    /// The environment entry that marks it and its descendants.
    mark: String,
    input: RefCell<Option<mpsc::UnboundedSender<Outgoing>>>,
    backlog: Rc<Cell<usize>>,
    stderr: Rc<RefCell<Tail>>,
    /// Aborted on drop.
    _tasks: JoinSet<()>,
}

pub(super) fn spawn(
    mut command: Command,
    start: impl FnOnce(&mut Command) -> io::Result<Child>,
    tag: &str,
    max_line: usize,
    stall: Duration,
) -> io::Result<Connection> {
    command
        .env(MARKER_VARIABLE, tag)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let (mut child, group) = Group::spawn(command, start)?;
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::Error::other("its pipes could not be opened"));
    };
    let (input, outgoing) = mpsc::unbounded_channel();
    let (report, events) = mpsc::channel(4);
    let (backlog, tail) = (Rc::new(Cell::new(0)), Rc::new(RefCell::default()));

    let mut tasks = JoinSet::new();
    tasks.spawn_local(write_input(stdin, outgoing, backlog.clone()));
    let pipes = futures_util::future::join(
        read_output(stdout, Lines::new(max_line), stall, report.clone()),
        read_stderr(stderr, tail.clone()),
    );
    tasks.spawn_local(watch(child, pipes, report));
    let link = LocalProcess {
        group,
        mark: format!("{MARKER_VARIABLE}={tag}"),
        input: RefCell::new(Some(input)),
        backlog,
        stderr: tail,
        _tasks: tasks,
    };
    Ok(Connection {
        link: Box::new(link),
        events,
    })
}

impl Process for LocalProcess {
    fn send(&self, bytes: Vec<u8>, delivery: Delivery) {
        if let Some(input) = &*self.input.borrow() {
            self.backlog.update(|backlog| backlog + bytes.len());
            // A server that has closed its input shows by not answering.
            let _ = input.send((bytes, delivery));
        }
    }

    fn backlog(&self) -> usize {
        self.backlog.get()
    }

    fn close_input(&self) {
        self.group.note_descendants();
        self.input.take();
    }

    fn terminate(&self) {
        self.group.terminate();
    }

    fn has_term(&self) -> bool {
        cfg!(unix)
    }

    fn shows_descendants(&self) -> bool {
        platform::shows_descendants()
    }

    fn kill(&self) {
        self.group.kill();
    }

    fn stderr(&self) -> Stderr {
        let mut tail = self.stderr.borrow_mut();
        let mut text = tail.text();
        if tail.total > STDERR_KEPT as u64 {
            text.drain(..clean_start(&text));
        }
        Stderr {
            bytes: tail.total,
            tail: text,
        }
    }

    #[cfg(unix)]
    fn usage(&self) -> Option<(u64, u64, Duration)> {
        self.group.usage()
    }

    fn input_sharers(&self) -> Option<Vec<(i32, String)>> {
        self.group.input_sharers()
    }

    fn survivors(&self) -> Vec<String> {
        self.group.survivors(&self.mark)
    }
}

/// Where to begin a text whose start was cut off, perhaps inside a secret that could then not be masked.
fn clean_start(text: &str) -> usize {
    const LONGEST_SECRET: usize = 8 * 1024;
    match text.find('\n') {
        Some(end) if end < LONGEST_SECRET => end + 1,
        _ => secrets::cut_before(text, LONGEST_SECRET),
    }
}

/// Reports the exit only after the output, so that nothing written at the end is missed.
async fn watch(mut child: Child, pipes: impl Future, report: mpsc::Sender<Event>) {
    tokio::pin!(pipes);
    let status = tokio::select! {
        _ = &mut pipes => child.wait().await,
        status = child.wait() => {
            // In slices, so that time spent on other work cannot use up the wait.
            for _ in 0..LINGER_SLICES {
                if timeout(PIPE_LINGER / LINGER_SLICES, &mut pipes).await.is_ok() {
                    break;
                }
            }
            status
        }
    };
    let _ = report
        .send(Event::Exited(status.map_or(Exit::Unknown, platform::exit)))
        .await;
}

async fn write_input(
    mut stdin: ChildStdin,
    mut outgoing: mpsc::UnboundedReceiver<Outgoing>,
    backlog: Rc<Cell<usize>>,
) {
    let mut waiting = Vec::new();
    while outgoing.recv_many(&mut waiting, usize::MAX).await > 0 {
        for run in waiting.chunk_by(|a, b| a.1 == Delivery::Joined && b.1 == Delivery::Joined) {
            let pieces: Vec<_> = run.iter().map(|(bytes, _)| bytes.as_slice()).collect();
            let bytes = pieces.concat();
            if stdin.write_all(&bytes).await.is_err() || stdin.flush().await.is_err() {
                return;
            }
            backlog.update(|backlog| backlog - bytes.len());
            if run[0].1 == Delivery::Alone {
                platform::wait_until_read(&stdin).await;
            }
        }
        waiting.clear();
    }
}

async fn read_output(
    mut stdout: ChildStdout,
    mut lines: Lines,
    mut stall: Duration,
    report: mpsc::Sender<Event>,
) {
    let mut buffer = vec![0; READ_SIZE];
    loop {
        let read = stdout.read(&mut buffer);
        let read = if lines.may_hold_whole_message() {
            timeout(stall, read).await.ok()
        } else {
            Some(read.await)
        };
        let events = match read {
            Some(Ok(0) | Err(_)) => break,
            Some(Ok(length)) => lines.push(&buffer[..length]),
            None if lines.holds_whole_message() => {
                // The fault is established, so the next message need not wait as long.
                stall = stall.min(Duration::from_millis(20));
                lines.flush().into_iter().collect()
            }
            None => Vec::new(),
        };
        for event in events {
            if report.send(event).await.is_err() {
                return;
            }
        }
    }
    for event in lines.flush().into_iter().chain([Event::OutputClosed]) {
        let _ = report.send(event).await;
    }
}

async fn read_stderr(mut stderr: ChildStderr, tail: Rc<RefCell<Tail>>) {
    let mut buffer = vec![0; READ_SIZE];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        tail.borrow_mut().push(&buffer[..length], STDERR_KEPT);
        // A flood here must not starve stdout, which shares this task.
        yield_now().await;
    }
}
