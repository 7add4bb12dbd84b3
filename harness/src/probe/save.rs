//! A failure as a case file.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Input, Intent, OMITTED_ARGUMENTS, REFUSES_INVALID, SETS_IS_ERROR};
use crate::case::write::{any_result, literal, render};
use crate::error::{Error, Result};
use crate::files::{Existing, write_atomically};
use crate::run_log::RuleViolation;
use crate::secrets;

/// Writes the case in which the last of `calls` shows `found`. A file that holds anything else is left alone.
pub(crate) fn save(
    folder: &Path,
    tool: &str,
    calls: &[Input],
    found: &RuleViolation,
) -> Result<PathBuf> {
    let text = render(&case(tool, calls, found));
    std::fs::create_dir_all(folder).map_err(|error| {
        Error::new(
            format!("cannot make {}: {error}", folder.display()),
            "give `--save-failures` a folder that can be written",
        )
    })?;
    let check = found.rule.rsplit('/').next().unwrap_or_default();
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let stem = format!(
        "{}-{check}",
        String::from_iter(secrets::mask(tool).chars().take(80).map(plain))
    );
    let mut path = folder.join(format!("{stem}.json"));
    for number in 2.. {
        if path.symlink_metadata().is_err() {
            break;
        }
        if std::fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            return Ok(path);
        }
        path = folder.join(format!("{stem}-{number}.json"));
    }
    write_atomically(&path, text.as_bytes(), Existing::Refuse).map(|()| path)
}

fn case(tool: &str, calls: &[Input], found: &RuleViolation) -> Value {
    let name = literal(&tool.into());
    let either = |result: Value| json!({"anyOf": [{"result": result}, {"error": {}}]});
    let call = |input: &Input| match &input.arguments {
        Some(arguments) => {
            json!({"call": name, "arguments": literal(arguments), "expect": either(any_result())})
        }
        None => {
            json!({"request": "tools/call", "params": {"name": name}, "expect": either(json!({}))})
        }
    };
    // The listing tells the wire rules the tool's output schema.
    let mut steps = vec![json!({"list": "tools", "expect": {"$$contains": [{"name": name}]}})];
    steps.extend(calls.iter().map(call));

    let is_valid = calls
        .last()
        .is_some_and(|input| input.intent == Intent::Valid);
    let id = found.rule.as_str();
    let rules = [crate::rules::all(), super::RULES.to_vec()].concat();
    let title = rules
        .iter()
        .find(|rule| rule.id == id)
        .map_or(id, |rule| rule.title);
    let expect = if id == OMITTED_ARGUMENTS.id {
        Some(json!({"result": {"isError": {"$$not": true}}}))
    } else if id == SETS_IS_ERROR.id && is_valid {
        Some(json!({"result": {"isError": true}}))
    } else {
        [SETS_IS_ERROR.id, REFUSES_INVALID.id]
            .contains(&id)
            .then(|| either(json!({"isError": true})))
    };
    if let (Some(last), Some(expect)) = (steps.last_mut(), expect) {
        last["expect"] = expect;
    }
    json!({
        "format": 1,
        "title": format!("{}: {title}", secrets::mask(tool)),
        "description": format!("Found by probing, as {id}."),
        "level": found.violation.level.name(),
        "steps": steps,
    })
}
