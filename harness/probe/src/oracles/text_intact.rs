//! Text comes back as it was written. Trimming, escaping, a change of case and a summary are a server's own choice,
//! so only what no author would choose counts: a broken encoding, text from elsewhere, and a silent cut.

use super::*;
use crate::generate::{END, SHORT_TEXT};

const NO_PATTERN: &str = "the new text is taken as a replacement pattern, in which `$&` is the match: give `replace` a function that returns the text";
const MISENCODED: &str = r"\x{fffd}|\\ufffd|Ã|æ|\\u00c3|\\u00e6| \?\?";

pub(super) fn check(scene: &Scene<'_>, reading: &Outcome) -> Option<Finding> {
    let write = scene.last_write(reading).filter(|it| reading.shows(it))?;
    let parts = reading.reply.parts.iter();
    let members: Vec<_> = parts.flat_map(|(_, part)| json::leaves(part)).collect();
    reading
        .shown
        .intersection(&write.brought)
        .find_map(|tracer| {
            let written = &scene.model.written[tracer];
            let from_it = |text: &'_ str| Some(text[text.find(tracer.as_str())?..].to_owned());
            let mut texts = members
                .iter()
                .filter_map(|(at, it)| Some((at, from_it(it.as_str()?)?)));
            let ((at, shown), sent) = (texts.next()?, from_it(&written.text)?);
            scene.judge(WRITE_READS_BACK, !shown.starts_with(&sent))?;
            let (name, is_whole) = (json::name_at(&written.pointer), written.whole_in.is_some());
            let is_own = json::name_at(at) == name && reading.asks_for(write) && !is_whole;
            // A case sees the text of a result, in which JSON may spell any character in its own way.
            let mut hint = None;
            let (how, damage) = if is_misencoded(&sent, &shown) {
                (
                    "in another encoding, or with a character torn".to_owned(),
                    MISENCODED.to_owned(),
                )
            } else if has_foreign_text(&sent, &shown) && !is_whole {
                hint = Some(NO_PATTERN);
                let how = "with other text in place of a part of it".to_owned();
                (how, format!(r#"{tracer}.{{1,60}}\$5 \\*"probe"#))
            } else {
                ensure(is_own && is_cut(&name, &sent, &shown, write, reading))?;
                let how = format!(
                    "cut to {} characters, with no word of it",
                    shown.chars().count()
                );
                (
                    how,
                    format!(r#"{tracer}[^"f]{{0,{}}}""#, (shown.len() * 2).min(900)),
                )
            };
            let start =
                (!reading.reply.is_private()).then(|| format!(": `{}`", text::one_line(&shown)));
            let what = format!("shows the text {how}{}", start.unwrap_or_default());
            let finding = Finding::belied(WRITE_READS_BACK, write, reading, what);
            let mut finding = finding.at(&written.pointer).expecting_no(reading, &damage);
            finding.hint = hint;
            // If another reader shows it whole, it is stored as it should be.
            if is_whole {
                finding.operation = reading.call.operation.clone();
                finding = finding.of_kind("encoding").needing(written.whole_in);
            }
            Some(finding)
        })
}

fn is_misencoded(sent: &str, shown: &str) -> bool {
    let (start, wide) = sent.split_at(sent.find(|c: char| !c.is_ascii()).unwrap_or(sent.len()));
    let Some((rest, first)) = shown.strip_prefix(start).zip(wide.bytes().next()) else {
        return false;
    };
    let own = rest.split_once(END).map_or(rest, |(own, _)| own);
    let own = &own[..own.floor_char_boundary(sent.len() + 30)];
    // At the very end it may be a summary that was cut by bytes.
    let goes_on = |after: &str| after.starts_with(|c: char| wide.contains(c) && !c.is_ascii());
    let is_torn = own.split('\u{fffd}').skip(1).any(goes_on);
    rest.starts_with([char::from(first), '\u{fffd}']) || rest.starts_with("??") || is_torn
}

/// Whether another tracer stands between the two ends of short text, as where `$&` was taken for a pattern.
fn has_foreign_text(sent: &str, shown: &str) -> bool {
    let Some(((before, _), (own, _))) = sent.split_once(END).zip(shown.split_once(END)) else {
        return false;
    };
    let last = |text: &str| text.trim_end().chars().last();
    let is_short = sent.len() < SHORT_TEXT && own.len() < sent.len() + 30 && !own.contains('\n');
    is_short && last(own) == last(before) && tracer::TRACER.find_iter(own).count() > 1
}

/// Whether only the start is left: of long text, or of short text up to a character that the store gives a meaning.
fn is_cut(name: &str, sent: &str, shown: &str, write: &Outcome, reading: &Outcome) -> bool {
    // A write that returns the shortened text has said what it did.
    let is_told = write.reply.strings().iter().any(|it| it.ends_with(shown));
    let is_marked = [write, reading]
        .iter()
        .any(|it| it.reply.text.to_lowercase().contains("truncat"));
    let is_long = sent.len() > 200 && shown.len() > 20;
    // A name may rightly be kept to its first word or line.
    let may_be_name =
        names::is_identifier(name) || (sent.contains('\n') && !names::PROSE.fit(name));
    let is_broken_off = sent.len() < SHORT_TEXT && sent.contains(END) && shown.len() < 20;
    let is_broken_off = is_broken_off && !may_be_name && !reading.reply.text.contains(END);
    let is_start = sent.trim_end().len() > shown.len() && sent.starts_with(shown);
    is_start && (is_long || is_broken_off) && !is_told && !is_marked
}
