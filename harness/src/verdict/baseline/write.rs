//! Writing a baseline back, with its comments.

use std::collections::HashMap;

use serde_json::Value;

use super::comments::Comments;
use super::{Baseline, Entries, Key, Known};
use crate::error::Result;
use crate::files::{self, Existing};

impl Baseline {
    pub(crate) fn write(&self, entries: &Entries) -> Result<()> {
        let contents = render(entries, &self.comments);
        files::write_atomically(&self.path, contents.as_bytes(), Existing::Replace)
    }
}

/// One entry a line, so that a change is easy to review and to merge.
fn render(entries: &Entries, comments: &Comments) -> String {
    // Sorting would part a heading from the entries below it, so a commented list keeps its order.
    let mut positions = comments.positions();
    let mut rows: Vec<Option<String>> = vec![None; comments.entries.len()];
    for (key, known) in entries {
        let old = positions
            .get_mut(&without_step(key))
            .filter(|old| comments.any_among_entries() && !old.is_empty());
        match old {
            Some(old) => rows[old.remove(0)] = Some(render_entry(key, known)),
            None => rows.push(Some(render_entry(key, known))),
        }
    }
    let mut lines = Vec::new();
    let last = rows.iter().rposition(Option::is_some);
    for (position, row) in rows.into_iter().enumerate() {
        let (above, beside) = match comments.entries.get(position) {
            Some((_, above, beside)) => (above.as_slice(), beside.as_slice()),
            None => Default::default(),
        };
        lines.extend(above.iter().cloned());
        let row = row.map(|row| row + if Some(position) == last { "" } else { "," });
        let line = row
            .into_iter()
            .chain(beside.iter().cloned())
            .collect::<Vec<_>>()
            .join(" ");
        if !line.is_empty() {
            lines.push(line);
        }
    }
    let needs_format_2 = |(key, known): (&Key, &Known)| key.step.is_some() || known.found.is_some();
    let format = 1 + usize::from(entries.iter().any(needs_format_2));
    let header: String = comments.header.iter().map(|it| format!("{it}\n")).collect();
    let lines = lines.iter().chain(&comments.footer);
    let list: String = lines.map(|line| format!("    {line}\n")).collect();
    format!("{header}{{\n  \"format\": {format},\n  \"known\": [\n{list}  ]\n}}\n")
}

fn render_entry(key: &Key, known: &Known) -> String {
    let members: [(&str, Value); 8] = [
        ("id", key.id.as_str().into()),
        ("revision", key.revision.as_str().into()),
        ("subject", key.subject.as_str().into()),
        ("step", key.step.into()),
        (
            "found",
            match known.found.as_deref() {
                Some([only]) => only.as_str().into(),
                all => all.into(),
            },
        ),
        ("status", known.status.name().into()),
        ("during", known.during.as_deref().into()),
        ("note", known.note.as_deref().into()),
    ];
    let members: Vec<String> = members
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| format!("\"{name}\": {value}"))
        .collect();
    crate::text::inert_json(&format!("{{ {} }}", members.join(", ")))
}

impl Comments {
    /// The place in the old file of each entry, by all of its key but the step, which an update may add.
    fn positions(&self) -> HashMap<Key, Vec<usize>> {
        let mut positions: HashMap<Key, Vec<usize>> = HashMap::new();
        for (position, (key, ..)) in self.entries.iter().enumerate() {
            positions
                .entry(without_step(key))
                .or_default()
                .push(position);
        }
        positions
    }

    fn any_among_entries(&self) -> bool {
        self.entries
            .iter()
            .any(|(_, above, beside)| !above.is_empty() || !beside.is_empty())
    }
}

fn without_step(key: &Key) -> Key {
    Key {
        step: None,
        ..key.clone()
    }
}
