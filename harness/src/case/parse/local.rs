//! Reading the steps on commands and files.

use super::names::Names;
use super::{exchange, keys};
use crate::case::{Action, CommandStep, FileChange, FileStep, Ready, RunStep};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::{Declared, Pattern, Template};
use crate::transport::StopBy;

/// What `expect` can look at in a command that has ended.
const OUTCOME: [&str; 3] = ["status", "stdout", "stderr"];

const FILE_CHANGES: [&str; 5] = ["text", "copy", "link", "folder", "remove"];

pub(super) fn run(
    words: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    if words.as_array()?.is_empty() {
        return Err(words.error("the command is empty", "name a program, then its arguments"));
    }
    let step = RunStep {
        words: variables.texts(fields, "run")?,
        env: keys::environment(fields, variables)?,
        stdin: variables.template(fields, "stdin")?,
        name: fields.read("as", |node| names.declare_command(node))?,
        ready: fields.read("ready", |node| ready(node, variables))?,
        expect: keys::expected(fields, &OUTCOME, variables)?,
    };
    match (&step.name, fields.get("ready"), fields.get("expect")) {
        (None, Some(ready), _) => Err(ready.error(
            "`ready` is for a command in the background",
            "name it with \"as\"",
        )),
        (Some(_), _, Some(expect)) => Err(expect.error(
            "a command in the background has not ended here",
            "move `expect` to its `await` or `stop`",
        )),
        _ => Ok(Action::Command(CommandStep::Run(Box::new(step)))),
    }
}

fn ready(node: &Node, variables: &mut Declared) -> Result<Ready> {
    if node.scalar().is_some() {
        return variables.text(node).map(Ready::Text);
    }
    node.fields(&["stdout", "stderr"])?;
    Pattern::parse(node, variables).map(Ready::Output)
}

pub(super) fn feed(
    name: String,
    chunks: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
) -> Result<Action> {
    refuse_for_command(fields, &["as", "expect"])?;
    let chunks = exchange::chunks(chunks, variables)?;
    Ok(Action::Command(CommandStep::Feed { name, chunks }))
}

pub(super) fn finish(
    name: String,
    by: Option<StopBy>,
    fields: Fields<'_>,
    variables: &mut Declared,
) -> Result<Action> {
    refuse_for_command(fields, &["drain"])?;
    let expect = keys::expected(fields, &OUTCOME, variables)?;
    Ok(Action::Command(CommandStep::Finish { name, by, expect }))
}

pub(super) fn file(path: &Node, fields: Fields<'_>, variables: &mut Declared) -> Result<Action> {
    // Relative paths start there, and nothing outside it may be changed.
    variables.used.insert("tmp".to_owned());
    let path = variables.text(path)?;
    let mut changes = FILE_CHANGES
        .iter()
        .filter_map(|key| Some((*key, fields.get(key)?)));
    let change = changes
        .next()
        .map(|(key, node)| file_change(key, node, variables))
        .transpose()?;
    if let Some((_, second)) = changes.next() {
        return Err(second.error(
            "a step makes only one change",
            "give this one a step of its own",
        ));
    }
    let mode = fields.read("mode", |node| {
        u32::from_str_radix(node.as_str()?, 8)
            .ok()
            .filter(|mode| *mode <= 0o777)
            .ok_or_else(|| node.error("not a file mode", r#"write octal digits, such as "600""#))
    })?;
    let members = ["exists", "text", "size", "entries", "mode"];
    let expect = keys::expected(fields, &members, variables)?;
    if change.is_none() && mode.is_none() && expect.is_none() {
        return Err(fields.node.error(
            "this step does nothing with its file",
            "add `expect`, `text`, `copy`, `link`, `folder`, `remove` or `mode`",
        ));
    }
    Ok(Action::File(Box::new(FileStep {
        path,
        change,
        mode,
        expect,
    })))
}

fn file_change(key: &str, node: &Node, variables: &mut Declared) -> Result<FileChange> {
    match key {
        "text" => Template::parse(node, variables).map(FileChange::Write),
        "copy" => variables.text(node).map(FileChange::Copy),
        "link" => variables.text(node).map(FileChange::Link),
        _ if !node.as_bool()? => Err(node.error(format!("`{key}` takes only `true`"), "remove it")),
        "folder" => Ok(FileChange::Folder),
        _ => Ok(FileChange::Remove),
    }
}

fn refuse_for_command(fields: Fields<'_>, keys: &[&str]) -> Result<()> {
    match keys.iter().find_map(|key| Some((key, fields.get(key)?))) {
        Some((key, node)) => Err(node.error(
            format!("`{key}` is for a server, and this is a command"),
            "remove it",
        )),
        None => Ok(()),
    }
}
