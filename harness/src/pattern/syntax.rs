//! Reading a pattern from a case file.

use std::cmp::Ordering;
use std::sync::Arc;

use jsonschema::Validator;

use super::{Declared, Template, VersionRequirement};
use crate::error::Result;
use crate::json::{self, Content, Member, Node};
use crate::text;

pub(crate) const OPERATORS: [&str; 20] = [
    "$$absent",
    "$$optional",
    "$$type",
    "$$regex",
    "$$schema",
    "$$version",
    "$$gt",
    "$$gte",
    "$$lt",
    "$$lte",
    "$$length",
    "$$contains",
    "$$unordered",
    "$$each",
    "$$anyOf",
    "$$allOf",
    "$$not",
    "$$exact",
    "$$json",
    "$$capture",
];

const TYPES: [&str; 7] = [
    "string", "number", "integer", "boolean", "null", "array", "object",
];

/// What a value must look like.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub(super) line: usize,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Exact(Template),
    Object(Vec<(Template, Pattern)>),
    Array(Vec<Pattern>),
    Absent,
    Optional(Box<Pattern>),
    Type(Vec<&'static str>),
    Regex(Template),
    Schema(Arc<Validator>),
    Version(Template),
    Compare {
        symbol: &'static str,
        orders: &'static [Ordering],
        bound: Template,
    },
    Length(Box<Pattern>),
    /// `$$contains`, or `$$unordered` when nothing may be left over.
    Elements {
        wanted: Elements,
        exhaustive: bool,
    },
    Each(Box<Pattern>),
    AnyOf(Vec<Pattern>),
    AllOf(Vec<Pattern>),
    Not(Box<Pattern>),
    Json(Box<Pattern>),
    Capture(String),
}

#[derive(Clone, Debug)]
pub(super) enum Elements {
    Patterns(Vec<Pattern>),
    /// A variable that holds an array, whose elements match literally.
    Values(Template),
}

impl Pattern {
    /// What it captures is declared once it is read whole: only later patterns can use it.
    pub(crate) fn parse(node: &Node, declared: &mut Declared) -> Result<Self> {
        let pattern = PatternReader { declared }.pattern(node)?;
        pattern
            .captures()
            .into_iter()
            .for_each(|name| declared.declare(name));
        Ok(pattern)
    }

    /// Whether it says anything about the member `name` of the object it matches.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        match &self.kind {
            Kind::Object(members) => members
                .iter()
                .any(|(key, _)| key.as_literal_str() == Some(name)),
            Kind::Exact(Template::Object(members)) => members
                .iter()
                .any(|(key, _)| key.as_literal_str() == Some(name)),
            Kind::AnyOf(branches) | Kind::AllOf(branches) => {
                branches.iter().any(|branch| branch.mentions(name))
            }
            Kind::Not(inner) => inner.mentions(name),
            _ => false,
        }
    }

    pub(super) fn captures(&self) -> Vec<&str> {
        match &self.kind {
            Kind::Capture(name) => vec![name],
            Kind::Regex(Template::Text(pieces)) => pieces.iter().flat_map(group_names).collect(),
            Kind::Regex(template) => group_names(template).collect(),
            Kind::Object(members) => members
                .iter()
                .flat_map(|(_, member)| member.captures())
                .collect(),
            Kind::Array(parts)
            | Kind::AnyOf(parts)
            | Kind::AllOf(parts)
            | Kind::Elements {
                wanted: Elements::Patterns(parts),
                ..
            } => parts.iter().flat_map(Self::captures).collect(),
            Kind::Optional(inner)
            | Kind::Length(inner)
            | Kind::Each(inner)
            | Kind::Not(inner)
            | Kind::Json(inner) => inner.captures(),
            _ => Vec::new(),
        }
    }
}

/// The named groups in a literal part of a regular expression.
fn group_names(piece: &Template) -> impl Iterator<Item = &str> {
    let after_openings = piece
        .as_literal_str()
        .unwrap_or_default()
        .split("(?")
        .skip(1);
    after_openings.filter_map(|rest| {
        Some(
            rest.trim_start_matches('P')
                .strip_prefix('<')?
                .split_once('>')?
                .0,
        )
    })
}

struct PatternReader<'a> {
    declared: &'a mut Declared,
}

