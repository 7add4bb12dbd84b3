//! Sending an operation's variants, and checking what its arguments do.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::reach::{Pick, Recipe};
use super::{Explorer, Flow};
use crate::json::schema::{Validity, validate};
use crate::json::{child_pointer, elements};
use crate::probe::call::Outcome;
use crate::probe::claims::Claim;
use crate::probe::driver::Driver;
use crate::probe::inputs::{self, Input, Intent, replaced};
use crate::probe::operation::{Kind, Role};
use crate::probe::pool::Fit;
use crate::probe::reply::Answer;
use crate::probe::{names, words};

/// After this long in slow calls, an operation gets no more variants that it would accept.
const PATIENCE: Duration = Duration::from_secs(4);
/// Variants between two looks at whether a read-only tool has written.
const BATCH: usize = 10;
/// The order of the calls that confirm a difference: no toggle or dice gives each loose one the same result.
const CONFIRMATION: [bool; 8] = [false, true, true, false, false, true, false, true];

impl<D: Driver> Explorer<'_, D> {
    pub(super) fn is_too_slow(&self, index: usize) -> bool {
        self.probed[index].waited > PATIENCE
    }

    pub(super) async fn send_variants(&mut self, index: usize) -> Flow {
        let recipe = self.recipe_or_guess(index);
        let operation = self.probed[index].operation.clone();
        if self.probed[index].variants.is_none() {
            let others = self.probed[index]
                .ordinary
                .iter()
                .skip(1)
                .map(|it| Input::valid(it.arguments.clone(), ""));
            let (mut variants, others) = (
                inputs::variants(&operation, &recipe.base, self.probes.seed, self.budget),
                Vec::from_iter(others),
            );
            // What one optional member breaks is found with that member alone, before all are sent together.
            let valid = variants
                .iter()
                .take_while(|input| input.intent == Intent::Valid)
                .count();
            variants.splice(
                valid..valid,
                others
                    .into_iter()
                    .chain(self.further_examples(index, &recipe)),
            );
            self.probed[index].variants = Some(VecDeque::from(variants));
            self.link_optionals(index, &recipe).await?;
            if operation.role != Role::Read {
                self.renew_records(index, &recipe).await?;
                let first = self.call_ordinary(index).await?;
                self.repeat(&first).await?;
            }
        }
        let mut guard = self.begin_guard(index).await?;
        while let Some(input) = self.next_variant(index) {
            if input.fits_schema() || matches!(input.intent, Intent::Loose { .. }) {
                self.renew_records(index, &recipe).await?;
            }
            let call = self.build(index, Some(input.clone()), Pick::Recent(0));
            let outcome = self.call(call).await?;
            match &input.intent {
                Intent::Valid if operation.role == Role::Create => self.read_back(&outcome).await?,
                Intent::Loose { meant, .. } if outcome.is_accepted() => {
                    self.compare_loose(index, &outcome, meant, &input).await?
                }
                Intent::Omitted if outcome.answer() != Answer::Unclear => {
                    self.compare_omitted(index, &outcome).await?
                }
                _ => {}
            }
            let is_switch = input.varied_value().is_some_and(Value::is_boolean);
            guard.calls.extend(outcome.is_accepted().then_some(outcome));
            if guard.calls.len() >= BATCH || is_switch {
                self.check_guard(&mut guard).await?;
            }
        }
        self.check_guard(&mut guard).await
    }

    fn next_variant(&mut self, index: usize) -> Option<Input> {
        let is_too_slow = self.is_too_slow(index);
        let probed = &mut self.probed[index];
        loop {
            let input = probed.variants.as_mut()?.pop_front()?;
            let is_invalid = matches!(input.intent, Intent::Invalid { .. });
            if is_too_slow && (!is_invalid || probed.waited > PATIENCE * 2) {
                probed.row.skipped += 1;
            } else if input.varied_value().is_none() || !probed.avoided.contains(&input.varied) {
                return Some(input);
            }
        }
    }

    /// Each example that the recipe does not use.
    fn further_examples(&self, index: usize, recipe: &Recipe) -> Vec<Input> {
        let operation = &self.probed[index].operation;
        let mut inputs = Vec::new();
        for (name, values) in self.probes.examples_for(operation) {
            let pointer = child_pointer("", &name);
            let others = values
                .into_iter()
                .filter(|value| recipe.base.arguments[&name] != *value);
            inputs.extend(others.filter_map(|value| self.with_argument(index, &pointer, value)));
        }
        inputs
    }

    /// The recipe's arguments with `value` at `pointer`, if the schema allows that.
    pub(super) fn with_argument(&self, index: usize, pointer: &str, value: Value) -> Option<Input> {
        let arguments = replaced(
            &self.recipe_or_guess(index).base.arguments,
            pointer,
            Some(value),
        );
        let validity = validate(
            &self.probed[index].operation.schema,
            &arguments,
            self.budget,
        );
        (validity == Validity::Valid).then(|| Input::valid(arguments, pointer))
    }

    /// The ordinary value of each top-level argument, required or not.
    pub(super) fn all_arguments(&self, index: usize) -> Vec<(String, Value)> {
        let all = self.probed[index]
            .ordinary
            .iter()
            .filter_map(|it| it.arguments.as_object());
        Vec::from_iter(
            all.rev()
                .max_by_key(|members| members.len())
                .cloned()
                .unwrap_or_default(),
        )
    }

    /// Gives each optional argument that may refer to a record a real one.
    async fn link_optionals(&mut self, index: usize, recipe: &Recipe) -> Flow {
        let operation = self.probed[index].operation.clone();
        for (name, like) in self.all_arguments(index) {
            let may_refer = names::is_id(&name)
                || (operation.role == Role::Read && like.is_string() && !names::is_host(&name));
            let source = self
                .pool
                .sources_for(&operation, &name, &like)
                .into_iter()
                .next();
            if let Some((Fit::Name | Fit::Noun, source)) =
                source.filter(|_| may_refer && recipe.base.arguments.get(&name).is_none())
            {
                let mut recipe = recipe.clone();
                recipe.base.arguments[&name] = like;
                recipe.links.push((child_pointer("", &name), source));
                let call = self.build_from(index, &recipe, None, Pick::Recent(0));
                self.call_guarded(vec![call]).await?;
            }
        }
        Ok(())
    }

    /// `{}` is sent second, so that a tool which works only once is not blamed.
    async fn compare_omitted(&mut self, index: usize, omitted: &Rc<Outcome>) -> Flow {
        if validate(
            &self.probed[index].operation.schema,
            &json!({}),
            self.budget,
        ) == Validity::Valid
        {
            let call = self.build(index, Some(Input::valid(json!({}), "")), Pick::Recent(0));
            let empty = self.call(call).await?;
            self.judge(Claim::Omitted, &[omitted.clone(), empty]);
        }
        Ok(())
    }

    async fn compare_loose(
        &mut self,
        index: usize,
        first: &Rc<Outcome>,
        meant: &Value,
        loose: &Input,
    ) -> Flow {
        let recipe = self.recipe_or_guess(index);
        let mut outcomes = vec![first.clone()];
        for is_loose in CONFIRMATION {
            if self.is_too_slow(index) {
                return Ok(());
            }
            let input = if is_loose {
                loose.clone()
            } else {
                Input::valid(meant.clone(), &loose.varied)
            };
            self.renew_records(index, &recipe).await?;
            let call = self.build(index, Some(input), Pick::Recent(0));
            outcomes.push(self.call(call).await?);
            if Claim::Loose
                .judge(&outcomes)
                .iter()
                .all(|(_, fault)| fault.is_none())
            {
                break;
            }
        }
        self.judge(Claim::Loose, &outcomes);
        Ok(())
    }

    /// Limits and filters.
    pub(super) async fn check_narrowing(&mut self, index: usize) -> Flow {
        let operation = self.probed[index].operation.clone();
        let parameters = operation
            .parameters()
            .filter(|_| operation.kind == Kind::Tool);
        for (name, schema) in parameters.take(30) {
            let pointer = child_pointer("", name);
            let about = schema["description"].as_str().unwrap_or_default();
            let at = |value: Value| self.with_argument(index, &pointer, value);
            let mut pairs = Vec::new();
            if names::is_limit(name)
                && !names::has_word(
                    about,
                    &[
                        "character",
                        "char",
                        "byte",
                        "token",
                        "word",
                        "depth",
                        "each",
                        "per",
                        "line",
                    ],
                )
            {
                let large = [50, 10, 5].into_iter().find_map(|limit| at(limit.into()));
                let small = [1, 2].into_iter().find_map(|limit| at(limit.into()));
                pairs.extend(small.zip(large).map(|pair| (Claim::Limit, pair)));
            } else if !operation.requires(name) && names::may_filter(name, about) {
                // These may be thresholds, which let other values through.
                let is_kind = !names::ends_in(name, &["level", "severity", "priority"])
                    && !names::has_word(name, &["min", "max"]);
                let is_member = (self.with_roles(&[Role::Create]).into_iter()).any(|creator| {
                    self.probed[creator].operation.schema["properties"]
                        .get(name)
                        .is_some()
                });
                let listed = elements(&schema["enum"]).iter().filter(|it| {
                    is_kind && !["all", "any", "both"].contains(&it.as_str().unwrap_or("all"))
                });
                let values = Vec::from_iter(
                    listed
                        .take(2)
                        .cloned()
                        .chain([words::numbered(self.probes.seed).into()]),
                );
                let all = Input::valid(
                    replaced(&self.recipe_or_guess(index).base.arguments, &pointer, None),
                    "",
                );
                pairs.extend(
                    values
                        .into_iter()
                        .filter_map(at)
                        .map(|filtered| (Claim::Filter { is_member }, (filtered, all.clone()))),
                );
            }
            for (claim, inputs) in pairs {
                if !self.is_too_slow(index) {
                    let calls = [inputs.0, inputs.1]
                        .map(|input| self.build(index, Some(input), Pick::Recent(0)));
                    let outcomes = self.call_guarded(calls.into()).await?;
                    self.judge(claim, &outcomes);
                }
            }
        }
        Ok(())
    }
}
