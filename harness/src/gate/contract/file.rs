//! Reading a contract.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Contract, KINDS, Offer};
use crate::error::Result;
use crate::json::{Node, Packed};
use crate::protocol::{Era, ListKind, Revision};

pub(super) const FORMAT: usize = 1;
pub(super) const ERAS: [Era; 2] = [Era::Legacy, Era::Modern];

/// Stands for a list of the modern era, so that a reviewer reads each change once.
pub(super) const SAME: &str = "same as legacy";

impl Contract {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::parse(&Node::read(path)?)
    }

    pub(super) fn parse(file: &Node) -> Result<Self> {
        file.check_format(FORMAT)?;
        let not_a_contract = |node: &Node, cause: &str| {
            node.error(cause, "write a contract with `mcp-conform snapshot`")
        };
        let (Some(_), Some(listed)) = (file.get("format"), file.get("eras")) else {
            let cause = "not a contract: it needs `format` and `eras`";
            return Err(not_a_contract(file, cause));
        };
        file.fields(&["format", "eras"])?;
        let fields = listed.fields(&ERAS.map(Era::name))?;
        let mut eras = BTreeMap::new();
        for era in ERAS {
            if let Some(node) = fields.get(era.name()) {
                eras.insert(era, Offer::parse(node, era, eras.get(&Era::Legacy))?);
            }
        }
        if eras.is_empty() {
            return Err(not_a_contract(listed, "the contract holds no era"));
        }
        Ok(Self { eras })
    }
}

impl Offer {
    fn parse(node: &Node, era: Era, legacy: Option<&Self>) -> Result<Self> {
        let own = ["revision", "serverInfo", "capabilities"];
        let fields = node.fields(&[own, KINDS.map(ListKind::member)].concat())?;
        let object = |node: &Node| node.members().map(|_| node.to_value());
        let revisions: Vec<(&str, Revision)> = era
            .revisions()
            .iter()
            .map(|revision| (revision.as_str(), revision))
            .collect();
        let revision = fields.require("revision")?;
        let revision = revision.choice(&format!("{} revision", era.name()), &revisions)?;
        let mut lists = BTreeMap::new();
        for kind in KINDS {
            let list = fields.require(kind.member())?;
            let items = match legacy.filter(|_| list.scalar().is_some_and(|word| word == SAME)) {
                Some(legacy) => legacy.lists[&kind].clone(),
                None => list
                    .members()?
                    .iter()
                    .map(|item| Ok((item.name().to_owned(), Packed::new(&object(&item.value)?))))
                    .collect::<Result<_>>()?,
            };
            lists.insert(kind, items);
        }
        Ok(Self {
            revision,
            info: object(fields.require("serverInfo")?)?,
            capabilities: object(fields.require("capabilities")?)?,
            lists,
        })
    }
}
