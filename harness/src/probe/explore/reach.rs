//! Finding arguments that an operation accepts, and building calls from them.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Explorer, Flow};
use crate::json::child_pointer;
use crate::json::schema::{Validity, validate};
use crate::probe::call::{Call, CallId, Link, Outcome};
use crate::probe::driver::Driver;
use crate::probe::inputs::{Input, Ordinary, replaced};
use crate::probe::operation::{Operation, Role};
use crate::probe::pool::{Fit, Source, leaves};
use crate::probe::words::regex;
use crate::probe::{names, strings, words};

/// Calls that one search for a recipe may make.
const TRIES: usize = 16;
const ORDINARIES: usize = 4;
const SOURCES: usize = 3;

/// Words after which a description or a refusal names the values that it takes.
static OFFER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?i)(one of|e\.g\.|for example|such as|must be|expected|choose from|use|(supported|allowed|available|valid|known)( \w+)?( are|:))[:, ]+(?<values>[^\n)]*)|(?<quoted>\B['"`][\w+-]+['"`])"#,
    )
});
static VALUE: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"["'`](?<quoted>[^"'`]{1,40})["'`]|(?<bare>[\w+-]+)"#));

/// Ordinary arguments, some of which are taken from the results of other calls.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Recipe {
    pub base: Ordinary,
    pub links: Vec<(String, Source)>,
}

/// Which of a source's values a call takes.
#[derive(Clone, Copy)]
pub(super) enum Pick {
    /// Counting back from the latest.
    Recent(usize),
    /// The one from this call, where there is one.
    From(CallId),
}

/// One way to fill an argument.
#[derive(Clone, PartialEq)]
enum Fill {
    Generated,
    Literal(Value),
    Linked(Source),
}

/// An argument, with its fills from the likeliest on.
struct Slot {
    pointer: String,
    fills: Vec<Fill>,
}

