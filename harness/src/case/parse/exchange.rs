//! Reading the steps that send and receive messages.

use super::Parser;
use crate::case::{Action, Chunk, ReceiveStep, RequestStep, Wait, WriteStep};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::Template;
use crate::protocol::ListKind;

/// Padding is built in memory.
const MAX_PAD: usize = 1 << 28;

pub(super) fn list_kind(node: &Node) -> Result<ListKind> {
    node.choice("list", &ListKind::ALL.map(|kind| (kind.name(), kind)))
}

impl Parser {
    pub(super) fn request(&mut self, method: &Node, fields: Fields<'_>) -> Result<Action> {
        let (method, params) = (self.text(method)?, self.template(fields, "params")?);
        self.exchange(method, params, false, fields)
    }

    pub(super) fn call(&mut self, tool: &Node, fields: Fields<'_>) -> Result<Action> {
        self.calls_tools = true;
        let key = |name: &str| Template::Literal(name.into());
        let arguments = fields.read("arguments", |node| {
            Template::parse_object(node, &mut self.variables)
        })?;
        let mut params = vec![
            (key("name"), self.text(tool)?),
            (
                key("arguments"),
                arguments.unwrap_or(Template::Object(Vec::new())),
            ),
        ];
        fields.read("params", Node::members)?;
        if let Some(Template::Object(more)) = self.template(fields, "params")? {
            params.extend(more);
        }
        self.exchange(
            key("tools/call"),
            Some(Template::Object(params)),
            true,
            fields,
        )
    }

    fn exchange(
        &mut self,
        method: Template,
        params: Option<Template>,
        is_call: bool,
        fields: Fields<'_>,
    ) -> Result<Action> {
        let name = fields.read("as", |node| self.declare_request(node))?;
        let wait = fields.read("wait", |node| match name {
            Some(_) => Err(node.error(
                "a request with `as` never waits",
                "remove `wait`, and add an `await` step",
            )),
            None => node.choice(
                "wait",
                &[
                    ("reply", Wait::Watchdog),
                    ("fence", Wait::Fence),
                    ("no", Wait::No),
                ],
            ),
        })?;
        Ok(Action::Request(Box::new(RequestStep {
            on: self.on(fields)?,
            method,
            params,
            is_call,
            id: self.template(fields, "id")?,
            meta: fields.flag("meta", true)?,
            split: fields.read("split", Node::as_count)?,
            pad: fields.read("pad", |node| match node.as_count()? {
                length @ ..=MAX_PAD => Ok(length),
                _ => Err(node.error(
                    "too much padding",
                    format!("pad to at most {MAX_PAD} bytes"),
                )),
            })?,
            wait: wait.unwrap_or(if name.is_some() {
                Wait::No
            } else {
                Wait::Watchdog
            }),
            name,
            expect: self.expect(fields)?,
        })))
    }

    pub(super) fn notify(&mut self, method: &Node, fields: Fields<'_>) -> Result<Action> {
        Ok(Action::Notify {
            on: self.on(fields)?,
            method: self.text(method)?,
            params: self.template(fields, "params")?,
        })
    }

    pub(super) fn list(&mut self, kind: &Node, fields: Fields<'_>) -> Result<Action> {
        Ok(Action::List {
            on: self.on(fields)?,
            kind: list_kind(kind)?,
            expect: self.pattern(fields, "expect")?,
        })
    }

    pub(super) fn write(&mut self, chunks: &Node, fields: Fields<'_>) -> Result<Action> {
        if chunks.one_or_many().is_empty() {
            return Err(chunks.error(
                "there is nothing to write",
                "give a string, or an array of them",
            ));
        }
        if let Some(command) = self.command(fields.get("on")) {
            return self.feed(command, chunks, fields);
        }
        let names = fields.get("as").map(Node::one_or_many).unwrap_or_default();
        Ok(Action::Write(WriteStep {
            on: self.on(fields)?,
            chunks: chunks
                .one_or_many()
                .iter()
                .map(|chunk| self.chunk(chunk))
                .collect::<Result<_>>()?,
            names: names
                .iter()
                .map(|name| self.declare_request(name))
                .collect::<Result<_>>()?,
            expect: self.expect(fields)?,
        }))
    }

    pub(super) fn chunk(&mut self, node: &Node) -> Result<Chunk> {
        if node.scalar().is_some() {
            return self.text(node).map(Chunk::Text);
        }
        let hex = node.fields(&["hex"])?.require("hex")?;
        let digits: Option<Vec<u32>> = hex
            .as_str()?
            .chars()
            .filter(|c| *c != ' ')
            .map(|c| c.to_digit(16))
            .collect();
        match digits {
            Some(digits) if digits.len() % 2 == 0 => Ok(Chunk::Bytes(
                digits
                    .chunks(2)
                    .map(|pair| (pair[0] * 16 + pair[1]) as u8)
                    .collect(),
            )),
            _ => Err(hex.error(
                "not hexadecimal bytes",
                r#"write two digits for each byte, such as "ff fe 0a""#,
            )),
        }
    }

    pub(super) fn await_reply(&mut self, name: &Node, fields: Fields<'_>) -> Result<Action> {
        if let Some(command) = self.command(Some(name)) {
            return self.finish(command, None, fields);
        }
        Ok(Action::Await {
            name: self.request_name(name)?,
            expect: self.expect(fields)?,
        })
    }

    pub(super) fn cancel(&mut self, name: &Node, _: Fields<'_>) -> Result<Action> {
        Ok(Action::Cancel {
            name: self.request_name(name)?,
        })
    }

    pub(super) fn order(&mut self, names: &Node, _: Fields<'_>) -> Result<Action> {
        match names.as_array()? {
            [] | [_] => Err(names.error(
                "an order needs two requests or more",
                "name them, the one answered first in front",
            )),
            names => names
                .iter()
                .map(|name| self.request_name(name))
                .collect::<Result<_>>()
                .map(Action::Order),
        }
    }

    pub(super) fn receive(&mut self, method: &Node, fields: Fields<'_>) -> Result<Action> {
        Ok(Action::Receive(ReceiveStep {
            on: self.on(fields)?,
            method: self.text(method)?,
            params: self.pattern(fields, "params")?,
            before: fields.read("before", |name| self.request_name(name))?,
        }))
    }

    pub(super) fn fence(&mut self, server: &Node, fields: Fields<'_>) -> Result<Action> {
        Ok(Action::Fence {
            on: self.server(server)?,
            expect: self.pattern(fields, "expect")?,
        })
    }
}
