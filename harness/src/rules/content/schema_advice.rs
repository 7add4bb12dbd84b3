//! Tool schemas that are legal, and still break real clients.

use serde_json::Value;

use super::place::Place;
use super::shape::Judge;
use crate::json::brief;
use crate::json::schema::{Outline, Subschema};
use crate::protocol::{Era, Level};
use crate::rules::{Rule, Violation};

rules! {
    WITHIN_BOUNDS = Rule::own(
        Level::Advice,
        "tools/schema-within-bounds",
        "A tool's schemas can be checked at a reasonable cost",
        "A client that compiles this schema may hang or run out of memory, and the harness left it unchecked. Flatten its references, and avoid nested repetition in patterns.",
    );
    REFS_RESOLVE = Rule::own(
        Level::Advice,
        "tools/schema-refs-resolve",
        "Every `$ref` in a tool's schemas leads to a place in that schema",
        "The schema was cut out of a larger document. Copy what it refers to into its own `$defs`: clients fetch nothing, and some drop every tool when one schema does not compile.",
    );
    BOOLEAN_PROPERTY = Rule::own(
        Level::Advice,
        "tools/schema-property-objects",
        "A tool's top-level properties are schema objects, not booleans",
        "Generators write `true` for a field of any type, and clients built on the protocol's schema then drop the whole tool list. Write an object instead, best with a `type`.",
    ).in_revisions(Era::Legacy.revisions());
    PORTABLE_PATTERNS = Rule::own(
        Level::Advice,
        "tools/schema-patterns-portable",
        "Patterns in an input schema work in both ECMAScript and RE2",
        "Model APIs refuse a whole request over one pattern they cannot compile. Simplify it, or drop it from the schema and check the value in the tool.",
    );
}

/// A violation at a subschema, or at one of its keywords, of the schema at `at`.
pub(super) fn violation_in(
    outline: &Outline<'_>,
    node: &Subschema<'_>,
    keyword: &str,
    at: &Place<'_>,
    fault: &str,
) -> Violation {
    let mut pointer = outline.pointer(node);
    let violation = at.field_violation(format!("{fault}, at `#{pointer}`"));
    if node.value.get(keyword).is_some() {
        pointer = format!("{pointer}/{keyword}");
    }
    violation.at(at.pointer() + &pointer)
}

/// Takes a schema apart and judges its structure. Returns `None` if it is too large for that.
pub(super) fn outline<'a>(
    judge: &mut Judge<'_>,
    schema: &'a Value,
    at: &Place<'_>,
) -> Option<Outline<'a>> {
    let outline = Outline::of(schema, judge.notes.budget);
    match outline
        .as_ref()
        .map_err(String::clone)
        .and_then(Outline::check_expansion)
    {
        Ok(()) => judge.notes.held(&WITHIN_BOUNDS),
        Err(excess) => judge.broke(&WITHIN_BOUNDS, || at.field_violation(excess)),
    }
    let outline = outline.ok()?;
    match outline.unresolved().next() {
        Some((holder, unresolved)) => judge.broke(&REFS_RESOLVE, || {
            let reference = brief(&unresolved.reference.into());
            let leads = if unresolved.remote {
                "to another document"
            } else {
                "nowhere"
            };
            let fault = format!("has the reference {reference}, which leads {leads}");
            violation_in(&outline, holder, unresolved.keyword, at, &fault)
        }),
        None if outline.has_references() => judge.notes.held(&REFS_RESOLVE),
        None => {}
    }
    boolean_properties(judge, &outline, at);
    Some(outline)
}

fn boolean_properties(judge: &mut Judge<'_>, outline: &Outline<'_>, at: &Place<'_>) {
    let mut properties = outline
        .children(outline.root())
        .filter(|child| child.keyword == "properties")
        .peekable();
    if properties.peek().is_some() {
        judge.notes.held(&BOOLEAN_PROPERTY);
    }
    if let Some(property) = properties.find(|property| property.value.is_boolean()) {
        judge.broke(&BOOLEAN_PROPERTY, || {
            let fault = format!("has a property that is just `{}`", property.value);
            violation_in(outline, property, "", at, &fault)
        });
    }
}

pub(super) fn portable_patterns(judge: &mut Judge<'_>, outline: &Outline<'_>, at: &Place<'_>) {
    for (node, pattern) in outline.patterns() {
        let obstacle = obstacle(pattern);
        let is_portable = judge.check(&PORTABLE_PATTERNS, obstacle.is_none(), || {
            let (pattern, obstacle) = (brief(&pattern.into()), obstacle.unwrap_or_default());
            let fault = format!("has the pattern {pattern}, with {obstacle}");
            violation_in(outline, node, "pattern", at, &fault)
        });
        if !is_portable {
            return;
        }
    }
}

/// What keeps a pattern from compiling everywhere.
fn obstacle(pattern: &str) -> Option<&'static str> {
    unportable_syntax(pattern).first().copied().or_else(|| {
        (!jsonschema_regex::is_valid_ecma_regex(pattern))
            .then_some("syntax that ECMAScript refuses")
    })
}

pub(crate) fn has_lookaround(pattern: &str) -> bool {
    unportable_syntax(pattern).contains(&"lookaround")
}

fn unportable_syntax(pattern: &str) -> Vec<&'static str> {
    let mut found = Vec::new();
    let mut in_class = false;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match character {
            '\\' => match characters.next() {
                Some('p' | 'P') => found.push("a Unicode property escape"),
                Some('1'..='9' | 'k') if !in_class => found.push("a backreference"),
                _ => {}
            },
            '[' if in_class => found.push("a bare `[` in a class"),
            '[' | ']' => in_class = character == '[',
            '(' if !in_class
                && ["?=", "?!", "?<=", "?<!"]
                    .iter()
                    .any(|mark| rest.starts_with(mark)) =>
            {
                found.push("lookaround");
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_classes_hide_what_looks_unportable() {
        for portable in [r"^\(?=\\p[(?!\[]$", r"(?:a|b)+\d{2,3}", "(?<year>[0-9]+)"] {
            assert_eq!(obstacle(portable), None, "{portable}");
        }
        for unportable in ["(?!a)", r"\p{L}", r"(a)\1", "[a[]", "(?P<a>b)", "("] {
            assert!(obstacle(unportable).is_some(), "{unportable}");
        }
    }
}
