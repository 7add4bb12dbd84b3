//! A finding as the steps of a case, which fails until the fault is fixed.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::call::{Call, CallId, Step};
use crate::catalog::Kind;
use crate::driver::Manner;
use crate::finding::Expect;
use crate::reply::Hop;
use crate::report::Reported;
use crate::shrink::calls;
use crate::text::{self, expressions};
use crate::upstream::Fault;
use crate::{SHORTEST_SECRET, TMP, json, samples};

/// How a case keeps private values out of its file.
pub struct Spelling<'a> {
    /// The template that renders as a value, with a variable for each private part.
    pub literal: &'a dyn Fn(&Value) -> Value,
    /// Text with `***` for each private part.
    pub mask: &'a dyn Fn(&str) -> String,
}

struct Case<'a> {
    reported: &'a Reported,
    spelling: &'a Spelling<'a>,
    expects: &'a BTreeMap<CallId, Expect>,
    steps: Vec<Value>,
    variables: usize,
}

impl Reported {
    /// The `steps` of a case that shows it. `None` if no case can say it.
    pub fn case_steps(&self, spelling: &Spelling<'_>) -> Option<Vec<Value>> {
        let mut case = Case {
            reported: self,
            spelling,
            expects: self.finding.expects.as_ref()?,
            steps: Vec::new(),
            variables: 0,
        };
        case.begin();
        for step in &self.steps {
            case.add(step)?;
        }
        for expect in case.expects.values() {
            if let Expect::Requests(method, url, pattern) = expect {
                let step =
                    json!({"upstream": case.literal(url), "method": method, "expect": pattern});
                case.steps.push(step);
            }
        }
        if self.lingers {
            case.steps.extend([sleep(2), json!({"fence": "main"})]);
        }
        Some(case.steps)
    }
}

