//! A transcript as a case.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::loosen::{Loosening, Writer};
use super::spelling::parse_embedded;
use super::transcript::{MAX_BYTES, Moment, Sent, Transcript};
use crate::case::MAIN;
use crate::case::write::any_reply;
use crate::json::same;
use crate::protocol::{Era, ListKind, Revision, meta};
use crate::transport::Exit;
use crate::{secrets, text};

/// What the harness sends by itself, and progress on requests whose tokens will differ.
const IMPLIED: [&str; 4] = [
    "initialize",
    "notifications/initialized",
    "server/discover",
    "notifications/progress",
];

/// What the client declared.
struct Opening<'a> {
    /// The position of the first message that belongs to the session.
    start: usize,
    revision: Revision,
    capabilities: &'a Value,
    info: &'a Value,
}

impl<'a> Opening<'a> {
    /// A handshake wins, since a client that tries both eras ends with it.
    fn find(sent: &'a [Sent]) -> Option<Self> {
        let handshake = sent.iter().enumerate().find_map(|(start, message)| {
            let result = message
                .result()
                .filter(|_| message.method == "initialize")?;
            let agreed = result["protocolVersion"]
                .as_str()
                .and_then(|name| name.parse().ok());
            Some(Self {
                start,
                revision: agreed
                    .filter(|it: &Revision| !it.is_modern())
                    .unwrap_or(Era::Legacy.newest()),
                capabilities: &message.params["capabilities"],
                info: &message.params["clientInfo"],
            })
        });
        // A launch that only discovers is a client's look before the real one, which needs the file.
        let mut proper = sent
            .iter()
            .filter(|message| message.method != "server/discover");
        handshake.or_else(|| {
            proper.find_map(|message| {
                let declared = &message.params["_meta"];
                Some(Self {
                    start: 0,
                    revision: declared[meta::PROTOCOL_VERSION].as_str()?.parse().ok()?,
                    capabilities: &declared[meta::CLIENT_CAPABILITIES],
                    info: &declared[meta::CLIENT_INFO],
                })
            })
        })
    }
}

struct Composer<'a> {
    transcript: &'a Transcript,
    opening: Opening<'a>,
    writer: Writer<'a>,
    steps: Vec<Value>,
    /// The requests that are sent without waiting, by position.
    names: BTreeMap<usize, String>,
    /// Later pages of a list that is one step.
    folded: HashSet<usize>,
    cut_off: usize,
}

/// The case and some notes on it, unless no session was opened.
pub(super) fn compose(
    transcript: &Transcript,
    loosening: &Loosening,
) -> Option<(Value, Vec<String>)> {
    let mut composer = Composer {
        transcript,
        opening: Opening::find(&transcript.from_client)?,
        writer: Writer::new(loosening),
        steps: Vec::new(),
        names: BTreeMap::new(),
        folded: HashSet::new(),
        cut_off: 0,
    };
    composer.look_ahead();
    let client = composer.client();
    composer.write_steps();
    Some(composer.finish(client))
}

impl<'a> Composer<'a> {
    fn look_ahead(&mut self) {
        let Transcript {
            from_client,
            from_server,
            moments,
            ..
        } = self.transcript;
        let writer = &mut self.writer;
        for answer in from_server.iter().filter_map(Sent::result) {
            writer.speller.note_secrets(answer, true);
        }
        for (now, moment) in moments.iter().enumerate() {
            match *moment {
                Moment::Sent(index) => {
                    writer
                        .speller
                        .note_secrets(&from_client[index].params, true);
                    writer.note_sent(now, "", &from_client[index].params);
                }
                Moment::Answered(index) => {
                    let reply = from_client[index].reply.as_ref();
                    writer
                        .speller
                        .note_secrets(reply.unwrap_or(&Value::Null), false);
                }
                Moment::Cancelled(_) => {}
            }
        }
    }

    fn client(&mut self) -> Value {
        let mut answers: HashMap<&str, Vec<Value>> = HashMap::new();
        for asked in self
            .transcript
            .from_server
            .iter()
            .filter(|asked| asked.method != "ping")
        {
            answers
                .entry(&asked.method)
                .or_default()
                .push(match (asked.result(), asked.error()) {
                    (Some(result), _) => json!({"result": result}),
                    (_, Some(error)) => json!({"error": error}),
                    _ => json!({"silence": true}),
                });
        }
        let mut client = json!({"capabilities": self.opening.capabilities, "info": self.opening.info, "answers": answers});
        retain(&mut client, |_, part| {
            part.as_object().is_some_and(|part| !part.is_empty())
        });
        self.writer.template("", &client)
    }

