//! A JSON file as a tree that remembers where each part stands.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value;

use super::{Location, Source, type_name};
use crate::error::{Error, Result};
use crate::text;

/// Far beyond real files, and shallow enough for recursion on a small stack.
const MAX_DEPTH: usize = 128;

const JSON_WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A value in a file. Every accessor fails with the file, line and column.
#[derive(Debug)]
pub(crate) struct Node {
    source: Arc<Source>,
    span: Range<usize>,
    pub content: Content,
}

#[derive(Debug)]
pub(crate) enum Content {
    Scalar(Value),
    Array(Vec<Node>),
    Object(Vec<Member>),
}

/// A member of an object.
#[derive(Debug)]
pub(crate) struct Member {
    /// The name as a node, for errors about the name itself.
    pub key: Node,
    pub value: Node,
}

/// An object whose keys are all known.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub node: &'a Node,
}

impl Member {
    pub(crate) fn name(&self) -> &str {
        self.key.as_str().unwrap_or_default()
    }
}

impl Node {
    pub(crate) fn new(source: &Arc<Source>, span: Range<usize>, content: Content) -> Self {
        let source = source.clone();
        Self {
            source,
            span,
            content,
        }
    }

    /// Where it stands in [`Self::file_text`].
    pub(crate) fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    pub(crate) fn file_text(&self) -> &str {
        self.source.text()
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::parse(Source::read(path)?)
    }

    /// Accepts comments and trailing commas, and refuses duplicate keys.
    pub(crate) fn parse(source: Source) -> Result<Self> {
        let source = Arc::new(source);
        let parsed = jsonc_parser::parse_to_ast(
            source.text(),
            &CollectOptions::default(),
            &JSON_WITH_COMMENTS,
        )
        .map_err(|error| {
            let span = error.range().start..error.range().end;
            let fix = "write JSON with plain double quotes; comments and trailing commas are fine";
            source.error(span, &format!("not valid JSON: {}", error.kind()), fix)
        })?;
        match parsed.value {
            Some(value) => Self::convert(&source, &value, 0),
            None => Err(source.error(0..0, "the file holds no JSON", "write a JSON object")),
        }
    }

    fn convert(source: &Arc<Source>, value: &ast::Value<'_>, depth: usize) -> Result<Self> {
        let span = value.start()..value.end();
        if depth > MAX_DEPTH {
            let cause = format!("nested more than {MAX_DEPTH} deep");
            return Err(source.error(span, &cause, "flatten the value"));
        }
        let content = match value {
            ast::Value::NullKeyword(_) => Content::Scalar(Value::Null),
            ast::Value::BooleanLit(flag) => Content::Scalar(flag.value.into()),
            ast::Value::StringLit(text) => Content::Scalar(text.value.as_ref().into()),
            ast::Value::NumberLit(number) => {
                let Ok(number) = number.value.parse() else {
                    let fix = "write a JSON number that a double can hold";
                    return Err(source.error(span, "not a usable number", fix));
                };
                Content::Scalar(Value::Number(number))
            }
            ast::Value::Array(array) => Content::Array(
                array
                    .elements
                    .iter()
                    .map(|item| Self::convert(source, item, depth + 1))
                    .collect::<Result<_>>()?,
            ),
            ast::Value::Object(object) => {
                Content::Object(Self::convert_members(source, object, depth)?)
            }
        };
        Ok(Self::new(source, span, content))
    }

    fn convert_members(
        source: &Arc<Source>,
        object: &ast::Object<'_>,
        depth: usize,
    ) -> Result<Vec<Member>> {
        let mut seen = HashSet::new();
        let mut members = Vec::with_capacity(object.properties.len());
        for property in &object.properties {
            let name = property.name.as_str();
            let span = property.name.start()..property.name.end();
            let key = Self::new(source, span, Content::Scalar(name.into()));
            if !seen.insert(name) {
                return Err(key.error(format!("duplicate key `{name}`"), "keep one of the two"));
            }
            members.push(Member {
                key,
                value: Self::convert(source, &property.value, depth + 1)?,
            });
        }
        Ok(members)
    }

    pub(crate) fn line(&self) -> usize {
        self.source.line(self.span.start)
    }

    pub(crate) fn location(&self) -> Location {
        self.source.location(self.span.start)
    }

