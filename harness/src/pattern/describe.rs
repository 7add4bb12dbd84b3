//! A pattern in words, for the expected side of a diff.

use super::syntax::{Elements, Kind};
use super::{Pattern, Template, Variables};
use crate::{json, text};

impl Pattern {
    pub(crate) fn describe(&self, variables: &Variables) -> String {
        let value = |template: &Template| {
            template
                .render(variables)
                .map_or_else(|why| why.to_string(), |value| json::brief(&value))
        };
        let all = |parts: &[Self], joint: &str| {
            parts
                .iter()
                .map(|part| part.describe(variables))
                .collect::<Vec<_>>()
                .join(joint)
        };
        let words = match &self.kind {
            Kind::Exact(template) => value(template),
            Kind::Object(members) if members.is_empty() => "an object".to_owned(),
            Kind::Object(members) => {
                let members: Vec<String> = members
                    .iter()
                    .map(|(key, member)| format!("{}: {}", value(key), member.describe(variables)))
                    .collect();
                format!("{{{}}}", members.join(", "))
            }
            Kind::Array(items) => format!("[{}]", all(items, ", ")),
            Kind::Absent => "nothing".to_owned(),
            Kind::Optional(inner) => format!("nothing or {}", inner.describe(variables)),
            Kind::Type(names) => format!("any {}", names.join(" or ")),
            Kind::Regex(regex) => format!("a string that matches {}", value(regex)),
            Kind::Schema(_) => "a value that fits the schema".to_owned(),
            Kind::Version(requirement) => format!("a version that meets {}", value(requirement)),
            Kind::Compare { symbol, bound, .. } => format!("a number {symbol} {}", value(bound)),
            Kind::Length(inner) => format!("a length of {}", inner.describe(variables)),
            Kind::Elements { wanted, exhaustive } => {
                let wanted = match wanted {
                    Elements::Patterns(parts) => format!("[{}]", all(parts, ", ")),
                    Elements::Values(values) => value(values),
                };
                if *exhaustive {
                    format!("{wanted} in any order")
                } else {
                    format!("an array that contains {wanted}")
                }
            }
            Kind::Each(inner) => format!("an array of {}", inner.describe(variables)),
            Kind::AnyOf(branches) => all(branches, " or "),
            Kind::AllOf(branches) => all(branches, " and "),
            Kind::Not(inner) => format!("anything but {}", inner.describe(variables)),
            Kind::Json(inner) => format!("JSON text of {}", inner.describe(variables)),
            Kind::Capture(_) => "any value".to_owned(),
        };
        text::clip(&words, 400).into_owned()
    }
}
