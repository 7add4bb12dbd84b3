//! The variables that exist at one point of a case file, while it is loaded, and reading values that may use them.

use std::collections::{BTreeMap, BTreeSet};

use super::template::ENVIRONMENT;
use super::{Pattern, Template};
use crate::error::Result;
use crate::json::{Fields, Location, Node};
use crate::text;

#[derive(Debug, Default)]
pub(crate) struct Declared {
    names: BTreeSet<String>,
    /// The environment variables that were read, each with its first place.
    pub environment: BTreeMap<String, Location>,
    /// The variables that were read.
    pub used: BTreeSet<String>,
}

impl Declared {
    pub(crate) fn declare(&mut self, name: &str) {
        self.names.insert(name.to_owned());
    }

    /// Declares the variable that `node` names.
    pub(crate) fn declare_node(&mut self, node: &Node) -> Result<String> {
        let name = Self::variable_name(node)?;
        self.declare(&name);
        Ok(name)
    }

    pub(super) fn variable_name(node: &Node) -> Result<String> {
        let name = node.as_str()?;
        if name.is_empty()
            || name == ENVIRONMENT
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
        {
            return Err(node.error(
                format!("`{name}` cannot name a variable"),
                "use letters, digits, `_` and `-`, and not `env`",
            ));
        }
        Ok(name.to_owned())
    }

    pub(super) fn reference(&mut self, node: &Node, dotted: &str) -> Result<Template> {
        let path: Vec<String> = match dotted.split_once('.') {
            Some((ENVIRONMENT, name)) if !name.is_empty() => {
                self.environment
                    .entry(name.to_owned())
                    .or_insert_with(|| node.location());
                return Ok(Template::Variable(vec![
                    ENVIRONMENT.to_owned(),
                    name.to_owned(),
                ]));
            }
            _ => dotted.split('.').map(str::to_owned).collect(),
        };
        let name = &path[0];
        if !self.names.contains(name) {
            let fix = match text::nearest(name, self.names.iter().map(String::as_str), 1).first() {
                Some(near) => format!("did you mean `{near}`?"),
                None => "capture it in an earlier step, give it a default in `vars`, pass `--var`, or write `$${` for a literal `${`".to_owned(),
            };
            return Err(node.error(format!("undefined variable `{name}`"), fix));
        }
        self.used.insert(name.clone());
        Ok(Template::Variable(path))
    }

    /// For a place that takes only a string.
    pub(crate) fn text(&mut self, node: &Node) -> Result<Template> {
        Template::parse_string(node, node.as_str()?, self)
    }

    pub(crate) fn texts(&mut self, fields: Fields<'_>, name: &str) -> Result<Vec<Template>> {
        fields.each(name, |node| self.text(node))
    }

    pub(crate) fn template(&mut self, fields: Fields<'_>, name: &str) -> Result<Option<Template>> {
        fields.read(name, |node| Template::parse(node, self))
    }

    pub(crate) fn pattern(&mut self, fields: Fields<'_>, name: &str) -> Result<Option<Pattern>> {
        fields.read(name, |node| Pattern::parse(node, self))
    }
}
