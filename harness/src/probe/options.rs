//! What the user can ask of probing.

use std::path::PathBuf;

use serde_json::Value;
use wildmatch::WildMatch;

use super::operation::{Operation, declares};
use super::rules::*;
use super::view::View;
use crate::error::{Error, Result};
use crate::protocol::{ListKind, ServerInfo};
use crate::rules::{Notes, Rule, Violation};
use crate::run_log::Skip;
use crate::text;

/// Listed resources that are read, to learn values from and to see writes by.
const RESOURCES: usize = 8;

/// Which tools are probed, and how.
#[derive(Clone, Debug, Default)]
pub(crate) struct Probes {
    /// Names, as `--probe-tool` gives them.
    pub tools: Vec<String>,
    /// Patterns, as `--tool` gives them.
    pub globs: Vec<String>,
    /// Whether all that is read-only is probed: such tools, prompts and resource templates.
    pub read_only: bool,
    /// Whether every tool is probed, since the data is disposable.
    pub all_tools: bool,
    pub examples: Vec<Example>,
    pub seed: u64,
    pub max_calls: Option<usize>,
    /// The shell command that empties the server's store.
    pub reset: Option<String>,
    pub watch: Vec<PathBuf>,
    pub persistent: bool,
    /// The folder in which failures are saved as cases.
    pub save_in: Option<PathBuf>,
}

/// A value for an argument.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    /// `ARGUMENT`, or `TOOL.ARGUMENT`.
    pub name: String,
    /// Text is read as JSON where the argument takes no text. A list gives several values, unless the argument takes a list.
    pub value: Value,
}

impl Probes {
    pub(crate) fn is_asked_for(&self) -> bool {
        self.read_only || self.all_tools || !self.tools.is_empty() || !self.globs.is_empty()
    }

    pub(crate) fn requested(&self) -> Vec<&'static Rule> {
        let names_tools = !self.tools.is_empty() || !self.globs.is_empty();
        let is_requested = |rule: &&'static Rule| {
            self.is_asked_for()
                && (self.persistent || rule.id != SURVIVES_RESTART.id)
                && (names_tools || rule.id != LISTED.id)
        };
        RULES.iter().copied().filter(is_requested).collect()
    }

    pub(crate) fn selects(&self, tool: &Value) -> bool {
        let name = tool["name"].as_str().unwrap_or_default();
        self.all_tools
            || (self.read_only && declares(tool, "readOnlyHint"))
            || self.tools.iter().any(|named| named == name)
            || self
                .globs
                .iter()
                .any(|glob| WildMatch::new(glob).matches(name))
    }

    /// What is to be probed in this revision, except what `is_done` names.
    pub(crate) fn operations(
        &self,
        server_info: &ServerInfo,
        is_done: impl Fn(&str) -> bool,
    ) -> Vec<Operation> {
        let list = |kind| {
            let is_wanted = kind == ListKind::Tools || self.read_only;
            server_info.definitions(kind).filter(move |_| is_wanted)
        };
        let tools = list(ListKind::Tools).filter(|tool| self.selects(tool));
        let mut seen = std::collections::HashSet::new();
        let mut all = Vec::from_iter(
            (tools.filter_map(|tool| Operation::tool(&tool, self.all_tools)))
                .chain(list(ListKind::Prompts).filter_map(|one| Operation::prompt(&one)))
                .chain(list(ListKind::Templates).filter_map(|one| Operation::template(&one)))
                .filter(|operation| !is_done(&operation.label()) && seen.insert(operation.label())),
        );
        super::roles::relate(&mut all);
        if !all.is_empty() {
            all.extend(
                list(ListKind::Resources)
                    .filter_map(|one| Operation::resource(&one))
                    .take(RESOURCES),
            );
        }
        all
    }

    /// Each argument that has examples, with them. Those given for this tool come first.
    pub(super) fn examples_for(&self, operation: &Operation) -> Vec<(String, Vec<Value>)> {
        let of = |(name, schema): (&String, &Value)| {
            let kind = View::of(&operation.schema, schema, 0, false).kind();
            let named = |wanted: String| {
                self.examples
                    .iter()
                    .filter(move |example| example.name == wanted)
            };
            let examples = named(format!("{}.{name}", operation.name)).chain(named(name.clone()));
            let values = Vec::from_iter(examples.flat_map(|example| example.values(kind)));
            (!values.is_empty()).then(|| (name.clone(), values))
        };
        operation.parameters().filter_map(of).collect()
    }

    /// An example that no argument takes is a typo, and the tool would go unreached for it.
    pub(crate) fn check_examples(&self, server_infos: &[&ServerInfo]) -> Result<()> {
        let everything = Self {
            all_tools: true,
            ..self.clone()
        };
        let operations = server_infos
            .iter()
            .flat_map(|info| everything.operations(info, |_| false));
        let mut known = Vec::new();
        for operation in operations {
            known.extend(
                operation
                    .parameters()
                    .flat_map(|(name, _)| [name.clone(), format!("{}.{name}", operation.name)]),
            );
        }
        // `run` does not list the prompts, for which a configuration may have examples too.
        match self
            .examples
            .iter()
            .find(|example| self.read_only && !known.is_empty() && !known.contains(&example.name))
        {
            Some(Example { name, .. }) => Err(Error::new(
                format!(
                    "`--example {name}`: no tool, prompt or resource template has this argument"
                ),
                text::suggest(name, known.iter().map(String::as_str)),
            )),
            None => Ok(()),
        }
    }

    /// Judges what needs no call: that the tools are there.
    pub(crate) fn judge(&self, server_info: &ServerInfo, all: &[ServerInfo], notes: &mut Notes) {
        let Ok(names) = server_info.tool_names() else {
            return;
        };
        let wanted = (self.tools.iter().map(|name| (name, false)))
            .chain(self.globs.iter().map(|glob| (glob, true)));
        for (tool, is_glob) in wanted {
            let fits =
                |name: &&str| name == tool || (is_glob && WildMatch::new(tool).matches(name));
            let lists_it =
                |one: &ServerInfo| one.tool_names().is_ok_and(|names| names.iter().any(fits));
            // A tool is missing only if no revision lists it.
            if !lists_it(server_info) && all.iter().any(lists_it) {
                continue;
            }
            if !lists_it(server_info) {
                notes.could_not_check(&REACHED, Skip::blocked_by(LISTED.id));
            }
            notes.check(&LISTED, lists_it(server_info), || {
                let others = match text::nearest(tool.trim_matches('*'), names.iter().copied(), 3) {
                    _ if names.is_empty() => "the server lists none".to_owned(),
                    near if near.is_empty() => format!("it lists {}", text::some_of(&names, 5)),
                    near => format!("nearest: {}", text::some_of(&near, 3)),
                };
                Violation::new(
                    tool,
                    format!("there is no tool `{tool}` to probe; {others}"),
                )
            });
        }
    }
}

impl Example {
    /// Its values for an argument of this JSON type.
    fn values(&self, kind: &str) -> Vec<Value> {
        let parsed = self
            .value
            .as_str()
            .filter(|_| kind != "string")
            .and_then(|text| serde_json::from_str(text).ok());
        let as_kind = |value: Value| match value {
            Value::Number(_) | Value::Bool(_) if kind == "string" => value.to_string().into(),
            value => value,
        };
        match parsed.unwrap_or_else(|| self.value.clone()) {
            Value::Array(values) if kind != "array" => values.into_iter().map(as_kind).collect(),
            list @ Value::Array(_) => vec![list],
            item if kind == "array" => vec![vec![item].into()],
            value => vec![as_kind(value)],
        }
    }
}
