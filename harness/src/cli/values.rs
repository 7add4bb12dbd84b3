//! The values that options take.

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use serde_json::Value;

use crate::protocol::Revision;
use crate::verdict::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    Pretty,
    Json,
}

pub(super) fn failing_status() -> impl TypedValueParser<Value = Status> {
    let statuses = [Status::Fail, Status::Warn, Status::Advice];
    PossibleValuesParser::new(statuses.map(Status::name)).map(move |name| {
        let named = statuses.into_iter().find(|status| status.name() == name);
        named.expect("the name was checked")
    })
}

pub(super) fn revision_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        Revision::ALL
            .map(Revision::as_str)
            .into_iter()
            .chain(["all"]),
    )
}

pub(super) fn count(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

pub(super) fn assignment(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write a name, `=` and a value".to_owned()),
    }
}

pub(super) fn variable(text: &str) -> Result<(String, Value), String> {
    let (name, value) = assignment(text)?;
    match name.strip_suffix(':') {
        Some(name) => Ok((
            name.to_owned(),
            serde_json::from_str(&value)
                .map_err(|error| format!("after `:=` comes JSON: {error}"))?,
        )),
        None => Ok((name, value.into())),
    }
}

pub(super) fn size(text: &str) -> Result<usize, String> {
    [
        ("GiB", 1 << 30),
        ("MiB", 1 << 20),
        ("KiB", 1 << 10),
        ("", 1),
    ]
    .iter()
    .find_map(|(unit, scale)| {
        text.strip_suffix(unit)?
            .trim()
            .parse::<usize>()
            .ok()?
            .checked_mul(*scale)
    })
    .filter(|bytes| *bytes >= 1024)
    .ok_or_else(|| "write a size from 1KiB up, such as `65536`, `512KiB` or `64MiB`".to_owned())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum HostFormat {
    ClaudeDesktop,
    ClaudeCode,
    #[value(name = "vscode")]
    VsCode,
    Cursor,
    Codex,
    Gemini,
    Zed,
    Opencode,
    Mcpb,
}