    fn write_steps(&mut self) {
        let Transcript {
            from_client,
            moments,
            crash,
            ..
        } = self.transcript;
        for (now, moment) in moments.iter().enumerate() {
            self.writer.moment = now;
            match *moment {
                Moment::Sent(index) => {
                    let is_implied = IMPLIED.contains(&from_client[index].method.as_str());
                    if index >= self.opening.start && !is_implied && !self.folded.contains(&index) {
                        self.send(index, moments.get(now + 1));
                    }
                }
                Moment::Answered(index) if !from_client[index].is_cancelled => {
                    if let Some(name) = self.names.remove(&index) {
                        let expect = self.expectation(&from_client[index]);
                        self.steps.push(json!({"await": name, "expect": expect}));
                    }
                }
                Moment::Answered(_) => {}
                Moment::Cancelled(index) => {
                    if let Some(name) = self.names.remove(&index) {
                        self.steps.push(json!({"cancel": name}));
                    }
                }
            }
            self.writer.end_step();
        }
        if let Some(exit) = crash {
            self.expect_survival(*exit);
        }
    }

    fn send(&mut self, index: usize, next: Option<&Moment>) {
        let message = &self.transcript.from_client[index];
        if let Some(step) = self.whole_list(index) {
            return self.steps.push(step);
        }
        let is_open_ended = message.is_cancelled || message.method == "subscriptions/listen";
        if message.is_request
            && message.reply.is_none()
            && !is_open_ended
            && self.transcript.crash.is_none()
        {
            self.cut_off += 1;
            return;
        }
        let mut step = self.request(message);
        if message.method == "subscriptions/listen" && !message.is_cancelled {
            // Its reply comes only when the session ends.
            step["wait"] = "no".into();
        } else if next == Some(&Moment::Answered(index)) {
            step["expect"] = self.expectation(message);
        } else if message.is_request {
            let name = format!("request-{}", self.steps.len() + 1);
            step["as"] = name.as_str().into();
            self.names.insert(index, name);
        }
        self.steps.push(step);
    }

    fn request(&mut self, message: &Sent) -> Value {
        let mut params = message.params.clone();
        if let Some(declared) = params.get_mut("_meta") {
            retain(declared, |name, value| match name {
                meta::PROTOCOL_VERSION => *value != self.opening.revision.as_str(),
                meta::CLIENT_CAPABILITIES => value != self.opening.capabilities,
                meta::CLIENT_INFO | "traceparent" | "tracestate" | "baggage" => false,
                _ => true,
            });
        }
        retain(&mut params, |name, value| {
            name != "_meta" || *value != json!({})
        });
        let (is_call, mut params) = (is_call(message), self.writer.template("", &params));
        let mut step = if is_call {
            json!({"call": params["name"], "arguments": params["arguments"]})
        } else {
            let kind = if message.is_request {
                "request"
            } else {
                "notify"
            };
            json!({kind: self.writer.speller.text(&message.method)})
        };
        retain(&mut params, |name, _| {
            !is_call || !["name", "arguments"].contains(&name)
        });
        step["params"] = params;
        retain(&mut step, |_, part| !part.is_null() && *part != json!({}));
        step
    }

    /// One step for a list that the client read from its first page to its last.
    fn whole_list(&mut self, first: usize) -> Option<Value> {
        let sent = &self.transcript.from_client;
        let kind = ListKind::of_method(&sent[first].method)
            .filter(|_| sent[first].params["cursor"].is_null())?;
        let (mut pages, mut items) = (vec![first], Vec::new());
        loop {
            let page = *pages.last()?;
            let result = sent[page].result()?;
            items.extend(names_in(kind, result)?);
            if result["nextCursor"].is_null() {
                break;
            }
            pages.push((page + 1..sent.len()).find(|later| {
                let message = &sent[*later];
                message.method == kind.method()
                    && message.params["cursor"] == result["nextCursor"]
                    && !self.folded.contains(later)
            })?);
        }
        self.folded.extend(pages);
        Some(
            json!({"list": kind.name(), "expect": {"$$unordered": self.writer.pattern("", &items.into())}}),
        )
    }

    fn expectation(&mut self, message: &Sent) -> Value {
        if let Some(error) = message.error() {
            return json!({"error": self.writer.pattern("", error)});
        }
        let mut result = message.result().cloned().unwrap_or_default();
        if !result.is_object() {
            return json!({});
        }
        retain(&mut result, |name, value| match name {
            "_meta" | "ttlMs" | "cacheScope" => false,
            "resultType" => *value != "complete",
            "isError" => *value != false || !is_call(message),
            _ => true,
        });
        if let Some(kind) = ListKind::of_method(&message.method)
            && let Some(names) = names_in(kind, &result)
        {
            result[kind.member()] = names.into();
        }
        let mut expect = json!({});
        if is_call(message)
            && let Some(payload) = take_payload(&mut result)
        {
            expect["payload"] = self.writer.pattern("", &payload);
        }
        if result != json!({}) || expect == json!({}) {
            self.writer.is_for_resource = message.method == "resources/read";
            expect["result"] = self.writer.pattern("", &result);
            self.writer.is_for_resource = false;
        }
        expect
    }

