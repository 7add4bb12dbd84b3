//! A reply, read as a model would read it.

use serde_json::Value;

use crate::TMP;
use crate::json::{self, elements};
use crate::text::{self, expressions};

expressions! {
    FAILURE = r"(?i-u)^(?u:[^a-z0-9]){0,4}((\w*(error|exception)|\w+ (error|failed)|failed|failure)\s*(:|- |\n)|error (executing|calling|while|in|\w+ing)\b|an? (\w+ )?error (has )?occurred|(failed|unable) to\b|could not\b|cannot\b|something went wrong|traceback \(|invalid \w|unsupported \w|missing required)";
    /// In Markdown, with advice below it.
    HEADING = r"^(?:#+ |\*\*)([^\n*]{1,60})(?:\*\*)?\n";
    FAILED = r"(?i-u)\b(error|failed|exceeded|denied)$";
    /// It makes such a heading the title of a report.
    REPORTS = r"(?i-u)[0-9,]|\b(that|which|have|last|latest|recent)\b";
    NOT_FOUND = r"(?i-u)\b(not found|does(n't| not) exist|no such|unknown \w+|no \w+ (found )?(with|named|called))\b";
    /// JSON that ends a text, after a few words or in a block of code.
    EMBEDDED = r#"(?s)^[^\[{]{1,200}[:\n]\s*(?<id>[\[{]\s*["{].*[\]}])[\s`]*$"#;
    RATE_LIMIT = r"(?i-u)rate[ _-]?limit|too many requests|\b429\b|quota (is )?(exceeded|exhausted)|throttled";
}

/// A longer text is data that happens to hold words of failure.
const SHORT: usize = 200;
/// How much of a reply is kept. Parsed JSON takes some twenty times the size of its text.
const KEPT_BYTES: usize = 256 << 10;
/// The members of an object that does nothing but report a failure.
const ENVELOPE: &str = "error message success ok status code detail details hint suggestion type";

/// How a call came out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Answer {
    Accepted,
    /// An error, or a result with `isError`.
    Refused,
    /// A plain result that reads as a failure.
    Unflagged,
    /// A plain result that only says that something was not found, or that each part of the work failed.
    Missing,
    /// Refused for the number of calls.
    Limited,
    /// It failed after the sandbox had refused the server something, which is not the author's doing.
    Blocked,
    /// A request for more input, or a reply that a wire rule has to explain.
    Unclear,
    #[default]
    Silent,
}

/// The way from a result to a value in it.
pub(crate) type Place = Vec<Hop>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Hop {
    /// A member or an element.
    Key(String),
    /// The JSON in a string.
    Json,
    /// What the group `id` of this expression matches in a string.
    Match(String),
}

pub(crate) fn below(place: &Place, key: impl ToString) -> Place {
    [&place[..], &[Hop::Key(key.to_string())]].concat()
}

/// A result or an error. Of a large one, only the start is kept.
#[derive(Debug, Default)]
pub struct Reply {
    pub(crate) answer: Answer,
    /// The `result` or the `error`.
    pub(crate) body: Value,
    pub(crate) is_error: bool,
    /// All of its text blocks, or the error's message.
    pub(crate) text: String,
    /// The data: the structured content, or else each text block, parsed if it is JSON.
    pub(crate) parts: Vec<(Place, Value)>,
    /// Of the whole, in bytes.
    pub(crate) size: usize,
    /// In all of its text blocks.
    pub(crate) characters: usize,
    pub(crate) is_partial: bool,
}

impl Reply {
    /// Reads the `error` of a response.
    pub fn of_error(error: &Value, scratch: Option<&str>) -> Self {
        let mut reply = Self::new(error, scratch);
        reply.is_error = true;
        reply.text = reply.body["message"].as_str().unwrap_or("").to_owned();
        reply.answer = reply.refusal();
        reply
    }

    /// Reads the `result` of a response. `scratch` is the folder of [`Driver::scratch`](crate::Driver::scratch).
    pub fn of_result(result: &Value, scratch: Option<&str>) -> Self {
        let mut reply = Self::new(result, scratch);
        let whole = text_blocks(result);
        reply.characters = whole.iter().map(|(_, text)| text.chars().count()).sum();
        let texts = text_blocks(&reply.body);
        let lines: Vec<&str> = texts.iter().map(|(_, text)| *text).collect();
        reply.text = lines.join("\n");
        let structured = below(&Vec::new(), "structuredContent");
        let data = match &reply.body["structuredContent"] {
            Value::Null => texts.into_iter().map(|(at, it)| (at, it.into())).collect(),
            // SDKs wrap whatever is not an object.
            Value::Object(members) if members.len() == 1 => match members.iter().next() {
                Some((key, only)) if key == "result" || (key == "content" && only.is_string()) => {
                    vec![(below(&structured, key), only.clone())]
                }
                _ => vec![(structured, members.clone().into())],
            },
            other => vec![(structured, other.clone())],
        };
        reply.parts = data.into_iter().map(opened).collect();
        let is_whole = LISTS.iter().any(|list| result[list].is_array());
        reply.answer = match result.get("isError") {
            Some(Value::Bool(true)) => reply.refusal(),
            None | Some(Value::Bool(false)) if is_whole => reply.plain_answer(),
            _ => Answer::Unclear,
        };
        reply
    }

