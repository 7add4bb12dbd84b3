//! Turning lines into messages, and recovering what it can from bad ones so that the run goes on.

use serde_json::Value;

use super::Limits;
use super::scan::{Scan, soften};
use crate::json;
use crate::rules::Flaw;
use crate::secrets::contents;

/// How many places in one bad line are tried as the start of a message.
const RECOVERY_ATTEMPTS: usize = 8;

/// What a line held, or several lines that only make sense together.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Decoded {
    pub text: String,
    /// Messages, or arrays of them.
    pub values: Vec<Value>,
    pub flaws: Vec<Flaw>,
    /// An estimate of the memory that the values take.
    pub weight: usize,
}

impl Decoded {
    /// Whether it is one message or one batch, and nothing else.
    pub(super) fn is_one_value(&self) -> bool {
        let is_extra = |flaw: &Flaw| matches!(flaw, Flaw::Junk(_) | Flaw::SeveralOnALine);
        !self.flaws.iter().any(is_extra)
    }

    /// Returns the text to show in its place, if it may hold a resource that one of the requests `reads` has asked
    /// for. Only here is that known of a reply that has the wrong shape, or that is torn.
    pub(super) fn leave_out_contents(&mut self, reads: &[&Value]) -> Option<String> {
        if reads.is_empty() {
            return None;
        }
        let mut may_be_reply = self.values.is_empty();
        for reply in self.values.iter().filter(|it| reads.contains(&&it["id"])) {
            contents::remember(&reply["result"]);
            may_be_reply = true;
        }
        let mut shown = None;
        for flaw in &mut self.flaws {
            if let Flaw::Junk(junk) = flaw
                && let Some(rest) = contents::leave_out_of_torn(junk)
            {
                *junk = rest;
                shown = contents::leave_out_of_torn(&self.text);
            }
        }
        if may_be_reply {
            let text = shown.as_deref().unwrap_or(&self.text);
            return Some(contents::leave_out_of_reply(text));
        }
        shown
    }
}

pub(super) struct Decoder {
    limits: Limits,
    /// Lines that open an object and have not closed it yet.
    unfinished: Option<(String, Scan)>,
}

