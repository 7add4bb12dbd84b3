//! The grammars of strings that messages carry.

use std::sync::LazyLock;

use crate::text::is_token;

use regex::Regex;

/// RFC 3986, with a scheme.
pub(super) fn is_uri(text: &str) -> bool {
    jsonschema::Uri::parse(text).is_ok()
}

/// RFC 6570, at any level.
pub(super) fn is_uri_template(text: &str) -> bool {
    let is_literal =
        |text: &str| is_escaped(text, |c| !c.is_control() && !" \"<>\\^`{|}".contains(c));
    let mut pieces = text.split('{');
    pieces.next().is_some_and(is_literal)
        && pieces.all(|piece| {
            piece.split_once('}').is_some_and(|(expression, literal)| {
                let variables = expression
                    .strip_prefix(|c| "+#./;?&=,!@|".contains(c))
                    .unwrap_or(expression);
                variables.split(',').all(is_template_variable) && is_literal(literal)
            })
        })
}

fn is_template_variable(variable: &str) -> bool {
    let name = match variable.split_once(':') {
        Some((name, length)) => {
            let is_length = (1..=4).contains(&length.len())
                && !length.starts_with('0')
                && length.bytes().all(|byte| byte.is_ascii_digit());
            if !is_length {
                return false;
            }
            name
        }
        None => variable.strip_suffix('*').unwrap_or(variable),
    };
    name.split('.')
        .all(|part| !part.is_empty() && is_escaped(part, |c| c.is_ascii_alphanumeric() || c == '_'))
}

/// Whether the text holds only `plain` characters and percent escapes.
fn is_escaped(text: &str, plain: impl Fn(char) -> bool) -> bool {
    text.char_indices().all(|(index, c)| match c {
        '%' => text
            .get(index + 1..index + 3)
            .is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit())),
        _ => plain(c),
    })
}

/// How well a string passes for base64.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Base64 {
    Canonical,
    /// Unpadded or broken into lines, which only some decoders take.
    Loose,
    Invalid,
}

pub(super) fn base64(text: &str) -> Base64 {
    let body = text.trim_end_matches(['=', '\r', '\n']);
    let padding = text[body.len()..].matches('=').count();
    let mut digits = 0;
    for byte in body.bytes() {
        match byte {
            b'A'..=b'Z' | b'a'..=b'z' | b'0'..=b'9' | b'+' | b'/' => digits += 1,
            b'\r' | b'\n' => {}
            _ => return Base64::Invalid,
        }
    }
    match (digits % 4, padding) {
        (0, 0) | (2, 2) | (3, 1) if digits + padding == text.len() => Base64::Canonical,
        (0 | 2 | 3, 0) | (2, 2) | (3, 1) => Base64::Loose,
        _ => Base64::Invalid,
    }
}

/// `type/subtype`, with any parameters.
pub(super) fn is_mime_type(text: &str) -> bool {
    let essence = text.split(';').next().unwrap_or_default().trim_end();
    essence
        .split_once('/')
        .is_some_and(|(kind, subtype)| is_token(kind) && is_token(subtype))
}

/// An ISO 8601 calendar, week or ordinal date, basic or extended, with or without a time.
pub(super) fn is_timestamp(text: &str) -> bool {
    static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
        crate::text::regex(
            r"(?x-u)^(\d{4}|[+-]\d{4,6})-?
              ( (0[1-9]|1[0-2]) (-?(0[1-9]|[12]\d|3[01]))? | W[0-5]\d(-?[1-7])? | [0-3]\d\d )
              ( [Tt\x20] ([01]\d|2[0-4]) (:?[0-5]\d (:?([0-5]\d|60))?)? ([.,]\d+)?
                ([Zz] | [+-]([01]\d|2[0-3]) (:?[0-5]\d)?)? )?$",
        )
    });
    TIMESTAMP.is_match(text)
}

/// A `_meta` key: an optional prefix of dotted labels and a slash, then a name.
pub(super) fn is_meta_key(key: &str) -> bool {
    let is_word = |word: &str, inside: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.ends_with(|c: char| c.is_ascii_alphanumeric())
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || inside.contains(c))
    };
    let is_label =
        |label: &str| label.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(label, "-");
    let is_name = |name: &str| name.is_empty() || is_word(name, "-_.");
    match key.split_once('/') {
        Some((prefix, name)) => prefix.split('.').all(is_label) && is_name(name),
        None => is_name(key),
    }
}

