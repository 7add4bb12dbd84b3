//! Words for a search to find data with that the run has not written.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use crate::walk::Walk;
use crate::{json, tracer};

/// A search for a part of a word finds it in almost any text.
const COMMON_LETTER: &str = "e";
const LATEST_RESULTS: usize = 40;

/// The name of a file that is there, and the words that results have shown most often.
pub(super) fn words(walk: &Walk<'_>) -> Vec<String> {
    let results = walk.run.history.outcomes().filter(|it| it.is_accepted());
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for (_, part) in results.take(LATEST_RESULTS).flat_map(|it| &it.reply.parts) {
        let texts = json::leaves(part)
            .into_iter()
            .filter_map(|it| it.1.as_str());
        let words = texts.flat_map(|it| it.split(|c: char| !c.is_alphabetic()));
        for word in words.filter(|it| (4..20).contains(&it.len())).take(200) {
            *counts.entry(word).or_default() += 1;
        }
    }
    let mut words: Vec<&str> = counts.keys().copied().collect();
    words.sort_by_key(|it| Reverse(counts[it]));
    // What the server says of itself is no data.
    let operations = walk.run.catalog.operations.iter();
    let listings: String = operations.map(|it| it.description()).collect();
    let listings = listings.to_lowercase();
    let is_data = |it: &&str| !listings.contains(&it.to_lowercase()) && !tracer::is_traced(it);

    let files = walk.given_files.iter().take(1);
    let stems = files.filter_map(|it| Path::new(it).file_stem()?.to_str());
    let all = stems.chain(words.into_iter().filter(is_data).take(2));
    all.chain([COMMON_LETTER]).map(str::to_owned).collect()
}
