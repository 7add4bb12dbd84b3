//! A schema as a union of plain alternatives, with references and combinators written out.

use std::collections::BTreeMap;

use serde_json::Value;

use super::work::Work;
use crate::json;

/// An integer is a number with a constraint.
pub(super) const TYPES: [&str; 6] = ["null", "boolean", "number", "string", "array", "object"];

/// Keywords that constrain nothing.
pub(super) const WORDING: [&str; 5] =
    ["$comment", "deprecated", "description", "examples", "title"];

pub(super) const COMBINATORS: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];

/// Keywords that only matter through the references that lead into them.
const STORES: [&str; 4] = ["$anchor", "$defs", "$id", "definitions"];

/// Keywords that read one another, and so cannot come from two schemas.
const FAMILIES: [&[&str]; 5] = [
    &["properties", "patternProperties", "additionalProperties"],
    &["items", "prefixItems", "additionalItems"],
    &["contains", "minContains", "maxContains"],
    &["if", "then", "else"],
    &["enum", "const"],
];

#[derive(Clone, Default)]
pub(super) struct Flat<'a> {
    pub keywords: BTreeMap<&'a str, &'a Value>,
    /// What `enum` or `const` allows of one type, once [`of_type`] has chosen it.
    pub values: Option<Vec<&'a Value>>,
}

impl<'a> Flat<'a> {
    pub(super) fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.keywords.get(keyword).copied()
    }

    fn names_type(&self, name: &str) -> bool {
        match self.get("type") {
            Some(Value::Array(names)) => names.iter().any(|one| one == name),
            one => one.is_none_or(|one| one == name),
        }
    }

    pub(super) fn is_integer(&self) -> bool {
        !self.names_type("number")
    }

    fn listed(&self) -> Option<&'a [Value]> {
        let constant = self.get("const").map(std::slice::from_ref);
        constant.or_else(|| Some(self.get("enum")?.as_array()?))
    }

    /// The first required property that has one fixed value, as in a discriminated union.
    pub(super) fn tag(&self) -> Option<(&'a str, &'a Value)> {
        let properties = self.get("properties")?;
        self.get("required")?.as_array()?.iter().find_map(|name| {
            let (name, property) = (name.as_str()?, properties.get(name.as_str()?)?);
            match property["enum"].as_array().map(Vec::as_slice) {
                Some([only]) => Some((name, only)),
                _ => Some((name, property.get("const")?)),
            }
        })
    }

    /// Both at once, unless that takes more than putting their keywords side by side.
    fn and(&self, inner: &Self) -> Option<Self> {
        let has_any = |flat: &Self, family: &[&str]| family.iter().any(|k| flat.get(k).is_some());
        let clashes = FAMILIES
            .iter()
            .any(|family| has_any(self, family) && has_any(inner, family))
            || has_any(inner, &["unevaluatedProperties", "unevaluatedItems"])
                && FAMILIES.iter().any(|family| has_any(self, family));
        let mut both = self.clone();
        for (keyword, value) in &inner.keywords {
            let kept = *both.keywords.entry(keyword).or_insert(value);
            if !json::same(kept, value) && !WORDING.contains(keyword) && *keyword != "default" {
                return None;
            }
        }
        (!clashes).then_some(both)
    }
}

pub(super) fn is_fraction(value: &Value) -> bool {
    value.as_f64().is_some_and(|number| number.fract() != 0.0)
}

/// The alternatives that allow some value of the type, with those that only list values as one.
pub(super) fn of_type<'a>(union: &[Flat<'a>], name: &str) -> Vec<Flat<'a>> {
    let mut kept: Vec<Flat<'a>> = Vec::new();
    let mut list: Option<usize> = None;
    for flat in union {
        if !(flat.names_type(name) || name == "number" && flat.names_type("integer")) {
            continue;
        }
        let fits =
            |one: &&Value| json::type_name(one) == name && !(is_fraction(one) && flat.is_integer());
        let values: Option<Vec<&Value>> = flat
            .listed()
            .map(|listed| listed.iter().filter(fits).collect());
        let only_lists = flat.keywords.keys().all(|keyword| {
            WORDING.contains(keyword) || ["type", "enum", "const", "default"].contains(keyword)
        });
        match (values, list) {
            (Some(values), _) if values.is_empty() => {}
            (Some(values), Some(list)) if only_lists => {
                kept[list].values.get_or_insert_default().extend(values);
            }
            (values, _) => {
                list = list.or((only_lists && values.is_some()).then_some(kept.len()));
                let keywords = flat.keywords.clone();
                kept.push(Flat { keywords, values });
            }
        }
    }
    kept
}

