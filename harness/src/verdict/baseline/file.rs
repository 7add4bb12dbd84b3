//! Reading a baseline.

use std::path::Path;

use super::comments::Comments;
use super::{Baseline, Entries, Key, Known};
use crate::error::{Error, Result};
use crate::files;
use crate::json::Node;
use crate::protocol::Revision;
use crate::verdict::Status;

/// Format 2 adds `step` and `found`. A file that needs neither is written as format 1.
const FORMAT: usize = 2;

impl Baseline {
    /// Refuses, before anything is launched, a file that cannot be read or cannot be updated.
    pub(crate) fn open(path: &Path, is_updated: bool) -> Result<Self> {
        if is_updated {
            files::require_writable(path)?;
        }
        let (entries, comments) = match (path.exists(), is_updated) {
            (true, _) => read(&Node::read(path)?)?,
            (false, true) => Default::default(),
            (false, false) => {
                return Err(Error::new(
                    format!("the baseline {} does not exist", path.display()),
                    "write it with `mcp-conform run --baseline FILE --update-baseline`",
                ));
            }
        };
        Ok(Self {
            path: path.to_owned(),
            entries,
            comments,
            is_updated,
        })
    }
}

fn read(file: &Node) -> Result<(Entries, Comments)> {
    file.check_format(FORMAT)?;
    let fields = file.fields(&["format", "known"])?;
    fields.require("format")?;
    let list = fields.require("known")?;
    let (mut entries, mut places) = (Entries::new(), Vec::new());
    for node in list.as_array()? {
        let (key, known) = entry(node)?;
        places.push((key.clone(), node.span()));
        if entries.insert(key, known).is_some() {
            return Err(node.error("this finding is listed twice", "remove one of the entries"));
        }
    }
    let comments = Comments::read(file.file_text(), list.span().start, places);
    Ok((entries, comments))
}

fn entry(node: &Node) -> Result<(Key, Known)> {
    let fields = node.fields(&[
        "id", "revision", "subject", "step", "found", "status", "during", "note",
    ])?;
    let revisions = Revision::ALL.map(|revision| (revision.as_str(), revision));
    let statuses = [Status::Fail, Status::Warn, Status::Advice].map(|one| (one.name(), one));
    let key = Key {
        id: fields.require("id")?.as_str()?.to_owned(),
        revision: fields.require("revision")?.choice("revision", &revisions)?,
        subject: fields.require("subject")?.as_str()?.to_owned(),
        step: fields.read("step", Node::as_count)?,
    };
    let status = fields.read("status", |node| node.choice("status", &statuses))?;
    let known = Known {
        status: status.unwrap_or(Status::Fail),
        found: fields.read("found", |node| {
            node.one_or_many()
                .iter()
                .map(|part| Ok(part.as_str()?.to_owned()))
                .collect()
        })?,
        during: fields.string("during")?,
        note: fields.string("note")?,
    };
    Ok((key, known))
}
