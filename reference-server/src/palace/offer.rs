//! Binds the palace to MCP: which handler serves what, and how a refusal goes on the wire.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use serde_json::{Value, json};

use super::{
    Palace,
    definitions::Operation,
    diary,
    input::{Arguments, check_name},
    mine,
};
use crate::{
    protocol::{Call, Catalog, Change, Level, Prompt, Resource, RpcError, Server, Tool, content},
    store::{Place, StoreError},
};

const INSTRUCTIONS: &str = "A memory palace. Texts are filed as drawers, in the rooms of wings. Search before you answer \
    from memory, file what is worth keeping, keep a diary under your own name, and record facts in the knowledge graph.";
const STATUS_URI: &str = "palace://status";
/// Numbers for `RpcError::application`.
const PEER_WRITER: u8 = 1;
const READ_ONLY: u8 = 3;
const PARAGRAPHS_PER_PROGRESS: u64 = 20;

/// Everything that the palace offers.
pub fn catalog(palace: &Arc<Palace>) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.instructions = INSTRUCTIONS;
    for operation in Operation::ALL {
        let mut tool = Tool::new(
            operation.definition(),
            on(palace, move |palace, call, arguments| {
                run(palace, operation, call, arguments)
            }),
        );
        tool.listed = !(palace.read_only && operation.writes());
        catalog.tools.push(tool);
    }
    catalog.resources = resources(palace);
    catalog.prompts = prompts(palace);
    catalog.suggest_with(on(palace, |palace, _, name| suggest(palace, name)));
    catalog
}

/// Tells subscribers that the counts have changed.
pub fn announce_write(server: &Server) {
    server.announce(Change::Resource(STATUS_URI.into()));
}

/// Gives a handler its own reference to the palace on each call.
fn on<I, F, H: Fn(Arc<Palace>, Call, I) -> F>(
    palace: &Arc<Palace>,
    handler: H,
) -> impl Fn(Call, I) -> F + use<I, F, H> {
    let palace = palace.clone();
    move |call, input| handler(palace.clone(), call, input)
}

impl From<StoreError> for RpcError {
    fn from(error: StoreError) -> Self {
        Self::internal("The palace cannot be read")
            .with_data(json!({ "reason": error.to_string() }))
    }
}

async fn run(
    palace: Arc<Palace>,
    operation: Operation,
    call: Call,
    arguments: Value,
) -> Result<Value, RpcError> {
    let arguments = Arguments(arguments);
    let done = match operation {
        Operation::Status => palace.status().await,
        Operation::AddDrawer => palace.add_drawer(arguments).await,
        Operation::GetDrawer => palace.get_drawer(arguments).await,
        Operation::Search => palace.search(arguments).await,
        Operation::DiaryWrite => palace.diary_write(arguments, call.delivery.clone()).await,
        Operation::DiaryRead => palace.diary_read(arguments).await,
        Operation::KgAdd => palace.kg_add(arguments).await,
        Operation::KgQuery => palace.kg_query(arguments).await,
        Operation::Mine => mine_path(&palace, &call, arguments).await,
    };
    let tool = call.request.string("name")?;
    let refusal = |number, error: &StoreError| {
        RpcError::application(call.revision(), number, error.to_string())
    };
    match done {
        Ok(payload) => {
            call.log(Level::Debug, &format!("{tool} succeeded"));
            if operation.writes() {
                announce_write(call.server());
            }
            Ok(content::structured(payload))
        }
        Err(StoreError::Failed(reason)) => Ok(content::failed(reason)),
        Err(error @ StoreError::ReadOnly) => {
            Err(refusal(READ_ONLY, &error).with_data(json!({ "tool": tool })))
        }
        Err(ref error @ StoreError::Contention(ref reason)) => Err(refusal(PEER_WRITER, error)
            .with_data(json!({
                "tool": tool,
                "palace": palace.folder.to_string_lossy(),
                "reason": reason,
                "failure_kind": "peer_contention",
            }))),
    }
}

