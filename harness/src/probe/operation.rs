//! A tool, prompt or resource as something that takes arguments.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::names;
use super::roles;
pub(super) use super::roles::Role;
use crate::json::elements;

/// Words of a name that do not say what kind of record it is about.
const FILLERS: &str = "by id all a an of one detail info";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Tool,
    Prompt,
    Template,
    Resource,
}

#[derive(Debug)]
pub(crate) struct Operation {
    pub(super) kind: Kind,
    /// The name, the URI or the URI template.
    pub(super) name: String,
    pub(super) schema: Value,
    /// As the server listed it.
    pub(super) listing: Value,
    pub(super) role: Role,
    /// The words that say what kind of record it is about.
    pub(super) noun: Vec<String>,
    /// Whether it may be given ids of records that this run did not create.
    pub(super) takes_any_id: bool,
    /// Whether none of its own words says that it creates or deletes records.
    pub(super) is_role_guessed: bool,
}

pub(super) fn declares(tool: &Value, hint: &str) -> bool {
    tool["annotations"][hint] == true
}

impl Operation {
    /// Where the data is disposable, a tool without hints is taken for a reader if it is named like one.
    pub(super) fn tool(listing: &Value, is_disposable: bool) -> Option<Self> {
        let mut tool = Self::new(Kind::Tool, listing, "name", listing["inputSchema"].clone())?;
        if !declares(listing, "readOnlyHint") {
            tool.role = roles::of_tool(&tool);
            tool.takes_any_id = tool.role == Role::Read && is_disposable;
        }
        Some(tool)
    }

    pub(super) fn prompt(listing: &Value) -> Option<Self> {
        let arguments = elements(&listing["arguments"]).iter().filter_map(|it| {
            let name = it["name"].as_str()?;
            Some((name, it["required"] == true, it["description"].as_str()))
        });
        Self::new(Kind::Prompt, listing, "name", schema_of_strings(arguments))
    }

    pub(super) fn template(listing: &Value) -> Option<Self> {
        let parts = expressions(listing["uriTemplate"].as_str()?);
        let variables = parts.iter().flat_map(|(_, operator, variables)| {
            let is_required = !matches!(operator, Some('?' | '&'));
            (variables.iter()).map(move |name| (*name, is_required, None))
        });
        let schema = schema_of_strings(variables);
        Self::new(Kind::Template, listing, "uriTemplate", schema)
    }

    pub(super) fn resource(listing: &Value) -> Option<Self> {
        Self::new(Kind::Resource, listing, "uri", json!({"type": "object"}))
    }

    fn new(kind: Kind, listing: &Value, key: &str, schema: Value) -> Option<Self> {
        let mut noun = names::words(listing["name"].as_str().unwrap_or_default());
        if let Some((position, _)) = roles::main_verb(&noun) {
            noun.remove(position);
        }
        noun.retain(|word| !FILLERS.split(' ').any(|filler| filler == word));
        Some(Self {
            kind,
            name: listing[key].as_str()?.to_owned(),
            schema,
            listing: listing.clone(),
            role: Role::Read,
            noun,
            takes_any_id: true,
            is_role_guessed: false,
        })
    }

    /// How a report names it. A finding's subject starts with this.
    pub(super) fn label(&self) -> String {
        match self.kind {
            Kind::Tool => self.name.clone(),
            Kind::Prompt => format!("prompt {}", self.name),
            Kind::Template | Kind::Resource => format!("resource {}", self.name),
        }
    }

    pub(super) fn declares(&self, hint: &str) -> bool {
        self.kind == Kind::Tool && declares(&self.listing, hint)
    }

    pub(super) fn description(&self) -> &str {
        self.listing["description"].as_str().unwrap_or_default()
    }

    pub(super) fn parameters(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema["properties"].as_object().into_iter().flatten()
    }

    pub(super) fn requires(&self, name: &str) -> bool {
        elements(&self.schema["required"])
            .iter()
            .any(|it| it == name)
    }

    /// The method and the params of a call.
    pub(super) fn request(&self, arguments: Option<&Value>) -> (&'static str, Value) {
        let named = |method| match arguments {
            Some(arguments) => (method, json!({"name": self.name, "arguments": arguments})),
            None => (method, json!({"name": self.name})),
        };
        match self.kind {
            Kind::Tool => named("tools/call"),
            Kind::Prompt => named("prompts/get"),
            Kind::Resource => ("resources/read", json!({"uri": self.name})),
            Kind::Template => {
                let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
                let uri = self.expand(arguments.unwrap_or(&Value::Null), encode);
                ("resources/read", json!({"uri": uri}))
            }
        }
    }

    /// The URI template with `arguments` filled in, after RFC 6570.
    pub(super) fn expand(&self, arguments: &Value, encode: impl Fn(&str) -> String) -> String {
        let mut uri = String::new();
        for (text, operator, variables) in expressions(&self.name) {
            uri += text;
            let given = (variables.iter()).filter_map(|it| Some((it, arguments[it].as_str()?)));
            for (index, (name, value)) in given.enumerate() {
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

/// Each literal part of a URI template, with the operator and the variables that follow it.
fn expressions(template: &str) -> Vec<(&str, Option<char>, Vec<&str>)> {
    (template.split('}'))
        .map(|part| {
            let (text, inside) = part.split_once('{').unwrap_or((part, ""));
            let operator = inside.chars().next().filter(|c| "+#./;?&".contains(*c));
            let variables = (inside[operator.map_or(0, char::len_utf8)..].split(','))
                .filter_map(|variable| variable.split(['*', ':']).next())
                .filter(|name| !name.is_empty());
            (text, operator, variables.collect())
        })
        .collect()
}

/// From each argument's name, whether it is required, and its description.
fn schema_of_strings<'a>(
    arguments: impl Iterator<Item = (&'a str, bool, Option<&'a str>)>,
) -> Value {
    let (mut properties, mut required) = (json!({}), Vec::new());
    for (name, is_required, description) in arguments {
        properties[name] = json!({"type": "string", "description": description.unwrap_or("")});
        if is_required && !required.contains(&name) {
            required.push(name);
        }
    }
    json!({"type": "object", "properties": properties, "required": required})
}
