//! libtest's command line. `cargo test` gives the same one to every test target, so all of it is accepted.

use std::ffi::OsString;
use std::path::PathBuf;

use lexopt::prelude::*;

use crate::error::{Error, Result};
use crate::{output, text};

pub(super) const HELP: &str = "\
Runs the conformance trials.

Arguments:
  [FILTERS]...           Run only the trials whose name holds one of these

Options:
      --skip <FILTER>    Leave out the trials whose name holds this; repeatable
      --exact            Match whole names
      --list             List the trials, and start no server
      --ignored          Run only the trials that are marked as ignored, which none is
      --test             Run tests, even with --bench
      --bench            Run only benchmarks, of which there are none
  -q, --quiet            The same as --format=terse
      --format <FORMAT>  How results are printed: pretty, terse or json
      --color <WHEN>     Whether they are coloured: auto, always or never
      --logfile <PATH>   Write them to this file
  -h, --help             Print this

libtest's flags for order, timing and capture are accepted, with no effect on one shared run.
";

const IDLE_FLAGS: [&str; 10] = [
    "no-capture",
    "nocapture",
    "show-output",
    "include-ignored",
    "exclude-should-panic",
    "force-run-in-process",
    "fail-fast",
    "report-time",
    "ensure-time",
    "shuffle",
];

#[derive(Default)]
pub(super) struct TestArgs {
    filters: Vec<String>,
    skip: Vec<String>,
    exact: bool,
    ignored: bool,
    test: bool,
    bench: bool,
    quiet: bool,
    format: Option<Format>,
    /// `None` leaves it to the terminal.
    pub colour: Option<bool>,
    pub logfile: Option<PathBuf>,
    pub list: bool,
    pub help: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Pretty,
    Terse,
    Json,
}

impl TestArgs {
    /// `words` do not include the program.
    pub(super) fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Self> {
        Self::read(lexopt::Parser::from_args(words))
            .map_err(|error| Error::new(error.to_string(), "`--help` lists the options"))
    }

    fn read(mut parser: lexopt::Parser) -> Result<Self, lexopt::Error> {
        let mut args = Self::default();
        while let Some(argument) = parser.next()? {
            match argument {
                Value(filter) => args.filters.push(filter.string()?),
                Long("skip") => args.skip.push(parser.value()?.string()?),
                Long("exact") => args.exact = true,
                Long("list") => args.list = true,
                Long("ignored") => args.ignored = true,
                Long("test") => args.test = true,
                Long("bench") => args.bench = true,
                Short('q') | Long("quiet") => args.quiet = true,
                Long("format") => args.format = Some(parser.value()?.parse_with(format)?),
                Long("color") => args.colour = parser.value()?.parse_with(colour)?,
                Long("logfile") => args.logfile = Some(parser.value()?.into()),
                Short('h') | Long("help") => args.help = true,
                Short('Z') | Long("shuffle-seed" | "test-threads") => drop(parser.value()?),
                Long(flag) if IDLE_FLAGS.contains(&flag) => {}
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(args)
    }

    /// Whether the filters keep this trial.
    pub(super) fn keeps(&self, name: &str) -> bool {
        let matches = |filter: &String| {
            if self.exact {
                name == filter
            } else {
                name.contains(filter)
            }
        };
        (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skip.iter().any(matches)
            && !self.ignored
    }

    /// Whether this trial is to be run.
    pub(super) fn runs(&self, name: &str) -> bool {
        self.keeps(name) && !self.list && (self.test || !self.bench)
    }

    pub(super) fn format(&self) -> Format {
        match self.format {
            Some(format) => format,
            None if self.quiet => Format::Terse,
            None => Format::Pretty,
        }
    }
}

fn format(word: &str) -> Result<Format, String> {
    match word {
        "pretty" => Ok(Format::Pretty),
        "terse" => Ok(Format::Terse),
        "json" => Ok(Format::Json),
        "junit" => {
            output::complain(
                "note: these trials are printed as text; `mcp-conform run --junit FILE` writes JUnit",
            );
            Ok(Format::Pretty)
        }
        _ => Err(text::suggest(word, ["pretty", "terse", "json"])),
    }
}

fn colour(word: &str) -> Result<Option<bool>, String> {
    match word {
        "auto" => Ok(None),
        "always" => Ok(Some(true)),
        "never" => Ok(Some(false)),
        _ => Err(text::suggest(word, ["auto", "always", "never"])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_command_line_is_refused_with_its_cause() {
        for (line, cause) in [
            ("--exactly", "'--exactly'"),
            ("--skip", "missing argument for option '--skip'"),
            ("--list=yes", "'--list'"),
            ("--format ters", "did you mean `terse`?"),
            ("--color=1", "use one of `auto`, `always`, `never`"),
        ] {
            let refusal = TestArgs::parse(line.split(' ').map(OsString::from)).err();
            let refusal = refusal.expect(line).to_string();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
