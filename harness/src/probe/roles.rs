//! What a tool does to which kind of record, going by its name, its description and its neighbours.

use std::collections::BTreeMap;

use super::names;
use super::operation::{Kind, Operation};

/// Operations are probed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Read,
    Create,
    Update,
    Other,
    Delete,
}

const VERBS: [(Role, &str); 4] = [
    (
        Role::Read,
        "get list search read find show query fetch count describe lookup view open retrieve recall stat",
    ),
    (
        Role::Create,
        "create add insert new save store put write set register remember append post upsert make record",
    ),
    (
        Role::Update,
        "update edit rename move modify patch change complete mark toggle assign replace increment \
         close reopen archive restore cancel approve reject resolve publish star like pin lock unlock stop",
    ),
    (
        Role::Delete,
        "delete remove drop forget destroy purge clear reset erase kill",
    ),
];
/// Verbs that also name things, as in `get_post` and `record_search`.
const ALSO_NOUNS: &str =
    "post record store set pin star like lock patch change mark archive stop register move";
/// Verbs that are taken for one wherever they stand.
const PLAIN_VERBS: &str =
    "get list search read find fetch retrieve show create add insert update edit delete remove";
/// Verbs that create a record if the tool takes no id of one, and another tool does.
const OPENING_VERBS: &str = "plan book schedule log submit open start begin enroll reserve place file upload import compose draft issue report";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

fn verb(word: &str) -> Option<Role> {
    let row = VERBS.iter().find(|(_, verbs)| is_in(verbs, word));
    row.map(|(role, _)| *role)
}

/// The position of the word that says what is done, and what that is.
pub(super) fn main_verb(words: &[String]) -> Option<(usize, Role)> {
    let mut verbs = (words.iter().enumerate()).filter_map(|(at, word)| Some((at, verb(word)?)));
    let first = verbs.next()?;
    let plain = verbs.find(|(at, _)| is_in(PLAIN_VERBS, &words[*at]));
    Some(
        plain
            .filter(|_| is_in(ALSO_NOUNS, &words[first.0]) && !is_compound(words))
            .unwrap_or(first),
    )
}

fn is_compound(words: &[String]) -> bool {
    words.iter().any(|word| is_in("and or then", word))
}

/// For a tool that does not declare `readOnlyHint`.
pub(super) fn of_tool(tool: &Operation) -> Role {
    let words = names::words(&tool.name);
    let mut verbs = (words.iter())
        .filter(|word| is_compound(&words) || !is_in(ALSO_NOUNS, word))
        .filter_map(|word| verb(word));
    let may_read =
        tool.listing["annotations"]["readOnlyHint"] != false && !tool.declares("destructiveHint");
    let described = names::words(tool.description())
        .into_iter()
        .find(|word| word != "permanently");
    let described = described.filter(|word| is_in(PLAIN_VERBS, word));
    // "Remove the star from a note" deletes no note.
    let is_said = match tool.declares("destructiveHint") {
        true => names::has_word(tool.description(), &["delete", "remove", "erase"]),
        false => described.as_deref() == Some("delete"),
    };
    let takes_one = tool
        .parameters()
        .filter(|(name, _)| tool.requires(name))
        .count()
        == 1;
    let deletes = is_said && takes_one && !words.iter().any(|word| word.starts_with("un"));
    let named = main_verb(&words).map(|(_, role)| role);
    match named.or(described
        .as_deref()
        .and_then(verb)
        .filter(|role| *role != Role::Delete))
    {
        _ if verbs.clone().any(|role| role == Role::Delete) => Role::Delete,
        None | Some(Role::Update) if deletes => Role::Delete,
        Some(Role::Read) if !may_read || verbs.any(|role| role != Role::Read) => Role::Other,
        role => role.unwrap_or(Role::Other),
    }
}

/// Finds the tools that create what others take the id of, whatever their verb, and gives the tools of one kind of record one noun.
pub(super) fn relate(operations: &mut [Operation]) {
    let mut nouns: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for operation in operations.iter() {
        for kind in kinds_taken(operation) {
            let noun = nouns.entry(kind.clone()).or_insert(vec![kind.clone()]);
            // All tools of a server may share a prefix.
            if operation.role == Role::Read && operation.noun.last() == Some(&kind) {
                noun.clone_from(&operation.noun);
            }
        }
    }
    for tool in operations.iter_mut().filter(|it| has_no_verb(it)) {
        let (words, taken) = (names::words(&tool.name), kinds_taken(tool));
        let named = tool
            .noun
            .iter()
            .rfind(|word| nouns.contains_key(*word))
            .cloned();
        let is_new = named.as_ref().is_some_and(|kind| !taken.contains(kind));
        if is_new && may_create(tool) {
            let opens = (words.iter())
                .any(|word| Some(word) != named.as_ref() && is_in(OPENING_VERBS, word));
            (tool.role, tool.takes_any_id, tool.is_role_guessed) = (Role::Create, false, !opens);
        }
        if tool.role == Role::Other
            && tool.declares("destructiveHint")
            && tool.parameters().count() == 1
            && taken.len() == 1
        {
            (tool.role, tool.is_role_guessed) = (Role::Delete, true);
        }
        let kind = match tool.role {
            Role::Create => named.filter(|_| is_new),
            Role::Update | Role::Delete => named.or(taken.first().cloned()),
            Role::Read | Role::Other => None,
        };
        if let Some(kind) = kind {
            tool.noun = nouns[&kind].clone();
        }
    }
    // A name such as `enroll` does not say what it creates, but something has to create each kind.
    for creator in operations.iter().filter(|it| it.role == Role::Create) {
        creator.noun.last().map(|kind| nouns.remove(kind));
    }
    for tool in operations
        .iter_mut()
        .filter(|it| has_no_verb(it) && may_create(it) && kinds_taken(it).is_empty())
    {
        let described = names::words(tool.description())
            .into_iter()
            .find_map(|word| nouns.get(&word));
        if let Some(noun) = described.or(nouns.values().next().filter(|_| nouns.len() == 1)) {
            (tool.role, tool.takes_any_id, tool.is_role_guessed) = (Role::Create, false, true);
            tool.noun = noun.clone();
        }
    }
}

/// `open` may read or create, so it settles nothing.
fn has_no_verb(tool: &Operation) -> bool {
    let words = names::words(&tool.name);
    tool.kind == Kind::Tool
        && !tool.declares("readOnlyHint")
        && main_verb(&words).is_none_or(|(at, _)| words[at] == "open")
}

fn may_create(tool: &Operation) -> bool {
    let is_given_values = (tool.parameters())
        .any(|(name, _)| tool.requires(name) && !names::is_id(name) && !names::is_path(name));
    is_given_values
        && !tool.declares("destructiveHint")
        && (tool.role == Role::Other
            || (tool.role == Role::Read && names::has_word(&tool.name, &["open"])))
}

/// `trip` for an argument `tripId`, or for a bare `id` of `get_trip`.
fn kinds_taken(operation: &Operation) -> Vec<String> {
    let ids =
        (operation.parameters()).filter(|(name, _)| operation.requires(name) && names::is_id(name));
    ids.filter_map(|(name, _)| {
        names::words(name)
            .into_iter()
            .nth_back(1)
            .or(operation.noun.last().cloned())
    })
    .collect()
}
