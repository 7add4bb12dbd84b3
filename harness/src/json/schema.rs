//! Compiling and applying JSON Schemas that come from servers and from case files.
//!
//! Nothing is ever fetched, `format` and `content*` are annotations in every dialect, and the work
//! that a schema can cause is bounded by the limits in [`bounds`].

mod bounds;
mod dialect;
mod outline;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

pub(crate) use bounds::Budget;
pub(crate) use dialect::{Dialect, declared_dialect};
pub(crate) use outline::{HOLD_SCHEMAS, NAME_SCHEMAS, Outline, Subschema};

use crate::text;

/// A place where a value departs from a schema, or a schema from its dialect.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Mismatch {
    pub pointer: String,
    pub message: String,
}

/// What came of holding a value against a schema.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Validity {
    Valid,
    Invalid(Mismatch),
    /// The schema does not compile, for this reason.
    Unusable(String),
    /// Finding out would exceed the bound that the text names.
    TooCostly(String),
}

/// Compiles a schema in the dialect it declares, 2020-12 by default.
///
/// This bounds what the schema alone can cost. For a server's schema use [`validate`], which also
/// bounds what it costs on a given value.
pub(crate) fn compile(schema: &Value) -> Result<Validator, String> {
    let budget = Budget::default();
    let outline =
        bounded_outline(schema, budget).map_err(|excess| format!("the schema {excess}"))?;
    build(schema, bounds::regex_bytes(&outline), budget).map_err(|error| describe(&error))
}

/// Holds `value` against `schema`, within bounds whatever the two contain.
pub(crate) fn validate(schema: &Value, value: &Value, budget: Budget) -> Validity {
    let attempt = || {
        let outline = bounded_outline(schema, budget)?;
        let can_explain = bounds::check_validation(&outline, value)?;
        let regex_bytes = bounds::regex_bytes(&outline);
        if outline.patterns().next().is_none() {
            let validator = build_or_recall(schema, regex_bytes, budget);
            return Ok(apply(validator, value, budget, can_explain));
        }
        let (schema, value) = (schema.clone(), value.clone());
        match watched(budget.regex_time(), move || {
            apply(
                build(&schema, regex_bytes, budget).map(Rc::new),
                &value,
                budget,
                can_explain,
            )
        })? {
            // Only the explanation tells a mismatch from a match that was given up.
            Validity::Invalid(_) if !can_explain => Err(budget.too_many_steps()),
            validity => Ok(validity),
        }
    };
    attempt().unwrap_or_else(Validity::TooCostly)
}

fn bounded_outline(schema: &Value, budget: Budget) -> Result<Outline<'_>, String> {
    let outline = Outline::of(schema, budget)?;
    outline.check_expansion()?;
    Ok(outline)
}

fn build(
    schema: &Value,
    regex_bytes: usize,
    budget: Budget,
) -> Result<Validator, ValidationError<'static>> {
    let patterns = PatternOptions::fancy_regex()
        .backtrack_limit(budget.backtracks())
        .size_limit(regex_bytes)
        .dfa_size_limit(regex_bytes);
    jsonschema::options()
        .offline()
        .should_validate_formats(false)
        .without_content_media_type_support("application/json")
        .without_content_encoding_support("base64")
        .with_pattern_options(patterns)
        .build(schema)
}

type Built = Result<Rc<Validator>, ValidationError<'static>>;

/// Many values are held against the same few schemas. Only for one without patterns, which no budget changes.
fn build_or_recall(schema: &Value, regex_bytes: usize, budget: Budget) -> Built {
    const KEPT: usize = 16;
    const KEPT_BYTES: usize = 16 << 10;
    thread_local!(static RECENT: RefCell<VecDeque<(Value, Rc<Validator>)>> = RefCell::default());
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, validator)) = recent.iter().find(|(known, _)| known == schema) {
            return Ok(validator.clone());
        }
        let validator = Rc::new(build(schema, regex_bytes, budget)?);
        if schema.to_string().len() <= KEPT_BYTES {
            recent.truncate(KEPT - 1);
            recent.push_front((schema.clone(), validator.clone()));
        }
        Ok(validator)
    })
}

fn apply(validator: Built, value: &Value, budget: Budget, explain: bool) -> Validity {
    let validator = match validator {
        Ok(validator) => validator,
        Err(error) => {
            return match error.kind() {
                ValidationErrorKind::Format { format } if format == "regex" => {
                    Validity::TooCostly(format!(
                        "has the pattern {}, which is invalid or too large to compile",
                        super::brief(error.instance())
                    ))
                }
                _ => Validity::Unusable(describe(&error)),
            };
        }
    };
    if validator.is_valid(value) {
        return Validity::Valid;
    }
    if !explain {
        return Validity::Invalid(Mismatch {
            pointer: String::new(),
            message: "it would cost too much to find out where".to_owned(),
        });
    }
    match validator.validate(value) {
        Ok(()) => Validity::Valid,
        Err(error) => match error.kind() {
            ValidationErrorKind::BacktrackLimitExceeded { .. } => {
                Validity::TooCostly(Budget::exceeded(format!(
                    "has a pattern that backtracks more than {} times",
                    budget.backtracks()
                )))
            }
            _ => Validity::Invalid(Mismatch {
                pointer: error.instance_path().to_string(),
                message: describe(&error),
            }),
        },
    }
}

/// The error's text, with the value in it cut short so that the reason still shows.
fn describe(error: &ValidationError<'_>) -> String {
    let message = error.masked_with(super::brief(error.instance()));
    text::clip(&message.to_string(), 500).into_owned()
}

/// Runs `work` under a watchdog, since the cost of a regex cannot be counted beforehand.
fn watched(
    time_limit: Duration,
    work: impl FnOnce() -> Validity + Send + 'static,
) -> Result<Validity, String> {
    // A match cannot be interrupted, so an overdue one is left to finish, and few may be.
    static OVERDUE: AtomicUsize = AtomicUsize::new(0);
    if OVERDUE.load(Ordering::Relaxed) >= bounds::OVERDUE_MATCHES {
        return Err("has patterns, and earlier patterns are still being matched".to_owned());
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new()
        .stack_size(bounds::STACK_BYTES)
        .spawn(move || sender.send(work()).is_ok())
        .map_err(|error| format!("has patterns, and no thread could match them: {error}"))?;
    receiver.recv_timeout(time_limit).map_err(|_| {
        OVERDUE.fetch_add(1, Ordering::Relaxed);
        std::thread::spawn(move || {
            let _ = receiver.recv();
            OVERDUE.fetch_sub(1, Ordering::Relaxed);
        });
        let limit = text::duration(time_limit);
        Budget::exceeded(format!("has patterns that take more than {limit} to match"))
    })
}
