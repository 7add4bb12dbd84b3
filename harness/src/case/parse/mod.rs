//! Reading a case file, and refusing whatever could only fail later.

mod exchange;
mod expect;
mod http;
mod keys;
mod local;
mod names;
mod process;
mod step;
mod upstream;

use serde_json::Value;

use super::{Action, Case, Input, Origin, Overrides, Placement, Step, TARGET_VARIABLES};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::{Declared, Template};
use names::Names;
use step::Parser;

#[cfg(test)]
pub(super) use step::{COMMON_KEYS, STEP_KINDS};

const FORMAT: usize = 1;

pub(super) const CASE_KEYS: [&str; 22] = [
    "$schema",
    "format",
    "title",
    "description",
    "hint",
    "level",
    "rules",
    "requires",
    "process",
    "input",
    "racy",
    "optional",
    "recorded",
    "savedFailure",
    "vars",
    "env",
    "args",
    "client",
    "upstream",
    "main",
    "open",
    "steps",
];

/// Variables that have a value before anything is launched.
const EARLY_VARIABLES: [&str; 5] = [
    "tmp",
    "nonce",
    "revision",
    TARGET_VARIABLES[0],
    TARGET_VARIABLES[1],
];

/// Variables that the steps can also use.
const STEP_VARIABLES: [&str; 3] = ["meta", "capabilities", "protectedRequest"];

/// Whether the harness sets this variable.
pub(crate) fn is_reserved(name: &str) -> bool {
    EARLY_VARIABLES.contains(&name) || STEP_VARIABLES.contains(&name)
}

pub(super) fn case(node: &Node, id: String, origin: Origin, overrides: &Overrides) -> Result<Case> {
    node.check_format(FORMAT)?;
    let fields = node.fields(&CASE_KEYS)?;
    let title = fields.require("title")?.as_str()?.to_owned();
    fields.string("$schema")?;

    let mut variables = Declared::default();
    for name in EARLY_VARIABLES {
        variables.declare(name);
    }
    let vars = vars(fields, overrides, &mut variables)?;
    let requires = fields.read("requires", |node| keys::requires(node, &mut variables))?;
    let mut requires = requires.unwrap_or_default();
    let env = keys::environment(fields, &mut variables)?;
    let args = variables.texts(fields, "args")?;
    let client = fields.read("client", |node| client(node, &mut variables))?;
    let script = fields.read("upstream", |node| upstream::script(node, &mut variables))?;

    for name in STEP_VARIABLES {
        variables.declare(name);
    }
    let has_main = fields.flag("main", true)?;
    let mut names = Names::new(has_main);
    let steps = Parser::new(&mut variables, &mut names).steps(fields.require("steps")?)?;
    requires.local = TARGET_VARIABLES
        .iter()
        .any(|name| variables.used.contains(*name));
    let is_upstream = |step: &&Step| matches!(step.action, Action::Upstream { .. });
    let inspects_upstream = Step::flatten(&steps).iter().any(is_upstream);
    let description = fields.string("description")?;
    // Release 0.1.0 wrote no `recorded` key in its recordings, and 0.2.0 neither key in the failures that it saved.
    // They must not write to real data either.
    let is_older_failure = description
        .as_ref()
        .is_some_and(|text| text.starts_with("Found by probing, as "));
    let is_saved_failure = fields.flag("savedFailure", is_older_failure)?;
    let is_older_recording = title.starts_with("A session recorded from ");

    let inputs = [
        ("ordinary", Input::Ordinary),
        ("unusual", Input::Unusual),
        ("invalid", Input::Invalid),
    ];
    let mut case = Case {
        id,
        origin,
        location: node.location(),
        title,
        description,
        hint: fields.string("hint")?,
        level: keys::levels(fields)?,
        rules: keys::rules(fields)?,
        requires,
        placement: Placement::Own,
        input: fields
            .read("input", |node| node.choice("input", &inputs))?
            .unwrap_or(Input::Ordinary),
        racy: fields.flag("racy", false)?,
        optional: fields.flag("optional", false)?,
        is_recorded: fields.flag("recorded", is_older_recording || is_saved_failure)?,
        is_saved_failure,
        vars,
        env,
        args,
        client,
        upstream: script.or(inspects_upstream.then(Vec::new)),
        starts_main: has_main && !names.step_starts_main(),
        opens_main: fields.flag("open", true)?,
        steps,
        uses: variables.used,
        reads_environment: variables.environment,
    };
    if let Some(node) = fields.get("process") {
        case.placement = placement(node, &case)?;
    }
    Ok(case)
}

fn placement(node: &Node, case: &Case) -> Result<Placement> {
    use Placement::{First, Last, Own, Shared};
    let placement = node.choice(
        "process",
        &[
            ("own", Own),
            ("shared", Shared),
            ("first", First),
            ("last", Last),
        ],
    )?;
    // Without a handshake, the client is declared anew in each request.
    let may_shake_hands = case.requires.revisions.iter().any(|r| !r.is_modern());
    let (cause, fix) = match placement {
        Shared | First | Last if !case.uses_bare_target() => {
            ("launches the server in its own way", "own")
        }
        Shared | Last if !case.opens_main || (case.client.is_some() && may_shake_hands) => {
            ("opens the server in its own way", "first")
        }
        Shared if case.stops_main() => ("stops the server", "last"),
        Shared if case.input == Input::Invalid => ("sends invalid input", "last"),
        _ => return Ok(placement),
    };
    Err(node.error(
        format!("this case {cause}, so it cannot share like this"),
        format!("write \"process\": \"{fix}\""),
    ))
}

/// Overrides come first, so that a default can be built from one.
fn vars(
    fields: Fields<'_>,
    overrides: &Overrides,
    variables: &mut Declared,
) -> Result<Vec<(String, Template)>> {
    let defaults = fields.read("vars", Node::members)?.unwrap_or_default();
    let mut vars = Vec::new();
    for (name, value) in overrides {
        let default = defaults.iter().find(|member| member.name() == name);
        // The command line gives only text, so a default that is not text sets the type.
        let typed = match (value, default) {
            (Value::String(text), Some(member)) if member.value.as_str().is_err() => {
                serde_json::from_str(text).ok()
            }
            _ => None,
        };
        variables.declare(name);
        if default.is_some() {
            variables.used.insert(name.clone());
        }
        vars.push((
            name.clone(),
            Template::Literal(typed.unwrap_or_else(|| value.clone())),
        ));
    }
    for member in defaults
        .iter()
        .filter(|member| !overrides.contains_key(member.name()))
    {
        if is_reserved(member.name()) {
            return Err(member.key.error(
                format!("`{}` is set by the harness", member.name()),
                "choose another name",
            ));
        }
        let default = Template::parse(&member.value, variables)?;
        vars.push((variables.declare_node(&member.key)?, default));
    }
    Ok(vars)
}

fn client(node: &Node, variables: &mut Declared) -> Result<Template> {
    let fields = node.fields(&["capabilities", "info", "answers"])?;
    fields.read("capabilities", Node::members)?;
    fields.read("info", Node::members)?;
    for method in fields.read("answers", Node::members)?.unwrap_or_default() {
        for answer in method.value.one_or_many() {
            answer.fields(&["result", "error", "silence"])?;
            if answer.members()?.len() != 1 {
                return Err(answer.error(
                    "an answer is one thing",
                    "give one of `result`, `error` and `silence`",
                ));
            }
        }
    }
    Template::parse(node, variables)
}
