//! Reading a case file, and refusing whatever could only fail later.

mod exchange;
mod expect;
mod flow;
mod http;
mod local;
mod process;
mod shared;
mod step;
mod upstream;

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Case, Input, MAIN, Origin, Overrides, Placement, TARGET_VARIABLES};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::{Declared, Template};
use crate::text;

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

/// What is known at one point of the file.
#[derive(Default)]
struct Parser {
    variables: Declared,
    servers: BTreeSet<String>,
    requests: BTreeSet<String>,
    commands: BTreeSet<String>,
    /// Whether the case is left to start `main`, because that is the first thing it does with it.
    takes_main: Option<bool>,
    stops_main: bool,
    launches: bool,
    calls_tools: bool,
    inspects_upstream: bool,
    needs_two_copies: bool,
    requires_features: bool,
    /// How many steps have begun.
    steps: usize,
}

pub(super) fn case(node: &Node, id: String, origin: Origin, overrides: &Overrides) -> Result<Case> {
    node.check_format(FORMAT)?;
    let fields = node.fields(&CASE_KEYS)?;
    let title = fields.require("title")?.as_str()?.to_owned();
    fields.string("$schema")?;

    let mut parser = Parser::default();
    EARLY_VARIABLES
        .iter()
        .for_each(|name| parser.variables.declare(name));
    let vars = parser.vars(fields, overrides)?;
    let requires = fields
        .read("requires", |node| parser.requires(node))?
        .unwrap_or_default();
    let (env, args) = (parser.environment(fields)?, parser.words(fields, "args")?);
    let client = fields.read("client", |node| parser.client(node))?;
    let script = fields.read("upstream", |node| parser.script(node))?;

    STEP_VARIABLES
        .iter()
        .for_each(|name| parser.variables.declare(name));
    let has_main = fields.flag("main", true)?;
    if has_main {
        parser.servers.insert(MAIN.to_owned());
    }
    let steps = parser.steps(fields.require("steps")?)?;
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
        level: shared::levels(fields)?,
        rules: shared::rules(fields)?,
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
        upstream: script.or(parser.inspects_upstream.then(Vec::new)),
        starts_main: has_main && parser.takes_main != Some(true),
        opens_main: fields.flag("open", true)?,
        steps,
        stops_main: parser.stops_main,
        launches: parser.launches,
        calls_tools: parser.calls_tools,
        needs_two_copies: parser.needs_two_copies,
        requires_features: parser.requires_features,
        uses: parser.variables.used,
        reads_environment: parser.variables.environment,
    };
    case.requires.local = TARGET_VARIABLES
        .iter()
        .any(|name| case.uses.contains(*name));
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
        Shared if case.stops_main => ("stops the server", "last"),
        Shared if case.input == Input::Invalid => ("sends invalid input", "last"),
        _ => return Ok(placement),
    };
    Err(node.error(
        format!("this case {cause}, so it cannot share like this"),
        format!("write \"process\": \"{fix}\""),
    ))
}

impl Parser {
    /// Overrides come first, so that a default can be built from one.
    fn vars(
        &mut self,
        fields: Fields<'_>,
        overrides: &Overrides,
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
            self.variables.declare(name);
            self.variables.used.extend(default.map(|_| name.clone()));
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
            let default = Template::parse(&member.value, &mut self.variables)?;
            vars.push((self.variables.declare_node(&member.key)?, default));
        }
        Ok(vars)
    }

    fn client(&mut self, node: &Node) -> Result<Template> {
        let fields = node.fields(&["capabilities", "info", "answers"])?;
        fields.read("capabilities", Node::members)?;
        fields.read("info", Node::members)?;
        for method in fields.read("answers", Node::members)?.unwrap_or_default() {
            for answer in method.value.one_or_many() {
                if answer
                    .fields(&["result", "error", "silence"])?
                    .node
                    .members()?
                    .len()
                    != 1
                {
                    return Err(answer.error(
                        "an answer is one thing",
                        "give one of `result`, `error` and `silence`",
                    ));
                }
            }
        }
        Template::parse(node, &mut self.variables)
    }

    /// The name in `node`, provided that it is one of `known`.
    fn known_name(
        node: &Node,
        what: &str,
        known: &BTreeSet<String>,
        how_to_add: &str,
    ) -> Result<String> {
        let name = node.as_str()?;
        if known.contains(name) {
            return Ok(name.to_owned());
        }
        let fix = match text::nearest(name, known.iter().map(String::as_str), 1).first() {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("add an earlier step with \"{how_to_add}\": \"{name}\""),
        };
        Err(node.error(format!("no {what} is called `{name}`"), fix))
    }

    fn server(&mut self, node: &Node) -> Result<String> {
        let name = Self::known_name(node, "server", &self.servers, "start")?;
        if name == MAIN {
            self.takes_main.get_or_insert(false);
        }
        Ok(name)
    }

    /// The server that an exchange is with.
    fn on(&mut self, fields: Fields<'_>) -> Result<String> {
        match fields.get("on") {
            Some(node) => self.server(node),
            None if self.servers.contains(MAIN) => {
                self.takes_main.get_or_insert(false);
                Ok(MAIN.to_owned())
            }
            None => Err(fields.node.error(
                "this case has no `main` server",
                "name a server with \"on\"",
            )),
        }
    }

    fn request_name(&self, node: &Node) -> Result<String> {
        Self::known_name(node, "request", &self.requests, "as")
    }

    fn declare_request(&mut self, node: &Node) -> Result<String> {
        let name = self.free_name(node)?;
        self.requests.insert(name.clone());
        Ok(name)
    }
}
