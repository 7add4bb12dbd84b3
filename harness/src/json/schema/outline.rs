//! The subschemas of a schema, and where its references lead.

use std::collections::HashMap;
use std::rc::Rc;

use jsonschema::uri;
use serde_json::Value;

use super::{Budget, bounds, declared_dialect};
use crate::json::child_pointer;

/// Keywords whose value is a subschema, or an array of them.
pub(crate) const HOLD_SCHEMAS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Keywords whose value maps names to subschemas.
pub(crate) const NAME_SCHEMAS: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// The base of a schema that has no `$id`. It has a path, so that relative ids resolve against it.
const DEFAULT_BASE: &str = "json-schema:///";

/// Where a subschema sits under its keyword.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Slot<'a> {
    Whole,
    Name(&'a str),
    Index(usize),
    /// Under no keyword: only a reference leads to it, by this pointer from its parent.
    Pointer(String),
}

/// One schema object or boolean, the root included.
#[derive(Debug)]
pub(crate) struct Subschema<'a> {
    pub value: &'a Value,
    /// The keyword of the parent that holds it; empty for the root.
    pub keyword: &'a str,
    pub(super) slot: Slot<'a>,
    parent: Option<usize>,
    base: Rc<str>,
    pub(super) children: Vec<usize>,
    /// What its references may lead to.
    pub(super) targets: Vec<usize>,
}

/// A reference that leads to nothing in the schema.
#[derive(Debug)]
pub(crate) struct Unresolved<'a> {
    holder: usize,
    pub keyword: &'static str,
    pub reference: &'a str,
    /// Whether it names another document.
    pub remote: bool,
}

