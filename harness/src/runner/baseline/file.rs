//! A baseline as it is stored.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::error::Result;
use crate::json::Node;
use crate::protocol::Revision;
use crate::verdict::Status;

const FORMAT: usize = 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Key {
    pub id: String,
    pub revision: Revision,
    pub subject: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Known {
    /// The worst that is excused.
    pub status: Status,
    /// The case whose traffic showed that a rule is broken.
    pub during: Option<String>,
    /// The user's own words.
    pub note: Option<String>,
}

pub(super) type Entries = BTreeMap<Key, Known>;

pub(super) fn read(path: &Path) -> Result<Entries> {
    let file = Node::read(path)?;
    file.check_format(FORMAT)?;
    let fields = file.fields(&["format", "known"])?;
    fields.require("format")?;
    let mut entries = Entries::new();
    for node in fields.require("known")?.as_array()? {
        let (key, known) = entry(node)?;
        if entries.insert(key, known).is_some() {
            return Err(node.error("this finding is listed twice", "remove one of the entries"));
        }
    }
    Ok(entries)
}

fn entry(node: &Node) -> Result<(Key, Known)> {
    let fields = node.fields(&["id", "revision", "subject", "status", "during", "note"])?;
    let revisions = Revision::ALL.map(|revision| (revision.as_str(), revision));
    let statuses = [Status::Fail, Status::Warn, Status::Advice].map(|one| (one.name(), one));
    let key = Key {
        id: fields.require("id")?.as_str()?.to_owned(),
        revision: fields.require("revision")?.choice("revision", &revisions)?,
        subject: fields.require("subject")?.as_str()?.to_owned(),
    };
    let status = fields.read("status", |node| node.choice("status", &statuses))?;
    let known = Known {
        status: status.unwrap_or(Status::Fail),
        during: fields.string("during")?,
        note: fields.string("note")?,
    };
    Ok((key, known))
}

/// One entry a line, so that a change is easy to review and to merge.
pub(super) fn render(entries: &Entries) -> String {
    let line = |(key, known): (&Key, &Known)| {
        let members = [
            ("id", Some(key.id.as_str())),
            ("revision", Some(key.revision.as_str())),
            ("subject", Some(key.subject.as_str())),
            ("status", Some(known.status.name())),
            ("during", known.during.as_deref()),
            ("note", known.note.as_deref()),
        ];
        let members: Vec<String> = (members.into_iter())
            .filter_map(|(name, text)| Some(format!("\"{name}\": {}", Value::from(text?))))
            .collect();
        format!("\n    {{ {} }}", members.join(", "))
    };
    let lines: Vec<String> = entries.iter().map(line).collect();
    crate::text::inert_json(&format!(
        "{{\n  \"format\": {FORMAT},\n  \"known\": [{}\n  ]\n}}\n",
        lines.join(",")
    ))
}
