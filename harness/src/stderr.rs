//! Choosing the lines of a server's stderr that a finding shows.
//!
//! A stack trace is mostly the frames of an SDK, so it is cut down to the exception and the author's own frame.
//! Colours and an SDK's banner are left out. Transcripts keep all of it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::text;

const MAX_LINES: usize = 8;
/// How far back the cause of an exception is looked for.
const CAUSE_LINES: usize = 200;

/// Folders of a runtime and of the libraries that servers are built on.
const FRAMEWORK: [&str; 16] = [
    "/mcp/server/",
    "/mcp/shared/",
    "/fastmcp/",
    "/anyio/",
    "/asyncio/",
    "/starlette/",
    "/pydantic/",
    "/@modelcontextprotocol/",
    "/modelcontextprotocol/go-sdk",
    "/zod/",
    "node:",
    "<frozen",
    "/rustc/",
    "/src/runtime/",
    "/contextlib.py",
    "(<anonymous>)",
];

/// Folders of anything that is installed, which the server itself may be.
const INSTALLED: [&str; 6] = [
    "site-packages/",
    "dist-packages/",
    "/lib/python3",
    "node_modules/",
    "/.cargo/registry/",
    "/pkg/mod/",
];

/// The last exception in a server's stderr.
struct Exception<'a> {
    /// Its own line, such as `KeyError: 'id'`.
    message: &'a str,
    /// The innermost frame of the author's code and, where the trace has it, that frame's source line.
    place: Vec<&'a str>,
    /// What was written after its trace.
    later: Vec<&'a str>,
}

pub(crate) fn excerpt(stderr: &str) -> Vec<String> {
    let stderr = &without_colours(stderr);
    let lines = without_banner(stderr);
    let mut shown = &lines[lines.len().saturating_sub(MAX_LINES)..];
    let telling;
    if lines.len() > MAX_LINES
        && let Some(found) = exception(&lines_of(stderr))
        // With more written since, the exception is an old one, which the server has survived.
        && found.later.len() < MAX_LINES / 2
    {
        telling = [found.place, vec![found.message], found.later].concat();
        shown = &telling;
    }
    let clip = |line: &&str| text::clip(line, 1000).into_owned();
    shown.iter().map(clip).collect()
}

/// Other control codes stay, and are shown escaped.
fn without_colours(stderr: &str) -> Cow<'_, str> {
    static COLOUR_OR_LINK: LazyLock<Regex> =
        LazyLock::new(|| text::regex(r"\x1b\[[0-9;:]*m|\x1b\]8;[^\x07\x1b\n]*(?:\x07|\x1b\\)"));
    COLOUR_OR_LINK.replace_all(stderr, "")
}

/// The lines that are not blank, less what FastMCP prints at every start: boxes about itself, and one log entry.
fn without_banner(stderr: &str) -> Vec<&str> {
    let lines = stderr.lines().map(str::trim_end);
    let mut lines = lines.filter(|line| !line.is_empty()).peekable();
    let mut kept: Vec<&str> = Vec::new();
    let mut open_box = None;
    while let Some(line) = lines.next() {
        if line.contains("INFO     Starting MCP server") {
            while lines.next_if(|next| next.starts_with("        ")).is_some() {}
            continue;
        }
        kept.push(line);
        if line.starts_with('╭') {
            open_box = Some(kept.len() - 1);
        } else if line.starts_with('╰')
            && let Some(start) = open_box.take()
            && is_banner(&kept[start..])
        {
            kept.truncate(start);
        }
    }
    kept
}

/// Errors and traces are drawn in boxes too, with a title that says so.
fn is_banner(lines: &[&str]) -> bool {
    let names_sdk = |line: &&str| line.to_lowercase().contains("fastmcp");
    let has_title = lines[0].contains(char::is_alphabetic);
    if has_title {
        return names_sdk(&lines[0]);
    }
    lines.iter().any(names_sdk)
}

fn lines_of(stderr: &str) -> Vec<&str> {
    let lines = stderr.lines();
    lines.filter(|line| !bare(line).is_empty()).collect()
}