impl<D: Driver> Explorer<'_, D> {
    /// On the empty store, with made-up values.
    pub(super) async fn first_call(&mut self, index: usize) -> Flow {
        let base = self.probed[index].ordinary[0].clone();
        let needs_nothing = leaves(&base.arguments).is_empty();
        let recipe = Recipe {
            base,
            links: Vec::new(),
        };
        let call = self.build_from(index, &recipe, None, Pick::Recent(0));
        if self.call_guarded(vec![call]).await?[0].is_accepted() && needs_nothing {
            self.probed[index].last_guess = Some(recipe.clone());
            self.probed[index].recipe = Some(recipe);
        }
        Ok(())
    }

    /// Tries the likeliest fills first, and then changes the argument that the refusal speaks of.
    pub(super) async fn reach(&mut self, index: usize) -> Flow {
        let mut tried: Vec<Recipe> = Vec::new();
        for base in self.probed[index]
            .ordinary
            .clone()
            .into_iter()
            .take(ORDINARIES)
        {
            let mut slots = self.slots(index, &base);
            let mut picks = vec![0; slots.len()];
            let mut changes = Vec::from_iter(
                (1..=SOURCES + 2).flat_map(|fill| (0..slots.len()).map(move |slot| (slot, fill))),
            );
            changes.reverse();
            let limit = (tried.len() + TRIES / 2).min(TRIES);
            while tried.len() < limit {
                let recipe = recipe(&base, &slots, &picks);
                let probed = &mut self.probed[index];
                // Only a link can change a call that has already lost the server.
                let is_hopeless =
                    probed.losses > 0 && probed.row.accepted == 0 && recipe.links.is_empty();
                if tried.is_empty()
                    && (probed.last_guess.replace(recipe.clone()).as_ref() == Some(&recipe)
                        || is_hopeless)
                {
                    return Ok(());
                }
                let mut named = None;
                if !tried.contains(&recipe) {
                    tried.push(recipe.clone());
                    self.renew_records(index, &recipe).await?;
                    let call = self.build_from(index, &recipe, None, Pick::Recent(0));
                    let mut outcome = self.call_guarded(vec![call]).await?.remove(0);
                    // The latest record has only what is required, and the one before it has everything.
                    if !outcome.is_accepted()
                        && tried.len() == 1
                        && outcome.call.operation.role == Role::Read
                        && !recipe.links.is_empty()
                    {
                        let call = self.build_from(index, &recipe, None, Pick::Recent(1));
                        outcome = self.call_guarded(vec![call]).await?.remove(0);
                    }
                    if outcome.is_accepted() {
                        self.probed[index].recipe = Some(recipe);
                        return Ok(());
                    }
                    named = follow_refusal(&outcome, &mut slots, &picks);
                }
                changes.retain(|(slot, fill)| *fill < slots[*slot].fills.len());
                if let Some(slot) = named {
                    picks[slot] += 1;
                } else if let Some((slot, fill)) = changes.pop() {
                    picks.fill(0);
                    picks[slot] = fill;
                } else {
                    break;
                }
            }
        }
        Ok(())
    }

    fn slots(&self, index: usize, base: &Ordinary) -> Vec<Slot> {
        let operation = &self.probed[index].operation;
        let examples = self.probes.examples_for(operation);
        let mut slots = Vec::from_iter(examples.iter().map(|(name, values)| Slot {
            pointer: child_pointer("", name),
            fills: values.iter().cloned().map(Fill::Literal).collect(),
        }));
        let all = leaves(&base.arguments);
        let has_id = all
            .iter()
            .any(|(pointer, _)| names::is_id(names::at(pointer)));
        for (pointer, value) in all.iter().take(20) {
            let (name, top) = (
                names::at(pointer),
                pointer.split('/').nth(1).unwrap_or_default(),
            );
            if examples.iter().any(|(given, _)| given == top) {
                continue;
            }
            let sources = (self.pool.sources_for(operation, name, value).into_iter())
                .filter(|(fit, source)| {
                    value.is_string() || (*fit > Fit::Type && names::is_identifier(&source.key))
                })
                .filter(|_| !names::is_host(name) || name == "uri");
            let (first, later): (Vec<_>, Vec<_>) = sources.partition(|(fit, source)| {
                *fit > Fit::Type && refers(operation, name, source, has_id)
            });
            let linked = |sources: Vec<(Fit, Source)>| {
                sources
                    .into_iter()
                    .take(SOURCES)
                    .map(|(_, it)| Fill::Linked(it))
            };
            let about = operation.schema["properties"][name]["description"].as_str();
            let offered = offered(about.unwrap_or(operation.description()), operation, name)
                .into_iter()
                .filter(|_| value.is_string());
            // Prompts and templates take even a number as text.
            let is_word = value
                .as_str()
                .is_some_and(|text| text.starts_with(words::STEM));
            let number = (is_word && operation.takes_any_id && !names::is_path(name))
                .then(|| Fill::Literal("1".into()));
            let fills = linked(first)
                .chain([Fill::Generated])
                .chain(offered.take(2))
                .chain(number)
                .chain(linked(later));
            slots.push(Slot {
                pointer: pointer.clone(),
                fills: fills.collect(),
            });
        }
        slots
    }

    /// An ordinary call, or one with this input, from the operation's recipe if it has one.
    pub(super) fn build(&mut self, index: usize, input: Option<Input>, pick: Pick) -> Call {
        let recipe = self.recipe_or_guess(index);
        self.build_from(index, &recipe, input, pick)
    }

    pub(super) fn recipe_or_guess(&self, index: usize) -> Recipe {
        let probed = &self.probed[index];
        (probed.recipe.clone().or(probed.last_guess.clone())).unwrap_or_else(|| Recipe {
            base: probed.ordinary[0].clone(),
            links: Vec::new(),
        })
    }

    pub(super) fn build_from(
        &mut self,
        index: usize,
        recipe: &Recipe,
        input: Option<Input>,
        pick: Pick,
    ) -> Call {
        let operation = self.probed[index].operation.clone();
        let mut input = input.unwrap_or_else(|| Input::valid(recipe.base.arguments.clone(), ""));
        let mut links: Vec<Link> = Vec::new();
        if operation.role != Role::Read {
            input.renew_words(&mut self.words, &mut HashMap::new());
        }
        if let Some(arguments) = &mut input.arguments {
            for (position, (pointer, source)) in recipe.links.iter().enumerate() {
                let is_varied = !input.varied.is_empty()
                    && format!("{pointer}/").starts_with(&format!("{}/", input.varied));
                let Some(like) = arguments.pointer(pointer).filter(|_| !is_varied) else {
                    continue;
                };
                // Two arguments from one source, such as `from` and `to`, get different values.
                let twins = recipe.links[..position]
                    .iter()
                    .filter(|(_, other)| other == source)
                    .count();
                let mut values = self.pool.values(source, &operation, like);
                let start = match pick {
                    Pick::Recent(back) => back,
                    Pick::From(call) => values
                        .iter()
                        .position(|it| it.call == Some(call))
                        .unwrap_or(0),
                };
                let turn = (start + twins) % values.len().max(1);
                values.rotate_left(turn);
                let fits = |value: &Value| {
                    let whole = replaced(&recipe.base.arguments, pointer, Some(value.clone()));
                    validate(&operation.schema, &whole, self.budget) == Validity::Valid
                };
                if let Some(pooled) = values.into_iter().take(4).find(|it| fits(&it.value)) {
                    *arguments = replaced(arguments, pointer, Some(pooled.value));
                    links.push(Link {
                        argument: pointer.clone(),
                        from: pooled.call.unwrap_or(0),
                        place: pooled.place,
                        is_own: pooled.is_own,
                    });
                }
            }
        }
        self.next_id += 1;
        Call {
            id: self.next_id - 1,
            operation,
            input,
            links,
        }
    }

    /// Before a call that may use a record up, makes a new one for it.
    pub(super) async fn renew_records(&mut self, index: usize, recipe: &Recipe) -> Flow {
        if matches!(
            self.probed[index].operation.role,
            Role::Update | Role::Delete
        ) {
            for creator in self.creators_for(recipe) {
                self.call_ordinary(creator).await?;
            }
        }
        Ok(())
    }

    /// The operations that create what this recipe links to.
    pub(super) fn creators_for(&self, recipe: &Recipe) -> Vec<usize> {
        let sources = recipe.links.iter().map(|(_, source)| &source.operation);
        let mut creators = Vec::from_iter(
            sources
                .filter(|it| it.role == Role::Create)
                .map(|it| self.index_of(it)),
        );
        creators.dedup();
        creators.retain(|creator| self.is_usable(*creator));
        creators
    }

    pub(super) async fn call_ordinary(&mut self, index: usize) -> Flow<Rc<Outcome>> {
        let call = self.build(index, None, Pick::Recent(0));
        self.call(call).await
    }

    /// Gives a new server the records, and the pool the values, that the recipes rely on.
    pub(super) async fn refill(&mut self) -> Flow {
        for index in self.with_roles(&[Role::Create, Role::Read, Role::Other]) {
            let operation = &self.probed[index].operation;
            let links = self
                .probed
                .iter()
                .flat_map(|probed| &probed.recipe)
                .flat_map(|recipe| &recipe.links);
            let is_source = links
                .into_iter()
                .any(|(_, source)| Rc::ptr_eq(&source.operation, operation));
            let times = if operation.role == Role::Create {
                3
            } else {
                usize::from(is_source)
            };
            for _ in 0..times {
                if self.is_usable(index) && !self.is_too_slow(index) {
                    self.call_ordinary(index).await?;
                }
            }
        }
        Ok(())
    }
}

