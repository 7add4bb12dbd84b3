//! One message on each line of stdin and stdout.

use std::{
    io::{self, BufRead, Read, Write},
    sync::Arc,
    thread,
};

use tokio::sync::{mpsc, oneshot};

use crate::protocol::{Frame, MAX_MESSAGE_BYTES, Outbox, Outgoing, Server, Session};

/// Serves stdin until it ends and every request has been answered, or until stdout is closed.
pub async fn serve(server: Arc<Server>) {
    let mut lines = read_stdin();
    let (out, mut written) = write_stdout();
    let session = Session::new(server, Some(out.clone()));
    loop {
        tokio::select! {
            line = lines.recv() => match line {
                Some(line) => session.receive(Frame::parse(&line), out.clone(), None),
                None => break,
            },
            _ = &mut written => return,
        }
        // The request starts before the next line is acted on, so that quick ones are answered in order.
        tokio::task::yield_now().await;
    }
    session.close();
    drop(out);
    let _ = written.await;
}

/// The lines of stdin that are not blank. Of an overlong one, enough is kept to show that it is.
pub fn read_stdin() -> mpsc::Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel(64);
    thread::spawn(move || -> io::Result<()> {
        let mut stdin = io::stdin().lock();
        loop {
            let mut line = Vec::new();
            if stdin
                .by_ref()
                .take(MAX_MESSAGE_BYTES as u64 + 1)
                .read_until(b'\n', &mut line)?
                == 0
            {
                return Ok(());
            }
            if line.pop_if(|last| *last == b'\n').is_none() && line.len() > MAX_MESSAGE_BYTES {
                stdin.skip_until(b'\n')?;
            }
            if !line.trim_ascii().is_empty() {
                sender.blocking_send(line).map_err(io::Error::other)?;
            }
        }
    });
    lines
}

/// An outbox for stdout, and a signal that all its senders are gone and all is written, or that stdout is closed.
pub fn write_stdout() -> (Outbox, oneshot::Receiver<()>) {
    let (out, mut queue) = mpsc::unbounded_channel::<Outgoing>();
    let (finished, written) = oneshot::channel();
    thread::spawn(move || -> io::Result<()> {
        let _finished = finished;
        let mut stdout = io::stdout().lock();
        while let Some(outgoing) = queue.blocking_recv() {
            if let Some(json) = outgoing.into_json() {
                stdout.write_all((json + "\n").as_bytes())?;
                stdout.flush()?;
            }
        }
        Ok(())
    });
    (out, written)
}
