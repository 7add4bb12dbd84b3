//! Telling the words of a command that may be shown from its values.
//!
//! Its program, subcommands, option names, paths and plain numbers may be shown. Nothing says which options take
//! a value, so whatever follows an option counts as one, even a number: it may be a PIN.

use super::harmless::{is_number, is_path, is_plain_words};
use super::names::is_one_of;

/// Programs that are given the name of the real one.
const RUNNERS: &str =
    "bun bunx cargo deno docker go npm npx pipx pnpm podman py python uv uvx yarn";
/// Their subcommands and options after which that name follows.
const BEFORE_NAME: &str =
    "run exec dlx tool x -- -i -it -m -y --bin --from --init --package --rm --yes";

/// One word of a command.
#[derive(Debug)]
pub(super) struct Word<'a> {
    /// Its start, which may be shown.
    pub shown: &'a str,
    /// The rest, which may not.
    pub value: &'a str,
    /// The option or the variable that the value is for. It may be empty.
    pub name: &'a str,
}

/// The first word is the program, if `has_program`.
pub(super) fn read<'a>(words: &[&'a str], has_program: bool) -> Vec<Word<'a>> {
    let mut read = Vec::new();
    let (mut previous, mut awaits_name, mut awaits_subcommand) = ("", false, true);
    for (index, word) in words.iter().copied().enumerate() {
        let is_after_option = is_option(previous) && !previous.contains('=') && previous != "--";
        let is_program = (index == 0 && has_program && !word.contains([' ', '=', '@']))
            || (is_package(word) && is_for_mcp(word) && !is_after_option)
            || (is_package(word)
                && awaits_name
                && (!is_after_option || is_one_of(BEFORE_NAME, previous)));
        // Docker passes on a variable that it is given by name.
        let is_variable = is_one_of("-e --env", previous) && is_variable_name(word);
        let is_subcommand = !is_after_option && is_subcommand(word, awaits_subcommand);
        let is_plain_number = !is_after_option && is_number(word);

        let mut one = if is_option(word) {
            split_option(word)
        } else if is_program || is_subcommand || is_variable || is_plain_number {
            split_at(word, word.len(), "")
        } else if is_script(previous.trim_start_matches('-'), word) {
            split_at(word, 0, previous)
        } else {
            split_value(word, 0, if is_after_option { previous } else { "" })
        };
        if is_path(one.value) || is_reference(one.value) {
            one = split_at(word, word.len(), "");
        }

        if is_option(word) {
            awaits_subcommand = false;
        } else if is_runner(word) {
            awaits_name = true;
        } else if is_program {
            awaits_name &= is_one_of(BEFORE_NAME, word);
            awaits_subcommand = true;
        } else if is_subcommand {
            awaits_subcommand = false;
        }
        previous = word;
        read.push(one);
    }
    read
}

/// Whether `value` only says where its text comes from, as `${tmp}/notes` and `Bearer ${env.TOKEN}` do.
pub(super) fn is_reference(value: &str) -> bool {
    let Some((before, rest)) = value.split_once("${") else {
        return false;
    };
    let Some((name, after)) = rest.split_once('}') else {
        return false;
    };
    let is_scheme = is_one_of(
        "basic bearer token file: sqlite:",
        before.trim_end_matches([' ', '/']),
    );
    (before.is_empty() || is_scheme)
        && (name == "tmp" || name.starts_with("env."))
        && (after.is_empty() || (after.starts_with('/') && is_path(&format!(".{after}"))))
}

/// Whether `value` is what a shell is to run, as after `sh -c`.
pub(super) fn is_script(option: &str, value: &str) -> bool {
    is_one_of("c ec lc command /c", option) && value.contains(' ')
}

fn split_at<'a>(word: &'a str, at: usize, name: &'a str) -> Word<'a> {
    let (shown, value) = word.split_at(at);
    let name = name.trim_start_matches('-');
    Word { shown, value, name }
}

/// `--name`, `--name=VALUE` or `-pVALUE`.
fn split_option(word: &str) -> Word<'_> {
    let (name, end) = match word.split_once('=') {
        Some((name, _)) => (name, name.len() + 1),
        None => (word, word.len()),
    };
    // A generated value may start with dashes too.
    let is_generated = name.contains(char::is_uppercase) && name.contains(char::is_numeric);
    let is_long = name.starts_with("--") && is_identifier(name) && !is_generated;
    // Go and Java have long options with one dash.
    if is_long || name.len() <= 2 || (is_identifier(name) && is_plain_words(name)) {
        return split_value(word, end, name);
    }
    split_at(word, word.floor_char_boundary(2), "")
}

/// The value starts at `start`, or else after the `NAME=` that stands there.
fn split_value<'a>(word: &'a str, start: usize, option: &'a str) -> Word<'a> {
    match word[start..].split_once('=') {
        // Base64 ends in `=` too.
        Some((name, value)) if is_variable_name(name) && value.contains(|c| c != '=') => {
            split_at(word, start + name.len() + 1, name)
        }
        _ => split_at(word, start, option),
    }
}

fn is_option(word: &str) -> bool {
    word.starts_with('-')
}

fn is_identifier(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

pub(crate) fn is_variable_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase())
        && text
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// Only the first may have several words, as `serve-stdio` has. Later, that is more likely a value.
fn is_subcommand(word: &str, is_first: bool) -> bool {
    let fits = |c: char| c.is_ascii_lowercase() || (is_first && "-_".contains(c));
    word.chars().all(fits) && is_plain_words(word)
}

fn is_runner(word: &str) -> bool {
    let file = word.rsplit(['/', '\\']).next().unwrap_or(word);
    let stem = file.split(|c: char| !c.is_ascii_alphabetic()).next();
    stem.is_some_and(|stem| is_one_of(RUNNERS, stem))
}

/// A package, a module or an image, with or without its version. A login has a colon before its `@`.
fn is_package(word: &str) -> bool {
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_./:@".contains(c);
    let has_login = word
        .split_once('@')
        .is_some_and(|(before, _)| before.contains(':'));
    !is_option(word)
        && word.replace("==", "@").chars().all(fits)
        && !has_login
        && !word.contains("://")
}

fn is_for_mcp(name: &str) -> bool {
    let words = name.split(['@', ':', '=']).find(|part| !part.is_empty());
    words.is_some_and(|words| words.contains("mcp") && is_plain_words(words))
}
