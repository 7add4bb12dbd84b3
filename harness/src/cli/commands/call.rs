//! `call`.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use clap::Args;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::inspect;
use crate::case::{self, Origin, write};
use crate::error::{Error, Result};
use crate::files::{self, Existing};
use crate::json::{Node, Source};
use crate::options::Resolved;
use crate::options::values::Format;
use crate::output;
use crate::plan::Selection;
use crate::protocol::ServerInfo;
use crate::record::{self, Loosening};
use crate::secrets;
use crate::settings::CallReply;
use crate::text::{self, inert};
use crate::verdict::{Exit, Stopped};

#[derive(Debug, Args)]
pub(super) struct CallArgs {
    /// The tool, which is really called
    tool: String,
    /// Its arguments as a JSON object, or `@FILE` for those in a file
    #[arg(long, value_name = "JSON", default_value = "{}")]
    args: String,
    /// Keep the call and its result as a case
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "save")]
    force: bool,
    /// In that case, match result members of this name by type alone, where `*` is any text; repeatable
    #[arg(long, value_name = "MEMBER", requires = "save")]
    loosen: Vec<String>,
    /// The result's content, or the whole result as JSON
    #[arg(long, value_enum, default_value_t = Format::Pretty)]
    format: Format,
}

/// What came of the call. Nothing in it is secret.
struct Answer {
    printed: String,
    /// Why the call counts as failed, although it was answered.
    failure: Option<&'static str>,
    /// The text of the case for `--save`, and notes on it.
    case: Option<(String, Vec<String>)>,
    /// What the sandbox refused the tool.
    refused: Option<String>,
}

pub(super) fn call(args: &CallArgs, resolved: Resolved) -> Result<Exit, Stopped> {
    let arguments = arguments(&args.args)?;
    let existing = Existing::forced(args.force);
    if let Some(path) = &args.save {
        existing.admit(path)?;
    }
    let mut prepared = inspect::prepare(resolved)?;
    let (sender, replies) = mpsc::channel();
    prepared.settings.call_replies = Some(sender);
    // A saved case would not hold those answers, and so could not repeat the call.
    prepared.settings.answers_requests = args.save.is_none();
    let mut selection = Selection::new(&prepared.settings)?;
    selection.cases.push(one_call(&args.tool, &arguments)?);
    inspect::note_secrets(&arguments);

    let (report, answer) = inspect::run(&prepared.settings, &selection, move |opened| {
        match (opened.first(), replies.try_recv()) {
            (Some(server), Ok(reply)) => Ok(Some(answer(args, arguments, server, reply))),
            (Some(server), Err(_)) => require_listed(&args.tool, server).map(|()| None),
            (None, _) => Ok(None),
        }
    })?;
    let Some(answer) = answer? else {
        inspect::show_findings(&report);
        if let Some(path) = &args.save {
            let path = path.display();
            output::complain(format!("{path} was not written, as the call got no reply"));
        }
        return Ok(Exit::ChecksFailed);
    };
    // The call cannot be taken back, so a closed stdout must not cost the case as well.
    let printed = output::print(&answer.printed);
    if let Some(failure) = answer.failure {
        output::complain(failure);
    }
    let exit = inspect::show_findings(&report);
    if let (Some(path), Some((case, notes))) = (&args.save, &answer.case) {
        if let Some(refused) = &answer.refused {
            return Err(not_saved(path, refused).into());
        }
        files::write_atomically(path, case.as_bytes(), existing)?;
        for note in notes {
            output::complain(format!("note: {}", inert(note)));
        }
        output::complain(match case::load_path(path, &case::Overrides::new()) {
            Ok(_) => format!("wrote {}", path.display()),
            Err(error) => format!("the case needs an edit before it can run: {error}"),
        });
    }
    printed?;
    Ok(answer.failure.map_or(exit, |_| Exit::ChecksFailed))
}

/// The case would expect the sandbox's doing, and then fail against the real thing.
fn not_saved(path: &Path, refused: &str) -> Error {
    Error::new(
        format!(
            "{} was not written, as the sandbox refused {refused}, so the result may not be the tool's own",
            path.display()
        ),
        "make the call outside the sandbox, or give it a web API's real replies with `--record-upstream FILE`",
    )
}

fn arguments(given: &str) -> Result<Value> {
    let node = match given.strip_prefix('@') {
        Some(path) => Node::read(path.as_ref())?,
        None => Node::parse(Source::new("--args", given))?,
    };
    node.members()?;
    Ok(node.to_value())
}