impl Decoder {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            unfinished: None,
        }
    }

    /// The text held back in the hope that later lines complete it.
    pub(super) fn unfinished(&self) -> Option<&str> {
        self.unfinished.as_ref().map(|(text, _)| text.as_str())
    }

    pub(super) fn line(&mut self, bytes: Vec<u8>) -> Vec<Decoded> {
        let (decoded, scan) = self.decode(bytes);
        self.join(decoded, scan)
    }

    /// Reads what HTTP has framed, in which a newline ends nothing.
    pub(super) fn body(&self, bytes: Vec<u8>) -> Decoded {
        self.decode(bytes).0
    }

    fn decode(&self, bytes: Vec<u8>) -> (Decoded, Scan) {
        let (text, is_utf8) = match String::from_utf8(bytes) {
            Ok(text) => (text, true),
            Err(error) => (
                String::from_utf8_lossy(error.as_bytes()).into_owned(),
                false,
            ),
        };
        let scan = Scan::of(&text);
        let mut decoded = self.read(text, &scan);
        // Bad bytes in a line that is junk anyway are not a second fault.
        if !is_utf8 && !decoded.values.is_empty() {
            decoded.flaws.push(Flaw::NotUtf8);
        }
        (decoded, scan)
    }

    fn join(&mut self, decoded: Decoded, scan: Scan) -> Vec<Decoded> {
        let Some((held, held_scan)) = &mut self.unfinished else {
            let is_junk = decoded.values.is_empty() && matches!(decoded.flaws[..], [Flaw::Junk(_)]);
            if is_junk && scan.open > 0 && decoded.text.trim_start().starts_with('{') {
                self.unfinished = Some((decoded.text, scan));
                return Vec::new();
            }
            return vec![decoded];
        };
        let has_message = decoded.values.iter().any(|it| it.get("jsonrpc").is_some());
        if has_message || matches!(decoded.flaws[..], [Flaw::TooDeep { .. }]) {
            return self.finish().into_iter().chain([decoded]).collect();
        }
        held.extend(["\n", &decoded.text]);
        held_scan.feed(&decoded.text);
        if held_scan.open > 0 && held.len() <= self.limits.message {
            return Vec::new();
        }
        self.finish().into_iter().collect()
    }

    /// Gives up what was held back.
    pub(super) fn finish(&mut self) -> Option<Decoded> {
        let (text, scan) = self.unfinished.take()?;
        // A space stands in for a newline inside a string as well as between tokens.
        let mut decoded = self.read(text.replace(['\n', '\r'], " "), &scan);
        if !decoded.values.is_empty() {
            decoded.flaws.push(Flaw::SpreadOverLines);
        }
        Some(Decoded { text, ..decoded })
    }

    fn read(&self, text: String, scan: &Scan) -> Decoded {
        let mut decoded = Decoded {
            weight: scan.weight,
            ..Decoded::default()
        };
        if scan.deepest > self.limits.depth || scan.weight > self.limits.memory() {
            let flaw = if !text.trim_start().starts_with(['{', '[']) {
                Flaw::Junk(text.clone())
            } else if scan.deepest > self.limits.depth {
                Flaw::TooDeep {
                    limit: self.limits.depth,
                }
            } else {
                Flaw::TooDense { bytes: scan.weight }
            };
            decoded.flaws.push(flaw);
        } else {
            match json::parse(&text, self.limits.depth) {
                Ok(value) if is_message(&value) => decoded.values.push(value),
                Ok(_) => decoded.flaws.push(Flaw::Junk(text.clone())),
                Err(_) => self.recover(&text, &mut decoded),
            }
        }
        Decoded { text, ..decoded }
    }

    fn recover(&self, text: &str, decoded: &mut Decoded) {
        let (text, had_half) = if text.contains('{') {
            soften(text)
        } else {
            (text.to_owned(), false)
        };
        let (mut rest, mut junk, mut attempts) = (text.as_str(), String::new(), 0);
        while !rest.trim_ascii().is_empty() {
            // What follows junk has to prove more, as it may be a part of that junk.
            match self.leading_value(rest).filter(|(value, _)| {
                is_message(value) && (junk.is_empty() || value.get("jsonrpc").is_some())
            }) {
                Some((value, length)) => {
                    decoded.values.push(value);
                    rest = &rest[length..];
                }
                None => {
                    attempts += 1;
                    let next = rest
                        .match_indices("{\"")
                        .map(|(at, _)| at)
                        .find(|at| *at > 0 && attempts < RECOVERY_ATTEMPTS);
                    let (skipped, after) = rest.split_at(next.unwrap_or(rest.len()));
                    junk.push_str(skipped);
                    rest = after;
                }
            }
        }
        if !junk.is_empty() || decoded.values.is_empty() {
            decoded.flaws.push(Flaw::Junk(junk));
        }
        if decoded.values.len() > 1 {
            decoded.flaws.push(Flaw::SeveralOnALine);
        }
        if had_half && !decoded.values.is_empty() {
            decoded.flaws.push(Flaw::LoneSurrogate);
        }
    }

    /// The value that `text` starts with, and its length.
    fn leading_value(&self, text: &str) -> Option<(Value, usize)> {
        let mut stream =
            serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
        stream.next()?.ok()?;
        let length = stream.byte_offset();
        // A stray quote in front hides nesting from the line's scan, so the value is measured again.
        let scan = Scan::of(&text[..length]);
        if scan.deepest > self.limits.depth || scan.weight > self.limits.memory() {
            return None;
        }
        Some((
            json::parse(&text[..length], self.limits.depth).ok()?,
            length,
        ))
    }
}

