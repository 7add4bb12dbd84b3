//! The client that the harness plays.

use std::collections::HashMap;
use std::path::Path;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use crate::protocol::{Revision, declares, meta};

const NOT_IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'#').add(b'?');

/// What the harness declares, and how it answers the server's requests.
#[derive(Clone, Debug, Default)]
pub(crate) struct Client {
    /// A case's `client` object, or null.
    script: Value,
    answered: HashMap<String, usize>,
    /// Makes the content for a form from its schema. Without this, the script answers forms too.
    fill_form: Option<fn(&Value) -> Value>,
}

impl Client {
    pub(crate) fn scripted(script: Value) -> Self {
        Self {
            script,
            ..Self::default()
        }
    }

    /// Declares and answers all that a tool may ask for. Forms are declined unless there is a way to fill them.
    pub(crate) fn helpful(root: Option<&Path>, fill_form: Option<fn(&Value) -> Value>) -> Self {
        let roots = root.map(|path| {
            let encoded = utf8_percent_encode(&path.to_string_lossy(), NOT_IN_PATH).to_string();
            json!({"uri": format!("file://{encoded}"), "name": "scratch"})
        });
        let text = json!({"type": "text", "text": "This is a made-up answer."});
        let script = json!({
            "capabilities": {"sampling": {}, "elicitation": {}, "roots": {}},
            "answers": {
                "sampling/createMessage": {"result": {"role": "assistant", "content": text, "model": "none", "stopReason": "endTurn"}},
                "elicitation/create": {"result": {"action": "decline"}},
                "roots/list": {"result": {"roots": roots.as_slice()}},
            },
        });
        Self {
            fill_form,
            ..Self::scripted(script)
        }
    }

    /// Its script, as the `client` of a case. That names no folder of this run.
    pub(crate) fn script_for_a_case(mut self) -> Value {
        self.script["answers"]["roots/list"]["result"]["roots"] = json!([]);
        self.script
    }

    /// Unless the script says otherwise, it declares what it has answers for, or the server would never ask.
    fn capabilities(&self) -> Value {
        if let Some(declared) = self.script.get("capabilities") {
            return declared.clone();
        }
        let answered = [
            ("sampling", "sampling/createMessage"),
            ("elicitation", "elicitation/create"),
            ("roots", "roots/list"),
        ];
        answered
            .into_iter()
            .filter(|(_, method)| self.script["answers"].get(method).is_some())
            .map(|(capability, _)| (capability, json!({})))
            .collect()
    }

    fn info(&self) -> Value {
        let ours = || json!({"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")});
        self.script.get("info").cloned().unwrap_or_else(ours)
    }

    /// The `_meta` that every request carries in `revision`.
    pub(crate) fn meta(&self, revision: Revision) -> Value {
        if !revision.is_modern() {
            return json!({});
        }
        json!({
            meta::PROTOCOL_VERSION: revision.as_str(),
            meta::CLIENT_CAPABILITIES: self.capabilities(),
            meta::CLIENT_INFO: self.info(),
        })
    }

    pub(crate) fn opening_params(&self, revision: Revision) -> Value {
        if revision.is_modern() {
            return json!({});
        }
        json!({"protocolVersion": revision.as_str(), "capabilities": self.capabilities(), "clientInfo": self.info()})
    }

    /// The next scripted answer for `method`; the last one repeats.
    fn scripted_answer(&mut self, method: &str) -> Option<Value> {
        let answers = self.script["answers"].get(method)?;
        let turn = self.answered.entry(method.to_owned()).or_default();
        *turn += 1;
        match answers {
            Value::Array(answers) => answers.get(*turn - 1).or(answers.last()).cloned(),
            answer => Some(answer.clone()),
        }
    }

    /// The next scripted result for a request that the server has nested in a reply.
    pub(super) fn scripted_result(&mut self, method: &str) -> Option<Value> {
        Some(self.scripted_answer(method)?.get_mut("result")?.take())
    }

    /// An object with `result` or `error`, or `None` to stay silent.
    pub(crate) fn answer(&mut self, request: &Value) -> Option<Value> {
        let method = request["method"].as_str()?;
        let form = request["params"].get("requestedSchema");
        if let (Some(fill), Some(form), "elicitation/create") = (self.fill_form, form, method) {
            return Some(json!({"result": {"action": "accept", "content": fill(form)}}));
        }
        match self.scripted_answer(method) {
            Some(answer) => answer.get("silence").is_none().then_some(answer),
            None if method == "ping" => Some(json!({"result": {}})),
            None if method == "roots/list" && declares(&self.script["capabilities"], "roots") => {
                Some(json!({"result": {"roots": []}}))
            }
            None => Some(json!({"error": {"code": -32601, "message": "Method not found"}})),
        }
    }
}

/// Lays the members of `overlay` over `base`. A null one removes that member.
pub(super) fn overlay(base: &mut Value, overlay: &Value) {
    let (Some(base), Some(overlay)) = (base.as_object_mut(), overlay.as_object()) else {
        return;
    };
    for (name, value) in overlay {
        if value.is_null() {
            base.remove(name);
        } else {
            base.insert(name.clone(), value.clone());
        }
    }
}
