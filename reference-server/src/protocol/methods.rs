//! The methods that leave a session as it is.

use serde_json::{Value, json};

use super::{
    Call, Prompt, Revision, RpcError, Tool, changes, content, meta,
    paging::{Entry, page},
    task_methods,
};
use crate::util::excerpt;

const MAX_COMPLETIONS: usize = 100;
/// The lists are fixed for the life of a process, so they may be kept for a while.
const LIST_TTL_MS: u64 = 60_000;

pub(super) async fn serve(call: &Call) -> Result<Value, RpcError> {
    let modern = call.revision().is_modern();
    let method = call.request.method.as_str();
    let mut result = match method {
        "ping" if !modern => json!({}),
        "server/discover" if modern => discover(call),
        "subscriptions/listen" if modern => changes::listen(call).await?,
        "tools/list" => list_tools(call)?,
        "tools/call" => call_tool(call).await?,
        "resources/list" => list_resources(call, "resources", false)?,
        "resources/templates/list" => list_resources(call, "resourceTemplates", true)?,
        "resources/read" => read_resource(call).await?,
        "prompts/list" => list(
            call,
            "prompts",
            prompts(call).map(|prompt| &prompt.definition),
        )?,
        "prompts/get" => get_prompt(call).await?,
        "completion/complete" => complete(call).await?,
        _ if method.starts_with("tasks/") && call.server().has_tasks(call.revision()) => {
            task_methods::serve(call).await?
        }
        _ => return Err(RpcError::method_not_found(method)),
    };
    if modern {
        result["_meta"][meta::SERVER_INFO] = call.server().info();
        if result.get("resultType").is_none() {
            result["resultType"] = json!("complete");
        }
        if method == "resources/read" {
            (result["ttlMs"], result["cacheScope"]) = (json!(0), json!("private"));
        } else if method == "server/discover" || method.ends_with("/list") {
            (result["ttlMs"], result["cacheScope"]) = (json!(LIST_TTL_MS), json!("public"));
        }
    }
    Ok(result)
}

fn discover(call: &Call) -> Value {
    json!({
        "supportedVersions": Revision::NEWEST_FIRST.map(Revision::name),
        "capabilities": call.server().capabilities(call.revision()),
        "instructions": call.server().catalog.instructions,
    })
}

fn list<'a>(
    call: &Call,
    member: &str,
    definitions: impl Iterator<Item = &'a Value>,
) -> Result<Value, RpcError> {
    let entries: Vec<_> = definitions
        .map(|definition| Entry {
            definition: definition.clone(),
            pinned: false,
        })
        .collect();
    page(member, &entries, &call.request.params["cursor"])
}

fn list_tools(call: &Call) -> Result<Value, RpcError> {
    let revision = call.revision();
    let tools = call
        .server()
        .catalog
        .tools
        .iter()
        .filter(|tool| tool.listed && tool.revisions.contains(&revision));
    let entries: Vec<_> = tools
        .map(|tool| Entry {
            definition: tool.definition_in(revision),
            pinned: tool.pinned,
        })
        .collect();
    page("tools", &entries, &call.request.params["cursor"])
}

fn list_resources(call: &Call, member: &str, templates: bool) -> Result<Value, RpcError> {
    let resources = call
        .server()
        .catalog
        .resources
        .iter()
        .filter(|resource| resource.template().is_some() == templates);
    list(call, member, resources.map(|resource| &resource.definition))
}

fn arguments(call: &Call) -> Result<Value, RpcError> {
    match &call.request.params["arguments"] {
        Value::Null => Ok(json!({})),
        arguments @ Value::Object(_) => Ok(arguments.clone()),
        _ => Err(RpcError::invalid_params(
            "params.arguments must be an object",
        )),
    }
}

fn called_tool(call: &Call) -> Result<&Tool, RpcError> {
    let name = call.request.string("name")?;
    let tool = call.server().catalog.tool(name, call.revision());
    tool.ok_or_else(|| RpcError::invalid_params(format!("Unknown tool: {}", excerpt(name))))
}

async fn call_tool(call: &Call) -> Result<Value, RpcError> {
    let (tool, arguments) = (called_tool(call)?, arguments(call)?);
    if !task_methods::is_wanted(call, tool.task_support)? {
        return run_tool(call, arguments).await;
    }
    match (tool.before_task)(call)? {
        Some(result) => Ok(result),
        None => task_methods::create(call, |call| async move { run_tool(&call, arguments).await }),
    }
}