    pub(crate) fn error(&self, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Error {
        self.source
            .error(self.span.clone(), cause.as_ref(), fix.as_ref())
    }

    /// The error for a value of the wrong kind; `wanted` reads like `a string`.
    pub(crate) fn expected(&self, wanted: &str) -> Error {
        let found = match &self.content {
            Content::Scalar(Value::Null) => "null".to_owned(),
            Content::Scalar(value) => format!("the {} {}", type_name(value), super::brief(value)),
            Content::Array(_) => "an array".to_owned(),
            Content::Object(_) => "an object".to_owned(),
        };
        self.error(
            format!("expected {wanted}, found {found}"),
            format!("write {wanted} here"),
        )
    }

    pub(crate) fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Array(items) => items.iter().map(Self::to_value).collect(),
            Content::Object(members) => members
                .iter()
                .map(|member| (member.name(), member.value.to_value()))
                .collect(),
        }
    }

    pub(crate) fn scalar(&self) -> Option<&Value> {
        match &self.content {
            Content::Scalar(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn as_str(&self) -> Result<&str> {
        self.scalar()
            .and_then(Value::as_str)
            .ok_or_else(|| self.expected("a string"))
    }

    pub(crate) fn as_bool(&self) -> Result<bool> {
        self.scalar()
            .and_then(Value::as_bool)
            .ok_or_else(|| self.expected("`true` or `false`"))
    }

    /// A whole number from 1 up.
    pub(crate) fn as_count(&self) -> Result<usize> {
        self.scalar()
            .and_then(Value::as_u64)
            .and_then(|number| usize::try_from(number).ok())
            .filter(|number| *number > 0)
            .ok_or_else(|| self.expected("a whole number from 1 up"))
    }

    pub(crate) fn as_array(&self) -> Result<&[Node]> {
        match &self.content {
            Content::Array(items) => Ok(items),
            _ => Err(self.expected("an array")),
        }
    }

    /// The elements of an array, or else this value alone.
    pub(crate) fn one_or_many(&self) -> &[Node] {
        match &self.content {
            Content::Array(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn members(&self) -> Result<&[Member]> {
        match &self.content {
            Content::Object(members) => Ok(members),
            _ => Err(self.expected("an object")),
        }
    }

    /// The member called `name`, if this is an object that has one.
    pub(crate) fn get(&self, name: &str) -> Option<&Node> {
        let Content::Object(members) = &self.content else {
            return None;
        };
        members
            .iter()
            .find(|member| member.name() == name)
            .map(|member| &member.value)
    }

    /// The choice that this string names. `what` reads like `level`.
    pub(crate) fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.as_str()?;
        choices
            .iter()
            .find(|(name, _)| *name == word)
            .map(|(_, choice)| *choice)
            .ok_or_else(|| {
                self.error(
                    format!("unknown {what} `{word}`"),
                    text::suggest(word, choices.iter().map(|(name, _)| *name)),
                )
            })
    }

    /// This object, provided that it has no key outside `known`.
    pub(crate) fn fields(&self, known: &[&str]) -> Result<Fields<'_>> {
        match self
            .members()?
            .iter()
            .find(|member| !known.contains(&member.name()))
        {
            None => Ok(Fields { node: self }),
            Some(stray) => Err(stray.key.error(
                format!("unknown key `{}`", stray.name()),
                text::suggest(stray.name(), known.iter().copied()),
            )),
        }
    }

    /// Refuses a file whose `format` this release cannot read. Call it before
    /// [`Self::fields`], so that a newer file is not blamed for its new keys.
    pub(crate) fn check_format(&self, newest: usize) -> Result<()> {
        let Some(node) = self.get("format") else {
            return Ok(());
        };
        match node.as_count()? {
            format if format > newest => Err(node.error(
                format!("format {format} is newer than this release reads ({newest})"),
                "upgrade mcp-conform",
            )),
            _ => Ok(()),
        }
    }
}

impl<'a> Fields<'a> {
    pub(crate) fn get(self, name: &str) -> Option<&'a Node> {
        self.node.get(name)
    }

    pub(crate) fn require(self, name: &str) -> Result<&'a Node> {
        self.get(name).ok_or_else(|| {
            self.node.error(
                format!("missing key `{name}`"),
                format!("add \"{name}\" to this object"),
            )
        })
    }

    /// Reads the member `name`, if there is one.
    pub(crate) fn read<T>(
        self,
        name: &str,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(read).transpose()
    }

    pub(crate) fn string(self, name: &str) -> Result<Option<String>> {
        self.read(name, |node| node.as_str().map(str::to_owned))
    }

    pub(crate) fn flag(self, name: &str, default: bool) -> Result<bool> {
        Ok(self.read(name, Node::as_bool)?.unwrap_or(default))
    }

    /// Reads each element of the array `name`, which may be absent.
    pub(crate) fn each<T>(
        self,
        name: &str,
        read: impl FnMut(&'a Node) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.read(name, Node::as_array)?
            .unwrap_or_default()
            .iter()
            .map(read)
            .collect()
    }
}
