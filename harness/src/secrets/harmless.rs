//! The given values that may be shown. All others are private, so a format that is missing here costs
//! readability, and leaks nothing.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use super::names::is_one_of;
use super::token::has_extension;

/// As long as `development`.
const LONGEST_WORD: usize = 11;
/// A longer number may be that of a card or an account.
const LONGEST_NUMBER: usize = 11;
/// As long as `utf-8`. Such text turns up by chance, whatever it is made of.
const LONGEST_CODE: usize = 5;

/// Words of the protocol, which every report may need.
const OWN_WORDS: &str = "streamable-http streamable_http";

/// Whether `value` is plainly a short word, a number, a path or an address on this machine.
pub(super) fn is_harmless(value: &str) -> bool {
    let value = value.trim();
    value.len() <= LONGEST_CODE
        || (value.len() <= LONGEST_WORD && is_plain_words(value))
        || is_one_of(OWN_WORDS, value)
        || is_number(value)
        || is_path(value)
        || is_local_address(value)
}

/// Whether `text` is nothing but short words, as `list_notes` and `Europe/Berlin` are.
pub(super) fn is_plain_words(text: &str) -> bool {
    text.split(['-', '_', '.', '/', ' ']).all(is_word)
}

fn is_word(word: &str) -> bool {
    let is_one_case =
        word.chars().skip(1).all(char::is_lowercase) || word.chars().all(char::is_uppercase);
    word.chars().count() <= LONGEST_WORD && word.chars().all(char::is_alphabetic) && is_one_case
}

/// Also a version, a date, or an amount with a unit such as `500ms`.
pub(super) fn is_number(text: &str) -> bool {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let has_unit = digits.len() < text.len();
    if has_unit && !is_one_of("ms s m h d kb mb gb kib mib gib", &text[digits.len()..]) {
        return false;
    }
    let is_date = digits.split('-').map(str::len).eq([4, 2, 2]);
    let digits = digits.strip_prefix(['-', 'v']).unwrap_or(digits);
    let fits = |c: char| c.is_ascii_digit() || c == '.' || (c == '-' && is_date);
    digits.len() <= LONGEST_NUMBER && digits.chars().all(fits)
}

/// Whether `text` names a file or a folder. It need not exist, as it may be in a container or yet to be made.
pub(super) fn is_path(text: &str) -> bool {
    if Path::new(text).exists() {
        return true;
    }
    // A script or a connection string may start with a path too.
    if text.contains(|c: char| c.is_whitespace() || "=?@;&|".contains(c)) || text.contains("://") {
        return false;
    }
    if let Some((top, _)) = text.split_once(['/', '\\']) {
        let is_drive = top.len() == 2 && top.ends_with(':');
        if is_drive || [".", "..", "~", "${tmp}"].contains(&top) {
            return true;
        }
        if !top.is_empty() && Path::new(top).is_dir() {
            return true;
        }
    }
    if text.starts_with('/') {
        return text.split(':').all(has_only_names);
    }
    text == "${tmp}" || ((has_extension(text) || text.contains('/')) && is_plain_words(text))
}

/// Whether the part of `path` that does not exist is made of names, as `/srv/db2/a1.sqlite` is.
/// Base64 and the path of a webhook start with a slash too, but hold generated text.
fn has_only_names(path: &str) -> bool {
    let mut folders = Path::new(path).ancestors();
    let existing = folders.find(|folder| folder.exists());
    let known = existing.map_or(0, |folder| folder.as_os_str().len());
    let mut pieces = path[known..].split(['/', '-', '_', '.', ',']);
    pieces.all(|piece| {
        let word = piece.trim_end_matches(|c: char| c.is_ascii_digit());
        piece.len() <= LONGEST_CODE || (piece.len() <= LONGEST_WORD && is_word(word))
    })
}

/// An IP address, or a URL on loopback that has no login, no query and only words in its path.
fn is_local_address(text: &str) -> bool {
    if text.parse::<IpAddr>().is_ok() || text.parse::<SocketAddr>().is_ok() {
        return true;
    }
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    is_one_of("localhost 127.0.0.1 0.0.0.0 [::1]", host)
        && path
            .split('/')
            .all(|segment| is_plain_words(segment) || is_number(segment))
}
