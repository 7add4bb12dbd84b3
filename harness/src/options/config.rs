//! `mcp-conform.json`. Each value is read by itself, so that an error can show its place.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Options, SPECS, Spec};
use crate::error::Result;
use crate::json::{Content, Node};

pub(crate) const FILE_NAME: &str = "mcp-conform.json";
pub(crate) const FORMAT: usize = 1;

/// The options of a configuration that is not written yet. The error says what to write instead.
#[cfg(feature = "cli")]
pub(crate) fn options_of(keys: &[(&str, Value)]) -> Result<Options, String> {
    let mut options = Options::default();
    for (key, value) in keys {
        let spec = SPECS.iter().find(|spec| spec.key == *key);
        (spec.expect("it is an option").field_mut)(&mut options).add_json(value)?;
    }
    Ok(options)
}

#[derive(Debug)]
pub(super) struct ConfigFile {
    pub path: PathBuf,
    root: Node,
}

impl ConfigFile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            root: Node::read(path)?,
        })
    }

    /// Empty for the current folder.
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// All its options, whichever command they are for.
    pub(super) fn options(&self) -> Result<Options> {
        if let Some(node) = self.root.get("format")
            && node.as_str().is_ok()
        {
            return Err(node.error(
                format!("`format` is the version of this file, which is {FORMAT}"),
                "choose a report with `report-format`",
            ));
        }
        self.root.check_format(FORMAT)?;
        let mut keys: Vec<&str> = SPECS.iter().map(|spec| spec.key.as_str()).collect();
        keys.extend(["format", "$schema"]);
        self.root.fields(&keys)?;

        let mut options = Options::default();
        for spec in SPECS.iter() {
            self.read_key(spec, &mut options)?;
        }
        Ok(options)
    }

    pub(super) fn read_key(&self, spec: &Spec, options: &mut Options) -> Result<()> {
        for (node, value) in self.values(spec) {
            let mut one = Options::default();
            let field = (spec.field_mut)(&mut one);
            field
                .add_json(&value)
                .map_err(|why| node.error(format!("not a valid `{}`", spec.key), why))?;
            field.anchor(self.folder());
            (spec.overlay)(options, &mut one);
        }
        Ok(())
    }

    /// The place of the first value of this key that holds `text`.
    pub(super) fn place_of(&self, spec: &Spec, text: &str) -> Option<&Node> {
        let mut nodes = self.values(spec).into_iter().map(|(node, _)| node);
        nodes.find(|node| node.to_value().to_string().contains(text))
    }

    /// Each value of a key: its place, and what the key would hold if that were its only one.
    fn values(&self, spec: &Spec) -> Vec<(&Node, Value)> {
        let Some(node) = self.root.get(&spec.key) else {
            return Vec::new();
        };
        let is_list = (spec.field)(&Options::default()).is_list();
        match &node.content {
            Content::Array(items) if is_list => items
                .iter()
                .map(|item| (item, json!([item.to_value()])))
                .collect(),
            Content::Object(members) if is_list => members
                .iter()
                .map(|member| {
                    (
                        &member.value,
                        json!({member.name(): member.value.to_value()}),
                    )
                })
                .collect(),
            _ => vec![(node, node.to_value())],
        }
    }
}
