//! Naming the extensions that a server declares and the run does not judge, so that green is not read as more than it is.

use std::collections::BTreeSet;

use crate::protocol::{ServerInfo, extension};
use crate::text;

/// How many are named.
const MOST_NAMED: usize = 10;

pub(super) fn not_judged(servers: &[ServerInfo]) -> Option<String> {
    let (mut declared, mut judged) = (BTreeSet::new(), BTreeSet::from([extension::APPS]));
    for server in servers {
        let extensions = server.capabilities["extensions"].as_object();
        for id in extensions.into_iter().flat_map(|all| all.keys()) {
            declared.insert(id.as_str());
            // Their checks are for 2026-07-28, which `--quick` may not have opened.
            if server.revision.is_modern() && [extension::TASKS, extension::SKILLS].contains(&&**id)
            {
                judged.insert(id);
            }
        }
    }
    let ids: Vec<_> = declared
        .difference(&judged)
        .map(|id| text::clip(id, 100))
        .collect();
    let (named, rest) = ids.split_at(ids.len().min(MOST_NAMED));
    let mut named = named.join(", ");
    if !rest.is_empty() {
        named += &format!(" and {} more", rest.len());
    }
    let noun = match ids.len() {
        0 => return None,
        1 => "extension",
        _ => "extensions",
    };
    Some(format!(
        "the server declares the {noun} {named}, which this run has not judged"
    ))
}
