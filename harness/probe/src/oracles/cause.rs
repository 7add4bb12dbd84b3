//! Telling an exception that an SDK caught from a refusal that the author wrote.
//!
//! Both arrive as `isError`, and authors refuse by throwing too. What differs is who wrote the
//! words: the runtime's own messages are few, and known.

use super::*;

expressions! {
    /// What SDKs and catch-all handlers put before the message of whatever was thrown.
    WRAPPER = r"^(?i:(MCP error -?\d+|Error (executing|calling|rendering|reading|creating|getting|processing) [^\n]*?|(internal|unexpected|tool|server|tool execution)( server)? (error|failed)|error)(: |:?$))+";
    /// In a description or a name, it says that the caller writes some of the query.
    QUERY_LANGUAGE = r"(?i)\b(sql|select|where|clause|statements?|table|fts5?|syntax|operators?|(?-i:INSERT|UPDATE|DELETE))\b";
    INVALID = r"^Invalid [a-z ]+ (format|value): ";
    /// Pydantic's words for a model that the handler itself has failed to build.
    OWN_MODEL = r"\d validation errors? for (?<model>[A-Z]\w*)\n(?<field>\w+)";
    /// Python prints a `KeyError` as nothing but the key.
    BARE_KEY = r#"^('([^']*)'|"([^"]*)"|-?\d+|None)$"#;
    /// A catch-all handler puts its own words before that.
    CAUGHT_KEY = r"^(Failed to|Error \w+ing) [\w ]+: '(\w+)'$";
    SQL = r#"near "[^"]*": syntax error|unrecognized token: |fts5: syntax error|no such (column|table): |unterminated quoted string|syntax error at or near|error in your SQL syntax"#;
    MISSING_FILE = r"^(\[Errno 2\] No such file or directory:|ENOENT: no such file or directory, \w+) '(?<path>.*)'";
    OUTPUT_REJECTED = r"Output validation error|Invalid structured content|Invalid tools/call result|but no structured content|validation errors? for (\w+Output|(Text|Image|Audio)Content|CallToolResult)\b|structured_content must be a dict";
    OPAQUE = r"(?i)^\W*((an? )?(internal|unknown|unexpected|server|tool|tool execution|tool call|request|operation|call)( server)? (error|failed|failure)( occurred)?|(an )?error( occurred)?|failed|something went wrong)?\W*$";
    FRAME = r#"(?m)^[ |]*File "(?<file>[^"]+)", line \d+.*\n[ |]*(?<source>.*)"#;
    EXCEPTION_LINE = r"(?m)^[ |]*(\w+\.)*(?<kind>[A-Z]\w*(Error|Exception)|Exception|StopIteration|error)(: (?<message>.*))?$";
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// The kind of exception, and its line on stderr where the reply keeps that back.
    Unhandled(String, Option<String>),
    /// The SDK found that the handler's result does not fit the output schema.
    OutputRejected,
    /// The refusal does not say why. This is what the author threw, if stderr has it.
    Unexplained(Option<String>),
    Deliberate,
}

/// Why a call that was not accepted came out so.
pub(super) fn cause(outcome: &Outcome) -> Cause {
    let text = outcome.reply.reason().trim();
    let (wrapper, message) = text.split_at(WRAPPER.find(text).map_or(0, |it| it.end()));
    let title = outcome.operation().listing["outputSchema"]["title"].as_str();
    let is_about_output = |text: &str| {
        let line = text.lines().next().unwrap_or_default();
        let names_it = title.is_some_and(|it| line.ends_with(&format!(" for {it}")));
        OUTPUT_REJECTED.is_match(text) || (names_it && line.contains("validation error"))
    };
    let is_from_python = wrapper.contains("Error ") && wrapper.len() > 12;
    if is_about_output(text) {
        return Cause::OutputRejected;
    }
    if let Some(kind) = kind_of(message.trim(), is_from_python, &outcome.call) {
        return Cause::Unhandled(kind.to_owned(), None);
    }
    match OPAQUE.is_match(message).then(|| logged(&outcome.stderr)) {
        None => swallowed(outcome).unwrap_or(Cause::Deliberate),
        Some(Some((_, line, _))) if is_about_output(&line) => Cause::OutputRejected,
        Some(Some((kind, line, false))) => Cause::Unhandled(kind, Some(line)),
        Some(other) => swallowed(outcome).unwrap_or(Cause::Unexplained(other.map(|it| it.1))),
    }
}

/// A mistake that a handler has only logged, on everyday input which its reply does not blame.
pub(super) fn swallowed(outcome: &Outcome) -> Option<Cause> {
    let call = &outcome.call;
    ensure(crate::outcome::has_trace(&outcome.stderr) && !call.operation.takes_code())?;
    ensure(
        call.is_valid()
            && call
                .varied_values()
                .all(|it| it.is_boolean() || tracer::is_plain(it)),
    )?;
    let said = outcome.said();
    let is_blamed = |name: &String| names::mentions(&said, name);
    let blames_input =
        !outcome.quoted_places().is_empty() || call.operation.parameters().any(is_blamed);
    ensure(outcome.is_accepted() || !blames_input)?;
    // A library that is missing may be an optional one.
    let mut lines = outcome
        .stderr
        .lines()
        .filter(|it| !names::mentions(it, "module import package"));
    let line = lines.rfind(|it| signatures::is_mistake(it))?.trim();
    Some(Cause::Unhandled(
        signatures::kind(line)?.to_owned(),
        Some(line.to_owned()),
    ))
}

