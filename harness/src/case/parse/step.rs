//! Telling the kinds of step apart, and reading those that hold other steps.

use super::names::Names;
use super::{exchange, http, keys, local, process, upstream};
use crate::case::{Action, EachStep, Items, Step};
use crate::error::{Error, Result};
use crate::json::{Fields, Node};
use crate::pattern::{Declared, Pattern, Template};
use crate::text;

/// Keys that any step can have.
pub(in crate::case) const COMMON_KEYS: [&str; 6] =
    ["level", "hint", "rules", "requires", "timeout", "orSkip"];

/// A kind's naming key, and its other keys.
pub(in crate::case) struct StepKind {
    pub name: &'static str,
    pub keys: &'static [&'static str],
}

const fn kind(name: &'static str, keys: &'static [&'static str]) -> StepKind {
    StepKind { name, keys }
}

/// A kind whose naming key is also a key of another kind comes after that one.
pub(in crate::case) const STEP_KINDS: &[StepKind] = &[
    kind(
        "request",
        &[
            "params", "on", "id", "meta", "split", "pad", "as", "wait", "expect",
        ],
    ),
    kind(
        "call",
        &[
            "arguments",
            "params",
            "on",
            "id",
            "meta",
            "split",
            "pad",
            "as",
            "wait",
            "expect",
        ],
    ),
    kind("notify", &["params", "on"]),
    kind("list", &["on", "expect"]),
    kind("write", &["on", "as", "expect"]),
    kind("await", &["expect"]),
    kind("cancel", &[]),
    kind("order", &[]),
    kind("receive", &["params", "on", "before"]),
    kind("fence", &["expect"]),
    kind("start", &["args", "env", "open"]),
    kind("open", &["params", "expect"]),
    kind("stop", &["by", "drain", "expect"]),
    kind("restart", &[]),
    kind(
        "http",
        &[
            "on",
            "method",
            "headers",
            "body",
            "credentials",
            "token",
            "lowerCase",
            "read",
            "expect",
        ],
    ),
    kind("run", &["env", "stdin", "as", "ready", "expect"]),
    kind(
        "file",
        &["text", "copy", "link", "folder", "remove", "mode", "expect"],
    ),
    kind("upstream", &["method", "expect"]),
    kind("value", &["expect", "finding"]),
    kind("each", &["on", "where", "limit", "optional", "as", "steps"]),
    kind("repeat", &["together", "steps"]),
    kind("until", &[]),
    kind("together", &[]),
    kind("steps", &[]),
];

/// Reads the steps of one case, in the order of the file.
pub(super) struct Parser<'a> {
    variables: &'a mut Declared,
    names: &'a mut Names,
    /// How many steps have begun.
    count: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(variables: &'a mut Declared, names: &'a mut Names) -> Self {
        Self {
            variables,
            names,
            count: 0,
        }
    }

    pub(super) fn steps(&mut self, node: &Node) -> Result<Vec<Step>> {
        match node.as_array()? {
            [] => Err(node.error(
                "`steps` is empty, so nothing would be checked",
                r#"add a step, such as {"list": "tools"}"#,
            )),
            steps => steps.iter().map(|step| self.step(step)).collect(),
        }
    }

    fn step(&mut self, node: &Node) -> Result<Step> {
        node.members()?;
        let (kind, subject) = STEP_KINDS
            .iter()
            .find_map(|kind| Some((kind, node.get(kind.name)?)))
            .ok_or_else(|| no_action(node))?;
        let fields = node.fields(&[&[kind.name], kind.keys, &COMMON_KEYS].concat())?;
        if let Some(flag) = fields.get("requires").and_then(|all| all.get("modernOnly")) {
            return Err(flag.error(
                "`modernOnly` holds for a whole case, not for a step",
                "move it to the case's `requires`",
            ));
        }
        self.count += 1;
        Ok(Step {
            location: node.location(),
            number: self.count,
            requires: fields.read("requires", |node| keys::requires(node, self.variables))?,
            action: self.action(kind.name, subject, fields)?,
            level: keys::levels(fields)?,
            hint: fields.string("hint")?,
            rules: keys::rules(fields)?,
            timeout: fields.read("timeout", |node| {
                text::parse_duration(node.as_str()?)
                    .map_err(|why| node.error("not a duration", why))
            })?,
            or_skip: fields.string("orSkip")?,
        })
    }

    /// `node` is the value of the naming key.
    fn action(&mut self, kind: &str, node: &Node, fields: Fields<'_>) -> Result<Action> {
        let (variables, names) = (&mut *self.variables, &mut *self.names);
        match kind {
            "request" => exchange::request(node, fields, variables, names),
            "call" => exchange::call(node, fields, variables, names),
            "notify" => exchange::notify(node, fields, variables, names),
            "list" => exchange::list(node, fields, variables, names),
            "write" => exchange::write(node, fields, variables, names),
            "await" => exchange::await_reply(node, fields, variables, names),
            "cancel" => names.request(node).map(|name| Action::Cancel { name }),
            "order" => exchange::order(node, names),
            "receive" => exchange::receive(node, fields, variables, names),
            "fence" => exchange::fence(node, fields, variables, names),
            "start" => process::start(node, fields, variables, names),
            "open" => process::open(node, fields, variables, names),
            "stop" => process::stop(node, fields, variables, names),
            "restart" => names.server(node).map(|name| Action::Restart { name }),
            "http" => http::http(node, fields, variables, names),
            "run" => local::run(node, fields, variables, names),
            "file" => local::file(node, fields, variables),
            "upstream" => upstream::upstream(node, fields, variables),
            "value" => Ok(Action::Value {
                value: Template::parse(node, variables)?,
                expect: Pattern::parse(fields.require("expect")?, variables)?,
                finding: fields.read("finding", |node| variables.text(node))?,
            }),
            "each" => self.each(node, fields),
            "repeat" => self.repeat(node, fields),
            "until" => self.steps(node).map(Action::Until),
            "together" => self.steps(node).map(Action::Together),
            "steps" => self.steps(node).map(Action::Steps),
            _ => unreachable!("`{kind}` is in `STEP_KINDS`, and has no reader"),
        }
    }

    fn each(&mut self, items: &Node, fields: Fields<'_>) -> Result<Action> {
        let items = match Template::parse(items, self.variables)? {
            given @ (Template::Array(_) | Template::Variable(_)) => Items::Given(given),
            _ => Items::Listed {
                on: self.names.on(fields)?,
                kind: exchange::list_kind(items)?,
            },
        };
        let filter = self.variables.pattern(fields, "where")?;
        let variable = fields
            .read("as", |node| self.variables.declare_node(node))?
            .unwrap_or_else(|| "item".to_owned());
        self.variables.declare(&variable);
        let limit = fields.read("limit", Node::as_count)?;
        Ok(Action::Each(Box::new(EachStep {
            items,
            filter,
            limit,
            optional: fields.flag("optional", false)?,
            variable,
            steps: self.steps(fields.require("steps")?)?,
        })))
    }

    fn repeat(&mut self, count: &Node, fields: Fields<'_>) -> Result<Action> {
        const MAX_AT_ONCE: usize = 100_000;
        let together = fields.flag("together", false)?;
        if together && count.as_count()? > MAX_AT_ONCE {
            return Err(count.error(
                "too many rounds at once",
                format!("release at most {MAX_AT_ONCE} together"),
            ));
        }
        self.variables.declare("index");
        Ok(Action::Repeat {
            count: count.as_count()?,
            together,
            steps: self.steps(fields.require("steps")?)?,
        })
    }
}

/// Blames the key that no step has, which is likely a misspelled action.
fn no_action(node: &Node) -> Error {
    let names = || STEP_KINDS.iter().map(|kind| kind.name);
    let is_known = |key: &str| {
        COMMON_KEYS.contains(&key) || STEP_KINDS.iter().any(|kind| kind.keys.contains(&key))
    };
    match node
        .members()
        .unwrap_or_default()
        .iter()
        .find(|member| !is_known(member.name()))
    {
        Some(stray) => stray.key.error(
            format!("unknown step `{}`", stray.name()),
            text::suggest(stray.name(), names()),
        ),
        None => node.error("this step does nothing", text::suggest("", names())),
    }
}
