//! The lines of the report for people, in colour or without.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use crate::text::inert;
use crate::verdict::{CheckResult, Status};

pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const CYAN: Style = AnsiColor::Cyan.on_default();

pub(super) struct Rows {
    colour: bool,
    text: String,
}

impl Rows {
    pub(super) fn new(colour: bool) -> Self {
        let text = String::new();
        Self { colour, text }
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }

    /// Makes `content` safe to print, too.
    pub(super) fn paint(&self, style: Style, content: &str) -> String {
        let content = inert(content);
        if self.colour {
            format!("{style}{content}{style:#}")
        } else {
            content.into_owned()
        }
    }

    pub(super) fn badge(&self, status: Status) -> String {
        self.paint(style_of(status).bold(), &status.name().to_uppercase())
    }

    /// `line` has to be safe to print already.
    pub(super) fn line(&mut self, line: String) {
        let _ = writeln!(self.text, "{line}");
    }

    pub(super) fn blank_line(&mut self) {
        self.text.push('\n');
    }

    /// The heading of a check, with the revisions of `group`, and then `more`.
    pub(super) fn check(&mut self, status: Status, group: &[&CheckResult], more: &str) {
        let id = self.paint(BOLD, &group[0].check.id);
        let revisions = self.paint(DIM, &format!("({})", revisions(group)));
        let badge = self.badge(status);
        self.line(format!("{badge} {id} {revisions}{}", inert(more)));
    }

    /// The bar keeps a server's text from ever starting a line.
    pub(super) fn styled(&mut self, label: &str, style: Style, content: &str) {
        let label = self.paint(DIM, &format!("{label:>8} │"));
        self.line(format!("{label} {}", self.paint(style, content)));
    }

    pub(super) fn plain(&mut self, label: &str, content: &str) {
        self.styled(label, Style::new(), content);
    }

    /// Only the first line has the label.
    pub(super) fn list(&mut self, mut label: &str, lines: impl Iterator<Item = impl AsRef<str>>) {
        for line in lines {
            self.styled(label, DIM, line.as_ref());
            label = "";
        }
    }
}

pub(super) fn revisions(group: &[&CheckResult]) -> String {
    let names: Vec<_> = group.iter().map(|one| one.revision.as_str()).collect();
    names.join(", ")
}

pub(super) fn style_of(status: Status) -> Style {
    match status {
        Status::Pass => AnsiColor::Green.on_default(),
        Status::Fail => AnsiColor::Red.on_default(),
        Status::Warn => AnsiColor::Yellow.on_default(),
        Status::Advice => CYAN,
        Status::Skip | Status::Known => DIM,
    }
}