/// Whether the handler failed in a way that it did not choose, and so may have done its work first.
pub(crate) fn has_failed_midway(outcome: &Outcome) -> bool {
    matches!(cause(outcome), Cause::OutputRejected | Cause::Unhandled(..))
}

/// `is_from_python` says that one of that language's SDKs wrapped the message.
fn kind_of<'m>(message: &'m str, is_from_python: bool, call: &Call) -> Option<&'m str> {
    // An error in code that the call brought is the caller's own.
    let is_code = |at: &String| names::CODE.fit(&json::name_at(at));
    let brings_code = call.texts().iter().any(|(at, ..)| is_code(at));
    let is_about_its_code = brings_code && message.contains(tracer::STEM);
    ensure(!call.varied.iter().any(is_code) && !is_about_its_code)?;
    // An author who calls the input invalid has seen this coming, whatever follows. So has a library that knows no
    // such member as the one that fills an open object.
    ensure(!INVALID.is_match(message) && !message.contains("argument 'probe'"))?;
    if let Some(kind) = signatures::kind(message) {
        return Some(kind);
    }
    let leaves = json::leaves(&call.arguments).into_iter();
    let given: Vec<String> = leaves.map(|(_, it)| json::plain(it)).collect();
    let is_given = |key: &str| given.iter().any(|it| it.eq_ignore_ascii_case(key));
    let is_key =
        BARE_KEY
            .captures(message)
            .is_some_and(|found| match found.get(2).or(found.get(3)) {
                Some(key) => {
                    !key.as_str().contains(' ')
                        || (is_given(key.as_str()) && tracer::is_traced(key.as_str()))
                }
                None => is_from_python || is_given(message),
            });
    // An author who quotes a word there means one from the call or from the tool's definition.
    let known = format!("{} {}", call.arguments, call.operation.listing);
    let is_caught_key = CAUGHT_KEY
        .captures(message)
        .is_some_and(|it| !known.contains(&it[2]));
    // Where no argument has that member, no other call could have got past it.
    let is_own_model = OWN_MODEL.captures(message).is_some_and(|it| {
        let has_open_object = call.arguments.to_string().contains(r#"{"probe":"#);
        call.is_ordinary() && !has_open_object && !known.contains(&it["field"])
    });
    // A missing file that the call names is an answer. Any other is the server's own store.
    let lacks_own_file = MISSING_FILE.captures(message).is_some_and(|found| {
        let is_named = |it: &String| !it.is_empty() && found["path"].contains(it.as_str());
        !tracer::is_traced(&found["path"]) && !given.iter().any(is_named) && call.varied.is_empty()
    });
    match message {
        "division by zero" if is_from_python => Some("ZeroDivisionError"),
        _ if is_key || is_caught_key => Some("KeyError"),
        _ if is_own_model => Some("ValidationError"),
        _ if SQL.is_match(message) && !is_callers_sql(message, call) => Some("SQL error"),
        _ => lacks_own_file.then_some("missing file"),
    }
}

/// A tool that takes a query language or the name of a table is right to pass on what is wrong with that.
fn is_callers_sql(message: &str, call: &Call) -> bool {
    let tool = &call.operation;
    let is_missing =
        message.contains("no such") && names::mentions(&tool.listing.to_string(), "table");
    let takes_a_query = |it: &crate::generate::Member<'_>| {
        let is_described =
            names::QUERY.fit(&it.name) && QUERY_LANGUAGE.is_match(tool.description());
        let about = format!("{} {}", names::words(&it.name).join(" "), it.about());
        let is_sent = !call.at(&it.pointer).is_null();
        is_sent && (is_described || QUERY_LANGUAGE.is_match(&about.replace("table", "")))
    };
    is_missing || tool.members(call.choice).iter().any(takes_a_query)
}

/// The kind and the line of the exception that left the author's code, from the tracebacks of a Python server,
/// and whether that code raised it itself.
fn logged(stderr: &str) -> Option<(String, String, bool)> {
    let is_sdk = |file: &str| {
        matches!(
            package(file),
            Some("mcp" | "fastmcp" | "anyio" | "pydantic")
        )
    };
    let is_standard = |file: &str| {
        let is_installed = file.contains("/lib/python") || file.contains("/Lib/");
        file.starts_with('<') || (is_installed && package(file).is_none())
    };
    let mut fallback = None;
    // Each traceback after the first wraps the one before it.
    for traceback in stderr
        .replace('\\', "/")
        .rsplit("Traceback (most recent call last)")
    {
        let frames: Vec<_> = FRAME.captures_iter(traceback).collect();
        let after_frames = frames.last().map_or(0, |last| last.get_match().end());
        let Some(exception) = EXCEPTION_LINE.captures(&traceback[after_frames..]) else {
            continue;
        };
        let line = exception[0].trim_start_matches([' ', '|']).trim_end();
        let logged = |is_raised| Some((exception["kind"].to_owned(), line.to_owned(), is_raised));
        let mut files = frames.iter().map(|frame| &frame["file"]);
        if let Some(own) = files.find(|file| !is_sdk(file) && !is_standard(file)) {
            let (file, source) = (&frames.last()?["file"], &frames.last()?["source"]);
            let raises = source.starts_with("raise ") || source.contains(": raise ");
            return logged(raises && !is_standard(file) && package(file) == package(own));
        }
        // Without frames that can be read, only the words tell.
        fallback = logged(signatures::kind(line).is_none());
    }
    fallback
}

/// The name of the installed package that `file` belongs to.
fn package(file: &str) -> Option<&str> {
    let name = file.rsplit_once("-packages/")?.1.split('/').next()?;
    Some(if name.starts_with("pydantic") {
        "pydantic"
    } else {
        name
    })
}
