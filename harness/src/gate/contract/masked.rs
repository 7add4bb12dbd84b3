//! Contracts that hold no secret.
//!
//! A secret is written as [`STAND_IN`], which fits any text when the contract is compared. Masking the live
//! server too would not do: what counts as a secret depends on the variables of each machine.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Items, Offer, normal};
use crate::json::Packed;
use crate::protocol::ServerInfo;

/// Unlike the mask of a report, this does not occur in Markdown.
pub(super) const STAND_IN: &str = "<masked secret>";

impl Offer {
    /// This offer with the server's own text wherever a masked text fits it.
    pub(super) fn unmasked(&self, server_info: &ServerInfo) -> Cow<'_, Self> {
        let mut items = self.lists.values().flatten();
        if !is_masked(&self.info)
            && !is_masked(&self.capabilities)
            && !items.any(|(name, item)| name.contains(STAND_IN) || item.text().contains(STAND_IN))
        {
            return Cow::Borrowed(self);
        }
        let lists = self.lists.iter().map(|(kind, items)| {
            let live = server_info.definitions(*kind).filter_map(|item| {
                let name = item[kind.key()].as_str()?.to_owned();
                Some((name, normal::object(&item, Some(kind.key()))))
            });
            let recorded = items.iter().map(|(name, item)| (name, item.unpack()));
            (*kind, pack(&fill(&recorded.collect(), &live.collect())))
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

fn pack(object: &Value) -> Items {
    let members = object.as_object().into_iter().flatten();
    members
        .map(|(name, item)| (name.clone(), Packed::new(item)))
        .collect()
}

fn is_masked(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(STAND_IN),
        Value::Array(items) => items.iter().any(is_masked),
        Value::Object(members) => members
            .iter()
            .any(|(name, member)| name.contains(STAND_IN) || is_masked(member)),
        _ => false,
    }
}

/// `recorded`, with each masked text replaced by the text that fits it at the same place in `live`.
fn fill(recorded: &Value, live: &Value) -> Value {
    match (recorded, live) {
        (Value::String(masked), Value::String(text)) if fits(masked, text) => live.clone(),
        (Value::Array(items), Value::Array(live)) if is_masked(recorded) => {
            // Most arrays are sorted, and another secret may sort elsewhere.
            let mut free: Vec<_> = live.iter().filter(|item| !items.contains(item)).collect();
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
            let mut free: Vec<_> = live
                .keys()
                .filter(|name| !members.contains_key(*name))
                .collect();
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
        middle
            .split(STAND_IN)
            .try_fold(inside, |rest, part| Some(rest.split_once(part)?.1))
    };
    rest().is_some()
}
