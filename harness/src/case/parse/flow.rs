//! Reading the steps that hold other steps, or look at variables.

use super::Parser;
use super::exchange::list_kind;
use crate::case::{Action, EachStep, Items};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::{Pattern, Template};

impl Parser {
    pub(super) fn value(&mut self, value: &Node, fields: Fields<'_>) -> Result<Action> {
        Ok(Action::Value {
            value: Template::parse(value, &mut self.variables)?,
            expect: Pattern::parse(fields.require("expect")?, &mut self.variables)?,
            finding: fields.read("finding", |node| self.text(node))?,
        })
    }

    pub(super) fn each(&mut self, items: &Node, fields: Fields<'_>) -> Result<Action> {
        let items = match Template::parse(items, &mut self.variables)? {
            given @ (Template::Array(_) | Template::Variable(_)) => Items::Given(given),
            _ => Items::Listed {
                on: self.on(fields)?,
                kind: list_kind(items)?,
            },
        };
        let filter = self.pattern(fields, "where")?;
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

    pub(super) fn repeat(&mut self, count: &Node, fields: Fields<'_>) -> Result<Action> {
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

    pub(super) fn until(&mut self, steps: &Node, _: Fields<'_>) -> Result<Action> {
        self.steps(steps).map(Action::Until)
    }

    pub(super) fn together(&mut self, steps: &Node, _: Fields<'_>) -> Result<Action> {
        self.steps(steps).map(Action::Together)
    }

    pub(super) fn group(&mut self, steps: &Node, _: Fields<'_>) -> Result<Action> {
        self.steps(steps).map(Action::Steps)
    }
}
