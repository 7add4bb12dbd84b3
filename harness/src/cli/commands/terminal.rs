//! What only a terminal gets: colour, and a line of progress.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use console::Term;

use crate::report::terminal::Terminal;
use crate::runner::Progress;
use crate::verdict::CheckResult;
use crate::{output, secrets, text};

fn is_plain() -> bool {
    std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || !io::stdout().is_terminal()
}

pub(super) fn wants_colour() -> bool {
    !is_plain() && console::colors_enabled()
}

/// The findings of a command that prints no report.
pub(super) fn findings<'r>(results: impl Iterator<Item = &'r CheckResult>, colour: bool) -> String {
    let mut terminal = Terminal::plain(&|_, _| "the same command".to_owned());
    terminal.colour = colour;
    terminal.findings(results)
}

/// How often a log gets a line of progress.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// One line on stderr that is redrawn as the run goes on, and cleared when dropped.
pub(super) struct ProgressLine {
    term: Option<Term>,
    /// When a line was last written, if there is no terminal and the run is long enough to need them.
    logged: Option<Mutex<Instant>>,
}

impl ProgressLine {
    pub(super) fn new() -> Self {
        Self {
            term: Some(Term::buffered_stderr()).filter(|term| wants_colour() && term.is_term()),
            logged: None,
        }
    }

    /// Where there is no terminal, as in CI, a line is written now and then.
    pub(super) fn also_in_a_log(mut self, is_wanted: bool) -> Self {
        self.logged = (is_wanted && self.term.is_none()).then(|| Mutex::new(Instant::now()));
        self
    }

    pub(super) fn show(&self, progress: Progress<'_>) {
        if let Some(Ok(mut logged)) = self.logged.as_ref().map(Mutex::lock)
            && logged.elapsed() >= LOG_INTERVAL
        {
            *logged = Instant::now();
            let Progress { done, total, doing } = progress;
            let doing = secrets::mask(doing);
            output::complain(format!("[{done}/{total}] {}", text::inert(&doing)));
        }
        let Some(term) = &self.term else { return };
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
        if let Some(term) = &self.term {
            let _ = term.clear_line().and_then(|()| term.flush());
        }
    }
}
