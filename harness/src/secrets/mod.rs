//! Keeping private text out of everything that is printed or stored.
//!
//! Three things are masked: each value that the user gave, unless it is plainly harmless; the credentials among
//! those and in the environment, whatever they look like; and text that has the shape of a credential.
//! The lists are process-wide, since text is shortened in many places and none of them may cut a secret in two.

mod command;
pub(crate) mod contents;
mod credentials;
mod harmless;
mod known;
#[cfg(feature = "cli")]
mod message;
mod names;
mod private;
mod shapes;
mod snippet;
#[cfg(feature = "cli")]
mod template;
#[cfg(test)]
mod tests;
mod token;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::Value;

pub(crate) use command::is_variable_name;
use known::Known;
#[cfg(feature = "cli")]
pub(crate) use message::in_message;
pub(crate) use names::{is_secret_member, looks_secret};
use private::Private;
pub(crate) use snippet::blank_around;
#[cfg(feature = "cli")]
pub(crate) use template::Templates;
pub(crate) use token::is_token;

pub(crate) const MASK: &str = "***";

/// How far from a place a secret that covers it may start or end.
const REACH: usize = 8 * 1024;

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    for (name, value) in std::env::vars_os() {
        known.note(&name.to_string_lossy(), &value.to_string_lossy());
    }
    RwLock::new(known)
});

static PRIVATE: LazyLock<RwLock<Private>> = LazyLock::new(RwLock::default);

/// The credentials.
fn known() -> RwLockReadGuard<'static, Known> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

fn private() -> RwLockReadGuard<'static, Private> {
    PRIVATE.read().unwrap_or_else(PoisonError::into_inner)
}

fn private_mut() -> RwLockWriteGuard<'static, Private> {
    PRIVATE.write().unwrap_or_else(PoisonError::into_inner)
}

/// Masks a variable or a header that the user gave from now on, unless its value is plainly harmless.
pub(crate) fn note_private(name: &str, value: &str) {
    note(name, value);
    private_mut().note_named(name, value);
}

/// The same for each text in an `--example`.
pub(crate) fn note_example(name: &str, value: &Value) {
    private_mut().note_example(name, value);
}

/// The same for each value that [`shown_command`] leaves out. The first word is the program, if `has_program`.
pub(crate) fn note_command(words: &[impl AsRef<OsStr>], has_program: bool) {
    note_arguments(words);
    let words: Vec<_> = words
        .iter()
        .map(|word| word.as_ref().to_string_lossy())
        .collect();
    let words: Vec<&str> = words.iter().map(|word| &**word).collect();
    private_mut().note_command(&words, has_program);
}

/// The same for a shell's script, and the values in it.
pub(crate) fn note_script(script: &str) {
    let mut private = private_mut();
    private.note("", script);
    private.note_words_of(script);
}

/// The same for the login and the query of the target's URL.
pub(crate) fn note_url(url: &str) {
    note_arguments([url]);
    private_mut().note_url(url);
}

/// Stops masking the given words that are in the name of one of these tools, as in `--env TOOLS=list_notes`.
/// Findings are told apart by such names, and a saved case calls by them. Generated text stays masked.
pub(crate) fn note_tool_names(names: &[String]) {
    let is_in_a_name = |value: &str| names.iter().any(|name| name.contains(value));
    let is_word = |it: &str| it.chars().all(char::is_alphabetic) && !token::is_generated(it);
    let is_words = |value: &str| value.split(['-', '_', '.', '/', ' ']).all(is_word);
    private_mut()
        .values
        .forget(|value| is_words(value) && is_in_a_name(value));
}

/// The words of a command, with [`MASK`] for all but its program, subcommands, option names, paths and plain numbers.
pub(crate) fn shown_command(words: &[impl AsRef<str>], has_program: bool) -> Vec<String> {
    let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
    let show = |word: command::Word<'_>| match word.value {
        "" => mask(word.shown).into_owned(),
        _ => format!("{}{MASK}", mask(word.shown)),
    };
    command::read(&words, has_program)
        .into_iter()
        .map(show)
        .collect()
}

