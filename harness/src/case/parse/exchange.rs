//! Reading the steps that send and receive messages.

use super::expect::expect;
use super::local;
use super::names::Names;
use crate::case::{Action, Chunk, ReceiveStep, RequestStep, Wait, WriteStep};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::{Declared, Template};
use crate::protocol::ListKind;

/// Padding is built in memory.
const MAX_PAD: usize = 1 << 28;

const WAITS: [(&str, Wait); 3] = [
    ("reply", Wait::Watchdog),
    ("fence", Wait::Fence),
    ("no", Wait::No),
];

pub(super) fn list_kind(node: &Node) -> Result<ListKind> {
    node.choice("list", &ListKind::ALL.map(|kind| (kind.name(), kind)))
}

pub(super) fn request(
    method: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    let (method, params) = (
        variables.text(method)?,
        variables.template(fields, "params")?,
    );
    exchange(method, params, false, fields, variables, names)
}

pub(super) fn call(
    tool: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    let key = |name: &str| Template::Literal(name.into());
    let arguments = fields.read("arguments", |node| Template::parse_object(node, variables))?;
    let mut params = vec![
        (key("name"), variables.text(tool)?),
        (
            key("arguments"),
            arguments.unwrap_or(Template::Object(Vec::new())),
        ),
    ];
    fields.read("params", Node::members)?;
    if let Some(Template::Object(more)) = variables.template(fields, "params")? {
        params.extend(more);
    }
    let params = Some(Template::Object(params));
    exchange(key("tools/call"), params, true, fields, variables, names)
}

fn exchange(
    method: Template,
    params: Option<Template>,
    is_call: bool,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    let name = fields.read("as", |node| names.declare_request(node))?;
    let wait = match (fields.get("wait"), &name) {
        (Some(node), Some(_)) => {
            let fix = "remove `wait`, and add an `await` step";
            return Err(node.error("a request with `as` never waits", fix));
        }
        (Some(node), None) => node.choice("wait", &WAITS)?,
        (None, Some(_)) => Wait::No,
        (None, None) => Wait::Watchdog,
    };
    Ok(Action::Request(Box::new(RequestStep {
        on: names.on(fields)?,
        method,
        params,
        is_call,
        id: variables.template(fields, "id")?,
        meta: fields.flag("meta", true)?,
        split: fields.read("split", Node::as_count)?,
        pad: fields.read("pad", padding)?,
        wait,
        name,
        expect: expect(fields, variables)?,
    })))
}

fn padding(node: &Node) -> Result<usize> {
    let length = node.as_count()?;
    if length > MAX_PAD {
        let fix = format!("pad to at most {MAX_PAD} bytes");
        return Err(node.error("too much padding", fix));
    }
    Ok(length)
}

pub(super) fn notify(
    method: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    Ok(Action::Notify {
        on: names.on(fields)?,
        method: variables.text(method)?,
        params: variables.template(fields, "params")?,
    })
}

pub(super) fn list(
    kind: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    Ok(Action::List {
        on: names.on(fields)?,
        kind: list_kind(kind)?,
        expect: variables.pattern(fields, "expect")?,
    })
}

pub(super) fn write(
    chunks: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    if chunks.one_or_many().is_empty() {
        let fix = "give a string, or an array of them";
        return Err(chunks.error("there is nothing to write", fix));
    }
    if let Some(command) = fields.get("on").and_then(|on| names.command(on)) {
        return local::feed(command, chunks, fields, variables);
    }
    let given = fields.get("as").map(Node::one_or_many).unwrap_or_default();
    Ok(Action::Write(WriteStep {
        on: names.on(fields)?,
        chunks: self::chunks(chunks, variables)?,
        names: given
            .iter()
            .map(|name| names.declare_request(name))
            .collect::<Result<_>>()?,
        expect: expect(fields, variables)?,
    }))
}

pub(super) fn chunks(node: &Node, variables: &mut Declared) -> Result<Vec<Chunk>> {
    let chunk = |node: &Node| match node.scalar() {
        Some(_) => variables.text(node).map(Chunk::Text),
        None => bytes(node.fields(&["hex"])?.require("hex")?).map(Chunk::Bytes),
    };
    node.one_or_many().iter().map(chunk).collect()
}

fn bytes(hex: &Node) -> Result<Vec<u8>> {
    let digits = hex.as_str()?.chars().filter(|c| *c != ' ');
    let digits: Option<Vec<u32>> = digits.map(|c| c.to_digit(16)).collect();
    let Some(digits) = digits.filter(|digits| digits.len() % 2 == 0) else {
        let fix = r#"write two digits for each byte, such as "ff fe 0a""#;
        return Err(hex.error("not hexadecimal bytes", fix));
    };
    let pairs = digits.chunks(2);
    Ok(pairs.map(|pair| (pair[0] * 16 + pair[1]) as u8).collect())
}

pub(super) fn await_reply(
    name: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &Names,
) -> Result<Action> {
    if let Some(command) = names.command(name) {
        return local::finish(command, None, fields, variables);
    }
    Ok(Action::Await {
        name: names.request(name)?,
        expect: expect(fields, variables)?,
    })
}

pub(super) fn order(node: &Node, names: &Names) -> Result<Action> {
    if node.as_array()?.len() < 2 {
        let fix = "name them, the one answered first in front";
        return Err(node.error("an order needs two requests or more", fix));
    }
    let requests = node.as_array()?.iter().map(|name| names.request(name));
    Ok(Action::Order(requests.collect::<Result<_>>()?))
}

pub(super) fn receive(
    method: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    Ok(Action::Receive(ReceiveStep {
        on: names.on(fields)?,
        method: variables.text(method)?,
        params: variables.pattern(fields, "params")?,
        before: fields.read("before", |name| names.request(name))?,
    }))
}

pub(super) fn fence(
    server: &Node,
    fields: Fields<'_>,
    variables: &mut Declared,
    names: &mut Names,
) -> Result<Action> {
    Ok(Action::Fence {
        on: names.server(server)?,
        expect: variables.pattern(fields, "expect")?,
    })
}
