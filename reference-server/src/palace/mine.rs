//! The long write: filing a text, paragraph by paragraph, as it arrives.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    thread,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Palace, drawers::new_drawer, input::check_name};
use crate::{
    os,
    store::{Place, StoreError},
};

/// A longer paragraph is split, so that memory stays bounded.
const MAX_PARAGRAPH_BYTES: usize = 8 << 10;
/// How much of a file in a folder is looked at to tell text from binary.
const SNIFF_BYTES: u64 = 8 << 10;

/// What becomes one drawer.
#[derive(Deserialize, Serialize)]
pub struct Paragraph {
    source: String,
    text: String,
}

/// Paragraphs as they are read. An error ends them.
pub type Paragraphs = mpsc::Receiver<Result<Paragraph, String>>;

/// Reads a file, a named pipe or a folder, or else standard input.
pub fn read(path: Option<PathBuf>) -> Paragraphs {
    let (sender, paragraphs) = mpsc::channel(16);
    // A thread of its own, since a pipe may block for ever and must not hold up the exit.
    thread::spawn(move || {
        let emit = &mut |paragraph| {
            sender
                .blocking_send(Ok(paragraph))
                .map_err(io::Error::other)
        };
        let done = match &path {
            Some(path) => read_path(path, emit),
            None => split(io::stdin().lock(), "stdin", emit),
        };
        if let Err(cause) = done {
            let source = path.as_deref().unwrap_or(Path::new("stdin")).display();
            let _ = sender.blocking_send(Err(format!("cannot mine {source}: {cause}")));
        }
    });
    paragraphs
}

type Emit<'a> = &'a mut dyn FnMut(Paragraph) -> io::Result<()>;

fn read_path(path: &Path, emit: Emit) -> io::Result<()> {
    // The server's own stdin must not be read here. It has no canonical path, or one under /dev/fd.
    let path = path.canonicalize()?;
    let kind = fs::metadata(&path)?.file_type();
    if kind.is_dir() {
        read_folder(&path, emit)
    } else if os::is_file_or_pipe(kind) && !path.starts_with("/dev/fd") {
        split(
            BufReader::new(File::open(&path)?),
            &path.to_string_lossy(),
            emit,
        )
    } else {
        Err(io::Error::other(
            "it is not a file, a named pipe or a folder",
        ))
    }
}

/// Leaves out hidden entries, links, pipes and binary files.
fn read_folder(folder: &Path, emit: Emit) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, kind) = (entry.path(), entry.file_type()?);
        let mut visit = || {
            if kind.is_dir() || (kind.is_file() && looks_like_text(&path)?) {
                read_path(&path, emit)
            } else {
                Ok(())
            }
        };
        visit().map_err(|cause: io::Error| {
            io::Error::other(format!("{}: {cause}", entry.file_name().display()))
        })?;
    }
    Ok(())
}

fn looks_like_text(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?
        .take(SNIFF_BYTES)
        .read_to_end(&mut start)?;
    Ok(!start.contains(&0) && whole_characters(&start).is_ok())
}

/// The text in `bytes`, less a last character that is cut short.
fn whole_characters(bytes: &[u8]) -> io::Result<&str> {
    let end = match str::from_utf8(bytes) {
        Err(cause) if cause.error_len().is_none() => cause.valid_up_to(),
        _ => bytes.len(),
    };
    str::from_utf8(&bytes[..end]).map_err(|_| not_text())
}

fn not_text() -> io::Error {
    io::Error::other("it is not UTF-8 text")
}

fn split(mut reader: impl BufRead, source: &str, emit: Emit) -> io::Result<()> {
    let mut gathered = Vec::new();
    loop {
        let start = gathered.len();
        let ended = reader
            .by_ref()
            .take((MAX_PARAGRAPH_BYTES - start) as u64)
            .read_until(b'\n', &mut gathered)?
            == 0;
        if gathered[start..].trim_ascii().is_empty() || gathered.len() == MAX_PARAGRAPH_BYTES {
            let text = whole_characters(&gathered)?;
            if !text.trim().is_empty() {
                emit(Paragraph {
                    source: source.to_owned(),
                    text: text.trim().to_owned(),
                })?;
            }
            gathered.drain(..text.len());
        }
        if ended {
            return if gathered.is_empty() {
                Ok(())
            } else {
                Err(not_text())
            };
        }
    }
}

impl Palace {
    /// Files each paragraph as it comes, and tells `progress` how many have been. The store is free between two.
    pub async fn mine(
        &self,
        place: Place,
        paragraphs: impl FnOnce() -> Paragraphs,
        progress: impl Fn(u64),
    ) -> Result<Value, StoreError> {
        let wing = check_name("wing", place.wing.unwrap_or_else(|| "mined".into()))?;
        let room = check_name("room", place.room.unwrap_or_else(|| "general".into()))?;
        // A refusal comes before anything is read, so that nothing is taken from a pipe and lost.
        self.with_store(|store| store.writer().map(drop)).await?;
        let _miner = self.miners.clone();
        let mut paragraphs = paragraphs();
        let (mut seen, mut added) = (0, 0);
        while let Some(paragraph) = paragraphs.recv().await {
            let Paragraph { source, text } = paragraph
                .map_err(|cause| format!("{cause} ({added} drawers were filed before that)"))?;
            let drawer = new_drawer(wing.clone(), room.clone(), text, source, "mine".into());
            added += u64::from(
                self.with_store(move |store| store.writer()?.add_drawer(&drawer))
                    .await?,
            );
            seen += 1;
            progress(seen);
        }
        Ok(
            json!({ "success": true, "wing": wing, "room": room, "paragraphs": seen, "drawers_added": added }),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paragraphs(bytes: &[u8]) -> io::Result<Vec<String>> {
        let mut texts = Vec::new();
        split(bytes, "test", &mut |paragraph| {
            texts.push(paragraph.text);
            Ok(())
        })?;
        Ok(texts)
    }

    #[test]
    fn blank_lines_separate_paragraphs() {
        assert_eq!(
            paragraphs(b"\none\ntwo\r\n \r\n\nthree").unwrap(),
            ["one\ntwo", "three"]
        );
    }

    #[test]
    fn a_long_paragraph_is_split_between_characters() {
        let text = "€".repeat(10_000);
        let parts = paragraphs(text.as_bytes()).unwrap();
        assert_eq!((parts.len(), parts.concat()), (4, text));
    }

    #[test]
    fn broken_text_is_refused() {
        assert!(paragraphs(b"a\xffb").is_err());
        assert!(paragraphs(b"cut short \xe2\x82").is_err());
    }
}