/// Whether no value can match two alternatives, so that `oneOf` means `anyOf`.
fn are_disjoint(union: &[Flat<'_>]) -> bool {
    TYPES.into_iter().all(|name| {
        let alternatives = of_type(union, name);
        let mut marks = std::collections::HashSet::new();
        let tag_name = |flat: &Flat<'_>| flat.tag().map(|(name, _)| name.to_owned());
        alternatives
            .iter()
            .all(|flat| match (&flat.values, flat.tag()) {
                _ if tag_name(flat) != tag_name(&alternatives[0]) => false,
                (_, Some((_, value))) if name == "object" => marks.insert(json::fingerprint(value)),
                (Some(values), _) => values
                    .iter()
                    .all(|one| marks.insert(json::fingerprint(one))),
                _ => alternatives.len() == 1,
            })
    })
}

/// One of the two schemas, inside which its references lead.
#[derive(Clone, Copy)]
pub(super) struct Root<'a>(pub &'a Value);

impl<'a> Root<'a> {
    /// Where a reference leads, if it is a local pointer.
    pub(super) fn target(self, reference: &Value) -> Option<&'a Value> {
        json::local_target(self.0, reference)
    }

    /// The target of a schema that constrains nothing beside its reference.
    pub(super) fn bare_target(self, schema: &Value) -> Option<&'a Value> {
        let target = self.target(schema.get("$ref")?)?;
        let is_bare = schema
            .as_object()?
            .keys()
            .map(String::as_str)
            .all(|keyword| WORDING.contains(&keyword) || ["$ref", "default"].contains(&keyword));
        is_bare.then_some(target)
    }

    /// `None` if it is no schema, or is beyond the bounds.
    pub(super) fn flatten(self, work: &mut Work, schema: &'a Value) -> Option<Vec<Flat<'a>>> {
        work.descend();
        let has_room = work.spend(1);
        let union = match schema {
            Value::Bool(true) if has_room => Some(vec![Flat::default()]),
            Value::Bool(false) if has_room => Some(Vec::new()),
            Value::Object(_) if has_room => self.flatten_object(work, schema),
            _ => None,
        };
        work.ascend();
        union
    }

    pub(super) fn flatten_any(self, work: &mut Work, branches: &'a Value) -> Option<Vec<Flat<'a>>> {
        let mut union = Vec::new();
        for branch in branches.as_array()? {
            union.extend(self.flatten(work, branch)?);
        }
        Some(union)
    }

    fn flatten_object(self, work: &mut Work, schema: &'a Value) -> Option<Vec<Flat<'a>>> {
        let (combinators, keywords): (BTreeMap<_, _>, _) = schema
            .as_object()?
            .iter()
            .map(|(keyword, value)| (keyword.as_str(), value))
            .filter(|(keyword, _)| !STORES.contains(keyword))
            .partition(|(keyword, _)| COMBINATORS.contains(keyword));
        let values = None;
        let mut union = vec![Flat { keywords, values }];
        for (keyword, held) in combinators {
            let factors = match (keyword, self.target(held)) {
                ("$ref", Some(target)) => Some(vec![self.flatten(work, target)?]),
                ("$ref", None) => None,
                ("allOf", _) => Some(
                    held.as_array()?
                        .iter()
                        .map(|part| self.flatten(work, part))
                        .collect::<Option<_>>()?,
                ),
                _ => Some(self.flatten_any(work, held)?)
                    .filter(|branches| keyword == "anyOf" || are_disjoint(branches))
                    .map(|branches| vec![branches]),
            };
            let product = factors.and_then(|factors| {
                factors.iter().try_fold(union.clone(), |left, right| {
                    Self::product(work, &left, right)
                })
            });
            // What cannot be written out stays a keyword, and is compared as one.
            let kept = Flat {
                keywords: [(keyword, held)].into(),
                values: None,
            };
            union = product.or_else(|| Self::product(work, &union, &[kept]))?;
        }
        Some(union)
    }

    fn product(work: &mut Work, left: &[Flat<'a>], right: &[Flat<'a>]) -> Option<Vec<Flat<'a>>> {
        let pairs = left
            .iter()
            .flat_map(|outer| right.iter().map(move |inner| (outer, inner)));
        pairs
            .map(|(outer, inner)| {
                let size = outer.keywords.len() + inner.keywords.len();
                work.spend(1 + size).then(|| outer.and(inner))?
            })
            .collect()
    }
}
