//! The kinds of limit, and how each is checked.

use serde_json::Value;

use super::directory::{ServerJson, Writes};
use crate::json::brief;
use crate::json::schema::{Dialect, Outline, declared_dialect};
use crate::rules::has_lookaround;

#[derive(Clone, Copy, Debug)]
pub(super) enum LimitKind {
    MostTools(usize),
    OnePage,
    /// Letters, digits and the other characters given, up to a length.
    Name(&'static str, usize),
    NameStartsWithLetter,
    NameLength(usize),
    /// The tool's name with a prefix: up to `of_server` characters of the server's name, and `added` more.
    PrefixedName {
        added: usize,
        of_server: usize,
        most: usize,
    },
    /// As `Name`, for the top-level properties of the input.
    ParameterNames(&'static str, usize),
    DescriptionLength(usize),
    NoRootKeyword(&'static [&'static str]),
    NoKeyword(&'static [&'static str]),
    NoTypeList,
    NoBooleanProperty,
    NoLookaround,
    NoOutputDialect(&'static str),
    ValidInDefaultDialect,
    RootHasProperties,
    ArraysHaveItems,
    Strict,
    /// Any other fault in a tool's definition.
    Definition {
        fault: fn(&Value) -> Option<String>,
        is_certain: fn(&Value) -> bool,
    },
    /// A tool's hints, against what probing has seen it write.
    Writes(fn(&Value, &Writes) -> Option<String>),
    /// What is wrong in `server.json`.
    ServerJson(fn(&ServerJson) -> Vec<String>),
    ListedVersion,
    /// The server starts with what `server.json` declares.
    Starts {
        is_certain: bool,
    },
}

/// The keywords under which VS Code looks for arrays. The empty one is the root's.
#[rustfmt::skip]
const SEARCHED_BY_VS_CODE: [&str; 14] = [
    "", "properties", "items", "dependencies", "patternProperties", "additionalProperties",
    "anyOf", "allOf", "oneOf", "not", "if", "then", "else", "contains",
];

pub(super) struct Tool<'a> {
    pub name: &'a str,
    pub definition: &'a Value,
    /// `None` if it is beyond the bounds, which a wire rule reports.
    pub input: Option<Outline<'a>>,
    pub server_name: &'a str,
    /// Otherwise the server's own name stands in for the one in the host's configuration.
    pub is_server_name_known: bool,
}

impl LimitKind {
    /// What is wrong, to follow "the server".
    pub(super) fn on_list(self, tools: usize, pages: usize) -> Option<String> {
        match self {
            Self::MostTools(most) if tools > most => Some(format!("lists {tools} tools")),
            Self::OnePage if pages > 1 => Some(format!("lists its tools on {pages} pages")),
            _ => None,
        }
    }