fn exception<'a>(lines: &[&'a str]) -> Option<Exception<'a>> {
    static HEADLINE: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?:[\w.]+\.)?\w*(?:Error|Exception|Exit|Interrupt)";
        text::regex(&format!(
            r"^(?:{name}(?: \[\w+\])?(?::|$)|panic: |thread '.*' .*panicked at )"
        ))
    });
    let at = lines.iter().rposition(|it| HEADLINE.is_match(bare(it)))?;
    let (before, message, after) = (&lines[..at], bare(lines[at]), &lines[at + 1..]);
    let mut just_before = before.iter().rev().take(12);
    if just_before.any(|line| is_python_frame(bare(line))) {
        return Some(python_exception(before, message, after));
    }

    // The other runtimes print the frames after the exception, innermost first.
    let frames: Vec<_> = (0..after.len())
        .filter(|index| is_frame(bare(after[*index])))
        .collect();
    let mut later = Vec::new();
    // Rust's message is on the line after its place.
    if message.starts_with("thread '") && frames.first().is_some_and(|first| *first > 0) {
        later.push(after[0]);
    }
    later.extend(news(&after[frames.last().map_or(0, |last| last + 1)..]));
    let own = own_frame(after, &frames);
    Some(Exception {
        message,
        place: own.iter().map(|own| bare(after[*own])).collect(),
        later,
    })
}

/// Python prints the frames before the exception, innermost last.
fn python_exception<'a>(before: &[&'a str], message: &'a str, after: &[&'a str]) -> Exception<'a> {
    let start = before.iter().rposition(|line| line.contains("Traceback"));
    let (earlier, trace) = before.split_at(start.unwrap_or(0));
    let frames: Vec<_> = (0..trace.len())
        .rev()
        .filter(|index| is_python_frame(bare(trace[*index])))
        .collect();
    let (mut place, later) = (Vec::new(), news(after));
    if let Some(own) = own_frame(trace, &frames) {
        place.push(bare(trace[own]));
        if place[0].starts_with("File \"")
            && let Some(source) = trace.get(own + 1).map(|line| bare(line))
            && !is_python_frame(source)
        {
            place.push(source);
        }
    } else if let [causes @ .., link] = earlier
        // An SDK may wrap the author's exception in one of its own, which Python prints after it.
        && bare(link).starts_with("The above exception was the direct cause")
        && let Some(cause) = exception(&causes[causes.len().saturating_sub(CAUSE_LINES)..])
    {
        return Exception { later, ..cause };
    }
    Exception {
        message,
        place,
        later,
    }
}

/// The first of these `frames` that is in the author's code, or failing that in no framework.
fn own_frame(lines: &[&str], frames: &[usize]) -> Option<usize> {
    let is_in = |folders: &[&str], frame: usize| {
        let line = lines[frame].replace('\\', "/");
        folders.iter().any(|folder| line.contains(folder))
    };
    let mut candidates = frames.iter().copied().filter(|it| !is_in(&FRAMEWORK, *it));
    let own = candidates.clone().find(|it| !is_in(&INSTALLED, *it));
    own.or(candidates.next())
}

/// The lines after a trace, less those that are still a part of it.
fn news<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let is_news = |line: &&str| {
        !line.starts_with([' ', '\t', '}'])
            && !line.starts_with("Node.js v")
            && !line.starts_with("note: run with")
    };
    lines.iter().copied().filter(is_news).collect()
}

/// Without the margins that exception groups and boxed traces draw.
fn bare(line: &str) -> &str {
    line.trim_matches([' ', '\t', '\r', '|', '│'])
}

/// The plain form, or the boxed one of the `rich` library.
fn is_python_frame(line: &str) -> bool {
    line.starts_with("File \"")
        || line
            .split_once(".py:")
            .is_some_and(|(_, rest)| rest.contains(" in "))
}

