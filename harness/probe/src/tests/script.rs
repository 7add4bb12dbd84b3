//! A small server that a test writes as one function.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::store::{ENGLISH, Store, validate};
use super::{finish, sealed};
use crate::{Kind, Operation, Options, Probed, TMP, Validity};

/// Gets the server's state, the name of the tool and its arguments.
type Handler = Box<dyn Fn(&mut Value, &str, &Value) -> Result<Value, String>>;

pub(super) struct Script {
    tools: Vec<Value>,
    handler: Handler,
    pub state: Value,
    /// Holds the state as a file.
    pub folder: TempDir,
    /// What `${tmp}` stands for, if a tool takes a `path`.
    pub scratch: Option<String>,
}

impl Script {
    pub(super) fn answer(&mut self, params: &Value) -> Result<Value, String> {
        let tool = self.tools.iter().find(|it| it["name"] == params["name"]);
        let (schema, given) = (&tool.unwrap()["inputSchema"], &params["arguments"]);
        if let Validity::Invalid(why) = validate(schema, given) {
            return Err(why);
        }
        let mut given = given.clone();
        if let (Some(scratch), Some(Value::String(path))) = (&self.scratch, given.get_mut("path")) {
            *path = path.replace(TMP, scratch);
        }
        let answer = (self.handler)(&mut self.state, params["name"].as_str().unwrap(), &given);
        std::fs::write(self.folder.path().join("state"), self.state.to_string()).unwrap();
        answer
    }
}

/// Each argument is text, but for `limit` and `offset`. One that ends in `?` is optional, and `name=a|b` has choices.
fn tool(signature: &str) -> Value {
    let mut words = signature.split(' ');
    let (name, mut properties, mut required) = (words.next(), json!({}), Vec::new());
    for word in words {
        let (argument, choices) = word.split_once('=').unwrap_or((word, ""));
        let property = &mut properties[argument.trim_end_matches('?')];
        let is_number = ["limit?", "offset?"].contains(&argument);
        property["type"] = if is_number { "integer" } else { "string" }.into();
        if !choices.is_empty() {
            property["enum"] = choices.split('|').collect();
        }
        if !argument.ends_with('?') {
            required.push(argument);
        }
    }
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties, "required": required}})
}

pub(super) fn probe(
    signatures: &[&str],
    handler: impl Fn(&mut Value, &str, &Value) -> Result<Value, String> + 'static,
) -> Probed {
    probe_with(sealed(0), signatures, handler)
}

pub(super) fn probe_with(
    options: Options,
    signatures: &[&str],
    handler: impl Fn(&mut Value, &str, &Value) -> Result<Value, String> + 'static,
) -> Probed {
    let tools: Vec<Value> = signatures.iter().map(|it| tool(it)).collect();
    let operations = tools.iter().flat_map(|it| Operation::new(Kind::Tool, it));
    let (operations, mut store) = (operations.collect(), Store::new(ENGLISH, ""));
    let (files, takes_path) = (
        TempDir::new().unwrap(),
        signatures.concat().contains(" path"),
    );
    let scratch = files.path().join("tmp");
    std::fs::create_dir(&scratch).unwrap();
    store.script = Some(Script {
        scratch: takes_path.then(|| scratch.display().to_string()),
        tools,
        handler: Box::new(handler),
        state: Value::Null,
        folder: TempDir::new().unwrap(),
    });
    let options = Options {
        persistent: false,
        ..options
    };
    finish(crate::probe(&mut store, operations, &options))
}

/// Each finding as its check and the tools that its calls need.
pub(super) fn findings(probed: &Probed) -> Vec<String> {
    let describe = |it: &crate::Reported| format!("{} {}", it.finding.check, it.tools.join(" "));
    probed.findings.iter().map(describe).collect()
}

/// Each finding as its check and the circumstances that excuse it.
pub(super) fn excuses(probed: &Probed) -> Vec<String> {
    let all = probed.findings.iter().map(|it| &it.finding);
    all.map(|it| format!("{} {:?}", it.check, it.circumstances))
        .collect()
}

pub(super) fn text<'a>(given: &'a Value, name: &str) -> &'a str {
    given[name].as_str().unwrap_or_default()
}
