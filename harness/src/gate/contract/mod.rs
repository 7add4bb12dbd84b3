//! Comparing a server with a snapshot of what it once offered.

mod change;
mod file;
mod masked;
mod normal;
mod offer;
#[cfg(feature = "cli")]
mod record;
mod schema;
#[cfg(all(test, feature = "cli"))]
mod tests;
mod tool;
mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use serde_json::Value;

use crate::json::Packed;
use crate::protocol::{Era, Level, ListKind, Revision, ServerInfo};
use crate::rules::{Notes, Rule};
use crate::run_log::Skip;
use crate::text;
use change::{Change, Impact};

pub(super) const RULES: &[&Rule] = &[&LISTS, &BREAKING, &UNCLASSIFIED, &COMPATIBLE, &VERSION];

/// The rules that `--contract` asks for.
pub(super) const COMPARISONS: &[&Rule] = &[&BREAKING, &UNCLASSIFIED, &COMPATIBLE, &VERSION];

/// Resources are left out: they are a server's data, not its interface.
pub(super) const KINDS: [ListKind; 3] = [ListKind::Tools, ListKind::Prompts, ListKind::Templates];

pub(crate) static LISTS: Rule = Rule::own(
    Level::Must,
    "contract/lists",
    "The prompts and resource templates that a contract covers can be listed",
    "repair the list's handler, or stop declaring its capability",
);
pub(super) static BREAKING: Rule = Rule::own(
    Level::Must,
    "contract/breaking",
    "What worked under the contract still works",
    "check that the right copy was launched, and restore what is gone; if the change is meant, record it with `mcp-conform snapshot --force`",
);
static UNCLASSIFIED: Rule = Rule::own(
    Level::Should,
    "contract/unclassified",
    "Every change since the contract is of a known kind",
    "judge whether it can break a caller, then record it with `mcp-conform snapshot --force`",
);
static COMPATIBLE: Rule = Rule::own(
    Level::Advice,
    "contract/compatible",
    "The contract holds all that the server offers",
    "record it with `mcp-conform snapshot --force`, so that it is guarded too",
);
static VERSION: Rule = Rule::own(
    Level::Should,
    "contract/version",
    "The version has risen as far as the changes call for",
    "raise the version in `serverInfo`; if it went backwards, a stale copy may be first on PATH",
);

/// What a server offered, in each era that it spoke.
#[derive(Debug)]
pub(crate) struct Contract {
    eras: BTreeMap<Era, Offer>,
}

#[derive(Clone, Debug, PartialEq)]
struct Offer {
    revision: Revision,
    info: Value,
    capabilities: Value,
    /// Each of [`KINDS`]: its items by their key, which they no longer hold.
    lists: BTreeMap<ListKind, Items>,
}

type Items = BTreeMap<String, Packed>;

impl Contract {
    pub(crate) const KINDS: [ListKind; 3] = KINDS;

    pub(super) fn judge(&self, server_info: &ServerInfo, notes: &mut Notes) {
        let era = server_info.revision.era();
        let Some(recorded) = self.eras.get(&era) else {
            let what = format!("is new: the server speaks {}", server_info.revision);
            return era_change(Impact::Addition, era, what).note(notes);
        };
        // A server may offer less in an older revision, so that waits until all of them are known.
        if server_info.revision >= recorded.revision {
            recorded.judge(server_info, Impact::Breaking, notes);
        }
    }

    /// Judges what only all the openings together show about the revision of `notes`.
    /// `searched` holds the eras whose newest revision was looked for.
    pub(super) fn judge_eras(
        &self,
        server_infos: &[ServerInfo],
        searched: &[Era],
        notes: &mut Notes,
    ) {
        let newest = |era: Era| newest_in(era, server_infos);
        let is_first = server_infos[0].revision == notes.revision;
        for (era, recorded) in &self.eras {
            let (server_info, is_searched) = (newest(*era), searched.contains(era));
            let now = match server_info {
                Some(older)
                    if older.revision == notes.revision && older.revision < recorded.revision =>
                {
                    let worst = if is_searched {
                        Impact::Breaking
                    } else {
                        Impact::Unclassified
                    };
                    recorded.judge(older, worst, notes);
                    older.revision.as_str()
                }
                None if is_first => "none of its revisions",
                _ => continue,
            };
            if is_searched {
                let what = format!("was spoken in {}, and now in {now}", recorded.revision);
                let lost = era_change(Impact::Breaking, *era, what)
                    .shown(recorded.revision.to_string(), now.to_owned());
                let (live, changes) = (&server_infos[0].implementation, slice::from_ref(&lost));
                version::judge(&recorded.info, live, changes, false, notes);
                lost.note(notes);
            }
        }
        if self
            .eras
            .keys()
            .all(|era| newest(*era).is_none() && !searched.contains(era))
        {
            let recorded: Vec<_> = self
                .eras
                .values()
                .map(|one| one.revision.as_str())
                .collect();
            let why = format!(
                "the contract lacks this era, so nothing was compared; add `--revision {}`",
                recorded.join(" ")
            );
            notes.could_not_check(&BREAKING, Skip::NotExercised(why));
        }
    }

    /// Names the tools that are gone, when there are too many findings to take in.
    pub(super) fn remark(&self, server_infos: &[ServerInfo]) -> Option<String> {
        let mut missing = BTreeSet::new();
        for (era, recorded) in &self.eras {
            if let Some(server_info) = newest_in(*era, server_infos)
                && let Ok(names) = server_info.tool_names()
            {
                let names: BTreeSet<&str> = names.into_iter().collect();
                let recorded = recorded.unmasked(server_info);
                let known = recorded.lists[&ListKind::Tools].keys().cloned();
                missing.extend(known.filter(|name| !names.contains(name.as_str())));
            }
        }
        let missing: Vec<_> = missing.into_iter().collect();
        let (count, names) = (
            text::count(missing.len(), "tool"),
            text::some_of(&missing, 50),
        );
        (missing.len() > 1).then(|| format!("{count} of the contract are missing: {names}"))
    }
}

impl Offer {
    /// No change counts for more than `worst`.
    fn judge(&self, server_info: &ServerInfo, worst: Impact, notes: &mut Notes) {
        let mut changes = offer::compare(&self.unmasked(server_info), server_info, notes.budget);
        for change in changes.iter_mut().filter(|change| change.impact > worst) {
            change.impact = worst;
            change.what += &format!(", but the contract is for {}", self.revision);
        }
        let is_whole = KINDS.iter().all(|kind| server_info.list(*kind).is_ok());
        if is_whole {
            for rule in [&BREAKING, &UNCLASSIFIED, &COMPATIBLE] {
                notes.held(rule);
            }
        }
        version::judge(
            &self.info,
            &server_info.implementation,
            &changes,
            is_whole,
            notes,
        );
        for change in changes {
            change.note(notes);
        }
    }
}

fn era_change(impact: Impact, era: Era, what: String) -> Change {
    Change::new(impact, "", what).of(&format!("the {} era", era.name()), "/eras")
}

fn newest_in(era: Era, server_infos: &[ServerInfo]) -> Option<&ServerInfo> {
    let in_era = server_infos.iter().filter(|one| one.revision.era() == era);
    in_era.max_by_key(|server_info| server_info.revision)
}