fn is_frame(line: &str) -> bool {
    line.starts_with("at ") || line.contains(".go:")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_exception_is_found_inside_its_group() {
        let stderr = r#"INFO starting
  + Exception Group Traceback (most recent call last):
  |   File "/work/server.py", line 40, in <module>
  |     app.run()
  |   File "/env/lib/python3.11/site-packages/anyio/_core/_eventloop.py", line 74, in run
  |     return backend.run(func, args)
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "/env/lib/python3.11/site-packages/mcp/server/lowlevel/server.py", line 7, in handle
    |     await handler(request)
    |   File "/work/server.py", line 12, in load
    |     return json.loads(text)
    |            ^^^^^^^^^^^^^^^^
    |   File "/usr/lib/python3.11/json/decoder.py", line 355, in raw_decode
    |     raise JSONDecodeError("Expecting value", s, err.value) from None
    | json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)
    +------------------------------------
"#;
        assert_eq!(
            excerpt(stderr),
            [
                r#"File "/work/server.py", line 12, in load"#,
                "return json.loads(text)",
                "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)"
            ]
        );
    }

    #[test]
    fn the_authors_exception_is_found_behind_that_of_an_sdk() {
        let stderr = r#"Traceback (most recent call last):
  File "/work/server.py", line 12, in load
    return notes[key]
KeyError: 'id'

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/env/site-packages/mcp/server/tools.py", line 7, in run
    raise ToolError(name) from error
mcp.server.exceptions.ToolError: load
closing
"#;
        let place = r#"File "/work/server.py", line 12, in load"#;
        assert_eq!(
            excerpt(stderr),
            [place, "return notes[key]", "KeyError: 'id'", "closing"]
        );
    }

    #[test]
    fn a_node_exception_is_found_above_its_frames() {
        let sdk = "    at run (file:///app/node_modules/@modelcontextprotocol/sdk/mcp.js:9:1)\n";
        for own in ["/app/server.js", "/app/node_modules/my-server/index.js"] {
            let frame = format!("at Timeout._onTimeout ({own}:5:7)");
            let trace = format!("{sdk}    {frame}\n{}", sdk.repeat(8));
            let stderr = format!("ready\nTypeError: x is undefined\n{trace}\nNode.js v20.1.0\n");
            assert_eq!(excerpt(&stderr), [&frame, "TypeError: x is undefined"]);
        }
    }

    #[test]
    fn a_rust_panic_keeps_its_message() {
        let frames = "   1: run\n             at /rustc/library/std/src/rt.rs:1:1\n".repeat(6);
        let panic = "thread 'main' panicked at src/main.rs:4:5:";
        let stderr = format!("{panic}\nno such row\nstack backtrace:\n{frames}");
        assert_eq!(excerpt(&stderr), [panic, "no such row"]);
    }

    #[test]
    fn colours_are_left_out_and_hide_no_exception() {
        let frames = "    at f (node:internal/a:1:1)\n".repeat(9);
        let link = "\x1b]8;id=1;file:///a.js\x1b\\a.js\x1b]8;;\x1b\\";
        let stderr = format!("\x1b[1;31mTypeError\x1b[0m: in {link}\x1b[2J\n{frames}");
        assert_eq!(excerpt(&stderr), ["TypeError: in a.js\x1b[2J"]);
    }

    #[test]
    fn the_banner_is_left_out_but_no_other_box() {
        let stderr = "\
WARNING no token is set
╭──────────────────╮
│  FastMCP 3.4.18  │
╰──────────────────╯
[01/01/27 01:07:33] INFO     Starting MCP server 'notes'    transport.py:255
                             with transport 'stdio'
╭─ Error ──────────╮
│ fastmcp: no port │
╰──────────────────╯
╭──────────────────╮
│  Set API_KEY     │
╰──────────────────╯";
        let lines: Vec<_> = stderr.lines().collect();
        assert_eq!(excerpt(stderr), [&lines[..1], &lines[6..]].concat());
    }

    #[test]
    fn an_old_exception_does_not_hide_the_last_lines() {
        let later: Vec<_> = (0..MAX_LINES)
            .map(|number| format!("line {number}"))
            .collect();
        let stderr = format!("Error: retried\n    at f (/a.js:1:1)\n{}", later.join("\n"));
        assert_eq!(excerpt(&stderr), later);
    }
}
