//! A tool, prompt or resource as something that takes arguments.

use std::collections::BTreeSet;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::names::{self, Guess};
use crate::driver::Request;
use crate::generate::{self, Member, View};
use crate::json::{self, elements};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// What a server lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// From `tools/list`.
    Tool,
    /// From `prompts/list`.
    Prompt,
    /// From `resources/templates/list`.
    Template,
    /// From `resources/list`.
    Resource,
}

const MAX_ACTIONS: usize = 12;

/// Something that can be called.
#[derive(Clone, Debug)]
pub struct Operation {
    /// Which list it is from.
    pub kind: Kind,
    /// The name, the URI or the URI template.
    pub name: String,
    /// Whether it can also be called as a task.
    pub may_be_task: bool,
    /// Its position in the catalog.
    pub(crate) index: usize,
    pub(crate) schema: Value,
    /// As the server listed it.
    pub(crate) listing: Value,
    pub(crate) guess: Guess,
    /// If it is one action of a tool that has several, the place that chooses it and its value there.
    pub(crate) action: Option<(String, Value)>,
}

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.label())
    }
}

impl Operation {
    /// `None` if the listing has no name.
    pub fn new(kind: Kind, listing: &Value) -> Option<Self> {
        let name = match kind {
            Kind::Tool | Kind::Prompt => listing["name"].as_str()?,
            Kind::Template => listing["uriTemplate"].as_str()?,
            Kind::Resource => listing["uri"].as_str()?,
        };
        let schema = match kind {
            Kind::Tool => listing["inputSchema"].clone(),
            Kind::Resource => json!({"type": "object"}),
            Kind::Prompt => schema_of(elements(&listing["arguments"])),
            Kind::Template => schema_of(&arguments_of(name)),
        };
        Some(Self {
            kind,
            name: name.to_owned(),
            may_be_task: false,
            index: 0,
            schema,
            listing: listing.clone(),
            guess: Guess::of(listing["name"].as_str().unwrap_or(""), listing),
            action: None,
        })
    }

    /// Where an argument chooses among actions such as `add` and `list`, each is learnt as a tool of its own.
    pub(super) fn actions(&self) -> Vec<Self> {
        let is_verb = |value: &&Value| names::verb(&json::plain(value)).is_some();
        let mut members = self.members(0);
        members.retain(|it| it.depth == 1 && !self.is_read_only());
        members.retain(|it| it.is_required || it.view.get("default").is_some());
        members.retain(|it| it.view.choices().iter().filter(is_verb).count() > 1);
        let Some(member) = members.first() else {
            return vec![self.clone()];
        };
        let action = |value: &Value| Self {
            guess: Guess::of(&format!("{value} {}", self.name), &self.listing),
            action: Some((member.pointer.clone(), value.clone())),
            ..self.clone()
        };
        let choices = member.view.choices().iter();
        choices.take(MAX_ACTIONS).map(action).collect()
    }

    /// Whether the value at this place is what makes it this action.
    pub(crate) fn is_chosen_by(&self, pointer: &str) -> bool {
        self.action.as_ref().is_some_and(|it| it.0 == pointer)
    }

    /// How a report names it.
    pub fn label(&self) -> String {
        match self.kind {
            Kind::Tool => self.name.clone(),
            Kind::Prompt => format!("prompt {}", self.name),
            Kind::Template | Kind::Resource => format!("resource {}", self.name),
        }
    }

    /// Its arguments and their nested members, as an example names them.
    pub fn argument_names(&self) -> Vec<String> {
        self.members(0).iter().map(Member::path).collect()
    }

