//! What holds over all the pages of a list.

use std::collections::HashSet;

use serde_json::Value;

use crate::json::brief;
use crate::protocol::ListKind;
use crate::rules::{Listing, ListingEnd, Notes, Request, Rule, Violation};

const TOOL_TITLE: &str = "No two tools share a name";
const HINT: &str = "Something is registered twice, or pages overlap. Clients keep only one of the two, so rename or remove the other.";

rules! {
    TOOL_NAMES = Rule::specified("tools/name-unique", TOOL_TITLE, HINT);
    TOOL_NAMES_IMPLIED = Rule::specified("tools/name-unique-implied", TOOL_TITLE, HINT);
    RESOURCE_URIS = Rule::specified("resources/uri-unique", "No two resources share a URI", HINT);
    PROMPT_NAMES = Rule::specified("prompts/name-unique", "No two prompts share a name", HINT);
    SAME_SCOPE = Rule::specified(
        "caching/scope-same-across-pages",
        "All pages of a list have the same `cacheScope`",
        "The scope is worked out page by page. Decide it once for the list, and use `private` if any item needs it.",
    );
}

/// The lists that the server said have changed since their first page was last asked for.
#[derive(Default)]
pub(super) struct Listings(HashSet<ListKind>);

impl Listings {
    pub(super) fn sent(&mut self, request: &Request) {
        if let Some(kind) = ListKind::of_method(&request.method)
            && request.params["cursor"].is_null()
        {
            self.0.remove(&kind);
        }
    }

    pub(super) fn changed(&mut self, kind: ListKind) {
        self.0.insert(kind);
    }

    pub(super) fn walked(&self, listing: &Listing, notes: &mut Notes) {
        same_scope(listing, notes);
        // Items repeat for another reason if the pages never end, or shift under the walk.
        let has_shifted = listing.pages.len() > 1 && self.0.contains(&listing.kind);
        if listing.end == ListingEnd::LastPage && !has_shifted {
            unique(listing, notes);
        }
    }
}

fn unique(listing: &Listing, notes: &mut Notes) {
    let rules: &[&'static Rule] = match listing.kind {
        ListKind::Tools => &[&TOOL_NAMES, &TOOL_NAMES_IMPLIED],
        ListKind::Resources => &[&RESOURCE_URIS],
        ListKind::Prompts => &[&PROMPT_NAMES],
        ListKind::Templates => return,
    };
    let (member, key) = (listing.kind.member(), listing.kind.key());
    let (mut seen, mut repeated) = (HashSet::new(), HashSet::new());
    for (index, item) in listing.items.iter().enumerate() {
        let Some(identity) = item.key.as_deref() else {
            continue;
        };
        if seen.insert(identity) || !repeated.insert(identity) {
            continue;
        }
        let item = item.definition.unpack();
        let message = format!("several {member} have the {key} {}", brief(&item[key]));
        // A URI may hold a temporary path, so a resource goes by its name too.
        let mut violation = Violation::new(item["name"].as_str().unwrap_or(identity), message);
        if listing.pages.len() == 1 {
            violation = violation.at(format!("/result/{member}/{index}/{key}"));
        }
        for rule in rules {
            notes.broke(rule, violation.clone());
        }
    }
    if !seen.is_empty() {
        rules.iter().for_each(|rule| notes.held(rule));
    }
}

fn same_scope(listing: &Listing, notes: &mut Notes) {
    let scopes = listing.pages.iter().map(|page| &page["cacheScope"]);
    let valid: Vec<&Value> = scopes
        .filter(|scope| *scope == "public" || *scope == "private")
        .collect();
    if let [first, rest @ ..] = &valid[..]
        && !rest.is_empty()
    {
        notes.check(&SAME_SCOPE, rest.iter().all(|scope| scope == first), || {
            let method = listing.kind.method();
            let message = format!(
                "`{method}` starts with the `cacheScope` {first}, and changes it on a later page"
            );
            Violation::new(method, message).at("/result/cacheScope")
        });
    }
}
