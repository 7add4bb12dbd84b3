//! Contracts that hold no secret.
//!
//! A secret is written as [`STAND_IN`], which fits any text when the contract is compared. Masking the live
//! server too would not do: what counts as a secret depends on the variables of each machine.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Contract, Offer, normal};
use crate::protocol::ServerInfo;
use crate::secrets;

/// Unlike the mask of a report, this does not occur in Markdown.
const STAND_IN: &str = "<masked secret>";

impl Contract {
    /// Replaces each secret, and gives a note for the user if there was one. Fails if two names would become one.
    pub(crate) fn mask(&mut self) -> Result<Option<String>, String> {
        let mut has_secret = false;
        for offer in self.eras.values_mut() {
            let mut masked = |value: &Value| -> Result<Value, String> {
                let masked = mask_value("", "", value)?;
                has_secret |= masked != *value;
                Ok(masked)
            };
            offer.info = masked(&offer.info)?;
            offer.capabilities = masked(&offer.capabilities)?;
            for items in offer.lists.values_mut() {
                *items = into_members(masked(&std::mem::take(items).into())?);
            }
        }
        Ok(has_secret.then(|| {
            format!("the server shows what looks like a secret. The contract has `{STAND_IN}` in its place, which fits any text")
        }))
    }
}

impl Offer {
    /// This offer with the server's own text wherever a masked text fits it.
    pub(super) fn unmasked(&self, server_info: &ServerInfo) -> Cow<'_, Self> {
        let mut items = self.lists.values().flatten();
        if !is_masked(&self.info)
            && !is_masked(&self.capabilities)
            && !items.any(|(name, item)| name.contains(STAND_IN) || is_masked(item))
        {
            return Cow::Borrowed(self);
        }
        let lists = self.lists.iter().map(|(kind, items)| {
            let listed = server_info.list(*kind).into_iter().flatten();
            let live = listed.filter_map(|item| {
                let name = item[kind.key()].as_str()?;
                Some((name, normal::object(item, Some(kind.key()))))
            });
            (
                *kind,
                into_members(fill(&items.clone().into(), &live.collect())),
            )
        });
        Cow::Owned(Self {
            revision: self.revision,
            info: fill(
                &self.info,
                &normal::object(&server_info.implementation, None),
            ),
            capabilities: fill(&self.capabilities, &server_info.capabilities),
            lists: lists.collect(),
        })
    }
}

fn into_members(object: Value) -> Map<String, Value> {
    match object {
        Value::Object(members) => members,
        _ => Map::new(),
    }
}

/// `value` is the member `key` of an object, which is itself the member `owner`.
fn mask_value(owner: &str, key: &str, value: &Value) -> Result<Value, String> {
    let mask = |text| secrets::replace(text, &secrets::spans(text), STAND_IN).into_owned();
    Ok(match value {
        Value::String(text) if is_secret(owner, key, text) => STAND_IN.into(),
        Value::String(text) => mask(text).into(),
        Value::Array(items) => (items.iter())
            .map(|item| mask_value(owner, key, item))
            .collect::<Result<_, _>>()?,
        Value::Object(members) => {
            let mut masked = Map::new();
            for (name, member) in members {
                let member = mask_value(key, name, member)?;
                if masked.insert(mask(name), member).is_some() {
                    return Err(format!(
                        "two names differ only in a secret: `{}`",
                        mask(name)
                    ));
                }
            }
            masked.into()
        }
        other => other.clone(),
    })
}

/// A schema gives the value of an argument such as `api_key` under one of these keywords.
fn is_secret(owner: &str, key: &str, text: &str) -> bool {
    match key {
        "default" | "const" | "enum" | "examples" => {
            secrets::is_secret_member(owner, text) && secrets::is_token(text)
        }
        _ => secrets::is_secret_member(key, text),
    }
}

fn is_masked(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(STAND_IN),
        Value::Array(items) => items.iter().any(is_masked),
        Value::Object(members) => {
            (members.iter()).any(|(name, member)| name.contains(STAND_IN) || is_masked(member))
        }
        _ => false,
    }
}

/// `recorded`, with each masked text replaced by the text that fits it at the same place in `live`.
fn fill(recorded: &Value, live: &Value) -> Value {
    match (recorded, live) {
        (Value::String(masked), Value::String(text)) if fits(masked, text) => live.clone(),
        (Value::Array(items), Value::Array(live)) if is_masked(recorded) => {
            // Most arrays are sorted, and another secret may sort elsewhere.
            let mut free = Vec::from_iter(live.iter().filter(|item| !items.contains(item)));
            let mut filled = |item: &Value| {
                if !is_masked(item) || free.is_empty() {
                    return item.clone();
                }
                let equal = free.iter().position(|live| fill(item, live) == **live);
                fill(item, free.remove(equal.unwrap_or(0)))
            };
            items.iter().map(&mut filled).collect()
        }
        (Value::Object(members), Value::Object(live)) => {
            let mut free = Vec::from_iter(live.keys().filter(|name| !members.contains_key(*name)));
            let mut filled = Map::new();
            for (name, member) in members {
                let fitting = || (0..free.len()).filter(|at| fits(name, free[*at]));
                let is_equal = |at: &usize| fill(member, &live[free[*at]]) == live[free[*at]];
                let found = fitting().find(is_equal).or_else(|| fitting().next());
                let name = found.map_or(name, |at| free.remove(at));
                let member = fill(member, live.get(name).unwrap_or(&Value::Null));
                filled.insert(name.clone(), member);
            }
            filled.into()
        }
        _ => recorded.clone(),
    }
}

/// Whether `masked` has a stand-in, and is `text` with anything in the place of each.
fn fits(masked: &str, text: &str) -> bool {
    let rest = || {
        let (start, others) = masked.split_once(STAND_IN)?;
        let (middle, end) = others.rsplit_once(STAND_IN).unwrap_or(("", others));
        let inside = text.strip_prefix(start)?.strip_suffix(end)?;
        (middle.split(STAND_IN)).try_fold(inside, |rest, part| Some(rest.split_once(part)?.1))
    };
    rest().is_some()
}
