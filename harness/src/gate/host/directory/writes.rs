//! Hints that a tool's writes contradict. Each function takes its annotations, and says what is wrong.

use std::collections::BTreeSet;

use serde_json::Value;

/// What probing has seen one tool do.
#[derive(Debug, Default)]
pub(crate) struct Writes {
    /// The finding that it writes although it declares `readOnlyHint`.
    pub though_read_only: Option<String>,
    /// A file in its scratch folders that changed during a call, which may be a cache or a log.
    pub file: Option<String>,
    pub effect: Option<Effect>,
    /// Those of its requests upstream.
    pub methods: BTreeSet<String>,
}

/// What it did to a record that was there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Deleted,
    Overwrote,
    /// A reader lost some of the record's text, but the tool's name does not say that it should.
    Displaced,
}

pub(super) fn though_read_only(_: &Value, writes: &Writes) -> Option<String> {
    writes
        .though_read_only
        .as_ref()
        .map(|finding| format!("writes ({finding})"))
}

pub(super) fn file_though_read_only(hints: &Value, writes: &Writes) -> Option<String> {
    let file = writes
        .file
        .as_ref()
        .filter(|_| hints["readOnlyHint"] == true)?;
    Some(format!(
        "declares `readOnlyHint`, but the file `{file}` changed while it ran"
    ))
}

pub(super) fn modifies_or_deletes(hints: &Value, writes: &Writes) -> Option<String> {
    unmarked(
        hints,
        writes,
        &[Effect::Deleted, Effect::Overwrote],
        &["DELETE", "PATCH"],
    )
}

pub(super) fn deletes_or_overwrites(hints: &Value, writes: &Writes) -> Option<String> {
    unmarked(
        hints,
        writes,
        &[Effect::Deleted, Effect::Overwrote],
        &["DELETE"],
    )
}

/// A PUT may create, and a PATCH may only add.
pub(super) fn may_overwrite(hints: &Value, writes: &Writes) -> Option<String> {
    unmarked(hints, writes, &[Effect::Displaced], &["PUT", "PATCH"])
}

fn unmarked(
    hints: &Value,
    writes: &Writes,
    effects: &[Effect],
    methods: &[&str],
) -> Option<String> {
    if hints["destructiveHint"] == true {
        return None;
    }
    let deed = match writes.effect.filter(|effect| effects.contains(effect)) {
        Some(Effect::Deleted) => "deleted a record".to_owned(),
        Some(Effect::Overwrote) => "overwrote a record's text".to_owned(),
        Some(Effect::Displaced) => "made a record's text disappear from a result".to_owned(),
        None => {
            let method = methods.iter().find(|it| writes.methods.contains(**it))?;
            format!("sent a {method} request")
        }
    };
    Some(match hints["destructiveHint"].as_bool() {
        Some(_) => format!("{deed}, but has `destructiveHint: false`"),
        None => format!("{deed}, but does not set `destructiveHint`"),
    })
}

#[cfg(feature = "probe")]
#[test]
fn the_directories_differ_on_a_patch_and_agree_on_the_rest() {
    use super::{Directories, Directory};
    use crate::protocol::{Level, Revision, TransportKind};

    let levels = |method: &str, is_marked: bool| {
        let writes = Writes {
            methods: [method.to_owned()].into(),
            ..Writes::default()
        };
        let tool = serde_json::json!({"name": "a", "annotations": {"destructiveHint": is_marked}});
        let both = Directories {
            named: vec![Directory::Claude, Directory::OpenAi],
            server_json: None,
        };
        let mut notes = crate::rules::Notes::new(
            Revision::V2025_11_25,
            TransportKind::Stdio,
            Default::default(),
        );
        both.judge_writes(&tool, &writes, &mut notes);
        notes
            .violations
            .iter()
            .map(|(_, it)| it.level)
            .collect::<Vec<_>>()
    };
    assert_eq!(levels("DELETE", false), [Level::Must; 2]);
    assert_eq!(levels("PATCH", false), [Level::Must, Level::Advice]);
    assert_eq!(levels("PUT", false), [Level::Advice; 2]);
    assert_eq!([levels("POST", false), levels("DELETE", true)], [[]; 2]);
}
