//! What may get a call past a refusal.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::{Lead, USUAL_EXTENSION, guess};
use crate::catalog::{Operation, Role, names};
use crate::generate::{self, Fill, Member, Recipe, Variant};
use crate::text::expressions;
use crate::walk::Walk;
use crate::{TMP, files, json, safety, tracer};

expressions! {
    NO_FILE = r"(?i)no such file|file.{0,80}(not found|not exist)|any file";
}

/// The first of the tracers that stand in remedies, which no sample has.
const WORDS: u64 = 3_000_000;

/// The most likely first. `proven` has what other tools have accepted for an argument of each name.
pub(super) fn of(walk: &Walk<'_>, lead: &Lead, proven: &BTreeMap<String, Fill>) -> Vec<Variant> {
    let (recipe, call, refusal) = (
        &lead.recipe,
        &lead.refusal.call,
        lead.refusal.reply.reason(),
    );
    let said = refusal.replace(&call.operation.name, "");
    let (mut ranked, mut optional, mut shared) = (Vec::new(), Vec::new(), Vec::new());
    for member in call.operation.members(recipe.choice) {
        let (pointer, is_mentioned) = (&member.pointer, names::mentions(&said, &member.name));
        let sent = call.arguments.pointer(pointer);
        // Some tools have all their arguments in one object.
        let may_add = member.depth == 1 || (is_mentioned && recipe.has(json::parent(pointer)));
        if call.operation.is_chosen_by(pointer) || (sent.is_none() && !may_add) {
            continue;
        }
        let mut add = |rank: usize, fill| ranked.push((rank, Variant::at(pointer, fill)));
        let known = proven
            .get(&member.name)
            .filter(|_| member.view.kind() != "array");
        let Some(sent) = sent else {
            add(if is_mentioned { 2 } else { 10 }, Fill::Ordinary);
            optional.push(pointer.clone());
            shared.extend(known.map(|it| (pointer.clone(), it.clone())));
            // Its default may be the very value that is refused.
            if let Some(like) = recipe
                .value(pointer)
                .filter(|it| is_mentioned && it.is_string())
            {
                let fills = others(walk, &call.operation, &member, like, refusal);
                (1..).zip(fills).for_each(|(turn, it)| add(2 * turn, it));
            }
            continue;
        };
        let delay = match (is_quoted(sent, refusal), is_mentioned) {
            (true, _) => 1,
            (false, true) => 3,
            (false, false) if call.is_linked(pointer) => 15,
            (false, false) => 7,
        };
        shared.extend(
            known
                .filter(|_| delay < 15)
                .map(|it| (pointer.clone(), it.clone())),
        );
        let fills = others(walk, &call.operation, &member, sent, refusal);
        let fills = known.cloned().into_iter().chain(fills);
        (delay..).zip(fills).for_each(|(rank, it)| add(rank, it));
        if !member.is_required && !member.has_harmful_default() {
            add(delay + 3, Fill::Nothing);
        }
    }
    ranked.extend((4..).zip(guess::contexts(walk, &call.operation, recipe, refusal)));
    ranked.extend([(0, Variant::of(shared)), (6, Variant::adding(optional))]);
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, variant)| variant).collect()
}

/// What `accepted` has in place of the text that `refused` had, by the name of the argument.
pub(super) fn differences(refused: &Recipe, accepted: &Recipe) -> Vec<(String, Fill)> {
    let difference = |(at, value): (String, &Value)| {
        let link = accepted.links.get(&at);
        let fill = match link {
            Some(source) if link != refused.links.get(&at) => Fill::Link(source.clone()),
            None if value.is_string() && Some(value) != refused.value(&at) => {
                Fill::Value(value.clone())
            }
            _ => return None,
        };
        // A bare id could be that of anything.
        Some((json::name_at(&at), fill)).filter(|it| !names::is_bare_id(&it.0))
    };
    let leaves = json::leaves(&accepted.arguments).into_iter();
    leaves.filter_map(difference).collect()
}

pub(crate) fn is_quoted(sent: &Value, refusal: &str) -> bool {
    let text = json::plain(sent);
    if let Some(tracer) = tracer::first(&text) {
        return refusal.contains(&tracer);
    }
    let mut words = refusal.split(|c: char| " '\"`,()".contains(c));
    words.any(|it| it.trim_end_matches(['.', ':']) == text)
}