/// A schema taken apart.
#[derive(Debug, Default)]
pub(crate) struct Outline<'a> {
    pub(super) nodes: Vec<Subschema<'a>>,
    pub(super) budget: Budget,
    unresolved: Vec<Unresolved<'a>>,
    id_keyword: &'static str,
    by_address: HashMap<*const Value, usize>,
    /// Documents by their URI, and anchors by `URI#name`.
    by_uri: HashMap<String, usize>,
    dynamic_anchors: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Outline<'a> {
    /// Fails, naming the bound, if the schema is too large or too deep.
    pub(crate) fn of(schema: &'a Value, budget: Budget) -> Result<Self, String> {
        budget.check_size(schema)?;
        let dialect = declared_dialect(schema).flatten();
        let is_draft_4 = dialect.is_some_and(|dialect| dialect.name == "draft-04");
        let mut outline = Self {
            budget,
            id_keyword: if is_draft_4 { "id" } else { "$id" },
            ..Self::default()
        };
        outline.add(schema, None, "", Slot::Whole);
        // Following a reference can add subschemas, whose own references are followed in turn.
        let (mut next, mut links) = (0, 0);
        while next < outline.nodes.len() {
            outline.link(next);
            links += outline.nodes[next].targets.len();
            budget.check_links(links)?;
            next += 1;
        }
        Ok(outline)
    }

    pub(crate) fn root(&self) -> &Subschema<'a> {
        &self.nodes[0]
    }

    pub(crate) fn subschemas(&self) -> &[Subschema<'a>] {
        &self.nodes
    }

    pub(crate) fn parent(&self, node: &Subschema<'a>) -> Option<&Subschema<'a>> {
        node.parent.map(|parent| &self.nodes[parent])
    }

    pub(crate) fn children(&self, node: &Subschema<'a>) -> impl Iterator<Item = &Subschema<'a>> {
        node.children.clone().into_iter().map(|i| &self.nodes[i])
    }

    /// The name of the property that a subschema describes, if it does.
    pub(crate) fn property_name(&self, node: &Subschema<'a>) -> Option<&'a str> {
        match node.slot {
            Slot::Name(name) if node.keyword == "properties" => Some(name),
            _ => None,
        }
    }

    /// Each reference that leads nowhere, with the subschema that holds it.
    pub(crate) fn unresolved(&self) -> impl Iterator<Item = (&Subschema<'a>, &Unresolved<'a>)> {
        self.unresolved
            .iter()
            .map(|reference| (&self.nodes[reference.holder], reference))
    }

    pub(crate) fn has_references(&self) -> bool {
        !self.unresolved.is_empty() || self.nodes.iter().any(|node| !node.targets.is_empty())
    }

    /// Each regex, with the subschema that holds it or that it selects.
    pub(crate) fn patterns(&self) -> impl Iterator<Item = (&Subschema<'a>, &'a str)> {
        self.nodes.iter().flat_map(|node| {
            let selector = match node.slot {
                Slot::Name(name) if node.keyword == "patternProperties" => Some(name),
                _ => None,
            };
            let patterns = node.value["pattern"].as_str().into_iter().chain(selector);
            patterns.map(move |pattern| (node, pattern))
        })
    }

    /// The JSON Pointer of a subschema, from the root.
    pub(crate) fn pointer(&self, node: &Subschema<'a>) -> String {
        let Some(parent) = self.parent(node) else {
            return String::new();
        };
        let parent = self.pointer(parent);
        let keyword = child_pointer(&parent, node.keyword);
        match &node.slot {
            Slot::Whole => keyword,
            Slot::Name(name) => child_pointer(&keyword, name),
            Slot::Index(index) => child_pointer(&keyword, index),
            Slot::Pointer(pointer) => parent + pointer,
        }
    }

    fn add(
        &mut self,
        value: &'a Value,
        parent: Option<usize>,
        keyword: &'a str,
        slot: Slot<'a>,
    ) -> usize {
        if let Some(known) = self.by_address.get(&std::ptr::from_ref(value)) {
            return *known;
        }
        let index = self.nodes.len();
        self.by_address.insert(value, index);
        let base = self.register(value, parent, index);
        self.nodes.push(Subschema {
            value,
            keyword,
            slot,
            parent,
            base,
            children: Vec::new(),
            targets: Vec::new(),
        });
        for (keyword, held) in value.as_object().into_iter().flatten() {
            let mut adopt = |child: &'a Value, slot| {
                if child.is_object() || child.is_boolean() {
                    let child = self.add(child, Some(index), keyword, slot);
                    self.nodes[index].children.push(child);
                }
            };
            match held {
                Value::Object(named) if NAME_SCHEMAS.contains(&keyword.as_str()) => named
                    .iter()
                    .for_each(|(name, child)| adopt(child, Slot::Name(name))),
                _ if !HOLD_SCHEMAS.contains(&keyword.as_str()) => {}
                Value::Array(listed) => listed
                    .iter()
                    .enumerate()
                    .for_each(|(position, child)| adopt(child, Slot::Index(position))),
                child => adopt(child, Slot::Whole),
            }
        }
        index
    }

    /// Records the names that a subschema gives itself. Returns its base URI.
    fn register(&mut self, value: &'a Value, parent: Option<usize>, index: usize) -> Rc<str> {
        let mut base = parent.map_or_else(|| DEFAULT_BASE.into(), |i| self.nodes[i].base.clone());
        let (document, id_anchor) = split(value[self.id_keyword].as_str().unwrap_or_default());
        if !document.is_empty() || parent.is_none() {
            base = absolute(&base, document).into();
            self.by_uri.entry(base.to_string()).or_insert(index);
        }
        let dynamic = value["$dynamicAnchor"].as_str();
        let anchors = [Some(id_anchor), value["$anchor"].as_str(), dynamic];
        for anchor in anchors.into_iter().flatten().filter(|a| !a.is_empty()) {
            self.by_uri.insert(format!("{base}#{anchor}"), index);
        }
        if let Some(name) = dynamic.or((value["$recursiveAnchor"] == true).then_some("")) {
            self.dynamic_anchors.entry(name).or_default().push(index);
        }
        base
    }

    fn link(&mut self, holder: usize) {
        let value = self.nodes[holder].value;
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let Some(reference) = value[keyword].as_str() else {
                continue;
            };
            let (document, fragment) = split(reference);
            let document = absolute(&self.nodes[holder].base, document);
            let Some(target) = self.find(&document, fragment) else {
                self.unresolved.push(Unresolved {
                    holder,
                    keyword,
                    reference,
                    remote: !self.by_uri.contains_key(&document),
                });
                continue;
            };
            let targets = &mut self.nodes[holder].targets;
            targets.push(target);
            if keyword != "$ref" {
                let others = self.dynamic_anchors.get(fragment).into_iter().flatten();
                targets.extend(others.filter(|other| **other != target));
            }
        }
    }

    fn find(&mut self, document: &str, fragment: &str) -> Option<usize> {
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.by_uri.get(&format!("{document}#{fragment}")).copied();
        }
        let root = *self.by_uri.get(document)?;
        let target = self.nodes[root].value.pointer(&fragment)?;
        let slot = Slot::Pointer(fragment.into_owned());
        (target.is_object() || target.is_boolean()).then(|| self.add(target, Some(root), "", slot))
    }
}

/// A reference's document and fragment.
fn split(reference: &str) -> (&str, &str) {
    reference.split_once('#').unwrap_or((reference, ""))
}

/// Resolves a document's name against a base; one that is no URI stands for itself.
fn absolute(base: &str, document: &str) -> String {
    if document.is_empty() {
        return base.to_owned();
    }
    let mut resolved = uri::from_str(base)
        .and_then(|base| uri::resolve_against(&base.borrow(), document))
        .map_or_else(|_| document.to_owned(), |uri| uri.as_str().to_owned());
    resolved.truncate(resolved.floor_char_boundary(bounds::URI_BYTES));
    resolved
}
