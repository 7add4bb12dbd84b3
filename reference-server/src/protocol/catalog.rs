//! Tools, resources and prompts: their definitions and their handlers.

use std::{ops::RangeInclusive, pin::Pin, sync::OnceLock};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Call, Revision, RpcError, schema};

/// The type of a resource that is the view of an MCP App.
pub const APP_MIME_TYPE: &str = "text/html;profile=mcp-app";

type Handler<I, O> =
    Box<dyn Fn(Call, I) -> Pin<Box<dyn Future<Output = Result<O, RpcError>> + Send>> + Send + Sync>;

fn boxed<I, O, F>(handler: impl Fn(Call, I) -> F + Send + Sync + 'static) -> Handler<I, O>
where
    F: Future<Output = Result<O, RpcError>> + Send + 'static,
{
    Box::new(move |call, input| Box::pin(handler(call, input)))
}

/// Everything that a server offers, in the order in which it is listed.
#[derive(Default)]
pub struct Catalog {
    pub instructions: &'static str,
    pub tools: Vec<Tool>,
    pub resources: Vec<Resource>,
    pub prompts: Vec<Prompt>,
    /// Each suggests values for the prompt argument or template variable with the given name.
    pub(super) suggesters: Vec<Handler<String, Vec<String>>>,
    pub announces_list_changes: bool,
}

impl Catalog {
    pub fn suggest_with<F>(&mut self, suggest: impl Fn(Call, String) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Vec<String>, RpcError>> + Send + 'static,
    {
        self.suggesters.push(boxed(suggest));
    }

    pub fn tool(&self, name: &str, revision: Revision) -> Option<&Tool> {
        self.tools
            .iter()
            .find(|tool| tool.definition["name"] == name && tool.revisions.contains(&revision))
    }

    /// The resource or template that `uri` names, with the value of its variable.
    pub(super) fn resource(&self, uri: &str) -> Option<(&Resource, String)> {
        self.resources
            .iter()
            .find_map(|resource| Some((resource, resource.matches(uri)?)))
    }
}

/// Whether a tool runs as a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TaskSupport {
    Forbidden,
    Optional,
    Required,
}

/// A tool. Its handler gets arguments that satisfy the input schema, and returns the whole result.
pub struct Tool {
    pub definition: Value,
    pub revisions: RangeInclusive<Revision>,
    /// An unlisted tool can still be called, so that it can say why it is unavailable.
    pub listed: bool,
    /// Whether it must be on the first page.
    pub pinned: bool,
    pub task_support: TaskSupport,
    /// May answer a call that would become a task, so as to ask for input first.
    pub before_task: fn(&Call) -> Result<Option<Value>, RpcError>,
    pub(super) run: Handler<Value, Value>,
    /// Compiled on the first call, to keep start-up short.
    validator: OnceLock<Result<jsonschema::Validator, String>>,
}

impl Tool {
    pub fn new<F>(definition: Value, run: impl Fn(Call, Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Value, RpcError>> + Send + 'static,
    {
        let revisions = Revision::OLDEST..=Revision::MODERN;
        Self {
            definition,
            revisions,
            listed: true,
            pinned: false,
            task_support: TaskSupport::Forbidden,
            before_task: |_| Ok(None),
            run: boxed(run),
            validator: OnceLock::new(),
        }
    }

    pub(super) fn check(&self, arguments: &Value) -> Result<(), String> {
        let validator = self
            .validator
            .get_or_init(|| schema::compile(&self.definition["inputSchema"]));
        schema::check(validator.as_ref()?, arguments)
    }

    /// The definition with only the members that `revision` has.
    pub(super) fn definition_in(&self, revision: Revision) -> Value {
        let mut definition = self.definition.clone();
        if let Some(members) = definition.as_object_mut() {
            members.retain(|member, _| match member.as_str() {
                "annotations" => revision >= Revision::V2025_03_26,
                "outputSchema" => revision >= Revision::V2025_06_18,
                _ => true,
            });
        }
        let task_support = match self.task_support {
            TaskSupport::Forbidden => None,
            TaskSupport::Optional => Some("optional"),
            TaskSupport::Required => Some("required"),
        };
        if let Some(support) = task_support.filter(|_| revision == Revision::V2025_11_25) {
            definition["execution"] = json!({ "taskSupport": support });
        }
        definition
    }
}

/// A resource, or a template with one `{variable}`.
pub struct Resource {
    pub(super) uri: &'static str,
    pub(super) mime_type: &'static str,
    pub(super) definition: Value,
    /// Gets the variable's value. Returns an object with `text` or `blob`, or nothing if there is no such resource.
    pub(super) read: Handler<String, Option<Value>>,
}

impl Resource {
    pub fn new<F>(
        uri: &'static str,
        name: &str,
        mime_type: &'static str,
        description: &str,
        read: impl Fn(Call, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<Value>, RpcError>> + Send + 'static,
    {
        let key = if uri.contains('{') {
            "uriTemplate"
        } else {
            "uri"
        };
        let definition =
            json!({ key: uri, "name": name, "mimeType": mime_type, "description": description });
        Self {
            uri,
            mime_type,
            definition,
            read: boxed(read),
        }
    }

    /// For a template: the text before its variable, the variable's name, and the text after it.
    pub(super) fn template(&self) -> Option<(&str, &str, &str)> {
        let (before, rest) = self.uri.split_once('{')?;
        let (variable, after) = rest.split_once('}')?;
        Some((before, variable, after))
    }

    fn matches(&self, uri: &str) -> Option<String> {
        let Some((before, _, after)) = self.template() else {
            return (uri == self.uri).then(String::new);
        };
        let value = uri.strip_prefix(before)?.strip_suffix(after)?;
        let segment = value
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-._~%!$&'()*+,;=:@".contains(&byte));
        let decoded = percent_decode_str(value).decode_utf8().ok()?;
        (segment && !value.is_empty()).then(|| decoded.into_owned())
    }
}

/// A prompt. Its handler gets every required argument as a string, and returns the whole result.
pub struct Prompt {
    pub(super) definition: Value,
    pub revisions: RangeInclusive<Revision>,
    pub(super) get: Handler<Value, Value>,
}

impl Prompt {
    /// `required` holds the name and description of each argument.
    pub fn new<F>(
        name: &str,
        description: &str,
        required: &[(&str, &str)],
        get: impl Fn(Call, Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, RpcError>> + Send + 'static,
    {
        let argument = |(name, description): &(&str, &str)| json!({ "name": name, "description": description, "required": true });
        let arguments: Vec<_> = required.iter().map(argument).collect();
        let definition =
            json!({ "name": name, "description": description, "arguments": arguments });
        Self {
            definition,
            revisions: Revision::OLDEST..=Revision::MODERN,
            get: boxed(get),
        }
    }

    pub(super) fn argument_names(&self) -> impl Iterator<Item = &str> {
        self.definition["arguments"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|argument| argument["name"].as_str())
    }
}