async fn mine_path(
    palace: &Palace,
    call: &Call,
    arguments: Arguments,
) -> Result<Value, StoreError> {
    let path = PathBuf::from(arguments.content("path")?);
    if !path.is_absolute() {
        return Err(StoreError::Failed(
            "path must be absolute, since the server's working folder is not the client's".into(),
        ));
    }
    let place = Place {
        wing: arguments.text("wing"),
        room: arguments.text("room"),
    };
    let progress = |seen| {
        if seen % PARAGRAPHS_PER_PROGRESS == 1 {
            call.progress(seen, None);
        }
    };
    palace
        .mine(place, || mine::read(Some(path)), progress)
        .await
}

fn resources(palace: &Arc<Palace>) -> Vec<Resource> {
    let text = |text: String| json!({ "text": text });
    let guide = move |_, _| async move { Ok(Some(text(INSTRUCTIONS.into()))) };
    let status = on(palace, move |palace, _, _| async move {
        Ok(Some(text(palace.status().await?.to_string())))
    });
    let drawer = on(palace, move |palace, _, id| async move {
        Ok(palace.drawer(id).await?.map(|drawer| text(drawer.content)))
    });
    let diary = on(palace, move |palace, _, agent| async move {
        let Ok(agent) = check_name("agent_name", agent) else {
            return Ok(None);
        };
        let diary = palace
            .diary_read(Arguments(json!({ "agent_name": agent })))
            .await?;
        Ok((diary["total"] != 0).then(|| text(diary.to_string())))
    });
    vec![
        Resource::new(
            "palace://guide",
            "guide",
            "text/plain",
            "How to use the palace",
            guide,
        ),
        Resource::new(
            STATUS_URI,
            "status",
            "application/json",
            "The same as the tool palace_status",
            status,
        ),
        Resource::new(
            "palace://drawer/{drawer_id}",
            "drawer",
            "text/plain",
            "The text of one drawer",
            drawer,
        ),
        Resource::new(
            "palace://diary/{agent_name}",
            "diary",
            "application/json",
            "An agent's latest diary entries",
            diary,
        ),
    ]
}

fn prompts(palace: &Arc<Palace>) -> Vec<Prompt> {
    let wake_up = on(palace, |palace, _, _| async move {
        let status = json!({ "uri": STATUS_URI, "mimeType": "application/json", "text": palace.status().await?.to_string() });
        Ok(content::messages([
            content::text(INSTRUCTIONS),
            json!({ "type": "resource", "resource": status }),
        ]))
    });
    let recall = |_, arguments: Value| async move {
        let (topic, wing) = (&arguments["topic"], &arguments["wing"]);
        let request = format!(
            "Call palace_search for {topic} in the wing {wing}, then sum up what the drawers say and name their ids."
        );
        Ok(content::messages([content::text(request)]))
    };
    let recall_arguments = [("topic", "What to recall"), ("wing", "The wing to look in")];
    vec![
        Prompt::new(
            "wake_up",
            "Start a conversation knowing what the palace holds",
            &[],
            wake_up,
        ),
        Prompt::new(
            "recall",
            "Sum up what one wing holds on a topic",
            &recall_arguments,
            recall,
        ),
    ]
}

async fn suggest(palace: Arc<Palace>, name: String) -> Result<Vec<String>, RpcError> {
    let rooms = palace
        .with_store(|store| store.read(|backend| backend.rooms()))
        .await?;
    let values = rooms
        .into_iter()
        .filter_map(|(wing, room, _)| match name.as_str() {
            "wing" => Some(wing),
            "topic" => Some(room),
            "agent_name" if room == diary::ROOM => wing.strip_prefix("wing_").map(str::to_owned),
            _ => None,
        });
    Ok(Vec::from_iter(values.collect::<BTreeSet<_>>()))
}
