//! Small helpers for text that people read.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use regex::Regex;

use crate::secrets;

/// Cuts `text` to at most `limit` bytes and says how long it was. All evidence is quoted through this,
/// so it also leaves out the contents of any resource in it.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    let text = secrets::contents::leave_out(text);
    if text.len() <= limit {
        return text;
    }
    format!("{}… ({} bytes)", head(&text, limit), text.len()).into()
}

/// The start of a body, for a message.
pub(crate) fn excerpt(body: &[u8]) -> String {
    clip(String::from_utf8_lossy(body).trim(), 200).into_owned()
}

/// The last lines of a program's output that are not blank, each on a new line after `margin`.
pub(crate) fn last_lines(output: &str, count: usize, margin: &str) -> String {
    let lines: Vec<_> = output
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let last = lines[lines.len().saturating_sub(count)..].iter();
    last.map(|line| format!("\n{margin} {}", clip(line, 1000)))
        .collect()
}

/// Compiles one of the harness's own patterns.
pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Text for a pattern to match. A byte that is not UTF-8 becomes `\xNN`, so that two different ones do not compare equal.
pub(crate) fn from_bytes(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}

/// At most `limit` bytes of `text`. A secret is left whole or left out, since half of one cannot be masked.
pub(crate) fn head(text: &str, limit: usize) -> &str {
    &text[..secrets::cut_before(text, limit)]
}

/// Escapes whatever could move a terminal's cursor, start a line or reorder text, and
/// `##[`, which GitHub Actions takes for a command anywhere in a line.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_active) && !text.contains("##[") {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_active(c) {
            let _ = write!(escaped, "{}", c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.replace("##[", r"##\[").into()
}

/// The same for JSON, which leaves these as they are. They can stand only in its strings.
pub(crate) fn inert_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                let _ = write!(escaped, "\\u{:04x}", u32::from(c));
            }
            _ => escaped.push(c),
        }
    }
    escaped.replace("##[", r"##\u005b")
}

/// Up to `limit` candidates that resemble `word`, the closest first.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    limit: usize,
) -> Vec<&'a str> {
    // Names may come from a server, and the distance is quadratic in their length.
    let fold = |name: &str| name[..name.floor_char_boundary(128)].to_lowercase();
    let word = fold(word);
    let mut scored: Vec<(f64, &str)> = candidates
        .into_iter()
        .map(|candidate| {
            let folded = fold(candidate);
            let nested = word.len().min(folded.len()) >= 3
                && (folded.contains(&word) || word.contains(&folded));
            let score = strsim::normalized_damerau_levenshtein(&word, &folded);
            (if nested { 0.5 + score / 2.0 } else { score }, candidate)
        })
        .filter(|(score, _)| *score >= 0.5)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup_by_key(|(_, name)| *name);
    scored
        .into_iter()
        .take(limit)
        .map(|(_, name)| name)
        .collect()
}

/// Names the nearest valid spelling, or the valid ones when none is near.
pub(crate) fn suggest<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    match nearest(word, valid.iter().copied(), 1).first() {
        Some(near) => format!("did you mean `{near}`?"),
        None if valid.is_empty() => "there are none to choose from here".to_owned(),
        None => format!("use one of {}", some_of(&valid, 30)),
    }
}

/// Lists the first `limit` names in backticks and counts the rest.
pub(crate) fn some_of(names: &[impl AsRef<str>], limit: usize) -> String {
    let shown: Vec<String> = names
        .iter()
        .take(limit)
        .map(|name| format!("`{}`", clip(name.as_ref(), 120)))
        .collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// `url` of `base_url` and of `baseUrl`.
pub(crate) fn last_word(name: &str) -> String {
    let tail = name.rsplit(['_', '-']).next().unwrap_or(name);
    let start = tail.rfind(char::is_uppercase);
    let start = start.filter(|start| tail[*start..].contains(char::is_lowercase));
    tail[start.unwrap_or(0)..].to_lowercase()
}

/// `1 tool`, `2 tools`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    let ending = match (number, noun.ends_with("ch") || noun.ends_with('s')) {
        (1, _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{number} {noun}{ending}")
}

/// `250ms`, `1.5s`, `10s`.
pub(crate) fn duration(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ ..1000 => format!("{millis}ms"),
        millis if millis % 1000 == 0 => format!("{}s", millis / 1000),
        _ => format!("{:.1}s", duration.as_secs_f64()),
    }
}

/// Reads a duration such as `500ms`, `10s` or `2m`.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    const DAY: f64 = 86_400.0;
    [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)]
        .iter()
        .find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale))
        .filter(|seconds| (0.001..=DAY).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or_else(|| {
            format!("`{text}` is not a duration from 1ms to 24h; write a number and a unit, such as `500ms` or `10s`")
        })
}

/// FNV-1a, for what is stored or seeded: the standard hashers may change between releases.
pub(crate) fn stable_hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// Whether this is a token of HTTP, such as a header's name.
pub(crate) fn is_token(text: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    !text.is_empty() && text.chars().all(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clips_on_a_character_boundary() {
        assert_eq!(clip("aé", 2), "a… (3 bytes)");
        assert_eq!(clip("aé", 3), "aé");
    }

    #[test]
    fn bytes_that_are_no_text_stay_apart() {
        assert_eq!(from_bytes(b"caf\xc3\xa9 \xe9\xff"), r"café \xe9\xff");
    }

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(
            inert("a\u{1b}[2J\r\n\u{9b}\u{202e}é"),
            r"a\u{1b}[2J\r\n\u{9b}\u{202e}é"
        );
    }

    #[test]
    fn finds_typos_and_prefixed_names() {
        assert_eq!(nearest("serach", ["status", "search"], 3), ["search"]);
        assert_eq!(
            nearest("search", ["mempalace_search", "add"], 3),
            ["mempalace_search"]
        );
    }

    #[test]
    fn durations_need_a_unit_and_a_sane_size() {
        assert_eq!(parse_duration("500ms"), Ok(Duration::from_millis(500)));
        assert_eq!(parse_duration("1.5s"), Ok(Duration::from_millis(1500)));
        for bad in ["10", "0s", "-1s", "NaNs", "1e99h", "s"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }
}
