//! The palace's tools as `tools/list` shows them. The schemas keep to keywords that every host accepts.

use serde_json::{Value, json};

use super::drawers::MAX_HITS;
use crate::protocol::schema::{object, string};

/// One of the palace's tools.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Status,
    AddDrawer,
    GetDrawer,
    Search,
    DiaryWrite,
    DiaryRead,
    KgAdd,
    KgQuery,
    Mine,
}

impl Operation {
    pub const ALL: [Self; 9] = [
        Self::Status,
        Self::AddDrawer,
        Self::GetDrawer,
        Self::Search,
        Self::DiaryWrite,
        Self::DiaryRead,
        Self::KgAdd,
        Self::KgQuery,
        Self::Mine,
    ];

    pub fn writes(self) -> bool {
        matches!(
            self,
            Self::AddDrawer | Self::DiaryWrite | Self::KgAdd | Self::Mine
        )
    }

    pub fn definition(self) -> Value {
        let (name, description, (input, output)) = match self {
            Self::Status => (
                "palace_status",
                "Count the drawers by wing and room, and say which palace and server this is.",
                status(),
            ),
            Self::AddDrawer => (
                "palace_add_drawer",
                "File a text in a room of a wing. Filing the same text there again changes nothing.",
                add_drawer(),
            ),
            Self::GetDrawer => (
                "palace_get_drawer",
                "Fetch the whole of one drawer by its id.",
                get_drawer(),
            ),
            Self::Search => (
                "palace_search",
                "Find the drawers that share the most words with a query.",
                search(),
            ),
            Self::DiaryWrite => (
                "palace_diary_write",
                "Add an entry to an agent's diary.",
                diary_write(),
            ),
            Self::DiaryRead => (
                "palace_diary_read",
                "Read an agent's latest diary entries, newest first.",
                diary_read(),
            ),
            Self::KgAdd => (
                "palace_kg_add",
                "Record a fact in the knowledge graph, optionally with the dates between which it holds.",
                kg_add(),
            ),
            Self::KgQuery => (
                "palace_kg_query",
                "List the facts about an entity.",
                kg_query(),
            ),
            Self::Mine => (
                "palace_mine",
                "File each paragraph of a text file, or of a folder's text files, as a drawer.",
                mine(),
            ),
        };
        let annotations = json!({
            "readOnlyHint": !self.writes(),
            "destructiveHint": false,
            "idempotentHint": self != Self::DiaryWrite,
            "openWorldHint": false,
        });
        json!({ "name": name, "description": description, "inputSchema": input, "outputSchema": output, "annotations": annotations })
    }
}

fn sized(description: &str, max: u32) -> Value {
    json!({ "type": "string", "description": description, "minLength": 1, "maxLength": max })
}

fn name(description: &str) -> Value {
    sized(description, 128)
}

fn count(description: &str) -> Value {
    json!({ "type": "integer", "description": description, "minimum": 1, "maximum": MAX_HITS })
}

/// The schema of a payload. Each word of `members` is `name` for a string or `name:type`; `?` makes it optional.
fn payload(members: &str, nested: &[(&str, Value)]) -> Value {
    let (mut properties, mut required) = (json!({}), Vec::new());
    for member in members.split_whitespace() {
        let (name, kind) = member.split_once(':').unwrap_or((member, "string"));
        properties[name.trim_end_matches('?')] = json!({ "type": kind });
        required.extend(Some(name).filter(|name| !name.ends_with('?')));
    }
    for (name, schema) in nested {
        properties[name] = schema.clone();
        required.push(name);
    }
    object(properties, &required)
}

fn list_of(members: &str) -> Value {
    json!({ "type": "array", "items": payload(members, &[]) })
}

fn status() -> (Value, Value) {
    let counts = json!({ "type": "object", "properties": {}, "description": "The number of drawers under each name" });
    let output = payload(
        "total_drawers:integer palace backend collection read_only:boolean holds_lease:boolean mining:integer",
        &[
            ("wings", counts.clone()),
            ("rooms", counts),
            ("server", payload("name version pid:integer role", &[])),
        ],
    );
    (object(json!({}), &[]), output)
}

