//! A finding as a case file, which fails until the fault is fixed.

use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::call::{Call, CallId, Step};
use super::content::SHORTEST_SECRET;
use super::fault::{Expect, Fault};
use super::inputs::replaced;
use super::operation::Kind;
use super::reply::{Hop, Place};
use super::rules::RULES;
use crate::case::write::{any_result, escape, literal, render};
use crate::error::{Error, Result};
use crate::files::{Existing, write_atomically};
use crate::secrets;

/// Makes the folder and finds out that it can be written, before any call is made.
pub(crate) fn prepare_folder(folder: &Path) -> Result<()> {
    let written = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    written.map(drop).map_err(|error| {
        let problem = match folder.exists() && !folder.is_dir() {
            true => format!("{} is not a folder", folder.display()),
            false => format!("cannot write in {}: {error}", folder.display()),
        };
        Error::new(
            problem,
            "give `--save-failures` a folder that can be written, which need not exist yet",
        )
    })
}

/// `None` if no case can say it. A file that holds anything else is left alone.
pub(super) fn save(
    folder: &Path,
    label: &str,
    steps: &[Step],
    fault: &Fault,
    lingers: bool,
    caveat: &str,
) -> Result<Option<PathBuf>> {
    let Some(expects) = &fault.expects else {
        return Ok(None);
    };
    let mut case = Case {
        all: steps,
        expects,
        asks_for_progress: fault.rule.starts_with("progress/"),
        steps: Vec::new(),
        variables: 0,
    };
    case.write(lingers);
    let label = secrets::mask(label);
    let title = RULES
        .iter()
        .find(|rule| rule.id == fault.rule)
        .map_or(fault.rule.as_str(), |rule| rule.title);
    let text = render(&json!({
        "format": 1,
        "title": format!("{label}: {title}"),
        "description": format!("Found by probing, as {}{caveat}.", fault.rule),
        "level": fault.level().name(),
        "steps": case.steps,
    }));

    let check = fault.rule.rsplit('/').next().unwrap_or_default();
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let stem = format!(
        "{}-{check}",
        String::from_iter(label.chars().take(80).map(plain))
    );
    let mut path = folder.join(format!("{stem}.json"));
    for number in 2.. {
        if path.symlink_metadata().is_err() {
            break;
        }
        if std::fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            return Ok(Some(path));
        }
        path = folder.join(format!("{stem}-{number}.json"));
    }
    write_atomically(&path, text.as_bytes(), Existing::Refuse).map(|()| Some(path))
}

struct Case<'a> {
    all: &'a [Step],
    expects: &'a [(CallId, Expect)],
    asks_for_progress: bool,
    steps: Vec<Value>,
    variables: usize,
}

