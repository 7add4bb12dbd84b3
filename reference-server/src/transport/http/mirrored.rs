//! The headers that mirror the body of a modern request, and must agree with it.

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::HeaderMap;
use serde_json::Value;

use crate::protocol::{Catalog, Request, Revision, meta};

/// Says which header is missing, malformed or different.
pub(super) fn check(
    headers: &HeaderMap,
    request: &Request,
    catalog: &Catalog,
) -> Result<(), String> {
    // A body without a version has a fault of its own, which is reported as that.
    if let Some(version) = request.meta(meta::PROTOCOL_VERSION).as_str() {
        agree(
            "MCP-Protocol-Version",
            literal(headers, "MCP-Protocol-Version")? == version,
        )?;
    }
    agree(
        "Mcp-Method",
        literal(headers, "Mcp-Method")? == request.method,
    )?;
    let name = match request.method.as_str() {
        "tools/call" | "prompts/get" => request.params["name"].as_str(),
        "resources/read" => request.params["uri"].as_str(),
        "tasks/get" | "tasks/update" | "tasks/cancel" => request.params["taskId"].as_str(),
        _ => None,
    };
    let Some(name) = name else { return Ok(()) };
    agree("Mcp-Name", decoded(headers, "Mcp-Name")? == name)?;
    match catalog
        .tool(name, Revision::MODERN)
        .filter(|_| request.method == "tools/call")
    {
        Some(tool) => check_arguments(
            headers,
            &tool.definition["inputSchema"],
            &request.params["arguments"],
        ),
        None => Ok(()),
    }
}

fn check_arguments(headers: &HeaderMap, schema: &Value, arguments: &Value) -> Result<(), String> {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let Some(suffix) = property["x-mcp-header"].as_str() else {
            continue;
        };
        let name = format!("Mcp-Param-{suffix}");
        let same = match &arguments[key] {
            Value::Null => !headers.contains_key(&name),
            Value::String(text) => decoded(headers, &name)? == *text,
            Value::Number(number) => decoded(headers, &name)?.parse().ok() == number.as_f64(),
            other => serde_json::from_str::<Value>(&decoded(headers, &name)?)
                .is_ok_and(|value| value == *other),
        };
        agree(&name, same)?;
    }
    Ok(())
}

fn agree(name: &str, same: bool) -> Result<(), String> {
    if same {
        Ok(())
    } else {
        Err(format!("{name} differs from the body"))
    }
}

fn literal<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a str, String> {
    match Vec::from_iter(headers.get_all(name))[..] {
        [] => Err(format!("{name} is missing")),
        [value] => value
            .to_str()
            .map_err(|_| format!("{name} holds characters that need the base64 form")),
        _ => Err(format!("{name} is repeated")),
    }
}

fn decoded(headers: &HeaderMap, name: &str) -> Result<String, String> {
    let value = literal(headers, name)?;
    let Some(encoded) = value
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    else {
        return Ok(value.to_owned());
    };
    let text = BASE64_STANDARD
        .decode(encoded)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    text.ok_or_else(|| format!("{name} is not valid base64 of UTF-8"))
}
