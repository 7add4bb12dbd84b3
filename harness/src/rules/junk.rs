//! Recognising text on stdout that is no log line, but a message written the wrong way.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;

use crate::text::regex;

/// What the text is, and the fix.
pub(super) fn diagnose(junk: &str) -> Option<(String, &'static str)> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^content-(length|type) *:"));
    static EVENT: LazyLock<Regex> = LazyLock::new(|| regex(r"^(data:$|event: *message$)"));
    static MESSAGE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^\{\s*["'](jsonrpc|id|result)["']\s*:"#));
    let (what, hint) = match junk.trim() {
        text if text.starts_with('\u{feff}') => (
            "a byte order mark",
            "open stdout as UTF-8 without a byte order mark: `new UTF8Encoding(false)` in .NET, `utf-8` rather than `utf-8-sig` in Python",
        ),
        text if text.contains("j\0s\0o\0n\0") => (
            "UTF-16",
            "write stdout as UTF-8, whatever the console's encoding is",
        ),
        text if HEADER.is_match(text) => (
            "a header in front of a message",
            "`Content-Length` headers are the Language Server Protocol's framing: in MCP, write each message as one line of JSON and a newline",
        ),
        text if EVENT.is_match(text) => (
            "a field of an event stream",
            "server-sent events are for HTTP: on stdio, write each message as one line of JSON and a newline",
        ),
        text if MESSAGE.is_match(text) => return diagnose_message(text),
        _ => return None,
    };
    Some((what.to_owned(), hint))
}

fn diagnose_message(text: &str) -> Option<(String, &'static str)> {
    // Strings are matched too, so that a word inside one is passed over.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#""(?:[^"\\]|\\.)*"|[:,\[]\s*([+-]?(?:NaN|nan|Infinity|Inf|inf))\b"#)
    });
    let error = serde_json::from_str::<IgnoredAny>(text).err()?;
    if error.is_eof() || text.matches("\"jsonrpc\"").count() > 1 {
        return Some((
            "a message that breaks off".to_owned(),
            "replies overlap, or a write was cut short: write each message whole, and hold one lock until its newline is out",
        ));
    }
    Some(
        match TOKEN.captures_iter(text).find_map(|token| token.get(1)) {
            Some(number) => (
                format!(
                    "a message with {}, which JSON does not have",
                    number.as_str()
                ),
                "send null or a string for a number that is not finite; in Python, `allow_nan=False` shows where it comes from",
            ),
            None => (
                format!("a message that is not JSON ({error})"),
                "write messages with a JSON serialiser, not by printing an object or joining strings",
            ),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wrong_way_is_named_and_a_log_line_is_not() {
        for (junk, what) in [
            ("\u{feff}", "byte order mark"),
            ("{\0\"\0j\0s\0o\0n\0r\0", "UTF-16"),
            ("content-length: 19\r", "header"),
            ("data: ", "event stream"),
            (
                r#"{"id":1,"result":{"a":"x: NaN","b":-Infinity}}"#,
                "-Infinity",
            ),
            (r#"{"result":{"text":"abc"#, "breaks off"),
            (
                r#"{"jsonrpc":"2.0","result":"a{"jsonrpc":"2.0""#,
                "breaks off",
            ),
            ("{'jsonrpc': '2.0'}", "not JSON"),
        ] {
            assert!(
                diagnose(junk).is_some_and(|found| found.0.contains(what)),
                "{junk}"
            );
        }
        for log in [
            "",
            "loss: NaN",
            "data: 3 rows",
            r#"{"id":7,"level":"info"}"#,
        ] {
            assert_eq!(diagnose(log), None, "{log}");
        }
    }
}