async fn run_tool(call: &Call, arguments: Value) -> Result<Value, RpcError> {
    let tool = called_tool(call)?;
    if let Err(faults) = tool.check(&arguments) {
        return Ok(content::failed(format!("Invalid arguments: {faults}")));
    }
    let mut result = (tool.run)(call.clone(), arguments).await?;
    if call.revision() < Revision::V2025_06_18
        && let Some(members) = result.as_object_mut()
    {
        members.remove("structuredContent");
    }
    Ok(result)
}

async fn read_resource(call: &Call) -> Result<Value, RpcError> {
    let uri = call.request.string("uri")?;
    let not_found = || RpcError::resource_not_found(call.revision(), uri);
    let (resource, variable) = call.server().catalog.resource(uri).ok_or_else(not_found)?;
    let mut contents = (resource.read)(call.clone(), variable)
        .await?
        .ok_or_else(not_found)?;
    (contents["uri"], contents["mimeType"]) = (json!(uri), json!(resource.mime_type));
    Ok(json!({ "contents": [contents] }))
}

fn prompts(call: &Call) -> impl Iterator<Item = &Prompt> {
    call.server()
        .catalog
        .prompts
        .iter()
        .filter(|prompt| prompt.revisions.contains(&call.revision()))
}

fn prompt<'a>(call: &'a Call, name: &str) -> Result<&'a Prompt, RpcError> {
    let found = prompts(call).find(|prompt| prompt.definition["name"] == name);
    found.ok_or_else(|| RpcError::invalid_params(format!("Unknown prompt: {}", excerpt(name))))
}

async fn get_prompt(call: &Call) -> Result<Value, RpcError> {
    let prompt = prompt(call, call.request.string("name")?)?;
    let arguments = arguments(call)?;
    if let Some(name) = prompt
        .argument_names()
        .find(|name| !arguments[name].is_string())
    {
        return Err(RpcError::invalid_params(format!(
            "The argument {name} is required, as a string"
        )));
    }
    if arguments
        .as_object()
        .is_some_and(|given| !given.values().all(Value::is_string))
    {
        return Err(RpcError::invalid_params(
            "The arguments of a prompt must be strings",
        ));
    }
    (prompt.get)(call.clone(), arguments).await
}

async fn complete(call: &Call) -> Result<Value, RpcError> {
    let (reference, argument) = (
        &call.request.params["ref"],
        &call.request.params["argument"],
    );
    let (Some(name), Some(typed)) = (argument["name"].as_str(), argument["value"].as_str()) else {
        return Err(RpcError::invalid_params(
            "params.argument needs a name and a value, both strings",
        ));
    };
    let catalog = &call.server().catalog;
    let declared = match (
        reference["type"].as_str(),
        reference["name"].as_str(),
        reference["uri"].as_str(),
    ) {
        (Some("ref/prompt"), Some(prompt_name), _) => prompt(call, prompt_name)?
            .argument_names()
            .any(|known| known == name),
        (Some("ref/resource"), _, Some(uri)) => {
            let resource = catalog
                .resources
                .iter()
                .find(|resource| resource.uri == uri);
            let resource = resource.ok_or_else(|| {
                RpcError::invalid_params(format!("Unknown template: {}", excerpt(uri)))
            })?;
            resource
                .template()
                .is_some_and(|(_, variable, _)| variable == name)
        }
        _ => {
            return Err(RpcError::invalid_params(
                "params.ref must name a prompt or a resource template",
            ));
        }
    };
    let mut values = Vec::new();
    for suggest in catalog.suggesters.iter().filter(|_| declared) {
        values.extend(suggest(call.clone(), name.to_owned()).await?);
    }
    let typed = typed.to_lowercase();
    values.retain(|value| value.to_lowercase().contains(&typed));
    values.sort_by_key(|value| value.to_lowercase().find(&typed));
    let total = values.len();
    values.truncate(MAX_COMPLETIONS);
    Ok(
        json!({ "completion": { "values": values, "total": total, "hasMore": total > MAX_COMPLETIONS } }),
    )
}