    /// What is wrong, to follow the tool's name.
    pub(super) fn on_tool(self, tool: &Tool<'_>) -> Option<String> {
        let (input, output) = (
            &tool.definition["inputSchema"],
            &tool.definition["outputSchema"],
        );
        let length = tool.name.chars().count();
        match self {
            Self::MostTools(_)
            | Self::OnePage
            | Self::Writes(_)
            | Self::ServerJson(_)
            | Self::ListedVersion
            | Self::Starts { .. } => None,
            Self::Definition { fault, .. } => fault(tool.definition),
            Self::Name(others, most) => {
                misspelling(tool.name, others, most).map(|fault| format!("has a name {fault}"))
            }
            Self::NameStartsWithLetter => tool
                .name
                .chars()
                .next()
                .filter(|first| !first.is_ascii_alphabetic() && *first != '_')
                .map(|first| format!("has a name that starts with {first:?}")),
            Self::NameLength(most) => {
                (length > most).then(|| format!("has a name of {length} characters"))
            }
            Self::PrefixedName {
                added,
                of_server,
                most,
            } => {
                let total = added + tool.server_name.chars().count().clamp(1, of_server) + length;
                (total > most).then(|| {
                    let server = brief(&tool.server_name.into());
                    format!("comes to {total} characters on a server called {server}")
                })
            }
            Self::ParameterNames(others, most) => properties(input).find_map(|(name, _)| {
                let fault = misspelling(name, others, most)?;
                Some(format!(
                    "has the parameter {} {fault}",
                    brief(&name.as_str().into())
                ))
            }),
            Self::DescriptionLength(most) => {
                let length = tool.definition["description"].as_str()?.chars().count();
                (length > most).then(|| format!("has a description of {length} characters"))
            }
            Self::NoRootKeyword(keywords) => keywords
                .iter()
                .find(|keyword| input.get(keyword).is_some())
                .map(|keyword| format!("has `{keyword}` at the root of its input schema")),
            Self::NoKeyword(keywords) => tool.find(|schema| {
                let keyword = keywords.iter().find(|one| schema.get(one).is_some())?;
                Some(format!("`{keyword}`"))
            }),
            Self::NoTypeList => {
                tool.find(|schema| schema["type"].is_array().then(|| "a list of types".into()))
            }
            Self::NoBooleanProperty => properties(input)
                .chain(properties(output))
                .find(|(_, schema)| schema.is_boolean())
                .map(|(name, schema)| {
                    format!("has the property `{name}`, which is just `{schema}`")
                }),
            Self::NoLookaround => {
                let outline = tool.input.as_ref()?;
                let (node, _) = outline
                    .patterns()
                    .find(|(_, pattern)| has_lookaround(pattern))?;
                let pointer = outline.pointer(node);
                Some(format!("has a pattern with lookaround at `#{pointer}`"))
            }
            Self::NoOutputDialect(name) => (declared_dialect(output)??.name == name)
                .then(|| format!("has an output schema that declares {name}")),
            Self::ValidInDefaultDialect => {
                let outline = tool.input.as_ref().filter(|_| input.is_object())?;
                let mismatch = Dialect::all()[0].mismatch(outline)?;
                let (pointer, message) = (mismatch.pointer, mismatch.message);
                Some(format!("has an invalid schema at `#{pointer}` ({message})"))
            }
            Self::RootHasProperties => input
                .get("properties")
                .is_none()
                .then(|| "has an input schema without `properties`".to_owned()),
            Self::ArraysHaveItems => {
                let outline = tool.input.as_ref()?;
                let node = outline.subschemas().iter().find(|node| {
                    node.value["type"] == "array"
                        && matches!(node.value["items"], Value::Null | Value::Bool(false))
                        && std::iter::successors(Some(*node), |node| outline.parent(node))
                            .all(|node| SEARCHED_BY_VS_CODE.contains(&node.keyword))
                })?;
                let pointer = outline.pointer(node);
                Some(format!("has an array without `items` at `#{pointer}`"))
            }
            Self::Strict => tool.find(laxity),
        }
    }

    /// Whether a tool that exceeds the limit is sure to meet its consequence.
    pub(super) fn is_certain(self, tool: &Tool<'_>) -> bool {
        match self {
            // Otherwise the user may give the server a name that is short enough.
            Self::PrefixedName { added, most, .. } => {
                tool.is_server_name_known || added + tool.name.chars().count() >= most
            }
            // Claude Code keeps a tool whose schema declares another dialect.
            Self::ValidInDefaultDialect => declared_dialect(&tool.definition["inputSchema"])
                .is_none_or(|declared| {
                    declared.is_some_and(|one| one.name == Dialect::all()[0].name)
                }),
            Self::Definition { is_certain, .. } => is_certain(tool.definition),
            _ => true,
        }
    }
}

impl Tool<'_> {
    /// The first subschema of the input in which `fault` finds something.
    fn find(&self, fault: impl Fn(&Value) -> Option<String>) -> Option<String> {
        let outline = self.input.as_ref()?;
        outline.subschemas().iter().find_map(|node| {
            let fault = fault(node.value)?;
            Some(format!("has {fault} at `#{}`", outline.pointer(node)))
        })
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn has_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(names) => names.iter().any(|one| one == name),
        one => one == name,
    }
}

fn misspelling(name: &str, others: &str, most: usize) -> Option<String> {
    let length = name.chars().count();
    match name
        .chars()
        .find(|c| !c.is_ascii_alphanumeric() && !others.contains(*c))
    {
        Some(odd) => Some(format!("that holds {odd:?}")),
        None => (length == 0 || length > most).then(|| format!("of {length} characters")),
    }
}

fn laxity(schema: &Value) -> Option<String> {
    let required = schema["required"].as_array().into_iter().flatten();
    let required: std::collections::HashSet<&str> = required.filter_map(Value::as_str).collect();
    match properties(schema).find(|(name, _)| !required.contains(name.as_str())) {
        Some((name, _)) => Some(format!("the optional property `{name}`")),
        None if schema["format"] == "uri" => Some("the format `uri`".to_owned()),
        None => (has_type(schema, "object") && schema["additionalProperties"] != false)
            .then(|| "an open object".to_owned()),
    }
}