/// Whether the argument `name` is likelier to refer to a record than to hold a new value.
fn refers(operation: &Operation, name: &str, source: &Source, has_id: bool) -> bool {
    let is_key = names::is_identifier(name) || names::is_identifier(&source.key);
    let is_plain_key = names::is_identifier(name) && names::words(name).len() == 1;
    match operation.role {
        Role::Read => !names::is_query(name),
        _ if names::has_word(name, &["new", "destination"]) => false,
        Role::Create => {
            source.operation.noun != operation.noun
                && is_key
                && (names::is_id(name) || !is_plain_key)
        }
        _ => names::is_id(name) || (is_key && !(has_id && is_plain_key)),
    }
}

fn recipe(base: &Ordinary, slots: &[Slot], picks: &[usize]) -> Recipe {
    let mut recipe = Recipe {
        base: base.clone(),
        links: Vec::new(),
    };
    for (slot, pick) in slots.iter().zip(picks) {
        match &slot.fills[*pick] {
            Fill::Generated => {}
            Fill::Literal(value) => {
                recipe.base.arguments =
                    replaced(&recipe.base.arguments, &slot.pointer, Some(value.clone()));
            }
            Fill::Linked(source) => recipe.links.push((slot.pointer.clone(), source.clone())),
        }
    }
    recipe
}

/// The slot that a refusal speaks of, if it has another fill. Values that the refusal offers come next there.
fn follow_refusal(outcome: &Outcome, slots: &mut [Slot], picks: &[usize]) -> Option<usize> {
    let (call, said) = (&outcome.call, outcome.text());
    let sent = |slot: &Slot| {
        call.arguments()
            .pointer(&slot.pointer)
            .and_then(Value::as_str)
    };
    let mention = |slot: &Slot| said.find(sent(slot).filter(|it| it.len() > 2)?);
    let mentions =
        (slots.iter().enumerate()).filter_map(|(position, slot)| Some((mention(slot)?, position)));
    let by_value = mentions.min().map(|(_, position)| position);
    let said_words = names::words(said);
    let by_name = || {
        slots.iter().position(|slot| {
            names::words(names::at(&slot.pointer))
                .iter()
                .all(|word| said_words.contains(word))
        })
    };
    let position = by_value.or_else(by_name)?;
    let (slot, next) = (&slots[position], picks[position] + 1);
    let mut new = offered(said, &call.operation, names::at(&slot.pointer));
    new.retain(|fill| sent(slot).is_some() && !slot.fills.contains(fill));
    new.truncate(2);
    slots[position].fills.splice(next..next, new);
    (next < slots[position].fills.len()).then_some(position)
}

/// The values that `text` offers. For a tool that writes, they could name the user's records.
fn offered(text: &str, operation: &Operation, name: &str) -> Vec<Fill> {
    if names::is_path(name)
        || names::is_host(name)
        || !(operation.takes_any_id || names::is_option(name))
    {
        return Vec::new();
    }
    let lists = OFFER
        .captures_iter(text)
        .filter_map(|found| found.name("values").or(found.name("quoted")));
    let mut values = Vec::from_iter(lists.flat_map(|list| VALUE.captures_iter(list.as_str())));
    values.sort_by_key(|found| found.name("quoted").is_none());
    (values
        .iter()
        .filter_map(|found| found.name("quoted").or(found.name("bare"))))
    .map(|value| value.as_str())
    .filter(|value| {
        strings::is_harmless(value)
            && !value.contains(words::STEM)
            && !["one", "of", "or", "a"].contains(value)
    })
    .map(|value| Fill::Literal(value.into()))
    .collect()
}