impl PatternReader<'_> {
    fn pattern(&mut self, node: &Node) -> Result<Pattern> {
        let kind = match &node.content {
            Content::Scalar(_) => Kind::Exact(Template::parse(node, self.declared)?),
            Content::Array(_) => Kind::Array(self.patterns(node)?),
            Content::Object(members) => self.object(members)?,
        };
        Ok(Pattern {
            line: node.line(),
            kind,
        })
    }

    fn patterns(&mut self, node: &Node) -> Result<Vec<Pattern>> {
        node.as_array()?
            .iter()
            .map(|item| self.pattern(item))
            .collect()
    }

    fn boxed(&mut self, node: &Node) -> Result<Box<Pattern>> {
        self.pattern(node).map(Box::new)
    }

    fn object(&mut self, members: &[Member]) -> Result<Kind> {
        let is_operator =
            |member: &&Member| member.name().starts_with("$$") && !member.name().starts_with("$${");
        match members.iter().find(is_operator) {
            Some(operator) if members.len() == 1 || !OPERATORS.contains(&operator.name()) => {
                self.operator(operator)
            }
            Some(operator) => Err(operator.key.error(
                format!("`{}` must be the only key of its object", operator.name()),
                "combine patterns with `$$allOf`",
            )),
            None => members
                .iter()
                .map(|member| {
                    Ok((
                        Template::parse(&member.key, self.declared)?,
                        self.pattern(&member.value)?,
                    ))
                })
                .collect::<Result<_>>()
                .map(Kind::Object),
        }
    }

    fn operator(&mut self, member: &Member) -> Result<Kind> {
        use Ordering::{Equal, Greater, Less};
        let operand = &member.value;
        Ok(match member.name() {
            "$$absent" if operand.as_bool()? => Kind::Absent,
            "$$absent" => {
                return Err(operand.error(
                    "`$$absent` takes only `true`",
                    r#"for "present", write {"$$not": {"$$absent": true}}"#,
                ));
            }
            "$$optional" => Kind::Optional(self.boxed(operand)?),
            "$$type" => Kind::Type(
                not_empty(operand, operand.one_or_many())?
                    .iter()
                    .map(|name| name.choice("type", &TYPES.map(|name| (name, name))))
                    .collect::<Result<_>>()?,
            ),
            "$$regex" => Kind::Regex(self.checked_text(operand, "regular expression", |text| {
                regex::Regex::new(text)
                    .map(drop)
                    .map_err(|error| error.to_string())
            })?),
            "$$version" => {
                Kind::Version(self.checked_text(operand, "version requirement", |text| {
                    text.parse::<VersionRequirement>().map(drop)
                })?)
            }
            "$$schema" => Kind::Schema(Arc::new(
                json::schema::compile(&operand.to_value())
                    .map_err(|why| operand.error("not a usable JSON Schema", why))?,
            )),
            "$$gt" => self.compare(">", &[Greater], operand)?,
            "$$gte" => self.compare(">=", &[Greater, Equal], operand)?,
            "$$lt" => self.compare("<", &[Less], operand)?,
            "$$lte" => self.compare("<=", &[Less, Equal], operand)?,
            "$$length" => Kind::Length(self.boxed(operand)?),
            "$$contains" => Kind::Elements {
                wanted: self.elements(operand)?,
                exhaustive: false,
            },
            "$$unordered" => Kind::Elements {
                wanted: self.elements(operand)?,
                exhaustive: true,
            },
            "$$each" => Kind::Each(self.boxed(operand)?),
            "$$anyOf" => Kind::AnyOf(self.branches(operand)?),
            "$$allOf" => Kind::AllOf(self.branches(operand)?),
            "$$not" => match self.boxed(operand)? {
                inner if inner.captures().is_empty() => Kind::Not(inner),
                _ => {
                    return Err(operand.error(
                        "nothing can be captured under `$$not`",
                        "move `$$capture` out of it",
                    ));
                }
            },
            "$$exact" => Kind::Exact(Template::parse(operand, self.declared)?),
            "$$json" => Kind::Json(self.boxed(operand)?),
            "$$capture" => Kind::Capture(Declared::variable_name(operand)?),
            unknown => {
                return Err(member.key.error(
                    format!("unknown operator `{unknown}`"),
                    text::suggest(unknown, OPERATORS),
                ));
            }
        })
    }

    fn branches(&mut self, operand: &Node) -> Result<Vec<Pattern>> {
        not_empty(operand, operand.as_array()?)?;
        self.patterns(operand)
    }

    /// A string that is checked now if it holds no variable, and otherwise when it is used.
    fn checked_text(
        &mut self,
        operand: &Node,
        what: &str,
        check: fn(&str) -> Result<(), String>,
    ) -> Result<Template> {
        let template = self.declared.text(operand)?;
        template
            .as_literal_str()
            .map_or(Ok(()), check)
            .map_err(|why| operand.error(format!("not a valid {what}"), why))?;
        Ok(template)
    }

    fn compare(
        &mut self,
        symbol: &'static str,
        orders: &'static [Ordering],
        operand: &Node,
    ) -> Result<Kind> {
        match Template::parse(operand, self.declared)? {
            bound @ (Template::Variable(_) | Template::Literal(serde_json::Value::Number(_))) => {
                Ok(Kind::Compare {
                    symbol,
                    orders,
                    bound,
                })
            }
            _ => Err(operand.expected("a number")),
        }
    }

    fn elements(&mut self, operand: &Node) -> Result<Elements> {
        if operand.scalar().is_some()
            && let variable @ Template::Variable(_) = Template::parse(operand, self.declared)?
        {
            return Ok(Elements::Values(variable));
        }
        self.patterns(operand).map(Elements::Patterns)
    }
}

fn not_empty<'a>(node: &Node, items: &'a [Node]) -> Result<&'a [Node]> {
    if items.is_empty() {
        Err(node.error("this array is empty", "give at least one choice"))
    } else {
        Ok(items)
    }
}