/// W3C Trace Context. A version after `00` may add fields.
pub(super) fn is_traceparent(text: &str) -> bool {
    let is_hex = |field: &str, length| {
        field.len() == length
            && field
                .bytes()
                .all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, length| is_hex(field, length) && field.contains(|c| c != '0');
    let fields: Vec<&str> = text.splitn(5, '-').collect();
    matches!(fields[..], [version, trace, parent, flags, ref rest @ ..]
        if is_hex(version, 2) && version != "ff" && (version != "00" || rest.is_empty())
            && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2))
}

pub(super) fn is_tracestate(text: &str) -> bool {
    is_pair_list(text, |key, value| {
        key.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
            && key
                .chars()
                .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-' | '*' | '/' | '@'))
            && !value.is_empty()
            && value.chars().all(|c| matches!(c, ' '..='~') && c != '=')
    })
}

pub(super) fn is_baggage(text: &str) -> bool {
    is_pair_list(text, |key, rest| {
        let value = rest.split(';').next().unwrap_or_default().trim();
        is_token(key.trim())
            && value
                .chars()
                .all(|c| c.is_ascii_graphic() && !"\"\\".contains(c))
    })
}

fn is_pair_list(text: &str, is_pair: impl Fn(&str, &str) -> bool) -> bool {
    text.split(',').map(str::trim).all(|pair| {
        pair.is_empty()
            || pair
                .split_once('=')
                .is_some_and(|(key, value)| is_pair(key, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorts(accepts: fn(&str) -> bool, good: &[&str], bad: &[&str]) {
        for text in good {
            assert!(accepts(text), "{text:?} is good");
        }
        for text in bad {
            assert!(!accepts(text), "{text:?} is bad");
        }
    }

    #[test]
    fn uris_and_templates() {
        sorts(
            is_uri,
            &["file:///a%20b", "urn:x:y", "x:", "a+b://[::1]/?q#f"],
            &["", "/a", "file:///a b", "my_app://a", "x:%zz", "x:é"],
        );
        sorts(
            is_uri_template,
            &["", "x://é/{a}{/b*}{?c,d.e:30}", "{+path}", "x:%20'"],
            &["{", "}", "{}", "{a{b}}", "{a-b}", "{a:0}", "a b", "%é"],
        );
    }

    #[test]
    fn base64_has_three_grades() {
        sorts(
            |text| base64(text) == Base64::Canonical,
            &["", "YQ==", "YWI=", "+/+/"],
            &["YQ", "YQ==\n"],
        );
        sorts(
            |text| base64(text) == Base64::Invalid,
            &["Y", "YQ=", "====", "Y=Q=", "-_-_", "a b c d", "data:,YQ=="],
            &["YQ", "YWJj\r\nYQ==\n"],
        );
    }

    #[test]
    fn meta_keys() {
        sorts(
            is_meta_key,
            &["", "a", "1.a_b-c", "com.ex-ample2/", "ui/resourceUri"],
            &["_a", "a-", "/a", "1a/b", "a./b", "a_b/c", "a/b/c", "a b"],
        );
    }

    #[test]
    fn timestamps_and_media_types() {
        sorts(
            is_timestamp,
            &["2025-01-12T15:00:58.1+01:00", "20250112T1500Z", "2025-W02"],
            &["yesterday", "2025-13-01", "1736694058", "12/01/2025"],
        );
        sorts(
            is_mime_type,
            &["image/svg+xml", "audio/L16; rate=8000"],
            &["png", "image/", "a/b/c"],
        );
    }

    #[test]
    fn trace_context() {
        let parent = |version, trace: &str, rest| {
            format!("{version}-{}-{}-01{rest}", trace.repeat(32), "b".repeat(16))
        };
        sorts(
            is_traceparent,
            &[&parent("00", "a", ""), &parent("01", "a", "-x")],
            &[&parent("00", "0", ""), &parent("00", "a", "-x"), "x"],
        );
        sorts(is_tracestate, &["", "a=1, t@v=x y"], &["A=1", "a", "a="]);
        sorts(is_baggage, &["a = 1;p, b="], &["a", "a=x y", "a b=1"]);
    }
}