impl Case<'_> {
    fn write(&mut self, lingers: bool) {
        // An empty or short value, as CI gives in place of a withheld secret, would be found in any reply.
        for (_, expect) in self.expects {
            if let Expect::WithoutVariable(name) = expect {
                self.steps.push(json!({
                    "value": format!("${{env.{name}}}"),
                    "expect": {"$$length": {"$$gte": SHORTEST_SECRET}},
                    "finding": format!("{name} has to hold the server's secret, of {SHORTEST_SECRET} characters or more"),
                }));
            }
        }
        let calls = self.all.iter().flat_map(Step::calls);
        // The listing tells the wire rules the tool's output schema.
        if let Some(call) = calls
            .into_iter()
            .rfind(|call| call.operation.kind == Kind::Tool)
        {
            let name = literal(&call.operation.name.as_str().into());
            self.steps
                .push(json!({"list": "tools", "expect": {"$$contains": [{"name": name}]}}));
        }
        for step in self.all {
            let mut calls = Vec::from_iter(step.calls().iter().map(|call| self.exchange(call)));
            match step {
                Step::Call(_) => self.steps.append(&mut calls),
                Step::Together(_) => self.steps.push(json!({"together": calls})),
                Step::Pinged(call, _) | Step::Cancelled(call, _) => {
                    let name = format!("call{}", call.id);
                    let mut slow = calls.remove(0);
                    let mut expect = slow.as_object_mut().and_then(|step| step.remove("expect"));
                    if matches!(step, Step::Cancelled(..)) && self.expect_of(call).is_none() {
                        expect = Some(
                            json!({"anyOf": [{"silence": true}, {"error": {}}, {"result": any_result()}]}),
                        );
                    }
                    slow["as"] = json!(name);
                    // A few round trips give the handler time to start.
                    self.steps
                        .extend([slow, json!({"repeat": 3, "steps": [{"fence": "main"}]})]);
                    self.steps.extend(match step {
                        Step::Cancelled(_, usual) => {
                            [json!({"cancel": name}), sleep(usual.as_secs() + 1)]
                        }
                        _ => [
                            json!({"request": "tools/list", "as": format!("after{}", call.id)}),
                            json!({"await": format!("after{}", call.id)}),
                        ],
                    });
                    self.steps.push(json!({"await": name, "expect": expect}));
                    self.steps.extend(
                        matches!(step, Step::Pinged(..))
                            .then(|| json!({"order": [format!("after{}", call.id), name]})),
                    );
                }
                Step::Restart => self.steps.push(json!({"restart": "main"})),
                Step::Pause(_) => {}
            }
        }
        if lingers {
            self.steps.extend([sleep(2), json!({"fence": "main"})]);
        }
    }

    fn expect_of(&self, call: &Call) -> Option<&Expect> {
        let own = self.expects.iter().find(|(id, _)| *id == call.id);
        own.map(|(_, expect)| expect)
    }

    /// Whether a later step needs its result.
    fn is_captured(&self, call: &Call) -> bool {
        let mut links = self
            .all
            .iter()
            .flat_map(Step::calls)
            .flat_map(|later| &later.links);
        links.any(|link| link.from == call.id && link.place.is_some())
            || (self.expects.iter())
                .any(|(_, expect)| matches!(expect, Expect::SameAs(id) if *id == call.id))
    }

    /// Also adds the steps that take its linked arguments out of earlier results.
    fn exchange(&mut self, call: &Call) -> Value {
        let mut arguments = call.input.arguments.as_ref().map(literal);
        for link in &call.links {
            if let (Some(place), Some(whole)) = (&link.place, &mut arguments) {
                let mut reference = self.reach(&format!("result{}", link.from), place);
                let from_text = matches!(place.last(), Some(Hop::Match(_)));
                if from_text
                    && call
                        .arguments()
                        .pointer(&link.argument)
                        .is_some_and(Value::is_number)
                {
                    reference = self.reach(&reference, &vec![Hop::Json]);
                }
                *whole = replaced(
                    whole,
                    &link.argument,
                    Some(format!("${{{reference}}}").into()),
                );
            }
        }
        let (operation, name) = (
            &call.operation,
            literal(&call.operation.name.as_str().into()),
        );
        let mut step = match (operation.kind, arguments) {
            (Kind::Tool, Some(arguments)) => json!({"call": name, "arguments": arguments}),
            (Kind::Tool, None) => json!({"request": "tools/call", "params": {"name": name}}),
            (Kind::Prompt, arguments) => {
                json!({"request": "prompts/get", "params": {"name": name, "arguments": arguments}})
            }
            (Kind::Template | Kind::Resource, arguments) => {
                let encode = |text: &str| match text.starts_with("${") {
                    true => text.to_owned(),
                    false => utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
                };
                let uri = operation.expand(&arguments.unwrap_or_default(), encode);
                json!({"request": "resources/read", "params": {"uri": uri}})
            }
        };
        if let Some(token) = call.progress_token().filter(|_| self.asks_for_progress) {
            step["params"]["_meta"] = json!({"progressToken": token});
        }
        step["expect"] = self.expectation(call);
        step
    }

    /// Adds the steps that follow `place` from the variable `start`, and gives the reference to where it ends.
    fn reach(&mut self, start: &str, place: &Place) -> String {
        let mut reference = start.to_owned();
        for hop in place {
            let name = format!("value{}", self.variables + 1);
            let expect = match hop {
                Hop::Key(key) => {
                    reference = format!("{reference}.{key}");
                    continue;
                }
                Hop::Json => json!({"$$json": {"$$capture": name}}),
                Hop::Match(expression) => {
                    json!({"$$regex": escape(&expression.replace("?<id>", &format!("?<{name}>")))})
                }
            };
            self.steps
                .push(json!({"value": format!("${{{reference}}}"), "expect": expect}));
            self.variables += 1;
            reference = name;
        }
        reference
    }

    fn expectation(&self, call: &Call) -> Value {
        let (list, wrap): (_, fn(Value) -> Value) = match call.operation.kind {
            Kind::Tool => ("content", |block| block),
            Kind::Prompt => ("messages", |block| json!({"content": block})),
            Kind::Template | Kind::Resource => ("contents", |block| block),
        };
        let some_text =
            |template: &str| json!({"$$contains": [wrap(json!({"text": {"$$regex": template}}))]});
        let either =
            |result: Value, error: Value| json!({"anyOf": [{"result": result}, {"error": error}]});
        let or_refused = |result: Value| json!({"anyOf": [{"result": {"isError": true}}, {"error": {}}, {"result": result}]});
        let without = |template: String| {
            let mut result = any_result();
            result[list] = json!({"$$not": some_text(&template)});
            either(result, json!({"message": {"$$not": {"$$regex": template}}}))
        };
        match self.expect_of(call) {
            None | Some(Expect::Overtaken) if self.is_captured(call) => {
                json!({"result": {"$$capture": format!("result{}", call.id)}})
            }
            None | Some(Expect::Overtaken) => either(any_result(), json!({})),
            Some(Expect::Accepted) => json!({"result": {"isError": {"$$not": true}}}),
            Some(Expect::Refused) => either(json!({"isError": true}), json!({})),
            Some(Expect::Without(expression)) => without(escape(expression)),
            Some(Expect::WithoutVariable(name)) => without(format!("${{env.{name}}}")),
            Some(Expect::With(expression)) => {
                json!({"result": {list: some_text(&escape(expression))}})
            }
            Some(Expect::SameAs(earlier)) => {
                or_refused(json!({list: format!("${{result{earlier}.{list}}}")}))
            }
            Some(Expect::At(place, _)) if place.is_empty() => json!({"result": any_result()}),
            Some(Expect::At(place, pattern)) => {
                or_refused(place.iter().rev().fold(pattern.clone(), nest))
            }
            Some(Expect::Silence) => json!({"silence": true}),
        }
    }
}

/// No event says that something late will not come, so the case has to let time pass.
fn sleep(seconds: u64) -> Value {
    match cfg!(windows) {
        true => json!({"run": ["powershell", "-Command", format!("Start-Sleep {seconds}")]}),
        false => json!({"run": ["sleep", seconds.to_string()]}),
    }
}

/// The pattern that finds `inner` one hop down. Only a text block is ever picked from a list, so any element will do.
fn nest(inner: Value, hop: &Hop) -> Value {
    match hop {
        Hop::Key(key) if key.parse::<usize>().is_ok() => json!({"$$contains": [inner]}),
        Hop::Key(key) => json!({escape(key): inner}),
        Hop::Json | Hop::Match(_) => json!({"$$json": inner}),
    }
}