fn add_drawer() -> (Value, Value) {
    let input = json!({
        "wing": name("The project or person that the text belongs to"),
        "room": name("The subject within the wing"),
        "content": string("The text, which is kept word for word"),
        "source_file": string("Where the text came from"),
        "added_by": string("Who files it; mcp by default"),
    });
    (
        object(input, &["wing", "room", "content"]),
        payload(
            "success:boolean drawer_id wing room chunks:integer reason?",
            &[],
        ),
    )
}

fn get_drawer() -> (Value, Value) {
    let input = json!({ "drawer_id": string("The id from filing or from a search") });
    (
        object(input, &["drawer_id"]),
        payload(
            "drawer_id content wing room",
            &[("metadata", payload("added_by filed_at source_file", &[]))],
        ),
    )
}

fn search() -> (Value, Value) {
    let input = json!({
        "query": sized("Plain words; punctuation and operators have no meaning", 4096),
        "limit": count("The most hits to return; 5 by default"),
        "wing": name("Search only this wing"),
        "room": name("Search only this room"),
        "max_distance": { "type": "number", "minimum": 0, "description": "The largest share of the words that a hit may lack" },
    });
    let hits = list_of("drawer_id text wing room similarity:number distance:number");
    (
        object(input, &["query"]),
        payload(
            "query total_before_filter:integer",
            &[("filters", payload("wing? room?", &[])), ("results", hits)],
        ),
    )
}

fn diary_write() -> (Value, Value) {
    let input = json!({
        "agent_name": name("Whose diary it is; case is ignored"),
        "entry": string("The text of the entry"),
        "topic": name("What it is about; general by default"),
        "wing": name("Where to file it; the agent's own wing by default"),
    });
    (
        object(input, &["agent_name", "entry"]),
        payload(
            "success:boolean entry_id agent topic timestamp chunks:integer",
            &[],
        ),
    )
}

fn diary_read() -> (Value, Value) {
    let input = json!({
        "agent_name": name("Whose diary to read; case is ignored"),
        "last_n": count("How many entries to return; 10 by default"),
        "wing": name("Read only the entries in this wing"),
    });
    (
        object(input, &["agent_name"]),
        payload(
            "agent total:integer showing:integer",
            &[("entries", list_of("date timestamp topic content"))],
        ),
    )
}

fn kg_add() -> (Value, Value) {
    let input = json!({
        "subject": name("The entity that the fact is about"),
        "predicate": name("The relation, such as works_on"),
        "object": name("The entity or value that it relates to"),
        "valid_from": string("The first day on which it holds, as YYYY-MM-DD"),
        "valid_to": string("The last day on which it holds, as YYYY-MM-DD"),
    });
    (
        object(input, &["subject", "predicate", "object"]),
        payload("success:boolean triple_id fact", &[]),
    )
}

fn kg_query() -> (Value, Value) {
    let input = json!({
        "entity": name("The subject or object to look up"),
        "as_of": string("Only the facts that held on this day, as YYYY-MM-DD"),
        "direction": { "type": "string", "enum": ["outgoing", "incoming", "both"], "description": "Which end of a fact the entity is; both by default" },
    });
    let facts = list_of("direction subject predicate object valid_from? valid_to? current:boolean");
    (
        object(input, &["entity"]),
        payload("entity as_of? count:integer", &[("facts", facts)]),
    )
}

fn mine() -> (Value, Value) {
    let input = json!({
        "path": string("The absolute path of a text file, a named pipe or a folder"),
        "wing": name("The wing to file in; mined by default"),
        "room": name("The room to file in; general by default"),
    });
    (
        object(input, &["path"]),
        payload(
            "success:boolean wing room paragraphs:integer drawers_added:integer",
            &[],
        ),
    )
}
