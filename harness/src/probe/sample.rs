//! One ordinary value for a schema.

use std::cell::Cell;

use serde_json::Value;

use super::operation::{Operation, Role};
use super::view::View;
use super::{names, strings, words};

/// Below this depth, only what is required is generated.
pub(super) const OPTIONAL_DEPTH: usize = 4;
const MAX_DEPTH: usize = 16;
pub(super) const MAX_ITEMS: usize = 100;
/// Subschemas that one sampler may visit.
const FUEL: usize = 20_000;
/// Above any row number or process id that is likely to exist, and still a 32-bit integer.
const UNUSED_ID: u32 = 2_000_000_011;
/// Where the schema allows no more than this, no id is safe to make up.
const LEAST_UNUSED_ID: f64 = 30_000.0;

/// Where a value stands.
#[derive(Clone, Copy)]
pub(super) struct Spot<'s> {
    pub schema: &'s Value,
    /// The member that holds it, or holds its array.
    pub name: &'s str,
    pub depth: usize,
}

impl<'s> Spot<'s> {
    pub(super) fn child(self, name: &'s str, schema: &'s Value) -> Self {
        let depth = self.depth + 1;
        Self {
            schema,
            name,
            depth,
        }
    }
}

/// Its values depend only on the schema, the seed and the choice.
pub(super) struct Sampler<'s> {
    operation: &'s Operation,
    root: &'s Value,
    seed: u64,
    /// Which branch is taken where the schema offers several.
    choice: usize,
    fuel: Cell<usize>,
}

impl<'s> Sampler<'s> {
    pub(super) fn new(operation: &'s Operation, seed: u64, choice: usize) -> Self {
        let fuel = Cell::new(FUEL);
        Self {
            operation,
            root: &operation.schema,
            seed,
            choice,
            fuel,
        }
    }

