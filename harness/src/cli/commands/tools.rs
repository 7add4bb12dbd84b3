//! `tools`.

use std::fmt::Write;

use clap::Args;
use serde_json::{Value, json};

use super::inspect;
use crate::gate::Contract;
use crate::json::elements;
use crate::options::Resolved;
use crate::options::values::Format;
use crate::output;
use crate::plan::Selection;
use crate::protocol::{ListKind, ServerInfo};
use crate::text::{self, inert};
use crate::verdict::{Exit, Stopped};

const DESCRIPTION_BYTES: usize = 160;

#[derive(Debug, Args)]
pub(super) struct ToolsArgs {
    /// A summary, or the whole definitions as JSON
    #[arg(long, value_enum, default_value_t = Format::Pretty)]
    format: Format,
}

pub(super) fn tools(args: &ToolsArgs, resolved: Resolved) -> Result<Exit, Stopped> {
    let mut prepared = inspect::prepare(resolved)?;
    let settings = &mut prepared.settings;
    settings.gates.is_snapshot = true;
    let (report, listing) = inspect::run(settings, &Selection::new(settings)?, |opened| {
        let offer = inspect::masked(&offer(opened.first()?));
        Some(match args.format {
            Format::Json => inspect::pretty_json(&offer),
            Format::Pretty => summary(&offer),
        })
    })?;
    output::print(&listing.unwrap_or_default())?;
    Ok(inspect::show_findings(&report))
}

/// A list that could not be read is null.
fn offer(server: &ServerInfo) -> Value {
    let mut offer = json!({
        "format": 1,
        "revision": server.revision.as_str(),
        "server": server.implementation,
        "capabilities": server.capabilities,
    });
    // Resources are data, of which there may be millions.
    for kind in Contract::KINDS {
        let items = server
            .list(kind)
            .map(|_| server.definitions(kind).collect());
        offer[kind.member()] = items.unwrap_or_default();
    }
    offer
}

fn summary(offer: &Value) -> String {
    let name = ["name", "version"].map(|key| offer["server"][key].as_str().unwrap_or_default());
    let mut out = format!(
        "server {} · {}\n",
        inert(text::clip(&name.join(" "), 160).trim()),
        offer["revision"].as_str().unwrap_or_default()
    );
    for kind in Contract::KINDS {
        let noun = kind.noun();
        let Some(items) = offer[kind.member()].as_array() else {
            let _ = writeln!(out, "\nits {noun}s could not be listed");
            continue;
        };
        if kind == ListKind::Tools || !items.is_empty() {
            let _ = writeln!(out, "\n{}", text::count(items.len(), noun));
        }
        // The bar keeps a server's text from ever starting a line.
        for item in items {
            let _ = writeln!(out, "│ {}", inert(&signature(kind, item)));
            if let Some(line) = item["description"]
                .as_str()
                .and_then(|all| all.trim().lines().next())
            {
                let _ = writeln!(out, "│     {}", inert(&text::clip(line, DESCRIPTION_BYTES)));
            }
        }
    }
    out
}

/// Such as `search(query: string, limit?: integer)  [read-only]`.
fn signature(kind: ListKind, item: &Value) -> String {
    let name = item[kind.key()].as_str().unwrap_or("(no name)");
    let mut arguments: Vec<(bool, &str, Option<String>)> = match kind {
        ListKind::Tools => {
            let required = inspect::required_arguments(item);
            let properties = item["inputSchema"]["properties"]
                .as_object()
                .into_iter()
                .flatten();
            properties
                .map(|(name, schema)| (!required.contains(&&**name), &**name, type_of(schema)))
                .collect()
        }
        ListKind::Prompts => elements(&item["arguments"])
            .iter()
            .filter_map(|one| Some((one["required"] != true, one["name"].as_str()?, None)))
            .collect(),
        _ => return name.to_owned(),
    };
    arguments.sort_by_key(|(is_optional, ..)| *is_optional);
    let arguments = arguments.into_iter().map(|(is_optional, name, kind)| {
        let kind = kind.map(|kind| format!(": {}", text::clip(&kind, 80)));
        format!(
            "{name}{}{}",
            if is_optional { "?" } else { "" },
            kind.unwrap_or_default()
        )
    });
    let hints = &item["annotations"];
    let effect = if hints["readOnlyHint"] == true {
        "  [read-only]"
    } else if hints["destructiveHint"] == true {
        "  [destructive]"
    } else {
        ""
    };
    format!(
        "{name}({}){effect}",
        arguments.collect::<Vec<_>>().join(", ")
    )
}

/// `None` if it takes more than a few words to say.
fn type_of(schema: &Value) -> Option<String> {
    let either = |choices: &Value, describe: fn(&Value) -> Option<String>| {
        let choices: Option<Vec<_>> = choices.as_array()?.iter().map(describe).collect();
        Some(choices?.join(" | "))
    };
    let named = |name: &Value| Some(name.as_str()?.to_owned());
    let items = || type_of(schema.get("items")?).filter(|items| !items.contains(' '));
    either(&schema["enum"], |value| Some(value.to_string()))
        .or_else(|| Some(items()? + "[]"))
        .or_else(|| named(&schema["type"]))
        .or_else(|| either(&schema["type"], named))
        .or_else(|| either(&schema["anyOf"], type_of))
}
