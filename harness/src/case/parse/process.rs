//! Reading the steps that start and stop servers.

use super::expect::expect;
use super::names::Names;
use super::{keys, local};
use crate::case::{Action, Expect, StartStep, StopStep};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::Declared;
use crate::transport::StopBy;

pub(super) fn start(
    name: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    let name = names.declare_server(name)?;
    Ok(Action::Start(StartStep {
        name,
        args: variables.texts(fields, "args")?,
        env: keys::environment(fields, variables)?,
        open: fields.flag("open", true)?,
    }))
}

pub(super) fn open(
    name: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    fields.read("params", Node::members)?;
    Ok(Action::Open {
        on: names.server(name)?,
        params: variables.template(fields, "params")?,
        expect: expect(fields, variables)?.unwrap_or_else(Expect::any_result),
    })
}

pub(super) fn stop(
    name: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    let ways = [
        ("eof", StopBy::Eof),
        ("term", StopBy::Term),
        ("kill", StopBy::Kill),
    ];
    let by = fields
        .read("by", |node| node.choice("way to stop", &ways))?
        .unwrap_or(StopBy::Eof);
    if let Some(command) = names.command(name) {
        return local::finish(command, Some(by), fields, variables);
    }
    let name = names.server(name)?;
    let members = ["exited", "status", "stderr", "unanswered"];
    Ok(Action::Stop(StopStep {
        name,
        by,
        drain: fields.flag("drain", by == StopBy::Eof)?,
        expect: keys::expected(fields, &members, variables)?,
    }))
}