    pub(super) fn top(&self) -> Spot<'s> {
        Spot {
            schema: self.root,
            name: "",
            depth: 0,
        }
    }

    /// `None` once the bounds are reached.
    pub(super) fn view(&self, spot: Spot<'s>) -> Option<View<'s>> {
        self.spend(1)?;
        let is_plain = spot.depth > OPTIONAL_DEPTH;
        (spot.depth <= MAX_DEPTH).then(|| View::of(self.root, spot.schema, self.choice, is_plain))
    }

    pub(super) fn spend(&self, fuel: usize) -> Option<()> {
        let left = self.fuel.get().checked_sub(fuel);
        self.fuel.set(left.unwrap_or(0));
        left.map(drop)
    }

    fn roll(&self, name: &str) -> u64 {
        let bytes = self.seed.to_le_bytes().into_iter().chain(name.bytes());
        let hash = crate::text::stable_hash(bytes);
        hash ^ (hash >> 32)
    }

    pub(super) fn word(&self, name: &str) -> String {
        words::numbered(self.roll(name))
    }

    /// Whether an ordinary value here, such as 1, could pick out a record that the tool must not touch.
    pub(super) fn must_miss(&self, name: &str, kind: &str) -> bool {
        let role = self.operation.role;
        let is_position = names::ends_in(name, &["index", "idx", "position", "number", "row"]);
        !self.operation.takes_any_id
            && match kind {
                "string" if role == Role::Create && !self.operation.is_role_guessed => {
                    names::is_id(name)
                }
                "string" => names::is_identifier(name) || role == Role::Delete,
                "integer" | "number" => {
                    let is_noun = (names::words(name).last())
                        .is_some_and(|word| self.operation.noun.contains(word));
                    names::is_identifier(name)
                        || role == Role::Delete
                        || ((is_position || is_noun) && role == Role::Update)
                }
                _ => false,
            }
    }

    /// With `full`, optional members and elements are there too.
    pub(super) fn value(&self, spot: Spot<'s>, full: bool) -> Value {
        self.nth(spot, full, 0)
    }

    /// `turn` makes the elements of an array differ.
    fn nth(&self, spot: Spot<'s>, full: bool, turn: usize) -> Value {
        let Some(view) = self.view(spot) else {
            return Value::Null;
        };
        let full = full && spot.depth < OPTIONAL_DEPTH;
        let roll = (self.roll(spot.name) & 0xffff) as usize + self.choice + turn;
        if let choices @ [_, ..] = view.choices() {
            let chosen = &choices[roll % choices.len()];
            let paid = self.spend(chosen.to_string().len() / 100);
            return paid.map_or(Value::Null, |()| chosen.clone());
        }
        match view.kind() {
            kind if kind == "object" || spot.depth == 0 => self.object(&view, spot, full, turn),
            "array" => {
                let least = view.count("minItems").unwrap_or(0);
                let wanted = match full {
                    true => view.prefix().len().max(2),
                    false => usize::from(spot.depth < OPTIONAL_DEPTH),
                };
                let most = view.count("maxItems").unwrap_or(MAX_ITEMS);
                self.array(&view, spot, wanted.min(most).max(least), full)
            }
            kind @ ("integer" | "number") if self.must_miss(spot.name, kind) => {
                let unused = f64::from(UNUSED_ID) + turn as f64;
                let most = Range::of(&view)
                    .most
                    .filter(|most| *most >= LEAST_UNUSED_ID);
                number(most.map_or(unused, |most| unused.min(most - turn as f64)))
            }
            "integer" | "number" => {
                let wanted = names::short_wait(spot.name).unwrap_or((1 + roll % 3) as f64);
                Range::of(&view).near(wanted, turn)
            }
            "boolean" => roll.is_multiple_of(2).into(),
            "null" => Value::Null,
            _ => {
                let word = self.word(&format!("{}{turn}", spot.name));
                let must_miss = self.must_miss(spot.name, "string");
                let may_use_examples = self.operation.takes_any_id || names::is_option(spot.name);
                let mut text =
                    strings::sample(&view, spot.name, &word, must_miss, may_use_examples);
                let is_free =
                    text == word && view.get("pattern").or(view.get("maxLength")).is_none();
                // One word that all records share lets a search find several of them.
                match self.operation.role {
                    Role::Read if is_free && names::is_query(spot.name) => {
                        text = words::STEM.to_owned()
                    }
                    Role::Create if is_free && names::is_prose(spot.name) => {
                        text = format!("{word} {}", words::STEM)
                    }
                    _ => {}
                }
                // Compiling a pattern costs far more than visiting a subschema.
                self.spend(text.len() / 100 + view.get("pattern").map_or(0, |_| 20));
                text.into()
            }
        }
    }

    fn object(&self, view: &View<'s>, spot: Spot<'s>, full: bool, turn: usize) -> Value {
        let (properties, mut names) = (view.properties(), view.required());
        self.spend(properties.len() / 20);
        let least = view.count("minProperties").unwrap_or(0);
        for name in properties.keys() {
            if full || names.len() < least || has_harmful_default(name, properties[name]) {
                names.insert(name);
            }
        }
        let other = view.get("additionalProperties").unwrap_or(&Value::Null);
        if names.len() < least || (full && names.is_empty() && other.is_object()) {
            names.insert("probe");
        }
        let member = |name| {
            let schema = properties.get(name).copied().unwrap_or(other);
            (name, self.nth(spot.child(name, schema), full, turn))
        };
        let names = names.into_iter().take_while(|_| self.fuel.get() > 0);
        names.map(member).collect()
    }

    pub(super) fn array(
        &self,
        view: &View<'s>,
        spot: Spot<'s>,
        length: usize,
        full: bool,
    ) -> Value {
        (0..length.min(MAX_ITEMS + 1))
            .map(|index| self.nth(spot.child(spot.name, view.item(index)), full, index))
            .collect()
    }
}

/// Whether leaving this member out makes a call wait for long, or turn to a real host. It is then always sent.
pub(super) fn has_harmful_default(name: &str, schema: &Value) -> bool {
    let default = &schema["default"];
    let is_open_ended = default.is_null()
        && names::has_word(name, &["timeout", "wait"])
        && schema["type"] != "boolean";
    strings::is_web_address(default)
        || names::short_wait(name)
            .is_some_and(|short| is_open_ended || default.as_f64() > Some(short))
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
        Self {
            least: (view.number("exclusiveMinimum").map(above))
                .or(view.number("minimum").map(from)),
            most: (view.number("exclusiveMaximum").map(|bound| -above(-bound)))
                .or(view.number("maximum").map(|bound| -from(-bound))),
            step,
            is_stepped: stepped.is_some(),
        }
    }

    fn near(&self, wanted: f64, turn: usize) -> Value {
        let wanted = if self.is_stepped {
            (wanted / self.step).ceil() * self.step
        } else {
            wanted
        };
        let least = self.least.map(|least| least + turn as f64 * self.step);
        let raised = least.map_or(wanted, |least| wanted.max(least));
        number(self.most.map_or(raised, |most| raised.min(most)))
    }
}

/// Without a fraction where it has none, since `1.0` is no integer to many parsers.
pub(super) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 2e19 {
        let whole = value as i64;
        if value > whole as f64 {
            (value as u64).into()
        } else {
            whole.into()
        }
    } else {
        value.into()
    }
}