/// The tool and its arguments are variables, so that nothing in them is read as the case language.
fn one_call(tool: &str, arguments: &Value) -> Result<case::Case> {
    let case = json!({
        "title": "The call is answered",
        "process": "shared",
        "requires": {"tools": ["${tool}"]},
        "steps": [{"call": "${tool}", "arguments": "${arguments}", "expect": write::any_reply()}],
    });
    let values = [
        ("tool".to_owned(), tool.into()),
        ("arguments".to_owned(), arguments.clone()),
    ];
    let source = Source::new("call", &case.to_string());
    case::load_source(
        source,
        "call".to_owned(),
        Origin::User(PathBuf::new()),
        &values.into(),
    )
}

fn require_listed(tool: &str, server: &ServerInfo) -> Result<()> {
    match server.tool_names() {
        Ok(names) if !names.contains(&tool) => Err(Error::new(
            format!("the server lists no tool `{}`", inert(tool)),
            inert(&secrets::mask(&text::suggest(tool, names))),
        )),
        _ => Ok(()),
    }
}

/// Why a reply is not a success, if it is not.
fn failure(result: &Value, error: &Value) -> Option<&'static str> {
    if !error.is_null() {
        return Some("the server refused the call");
    }
    if result["isError"] == true {
        return Some("the tool reported an error");
    }
    if result["resultType"] == "input_required" {
        return Some("the tool asks for input, which only a case with `client` can give");
    }
    if result.get("taskId").is_some() && result.get("content").is_none() {
        return Some(
            "the call became a task, which was cancelled or asks for input that only a case with `client` can give",
        );
    }
    None
}

fn answer(args: &CallArgs, arguments: Value, server: &ServerInfo, reply: CallReply) -> Answer {
    let CallReply { message, refused } = reply;
    let masked = inspect::masked(&message);
    let (result, error) = (&masked["result"], &masked["error"]);
    let failure = failure(result, error);
    let printed = match args.format {
        _ if !error.is_null() => inspect::pretty_json(&json!({"error": error})),
        Format::Pretty => content(result).unwrap_or_else(|| inspect::pretty_json(result)),
        Format::Json => inspect::pretty_json(result),
    };
    let case = args.save.as_ref().map(|_| {
        let loosening = Loosening {
            members: args.loosen.iter().map(|glob| WildMatch::new(glob)).collect(),
            is_exact: false,
        };
        let (case, mut notes) = record::case_of_call(server.revision, &args.tool, arguments, message, &loosening);
        let mut tools = server.tools_named(&args.tool);
        if tools.any(|tool| tool["annotations"]["readOnlyHint"] != true) {
            notes.push("the tool is not marked read-only, so the case runs in the sandbox unless you pass `--allow-writes`".to_owned());
        }
        (text::inert_json(&write::render(&case)), notes)
    });
    Answer {
        printed,
        failure,
        case,
        refused,
    }
}

/// Text as it is, and a line about each other block. `None` if there is no content.
fn content(result: &Value) -> Option<String> {
    let blocks = result["content"]
        .as_array()
        .filter(|blocks| !blocks.is_empty())?;
    let mut out = String::new();
    for block in blocks {
        let resource = block.get("resource").unwrap_or(block);
        if block["type"] != "text" {
            let encoded = resource["data"].as_str().or(resource["blob"].as_str());
            let size =
                encoded.map(|it| text::count(it.trim_end_matches('=').len() * 3 / 4, "byte"));
            let facts = [&block["type"], &resource["uri"], &resource["mimeType"]];
            let mut facts: Vec<_> = facts.into_iter().filter_map(Value::as_str).collect();
            facts.extend(size.as_deref());
            out += &inert_line(&format!("[{}]", facts.join(", ")));
        }
        let text = resource["text"].as_str().unwrap_or_default();
        out.extend(text.lines().map(inert_line));
    }
    Some(out)
}

/// The text has no margin, so that it can be piped. GitHub Actions takes a line that starts with `::` for a command.
fn inert_line(line: &str) -> String {
    let line = line.split('\t').map(inert).collect::<Vec<_>>().join("\t");
    if line.trim_start().starts_with("::") {
        line.replacen("::", r"\::", 1) + "\n"
    } else {
        line + "\n"
    }
}
