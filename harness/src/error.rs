//! The error for a run that could not be made.

use std::fmt;

/// A problem on the user's side, such as a bad file or a missing program. It
/// holds finished text that names the cause and the fix. A server's
/// shortcomings are never errors: they are findings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Error(String);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(cause: impl fmt::Display, fix: impl fmt::Display) -> Self {
        Self(format!("error: {cause}\n  help: {fix}"))
    }

    /// Wraps text that already starts with `error:`.
    pub(crate) fn rendered(text: String) -> Self {
        Self(text)
    }

    /// The first line, without its `error:`.
    pub(crate) fn cause(&self) -> &str {
        let line = self.0.lines().next().unwrap_or_default();
        line.strip_prefix("error: ").unwrap_or(line)
    }

    /// Keeps every value, or else reports every error together.
    pub(crate) fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) => errors.push(error.0),
            }
        }
        if errors.is_empty() {
            Ok(values)
        } else {
            Err(Self(errors.join("\n\n")))
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // GitHub Actions takes a line that starts with `::` for a command.
        let line = |line| match crate::text::inert(line) {
            line if line.trim_start().starts_with("::") => line.replacen("::", r"\::", 1),
            line => line.into_owned(),
        };
        let masked = crate::secrets::mask(&self.0);
        let lines: Vec<_> = masked.lines().map(line).collect();
        formatter.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Error {}
