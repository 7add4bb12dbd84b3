//! `x-mcp-header`, which mirrors a tool's parameter into an HTTP header.

use std::collections::HashSet;

use serde_json::Value;

use super::place::Place;
use super::schema_advice::violation_in;
use super::shape::Judge;
use crate::json::brief;
use crate::json::elements;
use crate::json::schema::{Outline, Subschema};
use crate::rules::Rule;
use crate::text::is_token;

const KEYWORD: &str = "x-mcp-header";

rules! {
    SYNTAX = Rule::specified(
        "tools/header-annotation-syntax",
        "An `x-mcp-header` value is an HTTP token",
        "HTTP clients drop the tool. Use a name of letters, digits and hyphens, such as `Region`.",
    );
    UNIQUE = Rule::specified(
        "tools/header-annotation-unique",
        "A tool's `x-mcp-header` values differ, whatever their case",
        "HTTP clients drop the tool. Give each parameter a header of its own.",
    );
    TYPE = Rule::specified(
        "tools/header-annotation-type",
        "Only string, integer and boolean parameters have `x-mcp-header`",
        "HTTP clients drop the tool. Remove the annotation, or change the parameter's type; `number` is not allowed.",
    );
    REACHABLE = Rule::specified(
        "tools/header-annotation-reachable",
        "`x-mcp-header` is reached from the root through `properties` alone",
        "HTTP clients drop the tool. Write the parameter out under `properties`, not behind `$ref`, `items` or a combinator.",
    );
}

pub(super) fn judge(judge: &mut Judge<'_>, outline: &Outline<'_>, at: &Place<'_>) {
    let mut names = HashSet::new();
    // The subject is the schema, so each rule's first violation says it all.
    let mut broken = HashSet::new();
    for node in outline.subschemas() {
        let Some(header) = node.value.get(KEYWORD) else {
            continue;
        };
        let mut check = |rule: &'static Rule, holds: bool, fault: &str| {
            if holds || broken.insert(rule.id) {
                judge.check(rule, holds, || {
                    let fault = format!("has the `{KEYWORD}` {} {fault}", brief(header));
                    violation_in(outline, node, KEYWORD, at, &fault)
                });
            }
        };
        let name = header.as_str().filter(|name| is_token(name));
        check(&SYNTAX, name.is_some(), "that is no HTTP token");
        if let Some(name) = name {
            check(&UNIQUE, names.insert(name.to_ascii_lowercase()), "twice");
        }
        let is_reachable = is_reachable(outline, node);
        check(
            &REACHABLE,
            is_reachable,
            "on something that is no plain property",
        );
        if is_reachable && let Some(declared) = node.value.get("type") {
            check(
                &TYPE,
                is_primitive(declared),
                &format!("on the type {}", brief(declared)),
            );
        }
    }
}

fn is_reachable<'a>(outline: &Outline<'a>, node: &Subschema<'a>) -> bool {
    node.keyword == "properties"
        && outline
            .parent(node)
            .is_some_and(|parent| outline.parent(parent).is_none() || is_reachable(outline, parent))
}

/// A nullable parameter passes: a null argument is sent without its header.
fn is_primitive(declared: &Value) -> bool {
    let is_allowed = |name: &Value| matches!(name.as_str(), Some("string" | "integer" | "boolean"));
    let names = elements(declared);
    is_allowed(declared)
        || (names.iter().any(is_allowed) && names.iter().all(|n| is_allowed(n) || n == "null"))
}
