//! One ordinary value for a schema, and the places in it.

use std::cell::Cell;

use serde_json::{Value, json};

use super::strings;
use super::view::View;
use crate::catalog::names;
use crate::json::{self, number};
use crate::{TMP, tracer};

/// Below this depth, only what is required is generated.
const OPTIONAL_DEPTH: usize = 4;
const MAX_DEPTH: usize = 16;
pub(super) const MAX_ITEMS: usize = 100;
/// Subschemas that one sampler may visit.
const FUEL: usize = 20_000;
const MAX_MEMBERS: usize = 300;
/// Above any row number or process id that is likely to exist, and still a 32-bit integer.
pub(crate) const UNUSED_ID: f64 = 2_000_000_011.0;

/// A place in the arguments. Of an array, only the first element is one.
pub(crate) struct Member<'s> {
    pub pointer: String,
    /// Its own name, or that of its array.
    pub name: String,
    pub view: View<'s>,
    /// Whether its parent has to hold it.
    pub is_required: bool,
    pub depth: usize,
}

impl Member<'_> {
    /// `entities.name` for `/entities/0/name`.
    pub(crate) fn path(&self) -> String {
        json::names(&self.pointer).join(".")
    }

    pub(crate) fn about(&self) -> &str {
        self.view.text("description")
    }

    pub(crate) fn is_element(&self) -> bool {
        self.pointer.ends_with("/0")
    }

    /// Whether leaving it out makes a call wait for long, or turn to a real host. It is then always sent.
    pub(crate) fn has_harmful_default(&self) -> bool {
        has_harmful_default(&self.name, &self.view)
    }
}

/// The places in a schema, the shallow ones first.
pub(crate) fn members(root: &Value, choice: usize) -> Vec<Member<'_>> {
    let member = |pointer: String, schema, is_required, depth| Member {
        name: json::name_at(&pointer),
        pointer,
        view: View::of(root, schema, choice, false),
        is_required,
        depth,
    };
    let mut all = vec![member(String::new(), root, true, 0)];
    let mut next = 0;
    while let Some(parent) = all.get(next).filter(|it| it.depth < OPTIONAL_DEPTH) {
        next += 1;
        let (view, depth) = (&parent.view, parent.depth + 1);
        let required = view.required();
        let mut children = Vec::new();
        if view.kind() == "array" {
            let pointer = format!("{}/0", parent.pointer);
            children.push(member(pointer, view.item(0), true, depth));
        }
        for (name, schema) in view.properties().into_iter().take(MAX_MEMBERS) {
            let pointer = json::child(&parent.pointer, name);
            children.push(member(pointer, schema, required.contains(name), depth));
        }
        all.extend(children);
        all.truncate(MAX_MEMBERS);
    }
    all.split_off(1)
}

/// Makes values in which each text has a tracer of its own.
pub(crate) struct Sampler<'s> {
    root: &'s Value,
    /// Which branch is taken where the schema offers several.
    choice: usize,
    /// How the names of files end, if the server has a folder to write in.
    extension: Option<&'s str>,
    fuel: Cell<usize>,
    words: Cell<u64>,
}

impl<'s> Sampler<'s> {
    pub(crate) fn new(root: &'s Value, choice: usize, extension: Option<&'s str>) -> Self {
        Self {
            root,
            choice,
            extension,
            fuel: Cell::new(FUEL),
            words: Cell::new(0),
        }
    }

    /// With `full`, optional members are there too.
    pub(crate) fn arguments(&self, full: bool) -> Value {
        let view = View::of(self.root, self.root, self.choice, false);
        self.object(&view, 0, full)
    }

    pub(crate) fn word(&self) -> String {
        tracer::numbered(self.words.replace(self.words.get() + 1))
    }

    fn spend(&self, fuel: usize) -> bool {
        self.fuel.set(self.fuel.get().saturating_sub(fuel));
        self.fuel.get() > 0
    }

