//! The `.env` file that an entry's `envFile` names. Nothing in it is expanded.

use std::path::Path;

use crate::error::Result;
use crate::json::Source;

pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>> {
    parse(&Source::read(path)?)
}

fn parse(source: &Source) -> Result<Vec<(String, String)>> {
    let (mut pairs, mut start) = (Vec::new(), 0);
    for line in source.text().split('\n') {
        let span = start..start + line.len();
        start = span.end + 1;
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let pair = assignment(line.strip_prefix("export ").unwrap_or(line));
        pairs.push(pair.ok_or_else(|| {
            let fix = r#"write NAME=VALUE on one line, with `\n` for a line break, and put a value that holds " between '…'"#;
            source.error(span, "not an assignment", fix)
        })?);
    }
    Ok(pairs)
}

fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.split_once('=')?;
    let (name, value) = (name.trim(), value.trim());
    let value = match value.chars().next() {
        Some('"') => quoted(value, '"')?.replace("\\n", "\n"),
        Some(quote @ ('\'' | '`')) => quoted(value, quote)?.to_owned(),
        _ => value.split('#').next()?.trim_end().to_owned(),
    };
    (!name.is_empty() && !name.contains(char::is_whitespace)).then(|| (name.to_owned(), value))
}

/// `None` if more than a comment follows the closing quote: hosts differ on escaped quotes.
fn quoted(value: &str, quote: char) -> Option<&str> {
    let (inside, rest) = value[1..].split_once(quote)?;
    (rest.is_empty() || rest.trim_start().starts_with('#')).then_some(inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_quotes_comments_and_exports() {
        let text = "# keys\r\nexport A = 1 # one\r\n\r\nB=\"x # \\ny\"\nC='$A=\\n'\nD=";
        let pairs = parse(&Source::new(".env", text)).unwrap();
        let expected = [("A", "1"), ("B", "x # \ny"), ("C", "$A=\\n"), ("D", "")];
        assert_eq!(
            pairs,
            expected.map(|(name, value)| (name.into(), value.into()))
        );
        let error = parse(&Source::new(".env", "A=1\nB=\"open")).unwrap_err();
        assert!(error.to_string().contains(".env:2:1"), "{error}");
        assert!(parse(&Source::new(".env", r#"A="say \"hi\"""#)).is_err());
    }
}
