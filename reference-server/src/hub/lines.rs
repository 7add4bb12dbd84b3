//! The connections between a hub and its proxies and commands.

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::protocol::MAX_MESSAGE_BYTES;

/// The protocol that `/attach` and `/mine` upgrade to. Its number changes with any change to their lines.
pub const LINE_PROTOCOL: &str = "palace-lines/1";

/// Room for a delivery key in front of a line that is just too long to be a message.
const MAX_LINE_BYTES: u64 = MAX_MESSAGE_BYTES as u64 + 128;

/// A connection that now carries lines.
pub type Lines = TokioIo<Upgraded>;

/// The next line without its newline. One that is cut short, or too long, ends the input.
pub async fn whole_line(reader: &mut (impl AsyncBufRead + Unpin)) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    reader
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await
        .ok()?;
    (line.pop()? == b'\n').then_some(line)
}
