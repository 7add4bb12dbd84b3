//! Printing trials as libtest prints tests, which is what editors and nextest read.

use std::io::IsTerminal;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use serde_json::Value;

use super::arguments::{Format, TestArgs};
use crate::error::Result;
use crate::{files, output};

pub(super) enum Ending {
    Passed,
    /// With the findings.
    Failed(String),
    /// With the reason.
    Ignored(String),
}

/// The trials that the filters have kept, each with its name.
pub(super) struct Trials<'a> {
    pub endings: Vec<(&'a str, Ending)>,
    pub filtered_out: usize,
    pub elapsed: Duration,
}

impl Ending {
    fn word(&self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Failed(_) => "failed",
            Self::Ignored(_) => "ignored",
        }
    }

    fn styled(&self, format: Format, is_coloured: bool) -> String {
        let (colour, mark, words) = match self {
            Self::Passed => (AnsiColor::Green, ".", "ok".to_owned()),
            Self::Failed(_) => (AnsiColor::Red, "F", "FAILED".to_owned()),
            Self::Ignored(why) => (AnsiColor::Yellow, "i", format!("ignored ({why})")),
        };
        let style = if is_coloured {
            colour.on_default()
        } else {
            Style::new()
        };
        let text = if format == Format::Terse {
            mark
        } else {
            &words
        };
        format!("{style}{text}{style:#}")
    }
}

impl Trials<'_> {
    pub(super) fn print(&self, arguments: &TestArgs) -> Result<()> {
        let is_coloured = || arguments.logfile.is_none() && stdout_shows_colour();
        let text = match arguments.format() {
            _ if arguments.list => self.list(),
            Format::Json => self.json(),
            format => self.text(format, arguments.colour.unwrap_or_else(is_coloured)),
        };
        match &arguments.logfile {
            Some(path) => std::fs::write(path, text).map_err(|why| files::unwritable(path, why)),
            None => output::print(&text),
        }
    }

    pub(super) fn have_failed(&self) -> bool {
        self.count("failed") > 0
    }

    fn count(&self, word: &str) -> usize {
        let endings = self.endings.iter();
        endings.filter(|(_, ending)| ending.word() == word).count()
    }

    fn list(&self) -> String {
        let names = self.endings.iter().map(|(name, _)| name);
        names.map(|name| format!("{name}: test\n")).collect()
    }

    fn text(&self, format: Format, is_coloured: bool) -> String {
        let widths = self.endings.iter().map(|(name, _)| name.chars().count());
        let width = widths.max().unwrap_or(0);
        let tests = crate::text::count(self.endings.len(), "test");
        let mut text = format!("\nrunning {tests}\n");
        let (mut findings, mut failed_names) = (String::new(), String::new());
        for (name, ending) in &self.endings {
            let styled = ending.styled(format, is_coloured);
            if format == Format::Terse {
                text += &styled;
            } else {
                text += &format!("test {name:<width$} ... {styled}\n");
            }
            if let Ending::Failed(found) = ending {
                findings += &format!("---- {name} ----\n{found}\n\n");
                failed_names += &format!("    {name}\n");
            }
        }
        let mut whole = Ending::Passed;
        if self.have_failed() {
            text += &format!("\nfailures:\n\n{findings}\nfailures:\n{failed_names}");
            whole = Ending::Failed(findings);
        }
        text + &format!(
            "\ntest result: {}. {} passed; {} failed; {} ignored; 0 measured; {} filtered out; finished in {:.2}s\n\n",
            whole.styled(Format::Pretty, is_coloured),
            self.count("ok"),
            self.count("failed"),
            self.count("ignored"),
            self.filtered_out,
            self.elapsed.as_secs_f64()
        )
    }

    /// Written by hand, since some readers go by the order and the spacing that libtest has.
    fn json(&self) -> String {
        let mut lines = vec![format!(
            r#"{{ "type": "suite", "event": "started", "test_count": {} }}"#,
            self.endings.len()
        )];
        for (name, ending) in &self.endings {
            let (name, event) = (Value::from(*name), ending.word());
            let stdout = match ending {
                Ending::Failed(found) => format!(r#", "stdout": {}"#, Value::from(&**found)),
                Ending::Passed | Ending::Ignored(_) => String::new(),
            };
            lines.extend([
                format!(r#"{{ "type": "test", "event": "started", "name": {name} }}"#),
                format!(r#"{{ "type": "test", "name": {name}, "event": "{event}"{stdout} }}"#),
            ]);
        }
        lines.push(format!(
            r#"{{ "type": "suite", "event": "{}", "passed": {}, "failed": {}, "ignored": {}, "measured": 0, "filtered_out": {}, "exec_time": {} }}"#,
            if self.have_failed() { "failed" } else { "ok" },
            self.count("ok"),
            self.count("failed"),
            self.count("ignored"),
            self.filtered_out,
            self.elapsed.as_secs_f64()
        ));
        lines.join("\n") + "\n"
    }
}

fn stdout_shows_colour() -> bool {
    if anstyle_query::no_color() {
        return false;
    }
    if anstyle_query::clicolor_force() {
        return true;
    }
    std::io::stdout().is_terminal()
        && anstyle_query::term_supports_color()
        && anstyle_query::clicolor() != Some(false)
        && anstyle_query::windows::enable_ansi_colors() != Some(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trials() -> Trials<'static> {
        Trials {
            endings: vec![
                ("a", Ending::Passed),
                ("b::\"", Ending::Failed("FAIL b\n  why".to_owned())),
                ("c", Ending::Ignored("not for stdio".to_owned())),
            ],
            filtered_out: 4,
            elapsed: Duration::from_millis(1500),
        }
    }

    #[test]
    fn text_is_laid_out_as_libtest_does() {
        let ending = "\nfailures:\n\n---- b::\" ----\nFAIL b\n  why\n\n\nfailures:\n    b::\"\n\n\
            test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 4 filtered out; finished in 1.50s\n\n";
        let rows =
            "test a    ... ok\ntest b::\" ... FAILED\ntest c    ... ignored (not for stdio)\n";
        for (format, body) in [(Format::Pretty, rows), (Format::Terse, ".Fi")] {
            let expected = format!("\nrunning 3 tests\n{body}{ending}");
            assert_eq!(trials().text(format, false), expected);
        }
        let coloured = trials().text(Format::Pretty, true);
        assert!(coloured.contains("... \x1b[32mok\x1b[0m\n"), "{coloured}");
    }

    #[test]
    fn each_line_of_json_is_an_event() {
        let text = trials().json();
        let events: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
        let words: Vec<_> = events
            .iter()
            .map(|it| it["event"].as_str().unwrap())
            .collect();
        let expected = "started started ok started failed started ignored failed";
        assert_eq!(words.join(" "), expected);
        assert_eq!(events[4]["name"], "b::\"");
        assert_eq!(events[4]["stdout"], "FAIL b\n  why");
        assert_eq!(events[7]["filtered_out"], 4);
    }
}
