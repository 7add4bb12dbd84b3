//! What may be sent where the data is real. Every call passes through here, and no name decides.

use serde_json::Value;

use crate::call::Call;
use crate::catalog::{Operation, names};
use crate::generate::{self, Fill, Member, Recipe, Sampler, UNUSED_ID};
use crate::options::{Access, Options};
use crate::tracer::{self, is_traced};
use crate::{TMP, json};

/// A smaller number may be the id or the position of a record.
const LEAST_UNUSED_ID: f64 = 30_000.0;

/// The values that the user gave for a place. Those for this very tool come first.
pub(crate) fn examples(tool: &Operation, member: &Member<'_>, options: &Options) -> Vec<Value> {
    let names = [format!("{}.{}", tool.name, member.path()), member.path()];
    let named = |name| options.examples.iter().filter(move |it| it.name == name);
    // An array has its examples as a whole.
    let all = names.into_iter().flat_map(named);
    let all = all.filter(|_| !member.is_element());
    all.flat_map(|it| it.values(member.view.kind())).collect()
}

/// Makes a recipe name nothing: its numbers and text match no record, and no member that narrows it is left out.
pub(crate) fn make_harmless(operation: &Operation, recipe: &mut Recipe, options: &Options) {
    let is_aimed = recipe.active_links().next().is_some();
    if is_within_own(is_aimed, &recipe.arguments, options) {
        return;
    }
    let mut given = Vec::new();
    for member in operation.members(recipe.choice) {
        let pointer = &member.pointer;
        let Some(value) = recipe.value(pointer).cloned() else {
            continue;
        };
        if examples(operation, &member, options).contains(&value) {
            given.push(pointer.clone());
        }
        if given.iter().any(|it| json::is_within(pointer, it)) {
            continue;
        }
        let harmless = match value {
            _ if is_harmless(&member, &value, options) || operation.is_chosen_by(pointer) => value,
            _ if let Some(default) = default_of(&member) => default.clone(),
            Value::Number(_) => json::number(unused_number(&member)),
            Value::String(_) => tracer::numbered(2_000_000 + pointer.len() as u64).into(),
            Value::Bool(_) => false.into(),
            _ => continue,
        };
        json::set(&mut recipe.full, pointer, Some(harmless.clone()));
        if recipe.has(pointer) {
            json::set(&mut recipe.arguments, pointer, Some(harmless));
        }
    }
    if is_aimed || is_additive(operation) {
        return;
    }
    for member in operation.members(recipe.choice) {
        if member.depth == 1 && may_narrow(&member) && default_of(&member).is_none() {
            recipe.fill(&member.pointer, Fill::Ordinary);
        }
    }
}