/// [`MASK`], unless the value only refers to a variable or to `${tmp}`.
#[cfg(feature = "cli")]
pub(crate) fn shown_value(value: &str) -> &str {
    if value.is_empty() || command::is_reference(value) {
        return value;
    }
    MASK
}

/// Masks the value of this variable or header from now on, if it looks secret, or else its secret parts.
/// The harness's own environment is noted already.
pub(crate) fn note(name: &str, value: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    known.note(name, value);
}

/// Notes what a command line gives as `NAME=VALUE`, `--name=VALUE`, `--name VALUE`, `Name: VALUE`, JSON,
/// a URL or a bare token.
pub(crate) fn note_arguments(words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    known.note_arguments(words);
}

/// The variable among [`in_environment`] whose whole value is `secret`.
pub(crate) fn variable_holding(secret: &str) -> Option<String> {
    let mut variables = in_environment().into_iter();
    variables.find_map(|(name, value)| (value == secret).then_some(name))
}

/// The variable that stands for a masked text, in a file that is made to be run.
pub(crate) fn variable_for(secret: &str) -> Option<String> {
    variable_holding(secret).or_else(|| Some(private().variable_for(secret)?.to_owned()))
}

/// The variables of the harness's environment that are secret or hold a secret. A case can name these
/// in place of their values.
pub(crate) fn in_environment() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, value)| {
            let mut alone = Known::default();
            alone.note(name, value);
            !spans_of(&[&alone], value).is_empty()
        })
        .collect()
}

/// Where the secrets in `text` are, in order and without overlaps.
pub(crate) fn spans(text: &str) -> Vec<Range<usize>> {
    spans_of(&[&known(), &private().values], text)
}

/// Masks the credentials alone, for a file that has to keep its other values in order to work.
#[cfg(feature = "sandbox")]
pub(crate) fn mask_credentials(text: &str) -> String {
    replace(text, &spans_of(&[&known()], text), MASK).into_owned()
}

/// Where the credentials that the user gave are in `text`, leaving out what merely looks like one.
pub(crate) fn given_spans(text: &str) -> Vec<Range<usize>> {
    joined(known().find(text, text.len()))
}

/// Replaces each secret with [`MASK`]. Masking the result again changes nothing.
pub(crate) fn mask(text: &str) -> Cow<'_, str> {
    replace(text, &spans(text), MASK)
}

/// `text` with `stand_in` in place of each of its `spans`.
pub(crate) fn replace<'a>(text: &'a str, spans: &[Range<usize>], stand_in: &str) -> Cow<'a, str> {
    if spans.is_empty() {
        return text.into();
    }
    let (mut replaced, mut done) = (String::new(), 0);
    for span in spans {
        replaced.extend([&text[done..span.start], stand_in]);
        done = span.end;
    }
    (replaced + &text[done..]).into()
}

/// The last place up to `at` where `text` can be cut without splitting a character or a secret, and
/// without parting a secret from the name that gives it away.
pub(crate) fn cut_before(text: &str, at: usize) -> usize {
    cut_of(&[&known(), &private().values], text, at)
}

fn spans_of(known: &[&Known], text: &str) -> Vec<Range<usize>> {
    let shaped = shapes::find(text).into_iter().map(|found| found.secret);
    let given = known.iter().flat_map(|known| known.find(text, text.len()));
    joined(shaped.chain(given).collect())
}

fn cut_of(known: &[&Known], text: &str, at: usize) -> usize {
    let at = text.floor_char_boundary(at);
    let (start, near) = around(text, at);
    let shaped = shapes::find(near)
        .into_iter()
        .map(|found| start + found.context..start + found.secret.end);
    let given = known.iter().flat_map(|known| known.find(text, at));
    let spans = joined(shaped.chain(given).collect());
    let split = spans.into_iter().find(|span| span.contains(&at));
    split.map_or(at, |span| span.start)
}

/// The text within [`REACH`] of `at`, and its offset.
fn around(text: &str, at: usize) -> (usize, &str) {
    let start = text.floor_char_boundary(at.saturating_sub(REACH));
    (start, &text[start..text.floor_char_boundary(at + REACH)])
}

/// Sorts the spans, and joins those that overlap.
fn joined(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}