    fn value(&self, schema: &'s Value, name: &str, depth: usize, full: bool) -> Value {
        if !self.spend(1) || depth > MAX_DEPTH {
            return Value::Null;
        }
        let view = View::of(self.root, schema, self.choice, depth > OPTIONAL_DEPTH);
        let full = full && depth < OPTIONAL_DEPTH;
        if let choices @ [_, ..] = view.choices() {
            let default = view.get("default").filter(|it| choices.contains(it));
            let chosen = default.unwrap_or(&choices[self.choice % choices.len()]);
            self.spend(chosen.to_string().len() / 100);
            return chosen.clone();
        }
        match view.kind() {
            "object" => self.object(&view, depth, full),
            "array" => {
                let wanted = view.prefix().len().max(usize::from(depth < OPTIONAL_DEPTH));
                let most = view.count("maxItems").unwrap_or(MAX_ITEMS);
                let length = wanted.min(most).max(view.count("minItems").unwrap_or(0));
                self.array(&view, name, depth, length, full)
            }
            "integer" | "number" => {
                let usual = names::usual_number(name);
                let is_moderate = |it: &f64| (1.0..=100.0).contains(it);
                let default = view.number("default").filter(is_moderate);
                let wanted = names::short_wait(name).or(default).unwrap_or(usual);
                Range::of(&view).near(wanted)
            }
            "boolean" => (view.get("default") == Some(&Value::Bool(true))).into(),
            "null" => Value::Null,
            _ => {
                let word = self.word();
                let end = self
                    .extension
                    .map(|it| if names::FOLDER.fit(name) { "" } else { it });
                let path = end.map(|end| format!("{TMP}/{word}{end}"));
                let text = strings::sample(&view, name, &word, path);
                // Compiling a pattern costs far more than visiting a subschema.
                self.spend(text.len() / 100 + view.get("pattern").map_or(0, |_| 20));
                text.into()
            }
        }
    }

    fn object(&self, view: &View<'s>, depth: usize, full: bool) -> Value {
        let (properties, mut names) = (view.properties(), view.required());
        self.spend(properties.len() / 20);
        let least = view.count("minProperties").unwrap_or(0);
        for (name, schema) in &properties {
            let is_harmful = has_harmful_default(name, &View::of(self.root, schema, 0, false));
            if full || names.len() < least || is_harmful {
                names.insert(name);
            }
        }
        let other = view.get("additionalProperties").unwrap_or(&Value::Null);
        let is_open = depth > 0 && properties.is_empty() && *other != false;
        if names.len() < least || (is_open && names.is_empty()) {
            names.insert(tracer::STEM);
        }
        let member = |name| {
            let schema = properties.get(name).copied().unwrap_or(other);
            (name, self.value(schema, name, depth + 1, full))
        };
        let names = names.into_iter().take_while(|_| self.fuel.get() > 0);
        names.map(member).collect()
    }

    pub(super) fn array(
        &self,
        view: &View<'s>,
        name: &str,
        depth: usize,
        length: usize,
        full: bool,
    ) -> Value {
        let row = View::of(self.root, view.item(0), self.choice, false);
        let is_open = |view: &View<'_>| view.get("minItems").or(view.get("maxItems")).is_none();
        // A list of lists of anything is a table, which is of little use without a heading and rows.
        let holds_anything = row.item(0).as_object().is_none_or(|it| it.is_empty());
        let is_table = row.kind() == "array" && holds_anything && is_open(view) && is_open(&row);
        if length == 1 && is_table {
            let word = || self.word();
            return json!([[word(), word()], [word(), 1], [word(), 2]]);
        }
        let element = |index| self.value(view.item(index), name, depth + 1, full);
        (0..length.min(MAX_ITEMS + 1)).map(element).collect()
    }
}

fn has_harmful_default(name: &str, view: &View<'_>) -> bool {
    let default = view.number("default");
    let is_open_ended =
        default.is_none() && names::TIME_LIMIT.fit(name) && view.kind() != "boolean";
    strings::is_web_address(view.get("default"))
        || names::short_wait(name).is_some_and(|short| is_open_ended || default > Some(short))
}

/// The numbers that a schema allows.
pub(super) struct Range {
    pub least: Option<f64>,
    pub most: Option<f64>,
    pub step: f64,
    is_stepped: bool,
}

impl Range {
    pub(super) fn of(view: &View<'_>) -> Self {
        let multiple = view.number("multipleOf").filter(|step| *step > 0.0);
        let stepped = multiple.or((view.kind() == "integer").then_some(1.0));
        let step = stepped.unwrap_or(0.0625);
        let above = |bound: f64| ((bound / step).floor() + 1.0) * step;
        let from = |bound: f64| stepped.map_or(bound, |step| (bound / step).ceil() * step);
        // In draft 4 and OpenAPI 3.0, it is a switch beside the bound.
        let exclusive = |keyword, bound| match view.get(keyword) {
            Some(Value::Bool(true)) => view.number(bound),
            _ => view.number(keyword),
        };
        let least = exclusive("exclusiveMinimum", "minimum").map(above);
        let most = exclusive("exclusiveMaximum", "maximum").map(|it| -above(-it));
        Self {
            least: least.or(view.number("minimum").map(from)),
            most: most.or(view.number("maximum").map(|it| -from(-it))),
            step,
            is_stepped: stepped.is_some(),
        }
    }

    fn near(&self, mut wanted: f64) -> Value {
        if self.is_stepped {
            wanted = (wanted / self.step).ceil() * self.step;
        }
        let raised = self.least.map_or(wanted, |least| wanted.max(least));
        number(self.most.map_or(raised, |most| raised.min(most)))
    }
}
