//! `record`: a real client's session, written as a case.

mod compose;
mod loosen;
mod spelling;
mod transcript;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(crate) use loosen::Loosening;
use transcript::Transcript;

use crate::case::{self, write};
use crate::error::{Error, Result};
use crate::files::{Existing, write_atomically};
use crate::session::Limits;
use crate::transport::{Exit, Passing, relay};

/// What to record, and where to.
pub(crate) struct Recording {
    pub command: Vec<OsString>,
    pub out: PathBuf,
    pub existing: Existing,
    pub loosening: Loosening,
}

/// How the server ended, and what the user should know about the case.
pub(crate) struct Recorded {
    pub exit: Exit,
    pub notes: Vec<String>,
}

impl Recording {
    /// Relays this process's stdio until the server ends.
    pub(crate) fn make(mut self) -> Result<Recorded> {
        check_writable(&self.out, self.existing)?;
        crate::secrets::note_arguments(&self.command);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| {
            Error::new(
                format!("cannot start the relay: {error}"),
                "check the limit on open files",
            )
        })?;
        let (mut transcript, command) = (Transcript::default(), self.command.clone());
        let exit = runtime.block_on(relay(&command, Limits::default().message, |event| {
            // A host may follow either with KILL. If this fails, so does the last save, which reports it.
            let may_be_last = matches!(event, Passing::InputClosed | Passing::Signalled);
            transcript.take_in(event);
            if may_be_last {
                let _ = self.save(&transcript);
            }
        }))?;
        let Some(mut notes) = self.save(&transcript)? else {
            let note = "no case was written, as no session was opened".to_owned();
            return Ok(Recorded {
                exit,
                notes: vec![note],
            });
        };
        notes.push(match case::load_path(&self.out, &case::Overrides::new()) {
            Ok(_) => format!("recorded {}", self.out.display()),
            Err(error) => format!("the case needs an edit before it can run: {error}"),
        });
        Ok(Recorded { exit, notes })
    }

    /// Gives the notes on the case, or `None` if there is nothing to write.
    fn save(&mut self, transcript: &Transcript) -> Result<Option<Vec<String>>> {
        let Some((case, notes)) = compose::compose(transcript, &self.loosening) else {
            return Ok(None);
        };
        write_atomically(&self.out, write::render(&case).as_bytes(), self.existing)?;
        self.existing = Existing::Replace;
        Ok(Some(notes))
    }
}

/// Finds out now, rather than when the session is over and cannot be had again.
fn check_writable(out: &Path, existing: Existing) -> Result<()> {
    // A device could be this process's stdout, and the case is written more than once.
    if out.exists() && !out.is_file() {
        return Err(Error::new(
            format!("cannot write {}: it is not a regular file", out.display()),
            "give `--out` a file",
        ));
    }
    existing.admit(out)
}