/// Whether the call can harm nothing but what the run made, or what the user's examples name.
pub(crate) fn allows(call: &Call, options: &Options) -> bool {
    let operation = &call.operation;
    if options.access == Access::Sealed {
        return true;
    }
    let members = operation.members(call.choice);
    let is_example = |member: &Member<'_>| {
        let given = call.arguments.pointer(&member.pointer);
        given.is_some_and(|given| examples(operation, member, options).contains(given))
    };
    let chosen: Vec<&Member<'_>> = members.iter().filter(|it| is_example(it)).collect();
    let mut leaves = json::leaves(&call.arguments);
    leaves.retain(|(at, _)| !chosen.iter().any(|it| json::is_within(at, &it.pointer)));
    let member_at = |pointer: &str| {
        let path = json::names(pointer).join(".");
        members.iter().rfind(|member| member.path() == path)
    };
    if !operation.is_read_only() && call.reads_other_data() {
        return false;
    }
    if operation.is_read_only() || is_within_own(!call.links.is_empty(), &call.arguments, options) {
        // Even a read must not be sent to a host or a file that the server happened to mention.
        return leaves.iter().all(|(pointer, value)| {
            let is_listed = member_at(pointer).is_some_and(|it| it.view.choices().contains(value));
            let is_folder =
                *value == "." || (*value == "" && names::PATH.fit(&json::name_at(pointer)));
            is_listed || (!is_folder && value.as_str().is_none_or(is_nowhere))
        });
    }
    leaves.retain(|(pointer, _)| !call.is_linked(pointer));
    let is_aimed = !call.links.is_empty() || !chosen.is_empty();
    // A number, a date or a choice may stand for any number of records, however odd it is. So may a tracer in
    // its place, which can parse as nothing or sort after everything. Only a tracer in free text cannot.
    let usual = Sampler::new(&operation.schema, call.choice, None).arguments(true);
    let is_free_text = |at: &str| usual.pointer(at).is_some_and(is_made_up);
    let has_tracer = call.texts().iter().any(|(at, ..)| is_free_text(at));
    let is_additive = is_additive(operation);
    let has_no_choice = members.is_empty();
    if options.access == Access::Live && !(is_aimed || has_tracer || is_additive || has_no_choice) {
        return false;
    }
    // A choice may select an action that ignores what aims the call, such as one that clears the store.
    let is_choice = |(at, value): &(String, &Value)| {
        member_at(at)
            .is_some_and(|it| it.view.choices().contains(value) && default_of(it) != Some(value))
    };
    if options.access == Access::Live && !is_additive && leaves.iter().any(is_choice) {
        return false;
    }
    let is_missing = |member: &&Member<'_>| {
        let parent = json::parent(&member.pointer);
        let has_parent = parent.is_empty() || call.arguments.pointer(parent).is_some();
        has_parent && call.arguments.pointer(&member.pointer).is_none()
    };
    // A missing id may mean all records, also where the schema demands one.
    let may_go = |it: &Member<'_>| {
        let is_narrowed = is_aimed || is_additive || (has_tracer && default_of(it).is_some());
        !may_narrow(it) || (is_narrowed && !it.is_required)
    };
    let names_nothing = |(pointer, value): &(String, &Value)| match member_at(pointer) {
        Some(member) => is_harmless(member, value, options),
        None => **value == true || is_made_up(value),
    };
    members.iter().filter(is_missing).all(may_go) && leaves.iter().all(names_nothing)
}

fn is_made_up(value: &Value) -> bool {
    value.as_str().is_some_and(is_traced)
}

/// Where the data is disposable, a call that names a record or a file of the run's own may hold ordinary values too.
fn is_within_own(has_link: bool, arguments: &Value, options: &Options) -> bool {
    options.access == Access::Disposable
        && (has_link || arguments.to_string().contains(&format!("{TMP}/")))
}

fn is_additive(operation: &Operation) -> bool {
    operation.listing["annotations"]["destructiveHint"] == false
}

fn default_of<'s>(member: &Member<'s>) -> Option<&'s Value> {
    member.view.get("default").filter(|it| !it.is_null())
}

fn may_narrow(member: &Member<'_>) -> bool {
    member.view.kind() != "boolean" && member.view.choices().is_empty()
}

fn is_nowhere(text: &str) -> bool {
    is_traced(text) || is_reserved(text) || generate::is_harmless(text)
}

/// A sample of a format, from a range that nothing real is in.
fn is_reserved(text: &str) -> bool {
    let starts = ["example.invalid", "192.0.2.", "2001", "00000000-", TMP];
    starts.iter().any(|start| text.starts_with(start)) || text.contains("1111111111")
}

/// Whether the value can name no record.
pub(crate) fn is_harmless(member: &Member<'_>, value: &Value, options: &Options) -> bool {
    match value {
        // Text may turn a switch on or off.
        Value::String(_) if member.view.kind() == "boolean" => false,
        // A default is the author's word on what is safe, as with `dry_run`.
        _ if let Some(default) = default_of(member) => value == default || is_made_up(value),
        _ if member.view.choices().contains(value) => true,
        Value::String(text) => is_traced(text) || (is_reserved(text) && text != TMP),
        Value::Number(number) => number.as_f64().is_some_and(|number| {
            // Where the schema allows only small numbers, any may name a record, which disposable data can bear.
            number >= LEAST_UNUSED_ID
                || (options.access == Access::Disposable && number == unused_number(member))
        }),
        Value::Bool(is_set) => !is_set,
        _ => false,
    }
}

fn unused_number(member: &Member<'_>) -> f64 {
    let below = member.view.number("exclusiveMaximum").map(|it| it - 1.0);
    let most = member.view.number("maximum").or(below);
    let wait = names::short_wait(&member.name);
    wait.or(most).map_or(UNUSED_ID, |most| most.min(UNUSED_ID))
}