/// What could stand in place of `sent`, the most likely first.
fn others(
    walk: &Walk<'_>,
    tool: &Operation,
    place: &Member<'_>,
    sent: &Value,
    refusal: &str,
) -> Vec<Fill> {
    let view = &place.view;
    let sources = guess::sources(walk, tool, place, sent).into_iter();
    let (like, unlike): (Vec<_>, Vec<_>) = sources.partition(|it| it.0 >= 2);
    let mut first = safety::examples(tool, place, walk.run.options);
    // A refusal that lists what it takes is the best guide.
    let mut listed = generate::offered(refusal);
    listed.retain(|it| !tool.takes(it) && *it != tool.name && sent != it);
    if sent.is_string() && listed.len() > 1 && view.choices().is_empty() {
        first.extend(listed.drain(..2).map(Value::from));
    }
    let mut values = Vec::from_iter(view.get("default").cloned());
    values.extend(
        view.get("examples")
            .map_or(&[][..], json::elements)
            .to_vec(),
    );
    let mut last = Vec::new();
    match sent {
        _ if !view.choices().is_empty() => {
            values = view.choices().iter().take(6).cloned().collect()
        }
        Value::Bool(was) => values.push((!was).into()),
        Value::Number(_) => {
            let bounds = refusal.split(|c: char| !c.is_ascii_digit());
            let bounds = bounds.flat_map(str::parse::<u16>).take(2);
            let numbers = [0, 1].into_iter().chain(bounds).chain([10, 100]);
            values.extend(numbers.map(Value::from));
        }
        // The schema names no members, but the refusal or the description may.
        Value::Object(members) if view.properties().is_empty() => {
            for names in [listed, tool.described_values(place)] {
                let words = (WORDS..).map(|it| tracer::numbered(it).into());
                let named = names.into_iter().take(8).zip(words);
                values.push(named.chain(members.clone()).collect());
            }
        }
        Value::String(_) => {
            listed.extend(tool.described_values(place));
            // An example of a file's name shows the form, but only one record could have that very name.
            let ending = |it: &String| Some(Path::new(it).extension()?.to_str()?.to_owned());
            let ending = listed
                .iter()
                .filter_map(ending)
                .find(|it| it.starts_with(char::is_alphabetic));
            let file = ending.map(|it| format!("{}.{it}", tracer::numbered(WORDS)));
            values.splice(
                0..0,
                file.into_iter().chain(listed).take(6).map(Value::from),
            );
            last = forms(walk, tool, place, refusal);
        }
        _ => {}
    }
    values.retain(|value| !value.is_null() && value != sent);
    let mut fills: Vec<Fill> = first.into_iter().map(Fill::Value).collect();
    fills.extend(like.iter().take(4).map(|(_, slot)| slot.fill()));
    fills.extend(values.into_iter().map(Fill::Value));
    // Forms and unlikely records take turns, since either may be what is missing.
    let mut unlike = unlike.iter().take(6).map(|(_, slot)| slot.fill());
    for form in last {
        fills.push(Fill::Value(form.into()));
        fills.extend(unlike.next());
    }
    fills.extend(unlike);
    fills
}

/// The files that could stand at a place, and the forms that its text may have to take.
fn forms(walk: &Walk<'_>, tool: &Operation, place: &Member<'_>, refusal: &str) -> Vec<String> {
    let (hints, mut forms) = (format!("{refusal} {}", place.about()), Vec::new());
    if names::PATH.fit(&place.name) || NO_FILE.is_match(refusal) {
        let about = format!(
            "{refusal} {} {} {}",
            tool.name,
            place.about(),
            tool.description()
        );
        // A file that was there may be the server's own store.
        let mut given = walk.given_files.clone();
        given.retain(|_| walk.role(tool) != Role::Delete);
        let lower = about.to_lowercase();
        given.sort_by_key(|it| !lower.contains(it.rsplit('.').next().unwrap_or(it)));
        let spellings = |it: String| [format!("{TMP}/{it}"), it];
        forms.extend(given.into_iter().take(2).flat_map(spellings));
        forms.push(files::sample_path(&about));
    }
    let usual = walk.extension.as_deref().unwrap_or(USUAL_EXTENSION);
    let extension = generate::extension_in(&hints).unwrap_or(usual);
    forms.extend(generate::forms(&hints, &tracer::numbered(WORDS), extension));
    forms.retain(|it| walk.extension.is_some() || !it.contains(TMP));
    forms
}