    fn new(body: &Value, scratch: Option<&str>) -> Self {
        let size = size_of(body);
        // Each member gets its own share, so that a long text leaves room for `isError`.
        let share = |(name, it): (&String, _)| (name.clone(), start_of(it, &mut { KEPT_BYTES }));
        let mut kept = match size {
            ..=KEPT_BYTES => body.clone(),
            _ => json::members(body).take(20).map(share).collect(),
        };
        if let Some(scratch) = scratch {
            json::edit_strings(&mut kept, &mut |it| *it = it.replace(scratch, TMP));
        }
        Self {
            body: kept,
            size,
            is_partial: size > KEPT_BYTES,
            ..Self::default()
        }
    }

    fn refusal(&self) -> Answer {
        let limited = RATE_LIMIT.find(&self.text);
        limited.map_or(Answer::Refused, |_| Answer::Limited)
    }

    fn plain_answer(&self) -> Answer {
        // A prompt or a resource may well be about an error.
        if !self.body["content"].is_array() {
            return Answer::Accepted;
        }
        let data = self.data().map_or(&Value::Null, |(_, data)| data);
        let is_prose = !self.text.starts_with(['{', '[']);
        let is_headed_so = self
            .heading()
            .is_some_and(|it| FAILED.is_match(it) && !REPORTS.is_match(it));
        let is_failure =
            reports_failure(data) || is_headed_so || (is_prose && FAILURE.is_match(&self.text));
        match self.refusal() {
            _ if data["found"] == false || data["exists"] == false => Answer::Missing,
            Answer::Limited if is_failure => Answer::Limited,
            _ if is_failure => Answer::Unflagged,
            _ if data.is_string() && self.says_not_found() => Answer::Missing,
            _ if self.has_only_failed_parts() => Answer::Missing,
            _ => Answer::Accepted,
        }
    }

    pub(crate) fn has_only_failed_parts(&self) -> bool {
        self.data().is_some_and(|it| failed_part(&it.1).is_some())
    }

    fn heading(&self) -> Option<&str> {
        Some(HEADING.captures(&self.text)?.get(1)?.as_str())
    }

    pub(crate) fn says_not_found(&self) -> bool {
        let words = self.heading().unwrap_or(self.text.trim());
        words.len() <= SHORT && !words.contains('\n') && NOT_FOUND.is_match(words)
    }

    /// Whether it speaks of an error, where a mere no would not.
    pub(crate) fn names_an_error(&self) -> bool {
        let has_member = self.parts.iter().any(|(_, data)| !data["error"].is_null());
        let reason = self.reason().to_lowercase();
        has_member || reason.contains("error") || reason.contains("exception")
    }

    /// The words of a failure, out of the object that may hold them.
    pub(crate) fn reason(&self) -> &str {
        let data = self.data().map_or(&Value::Null, |(_, data)| data);
        let data = failed_part(data).unwrap_or(data);
        let places = [&data["error"], &data["error"]["message"], &data["message"]];
        let words = places.into_iter().find_map(Value::as_str);
        words.unwrap_or(&self.text)
    }

    /// Its data, if that is in one piece.
    pub(crate) fn data(&self) -> Option<&(Place, Value)> {
        self.parts.first().filter(|_| self.parts.len() == 1)
    }

    /// Its text, if it is a failure.
    pub fn failure(&self) -> Option<&str> {
        matches!(self.answer, Answer::Refused | Answer::Unflagged).then_some(&self.text)
    }

    /// Whether it holds the contents of a resource, which no message may quote.
    pub fn is_private(&self) -> bool {
        let mut blocks = elements(&self.body["content"]).iter();
        self.body["contents"].is_array() || blocks.any(|block| block["resource"].is_object())
    }

    /// Its start, for a message.
    pub(crate) fn quoted(&self) -> String {
        if self.is_private() {
            return "the contents of a resource".to_owned();
        }
        format!("`{}`", text::one_line(&self.text))
    }

    /// Every string in it, including those in JSON that a text block holds.
    pub fn strings(&self) -> Vec<&str> {
        let mut strings = Vec::new();
        let mut open = vec![&self.body];
        open.extend(self.parts.iter().map(|(_, part)| part));
        while let Some(value) = open.pop() {
            match value {
                Value::String(text) => strings.push(text.as_str()),
                Value::Array(items) => open.extend(items),
                Value::Object(members) => open.extend(members.values()),
                _ => {}
            }
        }
        strings
    }