/// Whether a value is meant as a message, however flawed, rather than being a JSON log line.
fn is_message(value: &Value) -> bool {
    match value {
        Value::Array(items) => {
            items.is_empty()
                || items
                    .iter()
                    .any(|item| item.is_object() && is_message(item))
        }
        Value::Object(members) => {
            let has = |name: &str| members.contains_key(name);
            has("jsonrpc")
                || (has("id") && (has("result") || has("error")))
                || (has("method")
                    && members
                        .keys()
                        .all(|name| ["id", "method", "params"].contains(&name.as_str())))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PING: &str = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;

    /// How many messages the text gives, and its flaws.
    fn decode(bytes: &[u8]) -> (usize, Vec<Flaw>) {
        let mut decoder = Decoder::new(Limits {
            depth: 150,
            ..Limits::default()
        });
        let mut all: Vec<Decoded> = bytes
            .split(|byte| *byte == b'\n')
            .flat_map(|line| decoder.line(line.to_vec()))
            .collect();
        all.extend(decoder.finish());
        (
            all.iter().map(|decoded| decoded.values.len()).sum(),
            all.into_iter().flat_map(|decoded| decoded.flaws).collect(),
        )
    }

    fn holding(result: &str) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#)
    }

    #[test]
    fn legal_oddities_are_no_flaws() {
        let deep = format!("{}{}", "[".repeat(140), "]".repeat(140));
        for text in [
            format!(" {PING}\r"),
            holding("1e999"),
            holding(&deep),
            holding(r#""\ud83d\ude00 \\ud83d""#),
        ] {
            assert_eq!(decode(text.as_bytes()), (1, vec![]), "{text}");
        }
    }

    #[test]
    fn each_fault_gets_its_own_flaw_and_the_messages_survive() {
        let junk = |text: &str| Flaw::Junk(text.to_owned());
        for (text, messages, flaw) in [
            (String::new(), 0, junk("")),
            (
                r#"{"level":"error","error":"x"}"#.to_owned(),
                0,
                junk(r#"{"level":"error","error":"x"}"#),
            ),
            (format!("loading…{PING}"), 1, junk("loading…")),
            (format!("\u{feff}{PING}"), 1, junk("\u{feff}")),
            (format!("{{ starting\n{PING}"), 1, junk("{ starting")),
            (holding("NaN"), 0, junk(&holding("NaN"))),
            (format!("{PING}{PING}"), 2, Flaw::SeveralOnALine),
            (
                PING.replace(',', ",\n").replace('{', "{\n"),
                1,
                Flaw::SpreadOverLines,
            ),
            (holding("\"a\nb\""), 1, Flaw::SpreadOverLines),
            (holding(r#""\ud83d""#), 1, Flaw::LoneSurrogate),
            (
                holding(&"[".repeat(100_000)),
                0,
                Flaw::TooDeep { limit: 150 },
            ),
        ] {
            assert_eq!(decode(text.as_bytes()), (messages, vec![flaw]), "{text}");
        }
        assert_eq!(
            decode(b"{\"jsonrpc\":\"2.0\",\"id\":\"\xe9\"}"),
            (1, vec![Flaw::NotUtf8])
        );
    }

    #[test]
    fn a_stray_quote_cannot_smuggle_deep_nesting_past_the_limit() {
        let text = format!(
            "\" {}",
            holding(&format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)))
        );
        assert_eq!(decode(text.as_bytes()).0, 0);
    }

    fn samples() -> Vec<Vec<u8>> {
        let lines = [
            format!("{PING}\n{PING}"),
            format!("[{PING}]"),
            PING.replace(',', ",\n"),
            holding(r#"{"a":["\ud83d\ude00",1.5e3]}"#),
        ];
        lines.map(String::into_bytes).to_vec()
    }

    proptest::proptest! {
        #![proptest_config(crate::fuzz::config())]

        #[test]
        fn fuzzed_output_is_clean_only_if_each_line_is_json(bytes in crate::fuzz::mutations(samples())) {
            let lines = || bytes.split(|byte| *byte == b'\n');
            let (messages, flaws) = decode(&bytes);
            let is_json = lines().all(|line| serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok());
            proptest::prop_assert!(!flaws.is_empty() || (is_json && messages == lines().count()));
            if lines().all(|line| serde_json::from_slice(line).is_ok_and(|value| is_message(&value))) {
                proptest::prop_assert_eq!(flaws, []);
            }
        }
    }
}
