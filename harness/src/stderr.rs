//! Choosing the lines of a server's stderr that a finding shows.

use crate::text;

const STDERR_LINES: usize = 8;

pub(crate) fn excerpt(stderr: &str) -> Vec<String> {
    let lines = stderr
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(STDERR_LINES);
    let mut lines: Vec<String> = lines
        .map(|line| text::clip(line, 1000).into_owned())
        .collect();
    lines.reverse();
    lines
}
