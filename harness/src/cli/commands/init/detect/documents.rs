//! The launches that a project tells its users to give their hosts.

use std::ops::Range;
use std::sync::LazyLock;

use jsonc_parser::{JsonObject, JsonValue, ParseOptions};
use regex::Regex;

use super::folder::{Folder, base_name};
use crate::text::regex;

/// Configuration for a host or an installer, which a project keeps beside its code.
const HOST_FILES: [&str; 4] = [
    "manifest.json",
    "gemini-extension.json",
    "mcp.json",
    ".mcp.json",
];

/// A host's entry for one server is never longer, so a stray brace costs little.
const LONGEST_ENTRY: usize = 8192;

static COMMAND: LazyLock<Regex> = LazyLock::new(|| regex(r#""command"\s*:"#));
/// As in `claude mcp add notes -e K=V -- npx notes`.
static ADD_COMMAND: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)\bmcp add (.*?) -- ([^`|\n]+)"));
static LOCAL_URL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"http://(localhost|127\.0\.0\.1):\d+[\w/-]*/(mcp|sse)\b"));

/// A launch over stdio.
#[derive(Clone, Debug, Default)]
pub(super) struct Documented {
    pub words: Vec<String>,
    pub env: Vec<(String, String)>,
    /// The file that has it.
    pub source: String,
    /// The folder that the file is about.
    pub folder: Folder,
}

impl Documented {
    pub(super) fn runs_an_image(&self) -> bool {
        self.words
            .iter()
            .any(|word| ["docker", "podman"].contains(&base_name(word)))
    }
}

/// Those of the README come first.
pub(super) fn launches(folder: &Folder) -> Vec<Documented> {
    let mut files: Vec<String> = readme(folder).into_iter().collect();
    files.extend(HOST_FILES.map(str::to_owned));
    for inner in folder.child("docs").tree(2) {
        let pages = inner.entries().into_iter();
        let pages = pages.filter(|name| name.ends_with(".md") || name.ends_with(".mdx"));
        files.extend(pages.map(|name| inner.path(&name)[folder.path("").len()..].to_owned()));
    }
    let in_file = |file: &String| {
        let mut launches = launches_in(&folder.text(file));
        for launch in &mut launches {
            launch.source = folder.path(file);
            launch.folder = folder.clone();
        }
        launches
    };
    files.iter().flat_map(in_file).collect()
}

/// Where the README has users reach the server on their own machine, if it never speaks of stdio.
pub(super) fn local_url(folder: &Folder) -> Option<String> {
    let text = folder.text(&readme(folder)?);
    let url = LOCAL_URL.find(&text)?.as_str().to_owned();
    (!text.to_lowercase().contains("stdio")).then_some(url)
}

fn readme(folder: &Folder) -> Option<String> {
    let names = ["readme.md", "readme.rst", "readme"];
    let mut entries = folder.entries().into_iter();
    entries.find(|entry| names.contains(&entry.to_lowercase().as_str()))
}

fn launches_in(text: &str) -> Vec<Documented> {
    let entries = COMMAND.find_iter(text).filter_map(|found| {
        let object = object_around(text, found.start())?;
        let is_in_list = text[..object.start].trim_end().ends_with(['[', ',']);
        // A README's JSON has comments and stray commas, which these options allow.
        match jsonc_parser::parse_to_value(&text[object], &ParseOptions::default()) {
            Ok(Some(JsonValue::Object(entry))) if is_server(&entry, is_in_list) => {
                Some(from_entry(&entry))
            }
            _ => None,
        }
    });
    let joined = text.replace("\\\n", " ");
    let lines = ADD_COMMAND.captures_iter(&joined).filter_map(|line| {
        let options = shell_words::split(&line[1]).unwrap_or_default();
        let pairs = options
            .iter()
            .filter_map(|word| word.trim_start_matches("--env=").split_once('='));
        Some(Documented {
            words: shell_words::split(&line[2]).ok()?,
            env: pairs
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            ..Documented::default()
        })
    });
    entries.chain(lines).collect()
}

/// A hook and an editor's task have a `command` too. They have a type of their own, or stand in a list with no name.
fn is_server(entry: &JsonObject<'_>, is_in_list: bool) -> bool {
    match entry.get_string("type") {
        Some(kind) => kind.eq_ignore_ascii_case("stdio") || kind == "local",
        None => !is_in_list || entry.get("name").is_some(),
    }
}

/// The innermost braces around this place.
fn object_around(text: &str, at: usize) -> Option<Range<usize>> {
    let unmatched = |places: &mut dyn Iterator<Item = usize>, wanted: u8, other: u8| {
        let mut depth = 0;
        for place in places.take(LONGEST_ENTRY) {
            match text.as_bytes()[place] {
                byte if byte == wanted && depth == 0 => return Some(place),
                byte if byte == wanted => depth -= 1,
                byte if byte == other => depth += 1,
                _ => {}
            }
        }
        None
    };
    let start = unmatched(&mut (0..at).rev(), b'{', b'}')?;
    let end = unmatched(&mut (at..text.len()), b'}', b'{')?;
    Some(start..end + 1)
}

fn from_entry(entry: &JsonObject<'_>) -> Documented {
    let text = |value: &JsonValue<'_>| match value {
        JsonValue::String(text) => Some(text.to_string()),
        JsonValue::Number(number) => Some((*number).to_owned()),
        _ => None,
    };
    let mut words = Vec::new();
    for key in ["command", "args"] {
        match entry.get(key) {
            Some(JsonValue::String(line)) => {
                words.extend(line.split_whitespace().map(str::to_owned))
            }
            Some(JsonValue::Array(list)) => words.extend(list.iter().filter_map(text)),
            _ => {}
        }
    }
    let variables = entry.get_object("env").cloned().into_iter().flatten();
    let mut env: Vec<(String, String)> = variables
        .filter_map(|(name, value)| Some((name.into_owned(), text(&value)?)))
        .collect();
    env.sort();
    Documented {
        words,
        env,
        ..Documented::default()
    }
}
