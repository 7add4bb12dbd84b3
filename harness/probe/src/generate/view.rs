//! A subschema with its references and combinations opened up. This is only a guide for
//! generating values: the validator has the last word on each of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::json::{elements, members};

/// Subschemas that one view may open, which also ends a loop of references.
const MAX_LAYERS: usize = 32;

/// The subschemas that apply to one value.
pub(crate) struct View<'s>(Vec<&'s Value>);

impl<'s> View<'s> {
    /// `choice` picks the branch of each `anyOf` and `oneOf`. The richer ones come first, unless it is to be `plain`.
    pub(crate) fn of(root: &'s Value, schema: &'s Value, choice: usize, plain: bool) -> Self {
        let (mut layers, mut next) = (vec![schema], 0);
        while let Some(layer) = layers.get(next).copied() {
            next += 1;
            let target = layer["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
            layers.extend(target.and_then(|pointer| root.pointer(pointer)));
            layers.extend(elements(&layer["allOf"]));
            for keyword in ["anyOf", "oneOf"] {
                let mut branches: Vec<&Value> = elements(&layer[keyword]).iter().collect();
                branches.sort_by_key(|branch| match branch["type"].as_str() {
                    Some("null") => u8::from(!plain),
                    None | Some("object" | "array") => u8::from(plain),
                    Some(_) => 0,
                });
                let choice = if plain { 0 } else { choice };
                layers.extend(branches.get(choice % branches.len().max(1)));
            }
            layers.truncate(MAX_LAYERS);
        }
        Self(layers)
    }

    pub(crate) fn get(&self, keyword: &str) -> Option<&'s Value> {
        self.0.iter().find_map(|layer| layer.get(keyword))
    }

    pub(crate) fn text(&self, keyword: &str) -> &'s str {
        self.get(keyword).and_then(Value::as_str).unwrap_or("")
    }

    pub(crate) fn number(&self, keyword: &str) -> Option<f64> {
        self.get(keyword)?.as_f64()
    }

    pub(crate) fn count(&self, keyword: &str) -> Option<usize> {
        self.number(keyword).map(|count| count as usize)
    }

    /// The only values that it allows, if it lists them.
    pub(crate) fn choices(&self) -> &'s [Value] {
        let listed = || self.get("enum").map_or(&[][..], elements);
        self.get("const").map_or_else(listed, std::slice::from_ref)
    }

    pub(crate) fn properties(&self) -> BTreeMap<&'s str, &'s Value> {
        // The innermost layer comes first, so that the outermost wins.
        let layers = self.0.iter().rev();
        let all = layers.flat_map(|layer| members(&layer["properties"]));
        all.map(|(name, schema)| (name.as_str(), schema)).collect()
    }

    pub(crate) fn required(&self) -> BTreeSet<&'s str> {
        let names = self.0.iter().flat_map(|layer| elements(&layer["required"]));
        names.filter_map(Value::as_str).collect()
    }

    /// The schemas of a tuple's leading elements.
    pub(crate) fn prefix(&self) -> &'s [Value] {
        let tuple = self.get("prefixItems").or(self.get("items"));
        tuple.map_or(&[], elements)
    }

    pub(crate) fn item(&self, index: usize) -> &'s Value {
        let rest = self.get("items").filter(|items| !items.is_array());
        self.prefix().get(index).or(rest).unwrap_or(&Value::Null)
    }

    /// The type to generate, which the keywords imply where none is declared.
    pub(crate) fn kind(&self) -> &'s str {
        match self.get("type") {
            Some(Value::String(name)) => name,
            Some(Value::Array(names)) => {
                let mut names = names.iter().filter_map(Value::as_str);
                names.find(|name| *name != "null").unwrap_or("null")
            }
            _ if self.get("properties").or(self.get("required")).is_some() => "object",
            _ if self.get("items").is_some() => "array",
            _ if self.get("minimum").or(self.get("maximum")).is_some() => "number",
            _ => "string",
        }
    }
}
