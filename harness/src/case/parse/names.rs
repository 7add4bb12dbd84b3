//! The names that earlier steps have given to servers, requests and commands.

use std::collections::BTreeSet;

use crate::case::MAIN;
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::text;

#[derive(Default)]
pub(super) struct Names {
    servers: BTreeSet<String>,
    requests: BTreeSet<String>,
    commands: BTreeSet<String>,
    /// Whether a step is left to start `main`. `None` until a step has done something with that.
    step_starts_main: Option<bool>,
}

impl Names {
    pub(super) fn new(has_main: bool) -> Self {
        let mut names = Self::default();
        if has_main {
            names.servers.insert(MAIN.to_owned());
        }
        names
    }

    /// Whether starting `main` is the first thing that the steps do with it.
    pub(super) fn step_starts_main(&self) -> bool {
        self.step_starts_main == Some(true)
    }

    pub(super) fn declare_server(&mut self, node: &Node) -> Result<String> {
        let name = self.free_name(node)?;
        if name == MAIN {
            self.step_starts_main.get_or_insert(true);
        }
        self.servers.insert(name.clone());
        Ok(name)
    }

    pub(super) fn declare_request(&mut self, node: &Node) -> Result<String> {
        let name = self.free_name(node)?;
        self.requests.insert(name.clone());
        Ok(name)
    }

    pub(super) fn declare_command(&mut self, node: &Node) -> Result<String> {
        let name = node.as_str()?.to_owned();
        if self.servers.contains(&name) || self.requests.contains(&name) {
            let cause = format!("a server or a request is called `{name}` already");
            return Err(node.error(cause, "choose another name"));
        }
        self.commands.insert(name.clone());
        Ok(name)
    }

    fn free_name(&self, node: &Node) -> Result<String> {
        if let Some(name) = self.command(node) {
            let cause = format!("a command is called `{name}` already");
            return Err(node.error(cause, "choose another name"));
        }
        Ok(node.as_str()?.to_owned())
    }

    pub(super) fn server(&mut self, node: &Node) -> Result<String> {
        let name = known_name(node, "server", &self.servers, "start")?;
        if name == MAIN {
            self.step_starts_main.get_or_insert(false);
        }
        Ok(name)
    }

    /// The server that a step talks to.
    pub(super) fn on(&mut self, step: Fields<'_>) -> Result<String> {
        if let Some(node) = step.get("on") {
            return self.server(node);
        }
        if !self.servers.contains(MAIN) {
            let fix = "name a server with \"on\"";
            return Err(step.node.error("this case has no `main` server", fix));
        }
        self.step_starts_main.get_or_insert(false);
        Ok(MAIN.to_owned())
    }

    pub(super) fn request(&self, node: &Node) -> Result<String> {
        known_name(node, "request", &self.requests, "as")
    }

    /// The name in `node`, if it is that of a background command.
    pub(super) fn command(&self, node: &Node) -> Option<String> {
        self.commands.get(node.as_str().ok()?).cloned()
    }
}

/// The name in `node`, provided that it is one of `known`.
fn known_name(
    node: &Node,
    what: &str,
    known: &BTreeSet<String>,
    how_to_add: &str,
) -> Result<String> {
    let name = node.as_str()?;
    if known.contains(name) {
        return Ok(name.to_owned());
    }
    let fix = match text::nearest(name, known.iter().map(String::as_str), 1).first() {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("add an earlier step with \"{how_to_add}\": \"{name}\""),
    };
    Err(node.error(format!("no {what} is called `{name}`"), fix))
}
