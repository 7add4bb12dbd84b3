//! The command that reruns one finding.

use std::ffi::OsString;

use crate::secrets;
use crate::settings::Mode;
use crate::verdict::{CheckKind, CheckResult, Finding};

/// Options that a rerun sets itself, or that would overwrite the first run's files.
const DROPPED_OPTIONS: &[&str] = &["--filter", "--fail-on-skip", "--format"];
const DROPPED_FLAGS: &[&str] = &[];

/// The user's own command line, taken apart.
pub(super) struct RerunCommand {
    options: Vec<String>,
    revisions: Vec<String>,
    /// From `--` on.
    program: Vec<String>,
    can_select: bool,
}

impl RerunCommand {
    /// `words` starts with the subcommand.
    pub(super) fn new(words: &[OsString], mode: Mode) -> Self {
        let mut command = Self {
            options: Vec::new(),
            revisions: Vec::new(),
            program: Vec::new(),
            can_select: mode != Mode::Smoke,
        };
        let mut words = words.iter().map(|word| word.to_string_lossy().into_owned());
        while let Some(word) = words.next() {
            let name = word.split('=').next().unwrap_or_default().to_owned();
            if word == "--" {
                command.program = [word].into_iter().chain(words.by_ref()).collect();
            } else if name == "--revision" || DROPPED_OPTIONS.contains(&name.as_str()) {
                let value = if word == name { words.next() } else { None };
                if name == "--revision" {
                    command.revisions.extend([word].into_iter().chain(value));
                }
            } else if !DROPPED_FLAGS.contains(&name.as_str()) {
                command.options.push(word);
            }
        }
        command
    }

    pub(super) fn of(&self, result: &CheckResult, finding: &Finding) -> String {
        let case = if result.check.kind == CheckKind::Case {
            Some(&result.check.id)
        } else {
            finding.during.as_ref()
        };
        let mut words = vec![env!("CARGO_PKG_NAME")];
        words.extend(self.options.iter().map(String::as_str));
        if self.can_select {
            words.extend(["--filter", case.unwrap_or(&result.check.id)]);
        }
        // A finding outside any case may come from comparing revisions.
        match case.filter(|_| self.can_select) {
            Some(_) => words.extend(["--revision", result.revision.as_str()]),
            None => words.extend(self.revisions.iter().map(String::as_str)),
        }
        words.extend(self.program.iter().map(String::as_str));
        // Masked before it is quoted, since quoting respells a secret.
        shell_words::join(words.into_iter().map(secrets::mask))
    }
}
