//! Writing down all that crosses one connection.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::protocol::Revision;
use crate::run_log::Direction;
use crate::secrets::contents;
use crate::transport::{Exit, Stderr};
use crate::{files, secrets, text};

const FORMAT: u32 = 1;

/// Frames beyond this size of one file are only counted, so that a flood cannot fill the disk.
const MAX_BYTES: usize = 32 << 20;

/// The folder that gets a file for each launch.
pub(crate) struct Transcripts {
    folder: PathBuf,
    number: Cell<usize>,
    failure: RefCell<Option<io::Error>>,
}

impl Transcripts {
    pub(crate) fn open(folder: &Path) -> Result<Rc<Self>> {
        if !folder.is_dir()
            && let Err(error) = files::create_private_folder(folder)
        {
            return Err(files::unwritable(folder, error));
        }
        tempfile::tempfile_in(folder).map_err(|error| files::unwritable(folder, error))?;
        Ok(Rc::new(Self {
            folder: folder.to_owned(),
            number: Cell::new(0),
            failure: RefCell::default(),
        }))
    }

    /// Takes the next free number, so that no earlier run's file is lost.
    pub(crate) fn begin(self: &Rc<Self>, target: &str, revision: Revision) -> Result<Transcript> {
        let file = loop {
            self.number.update(|number| number + 1);
            let path = self
                .folder
                .join(format!("launch-{:04}.jsonl", self.number.get()));
            match files::create_private(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                file => break file.map_err(|error| files::unwritable(&path, error))?,
            }
        };
        let mut transcript = Transcript {
            folder: self.clone(),
            file,
            started: Instant::now(),
            written: 0,
            omitted: 0,
        };
        transcript.write(
            &json!({"format": FORMAT, "target": secrets::mask(target), "revision": revision.as_str()}),
        );
        Ok(transcript)
    }

    /// Why some of them are incomplete.
    pub(crate) fn failure(&self) -> Option<Error> {
        Some(files::unwritable(&self.folder, self.failure.take()?))
    }
}

pub(crate) struct Transcript {
    folder: Rc<Transcripts>,
    file: File,
    started: Instant,
    written: usize,
    omitted: u64,
}

impl Transcript {
    pub(super) fn frame(&mut self, direction: Direction, frame: &str, case: Option<&str>) {
        if self.written >= MAX_BYTES {
            self.omitted += 1;
            return;
        }
        let kept = text::clip(frame, MAX_BYTES - self.written);
        self.write(&json!({
            "at": self.started.elapsed().as_millis() as u64,
            "case": case,
            "from": direction.writer(),
            "text": secrets::mask(&kept),
        }));
    }

    pub(super) fn end(&mut self, stderr: &Stderr, exit: Option<Exit>) {
        let tail = &stderr.tail;
        for line in secrets::mask(tail).lines() {
            self.write(&json!({"from": "stderr", "text": contents::leave_out(line)}));
        }
        self.write(&json!({
            "end": exit.map_or_else(|| "was cut off".to_owned(), |exit| exit.to_string()),
            "omittedFrames": self.omitted,
            "omittedStderrBytes": stderr.bytes.saturating_sub(tail.len() as u64),
        }));
    }

    fn write(&mut self, entry: &Value) {
        let line = text::inert_json(&format!("{entry}\n"));
        self.written += line.len();
        if let Err(error) = self.file.write_all(line.as_bytes()) {
            self.folder.failure.replace(Some(error));
        }
    }
}
