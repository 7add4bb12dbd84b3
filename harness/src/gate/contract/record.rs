//! Recording a contract, without its secrets.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::file::{ERAS, FORMAT, SAME};
use super::masked::STAND_IN;
use super::{Contract, Items, KINDS, Offer, newest_in, normal};
use crate::json::{self, Packed};
use crate::protocol::{Era, ListKind, ServerInfo};
use crate::{secrets, text};

#[derive(Serialize)]
struct File<'a> {
    format: usize,
    eras: BTreeMap<&'a str, BTreeMap<&'a str, Member<'a>>>,
}

/// A member of an era's entry. Lists are written item by item, so that none is ever parsed whole.
#[derive(Serialize)]
#[serde(untagged)]
enum Member<'a> {
    Text(&'a str),
    Object(Packed),
    List(&'a Items),
}

impl Contract {
    /// Takes the newest revision of each era. Fails, saying why, if one cannot be recorded in full.
    pub(crate) fn record(server_infos: &[ServerInfo]) -> Result<Self, String> {
        let mut eras = BTreeMap::new();
        for era in ERAS {
            if let Some(server_info) = newest_in(era, server_infos) {
                eras.insert(era, record_offer(server_info)?);
            }
        }
        if eras.is_empty() {
            return Err("the server could not be opened".to_owned());
        }
        Ok(Self { eras })
    }

    /// Takes over the eras that this contract lacks.
    pub(crate) fn keep_other_eras(&mut self, earlier: Self) {
        for (era, offer) in earlier.eras {
            self.eras.entry(era).or_insert(offer);
        }
    }

    /// One line for each era.
    pub(crate) fn describe(&self) -> Vec<String> {
        let line = |offer: &Offer| {
            let counts = KINDS.map(|kind| text::count(offer.lists[&kind].len(), kind.noun()));
            format!("{}: {}", offer.revision, counts.join(", "))
        };
        self.eras.values().map(line).collect()
    }

    pub(crate) fn render(&self) -> String {
        let mut eras = BTreeMap::new();
        for (era, offer) in &self.eras {
            let mut entry = BTreeMap::from([
                ("revision", Member::Text(offer.revision.as_str())),
                ("serverInfo", Member::Object(Packed::new(&offer.info))),
                (
                    "capabilities",
                    Member::Object(Packed::new(&offer.capabilities)),
                ),
            ]);
            let legacy = self.eras.get(&Era::Legacy).filter(|_| *era != Era::Legacy);
            for (kind, items) in &offer.lists {
                let is_repeat = legacy.is_some_and(|legacy| legacy.lists[kind] == *items);
                let member = if is_repeat && !items.is_empty() {
                    Member::Text(SAME)
                } else {
                    Member::List(items)
                };
                entry.insert(kind.member(), member);
            }
            eras.insert(era.name(), entry);
        }
        let file = File {
            format: FORMAT,
            eras,
        };
        serde_json::to_string_pretty(&file).expect("every key is a string") + "\n"
    }

    /// Replaces each secret, and gives a note for the user if there was one. Fails if two names would become one.
    pub(crate) fn mask(&mut self) -> Result<Option<String>, String> {
        let mut has_secret = false;
        for offer in self.eras.values_mut() {
            let before = offer.clone();
            offer.info = mask_value("", "", &offer.info)?;
            offer.capabilities = mask_value("", "", &offer.capabilities)?;
            for items in offer.lists.values_mut() {
                let mask_item = |name: &str, item: &Packed| {
                    mask_value("", name, &item.unpack()).map(|item| Packed::new(&item))
                };
                *items = mask_members(&*items, mask_item)?;
            }
            has_secret |= *offer != before;
        }
        Ok(has_secret.then(|| {
            format!("the server shows what looks like a secret. The contract has `{STAND_IN}` in its place, which fits any text")
        }))
    }
}

fn record_offer(server_info: &ServerInfo) -> Result<Offer, String> {
    let lists = KINDS.map(|kind| Ok((kind, record_list(server_info, kind)?)));
    Ok(Offer {
        revision: server_info.revision,
        info: normal::object(&server_info.implementation, None),
        capabilities: normal::object(&server_info.capabilities, None),
        lists: lists.into_iter().collect::<Result<_, String>>()?,
    })
}

fn record_list(server_info: &ServerInfo, kind: ListKind) -> Result<Items, String> {
    let (method, key) = (kind.method(), kind.key());
    let listed = server_info
        .list(kind)
        .map_err(|_| format!("{method} could not be read"))?;
    let mut items = Items::new();
    for item in listed {
        let item = &item.definition.unpack();
        let name = item[key]
            .as_str()
            .ok_or_else(|| format!("{method} holds {}, without a `{key}`", json::brief(item)))?;
        let twin = items.insert(
            name.to_owned(),
            Packed::new(&normal::object(item, Some(key))),
        );
        if twin.is_some_and(|twin| twin != items[name]) {
            let name = json::brief(&item[key]);
            return Err(format!("{method} holds two different items called {name}"));
        }
    }
    Ok(items)
}

fn mask(text: &str) -> String {
    secrets::replace(text, &secrets::spans(text), STAND_IN).into_owned()
}

fn mask_members<'a, T: 'a>(
    members: impl IntoIterator<Item = (&'a String, &'a T)>,
    mask_member: impl Fn(&str, &T) -> Result<T, String>,
) -> Result<BTreeMap<String, T>, String> {
    let mut masked = BTreeMap::new();
    for (name, member) in members {
        if masked
            .insert(mask(name), mask_member(name, member)?)
            .is_some()
        {
            return Err(format!(
                "two names differ only in a secret: `{}`",
                mask(name)
            ));
        }
    }
    Ok(masked)
}

/// `value` is the member `key` of an object, which is itself the member `owner`.
fn mask_value(owner: &str, key: &str, value: &Value) -> Result<Value, String> {
    Ok(match value {
        Value::String(text) if is_secret(owner, key, text) => STAND_IN.into(),
        Value::String(text) => mask(text).into(),
        Value::Array(items) => items
            .iter()
            .map(|item| mask_value(owner, key, item))
            .collect::<Result<_, _>>()?,
        Value::Object(members) => Value::from_iter(mask_members(members, |name, member| {
            mask_value(key, name, member)
        })?),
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
