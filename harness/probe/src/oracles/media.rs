//! The bytes of an image or a sound are what its MIME type says.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::reply::LISTS;

/// MIME types, with the offset and the bytes that such data has there.
const SIGNATURES: &[(&str, usize, &[u8])] = &[
    ("image/png", 0, b"\x89PNG"),
    ("image/jpeg", 0, b"\xff\xd8\xff"),
    ("image/gif", 0, b"GIF8"),
    ("image/webp", 8, b"WEBP"),
    ("audio/wav", 8, b"WAVE"),
    ("audio/ogg", 0, b"OggS"),
    ("application/pdf", 0, b"%PDF"),
];

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    // The bytes may be the text that a probe wrote into a file.
    ensure(outcome.is_accepted() && outcome.parents.is_empty())?;
    let body = &outcome.reply.body;
    let mut blocks = LISTS.iter().flat_map(|list| json::elements(&body[list]));
    blocks.find_map(|block| {
        let block = block.get("content").unwrap_or(block);
        let block = block.get("resource").unwrap_or(block);
        let (declared, ..) = SIGNATURES.iter().find(|it| block["mimeType"] == it.0)?;
        let data = block["data"].as_str().or(block["blob"].as_str())?;
        // A wire rule blames what is not base64.
        let start = data.get(..data.len().min(24))?;
        let bytes = BASE64_STANDARD.decode(start).ok()?;
        let has = |at: usize, magic: &[u8]| bytes.get(at..at + magic.len()) == Some(magic);
        let real = SIGNATURES.iter().find(|it| has(it.1, it.2)).map(|it| it.0);
        scene.judge(MEDIA_TYPE, real != Some(declared))?;
        let what = format!("gave {declared} whose bytes are {}", real.unwrap_or("not"));
        let finding = Finding::new(MEDIA_TYPE, outcome, what);
        if !block["data"].is_string() || !body["content"].is_array() {
            return Some(finding);
        }
        let same = json!({"mimeType": declared, "data": {"$$regex": format!("^{}", regex::escape(start))}});
        Some(finding.expecting(outcome, Expect::content(json!({"$$not": {"$$contains": [same]}}))))
    })
}
