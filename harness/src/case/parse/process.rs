//! Reading the steps that start and stop servers.

use super::Parser;
use crate::case::{Action, Expect, MAIN, StartStep, StopStep};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::transport::StopBy;

impl Parser {
    pub(super) fn start(&mut self, name: &Node, fields: Fields<'_>) -> Result<Action> {
        let name = self.free_name(name)?;
        if name == MAIN {
            self.takes_main.get_or_insert(true);
        }
        self.servers.insert(name.clone());
        self.launches = true;
        Ok(Action::Start(StartStep {
            name,
            args: self.words(fields, "args")?,
            env: self.environment(fields)?,
            open: fields.flag("open", true)?,
        }))
    }

    pub(super) fn open(&mut self, name: &Node, fields: Fields<'_>) -> Result<Action> {
        fields.read("params", Node::members)?;
        Ok(Action::Open {
            on: self.server(name)?,
            params: self.template(fields, "params")?,
            expect: self.expect(fields)?.unwrap_or_else(Expect::any_result),
        })
    }

    pub(super) fn stop(&mut self, name: &Node, fields: Fields<'_>) -> Result<Action> {
        let ways = [
            ("eof", StopBy::Eof),
            ("term", StopBy::Term),
            ("kill", StopBy::Kill),
        ];
        let by = fields
            .read("by", |node| node.choice("way to stop", &ways))?
            .unwrap_or(StopBy::Eof);
        if let Some(command) = self.command(Some(name)) {
            return self.finish(command, Some(by), fields);
        }
        let name = self.server(name)?;
        self.stops_main |= name == MAIN;
        fields.read("expect", |node| {
            node.fields(&["exited", "status", "stderr", "unanswered"])
        })?;
        Ok(Action::Stop(StopStep {
            name,
            by,
            drain: fields.flag("drain", by == StopBy::Eof)?,
            expect: self.pattern(fields, "expect")?,
        }))
    }

    pub(super) fn restart(&mut self, name: &Node, _: Fields<'_>) -> Result<Action> {
        let name = self.server(name)?;
        self.stops_main |= name == MAIN;
        self.launches = true;
        Ok(Action::Restart { name })
    }
}