impl Case<'_> {
    fn begin(&mut self) {
        // An empty or short value, as CI gives in place of a withheld secret, would be found in any reply.
        for expect in self.expects.values() {
            if let Expect::WithoutVariable(name) = expect {
                self.steps.push(json!({
                    "value": format!("${{env.{name}}}"),
                    "expect": {"$$length": {"$$gte": SHORTEST_SECRET}},
                    "finding": format!("{name} has to hold the server's secret, of {SHORTEST_SECRET} characters or more"),
                }));
            }
        }
        // The listing tells the wire rules the tool's output schema.
        if let Some(call) = calls(&self.reported.steps).rfind(|it| it.operation.kind == Kind::Tool)
        {
            let expect = json!({"$$contains": [{"name": self.literal(&call.operation.name)}]});
            self.steps.push(json!({"list": "tools", "expect": expect}));
        }
    }

    fn add(&mut self, step: &Step) -> Option<()> {
        let sent = step.calls().iter().map(|call| self.exchange(call));
        let mut sent: Vec<Value> = sent.collect::<Option<_>>()?;
        match step {
            Step::Send(calls, manner @ (Manner::Pinged(_) | Manner::Cancelled(_))) => {
                sent = self.overtaken(calls[0].id, sent.remove(0), *manner);
            }
            Step::Send(_, Manner::Failing(Fault::Hang(wait))) => {
                sent[0]["timeout"] = format!("{}s", wait.as_secs().max(1)).into();
            }
            // A client may back off for a long time.
            Step::Send(_, Manner::Failing(_)) => sent[0]["timeout"] = "60s".into(),
            Step::Restart => sent.push(json!({"restart": "main"})),
            _ if sent.len() > 1 => sent = vec![json!({"together": sent})],
            _ => {}
        }
        self.steps.extend(sent);
        Some(())
    }

    /// The steps for a slow call that a ping or a cancellation follows.
    fn overtaken(&self, id: CallId, mut slow: Value, manner: Manner) -> Vec<Value> {
        let (name, after) = (format!("call{id}"), format!("after{id}"));
        let mut end = json!({"await": name, "expect": slow["expect"]});
        json::set(&mut slow, "/expect", None);
        slow["as"] = json!(name);
        // A few round trips give the handler time to start.
        let mut steps = vec![slow, json!({"repeat": 3, "steps": [{"fence": "main"}]})];
        if let Manner::Cancelled(usual) = manner {
            let any =
                json!({"anyOf": [{"silence": true}, {"error": {}}, {"result": any_result()}]});
            if !self.expects.contains_key(&id) {
                end["expect"] = any;
            }
            steps.extend([json!({"cancel": name}), sleep(usual.as_secs() + 1), end]);
        } else {
            steps.push(json!({"request": "tools/list", "as": after}));
            steps.extend([
                json!({"await": after}),
                end,
                json!({"order": [after, name]}),
            ]);
        }
        steps
    }

    /// The scratch folder stays a variable.
    fn template(&self, value: &Value) -> Value {
        let mut template = (self.spelling.literal)(value);
        json::edit_strings(&mut template, &mut |it| *it = it.replace(&escape(TMP), TMP));
        template
    }

    fn literal(&self, text: &str) -> Value {
        self.template(&text.into())
    }

    /// The expression that finds this very failure again, whatever ids, words and secrets it names.
    fn same_failure(&self, failure: &str) -> String {
        expressions! { VALUE = r"(?-u)\w*\d\w*|probe[a-z]{5}"; }
        let whole = (self.spelling.mask)(failure.trim());
        let line = text::clip(whole.lines().next().unwrap_or_default(), 200);
        let mut open = regex::escape(line.trim_end_matches('…'));
        for hidden in ["***", TMP] {
            open = open.replace(&regex::escape(hidden), ".+");
        }
        let end = if line == whole { r"\s*$" } else { "" };
        format!(r"^\s*{}{end}", VALUE.replace_all(&open, r"\w+"))
    }

    /// Whether a later step needs its result.
    fn is_captured(&self, call: &Call) -> bool {
        let mut links = calls(&self.reported.steps).flat_map(|later| &later.links);
        let is_compared = |it: &Expect| matches!(it, Expect::SameAs(id) if *id == call.id);
        links.any(|it| it.from == call.id && it.place.is_some())
            || self.expects.values().any(is_compared)
    }

    /// Also adds the steps that make its files, and that take its linked arguments out of earlier results.
    fn exchange(&mut self, call: &Call) -> Option<Value> {
        for (path, bytes) in samples::named_by(&call.arguments) {
            let file = json!({"file": path, "text": str::from_utf8(bytes).ok()?});
            if !self.steps.contains(&file) {
                self.steps.push(file);
            }
        }
        let mut arguments = self.template(&call.arguments);
        for link in &call.links {
            let Some(mut place) = link.place.clone() else {
                continue;
            };
            if matches!(place.last(), Some(Hop::Match(_))) && call.at(&link.argument).is_number() {
                place.push(Hop::Json);
            }
            let reference = self.follow(format!("result{}", link.from), &place);
            let reference = format!("${{{reference}}}").into();
            json::set(&mut arguments, &link.argument, Some(reference));
        }
        let name = self.literal(&call.operation.name);
        let encode = |text: &str| match text.strip_prefix("${") {
            Some(_) => text.to_owned(),
            None => utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
        };
        let (method, params) = match call.operation.kind {
            Kind::Tool => ("tools/call", json!({"name": name})),
            Kind::Prompt => ("prompts/get", json!({"name": name, "arguments": arguments})),
            _ => (
                "resources/read",
                json!({"uri": call.operation.expand(&arguments, encode)}),
            ),
        };
        let mut step = json!({"request": method, "params": params});
        if call.operation.kind == Kind::Tool && !arguments.is_null() {
            step = json!({"call": name, "arguments": arguments});
        }
        let is_about_progress = self.reported.finding.check.starts_with("progress/");
        if let Some(token) = call.progress_token().filter(|_| is_about_progress) {
            step["params"]["_meta"] = json!({"progressToken": token});
        }
        step["expect"] = self.expectation(call)?;
        Some(step)
    }

    /// Adds the steps that follow `place` from a variable, and gives the reference to where it ends.
    fn follow(&mut self, mut reference: String, place: &[Hop]) -> String {
        for hop in place {
            let name = format!("value{}", self.variables + 1);
            let expect = match hop {
                Hop::Key(key) => {
                    reference = format!("{reference}.{key}");
                    continue;
                }
                Hop::Json => json!({"$$json": {"$$capture": name}}),
                Hop::Match(it) => {
                    json!({"$$regex": escape(&it.replace("?<id>", &format!("?<{name}>")))})
                }
            };
            let value = format!("${{{reference}}}");
            self.steps.push(json!({"value": value, "expect": expect}));
            (reference, self.variables) = (name, self.variables + 1);
        }
        reference
    }

    fn expectation(&self, call: &Call) -> Option<Value> {
        let (list, wrap): (_, fn(Value) -> Value) = match call.operation.kind {
            Kind::Tool => ("content", |block| block),
            Kind::Prompt => ("messages", |block| json!({"content": block})),
            Kind::Template | Kind::Resource => ("contents", |block| block),
        };
        let some_text = |it: &str| json!({"$$contains": [wrap(json!({"text": {"$$regex": it}}))]});
        let either = |result, error| json!({"anyOf": [{"result": result}, {"error": error}]});
        let or_refused = |result: Value| json!({"anyOf": [{"result": {"isError": true}}, {"error": {}}, {"result": result}]});
        let without = |template: String| {
            let mut result = any_result();
            result[list] = json!({"$$not": some_text(&template)});
            either(result, json!({"message": {"$$not": {"$$regex": template}}}))
        };
        Some(match self.expects.get(&call.id) {
            None | Some(Expect::Overtaken) if self.is_captured(call) => {
                json!({"result": {"$$capture": format!("result{}", call.id)}})
            }
            None | Some(Expect::Overtaken | Expect::Requests(..)) => {
                either(any_result(), json!({}))
            }
            Some(Expect::Accepted) => json!({"result": {"isError": {"$$not": true}}}),
            Some(Expect::Refused) => either(json!({"isError": true}), json!({})),
            Some(Expect::Without(expression)) => without(escape(expression)),
            Some(Expect::NotThisFailure(failure)) => without(escape(&self.same_failure(failure))),
            Some(Expect::WithoutVariable(name)) => without(format!("${{env.{name}}}")),
            Some(Expect::With(all)) => {
                let each: Vec<Value> = all.iter().map(|it| some_text(&escape(it))).collect();
                json!({"result": {list: {"$$allOf": each}}})
            }
            Some(Expect::SameAs(id)) => {
                or_refused(json!({list: format!("${{result{id}.{list}}}")}))
            }
            Some(Expect::At(place, _)) if place.is_empty() => json!({"result": any_result()}),
            Some(Expect::At(place, it)) => {
                or_refused(place.iter().rev().try_fold(it.clone(), nest)?)
            }
            Some(Expect::Silence) => json!({"silence": true}),
        })
    }
}

/// `text` as it is spelled in a case, where `${` would start a variable.
fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

/// The pattern for a result that may be a failure.
fn any_result() -> Value {
    json!({"isError": {"$$optional": {"$$type": "boolean"}}})
}

/// No event says that something late will not come, so the case has to let time pass.
fn sleep(seconds: u64) -> Value {
    if cfg!(windows) {
        return json!({"run": ["powershell", "-Command", format!("Start-Sleep {seconds}")]});
    }
    json!({"run": ["sleep", seconds.to_string()]})
}

/// The pattern that finds `inner` one hop down, in any element of a list. No pattern can look into a part of a text.
fn nest(inner: Value, hop: &Hop) -> Option<Value> {
    match hop {
        Hop::Key(key) if json::is_index(key) => Some(json!({"$$contains": [inner]})),
        Hop::Key(key) => Some(json!({escape(key): inner})),
        Hop::Json => Some(json!({"$$json": inner})),
        Hop::Match(_) => None,
    }
}
