//! `init`.

use std::path::Path;

use serde_json::json;

use super::args::InitArgs;
use super::config;
use crate::case;
use crate::error::{Error, Result};
use crate::files::{self, Existing};

const CASES: &str = "tests/mcp";

const FIRST_CASE: &str = r#"{
  "$schema": "case.schema.json",
  "title": "Every tool has a name",
  "requires": { "capabilities": ["tools"] },
  "steps": [
    { "list": "tools", "expect": { "$$each": { "name": { "$$length": { "$$gt": 0 } } } } }
  ]
}
"#;

pub(super) fn init(args: &InitArgs) -> Result<String> {
    let command = args
        .cmd
        .as_ref()
        .map(|line| json!(line))
        .or_else(|| (!args.program.is_empty()).then(|| json!(args.program)));
    let target = command
        .as_ref()
        .map(|command| format!("  \"cmd\": {command},\n"))
        .unwrap_or_default();
    let configuration = format!(
        "{{\n  \"format\": {},\n{target}  \"cases\": [\"{CASES}\"]\n}}\n",
        config::FORMAT
    );
    let folder = Path::new(CASES);
    let written = [
        (
            Path::new(config::FILE_NAME).to_owned(),
            configuration.as_str(),
        ),
        (folder.join("tools-are-named.json"), FIRST_CASE),
        (folder.join("case.schema.json"), case::SCHEMA),
    ];
    let existing = Existing::forced(args.force);
    if let Some((path, _)) = written
        .iter()
        .find(|(path, _)| existing == Existing::Refuse && path.exists())
    {
        return Err(files::already_exists(path));
    }
    std::fs::create_dir_all(folder).map_err(|error| {
        Error::new(
            format!("cannot make {CASES}: {error}"),
            "run this in a folder that you may write to",
        )
    })?;
    let mut out = String::new();
    for (path, contents) in &written {
        files::write_atomically(path, contents.as_bytes(), existing)?;
        out += &format!("wrote {}\n", path.display());
    }
    Ok(out
        + if command.is_some() {
            "next: mcp-conform run\n"
        } else {
            "next: add \"cmd\": \"YOUR SERVER\" to mcp-conform.json, then: mcp-conform run\n"
        })
}