    /// Ends the case with steps that fail for as long as the server ends as it did in the session.
    fn expect_survival(&mut self, exit: Exit) {
        // Nobody has seen the right answers yet, so any answer will do.
        let unanswered = std::mem::take(&mut self.names);
        let awaits = unanswered
            .values()
            .map(|name| json!({"await": name, "expect": any_reply()}));
        self.steps.extend(awaits);
        self.steps.push(json!({"fence": MAIN}));
        // With no request in flight, the crash may come after the fence, or only on the way out.
        if !unanswered.is_empty() {
            return;
        }
        let status = match exit {
            Exit::Status(0) | Exit::Unknown => return,
            Exit::Status(status) => json!({"$$not": status}),
            Exit::Signal(_) => json!({"$$type": "integer"}),
        };
        self.steps.push(
            json!({"stop": MAIN, "requires": {"transports": ["stdio"]}, "expect": {"status": status}}),
        );
    }

    fn finish(mut self, client: Value) -> (Value, Vec<String>) {
        let (revision, newest) = (self.opening.revision, Era::Legacy.newest());
        let who = self.opening.info["name"].as_str().unwrap_or("a client");
        let title = format!(
            "A session recorded from {}",
            text::clip(&secrets::mask(who), 80)
        );
        let mut case = json!({"format": 1, "title": title, "recorded": true, "requires": {"revisions": [revision.as_str()]}, "client": client});
        if revision < newest {
            // A run opens the newest revision unless it is told otherwise, so the case offers its own.
            case["requires"]["revisions"][0] = format!("{revision}..{newest}").into();
            case["open"] = false.into();
            let agreed = json!({"protocolVersion": revision.as_str()});
            self.steps.insert(
                0,
                json!({"open": MAIN, "params": agreed, "expect": {"result": agreed}}),
            );
        } else if self.steps.is_empty() {
            self.steps
                .push(json!({"open": MAIN, "expect": {"result": {}}}));
        }
        let notes = self.notes();
        let speller = &mut self.writer.speller;
        speller
            .defaults
            .retain(|name, _| speller.used.contains(name));
        case["vars"] = json!(speller.defaults);
        case["steps"] = self.steps.into();
        if !notes.is_empty() {
            case["description"] = format!("When this was recorded, {}.", notes.join("; ")).into();
        }
        retain(&mut case, |_, part| *part != json!({}));
        (case, notes)
    }

    fn notes(&self) -> Vec<String> {
        let (transcript, mut notes) = (self.transcript, Vec::new());
        if let Some(exit) = transcript.crash {
            notes.push(format!(
                "the server {exit} by itself, and the case fails until that is fixed"
            ));
        }
        for (count, noun) in [
            (self.cut_off, "unanswered request"),
            (transcript.unreadable, "stray line"),
        ] {
            if count > 0 {
                notes.push(format!("the case left out {}", text::count(count, noun)));
            }
        }
        if transcript.bytes > MAX_BYTES {
            notes.push(format!("only the first {} MiB were kept", MAX_BYTES >> 20));
        }
        let masked = self.writer.speller.masked();
        if !masked.is_empty() {
            notes.push(format!(
                "secrets were replaced by {}",
                text::some_of(&masked, 10)
            ));
        }
        notes
    }
}

/// Whether a `call` step sends just this. That step always has `arguments`.
fn is_call(message: &Sent) -> bool {
    let params = &message.params;
    message.is_request
        && message.method == "tools/call"
        && params["name"].is_string()
        && params["arguments"].is_object()
}

/// A page's items, cut down to what identifies them. Comparing definitions is a contract's job.
fn names_in(kind: ListKind, result: &Value) -> Option<Vec<Value>> {
    let items = result[kind.member()].as_array()?.iter();
    Some(
        items
            .map(|item| {
                Value::from_iter(item.get(kind.key()).map(|name| (kind.key(), name.clone())))
            })
            .collect(),
    )
}

/// Takes the content out of a result whose one text block is its JSON payload.
fn take_payload(result: &mut Value) -> Option<Value> {
    let [block] = result["content"].as_array()?.as_slice() else {
        return None;
    };
    let payload = parse_embedded(block["text"].as_str().filter(|_| block["type"] == "text")?)?;
    if result
        .get("structuredContent")
        .is_some_and(|structured| !same(structured, &payload))
    {
        return None;
    }
    retain(result, |name, _| {
        !["content", "structuredContent"].contains(&name)
    });
    Some(payload)
}

fn retain(object: &mut Value, mut keep: impl FnMut(&str, &Value) -> bool) {
    if let Some(members) = object.as_object_mut() {
        members.retain(|name, member| keep(name, member));
    }
}
