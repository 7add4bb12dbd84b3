//! What only a terminal gets: colour, and a line of progress.

use std::io::{self, IsTerminal};

use console::Term;

use crate::runner::Progress;
use crate::text;

fn is_plain() -> bool {
    std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || !io::stdout().is_terminal()
}

pub(super) fn wants_colour() -> bool {
    !is_plain() && console::colors_enabled()
}

/// One line on stderr that is redrawn as the run goes on, and cleared when dropped.
pub(super) struct ProgressLine(Option<Term>);

impl ProgressLine {
    pub(super) fn new() -> Self {
        Self(Some(Term::buffered_stderr()).filter(|term| wants_colour() && term.is_term()))
    }

    pub(super) fn show(&self, progress: Progress<'_>) {
        let Some(term) = &self.0 else { return };
        const WIDTH: usize = 20;
        let filled = (progress.done * WIDTH).checked_div(progress.total);
        let count = filled.map_or_else(String::new, |filled| {
            let bar = "█".repeat(filled.min(WIDTH)) + &"░".repeat(WIDTH.saturating_sub(filled));
            format!("{bar} [{}/{}] ", progress.done, progress.total)
        });
        let line = format!("{count}{}", text::inert(progress.doing));
        let line = console::truncate_str(&line, usize::from(term.size().1).saturating_sub(1), "…");
        let _ = term
            .clear_line()
            .and_then(|()| term.write_str(&line))
            .and_then(|()| term.flush());
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if let Some(term) = &self.0 {
            let _ = term.clear_line().and_then(|()| term.flush());
        }
    }
}
