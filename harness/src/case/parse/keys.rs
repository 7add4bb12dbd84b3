//! The keys that a case and its steps, or several kinds of step, have in common.

use crate::case::{Environment, Levels, Requires};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::{Declared, Pattern};
use crate::protocol::{Level, Requirement, Revisions, TransportKind};
use crate::text;

pub(super) fn level(node: &Node) -> Result<Level> {
    node.choice("level", &Level::ALL.map(|level| (level.name(), level)))
}

pub(super) fn levels(fields: Fields<'_>) -> Result<Levels> {
    let Some(node) = fields.get("level") else {
        return Ok(Levels::default());
    };
    if node.scalar().is_some() {
        return Ok(Levels(vec![(Revisions::ALL, level(node)?)]));
    }
    node.members()?
        .iter()
        .map(|member| Ok((revisions(&member.key)?, level(&member.value)?)))
        .collect::<Result<_>>()
        .map(Levels)
}

pub(super) fn rules(fields: Fields<'_>) -> Result<Vec<&'static Requirement>> {
    fields.each("rules", |node| {
        let id = node.as_str()?;
        Requirement::find(id).ok_or_else(|| {
            node.error(
                format!("unknown rule `{id}`"),
                text::suggest(id, Requirement::all().iter().map(|row| row.id)),
            )
        })
    })
}

fn revisions(node: &Node) -> Result<Revisions> {
    node.as_str()?.parse().map_err(|why: String| {
        node.error(
            why,
            "`legacy`, `modern` and ranges such as `2025-06-18..` also work",
        )
    })
}

/// The elements of the array `name`. An empty one would rule out every run.
fn choices<'a>(fields: Fields<'a>, name: &str) -> Result<Option<&'a [Node]>> {
    fields.read(name, |node| match node.as_array()? {
        [] => Err(node.error(
            format!("`{name}` is empty, so this could never run"),
            "list at least one, or remove the key",
        )),
        items => Ok(items),
    })
}

pub(super) fn requires(node: &Node, variables: &mut Declared) -> Result<Requires> {
    let fields = node.fields(&[
        "revisions",
        "transports",
        "capabilities",
        "tools",
        "modernOnly",
        "concurrent",
        "oauth",
    ])?;
    let mut requires = Requires {
        capabilities: fields.each("capabilities", |node| {
            let path = node.as_str()?;
            Ok((
                path.trim_start_matches('!').to_owned(),
                !path.starts_with('!'),
            ))
        })?,
        tools: fields.each("tools", |node| variables.text(node))?,
        modern_only: fields.flag("modernOnly", false)?,
        concurrent: fields.flag("concurrent", false)?,
        oauth: fields.flag("oauth", false)?,
        ..Requires::default()
    };
    if let Some(items) = choices(fields, "revisions")? {
        requires.revisions = items.iter().try_fold(Revisions::NONE, |set, item| {
            revisions(item).map(|more| set.union(more))
        })?;
    }
    if let Some(items) = choices(fields, "transports")? {
        let known = TransportKind::ALL.map(|kind| (kind.name(), kind));
        requires.transports = items
            .iter()
            .map(|item| item.choice("transport", &known))
            .collect::<Result<_>>()?;
    }
    Ok(requires)
}

pub(super) fn environment(fields: Fields<'_>, variables: &mut Declared) -> Result<Environment> {
    let members = fields.read("env", Node::members)?.unwrap_or_default();
    members
        .iter()
        .map(|member| Ok((variables.text(&member.key)?, variables.text(&member.value)?)))
        .collect()
}

/// The pattern under `expect`, for an object that has these members.
pub(super) fn expected(
    step: Fields<'_>,
    members: &[&str],
    variables: &mut Declared,
) -> Result<Option<Pattern>> {
    step.read("expect", |node| node.fields(members))?;
    variables.pattern(step, "expect")
}