    pub(crate) fn members(&self, choice: usize) -> Vec<Member<'_>> {
        generate::members(&self.schema, choice)
    }

    /// The schema of an argument.
    pub(crate) fn view(&self, name: &str) -> View<'_> {
        View::of(&self.schema, &self.schema["properties"][name], 0, false)
    }

    /// The same, or that of its elements if it is a list.
    pub(crate) fn element_view(&self, name: &str) -> View<'_> {
        match self.view(name) {
            list if list.kind() == "array" => View::of(&self.schema, list.item(0), 0, false),
            view => view,
        }
    }

    pub(crate) fn declares(&self, hint: &str) -> bool {
        self.kind == Kind::Tool && self.listing["annotations"][hint] == true
    }

    /// Whether the protocol or the server promises that it changes nothing.
    pub(crate) fn is_read_only(&self) -> bool {
        self.kind != Kind::Tool || self.declares("readOnlyHint")
    }

    /// The hints of a tool with several actions are those of its worst, so they say nothing of one.
    pub(crate) fn is_destructive(&self) -> bool {
        self.action.is_none() && self.declares("destructiveHint")
    }

    pub(crate) fn denies_reading(&self) -> bool {
        let writes = self.listing["annotations"]["readOnlyHint"] == false;
        (writes && self.action.is_none()) || self.is_destructive()
    }

    pub(crate) fn description(&self) -> &str {
        self.listing["description"].as_str().unwrap_or_default()
    }

    /// The values that its descriptions quote or list for a place.
    pub(crate) fn described_values(&self, member: &Member<'_>) -> Vec<String> {
        let lines = self.description().lines();
        let lines = lines.filter(|it| it.contains(&member.name));
        let texts = [member.about()].into_iter().chain(lines);
        let mut values: Vec<String> = texts.flat_map(generate::offered).collect();
        let mut seen = BTreeSet::new();
        values.retain(|it| !self.takes(it) && *it != self.name && seen.insert(it.clone()));
        values
    }

    pub(crate) fn parameters(&self) -> impl Iterator<Item = &String> {
        json::members(&self.schema["properties"]).map(|(name, _)| name)
    }

    pub(crate) fn takes(&self, name: &str) -> bool {
        self.schema["properties"].get(name).is_some()
    }

    /// Whether it runs what it is given, so that any error or value may be the caller's own.
    pub(crate) fn takes_code(&self) -> bool {
        self.parameters().any(|it| names::CODE.fit(it))
    }

    /// Whether it has an argument such as `confirm` or `dry_run`, so that a call may rightly change nothing.
    pub(crate) fn has_guard(&self) -> bool {
        self.parameters().any(|it| names::GUARD.fit(it))
    }

    pub(crate) fn requires(&self, name: &str) -> bool {
        elements(&self.schema["required"]).contains(&name.into())
    }

    pub(crate) fn request(&self, arguments: Value) -> Request {
        let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
        let params = match self.kind {
            Kind::Resource => json!({"uri": self.name}),
            Kind::Template => json!({"uri": self.expand(&arguments, encode)}),
            _ if arguments.is_null() => json!({"name": self.name}),
            _ => json!({"name": self.name, "arguments": arguments}),
        };
        match self.kind {
            Kind::Tool => ("tools/call", params),
            Kind::Prompt => ("prompts/get", params),
            Kind::Resource | Kind::Template => ("resources/read", params),
        }
    }

    /// The URI template with `arguments` filled in, after RFC 6570.
    pub(crate) fn expand(&self, arguments: &Value, encode: impl Fn(&str) -> String) -> String {
        let mut uri = String::new();
        for (text, operator, variables) in self.name.split('}').map(expression) {
            uri += text;
            let with_value = |name| Some((name, arguments[name].as_str()?));
            for (index, (name, value)) in variables.into_iter().filter_map(with_value).enumerate() {
                uri += &match (operator, index) {
                    (Some('?'), 0) => format!("?{name}="),
                    (Some('?' | '&'), _) => format!("&{name}="),
                    (Some(';'), _) => format!(";{name}="),
                    (Some(mark @ ('/' | '.')), _) | (Some(mark @ '#'), 0) => mark.to_string(),
                    (_, 0) => String::new(),
                    _ => ",".to_owned(),
                };
                uri += &encode(value);
            }
        }
        uri
    }
}

/// A part of a URI template up to a `}`: its literal text, and the operator and the variables that follow that.
fn expression(part: &str) -> (&str, Option<char>, Vec<&str>) {
    let (text, inside) = part.split_once('{').unwrap_or((part, ""));
    let operator = inside.chars().next().filter(|c| "+#./;?&".contains(*c));
    let variables = inside[operator.map_or(0, char::len_utf8)..].split(',');
    let names = variables.filter_map(|variable| variable.split(['*', ':']).next());
    (text, operator, names.filter(|it| !it.is_empty()).collect())
}

/// The variables of a URI template, as a prompt would list them.
fn arguments_of(template: &str) -> Vec<Value> {
    let mut arguments = Vec::new();
    for (_, operator, names) in template.split('}').map(expression) {
        let is_required = !matches!(operator, Some('?' | '&'));
        let argument = |name| json!({"name": name, "required": is_required});
        arguments.extend(names.into_iter().map(argument));
    }
    arguments
}

fn schema_of(arguments: &[Value]) -> Value {
    let (mut properties, mut required) = (json!({}), BTreeSet::new());
    for (name, argument) in arguments.iter().map(|it| (it["name"].as_str(), it)) {
        let Some(name) = name else { continue };
        let about = argument["description"].as_str().unwrap_or("");
        properties[name] = json!({"type": "string", "description": about});
        if argument["required"] == true {
            required.insert(name);
        }
    }
    json!({"type": "object", "properties": properties, "required": required})
}
