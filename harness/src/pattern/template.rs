//! JSON values with `${variables}` in them.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::Declared;
use crate::error::Result;
use crate::json::{Content, Node, Packed};

pub(super) const ENVIRONMENT: &str = "env";

/// A value whose strings may hold variables.
#[derive(Clone, Debug)]
pub(crate) enum Template {
    Literal(Value),
    /// A name and a path into its value. It keeps that value's type.
    Variable(Vec<String>),
    /// Literals and variables to be joined into one string.
    Text(Vec<Template>),
    Array(Vec<Template>),
    Object(Vec<(Template, Template)>),
}

/// The values of variables, while a case runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables(BTreeMap<String, Rc<Variable>>);

#[derive(Debug)]
struct Variable {
    packed: Packed,
    /// Kept once a part is looked up, which a loop may do for each of thousands of items.
    parsed: OnceCell<Value>,
}

/// Why a template or a pattern cannot be used with the variables as they are.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RenderError {
    /// This variable, or this part of one, has no value.
    NoValue(String),
    Other(String),
}

impl From<String> for RenderError {
    fn from(why: String) -> Self {
        Self::Other(why)
    }
}

impl std::fmt::Display for RenderError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NoValue(name) => write!(formatter, "`${{{name}}}` has no value here"),
            Self::Other(why) => formatter.write_str(why),
        }
    }
}

impl Variables {
    pub(crate) fn set(&mut self, name: &str, value: Value) {
        self.set_packed(name, Packed::new(&value));
    }

    /// Gives `${env.NAME}` its values, by name.
    pub(crate) fn set_environment(&mut self, values: serde_json::Map<String, Value>) {
        self.set(ENVIRONMENT, values.into());
    }

    pub(crate) fn set_packed(&mut self, name: &str, packed: Packed) {
        let parsed = OnceCell::new();
        self.0
            .insert(name.to_owned(), Rc::new(Variable { packed, parsed }));
    }

    /// Takes over what `branch`, a copy of `origin`, has set since it was copied.
    pub(crate) fn merge(&mut self, branch: Self, origin: &Self) {
        let is_new = |(name, value): &(String, Rc<Variable>)| {
            !origin.0.get(name).is_some_and(|old| Rc::ptr_eq(old, value))
        };
        self.0.extend(branch.0.into_iter().filter(is_new));
    }

    fn look_up(&self, path: &[String]) -> Result<Value, RenderError> {
        let missing = || RenderError::NoValue(path.join("."));
        let Variable { packed, parsed } = &**self.0.get(&path[0]).ok_or_else(missing)?;
        if path.len() == 1 {
            return Ok(packed.unpack());
        }
        let root = parsed.get_or_init(|| packed.unpack());
        let found = path[1..].iter().try_fold(root, |value, key| match value {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => value.get(key),
        });
        found.cloned().ok_or_else(missing)
    }
}

impl Template {
    pub(crate) fn parse(node: &Node, declared: &mut Declared) -> Result<Self> {
        Ok(match &node.content {
            Content::Scalar(Value::String(text)) => Self::parse_string(node, text, declared)?,
            Content::Scalar(value) => Self::Literal(value.clone()),
            Content::Array(items) => Self::Array(
                items
                    .iter()
                    .map(|item| Self::parse(item, declared))
                    .collect::<Result<_>>()?,
            ),
            Content::Object(members) => Self::Object(
                members
                    .iter()
                    .map(|member| {
                        Ok((
                            Self::parse(&member.key, declared)?,
                            Self::parse(&member.value, declared)?,
                        ))
                    })
                    .collect::<Result<_>>()?,
            ),
        })
    }

    /// Like [`Self::parse`], for a place that takes an object or one variable.
    pub(crate) fn parse_object(node: &Node, declared: &mut Declared) -> Result<Self> {
        match Self::parse(node, declared)? {
            template @ (Self::Object(_) | Self::Variable(_)) => Ok(template),
            _ => Err(node.expected("an object")),
        }
    }

    pub(super) fn parse_string(
        node: &Node,
        mut rest: &str,
        declared: &mut Declared,
    ) -> Result<Self> {
        let (mut pieces, mut literal) = (Vec::new(), String::new());
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                literal.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (dotted, after) = after.split_once('}').ok_or_else(|| {
                node.error(
                    "`${` is never closed",
                    "add `}`, or write `$${` for a literal `${`",
                )
            })?;
            literal.push_str(before);
            if !literal.is_empty() {
                pieces.push(Self::Literal(std::mem::take(&mut literal).into()));
            }
            pieces.push(declared.reference(node, dotted)?);
            rest = after;
        }
        literal.push_str(rest);
        if !literal.is_empty() || pieces.is_empty() {
            pieces.push(Self::Literal(literal.into()));
        }
        Ok(if pieces.len() == 1 {
            pieces.remove(0)
        } else {
            Self::Text(pieces)
        })
    }

    /// The string, if it holds no variable.
    pub(crate) fn as_literal_str(&self) -> Option<&str> {
        match self {
            Self::Literal(value) => value.as_str(),
            _ => None,
        }
    }

    pub(crate) fn render(&self, variables: &Variables) -> Result<Value, RenderError> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Variable(path) => variables.look_up(path),
            Self::Text(_) => self.render_text(variables).map(Value::from),
            Self::Array(items) => items.iter().map(|item| item.render(variables)).collect(),
            Self::Object(members) => members
                .iter()
                .map(|(key, value)| Ok((key.render_text(variables)?, value.render(variables)?)))
                .collect(),
        }
    }

    /// Renders as a string; any other value is written as JSON.
    pub(crate) fn render_text(&self, variables: &Variables) -> Result<String, RenderError> {
        self.render_quoting(variables, str::to_owned)
    }

    /// Renders as a string, passing each variable's text through `quote`.
    pub(super) fn render_quoting(
        &self,
        variables: &Variables,
        quote: fn(&str) -> String,
    ) -> Result<String, RenderError> {
        match self {
            Self::Text(pieces) => pieces
                .iter()
                .map(|piece| piece.render_quoting(variables, quote))
                .collect(),
            Self::Variable(path) => Ok(quote(&plain(variables.look_up(path)?))),
            other => other.render(variables).map(plain),
        }
    }

    /// Renders command-line words. A variable that holds an array gives one word for each element.
    pub(crate) fn render_words(
        words: &[Self],
        variables: &Variables,
    ) -> Result<Vec<String>, RenderError> {
        let mut rendered = Vec::new();
        for word in words {
            match word.render(variables)? {
                Value::Array(items) => rendered.extend(items.into_iter().map(plain)),
                value => rendered.push(plain(value)),
            }
        }
        Ok(rendered)
    }
}

fn plain(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}
