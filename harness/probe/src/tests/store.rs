//! A note store in memory, as a [`Driver`]. Its clock moves only with calls and pauses.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::script::Script;
use crate::*;

pub(super) type Names = [&'static str; 5];

pub(super) const ENGLISH: Names = [
    "create_note",
    "get_note",
    "list_notes",
    "update_note",
    "delete_note",
];
pub(super) const NONSENSE: Names = ["zork", "blip", "quux", "frob", "wug"];

pub(super) struct Store {
    pub names: Names,
    schemas: Vec<Value>,
    /// A fault, or a habit that only looks like one.
    quirk: &'static str,
    /// Each with the time at which it was made.
    pub notes: BTreeMap<i64, (Duration, Value)>,
    /// What each launch starts with.
    pub seeded: BTreeMap<i64, (Duration, Value)>,
    last_id: i64,
    is_running: bool,
    now: Duration,
    launches: usize,
    /// In this launch.
    lists: usize,
    crashes_at: Option<Duration>,
    pub calls: Vec<Value>,
    /// Answers in place of the notes.
    pub script: Option<Script>,
}

impl Store {
    pub(super) fn new(names: Names, quirk: &'static str) -> Self {
        Self {
            names,
            schemas: Self::operations(names)
                .into_iter()
                .map(|it| it.schema)
                .collect(),
            quirk,
            notes: BTreeMap::new(),
            seeded: BTreeMap::new(),
            last_id: 0,
            is_running: false,
            now: Duration::ZERO,
            launches: 0,
            lists: 0,
            crashes_at: None,
            calls: Vec::new(),
            script: None,
        }
    }

    pub(super) fn operations(names: Names) -> Vec<Operation> {
        let (text, whole) = (json!({"type": "string"}), json!({"type": "integer"}));
        let reads = json!({"readOnlyHint": true});
        let listed = json!({
            "limit": {"type": "integer", "minimum": 1},
            "offset": {"type": "integer", "minimum": 0},
            "sort": {"type": "string", "enum": ["id", "title"]},
            "desc": {"type": "boolean"},
            "title": text,
        });
        let tools = [
            (
                json!({"title": text, "body": text, "stars": whole}),
                json!(["title"]),
                json!({}),
            ),
            (json!({"id": whole}), json!(["id"]), reads.clone()),
            (listed, json!([]), reads),
            (
                json!({"id": whole, "title": text, "body": text, "stars": whole}),
                json!(["id"]),
                json!({}),
            ),
            (
                json!({"id": whole}),
                json!(["id"]),
                json!({"destructiveHint": true}),
            ),
        ];
        let listings = tools
            .into_iter()
            .zip(names)
            .map(|((properties, required, hints), name)| {
                let schema =
                    json!({"type": "object", "properties": properties, "required": required});
                json!({"name": name, "inputSchema": schema, "annotations": hints})
            });
        listings
            .filter_map(|it| Operation::new(Kind::Tool, &it))
            .collect()
    }

    fn has(&self, quirk: &str) -> bool {
        self.quirk == quirk
    }

    fn answer(&mut self, params: &Value) -> Result<Value, String> {
        if let Some(script) = &mut self.script {
            return script.answer(params);
        }
        let at = self
            .names
            .iter()
            .position(|it| params["name"] == *it)
            .unwrap();
        let mut given = params.get("arguments").cloned().unwrap_or(json!({}));
        if at == 0 && self.has("takes any title") && given["title"].is_object() {
            given["title"] = "[object Object]".into();
        }
        // The second and third launch are the replays of the first crash.
        if at == 4 && self.has("crashes late") && !(2..=3).contains(&self.launches) {
            self.crashes_at
                .get_or_insert(self.now + Duration::from_millis(1));
        }
        if let Validity::Invalid(why) = self.validate(&self.schemas[at], &given) {
            if at == 3 && self.has("loses what it refuses") && why.contains("stars") {
                self.delete(given["id"].as_i64().unwrap_or(0));
            }
            return Err(why);
        }
        if given["sort"] == "title" && self.has("does not know a choice") {
            return Err("Unknown sort: title".to_owned());
        }
        let id = given["id"].as_i64().unwrap_or(0);
        if given.get("id").is_some() && at != 2 && at != 0 && !self.notes.contains_key(&id) {
            if at == 3 && self.has("says no") {
                return Ok(json!({"status": "error", "message": "That note is not available"}));
            }
            if at == 3 && self.has("makes a missing note") {
                self.notes
                    .insert(id, (self.now, json!({"id": id, "title": "", "body": ""})));
            } else if at != 3 || !self.has("updates a missing note") {
                return Err(format!("Note {id} not found"));
            }
        }
        match at {
            0 => Ok(self.create(&given)),
            1 => Ok(self.get(id)),
            2 => Ok(self.list(&given)),
            3 if self.has("stores what it refuses")
                && given["title"].to_string().contains('\'') =>
            {
                self.update(id, &given);
                Err("A title may hold no quote".to_owned())
            }
            3 => Ok(self.update(id, &given)),
            _ => Ok(self.delete(id)),
        }
    }

    fn create(&mut self, given: &Value) -> Value {
        self.last_id += 1;
        let id = if self.has("reuses ids") {
            self.notes.len() as i64 + 1
        } else {
            self.last_id
        };
        let mut body = given["body"].as_str().unwrap_or("").to_owned();
        let mut title = given["title"].as_str().unwrap_or("").to_owned();
        let mut stars = given["stars"].as_i64().unwrap_or(1);
        match self.quirk {
            "drops a number" => stars = 1,
            "clamps a number" => stars = stars.clamp(1, 2),
            "cuts at a comment" => body = body.split(" #").next().unwrap().to_owned(),
            "filters in lower case" => title = title.to_lowercase(),
            "drops a field" => body.clear(),
            "truncates" => body = body.chars().take(255).collect(),
            "normalises" => title = title.trim().to_uppercase(),
            "overflows" if given["stars"].as_i64() > Some(i32::MAX.into()) => {
                self.is_running = false
            }
            _ => {}
        }
        let note = json!({"id": id, "title": title, "body": body, "stars": stars, "seen": false});
        self.notes.insert(id, (self.now, note.clone()));
        match self.quirk {
            "returns every note" => return self.notes.values().map(|it| it.1.clone()).collect(),
            "returns the first note too" => {
                return json!({"before": self.notes.values().next().map(|it| &it.1), "made": note});
            }
            "mentions another id" => return "Added after note 1 (id: 1)".into(),
            _ => {}
        }
        json!({"id": id})
    }

    fn get(&mut self, id: i64) -> Value {
        let mut note = self.notes[&id].1.clone();
        match self.quirk {
            "marks as seen" => self.notes.get_mut(&id).unwrap().1["seen"] = true.into(),
            "has a clock" => note["tick"] = (self.now.as_millis() as u64 / 700).into(),
            _ => {}
        }
        note
    }

    fn list(&mut self, given: &Value) -> Value {
        self.lists += 1;
        self.is_running &= !(self.has("hangs after 20 lists") && self.lists > 20);
        self.is_running &= !(self.has("hangs on a sort") && given["sort"] == "title");
        let lag = Duration::from_millis(if self.has("lags") { 500 } else { 0 });
        let visible = self
            .notes
            .values()
            .filter(|(at, note)| *at + lag <= self.now && note["deleted"].is_null());
        let mut notes: Vec<&Value> = visible.map(|(_, note)| note).collect();
        if let Some(title) = given["title"]
            .as_str()
            .filter(|it| !it.is_empty() && !self.has("ignores the filter"))
        {
            notes.retain(|note| note["title"] == title);
        }
        if given["sort"] == "title" && !self.has("does not sort") {
            notes.sort_by_key(|note| note["title"].as_str());
        }
        if given["desc"] == true {
            notes.reverse();
        }
        let total = notes
            .len()
            .saturating_sub(usize::from(self.has("miscounts")));
        let offset = given["offset"]
            .as_u64()
            .filter(|_| !self.has("ignores the offset"));
        let limit = given["limit"]
            .as_u64()
            .filter(|_| !self.has("ignores the limit"));
        let page = notes
            .iter()
            .skip(offset.unwrap_or(0) as usize)
            .take(limit.unwrap_or(20) as usize);
        let summary = |note: &&Value| {
            let title: String = note["title"].as_str().unwrap().chars().take(60).collect();
            json!({"id": note["id"], "title": title, "seen": note["seen"]})
        };
        let page = json!({"notes": page.map(summary).collect::<Vec<_>>(), "total": total});
        self.is_running &= !(["crashes on a pair", "logs outside", "needs a real file"]
            .contains(&self.quirk)
            && given["sort"] == "title"
            && given["desc"] == true);
        page
    }

    fn update(&mut self, id: i64, given: &Value) -> Value {
        let quirk = self.quirk;
        let is_chosen = |(key, _): &(&i64, _)| **key == id || quirk == "updates all";
        for (_, (_, note)) in self
            .notes
            .iter_mut()
            .filter(is_chosen)
            .filter(|_| quirk != "does not update")
        {
            if quirk == "clears another field" {
                note["body"] = "".into();
            }
            for name in ["title", "body", "stars"]
                .into_iter()
                .filter(|it| given.get(it).is_some())
            {
                if !(quirk == "takes 0 for nothing" && given[name] == 0) {
                    note[name] = given[name].clone();
                }
            }
        }
        json!({"id": id})
    }

    fn delete(&mut self, id: i64) -> Value {
        match self.quirk {
            "does not delete" => {}
            "only marks as deleted" => self.notes.get_mut(&id).unwrap().1["deleted"] = true.into(),
            _ => drop(self.notes.remove(&id)),
        }
        json!({"id": id})
    }
}

impl Driver for Store {
    fn is_running(&self) -> bool {
        self.is_running
    }

    fn can_start(&self) -> bool {
        true
    }

    fn can_restart(&self) -> bool {
        true
    }

    fn start(&mut self, keeps_store: bool) -> Pending<'_, bool> {
        if !keeps_store || self.has("forgets") {
            self.notes.clone_from(&self.seeded);
            self.last_id = self.notes.len() as i64;
        }
        if let Some(script) = &mut self.script {
            script.state = json!({});
        }
        (self.is_running, self.crashes_at) = (true, None);
        (self.launches, self.lists) = (self.launches + 1, 0);
        Box::pin(async { true })
    }

    fn stop(&mut self) -> Pending<'_, Vec<Broken>> {
        self.is_running = false;
        Box::pin(async { Vec::new() })
    }

    fn send(
        &mut self,
        requests: Vec<(&'static str, Value)>,
        manner: Manner,
    ) -> Pending<'_, Traffic> {
        let mut traffic = Traffic::default();
        self.now += match manner {
            Manner::Pause(length) => length,
            _ => Duration::from_millis(1),
        };
        self.is_running &= self.crashes_at.is_none_or(|at| at > self.now);
        for (_, params) in requests {
            let (text, is_error) = match self.answer(&params) {
                Ok(Value::String(text)) => (text, false),
                Ok(value) => (value.to_string(), false),
                Err(why) => (why, true),
            };
            let result = json!({"content": [{"type": "text", "text": text}], "isError": is_error});
            traffic.exchanges.push(Exchanged {
                reply: self.is_running.then(|| Reply::of_result(&result, None)),
                ..Exchanged::default()
            });
            self.calls.push(params);
            if let Some(Value::String(log)) = self
                .script
                .as_mut()
                .and_then(|it| it.state.as_object_mut()?.remove("log"))
            {
                traffic.stderr = log;
            }
        }
        let is_refused =
            self.has("logs outside") || (self.has("needs a real file") && !self.is_running);
        traffic.blocked.extend(is_refused.then(|| Blocked {
            what: "a write to /x".to_owned(),
            option: None,
            is_data: false,
        }));
        traffic.loss = (!self.is_running).then(|| Loss {
            kind: if self.quirk.starts_with("hangs") {
                LossKind::TimedOut
            } else {
                LossKind::Exited
            },
            message: "it exited".to_owned(),
            evidence: None,
        });
        Box::pin(async { traffic })
    }

    fn validate(&self, schema: &Value, value: &Value) -> Validity {
        validate(schema, value)
    }

    fn scratch(&self) -> Option<String> {
        self.script.as_ref()?.scratch.clone()
    }

    fn watched(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn writable(&self) -> Vec<PathBuf> {
        self.script
            .iter()
            .map(|it| it.folder.path().into())
            .collect()
    }

    fn usage(&self) -> Option<Usage> {
        None
    }

    fn elapsed(&self) -> Duration {
        self.now
    }

    fn is_interrupted(&self) -> bool {
        false
    }

    fn announce(&self, _: usize, _: usize, _: &str) {}
}

pub(super) fn validate(schema: &Value, value: &Value) -> Validity {
    let fits = |(name, property): (&String, &Value)| match value.get(name) {
        None => !schema["required"]
            .as_array()
            .unwrap()
            .contains(&json!(name)),
        Some(given) if property["type"] == "integer" => {
            given.is_i64() && given.as_i64() >= property["minimum"].as_i64()
        }
        Some(given) if property["type"] == "boolean" => given.is_boolean(),
        Some(given) => {
            given.is_string()
                && property["enum"]
                    .as_array()
                    .is_none_or(|it| it.contains(given))
        }
    };
    match schema["properties"]
        .as_object()
        .unwrap()
        .iter()
        .find(|it| !fits(*it))
    {
        Some((name, _)) => Validity::Invalid(format!("`{name}` does not fit its schema")),
        None => Validity::Valid,
    }
}
