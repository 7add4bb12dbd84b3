//! What the tool list costs in a model's context.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::protocol::Level;
use crate::rules::{Notes, Rule, Violation};
use crate::text;

pub(super) static MAX_TOOL_TOKENS: Rule = Rule::own(
    Level::Must,
    "expect/max-tool-tokens",
    "The tools come to at most --max-tool-tokens tokens",
    "shorten the heaviest tools' descriptions and input schemas, or offer fewer tools",
);

/// What hosts give a model of each tool.
const COUNTED_FIELDS: [&str; 3] = ["name", "description", "inputSchema"];

/// The estimated tokens of each tool, the heaviest first.
pub(super) struct ToolTokens<'a>(Vec<(&'a str, usize)>);

impl<'a> ToolTokens<'a> {
    pub(super) fn of(tools: &'a [Value]) -> Self {
        let weigh = |tool: &'a Value| {
            let fields = COUNTED_FIELDS.map(|key| Some(format!("\"{key}\":{}", tool.get(key)?)));
            let json = fields.into_iter().flatten().collect::<Vec<_>>().join(",");
            (
                tool["name"].as_str().unwrap_or_default(),
                estimate(&format!("{{{json}}}")),
            )
        };
        let mut weights: Vec<_> = tools.iter().map(weigh).collect();
        weights.sort_by_key(|(name, tokens)| (Reverse(*tokens), *name));
        Self(weights)
    }

    fn total(&self) -> usize {
        self.0.iter().map(|(_, tokens)| tokens).sum()
    }

    /// One line, with the total and the heaviest tools.
    pub(super) fn summary(&self) -> String {
        let size = format!(
            "the tool list is about {}",
            text::count(self.total(), "token")
        );
        if self.0.len() < 2 {
            return size;
        }
        let heaviest: Vec<String> = self
            .0
            .iter()
            .take(3)
            .map(|(name, tokens)| format!("`{}` {tokens}", text::clip(name, 64)))
            .collect();
        format!("{size}; heaviest: {}", heaviest.join(", "))
    }

    pub(super) fn judge(&self, most: usize, notes: &mut Notes) {
        notes.check(&MAX_TOOL_TOKENS, self.total() <= most, || {
            // With the total, so that a baseline does not excuse further growth.
            Violation::new(
                text::count(self.total(), "token"),
                format!(
                    "expected at most {}, but {}",
                    text::count(most, "token"),
                    self.summary()
                ),
            )
        });
    }
}

/// The pieces that a tokenizer cuts text into before it looks them up: a word with the character
/// before it, a number, a run of punctuation, a run of white space, or a run of a script without case.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"[[:punct:] ]?(?:\p{Lu}*\p{Ll}+|\p{Lu}+)";
    let pieces = format!(r"{word}|[0-9]+| ?[[:punct:]]+|[[:space:]]+|[^[:ascii:]]+");
    text::regex(&pieces)
});

/// The bytes per token were fitted to real tool lists, as `docs/performance.md` describes.
fn estimate(text: &str) -> usize {
    let tokens = |piece: &str| {
        let bytes_per_token = match piece.chars().next_back() {
            Some(last) if last.is_ascii_digit() || last.is_ascii_punctuation() => 3,
            Some(last) if last.is_lowercase() || last.is_uppercase() || last.is_ascii() => 12,
            _ => 4,
        };
        piece.len().div_ceil(bytes_per_token)
    };
    PIECE
        .find_iter(text)
        .map(|piece| tokens(piece.as_str()))
        .sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_estimate_is_near_a_real_tokenizers_count() {
        // Counted with o200k_base.
        for (text, counted) in [
            (
                r#"{"name":"findNotes","description":"Finds notes by their words, newest first.","inputSchema":{"properties":{"max_results":{"maximum":1000,"type":"integer"}},"type":"object"}}"#,
                40,
            ),
            (
                "根据关键词搜索笔记，并返回最相关的结果列表。每个结果包含标题和摘要。",
                21,
            ),
            (
                "Ищет заметки по ключевым словам и возвращает наиболее подходящие результаты.",
                18,
            ),
        ] {
            let estimated = estimate(text);
            assert!(
                estimated.abs_diff(counted) * 4 <= counted,
                "{estimated} for {text}"
            );
        }
    }

    #[test]
    fn only_what_a_model_is_given_counts() {
        let plain = json!({"name": "add", "inputSchema": {"type": "object"}});
        let mut adorned = plain.clone();
        adorned["icons"] = json!([{"src": "data:,".repeat(100)}]);
        assert_eq!(
            ToolTokens::of(&[adorned]).total(),
            ToolTokens::of(&[plain]).total()
        );
    }
}
