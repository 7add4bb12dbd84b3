//! Reading what a request expects.

use super::keys;
use crate::case::{Expect, ExpectedOutcome, OutcomeKind};
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::Declared;

const KINDS: [&str; 5] = ["result", "payload", "error", "silence", "closed"];

pub(super) fn expect(step: Fields<'_>, variables: &mut Declared) -> Result<Option<Expect>> {
    step.read("expect", |node| {
        let fields = node.fields(&[&KINDS[..], &["anyOf", "notifications"]].concat())?;
        let outcomes = match fields.get("anyOf") {
            None => vec![outcome(fields, variables)?],
            Some(node) => choices(fields, node, variables)?,
        };
        Ok(Expect {
            outcomes,
            notifications: variables.pattern(fields, "notifications")?,
        })
    })
}

fn choices(
    expect: Fields<'_>,
    choices: &Node,
    variables: &mut Declared,
) -> Result<Vec<ExpectedOutcome>> {
    if let Some(stray) = KINDS.iter().find_map(|kind| expect.get(kind)) {
        return Err(stray.error(
            "`anyOf` already lists the outcomes",
            "move this into one of them",
        ));
    }
    if choices.as_array()?.is_empty() {
        return Err(choices.error(
            "no outcome is acceptable",
            r#"list at least one, such as {"result": {}}"#,
        ));
    }
    expect.each("anyOf", |choice| {
        outcome(
            choice.fields(&[&KINDS[..], &["skip", "level", "finding"]].concat())?,
            variables,
        )
    })
}

fn outcome(fields: Fields<'_>, variables: &mut Declared) -> Result<ExpectedOutcome> {
    let (result, payload) = (
        variables.pattern(fields, "result")?,
        variables.pattern(fields, "payload")?,
    );
    let mut kinds = Vec::new();
    if result.is_some() || payload.is_some() {
        kinds.push(OutcomeKind::Result { result, payload });
    }
    kinds.extend(variables.pattern(fields, "error")?.map(OutcomeKind::Error));
    for (name, kind) in [
        ("silence", OutcomeKind::Silence),
        ("closed", OutcomeKind::Closed),
    ] {
        match fields.get(name) {
            Some(flag) if flag.as_bool()? => kinds.push(kind),
            Some(flag) => {
                return Err(flag.error(format!("`{name}` takes only `true`"), "remove it"));
            }
            None => {}
        }
    }
    if kinds.len() > 1 {
        return Err(fields.node.error(
            "a request has only one outcome",
            "list the acceptable ones under `anyOf`",
        ));
    }
    let is_graded = fields.get("level").or(fields.get("finding")).is_some();
    let finding = if is_graded {
        Some((
            keys::level(fields.require("level")?)?,
            fields.require("finding")?.as_str()?.to_owned(),
        ))
    } else {
        None
    };
    Ok(ExpectedOutcome {
        line: Some(fields.node.line()),
        kind: kinds.pop().unwrap_or(OutcomeKind::Result {
            result: None,
            payload: None,
        }),
        skip: fields.string("skip")?,
        finding,
    })
}