    pub(crate) fn at(&self, place: &Place) -> Option<Value> {
        let mut value = self.body.clone();
        for hop in place {
            value = match hop {
                Hop::Key(key) => value.pointer_mut(&json::child("", key))?.take(),
                Hop::Json => parse(value.as_str()?)?,
                Hop::Match(it) => text::regex(it).captures(value.as_str()?)?["id"].into(),
            };
        }
        Some(value)
    }

    /// The lists in its data, at the top or one or two members down. Several blocks of JSON are a list too.
    pub(crate) fn lists(&self) -> Vec<(Place, Vec<&Value>)> {
        let [(place, only)] = &self.parts[..] else {
            let items: Vec<&Value> = self.parts.iter().map(|(_, part)| part).collect();
            let is_list = items.iter().all(|item| item.is_object());
            return Vec::from_iter(is_list.then(|| (below(&Vec::new(), "content"), items)));
        };
        let (mut lists, mut open) = (Vec::new(), vec![(place.clone(), only, 0)]);
        while let Some((place, value, depth)) = open.pop() {
            match value {
                Value::Array(items) => lists.push((place, items.iter().collect())),
                Value::Object(members) if depth < 2 => {
                    for (name, member) in members {
                        open.push((below(&place, name), member, depth + 1));
                    }
                }
                _ => {}
            }
        }
        lists
    }
}

/// Where the results of tools, resources and prompts have their blocks.
pub(crate) const LISTS: [&str; 3] = ["content", "contents", "messages"];

fn text_blocks(result: &Value) -> Vec<(Place, &str)> {
    let mut texts = Vec::new();
    for list in LISTS {
        for (index, mut block) in elements(&result[list]).iter().enumerate() {
            let mut place = below(&below(&Vec::new(), list), index);
            for inner in ["content", "resource"] {
                if block[inner].is_object() {
                    (block, place) = (&block[inner], below(&place, inner));
                }
            }
            texts.extend(block["text"].as_str().map(|it| (below(&place, "text"), it)));
        }
    }
    texts
}

/// A verdict on the input, or a record of something that failed, is a proper result.
fn reports_failure(data: &Value) -> bool {
    let names: Vec<&String> = json::members(data).map(|it| it.0).collect();
    if let [only] = names[..]
        && data[only].is_object()
        && only.contains(TMP)
    {
        // A tool for several files has a result for each.
        return reports_failure(&data[only]);
    }
    let error = &data["error"];
    let has_error =
        error.is_object() || *error == true || error.as_str().is_some_and(|it| !it.is_empty());
    let is_envelope = |name: &&String| ENVELOPE.split(' ').any(|it| it == *name);
    let has_state = data.get("status").or(data.get("state")).is_some();
    let is_record = has_state && !names.iter().all(is_envelope);
    let is_verdict = names.iter().any(|it| it.to_lowercase().contains("valid"));
    let says_so = (has_error && !is_record)
        || data["status"] == "error"
        || data["result"] == "error"
        || data["success"] == false
        || data["ok"] == false;
    says_so && !is_verdict && names.len() <= 5
}

/// The first result of a tool for several things, if each of them has failed.
fn failed_part(data: &Value) -> Option<&Value> {
    let mut members = json::members(data).map(|it| it.1);
    let only = members.next().filter(|_| members.next().is_none());
    let parts = elements(only.unwrap_or(data));
    parts.first().filter(|_| parts.iter().all(reports_failure))
}

/// The JSON that a text is or ends in, or else the text.
fn opened((place, value): (Place, Value)) -> (Place, Value) {
    let text = value.as_str().unwrap_or_default();
    if let Some(data) = parse(text) {
        return ([place, vec![Hop::Json]].concat(), data);
    }
    let hops = vec![Hop::Match(EMBEDDED.as_str().to_owned()), Hop::Json];
    match EMBEDDED.captures(text).and_then(|it| parse(&it["id"])) {
        Some(data) => ([place, hops].concat(), data),
        None => (place, value),
    }
}

fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok()
}

/// About the length of its text, without making that.
fn size_of(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 2 + items.iter().map(|it| size_of(it) + 1).sum::<usize>(),
        Value::Object(members) => {
            let sizes = members.iter().map(|(key, it)| key.len() + 4 + size_of(it));
            1 + sizes.sum::<usize>()
        }
        _ => 4,
    }
}

fn start_of(value: &Value, room: &mut usize) -> Value {
    match value {
        Value::String(text) => {
            let kept = &text[..text.floor_char_boundary((*room).max(SHORT))];
            *room = room.saturating_sub(kept.len());
            kept.into()
        }
        Value::Array(items) => {
            let start = items.iter().map_while(|item| {
                *room = room.checked_sub(SHORT)?;
                Some(start_of(item, room))
            });
            start.collect()
        }
        Value::Object(members) => {
            let start = |(name, member): (&String, _)| (name.clone(), start_of(member, room));
            members.iter().take(1000).map(start).collect()
        }
        other => other.clone(),
    }
}
