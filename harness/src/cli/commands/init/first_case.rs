//! What `init` learns from the server, and the case that it writes from that.

use serde_json::{Value, json};

use super::CASES;
use crate::case::write;
use crate::cli::commands::inspect;
use crate::protocol::{ListKind, ServerInfo};
use crate::{secrets, text};

/// Enough to show how a case is written. A contract is the way to guard them all.
const MAX_TOOLS: usize = 10;

const WITHOUT_TOOLS: &str = r#"{
  "$schema": "case.schema.json",
  "title": "Every tool has a name",
  "requires": { "capabilities": ["tools"] },
  "optional": true,
  "steps": [
    { "list": "tools", "expect": { "$$each": { "name": { "$$length": { "$$gt": 0 } } } } }
  ]
}
"#;

pub(super) struct Offer {
    pub name: Option<String>,
    pub tools: Vec<Tool>,
    /// Whether it has no tool, prompt or resource at all.
    pub is_empty: bool,
}

#[derive(PartialEq)]
pub(super) struct Tool {
    pub name: String,
    required: Vec<String>,
    /// A value of the right type for each of those, for the user to replace.
    placeholders: Vec<Value>,
    is_read_only: bool,
}

impl Offer {
    /// What holds in every revision, and can be written without a secret. `None` if a list of tools is missing.
    pub(super) fn common_to(opened: &[ServerInfo]) -> Option<Self> {
        let mut offers = opened.iter().map(Self::of);
        let mut common = offers.next()??;
        for other in offers {
            let other = other?;
            common.name = common.name.filter(|name| other.name.as_ref() == Some(name));
            common.tools.retain(|tool| other.tools.contains(tool));
        }
        Some(common)
    }

    fn of(server: &ServerInfo) -> Option<Self> {
        let public = |text: &str| secrets::spans(text).is_empty().then(|| text.to_owned());
        server.list(ListKind::Tools).ok()?;
        let tools = server.definitions(ListKind::Tools).filter_map(|tool| {
            let required = inspect::required_arguments(&tool);
            let properties = &tool["inputSchema"]["properties"];
            Some(Tool {
                placeholders: required
                    .iter()
                    .map(|name| placeholder(&properties[name]))
                    .collect(),
                name: public(tool["name"].as_str()?)?,
                required: required.into_iter().map(public).collect::<Option<_>>()?,
                is_read_only: tool["annotations"]["readOnlyHint"] == true,
            })
        });
        Some(Self {
            name: server.implementation["name"].as_str().and_then(public),
            tools: tools.collect(),
            is_empty: false,
        })
    }

    /// The command that makes a second case, from the read-only tool with the fewest arguments.
    pub(super) fn first_call(&self) -> Option<String> {
        let is_plain = |name: &str| {
            name.starts_with(char::is_alphanumeric)
                && name
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        let tools = self
            .tools
            .iter()
            .filter(|tool| tool.is_read_only && is_plain(&tool.name));
        let Some(tool) = tools.min_by_key(|tool| tool.required.len()) else {
            return (!self.tools.is_empty())
                .then(|| format!("mcp-conform call TOOL --args JSON --save {CASES}/TOOL.json"));
        };
        let arguments = tool.required.iter().zip(tool.placeholders.clone());
        let arguments = arguments.collect::<Value>().to_string();
        let file = format!("{CASES}/{}.json", tool.name);
        let mut words = vec!["mcp-conform", "call", &tool.name, "--save", &file];
        if !tool.required.is_empty() {
            words.extend(["--args", &arguments]);
        }
        Some(shell_words::join(words))
    }
}

fn placeholder(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("integer" | "number") => json!(1),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => json!({}),
        _ => json!("…"),
    }
}

/// It calls no tool, since nobody has asked for that yet.
pub(super) fn text(offer: Option<&Offer>) -> String {
    let Some(offer) = offer.filter(|offer| !offer.tools.is_empty()) else {
        return WITHOUT_TOOLS.to_owned();
    };
    let tools = offer.tools.iter().take(MAX_TOOLS).map(|tool| {
        let required = if tool.required.is_empty() {
            json!({"$$optional": []})
        } else {
            json!({"$$unordered": write::literal(&json!(tool.required))})
        };
        json!({"name": write::escape(&tool.name), "inputSchema": {"required": required}})
    });
    text::inert_json(&write::render(&json!({
        "$schema": "case.schema.json",
        "title": "The tools keep their names and their required arguments",
        "process": "shared",
        "steps": [{"list": "tools", "expect": {"$$contains": tools.collect::<Value>()}}],
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{ListItem, Revision};

    #[test]
    fn the_first_call_has_arguments_of_the_right_types() {
        let properties = json!({"a": {"type": "integer"}, "b": {"type": "string"}});
        let tool = json!({
            "name": "add",
            "annotations": {"readOnlyHint": true},
            "inputSchema": {"properties": properties, "required": ["a", "b"]},
        });
        let tools = vec![ListItem::new(ListKind::Tools, &tool)];
        let server = ServerInfo {
            revision: Revision::V2025_11_25,
            implementation: Value::Null,
            capabilities: Value::Null,
            lists: [(ListKind::Tools, Ok(tools))].into(),
            tool_pages: 1,
            fence: "ping",
        };
        let call = Offer::of(&server).unwrap().first_call().unwrap();
        assert!(call.ends_with(r#"--args '{"a":1,"b":"…"}'"#), "{call}");
    }
}
